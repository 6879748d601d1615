"""The description of one parsed column: its role, level of measurement, formats and missing codes."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.data.column_options import ColumnDeclaration
from outfold.data.column_parsing import ParsedColumn
from outfold.data.date_parsing import parse_date
from outfold.data.distinct_values import count_distinct_numbers
from outfold.data.float_precision import find_high_precision_values, infer_float32
from outfold.data.format_inference import DATE_PLACEHOLDER_PATTERN
from outfold.data.formats import TIME_OF_DAY_FORMAT
from outfold.data.id_detection import is_exact_id_name, is_id_by_cardinality, is_id_by_name, is_row_number
from outfold.data.missing_codes import (
    detect_categorical_missing_codes,
    detect_missing_codes,
    detect_placeholder_dates,
    is_missing_code,
    parse_missing_codes,
)
from outfold.data.percentages import compute_magnitudes, infer_percent
from outfold.data.scalar_parsing import (
    UNIVERSAL_MISSING_TOKENS,
    is_missing_token,
    normalize_category,
)
from outfold.data.schema import SCORING_ROLES, Column, MeasurementLevel, Role
from outfold.data.special_codes import LETTER_CODES
from outfold.data.table import Array, CategoricalArray, Kind
from outfold.data.vocabulary import build_category_mapping
from outfold.findings import Finding

_MAX_ORDINAL_VALUES = 32


@dataclass(frozen=True)
class InferredColumn:
    """A column's schema entry, with the values that were parsed to infer it."""

    column: Column
    parsed: ParsedColumn
    candidate_missing_codes: tuple[float, ...] = ()
    has_confirmed_missing_codes: bool = False  # whether its missing codes confirm other columns' candidates
    findings: tuple[Finding, ...] = ()


def infer_numeric_column(
    declaration: ColumnDeclaration,
    parsed: ParsedColumn,
    missing_tokens: tuple[str, ...],
    external_codes: tuple[float, ...] = (),
) -> InferredColumn:
    """Describe a column of numbers."""
    numbers = np.asarray(parsed.values)
    values, counts = count_distinct_numbers(numbers)
    own_codes = [*external_codes, *(declaration.missing_codes or ()), *_find_letter_codes(values)]
    codes = [*parse_missing_codes(missing_tokens), *own_codes]
    is_declared = is_missing_code(values, codes)
    confirmed_codes, candidate_codes = (
        detect_missing_codes(values[~is_declared], counts[~is_declared])
        if _should_infer_missing_codes(declaration)
        else ([], [])
    )
    if (
        _should_infer_missing_codes(declaration)
        and declaration.name.lower().endswith("_bin")
        and values.tolist() == [-1, 0, 1]
    ):
        confirmed_codes = [-1.0]
    is_valid = ~is_declared & ~is_missing_code(values, confirmed_codes)
    values, valid_count = values[is_valid].astype(np.float64), int(counts[is_valid].sum())
    is_integer = bool((values == np.floor(values)).all())
    if len(values) == 2 or (len(values) == 1 and values[0] in (0, 1)):
        level = MeasurementLevel.BINARY
    elif is_integer and 0 < len(values) <= _MAX_ORDINAL_VALUES and values[-1] <= values[0] + 2 * _MAX_ORDINAL_VALUES:
        level = MeasurementLevel.ORDINAL
    else:
        level = MeasurementLevel.INTERVAL
    is_id = is_integer and (
        is_id_by_name(declaration.name, len(values), valid_count)
        or is_row_number(declaration.name, values, len(numbers))
    )
    is_id = is_id or is_exact_id_name(declaration.name)
    column = _build_column(declaration, Kind.NUMBER, level, is_id, len(values), valid_count == len(numbers))
    missing_codes, tokens = tuple(sorted({*codes, *confirmed_codes})), _collect_missing_tokens(parsed, missing_tokens)
    column = replace(column, missing_codes=missing_codes, missing_tokens=tokens, unit=parsed.unit, format=parsed.format)
    column = _add_special_codes(column, numbers, [*own_codes, *confirmed_codes], valid_count)
    return InferredColumn(
        _add_number_format(column, parsed, values, counts[is_valid]),
        parsed,
        tuple(candidate_codes),
        bool(confirmed_codes),
    )


