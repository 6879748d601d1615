"""The stability of one period's scores and inputs: PSI and CSI against training, with a status."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from outfold.data.table import Array, Kind
from outfold.evaluation.monitoring.counts import PeriodCounts
from outfold.evaluation.monitoring.reference import get_score_name
from outfold.model.model import Model
from outfold.model.score_reference import ScoreReference
from outfold.stats.drift import (
    PSI_ALERT_THRESHOLD,
    PSI_WARNING_THRESHOLD,
    ColumnHistogram,
    compute_psi_terms,
    compute_significant_psi,
)


class Status(IntEnum):
    """The severity of a change. Its text is its name in lower case."""

    OK = 0
    WARNING = 1
    ALERT = 2

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, eq=False)
class Stability:
    """A score or an input in one period, compared with training."""

    reference: ColumnHistogram
    counts: Array  # in the bins of `reference`
    psi_terms: Array  # by bin, with no allowance for chance
    status: Status

    @property
    def psi(self) -> float:
        """The population stability index, which for an input is called its CSI."""
        return float(self.psi_terms.sum())


def compare_scores(model: Model, counts: PeriodCounts) -> dict[str, Stability]:
    """Return the stability of each score that `model` has a reference for, by the name of its output column."""
    return {
        get_score_name(model, index): _compare_score(reference, counts.scores[index], _count_tests(counts))
        for index, reference in model.score_references.items()
    }


def compare_inputs(model: Model, counts: PeriodCounts, date_name: str) -> dict[str, Stability]:
    """Return the stability of each input of `model`. The input `date_name` is a date, whatever its kind."""
    return {
        name: _compare_input(reference, counts.inputs[name], _count_tests(counts), is_date=name == date_name)
        for name, reference in model.reference_histograms.columns.items()
    }


def compute_score_shifts(model: Model, counts: PeriodCounts) -> dict[str, float]:
    """Return the change in the mean raw prediction that each input's histogram implies, the largest first.

    This is a characteristic analysis: the sum over bins of the change in the bin's fraction times its effect. With
    several scores, an input's shift is its largest one.
    """
    shifts = {}
    for name, histogram in model.reference_histograms.columns.items() if model.score_references else ():
        changes = counts.inputs[name] / counts.row_count - np.divide(histogram.counts, sum(histogram.counts))
        shifts[name] = max((float(changes @ score.effects[name]) for score in model.score_references.values()), key=abs)
    return dict(sorted(shifts.items(), key=lambda item: -abs(item[1])))


def _count_tests(counts: PeriodCounts) -> int:
    return len(counts.scores) + len(counts.inputs)


def _compare_score(reference: ScoreReference, counts: Array, test_count: int) -> Stability:
    # New rows from the training distribution can differ from the in-sample scores, since a model overfits, and from the
    # out-of-fold scores, since other models computed them. So a shift counts only as far as both references show it.
    in_sample = _compare_counts(reference.histogram, counts, test_count)
    out_of_fold = _compare_counts(replace(reference.histogram, counts=reference.out_of_fold_counts), counts, test_count)
    return replace(in_sample, status=min(in_sample.status, out_of_fold.status))


def _compare_input(reference: ColumnHistogram, counts: Array, test_count: int, is_date: bool) -> Stability:
    if is_date or reference.kind is Kind.DATE:  # dates advance with the period, so only the missing rate is comparable
        reference = ColumnHistogram(Kind.DATE, (), (), (sum(reference.counts[:-1]), reference.counts[-1]))
        counts = np.array([counts[:-1].sum(), counts[-1]])
    return _compare_counts(reference, counts, test_count)


def _compare_counts(reference: ColumnHistogram, counts: Array, test_count: int) -> Stability:
    both = np.array([reference.counts, counts])
    psi = compute_significant_psi(both, test_count)
    status = Status((psi >= PSI_WARNING_THRESHOLD) + (psi >= PSI_ALERT_THRESHOLD))
    return Stability(reference, counts, compute_psi_terms(both), status)
