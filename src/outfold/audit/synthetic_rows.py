"""Detection of synthetic test rows, whose values were sampled from other test rows."""

import numpy as np
import polars as pl

from outfold.audit.duplicates import hash_rows
from outfold.data.table import Array, Kind, Table, is_missing
from outfold.stats.association import RowGroups

_MIN_COLUMNS, _MIN_DISTINCT_VALUES = 10, 100


def compute_real_row_mask(test: Table) -> Array | None:
    """Return the mask of the rows of `test` with a value unique in its column, or None unless the rest is synthetic."""
    columns = [test.get_array(name) for name in test.get_names(Kind.NUMBER)]
    columns = [values for values in columns if len(RowGroups.from_values(values[:2000])) >= _MIN_DISTINCT_VALUES]
    if len(columns) < _MIN_COLUMNS:
        return None
    is_real = np.zeros(test.row_count, bool)
    expected_count = float(test.row_count)  # of real rows that have no unique value by chance
    for values in columns:
        is_unique = pl.Series(values, nan_to_null=True).is_unique().to_numpy()
        is_real |= is_unique
        expected_count *= 1 - is_unique.mean()
        if is_real.mean() > 0.99:
            return None
    candidates = np.flatnonzero(~is_real)
    # Duplicate rows and mostly missing rows have no unique value either, but are not synthetic.
    distinct_count = len(np.unique(hash_rows((values[candidates] for values in columns), len(candidates))))
    missing_fraction = np.mean([is_missing(values[candidates]).mean() for values in columns[:_MIN_COLUMNS]])
    is_significant = expected_count < min(0.01 * len(candidates), 1)
    return is_real if is_significant and distinct_count > 0.9 * len(candidates) and missing_fraction < 0.5 else None