def _find_letter_codes(values: Array) -> list[float]:
    return [value for value in np.unique(values[values < -1e11]).tolist() if value in LETTER_CODES.values()]


def _add_special_codes(column: Column, values: Array, codes: list[float], valid_count: int) -> Column:
    """Return `column` with `codes` as special codes, unless all its missing `values` are of one kind."""
    if not (codes and column.keep):
        return column
    counts = {code: np.count_nonzero(is_missing_code(values, [code])) for code in sorted(codes)}
    present_codes = tuple(float(code) for code, count in counts.items() if count)
    has_other_missing = valid_count + sum(counts.values()) < len(values)
    return replace(column, special_codes=present_codes) if len(present_codes) + has_other_missing > 1 else column


def _add_number_format(column: Column, parsed: ParsedColumn, values: Array, counts: Array) -> Column:
    """Return `column` with its number format. `values` are its sorted distinct values, without missing codes."""
    column = replace(column, decimal_mark=parsed.decimal_mark, is_percent=infer_percent(parsed, column.missing_codes))
    if not column.keep and column.role not in SCORING_ROLES:
        return column
    is_float32 = infer_float32(values)
    high_precision_values = (
        find_high_precision_values(values, counts) if is_float32 is False and column.role is Role.INPUT else ()
    )
    return replace(
        column,
        is_float32=is_float32,
        high_precision_values=high_precision_values,
        magnitudes=compute_magnitudes(values, counts),
    )


def infer_date_column(
    declaration: ColumnDeclaration, parsed: ParsedColumn, missing_tokens: tuple[str, ...]
) -> InferredColumn:
    """Describe a column of dates."""
    dates = (parse_date(token, bool(parsed.day_first), parsed.max_year) for token in missing_tokens)
    codes, seconds = tuple(date.seconds for date in dates if date), np.asarray(parsed.values)
    own_codes = _find_letter_codes(seconds)
    valid = seconds[~np.isnan(seconds) & ~np.isin(seconds, [*codes, *own_codes])]
    if (
        declaration.role is not Role.TARGET
        and declaration.missing_codes is None
        and parsed.format != TIME_OF_DAY_FORMAT
    ):
        own_codes += detect_placeholder_dates(valid)
        valid = valid[~np.isin(valid, own_codes)]
    placeholders = filter(DATE_PLACEHOLDER_PATTERN.fullmatch, map(normalize_category, parsed.unparsed_counts))
    distinct_count = 0 if len(valid) == 0 else 1 + int(valid.min() < valid.max())  # capped at 2
    column = replace(
        _build_column(
            declaration, Kind.DATE, MeasurementLevel.DATETIME, False, distinct_count, len(valid) == len(seconds)
        ),
        missing_codes=(*codes, *own_codes),
        missing_tokens=_collect_missing_tokens(parsed, (*missing_tokens, *placeholders)),
        format=parsed.format,
        day_first=parsed.day_first,
        has_time_zone=None if len(parsed.time_zone_flags) == 2 else True in parsed.time_zone_flags,
        max_year=parsed.max_year,
    )
    return InferredColumn(_add_special_codes(column, seconds, own_codes, len(valid)), parsed)


def _collect_missing_tokens(parsed: ParsedColumn, missing_tokens: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        sorted({*missing_tokens, *(text.strip() for text in parsed.unparsed_counts if is_missing_token(text))})
    )


