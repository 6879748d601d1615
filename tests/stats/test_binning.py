import numpy as np
import pytest

from outfold.stats.binning import assign_bins, compute_quantile_edges


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0, 1, np.nan, 2, 3, 4], [1, 2, 3]), ([5, 5, 5], [5]), ([np.nan], []), ([], [])],
)
def test_compute_quantile_edges_ignores_nan_and_merges_ties(values, expected):
    assert compute_quantile_edges(np.array(values, float), 4).tolist() == expected


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("edge_count", [0, 5, 300])
def test_assign_bins_matches_searchsorted_with_a_last_bin_for_nan(edge_count, side):
    edges, values = np.arange(edge_count, dtype=float), np.arange(-1, edge_count + 1, 0.5)
    expected = [*np.searchsorted(edges, values, side), edge_count + 1]
    assert assign_bins(np.append(values, np.nan), edges, side=side).tolist() == expected
