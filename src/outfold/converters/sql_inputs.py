"""The table named `input`: its identifiers, and the SQL that reads each column in the format fixed at fit."""

import re
from collections import Counter
from collections.abc import Iterable

from outfold.converters.sql_dates import list_date_cases, render_date_parser
from outfold.converters.sql_dialects import SqlDialect
from outfold.converters.sql_numbers import list_number_cases, render_number_parser
from outfold.converters.sql_syntax import format_cases
from outfold.data.scalar_parsing import UNIVERSAL_MISSING_TOKENS
from outfold.data.schema import Column
from outfold.data.special_codes import LETTER_CODES
from outfold.data.table import Kind

_TEXT = "trimmed"  # the SQL variable that holds the text of a value
_MISSING_TOKENS = ("", "na", "none", "nat", "-", ".", "inf", "-inf", "infinity", "-infinity", *UNIVERSAL_MISSING_TOKENS)


class InputTable:
    """The columns `names`, in training order, as a database of `dialect` holds them."""

    def __init__(self, names: Iterable[str], dialect: SqlDialect) -> None:
        self.dialect = dialect
        self.identifiers = dialect.assign_identifiers(names, ignore_case=not dialect.is_case_sensitive)
        self._name_counts = Counter(name.encode().lower() for name in self.identifiers)

    def get_reference(self, name: str) -> str:
        """Return the SQL that refers to the column `name`."""
        pattern = self._build_duckdb_pattern(name) if self.dialect.name == "duckdb" else None
        if pattern and not any(re.fullmatch(pattern, other) for other in self.identifiers if other != name):
            return f"COLUMNS({self.dialect.format_string(f'^{pattern}$')})"
        return f"input.{self.dialect.quote_identifier(self.identifiers[name])}"

    def _build_duckdb_pattern(self, name: str) -> str | None:
        """Return a pattern of the names that DuckDB's CSV reader may give the column `name`, if it may rename it."""
        if self._name_counts[name.encode().lower()] > 1:  # the later of `t` and `T` in a file gets a suffix
            return f"{re.escape(name)}(_[0-9]+)?"
        if match := re.fullmatch("column_([1-9][0-9]*)", name):  # it has no name in the file, and DuckDB counts from 0
            return f"({name}|column0*{int(match[1]) - 1})"
        return None

    def read_column(self, column: Column) -> str:
        """Return SQL for `column` as text, a number or seconds since 1970. An unparsable value is an SQL error."""
        dialect, reference = self.dialect, self.get_reference(column.name)
        text = dialect.render_text_input(reference)
        if column.kind not in (Kind.NUMBER, Kind.DATE):
            return text
        message = dialect.format_string(f"Cannot parse a {column.kind} in column {column.name}: ")
        typed_error, text_error = (
            dialect.error.format(f"{message} || {value}") for value in (f"CAST({reference} AS TEXT)", _TEXT)
        )
        if column.kind is Kind.NUMBER:
            typed_cases = list_number_cases(reference, column, dialect, typed_error)
            parsed = render_number_parser(_TEXT, column, dialect, text_error)
        else:
            typed_cases = list_date_cases(reference, column, dialect)
            parsed = render_date_parser(_TEXT, column, dialect, text_error)
        tokens = (token.encode().lower().decode() for token in (*_MISSING_TOKENS, *column.missing_tokens))
        is_missing = f"{_TEXT} IS NULL OR LOWER({_TEXT}) IN {dialect.format_list(tokens)}"
        is_missing += f" OR (LENGTH({_TEXT}) = 2 AND LOWER({_TEXT}) BETWEEN '._' AND '.z')"  # as in SAS and Stata
        letter_cases = [
            (f"LOWER({_TEXT}) = '{letter}'", dialect.format_number(code))
            for letter, code in LETTER_CODES.items()
            if code in column.special_codes
        ]
        text_cases = format_cases([*letter_cases, (is_missing, "NULL")], parsed)
        return format_cases(typed_cases, dialect.bind_variable(_TEXT, text, text_cases))
