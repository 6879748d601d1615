"""Vectorized column parsing. Polars parses plain values, and the scalar parsers each remaining distinct value."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np
import polars as pl

from outfold.data.date_parsing import MAX_SECONDS, MIN_SECONDS, parse_date
from outfold.data.factorization import factorize_series
from outfold.data.formats import CANONICAL_DATE_PATTERN, CURRENCY_BY_SYMBOL, CURRENCY_PATTERN, list_date_rewrites
from outfold.data.raw_table import cast_to_string, has_string_dtype
from outfold.data.scalar_parsing import is_missing_token, parse_number
from outfold.data.special_codes import LETTER_CODES
from outfold.data.table import Array, CategoricalArray, ColumnValues
from outfold.exceptions import DataError

_DAY_MONTH_PATTERN = r"^\D*(\d\d?)[-/](\d\d?)[-/]\d\d"
_ISO_DATE_PATTERN = r"^[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::[0-5]\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?$"
_ISO_ZONE_PATTERN = r"(?:Z|[-+]\d\d:\d\d)$"
_ISO_FORMATS = ("%F", "%F %T%.f", "%F %R", "%F %T%.f%#z")
_DATE_SCHEMA = pl.Schema({"seconds": pl.Float64, "has_time_zone": pl.Boolean, "has_two_digit_year": pl.Boolean})
_MIN_ROWS_TO_VECTORIZE = 500
_MIN_ROWS_TO_FILL_NULLS = 25_000
_STORAGE_DTYPES: dict[type, type[pl.DataType]] = {
    pl.Boolean: pl.Int8,
    **dict.fromkeys((pl.Decimal, pl.Int128, pl.UInt128, pl.Float16, pl.Null), pl.Float64),
}


@dataclass(frozen=True)
class ParsedColumn:
    """The parsed values of a column, with the formats that parsing detected."""

    values: ColumnValues
    unparsed_counts: dict[str, int] = field(default_factory=dict)  # row counts of the unparsable texts
    day_first: bool | None = None
    unit: str = ""
    decimal_mark: str | None = None  # the mark with which text was parsed
    is_percent: Array | None = None  # the rows that have a percent sign, if any has
    time_zone_flags: frozenset[bool] = frozenset()  # True if a time has a zone, False if a time has none
    two_digit_dates: tuple[str, ...] = ()  # the texts whose year has two digits
    max_year: int | None = None
    format: str = ""
    currencies: frozenset[str] = frozenset()

    def count_failures(self, missing_tokens: tuple[str, ...]) -> dict[str, int]:
        """Return `unparsed_counts` without the standard missing tokens and `missing_tokens`."""
        return {
            text: count for text, count in self.unparsed_counts.items() if not is_missing_token(text, missing_tokens)
        }


def count_categories_by_name(values: CategoricalArray) -> dict[str, int]:
    """Map each category of `values` to its row count."""
    return dict(zip(values.categories, values.counts.tolist(), strict=True))


def convert_numeric_dtype(series: pl.Series | Array) -> Array | None:
    """Return `series` as an array with NaN for infinities, zero-copy if possible, or None if it is not numeric."""
    if isinstance(series, pl.Series):
        dtype_class = type(series.dtype)
        if dtype_class is pl.Duration:
            series = series.dt.total_microseconds() / 1e6
        elif dtype_class in _STORAGE_DTYPES:
            series = series.cast(_STORAGE_DTYPES[dtype_class])
        elif not dtype_class.is_numeric():
            return None
        if len(series) > _MIN_ROWS_TO_FILL_NULLS and series.has_nulls() and series.dtype.is_float():
            series = series.fill_null(np.nan)  # `to_numpy` would, at a tenth of the speed
        series = series.to_numpy()
    if series.dtype.kind == "f" and np.count_nonzero(is_infinite := np.isinf(series)):
        return np.where(is_infinite, np.nan, series)
    return series


def convert_date_dtype(series: pl.Series) -> Array | None:
    """Return `series` as epoch seconds, or None if its dtype is not a date or a datetime."""
    if not isinstance(series.dtype, pl.Date | pl.Datetime):
        return None
    is_plain = getattr(series.dtype, "time_unit", None) == "us" and not series.has_nulls()
    seconds = (series.to_numpy().view(np.int64) if is_plain else series.dt.epoch("us").to_numpy()) / 1e6
    return seconds.clip(MIN_SECONDS, MAX_SECONDS, out=seconds)


def parse_numbers(
    series: pl.Series,
    decimal_mark: str | None,
    number_format: str = "",
    parse_text: Callable[[str, str | None, str], float | None] = parse_number,
) -> ParsedColumn:
    """Parse `series` as numbers with `decimal_mark` and `number_format`. `parse_text` parses what Polars cannot."""
    if (numbers := convert_numeric_dtype(series)) is not None:
        may_be_infinite = series.dtype.is_float() and not isfinite(series.sum())  # a sum is the fastest scan
        infinite_count = int(series.is_infinite().sum()) if may_be_infinite else 0
        return ParsedColumn(numbers, {"inf": infinite_count} if infinite_count else {})
    texts = cast_to_string(series)
    normalized = texts
    if decimal_mark != ".":
        normalized = texts.str.replace(r"^([-+]?[1-9]\d{0,2})\.\d{3}$", "?").str.replace(",", ".", literal=True)
    floats = normalized.cast(pl.Float64, strict=False)
    if floats.null_count() > texts.null_count() + len(texts) // 2:
        floats = normalized.str.strip_chars(" ").cast(pl.Float64, strict=False)
    currencies: set[str] = set()

    def parse_distinct_texts(distinct: pl.Series) -> Array:
        symbols = distinct.str.to_lowercase().str.extract(CURRENCY_PATTERN, 0)
        numbers = _parse_distinct_numbers(
            distinct, decimal_mark, lambda text: parse_text(text, decimal_mark, number_format)
        )
        currencies.update(
            CURRENCY_BY_SYMBOL[symbol] for symbol in symbols.filter(~np.isnan(numbers)).drop_nulls().unique()
        )
        return numbers

    parsed = _parse_remaining_values(floats.to_numpy(), texts, parse_distinct_texts)
    is_percent = _find_percents(texts, floats)
    return replace(
        parsed, decimal_mark=decimal_mark, is_percent=is_percent, format=number_format, currencies=frozenset(currencies)
    )


def _parse_distinct_numbers(
    texts: pl.Series, decimal_mark: str | None, parse_text: Callable[[str], float | None]
) -> Array:
    """Parse `texts`. Polars casts regular digits, and `parse_text` gives the sign and scale of each distinct affix."""
    numbers = np.full(len(texts), np.nan)
    if decimal_mark and len(texts) > _MIN_ROWS_TO_VECTORIZE:
        separator = ".,".replace(decimal_mark, "")
        digits_pattern = f"(?:[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+|[0-9]+)(?:[{decimal_mark}][0-9]+)?"
        prefix, digits, suffix = texts.str.extract_groups(
            rf"^(\D*)({digits_pattern})((?:[^\d.,']\D*)?)$"
        ).struct.unnest()
        affixes = factorize_series(prefix + "1" + suffix)
        factors = np.array([*map(parse_text, affixes.categories), None], np.float64).take(affixes.codes)
        digits = digits.str.replace_all(separator, "", literal=True).str.replace(",", ".", literal=True)
        for factor, exponent in ((1, ""), (0.01, "e-2")):
            if (is_scaled := np.abs(factors) == factor).any():
                numbers[is_scaled] = (digits.filter(is_scaled) + exponent).cast(pl.Float64).to_numpy()
        numbers *= np.sign(factors)
    is_unparsed = np.isnan(numbers)
    numbers[is_unparsed] = np.array(list(map(parse_text, texts.filter(is_unparsed))), np.float64)
    return numbers


def restore_letter_codes(parsed: ParsedColumn, series: pl.Series, codes: Collection[float]) -> ParsedColumn:
    """Return `parsed` with each value of `series` such as `.a` as its number, if that is in `codes`."""
    letters = {
        text: code for text in parsed.unparsed_counts if (code := LETTER_CODES.get(text.strip().lower())) in codes
    }
    if not letters:
        return parsed
    numbers = cast_to_string(series).replace_strict(letters, default=None, return_dtype=pl.Float64).to_numpy()
    return replace(
        parsed,
        values=np.where(np.isnan(numbers), np.asarray(parsed.values), numbers),
        unparsed_counts={text: count for text, count in parsed.unparsed_counts.items() if text not in letters},
    )


def _find_percents(texts: pl.Series, plain_numbers: pl.Series) -> Array | None:
    if plain_numbers.null_count() == texts.null_count():
        return None
    is_percent = texts.str.contains("[%％﹪]").fill_null(False)
    return is_percent.to_numpy() if is_percent.any() else None


def strip_unit(series: pl.Series, unit: str) -> pl.Series:
    """Remove the suffix `unit` from the values of `series`, if they are strings."""
    return (
        cast_to_string(series).str.strip_chars().str.strip_suffix(unit) if unit and has_string_dtype(series) else series
    )


def _parse_remaining_values(values: Array, texts: pl.Series, parse_texts: Callable[[pl.Series], Array]) -> ParsedColumn:
    """Apply `parse_texts` to the distinct `texts` whose entries in `values` are not finite."""
    is_unparsed = ~np.isfinite(values)
    if np.count_nonzero(is_unparsed) == texts.null_count():
        return ParsedColumn(values)
    row_indices = np.flatnonzero(is_unparsed)
    remaining = factorize_series(texts.gather(row_indices))
    parsed_values = np.append(parse_texts(pl.Series(remaining.categories, dtype=pl.String)), np.nan)
    parsed_values[np.isinf(parsed_values)] = np.nan
    values = values.copy()
    values[row_indices] = parsed_values.take(remaining.codes)
    counts = zip(count_categories_by_name(remaining).items(), np.isnan(parsed_values), strict=False)
    return ParsedColumn(values, {text: count for (text, count), failed in counts if failed and text.strip()})


def parse_dates(
    series: pl.Series, day_first: bool | None, max_year: int | None = None, date_format: str = ""
) -> ParsedColumn:
    """Parse `series` as epoch seconds, with one date order: `day_first`, or the inferred order if that is None."""
    if (seconds := convert_date_dtype(series)) is not None:
        return ParsedColumn(seconds, day_first=day_first, time_zone_flags=find_zones(series), max_year=max_year)
    texts = cast_to_string(series)
    day_first = day_first if date_format else _infer_day_first(texts, day_first)
    seconds = np.full(len(texts), np.nan)
    time_zone_flags: set[bool | None] = set()
    two_digit_dates: list[str] = []
    if len(texts) > _MIN_ROWS_TO_VECTORIZE and not date_format:
        seconds = _parse_iso_dates(texts, bool(day_first))
        times = texts.filter(pl.Series(~np.isnan(seconds)) & texts.str.contains(":", literal=True))
        time_zone_flags.update(times.str.contains(_ISO_ZONE_PATTERN).unique())

    def parse_distinct_texts(distinct: pl.Series) -> Array:
        dates = _parse_distinct_dates(distinct, bool(day_first), max_year, date_format)
        time_zone_flags.update(dates["has_time_zone"].unique())
        two_digit_dates.extend(distinct.filter(dates["has_two_digit_year"]))
        return dates["seconds"].to_numpy()

    return replace(
        _parse_remaining_values(seconds, texts, parse_distinct_texts),
        day_first=day_first,
        time_zone_flags=frozenset(flag for flag in time_zone_flags if flag is not None),
        two_digit_dates=tuple(two_digit_dates),
        max_year=max_year,
        format=date_format,
    )


def _parse_distinct_dates(texts: pl.Series, day_first: bool, max_year: int | None, date_format: str) -> pl.DataFrame:
    """Return the fields of `ParsedDate` for `texts`, or nulls. `parse_date` parses the texts that Polars cannot."""
    dates = pl.DataFrame(schema=_DATE_SCHEMA).clear(len(texts))
    if len(texts) > _MIN_ROWS_TO_VECTORIZE:
        canonical = texts.str.strip_chars().str.to_lowercase()
        for rewrite in list_date_rewrites(day_first, max_year, date_format):
            canonical = canonical.str.replace(rewrite.pattern, rewrite.format_replacement("${{{}}}"))
        dates = _parse_canonical_dates(canonical)
    indices = dates["seconds"].is_null().arg_true()
    rows = [parse_date(text, day_first, max_year, date_format) or (None, None, None) for text in texts.gather(indices)]
    remaining = pl.DataFrame(list(map(tuple, rows)), _DATE_SCHEMA, orient="row")
    return pl.DataFrame([column.scatter(indices, remaining[column.name]) for column in dates])


def _parse_canonical_dates(texts: pl.Series) -> pl.DataFrame:
    """Do the arithmetic of `parse_date` on the groups of `CANONICAL_DATE_PATTERN`."""
    date, hour, minute, second, fraction, meridiem, zone, offset_hours, offset_minutes = map(pl.nth, range(9))

    def to_integer(digits: pl.Expr) -> pl.Expr:
        return digits.cast(pl.Int64, strict=False).fill_null(0)

    hours = to_integer(hour)
    hours += pl.when(meridiem == "p", hours < 12).then(12).when(meridiem == "a", hours == 12).then(-12).otherwise(0)
    offset = to_integer(offset_hours).abs() * 60 + to_integer(offset_minutes)
    minutes = to_integer(minute) + pl.when(offset_hours.str.starts_with("-")).then(offset).otherwise(-offset)
    seconds = date.str.to_date("%F", strict=False).dt.epoch("s") + hours * 3600 + minutes * 60 + to_integer(second)
    microseconds, has_time_zone = (
        texts.str.extract_groups(CANONICAL_DATE_PATTERN)
        .struct.unnest()
        .select(
            microseconds=seconds * 10**6 + to_integer(fraction.str.pad_end(6, "0")),
            has_time_zone=pl.when(hour.is_not_null()).then(zone.is_not_null() | offset_hours.is_not_null()),
        )
    )
    clipped = pl.Series((microseconds.to_numpy() / 1e6).clip(MIN_SECONDS, MAX_SECONDS), nan_to_null=True)
    return pl.DataFrame(dict(zip(_DATE_SCHEMA, (clipped, has_time_zone, texts.str.starts_with("~")), strict=True)))


def find_zones(series: pl.Series) -> frozenset[bool]:
    """Return `ParsedColumn.time_zone_flags` for `series`, parsing it only if it contains strings."""
    if isinstance(series.dtype, pl.Datetime) and series.null_count() < len(series):
        return frozenset([series.dtype.time_zone is not None])
    return parse_dates(series, None).time_zone_flags if has_string_dtype(series) else frozenset()


def _parse_iso_dates(texts: pl.Series, day_first: bool) -> Array:
    """Parse the `texts` that are ISO 8601 apart from the order of the date. This is a fast path for common formats."""
    text = pl.first().str.replace(r"^(\d\d)\.(\d\d)\.(\d{4})\b", "$3-$2-$1")
    text = text.str.replace(r"^(\d\d)/(\d\d)/(\d{4})\b", "$3-$2-$1" if day_first else "$3-$1-$2")
    iso_texts = (
        texts.to_frame()
        .select(pl.when(text.str.contains(_ISO_DATE_PATTERN)).then(text.str.replace("T", " ")))
        .to_series()
    )
    microseconds = pl.repeat(None, len(iso_texts), dtype=pl.Int64, eager=True)
    for date_format in _ISO_FORMATS:
        if microseconds.null_count() > iso_texts.null_count():
            microseconds = microseconds.fill_null(
                iso_texts.str.to_datetime(date_format, time_unit="us", strict=False).dt.epoch("us")
            )
    return (microseconds.to_numpy() / 1e6).clip(None, MAX_SECONDS)


def _infer_day_first(texts: pl.Series, expected: bool | None) -> bool | None:
    candidates = texts.filter(texts.str.contains(_DAY_MONTH_PATTERN))
    if candidates.is_empty():
        return expected
    first, second = (candidates.str.extract(_DAY_MONTH_PATTERN, group).cast(pl.Int8, strict=False) for group in (1, 2))
    evidence = {
        True: candidates.filter((first > 12) & (second <= 12)),
        False: candidates.filter((second > 12) & (first <= 12)),
    }
    if expected is not None:
        if len(evidence[not expected]) > len(evidence[expected]):
            raise DataError(
                f"{evidence[not expected][0]!r} does not have the {'day' if expected else 'month'} first, as expected. "
                f'If the whole file uses that order, pass `date_order="{"mdy" if expected else "dmy"}"`.'
            )
        return expected
    minority, majority = sorted(evidence.values(), key=len)
    if len(majority) > 10 * len(minority):
        return majority is evidence[True]
    if len(minority):
        raise DataError(f"{majority[0]!r} and {minority[0]!r} have day and month in different orders. Use one order.")
    if len(ambiguous := candidates.filter((first != second) & (first <= 12))):
        raise DataError(
            f'the day and month order of {ambiguous[0]!r} is ambiguous. Pass `date_order="dmy"` or `date_order="mdy"`.'
        )
    return None
