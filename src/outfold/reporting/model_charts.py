"""Charts of a model's validation predictions, importance, effects and learning curves."""

import calendar
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from outfold.data.table import Array
from outfold.reporting.charts import (
    PALETTE_SIZE,
    Axis,
    Chart,
    Series,
    Values,
    build_bar_chart,
    build_diagonal,
    build_line_chart,
    get_series_color,
    group_bars,
)
from outfold.reporting.formatting import format_number
from outfold.stats.value_counts import format_date

if TYPE_CHECKING:  # `profile` and `evaluate` do not load the training modules
    from outfold.evaluation.curves import CalibrationCurve, NormalizedHistogram, ResidualDiagnostics, ThresholdCurves
    from outfold.inspection.effects import ContributionSample, FeatureEffect
    from outfold.metrics.confusion import ConfusionMatrix
    from outfold.metrics.scoring import Score
    from outfold.training.out_of_fold import LearnerResult

_MIN_LIFT_FRACTION = 0.01  # above it in the ranking, a few rows determine the lift
_MAX_IMPORTANCE_BARS = 20
_SWARM_BIN_COUNT = 60
_MAX_GRID_GAP = 0.35  # of the range; with a wider gap, a linear axis would crowd the other points
_DATE_PART_NAMES = {"weekday": list(calendar.day_abbr), "month": list(calendar.month_abbr)}


def build_classification_charts(
    curves: Sequence[ThresholdCurves], labels: Sequence[object], weighting: str
) -> dict[str, Chart]:
    """Build the `roc`, `calibration`, `lift` and `precision_recall` charts, with a series for each of `curves`."""
    is_binary = len(labels) == 2

    def build_series(build: Callable[[ThresholdCurves], Series]) -> list[Series]:
        series = list(map(build, curves))
        for index, (item, curve) in enumerate(zip(series, curves, strict=True)):
            if not is_binary:
                item.name = str(labels[curve.class_index])
                item.color = get_series_color(curve.class_index if len(labels) <= PALETTE_SIZE else index)
            item.bounds = item.bounds if len(curves) <= 4 else None
        return series

    def build_lift_series(curve: ThresholdCurves) -> Series:
        start = np.searchsorted(curve.predicted_positive_rate, _MIN_LIFT_FRACTION)
        return Series("line", curve.predicted_positive_rate[start:], curve.lift[start:])

    roc = build_series(lambda curve: Series("line", [0, *curve.false_positive_rate], [0, *curve.recall]))
    calibration = build_series(lambda curve: _build_calibration_series(curve.calibration))
    max_predicted = max(max(curve.calibration.predicted) for curve in curves)
    return {
        "roc": Chart(
            [build_diagonal([0, 1]), *roc],
            Axis("false positive rate", is_percent=True),
            Axis("true positive rate", is_percent=True),
        ),
        "calibration": Chart(
            [build_diagonal([0, max_predicted]), *calibration],
            Axis("predicted", is_percent=True),
            Axis("observed", is_percent=True),
        ),
        "lift": Chart(
            build_series(build_lift_series),
            Axis(f"{weighting}, from the highest score", is_percent=True, limits=(0, 1)),
            Axis("lift", references=[1]),
        ),
        "precision_recall": Chart(
            build_series(lambda curve: Series("line", curve.recall, curve.precision)),
            Axis("recall", is_percent=True, limits=(0, 1)),
            Axis("precision", is_percent=True, references=[curves[0].base_rate] if is_binary else []),
        ),
    }


def build_score_histogram_chart(
    histogram: NormalizedHistogram, labels: Sequence[object], threshold: float, weighting: str
) -> Chart:
    """Build the distribution of the probability in each class, or for correct and incorrect multiclass predictions."""
    is_binary = len(labels) == 2
    names = list(map(str, labels)) if is_binary else ["incorrect", "correct"]
    colors = ("series-0", "series-1") if is_binary else ("grey", "text")  # unlike those of the classes
    edges, width = np.array(histogram.edges[:-1]), (histogram.edges[1] - histogram.edges[0]) / 2
    series = [
        Series("bars", edges + (index + 0.5) * width, fractions, names[index], colors[index], width=width)
        for index, fractions in enumerate(histogram.fractions)
    ]
    references = [threshold] if is_binary and threshold <= histogram.edges[-1] else []
    title = "probability (dotted: threshold)" if references else "probability"
    return Chart(series, Axis(title, is_percent=True, references=references), Axis(weighting, is_percent=True))


def build_regression_charts(residuals: ResidualDiagnostics, weighting: str, has_exposure: bool) -> dict[str, Chart]:
    """Build the `actual`, `residuals`, `histogram` and `calibration` charts."""
    predicted, calibration, edges = residuals.predicted, residuals.calibration, np.array(residuals.histogram.edges)
    width = edges[1] - edges[0]
    return {
        "actual": Chart(
            [build_diagonal(predicted), Series("scatter", predicted, residuals.actual)],
            Axis("predicted"),
            Axis("actual"),
        ),
        "residuals": Chart(
            [Series("scatter", predicted, np.subtract(residuals.actual, predicted))],
            Axis("predicted"),
            Axis("residual", references=[0]),
        ),
        "histogram": Chart(
            [Series("bars", edges[:-1] + width / 2, residuals.histogram.fractions[0], width=0.9 * width)],
            Axis("residual", references=[0]),
            Axis("weight" if weighting.startswith("weight") else "rows", is_percent=True),
        ),
        "calibration": Chart(
            [build_diagonal(calibration.predicted), _build_calibration_series(calibration)],
            Axis("predicted rate" if has_exposure else "mean predicted"),
            Axis("actual rate" if has_exposure else "mean actual"),
        ),
    }


