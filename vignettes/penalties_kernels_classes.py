# %% [markdown]
# # Penalties, kernels and classification
#
# **What can a small sample predict about a person's health care?** When the aim is prediction, it pays to accept some
# bias for a lower variance.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, cross_val_score

import robustlm
from robustlm.sklearn import RobustClassifier

df = robustlm.datasets.load("randhie").dropna()
small = df.query("year == 1").sample(300, random_state=0)

# %% [markdown]
# ## Ridge and lasso
#
# Ten variables and all their interactions in pairs are too many terms for 300 rows. The penalties act on the
# standardised columns. With `"cv"`, their strength is chosen by a robust mean of the held-out losses, so that one
# extreme response cannot decide it.

# %%
formula = "meddol ~ (xage + female + disea + physlm + linc + coins + num + black + hlthg + educdec)^2"
penalties = {"none": {}, "ridge": {"ridge": "cv"}, "lasso": {"lasso": "cv"}}
fits = {name: robustlm.fit(formula, small, **penalty) for name, penalty in penalties.items()}
full_data = robustlm.fit(formula, df).fittedvalues
used = {name: (fit.params != 0).sum() for name, fit in fits.items()}
errors = {name: np.sqrt(((fit.predict(df) - full_data) ** 2).mean()) for name, fit in fits.items()}
pd.DataFrame({"coefficients used": used, "RMS distance from the full-data fit": errors}).round(0)

# %% [markdown]
# A penalised fit is biased, so it reports no bounds. A dict such as `ridge={"postcode": "cv"}` penalises only the terms
# that it names; the vignette on tariffs uses one.
#
# ## A curve without a formula for it
#
# `kernel_ridge` fits a smooth curve on each of several blocks and keeps the most central one.

# %%
ages = pd.DataFrame({"xage": np.linspace(1, 62, 100)})
curve = robustlm.kernel_ridge("meddol ~ xage", df)
bands = df.groupby(df["xage"] // 4)[["xage", "meddol"]].mean()

figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(bands["xage"], bands["meddol"], "o", label="observed mean in an age band")
ax.plot(ages["xage"], curve.predict(ages), label="kernel ridge")
ax.set(xlabel="Age", ylabel="Spending (dollars)")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Classes
#
# `family="binomial"` takes 0 and 1, booleans or two labels, and `"multinomial"` any number of labels. Predictions are
# probabilities. Such a response has no heavy tail, so the default caps nothing and gives the usual logistic estimates.

# %%
df["care"] = np.select([df["inpdol"] > 0, df["meddol"] > 0], ["hospital", "outpatient"], "none")
care = robustlm.fit("care ~ ns(xage, 4) + female + C(coins)", df, family="multinomial")
shares = care.predict(ages.assign(female=1, coins=0)).set_index(ages["xage"])
shares.plot.area(figsize=(7, 3.5), xlabel="Age of a woman with free care", ylabel="Probability", ylim=(0, 1))
plt.show()

# %% [markdown]
# ## In scikit-learn
#
# `RobustRegressor` and `RobustClassifier` work in pipelines and in cross-validation.

# %%
features = df[["xage", "female", "disea", "physlm", "coins"]]
options = {"scoring": "roc_auc", "cv": GroupKFold(), "groups": df["zper"]}
cross_val_score(RobustClassifier(), features, df["care"] == "hospital", **options).round(2)
