"""The assignment of rows to calendar months, ISO weeks or days."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from outfold.data.column_parsing import convert_date_dtype, parse_dates
from outfold.data.factorization import factorize_series
from outfold.data.raw_table import RawTable
from outfold.data.schema_inference import add_column_to_errors
from outfold.data.table import Array

type PeriodLength = Literal["month", "week", "day"]

_SECONDS_PER_DAY = 86_400
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday
_DAY_RANGE = np.array([date.min, date.max], "datetime64[D]").astype(int)
_DAY_LENGTH = len("YYYY-MM-DD")
_TIMESTAMP_PATTERN = (
    rf"^\S{{{_DAY_LENGTH}}}[ T][0-9:.]+(?:Z|\+00(?::00)?)?$"  # without an offset that could change the day
)
_YEAR_MONTH_PATTERN = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(?:\.0)?$"


@dataclass
class DateReader:
    """Parses the column `name` of consecutive batches, with the date order that the earliest ones determine."""

    name: str
    day_first: bool | None = None
    max_year: int | None = None

    def read_seconds(self, raw_table: RawTable) -> Array:
        """Return a time on each row's day as epoch seconds, or NaN where `raw_table` has no readable date."""
        series = raw_table.columns[raw_table.resolve_column_name(self.name)]
        if (seconds := convert_date_dtype(series)) is not None:
            return seconds
        texts = factorize_series(_strip_time_of_day(series))  # days repeat, and only the distinct ones are parsed
        distinct = pl.Series(texts.categories, dtype=pl.String)
        day_first = self.day_first if raw_table.day_first is None else raw_table.day_first
        with add_column_to_errors(self.name):
            iso_months = distinct.str.replace(_YEAR_MONTH_PATTERN, "$1-$2")
            parsed = parse_dates(iso_months.str.strip_suffix(".0"), day_first, self.max_year)
        self.day_first = parsed.day_first
        return np.append(np.asarray(parsed.values), np.nan)[texts.codes]


def _strip_time_of_day(series: pl.Series) -> pl.Series:
    if series.dtype != pl.String:
        return series
    return series.str.head(_DAY_LENGTH).zip_with(series.str.contains(_TIMESTAMP_PATTERN), series)


def compute_period_starts(seconds: Array, length: PeriodLength) -> Array:
    """Return the first day of the period that contains each of the epoch `seconds`, in days since 1970."""
    days = np.floor(seconds / _SECONDS_PER_DAY).clip(*_DAY_RANGE).astype(np.int32)
    if length == "month":
        return pl.Series(days).cast(pl.Date).dt.month_start().to_physical().to_numpy()
    return days - (days + _EPOCH_WEEKDAY) % 7 if length == "week" else days


def format_period(start: int, length: PeriodLength) -> str:
    """Return the ISO 8601 name of the period whose first day is `start`: 2025-07, 2025-W27 or 2025-07-01."""
    first_day = np.datetime64(start, "D").item()
    return first_day.strftime({"month": "%Y-%m", "week": "%G-W%V", "day": "%Y-%m-%d"}[length])
