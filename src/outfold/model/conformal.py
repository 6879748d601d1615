"""Normalized conformal prediction intervals: out-of-fold residuals, each divided by its row's predicted scale."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from outfold.data.table import Array, Kind, Table
from outfold.exceptions import OptionError
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel

PREDICTION_COLUMN = "\0prediction"  # the scale model's input for the prediction; no column can have this name
_MAX_CONFORMITY_SCORES = 1999


@dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """The calibration from which prediction intervals of any coverage are computed."""

    scale_model: AdditiveModel  # predicts the log of a row's expected absolute residual
    conformity_scores: tuple[float, ...]  # absolute residuals over their scales, ascending, at evenly spaced ranks
    is_nonnegative: bool  # whether every training target was at least 0

    @classmethod
    def from_scores(cls, scale_model: AdditiveModel, scores: Array, is_nonnegative: bool) -> ConformalIntervals:
        """Calibrate on the `scores` of rows on which neither the model nor `scale_model` was fitted."""
        count = min(len(scores), _MAX_CONFORMITY_SCORES)
        ranks = -(-np.arange(1, count + 1) * (len(scores) + 1) // (count + 1))
        return cls(scale_model, tuple(np.sort(scores)[ranks - 1].tolist()), is_nonnegative)

    def get_conformal_quantile(self, coverage: float) -> float:
        """Return the half-width, in units of a row's scale, that contains the fraction `coverage` of new rows."""
        if not (isinstance(coverage, float) and 0 < coverage < 1):
            raise OptionError(f"`interval=` must be between 0 and 1, such as 0.9 for 90 %, not {coverage!r}.")
        count = len(self.conformity_scores)
        rank = max(1, ceil(coverage * (count + 1) - 1e-9))
        if rank > count:
            max_coverage = int(1e4 * count / (count + 1)) / 1e4
            raise OptionError(
                f"`interval=` must be at most {max_coverage:g} for this model's {count:,} calibration scores, "
                f"not {coverage:g}."
            )
        return self.conformity_scores[rank - 1]

    def compute_bounds(self, link: Link, prediction: Array, log_scale: Array, coverage: float) -> dict[str, Array]:
        """Return `lower` and `upper` around `prediction`, given the scale model's raw prediction `log_scale`."""
        center = to_residual_scale(link, prediction)
        half_width = self.get_conformal_quantile(coverage) * Link.LOG.inverse_transform(log_scale)
        lower, upper = center - half_width, center + half_width
        if link is Link.LOG1P:
            lower, upper = link.inverse_transform(lower[:, None]), link.inverse_transform(upper[:, None])
        if self.is_nonnegative:
            lower = np.maximum(lower, 0)
        return {"lower": np.minimum(lower, prediction), "upper": np.maximum(upper, prediction)}


def to_residual_scale(link: Link, values: Array) -> Array:
    """Return `values` on the scale on which a model with `link` minimizes its residuals."""
    return np.log1p(values) if link is Link.LOG1P else values


def add_prediction_column(table: Table, prediction: Array) -> Table:
    """Return `table` with `prediction` as an input of the scale model."""
    columns, kinds = {**table.columns, PREDICTION_COLUMN: prediction}, {**table.kinds, PREDICTION_COLUMN: Kind.NUMBER}
    return Table(columns, kinds, table.row_count)
