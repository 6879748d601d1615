import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from outfold.plan import ops
from outfold.plan.batch import apply_op

DISTRIBUTIONS = {
    "normal": lambda rng, row_count: rng.normal(size=row_count),
    "long tail": lambda rng, row_count: rng.lognormal(0, 6, row_count),
    "left tail": lambda rng, row_count: -rng.lognormal(0, 6, row_count),
    "ties": lambda rng, row_count: rng.integers(-40, 40, row_count).astype(float),
    "narrow": lambda rng, row_count: 2**52 + rng.integers(0, 300, row_count).astype(float),
    "tiny": lambda rng, row_count: rng.integers(-500, 500, row_count) * 1e-300,
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("row_count", [50, 3000, 70_000])
def test_bucket_and_interpolate_match_numpy(distribution, row_count):
    rng = np.random.default_rng(0)
    edges = np.unique(DISTRIBUTIONS[distribution](rng, 500))
    values = np.concatenate(
        [DISTRIBUTIONS[distribution](rng, row_count), edges, np.nextafter(edges, -np.inf), [-1e308, 1e308, np.nan]]
    )
    assert_array_equal(apply_op(ops.Bucket("x", "x", edges), values), np.digitize(values, edges) + values * 0)
    heights = rng.normal(size=len(edges))
    interpolated = apply_op(ops.Interpolate("x", "x", edges, heights), values)
    assert_allclose(interpolated, np.interp(values, edges, heights), atol=1e-14)
