"""Rules for the number of columns to keep without `k`. They compare loss differences with their standard errors."""

from collections.abc import Sequence

from outfold.feature_selection.evaluator import SubsetEvaluator
from outfold.feature_selection.fold import ColumnIndices
from outfold.feature_selection.result import SearchNode
from outfold.model_selection.racing import compute_paired_z_score

_MIN_RELATIVE_DEGRADATION, _MAX_RELATIVE_LOSS_INCREASE = 5e-4, 5e-3


def is_significant_improvement(evaluator: SubsetEvaluator, columns: ColumnIndices, previous: ColumnIndices) -> bool:
    """Return whether `columns` has a lower loss than `previous` by more than one standard error."""
    after, before = evaluator.evaluate_subsets([columns, previous])
    z_score = compute_paired_z_score(after.bucket_losses, before.bucket_losses)
    return z_score > 1 and before.mean_loss - after.mean_loss > 1e-9 * abs(before.mean_loss)


def has_degraded(evaluator: SubsetEvaluator, nodes: Sequence[SearchNode]) -> bool:
    """Return whether the last of `nodes` is significantly worse than the best."""
    scores = evaluator.evaluate_subsets(node.columns for node in nodes)
    best, last = min(scores, key=lambda score: score.mean_loss), scores[-1]
    z_score = compute_paired_z_score(best.bucket_losses, last.bucket_losses)
    return z_score > 3 and last.mean_loss - best.mean_loss > _MIN_RELATIVE_DEGRADATION * abs(best.mean_loss)


def select_by_one_standard_error(evaluator: SubsetEvaluator, nodes: Sequence[SearchNode]) -> ColumnIndices:
    """Return the smallest subset, of `nodes` or the empty one, within one standard error and 0.5 % of the best."""
    scores = evaluator.evaluate_subsets([*(node.columns for node in nodes), ()])
    best = min(scores, key=lambda score: score.mean_loss)
    eligible = [
        score
        for score in scores
        if compute_paired_z_score(best.bucket_losses, score.bucket_losses) <= 1
        and score.mean_loss - best.mean_loss <= _MAX_RELATIVE_LOSS_INCREASE * abs(best.mean_loss)
    ]
    return min(eligible, key=lambda score: (len(score.columns), score.mean_loss)).columns
