"""Selection of candidates, stages and ensemble weights from validation predictions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outfold.data.table import Array, Table
from outfold.ensemble.balance import compute_balance_shift
from outfold.ensemble.weighting import WeightedEnsemble, fit_ensemble_weights
from outfold.losses.link import Link
from outfold.preprocessing.downsampling import MajorityDownsampler
from outfold.stats.sampling import sample_row_indices
from outfold.training.config import Candidate, TrainingContext
from outfold.training.tasks import FoldResult

_MIN_RELATIVE_WEIGHT = 0.5  # over the mean weight, for a candidate to be selected
_MAX_WEIGHTED_PREDICTIONS = 1_000_000  # rows times outputs; a few weights need no more
_DEFAULT_STAGE = 12  # where no other fold can select one


@dataclass(frozen=True, eq=False)
class EnsembleConfig:
    """The members of an ensemble, with the stage and the weight of each."""

    members: tuple[Candidate, ...]
    stages: dict[str, int]
    ensemble: WeightedEnsemble

    def predict_raw(self, fold_result: FoldResult) -> Array:
        """Return the ensemble's raw predictions for the validation rows of `fold_result`."""
        return fold_result.init_score + self.ensemble.combine_predictions(_stack_predictions(fold_result, self.stages))


def sum_validation_losses(name: str, fold_results: Sequence[FoldResult]) -> Array:
    """Return the total loss of the candidate `name` by stage. A fold that stopped earlier repeats its last loss."""
    curves = [
        result.learning_curves[name].validation_losses for result in fold_results if name in result.learning_curves
    ]
    stage_count = max(map(len, curves))
    return np.sum([curve + curve[-1:] * (stage_count - len(curve)) for curve in curves], axis=0)


def find_best_stage(name: str, fold_results: Sequence[FoldResult]) -> int:
    """Return the stage at which the candidate `name` has the lowest total loss in `fold_results`."""
    return int(np.nanargmin(sum_validation_losses(name, fold_results))) if fold_results else _DEFAULT_STAGE


def select_candidates(
    context: TrainingContext, candidates: Sequence[Candidate], fold_results: Sequence[FoldResult]
) -> tuple[Candidate, ...]:
    """Return the best of each family of `candidates` and, in a race, only those with enough weight in an ensemble."""
    families = defaultdict(list)
    for candidate in candidates:
        families[candidate.family].append(candidate)
    if not fold_results:
        return tuple(family[0] for family in families.values())
    best = tuple(
        min(family, key=lambda candidate: np.nanmin(sum_validation_losses(candidate.name, fold_results)))
        for family in families.values()
    )
    if not context.config.race_learners or len(best) == 1:
        return best
    weights = fit_ensemble_config(context, best, fold_results).ensemble.weights
    min_weight = _MIN_RELATIVE_WEIGHT * weights.mean()
    return tuple(candidate for candidate, weight in zip(best, weights, strict=True) if weight >= min_weight)


def fit_ensemble_config(
    context: TrainingContext,
    members: tuple[Candidate, ...],
    fold_results: Sequence[FoldResult],
    stages: dict[str, int] | None = None,
) -> EnsembleConfig:
    """Select each member's stage, unless `stages` are given, and fit the ensemble weights on `fold_results`."""
    stages = stages or {member.name: find_best_stage(member.name, fold_results) for member in members}
    fold_results = [result for result in fold_results if stages.keys() <= result.learning_curves.keys()]
    if not fold_results or context.config.is_standalone:
        return EnsembleConfig(members, stages, WeightedEnsemble(np.full(len(members), 1 / len(members))))
    loss, targets = context.config.loss, context.dataset.with_table(Table({}, {}, context.dataset.row_count))
    validation = targets.take(np.concatenate([result.row_indices for result in fold_results]))
    downsampler = MajorityDownsampler.from_dataset(validation, 5, 30_000)
    rows, row_indices = downsampler.resample(validation), downsampler.select_row_indices(validation)
    init_score = np.concatenate([result.init_score for result in fold_results])[row_indices]
    predictions = np.concatenate([_stack_predictions(result, stages) for result in fold_results], axis=1)[
        :, row_indices
    ]
    weights = loss.compute_weights(rows) / loss.compute_weights(targets).mean()
    sampled = sample_row_indices(rows.row_count, _MAX_WEIGHTED_PREDICTIONS // loss.output_count)
    y = loss.transform_target(rows)[sampled]
    ensemble = fit_ensemble_weights(loss, y, weights[sampled], init_score[sampled], predictions[:, sampled])
    if loss.link is Link.LOG:
        predicted = loss.link.inverse_transform(init_score + ensemble.combine_predictions(predictions))
        shift = compute_balance_shift(float(rows.weights @ rows.target), float(rows.weights @ predicted))
        ensemble = replace(ensemble, intercept=ensemble.intercept + shift)
    return EnsembleConfig(members, stages, ensemble)


def predict_cross_fitted(
    context: TrainingContext,
    candidates: Sequence[Candidate],
    members: tuple[Candidate, ...],
    fold_results: Sequence[FoldResult],
    selection_results: Sequence[FoldResult],
) -> list[Array]:
    """Return each fold's raw predictions from the ensemble that the other folds select.

    `members` were selected from `candidates` on `selection_results`, so those folds repeat the selection without
    themselves.
    """
    predictions = []
    for result in fold_results:
        fold_members = members
        if result in selection_results:
            others = [other for other in selection_results if other is not result]
            fold_members = select_candidates(context, candidates, others)
        others = [other for other in fold_results if other is not result]
        predictions.append(fit_ensemble_config(context, fold_members, others).predict_raw(result))
    return predictions


def _stack_predictions(fold_result: FoldResult, stages: dict[str, int]) -> Array:
    curves = fold_result.learning_curves
    return np.stack([curves[name].get_raw_predictions(stage) for name, stage in stages.items()], dtype=np.float64)
