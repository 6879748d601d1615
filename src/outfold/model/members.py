"""The members of an ensemble, recovered from its merged components.

`AdditiveModel.from_weighted_sum` concatenates the members' trees, terms and other components in member order. A member
is therefore a count of each, and its parameters are stored only once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from outfold.data.table import Array
from outfold.data.target import Target, Task
from outfold.model.additive_model import AdditiveModel
from outfold.model.component import Component, check_condition
from outfold.model.terms import TermSum
from outfold.model.tree_component import TreeSum
from outfold.model.tree_ensemble import TreeEnsemble, offset_child_indices


@dataclass(frozen=True)
class EnsembleMember:
    """One learner's part of an ensemble."""

    name: str
    weight: float
    bias: tuple[float, ...]  # of the learner alone
    part_counts: tuple[int, ...]  # its trees, terms or whole components in each component of the ensemble


def describe_members(
    ensemble: AdditiveModel, models: dict[str, AdditiveModel], weights: Array, intercept: Array
) -> tuple[EnsembleMember, ...]:
    """Return the members of `ensemble`, the sum of `models` with `weights`. Each model omits `intercept`."""
    members, remaining = [], [_count_parts(component) for component in ensemble.components]
    for (name, model), weight in zip(models.items(), weights.tolist(), strict=True):
        if not weight:
            continue
        unassigned, counts = defaultdict[type, int](int), []
        for component in model.components:
            unassigned[type(component)] += _count_parts(component)
        for index, component in enumerate(ensemble.components):
            counts.append(min(remaining[index], unassigned[type(component)]))
            remaining[index] -= counts[-1]
            unassigned[type(component)] -= counts[-1]
        members.append(EnsembleMember(name, weight, model.shift_bias(intercept).bias, tuple(counts)))
    return tuple(members)


def extract_members(ensemble: AdditiveModel, members: Sequence[EnsembleMember]) -> Iterator[tuple[str, AdditiveModel]]:
    """Yield the name and the unweighted model of each of the `members` of `ensemble`."""
    starts = np.zeros(len(ensemble.components), int)
    for member in members:
        components = (
            _slice_parts(component, start, start + count).scale_output(1 / member.weight)
            for component, start, count in zip(ensemble.components, starts.tolist(), member.part_counts, strict=True)
            if count
        )
        yield member.name, AdditiveModel(member.bias, tuple(components), ensemble.ops)
        starts += np.array(member.part_counts, int)


def validate_members(ensemble: AdditiveModel, members: Sequence[EnsembleMember]) -> None:
    """Raise ValueError unless `members` is empty or partitions the components of `ensemble`."""
    output_count, message = len(ensemble.bias), "the ensemble members do not match the components"
    for member in members:
        check_condition(0 < member.weight < inf and len(member.bias) == output_count, message)
        check_condition(len(member.part_counts) == len(ensemble.components), message)
    for index, component in enumerate(ensemble.components if members else ()):
        counts = [member.part_counts[index] for member in members]
        check_condition(min(counts) >= 0 and sum(counts) == _count_parts(component), message)


def build_member_columns(target: Target, predictions: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    """Return a column for each named member's `predictions`, or for each member and class of a multiclass `target`."""
    if target.task is Task.MULTICLASS:
        return {
            f"{name}_{label}": column
            for name, values in predictions
            for label, column in zip(target.labels, values.T, strict=True)
        }
    return {name: values[:, 1] if target.task is Task.BINARY else values for name, values in predictions}


def _count_parts(component: Component) -> int:
    """Return the boosting rounds or the terms of `component`, or 1 if its type is never merged."""
    match component:
        case TreeSum():
            return len(component.trees.roots) // component.output_count
        case TermSum():
            return len(component.coefficients)
    return 1


def _slice_parts(component: Component, start: int, stop: int) -> Component:
    match component:
        case TreeSum(output_count=output_count):
            return replace(component, trees=_slice_trees(component.trees, start * output_count, stop * output_count))
        case TermSum():
            names = ("input_names", "output_indices", "coefficients")
            return replace(component, **{name: getattr(component, name)[start:stop] for name in names})
    return component


def _slice_trees(trees: TreeEnsemble, start: int, stop: int) -> TreeEnsemble:
    nodes = slice(trees.node_counts[:start].sum(), trees.node_counts[:stop].sum())
    leaves = slice(nodes.start + start, nodes.stop + stop)  # a tree has one more leaf than nodes
    return TreeEnsemble(
        output_count=trees.output_count,
        roots=offset_child_indices(trees.roots[start:stop], -nodes.start, -leaves.start),
        feature=trees.feature[nodes],
        threshold=trees.threshold[nodes],
        missing_left=trees.missing_left[nodes],
        left=offset_child_indices(trees.left[nodes], -nodes.start, -leaves.start),
        right=offset_child_indices(trees.right[nodes], -nodes.start, -leaves.start),
        leaf_value=trees.leaf_value[leaves],
        leaf_row_counts=trees.leaf_row_counts[leaves],
    )
