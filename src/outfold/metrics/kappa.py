"""The decision thresholds that maximize quadratic weighted kappa."""

import numpy as np

from outfold.data.table import Array

_MAX_ITERATIONS = 50  # the iteration converges superlinearly, typically in under 10


def optimize_kappa_thresholds(y: Array, probabilities: Array, weight: Array) -> Array:
    """Return the ascending thresholds on the expected class index that maximize kappa for the class indices `y`.

    Kappa's numerator and denominator are both sums of one term per threshold. Dinkelbach's iteration therefore finds
    the global maximum: for a fixed kappa, each threshold maximizes `numerator - kappa * denominator` independently.
    """
    class_count, mean = probabilities.shape[1], np.average(y, weights=weight)
    scores, ranks = np.unique(probabilities @ np.arange(class_count), return_inverse=True)
    candidates = np.concatenate([[0], (scores[:-1] + scores[1:]) / 2, [class_count - 1]])
    # The totals of the rows above each candidate.
    weights, covariances = (
        np.append(np.bincount(ranks, values)[::-1].cumsum()[::-1], 0) for values in (weight, 2 * weight * (y - mean))
    )
    slopes, kappa = 2 * (np.arange(class_count - 1) - mean) + 1, 1e-9
    for _ in range(_MAX_ITERATIONS):
        indices = np.array([(covariances - kappa * slope * weights).argmax() for slope in slopes])
        numerator, denominator = covariances[indices].sum(), weight @ y**2 + slopes @ weights[indices]
        if denominator <= 0 or numerator <= kappa * denominator * (1 + 1e-12):
            break
        kappa = numerator / denominator
    return np.sort(candidates[indices])
