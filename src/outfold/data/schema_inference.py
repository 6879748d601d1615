"""Inference of each column's kind, measurement level and role, from its name and all its values."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from outfold.data.century_inference import parse_training_dates
from outfold.data.column_inference import (
    InferredColumn,
    has_categorical_suffix,
    infer_date_column,
    infer_numeric_column,
    infer_string_column,
)
from outfold.data.column_options import ColumnDeclaration, ColumnRoleOptions
from outfold.data.column_parsing import (
    ParsedColumn,
    parse_numbers,
    restore_letter_codes,
    strip_unit,
)
from outfold.data.date_parsing import parse_date_order, parse_timestamp
from outfold.data.factorization import factorize_series
from outfold.data.format_inference import (
    DATE_PLACEHOLDER_PATTERN,
    check_unknown_format,
    infer_date_format,
    infer_number_format,
)
from outfold.data.formats import (
    find_format_decimal_mark,
    is_number_format,
    list_affixes,
    split_date_format,
)
from outfold.data.id_detection import has_id_name
from outfold.data.personal_data import is_personal_column
from outfold.data.raw_table import RawTable, cast_to_string, has_long_integers, has_string_dtype
from outfold.data.scalar_parsing import (
    detect_decimal_mark,
    detect_unit,
    is_missing_token,
    normalize_category,
    parse_number,
)
from outfold.data.schema import SCORING_ROLES, Column, MeasurementLevel, Role, Schema
from outfold.data.special_codes import LETTER_CODES
from outfold.data.table import CategoricalArray, Kind
from outfold.exceptions import InputError, OptionError, format_names
from outfold.parallel.threads import map_columns

DEFAULT_COLUMN_OPTIONS = ColumnRoleOptions()
_DIGIT_CODE_PATTERN = r"^\s*(?:0\d+|\d{16,})\s*$"  # parsing would lose leading zeros or trailing digits
_DATE_CANDIDATE_PATTERN = re.compile(r"(?s)(?=.{4}).*\d\d")  # a year and more, as in 1Q24
_SAMPLE_SIZE = 60
_MAX_BAND_COUNT = 10


def infer_schema(raw_table: RawTable, options: ColumnRoleOptions = DEFAULT_COLUMN_OPTIONS) -> Schema:
    """Infer the schema of `raw_table`, subject to `options`."""
    return Schema(tuple(inferred.column for inferred in infer_columns(raw_table, options)))


def infer_columns(raw_table: RawTable, options: ColumnRoleOptions) -> list[InferredColumn]:
    """Infer and parse every column of `raw_table`, subject to `options`."""
    raw_table.check_not_empty()
    if options.date_order:
        raw_table = replace(raw_table, day_first=parse_date_order(options.date_order))
    missing_tokens = tuple(dict.fromkeys(normalize_category(str(token)) for token in options.missing))
    declarations = options.resolve_declarations(raw_table)
    results = map_columns(
        lambda declaration: _infer_column(raw_table, declaration, missing_tokens),
        declarations.values(),
        raw_table.row_count,
    )
    confirmed_codes = {
        code for inferred in results if inferred.has_confirmed_missing_codes for code in inferred.column.missing_codes
    }
    for index, inferred in enumerate(results):
        if codes := confirmed_codes.intersection(inferred.candidate_missing_codes):
            name = inferred.column.name
            external_codes = (*codes, *raw_table.missing_codes.get(name, ()))
            results[index] = infer_numeric_column(declarations[name], inferred.parsed, missing_tokens, external_codes)
    return results


@contextmanager
def add_column_to_errors(column_name: str) -> Iterator[None]:
    """Prefix `column_name` to the message of any `InputError` raised in the block, preserving its type."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"Column {column_name!r}: {error}") from None


def _infer_column(
    raw_table: RawTable, declaration: ColumnDeclaration, missing_tokens: tuple[str, ...]
) -> InferredColumn:
    with add_column_to_errors(declaration.name):
        try:
            kind, parsed = infer_kind_and_parse(raw_table, declaration, missing_tokens)
        except InputError as error:
            is_required = declaration.keep is not False and declaration.role not in (Role.ID, Role.GROUP)
            if is_required or declaration.role is Role.ORDER or isinstance(error, OptionError):
                raise
            # The column is not an input, so an ambiguous format is not an error.
            kind, parsed = Kind.CATEGORY, ParsedColumn(factorize_series(raw_table.columns[declaration.name]))
    series = raw_table.columns[declaration.name]
    parsed = restore_letter_codes(parsed, series, LETTER_CODES.values())
    if kind is Kind.NUMBER:
        return infer_numeric_column(
            declaration, parsed, missing_tokens, raw_table.missing_codes.get(declaration.name, ())
        )
    if kind is Kind.DATE:
        return infer_date_column(declaration, parsed, missing_tokens)
    assert isinstance(parsed.values, CategoricalArray)
    inferred = infer_string_column(declaration, parsed, missing_tokens)
    column = _add_category_order(inferred.column, declaration, series, parsed.values)
    if (
        declaration.kind is None
        and declaration.role not in (Role.ID, Role.GROUP)
        and not has_categorical_suffix(declaration)
    ):
        usage = "an identifier" if column.role is Role.ID else "text" if column.kind is Kind.TEXT else "categories"
        inferred = replace(inferred, findings=tuple(check_unknown_format(column.name, parsed.values, usage)))
    return replace(inferred, column=column)


