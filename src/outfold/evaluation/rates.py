"""Weighted rates with 95 % intervals, from which the segment, band and swap-set tables are built."""

from dataclasses import dataclass, fields
from math import exp, hypot, log, sqrt
from typing import Any

import numpy as np

from outfold.data.table import Array, RowIndexer
from outfold.data.target import Task
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Z_SCORE_95, Score, compute_standard_error

_UNDEFINED = Score(None, reason="the denominator is 0")


@dataclass(frozen=True, eq=False)
class WeightedOutcomes:
    """Each row's weighted actual value, expected value and exposure, so that a rate is a ratio of their sums.

    A classification row has an exposure of 1. Its outcome is the positive class or, if there are more than two
    classes, that the predicted class is correct.
    """

    actual: Array
    expected: Array
    exposure: Array
    group_codes: Array | None
    is_proportion: bool

    @classmethod
    def from_predictions(cls, predictions: PredictionSet) -> WeightedOutcomes:
        """Return the outcomes of `predictions`."""
        actual, expected, weight = predictions.y_true, predictions.y_pred, predictions.weight
        if predictions.task is Task.BINARY:
            expected = expected[:, 1]
        elif predictions.task is Task.MULTICLASS:
            classes = predictions.predicted_classes
            actual, expected = actual == classes, expected[np.arange(len(actual)), classes]
        exposure = weight if predictions.exposure is None else weight * predictions.exposure
        is_proportion = predictions.task is not Task.REGRESSION
        return cls(weight * actual, weight * expected, exposure, predictions.group_codes, is_proportion)

    def __len__(self) -> int:
        return len(self.actual)

    def __getitem__(self, rows: RowIndexer) -> WeightedOutcomes:
        group_codes = None if self.group_codes is None else self.group_codes[rows]
        arrays = self.actual[rows], self.expected[rows], self.exposure[rows]
        return WeightedOutcomes(*arrays, group_codes, self.is_proportion)

    @property
    def expected_rate(self) -> float | None:
        """The expected value per unit of exposure, or None if there is no exposure."""
        total = self.exposure.sum()
        return float(self.expected.sum() / total) if total > 0 else None

    def estimate_actual_rate(self) -> Score:
        """Return the actual value per unit of exposure."""
        estimate = estimate_proportion if self.is_proportion else estimate_ratio
        return estimate(self.actual, self.exposure, self.group_codes)

    def estimate_actual_to_expected(self) -> Score:
        """Return the total actual value divided by the total expected value."""
        if self.is_proportion and not self.actual.any() and (expected_rate := self.expected_rate):
            return Score(0.0, 0.0, (self.estimate_actual_rate().high or 0) / expected_rate)
        return estimate_ratio(self.actual, self.expected, self.group_codes)


def estimate_ratio(numerator: Array, denominator: Array, group_codes: Array | None) -> Score:
    """Return the ratio of the sums of `numerator` and `denominator`, with its delta-method interval."""
    value, standard_error = _linearize_ratio(numerator, denominator, group_codes)
    if value is None:
        return _UNDEFINED
    is_nonnegative = value >= 0 and min(numerator.min(), denominator.min()) >= 0
    return Score.from_standard_error(value, standard_error, (0 if is_nonnegative else -np.inf, np.inf))


def estimate_proportion(numerator: Array, denominator: Array, group_codes: Array | None) -> Score:
    """Return a ratio of sums from 0 to 1, with Wilson's interval for the effective sample size."""
    value, standard_error = _linearize_ratio(numerator, denominator, group_codes)
    if value is None:
        return _UNDEFINED
    value = min(value, 1.0)
    if value * (1 - value) > 1e-12 and standard_error > 1e-12:
        size = value * (1 - value) / standard_error**2
    else:  # Kish's effective size, since the variance is not observed
        totals = denominator if group_codes is None else np.bincount(group_codes, denominator)
        size = 1 / float(((totals / totals.sum()) ** 2).sum())
    shrinkage = Z_SCORE_95**2 / size
    center = (value + shrinkage / 2) / (1 + shrinkage)
    margin = sqrt(shrinkage * (value * (1 - value) + shrinkage / 4)) / (1 + shrinkage)
    return Score(value, min(max(center - margin, 0.0), value), max(min(center + margin, 1.0), value))


def divide_proportions(numerator: Score, denominator: Score) -> Score:
    """Return the ratio of two independent proportions. Their margins add in quadrature on the log scale."""
    if numerator.value is None or not (denominator.value and denominator.low and denominator.high and numerator.high):
        return _UNDEFINED
    if not numerator.value or not numerator.low:
        return Score(0.0, 0.0, numerator.high / denominator.low)
    ratio = numerator.value / denominator.value
    lower_margin = hypot(log(numerator.value / numerator.low), log(denominator.high / denominator.value))
    upper_margin = hypot(log(numerator.high / numerator.value), log(denominator.value / denominator.low))
    return Score(ratio, ratio * exp(-lower_margin), ratio * exp(upper_margin))


def _linearize_ratio(numerator: Array, denominator: Array, group_codes: Array | None) -> tuple[float | None, float]:
    total = float(denominator.sum())
    if total == 0:
        return None, 0.0
    value = float(numerator.sum()) / total
    with np.errstate(over="ignore", invalid="ignore"):
        return value, compute_standard_error(numerator - value * denominator, group_codes) / abs(total)


def to_flat_record(row: Any) -> dict[str, Any]:
    """Return the JSON form of the dataclass `row`, in which a `Score` field x becomes x, x_low and x_high."""
    record: dict[str, Any] = {}
    for field in fields(row):
        name, value = field.name, getattr(row, field.name)
        if isinstance(value, Score):
            record |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
        elif isinstance(value, dict):
            record[name] = {key: score.to_dict() for key, score in value.items()}
        else:
            record[name] = value
    return record
