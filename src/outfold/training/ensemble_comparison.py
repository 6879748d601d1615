"""The score of a quick ensemble, to show what a standalone learner's transparency costs."""

from dataclasses import dataclass

import numpy as np

from outfold.metrics.scoring import Score, get_metric
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.training.config import TrainingConfig, TrainingContext, build_candidates
from outfold.training.ensembling import predict_cross_fitted
from outfold.training.out_of_fold import collect_out_of_fold_predictions
from outfold.training.presets import PRESETS
from outfold.training.tasks import FoldResult, FoldTask, run_tasks
from outfold.training.train import TrainingRequest, TrainingResult

_SUFFICIENT_ROWS = 50_000  # a long table is compared on its last folds alone, and on two at least


@dataclass(frozen=True)
class EnsembleComparison:
    """The scores of a standalone learner, a quick ensemble and a constant, on the same out-of-fold rows."""

    score: Score
    ensemble_score: Score
    baseline_score: Score
    row_count: int

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        scores = {"score": self.score, "ensemble": self.ensemble_score, "baseline": self.baseline_score}
        return {name: score.value for name, score in scores.items()} | {"rows": self.row_count}


def compare_with_ensemble(
    request: TrainingRequest, training: TrainingResult, executor: Executor, budget: TimeBudget
) -> EnsembleComparison | None:
    """Fit the effort `fast` on the folds of a standalone learner. Return None for any other, or after a timeout."""
    context, policy, validation = request.context, request.threshold_policy, training.cross_validation
    if not context.config.is_standalone or budget.is_expired:
        return None
    loss, preset, fold_count = context.config.loss, PRESETS["fast"], len(context.folds)
    candidates = build_candidates(preset.build_learners(context.dataset, loss))
    context = TrainingContext(context.dataset, context.folds, TrainingConfig(loss, preset, candidates))
    fold_indices = range(fold_count)[-max(2, int(np.ceil(fold_count * _SUFFICIENT_ROWS / context.dataset.row_count))) :]
    results = run_tasks(
        context, [FoldTask(i, candidates) for i in fold_indices], executor, budget.allocate_fraction(0.7)
    )
    folds = [result for result in results if isinstance(result, FoldResult)]
    if any(fold.errors or any(curve.timed_out for curve in fold.learning_curves.values()) for fold in folds):
        return None
    standalone, ensemble = (
        collect_out_of_fold_predictions(context, folds, raw, policy)
        for raw in (
            validation.raw_predictions[-len(folds) :],
            predict_cross_fitted(context, candidates, candidates, folds, []),
        )
    )
    predictions = (standalone.predictions, ensemble.predictions, ensemble.baseline_predictions)
    score, ensemble_score, baseline_score = map(get_metric(policy.metric).score, predictions)
    return EnsembleComparison(score, ensemble_score, baseline_score, len(ensemble.row_indices))
