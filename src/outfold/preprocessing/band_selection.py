"""Supervised binning, which the `SupervisedBin` step and the glm and scorecard learners share.

A column is first divided into fine bands without the target. Those are then grouped into levels from their sums of the
loss's gradient and Hessian, so the same code bins a column alone or given the effects of the others.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.personal_data import MIN_CATEGORY_ROWS
from outfold.data.special_codes import find_codes
from outfold.data.table import Array, CategoricalArray, Kind
from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link
from outfold.preprocessing.bands import MISSING_LABEL, OTHER_LABEL, BandMember, Bands, format_member
from outfold.stats.partitioning import (
    BinSums,
    PartitionCost,
    divide_or_zero,
    find_best_partition,
    find_monotone_partition,
    find_round_number,
    is_feasible,
    measure_roundness,
    move_cuts_to_round_values,
    score_partition,
)

_MAX_FINE_BANDS = 120  # a column with more distinct values is cut near these quantiles
_FINE_QUANTILES = np.array([0, 0.001, 0.003, 0.01, *np.arange(1, 50) / 50, 0.99, 0.997, 0.999, 1])
_MIN_LEVEL_ROWS = 20
_MIN_EXPECTED_IF_PURE = 10  # occurrences of the absent outcome at the mean rate, for a pure level to stand alone
_SMALL_FRACTION = 0.05
_ROUNDING_TOLERANCE = 1.0  # the chi-square that a rounder cut may lose
_REVERSAL_PENALTY = 5.0  # the chi-square that each change of direction must add


@dataclass(frozen=True)
class BandLimits:
    """The limits of automatic bands."""

    max_bins: int  # the levels of ranges or categories; special codes and missing values come in addition
    min_fraction: float  # of the exposure, in each of those levels
    penalty: float  # the chi-square that each level must gain
    small_penalty: float = 0.0  # added for a level with under 5 % of the exposure


@dataclass(frozen=True)
class FixedBands:
    """A user's bands of one column. They are automatic unless `cuts` or `groups` is given."""

    cuts: tuple[BandMember, ...] | None = None
    groups: tuple[tuple[BandMember, ...], ...] | None = None  # the members of each share a level
    base: BandMember | None = None

    @property
    def is_automatic(self) -> bool:
        """Whether the levels are to be selected."""
        return self.cuts is None and self.groups is None

    @classmethod
    def from_bands(cls, bands: Bands, base_level: int | None = None) -> FixedBands:
        """Return the description that reproduces `bands`."""
        bands = bands.merge_ranges()
        members: list[list[BandMember]] = [[] for _ in range(bands.level_count)]
        for band_index, level in enumerate(bands.levels):
            members[level].append(bands.get_member(band_index))
        cuts = tuple(map(bands.format_value, bands.cuts)) if bands.kind is Kind.DATE else bands.cuts
        groups = tuple(tuple(group) for group in members if len(group) > 1 or not bands.range_count)
        return cls(cuts if bands.range_count else None, groups, None if base_level is None else members[base_level][0])

    def apply_groups(self, bands: Bands, levels: Array) -> Array:
        """Return the `levels` of `bands`, merged so that the members of each group share one."""
        for group in filter(None, self.groups or ()):
            member_levels = levels[[bands.find_band(member) for member in group]]
            levels = np.where(np.isin(levels, member_levels), member_levels[0], levels)
        return levels


