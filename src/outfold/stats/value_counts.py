"""The value counts of a column, and the descriptive statistics and histogram bins derived from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from outfold.data.distinct_values import count_distinct_numbers
from outfold.data.table import Array, CategoricalArray, ColumnValues
from outfold.stats.binning import assign_bins

_BIN_COUNT = 20
_MAX_CATEGORIES = 14
_QUARTILES = (0.25, 0.5, 0.75)
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class DescriptiveStatistics:
    """Summary statistics of the non-missing values of a numeric column."""

    mean: float
    standard_deviation: float
    skewness: float
    minimum: float
    quartiles: tuple[float, float, float]
    maximum: float
    zero_fraction: float

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        return {
            "mean": self.mean,
            "deviation": self.standard_deviation,
            "skew": self.skewness,
            "least": self.minimum,
            "quartiles": self.quartiles,
            "most": self.maximum,
            "zeros": self.zero_fraction,
        }


@dataclass(frozen=True, eq=False)
class HistogramBins:
    """The bins of a chart. Each is a union of fine bins, and the last of both kinds holds the missing values."""

    labels: list[str]
    lower_edge_labels: list[str]  # empty unless the bins are ranges
    fine_bin_to_bin: Array
    fine_bin_edges: Array  # the lower edge of each fine bin after the first


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """The distinct values of a column and their frequencies."""

    keys: Array  # the sorted numbers or category codes that occur
    counts: Array
    missing_count: int

    @classmethod
    def from_values(cls, values: ColumnValues) -> ValueCounts:
        """Count the distinct `values`."""
        if isinstance(values, CategoricalArray):
            return cls(np.flatnonzero(values.counts), values.counts[values.counts > 0], values.missing_count)
        keys, counts = count_distinct_numbers(values)
        return cls(keys.astype(np.float64), counts, len(values) - int(counts.sum()))

    def compute_quantiles(self, probabilities: Sequence[float]) -> Array:
        """Return the quantiles at `probabilities`, interpolated linearly as in NumPy and pandas."""
        cumulative_counts = self.counts.cumsum()
        ranks = np.array(probabilities) * (cumulative_counts[-1] - 1)
        lower, upper = self.keys[np.searchsorted(cumulative_counts, [np.floor(ranks), np.ceil(ranks)], "right")]
        return np.where(lower == upper, lower, lower * (1 - ranks % 1) + upper * (ranks % 1))

    def compute_statistics(self) -> DescriptiveStatistics:
        """Return the statistics of a numeric column that has at least one value."""
        row_count = self.counts.sum()
        scale = max(abs(self.keys[0]), abs(self.keys[-1])) or 1.0  # the square of 1e300 would overflow
        mean = self.keys / scale @ self.counts / row_count
        deviations = self.keys / scale - mean
        squares = deviations * deviations * self.counts
        variance = squares.sum() / row_count
        return DescriptiveStatistics(
            mean=float(mean * scale),
            standard_deviation=float(np.sqrt(squares.sum() / max(row_count - 1, 1)) * scale),
            skewness=float(squares @ deviations / row_count / variance**1.5) if variance > 0 else 0.0,
            minimum=float(self.keys[0]),
            quartiles=tuple(self.compute_quantiles(_QUARTILES).tolist()),
            maximum=float(self.keys[-1]),
            zero_fraction=float(self.counts[self.keys == 0].sum() / row_count),
        )

    def build_categorical_bins(
        self, categories: Sequence[str], min_rows: int = 1, max_count: int = _MAX_CATEGORIES
    ) -> HistogramBins:
        """Return a bin for each of the most frequent `categories` with at least `min_rows`, and one for the rest.

        Each category is a fine bin.
        """
        codes = self.keys[np.argsort(-self.counts, kind="stable")]
        shown_codes = codes if len(codes) <= max_count + 1 else codes[:max_count]
        shown_codes = shown_codes[: np.count_nonzero(self.counts >= min_rows)]
        labels = [categories[code] for code in shown_codes]
        if len(shown_codes) < len(codes):
            labels.append(f"{len(codes) - len(shown_codes):,} others")
        fine_bin_to_bin = np.append(np.full(len(categories), max(len(labels) - 1, 0)), len(labels))
        fine_bin_to_bin[shown_codes] = np.arange(len(shown_codes))
        return HistogramBins(labels, [], fine_bin_to_bin, np.empty(0))

    def build_numeric_bins(self, is_date: bool) -> HistogramBins:
        """Return a bin for each value if there are few, else ranges whose fine bins also split at the quartiles."""
        if len(self.keys) <= 1.25 * _BIN_COUNT:
            labels = _format_edge_labels(self.keys, is_date)
            return HistogramBins(labels, [], np.arange(len(labels) + 1), self.keys[1:])
        quantile_edges, uniform_edges = self._compute_equal_frequency_edges(), self._compute_uniform_edges(is_date)
        edges = quantile_edges if uniform_edges is None else uniform_edges
        fine_edges = np.unique(np.concatenate([edges, quantile_edges, self.compute_quantiles(_QUARTILES)]))
        edge_labels = _format_edge_labels(np.append(self.keys[:1], edges), is_date)
        labels = [*(f"{low} to under {high}" for low, high in pairwise(edge_labels)), f"{edge_labels[-1]} and above"]
        fine_bin_to_bin = np.concatenate([[0], assign_bins(fine_edges, edges), [len(labels)]])
        return HistogramBins(labels, edge_labels, fine_bin_to_bin, fine_edges)

    def _compute_uniform_edges(self, is_date: bool) -> Array | None:
        """Return round, evenly spaced edges with the tails in the outer bins, or None if one bin would dominate."""
        low, high = self.compute_quantiles([0.005, 0.995])
        width = high / _BIN_COUNT - low / _BIN_COUNT
        if not 1e-9 * max(abs(low), abs(high)) < width < 1e300:
            return None
        unit = _SECONDS_PER_DAY if is_date and width > _SECONDS_PER_DAY else 10 ** np.floor(np.log10(width))
        step = unit * (np.ceil(width / unit) if is_date else next(m for m in (1, 2, 5, 10) if m * unit >= 0.8 * width))
        step = step if (self.keys % 1).any() else max(step, 1)
        # Formatting removes the rounding error of the product, so that a value of 0.3 equals the edge at 0.3.
        edges = np.array([float(f"{index * step:.13g}") for index in np.arange(low // step + 1, high // step + 1)])
        edges = edges[edges > self.keys[0]]
        sizes = np.bincount(np.searchsorted(edges, self.keys, "right"), self.counts)
        return edges if sizes.max() <= 0.6 * sizes.sum() else None

    def _compute_equal_frequency_edges(self) -> Array:
        """Return the edges of bins of similar size, in which a very frequent value has its own bin."""
        weights = np.minimum(self.counts, -(-(self.counts.sum() - self.counts.max()) // (_BIN_COUNT // 2)))
        return self.keys[1:][np.diff((weights.cumsum() - weights) * _BIN_COUNT // weights.sum()) > 0]


def assign_fine_bins(values: ColumnValues, bins: HistogramBins) -> Array:
    """Return the index of each of `values` among the fine bins of `bins`."""
    if isinstance(values, CategoricalArray):
        return np.where(values.codes < 0, np.intp(len(bins.fine_bin_to_bin) - 1), values.codes)
    # Compare in the precision of `values`, so that a float32 0.7 equals the edge at 0.7.
    return assign_bins(values, bins.fine_bin_edges.astype(values.dtype if values.dtype.kind == "f" else np.float64))


def count_fine_bins(values: ColumnValues, value_counts: ValueCounts, bins: HistogramBins) -> Array:
    """Return the number of `values` in each fine bin of `bins`, from their `value_counts`."""
    if isinstance(values, CategoricalArray):
        return np.append(values.counts, values.missing_count)
    keys = value_counts.keys.astype(values.dtype) if values.dtype.kind == "f" else value_counts.keys
    counts = np.bincount(assign_fine_bins(keys, bins), value_counts.counts, len(bins.fine_bin_to_bin) - 1)
    return np.append(counts.astype(np.intp), value_counts.missing_count)


def _format_edge_labels(edges: Array, is_date: bool) -> list[str]:
    """Return the shortest labels that distinguish `edges`."""
    for digit_count in (3, 4, 6, 9, 15):
        labels = [
            format_date(edge, with_time=digit_count > 3) if is_date else format_significant_digits(edge, digit_count)
            for edge in edges.tolist()
        ]
        if len(set(labels)) == len(labels):
            break
    return labels


def format_significant_digits(number: float, digits: int = 4) -> str:
    """Format `number` to at least `digits` significant digits. Separators start at 10,000, so a year has none."""
    if abs(number) >= 1e15 or abs(number) < 10 ** (digits - 1):
        return f"{number + 0.0:.{digits}g}"
    return f"{number:,.0f}" if abs(number) >= 10_000 else f"{number:.0f}"


def format_date(seconds: float, with_time: bool = False) -> str:
    """Format `seconds` since the Unix epoch as an ISO date, followed by the time if `with_time` is set."""
    timestamp = datetime(1970, 1, 1) + timedelta(seconds=min(max(seconds, -6e10), 2.5e11))
    return timestamp.isoformat(" ", "seconds") if with_time else timestamp.date().isoformat()
