"""Inference of the 100-year window in which a column's two-digit years are parsed."""

import re
import time
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from outfold.data.column_parsing import ParsedColumn, parse_dates
from outfold.data.date_parsing import expand_year
from outfold.data.formats import DEFAULT_MAX_YEAR
from outfold.data.raw_table import cast_to_string
from outfold.data.table import Array

_BIRTH_DATE_NAME_PATTERN = (
    r"(?i:birth|geburt|naissance|nacimiento|рожд|생년)|(?:\b|_)(?i:dob|born)(?:\b|_)|DOB|Dob|Born"
)
_PLAUSIBLE_YEARS = range(1901, 2200)  # excludes placeholders such as 1900-01-01 and 9999-12-31


def parse_training_dates(name: str, series: pl.Series, day_first: bool | None, date_format: str = "") -> ParsedColumn:
    """Parse the column `name`, and set `max_year` to the end of the window that is centred on its dates.

    The window of a birth date ends no later than the current year. The other parameters are as in `parse_dates`.
    """
    year_limit = time.gmtime().tm_year if re.search(_BIRTH_DATE_NAME_PATTERN, name) else None
    parsed = parse_dates(series, day_first, year_limit, date_format)
    seconds, two_digit_years = np.asarray(parsed.values), set[int]()
    if parsed.two_digit_dates:
        has_two_digits = cast_to_string(series).is_in(list(parsed.two_digit_dates)).fill_null(False).to_numpy()
        years_since_1970 = seconds[has_two_digits].astype("datetime64[s]").astype("datetime64[Y]").astype(int)
        two_digit_years = set(np.unique((years_since_1970 + 1970) % 100).tolist())
        if year_limit and (seconds[has_two_digits] > time.time()).any():
            year_limit -= 1
        seconds = seconds[~has_two_digits]
    years = _find_year_range(seconds)
    max_year = _center_window(years, year_limit) if years else year_limit or _infer_max_year(two_digit_years)
    max_year = _center_window([*years, *(expand_year(year, max_year) for year in two_digit_years)], year_limit)
    initial_max_year = parsed.max_year or DEFAULT_MAX_YEAR
    if any(expand_year(year, max_year) != expand_year(year, initial_max_year) for year in two_digit_years):
        return parse_dates(series, day_first, max_year, date_format)
    return replace(parsed, max_year=max_year)


def _find_year_range(seconds: Array) -> list[int]:
    start, stop = (
        np.datetime64(str(year), "s").astype(int) for year in (_PLAUSIBLE_YEARS.start, _PLAUSIBLE_YEARS.stop)
    )
    plausible = seconds[(seconds >= start) & (seconds < stop)]
    bounds = (plausible.min(), plausible.max()) if len(plausible) else ()
    return [np.datetime64(int(bound), "s").item().year for bound in bounds]


def _center_window(years: list[int], year_limit: int | None) -> int:
    if not years:
        return year_limit or DEFAULT_MAX_YEAR
    max_year = max(years) + max(100 - (max(years) - min(years)), 0) // 2
    return min(max_year, year_limit or max_year)


def _infer_max_year(two_digit_years: Collection[int]) -> int:
    """Return the year before the longest run of absent years.

    The century is the one that the default window assigns to the midpoint of `two_digit_years`.
    """
    years = sorted(two_digit_years)
    if not years or len(years) == 100:
        return DEFAULT_MAX_YEAR
    intervals = np.diff(years, append=years[0] + 100)
    last_year, half_span = years[int(intervals.argmax())], (100 - int(intervals.max())) // 2
    return expand_year((last_year - half_span) % 100, DEFAULT_MAX_YEAR) + half_span
