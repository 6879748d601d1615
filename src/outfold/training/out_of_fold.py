"""Out-of-fold predictions, and the comparison of the learners on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.link import predict_class_indices
from outfold.losses.registry import get_parameter_names
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Score, compute_scores, get_metric
from outfold.model.bounds import UNBOUNDED, Bounds, clip_to_bounds, infer_bounds
from outfold.model_selection.threshold import ThresholdPolicy
from outfold.training.config import TrainingContext
from outfold.training.cross_validation import CrossValidationResult
from outfold.training.ensembling import find_best_stage, sum_validation_losses
from outfold.training.tasks import FoldResult

_LEADERBOARD_SCHEMA = (
    dict.fromkeys(("name", "kind"), pl.String())
    | dict.fromkeys(("score", "low", "high", "loss", "weight"), pl.Float64())
    | dict.fromkeys(("size", "rows"), pl.Int64())
)


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """The predictions for every row that some fold validates on."""

    row_indices: Array  # in the dataset
    fold_indices: Array
    unit_predictions: Array  # for one unit of exposure
    row_thresholds: Array  # each selected on the other folds
    threshold: float  # selected on all folds, for the saved model
    ordinal_thresholds: tuple[float, ...]  # for the saved model; empty unless the classes are ordinal
    predictions: PredictionSet
    baseline_predictions: PredictionSet  # of the intercept-only model


@dataclass(frozen=True)
class LearnerResult:
    """A learner, or one point of its grid, on the selection folds."""

    name: str
    kind: str
    weight: float  # in the ensemble; 0 if it was not selected
    loss: float  # the mean validation loss
    score: Score  # on the same rows, in the run's metric
    size: int  # of the best stage: rounds, for a booster
    stage_sizes: list[int]
    validation_losses: list[float]
    training_losses: list[float]


@dataclass(frozen=True)
class Leaderboard:
    """The learners and their ensemble, on the same validation rows."""

    learners: list[LearnerResult]  # by ascending loss
    ensemble_loss: float
    ensemble_score: Score
    row_count: int
    higher_is_better: bool  # of the scores

    def to_frame(self) -> pl.DataFrame:
        """Return a row for the ensemble and for each learner, best score first."""
        ensemble = ("ensemble", "ensemble", self.ensemble_score, self.ensemble_loss, None, None)
        learners = ((r.name, r.kind, r.score, r.loss, r.weight, r.size) for r in self.learners)
        rows = [
            (name, kind, score.value, score.low, score.high, loss, weight, size, self.row_count)
            for name, kind, score, loss, weight, size in (ensemble, *learners)
        ]
        frame = pl.DataFrame(rows, _LEADERBOARD_SCHEMA, orient="row")
        return frame.sort("score", descending=self.higher_is_better, nulls_last=True, maintain_order=True)


def get_target_bounds(dataset: Dataset) -> Bounds:
    """Return the bounds of the target. Those of a total do not apply to a rate, which the log link keeps positive."""
    return UNBOUNDED if dataset.class_count or dataset.exposure is not None else infer_bounds(dataset.target)


def collect_out_of_fold_predictions(
    context: TrainingContext,
    fold_results: Sequence[FoldResult],
    raw_predictions: Sequence[Array],
    threshold_policy: ThresholdPolicy,
) -> OutOfFoldPredictions:
    """Return the `raw_predictions` of `fold_results` on the target's scale, with cross-fitted decision thresholds."""
    dataset, loss = context.dataset, context.config.loss
    row_indices = np.concatenate([result.row_indices for result in fold_results])
    fold_indices = np.repeat(np.arange(len(fold_results)), [len(result.row_indices) for result in fold_results])
    rows, raw = dataset.with_table(dataset.table.select([])).take(row_indices), np.concatenate(raw_predictions)
    y_pred, offset = (
        clip_to_bounds(loss.link.inverse_transform(raw), get_target_bounds(dataset)),
        loss.compute_offset(rows),
    )
    loss_parameters = {} if loss.is_classification else {n: getattr(loss, n) for n in get_parameter_names(type(loss))}

    def select_threshold(mask: Array) -> float | Array:
        return _select_threshold(threshold_policy, rows, y_pred, mask)

    def build_prediction_set(values: Array, threshold: float | Array) -> PredictionSet:
        classes = predict_class_indices(values, threshold) if loss.is_classification else None
        return PredictionSet(rows.target, values, rows.weights, classes, rows.groups, rows.exposure, loss_parameters)

    thresholds = np.array([select_threshold(fold_indices != index) for index in range(len(fold_results))])[fold_indices]
    baseline = loss.link.inverse_transform(loss.fit_intercept_only(dataset) + offset)
    final_threshold = select_threshold(fold_indices >= 0)
    return OutOfFoldPredictions(
        row_indices=row_indices,
        fold_indices=fold_indices,
        unit_predictions=y_pred if rows.exposure is None else y_pred / rows.exposure,
        row_thresholds=thresholds,
        threshold=0.5 if isinstance(final_threshold, np.ndarray) else final_threshold,
        ordinal_thresholds=tuple(final_threshold.tolist()) if isinstance(final_threshold, np.ndarray) else (),
        predictions=build_prediction_set(y_pred, thresholds),
        baseline_predictions=build_prediction_set(baseline, 0.5),
    )


