"""SQL for one output of a tree ensemble or an MLP: loops over lists in DuckDB, and scalar expressions elsewhere."""

from collections.abc import Callable, Sequence
from itertools import batched

import numpy as np

from outfold.converters.sql_builder import SqlExpression, SqlQueryBuilder
from outfold.converters.sql_dialects import SqlDialect
from outfold.data.table import Array
from outfold.model.mlp import WEIGHT_QUANTIZATION_STEP, MultilayerPerceptron
from outfold.model.tree_ensemble import TreeEnsemble, compute_float64_thresholds

_TREES_PER_COLUMN = 100
_MAX_TERMS_PER_GROUP = 32  # SQLite counts each + as a level of nesting, and allows 1,000


def convert_trees(trees: TreeEnsemble, features: Sequence[SqlExpression], builder: SqlQueryBuilder) -> SqlExpression:
    """Add `trees` to `builder`, and return their sum for the columns `features`."""
    convert = _convert_trees_with_lists if builder.dialect.supports_lists else _convert_trees_with_cases
    return builder.add_column(convert(trees, features, builder))


def _convert_trees_with_lists(
    trees: TreeEnsemble, features: Sequence[SqlExpression], builder: SqlQueryBuilder
) -> SqlExpression:
    """Store the nodes of `trees` in lists and traverse them. DuckDB takes a millisecond to plan each node as a CASE."""
    float64_thresholds, is_inclusive = compute_float64_thresholds(trees.threshold)
    arrays = (
        _to_one_based(trees.roots),
        _reduce_bottom_up(trees, 0, lambda left, right: 1 + np.maximum(left, right))[trees.roots],
        trees.feature + 1,
        np.where(is_inclusive, float64_thresholds, np.nextafter(float64_thresholds, np.finfo(float).min)),
        trees.missing_left.astype(int),
        _to_one_based(np.column_stack([trees.left, trees.right]).ravel()),
        trees.leaf_value,
    )
    constants = list(map(builder.add_list_constant, arrays))
    roots, depths, feature_indices, thresholds, missing_left, children, leaf_values = (item.sql for item in constants)
    row = builder.add_column(SqlExpression.from_list_elements(features))
    value = f"{row.sql}[{feature_indices}[node]]"
    goes_left = f"COALESCE(CAST({value} <= {thresholds}[node] AS BIGINT), {missing_left}[node])"
    next_node = f"CASE WHEN node < 0 THEN node ELSE {children}[2 * node - {goes_left}] END"
    leaf = f"LIST_REDUCE(RANGE({depths}[tree]), LAMBDA node, step: {next_node}, root)"
    total = f"LIST_SUM(LIST_TRANSFORM({roots}, LAMBDA root, tree: {leaf_values}[-{leaf}]))"
    return SqlExpression.from_operands(total, [row, *constants])


def _to_one_based(node_indices: Array) -> Array:
    """Convert `node_indices` for SQL's 1-based lists: split node i becomes i + 1, and leaf i stays -(i + 1)."""
    return node_indices + (node_indices >= 0)


def _convert_trees_with_cases(
    trees: TreeEnsemble, features: Sequence[SqlExpression], builder: SqlQueryBuilder
) -> SqlExpression:
    """Nest each smaller subtree, and continue the same CASE with the larger, so that nesting is log2(leaves) deep."""
    dialect, leaf_counts = builder.dialect, _reduce_bottom_up(trees, 1, np.add)
    conditions, leaf_values = _render_split_conditions(trees, features, dialect), trees.leaf_value.tolist()
    children = np.column_stack([trees.left, trees.right]).tolist()
    smaller_sides = (leaf_counts[trees.right] < leaf_counts[trees.left]).tolist()  # indexes (left, right)

    def render_subtree(node: int) -> str:
        if node < 0:
            return dialect.format_number(leaf_values[~node])
        cases = []
        while node >= 0:
            side = smaller_sides[node]
            cases.append(f"WHEN {conditions[node][side]} THEN {render_subtree(children[node][side])}")
            node = children[node][not side]
        return f"CASE {' '.join(cases)} ELSE {dialect.format_typed_literal(leaf_values[~node])} END"

    batches = batched(map(render_subtree, trees.roots.tolist()), _TREES_PER_COLUMN, strict=False)
    columns = [builder.add_column(SqlExpression.from_operands("\n    + ".join(batch), features)) for batch in batches]
    return SqlExpression.from_operands(" + ".join(column.sql for column in columns), columns)


