"""`outfold.predict` and the `predict` command, on the stored models."""

import io
from dataclasses import replace

import polars as pl
import pytest

import outfold
from outfold.exceptions import InputError
from outfold.workflow import predict as workflow

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")


def test_predict_in_batches_matches_whole_table(model, rows, tmp_path, monkeypatch):
    rows = rows.with_columns(body=pl.lit("tractor"))
    unbatched = outfold.predict(model, rows)
    monkeypatch.setattr(workflow, "compute_batch_size", lambda model: 7)
    batched = outfold.predict(model, rows, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(unbatched.frame)
    assert unbatched.frame.equals(model.predict(rows))
    messages = {finding.kind: finding.message for finding in batched.findings if finding.columns == ("body",)}
    assert batched.rows == 60
    assert "in 60 of 60 rows" in messages["unseen_levels"]
    assert messages.keys() == {"drift", "unseen_levels"}


def test_predict_leaves_no_file_after_late_failure(model_directory, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "compute_batch_size", lambda model: 7)
    with pytest.raises(InputError, match="exposure"):
        outfold.predict(
            model_directory / "regression.outfold",
            rows.with_columns(years=pl.Series([1] * 59 + [-1])),
            tmp_path / "o.csv",
        )
    assert not list(tmp_path.iterdir())


def test_predict_refuses_to_overwrite_inputs(model, rows, tmp_path):
    model.save(tmp_path / "model.outfold")
    rows.write_csv(tmp_path / "rows.csv")
    for output in ("model.outfold", "rows.csv"):
        with pytest.raises(InputError, match="it is an input"):
            outfold.predict(tmp_path, tmp_path / "rows.csv", tmp_path / output)


def test_predict_command_writes_csv_to_stdout_and_warnings_to_stderr(command, model_directory, rows, tmp_path):
    rows.with_columns(policy_id=pl.lit("=1+1"), body=pl.lit("\x1b[31m")).write_csv(tmp_path / "new.csv")
    process = command("predict", model_directory / "regression.outfold", "new.csv", "--explain", 1, "--interval", 0.9)
    result = pl.read_csv(io.StringIO(process.stdout))
    assert " ".join(result.columns) == "policy_id prediction rate lower upper base reason_1 effect_1 effect_other"
    assert result["policy_id"].to_list() == ["'=1+1"] * 60
    for phrase in ("(unseen_levels): 'body'", "(drift): 'body'", "60 cells would have run", "the log of the rate"):
        assert phrase in process.stderr
    assert "\x1b" not in process.stderr


def test_predict_command_prints_nothing_for_unparsable_column(command, model_directory, rows, tmp_path):
    rows.with_columns(driver_age=pl.lit("old")).write_csv(tmp_path / "new.csv")
    process = command("predict", model_directory / "binary.outfold", "new.csv")
    assert (process.returncode, process.stdout) == (2, "")
    assert "'driver_age' is mostly unreadable" in process.stderr


@pytest.mark.parametrize(
    ("name", "template", "sources"),
    [
        ("binary", {"Y": 0.04}, {"Y": "probability_claim"}),
        ("binary", {"y": 0}, {"y": "probability_claim"}),
        ("binary", {"Outcome": "none"}, {"Outcome": "prediction"}),
        ("multiclass", {"y": 1}, {"y": "prediction"}),
        ("multiclass", dict.fromkeys(["3", "1", "2"], 0.3), {key: f"probability_{key}" for key in "312"}),
        ("multiclass", {f"Class_{key}": 0 for key in "123"}, {f"Class_{key}": f"probability_{key}" for key in "123"}),
        ("regression", {"y": 0}, {"y": "prediction"}),
    ],
)
def test_predict_submission_has_template_columns(model_directory, rows, name, template, sources):
    model = outfold.load(model_directory / f"{name}.outfold")
    template = rows.select(Policy_ID="policy_id", **{column: pl.lit(value) for column, value in template.items()})
    expected = model.predict(rows).select(Policy_ID="policy_id", **sources)
    assert outfold.predict(model, rows, submission=template).frame.equals(expected)


@pytest.mark.parametrize(
    ("values", "metric", "output"),
    [([0, 1], "logloss", "prediction"), ([0, 0], "accuracy", "prediction"), ([0, 0], "auc", "probability_1")],
)
def test_predict_submission_selects_labels_or_probabilities(model_directory, rows, values, metric, output):
    model = outfold.load(model_directory / "binary.outfold")
    model = replace(model, metric=metric, target=replace(model.target, labels=(0, 1)))
    result = outfold.predict(model, rows.head(2), submission=pl.DataFrame({"row": [7, 8], "y": values}))
    assert result.frame.to_dict(as_series=False) == {"row": [7, 8], "y": model.predict(rows.head(2))[output].to_list()}


def test_predict_submission_detects_mismatched_template(model, rows):
    result = outfold.predict(model, rows, submission=rows.head(5).select("policy_id", y=0))
    assert "has 5 rows, but 60 were scored" in result.findings[-1].message
    with pytest.raises(InputError, match="'ticket'"):
        outfold.predict(model, rows, submission=rows.select("policy_id", ticket=1, y=0))
