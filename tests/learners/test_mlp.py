"""The MLP learner: accuracy, importance and serialization."""

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.learners.periodic_embedding import PeriodicEmbedding

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2500, 12))
TABLE = pl.DataFrame(X).with_columns(y=np.sin(X[:, :4].sum(axis=1)) + RNG.normal(0, 0.1, len(X)))
TRAIN, TEST = TABLE.head(2000), TABLE.tail(500)


def fit_learner(kind):
    return outfold.fit(TRAIN, "y", folds=2, recipe=[outfold.Learner(kind=kind, features="plain")])


@pytest.fixture(scope="module")
def mlp_result():
    return fit_learner("network")


def test_mlp_outperforms_trees_on_oblique_function(mlp_result):
    mlp_rmse, tree_rmse = (
        outfold.evaluate(result.model, TEST).scores["rmse"].value for result in (mlp_result, fit_learner("lightgbm"))
    )
    assert mlp_rmse < 0.7 * tree_rmse


def test_mlp_importance_ranks_informative_columns_first(mlp_result):
    assert set(mlp_result.importance["column"].head(4)) == set(TABLE.columns[:4])


def test_mlp_contributions_sum_to_prediction_after_reload(mlp_result, tmp_path):
    mlp_result.model.save(tmp_path / "model.outfold")
    model = outfold.load(tmp_path)
    predictions = model.predict(TEST, explain=2)
    total = predictions["base"] + predictions["effect_1"] + predictions["effect_2"] + predictions["effect_other"]
    np.testing.assert_allclose(total, mlp_result.model.predict(TEST)["prediction"], atol=1e-7)
    assert model.predict_one(TEST.row(7, named=True))["prediction"] == predictions["prediction"][7]


@pytest.mark.parametrize(
    ("entry", "message"),
    [(outfold.Learner(kind="network", parameters={"widht": 8}), "width"), (outfold.steps.Impute, "neither a step")],
)
def test_fit_names_invalid_recipe_entry(entry, message):
    with pytest.raises(outfold.InputError, match=message):
        outfold.fit(TRAIN, "y", recipe=[entry])


@pytest.fixture(scope="module")
def periodic_result():
    table = TABLE.select("column_0", "column_1", y=(5 * pl.col("column_0")).sin() * pl.col("column_1"))
    parameters = {"activation": "hard_swish", "frequency": 0.5, "width": 16, "learning_rate": 0.02}
    learner = outfold.Learner(kind="network", features="plain", parameters=parameters, rounds=600, refits=2)
    return outfold.fit(table.head(2000), "y", folds=2, recipe=[learner]), table.tail(500)


def test_periodic_mlp_keeps_its_accuracy_when_embeddings_are_interpolated(periodic_result):
    result, test = periodic_result
    assert len(result.model.additive_model.components) == 2
    assert result.scores["r2"].value > 0.9
    assert outfold.evaluate(result.model, test).scores["r2"].value > result.scores["r2"].value - 0.02


@pytest.mark.parametrize(
    "options", [{"to": "onnx"}, *({"to": "sql", "dialect": name} for name in ("duckdb", "sqlite"))]
)
def test_periodic_mlp_export_is_verified(periodic_result, options):
    result, test = periodic_result
    assert outfold.export(result.model, check=test.head(50), **options).content  # a mismatch raises an error


def test_periodic_mlp_contributions_sum_to_prediction_after_reload(periodic_result, tmp_path):
    result, test = periodic_result
    result.model.save(tmp_path / "model.outfold")
    total = outfold.load(tmp_path).predict_contributions(test).sum_horizontal()
    np.testing.assert_allclose(total, result.model.predict(test)["prediction"], atol=1e-7)


def test_periodic_embedding_gradients_match_finite_differences():
    rng, embedding = np.random.default_rng(0), PeriodicEmbedding(2, 0.3)
    weights, gradients, directions = ([rng.normal(size=shape) for shape in embedding.shapes] for _ in range(3))
    batch, output_gradient = rng.normal(size=(7, 3)), rng.normal(size=(embedding.output_count, 7))
    shifted = [weight + 1e-7 * direction for weight, direction in zip(weights, directions, strict=True)]
    change = (embedding.prepend_embeddings(batch, shifted) - embedding.compute_forward(batch, weights)) / 1e-7
    embedding.compute_backward(output_gradient, weights, gradients)
    expected = np.vdot(change[:, : embedding.output_count].T, output_gradient)
    assert sum(map(np.vdot, gradients, directions, strict=True)) == pytest.approx(expected, rel=1e-4)
