"""Factorization of a Polars series into integer codes and sorted categories."""

import secrets

import numpy as np
import polars as pl

from outfold.data.raw_table import cast_to_string, has_string_dtype
from outfold.data.table import Array, CategoricalArray, count_integers, gather_values, map_blocks

_HASH_SEED = secrets.randbits(32)  # random, so that collisions cannot be crafted; no result depends on it
_MAX_HASHED_CATEGORIES = 4096  # bounds the probability of a 64-bit collision at 10^-12 per column
_MAX_PYTHON_ROWS = 1500  # up to this, a dictionary takes less time than the calls to Polars and NumPy
_MAX_SAMPLE_ROWS = 32_768
_MAX_HASH_TABLE_BITS = 16


def factorize_series(series: pl.Series) -> CategoricalArray:
    """Return `series` with one category for each distinct value, without normalization."""
    if len(series) <= _MAX_PYTHON_ROWS and has_string_dtype(series):
        return CategoricalArray.from_values(series.to_list())
    factorize = _factorize_by_hash if has_string_dtype(series) else _factorize_by_offset
    values = factorize(series)
    return _factorize_with_polars(series) if values is None else values


def _factorize_by_hash(series: pl.Series) -> CategoricalArray | None:
    """Factorize strings through a hash table of example rows. Return None if there are too many categories.

    Polars hashes strings ten times as fast as it groups them.
    """
    strings = series if series.dtype == pl.String else series.to_physical()
    hashes = strings.to_frame("values").hash_rows(_HASH_SEED).to_numpy()
    bit_count, step = min(len(series).bit_length() + 1, _MAX_HASH_TABLE_BITS), len(series) // _MAX_SAMPLE_ROWS + 1

    def compute_slots(block: Array) -> Array:
        return (block >> (64 - bit_count)).view(np.int64)

    hash_table = np.zeros(1 << bit_count, np.int32)
    hash_table[compute_slots(hashes[::step])] = np.arange(1, len(series) + 1, step, dtype=np.int32)
    used_slots = hash_table.astype(bool).nonzero()[0]
    if not 0 < len(used_slots) <= _MAX_HASHED_CATEGORIES:
        return None
    example_indices = hash_table[used_slots] - 1
    slot_hashes = np.full(len(hash_table), hashes[0])  # that hash has a used slot, so no unused slot can match
    slot_hashes[used_slots] = hashes[example_indices]
    # Unmatched rows have a category that lost its slot in a collision, or that was too rare to be sampled.
    unmatched = map_blocks(lambda block: slot_hashes.take(compute_slots(block)) != block, hashes).nonzero()[0]
    inverse = unmatched
    if len(unmatched):
        _, first_indices, inverse = np.unique(hashes[unmatched], return_index=True, return_inverse=True)
        example_indices = np.concatenate([example_indices, unmatched[first_indices]])
    if len(example_indices) > _MAX_HASHED_CATEGORIES:
        return None
    examples = CategoricalArray.from_values(series[example_indices.astype(np.uint32)].to_list())
    hash_table[used_slots] = examples.codes[: len(used_slots)]
    codes = map_blocks(lambda block: hash_table.take(compute_slots(block)), hashes)
    codes[unmatched] = examples.codes[len(used_slots) :].take(inverse)
    return CategoricalArray(codes, examples.categories)


def _factorize_by_offset(series: pl.Series) -> CategoricalArray | None:
    """Factorize integers by their offset from the minimum. Return None for other dtypes or a wide range."""
    if not series.dtype.is_integer() or len(series) == series.null_count():
        return None
    low, high = int(series.min()), int(series.max())  # type: ignore[arg-type]
    if high - low >= min(len(series), 2**15) or abs(low) >= 2**62:
        return None
    is_narrow = series.dtype == pl.Int8 and high - low <= 127
    offsets = ((series if is_narrow else series.cast(pl.Int64)) - low).fill_null(-1).to_numpy()
    present = np.flatnonzero(count_integers(offsets, -1, high - low)[1:])
    return _sort_categories(offsets, present, pl.Series(present + low).cast(pl.String))


def _factorize_with_polars(series: pl.Series) -> CategoricalArray:
    if isinstance(series.dtype, pl.Categorical | pl.Enum):
        distinct = series.unique().drop_nulls()
        used_codes, categories = distinct.to_physical().to_numpy(), distinct.cast(pl.String)
    else:
        dictionary = pl.Categories.random()  # the default dictionary is shared by the whole process
        series = cast_to_string(series).cast(pl.Categorical(dictionary))
        categories = dictionary.to_series()
        used_codes = np.arange(len(categories))
    codes = series.to_physical()
    return _sort_categories(
        (codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes).to_numpy(), used_codes, categories
    )


def _sort_categories(codes: Array, used_codes: Array, categories: pl.Series) -> CategoricalArray:
    """Renumber `codes` in the sort order of `categories`, which correspond to `used_codes`."""
    order = categories.arg_sort()
    ranks = np.full(int(used_codes.max(initial=0)) + 2, -1, np.int32)
    ranks[used_codes[order.to_numpy()]] = np.arange(len(categories))
    return CategoricalArray(gather_values(ranks, codes), categories.gather(order).to_list())
