"""Paired comparisons of synthetic predictions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from outfold.evaluation.comparison import compare_predictions
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import list_reported_metrics


def make_equal_classifiers(seed, row_count=2000):
    """Return two classifiers that see one signal through equal, independent noise."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(-1, 1, row_count)
    y = (rng.random(row_count) < 1 / (1 + np.exp(-signal))).astype(float)
    return [
        PredictionSet(y, np.column_stack([1 - p, p]), np.ones(row_count), (p > 0.5).astype(int))
        for p in 1 / (1 + np.exp(-signal - rng.normal(0, 0.5, (2, row_count))))
    ]


def make_equal_frequency_models(seed, group_count=600):
    """Return two models of weighted claim counts, whose errors are shared by the three rows of a group."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), 3)
    exposure, weight = rng.uniform(0.2, 1, len(groups)), rng.uniform(0.5, 2, len(groups))
    mean = rng.lognormal(0, 0.5, group_count)[groups] * exposure
    y = rng.poisson(mean * rng.gamma(4, 0.25, group_count)[groups]).astype(float)
    errors = rng.lognormal(0, 0.2, (2, group_count))[:, groups]
    return [PredictionSet(y, mean * error, weight, groups=groups, exposure=exposure) for error in errors]


@pytest.mark.parametrize("make_pair", [make_equal_classifiers, make_equal_frequency_models])
def test_interval_of_difference_covers_zero_for_equal_models(make_pair):
    pairs = map(make_pair, range(200))
    results = [compare_predictions("other", *pair, list_reported_metrics(pair[0])).differences for pair in pairs]
    coverage = {name: np.mean([r[name].low <= 0 <= r[name].high for r in results]) for name in results[0]}
    assert {name: value for name, value in coverage.items() if not 0.92 <= value <= 0.98} == {}


def test_interval_of_brier_difference_matches_paired_t_test():
    first, second = make_equal_classifiers(0)
    expected = stats.ttest_rel(*((rows.y_pred[:, 1] - rows.y_true) ** 2 for rows in (first, second)))
    difference = compare_predictions("other", first, second, ["brier"]).differences["brier"]
    assert (difference.low, difference.high) == pytest.approx(expected.confidence_interval(), abs=1e-5)


def test_interval_of_auc_difference_matches_delong():
    pair = make_equal_classifiers(0, 400)
    is_positive = pair[0].y_true == 1
    first, second = (rows.y_pred[is_positive, 1, None] > rows.y_pred[~is_positive, 1] for rows in pair)
    pairwise = first.astype(float) - second
    variance = sum(means.var(ddof=1) / len(means) for means in (pairwise.mean(axis=0), pairwise.mean(axis=1)))
    difference = compare_predictions("other", *pair, ["auc"]).differences["auc"]
    assert difference.value == pytest.approx(pairwise.mean())
    assert difference.high - difference.value == pytest.approx(1.96 * np.sqrt(variance), rel=0.01)


def test_find_winner_follows_direction_of_metric():
    first, _ = make_equal_classifiers(0)
    comparison = compare_predictions("other", first, replace(first, y_pred=first.y_pred[::-1]), ["auc", "brier", "f1"])
    assert [comparison.find_winner(name) for name in comparison.differences] == ["model", "model", None]


def test_double_lift_matches_deciles_of_ratio():
    first, second = make_equal_classifiers(0)
    deciles = np.argsort(first.y_pred[:, 1] / second.y_pred[:, 1]).reshape(10, -1)
    expected = [values[deciles].mean(axis=1) for values in (first.y_true, first.y_pred[:, 1], second.y_pred[:, 1])]
    bands = compare_predictions("other", first, second, []).double_lift
    np.testing.assert_allclose([(b.actual.value, b.expected, b.other_expected) for b in bands], np.transpose(expected))


def test_swap_sets_match_set_differences_at_equal_approval_rate():
    first, second = make_equal_classifiers(0)
    approved = set(np.flatnonzero(first.predicted_classes == 0))
    other = set(np.argsort(second.y_pred[:, 1])[: len(approved)])
    expected = [approved & other, approved - other, other - approved, set(range(2000)) - approved - other]
    for swap_set, rows in zip(compare_predictions("other", first, second, []).swap_sets, expected, strict=True):
        assert (swap_set.rows, swap_set.fraction.value) == (len(rows), pytest.approx(len(rows) / 2000))
        assert swap_set.bad_rate.value == pytest.approx(first.y_true[list(rows)].mean())
