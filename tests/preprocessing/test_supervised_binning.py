from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from outfold import InputError, Recipe, steps
from outfold.stats.partitioning import (
    BinSums,
    PartitionCost,
    find_best_partition,
    find_round_number,
    is_feasible,
    score_partition,
)


@pytest.mark.parametrize("seed", range(5))
def test_find_best_partition_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    sums = BinSums(rng.normal(0, 3, (8, 2)), rng.uniform(0.5, 2, (8, 2)), rng.uniform(0.2, 1.2, (8, 2)))
    cost, partitions = PartitionCost(1.0, 4, 2.0, 1.5), (np.cumsum([0, *cuts]) for cuts in product((0, 1), repeat=7))
    allowed = [p for p in partitions if p.max() < 4 and is_feasible(sums.merge_bins(p).support).all()]
    expected = max(allowed, key=lambda labels: score_partition(sums, labels, cost))
    assert find_best_partition(sums, cost).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(24, 25, 25), (1234, 2087, 2000), (0.123, 0.157, 0.15), (-3, 8, 0), (-27, -12, -20), (0.29, 0.3, 0.3), (0, 7, 5)],
)
def test_find_round_number_has_fewest_digits(low, high, expected):
    assert find_round_number(low, high) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True))
def test_find_round_number_stays_in_interval(ends):
    assert min(ends) < find_round_number(min(ends), max(ends)) <= max(ends)


def test_supervised_bin_gives_woe_of_true_bins(rng):
    x, shop = rng.uniform(0, 100, 5000), rng.choice(list("abcd"), 5000)
    is_high, is_missing = x >= 40, np.arange(5000) < 300
    y = (rng.random(5000) < np.where(is_missing, 0.9, 0.1 + 0.5 * is_high) * np.where(shop < "c", 1, 0.3)).astype(int)
    frame = pl.DataFrame({"x": np.where(is_missing, np.nan, x), "shop": shop})
    result = Recipe([steps.SupervisedBin(penalty=15)]).fit(frame, y).transform(frame)
    for name, bins in (("x", np.where(is_missing, 2, is_high)), ("shop", (shop < "c").astype(int))):
        woe = np.log(np.bincount(bins, y) / y.sum() / (np.bincount(bins, 1 - y) / (1 - y).sum()))
        assert_allclose(result[name], woe[bins], rtol=1e-6)


@pytest.mark.parametrize(("monotone", "expected_signs"), [("auto", {-1, 1}), ("up", {1}), ("down", {-1})])
def test_supervised_bin_obeys_direction_and_limits(monotone, expected_signs, rng):
    x = np.linspace(-1, 1, 2000)
    step, frame = steps.SupervisedBin(max_bins=5, min_fraction=0.1, monotone=monotone), pl.DataFrame({"x": x})
    means = Recipe([step]).fit(frame, x**2 + rng.normal(0, 0.1, 2000)).transform(frame)["x"]
    assert set(np.sign(np.diff(means))) - {0} == expected_signs
    assert means.n_unique() <= 5
    assert means.value_counts()["count"].min() >= 200


@pytest.mark.parametrize(("noise", "expected_cut"), [(0.1, 48), (5.0, 50)])
def test_supervised_bin_rounds_cut_unless_data_objects(noise, expected_cut):
    x = np.arange(1000) // 10
    frame, y = pl.DataFrame({"x": x}), (x >= 48) + noise * (-1.0) ** np.arange(1000)
    means = Recipe([steps.SupervisedBin()], task="regression").fit(frame, y).transform(frame)["x"]
    assert x[1:][np.diff(means) != 0].tolist() == [expected_cut]


def test_supervised_bin_refuses_multiclass_target():
    with pytest.raises(InputError, match="3 classes"):
        Recipe([steps.SupervisedBin()]).fit(pl.DataFrame({"x": range(30)}), list("abc") * 10)
