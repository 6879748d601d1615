"""The tasks that an executor runs: the whole procedure on one fold's training rows, or on all rows."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import ceil, inf

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.exceptions import InputError
from outfold.feature_generation.pipeline import FeaturePipeline, fit_feature_pipeline
from outfold.inspection.importance import FeatureContributions, compute_fold_contributions
from outfold.learners.bagging import BaggedLearner
from outfold.model.additive_model import AdditiveModel
from outfold.model_selection.early_stopping import EarlyStopping, LearningCurve
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_plan
from outfold.training.config import Candidate, TrainingConfig, TrainingContext
from outfold.training.record import MemberRecord, StopReason

logger = logging.getLogger(__name__)

_TRAINING_CURVE_ROWS = 400
_MAX_LOSS_RATIO, _MAX_COSTLY_LOSS_RATIO = 1.08, 1.0  # to the leader's loss, for a candidate not to be pruned
_MIN_LEARNER_TIME_RATIO = 0.4  # to the time that the features took; features are useless without a learner


@dataclass(frozen=True)
class FoldTask:
    """Fit `candidates` on one fold or, if `fold_index` is None, on all rows up to `last_stages`."""

    fold_index: int | None
    candidates: tuple[Candidate, ...]
    last_stages: Mapping[str, int] = field(default_factory=dict)  # by candidate, as other folds selected them
    timeout_seconds: float = inf
    budget: TimeBudget = field(default_factory=TimeBudget)  # of all tasks together


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The validation results of one fold."""

    row_indices: Array  # of the validation rows
    init_score: Array  # their raw predictions from the intercept and the offset
    learning_curves: dict[str, LearningCurve]  # by candidate
    contributions: FeatureContributions
    errors: dict[str, str] = field(default_factory=dict)  # by failed candidate


@dataclass(frozen=True, eq=False)
class RefitResult:
    """The features and each candidate's model, fitted on all rows."""

    features: FeaturePipeline
    models: dict[str, AdditiveModel]
    records: dict[str, MemberRecord]
    errors: dict[str, str] = field(default_factory=dict)


def run_tasks(
    context: TrainingContext, tasks: Sequence[FoldTask], executor: Executor, budget: TimeBudget
) -> Iterator[FoldResult | RefitResult]:
    """Yield the result of each of `tasks` in order. They share `budget` equally."""
    timeout_seconds = budget.remaining_seconds / max(1, ceil(len(tasks) / executor.worker_count))
    return executor.map(
        run_task, context, [replace(task, timeout_seconds=timeout_seconds, budget=budget) for task in tasks]
    )


def run_task(context: TrainingContext, task: FoldTask) -> FoldResult | RefitResult:
    """Run `task` in the calling thread."""
    budget = task.budget.limit_to(task.timeout_seconds)
    if task.fold_index is None:
        return _refit(context, task, budget)
    return _fit_fold(context, task, task.fold_index, budget.allocate_fraction(0.93))  # the rest is for importance


def fit_features(
    dataset: Dataset, config: TrainingConfig, budget: TimeBudget, validation_table: Table | None = None
) -> tuple[FeaturePipeline, Dataset, TimeBudget]:
    """Return the fitted features, the transformed and downsampled rows, and the budget that remains for learners."""
    start_time = budget.clock()
    dataset = dataset.sample_rows(config.max_rows)
    features, dataset = fit_feature_pipeline(dataset, config.feature_config, budget, validation_table)
    if not config.is_standalone:
        dataset = config.preset.create_downsampler(dataset).resample(dataset)
    return features, dataset, budget.extend_to(_MIN_LEARNER_TIME_RATIO * (budget.clock() - start_time))


