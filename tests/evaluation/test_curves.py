import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

from outfold.evaluation.curves import compute_curves
from outfold.metrics.prediction_set import PredictionSet


def test_compute_curves_returns_a_subset_of_scikit_learn_points():
    rng = np.random.default_rng(0)
    score, weight = rng.random(3000).round(3), rng.integers(3, size=3000).astype(float)
    y = (rng.random(3000) < score**3).astype(float)
    (actual,) = compute_curves(PredictionSet(y, np.column_stack([1 - score, score]), weight)).threshold_curves
    false_positive_rate, recall, _ = roc_curve(y, score, sample_weight=weight, drop_intermediate=False)
    precision, precision_curve_recall, _ = precision_recall_curve(y, score, sample_weight=weight)

    def to_points(*axes):
        return set(zip(*np.round(axes, 5).tolist(), strict=True))

    assert to_points(actual.false_positive_rate, actual.recall) <= to_points(false_positive_rate, recall)
    assert to_points(actual.recall, actual.precision) <= to_points(precision_curve_recall, precision)
    assert len(actual.recall) > 100
    assert actual.lift[-1] == 1
    assert actual.calibration.observed == pytest.approx(np.array(actual.calibration.predicted) ** 3, abs=0.06)


def test_compute_curves_calibrates_rates_weighted_by_exposure():
    rng = np.random.default_rng(0)
    is_risky, term = rng.random(6000) < 0.3, rng.integers(1, 9, 6000)
    exposure = np.where(is_risky, 0.2, 1) * term * rng.uniform(0.5, 1, 6000)
    expected_counts = np.where(is_risky, 0.6, 0.3) * exposure
    y = rng.poisson(expected_counts)
    residuals = compute_curves(PredictionSet(y, expected_counts, np.ones(len(y)), exposure=exposure)).residuals
    assert residuals.calibration.predicted == pytest.approx([0.6, 0.3])
    assert residuals.calibration.observed[0] == pytest.approx(y[is_risky].sum() / exposure[is_risky].sum())
