"""Significance tests on bucketed sums of per-row values."""

from math import erfc, sqrt

import numpy as np

from outfold.data.table import Array


def compute_z_scores(buckets: Array) -> Array:
    """Return the mean of `buckets` along the last axis, divided by its standard error."""
    return buckets.mean(axis=-1) * sqrt(buckets.shape[-1] - 1) / np.maximum(buckets.std(axis=-1), 1e-300)


def apply_fdr_threshold(z_scores: Array, false_discovery_rate: float = 0.05) -> Array:
    """Return a mask of the positive `z_scores` that pass the Benjamini-Hochberg procedure.

    The p-values are two-sided, because cross-validation rewards a spurious pattern of either sign.
    """
    p_values = np.array([erfc(max(z_score, 0) / sqrt(2)) for z_score in z_scores])
    ordered = np.sort(p_values)
    significant = ordered[ordered <= false_discovery_rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    return (p_values <= significant.max(initial=-1)) & (z_scores > 0)
