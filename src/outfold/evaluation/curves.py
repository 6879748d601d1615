"""ROC, precision-recall, lift and calibration curves of a set of predictions, downsampled for plotting."""

from dataclasses import dataclass

import numpy as np

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.metrics.prediction_set import PredictionSet
from outfold.stats.sampling import sample_row_indices

_MAX_CURVE_POINTS = 150
_MAX_SCATTER_POINTS = 600
_HISTOGRAM_BIN_COUNT = 30
_MAX_CALIBRATION_BINS = 10
_MAX_CLASSES = 20


@dataclass(frozen=True)
class CalibrationCurve:
    """Mean predicted and observed values in quantile bins of the prediction, which have equal weight."""

    predicted: list[float]
    observed: list[float]
    margin_of_error: list[float]  # half the 95 % interval


@dataclass(frozen=True)
class NormalizedHistogram:
    """Histograms with common bin edges, each of which sums to 1."""

    edges: list[float]
    fractions: list[list[float]]  # for each series


@dataclass(frozen=True)
class ThresholdCurves:
    """One-vs-rest metrics of a class, at decreasing thresholds."""

    class_index: int
    base_rate: float
    predicted_positive_rate: list[float]
    recall: list[float]
    false_positive_rate: list[float]
    precision: list[float]
    lift: list[float]
    calibration: CalibrationCurve


@dataclass(frozen=True)
class ResidualDiagnostics:
    """Diagnostics of a regression. With an exposure, calibration uses exposure-weighted rates, not totals."""

    predicted: list[float]  # a sample of the rows
    actual: list[float]
    histogram: NormalizedHistogram  # of actual minus predicted
    calibration: CalibrationCurve


@dataclass(frozen=True)
class EvaluationCurves:
    """The curves that apply to a task."""

    threshold_curves: list[ThresholdCurves]
    score_histogram: NormalizedHistogram | None  # binary: negatives and positives; multiclass: incorrect and correct
    residuals: ResidualDiagnostics | None


def compute_curves(predictions: PredictionSet) -> EvaluationCurves:
    """Compute the curves of `predictions`. A multiclass task gets threshold curves for its most frequent classes."""
    y_true, y_pred, weight = predictions.y_true, predictions.y_pred, predictions.weight
    if weight.sum() <= 0:
        return EvaluationCurves([], None, None)
    if predictions.task is Task.REGRESSION:
        return EvaluationCurves([], None, _compute_residual_diagnostics(predictions))
    class_weights = np.bincount(y_true.astype(np.intp), weight, y_pred.shape[1])
    if predictions.task is Task.BINARY:
        class_indices, scores, mask = [1], y_pred[:, 1], y_true == 1
    else:
        class_indices = sorted(np.argsort(-class_weights, kind="stable")[:_MAX_CLASSES].tolist())
        scores, mask = y_pred.max(axis=1), y_pred.argmax(axis=1) == y_true
    threshold_curves = [
        _compute_threshold_curves(predictions, index)
        for index in class_indices
        if 0 < class_weights[index] < class_weights.sum()
    ]
    histogram = _compute_histogram(scores, 0, float(np.quantile(scores, 0.999)), [weight * ~mask, weight * mask])
    return EvaluationCurves(threshold_curves, histogram, None)


