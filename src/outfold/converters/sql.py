"""The SQL backend, which renders expressions as one query over a table named `input`."""

from collections.abc import Mapping
from itertools import batched
from math import ceil

from outfold.converters.expressions import ExpressionNode, ExpressionType, build_unsupported_error, sort_topologically
from outfold.converters.op_lowering import describe_op
from outfold.converters.sql_builder import SqlExpression, SqlQueryBuilder
from outfold.converters.sql_components import convert_mlp, convert_trees
from outfold.converters.sql_dialects import SqlDialect
from outfold.converters.sql_inputs import InputTable
from outfold.data.table import Array
from outfold.data.target import Label

_OPERATOR_TEMPLATES = {
    "abs": "ABS({0})",
    "add": "({0} + {1})",
    "coalesce": "COALESCE({0}, {1})",
    "divide": "({0} / {1})",
    "equal": "{0} = {1}",
    "exp": "EXP({0})",
    "floor": "FLOOR({0})",
    "is_missing": "{0} IS NULL",
    "less": "{0} < {1}",
    "log": "LN({0})",
    "multiply": "({0} * {1})",
    "power": "POWER({0}, {1})",
    "sqrt": "SQRT({0})",
    "subtract": "({0} - {1})",
}
# An expression that exceeds either limit becomes a column. SQLite's parser has a stack depth of 100.
_MAX_INLINE_DEPTH, _MAX_INLINE_JOINS = 5, 2
_MAX_CASE_BRANCHES = 12  # the branching factor of the search in a piecewise-linear function


def build_sql_query(outputs: Mapping[str, ExpressionNode], table: InputTable) -> str:
    """Return the query that computes `outputs` from `table`, in the table's dialect."""
    builder, converted = SqlQueryBuilder(table.dialect), dict[ExpressionNode, SqlExpression]()
    nodes, use_counts = sort_topologically(outputs.values())
    for node in nodes:
        expression = _convert_node(node, [converted[argument] for argument in node.arguments], builder, table)
        is_large = expression.depth > _MAX_INLINE_DEPTH or len(expression.joins) > _MAX_INLINE_JOINS
        needs_column = is_large or use_counts[node] > 1 or node.operator in ("input", "id", "sum")
        name = f"input_{node.data.name}" if node.operator == "input" else node.name
        converted[node] = builder.add_column(expression, name) if needs_column or name else expression
    return builder.render_query({name: converted[node] for name, node in outputs.items()})


def _convert_node(
    node: ExpressionNode, arguments: list[SqlExpression], builder: SqlQueryBuilder, table: InputTable
) -> SqlExpression:
    dialect, is_text = table.dialect, node.dtype is ExpressionType.TEXT
    match node.operator:
        case "unsupported":
            raise build_unsupported_error(dialect.display_name, describe_op(node.data))
        case "constant":
            return SqlExpression(dialect.format_typed_literal(node.data, is_text))
        case "input":
            return SqlExpression(table.read_column(node.data), depth=1)
        case "id":
            return SqlExpression(table.get_reference(node.data), depth=1)
        case "lookup":
            mapping, default = node.data
            return builder.add_lookup(arguments[0], mapping, default, is_text)
        case "piecewise_linear":
            x = builder.add_column(arguments[0])
            return SqlExpression.from_operands(_render_piecewise_linear(x.sql, dialect, *node.data), [x])
        case "trees":
            return convert_trees(node.data, list(map(builder.add_column, arguments)), builder)
        case "mlp":
            return convert_mlp(node.data, list(map(builder.add_column, arguments)), builder)
    return SqlExpression.from_operands(_render_call(node, [argument.sql for argument in arguments], dialect), arguments)


def _render_call(node: ExpressionNode, operands: list[str], dialect: SqlDialect) -> str:
    match node.operator:
        case "case":
            cases = (f"WHEN {condition} THEN {value}" for condition, value in batched(operands[:-1], 2, strict=True))
            separator = "\n    " if node.name else " "
            return separator.join(["CASE", *cases, f"ELSE {operands[-1]} END"])
        case "label":
            cases = (f"WHEN {index} THEN {_format_label(label, dialect)}" for index, label in enumerate(node.data))
            return f"CASE {operands[0]} {' '.join(cases)} END"
        case "sum":
            return "(" + "\n    + ".join(operands) + ")"
        case "greatest":
            return f"{dialect.greatest_function}({', '.join(operands)})"
        case "is_in":
            return f"{operands[0]} IN {dialect.format_list(node.data)}"
        case "contains":
            return dialect.contains_template.format(operands[0], dialect.format_string(node.data))
        case "text_stat":
            return dialect.render_text_stat(node.data, operands[0])
    return _OPERATOR_TEMPLATES[node.operator].format(*operands)


def _format_label(label: Label, dialect: SqlDialect) -> str:
    return str(label).upper() if isinstance(label, int) else dialect.format_typed_literal(label, isinstance(label, str))


def _render_piecewise_linear(x: str, dialect: SqlDialect, edges: Array, values: Array, slopes: Array) -> str:
    """Return nested CASEs that search `edges` for the segment of `x`. NULL fails every condition, and stays NULL."""

    def wrap_operand(literal: str) -> str:
        return dialect.operand_template.format(literal, x)

    def render_segments(start: int, stop: int) -> str:
        if stop - start == 1:
            value = dialect.format_typed_literal(values[start])
            slope, origin = map(wrap_operand, map(dialect.format_number, (slopes[start], edges[start - 1])))
            return f"{wrap_operand(value)} + {slope} * ({x} - {origin})" if slopes[start] else value
        step = ceil((stop - start) / _MAX_CASE_BRANCHES)
        *indices, last_index = range(start, stop, step)
        cases = (
            f"WHEN {x} < {wrap_operand(dialect.format_exact_number(edges[index + step - 1]))}"
            f" THEN {render_segments(index, index + step)}"
            for index in indices
        )
        return f"CASE {' '.join(cases)} WHEN {x} IS NOT NULL THEN {render_segments(last_index, stop)} END"

    return render_segments(0, len(values))
