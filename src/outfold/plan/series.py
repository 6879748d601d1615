"""The Polars backend, which evaluates simple ops on a Polars input without copying it into NumPy.

It has only the ops whose results are bit-identical to those of the batch backend.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from math import inf, isfinite, nan, prod

import numpy as np
import polars as pl

from outfold.data.column_parsing import convert_numeric_dtype
from outfold.data.factorization import factorize_series
from outfold.data.table import ColumnValues
from outfold.plan import ops
from outfold.plan.kernels import TEXT_BLOCK_SIZE, count_in_joined_texts

_OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
_FALSE, _TRUE = pl.Series([0], dtype=pl.Int8), pl.Series([1], dtype=pl.Int8)
_MIN_ROWS_FOR_QUERY = 50_000  # below this, the overhead of a method that Polars runs as a query exceeds its gain
_DISTINCT_SAMPLE_SIZE = 4096
_MIN_DISTINCT_FRACTION = 0.75  # below this, factorizing and processing each category once is faster


class SeriesColumn:
    """A lazy column held as the Polars series `source`, of numbers or strings. Calling it converts it to NumPy."""

    def __init__(self, source: pl.Series, is_finite: bool = False) -> None:
        self.source, self.dtype = source, type(source.dtype)
        if is_finite or self.dtype is not pl.Float64:
            self.is_finite = True

    def __call__(self) -> ColumnValues:
        return self._values

    @cached_property
    def is_finite(self) -> bool:
        """Whether `source` is known to have no NaN or infinity. A sum is much faster than `Series.is_finite`."""
        return isfinite(self.source.sum()) if self.source.has_nulls() else self.limits is not None

    @cached_property
    def series(self) -> pl.Series:
        """`source` with null for every missing value."""
        return self.source if self.is_finite else pl.Series(np.asarray(self._values), nan_to_null=True)

    @cached_property
    def limits(self) -> tuple[float, float] | None:
        """The minimum and maximum of `source`, or None if it is empty or any value is missing."""
        if self.source.has_nulls() or not len(values := self.source.to_numpy()):
            return None
        low, high = float(values.min()), float(values.max())
        return (low, high) if isfinite(low) and isfinite(high) else None

    @property
    def magnitude(self) -> float:
        """An upper bound of the absolute values of `source`, which is infinite if any value is missing."""
        return max(map(abs, self.limits or [inf]))

    @cached_property
    def is_mostly_distinct(self) -> bool:
        """Whether few of the leading values repeat."""
        sample = self.source.slice(0, _DISTINCT_SAMPLE_SIZE)
        return sample.n_unique() > _MIN_DISTINCT_FRACTION * len(sample)

    @cached_property
    def _values(self) -> ColumnValues:
        if self.dtype is pl.String:
            return factorize_series(self.source)
        if self.is_finite:
            return fill_nulls(self.source, nan).to_numpy()
        return np.asarray(convert_numeric_dtype(self.source))


def find_series_kernel(op: ops.Op, *arguments: object) -> Callable[[], SeriesColumn] | None:
    """Return a function that evaluates `op` on `arguments` in Polars, or None if the batch backend must."""
    columns = [column for column in arguments if isinstance(column, SeriesColumn)]
    # Polars takes a series of length 1 for a scalar, and divides by multiplying with its reciprocal.
    if len(columns) < len(arguments) or len(columns[0].source) < 2:
        return None
    first = columns[0]
    if isinstance(op, ops.TextStat) and first.dtype is pl.String and first.is_mostly_distinct:
        return lambda: SeriesColumn(_compute_text_statistic(first.series, op.statistic), is_finite=True)
    if any(column.dtype is not pl.Float64 for column in columns):
        return None
    match op:
        case ops.Fill():
            return lambda: SeriesColumn(fill_nulls(first.series, float(op.value)), isfinite(float(op.value)))
        case ops.Flag(value=None):
            return lambda: SeriesColumn(_FALSE.zip_with(_is_present(first.series), _TRUE))
        case ops.Affine():
            return lambda: _apply_affine(op, first)
        case ops.Combine(operator=name) if name in _OPERATORS:
            return lambda: _apply_combine(op, columns)
        case ops.Unary(function="sqrt") if len(first.source) >= _MIN_ROWS_FOR_QUERY:
            # The root of NaN or an infinity is not finite, so the check of the result also covers the source.
            return lambda: _remove_non_finite(first.source.sqrt())
    return None


def fill_nulls(series: pl.Series, value: float) -> pl.Series:
    """Return the Float64 `series` with `value` for each null, without the query overhead of `fill_null`."""
    return series.zip_with(_is_present(series), pl.Series([value])) if series.has_nulls() else series


def _is_present(series: pl.Series) -> pl.Series:
    """Return a mask that is true where `series` has a value, and false or null elsewhere."""
    return series.is_not_null() if len(series) >= _MIN_ROWS_FOR_QUERY else series == series


def _evaluate_checked(
    function: Callable[..., pl.Series], columns: Sequence[SeriesColumn], bound: float = inf
) -> SeriesColumn:
    """Return `function` of the series of `columns`, with null for each non-finite result.

    If `bound`, an upper bound of the absolute results, is finite, then neither they nor `columns` need a scan.
    """
    if isfinite(bound):
        return SeriesColumn(function(*(column.source for column in columns)), is_finite=True)
    return _remove_non_finite(function(*(column.series for column in columns)))


def _apply_combine(op: ops.Combine, columns: Sequence[SeriesColumn]) -> SeriesColumn:
    magnitudes = (column.magnitude for column in columns)
    bound = inf if op.operator == "divide" else prod(magnitudes) if op.operator == "multiply" else sum(magnitudes)
    return _evaluate_checked(lambda *operands: reduce(_OPERATORS[op.operator], operands), columns, bound)


def _apply_affine(op: ops.Affine, column: SeriesColumn) -> SeriesColumn:
    def compute_affine(series: pl.Series) -> pl.Series:
        result = (series - float(op.center)) * float(op.scale)
        return result + float(op.shift) if op.shift else result

    bound = (column.magnitude + abs(op.center)) * abs(op.scale) + abs(op.shift)
    return _evaluate_checked(compute_affine, [column], bound)


def _remove_non_finite(result: pl.Series) -> SeriesColumn:
    """Return `result` with null for each non-finite value. Scanning it at once finds it in the CPU cache."""
    return SeriesColumn(result if isfinite(result.sum()) else SeriesColumn(result).series, is_finite=True)


def _compute_text_statistic(texts: pl.Series, statistic: ops.TextStatisticName) -> pl.Series:
    lengths = texts.str.len_chars()
    if statistic == "length":
        return lengths.cast(pl.Float64)
    filled, counts = texts.fill_null(""), lengths.to_numpy() * 0.0  # NaN for a missing text
    filled_lengths = lengths.fill_null(0).to_numpy()
    for start in range(0, len(texts), TEXT_BLOCK_SIZE):
        rows = slice(start, start + TEXT_BLOCK_SIZE)
        counts[rows] += count_in_joined_texts(filled[rows].str.join(" ").item(), filled_lengths[rows], statistic)
    return pl.Series(counts, nan_to_null=True)
