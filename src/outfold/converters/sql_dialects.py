"""The differences between SQL dialects: literals, identifiers, limits and function names."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import count

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.generator import Generator

from outfold.converters.expressions import build_unsupported_error
from outfold.converters.op_lowering import describe_op
from outfold.exceptions import build_unknown_name_error
from outfold.plan.ops import TextStat


@dataclass(frozen=True)
class SqlDialect:
    """The syntax, capabilities and limits of one database. The defaults describe DuckDB."""

    display_name: str = "DuckDB"
    name: str = "duckdb"
    max_columns: int = sys.maxsize
    materialization_hint: str = ""  # prevents the planner from inlining a stage's expressions at every use
    greatest_function: str = "GREATEST"
    contains_template: str = "STRPOS({0}, {1}) > 0"
    character_template: str = "CHR({})"
    nul_code_point: int = 0
    double_type: str = "DOUBLE"
    number_cast_template: str = "TRY_CAST({} AS DOUBLE)"  # must compile for a column of any type
    needs_literal_casts: bool = False  # whether a literal without a cast may get another type than double or text
    has_exact_literals: bool = True  # whether a long decimal literal is parsed to the last bit
    join_key_template: str = "{}"  # wraps the key column of a join
    operand_template: str = "{0}"  # wraps a literal, one of thousands, that is compared or combined with the column {1}
    supports_lists: bool = True  # and lambdas over them
    has_regex: bool = True
    is_case_sensitive: bool = False  # in quoted identifiers
    max_identifier_bytes: int = sys.maxsize
    binary_collation: str = ' COLLATE "C"'
    is_number: str = "TYPEOF({}) SIMILAR TO '.*INT.*|DOUBLE|DECIMAL.*|BOOLEAN'"  # folded when the query is planned
    error: str = "ERROR({})"  # raises an error that shows its argument, a string
    header_comment: str = ""

    def quote_identifier(self, name: str) -> str:
        """Return `name` as a quoted identifier."""
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def format_string(self, text: str) -> str:
        """Return `text` as a string literal, or as a concatenation if it contains NUL."""
        if text.isalnum():
            return f"'{text}'"
        generator, nul = _get_sqlglot_generator(self.name), self.character_template.format(self.nul_code_point)
        parts = [f"'{generator.escape_str(part)}'" for part in text.split("\0")]
        return parts[0] if len(parts) == 1 else "(" + f" || {nul} || ".join(parts) + ")"

    def format_number(self, number: float) -> str:
        """Return `number` as a floating-point literal."""
        digits = repr(float(number))
        return digits if "e" in digits else f"{digits}e0"  # without an exponent DuckDB would read a DECIMAL

    def format_exact_number(self, number: float) -> str:
        """Return SQL that evaluates to exactly `number`, for use in a comparison or as a lookup key."""
        if self.has_exact_literals or round(number, 4) == number:
            return self.format_number(number)
        numerator, denominator = float(number).as_integer_ratio()  # the division is exact
        return f"({numerator}.0 / {denominator})" if denominator < 2**63 else self.format_number(number)

    def format_literal(self, value: float | str | None) -> str:
        """Return `value` as a literal. None is NULL."""
        if isinstance(value, str):
            return self.format_string(value)
        return "NULL" if value is None else self.format_exact_number(value)

    def format_typed_literal(self, value: float | str | None, is_text: bool = False) -> str:
        """Return `value` as a literal that gives its enclosing expression a type: text if `is_text`, else double."""
        literal, sql_type = self.format_literal(value), "TEXT" if is_text else self.double_type
        return f"CAST({literal} AS {sql_type})" if value is None or self.needs_literal_casts else literal

    def render_text_input(self, value: str) -> str:
        """Return `value` as trimmed text that compares byte by byte, whatever the collation of its column."""
        padding = " || ".join(["' '", *map(self.character_template.format, (9, 10, 13, 160))])
        return f"TRIM(CAST({value} AS TEXT){self.binary_collation}, {padding})"

    def bind_variable(self, name: str, value: str, body: str) -> str:
        """Return the expression `body`, with the variable `name` bound to the expression `value`."""
        if self.supports_lists:
            return f"LIST_TRANSFORM([{value}], LAMBDA {name}: {body})[1]"
        return f"(SELECT {body} FROM (SELECT {value} AS {name}) AS variables)"

    def format_list(self, texts: Iterable[str]) -> str:
        """Return the distinct `texts` as the right operand of IN."""
        return f"({', '.join(map(self.format_string, sorted(set(texts))))})"

    def assign_identifiers(self, names: Iterable[str], ignore_case: bool) -> dict[str, str]:
        """Map `names` to identifiers that are distinct within `max_identifier_bytes`, ignoring case if `ignore_case`.

        The first name of each conflict is kept. The others get the suffixes `_1`, `_2` and so on, as in DuckDB.
        """

        def truncate_name(name: str, suffix: str = "") -> str:
            return name.encode()[: self.max_identifier_bytes - len(suffix)].decode(errors="ignore") + suffix

        def get_key(identifier: str) -> bytes:
            return identifier.encode().lower() if ignore_case else identifier.encode()  # only ASCII is folded

        identifiers = {name: truncate_name(name) for name in names}
        reserved, assigned = set(map(get_key, identifiers.values())), set[bytes]()
        for name, identifier in identifiers.items():
            if get_key(identifier) in assigned:
                candidates = (truncate_name(name, f"_{index}") for index in count(1))
                identifiers[name] = next(candidate for candidate in candidates if get_key(candidate) not in reserved)
                reserved.add(get_key(identifiers[name]))
            assigned.add(get_key(identifiers[name]))
        return identifiers

    def render_text_stat(self, op: TextStat, text: str) -> str:
        """Return SQL for the statistic of `op`, by reducing `text` to one character per counted item."""
        if op.statistic != "length" and not self.has_regex:
            raise build_unsupported_error(self.display_name, describe_op(op))
        if op.statistic == "words":
            pattern = self.format_string(f"[^{_build_character_class(str.isspace)}]+")
            text = f"REGEXP_REPLACE(REGEXP_REPLACE({text}, {pattern}, 'w', 'g'), '[^w]', '', 'g')"
        elif op.statistic != "length":
            pattern = self.format_string(f"[^{_build_character_class(_CHARACTER_PREDICATES[op.statistic])}]")
            text = f"REGEXP_REPLACE({text}, {pattern}, '', 'g')"
        return f"CAST(LENGTH({text}) AS FLOAT8)"


_POSTGRES = SqlDialect(
    display_name="PostgreSQL",
    name="postgres",
    max_columns=1600,
    nul_code_point=0xFFFE,  # TEXT cannot hold NUL, so a noncharacter that matches no value replaces it
    materialization_hint="MATERIALIZED ",
    supports_lists=False,
    is_case_sensitive=True,
    max_identifier_bytes=63,
    is_number="PG_TYPEOF({}) IN ('int2', 'int4', 'int8', 'float4', 'float8', 'numeric')",
    error="CAST({} AS FLOAT8)",
    header_comment="Run SET jit = off first: compiling this query takes far longer than running it.",
    double_type="FLOAT8",
    needs_literal_casts=True,
    number_cast_template="CAST(CAST({} AS TEXT) AS FLOAT8)",
)
_SQLITE = SqlDialect(
    display_name="SQLite",
    name="sqlite",
    max_columns=2000,
    materialization_hint="MATERIALIZED ",
    greatest_function="MAX",
    contains_template="INSTR({0}, {1}) > 0",
    character_template="CHAR({})",
    join_key_template="+{}",  # the plus drops the column's affinity, which would rule out an automatic index
    # SQLite compares each constant operand with all earlier ones, in quadratic time. The column makes it variable.
    operand_template="IFNULL({0}, {1})",
    supports_lists=False,
    has_regex=False,
    binary_collation="",  # the result of a function has no collation
    is_number="TYPEOF({}) IN ('integer', 'real')",
    error="JSON_EXTRACT('0', {})",  # an invalid path; RAISE works only in a trigger
    header_comment="Needs SQLite 3.35 or later, with its math and JSON functions.",
    has_exact_literals=False,
    number_cast_template="CAST({} AS REAL)",
)
DIALECTS = {dialect.name: dialect for dialect in (SqlDialect(), _POSTGRES, _SQLITE)}
_CHARACTER_PREDICATES = {"digits": str.isdigit, "capitals": str.isupper}


def get_dialect(name: str) -> SqlDialect:
    """Return the dialect `name`, ignoring case, or raise `OptionError`."""
    if dialect := DIALECTS.get(name.lower().replace("postgresql", "postgres")):
        return dialect
    raise build_unknown_name_error("dialect", name, DIALECTS)


@cache
def _get_sqlglot_generator(name: str) -> Generator:
    return Dialect.get_or_raise(name).generator()


@cache
def _build_character_class(predicate: Callable[[str], bool]) -> str:
    """Return all characters that satisfy `predicate`, since named character classes differ between databases."""
    return "".join(filter(predicate, map(chr, range(0x20000))))
