"""Outputs are atomic, preserve existing files, and escape text from the input."""

import errno
import os
import subprocess
import sys
import tomllib

import polars as pl
import pytest

import outfold
from outfold import InputError


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*") if path.is_file()}


@pytest.fixture
def run_directory(fit, orders, tmp_path):
    """Return a directory that contains a saved run."""
    fit(orders, test=orders, output=tmp_path / "run")
    return tmp_path / "run"


def test_save_keeps_previous_run_when_disk_fills(run_directory, fit, orders, monkeypatch):
    expected, run = read_files(run_directory), fit(orders, "age", test=orders)
    for successful_sync_count in range(4):  # one for each file but the summary and the report
        remaining_syncs = iter(range(successful_sync_count))

        def sync_until_full(descriptor, remaining_syncs=remaining_syncs):
            if next(remaining_syncs, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", sync_until_full)
        with pytest.raises(InputError, match="No space left"):
            run.save(run_directory, overwrite=True)
        assert read_files(run_directory) == expected
    assert not list(run_directory.glob(".*"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_predict_reports_full_disk_in_every_format(name, model, orders, tmp_path):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(InputError, match="No space left"):
        outfold.predict(model, orders, tmp_path / name)


def test_fit_rejects_unwritable_output_before_training(fit, orders, write_file):
    progress_calls = []
    with pytest.raises(InputError, match="Cannot write"):
        fit(orders, output=write_file("a file") / "run", progress=lambda *step: progress_calls.append(step))
    assert progress_calls == []


def test_api_functions_never_overwrite_an_input(run_directory, fit, orders, write_file):
    table, expected = write_file(orders), read_files(run_directory)
    attempts = [
        lambda: fit(orders, test=run_directory / "predictions.csv", output=run_directory, overwrite=True),
        lambda: outfold.predict(run_directory, table, run_directory / ".." / table.name),
        lambda: outfold.evaluate(run_directory, table, output=run_directory / "model.outfold"),
        lambda: outfold.profile(orders, test=table, output=table),
    ]
    for attempt in attempts:
        with pytest.raises(InputError, match="it is an input"):
            attempt()
    assert (read_files(run_directory), table.read_text("utf-8")) == (expected, orders.write_csv())


def test_fit_escapes_input_text_in_every_file(fit, orders, tmp_path):
    name = '"]\n[[learners]] </script><b>\x1b[2J'
    table = orders.rename({"age": name}).with_columns(id="=A" + pl.col("id"))
    fit(table, test=table, output=tmp_path)
    assert name in [column["name"] for column in tomllib.loads((tmp_path / "recipe.toml").read_text())["columns"]]
    assert "</script><b>" not in (tmp_path / "report.html").read_text("utf-8")
    assert pl.read_csv(tmp_path / "predictions.csv")["id"].to_list() == ("'" + table["id"]).to_list()
    assert pl.read_parquet(tmp_path / "oof.parquet")["id"].equals(table["id"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_FSIZE")
@pytest.mark.parametrize(("command", "unbuffered"), [("predict", "1"), ("export", "1"), ("evaluate", "")])
def test_cli_reports_short_write_to_standard_output(command, unbuffered, model, orders, write_file, tmp_path):
    model.save(tmp_path / "model.outfold")
    arguments = {
        "predict": [write_file(orders)],
        "export": ["--to", "sql"],
        "evaluate": [write_file(orders), "--json"],
    }[command]
    program = "import resource, outfold.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)); outfold.cli.main()"
    with (tmp_path / "stdout").open("wb") as stdout:
        process = subprocess.run(
            [sys.executable, "-B", "-c", program, command, tmp_path, *arguments],
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            text=True,
            check=False,
        )
    assert process.returncode == 2
    assert process.stderr == "Error: Cannot write to standard output: File too large. Choose another output path.\n"


def test_fit_reports_escaped_formulas_in_test_predictions(fit, orders, join_messages, tmp_path):
    table = orders.with_columns(id="@u" + pl.col("id"), y=pl.col("y").replace_strict({0: "-ve", 1: "+ve"}))
    run = fit(table, test=table, output=tmp_path / "run")
    run.save(tmp_path / "copy")
    assert join_messages(run, "formula") == join_messages(
        outfold.predict(run.model, table, tmp_path / "out.csv"), "formula"
    )
    for name in ("summary.json", "report.html"):
        assert "480 cells would have run as formulas" in (tmp_path / "run" / name).read_text("utf-8")
