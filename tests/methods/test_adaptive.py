"""The adaptive method: precise and honest where its assumption holds, and the default where it does not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import integrate, stats

import robustlm
from robustlm.methods.adaptive.distribution import Distribution
from robustlm.methods.adaptive.score import Resolution, Score
from robustlm.numerics import rows
from tests.data import design, lognormal, mixed

GAVE_WAY = "default method's estimates and bounds, not the adaptive ones"
false_alarms_allowed = pytest.mark.filterwarnings("ignore:These are the default")


def adaptive(formula, data, **options):
    return robustlm.fit(formula, data, method="adaptive", **options)


def covers(res, truth):
    return (res.conf_int().sub(truth, axis=0).prod(axis=1) <= 0).to_numpy()


@pytest.mark.parametrize(
    ("name", "shape", "information"),
    [("norm", (), 1), ("logistic", (), 1 / 3), ("t", (2.1,), 3.1 / 5.1), ("gumbel_r", (), 1), ("gamma", (6,), 1 / 4)],
)
def test_the_learned_score_nearly_reaches_fishers_information(name, shape, information):
    noise = getattr(stats, name)(*shape)
    points = Distribution(noise.ppf((np.arange(4000) + 0.5) / 4000), np.full(4000, 1 / 4000))
    score, grid = Score.learn(points, Resolution(0.005, 1e-9, 1e6)), noise.ppf(np.linspace(0, 1, 20_001)[1:-1])
    psi = score(grid)
    assert (np.diff(psi.values) > -1e-5).all()
    assert_allclose(integrate.cumulative_trapezoid(psi.slopes, grid), psi.values[1:] - psi.values[0], atol=0.01)
    assert 0.9 < psi.slopes.mean() ** 2 / psi.values.var() / information < 1.01


@false_alarms_allowed
@pytest.mark.parametrize(
    ("noise", "gain"),
    [
        (lognormal, 27),
        (lambda rng, n: rng.pareto(2.2, n) - 1 / 1.2, 15),
        (lambda rng, n: rng.standard_t(2.1, n), 0.95),
        (lambda rng, n: rng.normal(size=n), 0.92),
    ],
    ids=["lognormal", "Pareto", "t", "Gaussian"],
)
def test_precision_and_coverage(noise, gain):
    rng, errors, covered = np.random.default_rng(0), [], []
    for _ in range(120):
        X, y = design(rng, 500, 5), noise(rng, 500)
        fits = [robustlm.fit_matrix(X, y, method=method) for method in ("adaptive", "ols", "huber", "lad")]
        errors.append([(fit.params[1:] ** 2).sum() for fit in fits])
        covered.append(covers(fits[0], 0))
    ours, *peers = np.mean(errors, axis=0)
    assert min(peers) / ours > gain
    assert 0.92 < np.mean(covered) < 0.985


@false_alarms_allowed
@pytest.mark.parametrize("case", ["weights", "clusters", "zeros", "rare level"])
def test_coverage_of_coefficients_predictions_and_joint_tests(case):
    rng, n, covered = np.random.default_rng(0), 600, []
    for _ in range(150):
        X, y, options, groups = design(rng, n, 3), lognormal(rng, n, 1), {}, np.arange(n) % 40
        if case == "weights":
            options = {"weights": rng.lognormal(0, 0.7, n)}
        elif case == "clusters":
            X[:, 1], y, options = rng.normal(size=40)[groups], y + rng.normal(size=40)[groups], {"cluster": groups}
        elif case == "zeros":
            y, options = (1 + y * np.exp(-0.5)) * (rng.random(n) < 0.4) / 0.4, {"family": "tweedie"}
        else:
            X[:, 1] = np.arange(n) < 4
        res = robustlm.fit_matrix(X, y, method="adaptive", **options)
        at = res.get_prediction(np.array([[1.0, 1, 2]])).summary_frame().iloc[0]
        predicted = at.mean_ci_lower <= (case == "zeros") <= at.mean_ci_upper
        covered.append([*covers(res, 0), predicted, res.wald_test(np.eye(3)[1:]).pvalue > 0.05])
    assert np.mean(covered, axis=0).min() > 0.9


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_it_estimates_the_mean_and_not_the_edge(family):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=100_000), rng.lognormal(-0.5, 1, 100_000)
    y = 0.3 * x + noise - 1 if family == "gaussian" else np.exp(0.3 * x) * noise
    assert_allclose(adaptive("y ~ x", {"x": x, "y": y}, family=family).params, [0, 0.3], atol=0.015)


@false_alarms_allowed
def test_effects_in_money_and_as_a_ratio_cover():
    rng, arm, covered = np.random.default_rng(0), np.tile(["a", "b"], 500), []
    for _ in range(150):
        y = np.where(arm == "b", 1.5, 1) * rng.lognormal(-0.72, 1.2, 1000) * (rng.random(1000) < 0.6) / 0.6
        res = adaptive("y ~ arm", {"arm": arm, "y": y}, family="poisson")
        found = pd.concat([res.effect("arm"), res.effect("arm", scale="ratio")])
        covered.append((found["conf.low"] <= [0.5, 1.5]) & (found["conf.high"] >= [0.5, 1.5]))
    assert 0.91 < np.mean(covered, axis=0).min() < 0.99


def test_an_effect_under_the_identity_link_is_the_slope():
    res = adaptive("y ~ x + z + g", mixed())
    assert_allclose(res.effect("g")[["conf.low", "conf.high"]], res.conf_int().filter(like="g[", axis=0), rtol=1e-6)


@pytest.mark.parametrize("exposure_scales", ["chance", "size"])
def test_a_log_link_adds_the_slopes_of_frequency_and_severity(exposure_scales):
    rng, n = np.random.default_rng(0), 40_000
    x = rng.random(n)
    t = rng.uniform(0.1, 0.5, n) + x / 2
    chance, size = 0.4 * np.exp(-0.5 * x), np.exp(0.8 * x) * rng.lognormal(-0.5, 1, n)
    y = size * (rng.random(n) < chance * t) if exposure_scales == "chance" else size * t * (rng.random(n) < chance)
    res = adaptive("y ~ x + offset(log(t))", {"x": x, "t": t, "y": y}, family="poisson")
    assert_allclose(res.params, [np.log(0.4), 0.3], atol=0.12)


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_the_variance_function_does_not_enter(family):
    df = mixed().query("cost > 0")
    res, poisson = (adaptive("cost ~ x + g", df, family=name) for name in (family, "poisson"))
    assert_allclose(res.conf_int(), poisson.conf_int())
    assert_allclose(res.get_prediction(df).conf_int(), poisson.get_prediction(df).conf_int())


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    n=st.sampled_from([300, 6000]),
    unit=st.sampled_from([-1e60, -1.0, 1e-60, 7.0]),
    slope=st.floats(-100, 100),
    seed=st.integers(0, 99),
)
def test_equivariance(n, unit, slope, seed):
    df = mixed(n)
    moved = df.assign(y=unit * (df.y + slope * df.x), g=df.g.map({"a": "z", "b": "b", "c": "a"}))
    res, other = (adaptive("y ~ x + z + g", data) for data in (df, moved.sample(frac=1, random_state=seed)))
    assert_allclose(other.fittedvalues.sort_index() / unit - slope * df.x, res.fittedvalues, atol=1e-5)
    assert_allclose(other.bse["z"] / abs(unit), res.bse["z"], rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_under_a_log_link_the_unit_moves_only_the_intercept(unit):
    df = mixed()
    res, scaled = (adaptive("cost ~ x", data, family="poisson") for data in (df, df.assign(cost=df.cost * unit)))
    assert_allclose(scaled.conf_int().sub([np.log(unit), 0], axis=0), res.conf_int(), atol=1e-6)


@pytest.mark.parametrize("dependence", [{"cluster": ["firm", "time"]}, {"serial": "time"}], ids=["two-way", "serial"])
def test_common_shocks_widen_the_bounds(dependence):
    rng, (time, firm) = np.random.default_rng(0), np.divmod(np.arange(3000), 30)
    df = pd.DataFrame({"time": time, "firm": firm, "x": rng.normal(size=100)[time]})
    shocks = rng.normal(size=100)[time]
    df["y"] = shocks + lognormal(rng, 3000, 0.5)
    res = robustlm.fit("y ~ x", df, method=robustlm.Adaptive(check=False), **dependence)
    assert 0.05 < res.bse["x"] < 0.2  # that of 100 shocks is 0.1, and that of 3,000 rows 0.02


@pytest.mark.parametrize(("response", "family", "giant"), [("y", "gaussian", -1e12), ("cost", "poisson", 1e12)])
def test_one_absurd_response_moves_little(response, family, giant):
    df = mixed()
    clean = adaptive(f"{response} ~ x + z + g", df, family=family)
    df.loc[7, response] = giant
    spoiled = adaptive(f"{response} ~ x + z + g", df, family=family)
    assert (abs(spoiled.params - clean.params) < 1.5 * clean.bse).all()
    assert spoiled.weights[7] < 1e-6


def unsuited(name, n=2000):
    rng = np.random.default_rng(0)
    x, noise = np.arange(n) % 2, rng.lognormal(0, 1, n)
    return {
        "x": x,
        "y": {
            "scaled": noise * (1 + x),
            "shifted": noise + x,
            "tail": noise * (1 + 3 * x * (noise > 3)),
            "counts": rng.poisson(1 + x),
            "zeros": noise * (rng.random(n) < 0.5),
            "few claims": noise * (np.arange(n) < 12),
            "constant": np.ones(n),
        }[name],
    }


@pytest.mark.parametrize(
    ("name", "family", "reason"),
    [
        ("scaled", "gaussian", "do more than shift"),
        ("shifted", "poisson", "do more than scale"),
        ("tail", "gaussian", "do more than shift"),
        ("tail", "poisson", "do more than scale"),
        ("counts", "gaussian", "share one value"),
        ("counts", "poisson", "share one value"),
        ("zeros", "gaussian", "share one value"),
        ("few claims", "poisson", "too few positive rows"),
        ("constant", "gaussian", "share one value"),
    ],
)
@pytest.mark.parametrize("cluster", [None, np.arange(2000) // 10], ids=["independent", "clustered"])
def test_where_it_does_not_suit_it_warns_and_gives_the_default(name, family, reason, cluster, tmp_path):
    with pytest.warns(robustlm.RobustlmWarning, match=f"{GAVE_WAY}.*{reason}"):
        res = adaptive("y ~ x", unsuited(name), family=family, cluster=cluster)
    assert_frame_equal(res.tidy(), robustlm.fit("y ~ x", unsuited(name), family=family, cluster=cluster).tidy())
    res.save(tmp_path / "model.json")
    assert reason in " ".join(str(robustlm.load(tmp_path / "model.json").summary()).split())


def test_the_check_can_be_turned_off():
    res = robustlm.fit("y ~ x", unsuited("scaled"), method=robustlm.Adaptive(check=False))
    assert res.params["x"] < 0.5 * np.exp(0.5)  # it reads the shift at the edge, and not that of the mean


@false_alarms_allowed
def test_rounded_responses_earn_no_false_precision():
    rng, errors, covered = np.random.default_rng(0), [], []
    X = np.column_stack([np.ones(1000), np.arange(1000) % 2])
    for _ in range(150):
        y = np.floor(0.4 * X[:, 1] + 8 * rng.lognormal(0, 0.7, 1000) + rng.random(1000))
        res, plain = (robustlm.fit_matrix(X, y, method=method) for method in ("adaptive", "ols"))
        errors.append([(fit.params.iloc[1] - 0.4) ** 2 for fit in (res, plain)])
        covered.append(covers(res, 0.4)[1])
    assert np.divide(*np.mean(errors, axis=0)) < 0.7
    assert np.mean(covered) > 0.91


def test_a_model_without_an_intercept():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(1, 1, (1000, 2)), lognormal(rng, 1000, 1.5)
    res = robustlm.fit_matrix(X, X @ [1, 2] + noise, method="adaptive")
    assert_allclose(res.params, [1, 2], atol=0.02)
    assert (res.get_prediction(X).se_mean < 0.05).all()
    with pytest.warns(robustlm.RobustlmWarning, match="no intercept"):
        robustlm.fit_matrix(X, X @ [1, 2] + noise + 10, method="adaptive")


def test_balancing_moves_the_estimates_but_the_bounds_still_hold_the_learned_ones():
    df = mixed()
    df.loc[(df.g == "b").idxmax(), "y"] += 500
    res, balanced = (adaptive("y ~ x + z + g", df, balance=balance) for balance in (False, "g"))
    assert_allclose(balanced.resid.groupby(df.g).sum(), 0, atol=1e-8)
    assert abs(balanced.params - res.params)["g[T.b]"] > 2 * res.bse["g[T.b]"]
    assert covers(balanced, res.params).all()
    assert covers(balanced, balanced.params).all()


def test_a_mean_alone_is_the_defaults():
    assert_frame_equal(adaptive("y ~ 1", mixed()).tidy(), robustlm.fit("y ~ 1", mixed()).tidy())


def test_chunks_that_hold_only_zeros(monkeypatch):
    df = mixed().sort_values("cost")
    whole = adaptive("cost ~ x + g", df, family="poisson")
    monkeypatch.setattr(rows, "CHUNK_ROWS", 70)
    assert_allclose(adaptive("cost ~ x + g", df, family="poisson").conf_int(), whole.conf_int(), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"ridge": 1.0}, "ridge="),
        ("y ~ x", {"lasso": "cv"}, "lasso="),
        ("yes ~ x", {"family": "binomial"}, "binomial"),
        ("kind ~ x", {"family": "multinomial"}, "multinomial"),
    ],
)
def test_what_it_cannot_honour_is_refused(formula, options, cause):
    with pytest.raises(robustlm.RobustlmError, match=f"adaptive.*{cause}"):
        adaptive(formula, mixed(), **options)


def test_dask_is_refused():
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(mixed(), 2)
    with pytest.raises(robustlm.RobustlmError, match=r"adaptive.*in memory"):
        adaptive("y ~ x", partitioned)


@pytest.mark.filterwarnings("ignore::robustlm.RobustlmWarning")
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("mean", [0.1, 2, 30])
def test_counts_moved_by_rounding_give_the_same_fit(family, mean):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 1000)
    counts = rng.poisson(mean * np.exp(0.1 * x) * rng.gamma(2, 0.5, 1000))
    exact, *moved = (
        robustlm.fit("y ~ x", {"x": x, "y": counts + by}, family=family, method="adaptive")
        for by in (0, 1e-9, 1e-9 * rng.random(1000), 1e-9 * counts * rng.normal(size=1000))
    )
    for res in moved:
        np.testing.assert_allclose([res.params, res.bse], [exact.params, exact.bse], rtol=1e-5)


@pytest.mark.parametrize("balance", [True, "g"])
def test_a_fit_with_serial_and_balance_is_saved(balance, tmp_path):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=400), "g": rng.choice(list("ab"), 400), "day": np.arange(400)}
    data["y"] = data["x"] + rng.lognormal(size=400)
    res = robustlm.fit("y ~ x + g", data, method="adaptive", serial="day", balance=balance)
    res.save(tmp_path / "model.json")
    assert robustlm.load(tmp_path / "model.json").tidy().equals(res.tidy())
