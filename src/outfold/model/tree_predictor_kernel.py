"""Branch-free Numba kernels for tree prediction. A set of rows in a block is a bitmask.

Each distinct split is evaluated once per block, however many trees use it. A child's mask is its parent's mask AND
the split's mask. Each row's leaf index is then decoded from one mask per binary digit.
"""

import numpy as np

from outfold.data.table import Array
from outfold.model.jit import jit_compile

# Row r of a block is bit r // _WORDS_PER_BLOCK of word r % _WORDS_PER_BLOCK, so that loops over words vectorize.
_BITS_PER_WORD, _WORDS_PER_BLOCK = 32, 64
KERNEL_BLOCK_ROWS = _BITS_PER_WORD * _WORDS_PER_BLOCK
_ALL_BITS_MASK = np.uint32(0xFFFFFFFF)


@jit_compile
def predict_tree_batch(
    matrix: Array,
    split_columns: Array,
    thresholds: Array,
    node_splits: Array,
    children: Array,
    node_counts: Array,
    leaf_value: Array,
    raw: Array,
) -> None:
    """Write the predictions to `raw`. `node_splits` indexes the distinct splits, `split_columns` and `thresholds`."""
    output_count = raw.shape[1]
    split_masks = np.empty((len(split_columns), _WORDS_PER_BLOCK), np.uint32)
    row_masks = np.empty((2 * node_counts.max() + 1, _WORDS_PER_BLOCK), np.uint32)
    digit_masks = np.empty((_BITS_PER_WORD, _WORDS_PER_BLOCK), np.uint32)
    leaf_indices = np.empty((_BITS_PER_WORD, _WORDS_PER_BLOCK), np.uint32)
    for start in range(0, len(matrix), KERNEL_BLOCK_ROWS):
        block = matrix[start : start + KERNEL_BLOCK_ROWS]
        _evaluate_splits(block, split_columns, thresholds, split_masks)
        totals, root = np.zeros((output_count, KERNEL_BLOCK_ROWS)), 0
        for tree, count in enumerate(node_counts):
            _propagate_row_masks(split_masks, node_splits[root:], children[root:], root, root + tree, count, row_masks)
            _decode_leaf_indices(row_masks[count : 2 * count + 1], digit_masks, leaf_indices)
            values, total = leaf_value[root + tree :], totals[tree % output_count]
            row_leaves = leaf_indices.reshape(KERNEL_BLOCK_ROWS)
            for row in range(len(block)):
                total[row] += values[row_leaves[row]]
            root += count
        for row in range(len(block)):
            for output in range(output_count):
                raw[start + row, output] = totals[output, row]


@jit_compile
def _evaluate_splits(block: Array, split_columns: Array, thresholds: Array, split_masks: Array) -> None:
    """Write to `split_masks` the rows of `block` that are above each split's threshold."""
    values = np.zeros(KERNEL_BLOCK_ROWS, np.float32)
    for split, column in enumerate(split_columns):
        if split == 0 or column != split_columns[split - 1]:
            feature, fill_value = np.uint64(column // 2), np.float32(np.inf if column % 2 else -np.inf)
            for row in range(len(block)):
                value = block[row, feature]
                values[row] = fill_value if np.isnan(value) else value
        threshold = thresholds[split]
        for word in range(_WORDS_PER_BLOCK):
            bits = np.uint32(0)
            for bit in range(_BITS_PER_WORD):
                bits = np.uint32(bits | np.uint32(values[bit * _WORDS_PER_BLOCK + word] > threshold) << np.uint32(bit))
            split_masks[split, word] = bits


@jit_compile
def _propagate_row_masks(
    split_masks: Array, splits: Array, children: Array, root: int, first_leaf: int, node_count: int, row_masks: Array
) -> None:
    """Write to `row_masks` the rows that reach each node of one tree, and then each of its leaves."""
    for word in range(_WORDS_PER_BLOCK):
        row_masks[0, word] = _ALL_BITS_MASK
    for parent in range(node_count):
        for direction in range(2):
            child = children[parent, direction]
            index = child - root if child >= 0 else node_count + ~child - first_leaf
            parent_mask, split_mask, child_mask = row_masks[parent], split_masks[splits[parent]], row_masks[index]
            inversion = np.uint32(0) if direction else _ALL_BITS_MASK
            for word in range(len(child_mask)):
                child_mask[word] = parent_mask[word] & (split_mask[word] ^ inversion)


@jit_compile
def _decode_leaf_indices(leaf_masks: Array, digit_masks: Array, leaf_indices: Array) -> None:
    """Write each row's leaf to `leaf_indices`, from the rows of each leaf in `leaf_masks`, which is overwritten."""
    group_count, digit_count = len(leaf_masks), 0
    while group_count > 1:  # the odd leaves give the lowest digit; then pairs merge, and the odd pairs give the next
        for word in range(_WORDS_PER_BLOCK):
            digit_masks[digit_count, word] = 0
        for odd in range(1 << digit_count, len(leaf_masks), 2 << digit_count):
            odd_mask, digit, even_mask = leaf_masks[odd], digit_masks[digit_count], leaf_masks[odd - (1 << digit_count)]
            for word in range(len(odd_mask)):
                digit[word] |= odd_mask[word]
                even_mask[word] |= odd_mask[word]
        group_count, digit_count = (group_count + 1) // 2, digit_count + 1
    for bit in range(_BITS_PER_WORD):
        indices = leaf_indices[bit]
        for word in range(len(indices)):
            indices[word] = 0
        for position in range(digit_count):
            digit, right_shift, left_shift = digit_masks[position], np.uint32(bit & 31), np.uint32(position & 31)
            for word in range(len(indices)):
                indices[word] |= np.uint32(np.uint32(digit[word] >> right_shift) & np.uint32(1)) << left_shift


@jit_compile
def predict_tree_row(values: Array, roots: Array, nodes: Array, leaf_value: Array, raw: Array) -> None:
    """Add one row's predictions to `raw`. The trees advance in lockstep, so that their memory latencies overlap."""
    indices, active_trees, active_count = np.empty(len(roots), np.int32), np.empty(len(roots), np.uint32), 0
    for tree, root in enumerate(roots):
        indices[tree], active_trees[active_count] = root, tree
        active_count += root >= 0
    while active_count:
        step_count, active_count = active_count, 0
        for step in range(step_count):
            tree = active_trees[step]
            node = nodes[np.uint32(indices[tree])]
            child = node.children[np.uint32(values[node.column] > node.threshold)]
            indices[tree], active_trees[active_count] = child, tree
            active_count += child >= 0
    for first_tree in range(0, len(roots), len(raw)):
        for output in range(len(raw)):
            raw[output] += leaf_value[np.uint32(~indices[first_tree + output])]
