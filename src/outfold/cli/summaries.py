"""Terminal summaries of results. Values are printed as `Text`, so they never act as markup or control codes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from outfold.exceptions import format_count
from outfold.findings import Finding
from outfold.reporting.formatting import (
    describe_target,
    format_interval,
    format_number,
    format_percent,
    format_psi,
    format_score,
    get_severity,
    group_findings_by_kind,
    to_printable,
)

if TYPE_CHECKING:  # each command loads only its own result class
    from outfold.evaluation.monitoring.assessment import PeriodAssessment
    from outfold.results.evaluation import EvaluationResult
    from outfold.results.fit import FitResult
    from outfold.results.monitoring import MonitoringResult
    from outfold.results.profile import ProfileResult
    from outfold.results.selection import SelectionResult

_SEVERITY_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}
_MAX_PROFILE_COLUMNS, _MAX_TOP_FEATURES = 15, 5
_PROFILE_COUNTS_WIDTH = 55  # of the profile table's other columns, in characters
_MAX_SELECTED_ROWS, _MAX_DROPPED_ROWS = 20, 5
_MAX_PERIODS, _MAX_SCORE_SHIFTS = 24, 3


def print_profile(result: ProfileResult, console: Console) -> None:
    """Print the size, findings, strongest columns and top correlations in `result`."""
    profile = result.facts
    shape = f"{profile.row_count:,} rows, {len(profile.columns):,} columns"
    _print_field(console, result.table_name, f"{shape}, {format_percent(profile.missing_fraction)} of values missing")
    level_counts = sorted(profile.measurement_level_counts.items())
    _print_field(console, "Inputs", ", ".join(f"{count} {level}" for level, count in level_counts) or "none")
    if result.target:
        _print_field(console, "Target", describe_target(result.target))
    if profile.sample_row_count < profile.row_count:
        _print_field(console, "Sample", f"statistics other than counts use {profile.sample_row_count:,} rows")
    if separability := result.separability:
        relation = "separable" if separability.is_separable else "not separable"
        comparison = f"{relation} from the training table (AUC {separability.auc.value:.2f})"
        _print_field(console, "Test", f"{profile.test_row_count:,} rows; {comparison}")
    _print_findings(result.findings, console)

    columns = sorted(profile.columns, key=lambda column: -(column.strength or 0))
    headers = ["column", "role", "level", "keep", "missing", "distinct", "strength"][: 7 if result.target else 6]
    rows = (
        [
            to_printable(column.name, max(console.width - _PROFILE_COUNTS_WIDTH, 16)),
            column.role,
            column.level,
            "yes" if column.keep else "no",
            format_percent(column.missing / profile.row_count),
            f"{'~' * column.is_distinct_estimated}{column.distinct:,}",
            "" if column.strength is None else f"{column.strength:.3f}",
        ][: len(headers)]
        for column in columns[:_MAX_PROFILE_COLUMNS]
    )
    _print_table(console, headers, rows, numeric_indices=(4, 5, 6))
    if len(columns) > _MAX_PROFILE_COLUMNS:
        console.print(_to_text(f"and {len(columns) - _MAX_PROFILE_COLUMNS:,} more columns", "dim"))
    console.print()
    if pairs := result.correlations[:3]:
        _print_field(console, "Top correlations", "; ".join(f"{pair.a} and {pair.b} {pair.r:.3f}" for pair in pairs))


def print_evaluation(result: EvaluationResult, console: Console) -> None:
    """Print the findings and scores in `result`."""
    _print_field(console, result.table_name, f"{result.rows:,} rows")
    if result.model_name:
        _print_field(console, "Model", result.model_name)
    _print_field(console, "Target", describe_target(result.model.target))
    _print_findings(result.findings, console)
    _print_scores(result, "score", console)
    _print_comparison(result, console)
    _print_segments(result, console)


def print_fit_result(result: FitResult, console: Console) -> None:
    """Print the validation scheme, findings, out-of-fold scores and top features in `result`."""
    model = result.model
    usage = f"{len(model.schema.input_names):,} of {len(model.schema.columns) - 1:,} columns used"
    _print_field(console, result.table_name, f"{result.rows:,} rows, {usage}, {result.seconds:.1f} s")
    _print_field(console, "Target", describe_target(model.target))
    _print_field(console, "Folds", f"{len(result.fold_scores)}, {result.audited_dataset.split_description}")
    _print_findings(result.findings, console)
    _print_scores(result, "out-of-fold", console)
    if result.random_fold_score is not None:
        score = f"{model.metric} {format_score(result.random_fold_score.value)}"
        _print_field(console, "Random folds", f"{score} for known entities and periods, from a fast fit")
    if comparison := result.ensemble_comparison:
        score, ensemble_score = format_score(comparison.score.value), format_score(comparison.ensemble_score.value)
        text = f"{model.metric} {ensemble_score} against this model's {score}, on {comparison.row_count:,} rows"
        _print_field(console, "Quick ensemble", text)
        _print_field(console, "Rating table", "outfold export DIRECTORY --to table -o table.xlsx")
    for caveat in result.caveats:
        console.print(_to_text(caveat, "yellow"))
    if model.target.positive_label is not None:
        _print_field(console, "Threshold", f"{format_number(model.threshold, 3)} ({result.threshold_reason})")
    if names := [name for name, importance, _ in result.importance.head(_MAX_TOP_FEATURES).rows() if importance > 0]:
        _print_field(console, "Top features", ", ".join(names))


def print_selection(result: SelectionResult, console: Console) -> None:
    """Print the findings, ranking, search path and selected columns in `result`."""
    from outfold.reporting.selection import describe_search_step, describe_selection_setup

    setup = describe_selection_setup(result, result.table_row_count)
    _print_field(console, result.table_name, f"{setup}, {result.seconds:.1f} s")
    _print_field(console, "Target", describe_target(result.target))
    _print_findings(result.findings, console)
    if result.importance:
        _print_table(console, ["column", result.measure, ""], _iter_ranking_rows(result), numeric_indices=(1,))
    rows = [["0", format_score(result.baseline), "", "baseline"]] + [
        [f"{len(point.columns):,}", format_score(point.score), format_score(point.train), describe_search_step(point)]
        for point in result.path
    ]
    bold_indices = [index for index, point in enumerate(result.path, 1) if set(point.columns) == set(result.selected)]
    headers = ["columns", f"{result.metric}, optimistic", "train", "step"]
    _print_table(console, headers, rows, numeric_indices=(0, 1, 2), bold_indices=bold_indices)
    console.print(_to_text(result.caveat, "yellow"), end="\n\n")
    label = f"Selected {len(result.selected):,} of {len(result.ranking):,}"
    _print_field(console, label, ", ".join(result.selected) or "none")


def print_monitoring(result: MonitoringResult, console: Console) -> None:
    """Print the findings, the latest periods and the overall status in `result`."""
    periods, latest = result.assessments, result.assessments[-1]
    row_count = sum(period.row_count for period in periods)
    period_count = format_count(len(periods), result.period_length)
    _print_field(console, result.table_name, f"{format_count(row_count, 'row')} in {period_count}")
    _print_field(console, "Target", describe_target(result.model.target))
    _print_findings(result.findings, console)

    shown = periods[-_MAX_PERIODS:]
    headers = [result.period_length, "status", "rows", "PSI", "largest CSI", "gini", "actual", "expected"]
    headers = headers if any(period.outcome_count for period in shown) else headers[:5]
    rows = [_format_period_row(period)[: len(headers)] for period in shown]
    flagged_indices = [index for index, period in enumerate(shown) if period.status]
    _print_table(console, headers, rows, numeric_indices=(2, 3, 5, 6, 7), bold_indices=flagged_indices)
    console.print()
    if len(shown) < len(periods):
        _print_field(console, "Earlier periods", f"{len(periods) - len(shown):,}, in the report and the JSON")
    if latest.status and latest.score_shifts:
        shifts = [f"{name} {shift:+.2g}" for name, shift in latest.score_shifts.items()][:_MAX_SCORE_SHIFTS]
        _print_field(console, f"Moved the score in {latest.name}", ", ".join(shifts))
    flagged = [period.name for period in periods if period.status]
    detail = f"; {len(flagged):,} of {period_count} flagged, first {flagged[0]}" if flagged else ""
    _print_field(console, "Status", result.status + detail)


def _format_period_row(period: PeriodAssessment) -> list[str]:
    performance, inputs = period.performance, period.input_stability
    name, gini = max(inputs, key=lambda name: inputs[name].psi, default=None), performance.scores.get("gini")
    return [
        period.name,
        str(period.status),
        f"{period.row_count:,}",
        format_psi(period.score_psi),
        "" if name is None else f"{format_psi(inputs[name].psi)} {to_printable(name, 14)}",
        *map(format_score, (gini.value if gini else None, performance.actual, performance.expected)),
    ]


def _iter_ranking_rows(result: SelectionResult) -> Iterator[list[str]]:
    """Yield rows for the first selected and the first dropped columns, with an ellipsis where others are omitted."""
    selected_count = len(result.selected)
    selected_end, dropped_end = min(selected_count, _MAX_SELECTED_ROWS), selected_count + _MAX_DROPPED_ROWS
    for index, (name, importance) in enumerate(result.importance.items()):
        if index < selected_end or selected_count <= index < dropped_end:
            reason = "" if index < selected_count else result.reasons.get(name, "dropped")
            yield [to_printable(name, 40), format_score(importance), reason]
        elif index in (selected_end, dropped_end):
            yield ["…", "", ""]


def _print_scores(result: EvaluationResult, score_header: str, console: Console) -> None:
    test_scores = {name: score.value for name, score in result.test.scores.items()} if result.test else {}
    headers = ["metric", score_header, "95 % interval", "baseline", "test"][: 5 if result.test else 4]
    rows = [
        [
            name,
            format_score(score.value),
            format_interval(score),
            format_score(result.baseline[name].value),
            format_score(test_scores.get(name)),
        ][: len(headers)]
        for name, score in sorted(result.scores.items(), key=lambda item: item[0] != result.model.metric)
    ]
    _print_table(console, headers, rows, numeric_indices=(1, 2, 3, 4), bold_indices=(0,))
    console.print()


def _print_comparison(result: EvaluationResult, console: Console) -> None:
    if against := result.against:
        _print_field(console, "Against", f"{against.name}, on {against.rows:,} rows")
        rows = [
            [
                name,
                format_score(against.other_scores[name].value),
                format_score(difference.value),
                format_interval(difference),
                against.find_winner(name) or "",
            ]
            for name, difference in against.differences.items()
        ]
        _print_table(console, ["metric", "other", "difference", "95 % interval", "better"], rows, (1, 2, 3))


def _print_segments(result: EvaluationResult, console: Console) -> None:
    from outfold.evaluation.segments import BinarySegment

    metric = result.model.metric
    for column, segments in groupby(result.segments, lambda segment: segment.column):
        rows = []
        for segment in segments:
            values = segment.actual.value, segment.expected, segment.scores[metric].value
            rows.append([to_printable(segment.segment, 32), f"{segment.rows:,}", *map(format_score, values)])
            if isinstance(segment, BinarySegment):
                approval_rate, impact_ratio = segment.approval_rate.value, segment.adverse_impact_ratio.value
                rows[-1] += [format_percent(approval_rate), format_score(impact_ratio)]
        headers = [column, "rows", "actual", "expected", metric, "approval", "impact ratio"][: len(rows[0])]
        _print_table(console, headers, rows, numeric_indices=range(1, 7))


def _print_findings(findings: Iterable[Finding], console: Console) -> None:
    """Print `findings` by kind, most severe first."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for kind, visible, collapsed in group_findings_by_kind(findings):
        for finding in visible:
            text = Text.assemble(_to_text(finding.message), " ", _to_text(finding.action, "dim"))
            table.add_row(_to_text(kind, _SEVERITY_STYLES[get_severity(kind)]), text)
        if collapsed:
            table.add_row("", _to_text(f"And {len(collapsed):,} more of this kind, in the report.", "dim"))
    if table.row_count:
        console.print("", table)


def _print_table(
    console: Console,
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    numeric_indices: Sequence[int],
    bold_indices: Sequence[int] = (),
) -> None:
    """Print a blank line and a table, with the columns `numeric_indices` right-aligned and rows `bold_indices` bold."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, header in enumerate(headers):
        table.add_column(_to_text(header), justify="right" if index in numeric_indices else "left", overflow="fold")
    for index, row in enumerate(rows):
        table.add_row(*map(_to_text, row), style="bold" if index in bold_indices else None)
    console.print("", table)


def _print_field(console: Console, label: str, value: str) -> None:
    """Print `label` in bold, followed by `value`."""
    console.print(Text.assemble(_to_text(label, "bold"), "  ", _to_text(value)), soft_wrap=True)


def _to_text(value: object, style: str = "") -> Text:
    return Text(to_printable(value), style)
