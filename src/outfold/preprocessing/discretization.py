"""Steps based on order statistics: clipping, binning and ranking."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import NormalDist
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from outfold.data.distinct_values import count_distinct_numbers
from outfold.data.table import Array, Kind, Table
from outfold.plan import ops
from outfold.preprocessing.option_validation import FiniteFloat, IntAtLeastTwo, Proportion
from outfold.preprocessing.scaling import BaseScaler
from outfold.preprocessing.statistics import (
    compute_column_limits,
    compute_order_statistics,
    compute_quantile,
    compute_sorted_quantiles,
    count_non_missing,
    get_float_series,
    sort_non_missing,
)

_MIN_PROBABILITY = 1e-7  # scikit-learn's bound on the normal scale: 5.2 standard deviations
_NORMAL_SCORE_STEP = 0.02  # keeps the error of linear interpolation below 0.0003
_TIE_OFFSET_FRACTION = 1e-6  # of the distance to the adjacent value


@dataclass(frozen=True)
class Clip(BaseScaler):
    """Clip (winsorize) numbers to training quantiles or to fixed limits.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    quantiles : (float, float), default (0.01, 0.99)
        The lower and upper quantiles. Ignored if `low` or `high` is set.
    low : float, optional
        The fixed lower limit.
    high : float, optional
        The fixed upper limit.
    """

    quantiles: tuple[Proportion, Proportion] = (0.01, 0.99)
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quantiles[0] > self.quantiles[1] or (
            self.low is not None and self.high is not None and self.low > self.high
        ):
            raise self.build_error(
                f"The limits are reversed: quantiles={self.quantiles}, low={self.low}, high={self.high}."
            )

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        if self.low is not None or self.high is not None:
            yield ops.Clip(name, name, self.low, self.high)
        elif (values := get_float_series(table, name)).count():
            yield ops.Clip(name, name, *(compute_quantile(values, probability) for probability in self.quantiles))


@dataclass(frozen=True)
class Bin(BaseScaler):
    """Discretize numbers into bins. A bin includes its lower edge, and the outer bins are unbounded.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    bins : int, default 5
        The number of bins. There are fewer if there are too few distinct values.
    strategy : {"quantile", "width"}, default "quantile"
        Equal-frequency or equal-width bins.
    edges : sequence of float, optional
        Strictly increasing cut points. Overrides `bins` and `strategy`.
    output : {"ordinal", "category"}, default "ordinal"
        The bin's index from 0, or its interval as a category.
    """

    bins: Annotated[int, Meta(ge=2, le=100_000)] = 5
    strategy: Literal["quantile", "width"] = "quantile"
    edges: Sequence[FiniteFloat] | None = None
    output: Literal["ordinal", "category"] = "ordinal"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.edges is not None and any(low >= high for low, high in pairwise(self.edges)):
            raise self.build_error(f"edges must be strictly increasing, got {list(self.edges)}.")

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        if self.edges is not None:
            edges = np.array(self.edges)
        elif self.strategy == "quantile":
            edges = _compute_quantile_edges(table.get_array(name), self.bins)
        else:
            edges = _compute_uniform_edges(*compute_column_limits(table, name), self.bins)
        yield ops.Bucket(name, name, edges)
        if self.output == "category":
            yield ops.Lookup(name, name, np.arange(len(edges) + 1), _format_intervals(edges))


def _compute_uniform_edges(minimum: float, maximum: float, bins: int) -> Array:
    width = (maximum / 2 - minimum / 2) / bins * 2  # halved first, because the range may overflow
    return np.array(sorted({minimum + cut * width for cut in range(1, bins)}) if minimum < maximum else [])


def _compute_quantile_edges(values: Array, bins: int) -> Array:
    """Return scikit-learn's quantile edges of `values`, unless ties would leave a bin empty."""
    if not (count := count_non_missing(values)):
        return np.empty(0)
    cuts = range(count, bins * count, count)
    minimum, *neighbors = compute_order_statistics(
        values, [0, *(rank // bins for cut in cuts for rank in (cut - 1, cut))]
    )
    edges = [below / 2 + above / 2 for below, above in zip(neighbors[::2], neighbors[1::2], strict=True)]
    if all(smallest < edge for smallest, edge in zip([minimum, *neighbors[1::2]], edges, strict=False)):
        return np.array(edges)
    return _compute_tied_edges(values, bins)


def _compute_tied_edges(values: Array, bins: int) -> Array:
    """Return the edges of up to `bins` non-empty bins. A value that fills a bin counts as one, and the rest share."""
    distinct, counts = count_distinct_numbers(values.astype(np.float64))
    stops = np.arange(1, len(distinct))
    if len(distinct) > bins:
        full_counts = np.append(0, np.sort(counts)[::-1][: bins - 1].cumsum())
        bin_size = ((counts.sum() - full_counts) / (bins - np.arange(bins))).min()
        sizes = np.minimum(counts / bin_size, 1)
        stops = 1 + np.flatnonzero(np.diff(np.floor(sizes.cumsum() - sizes / 2)))
    below, above = distinct[stops - 1], distinct[stops]
    return np.maximum(below / 2 + above / 2, np.nextafter(below, np.inf))


def _format_intervals(edges: Array) -> list[str]:
    for digits in range(6, 18):
        texts = [f"{edge:.{digits}g}" for edge in (-np.inf, *edges, np.inf)]
        if len(set(texts)) == len(texts):
            break
    return [f"[{low}, {high})" for low, high in pairwise(texts)]


@dataclass(frozen=True)
class Rank(BaseScaler):
    """Replace numbers with their rank among the training values. Ties get their mean rank.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    scaled : bool, default True
        Whether ranks run from 0 to 1. If False, they run from 1 to the number of values.
    points : int, default 20000
        The maximum number of distinct values that are ranked exactly. The others are interpolated.
    """

    scaled: bool = True
    points: IntAtLeastTwo = 20_000

    optional_kinds = (Kind.DATE,)

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        sorted_values = sort_non_missing(table, name)
        sorted_values = sorted_values if len(sorted_values) else np.zeros(1)
        starts = np.flatnonzero(np.concatenate([[True], sorted_values[1:] != sorted_values[:-1], [True]]))
        knot_indices = np.arange(len(starts) - 1)
        if len(knot_indices) > self.points:
            knot_indices = (
                np.searchsorted(starts, np.linspace(0, len(sorted_values) - 1, self.points).astype(np.intp), "right")
                - 1
            )
            knot_indices = knot_indices[np.diff(knot_indices, prepend=-1) > 0]
        ranks = (starts[knot_indices] + starts[knot_indices + 1] - 1) / 2
        yield ops.Interpolate(
            name,
            name,
            sorted_values[starts[knot_indices]],
            ranks / max(len(sorted_values) - 1, 1) if self.scaled else ranks + 1,
        )


@dataclass(frozen=True)
class RankGauss(BaseScaler):
    """Map numbers to a normal distribution, through linearly interpolated quantiles of all training rows.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    points : int, default 1000
        The number of quantiles.
    """

    points: IntAtLeastTwo = 1000

    optional_kinds = (Kind.DATE,)

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        sorted_values = sort_non_missing(table, name)
        if not len(sorted_values) or sorted_values[0] == sorted_values[-1]:
            yield ops.Interpolate(name, name, [0.0], [0.0])
            return
        count = min(self.points, len(sorted_values))
        probabilities, scores = _compute_normal_scores(count)
        knots = compute_sorted_quantiles(sorted_values, np.linspace(0, 1, count))
        scale = 2.0 ** (2 + count.bit_length())  # dividing by it is exact, and keeps the slopes finite
        values = np.maximum.accumulate(np.interp(probabilities, np.linspace(0, 1, count), knots / scale) * scale)
        yield ops.Interpolate(name, name, *_resolve_ties(values, probabilities, scores))


@cache
def _compute_normal_scores(count: int) -> tuple[Array, Array]:
    """Return the probabilities and normal scores of `count` quantiles, with extra points where curvature is high."""
    normal = NormalDist()
    scores = np.arange(-5.19, 5.2, _NORMAL_SCORE_STEP)
    extra_probabilities = [normal.cdf(score) for score in scores if normal.pdf(score) * _NORMAL_SCORE_STEP * count < 1]
    probabilities = np.union1d(np.linspace(0, 1, count), extra_probabilities)
    return probabilities, np.array(
        [normal.inv_cdf(probability) for probability in probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)]
    )


def _resolve_ties(values: Array, probabilities: Array, scores: Array) -> tuple[Array, Array]:
    """Return interpolation knots that map a tied value to its middle probability, and its neighbors to the ends."""
    distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
    last, tied = first + counts - 1, np.flatnonzero(counts > 1)
    middle = scores[first]
    inner = tied[(tied > 0) & (tied < len(distinct) - 1)]
    middle[inner] = [
        NormalDist().inv_cdf(probability)
        for probability in (probabilities[first[inner]] + probabilities[last[inner]]) / 2
    ]
    middle[-1] = scores[-1]
    offsets, below, above = np.diff(distinct * _TIE_OFFSET_FRACTION), tied[tied > 0], tied[tied < len(distinct) - 1]
    x = np.concatenate([distinct, distinct[below] - offsets[below - 1], distinct[above] + offsets[above]])
    x, unique_indices = np.unique(x, return_index=True)
    return x, np.concatenate([middle, scores[first[below]], scores[last[above]]])[unique_indices]
