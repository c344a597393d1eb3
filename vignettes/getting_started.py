# %% [markdown]
# # Getting started
#
# **How late does a flight from New York leave, on average, at each hour of the day?** Most flights leave on time and a
# few leave hours late. An airline that plans crews cares about the mean delay, because delays add up.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import robustlm

flights = robustlm.datasets.load("flights")
flights["dep_delay"].describe(percentiles=[0.5, 0.99]).round(1)

# %% [markdown]
# ## Fit and read
#
# The formula is R's. Text columns become factors, and cancelled flights, which have no delay, are dropped and counted.

# %%
res = robustlm.fit("dep_delay ~ hour + origin + I(distance / 1000)", data=flights)
res.summary()

# %% [markdown]
# Read it as you would read least squares. Two lines are new. *Total* compares the sum of the fitted values with the
# observed sum. *Capped* counts the rows whose residuals the fit cut by over a tenth. Among so many flights no single
# delay is large enough for that, so the estimates are nearly those of least squares. In the vignette on health costs,
# capping matters.
#
# The columns `lower` and `upper` are a 95% confidence interval, which this manual calls the bounds. They reach at least
# the usual 1.96 standard errors each way, and further on the side of a heavy tail. The results have statsmodels' names:

# %%
res.conf_int()

# %% [markdown]
# ## Compare
#
# Least absolute deviations (`lad`) and Huber's estimator also resist extreme delays, but they describe a typical flight
# and do not estimate the mean. Their error in the total shows how much delay they leave out. The default method is
# `catoni`.

# %%
res.compare()

# %% [markdown]
# ## Predict
#
# Delay need not grow in a straight line through the day, so try a natural spline. `get_prediction` gives bounds for the
# mean delay. It also gives an interval for a single flight's delay, which is skewed as the data are.

# %%
curve = robustlm.fit("dep_delay ~ ns(hour, 4) + origin", data=flights)
day = pd.DataFrame({"hour": range(6, 23), "origin": "EWR"})
predicted = curve.get_prediction(day).summary_frame()
predicted.head(3).round(1)

# %%
observed = flights.query("origin == 'EWR' and 6 <= hour <= 22").groupby("hour")["dep_delay"]
figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.fill_between(day["hour"], predicted["mean_ci_lower"], predicted["mean_ci_upper"], alpha=0.25, label="95% bounds")
ax.plot(day["hour"], predicted["mean"], label="fitted mean")
ax.plot(observed.mean(), "o", label="observed mean")
ax.plot(observed.median(), "s", label="observed median")
ax.set(xlabel="Scheduled hour at Newark", ylabel="Departure delay (minutes)")
ax.legend(frameon=False)
plt.show()
