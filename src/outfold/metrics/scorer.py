"""A scikit-learn scorer as a metric."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from math import inf, sqrt
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from outfold.data.table import Array
from outfold.data.target import Label, Target, Task
from outfold.exceptions import OptionError
from outfold.metrics.estimates import MetricEstimate, UndefinedMetricError
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Z_SCORE_95, CustomMetricName, Metric, get_metrics
from outfold.stats.binning import compute_quantile_edges
from outfold.stats.sampling import sample_row_indices

_JACKKNIFE_BLOCK_COUNT, _T_SCORE_95 = 20, 2.093  # Student's t for 19 degrees of freedom
_THRESHOLD_GRID_SIZE, _MAX_SEARCH_ROWS = 12, 50_000


class _PrecomputedRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose input is already its prediction."""

    def predict(self, predictions: Array) -> Array:
        return predictions


class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator that returns stored predictions, with its classes sorted as scikit-learn requires."""

    def __init__(self, labels: Array, predictions: PredictionSet) -> None:
        self.labels, self.predictions, self.classes_ = labels, predictions, np.sort(labels)
        self.has_predicted_labels = False

    def predict(self, _: Array) -> Array:
        self.has_predicted_labels = True
        return self.labels[self.predictions.predicted_classes]

    def predict_proba(self, _: Array) -> Array:
        return self.predictions.y_pred[:, np.argsort(self.labels)]


@dataclass(frozen=True)
class _ScorerAdapter:
    scorer: Any
    labels: tuple[Label, ...]
    sign: int  # -1 if the scorer negates a loss

    def create_estimator(self, predictions: PredictionSet) -> Any:
        return _PrecomputedClassifier(np.array(self.labels), predictions) if self.labels else _PrecomputedRegressor()

    def call_scorer(self, predictions: PredictionSet, estimator: Any = None) -> float:
        """Return the scorer's result, which is higher for better `predictions`."""
        y = np.array(self.labels)[predictions.y_true.astype(np.intp)] if self.labels else predictions.y_true
        weights = {"sample_weight": predictions.weight} if (predictions.weight != 1).any() else {}
        with warnings.catch_warnings(action="ignore"):  # a subset of the rows may lack a class
            try:
                value = self.scorer(estimator or self.create_estimator(predictions), predictions.y_pred, y, **weights)
            except ValueError as error:
                raise UndefinedMetricError(str(error)) from error
        if not np.isfinite(value):
            raise UndefinedMetricError(f"the scorer returned {value}")
        return float(value)

    def compute_estimate(self, predictions: PredictionSet) -> MetricEstimate:
        """Return the value, and a gradient that reproduces the variance of a delete-a-block jackknife.

        A scorer has no analytic gradient, so one row of each block carries that block's whole influence.
        """
        value, weight = self.sign * self.call_scorer(predictions), predictions.weight
        units = np.arange(len(weight)) if predictions.group_codes is None else predictions.group_codes
        blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % _JACKKNIFE_BLOCK_COUNT
        row_indices = np.flatnonzero(weight)
        block_ids, first_indices = np.unique(blocks[row_indices], return_index=True)
        replicates = np.array([self.call_scorer(predictions.take(np.flatnonzero(blocks != b))) for b in block_ids])
        scale = self.sign * sqrt(1 - 1 / len(replicates)) * _T_SCORE_95 / Z_SCORE_95
        gradient, carriers = np.zeros(len(weight)), row_indices[first_indices]
        gradient[carriers] = scale * (replicates.mean() - replicates) / weight[carriers]
        return value, gradient

    def optimize_threshold(self, predictions: PredictionSet) -> Array:
        """Return the binary threshold with the best score, from a coarse grid and then a fine one around its best."""
        predictions = predictions.take(sample_row_indices(len(predictions.y_true), _MAX_SEARCH_ROWS))
        probability = predictions.y_pred[:, 1]

        def score_threshold(threshold: float) -> float:
            try:
                return self.call_scorer(replace(predictions, predicted_classes=(probability > threshold).astype(int)))
            except UndefinedMetricError:
                return -inf

        grid = np.concatenate([[0], compute_quantile_edges(probability, _THRESHOLD_GRID_SIZE), [probability.max()]])
        best_index = int(np.argmax(list(map(score_threshold, grid))))
        neighbors = grid[max(best_index - 1, 0) : best_index + 2]
        fine_grid = np.linspace(neighbors[0], neighbors[-1], _THRESHOLD_GRID_SIZE)
        return np.array([max([grid[best_index], *fine_grid], key=score_threshold)])


def wrap_scorer(scorer: Any, target: Target, y: Array, weight: Array) -> CustomMetricName:
    """Return the name of a metric that calls `scorer`, after a trial call with the target `y` and the row `weight`.

    A loss keeps its own sign and name: the scorer of `neg_mean_absolute_error` is reported as `mean_absolute_error`.
    """
    adapter = _ScorerAdapter(scorer, target.labels, getattr(scorer, "_sign", 1))
    y_pred = np.eye(len(target.labels))[y.astype(np.intp)] if target.labels else y
    perfect = PredictionSet(y, y_pred, weight, y.astype(np.intp) if target.labels else None)
    estimator = adapter.create_estimator(perfect)
    try:
        with np.errstate(all="ignore"):
            adapter.call_scorer(perfect, estimator)
    except Exception as error:  # the scorer is the user's code
        if not isinstance(error, UndefinedMetricError) or error.__cause__:  # a perfect score may be infinite
            raise OptionError(
                f"`metric=` must be a metric's name, or a scorer from sklearn.metrics.make_scorer that supports this "
                f"{target.task} target and any weights. Calling {scorer!r} failed: {error}"
            ) from error
    function = getattr(scorer, "_score_func", scorer)
    text = getattr(function.func if isinstance(function, partial) else function, "__name__", "")
    name = CustomMetricName(f"custom_{text}" if text in get_metrics() else text if text.isidentifier() else "custom")
    optimize = adapter.optimize_threshold if target.task is Task.BINARY and estimator.has_predicted_labels else None
    name.metric = Metric(
        adapter.compute_estimate, (target.task,), adapter.sign > 0, (-inf, inf), optimize_thresholds=optimize
    )
    return name
