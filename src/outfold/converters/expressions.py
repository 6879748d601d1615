"""The intermediate representation of exports: a graph of per-row expressions that both SQL and ONNX can evaluate.

A missing value is NULL in SQL and NaN in ONNX. In both, arithmetic propagates it and no comparison with it is true, so
an expression must never negate a comparison. A function must receive only arguments in its domain, since a database
raises an error where NumPy returns NaN.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import batched, chain
from typing import Any

from outfold.exceptions import OptionError

type Operand = ExpressionNode | float | str | None
_MAX_ARGUMENT_COUNT = 24  # keeps an expression within SQLite's limits on arguments, depth and joins


class ExpressionType(Enum):
    """The data type of an expression."""

    NUMBER = auto()
    TEXT = auto()
    BOOLEAN = auto()
    OPAQUE = auto()  # an id or a class label, which is an output and never an operand


@dataclass(frozen=True, eq=False)
class ExpressionNode:
    """The application of `operator` to `arguments`. `data` holds the operator's constant parameters."""

    operator: str
    arguments: tuple[ExpressionNode, ...] = ()
    data: Any = None
    dtype: ExpressionType = ExpressionType.NUMBER
    name: str = ""  # if set, SQL gives the expression a column of about this name

    def __add__(self, other: Operand) -> ExpressionNode:
        return build_call("add", self, other)

    def __sub__(self, other: Operand) -> ExpressionNode:
        return build_call("subtract", self, other)

    def __mul__(self, other: Operand) -> ExpressionNode:
        return build_call("multiply", self, other)

    def __truediv__(self, other: Operand) -> ExpressionNode:
        return build_call("divide", self, other)

    def __floordiv__(self, other: float) -> ExpressionNode:
        return build_call("floor", self / other)

    def __mod__(self, other: float) -> ExpressionNode:
        return self - self // other * other

    def __neg__(self) -> ExpressionNode:
        return self * -1

    def __abs__(self) -> ExpressionNode:
        return build_call("abs", self)

    def __lt__(self, other: Operand) -> ExpressionNode:
        return build_call("less", self, other, dtype=ExpressionType.BOOLEAN)

    def __gt__(self, other: Operand) -> ExpressionNode:
        return build_call("less", other, self, dtype=ExpressionType.BOOLEAN)

    def equals(self, other: Operand) -> ExpressionNode:
        """Return the condition that this value equals `other`."""
        return build_call("equal", self, other, dtype=ExpressionType.BOOLEAN)

    def is_missing(self) -> ExpressionNode:
        """Return the condition that this value is missing."""
        return build_call("is_missing", self, dtype=ExpressionType.BOOLEAN)

    def fill_missing(self, fill_value: Operand) -> ExpressionNode:
        """Return this value, or `fill_value` where it is missing."""
        return self if fill_value is None else build_call("coalesce", self, fill_value, dtype=self.dtype)

    def keep_where(self, condition: ExpressionNode) -> ExpressionNode:
        """Return this value where `condition` is true, and a missing value elsewhere."""
        return build_case([(condition, self)], None, self.dtype)

    def mask_where(self, *conditions: ExpressionNode) -> ExpressionNode:
        """Return a missing value where any of `conditions` is true, and this value elsewhere."""
        return build_case([(condition, None) for condition in conditions], self, self.dtype)

    def clip(self, low: float | None, high: float | None) -> ExpressionNode:
        """Return this value clipped to `low` and `high`. None is no bound."""
        lower_case = [] if low is None else [(self < low, low)]
        return build_case(lower_case + ([] if high is None else [(self > high, high)]), self)


def to_expression(operand: Operand, dtype: ExpressionType = ExpressionType.NUMBER) -> ExpressionNode:
    """Return `operand` as a node. None becomes a missing value of type `dtype`."""
    if isinstance(operand, ExpressionNode):
        return operand
    if isinstance(operand, str):
        return ExpressionNode("constant", data=operand, dtype=ExpressionType.TEXT)
    return (
        ExpressionNode("constant", dtype=dtype) if operand is None else ExpressionNode("constant", (), float(operand))
    )


def build_call(
    operator: str, *operands: Operand, data: Any = None, dtype: ExpressionType = ExpressionType.NUMBER
) -> ExpressionNode:
    """Return the node of type `dtype` that applies `operator`, with the parameters `data`, to `operands`."""
    return ExpressionNode(operator, tuple(to_expression(operand, dtype) for operand in operands), data, dtype)


def build_case(
    cases: Sequence[tuple[ExpressionNode, Operand]], default: Operand, dtype: ExpressionType = ExpressionType.NUMBER
) -> ExpressionNode:
    """Return the value of the first of `cases` whose condition is true, or else `default`."""
    return build_call("case", *chain(*cases), default, dtype=dtype) if cases else to_expression(default, dtype)


def build_reduction(operator: str, operands: Sequence[ExpressionNode]) -> ExpressionNode:
    """Reduce any number of `operands`, none of which is missing, with the `operator` "sum" or "greatest"."""
    while len(operands) > 1:
        batches = batched(operands, _MAX_ARGUMENT_COUNT, strict=False)
        operands = [build_call(operator, *batch) if len(batch) > 1 else batch[0] for batch in batches]
    return operands[0]


def sort_topologically(outputs: Iterable[ExpressionNode]) -> tuple[list[ExpressionNode], Counter[ExpressionNode]]:
    """Return the nodes that `outputs` depend on, each after its arguments, and the use count of each."""
    visited: dict[ExpressionNode, None] = {}
    use_counts = Counter(outputs)
    stack = list(reversed(use_counts))
    while stack:
        node = stack.pop()
        if unvisited := [argument for argument in node.arguments if argument not in visited]:
            stack += [node, *reversed(unvisited)]
        elif node not in visited:
            visited[node] = None
            use_counts.update(node.arguments)
    return list(visited), use_counts


def build_unsupported_error(backend_name: str, op_description: str) -> OptionError:
    """Return the error for an op, described by `op_description`, that `backend_name` does not support."""
    return OptionError(
        f"{backend_name} cannot express {op_description}. Remove the step that produces it from the recipe, and refit."
    )
