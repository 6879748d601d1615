"""Reproducible random sampling of rows. Unlike a strided slice, it does not alias with periodic row order."""

import numpy as np

from outfold.data.table import Array, Table

_MIN_REPORT_ROWS, _MAX_REPORT_VALUES = 10_000, 3_000_000


def sample_row_indices(row_count: int, max_count: int, rng: np.random.Generator | None = None) -> Array:
    """Return at most `max_count` distinct indices below `row_count`, sorted. The default `rng` has a fixed seed."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort((rng or np.random.default_rng(0)).choice(row_count, max_count, replace=False, shuffle=False))


def sample_rows(values: Array, max_count: int) -> Array:
    """Return at most `max_count` random rows of `values` in their original order, without a copy if all are kept."""
    return values if len(values) <= max_count else values[sample_row_indices(len(values), max_count)]


def sample_table(table: Table, max_count: int) -> Table:
    """Return at most `max_count` random rows of `table` in their original order, without a copy if all are kept."""
    return table if table.row_count <= max_count else table.take(sample_row_indices(table.row_count, max_count))


def compute_report_sample_size(table: Table) -> int:
    """Return the most rows of `table`, or of its test table, that the report of a fit profiles."""
    return max(_MIN_REPORT_ROWS, _MAX_REPORT_VALUES // len(table.columns))
