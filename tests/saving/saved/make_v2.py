"""How the files of format 2 were made. They must never be made again: run this only to add a name."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import robustlm
from tests.data import mixed

HERE = Path(__file__).parent
STATEFUL = "scale(x) + poly(z, 2):h + ns(w, 3) + bs(id, df=4) + C(g, Sum) + np.log(f) + I(x > x.median())"
FITS = {
    "stateful": (f"y ~ {STATEFUL}", {"cluster": "id", "weights": "w"}),
    "far-row": ("y ~ x + g", {}),
    "huge-claim": ("cost ~ g", {"family": "poisson"}),
    "certified": ("y ~ x + g", {"noise_sd": 5}),
    "two-way": ("y ~ x", {"method": "ols", "cluster": ["id", "f"]}),
    "serial": ("cost ~ x + offset(log(w))", {"family": robustlm.Tweedie(1.3), "serial": "id"}),
    "balanced": ("cost ~ x + g", {"family": "tweedie", "balance": "h"}),
    "credibility": ("cost ~ x + factor(id)", {"family": "poisson", "ridge": {"id": 0.5}}),
    "adaptive": ("y ~ x + z + g", {"method": "adaptive"}),
    "multinomial": ("kind ~ x", {"family": "multinomial", "method": "mom"}),
    "trials": ("cbind(f, yes) ~ x", {"family": "binomial"}),
    "absorbed": ("cost ~ x + z | id + g:h", {"family": "poisson", "cluster": "id"}),
}


def answers(res):
    """All the numbers that a loaded model gives, as flat lists."""
    new = pd.read_csv(HERE / "new.csv")
    predictions = res.predict(new) if res.fixed_effects else res.get_prediction(new).summary_frame()
    tables = [table.select_dtypes("number") for table in (res.tidy(0.01), res.glance())]
    parts = [*tables, res.cov_params(), predictions]
    return [np.ravel(part).astype(float).tolist() for part in (*parts, *res.fixed_effects.values())]


if __name__ == "__main__":
    warnings.simplefilter("ignore", robustlm.RobustlmWarning)
    for name, (formula, options) in FITS.items():
        if not (path := HERE / f"v2-{name}.json").exists():
            df = mixed(300)
            df.loc[0, "x"] *= 1e5 if name == "far-row" else 1
            df.loc[0, "cost"] += 1e5 if name == "huge-claim" else 0
            res = robustlm.fit(formula, df, **options)
            res.save(path)
            path.with_suffix(".expected").write_text(json.dumps(answers(res)))
            if name in ("balanced", "absorbed"):
                path.with_suffix(".pickle").write_bytes(pickle.dumps(res))
