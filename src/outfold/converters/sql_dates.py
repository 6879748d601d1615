"""SQL that parses dates and times, such as `2021-12-26`, `26.12.2021 17:45`, `12/26/21 5:45 PM` and `26-Dec-21`."""

from string import ascii_lowercase, digits

from outfold.converters.sql_dialects import SqlDialect
from outfold.converters.sql_syntax import Cases, format_cases, format_subquery
from outfold.data.formats import (
    CANONICAL_DATE_PATTERN,
    DATE_FIELDS,
    DATE_LAYOUTS,
    DEFAULT_MAX_YEAR,
    MONTH_PREFIXES,
    WORD_FIELDS,
    DateLayout,
    Rewrite,
    build_canonical_template,
    has_adjacent_digits,
    list_date_rewrites,
    split_date_format,
)
from outfold.data.schema import Column

_TIME_CHARACTERS = f"{digits}{ascii_lowercase}+-:. "
# DuckDB's CSV reader maps two-digit years to 1969-2068, regardless of the century of the training dates.
_DUCKDB_MAX_YEAR = 2068
_FUTURE_YEAR_COUNT = 10  # past `max_year`, in which a typed date is still accepted, such as that of a later birth


def list_date_cases(reference: str, column: Column, dialect: SqlDialect) -> Cases:
    """Return the cases that read `reference` of `column` as seconds since 1970, if it is typed or in plain ISO 8601."""
    if not dialect.has_regex:  # SQLite has no date type: a number is seconds since 1970, unless the format has digits
        functions = ("DATE",) if column.has_time_zone else ("DATE", "DATETIME")
        normalized = ", ".join(f"{function}({reference}, '+0 days')" for function in functions)
        iso_case = (f"{reference} IN ({normalized})", f"CAST(STRFTIME('%s', {reference}) AS REAL)")
        number_case = (dialect.is_number.format(reference), f"CAST({reference} AS REAL)")
        return [iso_case] if has_adjacent_digits(column.format) else [number_case, iso_case]
    text = f"CAST({reference} AS TEXT){dialect.binary_collation}"
    pattern = r"[1-9]\d\d\d-\d\d-\d\d" + ("" if column.has_time_zone else r"( \d\d:\d\d:[0-9.]+)?")
    seconds = f"CAST(EXTRACT(EPOCH FROM CAST({text} AS TIMESTAMP)) AS FLOAT8)"
    return [*_list_century_checks(reference, column, dialect), (f"{text} ~ '^{pattern}$'", seconds)]


def render_date_parser(text: str, column: Column, dialect: SqlDialect, error: str) -> str:
    """Return SQL that parses `text`, in the format of `column`, as seconds since 1970, or else evaluates `error`."""
    if dialect.has_regex:
        return _render_regex_parser(text, column, dialect, error)
    return _render_token_parser(text, column, dialect, error)


def _list_century_checks(reference: str, column: Column, dialect: SqlDialect) -> Cases:
    """Return the case that rejects a DATE to which DuckDB's CSV reader has probably given the wrong century."""
    min_year = max((column.max_year or _DUCKDB_MAX_YEAR) + _FUTURE_YEAR_COUNT + 1, 2000)
    if dialect.name != "duckdb" or min_year > _DUCKDB_MAX_YEAR:
        return []
    year = f"YEAR(TRY_CAST({reference} AS DATE))"
    is_out_of_range = f"TYPEOF({reference}) = 'DATE' AND {year} BETWEEN {min_year} AND {_DUCKDB_MAX_YEAR}"
    message = dialect.format_string(f"Wrong century in column {column.name}. Load two-digit years as text: ")
    return [(is_out_of_range, dialect.error.format(f"{message} || CAST({reference} AS TEXT)"))]


def _list_zone_checks(column: Column, has_time: str, has_zone: str, error: str) -> Cases:
    """Return the case that rejects a time with a zone where `column` had none in training, or the reverse."""
    if column.has_time_zone is None:
        return []
    return [(f"{has_time} AND NOT ({has_zone})" if column.has_time_zone else has_zone, error)]


