"""Decision trees as flat arrays, independent of the library that trained them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from outfold.data.table import Array

FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """A sum of trees over a float32 matrix. Tree i adds to the output i % `output_count`.

    A nonnegative child or root index is a node, and a negative one is the leaf ~index. Each tree's nodes and leaves
    are contiguous, in the order of the trees, and a node follows its parent. The plan encodes categories as numbers.
    """

    output_count: int
    roots: Array
    feature: Array
    threshold: Array  # float32; a value at or below it goes left
    missing_left: Array
    left: Array
    right: Array
    leaf_value: Array
    leaf_row_counts: Array  # of training rows, by which SHAP weights the branches

    @classmethod
    def from_nodes(
        cls,
        output_count: int,
        *,
        children: tuple[Array, Array],
        feature: Array,
        threshold: Array,
        missing_left: Array,
        value: Array,
        row_counts: Array,
    ) -> TreeEnsemble:
        """Return one tree from arrays over all of its nodes, parents first. A leaf has negative `children`."""
        is_split = children[0] >= 0
        links = np.where(is_split, is_split.cumsum() - 1, -(~is_split).cumsum()).astype(np.int32)
        splits = feature[is_split].astype(np.int32), threshold[is_split], missing_left[is_split].astype(bool)
        left, right = (links[indices[is_split]] for indices in children)
        leaves = (values[~is_split].astype(np.float64) for values in (value, row_counts))
        return cls(output_count, links[:1], *splits, left, right, *leaves)

    @classmethod
    def concatenate(cls, ensembles: Sequence[TreeEnsemble]) -> TreeEnsemble:
        """Return the sum of `ensembles`."""
        shifted, offsets = [], np.zeros(2, int)
        for trees in ensembles:
            indices = {
                name: offset_child_indices(getattr(trees, name), *offsets) for name in ("roots", "left", "right")
            }
            shifted.append(vars(trees) | indices)
            offsets += len(trees.feature), len(trees.leaf_value)
        arrays = [np.concatenate([values[field.name] for values in shifted]) for field in fields(cls)[1:]]
        return cls(ensembles[0].output_count, *arrays)

    def scale_output(self, factor: float) -> TreeEnsemble:
        """Return these trees with their leaf values multiplied by `factor`."""
        return replace(self, leaf_value=self.leaf_value * factor)

    def remap_features(self, feature_indices: Array) -> TreeEnsemble:
        """Return these trees for a matrix in which feature i is the column `feature_indices[i]`."""
        return replace(self, feature=feature_indices[self.feature].astype(np.int32))

    def extract_output(self, output_index: int) -> tuple[TreeEnsemble, float]:
        """Return the trees of `output_index` that have a split, and the sum of its single-leaf trees."""
        is_selected = np.arange(len(self.roots)) % self.output_count == output_index
        is_kept = is_selected & (self.roots >= 0)
        node_mask, leaf_mask = is_kept.repeat(self.node_counts), is_kept.repeat(self.node_counts + 1)
        # A negative index, ~leaf, counts from the end.
        new_indices = np.append(node_mask.cumsum() - 1, -leaf_mask.cumsum()[::-1]).astype(np.int32)
        trees = TreeEnsemble(
            output_count=1,
            roots=new_indices[self.roots[is_kept]],
            feature=self.feature[node_mask],
            threshold=self.threshold[node_mask],
            missing_left=self.missing_left[node_mask],
            left=new_indices[self.left[node_mask]],
            right=new_indices[self.right[node_mask]],
            leaf_value=self.leaf_value[leaf_mask],
            leaf_row_counts=self.leaf_row_counts[leaf_mask],
        )
        return trees, float(self.leaf_value[~self.roots[is_selected & ~is_kept]].sum())

    @property
    def children(self) -> Array:
        """The left and right child of each node, with the shape (nodes, 2)."""
        return np.column_stack([self.left, self.right])

    @cached_property
    def node_counts(self) -> Array:
        """The number of nodes in each tree, which is one less than its number of leaves."""
        counts = np.zeros(len(self.roots), np.intp)
        counts[self.roots >= 0] = np.diff(self.roots[self.roots >= 0], append=len(self.feature))
        return counts

    def group_nodes_by_depth(self) -> list[Array]:
        """Return the node indices at each depth, starting with the roots."""
        nodes_by_depth, indices = [], self.roots
        while len(nodes := indices[indices >= 0].astype(np.intp)):
            nodes_by_depth.append(nodes)
            indices = np.append(self.left[nodes], self.right[nodes])
        return nodes_by_depth

    def compute_node_expectations(self) -> Array:
        """Return the mean leaf value under each node, then the leaf values in reverse, so that any child indexes it."""
        node_count = len(self.feature)
        counts = np.append(np.zeros(node_count), self.leaf_row_counts[::-1] + 1e-9)
        totals = counts * np.append(np.zeros(node_count), self.leaf_value[::-1])
        while not np.array_equal(counts[:node_count], child_counts := counts[self.left] + counts[self.right]):
            counts[:node_count], totals[:node_count] = child_counts, totals[self.left] + totals[self.right]
        return totals / counts


def offset_child_indices(indices: Array, node_offset: int | Array, leaf_offset: int | Array) -> Array:
    """Return the child or root `indices` with nodes shifted by `node_offset` and leaves by `leaf_offset`."""
    return np.where(indices >= 0, indices + node_offset, indices - leaf_offset).astype(np.int32)


def round_down_to_float32(thresholds: Array) -> Array:
    """Return `thresholds` rounded down to float32, which preserves their comparison with any float32 value."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def compute_float64_thresholds(thresholds: Array) -> tuple[Array, Array]:
    """Return the bounds of the float64 values that round to at most `thresholds`, and whether each is inclusive."""
    is_in_range = np.abs(thresholds) < FLOAT32_MAX
    lower = np.where(is_in_range, thresholds, np.float32(0))
    midpoints = (lower.astype(np.float64) + np.nextafter(lower, np.float32(np.inf))) / 2
    extremes = np.copysign(np.finfo(np.float64).max, thresholds, dtype=float)
    return np.where(is_in_range, midpoints, extremes), midpoints.astype(np.float32) <= lower
