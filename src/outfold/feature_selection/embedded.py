"""Methods that rank columns by a model's importances: importance, permutation and recursive feature elimination."""

import numpy as np

from outfold.feature_selection.evaluator import SubsetEvaluator
from outfold.feature_selection.fold import ResultDetail
from outfold.feature_selection.result import IndexSelection, SearchNode, argsort_descending, count_above_threshold
from outfold.feature_selection.sequential import MAX_SINGLE_REMOVAL_COLUMNS
from outfold.feature_selection.significance import compute_z_scores
from outfold.feature_selection.stopping_rules import has_degraded, select_by_one_standard_error


def select_by_importance(evaluator: SubsetEvaluator) -> IndexSelection:
    """Keep the columns with the largest fractions of the total importance in one model of all columns."""
    config, detail = evaluator.config, _resolve_importance_type(evaluator, "additive_importance")
    score = evaluator.evaluate_subset(evaluator.all_columns, detail, is_screening=True)
    importances = score.importances.mean(axis=1)
    fractions = np.maximum(importances, 0) / (np.maximum(importances, 0).sum() or 1)
    count = config.k or count_above_threshold(fractions, "median" if config.threshold is None else config.threshold)
    return IndexSelection.from_values(fractions, count, "fraction of importance", argsort_descending(importances))


def select_by_permutation(evaluator: SubsetEvaluator) -> IndexSelection:
    """Keep the columns whose permutation in the validation rows worsens the metric."""
    importances = evaluator.evaluate_subset(evaluator.all_columns, "permutation_importance").importances
    measure = f"permutation importance in {evaluator.context.metric}"
    return IndexSelection.from_tests(importances.mean(axis=1), compute_z_scores(importances), evaluator.config, measure)


def select_by_rfe(evaluator: SubsetEvaluator) -> IndexSelection:
    """Remove the least important columns and refit, down to `k` columns or until the score degrades."""
    k, remaining = evaluator.config.k, list(evaluator.all_columns)
    nodes, removed = list[SearchNode](), list[int]()
    while True:
        evaluator.progress(f"{len(remaining):,} columns left", 1 - len(remaining) / len(evaluator.all_columns))
        score = evaluator.evaluate_subset(remaining, _resolve_importance_type(evaluator, "ablation_importance"))
        remaining = [score.columns[index] for index in argsort_descending(score.importances.mean(axis=1))]
        nodes.append(SearchNode(tuple(remaining), "remove" if nodes else "start"))
        if len(remaining) <= (k or 1) or (k is None and has_degraded(evaluator, nodes)):
            break
        excess_count = len(remaining) - max(k or 1, MAX_SINGLE_REMOVAL_COLUMNS)
        batch_size = 1 if evaluator.config.exact else max(1, excess_count // 3)
        remaining, removed = remaining[:-batch_size], remaining[-batch_size:] + removed
    ranking, count = remaining + removed, k or len(select_by_one_standard_error(evaluator, nodes))
    return IndexSelection(ranking[:count], ranking, nodes)


def _resolve_importance_type(evaluator: SubsetEvaluator, tree_detail: ResultDetail) -> ResultDetail:
    """Return `tree_detail` for the built-in trees, since high-cardinality noise has no validation importance."""
    return tree_detail if evaluator.config.learner in ("lightgbm", "forest") else "model_importance"
