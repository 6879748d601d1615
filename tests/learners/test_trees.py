"""The tree learners: conversion of extra trees, LightGBM's random thresholds, and early stopping."""

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.learners.extra_trees import ExtraTreesLearner
from outfold.learners.training_data import TrainingData
from outfold.losses.registry import create_loss
from outfold.parallel.time_budget import TimeBudget


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, row_count))
    columns = {"a": a, "b": np.where(c > 1, np.nan, b.round()), "c": c.round(1), "empty": np.full(row_count, np.nan)}
    return Table(columns, dict.fromkeys(columns, Kind.NUMBER), row_count)


@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_converted_extra_trees_predict_as_scikit_learn_does(class_count):
    table, validation_table = make_table(400, seed=0), make_table(300, seed=1)
    y = table["a"] + table["c"]
    y = np.digitize(y, [0, 1, 2][: class_count - 1]).astype(float) if class_count else y
    views = {"plain": table.get_names()}
    data = TrainingData(create_loss("rmse", class_count), Dataset(table, y, class_count), views, validation_table)
    learner = ExtraTreesLearner(outfold.Learner(features="plain", rounds=5), data)
    learner.fit_stage(0, TimeBudget())
    np.testing.assert_allclose(
        learner.build_model(0).predict_raw(validation_table), learner.predict_validation(0), atol=1e-9
    )


def test_random_thresholds_separate_two_highest_values():
    table = pl.select(x=pl.int_range(400) % 4).with_columns(y=(pl.col("x") == 3) + pl.int_range(400) % 7 / 70)
    recipe = [outfold.Learner(parameters={"extra_trees": True, "learning_rate": 0.5}, features="plain", rounds=40)]
    model = outfold.fit(table, "y", keep="x", recipe=recipe, folds=2).model
    assert np.diff(model.predict(pl.DataFrame({"x": [2, 3]}))["prediction"]) == pytest.approx(1, abs=0.05)


def test_boosting_stops_early_on_separable_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=1000)
    table = pl.DataFrame(1.6 * rng.normal(size=(5, 10))[y] + rng.normal(size=(1000, 10))).with_columns(y=y)
    result = outfold.fit(table, "y", task="multiclass", learner="lightgbm", effort="fast", folds=2)
    assert result.training.members[0].size < 600
    assert result.scores["accuracy"].value > 0.98
