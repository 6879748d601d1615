"""A tree ensemble as a component of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from outfold.data.table import Array, Table
from outfold.model.component import Component, check_condition
from outfold.model.lightgbm_text import format_trees
from outfold.model.structs import TreesStruct
from outfold.model.tree_ensemble import FLOAT32_MAX, TreeEnsemble
from outfold.model.tree_predictor import TreePredictor
from outfold.model.tree_shap import TreeExplainer

_MAX_LEAVES = 131_072  # LightGBM's own limit


@dataclass(frozen=True, eq=False)
class TreeSum(Component):
    """The sum of `trees`, whose feature i is `input_names[i]` as float32."""

    trees: TreeEnsemble

    @property
    def output_count(self) -> int:
        return self.trees.output_count

    @property
    def base_value(self) -> Array:
        return self._explainer.expected_value

    @property
    def attribution_cost(self) -> int:
        return len(self.trees.roots)

    def predict_raw(self, table: Table) -> Array:
        return self._predictor(table.to_matrix(self.input_names))

    def predict_raw_row(self, values: Array) -> Array:
        return self._predictor.predict_row(values.clip(-FLOAT32_MAX, FLOAT32_MAX))

    def compute_contributions(self, table: Table, output_weights: Array) -> Array:
        return self._explainer.compute_contributions(table.to_matrix(self.input_names), output_weights)

    def iter_fast_contributions(self, table: Table) -> Iterator[tuple[str, slice, Array]]:
        """Yield path attributions: each split's change of the expected value is attributed to its feature."""
        trees, matrix = self.trees, table.to_matrix(self.input_names)
        expected, shape = trees.compute_node_expectations(), (len(matrix), self.output_count, matrix.shape[1])
        contributions, tree_indices = np.zeros(np.prod(shape)), np.flatnonzero(trees.roots >= 0)
        rows = np.repeat(np.arange(len(matrix)), len(tree_indices))
        nodes = np.tile(trees.roots[tree_indices], len(matrix))
        offsets = (rows * self.output_count + np.tile(tree_indices % self.output_count, len(matrix))) * shape[2]
        while len(nodes):
            features = trees.feature[nodes]
            values = matrix[rows, features]
            goes_left = (values <= trees.threshold[nodes]) | (np.isnan(values) & trees.missing_left[nodes])
            children = np.where(goes_left, trees.left[nodes], trees.right[nodes])
            contributions += np.bincount(offsets + features, expected[children] - expected[nodes], len(contributions))
            rows, nodes, offsets = (array[children >= 0] for array in (rows, children, offsets))
        for name, values in zip(self.input_names, contributions.reshape(shape).T, strict=True):
            yield name, slice(None), values

    def scale_output(self, factor: float) -> Self:
        return replace(self, trees=self.trees.scale_output(factor))

    def validate(self) -> None:
        trees, check = self.trees, partial(check_condition, message="the trees are malformed")
        check_condition(self.output_count > 0, "the trees have no outputs")
        node_count, tree_count = len(trees.feature), len(trees.roots)
        leaf_count = node_count + tree_count
        check(all(len(array) == node_count for array in (trees.threshold, trees.missing_left, trees.left, trees.right)))
        check(len(trees.leaf_value) == len(trees.leaf_row_counts) == leaf_count and tree_count % self.output_count == 0)
        check(bool(((trees.feature >= 0) & (trees.feature < len(self.input_names))).all()))
        check(bool((np.abs(trees.leaf_value) < 1e300).all() and (trees.leaf_row_counts >= 0).all()))
        # Each node and leaf has one parent, an earlier node of its own tree, so there is no cycle and no orphan.
        links = np.concatenate([trees.roots, trees.left, trees.right]).astype(np.int64)
        check(_is_permutation(links[links >= 0], node_count) and _is_permutation(~links[links < 0], leaf_count))
        check(0 <= trees.node_counts.min(initial=0) <= trees.node_counts.max(initial=0) < _MAX_LEAVES)
        node_trees, leaf_trees = (np.repeat(np.arange(tree_count), trees.node_counts + extra) for extra in (0, 1))
        link_trees = np.append(node_trees, leaf_trees[::-1])  # ~leaf indexes from the end
        check(np.array_equal(link_trees[links], np.concatenate([np.arange(tree_count), node_trees, node_trees])))
        check(all(((child < 0) | (child > np.arange(node_count))).all() for child in (trees.left, trees.right)))

    def serialize(self) -> TreesStruct:
        return TreesStruct(self.input_names, format_trees(self.trees, len(self.input_names)))

    @classmethod
    def merge(cls, components: Sequence[Self]) -> Sequence[Component]:
        """Return one component over only the features that some tree splits on."""
        used = [part.input_names[index] for part in components for index in np.unique(part.trees.feature)]
        indices = {name: index for index, name in enumerate(dict.fromkeys(used))}
        ensembles = [
            part.trees.remap_features(np.array([indices.get(name, 0) for name in part.input_names], int))
            for part in components
        ]
        return [cls(tuple(indices), TreeEnsemble.concatenate(ensembles))]

    @cached_property
    def _predictor(self) -> TreePredictor:
        return TreePredictor(self.trees)

    @cached_property
    def _explainer(self) -> TreeExplainer:
        return TreeExplainer(self.trees)


def _is_permutation(indices: Array, count: int) -> bool:
    return len(indices) == count > indices.max(initial=-1) and bool(np.bincount(indices, minlength=count).all())
