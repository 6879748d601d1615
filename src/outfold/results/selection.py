"""The result of `select`."""

from dataclasses import dataclass
from typing import Any

from outfold.data.target import Target
from outfold.feature_selection.result import ColumnSelection
from outfold.findings import Finding
from outfold.results.base import ReportResult


@dataclass(frozen=True, eq=False, repr=False)
class SelectionResult(ColumnSelection, ReportResult):
    """The result of `select`.

    Attributes
    ----------
    selected, dropped, ranking : list of str
        Column names, best first.
    path : list of PathPoint
        The columns and the score at each step of the search.
    findings : list of Finding
        The audit's findings, and `no_signal` if nothing was selected.
    """

    table_name: str
    target: Target
    table_row_count: int
    split_description: str
    split_kind: str
    findings: list[Finding]
    seconds: float

    @property
    def caveat(self) -> str:
        """The warning that accompanies the scores."""
        return (
            "These scores are optimistically biased, because the search used the rows that score it. "
            f"For an unbiased score, `outfold fit --select {self.method}` repeats the selection inside each fold."
        )

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return self.to_dict() | {
            "task": self.target.task,
            "caveat": self.caveat,
            "findings": [finding.to_dict() for finding in self.findings],
            "seconds": self.seconds,
            "split": self.split_kind,
            "split_description": self.split_description,
        }

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        from outfold.reporting.selection import render_selection_report

        return render_selection_report(self)

    def __repr__(self) -> str:
        return f"<SelectionResult by {self.method}, of {len(self.ranking):,} columns: {self.selected}>"
