import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import preprocessing

from outfold import Recipe, steps


@pytest.mark.parametrize("row_count", [200, 203])
@pytest.mark.parametrize(("strategy", "reference_strategy"), [("quantile", "quantile"), ("width", "uniform")])
def test_bin_matches_scikit_learn(strategy, reference_strategy, row_count, rng):
    train, test = rng.normal(size=(2, row_count, 3))
    reference = preprocessing.KBinsDiscretizer(encode="ordinal", strategy=reference_strategy).fit(train)
    assert_allclose(
        Recipe([steps.Bin(strategy=strategy)]).fit(train).transform(np.r_[train, test]),
        reference.transform(np.r_[train, test]),
    )


def test_bin_isolates_dominant_value(apply_step):
    assert apply_step(steps.Bin(bins=4), x=[0] * 95 + [1, 2, 3, 4, 5])["x"].to_list() == [0] * 95 + [1, 1, 2, 3, 3]
    assert apply_step(steps.Bin(bins=4), x=[1, 2, 3, 4, 5] + [9] * 95)["x"].to_list() == [0, 0, 1, 2, 2] + [3] * 95


@pytest.mark.parametrize("zero_fraction", [0.2, 0.5, 0.75, 0.9])
@pytest.mark.parametrize("mean", [0.5, 3, 30])
def test_bin_fills_every_bin_of_mostly_zero_count(apply_step, rng, zero_fraction, mean):
    x = rng.poisson(mean, 2000) * (np.arange(2000) >= 2000 * zero_fraction)
    counts = np.bincount(apply_step(steps.Bin(bins=8), x=x)["x"].cast(int))
    assert counts.all()
    assert len(counts) == min(8, len(set(x)))


def test_bin_labels_explicit_edges(apply_step):
    result = apply_step(steps.Bin(edges=[18, 65], output="category"), age=[3, 18, 70, None])
    assert result["age"].to_list() == ["[-inf, 18)", "[18, 65)", "[65, inf)", None]


def test_clip_uses_quantiles_or_limits(apply_step):
    assert apply_step(steps.Clip(), x=np.arange(101))["x"].to_list() == [1, *range(1, 100), 99]
    assert apply_step(steps.Clip(low=0), x=[-5, 500, None])["x"].to_list() == [0, 500, None]


def test_rank_matches_scipy(apply_step, rng):
    x = rng.integers(0, 300, 1000)
    assert_allclose(apply_step(steps.Rank(scaled=False), x=x)["x"], stats.rankdata(x))
    assert_allclose(apply_step(steps.Rank(), x=x)["x"], (stats.rankdata(x) - 1) / 999)
    assert_allclose(apply_step(steps.Rank(points=50), x=x)["x"], (stats.rankdata(x) - 1) / 999, atol=0.02)
