"""The result of `evaluate`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from outfold.data.target import Task
from outfold.evaluation.bands import Cutoff, LiftBand, LorenzPoint, RankedOutcomes
from outfold.evaluation.comparison import Comparison
from outfold.evaluation.curves import EvaluationCurves, compute_curves
from outfold.evaluation.rates import to_flat_record
from outfold.evaluation.segments import Segment, Segmentation, compute_segments
from outfold.findings import Finding, sort_by_severity
from outfold.metrics.confusion import ConfusionMatrix
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Score, list_reported_metrics
from outfold.model.model import Model
from outfold.results.base import ReportResult

_MAX_SEGMENT_CLASSES = 20  # above this, segments omit the metrics that loop over the classes


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationResult(ReportResult):
    """The result of `evaluate`.

    Attributes
    ----------
    model : Model
        The model that was scored.
    rows : int
        The number of rows with a usable target.
    scores : dict of Score
        Every applicable metric, with `value` and the 95 % interval from `low` to `high`.
    baseline : dict of Score
        The scores of a model that ignores the inputs.
    findings : list of Finding
        Each has a `kind`, `columns`, a `message` and an `action`.
    segments : list of Segment
        Actual against expected, and the scores, in each segment of the `by` columns or of a fit's main inputs.
    comparison : dict of Score
        The model's score minus that of `against`, paired by row. It is empty without `against`.
    against : Comparison or None
        Both sets of scores, the `double_lift` bands and the `swap_sets`.
    lift : list of LiftBand
        The actual and expected rates in ten bands of equal exposure, by ascending prediction.
    lorenz : list of LorenzPoint
        The cumulative fractions of the exposure and of the target, by ascending prediction.
    cutoffs : list of Cutoff
        A binary model's approval rate and bad rate at up to 20 thresholds.
    test : EvaluationResult or None
        The evaluation on the `test` table of a fit, if it has the target.
    """

    model: Model
    table_name: str
    rows: int
    predictions: PredictionSet
    scores: dict[str, Score]
    baseline: dict[str, Score]
    findings: list[Finding]
    model_name: str = field(default="", kw_only=True)  # the model's path, if it was loaded from one
    segmentations: dict[str, Segmentation] = field(default_factory=dict, kw_only=True)  # of `predictions`, by column
    against: Comparison | None = field(default=None, kw_only=True)
    test: EvaluationResult | None = field(default=None, kw_only=True)

    @property
    def comparison(self) -> dict[str, Score]:
        """The paired difference in each metric."""
        return self.against.differences if self.against else {}

    @cached_property
    def segments(self) -> list[Segment]:
        """The results in each segment."""
        metrics = list_reported_metrics(self.predictions, self.model.metric)
        if len(self.model.target.labels) > _MAX_SEGMENT_CLASSES:
            metrics = [name for name in metrics if name in (self.model.metric, "logloss", "accuracy")]
        return list(compute_segments(self.predictions, self.segmentations, metrics))

    @cached_property
    def lift(self) -> list[LiftBand]:
        """The lift table, which is empty for a multiclass task."""
        return self._ranked_outcomes.compute_lift()

    @cached_property
    def lorenz(self) -> list[LorenzPoint]:
        """The Lorenz curve, which is empty for a multiclass task or a target with negative values."""
        return self._ranked_outcomes.compute_lorenz_curve()

    @cached_property
    def cutoffs(self) -> list[Cutoff]:
        """The cut-off table, which is empty unless the task is binary."""
        return self._ranked_outcomes.compute_cutoffs() if self.model.target.task is Task.BINARY else []

    @cached_property
    def _ranked_outcomes(self) -> RankedOutcomes:
        return RankedOutcomes.from_predictions(self.predictions)

    @property
    def confusion(self) -> ConfusionMatrix | None:
        """The confusion matrix, or None for regression."""
        return ConfusionMatrix.from_predictions(self.predictions) if self.model.target.labels else None

    @cached_property
    def curves(self) -> EvaluationCurves:
        """The data of the report's charts."""
        return compute_curves(self.predictions)

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        target = self.model.target
        summary = {
            "task": target.task,
            "target": target.name,
            "metric": self.model.metric,
            "positive": target.positive_label,
            "rows": self.rows,
            "scores": _serialize_scores(self.scores),
            "baseline": {name: score.value for name, score in self.baseline.items()},
            "findings": [finding.to_dict() for finding in sort_by_severity(self.findings)],
            **self._summarize_details(),
        }
        if (confusion := self.confusion) is None:
            return summary
        class_metrics = {
            name: [None if np.isnan(value) else value for value in values.tolist()]
            for name, values in confusion.compute_class_metrics().items()
        }
        return summary | {
            "threshold": None if target.positive_label is None else self.model.threshold,
            "confusion": {"labels": list(target.labels), "matrix": confusion.matrix.tolist(), **class_metrics},
        }

    def _summarize_details(self) -> dict[str, Any]:
        tables = ("segments", "cutoffs", "lift", "lorenz")
        details: dict[str, Any] = {name: list(map(to_flat_record, getattr(self, name))) for name in tables}
        if against := self.against:
            details["comparison"] = _serialize_scores(against.differences)
            details["against"] = {
                "name": against.name,
                "rows": against.rows,
                "scores": _serialize_scores(against.other_scores),
                "double_lift": list(map(to_flat_record, against.double_lift)),
                "swap_sets": list(map(to_flat_record, against.swap_sets)),
            }
        if test := self.test:
            findings = [finding.to_dict() for finding in sort_by_severity(test.findings)]
            details["test"] = {"rows": test.rows, "scores": _serialize_scores(test.scores), "findings": findings}
        return details

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        from outfold.reporting.html import render_evaluation_report

        return render_evaluation_report(self)

    def __repr__(self) -> str:
        metric = self.model.metric
        return f"<{type(self).__name__} of {self.rows:,} rows: {metric} {self.scores[metric].value}>"


def _serialize_scores(scores: dict[str, Score]) -> dict[str, object]:
    return {name: score.to_dict() for name, score in scores.items()}
