"""A query as a chain of stages. Each is a CTE that defines columns, and forwards those that a later stage reads."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from outfold.converters.sql_dialects import SqlDialect
from outfold.data.table import Array
from outfold.exceptions import LimitError
from outfold.plan.ops import Scalar

_MAX_CASE_KEYS = 32  # a larger lookup is a join; DuckDB takes a minute to plan 200 of those
_MAX_JOINS_PER_STAGE = 60  # SQLite allows 63
_MAX_NAME_BYTES = 50  # PostgreSQL allows 63, which leaves room for a suffix


@dataclass(frozen=True)
class SqlExpression:
    """The text of an SQL expression, and its dependencies."""

    sql: str
    referenced_columns: frozenset[str] = frozenset()  # defined in earlier stages
    joins: frozenset[str] = frozenset()  # the names of lookup tables and list constants
    depth: int = 0  # the nesting depth; 0 for a column or a literal

    @classmethod
    def from_operands(cls, sql: str, operands: Iterable[SqlExpression]) -> Self:
        """Return the expression `sql`, which has the dependencies of all its `operands`."""
        columns, joins, depths = zip(
            *((item.referenced_columns, item.joins, item.depth) for item in operands), strict=True
        )
        return cls(sql, frozenset().union(*columns), frozenset().union(*joins), max(depths) + 1)

    @classmethod
    def from_list_elements(cls, elements: Sequence[SqlExpression]) -> Self:
        """Return the DuckDB list of `elements`."""
        return cls.from_operands(f"[{', '.join(element.sql for element in elements)}]", elements)


@dataclass
class _QueryStage:
    columns: dict[str, str] = field(default_factory=dict)
    joins: set[str] = field(default_factory=set)


class _LookupColumn(NamedTuple):
    mapping: Mapping[float | str, Scalar]
    default: Scalar
    is_text: bool


class _LookupTable(NamedTuple):
    """All lookups on `key_column`, so that they need only one join."""

    key_column: str
    columns: list[_LookupColumn]


class SqlQueryBuilder:
    """Accumulates the columns, lookup tables and list constants of one query in `dialect`."""

    def __init__(self, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self._stages = [_QueryStage({"position": "ROW_NUMBER() OVER ()"})]
        self._definition_stage, self._last_use_stage = {"position": 0}, {"position": 0}
        self._lookup_tables: dict[str, _LookupTable] = {}
        self._list_constants: dict[str, str] = {}  # from a list's SQL to the name of its single-row table
        self._column_cache: dict[str, SqlExpression] = {}  # from an expression's SQL to its column

    def add_column(self, expression: SqlExpression, label: str = "") -> SqlExpression:
        """Return a column that holds `expression`, computed once and in the earliest possible stage.

        The column is named after any `label`, which must start with a word and an underscore.
        """
        if not expression.depth:
            return expression
        if expression.sql in self._column_cache:
            return self._column_cache[expression.sql]
        index = 1 + max((self._definition_stage[name] for name in expression.referenced_columns), default=-1)
        while index < len(self._stages) and len(self._stages[index].joins | expression.joins) > _MAX_JOINS_PER_STAGE:
            index += 1
        if index == len(self._stages):
            self._stages.append(_QueryStage())
        name = self._allocate_name(label)
        self._stages[index].columns[name] = expression.sql
        self._stages[index].joins |= expression.joins
        self._definition_stage[name] = self._last_use_stage[name] = index
        for dependency in expression.referenced_columns:
            self._last_use_stage[dependency] = max(self._last_use_stage[dependency], index)
        return self._column_cache.setdefault(expression.sql, SqlExpression(name, frozenset([name])))

    def add_lookup(
        self, key: SqlExpression, mapping: Mapping[float | str, Scalar], default: Scalar, is_text: bool
    ) -> SqlExpression:
        """Return the value of `key` in `mapping`, or else `default`. The result is text if `is_text`."""
        key = self.add_column(key if key.referenced_columns else SqlExpression(key.sql, depth=1))
        if 0 < len(mapping) <= _MAX_CASE_KEYS:  # a CASE needs a branch
            format_literal = self.dialect.format_literal
            cases = (f"WHEN {format_literal(match)} THEN {format_literal(value)}" for match, value in mapping.items())
            fallback = self.dialect.format_typed_literal(default, is_text)
            return SqlExpression.from_operands(f"CASE {key.sql} {' '.join(cases)} ELSE {fallback} END", [key])
        name = f"lookup_{key.sql}"
        table = self._lookup_tables.setdefault(name, _LookupTable(key.sql, []))
        table.columns.append(_LookupColumn(mapping, default, is_text))
        sql = f"{name}.v{len(table.columns)}"
        if default is not None:
            sql = f"CASE WHEN {name}.v0 IS NULL THEN {self.dialect.format_literal(default)} ELSE {sql} END"
        return SqlExpression(sql, key.referenced_columns, frozenset([name]), 1)

    def add_list_constant(self, values: Array) -> SqlExpression:
        """Return `values` as a DuckDB list. It is cast from one string, which parses far faster than literals."""
        sql_type = ("DOUBLE" if values.dtype.kind == "f" else "BIGINT") + "[]" * values.ndim
        sql = f"CAST('{str(values.tolist()).replace(' ', '')}' AS {sql_type})"
        name = self._list_constants.setdefault(sql, f"list_{len(self._list_constants)}")
        return SqlExpression(f"{name}.v", joins=frozenset([name]))

    def render_query(self, outputs: Mapping[str, SqlExpression]) -> str:
        """Return the query that selects `outputs`, in the row order of the input."""
        columns, stage_count = list(map(self.add_column, outputs.values())), len(self._stages)
        for name in {"position"}.union(*(column.referenced_columns for column in columns)):
            self._last_use_stage[name] = stage_count
        ctes = [
            *map(self._render_lookup_table, self._lookup_tables),
            *(f"{name} AS MATERIALIZED (SELECT {sql} AS v)" for sql, name in self._list_constants.items()),
            *map(self._render_stage, range(stage_count)),
        ]
        aliases = map(
            self.dialect.quote_identifier, self.dialect.assign_identifiers(outputs, ignore_case=False).values()
        )
        select_list = ",\n  ".join(f"{column.sql} AS {alias}" for alias, column in zip(aliases, columns, strict=True))
        source = f"stage_{stage_count - 1}"
        return "WITH\n" + ",\n".join(ctes) + f"\nSELECT\n  {select_list}\nFROM {source}\nORDER BY {source}.position\n"

    def _allocate_name(self, label: str) -> str:
        """Return an unused identifier that needs no quotes: the letters and digits of `label`, or else a number."""
        number = len(self._definition_stage)
        name = re.sub(r"[\W_]+", "_", label.lower()).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        return f"{name}__{number}" if name in self._definition_stage else name or f"c{number}"

    def _render_lookup_table(self, name: str) -> str:
        """Return the CTE of the lookup table `name`. Its keys are the column `v0`, and its first row sets the types."""
        columns, dialect = self._lookup_tables[name].columns, self.dialect
        keys = {key: key for column in columns for key in column.mapping}
        literals = [
            [
                dialect.format_literal(value) if index else dialect.format_typed_literal(value, is_text)
                for index, value in enumerate(mapping.get(key, default) for key in keys)
            ]
            for mapping, default, is_text in (_LookupColumn(keys, None, isinstance(next(iter(keys)), str)), *columns)
        ]
        header = self._render_column_list([f"v{index}" for index in range(len(literals))], ", ")
        rows = ",\n".join(f"({','.join(row)})" for row in zip(*literals, strict=True))
        return f"{name} ({header}) AS {dialect.materialization_hint}(VALUES\n{rows}\n)"

    def _render_stage(self, index: int) -> str:
        stage = self._stages[index]
        columns = [name for name, start in self._definition_stage.items() if start < index < self._last_use_stage[name]]
        select_list = self._render_column_list(
            columns + [f"{sql} AS {name}" for name, sql in stage.columns.items()], ",\n  "
        )
        source = (f"stage_{index - 1}" if index else "input") + "".join(map(self._render_join, sorted(stage.joins)))
        return f"stage_{index} AS {self.dialect.materialization_hint}(SELECT\n  {select_list}\nFROM {source}\n)"

    def _render_join(self, name: str) -> str:
        if table := self._lookup_tables.get(name):
            return f"\nLEFT JOIN {name} ON {name}.v0 = {self.dialect.join_key_template.format(table.key_column)}"
        return f"\nCROSS JOIN {name}"

    def _render_column_list(self, columns: list[str], separator: str) -> str:
        if len(columns) > self.dialect.max_columns:
            raise LimitError(
                f"The query needs {len(columns):,} columns in one SELECT, and {self.dialect.display_name} allows "
                f'{self.dialect.max_columns:,}. Use `dialect="duckdb"` or `to="onnx"`, or fit on fewer columns.'
            )
        return separator.join(columns)
