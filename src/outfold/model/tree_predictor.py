"""Prediction of a tree ensemble: by NumPy, which has no start-up cost, or by a much faster Numba kernel.

Both add a row's leaf values in the order of the trees, so their results are bit-identical.
"""

import sys
from functools import cached_property
from math import ceil

import numpy as np

from outfold.data.table import Array
from outfold.model.tree_ensemble import FLOAT32_MAX, TreeEnsemble
from outfold.parallel.threads import get_thread_count, map_in_threads

_TRAVERSAL_BLOCK_SIZE = 1 << 15  # (row, tree) pairs
_COMPACTION_INTERVAL = 4  # traversal steps between removals of the pairs that have reached a leaf
_MAX_NUMPY_TREES, _MAX_NUMPY_LEAVES = 1000, 50_000  # for a single row, which NumPy then predicts in about 0.25 ms
_MAX_NUMPY_ROWS = 48  # the kernel computes a whole block, even for fewer rows
_KERNEL_LOAD_COST = 6e6  # in (row, tree) pairs traversed by NumPy


class JitThreshold:
    """Selects NumPy until its cumulative work exceeds `load_cost`, the cost of importing `kernel_module`."""

    def __init__(self, kernel_module: str, load_cost: float) -> None:
        self._kernel_module, self._remaining_work = kernel_module, load_cost

    def should_use_kernel(self, work: float) -> bool:
        """Count `work`, and return whether the kernel is worth importing or is already imported."""
        self._remaining_work -= work
        return self._remaining_work < 0 or self._kernel_module in sys.modules


def expand_missing_directions(matrix: Array) -> Array:
    """Return each column of `matrix` twice, with NaN as -inf and then as +inf, so that a split is one comparison."""
    expanded = np.empty((len(matrix), 2 * matrix.shape[1]), np.float32)
    np.fmax(matrix, -np.inf, out=expanded[:, ::2])
    np.fmin(matrix, np.inf, out=expanded[:, 1::2])
    return expanded


