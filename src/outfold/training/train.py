"""From a training context to a finished model, with its out-of-fold predictions and a record of what ran."""

import logging
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from outfold.data.schema import Schema
from outfold.data.target import Target
from outfold.ensemble.balance import balance_totals
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.members import describe_members
from outfold.model.minimization import remove_unused_values
from outfold.model.model import Model
from outfold.model_selection.threshold import ThresholdPolicy
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.stats.drift import compute_table_histograms
from outfold.training.config import TrainingContext
from outfold.training.cross_validation import CrossValidationResult, cross_validate
from outfold.training.error_scale import fit_intervals
from outfold.training.out_of_core import RemainingRows, refit_out_of_core
from outfold.training.out_of_fold import OutOfFoldPredictions, collect_out_of_fold_predictions, get_target_bounds
from outfold.training.record import TrainingRecord
from outfold.utils.progress import ProgressCallback, ignore_progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRequest:
    """What to train, and what the saved model needs to know about its table."""

    context: TrainingContext
    schema: Schema
    target: Target
    threshold_policy: ThresholdPolicy  # it names the metric
    requested_effort: str
    remaining_rows: RemainingRows


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A finished model, and the evidence for it."""

    model: Model
    cross_validation: CrossValidationResult
    out_of_fold: OutOfFoldPredictions
    record: TrainingRecord


def train_model(
    request: TrainingRequest,
    executor: Executor,
    budget: TimeBudget,
    progress: ProgressCallback = ignore_progress,
    fold_executor: Executor | None = None,
) -> TrainingResult:
    """Cross-validate and refit.

    Parameters
    ----------
    request : TrainingRequest
        The data and the configuration.
    executor : Executor
        Runs the tasks.
    budget : TimeBudget
        The time for all of it.
    progress : callable, optional
        Called with the current phase and its finished fraction.
    fold_executor : Executor, optional
        Runs the fold tasks instead of `executor`, for example with checkpoints.
    """
    remaining, fold_executor = request.remaining_rows, fold_executor or executor
    validation_budget = budget.allocate_fraction(0.3 if remaining.row_count else 0.93)
    context = request.context
    result = cross_validate(context, fold_executor, validation_budget, progress)
    progress("Finishing the model", 1)
    refit, timed_out = refit_out_of_core(context, result, remaining, executor, budget)
    result = replace(result, refit=refit)
    out_of_fold = collect_out_of_fold_predictions(
        context, result.fold_results, result.raw_predictions, request.threshold_policy
    )
    additive_model = _build_additive_model(context, result, RemainingRows() if timed_out else remaining)
    record = _build_record(request, result, timed_out)
    logger.info("Fitted the ensemble of %s.", ", ".join(member.name for member in record.members))
    return TrainingResult(_build_model(request, result, additive_model, out_of_fold), result, out_of_fold, record)


def _build_additive_model(
    context: TrainingContext, result: CrossValidationResult, remaining: RemainingRows
) -> AdditiveModel:
    loss, ensemble = context.config.loss, result.ensemble_config.ensemble
    models = [result.refit.models[member.name] for member in result.ensemble_config.members]
    model = AdditiveModel.from_weighted_sum(models, ensemble.weights).prepend_plan(result.refit.features.plan)
    model = model.shift_bias(loss.fit_intercept_only(context.dataset) + ensemble.intercept)
    if loss.link is not Link.LOG or context.config.is_standalone:
        return model
    batches = chain([context.dataset], *(read() for read in remaining.readers))
    return balance_totals(model, batches, any(fitted.step.uses_target for fitted in result.refit.features.steps))


def _build_model(
    request: TrainingRequest,
    result: CrossValidationResult,
    additive_model: AdditiveModel,
    out_of_fold: OutOfFoldPredictions,
) -> Model:
    dataset, loss = request.context.dataset, request.context.config.loss
    schema = request.schema.exclude_inputs(set(request.schema.input_names) - result.refit.features.selected_inputs)
    if request.context.config.is_standalone:  # no interval model may require a column that the learner rejected
        schema = schema.exclude_inputs(set(schema.input_names) - set(additive_model.plan.inputs))
    intervals = None
    if not loss.is_classification:
        predictions = np.full(dataset.row_count, np.nan)
        predictions[out_of_fold.row_indices] = out_of_fold.unit_predictions
        intervals = fit_intervals(dataset, schema.input_names, loss.link, predictions)
    weights, intercept = result.ensemble_config.ensemble.weights, loss.fit_intercept_only(dataset)
    models = {member.name: result.refit.models[member.name] for member in result.ensemble_config.members}
    model = Model(
        schema=schema,
        target=request.target,
        additive_model=additive_model,
        members=describe_members(additive_model, models, weights, intercept),
        link=loss.link,
        metric=str(request.threshold_policy.metric),  # without the scorer that a CustomMetricName carries
        loss_parameters=dict(out_of_fold.predictions.loss_parameters),
        baseline=tuple(intercept.tolist()),
        threshold=out_of_fold.threshold,
        ordinal_thresholds=out_of_fold.ordinal_thresholds,
        reference_histograms=compute_table_histograms(dataset.table, schema.input_names),
        intervals=intervals,
        bounds=get_target_bounds(dataset),
    )
    return remove_unused_values(model, dataset.table)


def _build_record(request: TrainingRequest, result: CrossValidationResult, refit_timed_out: bool) -> TrainingRecord:
    context, config = request.context, request.context.config
    row_count, max_fold_rows = context.dataset.row_count, min(context.max_fold_rows, config.max_rows)
    weights = zip(result.ensemble_config.members, result.ensemble_config.ensemble.weights, strict=True)
    curves = (curve for fold_result in result.fold_results for curve in fold_result.learning_curves.values())
    return TrainingRecord(
        requested_effort=request.requested_effort,
        effort=config.preset.effort,
        table_row_count=row_count + request.remaining_rows.row_count,
        validation_row_count=row_count,
        fold_row_count=max_fold_rows if any(len(indices) > max_fold_rows for indices, _ in context.folds) else None,
        folds_timed_out=any(curve.timed_out for curve in curves),
        rows_limited_by_deadline=config.max_rows < row_count,
        members=tuple(result.refit.records[member.name] for member, weight in weights if weight > 0),
        refit_timed_out=refit_timed_out,
        errors=result.errors,
    )
