"""`fit`: from a raw table to a validated model."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from outfold.data.fingerprint import compute_fingerprint
from outfold.io.atomic_write import write_text_atomically
from outfold.io.readers import TableSource
from outfold.io.scratch import provide_temporary_directory, require_temporary_directory
from outfold.parallel.cluster import open_executor
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.results.fit import FitResult, check_output_directory
from outfold.training.checkpoints import CheckpointExecutor
from outfold.training.config import TrainingContext
from outfold.training.ensemble_comparison import compare_with_ensemble
from outfold.training.split_comparison import score_random_folds
from outfold.training.train import train_model
from outfold.utils.progress import ProgressCallback, ignore_progress
from outfold.utils.version import __version__
from outfold.workflow.command import format_fit_command
from outfold.workflow.keywords import FilePath, FitKeywords, document_options
from outfold.workflow.loading import load_audited_dataset
from outfold.workflow.options import FitOptions
from outfold.workflow.recipe_file import RecipeFile, read_recipe
from outfold.workflow.result_builder import build_fit_result
from outfold.workflow.subsampling import build_remaining_rows, draw_training_sample
from outfold.workflow.time_limit import TimeEstimate, select_column_limit
from outfold.workflow.training_setup import build_training_request

logger = logging.getLogger(__name__)


@document_options(FitOptions)
def fit(
    data: TableSource,
    target: str | None = None,
    *,
    output: FilePath | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    start_time: float | None = None,
    **keywords: Unpack[FitKeywords],
) -> FitResult:
    """Audit a table, then cross-validate and fit a model of its target.

    Parameters
    ----------
    data : path or frame
        The training table.
    target : str
        The column to predict.
    output : path, optional
        The directory to save the run in. An interrupted fit resumes from it.
    overwrite : bool, default=False
        Replace a finished run in `output`.
    progress : callable, optional
        Called with the current phase and its finished fraction.
    start_time : float, optional
        The `time.time()` from which `time` counts. By default it is now.

    Returns
    -------
    FitResult
        The model, its out-of-fold scores and predictions, and the findings.
    """
    start_time = start_time or time.time()
    options = FitOptions.from_keywords({"target": target, **keywords})
    if output is not None:
        check_output_directory(Path(output), overwrite, [data, options.test, options.recipe])
    recipe = read_recipe(options.recipe)
    with provide_temporary_directory(output), open_executor(options.cluster, options.threads) as executor:
        result, checkpoints = _fit_table(data, options, recipe, output, executor, start_time, progress)
        result = replace(result, seconds=time.time() - start_time)
        if output is not None and checkpoints is not None:
            result.save(output, overwrite)
            object.__setattr__(result, "seconds", time.time() - start_time)  # a copy would lose cached properties
            write_text_atomically(Path(output, "summary.json"), result.to_json())
            checkpoints.remove_checkpoints()
    return result


def _fit_table(
    data: TableSource,
    options: FitOptions,
    recipe: RecipeFile,
    output: FilePath | None,
    executor: Executor,
    start_time: float,
    progress: ProgressCallback,
) -> tuple[FitResult, CheckpointExecutor | None]:
    progress("Reading and auditing", 0)
    sample = draw_training_sample(data, options)
    if not sample.is_complete:
        require_temporary_directory()
    estimate = TimeEstimate.from_table(sample.raw_table, options)
    estimate.check_limit(options.time)
    audited = load_audited_dataset(data, options, recipe.columns, sample)
    logger.info("Audited %d rows. The folds are %s.", audited.dataset.row_count, audited.split_description)
    fingerprint = compute_fingerprint(audited.dataset.target, audited.table)
    budget = _create_budget(options, start_time, estimate)
    cpu_seconds = budget.remaining_seconds * executor.worker_count
    max_columns = select_column_limit(audited.dataset.row_count, len(audited.dataset.table.columns), options, estimate)
    remaining_rows = build_remaining_rows(sample, audited)
    request = build_training_request(audited, recipe, options, remaining_rows, cpu_seconds, max_columns)
    audited = audited.sample_test_table()
    checkpoints = random_fold_score = None
    if output is not None:
        cache_key = _build_cache_key(fingerprint, request.context, options)
        checkpoints = CheckpointExecutor(executor, Path(output), cache_key)
    training = train_model(request, executor, budget, progress, checkpoints)
    progress("Scoring and reporting", 1)
    if audited.split_kind not in ("random", "custom"):
        random_fold_score = score_random_folds(request.context, request.threshold_policy, executor, budget)
    comparison = compare_with_ensemble(request, training, executor, budget)
    result = build_fit_result(
        audited,
        request,
        training,
        options,
        sample_mask=None if sample.is_complete else sample.row_mask,
        recipe=recipe,
        fingerprint=fingerprint,
        command=format_fit_command(data, options),
        random_fold_score=random_fold_score,
    )
    return replace(result, ensemble_comparison=comparison), checkpoints


def _create_budget(options: FitOptions, start_time: float, estimate: TimeEstimate) -> TimeBudget:
    """Return the training budget, which leaves time for scoring and reporting."""
    if options.time is None:
        return TimeBudget()
    return TimeBudget(start_time + 0.97 * options.time - estimate.report_seconds)


def _build_cache_key(fingerprint: str, context: TrainingContext, options: FitOptions) -> str:
    config, table = context.config, context.dataset.table
    test = None if config.transductive_table is None else compute_fingerprint(np.empty(0), config.transductive_table)
    folds = [compute_fingerprint(indices, table.select([])) for fold in context.folds for indices in fold]
    options = replace(options, test=None, folds=options.fold_count, recipe=None, cluster=None, threads=None)
    return repr((__version__, fingerprint, test, folds, table.kinds, options, config.steps, config.search_features))
