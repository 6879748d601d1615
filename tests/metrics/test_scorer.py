"""scikit-learn scorers as metrics, on synthetic rows."""

import json
import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import outfold
from outfold.data.target import Target, Task
from outfold.exceptions import OptionError
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scorer import wrap_scorer
from outfold.metrics.scoring import get_metric

OPTIONS = {"target": "status", "learner": "linear", "effort": "fast", "folds": 2, "threads": 1}


def make_loans(row_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    status = np.where(x + rng.normal(size=row_count) > 0.8, "bad", "good")
    return pl.DataFrame({"x": x, "weight": rng.uniform(0.5, 2, row_count), "status": status})


def compute_f3(actual, predicted, sample_weight=None):
    true_positives = sample_weight @ ((actual == "bad") & (predicted == "bad"))
    return 10 * true_positives / (9 * sample_weight @ (actual == "bad") + sample_weight @ (predicted == "bad"))


def test_fit_reports_scorer_and_saves_model_without_it(tmp_path):
    rows, test = make_loans(400, 0), make_loans(200, 1)
    scorer = sk.make_scorer(lambda actual, predicted, sample_weight: compute_f3(actual, predicted, sample_weight))
    run = outfold.fit(rows, metric=scorer, weight="weight", test=test, output=tmp_path, **OPTIONS)
    for score, table, predictions in [(run.scores, rows, run.oof), (run.test.scores, test, run.model.predict(test))]:
        arrays = (column.to_numpy() for column in (table["status"], predictions["prediction"], table["weight"]))
        assert score["custom"].value == pytest.approx(compute_f3(*arrays))
    assert run.model.threshold < 0.25  # F3 favours recall
    assert json.loads((tmp_path / "summary.json").read_text())["metric"] == "custom"
    assert b"sklearn" not in pickle.dumps((run.model, run.scores, run.summary()))
    assert outfold.evaluate(tmp_path, test).summary()["metric"] == "logloss"


@pytest.mark.parametrize("labels", [("good", "bad"), ("bad", "good")])
def test_probability_scorer_is_independent_of_label_order(labels):
    rng = np.random.default_rng(0)
    probability = rng.random(200)
    y, weight = (rng.random(200) < probability).astype(float), rng.uniform(0.5, 2, 200)
    name = wrap_scorer(sk.get_scorer("roc_auc"), Target("y", Task.BINARY, labels), y, weight)
    rows = PredictionSet(y, np.column_stack([1 - probability, probability]), weight)
    assert get_metric(name).score(rows).value == pytest.approx(get_metric("auc").score(rows).value)
    assert get_metric(name).optimize_thresholds is None


@pytest.mark.parametrize("has_groups", [False, True])
def test_loss_scorer_keeps_its_sign_and_approximates_analytic_interval(has_groups):
    rng = np.random.default_rng(0)
    rows = PredictionSet(rng.normal(size=300), np.zeros(300), rng.uniform(0.5, 2, 300))
    if has_groups:
        rows = replace(rows, groups=np.arange(300)).take(np.repeat(np.arange(300), 9))
    name = wrap_scorer(sk.get_scorer("neg_mean_absolute_error"), Target("y", Task.REGRESSION), rows.y_true, rows.weight)
    actual, expected = get_metric(name).score(rows), get_metric("mae").score(rows)
    assert (name, get_metric(name).higher_is_better) == ("mean_absolute_error", False)
    assert actual.value == pytest.approx(expected.value)
    assert actual.high - actual.low == pytest.approx(expected.high - expected.low, rel=0.4)


@pytest.mark.parametrize("metric", [sk.accuracy_score, sk.make_scorer(sk.f1_score), 3])
def test_fit_rejects_unusable_scorer(metric):
    with pytest.raises(OptionError, match="make_scorer"):
        outfold.fit(make_loans(100, 0), metric=metric, **OPTIONS)
