"""Parsing of one date or timestamp."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, NamedTuple

from outfold.data.formats import CANONICAL_DATE_PATTERN, list_date_rewrites
from outfold.data.scalar_parsing import normalize_text
from outfold.exceptions import DataError, OptionError

_EPOCH = datetime(1970, 1, 1)
_CANONICAL_DATE = re.compile(CANONICAL_DATE_PATTERN)
# 0001-01-01 and 9999-12-31. Timestamps are clipped to them, so that each placeholder is one value.
MIN_SECONDS, MAX_SECONDS = -62_135_596_800.0, 253_402_214_400.0


class ParsedDate(NamedTuple):
    """A timestamp in epoch seconds, with the format of the text that it was parsed from."""

    seconds: float
    has_time_zone: bool | None  # None if there is no time of day
    has_two_digit_year: bool


def to_epoch_seconds(timestamp: datetime) -> float:
    """Convert `timestamp` to seconds since 1970. A naive timestamp is treated as UTC."""
    epoch = _EPOCH if timestamp.tzinfo is None else _EPOCH.replace(tzinfo=UTC)
    return min((timestamp - epoch).total_seconds(), MAX_SECONDS)


def parse_timestamp(text: str, day_first: bool) -> float | None:
    """Parse `text` as epoch seconds, or return None. `day_first` applies only to dates such as `04/05/2024`."""
    parsed = parse_date(text, day_first)
    return None if parsed is None else parsed.seconds


def expand_year(two_digit_year: int, max_year: int) -> int:
    """Return the latest year, up to `max_year`, that ends in `two_digit_year`."""
    return max_year - (max_year - two_digit_year) % 100


def parse_date(text: str, day_first: bool, max_year: int | None = None, date_format: str = "") -> ParsedDate | None:
    """Parse `text` as a date, or return None. The other parameters are those of `list_date_rewrites`."""
    text = normalize_text(text)
    for pattern, template in _compile_rewrites(day_first, max_year, date_format):
        if match := pattern.match(text):
            text = template.format(*match.groups(""))
    if not (match := _CANONICAL_DATE.match(text)):
        return None
    date, hour, minute, second, fraction, meridiem, zone, offset_hours, offset_minutes = match.groups("")
    try:
        year, month, day = map(int, date.split("-"))
        seconds = int(to_epoch_seconds(datetime(year, month, day)))
    except ValueError:
        return None
    if not hour:
        return ParsedDate(float(seconds), None, text[0] == "~")
    hours = int(hour) + (12 if meridiem == "p" and int(hour) < 12 else -12 if meridiem == "a" and hour == "12" else 0)
    offset = abs(int(offset_hours or 0)) * 60 + int(offset_minutes or 0)
    seconds += hours * 3600 + (int(minute) + (offset if "-" in offset_hours else -offset)) * 60 + int(second or 0)
    microseconds = seconds * 10**6 + int(fraction.ljust(6, "0"))
    return ParsedDate(
        min(max(microseconds / 1e6, MIN_SECONDS), MAX_SECONDS), bool(zone or offset_hours), text[0] == "~"
    )


@lru_cache(256)
def _compile_rewrites(day_first: bool, max_year: int | None, date_format: str) -> list[tuple[re.Pattern[str], str]]:
    return [
        (re.compile(pattern), template) for pattern, template in list_date_rewrites(day_first, max_year, date_format)
    ]


def check_zones(had_time_zone: bool | None, time_zone_flags: Collection[bool | None]) -> None:
    """Raise `DataError` if any of `time_zone_flags` contradicts `had_time_zone`, the format of the training data."""
    if had_time_zone is True and False in time_zone_flags:
        raise DataError("the training timestamps had a time zone, but these have none. Add one, such as Z or +02:00.")
    if had_time_zone is False and True in time_zone_flags:
        raise DataError(
            "the training timestamps had no time zone, but these have one. "
            "Convert them to the local time of the training data, and remove the zone."
        )


type DateOrder = Literal["dmy", "mdy"]


def parse_date_order(order: str | None) -> bool | None:
    """Return whether `order` has the day first, or None if `order` is None."""
    if order not in (None, "dmy", "mdy"):
        raise OptionError(f"`date_order=` must be 'dmy' or 'mdy', not {order!r}.")
    return None if order is None else order == "dmy"
