"""The step that bins columns by their target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Kind
from outfold.exceptions import DataError
from outfold.losses.registry import create_loss
from outfold.model_selection.splitters import Folds
from outfold.plan import ops
from outfold.plan.lazy import CachedColumn
from outfold.preprocessing.band_selection import BandLimits, BinningProblem, ColumnBinner
from outfold.preprocessing.base import ColumnChange, ColumnStep, Drop, StepOutput
from outfold.preprocessing.pipeline import refit_by_fold
from outfold.stats.partitioning import compute_weight_of_evidence

_DIRECTIONS = {"auto": 0, "up": 1, "down": -1}


@dataclass(frozen=True)
class SupervisedBin(ColumnStep):
    """Replace each value with the weight of evidence (WoE) or the mean target of its bin, as a scorecard bins it.

    Numbers and dates are cut at round values, and categories are grouped. Missing values and each special code have
    their own bin if they have the rows for it. WoE has the sign that `WeightOfEvidence` gives it.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    max_bins : int, default 10
        The maximum number of ranges or groups.
    min_fraction : float, default 0.01
        The minimum fraction of the rows, or of the weight or exposure, in each of them.
    penalty : float, default 4.0
        The chi-square that each bin must add.
    monotone : {"auto", "up", "down"}, default "auto"
        The direction of the target over a number's bins. "auto" allows a reversal only if it is significant.
    """

    max_bins: Annotated[int, Meta(ge=2, le=100)] = 10
    min_fraction: Annotated[float, Meta(ge=0, le=0.5)] = 0.01
    penalty: Annotated[float, Meta(ge=0, le=1e12)] = 4.0
    monotone: Literal["auto", "up", "down"] = "auto"

    suits = (Kind.NUMBER, Kind.DATE, Kind.CATEGORY)
    uses_target = True

    def cross_fit(self, dataset: Dataset, columns: Sequence[str], folds: Folds) -> StepOutput:
        """Return the changes, and out-of-fold values that are computed only if they are read."""

        def compute_out_of_fold(name: str) -> Array:
            rows = dataset.with_table(dataset.table.select([name]))
            return np.asarray(refit_by_fold(self, rows, [name], folds)[1][name])

        changes = list(self.learn(dataset, columns))
        return changes, {name: CachedColumn(partial(compute_out_of_fold, name)) for name in columns}

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        if dataset.class_count > 2:
            raise DataError(f"This step needs a binary or numeric target, not {dataset.class_count} classes.")
        if not dataset.weights.any():
            return [ops.Lookup(name, name, [], [], unseen=0.0, missing=0.0)]
        loss = create_loss("rmse" if dataset.exposure is None else "poisson", dataset.class_count)
        problem = BinningProblem(dataset, loss, BandLimits(self.max_bins, self.min_fraction, self.penalty))
        binner = ColumnBinner(problem, name, direction=_DIRECTIONS[self.monotone])
        bands = binner.select_bands(binner.sum_derivatives(*problem.compute_derivatives(problem.compute_initial_raw())))
        levels = np.take(bands.levels, binner.band_indices)
        amounts = (problem.exposure, dataset.weights * problem.smooth_pure_levels([levels]))
        exposure, totals = (np.bincount(levels, amount, bands.level_count) for amount in amounts)
        values = compute_weight_of_evidence(totals, exposure - totals) if dataset.class_count else totals / exposure
        bands = bands.merge_ranges()
        band_ops = bands.build_ops(name)
        lookup = ops.Lookup(name, name, np.arange(len(bands.levels)), values.take(bands.levels))
        return [*band_ops, lookup, *map(Drop, {op.output for op in band_ops} - {name})]
