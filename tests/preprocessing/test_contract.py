"""The contract that every built-in step satisfies."""

import subprocess
import sys
import tomllib
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import tomli_w
from polars.testing import assert_frame_equal

from outfold import InputError, Recipe, steps
from outfold.preprocessing.base import RowStep
from outfold.preprocessing.base_encoder import BaseEncoder
from outfold.preprocessing.registry import get_registered_steps, step_from_dict, step_to_dict

pytestmark = pytest.mark.filterwarnings("error")

DEFAULT_STEPS = [
    step_class()
    for step_class in get_registered_steps().values()
    if step_class.__module__.startswith("outfold.preprocessing.")
]

ENCODERS = [step for step in DEFAULT_STEPS if isinstance(step, BaseEncoder)]

VARIANTS = [
    *(replace(step, unseen=policy) for step in ENCODERS for policy in ("most_frequent", "mean", "predict")),
    *(replace(step, columns=["count", "color"], replace=False) for step in ENCODERS),
    *(steps.Impute(strategy=strategy) for strategy in ("median", "mode", "constant")),
    *(steps.Math(function=function) for function in ("sqrt", "power", "sign", "is_zero", "fraction", "round")),
    steps.Log(glog=2),
    steps.Bin(strategy="width", output="category"),
    steps.BoxCox(standardize=False, replace=False),
    steps.OneHot(most=2, drop_first=True),
    steps.Frequency(measure="rank"),
    steps.TargetEncode(smoothing="credibility", noise=0.1),
    steps.LumpRare(["color", "count"], min_rows=20),
    steps.MaskRare(["color", "size", "note"]),
    steps.DropColumns(["c*"]),
    steps.Cross(combinations=[("color", "count", "size")], as_codes=True),
    steps.GroupStat(by=["color", "count"], statistics=["median", "std", "min", "sum", "count", "difference", "ratio"]),
    steps.Arithmetic(pairs=[("when", "when")]),
]

parametrize_steps = pytest.mark.parametrize("step", [*DEFAULT_STEPS, *VARIANTS], ids=repr)

parametrize_transformers = pytest.mark.parametrize(
    "step", [step for step in [*DEFAULT_STEPS, *VARIANTS] if not isinstance(step, RowStep)], ids=repr
)


def build_synthetic_frame(seed, colors, row_count=60):
    rng = np.random.default_rng(seed)
    color = rng.choice(len(colors), row_count)
    frame = pl.DataFrame(
        {
            "amount": rng.lognormal(size=row_count),
            "change": rng.normal(size=row_count).astype(np.float32),
            "count": rng.integers(0, 4 + seed, row_count),
            "color": np.array(colors)[color],
            "size": np.array(["s", "m", "l"])[color % 3],
            "note": [f"Item {rng.integers(99)} is {rng.choice(['late', 'on time'])}" for _ in range(row_count)],
            "when": [datetime(2024, 1, 1) + timedelta(hours=int(hours)) for hours in rng.integers(0, 9000, row_count)],
        }
    )
    frame = frame.select(pl.when(pl.Series(rng.random(row_count) > 0.1)).then(pl.col(name)) for name in frame.columns)
    return frame.with_columns(
        constant=0.1, single=pl.lit("only"), empty=pl.lit(None, pl.Float64), null_text=pl.lit(None, pl.String)
    )


TRAIN, TEST = (
    build_synthetic_frame(0, ["red", "green", "blue", "grey"]),
    build_synthetic_frame(1, ["red", "blue", "unseen"]),
)

Y = np.arange(60) % 2


@parametrize_transformers
def test_step_output_is_independent_of_other_rows(step):
    recipe = Recipe([step]).fit(TRAIN, Y)
    expected = recipe.transform(TEST)
    assert expected.columns == list(recipe.get_feature_names_out())
    complete = TEST.with_row_index().drop_nulls(TEST.columns[:7])["index"].to_list()
    for row_indices in (np.random.default_rng(0).permutation(60), complete, [7], np.arange(0)):
        assert_frame_equal(recipe.transform(TEST[row_indices]), expected[row_indices], check_exact=False, rel_tol=1e-12)
    assert not any(series.is_infinite().any() for series in expected if series.dtype.is_float())


