"""Early stopping of a model that is fitted in stages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Protocol

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.base import BaseLoss
from outfold.parallel.time_budget import TimeBudget

_MAX_UNPRUNED_PREDICTIONS = 50_000  # per stage; with more, stages far below the best one are discarded
_MIN_PRUNED_SIZE = 40  # the first rounds of a booster are too erratic to extrapolate


class StagedModel(Protocol):
    """A model whose complexity grows from stage to stage."""

    stage_sizes: Sequence[int]

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        """Continue the fit to `stage`."""

    def predict_validation(self, stage: int) -> Array:
        """Return the latest stage's raw predictions, less the baseline, with the shape (rows, outputs)."""


@dataclass(eq=False)
class LearningCurve:
    """One learner's results on one fold, by stage."""

    stage_sizes: list[int] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)  # weighted sums
    training_losses: list[float] = field(default_factory=list)  # weighted means
    raw_predictions: dict[int, Array] = field(default_factory=dict)  # for the validation rows, less the baseline
    timed_out: bool = False

    def should_prune(self, max_useful_loss: float) -> bool:
        """Return whether progress is slowing, and its extrapolation to larger sizes stays above `max_useful_loss`."""
        sizes = self.stage_sizes
        if sizes[-1] < max(8 * sizes[0], _MIN_PRUNED_SIZE):
            return False
        quarter, half, latest = np.interp(
            np.log(sizes[-1] / np.array([4, 2, 1])), np.log(sizes), self.validation_losses
        )
        gain, slowdown = half - latest, (quarter - half) - (half - latest)
        if not slowdown > 0:
            return False
        # Gains that shrink geometrically add up to `gain / slowdown` times the latest one.
        return bool(latest - np.clip(gain / slowdown, 2, 5) * gain > max_useful_loss)

    def get_raw_predictions(self, stage: int) -> Array:
        """Return the predictions of `stage`, or of the nearest stage that was kept."""
        return self.raw_predictions[min(max(stage, min(self.raw_predictions)), max(self.raw_predictions))]


class EarlyStopping:
    """Fits models stage by stage until the validation loss stops falling.

    Parameters
    ----------
    loss : BaseLoss
        The loss to monitor.
    baseline : ndarray of shape (outputs,)
        The raw prediction that a model's own predictions are added to.
    validation : Dataset
        The rows that decide when to stop.
    training_sample : Dataset
        Training rows for the training curve. A model predicts `validation` followed by these.
    """

    def __init__(self, loss: BaseLoss, baseline: Array, validation: Dataset, training_sample: Dataset) -> None:
        self._loss, self._validation_row_count = loss, validation.row_count
        self._validation, self._training = (
            (
                loss.transform_target(rows),
                loss.compute_offset(rows) + baseline,
                loss.compute_weights(rows) / (total or 1),
            )
            for rows, total in ((validation, 1), (training_sample, training_sample.weights.sum()))
        )
        y, init_score, weights = self._validation
        baseline_losses = loss.compute_pointwise_loss(y, init_score)
        self._outlier_loss = loss.estimate_outlier_loss(baseline_losses, weights)
        self._baseline_loss = float(weights @ baseline_losses) - self._outlier_loss

    def fit_model(
        self, model: StagedModel, budget: TimeBudget, last_stage: int | None = None, max_useful_loss: float = inf
    ) -> LearningCurve:
        """Fit `model` up to `last_stage` at most. It also stops when it cannot reach `max_useful_loss`."""
        curve, best_stage = LearningCurve(), 0
        for stage, size in enumerate(model.stage_sizes[: None if last_stage is None else last_stage + 1]):
            model.fit_stage(stage, budget)
            raw, training_raw = np.split(model.predict_validation(stage), [self._validation_row_count])
            curve.stage_sizes.append(size)
            curve.validation_losses.append(self._compute_loss(raw, *self._validation))
            curve.training_losses.append(self._compute_loss(training_raw, *self._training))
            curve.raw_predictions[stage] = raw.astype(np.float32) if np.abs(raw).max() < 1e30 else raw
            if self._is_improvement(curve.validation_losses[stage], curve.validation_losses[best_stage]):
                best_stage = stage
            best_size = curve.stage_sizes[best_stage]
            if raw.size > _MAX_UNPRUNED_PREDICTIONS:
                kept = curve.raw_predictions.items()
                curve.raw_predictions = {
                    index: values for index, values in kept if curve.stage_sizes[index] * 3 >= best_size
                }
            if self.should_stop(curve, best_size, max_useful_loss):
                break
            if budget.is_expired:
                curve.timed_out = True
                break
        return curve

    def should_stop(self, curve: LearningCurve, best_size: int, max_useful_loss: float) -> bool:
        """Return whether `curve` is far enough past `best_size`, or is to be pruned."""
        return curve.stage_sizes[-1] > 1.25 * best_size + 12 or curve.should_prune(max_useful_loss)

    def _is_improvement(self, loss: float, best_loss: float) -> bool:
        remaining = max(best_loss - self._outlier_loss, 0)
        if self._loss.is_classification:  # the log loss of separable classes falls for ever, to no purpose
            return loss < best_loss - 1e-4 * self._baseline_loss * sqrt(self._baseline_loss / (remaining or inf))
        return loss < best_loss - (1e-4 * remaining + 1e-6 * self._baseline_loss)

    def _compute_loss(self, raw: Array, y: Array, init_score: Array, weights: Array) -> float:
        return float(weights @ self._loss.compute_pointwise_loss(y, init_score + raw))
