import numpy as np
import pandas as pd


def portfolio(n=3000, postcodes=40, seed=0):
    """Simulated policies with heavy-tailed costs, whose mean is exposure · exp(0.3 x + band + postcode)."""
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0.2, 1, postcodes) ** 2
    band, postcode = rng.integers(4, size=n), rng.choice(postcodes, n, p=sizes / sizes.sum())
    df = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "band": np.array(list("abcd"))[band],
            "postcode": [f"p{each:03}" for each in postcode],
            "region": rng.choice(["north", "south", "west"], n),
            "urban": rng.integers(2, size=n),
            "exposure": rng.uniform(0.1, 1, n),
            "w": rng.uniform(1, 50, n),
            "f": rng.integers(1, 4, n),
            "id": rng.integers(n // 4, size=n),
        }
    )
    mean = df.exposure * np.exp(0.3 * df.x + 0.2 * band + rng.normal(0, 0.4, postcodes)[postcode])
    severity = mean * rng.lognormal(-1.125, 1.5, n)
    claimed = rng.random(n) < 0.5
    return df.assign(mean=mean, severity=severity, cost=2 * severity * claimed, claimed=claimed * 1)
