"""SQL that parses formatted numbers, such as `$2,551`, `(12.50)`, `85.0%`, `1.250,5` and `70 kg`."""

import re

from outfold.converters.sql_dialects import SqlDialect
from outfold.converters.sql_syntax import Cases, format_cases, format_subquery
from outfold.data.formats import (
    CURRENCY_BY_SYMBOL,
    CURRENCY_PATTERN,
    NUMBER_LAYOUTS,
    PERCENT_LAYOUTS,
    ZERO_LAYOUTS,
    list_affixes,
)
from outfold.data.scalar_parsing import normalize_category
from outfold.data.schema import Column

_SPACES = " \u00a0\u202f"


def list_number_cases(reference: str, column: Column, dialect: SqlDialect, error: str) -> Cases:
    """Return the cases that read `reference` of `column` if it has a numeric type. `error` is SQL that rejects it."""
    cases = [(dialect.is_number.format(reference), dialect.number_cast_template.format(reference))]
    if dialect.name == "duckdb":  # widening the FLOAT 5.13 would give 5.130000114
        cases.append((f"TYPEOF({reference}) = 'FLOAT'", f"CAST(CAST({reference} AS TEXT) AS DOUBLE)"))
    if (max_fraction := compute_max_fraction(column)) is None:
        return cases

    def add_scale_check(value: str) -> str:
        conditions = [f"ABS({value}) BETWEEN {dialect.format_number(max_fraction)} AND 1e308"]
        conditions += [f"{value} <> {dialect.format_number(code)}" for code in column.missing_codes]
        return format_cases([(" AND ".join(conditions), error)], value)

    return [(condition, add_scale_check(value)) for condition, value in cases]


def render_number_parser(text: str, column: Column, dialect: SqlDialect, error: str) -> str:
    """Return SQL that parses `text` in the format of `column`, or else evaluates `error`."""
    default = f"CASE LOWER({text}) WHEN 'true' THEN 1.0 WHEN 'false' THEN 0.0 ELSE {error} END"
    parsed = (_render_regex_parser if dialect.has_regex else _render_glob_parser)("bare", column, dialect, default)
    parsed = dialect.bind_variable("bare", _render_affix_removal(text, column, dialect), parsed)
    if not column.is_percent:
        return parsed
    # Without its percent sign, a value other than 0 or a missing code may be off by a factor of 100.
    codes = dialect.format_list(["0", *(normalize_category(str(code)) for code in column.missing_codes)])
    is_ambiguous = f"{text} NOT LIKE '%!%%' ESCAPE '!' AND LTRIM({text}, '0.,') <> '' AND {text} NOT IN {codes}"
    return format_cases([(is_ambiguous, error)], parsed)


def compute_max_fraction(column: Column) -> float | None:
    """Return the largest typed number that is read as a fraction in a `column` of percentages, or None for no limit.

    A larger number is closer to the training range when it is divided by 100.
    """
    if not (column.is_percent and column.magnitudes):
        return None
    low, _, high = column.magnitudes
    return float(max(2 * 10**high, 10 ** ((low + high) / 2 + 1)))


def _render_affix_removal(text: str, column: Column, dialect: SqlDialect) -> str:
    """Return SQL for `text` with the unit of `column` removed, or the affixes of its format replaced by their sign."""
    cases = []
    for prefix, suffix, sign in [*([("", column.unit, "")] if column.unit else []), *list_affixes(column.format)]:
        escaped = (re.sub("([!%_])", r"!\1", affix) for affix in (prefix, suffix))
        condition = (
            f"LOWER({text}) LIKE LOWER({dialect.format_string('%'.join(escaped))}{dialect.binary_collation}) ESCAPE '!'"
        )
        inner = f"SUBSTR({text}, {len(prefix) + 1}, LENGTH({text}) - {len(prefix + suffix)})"
        cases.append((condition, f"'{sign}' || TRIM({inner}, '{_SPACES}')"))
    return format_cases(cases, text)


def _get_separators(column: Column) -> tuple[str, str]:
    """Return the decimal mark and the thousands separator."""
    return (",", ".") if column.decimal_mark == "," else (".", ",")