def infer_string_column(
    declaration: ColumnDeclaration, parsed: ParsedColumn, missing_tokens: tuple[str, ...]
) -> InferredColumn:
    """Describe a column of strings as categories or as text."""
    assert isinstance(parsed.values, CategoricalArray)
    categories, row_count = parsed.values.categories, len(parsed.values)
    all_counts = parsed.values.counts
    all_missing_tokens = {"", *missing_tokens, *UNIVERSAL_MISSING_TOKENS}
    counts = all_counts[np.array([category.strip() not in all_missing_tokens for category in categories], bool)]
    distinct_count, valid_count = len(counts), int(counts.sum())
    sample = categories[:: len(categories) // 200 + 1]
    has_phrases = 2 * sum(" " in category.strip() for category in sample) > len(sample)
    is_id = is_id_by_name(declaration.name, distinct_count, valid_count) or (
        not has_phrases and is_id_by_cardinality(distinct_count, valid_count, row_count)
    )
    is_text = declaration.kind is Kind.TEXT or (
        declaration.kind is None and has_phrases and not is_id and distinct_count > max(10, valid_count / 2)
    )
    kind, level = (Kind.TEXT, MeasurementLevel.TEXT) if is_text else (Kind.CATEGORY, MeasurementLevel.NOMINAL)
    column = _build_column(declaration, kind, level, is_id, distinct_count, valid_count == row_count)
    # Free text and identifiers have an open set of values, which must not be stored in a model file.
    if is_text or (column.role in (Role.ID, Role.GROUP) and not column.keep):
        return InferredColumn(replace(column, missing_tokens=missing_tokens), parsed)
    counts_by_name = dict(zip(categories, all_counts.tolist(), strict=True))
    return _infer_categorical_column(declaration, parsed, counts_by_name, missing_tokens)


def _infer_categorical_column(
    declaration: ColumnDeclaration, parsed: ParsedColumn, counts: dict[str, int], missing_tokens: tuple[str, ...]
) -> InferredColumn:
    codes = (
        detect_categorical_missing_codes(counts)
        if _should_infer_missing_codes(declaration)
        else [normalize_category(str(code)) for code in declaration.missing_codes or ()]
    )
    category_by_text = build_category_mapping(counts, {*missing_tokens, *codes})
    categories = sorted({category for category in category_by_text.values() if category is not None})
    valid_count = sum(count for text, count in counts.items() if category_by_text[text] is not None)
    is_binary = len(categories) == 2 and not has_categorical_suffix(declaration) and declaration.kind is None
    column = replace(
        _build_column(
            declaration,
            Kind.CATEGORY,
            MeasurementLevel.BINARY if is_binary else MeasurementLevel.NOMINAL,
            False,
            len(categories),
            valid_count == len(parsed.values),
        ),
        missing_codes=tuple(map(float, codes)),
        missing_tokens=tuple(
            sorted(
                {*missing_tokens, *(normalize_category(text) for text in counts if category_by_text[text] is None)}
                - {""}
            )
        ),
        categories=tuple(categories),
        aliases={
            text: category for text, category in category_by_text.items() if category is not None and category != text
        },
    )
    return InferredColumn(column, parsed, has_confirmed_missing_codes=bool(codes))


def _should_infer_missing_codes(declaration: ColumnDeclaration) -> bool:
    return declaration.role in (None, Role.INPUT) and declaration.missing_codes is None


def _build_column(
    declaration: ColumnDeclaration,
    kind: Kind,
    level: MeasurementLevel,
    is_id: bool,
    distinct_count: int,
    is_complete: bool,
) -> Column:
    is_untyped = declaration.kind is None and not declaration.format
    role = declaration.role or (Role.ID if is_id and not declaration.keep and is_untyped else Role.INPUT)
    is_varying = distinct_count > 1 or (distinct_count == 1 and not is_complete)
    is_usable = is_varying and (role is Role.INPUT or (role is Role.ORDER and kind is Kind.DATE))
    keep = role is not Role.TARGET and (is_usable if declaration.keep is None else declaration.keep)
    level = declaration.level or level
    return Column(declaration.name, role, level, kind, keep, is_complete, is_carried=declaration.is_carried)


def has_categorical_suffix(declaration: ColumnDeclaration) -> bool:
    """Return whether the name of `declaration` marks the column as categorical."""
    return (
        declaration.role is not Role.TARGET and declaration.level is None and declaration.name.lower().endswith("_cat")
    )
