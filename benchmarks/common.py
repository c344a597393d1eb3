"""What the benchmarks share."""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd


def arguments(description, parts=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a token run, to check that the script works")
    if parts:
        parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    return parser


def milliseconds(job, budget=1.0):
    """The median time over as many runs as fit the budget, in seconds. A quick job is warmed up first."""
    times = []
    while (sum(times) < budget * 1000 and len(times) < 500) or (len(times) < 3 and sum(times) < 5000):
        start = time.perf_counter()
        job()
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times[1:] or times))


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def lognormal(rng, size, sigma=1.75):
    return rng.lognormal(0, sigma, size) - np.exp(sigma**2 / 2)


def workload(n, d, levels=0, seed=0):
    """A frame and its formula: d normal predictors, perhaps a text factor, and lognormal noise."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({f"x{j}": rng.normal(size=n) for j in range(d)})
    df["y"] = df.sum(axis=1) + lognormal(rng, n)
    if levels:
        df["g"] = np.array([f"level {i}" for i in range(levels)])[rng.integers(levels, size=n)]
    return df, "y ~ " + " + ".join(df.columns.drop("y"))


def with_geometric_mean(frame):
    return pd.concat([frame, np.exp(np.log(frame).mean()).to_frame("geometric mean").T]).rename_axis(frame.index.name)


def show(title, frame, digits=3):
    """Print a frame as a Markdown table."""

    def spell(value):
        if not isinstance(value, float):
            return str(value)
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 10**digits else f"{value:.{digits}g}"

    frame = frame.reset_index()
    lines = [
        map(str, frame.columns),
        ["---"] * frame.shape[1],
        *(map(spell, row) for row in frame.itertuples(index=False)),
    ]
    print(f"\n{title}\n", *("| " + " | ".join(line) + " |" for line in lines), sep="\n", flush=True)


def show_targets(title, rows, peer):
    """Print rows of a label, our figure, the peer's figure and the target. A figure that was not measured is NaN."""
    show(title, pd.DataFrame(rows, columns=["figure", "ours", peer, "target"]).set_index("figure"))


def verdict(claim, held):
    print(f"\n{claim}: {'held' if held else 'did not hold'}.", flush=True)
