import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustlm
from tests.data import REFERENCE, UNSPLIT_METHODS, needs_reference, stratified

R = pd.read_csv(Path(__file__).with_name("r_survey.csv"), index_col="case")  # from r_survey.R
ROWS = {"strata": "stratum", "weights": "w"}
UNITS = {**ROWS, "cluster": "psu"}
NHANES = {"strata": "SDMVSTRA", "cluster": "SDMVPSU", "weights": "WTMEC2YR"}


@pytest.mark.parametrize(
    ("case", "formula", "options"),
    [
        ("rows", "y ~ x + g", ROWS),
        ("rows in a domain", "cost ~ x + g", {**ROWS, "subset": "z > 3", "family": "poisson"}),
        ("units", "y ~ x + g", UNITS),
        ("units in a domain", "yes ~ x", {**UNITS, "subset": "z > 4.7", "family": "binomial"}),
        ("units with gaps", "y ~ gappy", UNITS),
        ("units without weight", "y ~ x", {**UNITS, "weights": "some_w"}),
        ("gamma", "I(cost + 1) ~ x + g", {**UNITS, "family": "gamma"}),
        ("tweedie", "cost ~ x + g", {**UNITS, "subset": "z > 3", "family": "tweedie"}),
        ("absorbed", "y ~ x + z | id", UNITS),
    ],
)
def test_the_plain_fit_has_the_errors_of_svyglm(case, formula, options):
    res = robustlm.fit(formula, stratified(), method="ols", **options)
    ours = np.column_stack([res.params, res.bse])
    expected = R.loc[[case]].to_numpy()
    assert_allclose(ours[ours[:, 0].argsort()], expected[expected[:, 0].argsort()], rtol=1e-6)


def test_means_effects_and_tests_have_units_less_strata_for_degrees_of_freedom():
    res = robustlm.fit("y ~ g", stratified(), method="ols", **UNITS)
    (means, errors), t = R.loc["means"].to_numpy().T, stats.t.ppf(0.975, 20 - 8)
    assert_allclose(res.average(by="g")["mean_ci_upper"], means + t * errors)
    assert_allclose(res.effect("g")["conf.high"], (res.params + t * res.bse).iloc[1:])
    test = res.update(". ~ . + x").f_test("g[T.b] = 0, g[T.c] = 0")
    assert_allclose([test.fvalue, test.pvalue, test.df_denom], [*R.loc["test"], 12], rtol=1e-6)


@needs_reference
def test_nhanes():
    df, formula = pd.read_csv(REFERENCE / "nhanes.csv.xz"), "HI_CHOL ~ factor(race) + agecat + RIAGENDR"
    plain = robustlm.fit(formula, df, family="binomial", method="ols", **NHANES)
    assert_allclose(plain.bse, R.loc["nhanes", "se"], rtol=1e-6)
    assert_allclose(plain.update(method="catoni").bse["RIAGENDR"], plain.bse["RIAGENDR"], rtol=0.1)
    domain = robustlm.fit("HI_CHOL ~ RIAGENDR", df, method="ols", subset="race == 4 & agecat == '(59,Inf]'", **NHANES)
    assert_allclose(domain.bse, R.loc["nhanes in a domain", "se"], rtol=1e-6)


def test_the_default_centres_the_changes_from_leaving_out_each_unit():
    df = stratified().assign(one=1.0, y=lambda df: np.sin(df.index) + df.stratum / 4)
    res = robustlm.fit("y ~ x", df, method=robustlm.Catoni(threshold=1e6), subset="z > 4.7", **UNITS)

    def plain(rows):
        root = np.sqrt(rows.w * (rows.z > 4.7)).to_numpy()
        return np.linalg.lstsq(rows[["one", "x"]].to_numpy() * root[:, None], rows.y * root)[0]

    expected = 0
    for _, stratum in df.groupby("stratum"):
        refits = np.array([plain(df.drop(unit.index)) for _, unit in stratum.groupby("psu")])
        expected += len(refits) * np.cov(refits.T)
    assert_allclose(res._record.rule.covariance.of(np.eye(2)), expected, rtol=1e-6)


def test_differences_between_strata_do_not_widen_the_bounds():
    stratum, psu = np.repeat(np.arange(15), 100), np.tile([0, 1], 750)
    df = pd.DataFrame({"y": stratum / 2 + np.random.default_rng(0).normal(size=1500), "h": stratum, "psu": psu})
    default, plain = (robustlm.fit("y ~ 1", df, strata="h", cluster="psu", method=m).bse for m in ("catoni", "ols"))
    assert plain.item() < default.item() < 1.5 * plain.item()


