"""Findings: problems and notable properties of the data, reported to the user."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

# Both are in decreasing order of severity. Any other kind is informational.
HIGH_SEVERITY_KINDS = (
    "leak",
    "no_signal",
    "degradation",
    "training_rows",
    "repeated_entity",
    "time_order",
    "fake_rows",
    "mixed_currencies",
    "unknown_format",
)
MEDIUM_SEVERITY_KINDS = ("dominant_target", "drift", "strong_predictor", "unseen_levels", "duplicate_rows", "imbalance")


@dataclass(frozen=True)
class Finding:
    """A problem or a notable property of the data. Its fields can also be read by key.

    Parameters
    ----------
    kind : str
        A stable identifier, such as `leak` or `drift`.
    columns : tuple of str
        The columns concerned.
    message : str
        What was detected.
    action : str
        What was done about it, or what the user should do.
    """

    kind: str
    columns: tuple[str, ...]
    message: str
    action: str

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        return {"kind": self.kind, "columns": list(self.columns), "message": self.message, "action": self.action}

    def __getitem__(self, key: str) -> object:
        return self.to_dict()[key]


def omit_resolved_findings(findings: Iterable[Finding], dropped_columns: Collection[str]) -> list[Finding]:
    """Return `findings` without those that only exclude columns that are in `dropped_columns` already."""
    return [
        finding
        for finding in findings
        if finding.kind not in ("leak", "identifier", "constant") or set(finding.columns).difference(dropped_columns)
    ]


def sort_by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` in decreasing order of severity. The sort is stable."""
    ranks = {kind: rank for rank, kind in enumerate([*HIGH_SEVERITY_KINDS, *MEDIUM_SEVERITY_KINDS])}
    return sorted(findings, key=lambda finding: ranks.get(finding.kind, len(ranks)))
