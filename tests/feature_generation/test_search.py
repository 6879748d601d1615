"""The feature search adds informative features, and no others."""

import numpy as np
import polars as pl
import pytest

import outfold
from outfold import steps

RNG = np.random.default_rng(0)
ROW_COUNT = 4000


def fit_and_collect_steps(columns, y, **options):
    result = outfold.fit(pl.DataFrame({**columns, "y": y + RNG.normal(0, 0.3, ROW_COUNT)}), "y", folds=2, **options)
    return result, {type(fitted.step): fitted.step for fitted in reversed(result.steps)}


def test_search_features_finds_difference():
    base, a, b = RNG.normal(size=(3, ROW_COUNT))
    result, steps_by_type = fit_and_collect_steps(
        {"a": 9 * base + a, "b": 9 * base + b, "c": a + RNG.normal(0, 9, ROW_COUNT)}, np.tanh(a - b)
    )
    assert set(steps_by_type[steps.Arithmetic].pairs[0]) == {"a", "b"}
    assert result.scores["r2"].value > 0.8


def test_search_features_encodes_numeric_codes():
    code = RNG.integers(300, size=ROW_COUNT)
    result, steps_by_type = fit_and_collect_steps(
        {"code": code, "x": RNG.normal(size=ROW_COUNT)}, RNG.normal(size=300)[code]
    )
    assert {"code", "code_common"} & set(steps_by_type[steps.TargetEncode].columns)
    assert result.scores["r2"].value > 0.8


def test_search_features_finds_cross():
    a, b, c = RNG.integers(15, size=(3, ROW_COUNT))
    columns = {name: [f"level{index}" for index in codes] for name, codes in {"a": a, "b": b, "c": c}.items()}
    result, steps_by_type = fit_and_collect_steps(columns, RNG.normal(size=(15, 15))[a, b])
    assert set(steps_by_type[steps.Cross].combinations[0]) == {"a", "b"}
    assert result.scores["r2"].value > 0.8


def test_generate_word_steps_uses_short_texts():
    urgent = RNG.integers(2, size=ROW_COUNT)
    result, _ = fit_and_collect_steps(
        {"note": [f"case {index} is {'urgent' if flag else 'fine'}" for index, flag in enumerate(urgent)]}, urgent
    )
    assert result.scores["r2"].value > 0.6


def test_search_features_derives_nothing_from_noise():
    _, steps_by_type = fit_and_collect_steps(dict(zip("abc", RNG.normal(size=(3, ROW_COUNT)), strict=True)), 0)
    assert not {steps.Arithmetic, steps.Cross, steps.TargetEncode} & steps_by_type.keys()


def test_build_masking_steps_masks_uninformative_rare_values():
    pool = RNG.normal(size=(6, 500))
    repeated = np.take_along_axis(pool, RNG.integers(500, size=(6, 2 * ROW_COUNT)), axis=1)
    is_repeated = RNG.random((6, 2 * ROW_COUNT)) < 0.5
    values = np.where(is_repeated, repeated, RNG.normal(size=is_repeated.shape))
    table = pl.DataFrame(values.T)
    y = (values * is_repeated).sum(axis=0)[:ROW_COUNT]
    result, steps_by_type = fit_and_collect_steps(
        table.head(ROW_COUNT).to_dict(), y, test=table.tail(ROW_COUNT), transductive=True, effort="fast"
    )
    assert steps.MaskRare in steps_by_type
    assert result.scores["r2"].value > 0.85
    assert "new data" in result.caveats[0]


def test_find_crosses_skips_redundant_cross():
    a, b = RNG.integers(15, size=(2, ROW_COUNT))
    near_duplicate = np.where(np.arange(ROW_COUNT) < 3, 99, b)
    columns = {
        name: [f"level{index}" for index in codes]
        for name, codes in {"a": a, "b": b, "near_duplicate": near_duplicate}.items()
    }
    _, steps_by_type = fit_and_collect_steps(columns, RNG.normal(size=(15, 15))[a, b])
    assert len(steps_by_type[steps.Cross].combinations) == 1


def test_search_features_skips_codes_nested_in_groups():
    code = RNG.integers(200, size=ROW_COUNT)
    columns = {"group": code // 2, "code": RNG.permutation(200)[code], "x": RNG.normal(size=ROW_COUNT)}
    _, steps_by_type = fit_and_collect_steps(columns, RNG.normal(size=200)[code], group="group")
    assert steps.TargetEncode not in steps_by_type


@pytest.mark.parametrize("column_count", [40, 600])
def test_find_noise_columns_drops_noise(column_count):
    values = RNG.normal(size=(column_count, ROW_COUNT))
    result, _ = fit_and_collect_steps(
        {f"x{index}": column for index, column in enumerate(values)}, 0.3 * values[-2:].sum(axis=0), effort="fast"
    )
    input_names = result.model.schema.input_names
    assert {f"x{column_count - 1}", f"x{column_count - 2}"} <= set(input_names)
    assert len(input_names) < column_count / 2


def test_search_features_finds_difference_of_collinear_columns_with_no_marginal_effect():
    base, difference, *others = RNG.normal(size=(14, ROW_COUNT))
    columns = {"a": 50 * base, "b": 50 * base + difference, **{f"x{index}": x for index, x in enumerate(others)}}
    result, _ = fit_and_collect_steps(columns, difference + 0.3 * sum(others), learner="lightgbm", effort="fast")
    assert {"a", "b"} in [set(fitted.columns) for fitted in result.steps if isinstance(fitted.step, steps.Arithmetic)]
    assert result.scores["r2"].value > 0.75
