"""Optimal partitions of ordered bins into segments, and round numbers to cut at."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from math import ceil, floor, log10

import numpy as np

from outfold.data.table import Array


@dataclass(frozen=True, eq=False)
class BinSums:
    """The sums over the rows of each bin, which is the first axis of every array.

    A segment's gain is its `totals` squared over its `weights`, added over the second axis. With inverse-variance
    weights, a difference of gains is a chi-square statistic.
    """

    totals: Array  # (bins, outputs): of weight times response
    weights: Array  # (bins, outputs)
    support: Array  # (bins, constraints): a segment is feasible if every one adds up to at least 1

    @property
    def means(self) -> Array:
        """The mean response of each bin, for the first output."""
        return divide_or_zero(self.totals[:, 0], self.weights[:, 0])

    @property
    def gain(self) -> float:
        """The gain with one segment per bin."""
        return float(divide_or_zero(self.totals**2, self.weights).sum())

    def take(self, bin_indices: Array) -> BinSums:
        """Return the bins at `bin_indices`."""
        return BinSums(self.totals[bin_indices], self.weights[bin_indices], self.support[bin_indices])

    def merge_bins(self, labels: Array) -> BinSums:
        """Return one bin for each value of `labels`, which are numbered from 0."""
        membership = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float64)
        return BinSums(membership @ self.totals, membership @ self.weights, membership @ self.support)

    def center_response(self) -> BinSums:
        """Return the sums of the response less its mean, so that one segment has no gain."""
        mean = divide_or_zero(self.totals.sum(axis=0), self.weights.sum(axis=0))
        return replace(self, totals=self.totals - mean * self.weights)


@dataclass(frozen=True)
class PartitionCost:
    """The gain that each segment must add, and the limit on their number."""

    penalty: float
    max_segments: int
    small_support: float = 0.0  # a segment with less of the first support must also add `small_penalty`
    small_penalty: float = 0.0

    def compute_penalties(self, first_support: Array) -> Array:
        """Return the penalty of each segment, given its `first_support`."""
        return self.penalty + self.small_penalty * (first_support < self.small_support)


def divide_or_zero(totals: Array, weights: Array) -> Array:
    """Return `totals` over `weights`, and 0 where a weight is not positive."""
    return np.divide(totals, weights, out=np.zeros(totals.shape), where=weights > 0)


def is_feasible(support: Array) -> Array:
    """Return whether `support` reaches 1, up to rounding, in every entry of its last axis."""
    return (support > 1 - 1e-9).all(axis=-1)


def find_best_partition(sums: BinSums, cost: PartitionCost) -> Array:
    """Return each bin's segment in the feasible partition with the largest gain, less the penalties of `cost`.

    Dynamic programming makes the result exact. If no partition is feasible, there is one segment.
    """
    bin_count = len(sums.totals)
    totals, weights, support = map(_sum_segments, (sums.totals, sums.weights, sums.support))
    gains = divide_or_zero(totals**2, weights).sum(axis=0) - cost.compute_penalties(support[0])  # by stop, then start
    gains[~is_feasible(np.moveaxis(support, 0, -1)) | ~np.tri(bin_count + 1, k=-1, dtype=bool)] = -np.inf
    best, scores, last_starts = gains[:, 0], [gains[-1, 0]], []
    for _ in range(min(cost.max_segments, bin_count) - 1):
        candidates = gains + best
        last_starts.append(candidates.argmax(axis=1))
        best = candidates[np.arange(bin_count + 1), last_starts[-1]]
        scores.append(best[-1])
    labels, stop = np.zeros(bin_count, np.intp), bin_count
    for starts in reversed(last_starts[: np.argmax(scores)]):
        stop = starts[stop]
        labels[stop:] += 1
    return labels


def find_monotone_partition(sums: BinSums, cost: PartitionCost, direction: int) -> Array:
    """Return `find_best_partition` of the isotonic blocks of `sums`, whose means rise (`direction` 1) or fall (-1)."""
    from scipy.optimize import isotonic_regression  # slow to import, and scoring does not need it

    blocks = isotonic_regression(sums.means, weights=sums.weights[:, 0] + 1e-12, increasing=direction > 0).blocks
    block_labels = np.repeat(np.arange(len(blocks) - 1), np.diff(blocks))
    return find_best_partition(sums.merge_bins(block_labels), cost)[block_labels]


def score_partition(sums: BinSums, labels: Array, cost: PartitionCost) -> float:
    """Return the gain of the segments `labels`, less their penalties beyond that of a single segment."""
    segments = sums.merge_bins(labels)
    return segments.gain - float(cost.compute_penalties(segments.support[:, 0]).sum()) + cost.penalty


def move_cuts_to_round_values(sums: BinSums, labels: Array, roundness: Array, tolerance: float) -> Array:
    """Return the segments `labels`, with each cut moved to the highest `roundness` that loses at most `tolerance`.

    `roundness[i]` is that of the cut after bin i. Segments stay feasible, and their means keep their order.
    """
    totals, weights, support = (
        np.cumulative_sum(part, axis=0, include_initial=True) for part in (sums.totals, sums.weights, sums.support)
    )
    totals, weights, bounds = totals[:, 0], weights[:, 0], np.flatnonzero(np.diff(labels, prepend=-1, append=-1))

    def compute_directions(bounds: Array) -> Array:
        return np.diff(divide_or_zero(np.diff(totals[bounds]), np.diff(weights[bounds]))) > 0

    directions = compute_directions(bounds)
    for index in range(1, len(bounds) - 1):
        start, current, stop = bounds[index - 1 : index + 2]
        cuts = np.arange(start + 1, stop)
        gains = sum(
            divide_or_zero((totals[cuts] - totals[end]) ** 2, abs(weights[cuts] - weights[end]))
            for end in (start, stop)
        )
        is_rounder = roundness[cuts - 1] > roundness[current - 1]
        candidates = cuts[is_rounder & (gains >= np.take(gains, current - start - 1) - tolerance)]
        for cut in sorted(candidates, key=lambda cut: (-roundness[cut - 1], abs(cut - current))):
            moved = np.where(bounds == current, cut, bounds)
            if is_feasible(np.diff(support[moved], axis=0)).all() and (compute_directions(moved) == directions).all():
                bounds = moved
                break
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def measure_roundness(number: float) -> float:
    """Return the decimal position of the last nonzero digit of `number`, plus a half if that digit is 5."""
    if not number:
        return np.inf
    _, digits, exponent = Decimal(repr(number)).normalize().as_tuple()
    return int(exponent) + (digits[-1] == 5) / 2


def find_round_number(low: float, high: float) -> float:
    """Return the number above `low` and at most `high` that has the fewest digits. A final 5 counts as half a digit."""
    if low < 0 <= high:
        return 0.0
    return next((number for number in _generate_round_numbers(high, max(-low, high)) if low < number <= high), high)


def _generate_round_numbers(number: float, magnitude: float) -> Iterator[float]:
    """Yield `number`, rounded down to ever finer steps that start above `magnitude`."""
    for exponent in count(ceil(log10(magnitude)) - 1, -1):
        if exponent < -300 or magnitude > 1e17 * 10.0**exponent:
            return
        for step in (10, 5):
            multiple = floor(number / 10.0**exponent / step + 1e-9)
            yield float(f"{multiple * step}e{exponent}")


def _sum_segments(values: Array) -> Array:
    """Return the sums of `values[start:stop]`, with the shape (columns, stop, start)."""
    cumulative = np.zeros((values.shape[1], len(values) + 1))
    np.cumsum(values.T, axis=1, out=cumulative[:, 1:])
    return cumulative[:, :, None] - cumulative[:, None, :]


def compute_weight_of_evidence(goods: Array, bads: Array) -> Array:
    """Return the log of each bin's fraction of `goods` over its fraction of `bads`, or 0 if it lacks either."""
    is_defined = (goods > 0) & (bads > 0)
    return np.log(np.divide(goods * bads.sum(), bads * goods.sum(), out=np.ones(len(goods)), where=is_defined))
