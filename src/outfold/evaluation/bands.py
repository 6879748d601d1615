"""Tables over bands of equal exposure, in order of the prediction: lift, the Lorenz curve and cut-offs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.evaluation.rates import WeightedOutcomes, estimate_proportion, estimate_ratio
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Score

LIFT_BAND_COUNT, _CUMULATIVE_BAND_COUNT = 10, 20


@dataclass(frozen=True)
class LiftBand:
    """The rows with a predicted rate up to `max_prediction`, and above that of the previous band."""

    max_prediction: float
    rows: int
    exposure: float
    actual: Score
    expected: float | None
    lift: Score  # `actual` divided by the actual rate of all rows


@dataclass(frozen=True)
class LorenzPoint:
    """The fractions of the exposure and of the target in the rows with the lowest predicted rates."""

    exposure_fraction: float
    actual_fraction: Score


@dataclass(frozen=True)
class Cutoff:
    """The result of approving the rows whose probability of the positive (bad) class is at most `threshold`."""

    threshold: float
    approval_rate: Score
    bad_rate: Score  # of all approved rows
    band_rows: int  # the rows that the previous cut-off does not approve
    band_bad_rate: Score


@dataclass(frozen=True, eq=False)
class RankedOutcomes:
    """Outcomes in ascending order of `keys`, without the rows of zero weight."""

    outcomes: WeightedOutcomes
    keys: Array
    row_indices: Array

    @classmethod
    def from_predictions(cls, predictions: PredictionSet, keys: Array | None = None) -> RankedOutcomes:
        """Sort `predictions` by `keys`, which default to the predicted rate. A multiclass task has no such order."""
        if keys is None:
            keys = get_predicted_rates(predictions)
        order = np.argsort(keys)
        order = order[(predictions.weight[order] > 0) & (predictions.task is not Task.MULTICLASS)]
        return cls(WeightedOutcomes.from_predictions(predictions)[order], keys[order], order)

    def split_into_bands(self, band_count: int) -> list[slice]:
        """Return at most `band_count` slices of about equal exposure. Equal keys stay in one slice."""
        if not len(self.keys):
            return []
        totals = self.outcomes.exposure.cumsum()
        last_indices = totals.searchsorted(totals[-1] * (np.arange(1, band_count) / band_count - 1e-12))
        ends = self.keys.searchsorted(self.keys[last_indices], "right")
        return [slice(start, end) for start, end in pairwise(sorted({0, *ends.tolist(), len(totals)}))]

    def compute_lift(self) -> list[LiftBand]:
        """Return the actual and expected rates in bands of equal exposure."""
        outcomes, bands = self.outcomes, []
        for rows in self.split_into_bands(LIFT_BAND_COUNT):
            band, exposure = outcomes[rows], float(outcomes.exposure[rows].sum())
            # A lift is the band's fraction of the target over its fraction of the exposure, which banding fixes.
            scaled_actual = _keep_rows(outcomes.actual, rows) * (outcomes.exposure.sum() / exposure)
            lift = estimate_ratio(scaled_actual, outcomes.actual, outcomes.group_codes)
            rates = band.estimate_actual_rate(), band.expected_rate
            bands.append(LiftBand(float(self.keys[rows.stop - 1]), len(band), exposure, *rates, lift))
        return bands

    def compute_lorenz_curve(self) -> list[LorenzPoint]:
        """Return the Lorenz curve, or no points if the target is ever negative or never positive."""
        actual, exposure = self.outcomes.actual, self.outcomes.exposure
        if not actual.any() or actual.min() < 0:
            return []
        points = [
            LorenzPoint(
                float(exposure[: rows.stop].sum() / exposure.sum()),
                estimate_proportion(_keep_rows(actual, slice(rows.stop)), actual, self.outcomes.group_codes),
            )
            for rows in self.split_into_bands(_CUMULATIVE_BAND_COUNT)[:-1]
        ]
        return [LorenzPoint(0.0, Score(0.0, 0.0, 0.0)), *points, LorenzPoint(1.0, Score(1.0, 1.0, 1.0))]

    def compute_cutoffs(self) -> list[Cutoff]:
        """Return the cut-off at the top of each band, for a binary task."""
        outcomes, exposure = self.outcomes, self.outcomes.exposure
        return [
            Cutoff(
                float(self.keys[rows.stop - 1]),
                estimate_proportion(_keep_rows(exposure, slice(rows.stop)), exposure, outcomes.group_codes),
                outcomes[: rows.stop].estimate_actual_rate(),
                rows.stop - rows.start,
                outcomes[rows].estimate_actual_rate(),
            )
            for rows in self.split_into_bands(_CUMULATIVE_BAND_COUNT)
        ]


def get_predicted_rates(predictions: PredictionSet) -> Array:
    """Return the probability of the last class, or the prediction per unit of exposure."""
    return predictions.rates.y_pred if predictions.task is Task.REGRESSION else predictions.y_pred[:, -1]


def _keep_rows(values: Array, rows: slice) -> Array:
    """Return a copy of `values` that is 0 outside `rows`."""
    kept = np.zeros(len(values))
    kept[rows] = values[rows]
    return kept
