"""Matching of a number to its training value when only one of the two was stored as float32."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from outfold.data.distinct_values import find_key_indices
from outfold.data.table import FLOAT32_MAX, Array

_DIGIT_COUNTS = (7, 6)  # significant digits; every decimal of 6 digits survives float32, and most of 7 do
_MAX_EXPONENT = 22  # of a power of ten that float64 holds exactly
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(_MAX_EXPONENT + 1)])
_MIN_VALUE_COUNT = 5
_MAX_STORED_VALUES = 1000
_SAMPLE_SIZE = 1000
_FLOAT32_STRUCT = struct.Struct("f")


def round_to_float32(numbers: Array) -> Array:
    """Round `numbers` to float32 precision. Values that would overflow are unchanged."""
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32, copy=False)
    is_overflow = np.isinf(rounded)
    return np.where(is_overflow, numbers, rounded) if is_overflow.any() else rounded


def round_scalar_to_float32(number: float) -> float:
    """Apply `round_to_float32` to one `number`."""
    return float(_FLOAT32_STRUCT.unpack(_FLOAT32_STRUCT.pack(number))[0]) if abs(number) <= FLOAT32_MAX else number


def restore_decimals(numbers: Array) -> Array:
    """Replace each fraction that is exactly a float32 by the short decimal that rounds to it: 5.1300001 by 5.13."""
    indices = np.flatnonzero((round_to_float32(numbers) == numbers) & (np.rint(numbers) != numbers))
    if not len(indices):
        return numbers
    restored = numbers.astype(np.float64)
    fractions = restored[indices]
    exponents = np.floor(np.log10(np.abs(fractions))).astype(np.intp)
    shortest = fractions
    for digit_count in _DIGIT_COUNTS:
        scales = _POWERS_OF_TEN.take(digit_count - 1 - exponents, mode="clip")
        decimals = np.rint(fractions * scales) / scales
        shortest = np.where(decimals.astype(np.float32) == fractions, decimals, shortest)
    restored[indices] = shortest
    return restored


def restore_scalar_decimal(number: float) -> float:
    """Apply `restore_decimals` to one `number`."""
    if number.is_integer() or round_scalar_to_float32(number) != number:
        return number
    exponent = math.floor(math.log10(abs(number)))
    for digit_count in reversed(_DIGIT_COUNTS):
        scale = float(10 ** min(max(digit_count - 1 - exponent, 0), _MAX_EXPONENT))
        if round_scalar_to_float32(decimal := round(number * scale) / scale) == number:
            return decimal
    return number


def infer_float32(values: Array) -> bool | None:
    """Return whether the distinct `values` were rounded to float32, or None if both precisions are exact."""
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    if any((round_to_float32(part) != part).any() for part in (sample, values)):
        return False
    return True if any((restore_decimals(part) != part).any() for part in (sample, values)) else None


def find_high_precision_values(values: Array, counts: Array) -> tuple[float, ...]:
    """Return the frequent sorted distinct `values` that `restore_decimals` cannot recover from float32."""
    values, counts = values[counts >= _MIN_VALUE_COUNT], counts[counts >= _MIN_VALUE_COUNT]
    rounded = round_to_float32(values)
    if not (is_inexact := restore_decimals(rounded) != values).any():
        return ()
    # An integer is a valid value itself, so it is never mapped to another.
    is_high_precision = _is_distinct(rounded) & is_inexact & (np.rint(rounded) != rounded)
    most_frequent = np.argsort(-counts[is_high_precision], kind="stable")[:_MAX_STORED_VALUES]
    return tuple(np.sort(values[is_high_precision][most_frequent]).tolist())


def restore_float64(numbers: Array, high_precision_values: Sequence[float]) -> Array:
    """Undo the float32 rounding of `numbers`, to a match in the sorted `high_precision_values` or a short decimal."""
    restored = restore_decimals(numbers)
    if not high_precision_values or restored is numbers:
        return restored
    originals = np.array(high_precision_values)
    indices = find_key_indices(numbers, round_to_float32(originals).astype(np.float64), absent=-1)
    return np.where(indices < 0, restored, originals[indices])


def replace_float32_matches(numbers: Array, keys: Array) -> Array:
    """Replace each of `numbers` that equals exactly one of the sorted `keys` at float32 precision by that key."""
    rounded = round_to_float32(keys).astype(np.float64)
    is_distinct = _is_distinct(rounded)
    indices = find_key_indices(round_to_float32(numbers), rounded[is_distinct], absent=-1)
    return np.where(indices < 0, numbers, np.append(keys[is_distinct], np.nan)[indices])


def _is_distinct(sorted_numbers: Array) -> Array:
    return (np.diff(sorted_numbers, prepend=np.nan) != 0) & (np.diff(sorted_numbers, append=np.nan) != 0)
