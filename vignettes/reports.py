# %% [markdown]
# # Tables and plots for a report
#
# **How do I get from a fit to a finished page?** Check the fit, test what you came to test, lay out the table, and keep
# the model.

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import statsmodels.formula.api as smf

import robustlm

df = robustlm.datasets.load("randhie")
res = robustlm.fit("meddol ~ C(coins) + xage + female + physlm", df, cluster="zper")

# %% [markdown]
# ## Check
#
# A tail that is nearly straight on log scales is a heavy one.

# %%
res.plot()
plt.show()

# %% [markdown]
# Does a conclusion hang on the trimming? The sensitivity path refits from none to far too much.

# %%
res.sensitivity().plot()
plt.show()

# %% [markdown]
# ## Test
#
# Tests use the same bounds as the summary, so they always agree with it.

# %%
res.t_test("C(coins)[T.25] = C(coins)[T.95]")

# %%
res.wald_test_terms().table.round(3)

# %% [markdown]
# ## Tabulate
#
# statsmodels' fits go beside ours. `keep` and `drop` take terms, coefficients or regular expressions.

# %%
formula = res.model.formula
fits = {
    "Robust": res,
    "Robust, by site": robustlm.fit(f"{formula} + C(site)", df, cluster="zper"),
    "Least squares": smf.ols(formula, df).fit(cov_type="cluster", cov_kwds={"groups": df["zper"]}),
}
labels = {f"C(coins)[T.{rate}]": f"Pays {rate}%" for rate in (25, 50, 95, 100)}
labels |= {"xage": "Age", "female": "Female", "physlm": "Physical limitation"}
table = robustlm.table(
    fits, title="Yearly medical spending ($)", labels=labels, drop=["Intercept", "C(site)"], stars=True
)
table

# %% [markdown]
# The same table has `as_text`, `as_html`, `as_latex`, `as_markdown` and `as_csv`. Your names are escaped in each. The
# LaTeX needs only `booktabs`.

# %%
print(*table.as_latex().splitlines()[:11], "...", sep="\n")

# %% [markdown]
# Under a log link, `exponentiate=True` gives ratios: 0.8 is a fifth less spending than under free care.

# %%
ratios = robustlm.fit(formula, df, family="poisson", cluster="zper")
ratios.summary(exponentiate=True, keep="C(coins)", labels=labels)

# %% [markdown]
# For a layout of your own, start from `tidy`, `glance` or `augment`, which have the columns of R's broom. Results also
# work in statsmodels' `summary_col`, in maketables and, after `import robustlm.integrations.stargazer`, in stargazer.

# %%
res.tidy().round(2)

# %% [markdown]
# ## Keep
#
# A saved model is JSON with no training rows and no code in it.

# %%
with tempfile.TemporaryDirectory() as folder:
    res.save(Path(folder, "spending.json"))
    loaded = robustlm.load(Path(folder, "spending.json"))
loaded.get_prediction({"coins": [0, 95], "xage": 40, "female": 1, "physlm": 0}).summary_frame().round(0)
