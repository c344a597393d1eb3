# %% [markdown]
# # An experiment on revenue per user
#
# **Did a new checkout raise revenue per user?** The data here are **simulated**, so that the truth is known. Most users
# buy nothing, and a few spend a fortune. Each user sees the old checkout or one of two new ones. `express` raises
# revenue by 20% on phones and not at all on desktops, and `banner` does nothing.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

import robustlm

ARMS = ["control", "banner", "express"]


def experiment(seed, users=150_000, arms=ARMS, lift=0.2):
    rng = np.random.default_rng(seed)
    arm = pd.Categorical.from_codes(rng.integers(len(arms), size=users), arms)
    device = pd.Categorical.from_codes(1 * (rng.random(users) < 0.7), ["desktop", "phone"])
    appetite = rng.lognormal(0, 1, users)  # it lasts, so last year's spending tells something of it
    before = appetite * rng.gamma(4, 20, users)
    revenue = (rng.random(users) < 0.2) * appetite * rng.lognormal(3, 0.9, users)
    revenue *= 1 + lift * ((arm == "express") & (device == "phone"))
    return pd.DataFrame({"arm": arm, "device": device, "before": before, "revenue": revenue})


df = experiment(0)
top = df["revenue"].nlargest(len(df) // 100).sum() / df["revenue"].sum()
print(f"{(df['revenue'] == 0).mean():.0%} of users spend nothing, and the top 1% bring {top:.0%} of the revenue.")

# %% [markdown]
# ## The lift
#
# `effect` compares each arm with the first. With two comparisons, Holm's adjustment keeps the chance of any false
# finding at 5%. Seven users in ten are on a phone, so the true lift of `express` is 14%.

# %%
res = robustlm.fit("revenue ~ arm", df)
res.effect("arm", scale="lift", adjust="holm").round(3)

# %% [markdown]
# The default scale is the difference, here in revenue per user, and `pairs="all"` also compares the new arms.

# %%
res.effect("arm", pairs="all", adjust="holm").round(3)

# %% [markdown]
# The median user spends nothing in every arm, so LAD and Huber see no effect at all:

# %%
res.compare().params.round(2)

# %% [markdown]
# ## Adjusting for what was known before
#
# Last year's spending explains some of the noise, and cannot have been changed by the checkout. The question and the
# call stay the same, whatever the model. Big spenders are also the noisiest, which the Tweedie family allows for.

# %%
fits = {
    "unadjusted": res,
    "linear": res.update(". ~ arm * before"),
    "log link": res.update(". ~ arm + log(before)", family="tweedie"),
}
lifts = pd.DataFrame({name: fit.effect("arm", scale="lift").iloc[-1] for name, fit in fits.items()}).T
lifts[["contrast", "estimate", "std.error", "conf.low", "conf.high"]].infer_objects().round(3)

# %% [markdown]
# The log link gains most, because it assumes most: that the lift is the same for small and big spenders. That is true
# here. Where it is not, small spenders count for too much, and `arm * log(before)` lets the lift vary.
#
# ## Segments
#
# First ask whether the effect differs between devices at all, which is the row `arm:device`. Then look at each.

# %%
segments = fits["log link"].update(". ~ . + arm * device")
segments.anova().round(4)

# %%
segments.effect("arm", by="device", scale="lift", adjust="holm").round(3)

# %%
segments.plot_effect("arm", by="device")
plt.show()

# %% [markdown]
# ## An A/A check, and power
#
# Run many smaller experiments with two arms. Without a lift, a test should find one in 5% of them. With a lift, it
# should find it as often as it can.


# %%
def pvalues(rows):
    plain = robustlm.fit("revenue ~ arm", rows)
    adjusted = plain.update(". ~ . + log(before)", family="tweedie")
    welch = ttest_ind(*(revenue for _, revenue in rows.groupby("arm", observed=True)["revenue"]), equal_var=False)
    return {
        "Welch's test": welch.pvalue,
        "robustlm": plain.effect("arm")["p.value"].item(),
        "robustlm, adjusted": adjusted.effect("arm")["p.value"].item(),
    }


def found(lift, runs=200):
    tests = pd.DataFrame(pvalues(experiment(seed, 8000, ["control", "express"], lift)) for seed in range(runs))
    return (tests < 0.05).mean()


pd.DataFrame({"no lift": found(0), "40% on phones": found(0.4)})

# %% [markdown]
# With 200 runs, a true rate of 5% shows as anything from 2 to 8%. On its own, robustlm has about the power of Welch's
# test: its gain is that one giant order cannot wipe out the finding. The gain in power comes from the covariate.

# %%
typo = df.copy()
typo.loc[(typo["arm"] == "express").idxmax(), "revenue"] = 1e7
pd.concat(
    {method: res.update(data=typo, method=method).effect("arm").tail(1) for method in ("catoni", "ols")}
).droplevel(1).round(3)
