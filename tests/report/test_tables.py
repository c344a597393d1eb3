import csv
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from numpy.testing import assert_allclose

import robustlm
from robustlm.errors import OptionError
from robustlm.report.listing import Listing
from robustlm.report.table import Table
from tests.data import mixed


def rows(table):
    """Each labelled row's cells, with the unlabelled row below it under the label and 'below'."""
    found, last = {}, ""
    for label, *cells in list(csv.reader(io.StringIO(table.as_csv())))[1:]:
        found[label or f"{last} below"], last = cells, label
    return found


def names(table):
    return [row[0] for row in table.body if row[0]]


def ends(cell):
    return [float(end) for end in cell.strip("[]").split(", ")]


@pytest.fixture(scope="module")
def df():
    return mixed().assign(x2=lambda df: df.x**2)


@pytest.fixture(scope="module")
def res(df):
    return robustlm.fit("y ~ x + x2 + C(g) + x:h", df)


@pytest.fixture(scope="module")
def wide():
    return robustlm.fit("y ~ C(shop) + x + g", mixed(4000).assign(shop=np.arange(4000) % 1000), method="ols")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"keep": "x"}, {"x"}),
        ({"keep": "C(g)"}, {"C(g)[T.b]", "C(g)[T.c]"}),
        ({"keep": ["x2", "C(g)[T.c]"]}, {"x2", "C(g)[T.c]"}),
        ({"keep": "^x"}, {"x", "x2", "x:h[T.v]"}),
        ({"keep": "^x", "drop": ":"}, {"x", "x2"}),
        ({"drop": ("Intercept", r"\[")}, {"x", "x2"}),
    ],
)
def test_keep_and_drop_take_names_or_patterns(res, options, expected):
    in_order = [name for name in res.params.index if name in expected]
    assert names(res.summary(**options)) == names(robustlm.table([res], **options)) == in_order


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": "C(gg)"}, "Did you mean"),
        ({"drop": "C("}, "names no"),
        ({"drop": "."}, "leave no"),
        ({"keep": 1}, "text"),
    ],
)
def test_a_selection_that_finds_nothing_is_refused(res, options, words):
    with pytest.raises(OptionError, match=words):
        res.summary(**options)


def test_a_table_counts_what_each_fit_does_not_show(df, res):
    table = robustlm.table([robustlm.fit("y ~ x", df), res], keep="x")
    assert rows(table)["Coefficients not shown"] == ["1", "5"]


def test_a_coefficient_is_kept_in_every_class(df):
    res = robustlm.fit("kind ~ x + g", df, family="multinomial")
    assert names(res.summary(keep="g[T.b]")) == ["mid: g[T.b]", "top: g[T.b]"]


def test_a_thousand_levels_stay_on_one_screen(wide):
    summary = wide.summary(labels={"C(shop)[T.500]": "Ours"})
    assert len(summary.as_text().splitlines()) <= 30
    assert {"x", "g[T.b]", "g[T.c]", "Ours", "... and 995 more"} <= set(names(summary))
    assert "keep='C(shop)'" in summary.notes[0]
    assert len(robustlm.table([wide, wide]).as_text().splitlines()) <= 35


def test_the_rest_can_be_seen_as_the_note_says(wide):
    assert len(names(wide.summary(keep="C(shop)"))) == 999
    assert names(wide.summary(keep=".")) == list(wide.params.index)
    assert set(wide.params.index) <= set(rows(wide.summary()))


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6))
def test_every_coefficient_is_shown_or_counted(widths):
    terms = {f"t{term}[{level}]": f"t{term}" for term, width in enumerate(widths) for level in range(width)}
    shown = names(Listing().fill(Table("", ["", "a"], []), terms, {name: [["1"]] for name in terms}))
    assert sum(int(name.split()[2]) if name.startswith("...") else 1 for name in shown) == len(terms)
    assert len(terms) > 30 or shown == list(terms)


