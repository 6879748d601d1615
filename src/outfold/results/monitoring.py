"""The result of `monitor`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from outfold.evaluation.monitoring.assessment import PeriodAssessment
from outfold.evaluation.monitoring.reference import get_score_name, list_score_indices
from outfold.evaluation.monitoring.stability import Stability, Status
from outfold.findings import Finding
from outfold.model.model import Model
from outfold.results.base import ReportResult


@dataclass(frozen=True, eq=False, repr=False)
class MonitoringResult(ReportResult):
    """The result of `monitor`.

    Attributes
    ----------
    periods : list of dict
        The `period`, `rows`, `score_psi`, `csi`, `scores` and `status` of each period, in order, as in the JSON.
    bins : DataFrame
        The bin table of every score and input in every period.
    status : str
        The most severe status of a period: "ok", "warning" or "alert".
    failed : bool
        Whether `status` reaches `fail_on`.
    findings : list of Finding
        Each has a `kind`, `columns`, a `message` and an `action`.
    """

    model: Model
    table_name: str
    period_length: str
    assessments: list[PeriodAssessment]
    findings: list[Finding]
    fail_on: str | None = None

    @property
    def periods(self) -> list[dict[str, Any]]:
        """The JSON form of each period."""
        return [period.to_dict() for period in self.assessments]

    @property
    def status(self) -> str:
        """The most severe status of a period."""
        return str(max(period.status for period in self.assessments))

    @property
    def failed(self) -> bool:
        """Whether `status` reaches `fail_on`."""
        return self.fail_on is not None and Status[self.status.upper()] >= Status[self.fail_on.upper()]

    @property
    def bins(self) -> pl.DataFrame:
        """A row for each bin of each score and input in each period. A column's `psi` terms add up to its PSI."""
        rows = [
            (period.name, name, *values)
            for period in self.assessments
            for name, stability in (*period.score_stability.items(), *period.input_stability.items())
            for values in zip(
                stability.reference.format_bin_labels(),
                stability.counts.tolist(),
                (stability.counts / period.row_count).tolist(),
                np.divide(stability.reference.counts, sum(stability.reference.counts)).tolist(),
                stability.psi_terms.tolist(),
                strict=True,
            )
        ]
        return pl.DataFrame(rows, ["period", "column", "bin", "rows", "fraction", "training", "psi"], orient="row")

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        model, first, index = self.model, self.assessments[0], list_score_indices(self.model)[0]
        validated = model.validation.scores if model.validation else {}
        return {
            "task": model.target.task,
            "target": model.target.name,
            "metric": model.metric,
            "score": get_score_name(model, index),
            "rows": sum(period.row_count for period in self.assessments),
            "status": self.status,
            "periods": self.periods,
            "reference": {
                "mean_score": model.score_references[index].mean if index in model.score_references else None,
                "scores": {name: statistic.value for name, statistic in validated.items()},
                "unseen": {name: model.schema[name].unlisted_fraction for name in first.unseen_rates},
                "score_bins": _describe_reference_bins(first.score_stability),
                "input_bins": _describe_reference_bins(first.input_stability),
            },
            "findings": [finding.to_dict() for finding in self.findings],
        }

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        from outfold.reporting.monitoring import render_monitoring_report

        return render_monitoring_report(self, self.summary(), self.assessments)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} from {self.assessments[0].name} to {self.assessments[-1].name}: {self.status}>"


def _describe_reference_bins(stabilities: dict[str, Stability]) -> dict[str, dict[str, list[Any]]]:
    references = {name: stability.reference for name, stability in stabilities.items()}
    return {
        name: {"labels": bins.format_bin_labels(), "edges": list(bins.edges), "counts": list(bins.counts)}
        for name, bins in references.items()
    }
