"""Predictions do not depend on whether numbers were stored as float32."""

import numpy as np
import polars as pl
import pytest

import outfold
from outfold import steps


@pytest.fixture(scope="module")
def rates():
    """Return synthetic rows in which each of 60 rates has its own effect."""
    rng = np.random.default_rng(0)
    indices = rng.integers(60, size=1500)
    values = rng.choice(np.arange(300, 1500), 60, replace=False) / 100
    return pl.DataFrame({"rate": values[indices], "y": (rng.random(1500) < rng.random(60)[indices]).astype(int)})


@pytest.mark.parametrize("dtypes", [(pl.String, pl.Float32), (pl.Float32, pl.Float64)])
def test_saved_model_predicts_equally_in_both_precisions(fit, rates, dtypes, tmp_path):
    training, scoring = (rates.cast({"rate": dtype}) for dtype in dtypes)
    fit(training, recipe=[steps.TargetEncode("rate")]).model.save(tmp_path / "model.outfold")
    model = outfold.load(tmp_path / "model.outfold")
    expected = model.predict(training)["probability_1"]
    assert model.predict(scoring)["probability_1"].equals(expected)
    single_row_predictions = [model.predict_one(row)["probability_1"] for row in scoring.head(50).iter_rows(named=True)]
    assert single_row_predictions == pytest.approx(expected.head(50).to_list(), abs=1e-9)


@pytest.mark.parametrize("step", [steps.TargetEncode("rate"), steps.OneHot("rate"), steps.Bin("rate")])
@pytest.mark.parametrize("dtypes", [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_recipe_transforms_equally_in_both_precisions(rates, step, dtypes):
    training, scoring = (rates.select(pl.col("rate").cast(dtype)) for dtype in dtypes)
    recipe = outfold.Recipe.from_json(outfold.Recipe([step]).fit(training, rates["y"]).to_json())
    assert recipe.transform(scoring).equals(recipe.transform(training))


def test_recipe_rejects_time_zone_mismatch(orders):
    naive = orders.select(pl.col("day").cast(pl.Datetime))
    with pytest.raises(outfold.InputError, match="time zone"):
        outfold.Recipe([steps.DateParts()]).fit(naive).transform(naive.select(pl.all().dt.replace_time_zone("UTC")))
