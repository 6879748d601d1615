"""Lowering of each op to an expression. The SQL and ONNX backends both start from this translation."""

import sys
from collections.abc import Callable
from functools import reduce, singledispatch
from math import log

import numpy as np

from outfold.converters.expressions import ExpressionNode, ExpressionType, build_call, build_case, to_expression
from outfold.plan import ops

_MAX_EXPONENT = 709.0  # exp overflows float64 above this


@singledispatch
def lower_op(op: ops.Op, *arguments: ExpressionNode) -> ExpressionNode:
    """Return the expression that applies `op` to `arguments`, or an "unsupported" node, which a backend rejects."""
    return ExpressionNode("unsupported", data=op)


def describe_op(op: ops.Op) -> str:
    """Return the phrase that identifies `op` in an error message."""
    variant = f"{op.statistic!r} " if isinstance(op, ops.TextStat) else "strict " * getattr(op, "strict", False)
    return f"the {variant}{ops.OP_NAMES[type(op)]} op on {op.source!r}"


def mask_nonfinite(x: ExpressionNode) -> ExpressionNode:
    """Return `x`, with infinities and NaN as missing values."""
    return x.keep_where(abs(x) < sys.float_info.max)


def build_exp(x: ExpressionNode) -> ExpressionNode:
    """Return the exponential of `x`, which never underflows, and is missing where it would overflow."""
    return build_call("exp", x.clip(-_MAX_EXPONENT, None).keep_where(x < _MAX_EXPONENT))


def _build_log(x: ExpressionNode) -> ExpressionNode:
    return build_call("log", x.keep_where(x > 0))


def _build_indicator(condition: ExpressionNode) -> ExpressionNode:
    return build_case([(condition, 1)], 0)


@lower_op.register
def _lower_fill(op: ops.Fill, x: ExpressionNode) -> ExpressionNode:
    return x.fill_missing(op.value)


@lower_op.register
def _lower_flag(op: ops.Flag, x: ExpressionNode) -> ExpressionNode:
    return _build_indicator(x.is_missing() if op.value is None else x.equals(op.value))


@lower_op.register
def _lower_clip(op: ops.Clip, x: ExpressionNode) -> ExpressionNode:
    return x.clip(op.low, op.high)


@lower_op.register
def _lower_affine(op: ops.Affine, x: ExpressionNode) -> ExpressionNode:
    scaled = (x - op.center if op.center else x) * op.scale
    return mask_nonfinite(scaled + op.shift if op.shift else scaled)


def _build_sign(x: ExpressionNode) -> ExpressionNode:
    return build_case([(x > 0, 1), (x < 0, -1)], x)


def _build_trunc(x: ExpressionNode) -> ExpressionNode:
    return _build_sign(x) * build_call("floor", abs(x))


def _build_round(x: ExpressionNode, decimals: float) -> ExpressionNode:
    """Round `x` to `decimals` digits, half to even, as NumPy does."""
    factor = 10.0 ** abs(int(decimals))
    scaled = x * factor if decimals >= 0 else x / factor
    floor = build_call("floor", scaled)
    fraction = scaled - floor
    rounded = floor + build_case([(fraction > 0.5, 1), (fraction < 0.5, 0)], floor % 2)
    return rounded / factor if decimals >= 0 else rounded * factor


def _build_power(x: ExpressionNode, power: float) -> ExpressionNode:
    if not power:
        return x * 0 + 1
    base = x if float(power).is_integer() else x.mask_where(x < 0)
    return build_call("power", base if power > 0 else base.mask_where(x.equals(0)), power)


def _build_box_cox(x: ExpressionNode, power: float) -> ExpressionNode:
    if not power:
        return _build_log(x)
    exponent = _build_log(x) * power
    taylor_series = exponent * (exponent * (exponent / 6 + 0.5) + 1)  # avoids the cancellation in exp(x) - 1 near 0
    special_cases = [(abs(exponent) < 1e-4, taylor_series), (x.equals(0), -1 if power > 0 else None)]
    return build_case(special_cases, build_exp(exponent) - 1) / power


def _build_glog(x: ExpressionNode, offset: float) -> ExpressionNode:
    if offset <= 0:
        return to_expression(None)
    magnitude = abs(x)
    clipped = magnitude.clip(None, 1e150)  # its square must not overflow
    root = build_case([(magnitude > 1e150, magnitude)], build_call("sqrt", clipped * clipped + offset))
    logarithm = _build_log(magnitude + root)
    return build_case([(x < 0, -logarithm + log(offset))], logarithm)


