from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE, SequentialFeatureSelector, VarianceThreshold
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from outfold import InputError, Selector, select
from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.feature_selection.config import SELECTION_METHODS
from outfold.model_selection.splitters import build_folds

INFORMATIVE_COLUMNS = {"amount", "kind", "when"}
SUPERVISED_METHODS = [method for method in SELECTION_METHODS if method not in ("variance", "correlation")]


def generate_normal(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, column_count)), rng.normal(size=row_count)


def build_frame(x, y):
    return pl.DataFrame(x, schema=[f"x{index}" for index in range(x.shape[1])]).with_columns(y=y)


def build_selection_folds(y):
    return list(build_folds(Dataset(Table({}, {}, len(y)), y), 5, "selection"))


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("method", SUPERVISED_METHODS)
def test_select_finds_informative_columns_with_every_method(synthetic_frames, method, task):
    result = select(synthetic_frames[task], "y", method=method, k=3, folds=3)
    assert set(result.selected) == INFORMATIVE_COLUMNS
    assert result.ranking[:3] == result.selected
    assert sorted(result.ranking) == sorted(synthetic_frames[task].drop("y").columns)
    assert result.score < 0.7 * result.baseline


@pytest.mark.parametrize("method", ["probe", "univariate", "mrmr", "forward", "backward", "rfe", "permutation"])
def test_select_without_k_stops_at_informative_columns(synthetic_frames, method):
    assert set(select(synthetic_frames["regression"], "y", method=method).selected) == INFORMATIVE_COLUMNS


@pytest.mark.parametrize("task", ["regression", "multiclass"])
@pytest.mark.parametrize("method", ["probe", "forward", "rfe"])
@pytest.mark.parametrize("learner", ["forest", "linear"])
def test_selector_finds_informative_columns_with_forest_and_linear(synthetic_frames, learner, method, task):
    x, y = synthetic_frames[task].drop("y", "town"), synthetic_frames[task]["y"]
    assert set(Selector(method, 3, learner, folds=2).fit(x, y).selected_) == INFORMATIVE_COLUMNS


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("estimator", [LinearRegression(), KNeighborsRegressor()])
def test_sequential_search_matches_scikit_learn(estimator, direction, exact):
    x, noise = generate_normal(200, 7)
    x[:, 1] += x[:, 0]
    y = x @ [0, 2, 0, -1.5, 0.1, 0, 1] + 0.3 * noise
    reference = SequentialFeatureSelector(
        estimator, n_features_to_select=3, direction=direction, cv=build_selection_folds(y)
    )
    selector = Selector(direction, 3, estimator, exact=exact)
    assert selector.fit(x, y).get_support().tolist() == reference.fit(x, y).get_support().tolist()


def test_exhaustive_scores_match_cross_val_score():
    x, noise = generate_normal(150, 4)
    y = x[:, 0] - x[:, 2] + noise
    result = select(
        build_frame(x, y), "y", method="exhaustive", k=2, learner=LinearRegression(), metric="r2", exact=True
    )
    expected = {
        (f"x{a}", f"x{b}"): cross_val_score(LinearRegression(), x[:, [a, b]], y, cv=build_selection_folds(y)).mean()
        for a, b in combinations(range(4), 2)
    }
    assert {tuple(candidate.columns): candidate.validation for candidate in result.path[0].candidates} == pytest.approx(
        expected, abs=1e-5
    )
    assert result.selected == ["x0", "x2"]


def test_rfe_ranking_matches_scikit_learn():
    x, noise = generate_normal(300, 6)
    y = x @ [1, -6, 3, 0.3, -2, 4] + 0.1 * noise
    reference = RFE(LinearRegression(), n_features_to_select=1).fit(x, y)
    assert Selector("rfe", 1, LinearRegression()).fit(x, y).ranking_.tolist() == reference.ranking_.tolist()


def test_forward_reports_every_candidate_from_start_columns(synthetic_frames):
    result = select(synthetic_frames["regression"], "y", method="forward", k=3, start="noise")
    assert [point.move for point in result.path] == ["start", "add", "add"]
    assert result.selected[0] == "noise"
    for previous, point in pairwise(result.path):
        assert {candidate.columns[0] for candidate in point.candidates} == set(result.ranking) - set(previous.columns)
        assert point.candidates[0].columns == point.changed
        assert not point.candidates[0].raced_out
        assert point.candidates[-1].raced_out
        assert all(candidate.train > 0 and candidate.validation > 0 for candidate in point.candidates)


