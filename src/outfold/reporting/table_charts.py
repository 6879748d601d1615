"""Charts of a table profile: column distributions, rankings and scatter plots."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from outfold.data.schema import Role
from outfold.data.table import Array
from outfold.profiling.column_profile import BinnedDistribution, ColumnProfile
from outfold.profiling.correlations import CorrelationSummary
from outfold.profiling.table_profile import TableProfile
from outfold.reporting.charts import Axis, Chart, Series, Values, build_bar_chart, get_series_color, group_bars

_MAX_RANKED_COLUMNS = 12
_MAX_COLUMN_CHARTS, _MAX_COLUMN_CHART_BYTES = 100, 300_000
_MIN_ROWS_IN_LIMITS, _MIN_INTERVAL_ROWS_IN_LIMITS = 5, 30  # a smaller bin's mean, or interval, does not widen the axis
_CARDINALITY_BOUNDS = {"0–1": 1, "2": 2, "3–10": 10, "11–100": 100, "101–1,000": 1000, "over 1,000": np.inf}


def sort_columns_by_priority(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Return `columns` with the special roles first, and then the inputs by descending strength."""
    return sorted(columns, key=lambda column: (column.role is Role.INPUT, -(column.strength or 0)))


def build_overview_charts(table: TableProfile) -> dict[str, Chart]:
    """Build the `cardinality` chart, and those of `strength`, `missing` and `drift` that have a positive value."""
    rankings = {
        "strength": {column.name: column.strength or 0 for column in table.strongest},
        "missing": {column.name: column.missing / table.row_count for column in table.columns},
        "drift": {column.name: column.drift or 0 for column in table.columns},
    }
    groups = np.searchsorted(list(_CARDINALITY_BOUNDS.values()), [column.distinct for column in table.columns])
    counts = np.bincount(groups, minlength=len(_CARDINALITY_BOUNDS))
    cardinality = build_bar_chart(list(_CARDINALITY_BOUNDS), {"": counts}, horizontal=True)
    charts = {"cardinality": replace(cardinality, y_axis=Axis("columns", is_integer=True), height=260)}
    for kind, values in rankings.items():
        if names := sorted(filter(values.get, values), key=lambda name: -values[name])[:_MAX_RANKED_COLUMNS]:
            bars = {"": [values[name] for name in names]}
            charts[kind] = build_bar_chart(names, bars, percent=kind == "missing", horizontal=True)
    return charts


def build_target_chart(table: TableProfile, weighting: str) -> Chart:
    """Build the distribution of the target."""
    assert table.target is not None
    assert table.target.distribution is not None
    distribution = table.target.distribution
    x_axis = _build_bin_axis(table.target, distribution)
    bars, y_axis = _build_size_bars(distribution, x_axis, "primary"), Axis(weighting, is_percent=True)
    if not table.class_labels:
        return Chart([bars], x_axis, y_axis)
    colors = {label: get_series_color(index) for index, label in enumerate(table.class_labels)}
    series = [
        Series("bars", [index], [bars.y[index]], label, colors.get(label, "grey"))
        for index, label in enumerate(distribution.labels)
    ]
    return Chart(series, x_axis, y_axis, is_horizontal=True, height=max(180, 50 + 18 * len(series)))


def iter_column_charts(table: TableProfile, weighting: str) -> Iterator[tuple[ColumnProfile, list[Chart]]]:
    """Yield the strongest columns with their charts, up to a fixed number and total size."""
    columns = [c for c in sort_columns_by_priority(table.columns) if c.distribution and c.role is not Role.TARGET]
    byte_count = 0
    for column in columns[:_MAX_COLUMN_CHARTS]:
        charts = list(_iter_distribution_charts(column, table, weighting))
        byte_count += sum(len(chart.json) for chart in charts)
        if byte_count > _MAX_COLUMN_CHART_BYTES:
            return
        yield column, charts


def _iter_distribution_charts(column: ColumnProfile, table: TableProfile, weighting: str) -> Iterator[Chart]:
    distribution = column.distribution
    assert distribution is not None
    x_axis, size_axis = _build_bin_axis(column, distribution), Axis(weighting, is_percent=True)
    if table.target:
        series, y_axis = _build_target_series(distribution, table, x_axis)
        bars = [_build_size_bars(distribution, x_axis, "grey")]
        if len(table.class_labels) == 2 and distribution.class_counts:
            groups = zip(distribution.class_counts, table.class_labels, ("series-0", "series-1"), strict=True)
            bars, size_axis = _build_grouped_bars(list(groups), x_axis), Axis("of the class", is_percent=True)
        yield Chart(series, x_axis, y_axis, bars, size_axis, height=255)
    if distribution.test_row_counts:
        tables = [(distribution.row_counts, "train", "grey"), (distribution.test_row_counts, "test", "series-19")]
        yield Chart(_build_grouped_bars(tables, x_axis), x_axis, Axis("rows", is_percent=True), height=170)
    elif not table.target:
        yield Chart([_build_size_bars(distribution, x_axis, "primary")], x_axis, size_axis, height=200)


