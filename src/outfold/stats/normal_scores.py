"""The rank-based inverse normal transformation."""

from statistics import NormalDist

import numpy as np

from outfold.data.table import Array


def compute_normal_scores(sorted_sample: Array, values: Array) -> Array:
    """Return the standard normal quantile at the mid-rank of each of `values`, which occur in `sorted_sample`."""
    rank_sums = np.searchsorted(sorted_sample, values) + np.searchsorted(sorted_sample, values, "right")
    return np.array([NormalDist().inv_cdf(rank) for rank in rank_sums / (2 * len(sorted_sample))])
