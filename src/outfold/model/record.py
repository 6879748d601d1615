"""Coercion of one record, passed as a mapping, to the training types without building a data frame."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np

from outfold.data.coercion import coerce_scalar
from outfold.data.decimal_marks import choose_row_mark
from outfold.data.scalar_parsing import group_by_normalized_text, has_ambiguous_mark, normalize_text
from outfold.data.schema import Column
from outfold.data.table import CategoricalArray, ColumnValues, Kind, Table
from outfold.exceptions import DataError, DataWarning, format_names
from outfold.plan.row import RowValue


class RecordReader:
    """Coerces records to the types of `columns`, and passes the identifiers `id_names` through."""

    def __init__(self, columns: Sequence[Column], id_names: Sequence[str]) -> None:
        self._columns, self._id_names = columns, id_names
        self._expected_keys = (*(column.name for column in columns), *id_names)
        self._missing_values = [nan if column.kind in (Kind.NUMBER, Kind.DATE) else None for column in columns]

    def read_record(self, row: Mapping[str, Any]) -> tuple[dict[str, RowValue], dict[str, Any]]:
        """Return the result of `coerce_record`, with a DataWarning for each value that did not occur in training."""
        values, ids = self.coerce_record(row)
        for name, is_missing in self.find_new_values(values):
            # The message omits the value, so Python's default filter shows it only once per column.
            problem = "a missing value" if is_missing else "a level"
            warnings.warn(f"{name!r} has {problem} that was not seen in training.", DataWarning, stacklevel=3)
        return values, ids

    def coerce_record(self, row: Mapping[str, Any]) -> tuple[dict[str, RowValue], dict[str, Any]]:
        """Return the coerced input values of `row`, and the identifiers that it contains."""
        if not hasattr(row, "keys"):
            raise DataError(f"predict_one takes a dict of one row's values, not a {type(row).__name__}.")
        keys, values = _match_keys(tuple(row.keys()), self._expected_keys), {}
        if missing_names := [column.name for column in self._columns if column.name not in keys]:
            raise DataError(
                f"The model needs {format_names(missing_names, 10)}, which the row lacks. "
                "Pass None for a missing value."
            )
        for column, missing_value in zip(self._columns, self._missing_values, strict=True):
            value, decimal_mark = row[keys[column.name]], None
            if column.decimal_mark and isinstance(value, str) and has_ambiguous_mark(value):
                decimal_mark = choose_row_mark(column, self._columns, lambda name: row[keys[name]])
            coerced = coerce_scalar(column, value, decimal_mark)
            values[column.name] = missing_value if coerced is None else coerced
        return values, {name: row[keys[name]] for name in self._id_names if name in keys}

    def find_new_values(self, values: Mapping[str, RowValue]) -> Iterator[tuple[str, bool]]:
        """Yield each column whose coerced value did not occur in training, and whether that value is missing."""
        for column in self._columns:
            value = values[column.name]
            if value is None or value != value:
                if column.is_complete:
                    yield column.name, True
            elif column.categories and not column.unlisted_fraction and value not in column.vocabulary.exact_matches:
                yield column.name, False


@lru_cache(maxsize=64)
def _match_keys(keys: tuple[Any, ...], names: tuple[str, ...]) -> dict[str, Any]:
    """Map each of `names` to itself in `keys`, or to the only unused key that differs in case, padding or form."""
    unused_keys = group_by_normalized_text(set(keys).difference(names))
    approximate_matches = {
        name: candidates[0] for name in names if len(candidates := unused_keys.get(normalize_text(name), [])) == 1
    }
    return approximate_matches | {name: name for name in set(keys).intersection(names)}


def build_single_row_table(columns: Sequence[Column], values: Mapping[str, RowValue]) -> Table:
    """Build a one-row table from the coerced `values` of `columns`."""
    return build_record_table(columns, [values])


def build_record_table(columns: Sequence[Column], records: Sequence[Mapping[str, RowValue]]) -> Table:
    """Build a table from `records`, which hold the coerced values of `columns`."""
    arrays: dict[str, ColumnValues] = {}
    for column in columns:
        values, is_numeric = [record[column.name] for record in records], column.kind in (Kind.NUMBER, Kind.DATE)
        arrays[column.name] = np.array(values, float) if is_numeric else CategoricalArray.from_values(values)
    return Table(arrays, {column.name: column.kind for column in columns}, len(records))
