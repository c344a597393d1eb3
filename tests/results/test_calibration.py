"""Calibration, scores and the plots of both, against sums by hand and scikit-learn."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.errors import DataError, DataWarning, OptionError
from robustlm.fitting import validation
from tests.data import RESPONSES, mixed

TARIFF = "cost ~ x + g + offset(log(z))"
BOUNDS = ["observed_ci_lower", "observed_ci_upper"]


@pytest.fixture(scope="module")
def df():
    return mixed()


@pytest.fixture(scope="module")
def tariff(df):
    return robustlm.fit(TARIFF, df, family="tweedie", weights="w")


def gini_by_pairs(rate, exposure, response):
    """How much more of the response lies above a random unit of exposure than below it."""
    order = np.sign(np.subtract.outer(np.asarray(rate), np.asarray(rate)).round(10))
    return response @ order @ exposure / response.sum() / exposure.sum()


def test_rates_respect_exposure_and_weights(tariff):
    new = mixed(400, seed=1)
    table = tariff.calibration(new, by="h")
    sums = new[["cost", "z"]].assign(fit=tariff.predict(new)).mul(new.w, axis=0).groupby(new.h).sum()
    assert_allclose(table[["total_observed", "exposure", "total_fitted"]], sums)
    assert_allclose(table[["observed", "fitted"]], sums[["cost", "fit"]].div(sums.z, axis=0))
    assert_allclose(table["ratio"], sums.cost / sums.fit)
    assert_allclose(table["rows"], new.groupby("h").size())


def test_bins_hold_equal_exposure_in_order(df, tariff):
    table = tariff.calibration(bins=5)
    assert table.index.tolist() == [1, 2, 3, 4, 5]
    assert table["fitted"].is_monotonic_increasing
    assert_allclose(table["exposure"], (df.w * df.z).sum() / 5, atol=(df.w * df.z).max())
    pd.testing.assert_frame_equal(tariff.calibration(df, bins=5), table)


def test_equal_risks_share_a_bin(df):
    table = robustlm.fit("cost ~ I(id == 0) + offset(log(z))", df, family="poisson").calibration()
    assert sorted(table["rows"]) == sorted((df.id == 0).value_counts())
    assert table.index.tolist() == [1, 2]


def test_a_number_is_cut_into_bins_and_a_factor_is_not(df, tariff):
    gappy = df.y.mask(df.index < 7)
    table = tariff.calibration(by=gappy, bins=4)
    assert table["rows"].tolist() == [*(gappy.between(each.left, each.right).sum() for each in table.index[:4]), 7]
    assert len(robustlm.fit("y ~ C(id)", df).calibration(by="id")) == 40


def test_the_bounds_cover_a_true_model_and_expose_a_false_one():
    def portfolio(n, seed):
        rng = np.random.default_rng(seed)
        x, exposure = rng.normal(size=n), rng.uniform(0.05, 1, n)
        claims = rng.poisson(0.3 * exposure * np.exp(0.5 * x))
        return pd.DataFrame({"x": x, "t": exposure, "loss": claims * rng.lognormal(0, 1.2, n)})

    true = robustlm.fit("loss ~ x + offset(log(t))", portfolio(200_000, 0), family="tweedie", method="ols")
    tables = pd.concat(true.calibration(portfolio(4000, seed)) for seed in range(1, 31))
    assert 0.93 < tables.fitted.between(tables.observed_ci_lower, tables.observed_ci_upper).mean() < 0.995
    table = robustlm.fit("loss ~ offset(log(t))", portfolio(20_000, 0), family="tweedie").calibration(by="x")
    assert table.observed_ci_upper.iloc[0] < table.fitted.iloc[0] < table.observed_ci_lower.iloc[-1]


def test_new_rows_keep_the_fits_clusters(df):
    copies = pd.concat([df] * 9).rename_axis("person").reset_index()
    res = robustlm.fit("y ~ x", copies, cluster="person")
    widths = [np.diff(res.calibration(rows, by="g")[BOUNDS]) for rows in (None, copies)]
    with pytest.warns(DataWarning, match="cluster='person', which the new rows lack"):
        widths.append(np.diff(res.calibration(copies[["x", "y", "g"]], by="g")[BOUNDS]))
    assert_allclose(widths[0], widths[1])
    assert (widths[1] > 2.5 * widths[2]).all()


@pytest.mark.parametrize("cluster", [None, "id"])
def test_rows_of_trials_have_the_bounds_of_their_single_trials(cluster):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=40), "id": np.arange(40) % 13, "g": np.arange(40) % 4})
    df["s"] = rng.binomial(200, 1 / (1 + np.exp(1 - df.x))) * (df.index > 0)
    single = df.loc[df.index.repeat(200)].assign(y=lambda rows: 1 * (np.arange(8000) % 200 < rows.s))
    options = {"family": "binomial", "method": "ols", "cluster": cluster}
    expected = robustlm.fit("y ~ x", single, **options).calibration(by="g")
    for res in (
        robustlm.fit("cbind(s, 200 - s) ~ x", df, **options),
        robustlm.fit("I(s / 200) ~ x", df.assign(n=200), freq_weights="n", **options),
    ):
        for rows in (None, df.assign(n=200)):
            assert_allclose(res.calibration(rows, by="g"), expected, rtol=1e-4)


@pytest.mark.parametrize("cluster", [None, "id"])
def test_many_groups_are_bounded_a_few_at_a_time(cluster, monkeypatch):
    df = mixed(9000).assign(shop=lambda rows: (rows.index % 450).astype(str), noise=lambda rows: np.sin(rows.index**2))
    res = robustlm.fit("noise ~ x", df, cluster=cluster)
    table, renamed = res.calibration(by="shop"), res.calibration(by=df.shop.str[::-1])
    assert_allclose(renamed.loc[table.index.str[::-1]], table, rtol=1e-6)
    monkeypatch.setattr(validation, "GROUPS_AT_ONCE", 450)
    assert_allclose(np.diff(table[BOUNDS]), np.diff(res.calibration(by="shop")[BOUNDS]), rtol=0.1)


def test_groups_of_single_rows_have_no_bounds(df):
    res = robustlm.fit("y ~ x", df)
    with pytest.warns(DataWarning, match="too few rows"):
        table = res.calibration(by=np.minimum(df.index, 590).astype(str))
    assert table.loc["590", BOUNDS].notna().all()
    assert_allclose(table["total_observed"].sum(), df.y.sum())


@pytest.mark.parametrize(("role", "column"), [("weights", "w"), ("freq_weights", "f")])
def test_new_rows_need_the_weights_of_a_weighted_fit(df, role, column):
    named = robustlm.fit(TARIFF, df, family="poisson", **{role: column})
    by_array = named.update(**{role: df[column].to_numpy()})
    for res, new in [(by_array, df), (named, df.rename(columns={column: "other"}))]:
        for call in (res.score, res.calibration, lambda rows, res=res: res.plot("calibration", new=rows)):
            with pytest.raises(DataError, match=f"{role}=.* lack. Give theirs as weights="):
                call(new)
        assert_allclose(res.score(new, weights=df[column]), named.score())
        assert_allclose(res.calibration(new, weights=df[column]), named.calibration())
        assert res.score(new, weights=1).total_error == pytest.approx(res.predict(df).sum() / df.cost.sum() - 1)
        with pytest.warns(DataWarning, match="go without them"):
            res.average(new)


def test_rows_of_weight_0_are_left_out_as_in_the_fit(df):
    df = df.assign(w=df.w * (df.cost > 0), z=df.z * (df.cost > 0), g=df.g.where(df.cost > 0, "unseen"))
    res = robustlm.fit(TARIFF, df, family="gamma", weights="w")
    pd.testing.assert_series_equal(res.score(df), res.score())
    pd.testing.assert_frame_equal(res.calibration(df), res.calibration())
    assert_allclose(res.score(df.drop(columns="w"), weights=df.w), res.score())


def test_the_exposure_is_named_and_can_be_changed(df):
    res = robustlm.fit("cost ~ x + offset(log(z)) + offset(f / 3)", df, family="poisson")
    assert res.score().name == res.calibration().columns.name == "exposure: z * exp(f / 3)"
    for exposure, values, name in [("z", df.z, "exposure: z"), (None, df.z**0, None), (df.w, df.w, "exposure: w")]:
        for rows in (None, df):
            found = res.score(rows, exposure=exposure)
            assert found.gini == pytest.approx(gini_by_pairs(res.fittedvalues / values, values, df.cost))
            assert (found.name, found.deviance) == (name, pytest.approx(res.score().deviance))
            table = res.calibration(rows, by="h", exposure=exposure)
            assert_allclose(table["observed"], df.cost.groupby(df.h).sum() / values.groupby(df.h).sum())
    with pytest.raises(DataError, match="exposure is 0 or missing"):
        res.score(exposure="id")
    with pytest.raises(OptionError, match="no exposure"):
        robustlm.fit("yes ~ x", df, family="binomial").score(exposure="z")


def test_each_class_has_its_own_rows(df):
    table = robustlm.fit("kind ~ x + g", df, family="multinomial").calibration(by="h")
    assert_allclose(table["observed"].unstack(0), pd.crosstab(df.h, df.kind, normalize="index"))


def test_scores(tariff):
    metrics, new = pytest.importorskip("sklearn.metrics"), mixed(400, seed=1).round({"x": 0})
    found, fitted = tariff.score(new), tariff.predict(new)
    assert found.deviance == pytest.approx(
        metrics.mean_tweedie_deviance(new.cost, fitted, sample_weight=new.w, power=1.5)
    )
    assert found.gini == pytest.approx(gini_by_pairs(fitted / new.z, new.w * new.z, new.w * new.cost))
    assert found.total_error == pytest.approx((new.w @ fitted) / (new.w @ new.cost) - 1)
    classes = robustlm.fit("kind ~ x", mixed(), family="multinomial")
    assert classes.score(new).deviance == pytest.approx(2 * metrics.log_loss(new.kind, classes.predict(new)))


def test_a_loaded_model_is_validated_alike(df, tariff, tmp_path):
    tariff.save(tmp_path / "tariff.json")
    loaded = robustlm.load(tmp_path / "tariff.json")
    pd.testing.assert_series_equal(loaded.score(df), tariff.score(df))
    pd.testing.assert_frame_equal(loaded.calibration(df), tariff.calibration(df))


def test_cross_validation_scores_held_out_rows(df):
    df, options = df.assign(id=df.id % 3), {"family": "tweedie", "weights": "w", "cluster": "id"}
    comparison = robustlm.compare(TARIFF, df, cv=3, **options)
    folds = pd.DataFrame(robustlm.fit(TARIFF, df[df.id != g], **options).score(df[df.id == g]) for g in range(3))
    found = comparison.metrics.loc["catoni"]
    assert found.held_out_deviance == pytest.approx(np.average(folds.deviance, weights=df.w.groupby(df.id).sum()))
    assert found.held_out_gini == pytest.approx(np.average(folds.gini, weights=(df.w * df.cost).groupby(df.id).sum()))
    assert all(f"Held-out {name}" in str(comparison) for name in ("deviance", "Gini", "total"))


def test_dask_gives_the_same_table(df, tariff):
    spread = pytest.importorskip("dask.dataframe").from_pandas(df, 2)
    assert_allclose(tariff.calibration(spread, bins=4), tariff.calibration(df, bins=4), rtol=1e-4)
    shops = df.assign(shop=(df.index % 210).astype(str)).sort_values("shop")
    here, there = shops, pytest.importorskip("dask.dataframe").from_pandas(shops, 2, sort=False)
    assert_allclose(*(tariff.calibration(rows, by="shop", exposure="f") for rows in (here, there)), rtol=1e-4)
    with pytest.raises(OptionError, match="in memory"):
        tariff.score(spread)


@pytest.mark.parametrize("family", RESPONSES)
def test_the_plots_draw_the_tables(df, family):
    res = robustlm.fit(f"{RESPONSES[family]} ~ x * g", df, family=family)
    axes, table = res.plot("calibration", new=df).axes, res.calibration()
    assert len(axes) == (1 if family == "multinomial" else 3)
    assert_allclose(axes[0].lines[0].get_xydata(), table[["fitted", "observed"]][:10])
    line = res.plot_effect("x", by="g").axes[0].lines[0]
    assert_allclose(line.get_ydata()[0], res.average(at={"x": line.get_xdata()[0], "g": "a"})["mean"].iloc[0])
    ax = plt.subplots()[1]
    assert [tick.get_text() for tick in res.plot_effect("g", ax=ax).axes[0].get_xticklabels()] == ["a", "b", "c"]
    with pytest.raises(OptionError, match="600 groups"):
        res.plot_effect("g", by="x")


def test_curves_by_group_are_adjusted(df):
    df = df.assign(treated=df.z + df.x > 3)
    res = robustlm.fit("cost ~ x + z + treated", df, family="poisson")
    for by in ("treated", df.treated):
        control, treated = (line.get_ydata() for line in res.plot_effect("x", by=by).axes[0].lines)
        assert_allclose(treated / control, np.exp(res.params["treated[T.True]"]))
    with pytest.warns(DataWarning, match="not adjusted across 'h'"):
        lines = [line.get_ydata() for line in res.plot_effect("x", by=["h", "treated"]).axes[0].lines]
    assert_allclose(np.divide(lines[2:], lines[:2]), np.exp(res.params["treated[T.True]"]))
    with pytest.warns(DataWarning, match="not adjusted"):
        assert len(res.plot_effect("x", by=df.z > 3).axes[0].lines) == 2


@pytest.mark.parametrize(("weights", "size"), [(None, "rows"), ("w", "weight")])
def test_the_lorenz_curve_names_what_it_adds_up(df, weights, size):
    figure = robustlm.fit("cost ~ x", df, family="tweedie", weights=weights).plot("calibration")
    assert figure.axes[2].get_xlabel().startswith(f"Share of {size},")
    plt.close(figure)
