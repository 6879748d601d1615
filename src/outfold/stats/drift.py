"""Drift detection by the population stability index (PSI) of per-column histograms."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import log

import numpy as np

from outfold.data.distinct_values import count_distinct_numbers
from outfold.data.personal_data import has_personal_header, is_personal_column
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.findings import Finding
from outfold.parallel.threads import map_columns
from outfold.stats.binning import assign_bins
from outfold.stats.sampling import sample_table
from outfold.stats.value_counts import format_date

PSI_WARNING_THRESHOLD, PSI_ALERT_THRESHOLD = 0.1, 0.25  # the customary limits in credit scoring
MIN_DRIFT_TEST_ROWS = 50
_BIN_QUANTILES = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
_BINNING_SAMPLE_SIZE = 20_000  # the rows that determine the edges; all rows are counted
_MAX_COMPARISON_ROWS = 30_000
_MAX_CATEGORIES = 20
_FAMILYWISE_ERROR_RATE = 1e-3  # the probability of any finding on rows from the training distribution


@dataclass(frozen=True)
class ColumnHistogram:
    """Row counts between `edges`, or for `categories` and then all others. The last bin holds the missing values."""

    kind: Kind
    edges: tuple[float, ...]
    categories: tuple[str, ...]
    counts: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.counts) != len(self.edges) + len(self.categories) + 2 or min(self.counts) < 0:
            raise ValueError("a histogram needs one non-negative count for each bin")

    def assign_bins(self, values: ColumnValues) -> Array:
        """Return the index in `counts` of each of `values`."""
        if not isinstance(values, CategoricalArray):
            return assign_bins(values, np.array(self.edges), side="left")
        other_index, indices = len(self.categories), {name: index for index, name in enumerate(self.categories)}
        return np.array([*(indices.get(name, other_index) for name in values.categories), other_index + 1])[
            values.codes
        ]

    def format_bin_labels(self) -> list[str]:
        """Return a label for each of `counts`. An interval includes its upper edge."""
        edges = [_format_edge(edge, self.kind) for edge in self.edges]
        if edges:
            return [
                f"≤ {edges[0]}",
                *(f"{low} to {high}" for low, high in pairwise(edges)),
                f"> {edges[-1]}",
                "(missing)",
            ]
        return [*self.categories, "(other)" if self.categories else "(present)", "(missing)"]


@dataclass(frozen=True)
class TableHistograms:
    """The histograms of a table's columns. Those with the same bins can be added, one batch at a time."""

    columns: dict[str, ColumnHistogram]

    def compute_for_table(self, table: Table) -> TableHistograms:
        """Return the histograms of `table` with the same bins, omitting the columns that it lacks."""

        def count_column(name: str) -> tuple[str, ColumnHistogram]:
            bins = self.columns[name]
            return name, replace(bins, counts=_compute_bin_counts(table[name], bins.edges, bins.categories))

        names = [name for name in self.columns if name in table.columns]
        return TableHistograms(dict(map_columns(count_column, names, table.row_count)))

    def __add__(self, other: TableHistograms) -> TableHistograms:
        merged = self.columns | other.columns
        for name in self.columns.keys() & other.columns.keys():
            total = np.add(self.columns[name].counts, other.columns[name].counts)
            merged[name] = replace(merged[name], counts=tuple(total.tolist()))
        return TableHistograms(merged)


def compute_table_histograms(table: Table, names: Iterable[str] | None = None) -> TableHistograms:
    """Choose bins for the columns of `table` in `names` (by default all), and count their rows."""
    names = table.get_names() if names is None else names
    histograms = map_columns(lambda name: (name, _compute_histogram(table, name)), names, table.row_count)
    return TableHistograms(dict(histograms))


def compute_drift_histograms(train: Table, test: Table) -> tuple[TableHistograms, TableHistograms]:
    """Return the histograms of samples of `train` and `test`, for the columns of `test`, with the bins of `train`."""
    reference = compute_table_histograms(sample_table(train.select(test.columns), _MAX_COMPARISON_ROWS))
    return reference, reference.compute_for_table(sample_table(test, _MAX_COMPARISON_ROWS))


def compute_psi_by_column(reference: TableHistograms, current: TableHistograms) -> dict[str, float]:
    """Return the PSI of each column of `current` against `reference`, or 0 where the shift is not significant."""
    return {
        name: compute_significant_psi(
            np.array([reference.columns[name].counts, histogram.counts]), len(current.columns)
        )
        for name, histogram in current.columns.items()
    }


def detect_drift(reference: TableHistograms, current: TableHistograms) -> list[Finding]:
    """Return a finding for each large and significant shift from `reference` to `current`, the largest first."""
    return [
        Finding(
            "drift",
            (name,),
            f"{name!r} has shifted (PSI {psi:.2f}): "
            f"{describe_largest_shift(reference.columns[name], current.columns[name])}.",
            "Check that the column has the same definition as in training. If so, consider refitting on newer data.",
        )
        for name, psi in sorted(compute_psi_by_column(reference, current).items(), key=lambda item: -item[1])
        if psi >= PSI_WARNING_THRESHOLD
    ]


