"""The findings of `evaluate` against the validation summary, on synthetic tables."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.data.table import Kind, Table
from outfold.data.target import Task
from outfold.evaluation.degradation import find_degradation, summarize_validation
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import compute_scores


def make_loans(row_count, seed):
    rng = np.random.default_rng(seed)
    x, region = rng.normal(size=(2, row_count)).round(4), rng.choice(["north", "south"], row_count)
    is_bad = rng.random(row_count) < 1 / (1 + np.exp(3.4 - 1.5 * x[0] - 0.5 * x[1]))
    return pl.DataFrame({"income": x[0], "debt": x[1], "region": region, "bad": is_bad.astype(int)})


def get_finding_kinds(model, table):
    return {finding.kind for finding in outfold.evaluate(model, table).findings} & {"degradation", "training_rows"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.outfold"
    outfold.fit(make_loans(3000, 0), target="bad", effort="fast").model.save(path)
    return outfold.load(path)


def test_evaluate_finds_nothing_on_new_rows(model):
    assert [get_finding_kinds(model, make_loans(row_count, row_count)) for row_count in (1, 30, 300, 20_000)] == [
        set()
    ] * 4


def test_evaluate_finds_a_changed_target(model):
    table = make_loans(2000, 1).with_columns(bad=pl.col("bad") | (pl.int_range(pl.len()) % 12 == 0).cast(int))
    (finding,) = outfold.evaluate(model, table).findings
    assert finding.kind == "degradation"
    assert all(text in finding.message for text in ("gini", "logloss", f"{table['bad'].mean():.1%} observed"))


def test_evaluate_finds_training_rows(model):
    training = make_loans(3000, 0)
    mixed = pl.concat([training.head(600), make_loans(2400, 1)])
    for table in (training, training.sample(fraction=1, shuffle=True, seed=0), training.tail(100), mixed):
        assert get_finding_kinds(model, table) == {"training_rows"}


def test_evaluate_without_a_summary_does_not_report_all_clear(model):
    page = outfold.evaluate(replace(model, validation=None), make_loans(3000, 0)).to_html()
    assert "all clear" not in page
    assert "stores no validation scores" in page


@pytest.mark.parametrize(
    ("noise", "shift", "expected"), [(1, 0, None), (0.5, 0, None), (1.5, 0, "rmse"), (0.9, 0.4, "observed")]
)
def test_find_degradation_is_one_sided_except_for_calibration(noise, shift, expected, model):
    rng = np.random.default_rng(0)
    y_pred, validation_noise, new_noise = rng.normal(size=(3, 2000))
    inputs = Table({"x0": y_pred}, {"x0": Kind.NUMBER}, 2000)
    summary = summarize_validation(PredictionSet(y_pred + validation_noise, y_pred, np.ones(2000)), inputs)
    predictions = PredictionSet(y_pred + noise * new_noise + shift, y_pred, np.ones(2000))
    target = replace(model.target, task=Task.REGRESSION, labels=())
    findings = list(find_degradation(summary, predictions, compute_scores(predictions), "r2", target))
    assert [expected in finding.message for finding in findings] == [True] * bool(expected)
