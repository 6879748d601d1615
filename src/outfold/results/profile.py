"""The result of `profile`."""

from dataclasses import dataclass
from typing import Any

from outfold.audit.adversarial_validation import AdversarialValidationResult
from outfold.data.target import Target
from outfold.findings import Finding
from outfold.profiling.column_profile import ColumnProfile
from outfold.profiling.correlations import CorrelationPair
from outfold.profiling.table_profile import TableProfile
from outfold.results.base import ReportResult


@dataclass(frozen=True, eq=False, repr=False)
class ProfileResult(ReportResult):
    """The result of `profile`.

    Attributes
    ----------
    rows : int
        The number of rows.
    columns : list of ColumnProfile
        Each column's role, counts and distribution.
    correlations : list of CorrelationPair
        The most strongly associated pairs of columns, as `a`, `b` and `r`.
    findings : list of Finding
        The audit's findings, by descending severity.
    fake_rows : list of int
        The indices of synthetic rows in the test table.
    """

    table_name: str
    target: Target | None
    facts: TableProfile
    findings: list[Finding]
    separability: AdversarialValidationResult | None  # of the test table from this one
    fake_rows: list[int]

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.facts.row_count

    @property
    def columns(self) -> list[ColumnProfile]:
        """The profile of each column."""
        return self.facts.columns

    @property
    def correlations(self) -> list[CorrelationPair]:
        """The most strongly associated pairs of columns."""
        return self.facts.correlations.pairs

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        facts, target = self.facts, self.target
        summary = {
            "rows": facts.row_count,
            "described_rows": facts.sample_row_count,
            "duplicate_rows": facts.duplicate_row_count,
            "columns": [column.to_dict() for column in facts.columns],
            "correlations": [{"a": p.a, "b": p.b, "r": p.r, "measure": p.measure} for p in self.correlations],
            "findings": [finding.to_dict() for finding in self.findings],
        }
        if target:
            quartiles = [quartile.to_dict() for quartile in facts.quartile_summaries]
            summary |= {
                "target": target.name,
                "task": target.task,
                "positive": target.positive_label,
                "quartiles": quartiles,
            }
        if facts.test_row_count is not None:
            auc = self.separability and self.separability.auc.to_dict()
            summary["test"] = {"rows": facts.test_row_count, "auc": auc, "fake_rows": self.fake_rows}
        return summary

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        from outfold.reporting.html import render_profile_report

        return render_profile_report(self)

    def __repr__(self) -> str:
        return f"<ProfileResult of {self.rows:,} rows and {len(self.columns):,} columns: {len(self.findings)} findings>"
