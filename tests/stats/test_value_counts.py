import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outfold.stats.value_counts import ValueCounts, assign_fine_bins


@given(st.lists(st.floats(allow_infinity=False, min_value=-1e300, max_value=1e300), min_size=1, max_size=80))
def test_value_counts_give_finite_statistics_and_bounded_bins(numbers):
    values = np.array([*numbers, np.nan])
    value_counts = ValueCounts.from_values(values)
    statistics, bins = value_counts.compute_statistics(), value_counts.build_numeric_bins(is_date=False)
    assert np.isfinite([statistics.mean, statistics.standard_deviation, statistics.skewness]).all()
    assert statistics.quartiles == pytest.approx(
        np.quantile(numbers, [0.25, 0.5, 0.75]), abs=1e-9 * max(map(abs, numbers))
    )
    bin_indices = bins.fine_bin_to_bin[assign_fine_bins(np.sort(values), bins)]
    assert (np.diff(bin_indices) >= 0).all()
    assert bin_indices[-2] < bin_indices[-1] == len(bins.labels) <= 30
