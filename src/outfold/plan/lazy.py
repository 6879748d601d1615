"""Lazily computed columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from outfold.data.table import ColumnValues, Table
from outfold.parallel.threads import map_columns
from outfold.plan import ops
from outfold.plan.batch import apply_op, get_computed_outputs, infer_output_kinds
from outfold.plan.plan import Plan
from outfold.plan.series import SeriesColumn, find_series_kernel

type LazyValues = ColumnValues | Callable[[], ColumnValues]


class LazyColumns(Mapping[str, ColumnValues]):
    """A mapping of columns that computes a lazy column each time that it is read."""

    def __init__(self, lazy_values: Mapping[str, LazyValues]) -> None:
        self.lazy_values = lazy_values

    def __getitem__(self, name: str) -> ColumnValues:
        return _materialize_values(self.lazy_values[name])

    def __contains__(self, name: object) -> bool:
        return name in self.lazy_values

    def __iter__(self) -> Iterator[str]:
        return iter(self.lazy_values)

    def __len__(self) -> int:
        return len(self.lazy_values)


class CachedColumn:
    """A lazy column that is computed at most once."""

    def __init__(self, compute: Callable[[], ColumnValues]) -> None:
        self.compute_values = compute
        self.values: ColumnValues | None = None

    def __call__(self) -> ColumnValues:
        if self.values is None:
            self.values = self.compute_values()
        return self.values


@dataclass(frozen=True, eq=False)
class LazyFlag:
    """An uncomputed flag, so that thousands of flags can enter a sparse matrix without being dense."""

    op: ops.Flag
    source: ColumnValues

    def __call__(self) -> ColumnValues:
        return apply_op(self.op, self.source)


def get_lazy_values(columns: Mapping[str, ColumnValues]) -> Mapping[str, LazyValues]:
    """Return `columns` without computing the lazy ones."""
    return columns.lazy_values if isinstance(columns, LazyColumns) else columns


def get_series_column(table: Table, name: str) -> SeriesColumn | None:
    """Return the column `name` of `table` if Polars holds it."""
    values = get_lazy_values(table.columns)[name]
    return values if isinstance(values, SeriesColumn) else None


def apply_plan_lazily(table: Table, plan: Plan, precomputed: Mapping[str, LazyValues], sparse: bool = False) -> Table:
    """Return the outputs of `plan` on `table`, computing neither `precomputed` outputs nor unchanged inputs.

    Ops run in Polars where they can. If `sparse` is True, the other flags stay lazy.
    """
    columns = dict(get_lazy_values(table.columns))
    if remaining := tuple(name for name in get_computed_outputs(plan) if name not in precomputed):
        remaining_plan, map_parallel = Plan(plan.ops, remaining), partial(map_columns, row_count=table.row_count)
        if lazy_inputs := [name for name in remaining_plan.inputs if callable(columns[name])]:
            # Converting first keeps parallel ops from converting a shared input twice.
            names = _find_batch_inputs(plan, columns)
            batch_inputs = [name for name in lazy_inputs if name in names]
            columns.update(zip(batch_inputs, map_parallel(table.__getitem__, batch_inputs), strict=True))
        columns |= remaining_plan.run(columns, partial(_apply_op_lazily, sparse), map_parallel)
    outputs = {name: precomputed[name] if name in precomputed else columns[name] for name in plan.outputs}
    materialized = {name: values for name, values in outputs.items() if not callable(values)}
    return Table(
        materialized if len(materialized) == len(outputs) else LazyColumns(outputs),
        infer_output_kinds(plan, table.kinds),
        table.row_count,
    )


def _find_batch_inputs(plan: Plan, columns: Mapping[str, LazyValues]) -> set[str]:
    """Return the names of the columns whose first reader in `plan` needs the batch backend."""
    needs_batch: dict[str, bool] = {}
    for op in plan.ops:
        if new_names := [name for name in op.inputs if name not in needs_batch]:
            needs_batch |= dict.fromkeys(new_names, find_series_kernel(op, *map(columns.get, op.inputs)) is None)
    return {name for name, is_needed in needs_batch.items() if is_needed}


def _apply_op_lazily(sparse: bool, op: ops.Op, *arguments: LazyValues) -> LazyValues:
    if isinstance(arguments[0], SeriesColumn) and (kernel := find_series_kernel(op, *arguments)):
        return kernel()
    values = list(map(_materialize_values, arguments))
    return LazyFlag(op, values[0]) if sparse and isinstance(op, ops.Flag) else apply_op(op, *values)


def _materialize_values(lazy_values: LazyValues) -> ColumnValues:
    return lazy_values() if callable(lazy_values) else lazy_values
