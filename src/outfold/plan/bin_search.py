"""Branch-free search in sorted bin edges, which avoids the branch mispredictions of a binary search."""

from collections.abc import Callable

import numpy as np

from outfold.data.table import Array

_GRID_CELLS_PER_EDGE = 4
_MIN_VALUES_FOR_GRID = 2000


def build_bin_search(edges: Array, value_count: int) -> Callable[[Array], Array]:
    """Return a function that counts the `edges` at or below each non-missing value, tuned for `value_count` values.

    A grid gives the count up to each grid cell, and two comparisons complete it. Only grid cells with more than three
    edges need a binary search.
    """
    if value_count < max(_MIN_VALUES_FOR_GRID, len(edges) // 2) or len(edges) < 3 or max(-edges[0], edges[-1]) > 1e300:
        return lambda values: edges.searchsorted(values, "right")
    # As integers, the bits of positive floats grow like their logarithms, which suits long tails.
    origin = 2 * edges[0] - edges[len(edges) // 2]
    first, last = (edges[[0, -1]] - origin).view(np.int64).tolist()
    shift = ((last - first) // (_GRID_CELLS_PER_EDGE * len(edges))).bit_length()

    def compute_grid_indices(values: Array) -> Array:
        grid_indices = np.fmax(np.fmin(values - origin, edges[-1] - origin), edges[0] - origin).view(np.int64)
        grid_indices -= first
        grid_indices >>= shift
        return grid_indices

    edge_counts = np.bincount(compute_grid_indices(edges))
    preceding_counts = np.where(edge_counts > 3, -4, edge_counts.cumsum() - edge_counts)
    padded = np.append(edges, [np.inf] * 5)

    def count_edges(values: Array) -> Array:
        counts = preceding_counts.take(compute_grid_indices(values))
        counts += (padded[1:].take(counts) <= values) * np.int8(2)
        counts += padded.take(counts) <= values
        unresolved = np.flatnonzero(counts < 0)
        counts[unresolved] = edges.searchsorted(values[unresolved], "right")
        return counts

    return count_edges
