"""Performance by period, and the join with late outcomes."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import outfold
from outfold.evaluation.monitoring import spill
from outfold.exceptions import InputError


def get_values(scores):
    return np.array([[score[key] for key in ("value", "low", "high")] for score in scores.values()], float)


def get_messages(result, kind):
    return [finding.message for finding in result.findings if finding.kind == kind]


def test_late_outcomes_are_joined_by_id_across_batches(loan_model, make_loans, tmp_path, monkeypatch):
    monkeypatch.setattr("outfold.workflow.monitor.compute_batch_size", lambda model: 500)
    monkeypatch.setattr(spill, "_BUFFER_BYTES", 20_000)
    table = make_loans(100)
    known = table.filter(pl.col("id") % 4 > 0, pl.col("id") <= 1100)
    known.select(pl.col("id").cast(pl.Float64), "bad").reverse().write_csv(tmp_path / "outcomes.csv")
    rows = table.with_columns(bad=0).sample(fraction=1, shuffle=True, seed=0)  # the placeholder target is not used
    result = outfold.monitor(loan_model, rows, date="date", outcomes=tmp_path / "outcomes.csv")

    first, *_, last = result.periods
    y, scores = known["bad"][:75], outfold.predict(loan_model, known.head(75)).frame["probability_1"]
    assert first["scores"]["auc"]["value"] == pytest.approx(roc_auc_score(y, scores))
    assert (first["actual"], first["expected"]) == pytest.approx((y.mean(), scores.mean()))
    assert [period["rows_without_outcome"] for period in result.periods] == [25] * 11 + [100]
    assert (last["rows"], last["scores"], last["actual"]) == (100, {}, None)
    assert get_messages(result, "missing_outcomes") == ["There is no usable outcome for 375 of 1,200 rows."]


def test_duplicate_unmatched_and_missing_ids_are_reported(loan_model, make_loans):
    rows = make_loans(10).head(7).with_columns(id=pl.Series(["a", "b", "c", "d", "d", None, "e"]))
    outcomes = pl.DataFrame(
        {"id": [" a", "a", "b", "b", "c", "d", "x", "y", None], "bad": [1, 1, 0, 1, None, 0, 1, 1, 1]}
    )
    result = outfold.monitor(loan_model, rows, date="date", outcomes=outcomes)
    assert (result.periods[0]["rows_without_outcome"], result.periods[0]["actual"]) == (4, pytest.approx(1 / 3))
    assert get_messages(result, "duplicate_ids") + get_messages(result, "unmatched_ids") == [
        "There is more than one row for 1 id in the table.",
        "There are repeated, equal outcomes for 1 id in the outcomes.",
        "There are conflicting outcomes for 1 id in the outcomes.",
        "No dated row matches 2 ids in the outcomes.",
        "The id is missing in 1 row of the table.",
        "The id is missing in 1 row of the outcomes.",
    ]


@pytest.mark.parametrize("id_names", [(), ("account", "date")])
def test_outcomes_are_joined_on_other_columns(loan_model, make_loans, id_names):
    table = make_loans(20).with_columns(account=pl.col("id") % (20 if id_names else 1000)).drop("id")
    outcomes = table.select("account", pl.col("date").cast(pl.String), "bad")
    result = outfold.monitor(loan_model, table.drop("bad"), date="date", outcomes=outcomes, id=id_names)
    assert [period["actual"] for period in result.periods] == pytest.approx(
        table["bad"].to_numpy().reshape(12, -1).mean(1)
    )


@pytest.mark.parametrize(
    ("outcomes", "keywords", "message"),
    [
        ({"id": [1]}, {}, "lacks the column 'bad'"),
        ({"key": [1], "bad": [1]}, {}, "Name the id column"),
        ({"key": [1], "bad": [1]}, {"id": "key"}, "lacks the column 'key'"),
        ({"id": [1], "bad": ["pending"]}, {}, "contains 'pending'"),
    ],
)
def test_invalid_outcomes_are_refused(loan_model, make_loans, outcomes, keywords, message):
    with pytest.raises(InputError, match=message):
        outfold.monitor(loan_model, make_loans(5), date="date", outcomes=pl.DataFrame(outcomes), **keywords)


@pytest.mark.parametrize(("step", "status"), [(1, "alert"), (3, "warning")])
def test_degradation_is_flagged_from_its_first_month(loan_model, make_loans, step, status):
    table = make_loans(600, risk_shift=1.5).with_columns(bad=pl.when(pl.col("id") % step == 0).then("bad"))
    result = outfold.monitor(loan_model, table, date="date")
    assert [period["flags"] for period in result.periods] == [[]] * 6 + [
        [{"name": "performance", "status": status}]
    ] * 6
    assert result.findings[0].kind == "degradation"


def test_training_rows_are_reported(loan_model, training_loans, make_loans):
    table = pl.concat([training_loans.head(500), make_loans(50).head(500).drop("date")])
    result = outfold.monitor(loan_model, table.with_columns(date=np.repeat([202501, 202502], 500)), date="date")
    assert get_messages(result, "training_rows") == ["There are rows with the same inputs as training rows in 2025-01."]


@pytest.mark.parametrize(
    ("options", "score_names"),
    [
        ({"task": "multiclass"}, {"probability_0", "probability_1", "probability_2"}),
        ({"exposure": "years", "weight": "weight", "group": "branch"}, {"rate"}),
        ({"task": "regression", "offset": "years"}, {"prediction"}),
    ],
)
def test_period_scores_equal_those_of_evaluate(make_loans, options, score_names):
    rng = np.random.default_rng(0)
    years, weight = rng.uniform(0.2, 1, (2, 1200))
    table = make_loans(100).with_columns(
        bad=pl.col("bad") + (pl.col("debt") > rng.normal(size=1200)),
        years=years,
        weight=weight,
        branch=pl.col("id") % 30,
    )
    model = outfold.fit(
        table.head(600).drop("date"), target="bad", learner="linear", effort="fast", folds=2, **options
    ).model
    table = table.tail(100).with_columns(bad=pl.when(pl.col("id") % 10 > 0).then("bad"))
    result = outfold.monitor(model, table, date="date")
    (period,), expected = result.periods, outfold.evaluate(model, table).scores
    np.testing.assert_allclose(get_values(period["scores"]), get_values(expected))
    assert (set(period["score_bins"]), period["status"]) == (score_names, "ok")
    assert "Calibration" in result.to_html()


def test_read_partition_samples_the_whole_of_a_large_partition(tmp_path):
    partitions, values = spill.PartitionedSpill(tmp_path / "rows"), np.arange(20_000)
    partitions.append_records(spill.build_records({"value": values}), values % 2)
    np.testing.assert_array_equal(partitions.read_partition(1)["value"], values[1::2])
    sample = partitions.read_partition(0, max_bytes=8000)["value"]
    assert (len(set(sample)), sample.mean()) == (1000, pytest.approx(10_000, rel=0.02))


def test_empty_outcomes_leave_every_row_without_one(loan_model, make_loans):
    table = make_loans(5)
    result = outfold.monitor(loan_model, table, date="date", outcomes=table.select("id", "bad").clear())
    assert [period["rows_without_outcome"] for period in result.periods] == [5] * 12


@pytest.mark.parametrize("is_joined", [False, True])
def test_missing_token_is_not_an_outcome(loan_model, make_loans, is_joined):
    table = make_loans(3).head(3).with_columns(bad=pl.Series(["1", "pending", "0"]))
    result = outfold.monitor(loan_model, table, date="date", missing="pending", outcomes=table if is_joined else None)
    assert (result.periods[0]["rows_without_outcome"], result.periods[0]["actual"]) == (1, 0.5)