def _build_bin_axis(column: ColumnProfile, distribution: BinnedDistribution) -> Axis:
    has_missing = distribution.row_counts[-1] or (distribution.test_row_counts or [0])[-1]
    labels = [*distribution.labels, "missing"] if has_missing else distribution.labels
    return Axis("", labels, distribution.lower_edge_labels or None, is_ordered=column.statistics is not None)


def _trim_to_axis(values: Values | None, x_axis: Axis) -> Array:
    """Return the `values` of the bins, without that of the missing values unless `x_axis` has it."""
    return np.asarray(values, float)[..., : len(x_axis.labels or ())]


def _build_size_bars(distribution: BinnedDistribution, x_axis: Axis, color: str) -> Series:
    sizes = _trim_to_axis(distribution.weights or distribution.row_counts, x_axis)
    notes = [f"{count:,} rows" for count in distribution.row_counts]
    return Series("bars", range(len(sizes)), sizes / (sizes.sum() or 1), color=color, notes=notes)


def _build_grouped_bars(groups: Sequence[tuple[Values, str, str]], x_axis: Axis) -> list[Series]:
    """Build side-by-side bars of the distribution of each (counts, name, color) of `groups`."""
    return group_bars(
        [
            Series("bars", [], _trim_to_axis(counts, x_axis) / (sum(counts) or 1), name, color)
            for counts, name, color in groups
        ]
    )


def _build_target_series(
    distribution: BinnedDistribution, table: TableProfile, x_axis: Axis
) -> tuple[list[Series], Axis]:
    """Build the mean target in each bin with its interval, or the stacked fractions of more than two classes."""
    row_counts = _trim_to_axis(distribution.row_counts, x_axis)
    x = range(len(row_counts))
    if table.base_rate is None:
        counts = _trim_to_axis(distribution.class_counts, x_axis)
        fractions = (counts / np.maximum(counts.sum(axis=0), 1e-300)).round(3)
        stacks = [
            Series("bars", x, fractions[index], label, get_series_color(index), is_stacked=True)
            for index, label in enumerate(table.class_labels)
        ]
        return stacks, Axis("classes", is_percent=True)
    means, low, high = (
        _trim_to_axis(values, x_axis)
        for values in (distribution.target_means, distribution.lower_bounds, distribution.upper_bounds)
    )
    is_dense = row_counts >= min(_MIN_INTERVAL_ROWS_IN_LIMITS, row_counts.max() / 4)
    extent = [table.base_rate, *means[row_counts >= _MIN_ROWS_IN_LIMITS], *low[is_dense], *high[is_dense]]
    y_axis = Axis(
        "rate" if table.class_labels or table.has_exposure else "mean",
        is_percent=bool(table.class_labels),
        limits=(np.nanmin(extent), np.nanmax(extent)),
        references=[table.base_rate],
    )
    return [Series("points", x, means, color="text", bounds=(low, high))], y_axis


def build_correlation_cells(matrix: Sequence[Sequence[float]]) -> list[list[tuple[str, float]]]:
    """Return each correlation in `matrix` as a rounded percentage, with its value."""
    return [[("", 0) if np.isnan(r) else (str(round(100 * r)), r) for r in row] for row in matrix]


def build_scatter_chart(
    correlations: CorrelationSummary, x_name: str, y_name: str, lines: Sequence[Sequence[float] | None] = ()
) -> Chart:
    """Build the sampled points of two columns, colored by class, with each class's line (x0, x1, y0, y1)."""
    x, y = np.array(correlations.points[x_name]), np.array(correlations.points[y_name])
    classes = np.array(correlations.point_classes or [0] * len(x))
    series = [
        Series("scatter", x[classes == index], y[classes == index], color=get_series_color(index))
        for index in np.unique(classes).tolist()
    ]
    series += [
        Series("line", line[:2], line[2:], color=get_series_color(index) if len(lines) > 1 else "text")
        for index, line in enumerate(lines)
        if line
    ]
    return Chart(series, Axis(x_name), Axis(y_name), height=240)