MODELS = [
    *(("y ~ x", {"method": method}) for method in [*UNSPLIT_METHODS, "adaptive"]),
    ("kind ~ x", {"family": "multinomial"}),
    ("cbind(f, 4 - f) ~ x", {"family": "binomial"}),
    ("cost ~ x", {"family": "tweedie", "balance": "h"}),
    ("y ~ x | g", {}),
]


@pytest.mark.parametrize(
    ("formula", "options", "design"),
    [
        *((*model, design) for model in MODELS for design in (ROWS, UNITS)),
        *(("y ~ x", {"method": method}, UNITS) for method in ("mom", "geomed")),  # rows are dealt unlike clusters
    ],
)
def test_a_single_stratum_is_nearly_no_stratum(formula, options, design):
    df = stratified().assign(stratum=1, psu=np.arange(600) // (5 if "cluster" in design else 1))
    res = robustlm.fit(formula, df, **options, **design)
    ignored = res.update(strata=None, cluster="psu")
    assert_allclose(res.bse, ignored.bse, rtol=0.05)
    assert "1 stratum by stratum" in " ".join(str(res.summary()).split())


def test_a_balanced_mean_has_the_error_of_the_plain_one():
    res = robustlm.fit("y ~ 1", stratified(), balance=True, **UNITS)
    uncapped = res.update(balance=False, method=robustlm.Catoni(threshold=1e6))
    assert_allclose(res._record.rule.covariance.of(np.eye(1)), uncapped._record.rule.covariance.of(np.eye(1)))


@pytest.mark.parametrize("design", [ROWS, UNITS], ids=["rows", "units"])
def test_every_way_in_and_out_keeps_the_design(design, tmp_path):
    df = stratified()
    res = robustlm.fit("y ~ x", df, subset="z > 2", **design)
    res.save(tmp_path / "fit.json")
    arrays = {option: df[name].to_numpy() for option, name in design.items()}
    others = [
        robustlm.load(tmp_path / "fit.json"),
        pickle.loads(pickle.dumps(res)).update(". ~ ."),
        res.update(data=df[::-1]),
        robustlm.fit("y ~ x", pl.from_pandas(df).lazy(), subset="z > 2", **design),
        robustlm.fit_matrix(np.column_stack([np.ones(600), df.x]), df.y, subset=df.z > 2, **arrays),
        robustlm.compare("y ~ x", df, subset="z > 2", cv=2, **design).results["catoni"],
    ]
    for other in others:
        assert_allclose(other.conf_int(), res.conf_int(), rtol=1e-6)
    assert "8 (stratum)" in next(line for line in str(robustlm.table([others[0]])).splitlines() if "Strata" in line)
    with pytest.raises(robustlm.RobustlmError, match="strata= was given as values"):
        res.update(strata=arrays["strata"]).update(data=df[::-1])


def test_plans_refuse_strata():
    res = robustlm.fit("y ~ h", stratified(), **ROWS)
    for plan in (lambda: res.power(lift=0.1, power=0.8), lambda: res.effect("h", planned=1000)):
        with pytest.raises(robustlm.RobustlmError, match="does not cover strata="):
            plan()


def test_calibration_follows_the_design():
    df = stratified()
    res = robustlm.fit("y ~ 1", df, **UNITS)
    by_group = res.update("I(y - centre) ~ 0 + g", data=df.assign(centre=res.params.item())).conf_int()
    for table in (res.calibration(by="g"), res.calibration(df, by="g")):
        assert_allclose(table["observed_ci_upper"] - table["observed_ci_lower"], by_group[1] - by_group[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "lonely"}, "only one cluster where 'stratum' is 3, .* subset="),
        ({"strata": "x"}, "only one row where 'x' is"),
        ({"cluster": "psu", "subset": "stratum == 0 & psu == 0"}, "All rows are in one cluster"),
        ({"cluster": ["psu", "id"]}, "first stage"),
        ({"strata": ["g", "h"]}, "strata= takes one column"),
        ({"serial": "id"}, "strata= and serial="),
        ({"freq_weights": "f"}, "as weights="),
        ({"noise_sd": 1}, "strata"),
        ({"repweights": ["w"]}, "Replicate weights are not offered"),
    ],
)
def test_refusals(options, message):
    df = stratified().assign(lonely=lambda df: df.psu * (df.stratum != 3))
    with pytest.raises(robustlm.RobustlmError, match=message):
        robustlm.fit("y ~ x", df, **{"strata": "stratum", **options})


@pytest.mark.parametrize("cluster", [["stratum", "psu"], ["psu", "stratum"], ["stratum", "unique"]])
def test_two_way_clusters_that_look_like_a_survey_get_a_warning(cluster):
    with pytest.warns(robustlm.RobustlmWarning, match="strata="):
        robustlm.fit("y ~ x", stratified().assign(unique=lambda df: 10 * df.stratum + df.psu), cluster=cluster)
