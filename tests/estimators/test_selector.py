import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import InputError, Selector

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 5))
Y = np.where(X[:, 1] + X[:, 3] + 0.2 * RNG.normal(size=200) > 0, "yes", "no")


EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "rows are assigned to folds, so repetition differs from weighting",
}


@parametrize_with_checks([Selector("univariate", k=1)], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_selector_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["probe", "forward", "backward"])
@pytest.mark.parametrize(
    "estimator",
    [
        LGBMClassifier(n_estimators=30, verbose=-1),
        HistGradientBoostingClassifier(max_iter=10),
        make_pipeline(StandardScaler(), LogisticRegression()),
        SVC(),
        GaussianNB(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_selector_accepts_any_estimator(estimator, method):
    assert set(Selector(method, 2, estimator, folds=3).fit(X, Y).selected_) == {"x1", "x3"}


def test_selector_preserves_container_and_matches_columns_by_name():
    frame = pd.DataFrame(X, columns=list("abcde"), index=RNG.permutation(200)).assign(f="text")
    selector = pickle.loads(pickle.dumps(Selector("mrmr", 2).fit(frame, Y)))
    pd.testing.assert_frame_equal(selector.transform(frame[frame.columns[::-1]]), frame[["b", "d"]])
    assert selector.transform(pl.from_pandas(frame)).equals(pl.from_pandas(frame[["b", "d"]]))
    assert selector.get_feature_names_out().tolist() == ["b", "d"]
    with pytest.raises(InputError, match="needs 'd'"):
        selector.transform(frame.drop(columns="d"))


def test_selector_works_in_a_pipeline():
    assert make_pipeline(Selector(), LogisticRegression()).fit(X, Y).score(X, Y) > 0.9


def test_selector_rejects_weights_that_the_estimator_does_not_support():
    with pytest.raises(InputError, match="KNeighborsClassifier takes no row weights"):
        Selector("forward", 2, KNeighborsClassifier()).fit(X, Y, sample_weight=np.arange(200))
