"""Missing and distinct counts over all rows of a table, accumulated batch by batch."""

from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np

from outfold.audit.duplicates import hash_rows
from outfold.data.table import Array, CategoricalArray, ColumnValues, Table
from outfold.parallel.threads import map_columns
from outfold.stats.value_counts import ValueCounts

_MAX_HASHES = 4_000_000  # for all columns together


@dataclass(frozen=True)
class ColumnCounts:
    """The counts of one column. The field names are those of `ColumnProfile`."""

    missing: int
    distinct: int
    is_distinct_estimated: bool = False


@dataclass(frozen=True)
class TableCounts:
    """The counts of a whole table."""

    row_count: int
    columns: dict[str, ColumnCounts]

    @classmethod
    def from_table(cls, table: Table) -> TableCounts:
        """Return the exact counts of `table`."""

        def count_column(name: str) -> tuple[str, ColumnCounts]:
            value_counts = ValueCounts.from_values(table[name])
            return name, ColumnCounts(value_counts.missing_count, len(value_counts.keys))

        return cls(table.row_count, dict(map_columns(count_column, table.columns, table.row_count)))


@dataclass(frozen=True, eq=False)
class DistinctCountSketch:
    """A k-minimum-values sketch of each column, which can be added to another in bounded memory.

    A distinct count is exact while all hashes fit. After that, it is estimated from the largest retained hash.
    """

    row_count: int = 0
    missing_counts: dict[str, int] = field(default_factory=dict)
    hashes: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def from_table(cls, table: Table) -> DistinctCountSketch:
        """Return the sketch of the batch `table`. Its hashes are sorted and truncated when it is added."""
        results = map_columns(lambda name: _hash_distinct_values(table[name]), table.columns, table.row_count)
        missing_counts, hashes = (dict(zip(table.columns, part, strict=True)) for part in zip(*results, strict=True))
        return cls(table.row_count, missing_counts, hashes)

    @property
    def _column_capacity(self) -> int:
        return _MAX_HASHES // len(self.hashes)

    def __add__(self, other: DistinctCountSketch) -> DistinctCountSketch:
        counts = {name: self.missing_counts.get(name, 0) + count for name, count in other.missing_counts.items()}
        hashes = {}
        for name, new_hashes in other.hashes.items():
            merged = np.sort(np.concatenate([self.hashes.get(name, new_hashes[:0]), new_hashes]))
            is_distinct = np.append(merged[1:] != merged[:-1], True)[: len(merged)]
            hashes[name] = merged[is_distinct][: other._column_capacity].copy()
        return DistinctCountSketch(self.row_count + other.row_count, counts, hashes)

    def estimate_counts(self) -> TableCounts:
        """Return the counts of all batches added so far."""
        return TableCounts(self.row_count, {name: self._estimate_column_counts(name) for name in self.hashes})

    def _estimate_column_counts(self, name: str) -> ColumnCounts:
        hashes, missing_count = self.hashes[name], self.missing_counts[name]
        if len(hashes) < self._column_capacity:
            return ColumnCounts(missing_count, len(hashes))
        estimate = round((len(hashes) - 1) * 2**64 / int(hashes[-1]))
        return ColumnCounts(missing_count, min(estimate, self.row_count - missing_count), is_distinct_estimated=True)


def _hash_distinct_values(values: ColumnValues) -> tuple[int, Array]:
    """Return the missing count of `values`, and a hash of each distinct value."""
    value_counts = ValueCounts.from_values(values)
    keys = value_counts.keys
    if not isinstance(values, CategoricalArray):  # the column of zeros adds a second mixing round
        return value_counts.missing_count, hash_rows([keys, np.zeros(len(keys))], len(keys))
    digests = (blake2b(values.categories[code].encode(errors="replace"), digest_size=8) for code in keys.tolist())
    return value_counts.missing_count, np.frombuffer(b"".join(digest.digest() for digest in digests), np.uint64)
