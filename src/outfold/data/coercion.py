"""Coercion of a table, or of one scalar, to the column types of a training schema."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from outfold.data.coercion_report import CoercionReport, ColumnCoercionReport, select_examples
from outfold.data.column_options import ColumnRoleOptions
from outfold.data.column_parsing import (
    ParsedColumn,
    parse_dates,
    parse_numbers,
    restore_letter_codes,
    strip_unit,
)
from outfold.data.date_parsing import MAX_SECONDS, MIN_SECONDS, check_zones, parse_date, to_epoch_seconds
from outfold.data.decimal_marks import choose_table_marks
from outfold.data.factorization import factorize_series
from outfold.data.float_precision import (
    restore_float64,
    restore_scalar_decimal,
    round_scalar_to_float32,
    round_to_float32,
)
from outfold.data.missing_codes import is_missing_code
from outfold.data.percentages import check_percent_scale, check_percents
from outfold.data.raw_table import RawTable, has_string_dtype
from outfold.data.scalar_parsing import (
    format_scalar,
    is_missing_token,
    is_null_token,
    normalize_category,
    normalize_text,
    parse_number,
)
from outfold.data.schema import Column, Role, Schema
from outfold.data.schema_inference import DEFAULT_COLUMN_OPTIONS, add_column_to_errors, infer_columns
from outfold.data.special_codes import LETTER_CODES, tag_codes
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.exceptions import DataError, build_unknown_name_error, format_names
from outfold.parallel.threads import map_columns


def infer_and_coerce_table(
    raw_table: RawTable, options: ColumnRoleOptions = DEFAULT_COLUMN_OPTIONS
) -> tuple[Schema, Table, CoercionReport]:
    """Infer the schema of `raw_table` and coerce all its columns, parsing each only once."""
    inferred_columns = infer_columns(raw_table, options)
    columns = tuple(inferred.column for inferred in inferred_columns)
    results = map_columns(
        lambda inferred: _coerce_parsed_column(inferred.column, inferred.parsed, raw_table.decimal_mark),
        inferred_columns,
        raw_table.row_count,
    )
    table, report = _build_table_and_report(raw_table, columns, results)
    dropped_names = options.get_dropped_columns(raw_table)
    dropped_names &= {column.name for column in columns if column.role in (Role.INPUT, Role.ID)}
    # Column reports quote values, so dropped columns are omitted.
    column_reports = {name: counts for name, counts in report.columns.items() if name not in dropped_names}
    findings = tuple(
        finding
        for inferred in inferred_columns
        if inferred.column.name not in dropped_names
        for finding in inferred.findings
    )
    return Schema(columns), table, replace(report, columns=column_reports, findings=findings)


def coerce_table(raw_table: RawTable, columns: Iterable[Column]) -> tuple[Table, CoercionReport]:
    """Look up `columns` by name in `raw_table`, and coerce them to their training types."""
    columns = list(columns)
    source_names = _match_column_names(raw_table, [column.name for column in columns])
    decimal_marks = choose_table_marks(raw_table, columns, source_names)

    def coerce_column(column: Column) -> tuple[ColumnValues, ColumnCoercionReport]:
        with add_column_to_errors(column.name):
            series = raw_table.columns[source_names[column.name]]
            if column.kind is Kind.NUMBER:
                series = raw_table.mask_missing_codes(source_names[column.name], column.missing_codes)
            parsed = _parse_column(raw_table, series, column, decimal_marks[column.name])
            parsed = restore_letter_codes(parsed, series, column.special_codes)
            return _coerce_parsed_column(column, parsed, raw_table.decimal_mark)

    return _build_table_and_report(raw_table, columns, map_columns(coerce_column, columns, raw_table.row_count))


def coerce_scalar(column: Column, value: object, decimal_mark: str | None = None) -> float | str | None:
    """Coerce `value` as `coerce_table` and `CoercionReport.check_parse_rate` would a one-row table.

    Return None for a missing value, and a tagged NaN for a special code. `decimal_mark` disambiguates `1,250`, and
    defaults to the training mark.
    """
    if column.kind is Kind.NUMBER or column.kind is Kind.DATE:
        if column.kind is Kind.NUMBER and (type(value) is float or (type(value) is int and abs(value) < 1e300)):
            number: float | None = float(value)
        else:
            number = _parse_scalar(column, value, decimal_mark or column.decimal_mark or ".")
        if number is None or not math.isfinite(number):
            return None
        for code in column.missing_codes:
            if number == code or (code % 1 and number == round_scalar_to_float32(code)):
                return float(tag_codes(np.array([code]))[0]) if code in column.special_codes else None
        if number and column.is_percent is not None and (column.is_percent or type(value) is str):
            _check_scalar_percent(column, value, number)
        return number if column.is_float32 is None else _match_scalar_precision(column, number)
    text = format_scalar(value)
    return None if text is None else column.vocabulary.match_category(text)


def _check_scalar_percent(column: Column, value: object, number: float) -> None:
    if (isinstance(value, str) and "%" in normalize_text(value)) != column.is_percent:
        with add_column_to_errors(column.name):
            check_percent_scale(column, number, count=1, is_text=isinstance(value, str))


def _match_scalar_precision(column: Column, number: float) -> float:
    if column.is_float32:
        return round_scalar_to_float32(number)
    return column.high_precision_values_by_float32.get(number) or restore_scalar_decimal(number)


def _parse_scalar(column: Column, value: object, decimal_mark: str) -> float | None:
    if (text := format_scalar(value)) is None:
        return None
    if is_missing_token(text, column.missing_tokens):
        return code if (code := LETTER_CODES.get(text.strip().lower())) in column.special_codes else None
    if column.kind is Kind.NUMBER:
        if isinstance(value, timedelta):
            return value.total_seconds()
        text = text.strip().removesuffix(column.unit)
        mark = decimal_mark if isinstance(value, str) else "."
        number = float(value) if isinstance(value, np.floating) else _parse_number_or_boolean(text, mark, column.format)
    else:
        with add_column_to_errors(column.name):
            number = _parse_scalar_date(column, value, text)
    if number is None:
        raise DataError(f"Column {column.name!r} is unreadable: {text[:40]!r} is not a {column.kind}.")
    return number


def _parse_scalar_date(column: Column, value: object, text: str) -> float | None:
    if isinstance(value, datetime):
        check_zones(column.has_time_zone, {value.tzinfo is not None})
        return to_epoch_seconds(value)
    if isinstance(value, np.datetime64):
        check_zones(column.has_time_zone, {False} if ":" in text else ())
        return float(np.clip(value.astype("datetime64[us]").astype(np.int64) / 1e6, MIN_SECONDS, MAX_SECONDS))
    orders = (True, False) if column.day_first is None else (column.day_first,)
    dates = {date for day_first in orders if (date := parse_date(text, day_first, column.max_year, column.format))}
    if len(dates) > 1:
        raise DataError(f"the day and month order of {text!r} is ambiguous. Use the format YYYY-MM-DD.")
    check_zones(column.has_time_zone, {date.has_time_zone for date in dates})
    return dates.pop().seconds if dates else None


def _parse_number_or_boolean(text: str, decimal_mark: str | None, number_format: str) -> float | None:
    """Parse `text` as a number, accepting `true` and `false` for an indicator that was 0 or 1 in training."""
    number = parse_number(text, decimal_mark, number_format)
    return {"true": 1.0, "false": 0.0}.get(normalize_text(text)) if number is None else number


def _match_column_names(raw_table: RawTable, names: list[str]) -> dict[str, str]:
    """Map each of `names` to its column in `raw_table`. An exact match is never reused for another name."""
    reserved_names = set(names)
    source_names = {
        name: source_name
        for name in names
        if (source_name := raw_table.find_column_name(name))
        and (source_name == name or source_name not in reserved_names)
    }
    if missing_names := [name for name in names if name not in source_names]:
        unused_names = [name for name in raw_table.columns if name not in source_names.values()]
        match = str(build_unknown_name_error("column", missing_names[0], unused_names)).partition("Did you mean ")[2]
        plural = "s" * (len(missing_names) > 1)
        hint = f"Did you mean {match} If so, rename it." if match and not plural else f"Add the missing column{plural}."
        raise DataError(
            f"The model needs the column{plural} {format_names(missing_names, 10)}, "
            f"which {raw_table.name} lacks. {hint}"
        )
    return source_names


def _parse_column(raw_table: RawTable, series: pl.Series, column: Column, decimal_mark: str | None) -> ParsedColumn:
    if column.kind is Kind.NUMBER:
        parsed = parse_numbers(strip_unit(series, column.unit), decimal_mark, column.format, _parse_number_or_boolean)
        check_percents(column, parsed, raw_table.is_untyped or has_string_dtype(series))
        if column.is_float32 is None:
            return parsed
        numbers = np.asarray(parsed.values)
        matched = (
            round_to_float32(numbers) if column.is_float32 else restore_float64(numbers, column.high_precision_values)
        )
        if any(abs(code) > 2**24 for code in column.missing_codes):  # float32 would alter these codes
            matched = np.where(is_missing_code(numbers, column.missing_codes), numbers.astype(np.float64), matched)
        return replace(parsed, values=matched)
    if column.kind is Kind.DATE:
        parsed = parse_dates(
            series,
            column.day_first if raw_table.day_first is None else raw_table.day_first,
            column.max_year,
            column.format,
        )
        check_zones(column.has_time_zone, parsed.time_zone_flags)
        return parsed
    return ParsedColumn(factorize_series(series))


def _build_table_and_report(
    raw_table: RawTable, columns: Sequence[Column], results: list[tuple[ColumnValues, ColumnCoercionReport]]
) -> tuple[Table, CoercionReport]:
    kinds = {column.name: column.kind for column in columns}
    arrays = {column.name: values for column, (values, _) in zip(columns, results, strict=True)}
    reports = {column.name: report for column, (_, report) in zip(columns, results, strict=True)}
    return Table(arrays, kinds, raw_table.row_count), CoercionReport(reports, raw_table.skipped_rows)


def _coerce_parsed_column(
    column: Column, parsed: ParsedColumn, decimal_mark: str | None
) -> tuple[ColumnValues, ColumnCoercionReport]:
    if isinstance(parsed.values, CategoricalArray):
        return _coerce_categories(column, parsed.values, decimal_mark)
    values, row_count = parsed.values, len(parsed.values)
    values = _downcast_to_float32(values) if column.kind is Kind.NUMBER else values
    if column.missing_codes and (is_code := is_missing_code(parsed.values, column.missing_codes)).any():
        values = np.where(is_code, np.nan, values.astype(np.float64) if column.special_codes else values)
        for code in column.special_codes:
            values[is_missing_code(parsed.values, [code])] = tag_codes(np.array([code]))
    missing_count = int(np.count_nonzero(np.isnan(values)))
    unexpected_counts = {
        text: count for text, count in parsed.unparsed_counts.items() if not _is_expected_missing_token(column, text)
    }
    placeholder_count = sum(count for text, count in unexpected_counts.items() if is_missing_token(text))
    return values, ColumnCoercionReport(
        row_count,
        valid_count=row_count - missing_count,
        unparsable_count=sum(unexpected_counts.values()) - placeholder_count,
        placeholder_count=placeholder_count,
        new_missing_count=missing_count - sum(unexpected_counts.values()) if column.is_complete else 0,
        examples=select_examples(sorted(unexpected_counts, key=is_missing_token)),
        currencies=parsed.currencies,
    )


def _is_expected_missing_token(column: Column, text: str) -> bool:
    """Return whether `text` is a standard null token, or a missing token that the user declared for `column`."""
    return is_null_token(text) or (normalize_category(text) in column.missing_tokens and not is_missing_token(text))


def _downcast_to_float32(values: Array) -> Array:
    """Return `values` as float32 if the cast is lossless, and otherwise as float64."""
    with np.errstate(over="ignore"):
        for sample in (values[:100], values):
            downcast = sample.astype(np.float32, copy=False)
            if sample.itemsize > 2 and ((downcast != sample) & (sample == sample)).any():
                return values.astype(np.float64, copy=False)
    return downcast


def _coerce_categories(
    column: Column, values: CategoricalArray, decimal_mark: str | None
) -> tuple[ColumnValues, ColumnCoercionReport]:
    vocabulary, counts = column.vocabulary, values.counts
    matched = [vocabulary.match_category(text, decimal_mark) for text in values.categories]
    coerced = values if matched == values.categories else values.rename_categories([*matched, None])
    missing_indices = [index for index, category in enumerate(matched) if category is None]
    unseen_categories = {
        index: category
        for index, category in enumerate(matched if column.categories else ())
        if category and category not in vocabulary.exact_matches
    }
    valid_count = int(counts.sum() - counts[missing_indices].sum())
    return coerced, ColumnCoercionReport(
        len(values),
        valid_count=valid_count,
        unseen_count=int(counts[list(unseen_categories)].sum()),
        expected_unlisted=column.unlisted_fraction * len(values),
        new_missing_count=len(values) - valid_count if column.is_complete else 0,
        examples=select_examples(list(unseen_categories.values())),
    )