def _render_split_conditions(
    trees: TreeEnsemble, features: Sequence[SqlExpression], dialect: SqlDialect
) -> list[tuple[str, str]]:
    """Return the conditions for the left and the right child of each split node of `trees`."""
    arrays, conditions = (trees.feature, *compute_float64_thresholds(trees.threshold), trees.missing_left), []
    for feature_index, threshold, is_inclusive, missing_left in zip(*(array.tolist() for array in arrays), strict=True):
        x = features[feature_index].sql
        bound = dialect.operand_template.format(dialect.format_number(threshold), x)
        left, right = (f"{x} <= {bound}", f"{x} > {bound}") if is_inclusive else (f"{x} < {bound}", f"{x} >= {bound}")
        conditions.append((f"{left} OR {x} IS NULL", right) if missing_left else (left, f"{right} OR {x} IS NULL"))
    return conditions


def _reduce_bottom_up(trees: TreeEnsemble, leaf_result: int, combine: Callable[[Array, Array], Array]) -> Array:
    """Return a result per node: `leaf_result` for a leaf, indexed by ~leaf, or else `combine` of its children's."""
    results = np.full(len(trees.feature) + len(trees.leaf_value), leaf_result)
    for nodes in reversed(trees.group_nodes_by_depth()):
        results[nodes] = combine(results[trees.left[nodes]], results[trees.right[nodes]])
    return results


def convert_mlp(
    network: MultilayerPerceptron, inputs: Sequence[SqlExpression], builder: SqlQueryBuilder
) -> SqlExpression:
    """Add the layers of `network` to `builder`, and return their output for the columns `inputs`."""
    convert = _convert_mlp_with_lists if builder.dialect.supports_lists else _convert_mlp_with_sums
    return convert(network, inputs, builder)


def _convert_mlp_with_lists(
    network: MultilayerPerceptron, inputs: Sequence[SqlExpression], builder: SqlQueryBuilder
) -> SqlExpression:
    """Store the activations of each layer of `network` in one list column."""
    activations = builder.add_column(SqlExpression.from_list_elements(inputs))
    for layer in network.layers:
        weights, biases = builder.add_list_constant(layer[:-1].T), builder.add_list_constant(layer[-1])
        preactivation = f"LIST_INNER_PRODUCT(weights, {activations.sql}) + {biases.sql}[unit]"
        sql = f"LIST_TRANSFORM({weights.sql}, LAMBDA weights, unit: {preactivation})"
        if layer is not network.layers[-1]:
            sql = f"LIST_TRANSFORM({sql}, LAMBDA z: {_render_activation(network, 'z', builder.dialect)})"
        activations = builder.add_column(SqlExpression.from_operands(sql, [activations, weights, biases]))
    return SqlExpression.from_operands(f"{activations.sql}[1]", [activations])


def _convert_mlp_with_sums(
    network: MultilayerPerceptron, activations: Sequence[SqlExpression], builder: SqlQueryBuilder
) -> SqlExpression:
    """Store each unit of `network` in its own column."""
    for layer in network.layers:
        quantized_layer = (layer.T / WEIGHT_QUANTIZATION_STEP).astype(int).tolist()
        sums = (_render_preactivation(weights, activations, builder.dialect) for weights in quantized_layer)
        units = [SqlExpression.from_operands(sql, activations) for sql in sums]
        if layer is not network.layers[-1]:
            if network.activation != "relu":  # it reads its argument three times
                units = list(map(builder.add_column, units))
            units = [
                SqlExpression.from_operands(_render_activation(network, z.sql, builder.dialect), [z]) for z in units
            ]
        activations = list(map(builder.add_column, units))
    return activations[0]


def _render_activation(network: MultilayerPerceptron, z: str, dialect: SqlDialect) -> str:
    greatest = dialect.greatest_function
    if network.activation == "relu":
        return f"{greatest}({z}, 0.0)"
    return f"{z} * 0.5 * ({greatest}({z} + 1, 0.0) - {greatest}({z} - 1, 0.0))"


def _render_preactivation(weights: list[int], inputs: Sequence[SqlExpression], dialect: SqlDialect) -> str:
    """Return the weighted sum of `inputs`. `weights` are in quantization steps, and end with the bias."""
    terms = [f"{weight}*{column.sql}" for weight, column in zip(weights[:-1], inputs, strict=True) if weight]
    groups = batched([*terms, str(weights[-1])], _MAX_TERMS_PER_GROUP, strict=False)
    total = " + ".join(f"({' + '.join(group)})" for group in groups)
    return f"({total}) * {dialect.format_typed_literal(WEIGHT_QUANTIZATION_STEP)}"
