"""Every metric, with a 95 % confidence interval.

A metric returns its value and its gradient with respect to the row weights. The variance follows from these by the
infinitesimal jackknife, which for AUC is DeLong's method. The rows of a group count as one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import inf, isfinite, sqrt

import numpy as np

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.losses.base import BaseLoss
from outfold.losses.registry import get_loss_classes, get_parameter_names
from outfold.metrics.estimates import MetricEstimate, UndefinedMetricError, compute_square_root
from outfold.metrics.formulas import (
    compute_auc,
    compute_average_precision,
    compute_brier,
    compute_f1,
    compute_ks,
    compute_mean_loss,
    compute_quadratic_kappa,
    compute_r2,
    compute_rmsle,
    get_true_class_probabilities,
)
from outfold.metrics.kappa import optimize_kappa_thresholds
from outfold.metrics.prediction_set import PredictionSet

Z_SCORE_95 = 1.96


@dataclass(frozen=True)
class Score:
    """A metric's `value` with its 95 % interval from `low` to `high`, or None with the `reason`."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str = ""

    @classmethod
    def from_standard_error(
        cls, value: float, standard_error: float, bounds: tuple[float, float] = (-inf, inf)
    ) -> Score:
        """Return `value` with its normal interval, clipped to `bounds`."""
        margin = Z_SCORE_95 * standard_error
        if not isfinite(value + margin):
            return cls(None, reason="the values are too large")
        low, value, high = (float(min(max(x, bounds[0]), bounds[1])) for x in (value - margin, value, value + margin))
        return cls(value, low, high)

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        return {"value": self.value, "low": self.low, "high": self.high} | (
            {"reason": self.reason} if self.reason else {}
        )

    def __getitem__(self, key: str) -> object:
        return self.to_dict()[key]


def compute_standard_error(influence: Array, group_codes: Array | None) -> float:
    """Return the standard error of a statistic from each row's `influence`, clustered by any `group_codes`."""
    if group_codes is not None:
        influence = np.bincount(group_codes, influence)
    return sqrt(influence @ influence * len(influence) / max(len(influence) - 1, 1))


@dataclass(frozen=True)
class Metric:
    """A metric, and the tasks and targets that it is defined for."""

    compute: Callable[[PredictionSet], MetricEstimate]
    tasks: tuple[Task, ...]
    higher_is_better: bool = False
    bounds: tuple[float, float] = (0, inf)
    min_target: float = -inf
    required_parameters: tuple[str, ...] = ()
    is_reported_by_default: bool = True  # otherwise only for a model that was fitted for it
    # Returns the best thresholds on the expected class index, one fewer than there are classes.
    optimize_thresholds: Callable[[PredictionSet], Array] | None = None

    def estimate(self, predictions: PredictionSet) -> MetricEstimate:
        """Return the value for `predictions` and each row's influence on it, or raise UndefinedMetricError."""
        if predictions.weight.sum() <= 0:
            raise UndefinedMetricError("no row has any weight")
        value, gradient = self.compute(predictions)
        return value, gradient * predictions.weight

    def score(self, predictions: PredictionSet) -> Score:
        """Return the score of `predictions`."""
        try:
            value, influence = self.estimate(predictions)
        except UndefinedMetricError as reason:
            return Score(None, reason=str(reason))
        return Score.from_standard_error(value, compute_standard_error(influence, predictions.group_codes), self.bounds)


class CustomMetricName(str):
    """The name of a user's metric. It carries the `metric`, so that no global registry is needed.

    A model stores only the plain string.
    """

    metric: Metric


