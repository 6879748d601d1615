"""The HTML report of `monitor`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from outfold.evaluation.monitoring.assessment import PeriodAssessment
from outfold.reporting.charts import Chart, build_bar_chart, build_line_chart
from outfold.reporting.formatting import format_metric_name
from outfold.reporting.html import render_page
from outfold.stats.drift import PSI_ALERT_THRESHOLD, PSI_WARNING_THRESHOLD

_MAX_PERIODS, _MAX_INPUTS, _MAX_LINES, _MAX_BARS = 400, 40, 5, 8
_LIMITS = (PSI_WARNING_THRESHOLD, PSI_ALERT_THRESHOLD)

type TitledChart = tuple[Chart, str, str]  # with its title and its note


def render_monitoring_report(result: object, summary: dict[str, Any], periods: Sequence[PeriodAssessment]) -> str:
    """Return the HTML report of a `result` of `monitor`, given its `summary` and its `periods`."""
    periods = periods[-_MAX_PERIODS:]
    focus = max(reversed(periods), key=lambda period: period.status)
    input_names = sorted(
        focus.input_stability,
        key=lambda name: max(
            (period.input_stability[name].status, period.input_stability[name].psi) for period in periods
        ),
        reverse=True,
    )
    return render_page(
        "monitoring.html",
        result,
        summary=summary,
        periods=periods,
        focus=focus,
        input_names=input_names[:_MAX_INPUTS],
        stability_charts=list(_build_stability_charts(summary, periods, input_names[:_MAX_LINES])),
        performance_charts=list(_build_performance_charts(summary, periods)),
        shift_charts=list(_build_shift_charts(periods, focus)),
    )


def _build_trend_chart(periods: Sequence[PeriodAssessment], lines: Mapping[str, Any], **options: Any) -> Chart:
    return build_line_chart([period.name for period in periods], lines, **options)


def _pivot_largest(by_period: Iterable[Mapping[str, float]]) -> dict[str, list[float]]:
    """Return the values by period of the names with the largest absolute values, omitting those that are always 0."""
    by_period = list(by_period)
    lines = {name: [values[name] for values in by_period] for name in by_period[0]}
    names = sorted((name for name in lines if any(lines[name])), key=lambda name: -max(map(abs, lines[name])))
    return {name: lines[name] for name in names[:_MAX_LINES]}


def _build_stability_charts(
    summary: dict[str, Any], periods: Sequence[PeriodAssessment], input_names: Sequence[str]
) -> Iterator[TitledChart]:
    limits_note, mean = "Dotted: the limits 0.1 and 0.25", summary["reference"]["mean_score"]
    if lines := {name: [period.score_stability[name].psi for period in periods] for name in periods[0].score_stability}:
        yield _build_trend_chart(periods, lines, references=_LIMITS), "PSI of the score", limits_note
    if lines := {name: [period.input_stability[name].psi for period in periods] for name in input_names}:
        yield _build_trend_chart(periods, lines, references=_LIMITS), "CSI of the least stable inputs", limits_note
    lines = {summary["score"]: [period.mean_score for period in periods]}
    row_counts = [period.row_count for period in periods]
    chart = _build_trend_chart(
        periods, lines, references=[] if mean is None else [mean], bars=row_counts, bar_title="rows"
    )
    yield chart, "Mean score", summary["score"] + ("" if mean is None else "; dotted: training")
    for key, title in (("missing", "Missing values"), ("unseen", "Unseen categories")):
        if lines := _pivot_largest(period[key] for period in summary["periods"][-len(periods) :]):
            chart = _build_trend_chart(periods, lines, percent="y", references=[0])
            yield chart, title, f"The highest rates: {', '.join(lines)}"[:120]


def _build_performance_charts(summary: dict[str, Any], periods: Sequence[PeriodAssessment]) -> Iterator[TitledChart]:
    performances, validated = [period.performance for period in periods], summary["reference"]["scores"]
    if not any(performance.scores for performance in performances):
        return
    for name in dict.fromkeys(["gini", summary["metric"]]):
        scores = [performance.scores.get(name) for performance in performances]
        values, low, high = ([getattr(score, key, None) for score in scores] for key in ("value", "low", "high"))
        if any(value is not None for value in values):
            title, references = format_metric_name(name), [validated[name]] if name in validated else []
            chart = _build_trend_chart(periods, {title: values}, intervals={title: (low, high)}, references=references)
            yield chart, title, "With its 95 % interval" + ("; dotted: validation" if references else "")
    lines = {key.capitalize(): [getattr(item, key) for item in performances] for key in ("actual", "expected")}
    chart = _build_trend_chart(periods, lines, bars=[period.outcome_count for period in periods], bar_title="rows")
    yield chart, "Calibration", f"The observed mean, and the mean of {summary['score']}"


def _build_shift_charts(periods: Sequence[PeriodAssessment], focus: PeriodAssessment) -> Iterator[TitledChart]:
    if lines := _pivot_largest(period.score_shifts for period in periods):
        names, shifts = zip(*list(focus.score_shifts.items())[:_MAX_BARS], strict=True)
        yield build_bar_chart(names, {"Shift": shifts}, horizontal=True), f"Largest shifts in {focus.name}", ""
        yield _build_trend_chart(periods, lines, references=[0]), "Largest shifts by period", ", ".join(lines)[:120]
