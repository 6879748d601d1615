"""Detection of numbers that gained or lost a percent sign since training, a scale error of a factor of 100."""

import math
from collections.abc import Sequence

import numpy as np

from outfold.data.column_parsing import ParsedColumn
from outfold.data.missing_codes import is_missing_code
from outfold.data.schema import Column
from outfold.data.table import Array
from outfold.exceptions import DataError

_QUANTILES = (0.01, 0.5, 0.99)
_MAX_SAMPLE_SIZE = 10_000
_MIN_VALUES_FOR_MEDIAN = 20  # with fewer, their median is not compared with the training median
_RANGE_MARGIN = math.log10(2)


def infer_percent(parsed: ParsedColumn, missing_codes: Sequence[float]) -> bool | None:
    """Return whether the nonzero values of `parsed` outside `missing_codes` have a percent sign; None if some do."""
    if parsed.is_percent is None:
        return False
    signs = parsed.is_percent[_is_informative(np.asarray(parsed.values), missing_codes)]
    return True if signs.all() else None if signs.any() else False


def compute_magnitudes(values: Array, counts: Array) -> tuple[float, ...]:
    """Return `Column.magnitudes` for the distinct `values`, which occur `counts` times."""
    step = len(values) // _MAX_SAMPLE_SIZE + 1
    values, counts = np.abs(values[::step]), counts[::step]
    order = np.argsort(values)[np.count_nonzero(values == 0) :]
    if not len(order):
        return ()
    cumulative_counts = counts[order].cumsum()
    quantiles = values[order[cumulative_counts.searchsorted(np.multiply(_QUANTILES, cumulative_counts[-1]))]]
    return tuple(np.log10(quantiles).round(2).tolist())


def check_percents(column: Column, parsed: ParsedColumn, is_text: bool) -> None:
    """Raise `DataError` if the values of `parsed` that differ from `column.is_percent` may be on another scale."""
    if column.is_percent is None or (parsed.is_percent is None and not column.is_percent):
        return
    numbers = np.asarray(parsed.values)
    if parsed.is_percent is not None:
        numbers = numbers[parsed.is_percent != column.is_percent]
    numbers = numbers[_is_informative(numbers, column.missing_codes)].astype(np.float64)
    if len(numbers):
        median = numbers[np.argpartition(np.abs(numbers), len(numbers) // 2)[len(numbers) // 2]]
        check_percent_scale(column, float(median), len(numbers), is_text)


def check_percent_scale(column: Column, median: float, count: int, is_text: bool) -> None:
    """Raise `DataError` unless the training range confirms the scale of `count` values with this `median`.

    The values have a percent sign if training had none, or the reverse. Where both scales are plausible, a typed
    number is a fraction, and text (`is_text`) is ambiguous.
    """
    if not column.magnitudes:
        return
    low, middle, high = column.magnitudes
    magnitude = math.log10(abs(median))
    alternative = magnitude + (-2 if column.is_percent else 2)
    distance, alternative_distance = (
        max(low - _RANGE_MARGIN - value, value - high - _RANGE_MARGIN, 0) for value in (magnitude, alternative)
    )
    if distance != alternative_distance:
        is_valid = distance < alternative_distance
    elif count >= _MIN_VALUES_FOR_MEDIAN:
        is_valid = abs(magnitude - middle) < abs(alternative - middle)
    else:
        is_valid = not is_text
    if is_valid:
        return
    if column.is_percent:
        raise DataError(
            f"the training values were percentages, but {median:g} has no percent sign. "
            f"Write {median:g}% or {100 * median:g}%, whichever is intended."
        )
    raise DataError(
        f"the training values had no percent sign, but {100 * median:g}% has one. "
        f"Write {100 * median:g} or {median:g}, whichever matches the training scale."
    )


def _is_informative(numbers: Array, missing_codes: Sequence[float]) -> Array:
    return (numbers != 0) & ~np.isnan(numbers) & ~is_missing_code(numbers, missing_codes)
