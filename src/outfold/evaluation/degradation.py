"""Compare a model's discrimination, loss and calibration on new rows with those of its validation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import hypot, inf, sqrt
from statistics import NormalDist

import numpy as np

from outfold.data.raw_table import RawTable
from outfold.data.schema import Role, Schema
from outfold.data.table import Array, Table
from outfold.data.target import Target, Task
from outfold.evaluation.training_overlap import sketch_rows
from outfold.findings import Finding
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Metric, Score, compute_scores, get_metric, list_applicable_metrics
from outfold.model.validation_summary import Statistic, ValidationSummary
from outfold.stats.sampling import sample_row_indices
from outfold.stats.value_counts import format_significant_digits

_MAX_SUMMARY_ROWS, _MAX_CLASSES = 200_000, 10
_FALSE_ALARM_RATE = 0.002  # nominal, for all comparisons together; validation understates the variance between fits
# The smallest material changes: absolute for Gini, relative for the others.
_MIN_GINI_DECREASE, _MIN_LOSS_INCREASE, _MIN_BIAS = 0.05, 0.1, 0.1
_ACTION = "Check how the target and the inputs were recorded. If they are correct, fit again on recent rows."


def summarize_validation(predictions: PredictionSet, inputs: Table, groups: Array | None = None) -> ValidationSummary:
    """Summarize the out-of-fold `predictions`, and `inputs`: the training rows' columns that the model reads.

    `groups` has the validation group of each row of `inputs`, so that an entity's equal rows count as one.
    """
    predictions = predictions.take(sample_row_indices(len(predictions.y_true), _MAX_SUMMARY_ROWS))
    losses = [
        name
        for name in list_applicable_metrics(predictions.task, predictions.y_true)
        if not get_metric(name).higher_is_better
    ]
    class_indices = [1 if predictions.task is Task.BINARY else 0]
    if predictions.task is Task.MULTICLASS:
        class_sizes = np.bincount(predictions.y_true.astype(np.intp))
        class_indices = np.argsort(-class_sizes, kind="stable")[:_MAX_CLASSES].tolist()
    scores = _to_statistics(compute_scores(predictions, ["gini", *losses]))
    biases = _to_statistics({index: _score_bias(predictions, index) for index in class_indices})
    return ValidationSummary(len(predictions.y_true), scores, biases, sketch_rows(inputs, groups))


def find_degradation(
    summary: ValidationSummary,
    predictions: PredictionSet,
    scores: Mapping[str, Score],
    metric: str,
    target: Target,
    false_alarm_rate: float = _FALSE_ALARM_RATE,
) -> Iterator[Finding]:
    """Yield one finding if `predictions` and their `scores` are significantly and materially worse than `summary`.

    The loss compared is `metric`, or the task's default if `metric` is not a loss. `target` supplies the names.
    """
    if metric not in summary.scores or get_metric(metric).higher_is_better:
        metric = "logloss" if target.labels else "rmse"
    critical_value = NormalDist().inv_cdf(1 - false_alarm_rate / (2 + 2 * len(summary.biases)))
    comparison = _DegradationTest(summary, predictions, critical_value)
    messages = [*comparison.compare_scores(scores, metric), *comparison.compare_biases(target)]
    if messages:
        message = f"The model performs worse than in validation: {'; '.join(messages)}."
        yield Finding("degradation", (target.name,), message, _ACTION)


def find_absent_weights(schema: Schema, raw_table: RawTable) -> list[Finding]:
    """Return a finding if `raw_table` lacks the weights of `schema`, without which degradation cannot be tested."""
    action = "Rows have equal weight, so the scores are not compared with validation's."
    return [
        Finding("unweighted", (name,), f"The table lacks the weights {name!r}.", action)
        for name in schema.get_names_by_role(Role.WEIGHT)
        if not raw_table.find_column_name(name)
    ]


@dataclass(frozen=True)
class _DegradationTest:
    """Two-sample z-tests of new `predictions` against the validation `summary`."""

    summary: ValidationSummary
    predictions: PredictionSet
    critical_value: float

    def compare_scores(self, scores: Mapping[str, Score], loss: str) -> Iterator[str]:
        """Yield a message if Gini decreased, and one if the metric `loss` increased."""
        statistics = _to_statistics(scores)
        for name in ("gini", loss):
            reference, current = self.summary.scores.get(name), statistics.get(name)
            if reference is None or current is None:
                continue
            change = reference.value - current.value if name == "gini" else current.value - reference.value
            min_change = _MIN_GINI_DECREASE if name == "gini" else _MIN_LOSS_INCREASE * reference.value
            if change > max(min_change, self._compute_margin(reference, current)):
                old_text, new_text = (format_significant_digits(side.value, 3) for side in (reference, current))
                yield f"{name} changed from {old_text} to {new_text}"

    def compare_biases(self, target: Target) -> Iterator[str]:
        """Yield a message for each bias outside the range from 0 to its validation value.

        A bias inside that range is expected: a model of the median, for example, has one.
        """
        predictions = self.predictions
        statistics = _to_statistics({index: _score_bias(predictions, index) for index in self.summary.biases})
        for index, current in statistics.items():
            reference, values = self.summary.biases[index], _get_observed_and_predicted(predictions, index)
            observed, predicted = (predictions.rates.compute_weighted_mean(part)[0] for part in values)
            if target.labels:
                scale = min(predicted, 1 - predicted)
            else:
                deviation = sqrt(predictions.rates.compute_weighted_mean((values[0] - observed) ** 2)[0])
                scale = min(deviation, abs(predicted)) if predictions.y_true.min() >= 0 else deviation
            change = max(current.value - max(reference.value, 0), min(reference.value, 0) - current.value)
            if change <= max(_MIN_BIAS * scale, self._compute_margin(reference, current)):
                continue
            if target.labels:
                yield f"class {target.labels[index]!r} is {observed:.1%} observed against {predicted:.1%} predicted"
            else:
                quantity = "mean" if predictions.exposure is None else "rate"
                observed_text, predicted_text = map(format_significant_digits, (observed, predicted))
                yield f"the {quantity} is {observed_text} observed against {predicted_text} predicted"

    def _compute_margin(self, reference: Statistic, current: Statistic) -> float:
        # A small table without its rare large errors underestimates its standard error, so validation sets a minimum.
        expected_error = reference.standard_error * sqrt(self.summary.row_count / len(self.predictions.y_true))
        return self.critical_value * hypot(reference.standard_error, max(current.standard_error, expected_error))


def _get_observed_and_predicted(predictions: PredictionSet, index: int) -> tuple[Array, Array]:
    if predictions.task is Task.REGRESSION:
        return predictions.rates.y_true, predictions.rates.y_pred
    return (predictions.y_true == index).astype(float), predictions.y_pred[:, index]


def _score_bias(predictions: PredictionSet, index: int) -> Score:
    """Score the mean of observed minus predicted for the class `index`, or per unit of exposure for regression."""
    residuals = np.subtract(*_get_observed_and_predicted(predictions, index))
    bias = Metric(lambda rates: rates.compute_weighted_mean(residuals), tuple(Task), bounds=(-inf, inf))
    with np.errstate(over="ignore", invalid="ignore"):
        return bias.score(predictions.rates)


def _to_statistics[Key](scores: Mapping[Key, Score]) -> dict[Key, Statistic]:
    """Convert the defined `scores`. The wider side of an interval is used, since a metric's bound may clip one."""
    return {
        key: Statistic(score.value, max(score.high - score.value, score.value - score.low) / 1.96)
        for key, score in scores.items()
        if score.value is not None and score.low is not None and score.high is not None
    }
