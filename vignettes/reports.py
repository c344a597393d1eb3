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
# The panels show the residuals, their tail, each row's leverage and the coefficients. A tail that is nearly straight on
# log scales is a heavy one.

# %%
res.plot()
plt.show()

# %% [markdown]
# Does a conclusion depend on the capping? `sensitivity` refits with a range of caps, from none at all to far lower than
# the default's.

# %%
res.sensitivity().plot()
plt.show()

# %% [markdown]
# ## Test
#
# Tests follow the same rule as the summary's bounds, so a p-value is below 0.05 exactly when the 95% interval excludes
# 0.

# %%
res.t_test("C(coins)[T.25] = C(coins)[T.95]")

# %%
res.wald_test_terms().table.round(3)

# %% [markdown]
# ## Tabulate
#
# A table can also show statsmodels' fits. `keep` and `drop` take terms, coefficients or regular expressions.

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
# The table has the methods `as_text`, `as_html`, `as_latex`, `as_markdown` and `as_csv`. Each escapes the special
# characters in your labels. The LaTeX needs only the package `booktabs`.

# %%
print(*table.as_latex().splitlines()[:11], "...", sep="\n")

# %% [markdown]
# Under a log link, `exponentiate=True` gives ratios of means. A ratio of 0.8 would be a fifth less spending than under
# free care.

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
