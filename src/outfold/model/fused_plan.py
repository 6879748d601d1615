"""A plan in which the lookups or interpolations of one source share one search, with bit-identical results.

A network has an op for each category and each embedding of a column, so most ops of a model can be fused.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from outfold.data.table import Array, Kind, Table
from outfold.parallel.threads import map_columns
from outfold.plan.batch import apply_plan
from outfold.plan.ops import Bucket, Interpolate, Lookup, Op
from outfold.plan.plan import Plan
from outfold.plan.row import RowPlan, RowValue

_MAX_FUSED_KEYS = 1000  # with more, merging the keys of lookups takes longer than applying them
_BLOCK_VALUES = 1 << 14  # keeps the temporary arrays in cache


class _OpGroup(NamedTuple):
    """Ops that compute `(x - origins[op, i]) * slopes[op, i] + values[op, i]`, where `index_op` gives i from x.

    The last index stands for a missing x. Lookups have only `values`.
    """

    names: list[str]
    index_op: Op
    values: Array
    origins: Array | None = None
    slopes: Array | None = None

    @property
    def argument_name(self) -> str:
        """The numeric column x. Any will do for lookups."""
        return self.index_op.output if self.slopes is None else self.index_op.source

    def compute_outputs(self, table: Table) -> Array:
        """Return the ops' results with the shape (ops, rows), given the `table` that `index_op` wrote to."""
        indices = np.fmin(table.numbers(self.index_op.output), self.values.shape[1] - 1).astype(np.intp)
        results = self.values.take(indices, axis=1, mode="clip")
        if self.origins is not None and self.slopes is not None:
            arguments, block_rows = _replace_nan(table.numbers(self.argument_name)), _BLOCK_VALUES // len(results) + 1
            for start in range(0, table.row_count, block_rows):
                rows = slice(start, start + block_rows)
                increments = arguments[rows] - self.origins.take(indices[rows], axis=1, mode="clip")
                increments *= self.slopes.take(indices[rows], axis=1, mode="clip")
                results[:, rows] += increments
        return results


class FusedPlan:
    """Computes the outputs of `plan`, which must be numeric, for a table or for one row."""

    def __init__(self, plan: Plan) -> None:
        self._outputs, self._groups = plan.outputs, list(_build_groups(plan))
        self._fused_names = [name for group in self._groups for name in group.names]
        fused_names = set(self._fused_names)
        self._unfused_names = [name for name in dict.fromkeys(plan.outputs) if name not in fused_names]
        index_ops = [group.index_op for group in self._groups]
        self._base_plan = Plan((*plan.ops, *index_ops), ()).prune_to_outputs(
            [*(op.output for op in index_ops), *(group.argument_name for group in self._groups), *self._unfused_names]
        )

    def apply_to_table(self, table: Table) -> Table:
        """Return the outputs for `table`."""
        base = apply_plan(self._base_plan, table)
        results = map_columns(lambda group: group.compute_outputs(base), self._groups, table.row_count)
        columns = {name: base[name] for name in self._unfused_names}
        columns.update(zip(self._fused_names, (values for matrix in results for values in matrix), strict=True))
        return Table(columns, dict.fromkeys(columns, Kind.NUMBER), table.row_count)

    def apply_to_row(self, row: Mapping[str, RowValue]) -> Array:
        """Return the outputs for one `row`, in the order of `plan.outputs`."""
        plan, group_count = self._row_plan, len(self._groups)
        last_indices, group_indices, offsets, coefficients, output_indices = self._row_arrays
        base = np.array(plan([row[name] for name in plan.inputs]), np.float64)
        indices = np.fmin(base[:group_count], last_indices).astype(np.intp)
        values, origins, slopes = coefficients.take(offsets + indices.take(group_indices), axis=0).T
        arguments = _replace_nan(base[group_count : 2 * group_count]).take(group_indices)
        return np.concatenate([(arguments - origins) * slopes + values, base[2 * group_count :]]).take(output_indices)

    def warm_up(self) -> None:
        """Do the one-time work of `apply_to_row`."""
        _ = self._row_plan, self._row_arrays

    @cached_property
    def _row_plan(self) -> RowPlan:
        return RowPlan(self._base_plan)

    @cached_property
    def _row_arrays(self) -> tuple[Array, ...]:
        """Each group's last index; each fused op's group and offset in the coefficients; those; the outputs' order."""
        op_counts, index_counts = np.array([group.values.shape for group in self._groups], np.intp).reshape(-1, 2).T
        sizes, coefficients = index_counts.repeat(op_counts), [np.empty((0, 3))]
        for group in self._groups:
            arrays = (0.0 if array is None else array.ravel() for array in (group.values, group.origins, group.slopes))
            coefficients.append(np.column_stack(np.broadcast_arrays(*arrays)))
        indices = {name: index for index, name in enumerate([*self._fused_names, *self._unfused_names])}
        return (
            index_counts - 1.0,
            np.arange(len(op_counts)).repeat(op_counts),
            sizes.cumsum() - sizes,
            np.concatenate(coefficients),
            np.array([indices[name] for name in self._outputs], np.intp),
        )


