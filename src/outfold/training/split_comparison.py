"""The score on random folds, to show beside a score from grouped or out-of-time folds."""

from dataclasses import replace

from outfold.metrics.scoring import Score, get_metric
from outfold.model_selection.splitters import build_folds
from outfold.model_selection.threshold import ThresholdPolicy
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.training.config import TrainingContext, build_candidates
from outfold.training.cross_validation import cross_validate
from outfold.training.out_of_fold import collect_out_of_fold_predictions
from outfold.training.presets import PRESETS

_MAX_ROWS, _MAX_VALUES = 20_000, 500_000


def score_random_folds(
    context: TrainingContext, threshold_policy: ThresholdPolicy, executor: Executor, budget: TimeBudget
) -> Score | None:
    """Return the score of a fast fit of `context` on random folds of a sample, or None if `budget` has expired."""
    if budget.is_expired:
        return None
    row_count = min(_MAX_ROWS, _MAX_VALUES // max(len(context.dataset.table.columns), 1))
    dataset, preset = replace(context.dataset.subsample_groups(row_count), groups=None, order=None), PRESETS["fast"]
    candidates = build_candidates(preset.build_learners(dataset, context.config.loss, "lightgbm"))
    config = replace(context.config, preset=preset, candidates=candidates, transductive_table=None)
    context = TrainingContext(dataset, build_folds(dataset, 3), config)
    result = cross_validate(context, executor, budget.allocate_fraction(0.5))
    out_of_fold = collect_out_of_fold_predictions(
        context, result.fold_results, result.raw_predictions, threshold_policy
    )
    score = get_metric(threshold_policy.metric).score(out_of_fold.predictions)
    return None if score.value is None else score
