"""Tree parsing, prediction and SHAP values, with LightGBM as the reference."""

import sys

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outfold.model.lightgbm_text import format_trees, parse_trees
from outfold.model.tree_ensemble import TreeEnsemble, compute_float64_thresholds, round_down_to_float32
from outfold.model.tree_predictor import JitThreshold, TreePredictor
from outfold.model.tree_shap import TreeExplainer
from outfold.parallel.threads import limit_threads


@pytest.fixture(scope="module")
def matrix():
    """More than two kernel blocks, with ties and NaN. The first column has NaN only outside the training rows."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4500, 6)).round(2).astype(np.float32)
    matrix[:, 1:][rng.random((4500, 5)) < 0.1] = np.nan
    matrix[4000::7, 0] = np.nan
    return matrix


@pytest.fixture(scope="module", params=[(2, 1), (33, 1), (300, 1), (7, 3)], ids=str)
def booster(request, matrix):
    leaf_count, output_count = request.param
    signal = np.nansum(matrix[:2000] ** 2, axis=1) + 3 * np.isnan(matrix[:2000, 1])
    task = {"objective": "multiclass", "num_class": output_count} if output_count > 1 else {}
    parameters = {"num_leaves": leaf_count, "min_data_in_leaf": 2, "num_threads": 1, "verbosity": -1, **task}
    y = np.digitize(signal, [4, 7]) if task else signal
    return lightgbm.train(parameters, lightgbm.Dataset(matrix[:2000], y), 12)


@pytest.fixture
def trees(booster):
    return parse_trees(booster.model_to_string())


@pytest.fixture(params=["numpy", "kernel"])
def backend(request, monkeypatch):
    monkeypatch.setattr(JitThreshold, "should_use_kernel", lambda self, work: request.param == "kernel")


def predict_with_lightgbm(booster, matrix):
    return booster.predict(matrix, raw_score=True, num_threads=1).reshape(len(matrix), -1)


def build_single_leaf_tree(value):
    return parse_trees(f"\nnum_tree_per_iteration=1\nnum_leaves=1\nleaf_value={value}\nleaf_count=9\n")


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("thread_count", [1, 2])
def test_tree_predictor_is_bit_identical_to_lightgbm(booster, trees, matrix, thread_count):
    with limit_threads(thread_count):
        assert np.array_equal(TreePredictor(trees)(matrix), predict_with_lightgbm(booster, matrix))


@pytest.mark.parametrize("use_kernel", [True, False])
def test_predict_row_matches_batch_prediction(booster, trees, matrix, use_kernel):
    predictor = TreePredictor(trees, use_kernel=use_kernel)
    actual = np.vstack([predictor.predict_row(row) for row in matrix[-60:]])
    assert np.array_equal(actual, predict_with_lightgbm(booster, matrix[-60:]))


def test_tree_predictor_use_kernel_applies_to_small_inputs(booster, trees, matrix, monkeypatch):
    monkeypatch.delattr(TreePredictor, "_predict_with_numpy")
    assert np.array_equal(TreePredictor(trees, use_kernel=True)(matrix[:3]), predict_with_lightgbm(booster, matrix[:3]))


def test_tree_predictor_rejects_too_few_columns(trees, matrix):
    with pytest.raises(ValueError, match="columns"):
        TreePredictor(trees)(matrix[:, :1])


def test_jit_threshold_counts_work_per_instance():
    first, second = JitThreshold("example_kernel", 10), JitThreshold("example_kernel", 10)
    assert [first.should_use_kernel(6), second.should_use_kernel(6), first.should_use_kernel(6)] == [False, False, True]


def test_jit_threshold_selects_imported_kernel(monkeypatch):
    monkeypatch.setitem(sys.modules, "example_kernel", sys)
    assert JitThreshold("example_kernel", 10).should_use_kernel(1)


def test_format_trees_is_readable_by_lightgbm(booster, trees, matrix):
    reloaded = lightgbm.Booster(model_str=format_trees(trees, matrix.shape[1]))
    assert np.array_equal(predict_with_lightgbm(reloaded, matrix), predict_with_lightgbm(booster, matrix))


@pytest.mark.usefixtures("backend")
def test_tree_explainer_matches_lightgbm(booster, trees, matrix):
    rows, explainer = matrix[-140:], TreeExplainer(trees)
    expected = booster.predict(rows, pred_contrib=True, num_threads=1).reshape(len(rows), trees.output_count, -1)
    output_weights = np.random.default_rng(0).normal(size=(len(rows), trees.output_count))
    assert explainer.expected_value == pytest.approx(expected[0, :, -1], abs=1e-10)
    assert explainer.compute_contributions(rows, output_weights) == pytest.approx(
        np.einsum("ro,rof->rf", output_weights, expected[:, :, :-1]), abs=1e-10
    )


def test_tree_explainer_backends_are_bit_identical(trees, matrix, monkeypatch):
    output_weights, results = np.random.default_rng(0).normal(size=(10, trees.output_count)), []
    for use_kernel in (False, True):
        monkeypatch.setattr(JitThreshold, "should_use_kernel", lambda self, work, result=use_kernel: result)
        results.append(TreeExplainer(trees).compute_contributions(matrix[-10:], output_weights))
    assert np.array_equal(*results)


@pytest.mark.usefixtures("backend")
def test_tree_ensemble_single_leaf_trees_add_a_constant(matrix):
    booster = lightgbm.train({"num_threads": 1, "verbosity": -1}, lightgbm.Dataset(matrix, matrix[:, 2] > 0), 2)
    fitted, rows = parse_trees(booster.model_to_string()), matrix[:60]
    trees = TreeEnsemble.concatenate([build_single_leaf_tree(1.5), fitted, build_single_leaf_tree(2.0), fitted])
    raw, fitted_raw = TreePredictor(trees)(rows), TreePredictor(fitted)(rows)
    assert raw == pytest.approx(2 * fitted_raw + 3.5)
    assert TreePredictor(build_single_leaf_tree(1.5))(rows[:, :0]).tolist() == [[1.5]] * 60
    assert TreePredictor(parse_trees("\nnum_tree_per_iteration=2\n"))(rows).tolist() == [[0, 0]] * 60
    explainer = TreeExplainer(trees)
    contributions = explainer.compute_contributions(rows, np.ones((60, 1)))
    assert contributions.sum(axis=1) + explainer.expected_value == pytest.approx(raw[:, 0])
    split_trees, constant = trees.extract_output(0)
    assert (constant, len(split_trees.roots)) == (3.5, 4)
    assert TreePredictor(split_trees)(rows) == pytest.approx(2 * fitted_raw)


@given(st.floats(-1e30, 1e30), st.integers(-2, 2))
def test_compute_float64_thresholds_preserves_float32_comparison(threshold, ulp_count):
    rounded = round_down_to_float32(np.array([threshold]))
    (bound,), (is_inclusive,) = compute_float64_thresholds(rounded)
    x = bound + ulp_count * np.spacing(bound)
    goes_left = x <= bound if is_inclusive else x < bound
    assert goes_left == (np.float32(x) <= rounded[0]) == (float(np.float32(x)) <= threshold)
