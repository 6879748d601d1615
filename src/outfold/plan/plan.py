"""The plan: a list of fitted ops, with the traversal that all backends share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from outfold.exceptions import ModelFileError
from outfold.plan.ops import OP_CLASSES, OP_NAMES, Op

type ValueId = str | int  # the name of an input column, or the index of the op that computes the value


@dataclass(frozen=True, eq=False)
class Plan:
    """Ops that run in order, like assignments: a name refers to its latest value. `outputs` names the results."""

    ops: tuple[Op, ...]
    outputs: tuple[str, ...]

    @cached_property
    def _dependency_graph(self) -> tuple[dict[int, list[ValueId]], list[ValueId]]:
        """The values that each required op reads, by op index, and the values of the outputs."""
        latest: dict[str, ValueId] = {}
        dependencies = []
        for op_index, op in enumerate(self.ops):
            dependencies.append([latest.get(name, name) for name in op.inputs])
            latest[op.output] = op_index
        output_ids = [latest.get(name, name) for name in self.outputs]
        needed = set(output_ids)
        for op_index in reversed(range(len(self.ops))):
            if op_index in needed:
                needed.update(dependencies[op_index])
        return {
            op_index: value_ids for op_index, value_ids in enumerate(dependencies) if op_index in needed
        }, output_ids

    @cached_property
    def _topological_levels(self) -> list[tuple[list[int], list[ValueId]]]:
        """Groups of op indices that can run in parallel, each with the values that can be freed afterwards."""
        dependencies, output_ids = self._dependency_graph
        depths: dict[ValueId, int] = {}
        last_read: dict[ValueId, int] = {}
        stages: list[tuple[list[int], list[ValueId]]] = []
        for op_index, value_ids in dependencies.items():
            depth = 0
            for value_id in value_ids:
                if depths.get(value_id, -1) >= depth:
                    depth = depths[value_id] + 1
            for value_id in value_ids:
                if last_read.get(value_id, -1) < depth:
                    last_read[value_id] = depth
            depths[op_index] = depth
            if depth == len(stages):
                stages.append(([], []))
            stages[depth][0].append(op_index)
        for value_id in last_read.keys() - output_ids:
            stages[last_read[value_id]][1].append(value_id)
        return stages

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that the outputs depend on."""
        dependencies, output_ids = self._dependency_graph
        value_ids = [value_id for value_ids in [*dependencies.values(), output_ids] for value_id in value_ids]
        return [value_id for value_id in dict.fromkeys(value_ids) if isinstance(value_id, str)]

    def run[Value](
        self,
        inputs: Mapping[str, Value],
        apply: Callable[..., Value],
        map_ops: Callable[[Callable[[int], Value], list[int]], Iterable[Value]] = map,
    ) -> dict[str, Value]:
        """Compute the outputs from `inputs` by calling `apply(op, *arguments)`.

        The backend chooses the type of a value. `map_ops` maps over independent ops, and may run them in parallel.
        """
        dependencies, output_ids = self._dependency_graph
        values: dict[ValueId, Value] = {name: inputs[name] for name in self.inputs}

        def compute_value(op_index: int) -> Value:
            return apply(self.ops[op_index], *[values[value_id] for value_id in dependencies[op_index]])

        for op_indices, expired_ids in self._topological_levels:
            values.update(zip(op_indices, map_ops(compute_value, op_indices), strict=True))
            for value_id in expired_ids:
                del values[value_id]
        return {name: values[value_id] for name, value_id in zip(self.outputs, output_ids, strict=True)}

    def compute_lineage(self) -> dict[str, frozenset[str]]:
        """Return the input columns that each output derives from."""
        return self.run({name: frozenset([name]) for name in self.inputs}, lambda _, *parts: frozenset().union(*parts))

    def prune_to_outputs(self, outputs: Iterable[str]) -> Plan:
        """Return the plan for `outputs`, without the ops that they do not need."""
        unpruned = Plan(self.ops, tuple(outputs))
        return Plan(tuple(self.ops[op_index] for op_index in unpruned._dependency_graph[0]), unpruned.outputs)

    def to_json(self) -> bytes:
        """Serialize the plan as in the model file."""
        ops = [{"op": OP_NAMES[type(op)], **vars(op)} for op in self.ops]
        return msgspec.json.encode({"ops": ops, "outputs": self.outputs}, enc_hook=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: bytes) -> Plan:
        """Deserialize a plan from the JSON `text`."""
        stored = msgspec.json.decode(text, type=_SerializedPlan)
        for fields in stored.ops:
            if fields.get("op") not in OP_CLASSES:
                raise ModelFileError(f"The plan has an unknown op, {fields.get('op')!r}.")
        return cls(tuple(msgspec.convert(fields, OP_CLASSES[fields["op"]]) for fields in stored.ops), stored.outputs)


@dataclass(frozen=True)
class _SerializedPlan:
    ops: list[dict[str, Any]]
    outputs: tuple[str, ...]
