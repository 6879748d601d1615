import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from outfold.data.distinct_values import factorize, find_key_indices
from outfold.data.factorization import factorize_series
from outfold.preprocessing.statistics import (
    FactorizedColumn,
    compute_mean,
    compute_order_statistics,
    compute_quantile,
    compute_std,
)


@pytest.mark.parametrize("count", [1, 2, 9, 40])
def test_compute_order_statistics_matches_sort(rng, count):
    values = np.append(rng.integers(0, 50, 200), [np.nan] * 20)
    ranks = [*rng.integers(0, 200, count).tolist(), 199, 0]
    assert compute_order_statistics(rng.permutation(values), ranks) == np.sort(values)[ranks].tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, np.int64])
def test_factorized_column_treats_integers_like_floats(rng, dtype):
    values = rng.choice([0, 3, 4, 127, -128 if dtype == np.int8 else 255], 400).astype(dtype)
    actual, expected = FactorizedColumn.from_values(values), FactorizedColumn.from_values(values.astype(float))
    for attribute in ("keys", "codes", "counts"):
        assert_array_equal(getattr(actual, attribute), getattr(expected, attribute))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    ("row_count", "category_count"), [(0, 1), (1, 1), (300, 250), (2000, 250), (80_000, 3000), (30_000, 20_000)]
)
def test_factorize_series_is_exact(rng, dtype, row_count, category_count):
    names = [
        None,
        "",
        " ",
        "é",
        "\0",
        "😀",
        "\uffff",
        *(f"a category of some length, {index}" for index in range(category_count)),
    ]
    texts = [names[index] for index in (rng.random(row_count) ** 6 * len(names)).astype(int)]
    actual = factorize_series(pl.Series(texts, dtype=dtype))
    assert actual.to_list() == texts
    assert actual.categories == sorted(set(texts) - {None})


number_lists = st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=1).filter(lambda x: not np.isnan(x).all())


@given(number_lists, st.floats(0, 1), st.sampled_from([1.0, 1.7e302]))
@example([-1e6, np.nan, 1e6], 0.5, 1.7e302)
def test_quantiles_and_moments_match_numpy(values, probability, scale):
    series = pl.Series(np.array(values) * scale, nan_to_null=True)
    actual = compute_quantile(series, probability), compute_mean(series), compute_std(series, compute_mean(series))
    expected = np.nanquantile(values, probability), np.nanmean(values), np.nanstd(values)
    assert_allclose(np.divide(actual, scale), expected, atol=1e-6)


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 300))
@example(0.1, 3)
def test_moments_of_constant_are_exact(value, row_count):
    series = pl.Series([None, *[value] * row_count], dtype=pl.Float64)
    assert (compute_mean(series), compute_std(series, value)) == (value, 0)


@pytest.mark.parametrize("row_count", [50, 100_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_factorize_and_find_key_indices_match_binary_search(rng, row_count, dtype):
    x = np.r_[rng.normal(size=row_count).round(4), 0.0, -0.0, np.nan].astype(dtype)
    codes, keys = factorize(x)
    assert (keys == np.unique(x[:-1])).all()
    assert (codes == np.r_[np.searchsorted(keys, x[:-1]), -1]).all()
    assert (
        find_key_indices(x, keys[::2], absent=-7) == np.where(codes < 0, -1, np.where(codes % 2, -7, codes // 2))
    ).all()
