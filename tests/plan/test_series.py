import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from outfold import Recipe, steps
from outfold.data.special_codes import tag_codes
from outfold.data.table import Kind, Table
from outfold.plan import ops, series
from outfold.plan.batch import apply_op
from outfold.plan.lazy import LazyColumns, apply_plan_lazily
from outfold.plan.plan import Plan
from outfold.plan.series import SeriesColumn, find_series_kernel
from outfold.plan.text import TEXT_STATISTICS
from outfold.preprocessing.special_codes import SpecialCodes

NUMERIC_OPS = [
    ops.Fill("z", "x", 0.1),
    ops.Flag("z", "x"),
    ops.Affine("z", "x", 0.3, 1e10 / 3, 0.7),
    ops.Affine("z", "x"),
    ops.Unary("z", "x", "sqrt"),
    *(ops.Combine("z", "x", name, ("y",)) for name in ("add", "subtract", "multiply", "divide")),
    ops.Combine("z", "x", "multiply", ("y", "x")),
]
NULLABLE_FLOATS = st.none() | st.floats()


def to_finite_array(values):
    numbers = np.array(values, float)
    return np.where(np.isinf(numbers), np.nan, numbers)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(NULLABLE_FLOATS, NULLABLE_FLOATS), min_size=2, max_size=6))
@example([(1e308, 1e308), (-1e308, 1e308)])
@example([(1e200, 1e200), (-0.0, 0.0)])
@example([(None, None), (None, 1.0)])
def test_series_kernels_equal_batch_backend(rows):
    columns = dict(zip("xy", zip(*rows, strict=True), strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(series, "_MIN_ROWS_FOR_QUERY", 0)
        for op in NUMERIC_OPS:
            arguments = [SeriesColumn(pl.Series(columns[name], dtype=pl.Float64)) for name in op.inputs]
            expected = apply_op(op, *(to_finite_array(columns[name]) for name in op.inputs))
            result = find_series_kernel(op, *arguments)()
            assert repr(result.series.to_list()) == repr(pl.Series(expected, nan_to_null=True).to_list())
            np.testing.assert_array_equal(result(), expected, strict=True)


def test_division_of_one_row_is_exact():
    columns = LazyColumns({"x": SeriesColumn(pl.Series([5.0])), "y": SeriesColumn(pl.Series([3.0]))})
    plan = Plan((ops.Combine("z", "x", "divide", ("y",)),), ("z",))
    assert apply_plan_lazily(Table(columns, dict.fromkeys("xy", Kind.NUMBER), 1), plan, {})["z"].tolist() == [5 / 3]


@pytest.mark.parametrize("statistic", TEXT_STATISTICS)
def test_text_statistics_of_distinct_texts_equal_scalar_functions(statistic, monkeypatch):
    monkeypatch.setattr(series, "TEXT_BLOCK_SIZE", 3)
    texts = ["Claim 12 PAID", None, "", " a\u00a0b\n", "É²٣ǅ", "\U0001d400 9", "x"]
    result = find_series_kernel(ops.TextStat("z", "x", statistic), SeriesColumn(pl.Series(texts)))()
    assert result.series.to_list() == [None if text is None else TEXT_STATISTICS[statistic](text) for text in texts]


@pytest.mark.parametrize(
    "recipe_steps",
    [
        [steps.MissingFlag(), steps.MissingCount(), steps.Impute(), steps.Standardize(), steps.Polynomial()],
        [steps.DropMissing(above=0.45), steps.Standardize(), steps.Arithmetic(), steps.Impute(strategy="median")],
        [SpecialCodes(), steps.MinMax(), steps.Ordinal()],
    ],
    ids=["impute", "drop", "special_codes"],
)
def test_recipe_gives_identical_results_for_polars_and_pandas(recipe_steps):
    rng = np.random.default_rng(0)
    a, b, c = rng.lognormal(size=(3, 40))
    a[:17] = np.nan
    b[:20], b[20], b[21] = np.inf, np.nan, tag_codes(np.array([-9999]))[0]
    frame = pl.DataFrame([pl.Series("a", a, nan_to_null=True), pl.Series("b", b), pl.Series("c", c)])
    expected = Recipe(recipe_steps).fit_transform(pd.DataFrame({"a": a, "b": b, "c": c}))
    recipe = Recipe(recipe_steps)
    for result in (recipe.fit_transform(frame), recipe.transform(frame)):
        pd.testing.assert_frame_equal(result.to_pandas(), expected, check_exact=True)
