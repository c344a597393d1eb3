# %% [markdown]
# # How often the bounds hold
#
# **Can I trust a 95% interval?** The option `delta`, or δ, is the chance of failure that you accept, and 0.05 gives 95%
# bounds. No finite interval for a mean can be guaranteed when nothing limits the variance. So there are two kinds of
# bounds, and every summary says which kind it shows.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

spending = robustlm.datasets.load("randhie")["meddol"]
rng = np.random.default_rng(0)
sample = {"y": rng.choice(spending, 2000)}

# %% [markdown]
# *Estimated* bounds, the default, take the variance from the sample. *Certified* bounds take a limit on the noise's
# standard deviation from you, and their coverage is then a theorem. More confidence costs little with either, because
# their width grows like the square root of ln(1/δ). Chebyshev's inequality also guarantees an interval, around the
# plain average, but its width grows like the square root of 1/δ.

# %%
deltas = np.geomspace(0.1, 1e-4, 13)
widths = pd.DataFrame(
    {
        "estimated": [np.ptp(robustlm.mean(sample["y"], delta=delta)[1:3]) for delta in deltas],
        "certified": [np.ptp(robustlm.mean(sample["y"], delta=delta, sd=spending.std())[1:3]) for delta in deltas],
        "Chebyshev": 2 * spending.std() / np.sqrt(2000 * deltas),
    },
    index=deltas,
)
widths.plot(loglog=True, figsize=(7, 3.5), xlabel="δ", ylabel="Width of the interval (dollars)").invert_xaxis()
plt.show()

# %% [markdown]
# In a regression, give the limit as `noise_sd`.

# %%
robustlm.fit("y ~ 1", sample, noise_sd=spending.std()).summary()

# %% [markdown]
# ## Measured coverage
#
# Treat the RAND data as a population whose mean we know. Draw 1,000 samples of 200 rows from it, and count how often
# each 95% interval holds that mean.


# %%
def coverage(population, rows=200, draws=1000):
    kinds = {"OLS": {"method": "ols"}, "estimated": {}, "certified": {"noise_sd": population.std()}}
    held, truth = [], population.mean()
    for _ in range(draws):
        data = {"y": rng.choice(population, rows)}
        bounds = {name: robustlm.fit("y ~ 1", data, **options).conf_int().iloc[0] for name, options in kinds.items()}
        held.append({name: lower <= truth <= upper for name, (lower, upper) in bounds.items()})
    return pd.DataFrame(held).mean()


coverage(spending.to_numpy())

# %% [markdown]
# With such skewed data and so few rows, least squares' interval holds the mean about 83% of the time, and the estimated
# bounds about 92%. The certified bounds hold it nearly always.
#
# ## Where estimated bounds fail
#
# Add one **invented** claim to the population, as large as all other spending together. Nearly every sample misses it,
# and no method can estimate a variance from rows that it has not seen. Only the certified bounds, which are told the
# variance, still hold.

# %%
coverage(np.append(spending, spending.sum()))

# %% [markdown]
# If such a claim is possible in your data, and a policy limit or long experience gives you a limit on the standard
# deviation, pass that as `noise_sd`.
