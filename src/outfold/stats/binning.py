"""Quantile bin edges, and the assignment of values to bins."""

from typing import Literal

import numpy as np

from outfold.data.table import Array, map_blocks

_MAX_LINEAR_SCAN_EDGES, _MIN_LINEAR_SCAN_ROWS = 127, 2000


def compute_quantile_edges(
    values: Array,
    bin_count: int,
    *,
    method: Literal["linear", "lower", "higher"] = "linear",
) -> Array:
    """Return the sorted, distinct inner edges of at most `bin_count` equal-frequency bins of `values`.

    NaN is ignored. `method` is that of `numpy.quantile`.
    """
    present = values[~np.isnan(values)].astype(np.float64)
    if len(present) == 0:
        return present
    return np.unique(np.quantile(present, np.arange(1, bin_count) / bin_count, method=method))


def assign_bins(values: Array, edges: Array, *, side: Literal["left", "right"] = "right") -> Array:
    """Return the bin index of each of `values`: from 0 to `len(edges)`, and `len(edges) + 1` for NaN.

    A value equal to one of the sorted `edges` goes to the bin on that `side` of it.
    """
    compare = np.greater_equal if side == "right" else np.greater

    def assign_block(block: Array) -> Array:
        if len(edges) > _MAX_LINEAR_SCAN_EDGES or len(block) < _MIN_LINEAR_SCAN_ROWS:
            return np.where(np.isnan(block), len(edges) + 1, np.searchsorted(edges, block, side))
        # One vectorized comparison per edge is several times faster than one binary search per value.
        counts = np.isnan(block).view(np.uint8) * np.uint8(len(edges) + 1)
        for edge in edges:
            counts += compare(block, edge).view(np.uint8)
        return counts.astype(np.intp)

    return map_blocks(assign_block, values)
