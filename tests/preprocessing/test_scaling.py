import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import impute, preprocessing

from outfold import InputError, Recipe, steps


class LinearQuantileTransformer(preprocessing.QuantileTransformer):
    """scikit-learn's transform on linearly interpolated quantiles, which are the ones that RankGauss uses."""

    def fit(self, features, y=None):
        super().fit(features)
        self.quantiles_ = np.nanquantile(features, self.references_, axis=0)
        return self


def build_synthetic_matrix(seed, row_count):
    rng = np.random.default_rng(seed)
    features = np.c_[
        rng.lognormal(size=row_count),
        rng.normal(50, 9, row_count),
        rng.beta(5, 1, row_count),
        rng.gamma(2, 1000, row_count),
    ]
    return np.where(rng.random(features.shape) < 0.05, np.nan, features)


@pytest.mark.parametrize("row_count", [200, 5000])
@pytest.mark.parametrize(
    ("step", "reference", "tolerance"),
    [
        (steps.Impute(), impute.SimpleImputer(), 1e-9),
        (steps.Impute(strategy="median"), impute.SimpleImputer(strategy="median"), 1e-12),
        (steps.Impute(strategy="mode"), impute.SimpleImputer(strategy="most_frequent"), 0),
        (steps.Standardize(), preprocessing.StandardScaler(), 1e-12),
        (steps.MinMax(low=-1), preprocessing.MinMaxScaler((-1, 1)), 1e-12),
        (steps.BoxCox(), preprocessing.PowerTransformer("box-cox"), 1e-5),
        (steps.YeoJohnson(), preprocessing.PowerTransformer(), 1e-5),
        (
            steps.RankGauss(points=150),
            LinearQuantileTransformer(n_quantiles=150, output_distribution="normal"),
            1e-3,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_numeric_step_matches_scikit_learn(step, reference, tolerance, row_count):
    train, test = build_synthetic_matrix(0, row_count), build_synthetic_matrix(1, 300)
    assert_allclose(Recipe([step]).fit(train).transform(test), reference.fit(train).transform(test), atol=tolerance)


def test_rank_gauss_ties_match_scikit_learn(rng):
    features = np.c_[rng.poisson(3, 3000), np.maximum(rng.normal(size=3000), 0)]
    reference = LinearQuantileTransformer(output_distribution="normal").fit(features)
    test = np.r_[features, features + 0.25]
    assert_allclose(Recipe([steps.RankGauss()]).fit(features).transform(test), reference.transform(test), atol=2e-3)


def test_scalers_match_known_values(apply_step):
    assert_allclose(apply_step(steps.MinMax(), x=[1.7, 1.5, 1.8])["x"], [0.6667, 0, 1], atol=1e-4)
    assert_allclose(apply_step(steps.Standardize(), x=[1.7, 1.5, 1.8])["x"], [0.2673, -1.3363, 1.0690], atol=1e-4)
    assert_allclose(apply_step(steps.Log(), x=[0, 9])["x"], np.log([1, 10]))
    assert_allclose(apply_step(steps.Log(glog=16), x=[3, -3, 0])["x"], np.log([8, 2, 4]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"function": "abs"}, [2.25, 0, 6.25]),
        ({"function": "sqrt"}, [None, 0, 2.5]),
        ({"function": "power", "power": -1}, [-1 / 2.25, None, 0.16]),
        ({"function": "fraction"}, [-0.25, 0, 0.25]),
        ({"function": "round", "decimals": 1}, [-2.2, 0, 6.2]),
        ({"function": "floor"}, [-3, 0, 6]),
        ({"function": "ceil"}, [-2, 0, 7]),
        ({"function": "trunc"}, [-2, 0, 6]),
        ({"function": "sign"}, [-1, 0, 1]),
        ({"function": "is_zero"}, [0, 1, 0]),
    ],
)
def test_math_functions(apply_step, options, expected):
    assert apply_step(steps.Math(**options), x=[-2.25, 0, 6.25]).to_series(-1).to_list() == expected


def test_check_domain_skips_column_unless_selected(apply_step):
    assert apply_step(steps.BoxCox(), x=[0, 1, 2])["x"].to_list() == [0, 1, 2]
    with pytest.raises(InputError, match="Log: Column 'x' has the minimum -3"):
        apply_step(steps.Log(["x"]), x=[-3, 1])


@pytest.mark.parametrize(
    "step", [steps.Standardize(), steps.MinMax(), steps.YeoJohnson(), steps.BoxCox(), steps.RankGauss()], ids=repr
)
def test_scaler_maps_constant_to_zero(apply_step, step):
    assert_allclose(apply_step(step, x=[0.1] * 1000)["x"], 0, atol=1e-15)


def test_standardize_handles_extreme_magnitudes(apply_step):
    assert_allclose(apply_step(steps.Standardize(), x=[1e300, -1e300, np.inf])["x"], [1, -1, np.nan])