def _compute_histogram(table: Table, name: str) -> ColumnHistogram:
    values, kind = table[name], table.kinds[name]
    # Personal data gets no bins. A number that only has the format of a customer number may be an amount, and its
    # edges lie between its values, so it is binned unless its header is personal too.
    if (isinstance(values, CategoricalArray) or has_personal_header(name)) and is_personal_column(name, values):
        return ColumnHistogram(kind, (), (), _compute_bin_counts(values, (), ()))
    if isinstance(values, CategoricalArray):
        categories = _find_frequent_categories(values) if kind is Kind.CATEGORY else ()
        return ColumnHistogram(kind, (), categories, _compute_bin_counts(values, (), categories))
    return compute_quantile_histogram(values, _BIN_QUANTILES, kind)


def compute_quantile_histogram(values: Array, quantiles: Array, kind: Kind = Kind.NUMBER) -> ColumnHistogram:
    """Return the histogram of `values` with an edge near each of `quantiles`."""
    edges = _compute_midpoint_edges(values, quantiles)
    return ColumnHistogram(kind, edges, (), _compute_bin_counts(values, edges, ()))


def _compute_midpoint_edges(values: Array, quantiles: Array) -> tuple[float, ...]:
    """Return edges near `quantiles` and midway between two `values`, so that rounding moves no row across one."""
    if len(values) > _BINNING_SAMPLE_SIZE:  # with replacement, which is cheaper to draw for every column
        values = values[np.random.default_rng(0).integers(len(values), size=_BINNING_SAMPLE_SIZE)]
    distinct, counts = count_distinct_numbers(values.astype(np.float64))
    if len(distinct) < 2:
        return tuple((distinct[:, None] + np.outer(np.abs(distinct) + 1, [-1e-6, 1e-6])).ravel().tolist())
    indices = np.unique(np.searchsorted(counts.cumsum(), quantiles * counts.sum()).clip(max=len(distinct) - 2))
    return tuple((distinct[indices] / 2 + distinct[indices + 1] / 2).tolist())


def _find_frequent_categories(values: CategoricalArray) -> tuple[str, ...]:
    counts = values.counts
    codes = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    return tuple(values.categories[code] for code in codes if counts[code] >= max(10, len(values) / 200))


def _compute_bin_counts(values: ColumnValues, edges: tuple[float, ...], categories: tuple[str, ...]) -> tuple[int, ...]:
    if isinstance(values, CategoricalArray):
        count_by_category = dict(zip(values.categories, values.counts.tolist(), strict=True))
        counts = [count_by_category.get(category, 0) for category in categories]
        return (*counts, int(values.counts.sum()) - sum(counts), values.missing_count)
    missing_count = int(np.count_nonzero(np.isnan(values)))
    counts_above = np.array([len(values) - missing_count, *(np.count_nonzero(values > edge) for edge in edges), 0])
    return (*(-np.diff(counts_above)).tolist(), missing_count)


def compute_psi_terms(counts: Array) -> Array:
    """Return each bin's term of the PSI between the two rows of `counts`.

    A fraction is at least that of half a row of the smaller sample, so that an empty bin has a finite term.
    """
    row_counts = counts.sum(axis=1, keepdims=True)
    expected, actual = np.maximum(counts / row_counts, 0.5 / row_counts.min())
    return (actual - expected) * np.log(actual / expected)


def compute_significant_psi(counts: Array, test_count: int) -> float:
    """Return the bias-corrected PSI of the two rows of `counts`, or 0 if a G-test among `test_count` accepts them."""
    counts = counts[:, counts.any(axis=0)].astype(np.float64)
    row_counts, dof = counts.sum(axis=1, keepdims=True), counts.shape[1] - 1
    if row_counts.min() < MIN_DRIFT_TEST_ROWS or not dof:
        return 0.0
    pooled_fractions = counts.sum(axis=0) / row_counts.sum()
    statistic = 2 * float((counts * np.log(np.maximum(counts, 1) / (row_counts * pooled_fractions))).sum())
    # Chernoff's bound on the chi-squared tail is conservative, which sparse bins require.
    if statistic <= dof or (dof * log(statistic / dof) + dof - statistic) / 2 > log(
        _FAMILYWISE_ERROR_RATE / test_count
    ):
        return 0.0
    return float(compute_psi_terms(counts).sum() - dof * (1 / row_counts).sum())


def describe_largest_shift(reference: ColumnHistogram, current: ColumnHistogram) -> str:
    """Return a phrase for the set of values whose fraction differs most between `reference` and `current`."""
    fractions = np.array([reference.counts, current.counts]) / [[sum(reference.counts)], [sum(current.counts)]]
    if reference.kind in (Kind.NUMBER, Kind.DATE):
        fractions_above = fractions[:, -2:0:-1].cumsum(axis=1)[:, ::-1]
        fractions = np.column_stack([fractions_above, fractions[:, -1]])
        preposition = "after" if reference.kind is Kind.DATE else "above"
        labels = [f"{preposition} {_format_edge(edge, reference.kind)}" for edge in reference.edges]
    else:
        labels = [*map(repr, reference.categories), "in a rare or unseen category"]
    index = int(np.abs(fractions[1] - fractions[0]).argmax())
    label = labels[index] if index < len(labels) else "missing"
    return f"{fractions[1, index]:.0%} of rows are {label}, against {fractions[0, index]:.0%} in training"


def _format_edge(edge: float, kind: Kind) -> str:
    if kind is Kind.DATE:
        return format_date(edge)
    return f"{edge:,.0f}" if 1e5 <= abs(edge) < 1e15 else f"{edge:,.6g}"
