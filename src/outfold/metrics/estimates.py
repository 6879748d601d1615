"""Arithmetic on estimates: pairs of a value and its gradient with respect to the row weights."""

from collections.abc import Iterable
from math import sqrt

import numpy as np

from outfold.data.table import Array

type MetricEstimate = tuple[float, Array]


class UndefinedMetricError(Exception):
    """A metric has no value on the given rows. The message is the reason."""


def divide_estimates(numerator: MetricEstimate, denominator: MetricEstimate, reason: str) -> MetricEstimate:
    """Return the ratio of two estimates. If `denominator` is not positive, it is undefined for `reason`."""
    if denominator[0] <= 0:
        raise UndefinedMetricError(reason)
    ratio = numerator[0] / denominator[0]
    return ratio, (numerator[1] - ratio * denominator[1]) / denominator[0]


def average_estimates(estimates: Iterable[MetricEstimate]) -> MetricEstimate:
    """Return the mean of `estimates`."""
    count, value, gradient = 0, 0.0, np.zeros(1)
    for estimate in estimates:
        count, value, gradient = count + 1, value + estimate[0], gradient + estimate[1]
    return value / count, gradient / count


def compute_square_root(square: MetricEstimate) -> MetricEstimate:
    """Return the square root of the estimate `square`."""
    return sqrt(square[0]), square[1] / (2 * sqrt(square[0]) or 1)


def compute_concordance(y: Array, rank: Array, weight: Array) -> MetricEstimate:
    """Return the sum over pairs of rows of their difference in `y`, signed by their order in `rank`."""

    def compute_signed_totals(values: Array) -> Array:
        tied = np.bincount(rank, values)
        return (2 * tied.cumsum() - tied - tied.sum())[rank]

    gradient = y * compute_signed_totals(weight) - compute_signed_totals(weight * y)
    return float(weight @ gradient / 2), gradient


def compute_dense_rank(values: Array) -> Array:
    """Return the rank of each of `values`, from 0 and without gaps."""
    return np.unique(values, return_inverse=True)[1]
