import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outfold.data.distinct_values import count_distinct_numbers, find_key_indices
from outfold.data.table import CategoricalArray, Kind, Table


@given(st.lists(st.floats(allow_infinity=False), min_size=1), st.sampled_from([1, 600]))
def test_find_key_indices_matches_dictionary_lookup(values, repeat_count):
    """600 repeats select the hash search, and 1 the binary search."""
    keys = sorted({value for value in values[::2] if not np.isnan(value)})
    index_by_key = {key: index for index, key in enumerate(keys)}
    expected = [-1 if np.isnan(value) else index_by_key.get(value, -2) for value in values]
    indices = find_key_indices(np.tile(values, repeat_count), np.array(keys), absent=-2)
    assert indices.tolist() == expected * repeat_count


@given(st.lists(st.lists(st.none() | st.text("abc", max_size=2)), min_size=1))
def test_table_concat_preserves_categorical_values(batches):
    tables = [Table({"x": CategoricalArray.from_values(batch)}, {"x": Kind.CATEGORY}, len(batch)) for batch in batches]
    assert Table.concat(tables)["x"].to_list() == [value for batch in batches for value in batch]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize(("row_count", "limit"), [(0, 1), (1, 1), (300, 128), (70_000, 2), (70_000, 128)])
def test_count_distinct_numbers_matches_numpy(dtype, row_count, limit):
    numbers = np.random.default_rng(0).integers(-limit, limit, row_count).astype(dtype)
    if numbers.dtype.kind == "f":
        numbers[::7] = np.nan
    expected = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    np.testing.assert_array_equal(count_distinct_numbers(numbers), expected)
