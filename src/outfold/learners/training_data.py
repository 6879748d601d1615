"""The data that a learner is fitted on."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link

# plain: numeric columns without generated features. derived: all numeric columns. arithmetic: plain, with the generated
# features that are not encodings. curves: numeric columns that are not target or ordinal encodings.
# effects: categorical columns, crosses included. levels: categorical columns without crosses.
type FeatureView = Literal["plain", "derived", "arithmetic", "curves", "effects", "levels"]


class TargetArrays(NamedTuple):
    """What the loss needs for each row, on the scale on which learners are fitted."""

    y: Array
    weight: Array  # with a mean of 1 over the training rows
    init_score: Array  # (rows, outputs): the raw predictions that the learner adds to


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Training rows, and the validation rows that a learner predicts at each stage.

    A learner minimizes `loss` of `y` at `init_score` plus its own prediction, weighted by `weight`. The intercept, any
    offset and the target's scale are already accounted for in those three arrays.
    """

    loss: BaseLoss
    dataset: Dataset
    views: Mapping[FeatureView, Sequence[str]]
    validation_table: Table
    monotone_constraints: Mapping[str, int] = field(default_factory=dict)  # 1 or -1, by feature
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def y(self) -> Array:
        """The training target."""
        return self.target_arrays.y

    @property
    def weight(self) -> Array:
        """The training weights."""
        return self.target_arrays.weight

    @property
    def init_score(self) -> Array:
        """The training rows' raw predictions before the learner adds to them."""
        return self.target_arrays.init_score

    @cached_property
    def target_arrays(self) -> TargetArrays:
        """`y`, `weight` and `init_score` together."""
        return self.build_target_arrays(self.dataset)

    @cached_property
    def target_scale(self) -> float:
        """The factor from a learner's predictions to raw predictions. It is 1 unless the target is standardized."""
        if not self._is_target_standardized:
            return 1.0
        y, offset = self.loss.transform_target(self.dataset), self.loss.compute_offset(self.dataset)
        return self.loss.estimate_target_scale(y - offset[:, 0] - self._baseline)

    def build_target_arrays(self, dataset: Dataset) -> TargetArrays:
        """Return the arrays of any `dataset`, on the scale of the training rows."""
        y, offset = self.loss.transform_target(dataset), self.loss.compute_offset(dataset)
        weight = self.loss.compute_weights(dataset) / self._mean_weight
        if self._is_target_standardized:
            return TargetArrays((y - offset[:, 0] - self._baseline) / self.target_scale, weight, np.zeros_like(offset))
        return TargetArrays(y, weight, offset + self._baseline)

    def shift_seed(self, shift: int) -> TrainingData:
        """Return these rows with another seed for the learner."""
        return replace(self, dataset=replace(self.dataset, seed=self.dataset.seed + 1009 * shift))

    def get_validation_matrix(self, names: Sequence[str]) -> Array:
        """Return the validation rows' features `names` as a float32 matrix."""
        return self.get_cached(("validation", tuple(names)), lambda: self.validation_table.to_matrix(names))

    def get_cached[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is shared under `key` by all learners of this data."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @property
    def _is_target_standardized(self) -> bool:
        return self.loss.link in (Link.IDENTITY, Link.LOG1P)

    @cached_property
    def _baseline(self) -> Array:
        return self.loss.fit_intercept_only(self.dataset)

    @cached_property
    def _mean_weight(self) -> float:
        return float(self.loss.compute_weights(self.dataset).mean())
