# %% [markdown]
# # Why not OLS, and why not Huber or LAD
#
# **Do people spend less on health care when they pay a share of the bill?** The RAND Health Insurance Experiment gave
# families plans at random. `coins` is the percentage that they paid, and `meddol` is a person's spending in a year.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import robustlm

df = robustlm.datasets.load("randhie")
top = df["meddol"].nlargest(len(df) // 100).sum() / df["meddol"].sum()
print(f"The costliest 1% of person-years hold {top:.0%} of all spending.")

# %% [markdown]
# ## Four answers
#
# Each person appears in several years, so the rows are clustered by person.

# %%
formula = "meddol ~ C(coins) + xage + female + disea + physlm + linc"
res = robustlm.fit(formula, df, cluster="zper")
comparison = res.compare()
comparison.plot([term for term in res.params.index if "coins" in term])
plt.show()
comparison.metrics.round(3)

# %% [markdown]
# LAD and Huber have short intervals around the wrong quantity: a budget built on them would miss most of the spending.
# Least squares aims at the right one, but a single person-year moves it. Here is how each coefficient changes when the
# most influential row goes:

# %%
comparison.shifts.round(1)

# %% [markdown]
# ## In a smaller study
#
# With fewer rows, one hospital stay matters more. Treat the full data as the truth, and repeat a small study.

# %%
truth = robustlm.fit(formula, df, method="ols").predict(df)
errors = []
for seed in range(300):
    fits = robustlm.compare(formula, df.sample(500, replace=True, random_state=seed)).results
    errors.append({name: ((fit.predict(df) - truth) ** 2).mean() ** 0.5 for name, fit in fits.items()})
ax = pd.DataFrame(errors).plot.box(logy=True, figsize=(7, 3.5), ylabel="Error of the predictions (RMS, dollars)")
plt.show()

# %% [markdown]
# ## What was capped
#
# No row is deleted. The default caps the few largest residuals, shares most of what it cut among all rows, and fits
# least squares to these `adjusted` responses. Here are the rows that were capped most.

# %%
res.influence().join(df["meddol"]).nsmallest(4, "kept")[["meddol", "adjusted", "kept"]].round(2)

# %% [markdown]
# ## The log link
#
# A linear model can predict negative spending, and the summary says so when it does. `family="tweedie"` models the log
# of the mean instead. It accepts zeros, and unlike a regression of `log(meddol)` it still estimates the mean. Its
# coefficients are log ratios.
#
# A two-part model multiplies the chance of any spending by the amount among spenders in order to get the mean over
# everyone, and one Tweedie fit estimates that mean directly, with bounds for its effects.

# %%
log_link = robustlm.fit(formula, df, family="tweedie", cluster="zper")
log_link.average(by="coins")[["rows", "mean", "mean_ci_lower", "mean_ci_upper"]].round(0)

# %% [markdown]
# Those are the people who were in each plan. To compare plans on the same people, put everyone in each plan in turn:

# %%
log_link.average(at={"coins": [0, 25, 95]})[["mean", "mean_ci_lower", "mean_ci_upper"]].round(0)

# %% [markdown]
# ## The sentence for the report
#
# `effect` takes the difference of such means, in dollars a year, or their ratio. `physlm` is 1 for a person with a
# physical limitation. It has a few imputed values between 0 and 1, so name the two to compare.

# %%
cost = log_link.effect("physlm", values=[0, 1]).iloc[0]
print(
    f"A limitation goes with ${cost['estimate']:.0f} more a year ({cost['conf.low']:.0f} to {cost['conf.high']:.0f})."
)
log_link.effect("coins", scale="lift", adjust="holm").round(3)

# %% [markdown]
# ## A curve for age
#
# Does spending follow a richer course with age, and a different one for women? `anova` tests one fit against another.

# %%
curved = log_link.update(". ~ . - xage + ns(xage, 5) * female")
robustlm.anova(log_link, curved)

# %%
curved.plot_effect("xage", by="female")
plt.show()

# %% [markdown]
# ## A stratified survey
#
# Health costs often come from a survey that oversamples the sick. To imitate one, draw 600 person-years from each of
# four strata, of which the sickest is the smallest. A row's weight is the number of person-years that it stands for.

# %%
df["stratum"] = pd.cut(df["disea"], [-1, 10, 15, 25, 60])
survey = df.groupby("stratum", observed=True).sample(600, replace=True, random_state=0)
survey["weight"] = df.groupby("stratum", observed=True)["disea"].transform("size") / 600
everyone = robustlm.fit("meddol ~ xage + female", survey, family="tweedie", strata="stratum", weights="weight")
adults = everyone.update(subset="xage >= 18")

# %% [markdown]
# If the survey drew areas or households, name those units too, as `cluster="psu"`. To study a part of the sample, use
# `subset=` as above and do not filter the frame, because the other rows are still part of the design. Means and effects
# use the weights.

# %%
fits = {"Everyone": everyone, "Adults": adults}
means = [f"{fit.average()['mean'].item():.0f}" for fit in fits.values()]
robustlm.table(fits, exponentiate=True, decimals=3, stars=(0.1, 0.05, 0.01), rows={"Fitted mean ($)": means})
