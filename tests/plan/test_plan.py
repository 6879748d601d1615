"""Plan traversal. The converter tests check each op on every backend."""

import numpy as np

from outfold.data.table import Kind, Table
from outfold.plan import ops
from outfold.plan.batch import apply_plan
from outfold.plan.plan import Plan
from outfold.plan.row import RowPlan

PLAN = Plan(
    (
        ops.Affine("double", "a", scale=2.0),
        ops.Affine("a", "a", shift=10.0),
        ops.Affine("unused", "absent"),
        ops.Combine("sum", "a", "add", ("double", "b")),
    ),
    ("sum", "a", "b"),
)


def test_plan_resolves_name_to_latest_value_on_both_backends():
    table = Table({"a": np.array([1.0]), "b": np.array([100.0])}, dict.fromkeys("ab", Kind.NUMBER), 1)
    assert apply_plan(PLAN, table).to_matrix(PLAN.outputs).tolist() == [[113, 11, 100]]
    assert RowPlan(PLAN)([1.0, 100.0]) == [113, 11, 100]


def test_plan_prunes_unneeded_inputs_and_ops():
    assert PLAN.inputs == ["a", "b"]
    assert [op.output for op in PLAN.prune_to_outputs(["double"]).ops] == ["double"]


def test_compute_lineage_maps_outputs_to_inputs():
    assert PLAN.compute_lineage() == {"sum": {"a", "b"}, "a": {"a"}, "b": {"b"}}
