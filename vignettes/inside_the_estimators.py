# %% [markdown]
# # Inside the estimators
#
# **How can an average ignore a giant and still estimate the mean?** There are two old answers, and both are open to you
# as building blocks.
#
# ## Median of means
#
# Split the rows into blocks and fit each. A giant spoils only its own block. Then choose the fit that is nearest to
# most of the others: `select` does that for any objects and any distance.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np

import robustlm

df = robustlm.datasets.load("randhie").sample(frac=1, random_state=0)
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
# `method="mom"` is this with Hsu and Sabato's distance, and `method="geomed"` blends the blocks instead of choosing
# one. They use the data less well than the default, as their standard errors show:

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
# The default method is a relative of this descent. It truncates the length of each row's gradient instead of each
# coordinate, so that units do not matter, and it tunes the threshold itself.
#
# ## Learning the loss
#
# Both papers' experiments add the same noise to every row. If that is so, the slopes can be read from the noise's
# sharpest feature and not from its mean. Lognormal noise has a sharp lower edge, and `method="adaptive"` finds it. The
# intercept is still a mean, and no more precise than before.

# %%
rng = np.random.default_rng(0)
x = rng.normal(size=500)
shifted = {"x": x, "y": 2 * x + rng.lognormal(0, 1.75, 500)}
robustlm.compare("y ~ x", shifted, methods=["adaptive", "catoni", "huber", "ols"])

# %% [markdown]
# Real noise seldom obliges. Age does not just shift spending, which is 0 for many at every age, so there the method
# warns and gives the default's fit. A smaller departure goes unseen and biases it, so it cannot decide an A/B test.

# %%
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    robustlm.fit("meddol ~ xage", df, method="adaptive")
print(caught[0].message)
