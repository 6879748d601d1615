"""Exports of complete models, run on synthetic raw columns in every backend."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.converters import verification
from outfold.converters.expressions import ExpressionNode
from outfold.converters.model_lowering import lower_component
from outfold.data.schema import Column, MeasurementLevel, Role, Schema
from outfold.data.table import Kind
from outfold.data.target import Target, Task
from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.exceptions import OptionError
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.lightgbm_text import parse_trees
from outfold.model.mlp import WEIGHT_QUANTIZATION_STEP, MultilayerPerceptron, quantize_values
from outfold.model.model import Model
from outfold.model.terms import TermSum
from outfold.model.tree_component import TreeSum
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.plan import ops
from outfold.workflow.export import export

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")
BACKENDS = ["duckdb", "sqlite", "postgres", "onnx"]

TABLE = (
    make_motor_insurance(900)
    .drop("claim", "claim_amount")
    .with_columns(
        pl.col("body").replace({"van": 'd\'Ivoire "밴"', "coupe": "?", "estate": " estate "}),
        pl.col("garage") == "yes",
        zone_cat=pl.col("district").str.slice(1).cast(int) % 9 - 1,
        years=(pl.col("power_kw") % 10 + 1) / 10,
    )
    .rename({"driver_age": 'age "of", driver', "car_value": "prediction"})
)
RISK = TABLE.select(
    2 * ((pl.col('age "of", driver') < 40) & (pl.col("power_kw") > 75))
    + pl.col("body").str.contains("'")
    + (pl.col("zone_cat") == 1)
    + pl.col("start_date").dt.weekday() / 4
).to_series().to_numpy() + np.random.default_rng(0).normal(0, 0.3, len(TABLE))
TASKS = {
    "binary": (RISK > 2.5, {"threshold": 0.2}),
    "multiclass": (np.array(["low", "mid'", "высокий"])[np.digitize(RISK, [1, 2.5])], {"effort": "fast"}),
    "regression": (1000 * (RISK - 2), {"effort": "fast"}),
    "rmsle": (np.exp(RISK), {"metric": "rmsle", "effort": "fast"}),
    "exposure": (np.exp(RISK / 2) * TABLE["years"].to_numpy(), {"exposure": "years", "learner": "linear"}),
}


@cache
def fit_model(name):
    y, options = TASKS[name]
    return outfold.fit(TABLE.with_columns(y=y).head(500), target="y", folds=2, **options).model


def assert_export_matches_predict(model, frame, backend, get_engine):
    run_export = get_engine(backend)
    result = export(model, to="onnx") if backend == "onnx" else export(model, to="sql", dialect=backend)
    actual, expected = run_export(result.content if backend == "onnx" else result.text, frame), model.predict(frame)
    if backend == "onnx":
        actual = {name.removesuffix("_output"): values for name, values in actual.items()}
        expected = expected.drop(model.schema.get_names_by_role(Role.ID))
    assert list(actual) == expected.columns
    for column in expected:
        values = column.to_list()
        assert actual[column.name] == (pytest.approx(values, rel=1e-6) if column.dtype.is_float() else values)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", TASKS)
def test_export_matches_predict_for_fitted_model(name, backend, get_engine):
    masked = pl.when(pl.int_range(pl.len()) % 5 > 0).then(pl.exclude("years", "policy_id"))
    unseen = TABLE.head(9).with_columns(body=pl.lit("new"), zone_cat=pl.lit(77, pl.Int64))
    assert_export_matches_predict(
        fit_model(name), pl.concat([TABLE.tail(200).with_columns(masked), unseen]), backend, get_engine
    )


def build_model(*components, operations=(), names=("x",)):
    """Return a regression on the numeric columns `names` that predicts 1 plus the sum of `components`."""
    schema = Schema(tuple(Column(name, Role.INPUT, MeasurementLevel.INTERVAL, Kind.NUMBER) for name in names))
    additive_model = AdditiveModel((1.0,), components, tuple(operations))
    return Model(schema, Target("y", Task.REGRESSION), additive_model, Link.IDENTITY, "rmse", (0.0,))


def build_term_sum(operations, coefficient=1.0):
    return TermSum(tuple(op.output for op in operations), (0,) * len(operations), (coefficient,) * len(operations), 1)


def build_chain_tree(thresholds):
    """Return one tree of maximum depth, which predicts the number of `thresholds` below its feature."""
    split_count = len(thresholds)
    fields = {
        "num_tree_per_iteration": [1],
        "num_leaves": [split_count + 1],
        "split_feature": [0] * split_count,
        "threshold": thresholds,
        "decision_type": [8] * split_count,
        "left_child": range(-1, -split_count - 1, -1),
        "right_child": [*range(1, split_count), -split_count - 1],
        "leaf_value": range(split_count + 1),
        "leaf_count": [1] * (split_count + 1),
    }
    return parse_trees("".join(f"\n{name}={' '.join(map(str, values))}" for name, values in fields.items()))


@pytest.mark.parametrize("backend", BACKENDS)
def test_export_rounds_features_of_deep_tree_to_float32(backend, get_engine):
    model = build_model(TreeSum(("x",), build_chain_tree([0.1, *(2**30 + 128 * step for step in range(250)), 1e300])))
    values = [0.1, 0.099999997, 1e200, -1e200, None, *(2.0**30 + offset for offset in (63, 64, 65, 191, 192, 193))]
    assert_export_matches_predict(model, pl.DataFrame({"x": values}), backend, get_engine)


@pytest.mark.parametrize("backend", BACKENDS)
def test_export_supports_more_lookups_and_trees_than_one_sqlite_select(backend, get_engine):
    names = tuple(f"x{index}" for index in range(70))
    lookups = [ops.Lookup(f"of {name}", name, [1, 2], [index, 0.5], -1.0, -2.0) for index, name in enumerate(names)]
    trees = TreeEnsemble.concatenate([build_chain_tree([1.5])] * 1100)
    model = build_model(build_term_sum(lookups, 0.5), TreeSum(("x0",), trees), operations=lookups, names=names)
    assert_export_matches_predict(model, pl.DataFrame({name: [1, 2, 3, None] for name in names}), backend, get_engine)


@pytest.mark.parametrize("backend", BACKENDS)
def test_export_supports_multiclass_mlp_with_over_1000_inputs(backend, get_engine):
    rng = np.random.default_rng(0)
    inputs = [ops.Interpolate(f"input {index}", "x", [0, index + 1], [-1, 1], 0.0) for index in range(1010)]
    names = tuple(op.output for op in inputs)
    layers = tuple(
        quantize_values(rng.normal(0, 0.2, shape), WEIGHT_QUANTIZATION_STEP) for shape in [(1011, 5), (6, 4), (5, 3)]
    )
    additive_model = AdditiveModel((0.0,) * 3, (MultilayerPerceptron(names, layers, 0.5),), tuple(inputs))
    target = Target("y", Task.MULTICLASS, ("a", "b", "c"))
    model = replace(
        build_model(), additive_model=additive_model, target=target, link=Link.SOFTMAX, baseline=additive_model.bias
    )
    assert_export_matches_predict(model, pl.DataFrame({"x": [-5, 3, 70, 400, 2000, None]}), backend, get_engine)


@pytest.mark.parametrize("backend", BACKENDS)
def test_export_broadcasts_constant_model_to_all_rows(backend, get_engine):
    assert_export_matches_predict(build_model(), pl.DataFrame({"x": [1, 2, 3]}), backend, get_engine)


@pytest.mark.parametrize("backend", BACKENDS)
def test_export_includes_trees_without_splits(backend, get_engine):
    stump = build_chain_tree([1.5])
    leaf = replace(build_chain_tree([]), leaf_value=np.array([4.0]))
    model, frame = build_model(TreeSum(("x",), TreeEnsemble.concatenate([stump, leaf]))), pl.DataFrame({"x": [1, 2]})
    assert model.predict(frame)["prediction"].to_list() == [5, 6]
    assert_export_matches_predict(model, frame, backend, get_engine)


def test_lower_component_omits_coefficient_of_one():
    x = ExpressionNode("input")
    (_, unscaled), (_, scaled) = lower_component(TermSum(("x", "x"), (0, 0), (1.0, 0.5), 1), [x, x])
    assert unscaled is x
    assert (scaled.operator, scaled.arguments[0], scaled.arguments[1].data) == ("multiply", x, 0.5)


def test_lower_component_rejects_unregistered_type():
    class Spline:
        pass

    with pytest.raises(OptionError, match="no converter is registered for its component type 'Spline'"):
        lower_component(Spline(), [])


def test_export_preserves_row_order_in_parallel_duckdb_scan(get_engine):
    lookup = ops.Lookup("term", "x", np.arange(0, 999), np.arange(0, 999), -1.0, -2.0)
    model = build_model(build_term_sum([lookup]), operations=[lookup])
    x = np.random.default_rng(0).integers(1000, size=260_000)
    actual = get_engine("duckdb")(export(model, to="sql").text, pl.DataFrame({"x": x}))
    assert np.array_equal(actual["prediction"], (x + 1) % 1000)


def test_export_writes_no_file_on_mismatch(tmp_path, monkeypatch):
    model, lower_model = fit_model("regression"), verification.lower_model
    shifted_model = replace(model, additive_model=model.additive_model.shift_bias(0.1))
    monkeypatch.setattr(verification, "lower_model", lambda _: lower_model(shifted_model))
    with pytest.raises(verification.ExportMismatchError, match="'prediction'"):
        export(model, tmp_path / "model.sql")
    assert not list(tmp_path.iterdir())


def test_export_rejects_invalid_options():
    with pytest.raises(OptionError, match='`to="sql"` or `to="onnx"`'):
        export(build_model())
    with pytest.raises(OptionError, match="dialect 'oracle'"):
        export(build_model(), to="sql", dialect="oracle")


def test_export_command_prints_sql_and_verifies_check_file(command, tmp_path, get_engine):
    fit_model("binary").save(tmp_path / "model.outfold")
    TABLE.write_csv(tmp_path / "rows.csv")
    process = command("export", ".", "--to", "sql", "--check", "rows.csv")
    assert "DuckDB agrees with the model on 1,100 rows" in process.stderr
    assert (
        get_engine("duckdb")(process.stdout, TABLE)["prediction"]
        == fit_model("binary").predict(TABLE)["prediction"].to_list()
    )
