"""Rates, and the tables over bands of the prediction, on synthetic rows."""

import numpy as np
import pytest
from scipy import stats

from outfold.evaluation.bands import RankedOutcomes
from outfold.evaluation.rates import divide_proportions, estimate_proportion, estimate_ratio
from outfold.metrics.prediction_set import PredictionSet


def estimate_binomial(successes, trials):
    return estimate_proportion((np.arange(trials) < successes).astype(float), np.ones(trials), None)


@pytest.mark.parametrize("successes", [0, 3, 200, 500])
def test_proportion_interval_matches_wilson(successes):
    score, expected = estimate_binomial(successes, 500), stats.binomtest(successes, 500).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(expected, abs=1e-4)


def test_ratio_of_proportions_matches_relative_risk():
    score = divide_proportions(estimate_binomial(300, 500), estimate_binomial(700, 900))
    expected = stats.contingency.relative_risk(300, 500, 700, 900)
    assert score.value == pytest.approx(expected.relative_risk)
    assert (score.low, score.high) == pytest.approx(expected.confidence_interval(), abs=0.003)


@pytest.mark.parametrize("estimate", [estimate_proportion, estimate_ratio])
def test_duplicate_rows_in_one_group_do_not_narrow_rate_interval(estimate):
    values, groups = (np.arange(100) < 30).astype(float), np.repeat(np.arange(100), 4)
    assert estimate(values[groups], np.ones(400), groups).low == pytest.approx(estimate(values, np.ones(100), None).low)


def test_lift_and_lorenz_curve_use_bands_of_equal_exposure():
    rng = np.random.default_rng(0)
    rate, exposure, weight = rng.lognormal(size=2000), rng.uniform(0.1, 1, 2000), rng.uniform(0.5, 2, 2000)
    y = rng.poisson(rate * exposure).astype(float)
    ranked = RankedOutcomes.from_predictions(PredictionSet(y, rate * exposure, weight, exposure=exposure))
    bands, lorenz, lower = ranked.compute_lift(), ranked.compute_lorenz_curve(), 0
    assert len(bands) == 10
    for band, point in zip(bands, lorenz[2::2], strict=True):
        is_below = rate <= band.max_prediction * (1 + 1e-12)
        band_weight, lower = weight * (is_below & (rate > lower)), band.max_prediction * (1 + 1e-12)
        actual = band_weight @ y / (band_weight @ exposure)
        assert band.exposure == pytest.approx(band_weight @ exposure)
        assert band.exposure == pytest.approx(weight @ exposure / 10, abs=2)
        assert band.actual.value == pytest.approx(actual)
        assert band.expected == pytest.approx(np.average(rate, weights=band_weight * exposure))
        assert band.lift.value == pytest.approx(actual * (weight @ exposure) / (weight @ y))
        assert point.exposure_fraction == pytest.approx(np.average(is_below, weights=weight * exposure))
        assert point.actual_fraction.value == pytest.approx(np.average(is_below, weights=weight * y))


def test_cutoffs_match_decisions_at_each_threshold_despite_ties_and_zero_weights():
    rng = np.random.default_rng(0)
    probability, weight = rng.random(500).round(1), rng.integers(3, size=500).astype(float)
    y = (rng.random(500) < probability).astype(float)
    predictions = PredictionSet(y, np.column_stack([1 - probability, probability]), weight)
    cutoffs = RankedOutcomes.from_predictions(predictions).compute_cutoffs()
    assert cutoffs[-1].approval_rate.value == 1
    for cutoff in cutoffs:
        is_approved = probability <= cutoff.threshold
        assert cutoff.approval_rate.value == pytest.approx(np.average(is_approved, weights=weight))
        assert cutoff.bad_rate.value == pytest.approx(np.average(y, weights=weight * is_approved))
