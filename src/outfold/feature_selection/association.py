"""The pairwise association of columns, from 0 to 1."""

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.feature_selection.encoding import BinnedFeature, encode_column

_MAX_VALUES = 4_000_000


class PairwiseAssociation:
    """The absolute Pearson correlation of numeric columns, and Cramér's V if either column is categorical."""

    def __init__(self, dataset: Dataset) -> None:
        dataset = dataset.sample_rows(int(np.clip(_MAX_VALUES // len(dataset.table.columns), 2000, 20_000)))
        features = [encode_column(dataset.table, name)[0] for name in dataset.table.columns]
        self._weights = dataset.weights / (dataset.weights.sum() or 1)
        self._is_categorical = [feature.is_categorical for feature in features]
        self._is_present = np.array([~np.isnan(feature.values) for feature in features], np.float32)
        self._has_missing = not self._is_present.all()
        self._normalized = np.array([self._normalize_column(feature.values) for feature in features], np.float32)
        self._bins = [
            BinnedFeature.from_feature(feature, 255 if feature.is_categorical else 12)
            for feature in (features if any(self._is_categorical) else [])
        ]

    def compute_for_column(self, column: int) -> Array:
        """Return the association of `column` with every column."""
        values, is_present = self._normalized[column], self._is_present[column]
        associations = np.abs(self._normalized @ values).astype(np.float64)
        if self._has_missing:  # each pair is normalized over the rows in which both are present
            squared_norms = np.einsum("ij,ij,j->i", self._normalized, self._normalized, is_present)
            associations /= np.sqrt(squared_norms * (self._is_present @ values**2) + 1e-30)
            associations[self._is_present @ is_present < min(20, len(values) / 2)] = 0
        for other in np.flatnonzero(np.logical_or(self._is_categorical, self._is_categorical[column])):
            associations[other] = self._compute_cramers_v(self._bins[column], self._bins[other])
        return np.minimum(associations.round(5), 1)

    def compute_unexplained_variance(self, columns: list[int]) -> Array:
        """Return, for each of `columns`, the fraction of its variance that a regression on the others leaves."""
        values = self._normalized[columns].astype(np.float64)
        return 1 / np.linalg.inv(values @ values.T + 0.02 * np.eye(len(columns))).diagonal()

    def _normalize_column(self, values: Array) -> Array:
        """Return `values` centered, times the square root of the weights, with a norm of 1 and 0 where missing."""
        is_present = ~np.isnan(values)
        scaled = np.where(is_present, values, 0).astype(np.float64)
        scaled /= np.abs(scaled).max() or 1
        scaled -= scaled[is_present.argmax()]  # so that a constant is exactly 0
        mean = self._weights @ (scaled * is_present) / (self._weights @ is_present or 1)
        centered = (scaled - mean) * is_present * np.sqrt(self._weights)
        return centered / (np.linalg.norm(centered) or 1)

    def _compute_cramers_v(self, first: BinnedFeature, second: BinnedFeature) -> float:
        """Return a bias-corrected V, normalized by the larger dimension so that only a relabeling reaches 1."""
        codes = first.codes.astype(np.intp) * second.bin_count + second.codes
        joint = np.bincount(codes, self._weights, first.bin_count * second.bin_count).reshape(first.bin_count, -1)
        row_totals, column_totals = joint.sum(axis=1), joint.sum(axis=0)
        degrees = np.count_nonzero(row_totals) - 1, np.count_nonzero(column_totals) - 1
        bias = degrees[0] * degrees[1] / len(codes)
        phi_squared = (joint**2 / (np.outer(row_totals, column_totals) + 1e-300)).sum() - 1
        return float(np.sqrt(max(phi_squared - bias, 0) / (max(degrees) - bias))) if min(degrees) > 0 else 0.0
