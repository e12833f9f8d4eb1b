"""Two real worker processes on loopback, from Python and from the command line."""

import json
import os
import signal
import socket

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, KilledWorker, LocalCluster, SchedulerPlugin
from support import CONFOUNDED, case_b

import whyfor as wf
from whyfor.cli import main
from whyfor.partitions import cluster, gather
from whyfor.table.parquet import read_partitions

ESTIMAND = wf.identify(CONFOUNDED, "T", "Y")
COMMAND = ["--graph", CONFOUNDED, "--treatment", "T", "--outcome", "Y", "--method", "regression"]


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **options) as local:
        yield local


@pytest.fixture
def client(workers):
    with Client(workers) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture
def folder(tmp_path):
    dd.from_pandas(case_b(), npartitions=4).to_parquet(tmp_path / "rows", write_index=False)
    (tmp_path / "rows" / "_SUCCESS").touch()
    return tmp_path / "rows"


def printed(capsys, *arguments):
    main(["effect", *map(str, arguments), *COMMAND, "--checks", "overlap", "--json"])
    output = capsys.readouterr()
    return json.loads(output.out)["effect"], output.err


def test_the_answer_is_the_same_when_a_worker_is_killed_midway(client, workers, folder):
    class Killer(SchedulerPlugin):
        """Kills the worker that finishes the `at`th task, with all that it holds."""

        def __init__(self, at, processes):
            self.done, self.at, self.processes = 0, at, processes

        def transition(self, key, start, finish, *_, worker=None, **__):
            self.done += finish == "memory"
            if finish == "memory" and self.done == self.at:
                os.kill(self.processes[worker], signal.SIGKILL)

    def answer(killer):
        workers.scheduler.add_plugin(killer, name="killer")
        effect = wf.estimate(ESTIMAND, dd.read_parquet(folder), method="weighting")
        workers.scheduler.remove_plugin("killer")
        return effect.value, effect.std_error

    before = client.run(os.getpid)
    expected = answer(counter := Killer(None, before))
    assert answer(Killer(counter.done * 4 // 5, before)) == expected
    client.wait_for_workers(2)
    assert len(set(client.run(os.getpid).values()) - set(before.values())) == 1
    in_memory = wf.estimate(ESTIMAND, case_b(), method="weighting")
    assert expected == pytest.approx((in_memory.value, in_memory.std_error), rel=1e-9)


def test_refits_are_spread_over_the_workers(client):
    class Marked(wf.estimation.Weighting):
        def fit(self, design, target):
            os.environ["WHYFOR_TEST_FITTED"] = "yes" * (os.getpid() != parent)
            return super().fit(design, target)

    parent = os.getpid()
    effect = wf.estimate(ESTIMAND, case_b(), method=Marked())
    checks = ["subset", "dummy_outcome"]
    spread, local = (wf.refute(effect, checks, simulations=8, client=c) for c in (client, None))
    assert spread.to_dict() == local.to_dict()
    assert set(client.run(os.getenv, "WHYFOR_TEST_FITTED").values()) == {"yes"}


def test_an_effect_outlives_its_client(workers):
    with Client(workers) as client:
        effect = wf.estimate(ESTIMAND, dd.from_pandas(case_b(), 2), method="regression")
    assert str(effect) == str(wf.estimate(ESTIMAND, case_b(), method="regression"))
    with pytest.raises(wf.OptionError, match="takes an open"):
        wf.refute(effect, client=client)


def test_workers_that_keep_dying_are_explained():
    def wait():
        raise KilledWorker("task", None, 3)

    with pytest.raises(wf.DataError, match="kept dying"):
        cluster.outcome_of(wait)


def test_the_command_takes_a_folder_and_a_scheduler(workers, folder, capsys):
    expected = printed(capsys, folder)[0]
    tasks = workers.scheduler.n_tasks
    found = printed(capsys, folder, "--scheduler", workers.scheduler_address)[0]
    assert workers.scheduler.n_tasks > tasks
    assert (found["n"], found["value"]) == (5_000, pytest.approx(expected["value"], rel=1e-9))


def test_workers_start_when_the_data_exceed_memory(folder, capsys, monkeypatch):
    expected = printed(capsys, folder)[0]
    monkeypatch.setattr(cluster, "machine_memory", lambda: 100_000)
    found, told = printed(capsys, folder)
    assert "local Dask workers" in told
    assert found["value"] == pytest.approx(expected["value"], rel=1e-9)


def test_a_scheduler_that_does_not_answer_is_named(folder, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(SystemExit):
            printed(capsys, folder, "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}")
    assert "No Dask scheduler answers at 127.0.0.1" in capsys.readouterr().err


@pytest.mark.parametrize("writer", ["pandas", "polars", "numbered"])
def test_a_folder_reads_alike_whole_and_in_partitions(tmp_path, writer):
    frame = pd.DataFrame({"x": np.arange(24.0), "code": [7, -99] * 12})
    frame = frame.assign(
        year=[2023, 2024, 2025] * 8, kind=["a", "b"] * 12, flag=[None] + [True] * 15 + [False] * 8
    )
    if writer == "pandas":
        frame.to_parquet(tmp_path, partition_cols=["year", "kind"])
    elif writer == "polars":
        pl.from_pandas(frame).write_parquet(tmp_path, partition_by=["year", "kind"])
    else:
        dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    for options in ({"na": [], "categories": []}, {"na": ["-99"], "categories": ["year"]}):
        whole = wf.table.as_table(wf.read(tmp_path, **options))
        parts = wf.table.as_table(read_partitions(tmp_path, **options), partitions=True)
        for name in frame:
            assert whole.column(name).levels == parts.column(name).levels
            np.testing.assert_array_equal(
                whole.column(name).values, gather(parts.column(name).values)[0]
            )


def test_codes_mean_the_same_in_every_file(tmp_path):
    for k, (offer, size) in enumerate([("none", 1.0), ("gift", 1.0), ("cash", 1.5), ("-9", None)]):
        rows = pl.DataFrame({"offer": [offer] * 2, "size": [size, 2.0]})
        rows.write_parquet(tmp_path / f"{k}.parquet")
    options = {"na": ["-9"], "categories": ["offer", "size"]}
    whole = wf.table.as_table(wf.read(tmp_path, **options))
    parts = wf.table.as_table(read_partitions(tmp_path, **options), partitions=True)
    assert parts.column("offer").levels == ("cash", "gift", "none")
    for name in options["categories"]:
        assert parts.column(name).levels == whole.column(name).levels
        np.testing.assert_array_equal(
            gather(parts.column(name).values)[0], whole.column(name).values
        )
