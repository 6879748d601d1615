"""Rank-based measures of association between a column and a grouping of the rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outfold.data.table import Array, CategoricalArray, ColumnValues, Table
from outfold.stats.sampling import sample_row_indices

_MIN_SCREENING_ROWS, _MAX_SCREENING_ROWS, _MAX_SCREENING_VALUES = 2000, 10_000, 600_000
_MAX_PREDICTOR_BINS = 32


def to_numeric_array(values: ColumnValues) -> Array:
    """Return the codes of categorical `values`, or numeric `values` unchanged."""
    return values.codes if isinstance(values, CategoricalArray) else values


def is_integer_valued(numbers: Array) -> bool:
    """Return whether each of `numbers` is an integer or NaN."""
    return numbers.dtype.kind != "f" or np.array_equal(numbers, np.floor(numbers), equal_nan=True)


@dataclass(frozen=True, eq=False)
class RowGroups:
    """Rows grouped by value, in the order of the values. Missing values form one group."""

    codes: Array  # the group index of each row
    sizes: Array  # the row count of each group

    @classmethod
    def from_values(cls, values: ColumnValues) -> RowGroups:
        """Group the rows that are equal in `values`."""
        keys = to_numeric_array(values)
        if keys.dtype.kind in "bi" and len(keys) and int(keys.max()) - int(keys.min()) <= 4 * len(keys):
            offsets = keys.astype(np.intp) - int(keys.min())
            sizes = np.bincount(offsets)
            return cls(((sizes > 0).cumsum() - 1).take(offsets), sizes[sizes > 0])
        return cls(*np.unique(keys, return_inverse=True, return_counts=True)[1:])

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def sizes_by_row(self) -> Array:
        """The size of each row's group."""
        return self.sizes.take(self.codes)

    @property
    def collision_rate(self) -> float:
        """The smoothed probability that two random rows are in the same group."""
        return float(self.sizes @ (self.sizes - 1) + 1) / (len(self.codes) * (len(self.codes) - 1) + 1)

    def intersect(self, other: RowGroups) -> RowGroups:
        """Group the rows that share a group both here and in `other`."""
        return RowGroups.from_values(self.codes * len(other) + other.codes)

    def merge_into_bins(self, bin_count: int) -> RowGroups:
        """Merge adjacent groups into at most `bin_count` bins of similar size."""
        bins = RowGroups.from_values((self.sizes.cumsum() - self.sizes) * bin_count // len(self.codes))
        return RowGroups(bins.codes.take(self.codes), np.bincount(bins.codes, self.sizes).astype(np.intp))

    def compute_midranks(self) -> Array:
        """Return the rank of each row's value, averaged over ties."""
        return (self.sizes.cumsum() - self.sizes / 2).take(self.codes)

    def find_within_group_pairs(self) -> Array:
        """Return the indices of each row and the next row of its group, with the shape (2, pairs)."""
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(self))), kind="stable")
        return order[np.flatnonzero(np.diff(self.codes[order]) == 0) + np.arange(2)[:, None]]


@dataclass(frozen=True, eq=False)
class GroupedVariable:
    """A dependent variable. If it is ordered, ranks replace its values, so that measures are robust to outliers."""

    groups: RowGroups
    is_ordered: bool

    @cached_property
    def scores(self) -> Array:
        """The standardized midranks."""
        ranks = self.groups.compute_midranks()
        return (ranks - ranks.mean()) / (ranks.std() or 1)

    @cached_property
    def _gini_impurity(self) -> float:
        return float(1 - ((self.groups.sizes / len(self.groups.codes)) ** 2).sum())

    def compute_explained_variance(self, groups: RowGroups) -> float:
        """Return the fraction of the variance that `groups` explains, adjusted for its degrees of freedom."""
        row_count = len(groups.codes)
        if len(self.groups) < 2 or len(groups) >= row_count:
            return 0.0
        if self.is_ordered:
            residual = row_count - (np.bincount(groups.codes, self.scores) ** 2 / groups.sizes).sum()
        else:
            purities = groups.intersect(self.groups).sizes_by_row / groups.sizes_by_row
            residual = (row_count - purities.sum()) / self._gini_impurity
        return max(0.0, float(1 - residual / row_count * (row_count - 1) / (row_count - len(groups))))

    def compute_pair_agreement(self, pairs: Array) -> float:
        """Return 1 if the variable is equal within all `pairs` of row indices, and 0 if it differs as at random."""
        first, second = pairs
        if len(self.groups) < 2 or len(first) == 0:
            return 0.0
        if self.is_ordered:
            return float(1 - ((self.scores[first] - self.scores[second]) ** 2).mean() / 2)
        return float(1 - (self.groups.codes[first] != self.groups.codes[second]).mean() / self._gini_impurity)


def build_target_variable(y: Array, class_count: int) -> GroupedVariable:
    """Return the target `y` as a variable, which is ordered unless `class_count` exceeds 2."""
    return GroupedVariable(RowGroups.from_values(y.astype(np.intp) if class_count else y), is_ordered=class_count <= 2)


def bin_predictor(values: ColumnValues, groups: RowGroups) -> RowGroups:
    """Return `groups`, merged into quantile bins and a bin for NaN if `values` has many distinct numbers."""
    if isinstance(values, CategoricalArray) or len(groups) <= _MAX_PREDICTOR_BINS:
        return groups
    bins = groups.merge_into_bins(int(np.clip(len(values) // 10, 2, _MAX_PREDICTOR_BINS)))
    is_nan = np.isnan(values)
    return RowGroups.from_values(np.where(is_nan, len(bins), bins.codes)) if is_nan.any() else bins


class ScreeningSample:
    """A table and its target, with a sample of both. Checks screen on the sample and confirm on all rows."""

    def __init__(self, table: Table, y: Array | None, class_count: int) -> None:
        self.table, self.y, self.class_count = table, y, class_count
        size = np.clip(_MAX_SCREENING_VALUES // max(len(table.columns), 1), _MIN_SCREENING_ROWS, _MAX_SCREENING_ROWS)
        self.row_indices = sample_row_indices(table.row_count, int(size))
        self.sample = table.take(self.row_indices)

    @cached_property
    def groups(self) -> dict[str, RowGroups]:
        """The sampled rows, grouped by the values of each column."""
        return {name: RowGroups.from_values(values) for name, values in self.sample.columns.items()}

    @cached_property
    def target(self) -> GroupedVariable:
        """The target of the sampled rows."""
        assert self.y is not None
        return build_target_variable(self.y[self.row_indices], self.class_count)

    def select(self, names: Sequence[str]) -> ScreeningSample:
        """Return the same rows with only the columns in `names`."""
        selected = copy(self)
        selected.table, selected.sample = self.table.select(names), self.sample.select(names)
        selected.groups = {name: self.groups[name] for name in names}
        return selected

    def is_categorical(self, name: str) -> bool:
        """Return whether column `name` is stored as codes."""
        return isinstance(self.sample[name], CategoricalArray)

    def get_variable(self, name: str) -> GroupedVariable:
        """Return the sample of column `name` as a dependent variable."""
        return GroupedVariable(self.groups[name], is_ordered=not self.is_categorical(name))

    def compute_explained_variance(self, name: str) -> float:
        """Return the fraction of the target's variance that column `name` alone explains."""
        return self.target.compute_explained_variance(bin_predictor(self.sample[name], self.groups[name]))