def _sort_by_prediction(y_pred: Array, y_true: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Return the three arrays by descending `y_pred`, without the rows whose `weight` is 0."""
    order = np.argsort(-y_pred)
    order = order[weight[order] > 0]
    return y_pred[order], y_true[order], weight[order]


def _select_threshold_indices(scores: Array, *cumulative_sums: Array) -> Array:
    """Return indices at which runs of equal `scores` end, evenly spaced along each of `cumulative_sums`."""
    run_ends = np.append(np.flatnonzero(np.diff(scores)), len(scores) - 1)
    grid = np.linspace(0, 1, _MAX_CURVE_POINTS // len(cumulative_sums))
    positions = [np.searchsorted(sums[run_ends] / sums[-1], grid) for sums in cumulative_sums]
    return run_ends[np.unique(np.minimum(positions, len(run_ends) - 1))]


def _compute_threshold_curves(predictions: PredictionSet, class_index: int) -> ThresholdCurves:
    scores, is_positive, weight = _sort_by_prediction(
        predictions.y_pred[:, class_index], predictions.y_true == class_index, predictions.weight
    )
    predicted_positives, true_positives = weight.cumsum(), (weight * is_positive).cumsum()
    indices = _select_threshold_indices(scores, predicted_positives, true_positives)
    predicted_positives, true_positives = predicted_positives[indices], true_positives[indices]
    false_positives, precision = predicted_positives - true_positives, true_positives / predicted_positives
    base_rate = float(precision[-1])
    return ThresholdCurves(
        class_index,
        base_rate,
        predicted_positive_rate=(predicted_positives / predicted_positives[-1]).round(5).tolist(),
        recall=(true_positives / true_positives[-1]).round(5).tolist(),
        false_positive_rate=(false_positives / false_positives[-1]).round(5).tolist(),
        precision=precision.round(5).tolist(),
        lift=(precision / base_rate).round(5).tolist(),
        calibration=_compute_calibration_curve(scores, is_positive.astype(np.float64), weight),
    )


def _compute_calibration_curve(y_pred: Array, y_true: Array, weight: Array) -> CalibrationCurve:
    """Compute the curve from rows sorted by descending `y_pred`. Equal predictions fall in the same bin."""
    bin_count = int(np.clip(len(y_true) // 20, 2, _MAX_CALIBRATION_BINS))
    starts = np.searchsorted(weight.cumsum(), np.arange(bin_count) / bin_count * weight.sum()).clip(max=len(y_true) - 1)
    starts = np.unique(np.searchsorted(-y_pred, -y_pred[starts]))
    bin_weights = np.add.reduceat(weight, starts)
    predicted, observed = (np.add.reduceat(weight * values, starts) / bin_weights for values in (y_pred, y_true))
    errors = weight * (y_true - np.repeat(observed, np.diff(starts, append=len(y_true))))
    with np.errstate(over="ignore"):
        margin_of_error = 1.96 * np.sqrt(np.add.reduceat(errors**2, starts)) / bin_weights
    return CalibrationCurve(predicted.tolist(), observed.tolist(), margin_of_error.tolist())


def _compute_histogram(values: Array, low: float, high: float, weights: list[Array]) -> NormalizedHistogram:
    """Compute a histogram of `values` for each of `weights`. The outer bins include values beyond `low` and `high`."""
    width = (high / _HISTOGRAM_BIN_COUNT - low / _HISTOGRAM_BIN_COUNT) or 1 / _HISTOGRAM_BIN_COUNT
    bins = ((values - low) / width).clip(0, _HISTOGRAM_BIN_COUNT - 1).astype(np.intp)
    fractions = [(np.bincount(bins, weight, _HISTOGRAM_BIN_COUNT) / (weight.sum() or 1)).tolist() for weight in weights]
    return NormalizedHistogram((low + width * np.arange(_HISTOGRAM_BIN_COUNT + 1)).tolist(), fractions)


def _compute_residual_diagnostics(predictions: PredictionSet) -> ResidualDiagnostics:
    residuals, rates = predictions.y_true - predictions.y_pred, predictions.rates
    sample_indices = sample_row_indices(len(residuals), _MAX_SCATTER_POINTS)
    low, high = np.quantile(residuals, [0.005, 0.995]).tolist()
    y_pred, y_true, weight = _sort_by_prediction(rates.y_pred, rates.y_true, rates.weight)
    return ResidualDiagnostics(
        predictions.y_pred[sample_indices].tolist(),
        predictions.y_true[sample_indices].tolist(),
        _compute_histogram(residuals, low, high, [predictions.weight]),
        _compute_calibration_curve(y_pred, y_true, weight),
    )
