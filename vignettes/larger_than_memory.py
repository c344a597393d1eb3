# %% [markdown]
# # Data too large for memory
#
# **How do I fit a table that sits in many Parquet files?** Pass a Dask DataFrame where you would pass a pandas one. The
# claims here are **simulated**, and few enough that we can check the answer in memory.

# %%
import tempfile
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

folder = tempfile.TemporaryDirectory()
rng = np.random.default_rng(0)
for region, level in {"east": 1.0, "north": 1.3, "south": 0.8, "west": 1.1}.items():
    age = rng.uniform(18, 80, 80_000)
    cost = level * (1 + ((age - 50) / 30) ** 2) * rng.lognormal(5, 1.75, len(age)) * (rng.random(len(age)) < 0.1)
    rows = {"cost": cost, "age": age, "region": region, "fleet": rng.integers(16_000, size=len(age))}
    pd.DataFrame(rows).to_parquet(Path(folder.name, f"{region}.parquet"))

# %% [markdown]
# Each file holds one region. That is fine: factor levels and spline knots are learned over all partitions. The fit
# reads the files several times, and only small summaries ever leave a partition.

# %%
claims = dd.read_parquet(folder.name)
formula = "cost ~ ns(age, 3) + region"
res = robustlm.fit(formula, claims, family="tweedie")
res.summary()

# %%
in_memory = robustlm.fit(formula, claims.compute(), family="tweedie")
print(
    "The bounds differ from those in memory by at most "
    f"{(res.conf_int() - in_memory.conf_int()).abs().max().max():.0e}."
)

# %%
ages = np.linspace(18, 80, 60)
figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
for region in ("north", "south"):
    frame = res.get_prediction({"age": ages, "region": region}).summary_frame()
    ax.fill_between(ages, frame["mean_ci_lower"], frame["mean_ci_upper"], alpha=0.25)
    ax.plot(ages, frame["mean"], label=region)
ax.set(xlabel="Age", ylabel="Mean cost (simulated)")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Results for each row are lazy
#
# Nothing is computed until you ask, so you can write them to disk or keep only a few.

# %%
res.influence().nlargest(3, "pull").compute().round(2)

# %% [markdown]
# ## Dependent rows
#
# A fleet's vehicles are spread over all the files. With `cluster=`, Dask shuffles the rows once so that each fleet is
# in one partition, and keeps them so. Results for each row still line up with your frame.

# %%
res.update(cluster="fleet").effect("region", scale="ratio").round(3)

# %%
folder.cleanup()

# %% [markdown]
# ## On several machines
#
# Dask used its local threads above. To use workers, start a client first, and change nothing else:
#
# ```python
# from distributed import Client
#
# client = Client(scheduler_address)
# res = robustlm.fit(formula, dd.read_parquet(path), family="tweedie")
# ```
#
# `catoni`, `ols`, `huber`, `mom` and `geomed` run this way, with families, weights and bounds. What needs all rows at
# once, such as `strata=` or `lad`, is refused by name. If the data fit in the workers' memory, `claims.persist()`
# saves reading them in every pass. Workers spill shuffled rows to disk, and local threads do not, so start a client
# before using `cluster=` on more data than memory holds.
