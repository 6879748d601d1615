import numpy as np

from outfold.stats.sampling import sample_row_indices, sample_rows


def test_sample_row_indices_is_sorted_distinct_and_reproducible():
    row_indices = sample_row_indices(1000, 100)
    assert len(row_indices) == 100
    assert (np.diff(row_indices) > 0).all()
    assert np.array_equal(row_indices, sample_row_indices(1000, 100))
    assert not np.array_equal(row_indices, sample_row_indices(1000, 100, np.random.default_rng(1)))


def test_sample_row_indices_keeps_every_row_of_a_small_table():
    assert sample_row_indices(3, 100).tolist() == [0, 1, 2]


def test_sample_rows_does_not_alias_with_periodic_values():
    assert set(sample_rows(np.arange(10_000) % 10, 1000)) == set(range(10))
