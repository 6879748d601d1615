"""Text formatting of numbers, metrics and findings, for HTML reports and terminal summaries."""

from collections.abc import Iterable, Iterator
from math import isnan

from outfold.data.target import Target
from outfold.findings import HIGH_SEVERITY_KINDS, MEDIUM_SEVERITY_KINDS, Finding, sort_by_severity
from outfold.metrics.scoring import Score
from outfold.stats.value_counts import format_significant_digits

_METRIC_DISPLAY_NAMES = {
    "logloss": "Log loss",
    "average_precision": "Average precision",
    "quantile": "Quantile loss",
    "r2": "R²",
    **{name: name.upper() for name in ("auc", "rmse", "mae", "rmsle", "ks", "qwk")},
    **{name: f"{name.capitalize()} deviance" for name in ("poisson", "gamma", "tweedie")},
}


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, or as a dash if it is None or NaN."""
    return "–" if value is None or isnan(value) else format_significant_digits(value, digits)


def format_score(value: float | None) -> str:
    """Format `value` with four significant digits, keeping trailing zeros so that a column of scores aligns."""
    return f"{value:#.4g}" if value is not None and 0 < abs(value) < 999.5 else format_number(value)


def format_psi(value: float | None) -> str:
    """Format a PSI or a CSI with three decimal places, or as a dash if it is None."""
    return "–" if value is None else f"{value:.3f}"


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    """Format `fraction` as a percentage with `decimals` decimal places. A positive value is never shown as 0."""
    if fraction is None or isnan(fraction):
        return "–"
    if fraction == 0:
        return "0%"
    resolution = 10 ** -(decimals + 2)
    return f"<{resolution:.{decimals}%}" if fraction < resolution / 2 else f"{fraction:.{decimals}%}"


def format_interval(score: Score) -> str:
    """Format the confidence interval of `score`, or the reason why it is undefined."""
    if score.value is None:
        return f"undefined: {score.reason}"
    return f"{format_score(score.low)} to {format_score(score.high)}"


def format_metric_name(name: str) -> str:
    """Return the display name of the metric `name`."""
    return _METRIC_DISPLAY_NAMES.get(name, name.replace("_", " ").capitalize())


def describe_target(target: Target) -> str:
    """Return the name, task and positive class of `target`, and how the task was determined."""
    positive_class = "" if target.positive_label is None else f", positive class {target.positive_label!r}"
    return f"{target.name!r}: {target.task}{positive_class} ({target.task_reason})"


def describe_weighting(has_weight: bool, has_exposure: bool) -> str:
    """Return the name of the quantity that a chart's fractions refer to."""
    if has_exposure:
        return "weighted exposure" if has_weight else "exposure"
    return "weight" if has_weight else "rows"


def get_severity(kind: str) -> str:
    """Return "high", "medium" or "low" for a finding of this `kind`."""
    return "high" if kind in HIGH_SEVERITY_KINDS else "medium" if kind in MEDIUM_SEVERITY_KINDS else "low"


def group_findings_by_kind(findings: Iterable[Finding]) -> Iterator[tuple[str, list[Finding], list[Finding]]]:
    """Yield (kind, visible, collapsed) for each kind of `findings`, most severe first. Leaks are never collapsed."""
    groups: dict[str, list[Finding]] = {}
    for finding in sort_by_severity(findings):
        groups.setdefault(finding.kind, []).append(finding)
    for kind, group in groups.items():
        yield (kind, group, []) if kind == "leak" or len(group) <= 3 else (kind, group[:2], group[2:])


def to_printable(value: object, max_length: int = 10_000) -> str:
    """Return `value` as text with control characters escaped, truncated to `max_length` characters."""
    text = str(value)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
