import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import Classifier, Recipe, Regressor, steps
from outfold.exceptions import DataWarning

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "rows are assigned to folds, so repetition differs from weighting",
}


@parametrize_with_checks(
    [estimator_class(effort="fast", folds=2) for estimator_class in (Classifier, Regressor)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_predictors_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=6000), "target": rng.choice(["a", "b", None], 6000)})


def make_rare_target(X):
    return np.random.default_rng(1).random(len(X)) < 1 / (1 + np.exp(4.3 - X["x"]))


def test_classifier_orders_probabilities_by_classes(X):
    y = np.where(make_rare_target(X), "fraud", "ok")
    model = Classifier(effort="fast").fit(X, y)
    assert model.classes_.tolist() == ["fraud", "ok"]
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx((y == "fraud").mean(), abs=0.005)
    assert model.model_.target.positive_label == "fraud"


@pytest.mark.parametrize(
    "step", [steps.Undersample(), steps.Oversample(), steps.Reweight(), steps.ShuffleAugment(repeats=2)], ids=repr
)
def test_classifier_corrects_the_prior_after_resampling(X, step):
    y = make_rare_target(X)
    model = Classifier(Recipe([step]), effort="fast").fit(X[:4000], y[:4000])
    assert model.predict_proba(X[4000:])[:, 1].mean() == pytest.approx(y[:4000].mean(), abs=0.007)
    assert len(model.run_.oof) == 4000


def test_regressor_works_in_a_pipeline_and_a_grid_search(X):
    pipeline = make_pipeline(Recipe([steps.Ordinal()]), Regressor(effort="fast"))
    y = X["x"] + np.random.default_rng(1).normal(0, 0.5, len(X))
    assert GridSearchCV(pipeline, {"regressor__folds": [2, 3]}, cv=2).fit(X[:400], y[:400]).best_score_ > 0.6


def test_regressor_uses_features_that_look_like_a_leak():
    X, y = make_regression(400, 5, n_informative=3, random_state=0)
    with pytest.warns(DataWarning, match="uses every feature"):
        model = Regressor(effort="fast", folds=2).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.98


def test_regressor_uses_a_feature_that_looks_like_an_id_unless_dropped(X):
    X = X[:200].assign(id=np.random.default_rng(0).permutation(200), calc_id=np.arange(200))
    with pytest.warns(DataWarning, match="of 'id' look like row ids"):
        model = Regressor(effort="fast", folds=2, drop=["calc_*"], split="random").fit(X, X["x"] ** 2)
    assert model.model_.schema.input_names == ["x", "target", "id"]


def test_regressor_predicts_the_requested_quantile(X):
    y = X["x"] + np.random.default_rng(1).normal(size=len(X))
    model = Regressor(effort="fast", folds=2, quantile=0.9).fit(X[:3000], y[:3000])
    assert model.model_.metric == "quantile"
    assert (y[3000:] < model.predict(X[3000:])).mean() == pytest.approx(0.9, abs=0.04)


def test_regressor_passes_tweedie_power_to_fit(X):
    y = np.random.default_rng(1).poisson(np.exp(X["x"][:300]))
    models = [Regressor(effort="fast", folds=2, tweedie_power=power).fit(X[:300], y) for power in (1.1, 1.9)]
    assert [model.model_.metric for model in models] == ["tweedie"] * 2
    assert not np.allclose(models[0].predict(X), models[1].predict(X))