def test_rows_for_weights_and_clusters(df, res):
    fits = [res, robustlm.fit("y ~ x", df, weights="w", cluster="id"), robustlm.fit("y ~ x", df, freq_weights=df.f)]
    found = rows(robustlm.table(fits))
    assert found["Weights"] == ["none", "w", "yes (repeats)"]
    assert found["Clusters"] == ["none", "40 (id)", "none"]
    assert found["Rows"] == ["600", "600", str(df.f.sum())]
    assert not {"Weights", "Clusters", "Family"} & set(rows(robustlm.table([res])))


STATSMODELS = {
    "ols": lambda df: smf.ols("y ~ x + g", df).fit(cov_type="HC3"),
    "wls": lambda df: smf.wls("y ~ x + g", df, weights=df.w).fit(),
    "unwrapped": lambda df: smf.ols("y ~ x + g", df).fit().get_robustcov_results(),
    "arrays": lambda df: sm.OLS(df.y.to_numpy(), df[["z", "x"]].to_numpy()).fit(),
    "glm": lambda df: smf.glm("cost ~ x", df, family=sm.families.Poisson(), exposure=df.z, var_weights=df.w).fit(),
    "logit": lambda df: smf.logit("yes ~ x", df).fit(disp=0),
    "mnlogit": lambda df: sm.MNLogit(df.kind, df[["z", "x"]]).fit(disp=0),
    "rlm": lambda df: smf.rlm("y ~ x", df).fit(),
    "gee": lambda df: smf.gee("y ~ x", "id", df).fit(),
}


@pytest.mark.parametrize("kind", STATSMODELS)
def test_a_statsmodels_fit_keeps_its_numbers_at_our_level(df, kind):
    theirs = STATSMODELS[kind](df)
    table = robustlm.table([theirs, robustlm.fit("y ~ 1", df, delta=0.2)], digits=8, keep=".")
    shown = [str(row[1]) for row in table.body if row[1]]
    assert_allclose(list(map(float, shown[::2])), np.asarray(theirs.params).T.ravel(), rtol=1e-7)
    assert_allclose(list(map(ends, shown[1::2])), np.asarray(theirs.conf_int(0.2)), rtol=1e-7)
    assert "(1): 80%, from statsmodels" in table.notes[0]
    assert ("Not estimates of the mean: (1)." in table.notes) == (kind == "rlm")


def test_the_same_model_has_the_same_foot_from_both_packages(df):
    ours = robustlm.fit("y ~ x", df, method="ols", weights=df.w, cluster=df.id)
    theirs = sm.WLS(df.y, sm.add_constant(df.x), df.w).fit(cov_type="cluster", cov_kwds={"groups": df.id})
    found = rows(robustlm.table([ours, theirs]))
    for label in ("Intercept", "x", "Error in total", "Response", "Weights", "Clusters", "Rows", "R-squared"):
        assert found[label][0] == found[label][1] != ""


def test_a_penalised_statsmodels_fit_has_no_bounds_or_stars(df):
    table = robustlm.table(smf.ols("y ~ x", df).fit_regularized(alpha=0.1), stars=True)
    assert len(table.body) == 2
    assert "*" not in str(table.body)


@pytest.mark.parametrize("given", [[], None, "fit", [1], pd.DataFrame({"params": [1]})], ids=repr)
def test_what_is_not_a_fit_is_refused(given):
    with pytest.raises(OptionError, match="fitted regressions"):
        robustlm.table(given)


@pytest.mark.parametrize(
    ("formula", "family"), [("cost", "poisson"), ("yes", "binomial"), ("kind", "multinomial"), ("log(z)", "gaussian")]
)
def test_exponentiate_moves_estimates_and_bounds_but_not_tests(df, formula, family):
    res = robustlm.fit(f"{formula} ~ x + g", df, family=family, weights="w", cluster="id")
    plain, ratios, moved = res.tidy(0.1), res.tidy(0.1, exponentiate=True), ["estimate", "conf.low", "conf.high"]
    assert_allclose(ratios[moved], np.exp(plain[moved]))
    pd.testing.assert_frame_equal(ratios.drop(columns=moved), plain.drop(columns=moved))
    summary = res.summary(0.1, digits=8, exponentiate=True)
    shown = [[float(str(row[j])) for j in (1, 5, 6, 2)] for row in summary.body]
    assert_allclose(shown, ratios[[*moved, "std.error"]], rtol=1e-7)
    table = robustlm.table([res], digits=8, exponentiate=True)
    assert_allclose([ends(str(row[1])) for row in table.body[1::2]], np.exp(res.conf_int()), rtol=1e-7)


