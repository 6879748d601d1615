"""Detection of sentinel numbers that denote missing values, by their distance from the other values."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

import numpy as np

from outfold.data.scalar_parsing import normalize_category, parse_number
from outfold.data.schema import Schema
from outfold.data.special_codes import format_code
from outfold.data.table import Array
from outfold.exceptions import format_names
from outfold.findings import Finding

# Integers that start with nines or repeat 7 or 8, as 96, 9998, 777 and 88 do, and -99.9 and the like.
_CODE_PATTERN = re.compile(r"-?(?:9[5-9]|99+\d|77+|88+)|-99+\.9|-[5-9]")
_MIN_CODE_ROWS = 5  # for a code other than a negative run of nines
_MAX_SMALL_CODE = 9
_PLACEHOLDER_YEARS = (1, 100, 1000, 1753, 1800, 1899, 1900, 1901, 1960, 1970, 2099, 2100, *range(2200, 10_000))
_SECONDS_PER_YEAR = 365 * 86_400


def detect_missing_codes(values: Array, counts: Array) -> tuple[list[float], list[float]]:
    """Return the confirmed and the candidate missing codes among the sorted distinct `values`.

    `counts` are their row counts. A candidate is a missing code only if another column confirms it.
    """
    values = values.astype(np.float64)
    low_count = _count_low_codes(values, counts)
    codes = [round(value, 1) for value in values[:low_count].tolist()]
    is_confirmed = low_count > 1 or any(_is_low_code_confirmed(code, counts[0], values[-1]) for code in codes)
    confirmed, candidates = (codes, []) if is_confirmed else ([], codes)
    values, counts = values[low_count:], counts[low_count:]
    confirmed += values[len(values) - _count_high_codes(values, counts) :].tolist()
    # A lower bound on the value count would match the scales -1/1 and -1/0/1.
    if len(values) > 3 and values[0] == -1 and values[1] >= 0:
        (candidates if counts[0] == 1 or _is_minus_one_on_scale(values, counts) else confirmed).append(-1.0)
    return confirmed, candidates


def detect_placeholder_dates(seconds: Array) -> list[float]:
    """Return the placeholders among the dates `seconds`, such as 1900-01-01 and 9999-12-31.

    A placeholder is at the turn of a conventional year, and far from the other dates.
    """
    if not len(seconds) or not any(map(_is_placeholder_shaped, (seconds.min(), seconds.max()))):
        return []
    values, counts = np.unique(seconds, return_counts=True)
    low_count, high_count = (len(list(takewhile(_is_placeholder_shaped, side))) for side in (values, values[::-1]))
    others = values[low_count : len(values) - high_count]
    if not len(others):
        return []
    min_gap = max(_SECONDS_PER_YEAR, 5 * (others[-1] - others[0]) / len(others))
    gaps = np.maximum(others[0] - values, values - others[-1])
    is_repeated = counts >= max(_MIN_CODE_ROWS, 10 * np.median(counts))
    is_far = gaps > np.where(counts > 1, min_gap, max(min_gap, 10 * _SECONDS_PER_YEAR))
    return values[(gaps > 0) & (is_far | is_repeated | (gaps > 100 * _SECONDS_PER_YEAR))].tolist()


def detect_categorical_missing_codes(categories: Collection[str]) -> list[str]:
    """Return the only negative one of `categories`, if it is a missing code such as -1 or -999."""
    negative = {normalize_category(text) for text in categories if text.lstrip().startswith("-")}
    if len(negative) != 1 or not re.fullmatch("-1|-9+", min(negative)):
        return []
    return [] if {*map(normalize_category, categories)} == {"-1", "1"} else list(negative)


def build_missing_code_findings(schema: Schema) -> Iterator[Finding]:
    """Yield a finding for each missing code of the inputs in `schema`."""
    names_by_code = defaultdict[tuple[str, bool], list[str]](list)
    for column in (column for column in schema if column.keep):
        for code in column.missing_codes:
            names_by_code[format_code(code, column.kind), code in column.special_codes].append(column.name)
    for (label, is_special), names in names_by_code.items():
        message = f"{label} is a {'special' if is_special else 'missing-value'} code in {format_names(names)}."
        action = (
            "It has its own effect, and is not a magnitude."
            if is_special
            else "Read as missing, in training and in scoring."
        )
        yield Finding("missing_code", tuple(names), message, action)


def parse_missing_codes(missing_tokens: Collection[str]) -> list[float]:
    """Return the values of the `missing_tokens` that are numbers."""
    return [code for code in map(parse_number, missing_tokens) if code is not None]


def is_missing_code(numbers: Array, codes: Sequence[float]) -> Array:
    """Return a mask of the `numbers` in `codes`, compared at their own precision since -999.9 is inexact in float32."""
    if not codes:
        return np.zeros(len(numbers), bool)
    codes = [*codes, *(float(np.float32(code)) for code in codes if code % 1)]
    return np.isin(numbers, np.array(codes, numbers.dtype if numbers.dtype.kind == "f" else np.float64))


def _is_code_shaped(value: float) -> bool:
    return (
        abs(value) < 1e12
        and abs(value - round(value, 1)) < 1e-4
        and bool(_CODE_PATTERN.fullmatch(f"{round(value, 1):.13g}"))
    )


def _count_low_codes(values: Array, counts: Array) -> int:
    """Return how many of the lowest `values` are negative codes, which a gap separates from the other values."""
    shaped_count = len(list(takewhile(lambda value: value < 0 and _is_code_shaped(value), values[:-1])))
    for count in range(shaped_count, 0, -1):
        code, next_value = values[count - 1], values[count]
        if code >= -_MAX_SMALL_CODE and (len(values) - count < 3 or code > -7):
            continue
        if next_value >= -1 or (code <= -777 and next_value > code / 4):
            return count
    return _count_small_negative_codes(values, counts)


def _count_small_negative_codes(values: Array, counts: Array) -> int:
    """Return the number of negative `values` if they are small integers, and far more frequent than their opposites."""
    count = int(np.searchsorted(values, 0))
    if count < 2 or values[0] < -_MAX_SMALL_CODE or len(values) - count < 50 or (values[:count] % 1).any():
        return 0
    opposite_row_count = counts[(values > 0) & (values <= -values[0])].sum()
    return count if counts[:count].sum() >= 5 * max(opposite_row_count, count) else 0


def _is_low_code_confirmed(code: float, row_count: int, maximum: float) -> bool:
    """Return whether a column's only negative code, in `row_count` rows, needs no confirmation from another column."""
    if re.fullmatch(r"-9+(?:\.9)?|-99+8", f"{code:.13g}") and (code < -_MAX_SMALL_CODE or maximum < 1000):
        return row_count > 1 or code < -99
    return row_count >= _MIN_CODE_ROWS


def _count_high_codes(values: Array, counts: Array) -> int:
    """Return how many of the highest `values` are codes, several times as large as the other values."""
    shaped_count = len(list(takewhile(lambda value: value > 0 and _is_code_shaped(value), values[:2:-1])))
    for count in range(shaped_count, 0, -1):
        if (
            counts[-count:].sum() >= _MIN_CODE_ROWS
            and 0 < (5 if count == 1 else 2) * values[-count - 1] < values[-count]
        ):
            return count
    return 0


def _is_placeholder_shaped(seconds: float) -> bool:
    timestamp = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    is_turn_of_year = (timestamp.month, timestamp.day) in ((1, 1), (12, 30), (12, 31))
    return is_turn_of_year and not seconds % 1 and timestamp.year in _PLACEHOLDER_YEARS


def _is_minus_one_on_scale(values: Array, counts: Array) -> bool:
    """Return whether the count of -1 extrapolates those of 0, 1 and 2, as in a floor number or a temperature."""
    if values[1:4].tolist() != [0, 1, 2]:
        return False
    expected = counts[1] * min(1.0, counts[1] / counts[2])
    return abs(counts[0] - expected) <= 0.25 * expected + 2.5 * expected**0.5
