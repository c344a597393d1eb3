# %% [markdown]
# # Inside the estimators
#
# **How can an estimator resist an extreme response and still estimate the mean?** This page takes the default method
# apart. It then shows the median of means and robust descent, which you can also use as building blocks.
#
# ## The default: cap, load, refit
#
# Do men in poor health spend more on medical care? In the RAND data, one bill of $39,182 decides much of the answer
# that least squares gives.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

df = robustlm.datasets.load("randhie").sample(frac=1, random_state=0)
men = df.query("female == 0")
res = robustlm.fit("meddol ~ hlthp", men)
res.summary()

# %% [markdown]
# **Cap.** The fit limits each residual, with a cap that it tunes so that only a few rows reach it. A row with more
# leverage has a lower cap, because it can move a coefficient further. Few men are in poor health (`hlthp` is 1), so
# their bills are capped sooner than the others'. In `influence()`, `kept` is the share of a row's residual that the cap
# left.

# %%
rows = men[["hlthp", "meddol"]].join(res.influence()[["kept", "adjusted"]])
rows.nsmallest(8, "kept").round(2)

# %%
figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
for poor, label in [(0, "other men"), (1, "men in poor health")]:
    ax.plot("meddol", "adjusted", "o", data=rows[rows["hlthp"] == poor], label=label)
ax.axline((0, 0), slope=1, color="0.75", zorder=0, label="unchanged")
ax.set(xlabel="Observed spending (dollars)", ylabel="Adjusted response (dollars)")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# **Load.** Capping alone would underestimate the mean, since the large residuals are all positive. So what was cut is
# shared among all rows, as an actuary loads premiums for capped claims. Only the part of a residual above a second,
# higher cap is not shared, so that an absurd value cannot move the total far. A group with a low cap gets back what a
# group of its size loses on average. The men who spent nothing show the load that each row gets:

# %%
rows.query("meddol == 0").groupby("hlthp")["adjusted"].mean().round(1)

# %% [markdown]
# **Refit.** The estimate is the ordinary fit to these adjusted responses. You can check that yourself:

# %%
pd.DataFrame(
    {
        "default": res.params,
        "least squares, adjusted": robustlm.fit("adjusted ~ hlthp", rows, method="ols").params,
        "least squares, observed": robustlm.fit("meddol ~ hlthp", rows, method="ols").params,
    }
).round(1)

# %% [markdown]
# Do not take standard errors from that refit, because it knows nothing of the capping. The default's own upper bound,
# in the summary above, is far out because the large bill may be real. [The default method](../mathematics.md) has the
# formulas.
#
# ## Median of means
#
# Split the rows into blocks and fit each. An extreme response spoils only its own block. Then choose the fit that is
# nearest to most of the others. `select` makes that choice for any objects and any distance.

# %%
ages = {"xage": np.linspace(0, 64, 50)}
curves = [robustlm.fit("meddol ~ ns(xage, 3)", df[block::21], method="ols").predict(ages) for block in range(21)]
chosen = robustlm.select(curves, lambda a, b: (a - b).abs().max())

figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(ages["xage"], np.transpose(curves), color="0.75", linewidth=1)
ax.plot(ages["xage"], curves[chosen], linewidth=3, label="selected block")
ax.set(xlabel="Age", ylabel="Mean spending (dollars)")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# `method="mom"` does this with Hsu and Sabato's distance. `method="geomed"` takes the geometric median of the blocks'
# fits instead of choosing one. Both use the data less efficiently than the default does. The three intervals below are
# equal, because these methods report the default's bounds, widened if necessary to hold their own estimate.

# %%
robustlm.compare("meddol ~ xage", df, methods=["catoni", "mom", "geomed"])

# %% [markdown]
# ## Robust descent
#
# Gradient descent averages the rows' gradients. Holland's descent softly truncates them first. `descend` runs it on any
# loss: give it a function that returns each row's gradient. Here is an expectile regression, which counts spending
# above the line four times as much as spending below it.

# %%
X = np.column_stack([np.ones(len(df)), (df["xage"] - df["xage"].mean()) / df["xage"].std()])
y = df["meddol"].to_numpy()


def row_gradients(w):
    residual = y - X @ w
    return -(np.where(residual > 0, 0.8, 0.2) * residual)[:, None] * X


run = robustlm.descend(row_gradients, [0, 0])
run.params.round(1), run.n_iter

# %% [markdown]
# With no options the steps are scaled by the loss's curvature. Give `step=` for the plain descent of the paper.

# %%
slow = robustlm.descend(row_gradients, [0, 0], step=0.5, max_iter=40, keep_path=True)
figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(*slow.path.T, ".-", label="fixed steps")
ax.plot(*run.params, "*", markersize=14, label="solution")
ax.set(xlabel="Intercept", ylabel="Slope")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# The default method uses the same smooth truncation. It applies it to each row's residual, scaled by the row's
# leverage, instead of to each coordinate of the gradient. That is why the units and the coding of the columns do not
# matter to it.
#
# ## Learning the loss
#
# Suppose that the noise has the same distribution in every row, as in the experiments of Hsu and Sabato and of Holland.
# Every quantile of the response then has the same slopes as the mean, so they can be estimated from the part of the
# distribution that shows them best. Lognormal noise has a sharp lower edge, and `method="adaptive"` finds it. The
# intercept still depends on the noise's mean, and is no more precise than the default's.

# %%
rng = np.random.default_rng(0)
x = rng.normal(size=500)
shifted = {"x": x, "y": 2 * x + rng.lognormal(0, 1.75, 500)}
robustlm.compare("y ~ x", shifted, methods=["adaptive", "catoni", "huber", "ols"])

# %% [markdown]
# Real data seldom meet that assumption. Age does more than shift spending, which is 0 for many people at every age. So
# here the method warns, and gives the default's fit. A smaller departure would go undetected and bias the slopes, so do
# not decide an A/B test with this method.

# %%
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    robustlm.fit("meddol ~ xage", df, method="adaptive")
print(caught[0].message)
