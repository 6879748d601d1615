"""The single-row backend: each op as a Python function, with the same arithmetic as the batch backend."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Sequence
from datetime import date
from functools import reduce, singledispatch
from math import floor, inf, isfinite, nan
from typing import Any

import numpy as np

from outfold.data.table import CategoricalArray
from outfold.plan import ops
from outfold.plan.batch import apply_op
from outfold.plan.plan import Plan
from outfold.plan.text import TEXT_STATISTICS, hash_to_signed_bucket

type RowValue = Any  # a float, NaN if missing; or a str, None if missing
type RowFunction = Callable[[RowValue], RowValue]

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_DAYS_PER_400_YEARS = 146_097  # the period of the Gregorian calendar


class RowPlan:
    """A plan compiled to a list of calls. It has no state between rows, so it is thread-safe."""

    def __init__(self, plan: Plan) -> None:
        self.inputs = plan.inputs
        self._calls: list[tuple[RowFunction, RowFunction]] = []
        indices = plan.run({name: index for index, name in enumerate(self.inputs)}, self._add_call)
        self._output_indices = [indices[name] for name in plan.outputs]

    def _add_call(self, op: ops.Op, *indices: int) -> int:
        self._calls.append((_compile_op(op), operator.itemgetter(*indices)))
        return len(self.inputs) + len(self._calls) - 1

    def __call__(self, inputs: Sequence[RowValue]) -> list[RowValue]:
        """Return the output values of one row from its `inputs`."""
        values = list(inputs)
        for function, get_arguments in self._calls:
            values.append(function(get_arguments(values)))
        return [values[index] for index in self._output_indices]


@singledispatch
def _compile_op(op: ops.Op) -> RowFunction:
    """Compile `op` to a function. Ops with no faster scalar form fall back to the batch backend."""
    return lambda x: float(np.asarray(apply_op(op, np.array([x])))[0])


@_compile_op.register
def _compile_fill(op: ops.Fill) -> RowFunction:
    value = op.value if isinstance(op.value, str) else float(op.value)
    return lambda x: value if x is None or x != x else x


@_compile_op.register
def _compile_flag(op: ops.Flag) -> RowFunction:
    value = op.value
    return (lambda x: float(x is None or x != x)) if value is None else (lambda x: float(x == value))


@_compile_op.register
def _compile_clip(op: ops.Clip) -> RowFunction:
    low, high = -inf if op.low is None else float(op.low), inf if op.high is None else float(op.high)
    return lambda x: high if x > high else low if x < low else x


@_compile_op.register
def _compile_affine(op: ops.Affine) -> RowFunction:
    center, scale, shift = float(op.center), float(op.scale), float(op.shift)
    return lambda x: y if isfinite(y := (x - center) * scale + shift) else nan


_OPERATORS: dict[ops.OperatorName, Callable[[float, float], float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda numerator, denominator: numerator / denominator if denominator else nan,
    "coalesce": lambda first, second: second if first != first else first,
}


@_compile_op.register
def _compile_combine(op: ops.Combine) -> RowFunction:
    combine = _OPERATORS[op.operator]
    return (lambda values: y if isfinite(y := reduce(combine, values)) else nan) if op.others else float


@_compile_op.register
def _compile_bucket(op: ops.Bucket) -> RowFunction:
    edges = op.edges.tolist()
    return lambda x: float(bisect_right(edges, x)) if x == x else nan


@_compile_op.register
def _compile_interpolate(op: ops.Interpolate) -> RowFunction:
    xs, ys, missing = op.x.tolist(), op.y.tolist(), nan if op.missing is None else op.missing
    slopes, first, last = (np.diff(op.y) / np.diff(op.x)).tolist(), xs[0], xs[-1]

    def interpolate(x: float) -> float:
        if first < x < last:
            knot = bisect_right(xs, x) - 1
            return slopes[knot] * (x - xs[knot]) + ys[knot]
        return ys[0] if x <= first else ys[-1] if x >= last else missing

    return interpolate


@_compile_op.register
def _compile_lookup(op: ops.Lookup) -> RowFunction:
    keys, values = (part if isinstance(part, tuple) else part.tolist() for part in (op.keys, op.values))
    unseen, missing = (value if value is not None or op.has_text_output else nan for value in (op.unseen, op.missing))
    mapping = dict(zip(keys, values, strict=True))

    def look_up(x: RowValue) -> RowValue:
        if x in mapping:
            return mapping[x]
        if x is None or x != x:
            return missing
        if op.strict:  # raises the batch backend's error
            apply_op(op, CategoricalArray.from_values([x]) if isinstance(x, str) else np.array([x]))
        return unseen

    return look_up


_CALENDAR_PART_GETTERS: dict[ops.CalendarPartName, Callable[[date], int]] = {
    "quarter": lambda day: (day.month + 2) // 3,
    "month": lambda day: day.month,
    "day": lambda day: day.day,
    "weekday": date.weekday,
    "day_of_year": lambda day: day.timetuple().tm_yday,
}


@_compile_op.register
def _compile_date_part(op: ops.DatePart) -> RowFunction:
    def compute_part(seconds: float) -> int:
        if op.part in ("hour", "minute"):
            return floor(seconds / 3600) % 24 if op.part == "hour" else floor(seconds / 60) % 60
        # `date` alone is limited to the year 9999.
        cycles, days = divmod(floor(seconds / ops.SECONDS_PER_DAY), _DAYS_PER_400_YEARS)
        day = date.fromordinal(_EPOCH_ORDINAL + days)
        return day.year + 400 * cycles if op.part == "year" else _CALENDAR_PART_GETTERS[op.part](day)

    return lambda seconds: float(compute_part(seconds)) if seconds == seconds else nan


@_compile_op.register
def _compile_text_stat(op: ops.TextStat) -> RowFunction:
    statistic = TEXT_STATISTICS[op.statistic]
    return lambda text: nan if text is None else float(statistic(text))


@_compile_op.register
def _compile_contains(op: ops.Contains) -> RowFunction:
    word = op.word
    return lambda text: float(text is not None and word in text)


@_compile_op.register
def _compile_hash(op: ops.Hash) -> RowFunction:
    return lambda x: nan if x is None or x != x else float(hash_to_signed_bucket(x, op.buckets))
