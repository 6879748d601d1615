"""The HTML report of a feature selection, and the descriptions that it shares with the terminal summary."""

from typing import Any

from outfold.feature_selection.result import ColumnSelection, PathPoint
from outfold.reporting.charts import Axis, Chart, Series
from outfold.reporting.formatting import format_metric_name, to_printable

_MAX_STEP_NAMES = 4
_MAX_BARS_PER_SIDE = 15  # of the cut-off
_MOVE_PREFIXES = {"add": "add ", "remove": "remove ", "start": "start with ", "subset": ""}


def describe_search_step(point: PathPoint) -> str:
    """Describe the move of the search that produced `point`."""
    names = point.changed if point.move in ("add", "remove") else point.columns
    prefix = f"the best {len(names):,}: " if point.move == "top" else _MOVE_PREFIXES[point.move]
    text = prefix + ", ".join(to_printable(name, 32) for name in names[:_MAX_STEP_NAMES])
    return text if len(names) <= _MAX_STEP_NAMES else f"{text} and {len(names) - _MAX_STEP_NAMES:,} more"


def describe_selection_setup(selection: ColumnSelection, table_row_count: int) -> str:
    """Describe the method and learner of `selection`, and how many of the `table_row_count` rows it used."""
    sample = f"a sample of {selection.rows:,} of " if selection.rows < table_row_count else ""
    return f"{selection.method} with {selection.learner}, on {sample}{table_row_count:,} rows"


def render_selection_report(selection: ColumnSelection) -> str:
    """Return the HTML report of a result of `select`."""
    from outfold.reporting.html import render_page  # the terminal summary does not need Jinja

    selected, metric = set(selection.selected), format_metric_name(selection.metric)
    return render_page(
        "selection.html",
        selection,
        metric=metric,
        steps=[(point, describe_search_step(point), set(point.columns) == selected) for point in selection.path],
        selected=selected,
        describe_setup=describe_selection_setup,
        path_chart=selection.path and _build_path_chart(selection, metric),
        ranking_chart=selection.importance and _build_ranking_chart(selection),
    )


def _build_path_chart(selection: ColumnSelection, metric: str) -> Chart:
    path = selection.path
    sizes, notes = [len(point.columns) for point in path], list(map(describe_search_step, path))
    series = [
        Series("line_points", sizes, [point.train for point in path], "Train", "grey"),
        Series("line_points", sizes, [point.score for point in path], "Validation (optimistic)", notes=notes),
    ]
    cutoffs = [len(selection.selected)] if selection.selected else []
    x_axis = Axis("Columns", is_log=max(sizes) > 20 * min(sizes) > 0, is_integer=True, references=cutoffs)
    baselines = [] if selection.baseline is None else [selection.baseline]
    return Chart(series, x_axis, Axis(metric, references=baselines), height=380)


def _build_ranking_chart(selection: ColumnSelection) -> Chart:
    """Build the bars of the best and the last selected columns, the cut-off, and the first dropped ones."""
    names, half = selection.selected, _MAX_BARS_PER_SIDE // 2
    shown: list[Any] = names if len(names) <= _MAX_BARS_PER_SIDE else [*names[:half], None, *names[-half:]]
    labels, count = [*shown, *selection.dropped[:_MAX_BARS_PER_SIDE]], len(shown)
    values = [selection.importance.get(name) for name in labels]
    series = [
        Series("bars", range(count), values[:count], "selected"),
        Series("bars", range(count, len(labels)), values[count:], "dropped", "grey"),
    ]
    x_axis = Axis(labels=["…" if name is None else name for name in labels], references=[count - 0.5])
    return Chart(series, x_axis, is_horizontal=True, height=max(380, 30 + 15 * len(labels)))
