"""A table as read from its source, before type inference."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import polars as pl

from outfold.data.scalar_parsing import format_scalar, group_by_normalized_text, normalize_text
from outfold.data.table import RowIndexer
from outfold.exceptions import DataError, build_unknown_name_error

_WIDE_INTEGER_DTYPES = (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128)


@dataclass(frozen=True, eq=False)
class RawTable:
    """Named Polars series, each either verbatim text or a losslessly typed column."""

    columns: dict[str, pl.Series]
    decimal_mark: str | None = "."  # None if the file's decimal mark is ambiguous
    name: str = "the table"
    day_first: bool | None = None  # the `date_order` that the user passed for this file
    skipped_rows: tuple[str, ...] = ()  # rows of the file that are not data, such as totals
    is_untyped: bool = False  # whether the source format has no column types, as in CSV
    is_decimal_mark_final: bool = False  # whether the user passed `decimal_mark`, which disables detection
    leading_rows: RawTable | None = None  # in a later batch, the first rows of the source, for format detection
    index_names: tuple[str, ...] = ()  # the columns that are levels of a pandas index
    missing_codes: dict[str, tuple[float, ...]] = field(default_factory=dict)  # that the file declares, as SPSS does

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(next(iter(self.columns.values()), ()))

    def check_not_empty(self) -> None:
        """Raise `DataError` if the table has no rows."""
        if self.row_count == 0:
            raise DataError(f"There are no rows of data in {self.name}: it is empty.")

    def take(self, rows: RowIndexer) -> RawTable:
        """Return the rows that `rows` selects: a slice, an index array or a boolean mask."""
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = rows.nonzero()[0]
        return replace(self, columns={name: series[rows] for name, series in self.columns.items()})

    def head(self, row_count: int) -> RawTable:
        """Return the first `row_count` rows."""
        return self.take(slice(row_count))

    @classmethod
    def concat(cls, tables: Sequence[RawTable]) -> RawTable:
        """Concatenate the rows of `tables`, which must have the same columns."""
        if len(tables) == 1:
            return tables[0]
        columns = {
            name: concat_series([table.columns[table.resolve_column_name(name)] for table in tables])
            for name in tables[0].columns
        }
        skipped_rows = tuple(row for table in tables for row in table.skipped_rows)
        return replace(tables[0], columns=columns, decimal_mark=tables[-1].decimal_mark, skipped_rows=skipped_rows)

    def find_column_name(self, name: str) -> str | None:
        """Return the column `name`, or else the only one that differs from it in case, padding or Unicode form."""
        name = str(name)  # a pandas frame's names may be numbers
        if name in self.columns:
            return name
        matches = self._normalized_names.get(normalize_text(name), [])
        return matches[0] if len(matches) == 1 else None

    def resolve_column_name(self, name: str) -> str:
        """Return `find_column_name(name)`, or raise `OptionError` if there is no match."""
        if (column_name := self.find_column_name(name)) is None:
            raise build_unknown_name_error("column", name, self.columns)
        return column_name

    def mask_missing_codes(self, name: str, kept_codes: Collection[float] = ()) -> pl.Series:
        """Return the column `name` with nulls for its `missing_codes`, except for `kept_codes`."""
        codes = [code for code in self.missing_codes.get(name, ()) if code not in kept_codes]
        return self.columns[name].replace(codes, None) if codes else self.columns[name]

    def get_verbatim_column(self, name: str) -> pl.Series:
        """Return the column `name` for lossless output. Plain integers from a text file are cast to Int64."""
        series = self.columns[self.resolve_column_name(name)]
        if not self.is_untyped:
            return series.alias(name)
        if series.dtype.is_integer() and not has_long_integers(series):
            return series.cast(pl.Int64).alias(name)
        texts = cast_to_string(series)
        is_integer = texts.str.contains(r"^(?:0|-?[1-9][0-9]{0,14})$").all()
        return (series.cast(pl.Int64) if is_integer else texts).alias(name)

    @cached_property
    def _normalized_names(self) -> dict[str, list[str]]:
        return group_by_normalized_text(self.columns)


def has_string_dtype(series: pl.Series) -> bool:
    """Return whether `series` has a string, categorical or enum dtype."""
    return isinstance(series.dtype, pl.String | pl.Categorical | pl.Enum)


def has_long_integers(series: pl.Series) -> bool:
    """Return whether `series` has integers of more than the 15 digits that a float or a spreadsheet preserves."""
    return series.dtype in _WIDE_INTEGER_DTYPES and any(
        isinstance(bound, int) and abs(bound) >= 10**15 for bound in (series.min(), series.max())
    )


def cast_to_string(series: pl.Series) -> pl.Series:
    """Cast `series` to strings, in the format of `format_scalar`."""
    if series.dtype == pl.String:
        return series
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String)
    if (
        has_string_dtype(series)
        or series.dtype.is_numeric()
        or isinstance(series.dtype, pl.Boolean | pl.Date | pl.Null)
    ):
        return series.cast(pl.String)
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_unit != "ns":  # Python's years are 1 to 9999
        limits = pl.Series([datetime(1, 1, 2), datetime(9999, 12, 31)]).cast(series.dtype).to_physical()
        series = series.to_physical().clip(limits[0], limits[1]).cast(series.dtype)
    return pl.Series(series.name, [format_scalar(value) for value in series.to_list()], pl.String)


def concat_series(parts: list[pl.Series]) -> pl.Series:
    """Concatenate `parts` in a common dtype, which is String unless they agree or are all signed integers."""
    dtypes = {part.dtype for part in parts if part.null_count() < len(part)} or {parts[0].dtype}
    if len(dtypes) == 1:
        common_dtype = dtypes.pop()
    elif all(dtype.is_signed_integer() for dtype in dtypes):
        common_dtype = next(dtype() for dtype in (pl.Int128, pl.Int64, pl.Int32, pl.Int16) if dtype in dtypes)
    else:
        return pl.concat([cast_to_string(part) for part in parts], rechunk=False)
    return pl.concat([part.cast(common_dtype) for part in parts], rechunk=False)
