"""The comparison of a model with another set of predictions for the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.evaluation.bands import LIFT_BAND_COUNT, RankedOutcomes, get_predicted_rates
from outfold.evaluation.rates import WeightedOutcomes, estimate_proportion
from outfold.metrics.estimates import UndefinedMetricError
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Score, compute_standard_error, get_metric

RANKING_METRICS = ("auc", "gini", "ks", "average_precision")
# Whether the model and the other approve the set's rows.
_SWAP_SETS = {
    "both_approve": (True, True),
    "swap_in": (True, False),
    "swap_out": (False, True),
    "both_decline": (False, False),
}


@dataclass(frozen=True)
class DoubleLiftBand:
    """A band of equal exposure, in ascending order of the model's prediction relative to the other's."""

    rows: int
    exposure: float
    actual: Score
    expected: float | None
    other_expected: float | None


@dataclass(frozen=True)
class SwapSet:
    """The rows with one pair of decisions. The model alone approves `swap_in`, and the other alone `swap_out`."""

    name: str
    rows: int
    fraction: Score
    bad_rate: Score


@dataclass(frozen=True)
class Comparison:
    """A model's results beside those of the model or column `name`, on the `rows` that both predict."""

    name: str
    rows: int
    scores: dict[str, Score]
    other_scores: dict[str, Score]
    differences: dict[str, Score]  # the model's score minus the other's, paired by row
    double_lift: list[DoubleLiftBand]
    swap_sets: list[SwapSet]

    def find_winner(self, metric: str) -> str | None:
        """Return "model" or "other", whichever is significantly better by `metric`, or None if neither is."""
        difference = self.differences[metric]
        if difference.low is None or difference.high is None or difference.low <= 0 <= difference.high:
            return None
        return "model" if (difference.low > 0) == get_metric(metric).higher_is_better else "other"


def compare_predictions(
    name: str, predictions: PredictionSet, other: PredictionSet, metrics: Sequence[str], is_rank_only: bool = False
) -> Comparison:
    """Compare `predictions` with `other`. If `is_rank_only`, the values of `other` only order the rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        results = {
            metric: _compare_scores(metric, predictions, other)
            for metric in metrics
            if metric in RANKING_METRICS or not is_rank_only
        }
    scores, other_scores, differences = ({key: row[index] for key, row in results.items()} for index in range(3))
    double_lift = [] if is_rank_only else _compute_double_lift(predictions, other)
    swap_sets = _compute_swap_sets(predictions, other) if predictions.task is Task.BINARY else []
    return Comparison(name, len(predictions.y_true), scores, other_scores, differences, double_lift, swap_sets)


def _compare_scores(name: str, predictions: PredictionSet, other: PredictionSet) -> tuple[Score, Score, Score]:
    """Return both scores by the metric `name`, and their difference."""
    metric = get_metric(name)
    try:
        first, second = metric.estimate(predictions), metric.estimate(other)
    except UndefinedMetricError as reason:
        return metric.score(predictions), metric.score(other), Score(None, reason=str(reason))

    def build_score(value: float, influence: Array, bounds: tuple[float, float] = metric.bounds) -> Score:
        return Score.from_standard_error(value, compute_standard_error(influence, predictions.group_codes), bounds)

    difference = build_score(first[0] - second[0], first[1] - second[1], (-np.inf, np.inf))
    return build_score(*first), build_score(*second), difference


def _compute_double_lift(predictions: PredictionSet, other: PredictionSet) -> list[DoubleLiftBand]:
    """Band the rows by the ratio of the predictions or, unless all are positive, by their difference."""
    rates, other_rates = get_predicted_rates(predictions), get_predicted_rates(other)
    keys = rates / other_rates if min(rates.min(), other_rates.min()) > 0 else rates - other_rates
    ranked, bands = RankedOutcomes.from_predictions(predictions, keys), []
    other_expected = WeightedOutcomes.from_predictions(other).expected[ranked.row_indices]
    for rows in ranked.split_into_bands(LIFT_BAND_COUNT):
        band = ranked.outcomes[rows]
        expected_rates = band.expected_rate, replace(band, expected=other_expected[rows]).expected_rate
        bands.append(
            DoubleLiftBand(len(band), float(band.exposure.sum()), band.estimate_actual_rate(), *expected_rates)
        )
    return bands


def _compute_swap_sets(predictions: PredictionSet, other: PredictionSet) -> list[SwapSet]:
    """Return the swap sets, with the cut-off for `other` whose approval rate is nearest to the model's."""
    outcomes, weight = WeightedOutcomes.from_predictions(predictions), predictions.weight
    is_approved = np.asarray(predictions.predicted_classes == 0)
    ranks = np.unique(get_predicted_rates(other), return_inverse=True)[1]
    approved_weights = np.append(0, np.bincount(ranks, weight).cumsum())
    is_approved_by_other = ranks < np.abs(approved_weights - weight @ is_approved).argmin()
    swap_sets = []
    for name, (decision, other_decision) in _SWAP_SETS.items():
        mask = (is_approved == decision) & (is_approved_by_other == other_decision)
        fraction, rows = (
            estimate_proportion(weight * mask, weight, outcomes.group_codes),
            outcomes[np.flatnonzero(mask)],
        )
        swap_sets.append(SwapSet(name, len(rows), fraction, rows.estimate_actual_rate()))
    return swap_sets
