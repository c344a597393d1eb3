# %% [markdown]
# # Building and validating a tariff
#
# **What should each motor policy pay for a year of cover?** The portfolio here is **simulated**, so that the tariff can
# be held against the truth. Most policies have no claim, and a few claims are enormous.

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm

rng = np.random.default_rng(0)
ages = pd.Series({"18-24": 2.2, "25-34": 1.3, "35-59": 1.0, "60+": 1.1})
postcodes = pd.Series(rng.lognormal(0, 0.35, 200), [f"P{number:03}" for number in range(200)])


def simulate(n):
    df = pd.DataFrame(
        {
            "age": rng.choice(ages.index, n, p=[0.1, 0.25, 0.45, 0.2]),
            "power": rng.integers(4, 13, n),
            "postcode": rng.choice(postcodes.index, n, p=np.arange(20, 220) / np.arange(20, 220).sum()),
            "channel": rng.choice(["broker", "direct"], n),
            "years": rng.uniform(1 / 365, 1.5, n).clip(max=1),
        }
    )
    frequency = 0.1 * df["age"].map(ages) * 1.06 ** (df["power"] - 8) * df["postcode"].map(postcodes)
    claims = rng.poisson(frequency * df["years"])
    sizes = 1500 * rng.pareto(1.75, claims.sum())  # their mean is 2,000, and their variance is infinite
    df["loss"] = np.bincount(np.repeat(np.arange(n), claims), sizes, n)
    return df.assign(rate=df["loss"] / df["years"], true_rate=2000 * frequency)


book, next_year = simulate(60_000), simulate(60_000)
print(f"The ten largest losses are {book['loss'].nlargest(10).sum() / book['loss'].sum():.0%} of the total.")

# %% [markdown]
# ## Relativities
#
# Model the loss for each year of cover, weighted by the years. `family="tweedie"` is a log link for amounts that may be
# 0, so the exponentiated coefficients multiply. The true ones are 2.2, 1.3 and 1.1 for age, and 1.06 for power.
# In this book the youngest drivers' losses happen to fall well below their true mean. Bounds that are estimated from
# a sample cannot fully allow for the large claims that it lacks.
#
# `loss ~ ... + offset(log(years))` is the same model only under `"poisson"`. Under Tweedie it gives short policies more
# say than their exposure.

# %%
formula = "rate ~ relevel(age, '35-59') + power"
res = robustlm.fit(formula, book, family="tweedie", weights="years")
res.summary(exponentiate=True)

# %% [markdown]
# `relativities()` gives the same fit as a rating table. A policy's rate is the base rate times its relativities.

# %%
res.relativities().round(2)

# %% [markdown]
# ## Large losses
#
# The fit caps large losses and loads all policies for them, as an actuary would. The summary's `Capped` line says how
# many were capped, how much was cut and how much was shared out. For the filing, `influence()` has each policy's
# `adjusted` rate, and an ordinary Tweedie GLM of those rates gives the same tariff.

# %%
rows = res.influence()
glm = robustlm.fit(formula, book.assign(rate=rows["adjusted"]), family="tweedie", weights="years", method="ols")
print(f"The coefficients differ by at most {(glm.params - res.params).abs().max():.0e}.")
book[["years", "rate"]].join(rows[["adjusted", "kept"]]).nsmallest(3, "kept").round(2)

# %% [markdown]
# ## Making the totals add up
#
# The load has a cap of its own, so the premiums need not add up to the losses. `balance=True` makes them do so, and
# leaves the relativities alone. Naming columns balances each of their levels, whether or not they are in the model.
# Each such level is then as fragile as its sum, so name only groups that must pay their own way.

# %%
choices = {"none": False, "overall": True, "by channel": "channel", "by age": "age"}
balanced = {name: res.update(balance=choice) for name, choice in choices.items()}
actual_over_expected = {
    name: pd.concat([fit.calibration(by=column)["ratio"] for column in ("age", "channel")])
    for name, fit in balanced.items()
}
pd.DataFrame(actual_over_expected).round(3)

# %% [markdown]
# ## Credibility for postcodes
#
# A postcode has too few claims to be rated on its own. A ridge on that term alone draws each toward the mean of all,
# the small ones most, and leaves the other terms free. Cross-validation chooses how far. A penalised fit has no bounds.

# %%
tariff = res.update(". ~ . + postcode", ridge={"postcode": "cv"}, balance=True)
half_credible = tariff.ridge["postcode"] / np.sqrt(book["loss"].sum() / book["years"].sum())
print(f"A postcode gets half credibility at about {half_credible:.1f} times the average one's exposure.")

each = pd.DataFrame({"age": "35-59", "power": 8, "postcode": postcodes.index}, index=postcodes.index)
sums = book.groupby("postcode")[["loss", "years"]].sum()
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for label, rates in {"own experience": sums["loss"] / sums["years"], "with credibility": tariff.predict(each)}.items():
    ax.loglog(postcodes / postcodes.mean(), rates / rates.mean(), ".", label=label)
ax.axline((1, 1), (2, 2), color="grey", linewidth=1)
ax.set(xlabel="True relativity", ylabel="Estimated relativity")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Validation on next year's policies
#
# The root mean squared error is nearly all noise. The deviance (lower is better) and the Gini index (higher is better)
# say more, though one year's large claims move them too. Only a simulation has the last column: the typical error of a
# premium, on the log scale.

# %%
rivals = {"Tweedie GLM": res.update(method="ols"), "robust": balanced["overall"], "with postcodes": tariff}
scores = pd.DataFrame({name: fit.score(next_year) for name, fit in rivals.items()}).T
scores["error in premium"] = [
    np.sqrt(np.mean(np.log(fit.predict(next_year) / next_year["true_rate"]) ** 2)) for fit in rivals.values()
]
scores.round(3)

# %% [markdown]
# In each tenth of the exposure, ordered by premium, the observed rate should be within its bounds of the fitted one.

# %%
tariff.plot("calibration", new=next_year)
plt.show()

# %% [markdown]
# ## Handing it over
#
# Export the rating table while the policies are at hand, since a saved model holds none of them. The saved model scores
# new policies. A postcode that it has not seen has no experience, so it gets the overall level. A new level of a
# factor without a penalty, such as `age`, would be refused.

# %%
with tempfile.TemporaryDirectory() as folder:
    tariff.relativities().to_csv(Path(folder, "tariff.csv"), index=False)
    tariff.save(Path(folder, "tariff.json"))
    loaded = robustlm.load(Path(folder, "tariff.json"))
quotes = pd.DataFrame({"age": "25-34", "power": 6, "postcode": ["P000", "P199", "new"]})
quotes.assign(premium=loaded.predict(quotes).round())
