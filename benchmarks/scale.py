"""20 million rows by 10 columns from Parquet, on two Dask workers of 1.5 GB each. It needs 6 GB of disk."""

import os
import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from tqdm import trange

import robustlm
from benchmarks.common import arguments, show, workload
from robustlm.data import partitions

FITS = {
    "catoni": {},
    **{method: {"method": method} for method in ("ols", "mom", "geomed", "huber")},
    "clustered": {"cluster": "user"},  # a user has 20 rows on average, spread over all files
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # Linux counts kilobytes


def measure(client, formula, data, options):
    passes, compute = [], partitions._compute
    partitions._compute = lambda task: passes.append(1) or compute(task)
    start, busy = time.perf_counter(), client.run(time.process_time)
    processes = client.run(os.getpid)
    res = robustlm.fit(formula, data, **options)
    res.conf_int()
    seconds, partitions._compute = time.perf_counter() - start, compute
    assert client.run(os.getpid) == processes, "A worker was restarted, so its peak memory is not known."
    return {
        "passes": len(passes) - 1,  # the first computation reads one partition only
        "seconds": seconds,
        "workers' CPU seconds": sum(client.run(time.process_time).values()) - sum(busy.values()),
        "peak MB of a worker so far": max(client.run(peak_megabytes).values()),
        "largest slope error": (res.params.drop("Intercept") - 1).abs().max(),
    }


def main(argv=None):
    args = arguments(__doc__, FITS).parse_args(argv)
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
            df["user"] = np.random.default_rng([1, number]).integers(files * rows // 20, size=rows)
            df.to_parquet(Path(folder, f"{number}.parquet"), compression=None, use_dictionary=False)
        data = dd.read_parquet(folder)
        table = {name: measure(client, formula, data, FITS[name]) for name in args.only}
    show(f"{files * rows:,} rows in {files} files", pd.DataFrame.from_dict(table, "index").rename_axis("fit"))


if __name__ == "__main__":
    main()
