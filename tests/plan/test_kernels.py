import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from outfold.plan.kernels import compute_log1p, compute_text_statistic
from outfold.plan.text import TEXT_STATISTICS


@given(st.lists(st.text(), min_size=1))
def test_compute_text_statistic_matches_scalar_functions(texts):
    for statistic, count in TEXT_STATISTICS.items():
        assert compute_text_statistic(texts * 50, statistic).tolist() == list(map(count, texts * 50))


def test_compute_log1p_is_accurate_near_zero():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.lognormal(0, 60, 1000), -(rng.random(1000) ** 20), [0]])
    assert_allclose(compute_log1p(values), np.log1p(values), rtol=1e-15)
