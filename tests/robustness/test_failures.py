"""Signals, exhausted resources, damaged checkpoints and extreme values lose nothing, and get a clear message."""

import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl
import pytest

import outfold
from outfold import InputError
from outfold.cli import main
from outfold.inspection.importance import FeatureContributions
from outfold.io.atomic_write import write_atomically, write_text_atomically
from outfold.model_selection.early_stopping import LearningCurve
from outfold.parallel.executor import ThreadExecutor
from outfold.results.fit import FitResult
from outfold.training.checkpoints import CheckpointExecutor
from outfold.training.tasks import FoldResult, FoldTask
from outfold.workflow import subsampling

# Runs the command line with one command, which signals its own process in the middle of a write.
SIGNAL_SCRIPT = """
import os, signal
from outfold import cli
from outfold.io.atomic_write import write_atomically

def write(path: str, signal_number: int):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        os.kill(os.getpid(), signal_number)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.COMMANDS = [write]
cli.main()
"""


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def run_main(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["outfold", *map(str, arguments)])
    monkeypatch.setattr(os, "environ", os.environ.copy())
    with pytest.raises(SystemExit) as system_exit:
        main()
    return system_exit.value.code


def raise_memory_error(*_, **__):
    raise MemoryError


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "expected_status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_signal_keeps_previous_file_and_scratch_files_are_removed(name, expected_status, tmp_path):
    (path := tmp_path / "out.csv").write_text("previous")
    argv = [sys.executable, "-c", SIGNAL_SCRIPT, "write", path, str(getattr(signal, name))]
    process = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stderr.strip(), path.read_text()) == (expected_status, "", "previous")
    if name == "SIGKILL":
        assert len(list_names(tmp_path)) == 2
        write_text_atomically(path, "next")
    assert list_names(tmp_path) == ["out.csv"]


def test_write_preserves_scratch_files_of_concurrent_write(tmp_path):
    with write_atomically(tmp_path / "slow") as temporary_path:
        temporary_path.write_text("complete")
        write_text_atomically(tmp_path / "fast", "complete")
    assert [(tmp_path / name).read_text() for name in list_names(tmp_path)] == ["complete"] * 2


def test_fit_saves_model_before_report(fit, orders, model, tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("of an earlier model")
    monkeypatch.setattr(FitResult, "to_html", raise_memory_error)
    with pytest.raises(InputError, match=r"The model is saved .* Out of memory"):
        fit(orders, output=tmp_path, overwrite=True)
    assert outfold.load(tmp_path).predict(orders).equals(model.predict(orders))
    assert not (tmp_path / "report.html").exists()


def test_fit_seconds_include_report(fit, orders, tmp_path, monkeypatch):
    def render_in_one_hour(result):
        later = time.time() + 3600
        monkeypatch.setattr(time, "time", lambda: later)
        return ""

    monkeypatch.setattr(FitResult, "to_html", render_in_one_hour)
    assert fit(orders, learner="linear", output=tmp_path).seconds > 3600
    assert json.loads((tmp_path / "summary.json").read_text())["seconds"] > 3600


def test_cli_reports_memory_error(monkeypatch, capsys, write_file):
    monkeypatch.setattr("outfold.workflow.profile.profile", raise_memory_error)
    assert run_main(monkeypatch, "profile", write_file("a\n1\n")) == 2
    assert capsys.readouterr().err.startswith("Error: Out of memory.")


def test_cli_escapes_messages_but_not_data_in_cp1252(fit, orders, write_file, tmp_path, monkeypatch):
    table = orders.rename({"age": "나이", "id": "번호"})
    fit(table, id="번호", learner="linear").model.save(tmp_path / "model.outfold")
    for arguments, expected in [
        (["profile", write_file(table), "--target", "나이"], rb"\ub098\uc774"),
        (["predict", tmp_path, write_file(table)], "번호".encode()),
        (["export", tmp_path, "--to", "sql"], "나이".encode()),
    ]:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert not run_main(monkeypatch, *arguments)
        assert expected in sys.stdout.buffer.getvalue()


def test_damaged_checkpoint_never_changes_result(tmp_path):
    curve = LearningCurve([2], [0.5], [0.4], {0: np.ones((3, 1))})
    contributions = FeatureContributions(np.arange(3), np.ones((3, 1, 1)), np.ones(1))
    expected, computed_tasks = FoldResult(np.arange(3), np.zeros((3, 1)), {"a": curve}, contributions), []

    def run_fold():
        executor = CheckpointExecutor(ThreadExecutor(), tmp_path, "key")
        return next(executor.map(lambda _, task: computed_tasks.append(task) or expected, None, [FoldTask(0, ())]))

    assert [repr(run_fold()), repr(run_fold()), len(computed_tasks)] == [repr(expected), repr(expected), 1]
    (path,) = (tmp_path / ".unfinished").iterdir()
    content = path.read_bytes()
    header_index = content.index(b"PK\x01\x02")  # the first entry of the zip directory; its flags are at 8
    indices = [*range(header_index, header_index + 48), *range(0, len(content), 101)]
    flipped = [content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :] for index in indices]
    for damaged in [b"", b"text", content[:-30], *flipped]:
        path.write_bytes(damaged)
        assert repr(run_fold()) == repr(expected)
    assert len(computed_tasks) > 20


@pytest.fixture
def no_temporary_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", list)


@pytest.mark.usefixtures("no_temporary_directory")
def test_large_fit_without_temporary_directory_uses_output_directory(fit, orders, tmp_path, monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 5000)
    phases = []
    with pytest.raises(InputError, match="Set TMPDIR"):
        fit(orders, progress=lambda phase, _: phases.append(phase))
    assert phases == ["Reading and auditing"]
    record = fit(orders, output=tmp_path).training
    assert record.validation_row_count < record.members[0].row_count == len(orders)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("role", "scale"),
    [("target", 1e200), ("target", 1e-200), ("weight", 1e300), ("weight", 1e-300), ("exposure", 1e99)],
)
def test_fit_names_column_of_extreme_magnitude(fit, orders, role, scale):
    with pytest.raises(InputError, match=f"{role} 'amount' is .* Rescale"):
        fit(orders.with_columns(pl.col("amount") * scale), **{"target": "age", role: "amount"})


@pytest.mark.parametrize(("metric", "scale"), [("rmse", 1e28), ("rmse", 1e-28), ("poisson", 1e28)])
def test_fit_learns_at_magnitude_limits(fit, orders, metric, scale):
    table = orders.with_columns(y=(pl.col("age") + pl.col("y") * 10) * scale, weight=scale)
    run = fit(table, weight="weight", metric=metric)
    assert run.scores["r2"].value > 0.8
    assert "no_signal" not in [finding.kind for finding in run.findings]
