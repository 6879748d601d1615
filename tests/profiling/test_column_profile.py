"""Column statistics, compared with NumPy, SciPy and pandas."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import outfold


def get_column(profile, name):
    return next(column for column in profile.columns if column.name == name)


def test_histogram_is_not_dominated_by_an_outlier_or_a_frequent_value(rng):
    frame = {"outlier": np.append(rng.random(999), 1e15), "zeros": np.append(np.zeros(950), rng.random(50))}
    profile = outfold.profile(pl.DataFrame(frame))
    assert max(get_column(profile, "outlier").distribution.row_counts) < 100
    assert get_column(profile, "zeros").distribution.row_counts[0] == 950


def test_statistics_and_correlations_match_pandas(rng):
    frame = pd.DataFrame(rng.normal(size=(700, 4)) @ rng.normal(size=(4, 4)) + [0, 1e9, 0, 0], columns=list("abcd"))
    frame = frame.mask(rng.random(frame.shape) < [0.3, 0.1, 0, 0])
    profile = outfold.profile(frame)
    actual = get_column(profile, "a").statistics
    assert (actual.mean, actual.standard_deviation) == pytest.approx((frame.a.mean(), frame.a.std()))
    assert actual.skewness == pytest.approx(stats.skew(frame.a.dropna()))
    magnitudes = [abs(pair.r) for pair in profile.correlations]
    assert magnitudes == sorted(magnitudes, reverse=True)
    assert len({frozenset((pair.a, pair.b)) for pair in profile.correlations}) == len(magnitudes) == 6
    for pair in profile.correlations:
        assert pair.r == pytest.approx(frame.corr().loc[pair.a, pair.b], abs=1e-6)


def test_categorical_associations_match_scipy_and_pandas(rng):
    codes = rng.integers(4, size=5000)
    noisy_codes = np.where(rng.random(5000) < 0.5, codes, rng.integers(4, size=5000))
    x, letters = codes + rng.normal(size=5000), np.array(list("pqrs"))
    profile = outfold.profile(pl.DataFrame({"u": letters[codes], "v": letters[noisy_codes], "x": x}))
    r = {pair.a + pair.b: pair.r for pair in profile.correlations}
    assert r["uv"] == pytest.approx(stats.contingency.association(pd.crosstab(codes, noisy_codes)), abs=0.005)
    assert r["xu"] == pytest.approx(pd.Series(x).groupby(codes).transform("mean").std() / x.std(), abs=0.005)


def test_target_rates_have_a_separate_bin_for_missing_values():
    categories, y = ["p"] * 60 + ["q"] * 30 + [None] * 10, [1] * 6 + [0] * 54 + [1] * 15 + [0] * 15 + [1] * 10
    actual = get_column(
        outfold.profile(pl.DataFrame({"category": categories, "y": y}), target="y"), "category"
    ).distribution
    assert (actual.labels, actual.row_counts, actual.target_means) == (["p", "q"], [60, 30, 10], [0.1, 0.5, 1])
    assert (actual.lower_bounds[0], actual.upper_bounds[0]) == pytest.approx(
        stats.binomtest(6, 60).proportion_ci(method="wilson"), abs=1e-4
    )


def test_quartile_rates_match_numpy(rng):
    x = rng.normal(size=2001).round(2)
    y = rng.random(2001) < np.array([0.2, 0.05, 0.4, 0.7])[np.digitize(x, np.quantile(x, [0.25, 0.5, 0.75]))]
    profile = outfold.profile(pl.DataFrame({"x": x, "y": y}), target="y")
    edges, actual = np.quantile(x, [0, 0.25, 0.5, 0.75, 1]), get_column(profile, "x").quartiles
    assert actual.row_counts == np.histogram(x, edges)[0].tolist()  # whose last bin holds the maximum
    assert actual.positive_counts == np.histogram(x[y], edges)[0].tolist()
    assert actual.order == "4312"
    assert [quartile.peak_column_count for quartile in profile.facts.quartile_summaries] == [0, 0, 0, 1]


def test_strength_is_not_inflated_by_high_cardinality(rng):
    flag = rng.integers(2, size=3000)
    frame = {"noise_key": [f"k{code}" for code in rng.integers(500, size=3000)], "flag": flag}
    profile = outfold.profile(pl.DataFrame(frame | {"y": rng.random(3000) < 0.2 + 0.3 * flag}), target="y")
    assert profile.facts.strongest[0].name == "flag"
    assert get_column(profile, "flag").strength == pytest.approx(0.31, abs=0.04)


@pytest.mark.parametrize("target", [None, "y", "huge"])
def test_summary_is_strict_json_for_degenerate_columns(target, rng):
    huge = np.append(rng.normal(size=97), [1e300, -1e300, np.inf])
    frame = {"huge": huge, "empty": [None] * 100, "same": [3.0] * 100, "y": rng.integers(2, size=100)}
    summary = outfold.profile(pl.DataFrame(frame), target=target).summary()
    actual = {column["name"]: column for column in json.loads(json.dumps(summary, allow_nan=False))["columns"]}
    assert [(actual[name]["missing"], actual[name]["distinct"]) for name in frame] == [
        (1, 99),
        (100, 0),
        (0, 1),
        (0, 2),
    ]
