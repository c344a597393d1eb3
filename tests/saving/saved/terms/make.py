"""Wrote this folder's files. It must run under release 0.1.0, so that they are true samples of format 1."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import patsy

import robustlm

TERMS = {
    "scaling": "center(x) + scale(z) + standardize(age) + scale(k, center=FALSE) + scale(m, 1, 2)",
    "polynomials": "poly(x, 3) + poly(z, 2, raw=TRUE):h",
    "bs": "bs(x, df=5) + bs(z, knots=KNOTS, degree=2) + bs(age, df=4, Boundary.knots=c(30, 60))",
    "ns": "ns(x, 3) + ns(z, knots=c(2, 3)) + ns(age, df=3, Boundary.knots=c(30, 60))",
    "cr": "0 + cr(x, df=4) + cr(z, df=3, constraints='center') + cr(age, knots=[40], constraints=[[1, 2, 3]])",
    "cc": "0 + cc(z, df=3) + cc(age, df=3, lower_bound=0, upper_bound=100, constraints='center')",
    "te": "te(cr(x, df=3), cc(z, df=3), constraints='center')",
    "te-free": "0 + te(cr(x, df=3), cr(z, df=3))",
    "summaries": "I((x - x.mean()) / sd(x)) + I(z > median(z)) + age.clip(age.quantile(0.2), np.max(age) - 5)",
    "dates": "center(day) + I(day > day.median()) + C(day.dt.quarter) + wait + I(wait > wait.mean())",
    "date-levels": "C(month) + as.numeric(day) + I(day >= '2024-06-01')",
    "contrasts": "C(g, Sum) + C(k, Poly) + C(h, Helmert) + C(m, Diff):x",
    "references": "C(g, Treatment('b')) + C(k, levels=[5, 2, 3]) + C(m, [[1, 2], [3, 5], [0, 1], [4, 4]])",
    "relevel": "relevel(factor(k), ref=2) + relevel(g, ref='c') + relevel(factor(m), ref=3)",
    "cut": "cut(age, c(0, 30, 50, 100)) + cut(z, c(0, 2, 3, 9), labels=FALSE):x + cut(x, c(-9, 0, 9), c('lo', 'hi'))",
    "nested": "poly(scale(log(z)), 2) + ns(center(x) * (age > age.mean()), 2) + scale(ifelse(k > 2, center(age), 0))",
    "offsets": "x + offset(log(z)) + offset(0.1 * scale(age))",
    "constants": "I(z > CUTOFF) + I(x^POWERS[1]) + I(g %in% CHOSEN) + I(pi * age)",
    "functions": "halve(scale(x)) + their_bs(z, df=3, lower_bound=0, upper_bound=6) + halve(-(z > 2))",
    "dot": ". - day - wait - month - code - site - gap - `b.z.1` - v",
    "precedence": "I(10 * age %/% 10) + I(2 * k %% 4) + I(k + 1 %in% c(3, 4)) + I(z * center(age) %% 7)",
    "minus": "I(-(z > 2) * x) + I(-center(age))",
    "logic": "I(k | m) + I(k & m) + I(!m) + I(x > 0 & z > scale(age) | !(g == 'a'))",
    "power": "I((x > 0) ^ (z > 2))",
    "undefined": "I(log(x) > 0) + ifelse(sqrt(x) > 0.5, z, 0)",
    "nesting": "x %in% (g + h) + z:k %in% h",
    "numeric": "as.numeric(code) + as.integer(z) + round(z / 2, 1) + I(v > 0.2) + C(v):x",
    "gaps": "gap.fillna(0) + is.na(gap) + x.shift(1)",
    "gap-logic": "I(gap > 0 | x > 0) + ifelse(z > 2, gap, 1)",
    "names": "log(b.z.1) + Q('age') + `z` + x.apply(lambda a: a > 0 and a or 2)",
}
KNOTS, CUTOFF, POWERS, CHOSEN = [2, 3], 2.5, [1, 2], ["a", "c"]
their_bs = patsy.bs


def halve(values):
    return values / 2


def table(rows, seed):
    """The legacy generator's stream never changes."""
    rng = np.random.RandomState(seed)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.randint(0, 360, rows), "D")
    columns = {
        "x": rng.uniform(-2, 2, rows),
        "z": rng.uniform(1, 5, rows).round(1),
        "age": rng.randint(18, 80, rows),
        "k": rng.choice([2, 3, 5], rows),
        "m": rng.randint(0, 4, rows),
        "g": rng.choice(list("abc"), rows),
        "h": rng.choice(list("uv"), rows),
        "day": day,
        "month": day.to_period("Q").to_timestamp(),
        "wait": pd.to_timedelta(rng.randint(1, 99, rows), "h"),
        "code": pd.Categorical(rng.choice([10, 20, 50], rows)),
        "site": rng.randint(0, 12, rows),
        "gap": np.where(rng.rand(rows) < 0.3, np.nan, rng.randn(rows)),
        "b.z.1": rng.uniform(1, 2, rows),
        "v": rng.choice([0.1, 0.2, 0.3], rows).astype(np.float32),
    }
    return pd.DataFrame(columns).assign(y=lambda df: df.x + df.z + rng.lognormal(size=rows))


def main():
    assert robustlm.__version__ == "0.1.0"
    folder, df, new, expected = Path(__file__).parent, table(120, 0), table(16, 1), {}
    fits = {name: robustlm.fit(f"y ~ {terms}", df, method="ols") for name, terms in TERMS.items()}
    fits["sparse"] = robustlm.fit("y ~ C(site) + x", table(5000, 0))
    pickles = {"names": fits.pop("names")}
    pickles["weighted"] = robustlm.fit(
        "y ~ I(10 * age %/% 10) + cr(z, df=3, constraints='center') + gap + g",
        df,
        method="ols",
        weights=df.z.to_numpy(),
        cluster=df.site.to_numpy(),
    )
    for name, res in fits.items():
        res.save(folder / f"{name}.json")
    for name, res in pickles.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(res))
    for name, res in (fits | pickles).items():
        predicted = [None if np.isnan(value) else value for value in res.predict(new)]
        expected[name] = {"formula": res.model.formula, "names": list(res.params.index), "predicted": predicted}
    (folder / "expected.txt").write_text("".join(f"{json.dumps([name, each])}\n" for name, each in expected.items()))


if __name__ == "__main__":
    main()