def _build_groups(plan: Plan) -> Iterator[_OpGroup]:
    """Yield the groups of at least two ops that write outputs of `plan` from the final value of the same source."""
    last_writes, outputs = {op.output: index for index, op in enumerate(plan.ops)}, set(plan.outputs)
    lookups, interpolations = defaultdict(list), defaultdict(list)
    for name, index in last_writes.items():
        op = plan.ops[index]
        if name not in outputs or last_writes.get(op.source, -1) >= index:
            continue
        if isinstance(op, Lookup) and 0 < len(op.keys) <= _MAX_FUSED_KEYS and not op.strict and not op.has_text_output:
            lookups[op.source, type(op.keys)].append(op)
        elif isinstance(op, Interpolate):
            interpolations[op.source].append(op)
    yield from (_fuse_lookups(ops) for ops in lookups.values() if len(ops) > 1)
    groups = (_fuse_interpolations(ops) for ops in interpolations.values() if len(ops) > 1)
    yield from (group for group in groups if group.slopes is not None and np.isfinite(group.slopes).all())


def _fuse_lookups(ops: Sequence[Lookup]) -> _OpGroup:
    op_keys = [op.keys if isinstance(op.keys, tuple) else op.keys.tolist() for op in ops]
    indices = {key: index for index, key in enumerate(sorted(set().union(*op_keys)))}
    values = np.empty((len(ops), len(indices) + 2))
    for row, op, keys in zip(values, ops, op_keys, strict=True):
        row[:-1], row[-1] = np.array([op.unseen, op.missing], np.float64)
        row[[indices[key] for key in keys]] = op.values
    index_op = Lookup(_name_index(ops), ops[0].source, list(indices), np.arange(len(indices)), float(len(indices)))
    return _OpGroup([op.output for op in ops], index_op, values)


def _fuse_interpolations(ops: Sequence[Interpolate]) -> _OpGroup:
    knots = np.unique(np.concatenate([op.x for op in ops]))
    values, origins, slopes = np.zeros((3, len(ops), len(knots) + 2))
    for index, op in enumerate(ops):
        segments = op.x.searchsorted(knots, "right") - 1  # the op's own, from each knot on
        values[index, 1:-1] = op.y[segments.clip(0)]
        values[index, [0, -1]] = op.y[0], np.nan if op.missing is None else op.missing
        # The segments before the first and after the last knot both get the origin and the slope 0.
        origins[index, 1:-1] = np.append(op.x[:-1], 0)[segments]
        with np.errstate(all="ignore"):
            slopes[index, 1:-1] = np.append(np.diff(op.y) / np.diff(op.x), 0)[segments]
    return _OpGroup([op.output for op in ops], Bucket(_name_index(ops), ops[0].source, knots), values, origins, slopes)


def _name_index(ops: Sequence[Op]) -> str:
    return f"{ops[0].output}\0index"


def _replace_nan(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)
