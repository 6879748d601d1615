"""The entry points of selection: from a dataset and a configuration to the selected columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.target import Task
from outfold.exceptions import DataError, OptionError
from outfold.feature_selection import embedded, filters, wrappers
from outfold.feature_selection.base import SelectionLearner
from outfold.feature_selection.config import SELECTION_LEARNERS, SelectionConfig
from outfold.feature_selection.encoding import EncodedTable
from outfold.feature_selection.evaluator import SubsetEvaluator
from outfold.feature_selection.fold import EvaluationContext
from outfold.feature_selection.registry_adapter import RegisteredSelectionLearner
from outfold.feature_selection.result import ColumnSelection, IndexSelection, score_path
from outfold.feature_selection.shadow import select_by_shadow_features
from outfold.learners.config import MAX_BOOSTED_OUTPUTS
from outfold.learners.registry import get_learner_class
from outfold.learners.task_support import check_learner_task
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link
from outfold.losses.registry import create_loss
from outfold.losses.regression import PoissonDeviance
from outfold.metrics.scoring import require_applicable_metric
from outfold.model_selection.custom_folds import build_outer_folds
from outfold.parallel.executor import Executor, ThreadExecutor

_METHOD_FUNCTIONS: dict[str, Callable[[SubsetEvaluator], IndexSelection]] = {
    "correlation": filters.select_by_correlation,
    "univariate": filters.select_by_univariate_test,
    "mrmr": filters.select_by_mrmr,
    "exhaustive": wrappers.select_exhaustive,
    "forward": wrappers.select_forward,
    "backward": wrappers.select_backward,
    "rfe": embedded.select_by_rfe,
    "importance": embedded.select_by_importance,
    "permutation": embedded.select_by_permutation,
    "probe": select_by_shadow_features,
}
_WRAPPER_METHODS = ("exhaustive", "forward", "backward", "rfe")  # these run many fits, so they use fewer rows
_MAX_WRAPPER_ROWS, _MAX_ROWS, _MAX_VALUES = 50_000, 120_000, 12_000_000


def rank_columns(dataset: Dataset, config: SelectionConfig) -> tuple[list[str], int]:
    """Return all column names, best first, and the number selected. Fits that only the path needs are skipped."""
    names = dataset.table.get_names()
    config = replace(config, k=config.k and min(config.k, len(names)))
    if dataset.order is not None and np.ptp(dataset.order) == 0:  # as in the first fold of a few periods
        dataset = replace(dataset, order=None)
    if config.method == "variance":
        selection = filters.select_by_variance(dataset, config)
    else:
        evaluator = _build_evaluator(dataset, config, ThreadExecutor(), lambda *_: None, records_path=False)
        selection = _METHOD_FUNCTIONS[config.base_method](evaluator)
    return [names[column] for column in selection.ranking], len(selection.selected)


def select_columns(
    dataset: Dataset, config: SelectionConfig, executor: Executor, progress: Callable[[str, float], None]
) -> ColumnSelection:
    """Select columns of `dataset` by `config`, and score the search path."""
    evaluator = _build_evaluator(dataset, config, executor, progress, records_path=True)
    selection = (
        filters.select_by_variance(dataset, config)
        if config.method == "variance"
        else _METHOD_FUNCTIONS[config.base_method](evaluator)
    )
    progress("Scoring the path", 0.9)
    names, values = dataset.table.get_names(), selection.values
    return ColumnSelection(
        method="floating-" * config.is_floating + config.base_method,
        learner=evaluator.context.learner.name,
        metric=evaluator.context.metric,
        rows=evaluator.table.row_count,
        selected=evaluator.get_column_names(selection.selected),
        ranking=evaluator.get_column_names(selection.ranking),
        measure=selection.measure,
        importance={} if values is None else {names[column]: float(values[column]) for column in selection.ranking},
        reasons={names[column]: reason for column, reason in sorted(selection.reasons.items())},
        path=score_path(evaluator, selection.nodes),
        baseline=evaluator.evaluate_subset(()).validation_score,
    )


def should_limit_classes(dataset: Dataset, config: SelectionConfig) -> bool:
    """Return whether the search uses only the `MAX_BOOSTED_OUTPUTS` most frequent classes of `dataset`."""
    return dataset.class_count > MAX_BOOSTED_OUTPUTS and config.learner == "lightgbm" and not config.exact


def _keep_frequent_classes(dataset: Dataset) -> Dataset:
    frequent_classes = np.argsort(-dataset.compute_class_priors(), kind="stable")[:MAX_BOOSTED_OUTPUTS]
    dataset = dataset.take(np.flatnonzero(np.isin(dataset.target, frequent_classes)))
    classes, y = np.unique(dataset.target, return_inverse=True)
    return replace(dataset, y=y.astype(np.float64), class_count=len(classes), labels=())


def _build_evaluator(
    dataset: Dataset,
    config: SelectionConfig,
    executor: Executor,
    progress: Callable[[str, float], None],
    records_path: bool,
) -> SubsetEvaluator:
    if should_limit_classes(dataset, config):
        dataset = _keep_frequent_classes(dataset)
    metric = config.metric or ("logloss" if dataset.class_count else "rmse" if dataset.exposure is None else "poisson")
    task = {0: Task.REGRESSION, 2: Task.BINARY}.get(dataset.class_count, Task.MULTICLASS)
    require_applicable_metric(metric, task, dataset.target)
    loss = create_loss(metric, dataset.class_count)
    if dataset.exposure is not None and loss.link is not Link.LOG:
        loss = PoissonDeviance()
    learner = _build_learner(config, loss, dataset, task)
    if not learner.supports_weights and (dataset.weight is not None or dataset.exposure is not None):
        raise OptionError(f"{learner.name} takes no row weights. Choose a learner whose fit accepts sample_weight.")
    row_limit = _MAX_WRAPPER_ROWS if config.base_method in _WRAPPER_METHODS else _MAX_ROWS
    max_rows = config.max_rows or int(np.clip(_MAX_VALUES // len(dataset.table.columns), 10_000, row_limit))
    dataset = _downsample_stratified(dataset, max_rows) if learner.supports_weights else dataset.sample_rows(max_rows)
    table, folds = dataset.table, build_outer_folds(dataset, config.folds, "selection")
    if not len(folds):
        raise DataError("Selection needs validation rows, but the data has one sample, one group or one timestamp.")
    one_hot = learner.model_family != "trees"
    features = EncodedTable.from_table(table, one_hot=one_hot, allow_missing=learner.supports_missing)
    dataset = dataset.with_table(table.select(()))
    context = EvaluationContext(features, dataset, folds, loss, metric, learner, records_path)
    return SubsetEvaluator(context, table, config, executor, progress)


def _build_learner(config: SelectionConfig, loss: BaseLoss, dataset: Dataset, task: Task) -> SelectionLearner:
    """Return the adapter of `config.learner`. LightGBM and scikit-learn each take a second, so import only one."""
    learner = config.learner
    fast_kinds = SELECTION_LEARNERS if dataset.offset is None else ("lightgbm",)  # scikit-learn takes no offset
    if isinstance(learner, str) and learner not in fast_kinds:
        check_learner_task(get_learner_class(learner), task)
        return RegisteredSelectionLearner(learner, loss)
    if learner == "lightgbm" or (type(learner).__module__.startswith("lightgbm.") and not config.exact):
        from outfold.feature_selection.lightgbm_adapter import LightGBMSelectionLearner

        if learner == "lightgbm":
            return LightGBMSelectionLearner(loss)
        if booster := LightGBMSelectionLearner.from_estimator(learner, loss):
            return booster
    if dataset.offset is not None:
        raise OptionError(
            f"{type(learner).__name__} does not support `offset=`. Name a kind of learner, as in `learner='linear'`."
        )
    from outfold.feature_selection.sklearn_adapter import SklearnSelectionLearner, build_default_estimator

    if isinstance(learner, str):
        estimator = build_default_estimator(learner, loss, len(dataset.table.columns))
        return SklearnSelectionLearner(estimator, loss, dataset.seed, name=learner)
    return SklearnSelectionLearner(learner, loss, dataset.seed)


def _downsample_stratified(dataset: Dataset, max_rows: int) -> Dataset:
    """Return at most `max_rows` rows. Rare outcomes are the most informative, so frequent ones are reduced first.

    The rows of a downsampled outcome are weighted up to its original total.
    """
    y = dataset.target
    if dataset.row_count <= max_rows or not (dataset.class_count or np.mean(y == 0) > 0.5):
        return dataset.sample_rows(max_rows)
    strata = (y if dataset.class_count else y != 0).astype(np.intp)
    sizes = np.bincount(strata)
    ordered = np.sort(sizes)
    max_size = max(1, ((max_rows - ordered.cumsum() + ordered) // np.arange(len(sizes), 0, -1)).max())
    rng = dataset.create_rng("sample")
    samples = [rng.permutation(np.flatnonzero(strata == stratum))[:max_size] for stratum in range(len(sizes))]
    row_indices = np.sort(np.concatenate(samples))
    sample = dataset.take(row_indices)
    return replace(sample, weight=sample.weights * np.maximum(sizes / max_size, 1)[strata[row_indices]])
