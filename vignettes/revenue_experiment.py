# %% [markdown]
# # An experiment on revenue per user
#
# **Did the new checkout raise revenue per user?** The data here are **simulated**, so that the true effect is known.
# Most users buy nothing, and a few spend a fortune.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

BUY_RATE, LIFT, SIGMA = 0.05, 0.25, 1.75
true_effect = LIFT * BUY_RATE * np.exp(3 + SIGMA**2 / 2)


def experiment(seed, users=20_000):
    rng = np.random.default_rng(seed)
    treated = rng.integers(2, size=users)
    buys = rng.random(users) < BUY_RATE * (1 + LIFT * treated)
    return pd.DataFrame({"treated": treated, "revenue": buys * rng.lognormal(3, SIGMA, users)})


df = experiment(0)
print(f"{(df['revenue'] == 0).mean():.0%} of users spend nothing. The true effect is {true_effect:.2f} per user.")
res = robustlm.fit("revenue ~ treated", df)
res.compare()

# %% [markdown]
# The median user spends nothing in either arm, so LAD and Huber report no effect, with great confidence. robustlm does
# not take the buyers for outliers: it sets its threshold among the rows that are not zero.
#
# ## Revenue in each arm, and the lift

# %%
res.average(by="treated")[["rows", "mean", "mean_ci_lower", "mean_ci_upper", "total"]].round(2)

# %%
ratio = np.exp(robustlm.fit("revenue ~ treated", df, family="poisson").conf_int().loc["treated"]) - 1
print(f"The lift is between {ratio[0]:+.0%} and {ratio[1]:+.0%}; the truth is {LIFT:+.0%}.")

# %% [markdown]
# Such bounds are wide, and they should be: revenue this skewed says little about its mean.
#
# ## Over many experiments
#
# Trimming buys steadiness at the price of a small pull toward zero, since the largest orders are cut in both arms.

# %%
estimates = pd.DataFrame(
    robustlm.compare("revenue ~ treated", experiment(seed), methods=["catoni", "ols"]).params.loc["treated"]
    for seed in range(500)
)
errors = estimates - true_effect
pd.DataFrame({"bias": errors.mean(), "RMS error": (errors**2).mean() ** 0.5, "worst": errors.abs().max()}).round(2)

# %%
ax = estimates.plot.hist(bins=50, histtype="step", linewidth=2, figsize=(7, 3.5), xlabel="Estimated effect per user")
ax.axvline(true_effect, color="black", linestyle="--")
plt.show()
