"""The distinct values of a column: finding them, counting them, and looking up their indices."""

from collections.abc import Callable, Sequence

import numpy as np

from outfold.data.table import Array, CategoricalArray, ColumnValues, count_integers, map_blocks

_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # mixes all input bits into the high bits


def count_distinct_numbers(numbers: Array) -> tuple[Array, Array]:
    """Return the sorted distinct `numbers` other than NaN, and how often each occurs."""
    if numbers.dtype.kind == "i" and numbers.itemsize <= 2 and len(numbers):
        low = int(numbers.min())
        counts = count_integers(numbers, low, int(numbers.max()))
        return np.flatnonzero(counts) + low, counts[counts > 0]
    sorted_numbers = np.sort(numbers)
    if numbers.dtype.kind == "f":
        sorted_numbers = sorted_numbers[: sorted_numbers.searchsorted(numbers.dtype.type(np.nan))]
    is_boundary = np.ones(len(sorted_numbers) + 1, bool)
    np.not_equal(sorted_numbers[1:], sorted_numbers[:-1], out=is_boundary[1:-1])
    boundaries = np.flatnonzero(is_boundary)
    return sorted_numbers.take(boundaries[:-1]), np.diff(boundaries)


def factorize(values: ColumnValues) -> tuple[Array, Sequence[str] | Array]:
    """Return the codes of `values` (-1 for missing) and the sorted keys that they index."""
    if isinstance(values, CategoricalArray):
        return values.codes, values.categories
    keys = find_frequent_values(values, 1)
    return find_key_indices(values, keys, absent=-1), keys


def find_frequent_values(numbers: Array, least: int) -> Array:
    """Return the distinct `numbers` that occur at least `least` times, in ascending order."""
    sorted_numbers = np.sort(numbers.astype(np.float32) if numbers.itemsize < 4 else numbers)  # wide types sort faster
    sorted_numbers = sorted_numbers.astype(np.float64) if sorted_numbers.dtype.kind != "f" else sorted_numbers
    starts = sorted_numbers[: max(len(sorted_numbers) - least + 1, 0)]
    is_key = starts == sorted_numbers[least - 1 :]
    is_key[1:] &= starts[1:] != starts[:-1]
    return np.add(starts.take(np.flatnonzero(is_key)), 0.0, dtype=np.float64)  # -0.0 becomes 0.0


def find_key_indices(numbers: Array, keys: Array, absent: int) -> Array:
    """Return the index of each of `numbers` in the sorted `keys`: -1 for NaN, and `absent` if it is not a key."""
    if len(keys) == 0:
        return np.where(np.isnan(numbers), -1, absent)
    # Building a hash table costs about as much as searching for a quarter as many numbers as it has keys.
    search_keys = _build_hash_search(keys) if len(numbers) > 500 + len(keys) // 4 else keys.searchsorted

    def find_block_indices(block: Array) -> Array:
        block = np.add(block, 0.0, dtype=np.float64)  # -0.0 becomes 0.0
        indices = search_keys(block)
        mismatches = np.flatnonzero(keys.take(indices, mode="clip") != block)
        indices[mismatches] = np.where(np.isnan(block[mismatches]), -1, absent)
        return indices.astype(np.int32, copy=False)

    return map_blocks(find_block_indices, numbers)


def _build_hash_search(keys: Array) -> Callable[[Array], Array]:
    """Build a lookup of indices in `keys`, several times faster than binary search. Other numbers get any index."""
    bit_count = min(max((16 * len(keys)).bit_length(), 14), max((4 * len(keys)).bit_length(), 20))

    def compute_slots(numbers: Array) -> Array:
        words = numbers.view(np.uint64)
        hashes = words >> np.uint64(32)
        hashes ^= words
        hashes *= _FIBONACCI_HASH_MULTIPLIER
        hashes >>= np.uint64(64 - bit_count)
        return hashes.view(np.int64)

    slots, positions = compute_slots(keys + 0.0), np.arange(len(keys), dtype=np.int32)
    hash_table = np.zeros(1 << bit_count, np.int32)
    hash_table[slots] = positions
    hash_table[slots[hash_table.take(slots) != positions]] = -1  # a collision, resolved by binary search

    def search_keys(numbers: Array) -> Array:
        indices = hash_table.take(compute_slots(numbers))
        collisions = np.flatnonzero(indices < 0)
        indices[collisions] = keys.searchsorted(numbers[collisions])
        return indices

    return search_keys
