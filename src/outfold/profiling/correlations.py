"""Pairwise associations between columns, and the data of their heatmap and scatter plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outfold.data.table import Array, CategoricalArray, Kind, Table
from outfold.parallel.threads import map_in_threads
from outfold.profiling.column_profile import ProfileTarget, merge_other_codes
from outfold.stats.sampling import sample_row_indices, sample_rows, sample_table
from outfold.stats.value_counts import DescriptiveStatistics

type StatisticsByColumn = Mapping[str, DescriptiveStatistics]

_MAX_NUMERIC_COLUMNS, _MAX_CATEGORICAL_COLUMNS, _MAX_CATEGORIES = 1000, 100, 20
_BLOCK_VALUE_COUNT, _MAX_SAMPLE_ROWS = 500_000, 20_000
_MAX_PAIRS, _MAX_HEATMAP_COLUMNS = 1000, 30
_MAX_SCATTER_PLOTS, _MAX_SCATTER_MATRIX_COLUMNS, _MAX_SCATTER_POINTS = 6, 4, 400
_MEASURE_NAMES = ("Pearson", "correlation ratio", "Cramér's V")  # by the number of categorical columns in the pair


@dataclass(frozen=True)
class CorrelationPair:
    """The association between two columns.

    Parameters
    ----------
    a, b : str
        The column names.
    r : float
        The value of `measure`: from -1 to 1 for Pearson's r, and from 0 to 1 otherwise.
    measure : str
        `Pearson`, `correlation ratio` or `Cramér's V`.
    """

    a: str
    b: str
    r: float
    measure: str


@dataclass(frozen=True)
class ScatterPlot:
    """Two correlated numeric columns to plot."""

    x: str
    y: str
    r: float
    regression_lines: list[list[float] | None]  # each class's least-squares line, as x0, x1, y0, y1


@dataclass(frozen=True)
class CorrelationSummary:
    """The strongest associations of a table, and the data of their charts."""

    pairs: list[CorrelationPair]  # in decreasing order of absolute value
    heatmap_columns: list[str]
    heatmap_matrix: list[list[float]]
    scatter_plots: list[ScatterPlot]
    scatter_matrix_columns: list[str]
    points: dict[str, list[float]]  # a sample of the rows
    point_classes: list[int] | None


def compute_correlations(
    table: Table, statistics: StatisticsByColumn, target: ProfileTarget | None
) -> CorrelationSummary:
    """Correlate the columns of `table`, which are in decreasing order of priority. Numeric ones have `statistics`."""
    numeric_names = [name for name in table.columns if name in statistics][:_MAX_NUMERIC_COLUMNS]
    categorical_names = table.get_names(Kind.CATEGORY)[:_MAX_CATEGORICAL_COLUMNS]
    names = [*numeric_names, *categorical_names]
    pearson = _compute_pearson_matrix(table.select(numeric_names), statistics)
    ratios, cramers_v = _compute_categorical_associations(table, categorical_names, numeric_names, statistics)
    matrix = np.block([[pearson, ratios.T], [ratios, cramers_v]]).clip(-1, 1)
    pairs = _find_strongest_pairs(matrix, names, len(numeric_names))
    heatmap_names = list(dict.fromkeys(name for pair in pairs for name in (pair.a, pair.b)))[:_MAX_HEATMAP_COLUMNS]
    heatmap_indices = _order_by_similarity(matrix, [names.index(name) for name in heatmap_names])

    row_indices = sample_row_indices(table.row_count, _MAX_SAMPLE_ROWS)
    classes = target.y[row_indices] if target and target.class_labels else np.zeros_like(row_indices)
    plottable_names = [
        name for name in numeric_names if table.kinds[name] is Kind.NUMBER and _has_interior_median(statistics[name])
    ]
    plottable_pairs = [pair for pair in pairs if pair.a in plottable_names and pair.b in plottable_names]
    plots = [
        _build_scatter_plot(pair, table.select([pair.b, pair.a]).take(row_indices), classes, statistics)
        for rank, pair in enumerate(plottable_pairs[:_MAX_SCATTER_PLOTS])
        if rank < 3 or abs(pair.r) >= 0.2
    ]
    matrix_names = plottable_names[:_MAX_SCATTER_MATRIX_COLUMNS]
    plotted_names = dict.fromkeys([*matrix_names, *(name for plot in plots for name in (plot.x, plot.y))])
    point_indices = sample_rows(row_indices, _MAX_SCATTER_POINTS)
    return CorrelationSummary(
        pairs=pairs,
        heatmap_columns=[names[index] for index in heatmap_indices],
        heatmap_matrix=matrix[np.ix_(heatmap_indices, heatmap_indices)].round(3).tolist(),
        scatter_plots=plots,
        scatter_matrix_columns=matrix_names,
        points={name: table.get_array(name)[point_indices].astype(np.float64).tolist() for name in plotted_names},
        point_classes=target.y[point_indices].tolist() if target and target.class_labels else None,
    )


def _find_strongest_pairs(matrix: Array, names: Sequence[str], numeric_count: int) -> list[CorrelationPair]:
    first, second = np.triu_indices(len(names), 1)
    order = np.argsort(-np.abs(matrix[first, second]), kind="stable")[:_MAX_PAIRS]  # NaN sorts last
    return [
        CorrelationPair(
            names[a], names[b], float(matrix[a, b]), _MEASURE_NAMES[(a >= numeric_count) + (b >= numeric_count)]
        )
        for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True)
        if not np.isnan(matrix[a, b])
    ]


def _has_interior_median(statistics: DescriptiveStatistics) -> bool:
    return statistics.minimum < statistics.quartiles[1] < statistics.maximum


def _standardize_columns(table: Table, statistics: StatisticsByColumn) -> Array:
    """Return the z-scores of `table`, with the shape (columns, rows)."""
    matrix = np.empty((len(table.columns), table.row_count))
    for scores, name in zip(matrix, table.columns, strict=True):
        np.subtract(table.get_array(name), statistics[name].mean, out=scores, dtype=np.float64)
        scores /= statistics[name].standard_deviation or 1
    return matrix


def _compute_pearson_matrix(table: Table, statistics: StatisticsByColumn) -> Array:
    """Return Pearson's r for each pair of columns of `table`, over the rows in which both are present.

    Each sum is taken over all rows, minus the rows in which the other column is missing.
    """
    incomplete = np.flatnonzero([np.isnan(table.get_array(name).min(initial=0)) for name in table.columns])
    block_size = _BLOCK_VALUE_COUNT // max(len(table.columns), 1)

    def compute_block_sums(start: int) -> tuple[Array, Array, Array, Array]:
        block = _standardize_columns(table.take(slice(start, start + block_size)), statistics)
        is_nan = np.isnan(block[incomplete])
        for index, mask in zip(incomplete, is_nan, strict=True):
            block[index, mask.nonzero()[0]] = 0
        indicators = is_nan.astype(np.float64).T
        return block @ block.T, indicators.T @ indicators, block @ indicators, np.square(block, out=block) @ indicators

    products, missing_counts, sums, squares = np.zeros((4, len(table.columns), len(table.columns)))
    starts = range(0, table.row_count, block_size)
    for block_products, block_counts, block_sums, block_squares in map_in_threads(compute_block_sums, starts):
        products += block_products
        missing_counts[np.ix_(incomplete, incomplete)] += block_counts
        sums[:, incomplete] -= block_sums
        squares[:, incomplete] -= block_squares
    row_counts = table.row_count - missing_counts.diagonal() - missing_counts.diagonal()[:, None] + missing_counts
    with np.errstate(invalid="ignore", divide="ignore"):
        centered_squares = squares + products.diagonal()[:, None] - sums**2 / row_counts
        centered_squares[(centered_squares < 1e-9) | (row_counts < min(10, table.row_count))] = np.nan
        return (products - sums * sums.T / row_counts) / np.sqrt(centered_squares * centered_squares.T)


def _build_indicator_matrix(values: CategoricalArray) -> Array:
    """Return an indicator row for each frequent category of `values`, including missing, and one for all others."""
    counts = np.append(values.missing_count, values.counts)
    frequent_codes = np.argsort(-counts, kind="stable")[: min(_MAX_CATEGORIES, np.count_nonzero(counts))]
    codes = merge_other_codes(values.codes.astype(np.intp) + 1, frequent_codes)
    return codes == np.arange(codes.max() + 1)[:, None]


def _compute_categorical_associations(
    table: Table, categorical_names: Sequence[str], numeric_names: Sequence[str], statistics: StatisticsByColumn
) -> tuple[Array, Array]:
    """Return the bias-corrected correlation ratios (categorical by numeric) and Cramér's V on a sample of `table`."""
    if not categorical_names:
        return np.empty((0, len(numeric_names))), np.empty((0, 0))
    sample = sample_table(table.select([*numeric_names, *categorical_names]), _MAX_SAMPLE_ROWS)
    blocks = [_build_indicator_matrix(sample.get_categorical(name)) for name in categorical_names]
    dof, total_dof = np.array([len(block) - 1 for block in blocks]), sample.row_count - 1
    offsets = np.cumsum(dof + 1) - dof - 1
    indicators = np.concatenate(blocks, dtype=np.float32)
    indicators /= np.sqrt(indicators.sum(axis=1, keepdims=True))
    scores = np.nan_to_num(_standardize_columns(sample.select(numeric_names), statistics), copy=False)
    scores -= scores.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        explained = np.add.reduceat((indicators @ scores.T.astype(np.float32)) ** 2, offsets) / (scores**2).sum(axis=1)
        squared_ratios = 1 - (1 - explained) * total_dof / (total_dof - dof[:, None])
        squared_phi = np.add.reduceat(np.add.reduceat((indicators @ indicators.T) ** 2, offsets), offsets, axis=1) - 1
        corrected_dof = dof - dof**2 / total_dof  # Bergsma's correction
        squared_v = (squared_phi - np.outer(dof, dof) / total_dof) / np.minimum.outer(corrected_dof, corrected_dof)
    return np.sqrt(squared_ratios.clip(0, 1)), np.sqrt(squared_v.clip(0, 1))


