from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from outfold import InputError, Recipe, steps

CROSS_FITTED = "fit_transform is cross-fitted, so it differs from fit followed by transform"


def get_expected_failures(recipe):
    names = ["check_transformer_general", "check_transformer_data_not_an_array"]
    return dict.fromkeys(names, CROSS_FITTED) if any(step.uses_target for step in recipe.steps) else {}


@estimator_checks.parametrize_with_checks(
    [Recipe(), Recipe([steps.Impute(), steps.RankGauss(), steps.Polynomial()]), Recipe([steps.TargetEncode([0])])],
    expected_failed_checks=get_expected_failures,
)
def test_recipe_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_recipe_passes_scikit_learn_checks_of_names_and_containers(check):
    check("Recipe", Recipe([steps.Standardize(), steps.Polynomial()]))


def test_recipe_exposes_step_parameters_to_grid_search():
    X = np.random.default_rng(0).uniform(size=(300, 1))
    pipeline = make_pipeline(Recipe([steps.Bin(), steps.OneHot([0], sparse=True)]), LogisticRegression())
    search = GridSearchCV(pipeline, {"recipe__bin__bins": [2, 8]}, cv=3).fit(X, (X[:, 0] * 4).astype(int) % 2)
    assert search.best_params_ == {"recipe__bin__bins": 8}


def test_recipe_preserves_passthrough_columns_and_index():
    X = pl.DataFrame({"id": [2**62 + 1, None], "x": [1, 3], "day": [date(2024, 1, 1), None], "flag": [True, None]})
    assert_frame_equal(Recipe([steps.MinMax("x")]).fit_transform(X), X.with_columns(x=pl.Series([0.0, 1.0])))
    X = pd.DataFrame({"x": [1, 3], "c": pd.Categorical(["b", "a"]), "n": pd.array([1, None])}, index=[7, 7])
    pd.testing.assert_frame_equal(Recipe([steps.MinMax("x")]).fit_transform(X), X.assign(x=[0.0, 1.0]))


def test_recipe_aligns_y_by_position():
    X, y = np.array([["a"], ["b"]] * 10), pd.Series([0, 1] * 10, index=np.random.default_rng(0).permutation(20))
    assert_allclose(Recipe([steps.TargetEncode()]).fit_transform(X, y)[:, 0], y)


def test_recipe_matches_columns_by_name():
    recipe = Recipe([steps.MinMax()]).fit(pl.DataFrame({"a": [0, 2], "b": [0, 4]}))
    assert recipe.transform(pl.DataFrame({"extra": [9], "b": [1], "a": ["1"]})).row(0, named=True) == {
        "a": 0.5,
        "b": 0.25,
    }
    with pytest.raises(InputError, match="needs 'b'"):
        recipe.transform(pl.DataFrame({"a": [1]}))
    with pytest.raises(InputError, match="'a' held numbers in training, and now holds 'many'"):
        recipe.transform(pl.DataFrame({"a": ["many"], "b": [1]}))


def test_recipe_round_trips_through_save_and_load(tmp_path):
    X = pl.DataFrame({"c": ["a", "b", "a"]})
    Recipe([steps.Frequency()]).fit(X).save(tmp_path / "fitted.json")
    assert Recipe.load(tmp_path / "fitted.json").transform(X)["c"].to_list() == [2, 1, 2]
    (tmp_path / "recipe.toml").write_text('[[steps]]\nstep = "Ordinal"')
    assert Recipe.load(tmp_path / "recipe.toml").steps == [steps.Ordinal()]
    with pytest.raises(InputError, match="not a saved recipe"):
        Recipe.from_json("{}")
