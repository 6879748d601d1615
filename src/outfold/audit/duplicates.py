"""Detection of duplicate rows and duplicate columns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from hashlib import blake2b

import numpy as np

from outfold.data.table import BLOCK_ROWS, Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.stats.association import RowGroups, ScreeningSample, build_target_variable, to_numeric_array
from outfold.stats.sampling import sample_table

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FILTER_BITS = 22  # the length of the hash prefix that indexes the bitmap of repeated hashes
_MAX_COLLISION_RATE = 0.04  # rows that are equal more often just fill a small grid of categories


def hash_rows(columns: Iterable[ColumnValues], row_count: int) -> Array:
    """Return a 64-bit hash of each of the `row_count` rows of `columns`."""
    hashes = np.zeros(row_count, np.uint64)
    for values in columns:
        for start in range(0, row_count, BLOCK_ROWS):
            block = hashes[start : start + BLOCK_ROWS]
            block ^= _to_canonical_bits(values[start : start + BLOCK_ROWS])
            block ^= block >> 32
            block *= _HASH_MULTIPLIER
            block ^= block >> 29
    return hashes


def group_equal_rows(table: Table) -> RowGroups | None:
    """Group the equal rows of `table`, or return None if all rows are distinct."""
    sample = sample_table(table, 300)
    collision_rates = {name: RowGroups.from_values(values).collision_rate for name, values in sample.columns.items()}
    names = sorted(collision_rates, key=collision_rates.__getitem__)
    # The highest-cardinality columns separate almost all rows, so the others are read only for the remaining rows.
    prefix_length = 1 + int((np.cumprod(sorted(collision_rates.values())) * table.row_count > 0.01).sum())
    hashes = hash_rows((table[name] for name in names[:prefix_length]), table.row_count)
    sorted_hashes = np.sort(hashes)
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not names or len(repeated_hashes) == 0:
        return None
    bitmap = np.zeros(1 << _FILTER_BITS, bool)
    bitmap[repeated_hashes >> (64 - _FILTER_BITS)] = True
    candidates = np.flatnonzero(bitmap.take(hashes >> (64 - _FILTER_BITS)))
    suffix_hashes = hash_rows((table[name][candidates] for name in names[prefix_length:]), len(candidates))
    _, first_indices, codes = np.unique(hashes[candidates] + suffix_hashes, return_index=True, return_inverse=True)
    if len(first_indices) == len(candidates):
        return None
    representatives = np.arange(table.row_count)
    representatives[candidates] = candidates[first_indices][codes]
    return RowGroups.from_values(representatives)


def find_duplicate_rows(screen: ScreeningSample, names: Sequence[str]) -> RowGroups | None:
    """Group the rows that are equal in the columns `names`, or return None if chance explains their equality."""
    if (groups := group_equal_rows(screen.table.select(names))) is None:
        return None
    # Under any random sampling, the number of groups of one size is bounded by those of the adjacent sizes.
    counts = np.bincount(groups.sizes, minlength=12)[1:12]
    upper_bounds = counts + 3 * np.sqrt(counts) + 3
    has_spike = (counts[1:-1] > 1.5 * np.sqrt(upper_bounds[:-2] * upper_bounds[2:]) + 10).any()
    expected_rate = np.prod([screen.groups[name].collision_rate for name in names])
    if not (has_spike or 100 * expected_rate < groups.collision_rate < _MAX_COLLISION_RATE):
        return None
    if screen.y is None:
        return groups
    # Correlated columns also make equal rows frequent, but such rows need not have the same target.
    row_indices = np.flatnonzero(groups.sizes_by_row > 1)
    pairs = row_indices[RowGroups.from_values(groups.codes[row_indices]).find_within_group_pairs()]
    return groups if build_target_variable(screen.y, screen.class_count).compute_pair_agreement(pairs) > 0.5 else None


def find_duplicate_columns(screen: ScreeningSample, names: Sequence[str]) -> list[list[str]]:
    """Return the sets of columns in `names` that have equal numbers, or equal categories up to relabelling."""

    def summarize_sizes(name: str) -> tuple[int, int]:
        sizes = screen.groups[name].sizes
        return len(sizes), int(sizes @ sizes)

    def hash_column(table: Table, name: str) -> bytes:
        # Up to relabelling, any two columns of almost unique categories would match.
        ignore_labels = table.kinds[name] is Kind.CATEGORY and 5 * len(screen.groups[name]) <= screen.sample.row_count
        return blake2b(_serialize_column(table, name, ignore_labels)).digest()

    name_sets = [list(names)]
    for compute_key in (summarize_sizes, partial(hash_column, screen.sample), partial(hash_column, screen.table)):
        name_sets = [subset for name_set in name_sets for subset in _group_by_shared_key(name_set, compute_key)]
    return name_sets


def _group_by_shared_key(names: Iterable[str], compute_key: Callable[[str], Hashable]) -> list[list[str]]:
    """Return the sets of two or more `names` for which `compute_key` is equal."""
    names_by_key = defaultdict(list)
    for name in names:
        names_by_key[compute_key(name)].append(name)
    return [name_set for name_set in names_by_key.values() if len(name_set) > 1]


def _serialize_column(table: Table, name: str, ignore_labels: bool) -> bytes:
    values = table[name]
    if not isinstance(values, CategoricalArray):
        return _to_canonical_bits(values).tobytes() + table.kinds[name].encode()
    if not ignore_labels:
        return values.codes.tobytes() + repr(list(values.categories)).encode()
    first_row_indices = np.full(len(values.categories) + 1, table.row_count)
    first_row_indices[values.codes[::-1]] = np.arange(table.row_count)[::-1]
    return first_row_indices.take(values.codes).tobytes()


def _to_canonical_bits(values: ColumnValues) -> Array:
    """Return the float64 bit patterns of `values`, with a single pattern for zero and one for NaN."""
    numbers = np.add(to_numeric_array(values), 0.0, dtype=np.float64)
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)
