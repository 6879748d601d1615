"""From a typed table to raw predictions: a plan, then a sum of components."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from outfold.data.table import Array, Table
from outfold.model.component import Component
from outfold.model.fused_plan import FusedPlan
from outfold.model.terms import TermSum
from outfold.plan.ops import Combine, Op
from outfold.plan.plan import Plan
from outfold.plan.row import RowValue


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """The raw prediction `bias + sum(components)`. A weighted sum of such models is again one.

    Parameters
    ----------
    bias : tuple of float
        The intercept of each output.
    components : tuple of Component, default=()
        The summands, whose inputs are columns of the table or outputs of `ops`.
    ops : tuple of Op, default=()
        The ops that compute the components' inputs, in order.
    """

    bias: tuple[float, ...]
    components: tuple[Component, ...] = ()
    ops: tuple[Op, ...] = ()

    @classmethod
    def from_terms(cls, bias: Sequence[float], terms: Sequence[tuple[int, Op]]) -> AdditiveModel:
        """Return the model that adds the result of each op in `terms` to the output with the paired index."""
        ops = name_op_outputs([op for _, op in terms])
        output_indices = tuple(output_index for output_index, _ in terms)
        component = TermSum(tuple(op.output for op in ops), output_indices, (1.0,) * len(ops), len(bias))
        return cls(tuple(map(float, bias)), (component,) if terms else (), ops)

    @classmethod
    def from_weighted_sum(cls, models: Sequence[AdditiveModel], weights: Sequence[float] | Array) -> AdditiveModel:
        """Return the sum of `models`, each multiplied by its entry of `weights`."""
        bias = np.asarray(weights) @ np.array([model.bias for model in models])
        ops, by_type = list[Op](), defaultdict(list)
        for index, (model, weight) in enumerate(zip(models, weights, strict=True)):
            if weight:
                renamed = model._add_suffix(f"#{index}")
                ops += renamed.ops
                for component in renamed.components:
                    by_type[type(component)].append(component.scale_output(weight))
        components = chain(*(component_type.merge(group) for component_type, group in by_type.items()))
        return cls(tuple(bias.tolist()), tuple(components), tuple(ops))

    @cached_property
    def plan(self) -> Plan:
        """The plan whose outputs are the components' inputs."""
        return Plan(self.ops, ()).prune_to_outputs(dict.fromkeys(self._input_names))

    def prepend_plan(self, plan: Plan) -> AdditiveModel:
        """Return this model as a function of the inputs of `plan`, with only the ops that it needs."""
        return replace(self, ops=replace(self, ops=(*plan.ops, *self.ops)).plan.ops)

    def shift_bias(self, shift: Array | float) -> AdditiveModel:
        """Return this model with `shift` added to its raw predictions."""
        return replace(self, bias=tuple(np.add(self.bias, shift).tolist()))

    def predict_raw(self, table: Table) -> Array:
        """Return the raw predictions for `table`, with the shape (rows, outputs)."""
        return self.predict_raw_transformed(self._fused_plan.apply_to_table(table))

    def predict_raw_transformed(self, table: Table) -> Array:
        """Return the raw predictions for a `table` of the plan's outputs."""
        raw = np.tile(self.bias, (table.row_count, 1))
        for component in self.components:
            raw += component.predict_raw(table)
        return raw

    def predict_raw_row(self, row: Mapping[str, RowValue]) -> Array:
        """Return exactly what `predict_raw` gives for a table of one `row`."""
        values, raw, stop = self._fused_plan.apply_to_row(row), np.array([self.bias]), 0
        for component in self.components:
            start, stop = stop, stop + len(component.input_names)
            raw += component.predict_raw_row(values[start:stop])
        return raw

    def warm_up(self) -> None:
        """Compile the row plan, and build the arrays and load the kernels that the components need for one row."""
        self._fused_plan.warm_up()
        table = Table(dict.fromkeys(self.plan.outputs, np.zeros(1)), {}, 1)
        for component in self.components:
            component.predict_raw_row(np.zeros(len(component.input_names)))
            component.compute_contributions(table, np.ones((1, component.output_count)))

    @property
    def _input_names(self) -> tuple[str, ...]:
        return tuple(chain(*(component.input_names for component in self.components)))

    @cached_property
    def _fused_plan(self) -> FusedPlan:
        return FusedPlan(Plan(self.ops, self._input_names))

    def _add_suffix(self, suffix: str) -> AdditiveModel:
        """Return this model with `suffix` on every name that its ops write, so that it can share a plan."""
        names: dict[str, str] = {}
        ops = []
        for op in self.ops:
            source, *others = (names.get(name, name) for name in op.inputs)
            names[op.output] = op.output + suffix
            renamed = replace(op, output=names[op.output], source=source)
            ops.append(replace(renamed, others=tuple(others)) if isinstance(renamed, Combine) else renamed)
        components = (
            replace(component, input_names=tuple(names.get(name, name) for name in component.input_names))
            for component in self.components
        )
        return AdditiveModel(self.bias, tuple(components), tuple(ops))


def name_op_outputs(ops: Sequence[Op]) -> tuple[Op, ...]:
    """Return `ops`, each with a distinct output name that is derived from its source."""
    return tuple(replace(op, output=f"{op.source} (input {index})") for index, op in enumerate(ops))
