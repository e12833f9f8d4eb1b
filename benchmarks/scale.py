"""Up to 100 million rows by 12 columns, through two Dask workers of 2 GB each.

`scale:10:30` runs only those millions of rows, and `scale:aipw` only that job. The files take
about 9 GB in the system's temporary folder, or in the folder that WHYFOR_SCALE_DATA names.
"""

import os
import resource
import signal
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.effects import COVARIATES, EDGES, simulate
from benchmarks.harness import header, row

MILLIONS = (10, 30, 100)
JOBS = ("regression", "weighting", "aipw", "dml", "instrument", "checks", "killed")
_INSTRUMENTED = "{" + " ".join(COVARIATES[1:]) + "} -> {x0 t y}; x0 -> t -> y; t <-> y"


def _files(folder, millions):
    import polars as pl

    files = [Path(folder) / f"part-{k:03}.parquet" for k in range(millions)]
    for k, file in enumerate(files):
        if not file.exists():
            pl.from_pandas(simulate(1_000_000, seed=k)).write_parquet(file, compression="snappy")
    return list(map(str, files))


def _job(name, data):
    import whyfor as wf

    graph = _INSTRUMENTED if name == "instrument" else EDGES
    method = "regression" if name in ("instrument", "checks", "killed") else name
    effect = wf.estimate(wf.identify(graph, "t", "y"), data, method=method)
    if name == "checks":
        wf.refute(effect)
    return effect


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(*parts):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    header("Job", "Rows", "Seconds", "Seconds a million", "Worker's peak, MB", "Estimate", "Error")
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB", "silence_logs": 50}
    with tempfile.TemporaryDirectory() as scratch:
        folder = os.environ.get("WHYFOR_SCALE_DATA", scratch)
        for name in [part for part in parts if part in JOBS] or JOBS:
            for millions in [int(part) for part in parts if part.isdigit()] or MILLIONS:
                data = dd.read_parquet(_files(folder, millions))
                with (
                    LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
                    Client(cluster) as client,
                ):
                    _job(name, data.partitions[0].head(5_000, compute=False))
                    processes = list(client.run(os.getpid).values())
                    if name == "killed":
                        threading.Timer(
                            millions / 3, os.kill, [processes[0], signal.SIGKILL]
                        ).start()
                    start = time.perf_counter()
                    effect = _job(name, data)
                    seconds = time.perf_counter() - start
                    survivors = set(processes) & set(client.run(os.getpid).values())
                    assert len(survivors) == 2 - (name == "killed")
                    peak = round(max(client.run(_peak_megabytes).values()))
                figures = round(seconds), seconds / millions, peak, f"{effect.value:.12f}"
                row(name, f"{effect.n:,}", *figures, effect.std_error)