def _add_category_order(
    column: Column, declaration: ColumnDeclaration, series: pl.Series, values: CategoricalArray
) -> Column:
    """Return `column` with the order of its categories, if `declaration` or the Enum type of `series` has one."""
    texts = declaration.category_order or (
        series.dtype.categories.to_list() if isinstance(series.dtype, pl.Enum) else ()
    )
    if not (texts and column.keep and column.categories) or is_personal_column(column.name, values):
        return column
    order = dict.fromkeys(map(column.vocabulary.match_category, texts))
    if unlisted := [category for category in column.categories if category not in order]:
        if declaration.category_order:
            raise OptionError(f"The `category_order` of {column.name!r} lacks {format_names(unlisted)}. Add them.")
        return column
    level = MeasurementLevel.ORDINAL if column.level is MeasurementLevel.NOMINAL else column.level
    return replace(column, level=declaration.level or level, category_order=tuple(filter(None, order)))


def infer_kind_and_parse(
    raw_table: RawTable, declaration: ColumnDeclaration, missing_tokens: tuple[str, ...]
) -> tuple[Kind, ParsedColumn]:
    """Parse a column as the kind in `declaration`, or else as the kind that nearly all its values have."""
    series, kind = raw_table.columns[declaration.name], declaration.kind
    if declaration.format:
        kind = Kind.NUMBER if is_number_format(declaration.format) else Kind.DATE
        (list_affixes if kind is Kind.NUMBER else split_date_format)(declaration.format)  # raises if it is invalid
    if kind is None and declaration.role in (Role.WEIGHT, *SCORING_ROLES):
        kind = Kind.NUMBER
    if kind is Kind.NUMBER:
        sample_texts = _sample_non_missing(cast_to_string(series), missing_tokens) if has_string_dtype(series) else []
        unit = "" if declaration.format else detect_unit(sample_texts)
        return kind, _parse_training_numbers(raw_table, series, sample_texts, unit, declaration.format)
    if kind is None and isinstance(series.dtype, pl.Date | pl.Datetime):
        kind = Kind.DATE
    if kind is Kind.DATE or (kind is None and _may_have_date_format(declaration, series)):
        date_format = declaration.format or infer_date_format(series, is_date=kind is Kind.DATE)
        if kind is Kind.DATE or date_format:
            parsed = parse_training_dates(declaration.name, series, raw_table.day_first, date_format)
            if kind is Kind.DATE or _is_date_format_confirmed(parsed, missing_tokens):
                return Kind.DATE, replace(parsed, format=date_format)
    if kind is None and not has_categorical_suffix(declaration) and series.dtype != pl.Boolean:
        if series.dtype.is_numeric() or isinstance(series.dtype, pl.Duration | pl.Null):
            if not has_long_integers(series):
                return Kind.NUMBER, _parse_training_numbers(raw_table, series, [], "")
        elif result := _parse_numbers_or_dates(
            raw_table, declaration.name, missing_tokens, allow_unit=declaration.role is not Role.TARGET
        ):
            return result
    return Kind.CATEGORY, ParsedColumn(factorize_series(series))


def _may_have_date_format(declaration: ColumnDeclaration, series: pl.Series) -> bool:
    """Return whether the column may hold times of day, or dates that are written as digits."""
    if series.dtype in (pl.Boolean, pl.Int8, pl.Int16, pl.Float32) or has_categorical_suffix(declaration):
        return False
    if declaration.role in (None, Role.INPUT):
        return declaration.level is None and not has_id_name(declaration.name)
    return declaration.role in (Role.ORDER, Role.ID)


def _is_date_format_confirmed(parsed: ParsedColumn, missing_tokens: tuple[str, ...]) -> bool:
    failure_counts = parsed.count_failures(missing_tokens)
    failure_count = sum(count for text, count in failure_counts.items() if not DATE_PLACEHOLDER_PATTERN.fullmatch(text))
    return failure_count <= 0.02 * int(np.count_nonzero(~np.isnan(np.asarray(parsed.values))))


