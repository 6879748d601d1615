"""Predictions with their targets, which every metric is a function of."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from outfold.data.table import Array, RowIndexer
from outfold.data.target import Task
from outfold.losses.registry import LossParameters
from outfold.metrics.estimates import (
    MetricEstimate,
    UndefinedMetricError,
    average_estimates,
    compute_concordance,
    compute_dense_rank,
    divide_estimates,
)

_RATE_TOLERANCE = 1e-12  # relative; far above the rounding error of multiplying and dividing by an exposure


@dataclass(frozen=True, eq=False)
class PredictionSet:
    """Predictions with their targets, weights and groups."""

    y_true: Array
    y_pred: Array  # numbers, or probabilities as rows x classes
    weight: Array
    predicted_classes: Array | None = None
    groups: Array | None = None
    exposure: Array | None = None  # with it, `y_true` and `y_pred` are still totals
    loss_parameters: LossParameters = field(default_factory=dict)  # of the metrics that a loss defines

    @property
    def task(self) -> Task:
        """The task that the shape of `y_pred` implies."""
        if self.y_pred.ndim == 1:
            return Task.REGRESSION
        return Task.BINARY if self.y_pred.shape[1] == 2 else Task.MULTICLASS

    def take(self, row_indices: RowIndexer) -> PredictionSet:
        """Return the rows at `row_indices`."""
        values = ((attribute.name, getattr(self, attribute.name)) for attribute in fields(self))
        arrays: dict[str, Any] = {name: value[row_indices] for name, value in values if isinstance(value, np.ndarray)}
        return replace(self, **arrays)

    @property
    def rates(self) -> PredictionSet:
        """These rows per unit of exposure and weighted by it, or unchanged if there is no exposure."""
        return self._rates or self

    @cached_property
    def _rates(self) -> PredictionSet | None:
        if self.exposure is None:
            return None
        predicted_rates = _merge_close_values(self.y_pred / self.exposure)
        return PredictionSet(
            self.y_true / self.exposure, predicted_rates, self.weight * self.exposure, groups=self.groups
        )

    @cached_property
    def group_codes(self) -> Array | None:
        """`groups` as consecutive integers from 0."""
        return None if self.groups is None else compute_dense_rank(self.groups)

    @cached_property
    def rankings(self) -> list[tuple[Array, Array]]:
        """The target and the dense rank of the prediction, for each one-against-the-rest problem."""
        if self.y_true.min() == self.y_true.max():
            raise UndefinedMetricError("all rows have the same target")
        if self.task is Task.REGRESSION:
            return [(self.y_true, compute_dense_rank(self.y_pred))]
        return [
            ((self.y_true == label).astype(float), compute_dense_rank(self.y_pred[:, label]))
            for label in self.averaged_classes
        ]

    @cached_property
    def gini(self) -> MetricEstimate:
        """The normalized Gini coefficient and its gradient, from which AUC also follows."""
        if self.exposure is not None:
            gini, gradient = self.rates.gini
            return gini, gradient * self.exposure

        def compute_normalized_gini(y: Array, rank: Array) -> MetricEstimate:
            best = compute_dense_rank(y) if self.task is Task.REGRESSION else y.astype(np.intp)
            actual, highest = (compute_concordance(y, ranks, self.weight) for ranks in (rank, best))
            return divide_estimates(actual, highest, "only one class counts")

        return average_estimates(compute_normalized_gini(*ranking) for ranking in self.rankings)

    @property
    def averaged_classes(self) -> Iterable[int]:
        """The classes that a per-class metric is averaged over."""
        return [1] if self.task is Task.BINARY else np.unique(self.y_true).astype(int).tolist()

    def compute_weighted_mean(self, values: Array) -> MetricEstimate:
        """Return the weighted mean of `values`, and its gradient."""
        total = self.weight.sum()
        value = float(self.weight @ values / total)
        return value, (values - value) / total


def _merge_close_values(values: Array) -> Array:
    """Give one value to all `values` that differ only by rounding error, so that they rank as ties."""
    distinct, indices = np.unique(values, return_inverse=True)
    is_first = np.append(True, np.diff(distinct) > _RATE_TOLERANCE * np.abs(distinct[1:]))[: len(distinct)]
    return distinct[is_first][is_first.cumsum() - 1][indices]
