"""Propagation of monotone constraints from input columns to derived features."""

from collections.abc import Mapping

import numpy as np

from outfold.plan import ops
from outfold.plan.plan import Plan

_INCREASING_FUNCTIONS = {
    "boxcox",
    "ceil",
    "floor",
    "glog",
    "log",
    "log1p",
    "round",
    "sign",
    "sqrt",
    "trunc",
    "yeojohnson",
}


def propagate_monotone_constraints(plan: Plan, constraints: Mapping[str, int]) -> dict[str, int | None]:
    """Return the constraint on each output of `plan`: 1, -1, 0 if free, or None if it would violate `constraints`."""
    return plan.run({name: constraints.get(name, 0) for name in plan.inputs}, _propagate_constraint)


def _propagate_constraint(op: ops.Op, *sources: int | None) -> int | None:
    if all(source == 0 for source in sources):
        return 0
    direction = _get_op_direction(op)
    return None if sources[0] is None or direction is None else sources[0] * direction


def _get_op_direction(op: ops.Op) -> int | None:
    match op:
        case ops.Fill() | ops.Clip() | ops.Bucket():
            return 1
        case ops.Affine():
            return int(np.sign(op.scale))
        case ops.Unary() if op.function in _INCREASING_FUNCTIONS:
            return 1
        case ops.Interpolate() if (np.diff(op.y) >= 0).all():
            return 1
        case ops.Lookup(keys=tuple()):  # the ranks of ordered categories, since no other text can be constrained
            return 1
        case ops.Flag(value=None) | ops.MissingCode():
            return 0
    return None
