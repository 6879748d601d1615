"""The batch backend: each op as a few NumPy calls. Text is processed once per category, not once per row."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import partial, singledispatch

import numpy as np

from outfold.data.distinct_values import factorize, find_key_indices
from outfold.data.special_codes import extract_codes
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table, gather_values, is_missing, map_blocks
from outfold.exceptions import DataError
from outfold.parallel.threads import map_columns
from outfold.plan import ops
from outfold.plan.bin_search import build_bin_search
from outfold.plan.kernels import UNARY_FUNCTIONS, compute_date_part, compute_text_statistic
from outfold.plan.plan import Plan
from outfold.plan.text import hash_to_signed_bucket

_MIN_EDGES_FOR_SEARCH = 24  # with fewer edges, one array comparison per edge is faster
_MIN_ROWS_FOR_GRID_SEARCH = 2000
_OPERATORS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}


def apply_plan(plan: Plan, table: Table) -> Table:
    """Return the outputs of `plan` on `table`."""
    columns = plan.run(table.columns, apply_op, partial(map_columns, row_count=table.row_count))
    return Table(columns, infer_output_kinds(plan, table.kinds), table.row_count)


def infer_output_kinds(plan: Plan, input_kinds: Mapping[str, Kind]) -> dict[str, Kind]:
    """Return the kind of each output of `plan`, given `input_kinds`."""
    kinds = dict(input_kinds)
    for op in plan.ops:
        if type(op) in (ops.Fill, ops.Clip):
            kinds[op.output] = kinds.get(op.source, Kind.NUMBER)  # an absent source affects no output
        else:
            kinds[op.output] = Kind.CATEGORY if type(op) is ops.Lookup and op.has_text_output else Kind.NUMBER
    return {name: kinds[name] for name in plan.outputs}


def get_computed_outputs(plan: Plan) -> list[str]:
    """Return the outputs of `plan` that ops write. The other outputs are unchanged inputs."""
    written = {op.output for op in plan.ops}
    return [name for name in plan.outputs if name in written]


def normalize_output_dtypes(plan: Plan, table: Table) -> Table:
    """Return the computed outputs of `plan` in `table` with data-independent dtypes: int8 for flags, else float64."""
    last_ops = {op.output: op for op in plan.ops}

    def has_final_dtype(name: str) -> bool:
        values = table[name]
        return (
            isinstance(values, CategoricalArray)
            or values.dtype == np.float64
            or (values.itemsize == 1 and type(last_ops[name]) in (ops.Flag, ops.Contains, ops.Lookup))
        )

    names = [name for name in get_computed_outputs(plan) if name in table.columns]
    narrow = [name for name in names if not has_final_dtype(name)]
    widened = dict(zip(narrow, map_columns(table.numbers, narrow, table.row_count), strict=True))
    return Table(
        {name: widened[name] if name in widened else table[name] for name in names}, table.kinds, table.row_count
    )


def apply_op(op: ops.Op, *arguments: ColumnValues) -> ColumnValues:
    """Return the result of `op` on the columns `arguments`, with NaN in place of infinities."""
    # Inputs are finite, so the result can contain infinities only if a floating-point flag was raised.
    errors: list[str] = []
    with np.errstate(all="ignore", over="call", divide="call", call=lambda error, _: errors.append(error)):
        result = _dispatch_op(op, *arguments)
    return np.where(np.isinf(result), np.nan, result) if errors and isinstance(result, np.ndarray) else result


@singledispatch
def _dispatch_op(op: ops.Op, *arguments: ColumnValues) -> ColumnValues:
    raise TypeError(f"{type(op).__name__} is not a known op")


@_dispatch_op.register
def _apply_fill(op: ops.Fill, values: ColumnValues) -> ColumnValues:
    if isinstance(values, CategoricalArray):
        has_missing = values.codes.min(initial=0) < 0
        return values.rename_categories([*values.categories, str(op.value)]) if has_missing else values
    return fill_nan(values, float(op.value)) if np.isnan(values.min(initial=0)) else values


@_dispatch_op.register
def _apply_flag(op: ops.Flag, values: ColumnValues) -> Array:
    if op.value is None:
        return is_missing(values).view(np.int8)
    if not isinstance(values, CategoricalArray):
        return (values == np.float64(op.value)).view(np.int8)
    code = bisect_left(values.categories, str(op.value))
    return (values.codes == (code if op.value in values.categories[code : code + 1] else -2)).view(np.int8)


@_dispatch_op.register
def _apply_missing_code(op: ops.MissingCode, values: Array) -> Array:
    return extract_codes(values)


@_dispatch_op.register
def _apply_clip(op: ops.Clip, values: Array) -> Array:
    return np.clip(_to_float64(values), op.low, op.high)


@_dispatch_op.register
def _apply_affine(op: ops.Affine, values: Array) -> Array:
    result = np.subtract(values, op.center, dtype=np.float64)
    result *= op.scale
    if op.shift:
        result += op.shift
    return result


@_dispatch_op.register
def _apply_unary(op: ops.Unary, values: Array) -> Array:
    return UNARY_FUNCTIONS[op.function](_to_float64(values), op.parameter)


@_dispatch_op.register
def _apply_combine(op: ops.Combine, first: Array, *others: Array) -> Array:
    if op.operator == "coalesce" or not others:
        result = _to_float64(first)
        for other in others:
            result = np.where(np.isnan(result), other, result)
        return result
    # Summing flags as small integers is several times faster.
    is_flag_sum = op.operator == "add" and len(others) < 128 and all(part.itemsize == 1 for part in (first, *others))
    operate = _OPERATORS[op.operator]
    result = operate(first, others[0], dtype=np.int16 if is_flag_sum else np.float64)
    for other in others[1:]:
        operate(result, other, out=result)
    return _to_float64(result)


@_dispatch_op.register
def _apply_bucket(op: ops.Bucket, values: Array) -> Array:
    if len(op.edges) >= _MIN_EDGES_FOR_SEARCH or len(values) < _MIN_ROWS_FOR_GRID_SEARCH:
        return _propagate_missing(
            map_blocks(build_bin_search(op.edges, len(values)), _to_float64(values)), values, np.nan
        )
    counts, above = np.zeros(len(values), np.int8), np.empty(len(values), bool)
    for edge in op.edges:
        counts += np.greater_equal(values, edge, out=above).view(np.int8)
    return _propagate_missing(counts, values, np.nan)


@_dispatch_op.register
def _apply_interpolate(op: ops.Interpolate, values: Array) -> Array:
    return _propagate_missing(
        _interpolate_linear(op.x, op.y, _to_float64(values)), values, np.nan if op.missing is None else op.missing
    )


def _interpolate_linear(x: Array, y: Array, values: Array) -> Array:
    """Return `np.interp(values, x, y)`, with a faster search."""
    if (
        len(values) < _MIN_ROWS_FOR_GRID_SEARCH
        or not np.isfinite(slopes := np.append(np.diff(y) / np.diff(x), 0)).all()
    ):
        return np.interp(values, x, y)
    find_segments = build_bin_search(x[1:], len(values))

    def interpolate_block(block: Array) -> Array:
        result = np.fmin(np.fmax(block, x[0]), x[-1])
        segments = find_segments(result)
        result -= x.take(segments)
        result *= slopes.take(segments)
        result += y.take(segments)
        return result

    return map_blocks(interpolate_block, values)


@_dispatch_op.register
def _apply_lookup(op: ops.Lookup, values: ColumnValues) -> ColumnValues:
    if isinstance(values, CategoricalArray):
        key_indices, entries = values.codes, _find_lookup_indices(values.categories, op.keys)
    elif (
        0 < len(op.keys) <= 2
        and not op.strict
        and not op.has_text_output
        and (signs := _apply_sign_lookup(op, values)) is not None
    ):
        return signs
    else:
        key_indices, entries = find_key_indices(values, op.keys, absent=len(op.keys)), slice(None)
    if op.strict and (unseen := (np.arange(len(op.keys) + 2)[entries] == len(op.keys)).take(key_indices)).any():
        first = values[np.flatnonzero(unseen)[:1]]
        value = first.to_list()[0] if isinstance(first, CategoricalArray) else float(first[0])
        raise DataError(f"Column {op.source!r} holds {value!r}, which was not seen in training.")
    if op.has_text_output:
        texts = CategoricalArray.from_values(
            [value if isinstance(value, str) else None for value in (*op.values, op.unseen, op.missing)]
        )
        return texts[entries][key_indices]
    return gather_values(
        downcast_signs(np.concatenate([op.values, np.array([op.unseen, op.missing], np.float64)]))[entries], key_indices
    )


def _find_lookup_indices(categories: Sequence[str], keys: Sequence[str]) -> Array | slice:
    """Return the index in [*keys, unseen, missing] of each of `categories`, and last of a missing value."""
    if len(keys) == len(categories) and tuple(keys) == tuple(categories):
        return slice(None)
    key_indices = {key: index for index, key in enumerate(keys)}
    return np.array([*(key_indices.get(category, len(keys)) for category in categories), -1])


def _apply_sign_lookup(op: ops.Lookup, values: Array) -> Array | None:
    """Apply `op` if it maps its keys to 1 or -1 and all else to 0, as for a hash bucket; otherwise return None."""
    signs = op.values.tolist()
    if op.unseen != 0 or op.missing != 0 or not {-1, 1}.issuperset(signs):
        return None
    result = np.zeros(len(values), np.int8)
    for key, sign in zip(op.keys.tolist(), signs, strict=True):
        # Comparison with a Python int avoids converting an integer array to float.
        equal = values == (int(key) if values.dtype.kind == "i" and key % 1 == 0 else np.float64(key))
        (np.add if sign > 0 else np.subtract)(result, equal.view(np.int8), out=result)
    return result


@_dispatch_op.register
def _apply_date_part(op: ops.DatePart, seconds: Array) -> Array:
    return compute_date_part(_to_float64(seconds), op.part)


@_dispatch_op.register
def _apply_text_stat(op: ops.TextStat, values: CategoricalArray) -> Array:
    return gather_values(np.append(compute_text_statistic(values.categories, op.statistic), np.nan), values.codes)


@_dispatch_op.register
def _apply_contains(op: ops.Contains, values: CategoricalArray) -> Array:
    word = op.word
    return gather_values(np.array([word in name for name in values.categories] + [False]).view(np.int8), values.codes)


@_dispatch_op.register
def _apply_hash(op: ops.Hash, values: ColumnValues) -> Array:
    codes, keys = factorize(values)
    buckets = np.array([hash_to_signed_bucket(key, op.buckets) for key in keys], np.min_scalar_type(-op.buckets - 1))
    return gather_values(np.append(buckets, np.nan) if codes.min(initial=0) < 0 else buckets, codes)


def fill_nan(values: Array, value: float) -> Array:
    """Return `values` with NaN replaced by `value`, without branches: `fmax` and `fmin` both ignore NaN."""
    result = np.fmax(values, value, dtype=np.float64)
    return np.fmin(values, result, out=result)


def downcast_signs(values: Array) -> Array:
    """Return `values` as int8 if all are -1, 0 or 1 and some are nonzero, to save memory; otherwise as float64."""
    values = np.asarray(values, np.float64)
    are_signs = not np.count_nonzero(np.sign(values) != values) and np.count_nonzero(values)
    return values.astype(np.int8) if are_signs else values


def _to_float64(values: Array) -> Array:
    return np.asarray(values, np.float64)


def _propagate_missing(result: Array, source: Array, missing: float) -> Array:
    is_nan = np.isnan(source).nonzero()[0]
    if len(is_nan):
        result = _to_float64(result)
        result[is_nan] = missing
    return result
