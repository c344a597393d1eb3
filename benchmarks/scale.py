"""20 million rows by 10 columns from Parquet, on two Dask workers of 1.5 GB each. It needs 2 GB of disk."""

import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster
from tqdm import trange

import robustlm
from benchmarks.common import arguments, show, workload
from robustlm.data import partitions


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # Linux counts kilobytes


def measure(client, formula, data, method):
    passes, compute = [], partitions._compute
    partitions._compute = lambda task: passes.append(1) or compute(task)
    start = time.perf_counter()
    res = robustlm.fit(formula, data, method=method)
    res.conf_int()
    seconds, partitions._compute = time.perf_counter() - start, compute
    return {
        "passes": len(passes) - 1,  # the first computation reads one partition only
        "seconds": seconds,
        "peak MB of a worker so far": max(client.run(peak_megabytes).values()),
        "largest slope error": (res.params.drop("Intercept") - 1).abs().max(),
    }


def main(argv=None):
    args = arguments(__doc__).parse_args(argv)
    files, rows = (3, 5000) if args.quick else (20, 1_000_000)
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1.5GB",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory() as folder, LocalCluster(**settings) as cluster, Client(cluster) as client:
        for number in trange(files, desc="writing", disable=None):
            df, formula = workload(rows, 9, seed=number)
            df.to_parquet(Path(folder, f"{number}.parquet"), compression=None, use_dictionary=False)
        data = dd.read_parquet(folder)
        table = {
            method: measure(client, formula, data, method) for method in ("catoni", "ols", "mom", "geomed", "huber")
        }
    show(f"{files * rows:,} rows in {files} files", pd.DataFrame.from_dict(table, "index").rename_axis("method"))


if __name__ == "__main__":
    main()