def _render_regex_parser(text: str, column: Column, dialect: SqlDialect, default: str) -> str:
    mark, separator = _get_separators(column)
    marked = f"REGEXP_REPLACE(LOWER({text}), '{CURRENCY_PATTERN}', '$')"
    group = f"[{separator}'{_SPACES}]"
    digits = rf"(([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    layout = f"REGEXP_REPLACE(REGEXP_REPLACE({marked}, {dialect.format_string(digits)}, '#'), '[{_SPACES}]', '', 'g')"
    magnitude = f"REGEXP_REPLACE({marked}, '[^0-9{mark}]', '', 'g')"
    formatted = (
        f"{layout} IN {_format_layouts(column, dialect)} AND {text} NOT LIKE '%#%'",
        _apply_affixes(magnitude, text, column),
    )
    plain = (rf"{text} ~ '^[-+]?(\d+[.]?\d*|[.]\d+)([eE][-+]?\d+)?$'", f"CAST({text} AS FLOAT8)")
    zero = (f"{layout} IN {dialect.format_list(ZERO_LAYOUTS)}", "0.0")
    return format_cases([plain, formatted, zero] if mark == "." else [formatted, plain, zero], default)


def _render_glob_parser(text: str, column: Column, dialect: SqlDialect, default: str) -> str:
    """Return a subquery that splits `text` and validates each part, for SQLite, which has no regular expressions."""
    mark, separator = _get_separators(column)
    currencies = ("", *(symbol for symbol in CURRENCY_BY_SYMBOL if "." not in symbol))
    affixes = "".join(sorted(set("".join(currencies) + "+-()%" + _SPACES)))
    grouped = "whole"
    for character in f"'{_SPACES}":
        grouped = f"REPLACE({grouped}, {dialect.format_string(character)}, '{separator}')"
    steps = [
        f"LOWER({text}) AS value",
        f"*, TRIM(value, '{affixes}') AS digits",
        f"*, REPLACE(REPLACE(REPLACE(value, digits, '#'), ' ', ''), CHAR(160), '') AS layout,"
        f" SUBSTR(digits, 1, INSTR(digits || '{mark}', '{mark}') - 1) AS whole",
        f"*, TRIM(layout, '+-()%#') AS currency, {grouped} AS grouped, SUBSTR(digits, LENGTH(whole) + 1) AS fraction",
    ]
    invalid_groups = ("[0G]*", "*GG*", "*G?G*", "*[0-9][0-9][0-9][0-9]*", "*[^0-9G]*")
    is_grouped = " AND ".join(
        [
            f"grouped GLOB '*{separator}[0-9][0-9][0-9]'",
            *(f"grouped NOT GLOB '{glob.replace('G', separator)}'" for glob in invalid_groups),
        ]
    )
    is_formatted = (
        f"currency IN {dialect.format_list(currencies)}"
        f" AND REPLACE(layout, currency, '$') IN {_format_layouts(column, dialect)}"
        f" AND digits GLOB '*[0-9]*' AND fraction NOT GLOB '?*[^0-9]*' AND (whole NOT GLOB '*[^0-9]*' OR {is_grouped})"
    )
    number = _apply_affixes(f"REPLACE(grouped, '{separator}', '') || fraction", "value", column)
    # A comparison with a number converts text only if all of it is a numeric literal.
    plain = [(f"CAST({text} AS REAL) = {text}", f"CAST({text} AS REAL)")]
    is_zero = f"REPLACE(layout, currency, '$') IN {dialect.format_list(ZERO_LAYOUTS)}"
    formatted = [(is_formatted, number), (f"currency IN {dialect.format_list(currencies)} AND {is_zero}", "0.0")]
    if mark == ",":
        return format_subquery(steps, format_cases([*formatted, *plain], default))
    return format_cases(plain, format_subquery(steps, format_cases(formatted, default)))


def _format_layouts(column: Column, dialect: SqlDialect) -> str:
    """Return the layouts that are valid in `column`, as the right operand of IN."""
    return dialect.format_list(NUMBER_LAYOUTS if column.is_percent is False else NUMBER_LAYOUTS | PERCENT_LAYOUTS)


def _apply_affixes(magnitude: str, text: str, column: Column) -> str:
    """Return the number with the digits `magnitude`, and the sign and percent sign of `text`."""
    digits = f"REPLACE({magnitude}, ',', '.')" if column.decimal_mark == "," else magnitude
    sign = f"CASE WHEN {text} LIKE '%-%' OR {text} LIKE '%(%' THEN '-' ELSE '' END"
    exponent = f"CASE WHEN {text} LIKE '%!%%' ESCAPE '!' THEN 'e-2' ELSE '' END"  # exact, unlike a division
    return f"CAST({sign} || {digits} || {exponent} AS FLOAT8)"
