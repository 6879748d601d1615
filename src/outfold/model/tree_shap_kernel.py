"""The Numba kernel of `tree_shap`, vectorized over blocks of rows."""

import numpy as np

from outfold.data.table import Array
from outfold.model.jit import jit_compile
from outfold.model.tree_shap_branches import BranchArrays, compute_branch_factors

_BLOCK_ROWS = 128
# A row's direction at a node. The node is unreachable if the row diverged at an earlier split on the same feature.
_UNREACHABLE, _LEFT, _RIGHT = -1, 0, 1
_compute_factors = jit_compile(compute_branch_factors)


@jit_compile
def compute_shap_values(
    expanded_matrix: Array,
    output_weights: Array,
    branches: BranchArrays,
    node_counts: Array,
    point_counts: Array,
    quadrature_rules: Array,
    contributions: Array,
) -> None:
    """Write to `contributions` the SHAP values of `expanded_matrix`, from `expand_missing_directions`."""
    output_count, feature_count, max_nodes = output_weights.shape[1], contributions.shape[1], node_counts.max()
    block_rows = max(1, min(_BLOCK_ROWS, len(expanded_matrix)))
    columns, scales = np.zeros((2 * feature_count, block_rows), np.float32), np.zeros((output_count, block_rows))
    directions, products = np.empty((max_nodes, block_rows), np.int64), np.empty((2 * max_nodes, block_rows))
    for start in range(0, len(expanded_matrix), block_rows):
        row_count, totals = min(block_rows, len(expanded_matrix) - start), np.zeros((feature_count, block_rows))
        for row in range(row_count):
            for column in range(2 * feature_count):
                columns[column, row] = expanded_matrix[start + row, column]
            for output in range(output_count):
                scales[output, row] = output_weights[start + row, output]
        root = 0
        for tree, node_count in enumerate(node_counts):
            _evaluate_split_directions(branches, root, node_count, columns, directions)
            rule = quadrature_rules[point_counts[tree]]
            for point in range(point_counts[tree]):
                t, weight = rule[0, point], rule[1, point]
                _run_downward_pass(branches, root, node_count, t, scales[tree % output_count], directions, products)
                _run_upward_pass(branches, root, node_count, t, weight, directions, products, totals)
            root += node_count
        for row in range(row_count):
            for feature in range(feature_count):
                contributions[start + row, feature] = totals[feature, row]


@jit_compile
def _evaluate_split_directions(
    branches: BranchArrays, root: int, node_count: int, columns: Array, directions: Array
) -> None:
    for node in range(root, root + node_count):
        column, threshold = columns[branches.split_columns[node]], branches.thresholds[node]
        direction, ancestor = directions[node - root], branches.same_feature_ancestor[node]
        for row in range(len(direction)):
            direction[row] = column[row] > threshold
        if ancestor >= 0:
            ancestor_direction, required_direction = directions[ancestor // 2 - root], ancestor % 2
            for row in range(len(direction)):
                direction[row] |= _UNREACHABLE * (ancestor_direction[row] != required_direction)


@jit_compile
def _run_downward_pass(
    branches: BranchArrays, root: int, node_count: int, t: float, scale: Array, directions: Array, products: Array
) -> None:
    for node in range(root, root + node_count):
        parent = products[branches.parent_branch[node] - 2 * root] if node > root else scale
        ancestor_cover = branches.cover_fraction[branches.same_feature_ancestor[node]]
        direction = directions[node - root]
        for side in range(2):
            cover, value = branches.cover_fraction[2 * node + side], branches.value[2 * node + side]
            taken, diverged, _, _ = _compute_factors(cover, ancestor_cover, t)
            taken, diverged, unreachable = taken * value, diverged * value, cover / ancestor_cover * value
            product = products[2 * (node - root) + side]
            for row in range(len(direction)):
                product[row] = parent[row] * (
                    taken if direction[row] == side else unreachable if direction[row] == _UNREACHABLE else diverged
                )


@jit_compile
def _run_upward_pass(
    branches: BranchArrays,
    root: int,
    node_count: int,
    t: float,
    weight: float,
    directions: Array,
    products: Array,
    totals: Array,
) -> None:
    for node in range(root + node_count - 1, root - 1, -1):
        ancestor_cover = branches.cover_fraction[branches.same_feature_ancestor[node]]
        _, _, left_taken, diverged = _compute_factors(branches.cover_fraction[2 * node], ancestor_cover, t)
        _, _, right_taken, _ = _compute_factors(branches.cover_fraction[2 * node + 1], ancestor_cover, t)
        left, right = products[2 * (node - root)], products[2 * (node - root) + 1]
        direction, total = directions[node - root], totals[branches.split_columns[node] // 2]
        for row in range(len(direction)):
            if_left = left[row] * left_taken + right[row] * diverged
            if_right = left[row] * diverged + right[row] * right_taken
            total[row] += weight * (
                if_left if direction[row] == _LEFT else if_right if direction[row] == _RIGHT else 0.0
            )
        if node > root:
            parent = products[branches.parent_branch[node] - 2 * root]
            for row in range(len(direction)):
                parent[row] = left[row] + right[row]
