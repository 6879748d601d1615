from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from outfold.metrics.confusion import ConfusionMatrix
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import compute_scores, get_metric, list_reported_metrics


def make_classification(class_count, row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    odds = np.exp(rng.normal(size=(row_count, class_count)).round(1))  # rounding makes ties
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    y = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1).astype(float)
    return PredictionSet(y, probabilities, rng.uniform(0.2, 3, row_count), probabilities.argmax(axis=1))


def make_regression(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    mean = rng.lognormal(size=row_count)
    return PredictionSet(rng.gamma(4, mean / 4), mean, rng.uniform(0.2, 3, row_count))


def add_exposure(rows):
    exposure = np.random.default_rng(2).uniform(0.01, 2, len(rows.y_true))
    return replace(rows, y_true=rows.y_true * exposure, y_pred=rows.y_pred * exposure, exposure=exposure)


def compute_values(rows):
    return {name: score.value for name, score in compute_scores(rows).items()}


def test_ks_matches_scipy():
    rows = replace(make_classification(2), weight=np.ones(300))
    expected = stats.ks_2samp(*(rows.y_pred[rows.y_true == label, 1] for label in (0, 1))).statistic
    assert compute_values(rows)["ks"] == pytest.approx(expected)


def test_binary_metrics_match_scikit_learn():
    rows = make_classification(2)
    y, positive, weights = rows.y_true, rows.y_pred[:, 1], {"sample_weight": rows.weight}
    auc = sk.roc_auc_score(y, positive, **weights)
    false_positive_rate, true_positive_rate, _ = sk.roc_curve(y, positive, **weights)
    assert compute_values(rows) == pytest.approx(
        {
            "ks": np.abs(true_positive_rate - false_positive_rate).max(),
            "logloss": sk.log_loss(y, positive, **weights),
            "auc": auc,
            "gini": 2 * auc - 1,
            "average_precision": sk.average_precision_score(y, positive, **weights),
            "brier": sk.brier_score_loss(y, positive, **weights),
            "accuracy": sk.accuracy_score(y, rows.predicted_classes, **weights),
            "f1": sk.f1_score(y, rows.predicted_classes, **weights),
        }
    )


def test_multiclass_metrics_match_scikit_learn():
    rows = make_classification(4)
    actual, weights = compute_values(rows), {"sample_weight": rows.weight}
    assert actual["logloss"] == pytest.approx(sk.log_loss(rows.y_true, rows.y_pred, **weights))
    assert actual["auc"] == pytest.approx(sk.roc_auc_score(rows.y_true, rows.y_pred, multi_class="ovr", **weights))
    assert actual["brier"] == pytest.approx(sk.brier_score_loss(rows.y_true, rows.y_pred, **weights))
    assert actual["f1"] == pytest.approx(sk.f1_score(rows.y_true, rows.predicted_classes, average="macro", **weights))


def test_regression_metrics_match_scikit_learn():
    rows = make_regression()
    peers = {
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "rmsle": sk.root_mean_squared_log_error,
        "r2": sk.r2_score,
        "poisson": sk.mean_poisson_deviance,
        "gamma": sk.mean_gamma_deviance,
        "tweedie": lambda *arguments, **weights: sk.mean_tweedie_deviance(*arguments, power=1.5, **weights),
    }
    for name, peer in peers.items():
        assert compute_values(rows)[name] == pytest.approx(peer(rows.y_true, rows.y_pred, sample_weight=rows.weight)), (
            name
        )


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_deviance_with_exposure_equals_weighted_deviance_of_rate(name, power):
    rates = make_regression()
    totals = add_exposure(rates)
    weight = rates.weight * totals.exposure
    per_exposure = sk.mean_tweedie_deviance(rates.y_true, rates.y_pred, power=power, sample_weight=weight)
    assert compute_values(totals)[name] == pytest.approx(per_exposure * weight.sum() / rates.weight.sum())


@pytest.mark.parametrize("distinct_rate_count", [1, 3, 300])
def test_gini_with_exposure_equals_gini_of_expanded_rows(distinct_rate_count):
    rng = np.random.default_rng(0)
    rate, exposure = rng.choice(rng.lognormal(size=distinct_rate_count), 300), rng.integers(1, 12, 300)
    y = rng.poisson(rate * exposure).astype(float)
    totals = PredictionSet(y, np.exp(np.log(rate) + np.log(exposure)), np.ones(300), exposure=exposure)
    expanded = PredictionSet(y / exposure, rate, np.ones(300)).take(np.repeat(np.arange(300), exposure))
    assert compute_values(totals)["gini"] == (
        pytest.approx(compute_values(expanded)["gini"]) if distinct_rate_count > 1 else 0
    )


@pytest.mark.parametrize(
    "rows",
    [make_classification(2, 60), make_classification(3, 60), make_regression(60), add_exposure(make_regression(60))],
)
def test_weight_gradient_matches_finite_difference(rows):
    delta = np.random.default_rng(1).normal(size=60) * 1e-6
    perturbed = replace(rows, weight=rows.weight + delta)
    names = list_reported_metrics(rows, "qwk")
    for name in set(names) - {"ks"}:  # the gradient of KS is smoothed
        value, gradient = get_metric(name).compute(rows)
        assert get_metric(name).compute(perturbed)[0] - value == pytest.approx(gradient @ delta, rel=1e-3), name


@pytest.mark.parametrize("name", ["logloss", "auc", "average_precision", "f1"])
def test_intervals_cover_true_value(name):
    expected = get_metric(name).score(make_classification(2, 200_000, seed=999)).value
    scores = [get_metric(name).score(make_classification(2, 500, seed)) for seed in range(200)]
    assert 0.9 <= np.mean([score.low <= expected <= score.high for score in scores]) <= 0.99


def test_duplicate_rows_in_one_group_do_not_narrow_interval():
    rows = make_classification(2)
    copied = rows.take(np.repeat(np.arange(300), 4))
    grouped = PredictionSet(
        copied.y_true, copied.y_pred, copied.weight, copied.predicted_classes, np.repeat(np.arange(300), 4)
    )
    assert get_metric("auc").score(grouped).low == pytest.approx(get_metric("auc").score(rows).low)


def test_auc_of_one_class_is_undefined():
    rows = make_classification(2)
    score = get_metric("auc").score(rows.take(np.flatnonzero(rows.y_true == 0)))
    assert score.value is None
    assert "same target" in score.reason


def test_confusion_matrix_matches_scikit_learn():
    rows = make_classification(3)
    confusion = ConfusionMatrix.from_predictions(rows)
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        rows.y_true, rows.predicted_classes, average=None, sample_weight=rows.weight
    )
    np.testing.assert_allclose(
        confusion.matrix, sk.confusion_matrix(rows.y_true, rows.predicted_classes, sample_weight=rows.weight)
    )
    np.testing.assert_allclose(
        [confusion.compute_class_metrics()[name] for name in ("precision", "recall", "f1")], [precision, recall, f1]
    )
    assert confusion.compute_average_metrics()["macro"]["f1"] == pytest.approx(f1.mean())
