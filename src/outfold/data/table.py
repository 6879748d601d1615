"""The typed, columnar table that all later stages use: NumPy arrays, parsed and factorized once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type RowIndexer = Array | slice

FLOAT32_MAX = float(np.finfo(np.float32).max)
_MATRIX_BLOCK_ROWS = 4096  # keeps the transposition in cache
BLOCK_ROWS = 65_536
_MAX_COMPARED_BYTES = 24  # per row; up to this, one comparison per distinct value is faster than `bincount`


class Kind(StrEnum):
    """The storage type of a column."""

    NUMBER = "number"  # an array of any numeric type: finite, or NaN for missing
    DATE = "date"  # float64 seconds since 1970 (UTC where the data has a zone), NaN for missing
    CATEGORY = "category"  # a CategoricalArray
    TEXT = "text"  # a CategoricalArray of free text


@dataclass(frozen=True, eq=False)
class CategoricalArray:
    """Dictionary-encoded strings. `categories` is sorted, and may include unused entries."""

    codes: Array  # signed integers; -1 is missing, and so indexes the extra last entry of a lookup table
    categories: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: RowIndexer) -> CategoricalArray:
        return CategoricalArray(self.codes[rows], self.categories)

    @cached_property
    def counts(self) -> Array:
        """The row count of each category."""
        return count_integers(self.codes, -1, len(self.categories) - 1)[1:]

    @property
    def missing_count(self) -> int:
        """The number of missing values."""
        return len(self.codes) - int(self.counts.sum())

    @classmethod
    def from_values(cls, texts: Sequence[str | None]) -> CategoricalArray:
        """Factorize `texts`, in which None is a missing value."""
        distinct: set[Any] = set(texts)
        categories = sorted(distinct - {None})
        code_by_category = dict(zip([None, *categories], range(-1, len(categories)), strict=True))
        return cls(np.fromiter(map(code_by_category.__getitem__, texts), np.int32, len(texts)), categories)

    def rename_categories(self, categories: Sequence[str | None]) -> CategoricalArray:
        """Replace the categories, then the missing value, by the entries of `categories`. Equal entries merge."""
        merged = CategoricalArray.from_values(categories)
        return CategoricalArray(gather_values(merged.codes, self.codes), merged.categories)

    def to_list(self) -> list[str | None]:
        """Return the values as strings, with None for missing values."""
        return np.array([*self.categories, None], object)[self.codes].tolist()


type ColumnValues = Array | CategoricalArray


def is_missing(values: ColumnValues) -> Array:
    """Return a mask of the missing entries of `values`."""
    return values.codes < 0 if isinstance(values, CategoricalArray) else np.isnan(values)


def map_blocks(function: Callable[[Array], Array], values: Array) -> Array:
    """Apply the elementwise `function` to `values` in blocks, whose temporary arrays stay in the CPU cache."""
    first_results = function(values[:BLOCK_ROWS])
    if len(values) <= BLOCK_ROWS:
        return first_results
    results = np.empty(len(values), first_results.dtype)
    results[:BLOCK_ROWS] = first_results
    for start in range(BLOCK_ROWS, len(values), BLOCK_ROWS):
        results[start : start + BLOCK_ROWS] = function(values[start : start + BLOCK_ROWS])
    return results


def gather_values(lookup_table: Array, codes: Array) -> Array:
    """Return `lookup_table[codes]`, without a widened copy of all `codes`."""
    return lookup_table.take(codes) if codes.dtype == np.intp else map_blocks(lookup_table.take, codes)


def count_integers(integers: Array, low: int, high: int) -> Array:
    """Return how often each number from `low` to `high` occurs in `integers`, which has no others."""
    if (high - low) * integers.itemsize <= _MAX_COMPARED_BYTES and len(integers) > BLOCK_ROWS:
        counts = [np.count_nonzero(integers == value) for value in range(low, high)]
        return np.array([*counts, len(integers) - sum(counts)])
    return np.bincount(np.subtract(integers, low, dtype=np.intp), minlength=high - low + 1)


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length. Arrays are shared between tables and never mutated."""

    columns: Mapping[str, ColumnValues]
    kinds: Mapping[str, Kind]
    row_count: int

    def __getitem__(self, name: str) -> ColumnValues:
        return self.columns[name]

    def get_names(self, *kinds: Kind) -> list[str]:
        """Return the names of the columns of `kinds`, or of all columns if `kinds` is empty."""
        return [name for name in self.columns if not kinds or self.kinds[name] in kinds]

    def numbers(self, name: str) -> Array:
        """Return the numeric column `name` as float64."""
        return np.asarray(self.columns[name], np.float64)

    def get_array(self, name: str) -> Array:
        """Return the numeric column `name` in its storage dtype."""
        return np.asarray(self.columns[name])

    def get_categorical(self, name: str) -> CategoricalArray:
        """Return the categorical or text column `name`."""
        values = self.columns[name]
        assert isinstance(values, CategoricalArray), name
        return values

    def take(self, rows: RowIndexer) -> Table:
        """Return the rows that `rows` selects: a slice or an index array."""
        row_count = len(range(self.row_count)[rows]) if isinstance(rows, slice) else len(rows)
        return Table({name: values[rows] for name, values in self.columns.items()}, self.kinds, row_count)

    def select(self, names: Iterable[str]) -> Table:
        """Return a table of the columns `names`, in that order."""
        columns = {name: self.columns[name] for name in names}
        return Table(columns, {name: self.kinds[name] for name in columns}, self.row_count)

    def to_matrix(self, names: Sequence[str]) -> Array:
        """Return the numeric columns `names` as a row-major float32 matrix, the input format of tree models."""
        matrix = np.empty((self.row_count, len(names)), np.float32)
        block = np.empty((len(names), min(self.row_count, _MATRIX_BLOCK_ROWS)), np.float32)
        columns = [np.asarray(self.columns[name]) for name in names]
        with np.errstate(over="ignore"):
            for start in range(0, self.row_count, _MATRIX_BLOCK_ROWS):
                size = min(_MATRIX_BLOCK_ROWS, self.row_count - start)
                for block_row, column in zip(block, columns, strict=True):
                    block_row[:size] = column[start : start + size]
                matrix[start : start + size] = np.clip(block, -FLOAT32_MAX, FLOAT32_MAX, out=block).T[:size]
        return matrix

    @classmethod
    def concat(cls, tables: Sequence[Table]) -> Table:
        """Concatenate the rows of `tables`, which must have the same columns."""
        columns = {name: _concat_values([table[name] for table in tables]) for name in tables[0].columns}
        return cls(columns, tables[0].kinds, sum(table.row_count for table in tables))


def _concat_values(parts: Sequence[Any]) -> ColumnValues:
    if not isinstance(parts[0], CategoricalArray):
        return np.concatenate(parts)
    categories = sorted({category for part in parts for category in part.categories})
    code_by_category = {category: code for code, category in enumerate(categories)}
    codes = [np.array([*map(code_by_category.get, part.categories), -1], np.int32).take(part.codes) for part in parts]
    return CategoricalArray(np.concatenate(codes), categories)
