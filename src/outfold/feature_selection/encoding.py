"""Numeric encodings of the input columns. None uses the target, so all folds share them without leakage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from outfold.data.distinct_values import factorize
from outfold.data.special_codes import extract_codes, find_codes
from outfold.data.table import Array, CategoricalArray, Kind, Table
from outfold.plan import ops
from outfold.plan.batch import apply_op
from outfold.stats.binning import assign_bins, compute_quantile_edges
from outfold.stats.sampling import sample_rows

_DATE_PARTS: tuple[ops.CalendarPartName, ...] = ("hour", "weekday", "month")
_TEXT_STATISTICS: tuple[ops.TextStatisticName, ...] = ("length", "words")
_MAX_ONE_HOT_CATEGORIES = 32  # the most frequent ones
_BINNING_SAMPLE_SIZE = 5000
_MAX_MAGNITUDE = 1e30  # sums of float32 values must stay finite


@dataclass(frozen=True, eq=False)
class EncodedFeature:
    """One feature of a column. A date has several: the timestamp, the hour, the weekday and the month."""

    values: Array  # NaN where missing; for a categorical feature, the category's rank by descending frequency
    is_categorical: bool = False
    is_cyclic: bool = False  # ordinal for a tree, and one-hot encoded for other learners


def encode_column(table: Table, name: str) -> list[EncodedFeature]:
    """Return the features of the column `name`, the primary one first."""
    values, kind = table[name], table.kinds[name]
    if isinstance(values, CategoricalArray):
        text_features = [
            EncodedFeature(np.asarray(apply_op(ops.TextStat("", "", statistic), values)))
            for statistic in (_TEXT_STATISTICS if kind is Kind.TEXT else ())
        ]
        return [EncodedFeature(_rank_by_frequency(values.codes), is_categorical=True), *text_features]
    code_features = []
    if len(find_codes(values)):
        code_features = [EncodedFeature(_rank_by_frequency(factorize(extract_codes(values))[0]), is_categorical=True)]
    if kind is not Kind.DATE or np.isnan(values).all():
        return [EncodedFeature(values), *code_features]
    parts = [np.asarray(apply_op(ops.DatePart("", "", part), values)) for part in _DATE_PARTS]
    return [
        EncodedFeature((values - np.nanmin(values)) / 86_400),
        *(EncodedFeature(part, is_cyclic=True) for part in parts if np.nanmin(part) < np.nanmax(part)),
        *code_features,
    ]


def _rank_by_frequency(codes: Array) -> Array:
    """Return each code's frequency rank. Missing is a category, and single-row categories share the last rank."""
    counts = np.bincount(codes + np.intp(1))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(ranks, np.count_nonzero(counts > 1)).astype(np.int32).take(codes + np.intp(1))


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """The features of each column, as a learner receives them. Numeric columns are not copied."""

    features_by_column: list[list[EncodedFeature]]

    @classmethod
    def from_table(cls, table: Table, *, one_hot: bool, allow_missing: bool) -> Self:
        """Encode `table`, with indicators for categories if `one_hot`, and imputed unless `allow_missing`."""
        return cls([list(_iter_learner_features(table, name, one_hot, allow_missing)) for name in table.columns])

    def get_source_indices(self, columns: Sequence[int]) -> Array:
        """Return, for each feature of `columns`, the index of its column in `columns`."""
        return np.repeat(np.arange(len(columns)), [len(self.features_by_column[column]) for column in columns])

    def get_categorical_mask(self, columns: Sequence[int]) -> Array:
        """Return whether each feature of `columns` is categorical."""
        return np.array([feature.is_categorical for feature in self._get_features(columns)], bool)

    def to_matrix(self, columns: Sequence[int], *row_index_sets: Array) -> Array:
        """Return a column-major float32 matrix with the features of `columns` once for each of `row_index_sets`."""
        features, row_count = self._get_features(columns), len(row_index_sets[0])
        blocks = np.empty((len(row_index_sets), len(features), row_count), np.float32)
        for block, row_indices in zip(blocks, row_index_sets, strict=True):
            for output, feature in zip(block, features, strict=True):
                output[:] = feature.values.take(row_indices)
        return blocks.reshape(len(row_index_sets) * len(features), row_count).T

    def to_standardized_matrix(self, columns: Sequence[int], row_indices: Array) -> Array:
        """Return the features of `columns` with a mean of 0 and a variance of 1, and 0 where missing."""
        matrix = self.to_matrix(columns, row_indices)
        means = np.nansum(matrix, axis=0, dtype=np.float64) / np.maximum((~np.isnan(matrix)).sum(axis=0), 1)
        centered = np.nan_to_num(matrix - means)
        return centered / np.maximum(centered.std(axis=0), 1e-300)

    def _get_features(self, columns: Sequence[int]) -> list[EncodedFeature]:
        return [feature for column in columns for feature in self.features_by_column[column]]


def _iter_learner_features(table: Table, name: str, one_hot: bool, allow_missing: bool) -> Iterator[EncodedFeature]:
    for feature in encode_column(table, name):
        values = feature.values
        if one_hot and (feature.is_categorical or feature.is_cyclic):
            ranks = values if feature.is_categorical else _rank_by_frequency(factorize(values)[0])
            category_count = np.clip(ranks.max(), 1, _MAX_ONE_HOT_CATEGORIES)
            yield from (EncodedFeature(ranks == rank) for rank in range(category_count))
        elif (is_missing := np.isnan(values)).all():
            yield EncodedFeature(np.zeros(len(values), np.uint8))
        else:
            if max(float(np.nanmax(values)), -float(np.nanmin(values))) > _MAX_MAGNITUDE:
                values = np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
            if allow_missing or not is_missing.any():
                yield EncodedFeature(values, feature.is_categorical)
            else:
                yield from map(EncodedFeature, (np.where(is_missing, np.nanmedian(values), values), is_missing))


@dataclass(frozen=True, eq=False)
class BinnedFeature:
    """The bin of each row."""

    codes: Array  # uint8
    bin_count: int

    @classmethod
    def from_feature(cls, feature: EncodedFeature, max_bins: int) -> Self:
        """Bin `feature` by its most frequent categories, or by quantiles with one more bin for missing values.

        A numeric feature with at most twice `max_bins` distinct values gets a bin for each.
        """
        values = feature.values
        if feature.is_categorical:
            return cls(np.minimum(values, max_bins - 1).astype(np.uint8), min(int(values.max()) + 1, max_bins))
        sample = sample_rows(values, _BINNING_SAMPLE_SIZE).astype(np.float64)
        edges = np.unique(sample[~np.isnan(sample)])
        if len(edges) > 2 * max_bins:
            edges = compute_quantile_edges(sample, max_bins, method="higher")
        codes = assign_bins(values, edges, side="left").astype(np.uint8)
        return cls(codes, int(codes.max()) + 1)