def _render_regex_parser(text: str, column: Column, dialect: SqlDialect, error: str) -> str:
    """Return SQL that rewrites `text` as a canonical date, and adds up the groups of `CANONICAL_DATE_PATTERN`."""
    rewrites = [
        *list_date_rewrites(column.day_first, column.max_year, column.format),
        Rewrite(f"{CANONICAL_DATE_PATTERN}|^.*$", "|".join(f"{{{index}}}" for index in range(9))),
    ]
    groups = "REGEXP_REPLACE(" * len(rewrites) + f"LOWER({text})"
    for rewrite in rewrites:
        groups += f",\n      {dialect.format_string(rewrite.pattern)}, '{rewrite.format_replacement('\\{}')}')"
    date, hour, minute, second, fraction, meridiem, zone, hours, minutes = (
        f"SPLIT_PART(parts, '|', {number})" for number in range(1, 10)
    )

    def to_number(digits: str) -> str:
        return f"CAST('0' || {digits} AS FLOAT8)"

    hour_shift = f"CASE WHEN {meridiem} = 'p' AND {to_number(hour)} < 12 THEN 12"
    hour_shift += f" WHEN {meridiem} = 'a' AND {hour} = '12' THEN -12 ELSE 0 END"
    offset = f"({to_number(f'SUBSTR({hours}, 2)')} * 60 + {to_number(minutes)})"
    seconds = (
        f"CAST(EXTRACT(EPOCH FROM CAST({date} AS DATE)) AS FLOAT8) + ({to_number(hour)} + {hour_shift}) * 3600"
        f" + {to_number(minute)} * 60 + {to_number(f"{second} || '.' || {fraction} || '0'")}"
        f" + {offset} * CASE WHEN {hours} LIKE '-%' THEN 60 ELSE -60 END"
    )
    zone_checks = _list_zone_checks(column, f"{hour} <> ''", f"{zone} || {hours} <> ''", error)
    result = format_cases([(f"{date} = ''", error), *zone_checks], seconds)
    if dialect.supports_lists:
        return dialect.bind_variable("parts", groups, result)
    return format_subquery([f"{groups} AS parts"], result)


def _render_token_parser(text: str, column: Column, dialect: SqlDialect, error: str) -> str:
    """Return a subquery that splits `text` into three date fields and a time, for SQLite, which has no patterns."""
    max_year = column.max_year or DEFAULT_MAX_YEAR
    layouts = [layout for layout in DATE_LAYOUTS if layout.day_first in (None, column.day_first)]
    parts = format_cases([("source GLOB '@*'", "'ymd'"), *map(_render_layout_case, layouts)], "''")

    def select_field(part: str, default: str) -> str:
        fields = " ".join(f"WHEN {index + 1} THEN field_{index}" for index in range(3))
        return f"CASE INSTR(parts, '{part}') {fields} ELSE {default} END"

    year = f"IIF(LENGTH(year) = 2, {max_year} - ({max_year} - year) % 100, year)"
    month_names = " ".join(prefixes[:3] for prefixes in MONTH_PREFIXES)
    month = f"IIF(month GLOB '[0-9]*', month, (INSTR(' {month_names} ', ' ' || SUBSTR(month, 1, 3) || ' ') + 3) / 4)"
    steps = [
        *_list_format_steps(text, column.format, dialect),
        *_list_split_steps(),
        f"*, {parts} AS parts, IIF(tail_3 GLOB '[0-9][:.]*', '0', '') || tail_3 AS padded",
        f"*, {select_field('y', 'NULL')} AS year, {select_field('m', f'{select_field("q", "1")} * 3 - 2')} AS month,"
        f" {select_field('d', '1')} AS day",
        f"*, PRINTF('%04d-%02d-%02d', {year}, {month}, day) AS iso",
        *_list_clock_steps(),
    ]
    epoch, seconds_field, integer_field = (f"STRFTIME('%{part}', iso || ' ' || time)" for part in "sfS")
    meridiem_shift = (
        "CASE WHEN padded GLOB '*pm*' AND padded < '12' THEN 43200 WHEN padded GLOB '12*am*' THEN -43200 ELSE 0 END"
    )
    seconds = f"{epoch} + ({seconds_field} - {integer_field}) + {meridiem_shift}"
    has_zone = "padded GLOB '*[-+z]*' OR padded GLOB '*utc' OR padded GLOB '*gmt'"
    invalid = ("parts = '' OR DATE(iso, '+0 days') IS NOT iso", error)
    checks = [invalid, *_list_zone_checks(column, "padded <> ''", has_zone, error)]
    return format_subquery(steps, format_cases(checks, f"COALESCE({seconds}, {error})"))


