"""A saved model's predictions as a `PredictionSet`, and the metric to report for them."""

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.link import predict_class_indices
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import list_reported_metrics
from outfold.model.state import ModelState


def build_prediction_set(model: ModelState, dataset: Dataset, unit_predictions: Array) -> PredictionSet:
    """Return the rows of `dataset` with `unit_predictions`, the result of `model.predict_response`."""
    y_pred = unit_predictions if dataset.exposure is None else unit_predictions * dataset.exposure
    classes = predict_class_indices(y_pred, model.decision_threshold) if dataset.class_count else None
    return PredictionSet(
        dataset.target, y_pred, dataset.weights, classes, dataset.groups, dataset.exposure, model.loss_parameters
    )


def resolve_metric(model: ModelState, predictions: PredictionSet) -> str:
    """Return `model.metric`, or the task's default if it is a scorer's name or is undefined for `predictions`."""
    if model.metric in list_reported_metrics(predictions, model.metric):
        return model.metric
    return "logloss" if model.target.labels else "rmse"