_UNARY_BUILDERS: dict[ops.UnaryFunctionName, Callable[[ExpressionNode, float], ExpressionNode]] = {
    "abs": lambda x, _: abs(x),
    "boxcox": _build_box_cox,
    "ceil": lambda x, _: -build_call("floor", -x),
    "floor": lambda x, _: build_call("floor", x),
    "fraction": lambda x, _: x - _build_trunc(x),
    "glog": _build_glog,
    "log": lambda x, _: _build_log(x),
    "log1p": lambda x, _: _build_log(x + 1),
    "power": _build_power,
    "round": _build_round,
    "sign": lambda x, _: _build_sign(x),
    "sqrt": lambda x, _: build_call("sqrt", x.mask_where(x < 0)),
    "trunc": lambda x, _: _build_trunc(x),
    "yeojohnson": lambda x, power: build_case(
        [(x < 0, -_build_box_cox(-x + 1, 2 - power))], _build_box_cox(x + 1, power)
    ),
}


@lower_op.register
def _lower_unary(op: ops.Unary, x: ExpressionNode) -> ExpressionNode:
    return mask_nonfinite(_UNARY_BUILDERS[op.function](x, op.parameter))


@lower_op.register
def _lower_combine(op: ops.Combine, first: ExpressionNode, *others: ExpressionNode) -> ExpressionNode:
    operands = (other.mask_where(other.equals(0)) if op.operator == "divide" else other for other in others)
    return mask_nonfinite(reduce(lambda left, right: build_call(op.operator, left, right), operands, first))


@lower_op.register
def _lower_bucket(op: ops.Bucket, x: ExpressionNode) -> ExpressionNode:
    segments = (op.edges, np.arange(len(op.edges) + 1.0), np.zeros(len(op.edges) + 1))
    return build_call("piecewise_linear", x, data=segments) if len(op.edges) else x * 0


@lower_op.register
def _lower_interpolate(op: ops.Interpolate, x: ExpressionNode) -> ExpressionNode:
    slopes = np.pad(np.diff(op.y) / np.diff(op.x), 1)
    return build_call("piecewise_linear", x, data=(op.x, np.append(op.y[0], op.y), slopes)).fill_missing(op.missing)


@lower_op.register
def _lower_lookup(op: ops.Lookup, x: ExpressionNode) -> ExpressionNode:
    if op.strict:
        return ExpressionNode("unsupported", data=op)
    dtype = ExpressionType.TEXT if op.has_text_output else ExpressionType.NUMBER
    keys, values = (array if isinstance(array, tuple) else array.tolist() for array in (op.keys, op.values))
    mapping = {key: value if value == value else None for key, value in zip(keys, values, strict=True)}
    result = build_call("lookup", x, data=(mapping, op.unseen), dtype=dtype) if mapping else op.unseen
    return build_case([] if op.missing == op.unseen else [(x.is_missing(), op.missing)], result, dtype)


@lower_op.register
def _lower_date_part(op: ops.DatePart, seconds: ExpressionNode) -> ExpressionNode:
    """Compute a Gregorian calendar field from `seconds`, using years that start in March so that a leap day is last."""
    quarter_days = (seconds // 86_400 + 719_468) * 4 + 3  # since 1 March of the year 0
    century_quarter_days = quarter_days % 146_097 // 4 * 4 + 3
    year, day = quarter_days // 146_097 * 100 + century_quarter_days // 1461, century_quarter_days % 1461 // 4
    fifth_days = day * 5 + 2
    month = (fifth_days // 153 + 2) % 12 + 1
    leap_day_count = (
        _build_indicator((year % 4).equals(0))
        - _build_indicator((year % 100).equals(0))
        + _build_indicator((year % 400).equals(0))
    )
    return {
        "year": year + day // 306,
        "quarter": (month + 2) // 3,
        "month": month,
        "day": fifth_days % 153 // 5 + 1,
        "day_of_year": build_case([(day < 306, day + leap_day_count + 60)], day - 305),
        "weekday": (seconds // 86_400 + 3) % 7,
        "hour": seconds // 3600 % 24,
        "minute": seconds // 60 % 60,
    }[op.part]


@lower_op.register
def _lower_text_stat(op: ops.TextStat, text: ExpressionNode) -> ExpressionNode:
    return build_call("text_stat", text, data=op)


@lower_op.register
def _lower_contains(op: ops.Contains, text: ExpressionNode) -> ExpressionNode:
    if not op.word:
        return build_case([(text.is_missing(), 0)], 1)
    return _build_indicator(build_call("contains", text, data=op.word, dtype=ExpressionType.BOOLEAN))