def test_a_relativity_is_the_ratio_of_two_means(df):
    ours = robustlm.fit("cost ~ h", df, family="poisson", method="ols")
    theirs = smf.glm("cost ~ h", df, family=sm.families.Poisson()).fit()
    means = df.groupby("h").cost.mean()
    found = rows(robustlm.table([ours, theirs], exponentiate=True, digits=8))
    assert_allclose(list(map(float, found["h[T.v]"])), [means.v / means.u] * 2, rtol=1e-6)


def test_a_dispersion_is_not_exponentiated(df):
    theirs = smf.negativebinomial("count ~ x", df.assign(count=df.cost.round())).fit(disp=0)
    found = rows(robustlm.table(theirs, exponentiate=True, digits=8))
    assert_allclose([float(found[name][0]) for name in ("x", "alpha")], [np.exp(theirs.params.x), theirs.params.alpha])


@pytest.mark.parametrize(
    "call",
    [
        lambda df: robustlm.fit("y ~ x", df).tidy(exponentiate=True),
        lambda df: robustlm.fit("log10(z) ~ x", df).summary(exponentiate=True),
        lambda df: robustlm.fit("I(log(z) - x) ~ x", df).summary(exponentiate=True),
        lambda df: robustlm.table(smf.probit("yes ~ x", df).fit(disp=0), exponentiate=True),
        lambda df: robustlm.table(
            [robustlm.fit("z ~ x", df, family=f) for f in ("poisson", "gaussian")], exponentiate=True
        ),
    ],
)
def test_exponentiate_is_refused_where_it_means_nothing(df, call):
    with pytest.raises(OptionError, match="log or logit link"):
        call(df)


def test_a_ratio_near_one_gets_the_digits_that_show_its_interval(df):
    res = robustlm.fit("cost ~ I(1000 * x)", df, family="poisson")
    lower, upper = ends(rows(robustlm.table([res], exponentiate=True))["I(1000 * x) below"][0])
    assert lower < upper


def test_missing_bounds_are_shown_as_missing_without_stars(df):
    theirs = smf.ols("y ~ x", df).fit()
    theirs._results.normalized_cov_params[1] = np.nan
    table = robustlm.table(theirs, stars=True)
    assert "*" not in rows(table)["x"][0]
    assert rows(table)["x below"] == ["[NA, NA]"]
    assert "cannot be estimated" in table.notes[-1]


def test_estimates_intervals_and_the_foot_share_a_centre(df):
    table = robustlm.table([robustlm.fit("I(1e4 * y) ~ x", df, cluster="id")], stars=True)
    lines = table.as_text().splitlines()
    start = len("Error in total") + 2
    cells = [line[start:].rstrip("*") for line in lines[2 : lines.index(lines[1], 2)] if not line.startswith("--")]
    centres = [len(cell) - len(cell.lstrip()) / 2 for cell in cells]
    assert len(centres) > 8
    assert max(centres) - min(centres) <= 0.5
    page = html.fromstring(table.as_html())
    assert all("text-align:center" in cell.get("style") for cell in page.xpath("//td"))
    for number in page.xpath("//td/span"):
        assert f"padding:0 0ch 0 {number.text.count('*')}ch" in number.get("style")


def test_a_saved_model_gives_the_same_table(df, tmp_path):
    res = robustlm.fit("cost ~ x + g", df, family="poisson", weights="w", cluster="id")
    res.save(tmp_path / "model.json")
    texts = [
        robustlm.table(each, drop="g", exponentiate=True).as_text()
        for each in (res, robustlm.load(tmp_path / "model.json"))
    ]
    assert texts[0] == texts[1]


