from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from outfold import InputError, Recipe, steps


@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"degree": 3, "interaction_only": True}])
def test_polynomial_matches_scikit_learn(rng, options):
    features = pd.DataFrame(rng.normal(size=(20, 4)), columns=list("abcd"))
    reference = PolynomialFeatures(include_bias=False, **options).set_output(transform="pandas")
    pd.testing.assert_frame_equal(
        Recipe([steps.Polynomial(**options)]).fit_transform(features), reference.fit_transform(features)
    )


def test_polynomial_term_count_and_limit():
    assert Recipe([steps.Polynomial()]).fit_transform(np.ones((3, 10))).shape == (3, 65)
    with pytest.raises(InputError, match="the limit is 100,000"):
        Recipe([steps.Polynomial(degree=40)]).fit(np.ones((3, 100)))


def test_arithmetic_combines_numbers_and_dates(apply_step):
    result = apply_step(steps.Arithmetic(), a=[6, 1], b=[3, 0])
    assert result.columns[2:] == ["a_plus_b", "a_minus_b", "a_times_b", "a_over_b"]
    assert result.rows() == [(6, 3, 9, 3, 18, 2), (1, 0, 1, 1, 0, None)]
    result = apply_step(steps.Arithmetic(pairs=[("end", "start")]), start=[date(2024, 2, 1)], end=[date(2024, 3, 1)])
    assert result["end_minus_start"].item() == pytest.approx(29)


@pytest.mark.parametrize(("start", "span"), [(datetime(1890, 1, 1), 6e9), (datetime(1969, 12, 1), 5e6)])
def test_date_parts_match_polars(apply_step, rng, start, span):
    when = pl.Series([start + timedelta(seconds=int(offset)) for offset in rng.uniform(0, span, 2000)] + [None])
    parts = ["year", "quarter", "month", "day", "weekday", "day_of_year", "hour", "minute", "elapsed"]
    accessor = when.dt
    expected = [
        accessor.year(),
        accessor.quarter(),
        accessor.month(),
        accessor.day(),
        accessor.weekday() - 1,
        accessor.ordinal_day(),
        accessor.hour(),
        accessor.minute(),
    ]
    expected.append((when - when.min()).dt.total_seconds() / 86400)
    assert_allclose(
        apply_step(steps.DateParts(parts=parts), t=when), np.array([part.to_numpy() for part in expected]).T
    )


def test_date_parts_season_is_cyclic(apply_step):
    days = [date(2023, 12, 31), date(2024, 1, 1), date(2023, 4, 2), date(2023, 7, 2), None]
    actual = apply_step(steps.DateParts(parts=["season"]), d=days).select("d_season_cos", "d_season_sin").to_numpy()
    np.testing.assert_allclose(actual, [[1, 0], [1, 0], [0, 1], [-1, 0], [np.nan, np.nan]], atol=0.02)


def test_date_parts_omit_hour_without_times(apply_step):
    assert apply_step(steps.DateParts(), d=[date(2024, 5, 4)]).row(0, named=True) == {
        "d_elapsed": 0,
        "d_year": 2024,
        "d_month": 5,
        "d_day": 4,
        "d_weekday": 5,
    }
