import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from outfold.data.factorization import factorize_series


@given(
    st.one_of(
        st.lists(st.none() | values, min_size=1)
        for values in (st.text(max_size=3), st.integers(-3, 12), st.integers(-(2**63), 2**63 - 1))
    )
)
def test_factorize_series_round_trips_with_sorted_categories(values):
    factorized = factorize_series(pl.Series(values))
    expected = [None if value is None else str(value) for value in values]
    assert factorized.to_list() == expected
    assert factorized.categories == sorted(set(expected) - {None})
