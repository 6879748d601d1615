"""The assessment of each period, and the findings over all periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from outfold.evaluation.monitoring.counts import PeriodCounts
from outfold.evaluation.monitoring.performance import Performance
from outfold.evaluation.monitoring.stability import (
    Stability,
    Status,
    compare_inputs,
    compare_scores,
    compute_score_shifts,
)
from outfold.exceptions import format_count
from outfold.findings import Finding
from outfold.model.model import Model
from outfold.stats.drift import MIN_DRIFT_TEST_ROWS, describe_largest_shift

_MIN_OUTCOME_FRACTION = 0.5  # for degradation to be an alert; the first outcomes to arrive are often the bad ones
_MAX_LISTED_PERIODS = 3
_SCORE_DRIFT_ACTION = "Check the inputs that moved the score most."
_INPUT_DRIFT_ACTION = "Check that the column has the same definition as in training."


@dataclass(frozen=True, eq=False)
class PeriodAssessment:
    """The stability and the performance of a model in the period `name`."""

    name: str
    row_count: int
    outcome_count: int  # the rows with a usable outcome
    mean_score: float
    score_stability: dict[str, Stability]  # by output column; empty if the model has no score reference
    input_stability: dict[str, Stability]
    unseen_rates: dict[str, float]
    score_shifts: dict[str, float]
    performance: Performance

    @classmethod
    def from_counts(
        cls, model: Model, name: str, counts: PeriodCounts, outcome_count: int, performance: Performance, date_name: str
    ) -> PeriodAssessment:
        """Compare the `counts` of the period `name` with the references of `model`. `date_name` defines the periods."""
        return cls(
            name=name,
            row_count=counts.row_count,
            outcome_count=outcome_count,
            mean_score=counts.score_total / counts.row_count,
            score_stability=compare_scores(model, counts),
            input_stability=compare_inputs(model, counts, date_name),
            unseen_rates={column: int(unseen) / counts.row_count for column, (_, unseen) in counts.unseen.items()},
            score_shifts=compute_score_shifts(model, counts),
            performance=performance,
        )

    @property
    def score_psi(self) -> float | None:
        """The largest PSI of a score, or None if the model has no score reference."""
        return max((stability.psi for stability in self.score_stability.values()), default=None)

    @property
    def performance_status(self) -> Status:
        """The severity of any degradation."""
        if self.performance.degradation is None:
            return Status.OK
        return Status.ALERT if self.outcome_count >= _MIN_OUTCOME_FRACTION * self.row_count else Status.WARNING

    @property
    def flags(self) -> list[tuple[str, Status]]:
        """The performance, scores and inputs whose status is not OK, the most severe first."""
        stabilities = (*self.score_stability.items(), *self.input_stability.items())
        statuses = [("performance", self.performance_status), *((name, item.status) for name, item in stabilities)]
        return sorted(((name, status) for name, status in statuses if status), key=lambda flag: -flag[1])

    @property
    def status(self) -> Status:
        """The most severe status of the performance, the scores and the inputs."""
        return max((status for _, status in self.flags), default=Status.OK)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        inputs = self.input_stability
        return {
            "period": self.name,
            "status": str(self.status),
            "flags": [{"name": name, "status": str(status)} for name, status in self.flags],
            "rows": self.row_count,
            "rows_without_outcome": self.row_count - self.outcome_count,
            "mean_score": self.mean_score,
            "score_psi": self.score_psi,
            "csi": {name: stability.psi for name, stability in inputs.items()},
            "missing": {name: int(stability.counts[-1]) / self.row_count for name, stability in inputs.items()},
            "unseen": self.unseen_rates,
            "score_shift": self.score_shifts,
            "scores": {name: score.to_dict() for name, score in self.performance.scores.items()},
            "actual": self.performance.actual,
            "expected": self.performance.expected,
            "score_bins": {name: stability.counts.tolist() for name, stability in self.score_stability.items()},
            "input_bins": {name: stability.counts.tolist() for name, stability in inputs.items()},
        }


def collect_period_findings(model: Model, periods: Sequence[PeriodAssessment]) -> Iterator[Finding]:
    """Yield the findings about degradation and drift in `periods`, and about what could not be tested."""
    yield from _summarize_degradation(periods)
    yield from _find_drift({period.name: period.score_stability for period in periods}, "PSI", _SCORE_DRIFT_ACTION)
    yield from _find_drift({period.name: period.input_stability for period in periods}, "CSI", _INPUT_DRIFT_ACTION)
    yield from _find_limitations(model, periods)


def _summarize_degradation(periods: Sequence[PeriodAssessment]) -> Iterator[Finding]:
    """Yield one finding for all degraded `periods`, with the details of the latest."""
    if degraded := {period: finding for period in periods if (finding := period.performance.degradation)}:
        latest, finding = list(degraded.items())[-1]
        if latest.performance_status is Status.WARNING:
            action = (
                f"Only {latest.outcome_count:,} of its {latest.row_count:,} rows have an outcome, which may bias this."
            )
            finding = replace(finding, action=action)
        earlier_names = [period.name for period in degraded][:-1]
        suffix = f" It was also worse in {_format_periods(earlier_names)}." if earlier_names else ""
        yield replace(finding, message=f"{latest.name}: {finding.message}{suffix}")


def _find_drift(by_period: dict[str, dict[str, Stability]], index_name: str, action: str) -> Iterator[Finding]:
    """Yield one finding for each name that is flagged in any period, the largest shift first."""
    flagged: dict[str, dict[str, Stability]] = {}
    for period, stabilities in by_period.items():
        for name, stability in stabilities.items():
            if stability.status:
                flagged.setdefault(name, {})[period] = stability
    for name, periods in sorted(flagged.items(), key=lambda item: -max(value.psi for value in item[1].values())):
        period, worst = max(periods.items(), key=lambda item: item[1].psi)
        shift = describe_largest_shift(worst.reference, replace(worst.reference, counts=tuple(worst.counts)))
        summary = f"{name!r} has shifted in {_format_periods(list(periods))}."
        yield Finding("drift", (name,), f"{summary} In {period} its {index_name} is {worst.psi:.2f}: {shift}.", action)


def _find_limitations(model: Model, periods: Sequence[PeriodAssessment]) -> Iterator[Finding]:
    target, row_count = (model.target.name,), sum(period.row_count for period in periods)
    if count := row_count - sum(period.outcome_count for period in periods):
        message = f"There is no usable outcome for {count:,} of {format_count(row_count, 'row')}."
        yield Finding("missing_outcomes", target, message, "They count for stability, and not for performance.")
    if names := [period.name for period in periods if period.row_count < MIN_DRIFT_TEST_ROWS]:
        message = f"There are under {MIN_DRIFT_TEST_ROWS} rows in {_format_periods(names)}."
        yield Finding("small_periods", (), message, "That is too few to test, so the status is ok. Use longer periods.")
    if names := [
        period.name for period in periods if 0 < period.outcome_count < MIN_DRIFT_TEST_ROWS <= period.row_count
    ]:
        message = f"There are under {MIN_DRIFT_TEST_ROWS} outcomes in {_format_periods(names)}."
        yield Finding("small_periods", target, message, "That is too few to compare with validation.")
    if names := [period.name for period in periods if period.performance.has_training_rows]:
        message = f"There are rows with the same inputs as training rows in {_format_periods(names)}."
        yield Finding("training_rows", (), message, "Scores on training rows are optimistic.")
    requirements = {
        "the score's PSI and the inputs that moved the score": model.score_references,
        "the comparison with the validated scores": model.validation,
    }
    if omitted := [feature for feature, reference in requirements.items() if not reference]:
        message = f"The model file lacks the reference data for {', and for '.join(omitted)}."
        yield Finding("missing_reference", (), message, "Everything else is monitored. Refit the model to store it.")


def _format_periods(names: Sequence[str]) -> str:
    if len(names) <= _MAX_LISTED_PERIODS:
        return ", ".join(names)
    return f"{len(names):,} periods between {names[0]} and {names[-1]}"
