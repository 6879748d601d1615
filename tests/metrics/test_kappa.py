"""Quadratic weighted kappa and its thresholds, on synthetic ratings."""

from itertools import combinations_with_replacement

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

import outfold
from outfold.exceptions import OptionError
from outfold.metrics.kappa import optimize_kappa_thresholds
from outfold.workflow.export import export

RATINGS = [1, 2, 3, 4, 5]


def compute_kappa(actual, predicted, weight=None):
    return cohen_kappa_score(actual, predicted, labels=RATINGS, weights="quadratic", sample_weight=weight)


def make_ratings(row_count, seed):
    rng = np.random.default_rng(seed)
    x, weight = rng.normal(size=row_count), rng.uniform(0.5, 2, row_count)
    rating = 1 + np.digitize(x + rng.normal(size=row_count), [-2, -0.8, 0.8, 2])
    return pl.DataFrame({"x": x, "weight": weight, "rating": rating})


@pytest.fixture(scope="module")
def run():
    options = {"learner": "linear", "effort": "fast", "folds": 2, "threads": 1}
    return outfold.fit(make_ratings(600, 0), target="rating", weight="weight", metric="qwk", **options)


@pytest.mark.parametrize("seed", range(5))
def test_thresholds_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    probabilities, weight = rng.dirichlet(np.ones(4), 14), rng.uniform(0.5, 2, 14)
    scores = probabilities @ np.arange(4)
    y = np.clip((2 * scores - 1.5 + rng.normal(0, 0.7, 14)).round(), 0, 3)

    def score_thresholds(thresholds):
        errors = (y[:, None] - (scores[:, None] > thresholds).sum(axis=1)) ** 2
        return 1 - weight @ errors.diagonal() * weight.sum() / (weight @ errors @ weight)

    expected = max(map(score_thresholds, combinations_with_replacement([-1, *np.sort(scores)], 3)))
    assert score_thresholds(optimize_kappa_thresholds(y, probabilities, weight)) == pytest.approx(expected)


def test_out_of_fold_kappa_matches_scikit_learn_and_exceeds_most_probable_class(run):
    rows, oof = make_ratings(600, 0), run.oof
    most_probable = 1 + oof.select(run.model.target.probability_columns).to_numpy().argmax(axis=1)
    assert run.scores["qwk"].value == pytest.approx(compute_kappa(rows["rating"], oof["prediction"], rows["weight"]))
    assert run.scores["qwk"].value > compute_kappa(rows["rating"], most_probable, rows["weight"]) + 0.02


def test_out_of_fold_classes_use_thresholds_of_other_fold(run):
    rows, probabilities = make_ratings(600, 0), run.oof.select(run.model.target.probability_columns).to_numpy()
    mask = run.oof["fold"].to_numpy() == 0
    y, weight = rows["rating"].to_numpy() - 1.0, rows["weight"].to_numpy()
    thresholds = optimize_kappa_thresholds(y[~mask], probabilities[~mask], weight[~mask])
    expected = 1 + thresholds.searchsorted(probabilities[mask] @ np.arange(5))
    assert run.oof["prediction"].filter(mask).to_list() == expected.tolist()


def test_saved_model_applies_thresholds_in_every_interface(run, tmp_path):
    run.model.save(tmp_path / "model.outfold")
    model, rows = outfold.load(tmp_path / "model.outfold"), make_ratings(200, 1)
    predictions = model.predict(rows)
    scores = predictions.select(model.target.probability_columns).to_numpy() @ np.arange(5)
    expected = (1 + np.searchsorted(model.ordinal_thresholds, scores)).tolist()
    assert len(model.ordinal_thresholds) == 4
    assert predictions["prediction"].to_list() == expected
    assert [model.predict_one(row)["prediction"] for row in rows.iter_rows(named=True)] == expected
    kappa = outfold.evaluate(model, rows).scores["qwk"].value
    assert kappa == pytest.approx(compute_kappa(rows["rating"], expected, rows["weight"]))
    for file_format in ("sql", "onnx"):  # an export raises unless it predicts the model's classes
        assert export(model, to=file_format, check=rows).row_count >= 200


def test_fit_rejects_kappa_of_unordered_classes():
    rows = make_ratings(90, 0).with_columns(rating=pl.Series(["low", "medium", "high"] * 30))
    with pytest.raises(OptionError, match="ordered classes"):
        outfold.fit(rows, target="rating", metric="qwk")
