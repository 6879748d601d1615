"""Cross-validation in which each fold is scored with the choices of the other folds.

The selection folds fit every candidate with early stopping. The remaining folds and the refit on all rows fit only the
selected candidates, up to about the selected stage.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log

from outfold.data.table import Array
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.training.config import Candidate, TrainingContext
from outfold.training.ensembling import (
    EnsembleConfig,
    find_best_stage,
    fit_ensemble_config,
    predict_cross_fitted,
    select_candidates,
)
from outfold.training.tasks import FoldResult, FoldTask, RefitResult, build_failure_error, run_tasks
from outfold.utils.progress import ProgressCallback, ignore_progress

logger = logging.getLogger(__name__)

_MIN_SELECTION_ROWS = 2500  # validation rows that two selection folds must have; otherwise there are four


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """The results of all folds, and the refit on all rows."""

    fold_results: list[FoldResult]  # in fold order
    raw_predictions: list[Array]  # cross-fitted, for each fold's validation rows
    candidates: tuple[Candidate, ...]  # those that did not fail
    selection_results: list[FoldResult]
    ensemble_config: EnsembleConfig  # selected on all folds, for the saved model
    refit: RefitResult
    errors: dict[str, str]  # by failed candidate


def cross_validate(
    context: TrainingContext, executor: Executor, budget: TimeBudget, progress: ProgressCallback = ignore_progress
) -> CrossValidationResult:
    """Cross-validate the procedure of `context`, and refit it on all rows."""
    fold_indices = list(reversed(range(len(context.folds))))  # the last out-of-time folds resemble the refit most
    task_count = len(fold_indices) + 1
    selection_count = 2 if context.dataset.row_count * 2 / len(fold_indices) >= _MIN_SELECTION_ROWS else 4
    selection_folds, remaining_folds = fold_indices[:selection_count], fold_indices[selection_count:]
    results: list[FoldResult | RefitResult] = []

    def run(tasks: Sequence[FoldTask], budget: TimeBudget) -> None:
        progress("Fitting folds", len(results) / task_count)
        for result in run_tasks(context, tasks, executor, budget):
            results.append(result)
            progress("Fitting folds", len(results) / task_count)

    selection_budget = budget.allocate_fraction(1.15 * len(selection_folds) / (task_count + 0.5))
    run([FoldTask(fold_index, context.config.candidates) for fold_index in selection_folds], selection_budget)
    selection_results = [result for result in results if isinstance(result, FoldResult)]
    members = select_candidates(context, _drop_failed(context.config.candidates, results), selection_results)
    stages = {member.name: find_best_stage(member.name, selection_results) for member in members}
    logger.info("Selected the learners and stages %s.", stages)

    refit_stages = {member.name: stages[member.name] + _count_extra_stages(context, member) for member in members}
    last_stages = {name: stage + 1 for name, stage in stages.items()}  # so that the other folds can prefer a later one
    run([FoldTask(None, members, refit_stages), *(FoldTask(i, members, last_stages) for i in remaining_folds)], budget)
    (refit,) = (result for result in results if isinstance(result, RefitResult))
    fold_results = [result for result in reversed(results) if isinstance(result, FoldResult)]

    candidates, members = _drop_failed(context.config.candidates, results), _drop_failed(members, results)
    return CrossValidationResult(
        fold_results=fold_results,
        raw_predictions=predict_cross_fitted(context, candidates, members, fold_results, selection_results),
        candidates=candidates,
        selection_results=selection_results,
        ensemble_config=fit_ensemble_config(context, members, fold_results, {m.name: stages[m.name] for m in members}),
        refit=refit,
        errors=_collect_errors(results),
    )


def _count_extra_stages(context: TrainingContext, member: Candidate) -> int:
    """Return the stages that the refit's extra rows support: one, and two per tripling past a fold's row limit."""
    if not member.learner_class.tags.grows_with_rows:
        return 0
    return 1 + round(2 * log(max(context.dataset.row_count / context.max_fold_rows, 1), 3))


def _collect_errors(results: Iterable[FoldResult | RefitResult]) -> dict[str, str]:
    return {name: error for result in results for name, error in result.errors.items()}


def _drop_failed(candidates: Sequence[Candidate], results: Sequence[FoldResult | RefitResult]) -> tuple[Candidate, ...]:
    errors = _collect_errors(results)
    if remaining := tuple(candidate for candidate in candidates if candidate.name not in errors):
        return remaining
    raise build_failure_error(errors)