def test_the_family_row_tells_powers_and_links_apart(df):
    fits = [robustlm.fit("z ~ x", df, family=each) for each in ("gaussian", "gamma", robustlm.Tweedie(1.2))]
    fits += [smf.glm("z ~ x", df, family=sm.families.Gaussian(sm.families.links.Log())).fit()]
    expected = ["gaussian", "gamma", "tweedie, variance power 1.2", "gaussian, log link"]
    assert rows(robustlm.table(fits))["Family"] == expected


def test_two_way_clusters_and_serial_errors_have_short_rows(df):
    df = df.assign(day=np.arange(len(df)) // 5)
    fits = [
        robustlm.fit("y ~ x", df, **how) for how in ({"cluster": ["id", "day"]}, {"serial": "day"}, {"cluster": df.id})
    ]
    found = rows(robustlm.table(fits))
    assert found["Clusters"] == ["40 (id), 120 (day)", "none", "40"]
    assert found["Serial errors: times"] == ["none", "120 (day)", "none"]


@pytest.mark.parametrize(
    ("formula", "drop", "said"),
    [
        ("cost ~ x", None, True),
        ("cost ~ x", "Intercept", False),
        ("cost ~ 0 + x", None, False),
        ("cost ~ x | g", None, False),
    ],
)
def test_the_baseline_is_explained_only_where_an_intercept_is_shown(df, formula, drop, said):
    res = robustlm.fit(formula, df, family="poisson")
    for table in (res.summary(exponentiate=True, drop=drop), robustlm.table([res], exponentiate=True, drop=drop)):
        assert ("baseline" in " ".join(table.notes)) == said


def test_no_error_in_the_total_has_no_sign(df):
    assert rows(robustlm.table([robustlm.fit("cost ~ x", df, method="ols")]))["Error in total"] == ["0.0%"]


def test_one_giant_gets_one_note_for_all_its_levels(df):
    df = df.assign(cost=df.cost.mask(df.index == 0, 1e5), h=df.id % 4)
    (note,) = (note for note in robustlm.fit("cost ~ g + C(h)", df).summary().notes if "balance=" in note)
    assert "g = " in note
    assert "C(h) = " in note


@pytest.mark.filterwarnings("error")
def test_columns_that_balance_adds_are_not_blamed_for_aliasing(df):
    res = robustlm.fit("cost ~ x + I(g == 'b')", df, family="poisson", balance="g")
    assert res.params.isna().any()
    assert "aliased" not in str(res.summary())


@pytest.mark.parametrize(
    ("one", "other"),
    [("x * z", "z * x"), ("g * h * x", "x * h * g"), ("cut(z, 1:5) * I(f %in% 1:2)", "I(f %in% 1:2) * cut(z, 1:5)")],
)
def test_an_interaction_is_one_row_in_any_order(df, one, other):
    fits = [robustlm.fit(f"y ~ {terms}", df.replace({"g": {"b": "12:30"}}), method="ols") for terms in (one, other)]
    found = robustlm.table(fits)
    assert names(found) == list(fits[0].params.index)
    assert all(row[1] == row[2] for row in found.body)


def test_a_factors_label_goes_before_each_level(df):
    res = robustlm.fit("y ~ C(g) * x + h", df, method="ols")
    labels = {"g": "Group", "x": "Age", "C(g)[T.c]": "Ours"}
    expected = ["Intercept", "Group: b", "Ours", "h[T.v]", "Age", "Group: b × Age", "Group: c × Age"]
    assert names(robustlm.table([res], labels=labels)) == names(res.summary(labels=labels)) == expected
    assert names(res.summary(labels={"C(g):x": "Slope", "h": "H"}))[3:] == ["H: v", "x", "Slope: b", "Slope: c"]
    classes = robustlm.fit("kind ~ h", df, family="multinomial", method="ols")
    assert names(classes.summary(labels={"h": "H"})) == ["mid: Intercept", "mid: H: v", "top: Intercept", "top: H: v"]
    with pytest.raises(OptionError, match=r"labels names 'G', which is not a term\. Did you mean 'g'"):
        res.summary(labels={"G": "Group"})


def test_a_glm_is_not_called_ols(df):
    fits = [robustlm.fit("cost ~ x", df, method="ols", family=family) for family in ("gaussian", "tweedie")]
    assert rows(robustlm.table(fits))["Method"] == ["ols", "GLM"]


def test_a_journals_stars_decimals_and_rows(df):
    theirs = smf.ols("y ~ x + x2 + g + h + w + f + id", df).fit()
    own = {"Mean of y": [2.5], "Firms": [40], "Controls": ["=<b>yes"], "Blank": [None]}
    table = robustlm.table([theirs], stars=(0.01, 0.6, 0.3), decimals=2, show="errors", rows=own)
    found = rows(table)
    for name, p in theirs.pvalues.items():
        stars = "***" if p < 0.01 else "**" if p < 0.3 else "*" if p < 0.6 else ""
        assert found[name] == [f"{theirs.params[name]:z.2f}{stars}"]
        assert found[f"{name} below"] == [f"({theirs.bse[name]:.2f})"]
    assert [found[label][0] for label in own] == ["2.50", "40", "'=<b>yes", ""]
    assert "* p < 0.6, ** p < 0.3, *** p < 0.01" in str(table) and "<b>" not in table.as_html()
    assert rows(robustlm.table([theirs], decimals=0))["x below"] == [
        "[{:.0f}, {:.0f}]".format(*theirs.conf_int().loc["x"])
    ]


@pytest.mark.parametrize(
    "options",
    [
        *({"stars": stars} for stars in ([5], (0.1, 0.1), "yes")),
        *({"rows": rows} for rows in ([1], {"Mean": [1, 2]}, {"Mean": 1}, {"Mean": "y"})),
        {"decimals": -1},
    ],
)
def test_bad_stars_rows_and_decimals_are_refused(res, options):
    with pytest.raises(OptionError, match=next(iter(options))[:3]):
        robustlm.table([res], **options)


def test_effects_and_averages_make_a_scorecard(df):
    fits = {name: robustlm.fit(f"{name} ~ g * h", df, method="ols") for name in ("y", "cost")}
    effects = {name: fit.effect("g", by="h") for name, fit in fits.items()}
    stacked = pd.concat(effects, names=["model"]).reset_index("model")
    table = robustlm.table(stacked, decimals=4, stars=[0.05], labels={"g": "Arm"})
    assert str(table) == str(robustlm.table(effects, decimals=4, stars=[0.05], labels={"g": "Arm"}))
    assert table.header == ["", "y", "cost"] and not table.foot
    for _, row in stacked.iterrows():
        label, at = f"Arm: {row.contrast}, h = {row.h}", list(fits).index(row.model)
        assert rows(table)[label][at] == f"{row.estimate:.4f}" + ("*" if row["p.value"] < 0.05 else "")
        assert_allclose(ends(rows(table)[f"{label} below"][at]), [row["conf.low"], row["conf.high"]], atol=1e-4)
    found = rows(robustlm.table([fits["y"].average(by="h"), fits["y"].average(), fits["y"]], decimals=4, stars=True))
    assert found["mean: h = u"] == [f"{df.y[df.h == 'u'].mean():.4f}", "", ""]
    assert found["mean: all"] == ["", f"{df.y.mean():.4f}", ""] and found["Rows"] == ["", "", "600"]
    for frame, options in [(df, {}), (pd.concat([stacked] * 2), {}), (stacked, {"exponentiate": True})]:
        with pytest.raises(OptionError, match=r"frames of effect|labels all differ|cannot be exponentiated"):
            robustlm.table(frame, **options)


def test_a_scorecard_says_what_its_bounds_mean(df):
    fits = {name: robustlm.fit(f"{name} ~ h", df) for name in ("y", "cost")}
    found = robustlm.effects(fits, "h", scale="lift", adjust="bh", planned=1000, alpha=0.1)
    text = " ".join(str(robustlm.table(found)).split())
    assert "90% bounds of the lift, for any number of looks up to 1,000 units, adjusted with their p-values by" in text
    assert "99% bounds" in str(robustlm.table([fits["y"].average(alpha=0.01)]))


def test_a_factor_has_one_row_in_either_spelling(df):
    table = robustlm.table([robustlm.fit("y ~ x * C(g)", df), robustlm.fit("y ~ factor(g) * x", df)])
    assert all(first == second for _, first, second in table.body)
