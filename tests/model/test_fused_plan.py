"""Fused lookups and interpolations, with the unfused plan as the reference."""

import numpy as np
import pytest

from outfold.data.table import CategoricalArray, Kind, Table
from outfold.model.fused_plan import FusedPlan
from outfold.plan.batch import apply_plan
from outfold.plan.ops import Affine, Interpolate, Lookup
from outfold.plan.plan import Plan

NUMBERS = [np.nan, -1e308, 1e308, -2, -1, -0.0, 0.1, 0.3, 1, 2.5, 3, *np.random.default_rng(0).normal(size=89)]
TEXTS = ["a", "b", "c", "unseen", None] * 20
INTERPOLATIONS = (
    Interpolate("i0", "x", [-1, 0.3, 3], [0.1, -0.7, 1 / 3]),
    Interpolate("i1", "x", [-2, 0.1, 0.3, 1], [5, 0.2, 0.9, -4], 0.25),
    Interpolate("i2", "x", [0], [-0.1], 0.9),
)
OPS = {
    "interpolations": INTERPOLATIONS,
    "text lookups": (
        Lookup("a", "t", ["b", "a"], [0.5, np.nan], 2.0),
        Lookup("b", "t", ["c", "b"], [1, -1], None, 3.0),
    ),
    "number lookups": (Lookup("a", "x", [0, 2.5], [1, 2], 0.0, 0.0), Lookup("b", "x", [-1, 0], [3, 4], 5.0)),
    "overwritten source": (*INTERPOLATIONS[:2], Affine("x", "x", 0.5), INTERPOLATIONS[2]),
    "chained outputs": (*INTERPOLATIONS, *(Interpolate(f"j{n}", "i1", [0, n], [1, 2]) for n in (1, 2))),
    "nothing to fuse": INTERPOLATIONS[:1],
}


@pytest.mark.parametrize("row_count", [0, 100, 6000])
@pytest.mark.parametrize("name", OPS)
def test_fused_plan_is_bit_identical(name, row_count):
    columns = {"x": np.array(NUMBERS), "t": CategoricalArray.from_values(TEXTS)}
    table = Table(columns, {"x": Kind.NUMBER, "t": Kind.CATEGORY}, 100).take(np.arange(row_count) % 100)
    plan = Plan(OPS[name], ("x", *(op.output for op in reversed(OPS[name])), OPS[name][0].output))
    fused_plan = FusedPlan(plan)
    expected, actual = (
        np.column_stack([outputs.numbers(output) for output in plan.outputs])
        for outputs in (apply_plan(plan, table), fused_plan.apply_to_table(table))
    )
    np.testing.assert_array_equal(actual, expected)
    for number, text, expected_row in zip(NUMBERS, TEXTS, expected, strict=False):
        np.testing.assert_array_equal(fused_plan.apply_to_row({"x": float(number), "t": text}), expected_row)