class TreePredictor:
    """Computes the raw predictions of `trees`. With `use_kernel`, it uses the kernel for any amount of work."""

    def __init__(self, trees: TreeEnsemble, *, use_kernel: bool = False) -> None:
        self.trees, self._use_kernel = trees, use_kernel
        self.split_columns = 2 * trees.feature.astype(np.intp) + ~trees.missing_left  # of the expanded matrix
        self.thresholds = np.minimum(trees.threshold, FLOAT32_MAX)
        self._min_feature_count = int(trees.feature.max(initial=-1)) + 1
        self._jit_threshold = JitThreshold("outfold.model.tree_predictor_kernel", _KERNEL_LOAD_COST)

    def __call__(self, matrix: Array) -> Array:
        """Return the raw predictions for `matrix`, with the shape (rows, outputs)."""
        row_count, column_count = matrix.shape
        if column_count < self._min_feature_count:
            raise ValueError(f"the trees need {self._min_feature_count} columns, but matrix has {column_count}")
        raw = np.zeros((row_count, self.trees.output_count))
        if work := row_count * len(self.trees.roots):
            use_kernel = self._use_kernel or (
                row_count > _MAX_NUMPY_ROWS and self._jit_threshold.should_use_kernel(work)
            )
            predict = self._predict_with_kernel if use_kernel else self._predict_with_numpy
            predict(np.ascontiguousarray(matrix, np.float32), raw)
        return raw

    def predict_row(self, row: Array) -> Array:
        """Return the raw predictions for one `row` with low latency. A large ensemble loads the kernel at once."""
        trees = self.trees
        is_large = len(trees.roots) > _MAX_NUMPY_TREES or len(trees.leaf_value) > _MAX_NUMPY_LEAVES
        use_kernel = self._use_kernel or is_large or self._jit_threshold.should_use_kernel(0)
        if not use_kernel or len(row) < self._min_feature_count:
            return self(row[None])
        from outfold.model.tree_predictor_kernel import predict_tree_row

        raw, values = np.zeros((1, trees.output_count)), expand_missing_directions(row[None])[0]
        predict_tree_row(values, trees.roots, self._packed_nodes, trees.leaf_value, raw[0])
        return raw

    @cached_property
    def _packed_nodes(self) -> Array:
        """The nodes as an array of structs, so that a traversal step reads one cache line."""
        dtype = np.dtype([("column", np.uint32), ("threshold", np.float32), ("children", np.int32, 2)])
        nodes = np.empty(len(self.split_columns), dtype)
        nodes["column"], nodes["threshold"] = self.split_columns, self.thresholds
        nodes["children"] = self.trees.children
        return nodes

    @cached_property
    def _traversal_arrays(self) -> tuple[Array, Array, Array, Array]:
        """Roots, split columns, thresholds and children, indexed by leaves and then nodes. A leaf is its own child."""
        leaf_count = len(self.trees.leaf_value)
        roots, children = (
            np.where(indices < 0, ~indices, indices + leaf_count).astype(np.intp)
            for indices in (self.trees.roots, self.trees.children)
        )
        columns, thresholds = np.pad(self.split_columns, (leaf_count, 0)), np.pad(self.thresholds, (leaf_count, 0))
        return roots, columns, thresholds, np.append(np.arange(leaf_count).repeat(2), children)

    def _predict_with_numpy(self, matrix: Array, raw: Array) -> None:
        block_rows = max(1, _TRAVERSAL_BLOCK_SIZE // len(self.trees.roots))
        for start in range(0, len(matrix), block_rows):
            block = matrix[start : start + block_rows, : self._min_feature_count]
            values = self.trees.leaf_value.take(self._find_leaf_indices(block)).reshape(len(block), -1, raw.shape[1])
            raw[start : start + block_rows] += values.cumsum(axis=1)[:, -1]  # `sum` would use pairwise summation

    def _find_leaf_indices(self, block: Array) -> Array:
        roots, columns, thresholds, children = self._traversal_arrays
        values = expand_missing_directions(block).ravel()
        indices = np.tile(roots, len(block))
        active = np.flatnonzero(indices >= len(self.trees.leaf_value))
        while len(active):
            nodes = indices.take(active)
            row_offsets = active // len(roots) * (2 * self._min_feature_count) if len(block) > 1 else None
            for _ in range(_COMPACTION_INTERVAL):
                offsets = columns.take(nodes) if row_offsets is None else columns.take(nodes) + row_offsets
                nodes = children.take(nodes + nodes + (values.take(offsets) > thresholds.take(nodes)))
            indices[active] = nodes
            active = active.compress(nodes >= len(self.trees.leaf_value))
        return indices

    @cached_property
    def _kernel_arrays(self) -> tuple[Array, ...]:
        """The arguments of `predict_tree_batch` that describe the trees."""
        trees = self.trees
        splits, node_splits = np.unique(self.split_columns << 32 | self.thresholds.view(np.uint32), return_inverse=True)
        thresholds, children = splits.astype(np.uint32).view(np.float32), trees.children.astype(np.int32)
        return splits >> 32, thresholds, node_splits, children, trees.node_counts, np.array(trees.leaf_value, float)

    def _predict_with_kernel(self, matrix: Array, raw: Array) -> None:
        from outfold.model.tree_predictor_kernel import KERNEL_BLOCK_ROWS, predict_tree_batch

        matrix, tree_arrays = matrix.view(), self._kernel_arrays
        matrix.flags.writeable = False  # Numba compiles separately for writable and read-only arrays
        rows_per_thread = ceil(len(matrix) / (KERNEL_BLOCK_ROWS * get_thread_count())) * KERNEL_BLOCK_ROWS
        chunks = [slice(start, start + rows_per_thread) for start in range(0, len(matrix), rows_per_thread)]
        list(map_in_threads(lambda rows: predict_tree_batch(matrix[rows], *tree_arrays, raw[rows]), chunks))
