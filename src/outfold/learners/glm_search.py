"""The search for a GLM's bands and interactions, by backfitting Newton steps on each column's sums."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np

from outfold.data.table import Array
from outfold.learners.rating import BandedTerm
from outfold.losses.link import Link
from outfold.parallel.time_budget import TimeBudget
from outfold.preprocessing.band_selection import BinningProblem, ColumnBinner
from outfold.preprocessing.bands import Bands
from outfold.stats.partitioning import BinSums, PartitionCost, divide_or_zero, find_best_partition, is_feasible

_SWEEP_STEP_SIZES = (0.5, 0.7, 1.0, 1.0)  # short first steps let correlated columns share an effect
_MAX_LINK_STEP = 1.0  # a longer Newton step overshoots under a log or logit link
_MAX_INTERACTION_LEVELS = 6  # per column
_INTERACTION_PENALTY_RATIO = 1.25  # to a band's penalty, because many more partitions are compared
_MAX_INTERACTING_FACTORS, _MAX_SCREENED_PAIRS = 10, 12


class Backfitting:
    """An approximate additive fit of `problem`, whose predictions are `raw`."""

    def __init__(self, problem: BinningProblem, budget: TimeBudget) -> None:
        self.problem, self.raw, self._budget = problem, problem.compute_initial_raw(), budget

    def select_factors(self, binners: Sequence[ColumnBinner], required: Collection[str], max_count: int) -> list[Bands]:
        """Return the bands of the `required` columns and of the best others, each binned given the rest."""
        effects = {binner: np.zeros(binner.band_count) for binner in binners}
        selected: dict[ColumnBinner, tuple[float, Bands]] = {}
        for step_size in _SWEEP_STEP_SIZES:
            for binner in binners:
                sums = binner.sum_derivatives(*self.problem.compute_derivatives(self.raw), effects[binner])
                bands = binner.select_bands(sums)
                score, levels = binner.score_bands(sums, bands), np.array(bands.levels)
                selected.pop(binner, None)
                if bands.column in required or (score > 0 and bands.level_count > 1 and len(selected) < max_count):
                    selected[binner] = score, bands
                else:
                    levels = np.zeros_like(levels)
                step = step_size * self._limit_step(sums.merge_bins(levels).means[levels] - effects[binner])
                effects[binner] += step
                self.raw[:, 0] += step.take(binner.band_indices)
            if self._budget.is_expired:
                break
        return [bands for _, bands in sorted(selected.values(), key=lambda entry: -entry[0])]

    def add_term(self, term: BandedTerm) -> None:
        """Add a value for each cell of `term` to the predictions."""
        cells = term.compute_cells()
        for _ in range(3):
            gradient, hessian = (np.bincount(cells, values) for values in self.problem.compute_derivatives(self.raw))
            self.raw[:, 0] += self._limit_step(divide_or_zero(-gradient, hessian)).take(cells)

    def select_interactions(
        self, factors: Sequence[BandedTerm], excluded: Collection[set[str]]
    ) -> Iterator[BandedTerm]:
        """Yield and add the best interaction of `factors` that is not in `excluded`, for as long as one has a gain."""
        pairs = (
            _FactorPair(self.problem, first, second)
            for first, second in combinations(factors[:_MAX_INTERACTING_FACTORS], 2)
            if {first.bands[0].column, second.bands[0].column} not in excluded
        )
        while not self._budget.is_expired:
            derivatives = self.problem.compute_derivatives(self.raw)
            results = [(*pair.select_grid(*derivatives), pair) for pair in pairs]
            results = sorted((result for result in results if result[0] > 0), key=lambda result: -result[0])
            if not results:
                return
            self.add_term(results[0][1])
            yield results[0][1]
            pairs = (pair for _, _, pair in results[1:_MAX_SCREENED_PAIRS])

    def select_grid(self, first: BandedTerm, second: BandedTerm) -> BandedTerm:
        """Return the best interaction of the factors `first` and `second`, even if it has no gain."""
        return _FactorPair(self.problem, first, second).select_grid(*self.problem.compute_derivatives(self.raw))[1]

    def _limit_step(self, step: Array) -> Array:
        return step.clip(-_MAX_LINK_STEP, _MAX_LINK_STEP) if self.problem.loss.link in (Link.LOG, Link.LOGIT) else step


class _FactorPair:
    """The two-way table of the levels of two factors, which an interaction groups into a coarser grid."""

    def __init__(self, problem: BinningProblem, first: BandedTerm, second: BandedTerm) -> None:
        self._term = BandedTerm(first.bands + second.bands, first.band_indices + second.band_indices)
        self._penalty, (row_count, column_count) = problem.cost.penalty * _INTERACTION_PENALTY_RATIO, self._term.shape
        cells = self._term.compute_cells()
        self._support = problem.compute_support(cells, row_count * column_count).reshape(row_count, column_count, -1)
        self._cells = cells.astype(np.min_scalar_type(row_count * column_count))

    def select_grid(self, gradient: Array, hessian: Array) -> tuple[float, BandedTerm]:
        """Return the penalized gain of the best grid, and its term. The two axes are partitioned in turn."""
        shape, cells = self._term.shape, self._cells.astype(np.intp)
        totals, weights = (
            np.bincount(cells, part, shape[0] * shape[1]).reshape(shape) for part in (-gradient, hessian)
        )
        tables, labels = (totals, weights, self._support), [np.arange(size) for size in shape]
        for iteration, axis in enumerate((0, 1, 0, 1)):
            other_labels = labels[1 - axis]
            membership = (np.arange(other_labels.max() + 1)[:, None] == other_labels).astype(np.float64)
            merged = [np.einsum("gj,ij...->ig...", membership, table.swapaxes(0, axis)) for table in tables]
            support = merged[2].reshape(shape[axis], -1) if iteration else merged[2].sum(axis=1)
            sums = BinSums(merged[0], merged[1], support)
            order = np.arange(shape[axis]) if self._term.bands[axis].range_count else _order_by_main_contrast(sums)
            # The first pass only splits in two, because its cells are still too fine for the limits and the penalty.
            penalty, max_count = (self._penalty * other_labels.max(), _MAX_INTERACTION_LEVELS) if iteration else (0, 2)
            labels[axis] = np.empty(shape[axis], np.intp)
            labels[axis][order] = find_best_partition(sums.take(order), PartitionCost(penalty, max_count))
        grid, parameter_count = sums.merge_bins(labels[1]), int(labels[0].max() * labels[1].max())
        is_valid = parameter_count and is_feasible(grid.support).all()
        bands = (
            part.with_levels(groups.take(part.levels)) for part, groups in zip(self._term.bands, labels, strict=True)
        )
        gain = grid.center_response().gain - self._penalty * parameter_count if is_valid else 0.0
        return gain, BandedTerm(tuple(bands), self._term.band_indices)


def _order_by_main_contrast(sums: BinSums) -> Array:
    """Return the order of the bins along the first singular vector of their standardized residuals."""
    row_scales, column_scales = (np.sqrt(sums.weights.sum(axis=axis) + 1e-150) for axis in (1, 0))
    vector = np.linalg.svd(sums.totals / np.outer(row_scales, column_scales), full_matrices=False).U[:, 0]
    return np.argsort(vector / row_scales, kind="stable")
