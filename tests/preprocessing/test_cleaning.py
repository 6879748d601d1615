from datetime import datetime

import pytest

from outfold import InputError, steps


def test_impute_fills_each_kind(apply_step):
    days = [datetime(2024, 1, day) for day in (1, 2, 30)]
    result = apply_step(steps.Impute(strategy="median"), x=[1, 2, 9, None], c=["b", "a", "b", None], d=[*days, None])
    assert result.row(3) == (2, "b", days[1])
    assert apply_step(steps.Impute(strategy="constant", value=-1), x=[1, None], c=["a", None]).row(1) == (-1, None)
    assert apply_step(steps.Impute(), x=[1, 3], on={"x": [None]})["x"].item() == 2
    with pytest.raises(InputError, match="'x' cannot be filled with 'none'"):
        apply_step(steps.Impute(["x"], "constant", "none"), x=[1, None])


def test_missing_values_are_flagged_counted_and_dropped(apply_step):
    inputs = {"a": [1, None, None, None], "b": ["x", "y", None, None], "c": [1, 2, 3, 4]}
    assert apply_step(steps.MissingFlag(), **inputs).select("^.*_missing$").rows() == [(0, 0), (1, 0), (1, 1), (1, 1)]
    assert apply_step(steps.MissingCount(), **inputs)["missing_count"].to_list() == [0, 1, 2, 2]
    assert apply_step(steps.DropMissing(), **inputs).columns == ["b", "c"]


def test_rare_values_are_lumped_merged_or_masked(apply_step):
    categories, test_columns = ["a", "a", "b", "c", None], {"c": ["a", "b", "new", None]}
    assert apply_step(steps.LumpRare(min_rows=2), c=categories, on=test_columns)["c"].to_list() == [
        "a",
        "other",
        "other",
        None,
    ]
    assert apply_step(steps.LumpRare(mapping={"b": "bc", "c": "bc"}), c=categories)["c"].to_list() == [
        "a",
        "a",
        "bc",
        "bc",
        None,
    ]
    assert apply_step(steps.MaskRare(), x=[1.5, 2.5, 1.5, None])["x"].to_list() == [1.5, None, 1.5, None]
