"""Conversion of a transformed table to a Polars, pandas, NumPy or sparse container."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

from outfold.data.distinct_values import factorize
from outfold.data.table import Array, CategoricalArray, Table
from outfold.exceptions import DataError
from outfold.io.writers import to_frame
from outfold.plan.batch import get_computed_outputs, normalize_output_dtypes
from outfold.plan.lazy import LazyFlag, get_lazy_values, get_series_column
from outfold.plan.plan import Plan


def to_polars(table: Table, plan: Plan, inputs: Mapping[str, Any]) -> pl.DataFrame:
    """Return the outputs of `plan` in `table` as a Polars frame. Unchanged columns are passed through from `inputs`."""
    names = get_computed_outputs(plan)
    columns = {name: column.series for name in names if (column := get_series_column(table, name))}
    if array_names := [name for name in names if name not in columns]:
        arrays = normalize_output_dtypes(plan, table.select(array_names))
        columns.update(zip(arrays.columns, to_frame(arrays).get_columns(), strict=True))
    return pl.DataFrame([_to_series(name, columns[name] if name in columns else inputs[name]) for name in plan.outputs])


def _to_series(name: str, values: Any) -> pl.Series:
    return values.alias(name) if isinstance(values, pl.Series) else pl.Series(name, values, nan_to_null=True)


def to_pandas(table: Table, plan: Plan, source: Any, source_names: Sequence[str]) -> Any:
    """Return the outputs of `plan` in `table` as a pandas frame. Unchanged columns are passed through from `source`."""
    import pandas

    table, names = normalize_output_dtypes(plan, table), plan.outputs
    if len(table.columns) == len(names):
        return to_frame(table, like=source)
    passthrough_names = [name for name in names if name not in table.columns]
    passthrough = _select_columns(source.set_axis(source_names, axis=1), passthrough_names)
    if not table.columns:
        return passthrough
    return _select_columns(pandas.concat([passthrough, to_frame(table, like=source)], axis=1), names)


def _select_columns(frame: Any, names: Sequence[str]) -> Any:
    return frame if frame.columns.tolist() == list(names) else frame[list(names)]


def to_numpy(table: Table) -> Array:
    """Return `table` as a 2-D array: of float64, or of objects if it has a categorical column."""
    columns = list(table.columns.values())
    has_text = any(isinstance(values, CategoricalArray) for values in columns)
    array = np.empty((table.row_count, len(columns)), object if has_text else np.float64, order="F")
    for index, values in enumerate(columns):
        array[:, index] = values.to_list() if isinstance(values, CategoricalArray) else values
    return array


def to_csr_matrix(table: Table) -> csr_matrix:
    """Return `table`, which must be numeric, as a CSR matrix, without materializing its one-hot columns."""
    entries = list(_iter_sparse_entries(table))
    shape = table.row_count, len(entries)
    indices, data = np.empty(shape, np.int32), np.empty(shape)
    for position, entry in enumerate(entries):
        indices[:, position], data[:, position] = entry
    indptr = np.arange(table.row_count + 1) * len(entries)
    matrix = csr_matrix((data.ravel(), indices.ravel(), indptr), (table.row_count, len(table.columns)))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _iter_sparse_entries(table: Table) -> Iterator[tuple[Array | int, Array]]:
    """Yield (column indices, values) with one entry per row. The one-hot flags of a source column form one item."""
    flags_by_source: dict[int, dict[object, tuple[int, LazyFlag]]] = defaultdict(dict)
    for index, (name, lazy_values) in enumerate(get_lazy_values(table.columns).items()):
        if isinstance(lazy_values, LazyFlag) and lazy_values.op.value not in flags_by_source[id(lazy_values.source)]:
            flags_by_source[id(lazy_values.source)][lazy_values.op.value] = index, lazy_values
        elif isinstance(values := table[name], CategoricalArray):
            raise DataError(f"A sparse matrix holds only numbers, and column {name!r} is text. Encode or drop it.")
        else:
            yield index, values
    for flags in flags_by_source.values():
        codes, keys = factorize(next(iter(flags.values()))[1].source)
        indices = np.array([flags[key][0] if key in flags else -1 for key in (*keys, None)], np.int32).take(codes)
        yield np.maximum(indices, 0), indices >= 0