def _parse_training_numbers(
    raw_table: RawTable, series: pl.Series, sample_texts: list[str], unit: str, number_format: str = ""
) -> ParsedColumn:
    """Parse `series` with the decimal mark of `number_format`, or else of `sample_texts`, or else of `raw_table`."""
    decimal_mark = find_format_decimal_mark(number_format) or (
        raw_table.decimal_mark
        if raw_table.is_decimal_mark_final
        else detect_decimal_mark(sample_texts) or raw_table.decimal_mark
    )
    if sample_texts and not number_format:
        number_format = infer_number_format(cast_to_string(series))
    parsed = parse_numbers(strip_unit(series, unit), decimal_mark, number_format)
    return replace(
        parsed,
        unit=unit,
        format=number_format,
        decimal_mark=decimal_mark if raw_table.is_untyped else parsed.decimal_mark,
    )


def _sample_non_missing(texts: pl.Series, missing_tokens: tuple[str, ...]) -> list[str]:
    """Sample non-missing `texts` at regular intervals, so that a non-numeric column need not be parsed in full."""
    non_null = texts.drop_nulls() if texts.has_nulls() else texts
    sample_texts = [
        text
        for text in non_null.gather_every(len(non_null) // _SAMPLE_SIZE + 1).to_list()
        if not is_missing_token(text, missing_tokens)
    ]
    return sample_texts or [
        text for text in non_null.unique().sort().head(_SAMPLE_SIZE) if not is_missing_token(text, missing_tokens)
    ]


def _parse_numbers_or_dates(
    raw_table: RawTable, name: str, missing_tokens: tuple[str, ...], allow_unit: bool
) -> tuple[Kind, ParsedColumn] | None:
    texts = cast_to_string(raw_table.columns[name])
    if raw_table.decimal_mark == "." and _has_only_plain_numbers(texts):
        return (
            None
            if _has_digit_codes(texts.drop_nulls())
            else (Kind.NUMBER, _parse_training_numbers(raw_table, texts, [], ""))
        )
    sample_texts = _sample_non_missing(texts, missing_tokens)
    if not sample_texts and texts.str.strip_chars().replace("", None).drop_nulls().n_unique() > 1:
        return None  # without any number, `None` and `unknown` are categories
    unit = detect_unit(sample_texts) if allow_unit else ""
    if unit or 2 * sum(parse_number(text) is not None for text in sample_texts) >= len(sample_texts):
        if _has_digit_codes(strip_unit(texts, unit).drop_nulls()):
            return None
        parsed = _parse_training_numbers(raw_table, texts, sample_texts, unit)
        is_numeric = _is_parse_rate_acceptable(parsed, missing_tokens) and not _has_open_band(texts)
        return (Kind.NUMBER, parsed) if is_numeric else None
    candidates = Counter(text for text in sample_texts if _DATE_CANDIDATE_PATTERN.match(text))
    date_counts = (
        count
        for text, count in candidates.items()
        if (parse_timestamp(text, True) or parse_timestamp(text, False)) is not None
    )
    min_count = len(sample_texts) / 2
    if candidates.total() >= min_count and sum(date_counts) >= min_count:
        parsed = parse_training_dates(name, texts, raw_table.day_first)
        return (Kind.DATE, parsed) if _is_parse_rate_acceptable(parsed, missing_tokens) else None
    return None


def _has_only_plain_numbers(texts: pl.Series) -> bool:
    return all(
        part.cast(pl.Float64, strict=False).null_count() == part.null_count() for part in (texts.head(20), texts)
    )


def _has_open_band(texts: pl.Series) -> bool:
    """Return whether `texts` are a few bands such as 0, 1, 2 and `3+`, rather than numbers with a cap such as `85+`."""
    return texts.str.ends_with("+").any() and texts.n_unique() <= _MAX_BAND_COUNT


def _has_digit_codes(texts: pl.Series) -> bool:
    """Return whether digit codes are frequent in `texts`, or parsing would merge two values such as `042` and `42`."""
    code_count = texts.str.contains(_DIGIT_CODE_PATTERN).sum()
    if code_count == 0 or 100 * code_count > len(texts):
        return code_count > 0
    digits = texts.str.strip_chars().unique()
    digits = digits.filter(digits.str.contains(r"^\d+$"))
    return digits.cast(pl.Float64, strict=False).n_unique() < len(digits)


def _is_parse_rate_acceptable(parsed: ParsedColumn, missing_tokens: tuple[str, ...]) -> bool:
    """Return whether the unparsed values are typing errors, rather than categories such as `4+` after 1, 2 and 3."""
    if not (failure_counts := parsed.count_failures(missing_tokens)):
        return True
    values = np.asarray(parsed.values)
    values = values[~np.isnan(values)]
    failure_count, distinct_count = sum(failure_counts.values()), len(np.unique(values))
    failure_rate = failure_count / (failure_count + len(values))
    if distinct_count > 10:
        return failure_rate <= 0.1 or (failure_rate <= 0.4 and len(failure_counts) <= 3)
    return failure_rate <= 0.01 or (failure_count == 1 and failure_rate <= 0.25)