def _build_calibration_series(curve: CalibrationCurve) -> Series:
    observed = np.array(curve.observed)
    bounds = observed - curve.margin_of_error, observed + curve.margin_of_error
    return Series("line_points", curve.predicted, observed, bounds=bounds)


def build_confusion_table(
    confusion: ConfusionMatrix, labels: Sequence[object], class_indices: Sequence[int]
) -> tuple[list[object], list[list[tuple[str, float]]]]:
    """Return the labels of `class_indices`, and each pair's formatted count and fraction of the actual class."""
    counts, totals = confusion.matrix[np.ix_(class_indices, class_indices)], confusion.support[list(class_indices)]
    rows = [
        [(format_number(count, 3), count / (total or 1)) for count in row]
        for row, total in zip(counts.tolist(), totals.tolist(), strict=True)
    ]
    return [labels[index] for index in class_indices], rows


def build_fold_chart(scores: Sequence[Score], pooled_score: Score, metric: str) -> Chart:
    """Build the chart of each fold's score, with its interval."""
    bounds = [score.low for score in scores], [score.high for score in scores]
    series = Series("points", range(len(scores)), [score.value for score in scores], bounds=bounds)
    references = [] if pooled_score.value is None else [pooled_score.value]
    labels = [str(index) for index in range(len(scores))]
    return Chart([series], Axis("fold", labels, is_ordered=True), Axis(metric, references=references), height=220)


def build_importance_chart(importance: pl.DataFrame) -> Chart:
    """Build the bars of the first rows of `importance`, with their standard deviations."""
    names, values, spreads = (column.to_numpy() for column in importance.head(_MAX_IMPORTANCE_BARS))
    intervals = {"": (values - spreads, values + spreads)}
    return build_bar_chart(list(names), {"": values}, intervals=intervals, title="loss increase", horizontal=True)


def build_beeswarm_chart(samples: Sequence[ContributionSample], output_index: int) -> Chart:
    """Build a row of points for each of `samples`, at their contributions to the output `output_index`."""
    values = np.array([sample.contributions[:, output_index] for sample in samples])
    bins = np.round(values / (np.ptp(values) or 1) * _SWARM_BIN_COUNT)
    positions = np.concatenate([index + _compute_swarm_offsets(row) for index, row in enumerate(bins)])
    shades = np.concatenate([sample.value_ranks for sample in samples])
    return Chart(
        [Series("scatter", positions, values.ravel(), shades=shades)],
        Axis(labels=[sample.column for sample in samples]),
        Axis("SHAP value", references=[0]),
        is_horizontal=True,
        height=60 + 34 * len(samples),
    )


def _compute_swarm_offsets(bins: Array) -> Array:
    """Return offsets within ±0.4 that stack the points of each of `bins` on alternating sides of 0."""
    levels = pl.DataFrame({"bin": bins}).select(pl.int_range(pl.len()).over("bin")).to_series().to_numpy()
    offsets = (levels + 1) // 2 * np.where(levels % 2, 1, -1)
    return 0.4 * offsets / max(offsets.max(), 5)


def build_effect_chart(effect: FeatureEffect, labels: Sequence[object], class_indices: Sequence[int]) -> Chart:
    """Build the chart of `effect`. For more than two `labels`, it has a series for each of `class_indices`."""
    lines: dict[str, Values] = {"": effect.mean_contributions[0]}
    if len(effect.mean_contributions) > 1:
        lines = {str(labels[index]): effect.mean_contributions[index] for index in class_indices}
    names = [_format_grid_value(value, effect.grouping) for value in effect.grid_values]
    numbers = [value for value in effect.grid_values if isinstance(value, float)]
    if len(numbers) < 3:
        chart = build_bar_chart(names, dict(list(lines.items())[:1]), references=[0], horizontal=True)
        points = [
            Series("points", range(len(names)), values, name, get_series_color(index))
            for index, (name, values) in enumerate(lines.items())
        ]
        return replace(chart, series=chart.series if len(lines) == 1 else group_bars(points), height=260)
    is_linear = effect.grouping == "value" and len(numbers) == len(names)
    is_linear = is_linear and bool(np.diff(numbers).max() <= _MAX_GRID_GAP * np.ptp(numbers))
    chart = build_line_chart(numbers if is_linear else names, lines, references=[0], height=260)
    if len(numbers) == len(names):
        return chart
    # The point of the missing values is not connected to the line.
    count = len(numbers)
    connected = [Series("line", range(count), item.y[:count], item.name, item.color) for item in chart.series]
    return replace(chart, series=[*connected, *build_line_chart(names, lines, points=lines).series])


def _format_grid_value(value: float | str | None, grouping: str) -> str:
    if not isinstance(value, float):
        return "missing" if value is None else value
    if grouping in _DATE_PART_NAMES:
        return _DATE_PART_NAMES[grouping][int(value)]
    return format_date(value) if grouping == "date" else format_number(value, 3)


def build_learning_curve_chart(learner: LearnerResult) -> Chart:
    """Build the training and validation losses of `learner` against its size."""
    series = [
        Series("line", learner.stage_sizes, learner.training_losses, "training (sample)", "grey"),
        Series("line", learner.stage_sizes, learner.validation_losses, "validation"),
    ]
    return Chart(series, Axis("size", is_integer=True, references=[learner.size]), Axis("loss"), height=220)
