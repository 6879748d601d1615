"""The formula of each metric, as an estimate whose gradient gives its interval."""

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.data.target import Task
from outfold.losses.link import Link
from outfold.losses.registry import create_loss
from outfold.metrics.estimates import (
    MetricEstimate,
    UndefinedMetricError,
    average_estimates,
    compute_square_root,
    divide_estimates,
)
from outfold.metrics.prediction_set import PredictionSet

_KS_NOISE_SCALE = 0.5  # in simulations, intervals of a paired difference then cover 95 to 96 %


def compute_auc(predictions: PredictionSet) -> MetricEstimate:
    """Return the area under the ROC curve."""
    gini, gradient = predictions.gini
    return (1 + gini) / 2, gradient / 2


def compute_ks(predictions: PredictionSet) -> MetricEstimate:
    """Return the Kolmogorov-Smirnov distance between the score distributions of the two classes.

    The gradient is averaged over the cut-offs whose distance is within sampling noise of the maximum. That of the best
    cut-off alone overstates the variance, most of all for the difference between two similar models.
    """
    ((y, rank),) = predictions.rankings
    weight = predictions.weight
    positive_cdf, negative_cdf = (np.bincount(rank, weight * mask).cumsum() for mask in (y, 1 - y))
    positives, negatives = positive_cdf[-1], negative_cdf[-1]
    if min(positives, negatives) <= 0:
        raise UndefinedMetricError("only one class counts")
    distances = negative_cdf / negatives - positive_cdf / positives
    distances *= (sign := np.sign(distances[np.abs(distances).argmax()]))
    coefficients = (1 - y) / negatives - y / positives
    noise = _KS_NOISE_SCALE * np.linalg.norm(weight * coefficients) ** (4 / 3)  # of order n^(-2/3), as for any argmax
    is_near_maximum = distances >= distances.max() - noise
    is_below = (is_near_maximum[::-1].cumsum()[::-1] / is_near_maximum.sum())[rank]
    class_means = [(weight * mask) @ is_below / total for mask, total in ((1 - y, negatives), (y, positives))]
    return abs(float(distances.max())), sign * coefficients * (is_below - np.where(y, *class_means[::-1]))


def compute_average_precision(predictions: PredictionSet) -> MetricEstimate:
    """Return the average precision, averaged over the classes."""

    def score_class(y: Array, rank: Array) -> MetricEstimate:
        positives = np.bincount(rank, predictions.weight * y)
        predicted_totals = np.maximum(np.bincount(rank, predictions.weight)[::-1].cumsum()[::-1], 1e-300)
        precision = positives[::-1].cumsum()[::-1] / predicted_totals
        # A row changes the precision at its own threshold and at every lower one.
        gradient = (
            y * (precision + (positives / predicted_totals).cumsum())[rank]
            - (positives * precision / predicted_totals).cumsum()[rank]
        )
        return divide_estimates(
            (float(positives @ precision), gradient), (float(positives.sum()), y), "there is no positive row"
        )

    return average_estimates(score_class(*ranking) for ranking in predictions.rankings)


def compute_f1(predictions: PredictionSet) -> MetricEstimate:
    """Return the F1 score, averaged over the classes."""

    def score_class(label: int) -> MetricEstimate:
        actual, predicted = (predictions.y_true == label).astype(float), predictions.predicted_classes == label
        return divide_estimates(
            predictions.compute_weighted_mean(2 * actual * predicted),
            predictions.compute_weighted_mean(actual + predicted),
            "there is no positive row",
        )

    assert predictions.predicted_classes is not None
    return average_estimates(
        map(
            score_class,
            [1] if predictions.task is Task.BINARY else np.union1d(predictions.y_true, predictions.predicted_classes),
        )
    )


def compute_quadratic_kappa(predictions: PredictionSet) -> MetricEstimate:
    """Return the quadratic weighted kappa of the predicted classes."""
    assert predictions.predicted_classes is not None
    actual, predicted, mean = predictions.y_true, predictions.predicted_classes, predictions.compute_weighted_mean
    (actual_mean, actual_gradient), (predicted_mean, predicted_gradient) = mean(actual), mean(predicted)
    squares, squares_gradient = mean(actual**2 + predicted**2)
    chance_disagreement = (
        squares - 2 * actual_mean * predicted_mean,
        squares_gradient - 2 * (actual_mean * predicted_gradient + predicted_mean * actual_gradient),
    )
    ratio, gradient = divide_estimates(mean((actual - predicted) ** 2), chance_disagreement, "there is only one class")
    return 1 - ratio, -gradient


def get_true_class_probabilities(predictions: PredictionSet) -> Array:
    """Return each row's predicted probability of its true class."""
    return predictions.y_pred[np.arange(len(predictions.y_true)), predictions.y_true.astype(np.intp)]


def compute_brier(predictions: PredictionSet) -> MetricEstimate:
    """Return the Brier score."""
    if predictions.task is Task.BINARY:
        return predictions.compute_weighted_mean((predictions.y_pred[:, 1] - predictions.y_true) ** 2)
    return predictions.compute_weighted_mean(
        (predictions.y_pred**2).sum(axis=1) - 2 * get_true_class_probabilities(predictions) + 1
    )


def compute_r2(predictions: PredictionSet) -> MetricEstimate:
    """Return the coefficient of determination."""
    variance = predictions.compute_weighted_mean(
        (predictions.y_true - predictions.compute_weighted_mean(predictions.y_true)[0]) ** 2
    )
    unexplained, gradient = divide_estimates(
        predictions.compute_weighted_mean((predictions.y_pred - predictions.y_true) ** 2),
        variance,
        "all rows have the same target",
    )
    return 1 - unexplained, -gradient


def compute_rmsle(predictions: PredictionSet) -> MetricEstimate:
    """Return the root mean squared error of log(1 + y)."""
    return compute_square_root(
        predictions.compute_weighted_mean(
            (np.log1p(np.maximum(predictions.y_pred, 0)) - np.log1p(predictions.y_true)) ** 2
        )
    )


def compute_mean_loss(name: str, predictions: PredictionSet) -> MetricEstimate:
    """Return the weighted mean of the loss `name`."""
    loss = create_loss(name, parameters=predictions.loss_parameters)
    if loss.link is Link.LOG and predictions.y_pred.min() <= 0:
        raise UndefinedMetricError("some predictions are not positive")
    y = loss.transform_target(Dataset(Table({}, {}, len(predictions.y_true)), predictions.y_true))
    losses = loss.compute_pointwise_loss(y, loss.link.transform(predictions.y_pred)[:, None])
    exposure = predictions.exposure
    return predictions.compute_weighted_mean(losses if exposure is None else losses * loss.weigh_exposure(exposure))