def _select_threshold(policy: ThresholdPolicy, rows: Dataset, y_pred: Array, mask: Array) -> float | Array:
    """Return the decision threshold for the `rows` in `mask`, or one between each pair of ordinal classes."""
    if rows.class_count == 2:
        if not rows.weights[mask].any():
            return policy.resolve_rule(0.5)[0] or 0.5
        return policy.select_threshold(rows.target[mask], y_pred[mask, 1], rows.weights[mask])
    if (optimize := get_metric(policy.metric).optimize_thresholds) is None:
        return 0.5
    if not rows.weights[mask].any():
        return np.arange(rows.class_count - 1) + 0.5
    return optimize(PredictionSet(rows.target[mask], y_pred[mask], rows.weights[mask]))


def predict_candidate(name: str, fold_result: FoldResult, result: CrossValidationResult) -> Array:
    """Return the raw predictions of the candidate `name` for one fold, at the stage that the other folds select."""
    others = [other for other in result.fold_results if other is not fold_result and name in other.learning_curves]
    return fold_result.init_score + fold_result.learning_curves[name].get_raw_predictions(find_best_stage(name, others))


def predict_members(context: TrainingContext, result: CrossValidationResult) -> Iterator[tuple[str, Array]]:
    """Yield the name and the out-of-fold predictions of each member that has a weight, in the order of the folds."""
    config, link, bounds = result.ensemble_config, context.config.loss.link, get_target_bounds(context.dataset)
    for member, weight in zip(config.members, config.ensemble.weights, strict=True):
        if weight:
            raw = np.concatenate([predict_candidate(member.name, fold, result) for fold in result.fold_results])
            yield member.name, clip_to_bounds(link.inverse_transform(raw), bounds)


def build_leaderboard(
    context: TrainingContext, result: CrossValidationResult, threshold_policy: ThresholdPolicy
) -> Leaderboard:
    """Score the candidates and the ensemble on the selection folds, which are the only ones that ran them all."""
    folds, loss, metric = result.selection_results, context.config.loss, threshold_policy.metric
    ensemble_weights = dict(
        zip(result.ensemble_config.stages, result.ensemble_config.ensemble.weights.tolist(), strict=True)
    )
    row_indices = np.concatenate([fold.row_indices for fold in folds])
    y, weights = loss.transform_target(context.dataset)[row_indices], loss.compute_weights(context.dataset)[row_indices]
    total_weight = max(context.dataset.weights[row_indices].sum(), 1e-300)

    def score_predictions(raw: list[Array]) -> tuple[float, Score]:
        predictions = collect_out_of_fold_predictions(context, folds, raw, threshold_policy).predictions
        mean_loss = float(weights @ loss.compute_pointwise_loss(y, np.concatenate(raw)) / total_weight)
        return mean_loss, compute_scores(predictions, [metric])[metric]

    learners = []
    for candidate in result.candidates:
        losses = sum_validation_losses(candidate.name, folds) / total_weight
        longest = max(
            (fold.learning_curves[candidate.name] for fold in folds), key=lambda curve: len(curve.stage_sizes)
        )
        mean_loss, score = score_predictions([predict_candidate(candidate.name, fold, result) for fold in folds])
        learners.append(
            LearnerResult(
                name=candidate.name,
                kind=candidate.config.kind,
                weight=ensemble_weights.get(candidate.name, 0.0),
                loss=mean_loss,
                score=score,
                size=longest.stage_sizes[find_best_stage(candidate.name, folds)],
                stage_sizes=longest.stage_sizes,
                validation_losses=losses.tolist(),
                training_losses=longest.training_losses,
            )
        )
    ensemble = score_predictions([result.raw_predictions[result.fold_results.index(fold)] for fold in folds])
    learners.sort(key=lambda learner: learner.loss)
    return Leaderboard(learners, *ensemble, len(row_indices), get_metric(metric).higher_is_better)
