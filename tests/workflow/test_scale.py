"""Large tables, resuming and clusters. A low limit on values simulates a large table."""

import socket
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.profiling import table_scan
from outfold.training import presets, tasks
from outfold.workflow import subsampling

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")
TRAIN, TEST = make_motor_insurance(1500), make_motor_insurance(10_000, seed=0).tail(300)


class InterruptionError(Exception):
    pass


@pytest.fixture(scope="module")
def local_predictions():
    return outfold.fit(TRAIN, "claim").model.predict(TEST)


@pytest.fixture
def started_folds(monkeypatch):
    """The fold index of each task that starts. The third task is interrupted."""
    started, run_task = [], tasks.run_task

    def run_or_interrupt(context, task):
        started.append(task.fold_index)
        if len(started) == 3:
            raise InterruptionError
        return run_task(context, task)

    monkeypatch.setattr(tasks, "run_task", run_or_interrupt)
    return started


def test_interrupted_fit_resumes_to_same_model(started_folds, local_predictions, tmp_path):
    with pytest.raises(InterruptionError):
        outfold.fit(TRAIN, "claim", output=tmp_path, threads=1)
    run = outfold.fit(TRAIN, "claim", output=tmp_path, threads=1)
    assert not set(started_folds[:2]) & set(started_folds[3:])
    assert_frame_equal(run.model.predict(TEST), local_predictions, check_exact=True)
    assert not (tmp_path / ".unfinished").exists()


@pytest.mark.parametrize("change", [{"seed": 1}, {"data": TRAIN.with_columns(TRAIN["power_kw"].clone().scatter(7, 1))}])
def test_changed_data_or_options_invalidate_checkpoints(started_folds, tmp_path, change):
    arguments = {"data": TRAIN, "target": "claim", "output": tmp_path, "threads": 1, "effort": "fast"}
    with pytest.raises(InterruptionError):
        outfold.fit(**arguments)
    outfold.fit(**arguments | change)
    assert set(started_folds[:2]) < set(started_folds[3:])


@pytest.fixture
def large_table(monkeypatch, tmp_path):
    """A directory of Parquet files that holds ten times the rows that are fitted in memory, and further rows."""
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 100_000)
    table = make_motor_insurance(60_000)
    for number, part in enumerate(table.head(40_000).iter_slices(10_000)):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    return tmp_path, table.tail(20_000)


def compute_test_loss(run, table):
    return outfold.evaluate(run.model, table).scores["logloss"].value


def test_out_of_core_fit_uses_all_rows(large_table):
    directory, test = large_table
    run = outfold.fit(directory, "claim", learner="lightgbm", effort="fast")
    assert (run.table_name, run.rows, run.oof.height) == (directory.name, 40_000, 40_000)
    assert run.oof["fold"].count() == run.audited_dataset.dataset.row_count < 5000
    assert compute_test_loss(run, test) < 0.99 * compute_test_loss(
        outfold.fit(run.audited_dataset.raw_table, "claim", learner="lightgbm", effort="fast"), test
    )


def test_out_of_core_target_encoding_uses_all_rows(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 100_000)
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=400), rng.integers(400, size=60_000)
    table = pl.DataFrame({"zip": [f"z{code}" for code in codes], "y": effects[codes] + rng.normal(0, 2, len(codes))})
    errors = outfold.fit(table, "y").model.predict(table)["prediction"].to_numpy() - effects[codes]
    assert errors.std() < 0.4  # the sample's 8 rows per category would leave 0.58


def test_folds_are_subsampled_and_refit_is_not(monkeypatch):
    monkeypatch.setitem(presets.PRESETS, "fast", replace(presets.PRESETS["fast"], max_fold_rows=1000))
    table = make_motor_insurance(30_000)
    run = outfold.fit(table.head(10_000), "claim", effort="fast")
    assert run.oof["fold"].count() == 10_000
    assert "sampled" in [finding.kind for finding in run.findings]
    assert compute_test_loss(run, table.tail(20_000)) < compute_test_loss(
        outfold.fit(table.head(1000), "claim", effort="fast"), table.tail(20_000)
    )


def test_insufficient_memory_raises_input_error(monkeypatch):
    monkeypatch.setattr(subsampling, "get_memory_limit", lambda: 400_100_000)
    with pytest.raises(outfold.InputError, match="GB of memory"):
        outfold.fit(TRAIN, "claim")


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def cluster():
    """A real scheduler and two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **local) as scheduler:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--nthreads=1"]
        worker += ["--host=127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = [subprocess.Popen(worker, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
                yield client, workers
        finally:
            for process in workers:
                process.kill()
                process.wait()


def test_cluster_matches_local_model_after_worker_loss(cluster, local_predictions):
    client, workers = cluster
    run = outfold.fit(TRAIN, "claim", cluster=client.scheduler.address)
    assert_frame_equal(run.model.predict(TEST), local_predictions, check_exact=True)

    def kill_worker(phase, finished):
        if phase == "Fitting folds" and finished > 0:
            threading.Thread(target=workers[0].kill).start()

    run = outfold.fit(TRAIN, "claim", cluster=client, progress=kill_worker)
    assert workers[0].poll() is not None
    assert_frame_equal(run.model.predict(TEST), local_predictions, check_exact=True)


def test_data_parallel_training_matches_local_loss(cluster, large_table):
    (client, _), (directory, test) = cluster, large_table
    trees = [
        outfold.Learner(parameters={"num_leaves": 8})
    ]  # random thresholds would differ by more than the method does
    remote, local = (outfold.fit(directory, "claim", recipe=trees, effort="fast", cluster=on) for on in (client, None))
    np.testing.assert_allclose(compute_test_loss(remote, test), compute_test_loss(local, test), rtol=0.01)


def test_cluster_predict_and_profile_match_local(cluster, large_table, monkeypatch):
    (client, _), (directory, _) = cluster, large_table
    monkeypatch.setattr(table_scan, "MAX_IN_MEMORY_VALUES", 100_000)
    model = outfold.fit(TRAIN, "claim", effort="fast").model
    remote, local = (outfold.predict(model, directory, cluster=on) for on in (client, None))
    assert_frame_equal(remote.frame, local.frame, check_exact=True)
    assert remote.findings == local.findings
    assert (
        outfold.profile(directory, "claim", cluster=client).summary() == outfold.profile(directory, "claim").summary()
    )


def test_unreachable_scheduler_raises_input_error():
    pytest.importorskip("distributed")
    with pytest.raises(outfold.InputError, match="No Dask scheduler"):
        outfold.fit(TRAIN, "claim", cluster=find_free_address())
