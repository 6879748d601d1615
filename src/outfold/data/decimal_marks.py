"""Selection of the decimal mark that disambiguates `1,250` and `1.250` at scoring time."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import polars as pl

from outfold.data.raw_table import RawTable, cast_to_string, has_string_dtype
from outfold.data.scalar_parsing import DECIMAL_COMMA_PATTERN, DECIMAL_POINT_PATTERN, detect_decimal_mark
from outfold.data.schema import Column

_SAMPLE_ROW_COUNT = 200
_THOUSANDS_MAGNITUDE = 2.5  # log10; a column that stays below it is not expected to have thousands separators


def choose_table_marks(
    raw_table: RawTable, columns: Sequence[Column], source_names: Mapping[str, str]
) -> dict[str, str | None]:
    """Map the name of each of `columns` to its decimal mark. `source_names` maps it to its name in `raw_table`."""

    @cache
    def detect_in_columns(names: tuple[str, ...]) -> str | None:
        return detect_table_mark(raw_table, [source_names[name] for name in names])

    def choose_mark(column: Column) -> str | None:
        series = raw_table.columns[source_names[column.name]]
        if (
            raw_table.is_decimal_mark_final
            or column.decimal_mark in (None, raw_table.decimal_mark)
            or not has_string_dtype(series)
        ):
            return raw_table.decimal_mark
        if mark := _detect_mark(column, columns, detect_in_columns):
            return mark
        # A semicolon-delimited file usually has decimal commas, even if the training file did not.
        is_small = bool(column.magnitudes) and column.magnitudes[-1] < _THOUSANDS_MAGNITUDE
        if raw_table.decimal_mark is None and is_small and series.cast(str).str.contains(",", literal=True).any():
            return ","
        return column.decimal_mark

    return {column.name: choose_mark(column) for column in columns}


def choose_row_mark(column: Column, columns: Sequence[Column], get_value: Callable[[str], object]) -> str | None:
    """Return the decimal mark for `column` in one row. `get_value` returns the row's value for a name in `columns`."""

    def detect_in_columns(names: tuple[str, ...]) -> str | None:
        return detect_decimal_mark([value for name in names if isinstance(value := get_value(name), str)])

    return _detect_mark(column, columns, detect_in_columns) or column.decimal_mark


def detect_table_mark(raw_table: RawTable, names: Sequence[str]) -> str | None:
    """Return the decimal mark of the columns `names`, in `raw_table` or in the leading rows of its source."""
    tables = [raw_table] if raw_table.leading_rows is None else [raw_table.leading_rows, raw_table]
    columns = [table.columns[name] for table in tables for name in names]
    return detect_table_decimal_mark(
        [series for series in columns if raw_table.is_untyped or has_string_dtype(series)], None
    )


def detect_table_decimal_mark(columns: Sequence[pl.Series], default: str | None) -> str | None:
    """Return the decimal mark of most unambiguous numbers in `columns`, or `default` if there are none.

    If `default` is None, so is the result where both marks are frequent.
    """
    string_columns = [cast_to_string(series) for series in columns]
    max_length = max(map(len, columns), default=0)
    for row_count in sorted({min(_SAMPLE_ROW_COUNT, max_length), max_length}) if columns else ():
        texts = pl.concat([series.slice(0, row_count) for series in string_columns], rechunk=False)
        if not len(texts := texts.filter(texts.str.contains("[.,]"))):
            continue
        comma_count, point_count = (
            texts.str.contains(pattern).sum() for pattern in (DECIMAL_COMMA_PATTERN, DECIMAL_POINT_PATTERN)
        )
        if default is None and 10 * min(comma_count, point_count) > max(comma_count, point_count):
            return None
        if comma_count or point_count:
            return "," if comma_count > point_count else "."
    return default


def _detect_mark(
    column: Column, columns: Sequence[Column], detect_in_columns: Callable[[tuple[str, ...]], str | None]
) -> str | None:
    """Detect the decimal mark in `column`, or else in the `columns` that shared its mark in training."""
    return detect_in_columns((column.name,)) or detect_in_columns(
        tuple(other.name for other in columns if other.decimal_mark == column.decimal_mark)
    )
