# %% [markdown]
# # An A/B test, from plan to decision
#
# **Does a new checkout raise revenue per user?** The data are **simulated**, so that the truth is known. Most users buy
# nothing, and a few spend a fortune. The new checkout makes orders 20% larger on phones and changes nothing on
# desktops. Seven users in ten are on a phone, so the true lift is 14%.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

rng = np.random.default_rng(0)


def users(n, treated=0.5, gain=0.2):
    """Each row is a user's first week in the test. New users, three in ten, have no pre-period."""
    arm, phone, known = (rng.random(n) < chance for chance in (treated, 0.7, 0.7))
    habit, basket = rng.lognormal(-1.2, 1, n), rng.lognormal(3.2, 0.6, n)  # they last, so the past foretells them
    orders, earlier = rng.poisson(habit), rng.poisson(12 * habit)
    columns = {
        "day": np.sort(rng.integers(1, 15, n)),
        "arm": pd.Categorical.from_codes(1 * arm, ["old", "new"]),
        "device": pd.Categorical.from_codes(1 * phone, ["desktop", "phone"]),
        "orders_before": np.where(known, earlier, np.nan),
        "before": np.where(known, basket * rng.gamma(4 * earlier, 0.25), np.nan),
        "orders": orders,
        "revenue": basket * rng.gamma(4 * orders, 0.25) * (1 + gain * (arm & phone)),
    }
    return pd.DataFrame(columns)