def _order_by_similarity(matrix: Array, indices: list[int]) -> list[int]:
    """Return `indices` in a greedy order that makes the correlated columns of `matrix` adjacent."""
    order, remaining = indices[:1], indices[1:]
    while remaining:
        similarities = np.nan_to_num(np.abs(matrix[np.ix_(order[-3:], remaining)])).max(axis=0)
        order.append(remaining.pop(int(similarities.argmax())))
    return order


def _build_scatter_plot(
    pair: CorrelationPair, points: Table, classes: Array, statistics: StatisticsByColumn
) -> ScatterPlot:
    """Return the plot of `pair`, with a line for each of `classes`. `points` has the x column and then the y column."""
    x, y = _standardize_columns(points, statistics)

    def fit_line(mask: Array) -> list[float] | None:
        if mask.sum() < 3 or not np.ptp(x[mask]):
            return None
        centered = x[mask] - x[mask].mean()
        x_ends = np.quantile(x[mask], [0.005, 0.995])
        y_ends = y[mask].mean() + (x_ends - x[mask].mean()) * (centered @ y[mask]) / (centered @ centered)
        axes = (x_ends, statistics[pair.b]), (y_ends, statistics[pair.a])
        return [float(end * axis.standard_deviation + axis.mean) for ends, axis in axes for end in ends]

    lines = [fit_line((classes == code) & ~np.isnan(x + y)) for code in range(classes.max() + 1)]
    return ScatterPlot(pair.b, pair.a, pair.r, lines)
