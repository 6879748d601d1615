"""The task that an executor runs: one fit of one subset of columns on one fold."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.feature_selection.base import (
    ArraysByColumn,
    ConstantSelectionModel,
    DesignMatrix,
    SelectionLearner,
    SelectionModel,
    encode_target,
)
from outfold.feature_selection.encoding import EncodedTable
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link, predict_class_indices
from outfold.metrics.estimates import UndefinedMetricError
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Metric, get_metric
from outfold.model_selection.splitters import Folds
from outfold.stats.sampling import sample_rows

type ColumnIndices = tuple[int, ...]
type ResultDetail = Literal[  # what a result holds in addition to its scores
    "score",
    "predictions",
    "model_importance",  # as the model reports it
    "additive_importance",  # each column's part of the variation that the model explains on the validation rows
    "ablation_importance",  # the rise in validation loss without each column's contribution
    "ablation_scores",  # that, and the scores without each column's contribution
    "permutation_importance",  # the rise in validation loss when each column is permuted
]

_BUCKET_COUNT = 100  # per fold; a standard error needs only these sums of the rows
_TRAINING_SCORE_ROWS = 2000  # or the number of validation rows, if that is larger
_PERMUTATION_COUNT = 3


@dataclass(frozen=True, eq=False)
class RowSubset:
    """Rows of the evaluation dataset, assigned to buckets."""

    row_indices: Array
    dataset: Dataset

    @cached_property
    def bucket_indices(self) -> Array:
        """The bucket of each row. The rows of a group share one, so they count as one observation."""
        groups = self.dataset.groups
        units = np.arange(self.dataset.row_count) if groups is None else np.unique(groups, return_inverse=True)[1]
        return units % _BUCKET_COUNT

    def sum_by_bucket(self, values: Array) -> Array:
        """Return a value for each bucket, such that their mean is the weighted sum of `values`."""
        sums = np.bincount(self.bucket_indices, self.dataset.weights * values)
        return sums * len(sums)


@dataclass(frozen=True, eq=False)
class FoldSplit:
    """The rows of one fold."""

    training: RowSubset
    validation: RowSubset
    training_sample: RowSubset  # for the training score


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """The data that all tasks of a selection share."""

    features: EncodedTable
    dataset: Dataset  # without its columns
    folds: Folds
    loss: BaseLoss
    metric: str
    learner: SelectionLearner
    records_path: bool  # only the path needs training scores

    @cached_property
    def splits(self) -> list[FoldSplit]:
        """The folds in reverse order, because the last time-ordered fold has the most training rows."""
        splits = []
        for training, validation in reversed(list(self.folds)):
            index_sets = training, validation, sample_rows(training, max(_TRAINING_SCORE_ROWS, len(validation)))
            splits.append(FoldSplit(*(RowSubset(indices, self.dataset.take(indices)) for indices in index_sets)))
        return splits

    def build_design_matrix(
        self, columns: ColumnIndices, rows: RowSubset, shadow_rng: np.random.Generator | None = None
    ) -> DesignMatrix:
        """Return the features of `columns` on `rows`. With `shadow_rng`, a permuted copy of each column follows."""
        index_sets = [rows.row_indices, *([shadow_rng.permutation(rows.row_indices)] if shadow_rng else [])]
        return DesignMatrix(
            self.features.to_matrix(columns, *index_sets),
            rows.dataset,
            self.features.get_source_indices(columns * len(index_sets)),
            self.features.get_categorical_mask(columns * len(index_sets)),
        )

    def fit_model(self, training: DesignMatrix, validation: DesignMatrix | None, tree_count: int) -> SelectionModel:
        """Fit the learner, or a constant if `training` has no features or a constant target."""
        y = training.dataset.target[training.dataset.weights > 0]
        if training.x.shape[1] and len(y) and y.min() < y.max():
            return self.learner.fit(training, validation, tree_count)
        baseline = self.loss.fit_intercept_only(training.dataset if len(y) else self.dataset)
        return ConstantSelectionModel(self.loss, baseline)

    def score_predictions(self, rows: RowSubset, predictions: Array) -> tuple[float, Array]:
        """Return the metric (NaN if it is undefined), and bucket losses whose mean is the metric or its negative."""
        try:
            if not rows.dataset.weights.any():
                raise UndefinedMetricError
            value, influence = self._metric.compute(self._build_prediction_set(rows.dataset, predictions))
        except UndefinedMetricError:
            return np.nan, rows.sum_by_bucket(np.zeros(rows.dataset.row_count))
        return value, (value + rows.sum_by_bucket(influence)) * (-1 if self._metric.higher_is_better else 1)

    @cached_property
    def _metric(self) -> Metric:
        return get_metric(self.metric)

    def _build_prediction_set(self, dataset: Dataset, predictions: Array) -> PredictionSet:
        y, weights = dataset.target, dataset.weights
        if dataset.class_count:
            clipped = np.clip(predictions, 1e-9, 1 - 1e-9)
            probabilities = np.hstack([1 - clipped, clipped]) if dataset.class_count == 2 else clipped
            return PredictionSet(y, probabilities, weights, predict_class_indices(probabilities, 0.5))
        if self.loss.link is Link.LOG:  # a forest can predict 0, at which a deviance is infinite
            means = np.maximum(predictions[:, 0], 1e-3 * y.mean() + 1e-300)
            return PredictionSet(y, means, weights, exposure=dataset.exposure)
        return PredictionSet(y, self.loss.link.inverse_transform(predictions), weights)


@dataclass(frozen=True)
class SubsetTask:
    """One fit. A screening fit does not use the validation rows."""

    columns: ColumnIndices
    fold_index: int
    tree_count: int
    detail: ResultDetail = "score"
    is_screening: bool = False


@dataclass(frozen=True, eq=False)
class SubsetFoldResult:
    """The result of a `SubsetTask`."""

    validation_score: float
    training_score: float
    bucket_losses: Array
    predictions: tuple[Array, ...] = ()  # for the validation rows, and then for the training sample
    importances: Array | None = None  # (columns, buckets)
    ablation_scores: Array | None = None  # (columns, 2): on the validation rows and on the training sample


def run_subset_task(context: EvaluationContext, task: SubsetTask) -> SubsetFoldResult:
    """Fit and score the model of `task`."""
    split = context.splits[task.fold_index]
    scored_rows = [split.validation, split.training_sample] if context.records_path else [split.validation]
    training, *matrices = (context.build_design_matrix(task.columns, rows) for rows in (split.training, *scored_rows))
    model = context.fit_model(training, None if task.is_screening else matrices[0], task.tree_count)
    predictions = [model.predict(matrix) for matrix in matrices]
    score, losses = context.score_predictions(split.validation, predictions[0])
    training_score = context.score_predictions(scored_rows[1], predictions[1])[0] if context.records_path else np.nan
    result, validation = SubsetFoldResult(score, training_score, losses), matrices[0]
    match task.detail:
        case "score":
            return result
        case "predictions":
            return replace(result, predictions=tuple(values.astype(np.float64) for values in predictions))
        case "model_importance" if (reported := model.get_feature_importances()) is not None:
            importances = np.outer(np.bincount(validation.source_indices, reported), np.ones_like(losses))
        case "permutation_importance":
            importances = _compute_permutation_importance(context, model, split.validation, validation)
        case "ablation_scores" if context.records_path:
            return _add_ablation_scores(result, context, model, split, matrices)
        case _:
            is_additive = task.detail == "additive_importance"
            importances = compute_validation_importance(context, model, split.validation, validation, is_additive)
    return replace(result, importances=importances)


def _add_ablation_scores(
    result: SubsetFoldResult,
    context: EvaluationContext,
    model: SelectionModel,
    split: FoldSplit,
    matrices: list[DesignMatrix],
) -> SubsetFoldResult:
    """Return `result` with importances and ablation scores. `matrices` are of the validation and sampled rows."""
    ablations = [model.predict_ablations(matrix) for matrix in matrices]
    shared = None if ablations[0] is None else list(ablations[0])  # computed once, for importances and scores
    importances = compute_validation_importance(context, model, split.validation, matrices[0], ablations=shared)
    scores = np.tile([result.validation_score, result.training_score], (len(importances), 1))
    sides = zip((split.validation, split.training_sample), matrices, (shared, ablations[1]), strict=True)
    for index, (rows, matrix, ablated) in enumerate(sides):
        for column, predictions in _predict_permutations(context, model, matrix, 0) if ablated is None else ablated:
            scores[column, index] = context.score_predictions(rows, predictions)[0]
    return replace(result, importances=importances, ablation_scores=scores)


def compute_validation_importance(
    context: EvaluationContext,
    model: SelectionModel,
    rows: RowSubset,
    matrix: DesignMatrix,
    is_additive: bool = False,
    ablations: Iterable[tuple[int, Array]] | None = None,
) -> Array:
    """Return each column's contribution times the residual, with the shape (columns, buckets). Noise averages 0.

    The residual is that of the predictions without the column. If `is_additive`, it is that of the mean prediction,
    which is noisier but makes the importances add up to the variation that the model explains. `ablations` is the
    result of `model.predict_ablations(matrix)`, if it is already computed.
    """
    ablations = ablations or model.predict_ablations(matrix)
    if ablations is None:
        return _compute_permutation_importance(context, model, rows, matrix, repeat_count=1)
    predictions, y = model.predict(matrix), encode_target(context.loss, rows.dataset)
    importances = np.zeros((matrix.source_indices.max(initial=-1) + 1, rows.bucket_indices.max() + 1))
    for column, ablated in ablations:
        residuals = y - (predictions.mean(axis=0) if is_additive else ablated)
        importances[column] = rows.sum_by_bucket(np.einsum("ij,ij->i", residuals, predictions - ablated))
    return importances / (rows.dataset.weights.sum() or 1)


def _compute_permutation_importance(
    context: EvaluationContext,
    model: SelectionModel,
    rows: RowSubset,
    matrix: DesignMatrix,
    repeat_count: int = _PERMUTATION_COUNT,
) -> Array:
    losses = context.score_predictions(rows, model.predict(matrix))[1]
    importances = np.zeros((matrix.source_indices.max() + 1, len(losses)))
    for repeat in range(repeat_count):
        for column, predictions in _predict_permutations(context, model, matrix, repeat):
            importances[column] += (context.score_predictions(rows, predictions)[1] - losses) / repeat_count
    return importances


def _predict_permutations(
    context: EvaluationContext, model: SelectionModel, matrix: DesignMatrix, repeat: int
) -> ArraysByColumn:
    """Yield each column that `model` uses, and the predictions with that column permuted."""
    order = context.dataset.create_rng(f"shuffle {repeat}").permutation(len(matrix.x))
    reported, sources = model.get_feature_importances(), matrix.source_indices
    permuted = np.array(matrix.x, order="C")
    for column in np.unique(sources if reported is None else sources[reported != 0]).tolist():
        features = np.flatnonzero(sources == column)
        permuted[:, features] = matrix.x[:, features][order]
        yield column, model.predict(replace(matrix, x=permuted))  # a new object, since a model may cache by matrix
        permuted[:, features] = matrix.x[:, features]
