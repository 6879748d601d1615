"""Exact path-dependent TreeSHAP: absent features are marginalized over the training rows in each branch.

A leaf's weight for a coalition is a product over the features on its path. A present feature gives 1 if the row passes
its splits, else 0; an absent one gives the fraction of training rows that pass. If each feature is present with
probability t, a SHAP value is the integral over t of a derivative of that product. The integrand is a polynomial, so a
few Gauss-Legendre points give it exactly, each with one downward and one upward pass over the tree.
"""

from functools import cached_property

import numpy as np

from outfold.data.table import Array
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.model.tree_predictor import JitThreshold, TreePredictor, expand_missing_directions
from outfold.model.tree_shap_branches import BranchArrays, compute_branch_factors
from outfold.parallel.threads import map_in_threads

_MAX_QUADRATURE_POINTS = 16  # exact for 32 distinct features on a path, and within rounding error for more
_CHUNK_ROWS = 1024
_KERNEL_LOAD_COST = 1e7  # in (row, node, quadrature point) triples computed by NumPy


class TreeExplainer:
    """Computes the SHAP values of `trees`, relative to `expected_value`, the training mean of each output."""

    def __init__(self, trees: TreeEnsemble) -> None:
        self._trees, self._nodes_by_depth = trees, trees.group_nodes_by_depth()
        self._jit_threshold = JitThreshold("outfold.model.tree_shap_kernel", _KERNEL_LOAD_COST)
        children = trees.children.ravel()
        is_internal, leaves = children >= 0, ~children.clip(max=-1)
        parents = np.full(len(trees.feature), -1)
        parents[children[is_internal]] = np.flatnonzero(is_internal)
        ancestors = _find_same_feature_ancestors(trees.feature, parents)

        row_counts = np.maximum(trees.leaf_row_counts, 1e-6)[leaves].reshape(-1, 2)
        for nodes in reversed(self._nodes_by_depth[1:]):
            row_counts.flat[parents[nodes]] = row_counts[nodes].sum(axis=1)
        fractions = row_counts / row_counts.sum(axis=1, keepdims=True)
        cover, path_probability, feature_counts = np.ones((3, len(parents) + 1, 2))
        for nodes in self._nodes_by_depth:
            cover[nodes] = fractions[nodes] * cover.flat[ancestors[nodes]][:, None]
            path_probability[nodes] = fractions[nodes] * path_probability.flat[parents[nodes]][:, None]
            feature_counts[nodes] = (feature_counts.flat[parents[nodes]] + (ancestors[nodes] < 0))[:, None]

        value, predictor = np.where(is_internal, 1, trees.leaf_value[leaves]), TreePredictor(trees)
        self._branches = BranchArrays(
            predictor.split_columns, predictor.thresholds, parents, ancestors, cover.ravel(), value
        )
        self._node_tree_indices = np.repeat(np.arange(len(trees.roots)), trees.node_counts)
        self._point_counts = np.ones(len(trees.roots), np.intp)  # of each tree's quadrature rule
        node_point_counts = np.minimum(feature_counts[:-1, 0] // 2, _MAX_QUADRATURE_POINTS).astype(np.intp)
        np.maximum.at(self._point_counts, self._node_tree_indices, node_point_counts)

        weighted_values = path_probability[:-1].ravel() * value * ~is_internal
        means = np.bincount(self._node_tree_indices.repeat(2), weighted_values, len(trees.roots)).astype(float)
        means[trees.roots < 0] = trees.leaf_value[~trees.roots[trees.roots < 0]]
        self.expected_value = means.reshape(-1, trees.output_count).sum(axis=0)

    @cached_property
    def _quadrature_rules(self) -> Array:
        """The Gauss-Legendre points in (0, 1) and their weights, indexed by the number of points."""
        rules = np.zeros((self._point_counts.max() + 1, 2, _MAX_QUADRATURE_POINTS))
        for count in range(1, len(rules)):
            points, weights = np.polynomial.legendre.leggauss(count)
            rules[count, :, :count] = (points + 1) / 2, weights / 2
        return rules

    def compute_contributions(self, matrix: Array, output_weights: Array) -> Array:
        """Return the SHAP values of `matrix` for the sum of the outputs times `output_weights` (rows, outputs)."""
        contributions = np.zeros(matrix.shape)
        if not len(self._node_tree_indices):
            return contributions
        work = len(matrix) * len(self._node_tree_indices) * int(self._point_counts.max())
        if not self._jit_threshold.should_use_kernel(work):
            for row in range(len(matrix)):
                contributions[row] = self._compute_row_contributions(matrix[row], output_weights[row])
            return contributions

        from outfold.model.tree_shap_kernel import compute_shap_values

        tree_arrays = self._branches, self._trees.node_counts, self._point_counts, self._quadrature_rules

        def compute_chunk(start: int) -> None:
            rows = slice(start, start + _CHUNK_ROWS)
            expanded, weights = expand_missing_directions(matrix[rows]), np.ascontiguousarray(output_weights[rows])
            compute_shap_values(expanded, weights, *tree_arrays, contributions[rows])

        list(map_in_threads(compute_chunk, range(0, len(matrix), _CHUNK_ROWS)))
        return contributions

    def _compute_row_contributions(self, row: Array, output_weights: Array) -> Array:
        """Run the kernel's two passes for one `row` in NumPy, vectorized by depth, with bit-identical results."""
        columns, thresholds, parents, ancestors, cover, value = self._branches
        goes_right = expand_missing_directions(row[None])[0, columns] > thresholds
        is_taken = np.append(np.column_stack([~goes_right, goes_right]), True)
        for nodes in self._nodes_by_depth:
            is_taken[2 * nodes + goes_right[nodes]] = is_taken[ancestors[nodes]]
        is_taken, is_reachable = is_taken[:-1], is_taken[ancestors].repeat(2)
        cover, ancestor_cover = cover[:-2], cover[ancestors].repeat(2)
        node_weights, terms = output_weights[self._node_tree_indices % len(output_weights)], []
        point_counts, roots = self._point_counts[self._node_tree_indices], self._nodes_by_depth[0]
        for point in range(point_counts.max()):  # a tree with fewer points gets the weight 0
            t, weight = self._quadrature_rules[point_counts, :, point].T
            taken, diverged, taken_derivative, diverged_derivative = compute_branch_factors(
                cover, ancestor_cover, t.repeat(2)
            )
            factors = np.where(is_taken, taken, np.where(is_reachable, diverged, cover / ancestor_cover))
            product = np.append(factors * value, [1, 1])
            product.reshape(-1, 2)[roots] *= node_weights[roots, None]
            for nodes in self._nodes_by_depth[1:]:
                product.reshape(-1, 2)[nodes] *= product[parents[nodes], None]
            for nodes in reversed(self._nodes_by_depth[1:]):
                product[parents[nodes]] = product[2 * nodes] + product[2 * nodes + 1]
            by_branch = product[:-2] * np.where(is_taken, taken_derivative, diverged_derivative * is_reachable)
            terms.append(weight * (by_branch[::2] + by_branch[1::2]))
        order, features = self._summation_order
        return np.bincount(features, np.concatenate(terms)[order], len(row))

    @cached_property
    def _summation_order(self) -> tuple[Array, Array]:
        """The order in which the kernel adds the terms of each (point, node), and the feature of each in that order."""
        points, nodes = np.indices([self._point_counts.max().item(), len(self._node_tree_indices)]).reshape(2, -1)
        order = np.lexsort((-nodes, points, self._node_tree_indices[nodes]))
        return order, self._trees.feature[nodes[order]]


def _find_same_feature_ancestors(feature: Array, parent_branches: Array) -> Array:
    ancestors, pending = parent_branches.copy(), np.arange(len(parent_branches))
    while len(pending):
        branches = ancestors[pending]
        pending = pending[(branches >= 0) & (feature[branches // 2] != feature[pending])]
        ancestors[pending] = parent_branches[ancestors[pending] // 2]
    return ancestors
