import pytest
import statsmodels.formula.api as smf
from maketables import ETable
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import robustlm
import robustlm.integrations.stargazer
from tests.data import mixed

TABLES = {
    "stargazer html": lambda res: Stargazer([res]).render_html().partition("Note:")[0],
    "stargazer latex": lambda res: Stargazer([res]).render_latex().partition("Note:")[0],
    "maketables": lambda res: ETable([res], coef_fmt="b* (se)").df.to_string(),
    "summary_col": lambda res: summary_col([res], stars=True).as_text().partition("Standard errors")[0],
}


@pytest.mark.parametrize("package", TABLES)
@pytest.mark.filterwarnings("ignore:Not estimated")
def test_no_stars_without_a_p_value(package):
    def stars(formula, **options):
        return TABLES[package](robustlm.fit(formula, mixed().assign(twin=lambda df: df.x), **options)).count("*")

    assert stars("y ~ x", ridge=0.1) == 0
    assert stars("y ~ x + twin") == stars("y ~ x") > 0


def test_stargazer_gives_every_fit_the_same_level():
    res = robustlm.fit("y ~ x", mixed(), delta=0.2)
    table = Stargazer([res, smf.ols("y ~ x", mixed()).fit()])
    table.show_confidence_intervals(True)
    assert "({:.3f} , {:.3f})".format(*res.conf_int(0.05).loc["x"]) in table.render_html()


def test_maketables_gives_each_class_a_column():
    res = robustlm.fit("kind ~ x + g", mixed(), family="multinomial", delta=0.2)
    frame = ETable(res, coef_fmt="b:.4f [ci95l:.4f, ci90u:.4f]").df
    assert [column[0] for column in frame] == ["kind: mid", "kind: top"]
    for column, each in zip(frame, ("mid", "top"), strict=True):
        lower, upper = res.conf_int(0.05).loc[each, 0]["x"], res.conf_int(0.1).loc[each, 1]["x"]
        assert frame[column].droplevel(0)["x"] == f"{res.params[each]['x']:.4f} [{lower:.4f}, {upper:.4f}]"


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g + x"])
def test_maketables_shows_the_statistics_of_statsmodels(formula):
    df = mixed()
    fits = [robustlm.fit(formula, df, method="ols", weights="w"), smf.wls(formula, df, weights=df.w).fit()]
    frame = ETable(fits, coef_fmt="b:.5f", model_stats=["N", "r2", "adj_r2", "df_model", "df_resid"]).df
    assert frame.iloc[:, 0].tolist() == frame.iloc[:, 1].tolist()


def test_maketables_shows_absorbed_effects_and_clusters():
    df = mixed()
    absorbed, plain = robustlm.fit("y ~ x | g + id", df, cluster="id"), robustlm.fit("y ~ x", df)
    shown = ETable([absorbed, plain], model_stats=["n_clusters", "r2_within"]).df.droplevel(0)
    assert shown.loc["g"].tolist() == shown.loc["id"].tolist() == ["x", "-"]
    assert shown.loc["Clusters"].tolist() == ["40", "-"]
    assert float(shown.loc["Within R²"].iloc[0]) == pytest.approx(absorbed.glance()["within.r.squared"][0], abs=1e-3)
