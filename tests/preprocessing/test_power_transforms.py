import numpy as np
import pytest
from scipy import stats

from outfold import Recipe, steps


@pytest.mark.parametrize("row_count", [500, 20_000])
def test_power_transform_lambda_matches_scipy(row_count, rng):
    def fit_lambda(step, x):
        return Recipe([step]).fit(x[:, None]).plan_.ops[0].parameter

    positive, mixed = rng.gamma(3, size=row_count), rng.gumbel(size=row_count) * 3
    assert fit_lambda(steps.BoxCox(standardize=False), positive) == pytest.approx(stats.boxcox(positive)[1], abs=1e-6)
    assert fit_lambda(steps.YeoJohnson(), mixed) == pytest.approx(stats.yeojohnson(mixed)[1], abs=1e-6)


@pytest.mark.parametrize("step", [steps.YeoJohnson(), steps.BoxCox(), steps.YeoJohnson(standardize=False)], ids=repr)
@pytest.mark.parametrize(
    "values",
    [
        [2003, 1950, 1997, 2000, 2009, 2009, 1980, 1999, 2007, 1991],
        [1990, 1990, 1990, 1991, 1991, 1992, 1993, 1995, 2020],
        [5e6, 5e6 + 1, 5.1e6, 5.2e6, 5.2e6 + 0.01, 5.4e6, 9e6],
        [0.1, 0.2, 0.5, 0.9, 1e15],
        [1e-300, 1, 1e300],
    ],
)
def test_power_transform_preserves_order_and_distinct_values(apply_step, step, values):
    result = apply_step(step, x=np.array(values, float))["x"].to_numpy()
    assert np.isfinite(result).all()
    assert (stats.rankdata(result) == stats.rankdata(values)).all()
