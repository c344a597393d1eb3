# %% [markdown]
# # A difference in differences
#
# **Did a loyalty scheme raise shops' revenue?** The panel here is **simulated**: 600 shops of very different sizes over
# twelve quarters, with a rare bulk order now and then. From quarter 6 a third of the shops run the scheme, which lifts
# their revenue by 15%.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

rng = np.random.default_rng(0)
shop, quarter = np.indices((600, 12)).reshape(2, -1)
df = pd.DataFrame({"shop": shop, "quarter": quarter, "enrolled": shop % 3 == 0})
df["scheme"] = (df["enrolled"] & (df["quarter"] >= 6)).astype(int)
usual = 1000 * rng.lognormal(0, 0.8, 600)[shop] * 1.02**quarter * 1.15 ** df["scheme"]
df["revenue"] = usual * (rng.lognormal(0, 0.2, len(df)) + (rng.random(len(df)) < 0.01) * rng.pareto(1.5, len(df)))

# %% [markdown]
# Factors after `|` are absorbed: each shop and each quarter gets a fixed effect, without a column in the design. The
# Poisson family has a log link, so the scheme's effect is proportional, which suits shops of different sizes. A shop's
# quarters may be dependent, so cluster by shop.

# %%
res = robustlm.fit("revenue ~ scheme | shop + quarter", df, family="poisson", cluster="shop")
res.summary(exponentiate=True)

# %% [markdown]
# For the report, here is the effect as a lift, and then as the extra revenue in a quarter for a shop that runs the
# scheme.

# %%
pd.concat([res.effect("scheme", scale="lift"), res.effect("scheme", new=df.query("scheme == 1"))])

# %% [markdown]
# ## The event study
#
# Give the enrolled shops a separate effect in each quarter, relative to the last quarter before the scheme. The other
# shops stay at that reference level throughout. If the two groups had parallel trends, the effects before the scheme
# are near 0.

# %%
df["since"] = (df["quarter"] - 6).where(df["enrolled"], -1)
study = res.update("revenue ~ C(since, Treatment(-1)) | shop + quarter", data=df)
times = [time for time in range(-6, 6) if time != -1]

figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
for shift, label, fit in [(-0.1, "robustlm", study), (0.1, "plain Poisson", study.update(method="ols"))]:
    estimate, lower, upper = 100 * (fit.tidy(exponentiate=True)[["estimate", "conf.low", "conf.high"]] - 1).T.values
    ax.errorbar(np.add(times, shift), estimate, [estimate - lower, upper - estimate], fmt="o", label=label)
ax.step([-6.5, -0.5, 5.5], [0, 15, 15], "0.6", where="post", zorder=0, label="truth")
ax.set(xlabel="Quarters since the scheme began", ylabel="Lift in revenue (%)")
ax.legend(frameon=False, loc="lower right")
plt.show()

# %% [markdown]
# This is the p-value of a joint test that the five effects before the scheme are all 0:

# %%
study.wald_test(np.eye(len(times))[:5]).pvalue

# %% [markdown]
# ## One mistyped revenue
#
# Here one shop's revenue in a quarter before the scheme is **entered in cents on purpose**. The plain Poisson fit
# (`ols`) reverses the effect's sign, and the default's estimate (`catoni`) hardly moves. The fit cannot know that the
# value is an error, so its lower bound falls far below 0. The note under the table names the row, which you would now
# check and correct.

# %%
row = df.query("enrolled and quarter == 2")["revenue"].idxmax()
typo = df.assign(revenue=df["revenue"].mask(df.index == row, 100 * df["revenue"]))
robustlm.compare("revenue ~ scheme | shop + quarter", typo, family="poisson", cluster="shop")

# %% [markdown]
# ## Other kinds of dependence
#
# If shocks also hit many shops in the same quarter, cluster both ways. `serial=` allows for shocks that last several
# periods, and needs a longer series than this one to be precise.

# %%
robustlm.table({"by shop": res, "two-way": res.update(cluster=["shop", "quarter"])}, exponentiate=True)

# %% [markdown]
# The absorbed effects are there too, on the log scale and without standard errors.

# %%
res.fixed_effects["quarter"].round(3)
