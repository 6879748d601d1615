"""The `probe` method: keep the columns that are more important than shadow features, which are permuted copies.

Each fold eliminates columns on its training rows, in rounds with new shadow features. Its final model is evaluated on
the validation rows, which no round used, so a spurious column has no importance there. A column with a highly
significant univariate effect is also kept.
"""

from math import ceil, log2

import numpy as np

from outfold.data.table import Array
from outfold.feature_generation.prescreening import compute_binned_z_scores
from outfold.feature_selection.config import MAX_FITTED_COLUMNS
from outfold.feature_selection.evaluator import SubsetEvaluator
from outfold.feature_selection.filters import compute_univariate_relevance
from outfold.feature_selection.fold import (
    ColumnIndices,
    EvaluationContext,
    RowSubset,
    compute_validation_importance,
)
from outfold.feature_selection.result import IndexSelection, argsort_descending
from outfold.feature_selection.significance import apply_fdr_threshold, compute_z_scores
from outfold.stats.sampling import sample_rows

_FALSE_DISCOVERY_RATE = 0.02
_UNIVARIATE_FDR_DIVISOR = 10  # so that the second test adds few false discoveries
_MIN_RESTORED_CORRELATION = 0.7
_CORRELATION_SAMPLE_SIZE = 1000
_FINAL_COLUMN_COUNT = 32  # there are enough rounds to halve the columns down to this number


def select_by_shadow_features(evaluator: SubsetEvaluator) -> IndexSelection:
    """Keep the columns whose validation importance is significant and exceeds that of every shadow feature."""
    evaluator.progress("Testing the columns against shadow features", 0.2)
    context, config = evaluator.context, evaluator.config
    tree_counts = evaluator.get_tree_count(is_racing=True), evaluator.get_tree_count()
    tasks = [(fold_index, *tree_counts) for fold_index in range(len(context.folds))]
    importances = list(evaluator.executor.map(_compute_shadow_importances, context, tasks))
    z_scores, shadow_z_scores = compute_z_scores(np.concatenate(importances, axis=-1))
    rate = float(config.threshold or _FALSE_DISCOVERY_RATE)
    # A small model has too few splits for a weak effect, which a univariate test may still detect.
    univariate_z_scores = compute_univariate_relevance(evaluator)[1]
    is_relevant = apply_fdr_threshold(univariate_z_scores, rate / _UNIVARIATE_FDR_DIVISOR)
    z_scores = np.where(is_relevant, np.maximum(z_scores, univariate_z_scores), z_scores)
    is_selected = apply_fdr_threshold(z_scores, rate) & (z_scores > shadow_z_scores.max())
    return IndexSelection.from_values(z_scores, config.k or int(is_selected.sum()), "importance z-score")


def _compute_shadow_importances(context: EvaluationContext, task: tuple[int, int, int]) -> Array:
    """Return the validation importances of the columns and of their shadows, with the shape (2, columns, buckets)."""
    fold_index, elimination_tree_count, final_tree_count = task
    split, rng = context.splits[fold_index], context.dataset.create_rng(f"copies {fold_index}")
    column_count = len(context.features.features_by_column)
    columns, margins = _prescreen_columns(context, split.training), np.zeros(column_count)
    for _ in range(max(1, ceil(log2(len(columns) / _FINAL_COLUMN_COUNT)))):
        training = context.build_design_matrix(columns, split.training, rng)
        reported = context.fit_model(training, None, elimination_tree_count).get_feature_importances()
        if reported is None:
            break
        original, shadow = np.bincount(training.source_indices, reported / (reported.sum() or 1)).reshape(2, -1)
        margins[list(columns)] += original - shadow
        # Keep the columns that exceed their shadows, and at least half, because one model can miss a column.
        jittered = margins[list(columns)] + 1e-12 * rng.random(len(columns))
        kept_count = max(ceil(len(columns) / 2), int((jittered > 1e-12).sum()), _FINAL_COLUMN_COUNT // 2)
        columns = tuple(sorted(columns[index] for index in argsort_descending(jittered)[:kept_count]))
    columns = _restore_correlated_columns(context, columns, split.training)
    validation = context.build_design_matrix(columns, split.validation, rng)
    model = context.fit_model(context.build_design_matrix(columns, split.training, rng), None, final_tree_count)
    kept_importances = compute_validation_importance(context, model, split.validation, validation)
    importances = np.zeros((2, column_count, kept_importances.shape[1]))
    importances[:, columns] = kept_importances.reshape(2, len(columns), -1)
    return importances


def _prescreen_columns(context: EvaluationContext, rows: RowSubset) -> ColumnIndices:
    """Return all columns or, of a very wide table, those with the feature most associated with the target in `rows`."""
    features_by_column = context.features.features_by_column
    columns = tuple(range(len(features_by_column)))
    if len(columns) <= MAX_FITTED_COLUMNS:
        return columns
    features = (feature.values.take(rows.row_indices) for column in features_by_column for feature in column)
    z_scores, by_feature = np.full(len(columns), -np.inf), compute_binned_z_scores(features, rows.dataset, context.loss)
    np.maximum.at(z_scores, context.features.get_source_indices(columns), by_feature)
    return tuple(sorted(argsort_descending(z_scores)[:MAX_FITTED_COLUMNS]))


def _restore_correlated_columns(context: EvaluationContext, columns: ColumnIndices, rows: RowSubset) -> ColumnIndices:
    """Add the eliminated columns most correlated with `columns`, because a model ignores a redundant column."""
    eliminated = sorted(set(range(len(context.features.features_by_column))).difference(columns))
    row_indices = sample_rows(rows.row_indices, _CORRELATION_SAMPLE_SIZE)
    if not eliminated or len(row_indices) < 30:
        return columns
    kept, dropped = (context.features.to_standardized_matrix(subset, row_indices) for subset in (columns, eliminated))
    correlations, by_feature = np.zeros(len(eliminated)), np.abs(dropped.T @ kept).max(axis=1) / len(row_indices)
    np.maximum.at(correlations, context.features.get_source_indices(eliminated), by_feature)
    closest = argsort_descending(correlations)[: _FINAL_COLUMN_COUNT // 2]
    restored = [eliminated[index] for index in closest if correlations[index] > _MIN_RESTORED_CORRELATION]
    return tuple(sorted([*columns, *restored]))