@pytest.mark.parametrize("step", [step for step in DEFAULT_STEPS if not isinstance(step, RowStep)], ids=repr)
@pytest.mark.parametrize("values", [[-1.7e308, 1.7e308], [1.7e308, 1e307, 1.7e308, 1e-320], [5e-324, 0, 1e-323]])
def test_step_accepts_extreme_numbers(step, values):
    X = pl.DataFrame({"a": np.resize(values, 60), "b": np.resize(values[::-1], 60)})
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(step, steps.YeoJohnson) and min(values) < 0:
            with pytest.raises(InputError, match="overflow"):
                Recipe([step]).fit(X)
            return
        result = Recipe.from_json(Recipe([step]).fit(X, Y).to_json()).transform(X)
    assert not any(series.is_infinite().any() for series in result if series.dtype.is_float())


@parametrize_transformers
def test_step_fit_transform_equals_transform_unless_cross_fitted(step):
    recipe = Recipe([step])
    fitted, applied = recipe.fit_transform(TRAIN, Y), recipe.transform(TRAIN)
    assert fitted.schema == applied.schema
    if not step.uses_target:
        assert_frame_equal(fitted, applied)


@parametrize_transformers
def test_step_is_invariant_to_training_row_order(step):
    forward, backward = Recipe([step]).fit(TRAIN, Y), Recipe([step]).fit(TRAIN.reverse(), Y[::-1])
    assert_frame_equal(forward.transform(TEST), backward.transform(TEST), abs_tol=1e-5)


@parametrize_transformers
@pytest.mark.parametrize("row_count", [0, 1])
def test_step_fits_zero_or_one_row(step, row_count):
    recipe = Recipe([step])
    assert len(recipe.fit_transform(TRAIN.head(row_count), Y[:row_count])) == row_count
    assert recipe.transform(TEST).columns == list(recipe.get_feature_names_out())


@parametrize_transformers
def test_step_accepts_pandas_without_mutating_it(step):
    frame = TRAIN.to_pandas()
    before = frame.copy(deep=True)
    result = Recipe([step]).fit_transform(frame, Y)
    expected = Recipe([step]).fit_transform(TRAIN, Y)
    assert_frame_equal(pl.from_pandas(result), expected, check_dtypes=False)
    result.iloc[0] = result.iloc[1]
    assert frame.equals(before)


@parametrize_transformers
def test_step_round_trips_through_json(step):
    recipe = Recipe([step]).fit(TRAIN, Y)
    assert_frame_equal(Recipe.from_json(recipe.to_json()).transform(TEST), recipe.transform(TEST), check_exact=True)
    assert str(recipe).startswith(type(step).__name__)


@parametrize_steps
def test_step_options_round_trip_through_toml(step):
    assert step_from_dict(tomllib.loads(tomli_w.dumps(step_to_dict(step)))) == step


@pytest.mark.parametrize("step", [step for step in DEFAULT_STEPS if isinstance(step, RowStep)], ids=repr)
def test_recipe_rejects_row_steps(step):
    with pytest.raises(InputError, match="cannot change y"):
        Recipe([step]).fit(TRAIN, Y)


@parametrize_transformers
def test_step_never_overwrites_existing_column(step):
    recipe = Recipe([step]).fit(TRAIN, Y)
    new_names = [name for name in recipe.get_feature_names_out() if name not in TRAIN.columns]
    colliding = TRAIN.with_columns(pl.lit(datetime(2000, 1, 1)).alias(name) for name in new_names)
    if step.columns is None and steps.Kind.DATE in step.suits:
        step = replace(step, columns=recipe.steps_[0].columns)
    result = Recipe([step]).fit_transform(colliding, Y)
    assert_frame_equal(result.select(new_names), colliding.select(new_names))


def test_steps_module_exports_every_step():
    assert {type(step).__name__ for step in DEFAULT_STEPS} <= set(steps.__all__)


def test_steps_module_imports_no_heavy_library():
    code = "import sys, outfold.steps; print({'scipy', 'sklearn', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
