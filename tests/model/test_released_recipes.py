"""Recipes that the released version wrote must still load and give its results."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outfold

DIRECTORY = Path(__file__).parent / "released_recipes"


@pytest.fixture(scope="module")
def table():
    return pl.read_csv(DIRECTORY / "train.csv")


def test_recipe_load_reproduces_released_transform(table):
    actual = outfold.Recipe.load(DIRECTORY / "recipe.json").transform(table.drop("y").head(20))
    assert_frame_equal(actual, pl.read_parquet(DIRECTORY / "transformed.parquet"), rel_tol=1e-9)


def test_fit_reproduces_predictions_from_released_recipe_toml(table):
    model = outfold.fit(table, "y", recipe=DIRECTORY / "recipe.toml", folds=2, threads=1).model
    actual = model.predict(table.drop("y").head(20))
    assert_frame_equal(actual, pl.read_parquet(DIRECTORY / "predictions.parquet"), rel_tol=1e-6)