_CLASSIFICATION_TASKS, _REGRESSION_TASKS = (Task.BINARY, Task.MULTICLASS), (Task.REGRESSION,)
METRICS = {
    "logloss": Metric(
        lambda predictions: predictions.compute_weighted_mean(
            -np.log(np.maximum(get_true_class_probabilities(predictions), 1e-15))
        ),
        _CLASSIFICATION_TASKS,
    ),
    "auc": Metric(compute_auc, _CLASSIFICATION_TASKS, True, (0, 1)),
    "gini": Metric(lambda predictions: predictions.gini, tuple(Task), True, (-1, 1)),
    "ks": Metric(compute_ks, (Task.BINARY,), True, (0, 1)),
    "average_precision": Metric(compute_average_precision, _CLASSIFICATION_TASKS, True, (0, 1)),
    "brier": Metric(compute_brier, _CLASSIFICATION_TASKS),
    "accuracy": Metric(
        lambda predictions: predictions.compute_weighted_mean(
            np.asarray(predictions.predicted_classes == predictions.y_true, float)
        ),
        _CLASSIFICATION_TASKS,
        True,
        (0, 1),
    ),
    "f1": Metric(compute_f1, _CLASSIFICATION_TASKS, True, (0, 1)),
    "qwk": Metric(
        compute_quadratic_kappa,
        _CLASSIFICATION_TASKS,
        True,
        (-1, 1),
        is_reported_by_default=False,
        optimize_thresholds=lambda rows: optimize_kappa_thresholds(rows.y_true, rows.y_pred, rows.weight),
    ),
    "rmse": Metric(
        lambda predictions: compute_square_root(
            predictions.compute_weighted_mean((predictions.y_pred - predictions.y_true) ** 2)
        ),
        _REGRESSION_TASKS,
    ),
    "mae": Metric(
        lambda predictions: predictions.compute_weighted_mean(np.abs(predictions.y_pred - predictions.y_true)),
        _REGRESSION_TASKS,
    ),
    "rmsle": Metric(compute_rmsle, _REGRESSION_TASKS, min_target=0),
    "r2": Metric(compute_r2, _REGRESSION_TASKS, True, (-inf, 1)),
}


def get_metrics() -> dict[str, Metric]:
    """Return every metric by name. A loss that has no entry in `METRICS` defines the metric of its mean."""
    return METRICS | {
        name: _build_loss_metric(loss) for name, loss in get_loss_classes().items() if name not in METRICS
    }


def _build_loss_metric(loss_class: type[BaseLoss]) -> Metric:
    required = tuple(get_parameter_names(loss_class, required_only=True))
    compute = partial(compute_mean_loss, loss_class.name)
    return Metric(compute, _REGRESSION_TASKS, min_target=loss_class.min_target, required_parameters=required)


def get_metric(name: str) -> Metric:
    """Return the metric `name`."""
    if isinstance(name, CustomMetricName):
        return name.metric
    if metric := METRICS.get(name) or get_metrics().get(name):
        return metric
    raise build_unknown_name_error("metric", name, get_metrics())


def list_applicable_metrics(
    task: Task, y: Array, loss_parameters: Iterable[str] = (), model_metric: str | None = None
) -> list[str]:
    """Return the metrics to report for `task` and the target `y`, given the names of `loss_parameters`.

    They include `model_metric` if it is defined for these rows. A saved model's scorer is not.
    """
    minimum, provided = y.min(), set(loss_parameters)
    custom = {model_metric: model_metric.metric} if isinstance(model_metric, CustomMetricName) else {}
    return [
        name
        for name, metric in (*custom.items(), *get_metrics().items())
        if (metric.is_reported_by_default or name == model_metric)
        and task in metric.tasks
        and minimum >= metric.min_target
        and provided.issuperset(metric.required_parameters)
    ]


def list_reported_metrics(predictions: PredictionSet, model_metric: str | None = None) -> list[str]:
    """Return `list_applicable_metrics` for the task, the target and the loss parameters of `predictions`."""
    return list_applicable_metrics(predictions.task, predictions.y_true, predictions.loss_parameters, model_metric)


def require_applicable_metric(name: str, task: Task, y: Array, loss_parameters: Iterable[str] = ()) -> None:
    """Raise OptionError unless the metric `name` is defined for `task`, the target `y` and the `loss_parameters`."""
    metric = get_metric(name)
    if task not in metric.tasks:
        choices = ", ".join(list_applicable_metrics(task, y))
        raise OptionError(f"The metric {name} does not suit a {task} task. Choose from {choices}.")
    if y.min() < metric.min_target:
        raise OptionError(f"The metric {name} does not suit a target as low as {y.min():g}. Choose another `metric=`.")
    for parameter in set(metric.required_parameters).difference(loss_parameters):
        raise OptionError(f"The metric {name} needs `{parameter}=`.")


def compute_scores(predictions: PredictionSet, names: Iterable[str] | None = None) -> dict[str, Score]:
    """Return the scores of `predictions` by the metrics `names`, or by all that apply."""
    names = names or list_reported_metrics(predictions)
    with np.errstate(over="ignore", invalid="ignore"):
        return {str(name): get_metric(name).score(predictions) for name in names}
