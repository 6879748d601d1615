"""From the options `folds` and `fold_column` to each row's role in each fold."""

from typing import Any

import numpy as np
import polars as pl

from outfold.data.distinct_values import factorize
from outfold.data.raw_table import RawTable
from outfold.data.table import Array, Table
from outfold.exceptions import OptionError
from outfold.io.dataframes import is_pandas
from outfold.model_selection.custom_folds import (
    convert_column_to_roles,
    convert_pairs_to_roles,
    is_splitter,
    run_splitter,
)
from outfold.workflow.options import ProblemOptions


def resolve_fold_roles(
    options: ProblemOptions, data: object, raw_table: RawTable, table: Table, y: Array, sample_mask: Array | None
) -> Array | None:
    """Return the fold roles of all rows of `raw_table`, usable or not, or None if the folds are not custom.

    `table` and `y` are the typed form of `raw_table`, which holds the rows of `data` that `sample_mask` marks, or all.
    """
    if options.fold_column is not None:
        if not isinstance(options.folds, int) or options.folds != ProblemOptions.folds:
            raise OptionError("Pass `folds=` or `fold_column=`, not both.")
        name = raw_table.resolve_column_name(options.fold_column)
        if name == raw_table.find_column_name(str(options.target)):
            raise OptionError(f"`fold_column=` cannot be the target {name!r}.")
        return convert_column_to_roles(table[name], name)
    if isinstance(options.folds, int):
        return None
    if not is_splitter(options.folds):
        if sample_mask is None:
            return convert_pairs_to_roles(options.folds, raw_table.row_count)
        return convert_pairs_to_roles(options.folds, len(sample_mask))[sample_mask]
    X = data
    if sample_mask is not None or not (is_pandas(data) or isinstance(data, pl.DataFrame)):
        X = pl.DataFrame([raw_table.get_verbatim_column(name) for name in raw_table.columns])
    y = np.where(np.isnan(y), y[np.isnan(y).argmin()], y)  # stratifiers reject NaN; these rows are excluded later
    groups = None if options.group is None else _get_group_labels(raw_table, table, options.group)
    return convert_pairs_to_roles(run_splitter(options.folds, X, y, groups), raw_table.row_count)


def _get_group_labels(raw_table: RawTable, table: Table, requested_name: str) -> Any:
    """Return the user's own values of the group column, so that a splitter gives the same folds as in their code."""
    name = raw_table.resolve_column_name(requested_name)
    codes, keys = factorize(table[name])
    if (codes < 0).any():  # a missing key is its own group
        return np.where(codes < 0, len(keys) + np.arange(len(codes)), codes)
    _, first_rows, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return raw_table.get_verbatim_column(name).gather(first_rows[inverse]).to_numpy()  # one form of each key