def test_forward_finds_interaction():
    x, noise = generate_normal(1000, 30)
    y = x[:, 3] + 2 * np.sign(x[:, 3] * x[:, 17]) + 0.3 * x[:, 5] + 0.3 * noise
    assert Selector("forward", 2).fit(x, y).selected_ == ["x3", "x17"]


def test_floating_forward_removes_greedy_first_column():
    x, noise = generate_normal(400, 6)
    y = x[:, 0] + x[:, 1] + 0.2 * x[:, 3] + 0.05 * noise
    x[:, 2] = x[:, 0] + x[:, 1] + 0.4 * x[:, 2]
    greedy, floating = (
        Selector("forward", 3, "linear", floating=is_floating).fit(x, y).selected_ for is_floating in (False, True)
    )
    assert "x2" in greedy
    assert set(Selector("floating-forward", 4, "linear").fit(x, y).selected_) >= {"x0", "x1", "x3"}
    assert floating[:1] == ["x2"] or set(floating) == {"x0", "x1", "x3"}


def test_backward_removes_noise_in_batches_and_keeps_one_correlated_column():
    x, noise = generate_normal(500, 40)
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    result = select(build_frame(x, 3 * x[:, 0] + x[:, 9] + 0.3 * noise), "y", method="backward", k=2, folds=3)
    assert set(result.selected) in ({"x0", "x9"}, {"x1", "x9"})
    assert len(result.path) < 25


def test_probe_keeps_weak_effect_among_strong_effects():
    x, noise = generate_normal(20_000, 12)
    y = np.sin(3 * x[:, :6]).sum(axis=1) + 0.12 * x[:, 6] + noise
    assert set(Selector().fit(x, y).selected_) == {f"x{column}" for column in range(7)}


def test_exhaustive_rejects_search_above_cost_limit():
    with pytest.raises(InputError, match=r"75,394,027,566 sets.*floating-forward"):
        Selector("exhaustive", 10).fit(*generate_normal(50, 60))


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.01, 0.2, 1.0]))
def test_variance_matches_scikit_learn(seed, threshold):
    x = generate_normal(30, 6, seed)[0] * [0, 0.1, 0.5, 1, 2, 9] + 0.1
    x[seed % 30, 3] = np.nan
    expected = VarianceThreshold(threshold).fit(x).get_support()
    assert Selector("variance", threshold=threshold).fit(x).get_support().tolist() == expected.tolist()


def test_correlation_keeps_more_relevant_column_of_pair():
    x, noise = generate_normal(2000, 4)
    code = np.digitize(x[:, 3], [-1, 0, 1])
    frame = pl.DataFrame(
        {
            "noisy": np.where(x[:, 2] > 0, np.nan, x[:, 0] + 0.3 * x[:, 1]),
            "exact": x[:, 0],
            "region": np.array(list("nesw"))[code],
            "region code": np.array(list("4132"))[code],
            "other": x[:, 1],
        }
    )
    selected = set(Selector("correlation").fit(frame, x[:, 0] + 0.1 * noise).selected_)
    assert selected in ({"exact", "region", "other"}, {"exact", "region code", "other"})


def test_mrmr_skips_redundant_column_that_univariate_keeps():
    x, noise = generate_normal(1000, 5)
    x[:, 1] = x[:, 0] + 0.05 * x[:, 1]
    y = 2 * x[:, 0] + x[:, 4] + noise
    assert set(Selector("univariate", 2).fit(x, y).selected_) == {"x0", "x1"}
    assert Selector("mrmr", 2).fit(x, y).selected_[1] == "x4"


def test_importance_applies_threshold():
    x, noise = generate_normal(400, 6)
    y = 3 * x[:, 0] + 1.5 * x[:, 1] + x[:, 2] + 0.1 * noise
    forest = RandomForestRegressor(10, random_state=0)
    assert Selector("importance", estimator=forest).fit(x, y).selected_ == ["x0", "x1", "x2"]
    assert Selector("importance", estimator=forest, threshold=0.5).fit(x, y).selected_ == ["x0"]
    result = select(build_frame(x, y), "y", method="importance", threshold="0.1")
    assert result.selected == ["x0", "x1"]
    assert result.importance["x0"] == pytest.approx(9 / 12.25, abs=0.08)