def _fit_fold(context: TrainingContext, task: FoldTask, fold_index: int, budget: TimeBudget) -> FoldResult:
    config, loss = context.config, context.config.loss
    training, validation, row_indices = _split_fold(context, fold_index)
    baseline = loss.fit_intercept_only(training)
    features, training, budget = fit_features(training, config, budget, validation.table)
    validation = validation.with_table(apply_plan(features.plan, validation.table))
    training_sample = training.sample_rows(_TRAINING_CURVE_ROWS)
    monitored_table = Table.concat([validation.table, training_sample.table])
    resamples = features.build_training_data(training, config.feature_config, monitored_table)
    early_stopping = EarlyStopping(loss, baseline, validation, training_sample)
    is_racing = config.race_learners and not task.last_stages
    loss_ratio = _MAX_COSTLY_LOSS_RATIO if context.is_costly else _MAX_LOSS_RATIO

    curves, errors = dict[str, LearningCurve](), dict[str, str]()
    best_loss, best_model, best_curve = inf, None, None
    for candidate, candidate_budget in _divide_budget(task.candidates, budget):
        with _record_failure(candidate, errors):
            learner = BaggedLearner(candidate.learner_class, candidate.config, resamples)
            last_stage = task.last_stages.get(candidate.name)
            curve = early_stopping.fit_model(
                learner, candidate_budget, last_stage, loss_ratio * best_loss if is_racing else inf
            )
            if np.isnan(curve.validation_losses[0]):
                raise FloatingPointError("its predictions are NaN")
            curves[candidate.name] = curve
            if best_model is None or min(curve.validation_losses) < best_loss:
                best_model = learner.build_model(int(np.nanargmin(curve.validation_losses)))
                best_loss, best_curve = min(curve.validation_losses), curve
            del learner  # frees its matrices before the next one builds its own
    if best_model is None or best_curve is None:
        raise build_failure_error(errors)

    init_score, stage = loss.compute_offset(validation) + baseline, int(np.nanargmin(best_curve.validation_losses))
    contributions = compute_fold_contributions(
        best_model,
        features.plan.compute_lineage(),
        context.dataset.table.get_names(),
        loss,
        validation,
        init_score + best_curve.get_raw_predictions(stage),
    )
    contributions = replace(contributions, row_indices=row_indices[contributions.row_indices])
    return FoldResult(row_indices, init_score, curves, contributions, errors)


def _split_fold(context: TrainingContext, fold_index: int) -> tuple[Dataset, Dataset, Array]:
    """Return the fold's training rows, its validation rows, and the indices of the latter."""
    training_indices, validation_indices = context.folds[fold_index]
    if len(training_indices) > context.max_fold_rows:
        rng = context.dataset.create_rng(f"fold {fold_index}")
        training_indices = np.sort(rng.choice(training_indices, context.max_fold_rows, replace=False))
    return context.dataset.take(training_indices), context.dataset.take(validation_indices), validation_indices


def _refit(context: TrainingContext, task: FoldTask, budget: TimeBudget) -> RefitResult:
    config = context.config
    features, training, budget = fit_features(context.dataset, config, budget)
    resamples = features.build_training_data(training, config.feature_config, training.table.take(slice(0)))
    result, row_count = RefitResult(features, {}, {}), min(context.dataset.row_count, config.max_rows)
    for candidate, candidate_budget in _divide_budget(task.candidates, budget):
        with _record_failure(candidate, result.errors):
            reseeded = [data.shift_seed(shift) for shift in range(1, candidate.config.refits) for data in resamples]
            learner = BaggedLearner(candidate.learner_class, candidate.config, [*resamples, *reseeded])
            last_stage = min(task.last_stages[candidate.name], len(learner.stage_sizes) - 1)
            for stage in range(last_stage + 1):
                learner.fit_stage(stage, candidate_budget)
                if candidate_budget.is_expired:
                    break
            size = learner.get_fitted_size(stage)
            reason: StopReason = "fixed" if len(learner.stage_sizes) == 1 else "validation"
            if candidate_budget.is_expired and size < learner.stage_sizes[last_stage]:
                reason = "deadline"
            result.models[candidate.name] = learner.build_model(stage)
            result.records[candidate.name] = MemberRecord(candidate.name, row_count, size, reason)
            del learner
    return result


def _divide_budget(candidates: Sequence[Candidate], budget: TimeBudget) -> Iterator[tuple[Candidate, TimeBudget]]:
    """Yield each candidate with an equal part of the time that its predecessors left."""
    for index, candidate in enumerate(candidates):
        yield candidate, budget.allocate_fraction(1 / (len(candidates) - index))


@contextmanager
def _record_failure(candidate: Candidate, errors: dict[str, str]) -> Iterator[None]:
    """Record an exception in `errors`, so that the other candidates go on. Invalid input still ends the fit."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        logger.info("The learner %r failed.", candidate.name, exc_info=True)
        errors[candidate.name] = f"{type(error).__name__}: {error}"


def build_failure_error(errors: Mapping[str, str]) -> RuntimeError:
    """Return the error for a fit in which every learner failed, with the `errors` of each."""
    return RuntimeError("Every learner failed. " + " ".join(f"{name!r}: {error}." for name, error in errors.items()))
