"""Conversion of trees to and from LightGBM's text format, without importing LightGBM."""

import re

import msgspec
import numpy as np

from outfold.data.table import Array
from outfold.model.tree_ensemble import TreeEnsemble, offset_child_indices, round_down_to_float32

_DEFAULT_LEFT_MASK, _MISSING_IS_NAN_MASK = 2, 8  # bits of LightGBM's decision_type
_UNSUPPORTED_SPLIT_MASK = 1 | 4  # the bits for a categorical split, and for zero_as_missing


def parse_trees(text: str) -> TreeEnsemble:
    """Return the trees in the LightGBM model `text`, or raise ValueError if they are malformed or unsupported."""

    def parse_field(name: str, dtype: type) -> Array:
        # As JSON, because msgspec parses numbers several times faster than `float` and `int` do.
        numbers = ",".join(re.findall(rf"\n{name}=(.+)", text)).replace(" ", ",").replace("inf", "1e300")
        values = msgspec.json.decode(f"[{numbers}]", type=list[float] if dtype is np.float64 else list[int])
        return np.fromiter(values, dtype, len(values))

    leaf_counts = parse_field("num_leaves", np.int32)
    node_counts = leaf_counts - 1
    threshold, decision = parse_field("threshold", np.float64), parse_field("decision_type", np.int32)
    if node_counts.min(initial=0) < 0 or not node_counts.sum() == len(threshold) == len(decision):
        raise ValueError("the number of splits in the trees does not match num_leaves")
    if (decision & _UNSUPPORTED_SPLIT_MASK).any():
        raise ValueError("a tree splits on a category or treats zero as missing, which is not supported")
    first_node, first_leaf = np.cumsum(node_counts) - node_counts, np.cumsum(leaf_counts) - leaf_counts
    offsets = np.repeat(first_node, node_counts), np.repeat(first_leaf, node_counts)
    return TreeEnsemble(
        output_count=parse_field("num_tree_per_iteration", np.int32).item(),
        roots=np.where(node_counts > 0, first_node, ~first_leaf).astype(np.int32),
        feature=parse_field("split_feature", np.int32),
        threshold=round_down_to_float32(threshold),
        # A split with no missing values in training treats NaN as 0.
        missing_left=np.where(decision & _MISSING_IS_NAN_MASK, decision & _DEFAULT_LEFT_MASK > 0, threshold >= 0),
        left=offset_child_indices(parse_field("left_child", np.int32), *offsets),
        right=offset_child_indices(parse_field("right_child", np.int32), *offsets),
        leaf_value=parse_field("leaf_value", np.float64),
        leaf_row_counts=parse_field("leaf_count", np.float64),
    )


def format_trees(trees: TreeEnsemble, feature_count: int) -> str:
    """Return a LightGBM model text over `feature_count` features whose raw scores equal those of `trees`."""
    feature_names, node_counts = [f"f{index}" for index in range(max(feature_count, 1))], trees.node_counts
    blocks = [
        f"tree\nversion=v4\nnum_class={trees.output_count}\nnum_tree_per_iteration={trees.output_count}\n"
        f"label_index=0\nmax_feature_idx={len(feature_names) - 1}\nfeature_names={' '.join(feature_names)}\n"
        f"feature_infos={' '.join(['none'] * len(feature_names))}\n"
    ]
    first_node = np.cumsum(node_counts) - node_counts
    offsets = -first_node.repeat(node_counts), -(first_node + np.arange(len(first_node))).repeat(node_counts)
    node_fields = {
        "split_feature": trees.feature,
        "threshold": trees.threshold.astype(np.float64).clip(-1e300, 1e300),
        "decision_type": _MISSING_IS_NAN_MASK + _DEFAULT_LEFT_MASK * trees.missing_left,
        "left_child": offset_child_indices(trees.left, *offsets),
        "right_child": offset_child_indices(trees.right, *offsets),
    }
    leaf_fields = {"leaf_value": trees.leaf_value, "leaf_count": trees.leaf_row_counts.round().astype(int)}
    for tree, (root, count) in enumerate(zip(first_node.tolist(), node_counts.tolist(), strict=True)):
        body = _format_fields(node_fields, root, count) + _format_fields(leaf_fields, root + tree, count + 1)
        blocks.append(f"Tree={tree}\nnum_leaves={count + 1}\nnum_cat=0\n{body}shrinkage=1\n\n")
    return "\n".join([*blocks, "end of trees\n"])


def _format_fields(fields: dict[str, Array], start: int, count: int) -> str:
    encoded = {name: msgspec.json.encode(values[start : start + count].tolist()) for name, values in fields.items()}
    return "".join(f"{name}={text[1:-1].decode().replace(',', ' ')}\n" for name, text in encoded.items())
