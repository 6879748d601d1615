"""A run reports what was done, not what was requested."""

import json
import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.parallel.time_budget import TimeBudget
from outfold.training import presets
from outfold.workflow import fit, subsampling

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")


def get_findings(run):
    return {finding.kind: f"{finding.message} {finding.action}" for finding in run.findings}


def make_nonlinear_table(row_count):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (row_count, 4))
    return pl.DataFrame(x).with_columns(y=np.sin(3 * x[:, 0]) * x[:, 1] + x[:, 2] ** 2 + rng.normal(0, 0.2, row_count))


def test_unlimited_fit_records_all_rows():
    run = outfold.fit(make_motor_insurance(1000), "claim", effort="fast")
    training = run.summary()["training"]
    assert not training["limited_by_deadline"]
    assert {(member["rows"], member["stopped_by"]) for member in training["members"]} == {(1000, "validation")}
    assert not {"deadline", "sampled"} & get_findings(run).keys()


def test_deadline_that_lowers_effort_and_rows_is_reported(monkeypatch):
    for effort, preset in presets.PRESETS.items():
        monkeypatch.setitem(presets.PRESETS, effort, replace(preset, values_per_second=1e-3))
    run = outfold.fit(make_motor_insurance(1000), "claim", time=1000)
    summary, findings = run.summary(), get_findings(run)
    assert (summary["effort"], summary["training"]["requested_effort"]) == ("fast", "balanced")
    assert {member["rows"] for member in summary["training"]["members"]} == {200}
    assert "from balanced to fast" in findings["deadline"]
    assert "on 200" in findings["sampled"]


def test_no_signal_names_expired_deadline(monkeypatch):
    monkeypatch.setattr(fit, "_create_budget", lambda *_: TimeBudget(0))
    table = make_motor_insurance(1000).drop("claim_amount").with_columns(pl.col("claim").shuffle(0))
    findings = get_findings(outfold.fit(table, "claim", time=5))
    assert "deadline" in findings["no_signal"]
    assert "More rows" not in findings["no_signal"]


def test_learner_that_cannot_stream_reports_its_sample(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 60_000)
    run = outfold.fit(make_nonlinear_table(10_000), "y", learner="linear", effort="fast")
    (member,) = run.training.members
    assert member.row_count == run.training.validation_row_count < 3000
    assert f"linear on {member.row_count:,}" in get_findings(run)["sampled"]


def test_out_of_core_fit_is_no_worse_than_in_memory_fit(monkeypatch):
    table = make_nonlinear_table(25_000)
    train, test = table.head(20_000), table.tail(5000)
    in_memory = outfold.fit(train, "y", learner="lightgbm", effort="fast")
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 200_000)
    out_of_core = outfold.fit(train, "y", effort="fast")
    expected, actual = (outfold.evaluate(run.model, test).scores["rmse"].value for run in (in_memory, out_of_core))
    assert actual <= min(1.02 * expected, out_of_core.scores["rmse"].value)


def test_learners_and_ensemble_are_scored_on_same_rows():
    table = make_motor_insurance(2000)
    run = outfold.fit(table, "claim", metric="auc", effort="fast")
    scored = run.oof.with_columns(table["claim"]).filter(pl.col("fold") > 0)
    assert run.learner_comparison.row_count == scored.height
    assert run.learner_comparison.ensemble_score.value == pytest.approx(
        roc_auc_score(scored["claim"], scored["probability_1"])
    )
    assert all(abs(result.score.value - run.learner_comparison.ensemble_score.value) < 0.1 for result in run.learners)


def test_reported_command_repeats_run(command, tmp_path):
    make_motor_insurance(600).write_csv(tmp_path / "my table.csv")
    options = ["--positive", "0", "--metric", "auc", "--cost", "1:5", "--drop", "car_*", "--missing=-7"]
    first = command("fit", "my table.csv", "--target", "claim", "--effort", "fast", *options, "-o", "a", "--json")
    repeat = json.loads(first.stdout)["command"]
    assert command(*shlex.split(repeat)[1:], "-o", "b").returncode == 0
    assert (tmp_path / "a/model.outfold").read_bytes() == (tmp_path / "b/model.outfold").read_bytes()
    assert "--cost 1:5" in (tmp_path / "a/report.html").read_text("utf-8")
