"""Array kernels of the ops. Each allocates one result array and then works in place."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from outfold.data.table import Array, gather_values, map_blocks
from outfold.plan.ops import SECONDS_PER_DAY, CalendarPartName, TextStatisticName, UnaryFunctionName
from outfold.plan.text import TEXT_STATISTICS

TEXT_BLOCK_SIZE = 8192
# The period of each cyclic part, and its value at the Unix epoch.
_PERIODS_AND_OFFSETS = {"hour": (24, 0), "minute": (60, 0), "weekday": (7, 3)}
_MIN_CACHED_DAY, _MAX_CACHED_DAY = -25_567, 47_482  # 1900 to 2100, in days since the epoch


def compute_log1p(x: Array) -> Array:
    """Return log(1 + `x`) with a rounding correction; twice as fast as `np.log1p` where only `np.log` is vectorized."""

    def compute_block(block: Array) -> Array:
        total = block + 1
        correction = total - 1
        np.subtract(block, correction, out=correction)
        correction /= total
        correction += np.log(total, out=total)
        return correction

    return map_blocks(compute_block, x)


def _compute_box_cox(x: Array, power: float) -> Array:
    logs = np.log(x)
    if power:
        logs *= power
        np.expm1(logs, out=logs)
        logs /= power
    return logs


def _compute_yeo_johnson(x: Array, power: float) -> Array:
    def compute_block(block: Array) -> Array:
        logs, powers = compute_log1p(np.abs(block)), np.array([power, 2 - power]).take((block < 0).view(np.int8))
        result = np.expm1(powers * logs) / powers
        return np.copysign(np.where(powers == 0, logs, result) if power in (0, 2) else result, block)

    return map_blocks(compute_block, x)


def _compute_glog(x: Array, power: float) -> Array:
    """Return log(x + sqrt(x^2 + power)), without its cancellation for large negative `x`."""
    result = x / np.sqrt(power)
    np.arcsinh(result, out=result)
    result += np.log(power) / 2
    return result


def _compute_fractional_part(x: Array, _: float) -> Array:
    integer_part = np.trunc(x)
    return np.subtract(x, integer_part, out=integer_part)


UNARY_FUNCTIONS: dict[UnaryFunctionName, Callable[[Array, float], Array]] = {
    "abs": lambda x, _: np.abs(x),
    "boxcox": _compute_box_cox,
    "ceil": lambda x, _: np.ceil(x),
    "floor": lambda x, _: np.floor(x),
    "fraction": _compute_fractional_part,
    "glog": _compute_glog,
    "log": lambda x, _: np.log(x),
    "log1p": lambda x, _: compute_log1p(x),
    "power": lambda x, power: x**power if power else x * 0 + 1,
    "round": lambda x, decimals: np.round(x, int(decimals)),
    "sign": lambda x, _: np.sign(x),
    "sqrt": lambda x, _: np.sqrt(x),
    "trunc": lambda x, _: np.trunc(x),
    "yeojohnson": _compute_yeo_johnson,
}


def compute_date_part(seconds: Array, part: CalendarPartName) -> Array:
    """Return the calendar or clock `part` of `seconds` since the Unix epoch."""

    def compute_block(block: Array) -> Array:
        units = block / {"hour": 3600, "minute": 60}.get(part, SECONDS_PER_DAY)
        np.floor(units, out=units)
        if part not in _PERIODS_AND_OFFSETS:
            return _look_up_calendar_part(units, part)
        period, offset = _PERIODS_AND_OFFSETS[part]
        units += offset
        period_counts = units / period
        units -= np.multiply(np.floor(period_counts, out=period_counts), period, out=period_counts)
        return units

    return map_blocks(compute_block, seconds)


def _look_up_calendar_part(days: Array, part: CalendarPartName) -> Array:
    if np.fmin.reduce(days, initial=0) < _MIN_CACHED_DAY or np.fmax.reduce(days, initial=0) > _MAX_CACHED_DAY:
        return _compute_calendar_part(days, part)
    days -= _MIN_CACHED_DAY
    return _build_calendar_table(part).take(
        np.fmin(days, _MAX_CACHED_DAY - _MIN_CACHED_DAY + 1, out=days).astype(np.intp)
    )


@cache
def _build_calendar_table(part: CalendarPartName) -> Array:
    """Return `part` for each cached day, followed by NaN for a missing date."""
    return np.append(_compute_calendar_part(np.arange(_MIN_CACHED_DAY, _MAX_CACHED_DAY + 1), part), np.nan)


def _compute_calendar_part(days: Array, part: CalendarPartName) -> Array:
    dates = np.nan_to_num(days).astype(np.int64).view("M8[D]")
    starts = dates.astype("M8[Y]" if part in ("year", "day_of_year") else "M8[M]")
    if part in ("day", "day_of_year"):
        numbers = (dates - starts).astype(int) + 1
    else:
        since_1970 = starts.astype(int)
        numbers = since_1970 + 1970 if part == "year" else since_1970 % 12 // (3 if part == "quarter" else 1) + 1
    return numbers + days * 0.0  # propagates NaN


def compute_text_statistic(texts: Sequence[str], statistic: TextStatisticName) -> Array:
    """Return `statistic` for each of `texts`."""
    if statistic == "length" or len(texts) < 50:
        return np.fromiter(map(TEXT_STATISTICS[statistic], texts), np.float64, len(texts))
    blocks = (texts[start : start + TEXT_BLOCK_SIZE] for start in range(0, len(texts), TEXT_BLOCK_SIZE))
    return np.concatenate(
        [count_in_joined_texts(" ".join(block), np.fromiter(map(len, block), np.intp), statistic) for block in blocks]
    )


def count_in_joined_texts(joined: str, lengths: Array, statistic: TextStatisticName) -> Array:
    """Return `statistic` for each of the texts of `lengths` that `joined` separates by spaces.

    It is evaluated once per distinct code point.
    """
    code_points = np.frombuffer(f"{joined} ".encode("utf-32-le", "surrogatepass"), np.int32)
    is_match = np.zeros(code_points.max() + 1, bool)
    distinct = np.arange(len(is_match)) if len(is_match) <= 256 else np.flatnonzero(np.bincount(code_points))
    is_match[distinct] = [TEXT_STATISTICS[statistic](chr(code_point)) for code_point in distinct.tolist()]
    matches = gather_values(is_match, code_points)
    if statistic == "words":
        matches[1:] &= ~matches[:-1]
    starts = np.cumsum(lengths + 1, dtype=np.intp) - lengths - 1
    return np.add.reduceat(matches, starts, dtype=np.int32)