past = users(100_000, treated=0)
top = past["revenue"].nlargest(len(past) // 100).sum() / past["revenue"].sum()
print(f"{(past['revenue'] == 0).mean():.0%} of users spend nothing, and the top 1% bring {top:.0%} of the revenue.")

# %% [markdown]
# ## Plan: sample size and minimum detectable effect
#
# Fit past users with the covariates that the test will use, and ask `power`. Spending in a pre-period cannot have been
# changed by the checkout, and it explains some of the noise. Adjusting for it is CUPED, or regression adjustment.
#
# New users have no pre-period, and a fit would drop them. Give them 0 and an indicator, so that all users stay in.

# %%
CUPED = "before.fillna(0) + before.isna()"
unadjusted, adjusted = robustlm.fit("revenue ~ 1", past), robustlm.fit(f"revenue ~ {CUPED}", past)
plans = {
    "unadjusted": unadjusted.power(lift=0.08, power=0.8),
    "CUPED": adjusted.power(lift=0.08, power=0.8),
    "CUPED, daily looks": adjusted.power(lift=0.08, power=0.8, looks=True),
    "CUPED, with 30,000 users": adjusted.power(n=30_000, power=0.8),
}
pd.DataFrame(plans).T.round(3)

# %% [markdown]
# `n` counts both arms. The last row turns the question round: its lift is the minimum detectable effect (MDE). We plan
# for daily looks, and fix the number of users now.
#
# ## Look daily: peeking and sequential testing
#
# Fourteen looks at an ordinary p-value find an effect in about one A/A test in five. With `planned=`, the bounds and
# the p-value hold at every look at once, so the test may stop on any day. Early bounds are wide, and the last ones are
# 14% wider than a single look's. A user must enter only once their week is complete.

# %%
planned = int(plans["CUPED, daily looks"]["n"])
df, model = users(planned), f"revenue ~ arm + {CUPED}"
fits = {day: robustlm.fit(model, df[df["day"] <= day]) for day in range(1, 15)}
daily = pd.concat({day: res.effect("arm", scale="lift", planned=planned) for day, res in fits.items()}).droplevel(1)
daily.round(3).tail(8)

# %%
ax = daily["estimate"].plot(marker="o", xlabel="day", ylabel="lift", ylim=(-0.4, 0.7))
ax.fill_between(daily.index, daily["conf.low"], daily["conf.high"].clip(upper=1), alpha=0.2)
ax.axhline(0, color="grey")
plt.show()

# %% [markdown]
# A look past the plan is refused. If you randomise households, fit with `cluster="household"`; `power` and `planned=`
# then count households. Having peeked, keep `planned=` in the questions below.
#
# ## A ratio metric: revenue for each order
#
# Users are randomised, and orders are not. Each user's average order, weighted by their orders, gives total revenue
# over total orders, with the delta method's error.
#
# A covariate in that fit would compare the arms at the same mix of orders, and the checkout may change the mix. To
# adjust the overall ratio, make it linear first. Each user gets the ratio plus their own part in its error.

# %%
res = fits[14]
per_order = robustlm.fit("I(revenue / orders) ~ arm", df, weights="orders", subset="orders > 0")


def linearised(revenue, orders):
    ratio = revenue.sum() / orders.sum()
    return (ratio + (revenue - ratio * orders) / orders.mean()).fillna(ratio)


df["order_value"] = linearised(df["revenue"], df["orders"])
df["order_value_before"] = linearised(df["before"], df["orders_before"])
order_value = robustlm.fit("order_value ~ arm + order_value_before", df)
ratios = robustlm.effects({"unadjusted": per_order, "CUPED": order_value}, "arm", scale="lift")
ratios[["model", "estimate", "std.error"]].round(3)

# %% [markdown]
# ## Segments
#
# That one segment's lift is significant and another's is not does not show that they differ. `between=True` tests that.
# On the lift scale it is the ratio of the two segments' ratios, less 1, and the truth here is 20%.

# %%
segments = res.update(". ~ . + arm * device")
segments.effect("arm", by="device", scale="lift", adjust="holm", planned=planned).round(3)

# %%
segments.effect("arm", by="device", scale="lift", between=True, planned=planned).round(3)

# %% [markdown]
# ## A scorecard
#
# `effects` adjusts several metrics together. `"bh"` holds the false discovery rate, and `"holm"` the chance of any
# false finding. The checkout does not change the number of orders, or conversion.

# %%
metrics = {
    "Revenue": res,
    "Order value": order_value,
    "Orders": robustlm.fit("orders ~ arm + orders_before.fillna(0) + before.isna()", df),
    "Conversion": robustlm.fit("I(1 * (orders > 0)) ~ arm", df),
}
lifts = robustlm.effects(metrics, "arm", scale="lift", adjust="bh", planned=planned)
robustlm.table(lifts, title="Lifts from the new checkout", decimals=3, stars=True)

# %% [markdown]
# ## A 5% holdout
#
# After the launch, one user in twenty keeps the old checkout. The small arm sets the precision, so the same lift needs
# about five times the users. It may also not yet have had its share of large orders, and the bounds allow for that.

# %%
n = int(adjusted.power(lift=0.14, power=0.8, share=0.95)["n"])
print(f"{n:,} users, against {adjusted.power(lift=0.14, power=0.8)['n']:,.0f} in equal arms")
robustlm.fit(model, users(n, treated=0.95)).effect("arm", scale="lift").round(3)

# %% [markdown]
# ## Which model to decide by
#
# Use the linear model, as above, or Poisson's. Their lift is that of total revenue, whoever responds. Here is a change
# that leaves the total as it was: those who spent most before spend 20% less, and everyone else makes up for it.

# %%
neutral = users(300_000, gain=0)
large = neutral["before"] > neutral["before"].quantile(0.95)
made_up = 0.2 * neutral["revenue"][large].sum() / neutral["revenue"][~large].sum()
neutral["revenue"] *= np.where(neutral["arm"] == "new", np.where(large, 0.8, 1 + made_up), 1)
logged = "revenue ~ arm + log1p(before.fillna(0)) + before.isna()"
models = {
    "linear": robustlm.fit(model, neutral),
    "poisson": robustlm.fit(logged, neutral, family="poisson"),
    "tweedie": robustlm.fit(logged, neutral, family="tweedie"),
}
robustlm.effects(models, "arm", scale="lift").round(3)

# %% [markdown]
# The Tweedie family counts small spenders for more, so it leans toward a win that is not there. `method="adaptive"` has
# the same fault, and neither should decide a launch.
#
# ## One huge order
#
# A huge order moves the default's estimate very little. But it may be real, so it opens the bound on its own side. In
# the new arm it leaves the finding standing, where least squares loses it. **In the old arm it overturns the finding
# for both.** The summary names the row, and only you can say whether it is a mistake.

# %%
with_order = {}
for arm in ("new", "old"):
    rows = df.assign(revenue=df["revenue"].mask(df.index == (df["arm"] == arm).idxmax(), 1e6))
    with_order |= {f"{arm} arm, {method}": res.update(data=rows, method=method) for method in ("catoni", "ols")}
robustlm.effects(with_order, "arm", planned=planned).round(3)