class BinningProblem:
    """The training rows and the loss that bands are fitted to."""

    def __init__(self, dataset: Dataset, loss: BaseLoss, limits: BandLimits) -> None:
        self.dataset, self.loss = dataset, loss
        self.y, self.weights = loss.transform_target(dataset), loss.compute_weights(dataset)
        self.exposure = dataset.weights if dataset.exposure is None else dataset.weights * dataset.exposure
        is_counted, outcome_masks = self.weights > 0, {Link.LOG: [self.y > 0], Link.LOGIT: [self.y > 0, self.y == 0]}
        # A level that lacks one of these outcomes is pure, and has no finite maximum-likelihood coefficient.
        self._outcome_rows = [np.flatnonzero(mask & is_counted) for mask in outcome_masks.get(loss.link, [is_counted])]
        min_fraction = max(limits.min_fraction, 1e-9)
        self._min_exposure = min_fraction * self.exposure.sum() or 1.0
        self.cost = PartitionCost(limits.penalty, limits.max_bins, _SMALL_FRACTION / min_fraction, limits.small_penalty)
        self.min_rows = int(np.clip(dataset.row_count // 10, MIN_CATEGORY_ROWS, _MIN_LEVEL_ROWS))

    def limit_factor_count(self, count: int) -> int:
        """Return `count`, lowered to one factor for every ten rows with the rarest outcome, but not below three."""
        return min(count, max(3, min(map(len, self._outcome_rows)) // 10))

    def compute_initial_raw(self) -> Array:
        """Return the raw predictions of the offset and the intercept alone."""
        return self.loss.compute_offset(self.dataset) + self.loss.fit_intercept_only(self.dataset)

    def compute_derivatives(self, raw: Array) -> tuple[Array, Array]:
        """Return each row's weighted gradient and Hessian at `raw`, over the dispersion that the gradients show."""
        gradient, hessian = (values[:, 0] * self.weights for values in self.loss.compute_gradient_hessian(self.y, raw))
        precision = hessian.sum() / max(float(gradient @ gradient), 1e-12 * float(hessian @ hessian), 1e-300)
        return gradient * precision, hessian * precision

    def compute_support(self, bin_indices: Array, bin_count: int) -> Array:
        """Return each bin's exposure, rows and outcomes, as multiples of the minimum for a level."""
        exposure = np.bincount(bin_indices, self.exposure, bin_count)
        credit = exposure / (exposure.sum() * _MIN_EXPECTED_IF_PURE or 1.0)  # per row with the outcome
        return np.column_stack(
            [
                exposure / self._min_exposure,
                np.bincount(bin_indices, minlength=bin_count) / self.min_rows,
                *(
                    np.bincount(bin_indices[rows], minlength=bin_count) + credit * len(rows)
                    for rows in self._outcome_rows
                ),
            ]
        )

    def smooth_pure_levels(self, level_arrays: Iterable[Array]) -> Array:
        """Return `y` with half of the absent outcome spread over each pure level in any of `level_arrays`."""
        y, link = self.y, self.loss.link
        if link not in (Link.LOG, Link.LOGIT) or not self.weights @ y:
            return y
        for levels in level_arrays:
            row_counts = np.bincount(levels)
            for rows, change in zip(self._outcome_rows, (self.y[self.y > 0].mean(), -1.0), strict=False):
                if (is_pure := (np.bincount(levels[rows], minlength=len(row_counts)) == 0) & (row_counts > 0)).any():
                    y = y + change * divide_or_zero(0.5 * is_pure, row_counts).take(levels)
        return y.clip(0, 1) if link is Link.LOGIT else y * (self.weights @ self.y / (self.weights @ y))


class ColumnBinner:
    """Selects the levels of the column `name`, within any `fixed` bands and monotone `direction` (1, -1 or 0)."""

    def __init__(self, problem: BinningProblem, name: str, fixed: FixedBands | None = None, direction: int = 0) -> None:
        self.fixed, self.direction, self._cost = fixed or FixedBands(), direction, problem.cost
        self.fine_bands = _build_fine_bands(problem, name, self.fixed)
        self.band_indices = self.fine_bands.assign_bands(problem.dataset.table[name])
        self.band_count = len(self.fine_bands.band_types)
        self._support = problem.compute_support(self.band_indices, self.band_count)
        is_date = self.fine_bands.kind is Kind.DATE
        self._roundness = np.array([0 if is_date else measure_roundness(cut) for cut in self.fine_bands.cuts])

    def sum_derivatives(self, gradient: Array, hessian: Array, effects: Array | float = 0.0) -> BinSums:
        """Return the fine bands' sums of the Newton response, if the predictions already include their `effects`."""
        gradients, weights = (np.bincount(self.band_indices, part, self.band_count) for part in (gradient, hessian))
        return BinSums((effects * weights - gradients)[:, None], weights[:, None], self._support)

    def select_bands(self, sums: BinSums) -> Bands:
        """Return the fine bands with the levels that fit `sums` best."""
        sums = sums.center_response()
        if not self.fixed.is_automatic:
            levels, support = self.fixed.apply_groups(self.fine_bands, np.arange(self.band_count)), self._support[:, 2:]
            return self.fine_bands.with_levels(self._join_infeasible_levels(levels, replace(sums, support=support)))
        levels = np.arange(self.band_count) + self.band_count  # special codes and missing values stay apart
        if range_count := self.fine_bands.range_count:
            ranges = sums.take(np.arange(range_count))
            labels = self._partition_ranges(ranges)
            levels[:range_count] = move_cuts_to_round_values(ranges, labels, self._roundness, _ROUNDING_TOLERANCE)
        elif len(present := np.flatnonzero(sums.weights[:-1, 0])):
            order = present[np.argsort(sums.means[present].round(9), kind="stable")]
            levels[order] = find_best_partition(sums.take(order), self._cost)
        levels = self._join_infeasible_levels(levels, replace(sums, support=self._support[:, 1:]))
        return self.fine_bands.with_levels(levels)

    def score_bands(self, sums: BinSums, bands: Bands) -> float:
        """Return the chi-square by which the levels of `bands` fit `sums` better than a constant, less penalties."""
        return score_partition(sums.center_response(), np.array(bands.levels), self._cost)

    def _partition_ranges(self, sums: BinSums) -> Array:
        if self.direction:
            return find_monotone_partition(sums, self._cost, self.direction)
        free = find_best_partition(sums, self._cost)
        if not _count_reversals(sums, free):
            return free
        coarse = find_best_partition(sums, replace(self._cost, penalty=self._cost.penalty + _REVERSAL_PENALTY))
        candidates = [*(find_monotone_partition(sums, self._cost, direction) for direction in (1, -1)), coarse, free]
        return max(
            candidates,
            key=lambda labels: (
                score_partition(sums, labels, self._cost) - _REVERSAL_PENALTY * _count_reversals(sums, labels)
            ),
        )

    def _join_infeasible_levels(self, levels: Array, sums: BinSums) -> Array:
        """Return `levels`, with each one that lacks support joined to the feasible level of the nearest mean."""
        levels = np.unique(levels, return_inverse=True)[1]
        merged = sums.merge_bins(levels)
        feasible = np.flatnonzero(is_feasible(merged.support))
        if not len(feasible):
            return np.zeros_like(levels)
        row_weight = sums.weights.sum() / len(self.band_indices)
        shrunk_means = merged.totals / (merged.weights + _MIN_LEVEL_ROWS * row_weight + 1e-300)
        nearest = feasible[np.abs(shrunk_means - merged.means[feasible]).round(9).argmin(axis=1)]
        nearest[feasible] = feasible
        return nearest[levels]


def _count_reversals(sums: BinSums, labels: Array) -> int:
    """Return how often the means of the segments `labels` change between rising and falling."""
    return int(np.count_nonzero(np.diff(np.diff(sums.merge_bins(labels).means) > 0)))


def _build_fine_bands(problem: BinningProblem, name: str, fixed: FixedBands) -> Bands:
    values, bands = problem.dataset.table[name], Bands(name, problem.dataset.table.kinds[name])
    if isinstance(values, CategoricalArray):
        if fixed.cuts is not None:
            raise OptionError(f"{name!r} holds categories, so it takes groups and not cuts. See `numeric=`.")
        return replace(bands, categories=_select_categories(values, fixed, problem.min_rows))
    bands = replace(bands, codes=tuple(find_codes(values).tolist()))
    if fixed.is_automatic:
        return replace(bands, cuts=_find_candidate_cuts(values, bands.kind))
    if fixed.cuts is None:
        raise OptionError(f"{name!r} holds {bands.kind}s, so its groups need cuts too. See `categorical=`.")
    cuts = tuple(map(bands.parse_value, fixed.cuts))
    if not all(low < high for low, high in pairwise([-np.inf, *cuts, np.inf])):
        raise OptionError(f"The cuts of {name!r} must be finite and strictly increasing, not {list(fixed.cuts)}.")
    return replace(bands, cuts=cuts)


def _select_categories(values: CategoricalArray, fixed: FixedBands, min_rows: int) -> tuple[str, ...]:
    """Return the categories that `fixed` lists and, unless it lists the band of all others, the most frequent ones."""
    listed = {format_member(member) for group in fixed.groups or () for member in group}
    if OTHER_LABEL not in listed:  # a complete list, as a fit saves it, may have categories that new rows lack
        for category in sorted(listed - {MISSING_LABEL, *values.categories}):
            raise build_unknown_name_error("category", category, values.categories)
    counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
    codes = np.argsort(-counts, kind="stable")[: 0 if OTHER_LABEL in listed else _MAX_FINE_BANDS]
    frequent = codes[counts[codes] >= (min_rows if fixed.is_automatic else MIN_CATEGORY_ROWS)]
    return tuple(sorted(listed - {OTHER_LABEL, MISSING_LABEL} | {values.categories[code] for code in frequent}))


def _find_candidate_cuts(values: Array, kind: Kind) -> tuple[float, ...]:
    """Return a round value between each two distinct `values`, or else quantiles of them. A tied value has two."""
    ordered = np.sort(values[~np.isnan(values)].astype(np.float64))
    if not len(ordered):
        return ()
    knots = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if len(knots) > _MAX_FINE_BANDS:
        quantiles = ordered[(_FINE_QUANTILES * (len(ordered) - 1)).astype(np.intp)]
        tied = knots.searchsorted(quantiles[1:][np.diff(quantiles) == 0])
        knots = np.union1d(quantiles, knots.take([tied - 1, tied + 1], mode="clip"))
    find_cut = _find_round_date if kind is Kind.DATE else find_round_number
    return tuple(cut for low, high in pairwise(knots.tolist()) if low < (cut := find_cut(low, high)))


def _find_round_date(low: float, high: float) -> float:
    """Return the last start of a year, else of a month, a day, an hour or a second, in (`low`, `high`] if any."""
    timestamp = np.datetime64(int(high // 1), "s")
    starts = (float(timestamp.astype(f"M8[{unit}]").astype("M8[s]").astype(np.int64)) for unit in "YMDhs")
    return next((start for start in starts if start > low), low)