def _render_layout_case(layout: DateLayout) -> tuple[str, str]:
    """Return the condition that the fields have `layout`, and the date part of each field as a string."""
    fields = [DATE_FIELDS[field] for field in layout.fields]
    conditions = [
        "(" + " OR ".join(f"field_{index} GLOB '{glob}'" for glob in field.globs) + ")"
        for index, field in enumerate(fields)
    ]
    if layout.separators and set(layout.fields).isdisjoint(WORD_FIELDS):
        conditions.append(f"tail_0 GLOB field_0 || '[{layout.separators}]*'")
    elif set(layout.fields).isdisjoint(WORD_FIELDS):
        conditions.append("tail_0 <> source")  # the digits had no separators
    if len(fields) == 2:
        conditions.append("tail_2 = ''")
    return " AND ".join(conditions), f"'{''.join(field.part for field in fields)}'"


def _list_format_steps(text: str, date_format: str, dialect: SqlDialect) -> list[str]:
    """Return the steps that give `source`: a canonical date if `text` has `date_format`, or else `text` itself."""
    if not date_format:
        return [f"LOWER({text}) AS source"]
    steps, parts, conditions = [f"LOWER({text}) AS rest_0"], {}, []
    tokens = split_date_format(date_format)
    for index, token in enumerate(tokens):
        rest, name = f"rest_{index}", f"token_{index}"
        if isinstance(token, str):
            length = str(len(token))
            conditions.append(f"{name} = {dialect.format_string(token)}")
        else:
            characters = digits if token.width else ascii_lowercase if token.part in "mp" else _TIME_CHARACTERS
            length = f"LENGTH({rest}) - LENGTH(LTRIM({rest}, '{characters}'))"
            length = f"MIN({length}, {token.width})" if token.width else length
            is_fixed = token.part in "yMS" or (token.width and has_adjacent_digits(date_format))
            conditions.append(f"LENGTH({name}) = {token.width}" if is_fixed else f"{name} <> ''")
            conditions += [f"{name} GLOB '[0-9]*:*'"] if token.part == "T" else []
            parts[token.part] = f"' || {name} || '"
        steps.append(f"*, SUBSTR({rest}, 1, {length}) AS {name}, SUBSTR({rest}, {length} + 1) AS rest_{index + 1}")
    is_match = " AND ".join([*conditions, f"rest_{len(tokens)} IN ('', '.0')"])
    return [*steps, f"IIF({is_match}, '{build_canonical_template(parts)}', rest_0) AS source"]


def _list_split_steps() -> list[str]:
    """Return the steps that split `source` into `field_0` to `field_2`. Each `tail_<i>` is the text from field i on."""
    steps = [
        f"*, IIF(source GLOB '{'[0-9]' * 8}*',"
        " SUBSTR(source, 1, 4) || ' ' || SUBSTR(source, 5, 2) || ' ' || SUBSTR(source, 7),"
        " LTRIM(source, '@')) AS tail_0"
    ]
    for index, separators in enumerate(("-/., ", "-/., ", "-:_, t")):
        tail = f"tail_{index}"
        remainder = f"LTRIM({tail}, IIF({tail} GLOB '[0-9]*', '{digits}', '{ascii_lowercase}'))"
        field = f"SUBSTR({tail}, 1, LENGTH({tail}) - LENGTH({remainder}))"
        steps.append(f"*, {field} AS field_{index}, LTRIM({remainder}, '{separators}') AS tail_{index + 1}")
    return steps


def _list_clock_steps() -> list[str]:
    """Return the steps that turn `padded` into a `time` that SQLite reads: HH:MM:SS.fff, and an offset as +HH:MM."""
    clock = "padded"
    for word in ("am", "pm", "utc", "gmt"):
        clock = f"REPLACE({clock}, '{word}', '')"
    steps = [f"*, {clock} AS clock_0"]
    for index, separator in enumerate("::."):
        name, start = f"clock_{index}", 3 * index + 2
        glob = ":".join(["[0-9][0-9]"] * (index + 1)) + "[.,:]*"
        replaced = f"SUBSTR({name}, 1, {start}) || '{separator}' || SUBSTR({name}, {start + 2})"
        steps.append(f"*, IIF({name} GLOB '{glob}', {replaced}, {name}) AS clock_{index + 1}")
    time = (
        "CASE WHEN clock_3 GLOB '*:*[-+][0-9][0-9]' THEN clock_3 || ':00'"
        " WHEN clock_3 GLOB '*:*[-+][0-9][0-9][0-9][0-9]'"
        " THEN SUBSTR(clock_3, 1, LENGTH(clock_3) - 2) || ':' || SUBSTR(clock_3, -2) ELSE UPPER(clock_3) END"
    )
    return [*steps, f"*, {time} AS time"]
