"""Rating tables, against predictions and statsmodels' coefficients."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from robustlm.errors import DataWarning, OptionError
from tests.data import mixed

NUMBERS = ["relativity", "conf.low", "conf.high"]


@pytest.fixture(scope="module")
def df():
    df = mixed(2000)
    return df.assign(gappy=df.f.mask(df.z > 4), flag=df.x > 0, size=pd.Categorical(df.g, list("cbad"), ordered=True))


def rated(table, policies):
    """Each policy's rate, looked up in the table as a rating engine would."""
    rates = np.full(len(policies), table.relativity[0])
    for variable, rows in table[1:].groupby("variable"):
        names = variable.split(":")
        cells = pd.DataFrame(rows.value.tolist(), columns=names).assign(relativity=rows.relativity.to_numpy())
        rates *= policies[names].merge(cells, "left", names).relativity.to_numpy()
    return rates


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("1", {}),
        ("g + ns(id, 3) + log(f) + flag + yes", {}),
        ("0 + C(g, Sum) * h + C(id)", {}),
        ("g * h * f + I(f * id)", {"cluster": "id"}),
        ("size:id + cut(id, [-1, 10, 20, 50])", {}),
        ("gappy.fillna(0) + isna(gappy)", {}),
        ("g + C(id)", {"ridge": {"id": 0.1}}),
        ("g + poly(id, 2)", {"balance": "h", "weights": "w"}),
    ],
)
def test_the_base_rate_times_the_relativities_is_the_prediction(df, terms, options):
    res = robustlm.fit(f"cost ~ {terms} + offset(log(z))", df, family="tweedie", **options)
    table = res.relativities()
    assert_allclose(rated(table, df) * df.z, res.predict(df), rtol=1e-9)
    assert_allclose(table.groupby("variable").exposure.sum(), (df.z * (df.w if "weights" in options else 1)).sum())
    if "ridge" in options:
        assert table[NUMBERS[1:]].isna().all(axis=None)
    else:
        assert table.relativity.between(table["conf.low"], table["conf.high"]).all()


def test_factors_have_statsmodels_ratios_and_bounds(df):
    formula = "cost ~ C(g, Treatment('b')) * h"
    table = robustlm.fit(f"{formula} + offset(log(z))", df, family="poisson", method="ols").relativities(alpha=0.1)
    theirs = smf.glm(formula, df, family=sm.families.Poisson(), exposure=df.z).fit(cov_type="HC0")
    is_base = table.relativity == 1
    assert_allclose(table[NUMBERS][~is_base], np.exp(np.column_stack([theirs.params, theirs.conf_int(0.1)])), 1e-5)
    assert table.value[is_base].tolist() == ["b", "u", ("a", "u"), ("b", "u"), ("b", "v"), ("c", "u")]
    assert (table[NUMBERS][is_base] == 1).all(axis=None)
    assert_allclose(table.exposure[table.variable == "g:h"], df.z.groupby([df.g, df.h]).sum())


def test_a_number_with_many_values_is_on_a_grid_that_has_every_band(df):
    res = robustlm.fit("cost ~ ns(x, 3) + cut(z, [0, 1.02, 1.05, 3, 5])", df, family="poisson")
    table = res.relativities()
    x, z = (table[table.variable == name] for name in "xz")
    assert len(x) == 41
    assert (x.value.min(), x.value.max(), z.relativity.round(9).nunique()) == (df.x.min(), df.x.max(), 4)
    policies = pd.DataFrame({"x": x.value.tolist(), "z": z.value.tolist()[:41]})
    assert_allclose(rated(table, policies), res.predict(policies))
    assert_allclose(x.exposure, pd.cut(df.x, [*x.value, np.inf], right=False).value_counts(sort=False))


def test_values_that_only_unused_rows_have_are_not_shown(df):
    res = robustlm.fit("cost ~ g + f", df, family="poisson", subset="g != 'a'", weights=1.0 * (df.f < 3))
    assert res.relativities().value.tolist() == [None, "b", "c", 1, 2]
    assert [line.get_label() for line in res.plot_effect("f", by="g").axes[0].lines] == ["b", "c"]


def test_an_empty_cell_has_no_bounds(df):
    with pytest.warns(DataWarning):
        res = robustlm.fit("cost ~ g * h", df[(df.g != "c") | (df.h != "v")], family="poisson")
    with pytest.warns(DataWarning, match="cannot tell 1 row"):
        table = res.relativities()
    assert table[table["conf.low"].isna()][["value", "exposure"]].values.tolist() == [[("c", "v"), 0]]


def test_dask_gives_the_same(df):
    spread = pytest.importorskip("dask.dataframe").from_pandas(df, 2)
    fits = (
        robustlm.fit("cost ~ g * f + cut(z, [0, 2, 5])", rows, family="poisson", method="ols") for rows in (df, spread)
    )
    pd.testing.assert_frame_equal(*(res.relativities(exposure="w") for res in fits))


def test_other_links_and_lags_are_refused(df):
    with pytest.raises(OptionError, match="log link"):
        robustlm.fit("cost ~ g", df).relativities()
    with pytest.raises(OptionError, match="A lag"):
        robustlm.fit("cost ~ x.shift(1)", df, family="poisson").relativities()


def test_tariffs_side_by_side_in_a_table(df):
    res = robustlm.fit("cost ~ g * h", df, family="tweedie")
    rates = res.relativities()
    table = robustlm.table({"new": rates, "old": res.update(". ~ g").relativities()}, decimals=4, keep=".")
    estimates, bounds = table.body[::2], table.body[1::2]
    assert [row[0] for row in estimates[:3]] == ["(base rate)", "g: a", "g: b"]
    assert_allclose([float(str(row[1])) for row in estimates], rates.relativity, atol=1e-4)
    assert str(bounds[2][1]) == f"[{rates['conf.low'][2]:.4f}, {rates['conf.high'][2]:.4f}]"
    assert estimates[-1][2] == "" and "95% bounds of the relativities" in table.notes[0]
