"""Aggregated tables, whose frequency weights count the cases that have each row's inputs and target.

Holding out such a row removes one outcome for its inputs while the other outcomes stay in training, which biases every
score. Folds must split the cases instead.
"""

from dataclasses import replace

import numpy as np

from outfold.audit.duplicates import group_equal_rows
from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.stats.association import RowGroups, is_integer_valued

_MAX_EXPANDED_ROWS = 100_000  # above this, each expanded row represents several cases
_MAX_TARGET_VALUES = 20


def expand_frequency_weights(dataset: Dataset) -> tuple[Dataset, Array | None]:
    """Return `dataset` with one row per case and each row's source index, or `dataset` and None if not aggregated."""
    if not _is_aggregated(dataset):
        return dataset, None
    cases_per_row = max(dataset.weights.sum() / max(_MAX_EXPANDED_ROWS, 2 * dataset.row_count), 1)
    repeat_counts = np.maximum(np.ceil(dataset.weights / cases_per_row), 1).astype(np.intp)
    source_indices = np.repeat(np.arange(dataset.row_count), repeat_counts)
    weight = (dataset.weights / repeat_counts)[source_indices]
    return replace(dataset.take(source_indices), weight=weight), source_indices


def _is_aggregated(dataset: Dataset) -> bool:
    """Return whether the weights are counts, and most cases have the same inputs as a row with another target."""
    weight = dataset.weight
    if weight is None or dataset.groups is not None or not is_integer_valued(weight) or weight.max() <= 1:
        return False
    target_groups = RowGroups.from_values(dataset.target)
    if not dataset.class_count and len(target_groups) > _MAX_TARGET_VALUES:
        return False  # cases do not share a continuous target, so the weights are not counts
    input_groups = group_equal_rows(dataset.table)
    return bool(
        input_groups is not None
        and len(input_groups.intersect(target_groups)) >= 0.99 * dataset.row_count
        and weight[input_groups.sizes_by_row > 1].sum() >= 0.5 * weight.sum()
    )
