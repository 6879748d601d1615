import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from outfold import Recipe, steps


def test_cross_labels_are_unambiguous(apply_step):
    columns = {"a": ["x", "x|y", "x", None], "b": ["y|z", "z", None, "z"]}
    assert apply_step(steps.Cross(), **columns)["a_x_b"].to_list() == [r"x|y\|z", r"x\|y|z", "x|", "|z"]
    assert apply_step(steps.Cross(), on={"a": ["x"], "b": ["z"]}, **columns)["a_x_b"].item() == "(unseen)"


def test_cross_codes_never_collide(apply_step, rng):
    """Six columns of 1,000 categories have more combinations than float64 can represent exactly."""
    columns = {name: rng.permutation(1000) for name in "abcdef"}
    step = steps.Cross(combinations=[list("abcdef")], as_codes=True)
    training_codes = apply_step(step, **columns).to_series(-1)
    assert training_codes.n_unique() == 1000
    assert apply_step(step, on=columns, **columns).to_series(-1).equals(training_codes)
    for name in "af":
        for other in (columns[name] + 0.5, np.roll(columns[name], 1), [None] * 1000):
            assert not set(apply_step(step, on=columns | {name: other}, **columns).to_series(-1)) & set(training_codes)


@pytest.mark.parametrize("by", [["g"], ["g", "h"]])
@pytest.mark.parametrize("statistic", ["mean", "median", "std", "min", "max", "sum", "count"])
def test_group_stat_matches_pandas(rng, by, statistic):
    features = pd.DataFrame(
        {"g": rng.choice(list("abc"), 200), "h": rng.integers(0, 3, 200), "x": rng.normal(size=200)}
    )
    features.loc[::7, "x"] = np.nan
    result = Recipe([steps.GroupStat("x", by, [statistic])]).fit_transform(features)
    assert_allclose(result.iloc[:, -1], features.groupby(by)["x"].transform(statistic))


def test_group_stat_falls_back_to_global_mean(apply_step):
    result = apply_step(
        steps.GroupStat(statistics=["difference", "ratio"]),
        g=list("aab"),
        x=[1, 3, 8],
        on={"g": ["a", "new"], "x": [6, 6]},
    )
    assert result.select("x_difference_by_g", "x_ratio_by_g").rows() == [(4, 3), (2, 1.5)]
