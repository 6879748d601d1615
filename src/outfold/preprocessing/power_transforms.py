"""Power transforms, with lambda estimated by maximum likelihood.

The likelihood depends on the data only through sums of smooth functions of their logs. The logs are therefore
compressed to a few thousand weighted points, and the cost of the search does not depend on the row count.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite, log, sqrt

import numpy as np

from outfold.data.table import Array, Table, map_blocks
from outfold.exceptions import DataError
from outfold.plan import ops
from outfold.plan.kernels import compute_log1p
from outfold.preprocessing.scaling import BaseScaler, build_standardize_op
from outfold.preprocessing.statistics import drop_nan

_MIN_RANGE = 1e-200  # of the logs; the reciprocal of a smaller one may overflow
_BIN_COUNT = 1024
_MAX_EXPONENT = 300  # natural exponent at which the square of the result is still finite
_MIN_RELATIVE_DIFFERENCE = 1e-9  # the smallest relative difference that a transform has to keep
_ROUNDING_TOLERANCE = 100 * np.finfo(float).eps


@dataclass(frozen=True)
class BoxCox(BaseScaler):
    """Apply the Box-Cox transform, (x^lambda - 1) / lambda, to positive numbers.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    standardize : bool, default True
        Whether to scale the result to mean 0 and standard deviation 1.
    """

    standardize: bool = True

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        if not self.check_domain(table, name, above=0):
            return
        logs = np.log(drop_nan(table.numbers(name)))
        if self.standardize and len(logs):
            # The standardized result is scale-invariant, and centering the logs preserves precision.
            center = float(logs.min() + logs.max()) / 2
            yield ops.Affine(name, name, scale=float(np.exp(-center)))
            logs -= center
        power, mean, std = _estimate_lambda(logs, negative_pivot=0.0)
        yield ops.Unary(name, name, "boxcox", power)
        if self.standardize:
            yield build_standardize_op(name, mean, std)


@dataclass(frozen=True)
class YeoJohnson(BaseScaler):
    """Apply the Yeo-Johnson transform: Box-Cox of 1 + x, mirrored for negative numbers.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    standardize : bool, default True
        Whether to scale the result to mean 0 and standard deviation 1.
    """

    standardize: bool = True

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        numbers = drop_nan(table.numbers(name))
        logs = map_blocks(lambda block: np.copysign(compute_log1p(np.abs(block)), block), numbers)
        power, mean, std = _estimate_lambda(logs, negative_pivot=2.0)
        if not isfinite(mean + std):
            raise DataError(
                f"Column {name!r} has both signs at magnitudes that overflow this transform. Use RankGauss."
            )
        yield ops.Unary(name, name, "yeojohnson", power)
        if self.standardize:
            yield build_standardize_op(name, mean, std)


def _estimate_lambda(logs: Array, negative_pivot: float) -> tuple[float, float, float]:
    """Return lambda for `logs`, and the mean and standard deviation of the transformed values.

    Both transforms are expm1(p * log) / p, with p = lambda - pivot. The pivot is `negative_pivot` for a negative
    log, and otherwise 0.
    """
    from scipy.optimize import minimize_scalar

    if not len(logs):
        return 1.0, 0.0, 0.0
    extremes = np.array([logs.min(), logs.max()])
    points, weights = _compress_to_weighted_points(logs, *extremes)
    pivots, extreme_pivots = (np.where(values < 0, negative_pivot, 0.0) for values in (points, extremes))
    mean_log = float(weights @ points)

    def compute_moments(power: float) -> tuple[float, float]:
        powers = power - pivots + 1e-100  # avoids division by zero
        values = np.expm1(powers * points) / powers
        mean = float(weights @ values)
        return mean, float(weights @ (values - mean) ** 2)

    def compute_loss(power: float) -> float:
        return log(max(compute_moments(power)[1], 1e-300)) / 2 - power * mean_log

    def search_lambda(min_spacing: float) -> float:
        bounds = _compute_lambda_bounds(extremes, extreme_pivots, min_spacing)
        return float(minimize_scalar(compute_loss, bounds=bounds, options={"xatol": 1e-8}).x)

    if extremes[1] - extremes[0] <= max(_ROUNDING_TOLERANCE * np.abs(extremes).max(), _MIN_RANGE):
        return 1.0, compute_moments(1.0)[0], 0.0
    power = search_lambda(_MIN_RELATIVE_DIFFERENCE)
    if min((power - extreme_pivots) * extremes) < log(_ROUNDING_TOLERANCE / _MIN_RELATIVE_DIFFERENCE) + 0.01:
        # The optimum is at the bound that is safe for any data. The spacing of these values may allow a wider one.
        power = search_lambda(max(float(np.diff(np.unique(logs)).min()), _MIN_RELATIVE_DIFFERENCE))
    mean, variance = compute_moments(power)
    return power, mean, sqrt(variance)


def _compute_lambda_bounds(extremes: Array, pivots: Array, min_spacing: float) -> tuple[float, float]:
    """Return the range of lambda that avoids overflow and keeps values `min_spacing` apart distinct."""
    limits = [
        sorted([pivot + log(_ROUNDING_TOLERANCE / min_spacing) / extreme, pivot + _MAX_EXPONENT / extreme])
        for extreme, pivot in zip(extremes.tolist(), pivots.tolist(), strict=True)
        if extreme
    ]
    low, high = max(limit[0] for limit in limits), min(limit[1] for limit in limits)
    return min(low, high), max(low, high)


def _compress_to_weighted_points(logs: Array, minimum: float, maximum: float) -> tuple[Array, Array]:
    """Return points and weights for `logs`: two for each narrow bin, which preserve its mean and variance."""
    if maximum - minimum < _MIN_RANGE:
        return logs[:1], np.ones(1)
    if len(logs) <= 2 * _BIN_COUNT:
        return logs, np.full(len(logs), 1 / len(logs))
    width = (maximum - minimum) / _BIN_COUNT
    offsets = (logs - minimum) / width
    bins = offsets.astype(np.intp)
    offsets -= bins
    counts = np.bincount(bins)
    occupied = np.flatnonzero(counts)
    means = np.bincount(bins, offsets)[occupied] / counts[occupied]
    squares = np.bincount(bins, np.square(offsets, out=offsets))[occupied] / counts[occupied]
    stds = np.sqrt(np.maximum(squares - means**2, 0))
    points = np.concatenate([occupied + means - stds, occupied + means + stds]) * width + minimum
    return points, np.tile(counts[occupied] / (2 * len(logs)), 2)
