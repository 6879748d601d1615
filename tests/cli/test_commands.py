import json
import subprocess
import sys

import polars as pl
import pytest

from outfold.datasets.motor_insurance import make_motor_insurance


def test_fit_predict_and_evaluate_agree_across_processes(command, tmp_path):
    make_motor_insurance(800).write_csv(tmp_path / "train.csv")
    make_motor_insurance(200, seed=1).write_csv(tmp_path / "test.csv")
    fit_arguments = ("fit", "train.csv", "--target", "claim", "--test", "test.csv", "--effort", "fast")
    summary = json.loads(command(*fit_arguments, "-o", "run", "--json").stdout)
    assert {"task", "metric", "positive", "rows", "used", "scores", "findings", "seconds"} <= summary.keys()
    assert summary == json.loads((tmp_path / "run/summary.json").read_text())
    assert command("predict", "run", "test.csv").stdout == (tmp_path / "run/predictions.csv").read_text()
    assert json.loads(command("evaluate", "run", "test.csv", "--json").stdout)["rows"] == 200

    rerun = command(*fit_arguments, "-o", "run")
    assert rerun.returncode == 2
    assert "--overwrite" in rerun.stderr
    assert "logloss" in command(*fit_arguments).stdout
    assert (tmp_path / "runs/train/model.outfold").read_bytes() == (tmp_path / "run/model.outfold").read_bytes()


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (None, "claim", "train.csv"),
        ("age,claim\n1,0\n2,1\n", "clam", "Did you mean 'claim'"),
        ("age,claim\n", "claim", "no rows"),
        ("age,claim\n1,0\n2,0\n", "claim", "constant"),
    ],
)
def test_fit_rejects_invalid_input_with_one_line(command, tmp_path, text, target, message):
    if text is not None:
        (tmp_path / "train.csv").write_text(text)
    result = command("fit", "train.csv", "--target", target, "-o", "run")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    assert not (tmp_path / "run").exists()


def test_demo_writes_a_report_and_predictions(command, tmp_path):
    assert command("demo", "-o", "demo").returncode == 0
    assert "claim_amount" in (tmp_path / "demo/report.html").read_text("utf-8")
    assert pl.read_csv(tmp_path / "demo/predictions.csv").height == 2000


def test_help_imports_no_numerical_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "outfold", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "fit" in result.stdout
    assert not imported & {"numpy", "polars", "lightgbm", "sklearn"}
