"""Match a fitted recipe's numeric keys when its input has another floating-point precision than in training."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from outfold.data.float_precision import replace_float32_matches, restore_decimals, round_to_float32
from outfold.data.table import Array
from outfold.plan import ops
from outfold.plan.plan import Plan

_SAMPLE_SIZE = 100


def match_plan_precision(plan: Plan, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Return `columns`, in which each number that equals a key of `plan` as float32 is replaced by that key."""
    matched = dict(columns)
    float_names = {name for name, values in columns.items() if _is_float(values)}
    for name, keys in _collect_fractional_keys(plan, float_names).items():
        values = columns[name]
        if _is_float32(np.asarray(values[:: len(values) // _SAMPLE_SIZE + 1])) != _is_float32(keys):
            numbers = replace_float32_matches(np.asarray(values), keys)
            matched[name] = pl.Series(numbers, nan_to_null=True) if isinstance(values, pl.Series) else numbers
    return matched


def _is_float(values: Any) -> bool:
    return bool(values.dtype.is_float() if isinstance(values, pl.Series) else values.dtype.kind == "f")


def _is_float32(numbers: Array) -> bool:
    return np.array_equal(round_to_float32(numbers), numbers, equal_nan=True)


def _collect_fractional_keys(plan: Plan, names: set[str]) -> dict[str, Array]:
    """Return the sorted non-integer keys with which `plan` compares each of the input columns `names`."""
    keys: dict[str, list[float]] = defaultdict(list)
    names = set(names)
    for op in plan.ops:
        if op.source in names:
            keys[op.source].extend(key for key in _get_keys(op) if key % 1)
        if not isinstance(op, ops.Fill | ops.Clip):
            names.discard(op.output)
    return {name: np.unique(column_keys) for name, column_keys in keys.items() if column_keys}


def _get_keys(op: ops.Op) -> list[float]:
    match op:
        case ops.Lookup(keys=np.ndarray() as keys):
            return list(keys.tolist())
        case ops.Flag(value=float() as value):
            return [value]
        case ops.Bucket(edges=edges):  # other edges were interpolated, so no input was equal to them
            rounded = round_to_float32(edges)
            return list(edges[(rounded == edges) | (restore_decimals(rounded) == edges)].tolist())
    return []
