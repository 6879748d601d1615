"""Actual against expected, scores and approval rates in the segments of a column."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from outfold.data.personal_data import MIN_CATEGORY_ROWS, find_personal_columns
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.data.target import Task
from outfold.evaluation.bands import get_predicted_rates
from outfold.evaluation.rates import WeightedOutcomes, divide_proportions, estimate_proportion
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Score, compute_scores
from outfold.stats.value_counts import ValueCounts, assign_fine_bins

MISSING_SEGMENT, OTHER_SEGMENT = "(missing)", "(other)"
_MAX_SEGMENTS, _MAX_INPUT_SEGMENTS, _MAX_SEGMENTED_INPUTS = 100, 26, 5
_MIN_REFERENCE_FRACTION = 0.02  # a smaller segment can have the highest approval rate by chance


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The assignment of rows to the segments of one column: row i is in `labels[codes[i]]`."""

    codes: Array
    labels: Sequence[str]
    is_ordered: bool

    @classmethod
    def from_values(
        cls, values: ColumnValues, kind: Kind, max_count: int = _MAX_SEGMENTS, min_rows: int = 1
    ) -> Segmentation:
        """Band numbers and dates. Segments below `min_rows`, or beyond the `max_count` largest, are pooled."""
        if isinstance(values, CategoricalArray):
            codes, labels = np.where(values.codes < 0, len(values.categories), values.codes), values.categories
        else:
            bins = ValueCounts.from_values(values).build_numeric_bins(kind is Kind.DATE)
            codes, labels = bins.fine_bin_to_bin.take(assign_fine_bins(values, bins), mode="clip"), bins.labels
        labels = [*labels, MISSING_SEGMENT]
        counts = np.bincount(codes, minlength=len(labels))
        largest = np.argsort(-counts, kind="stable")[:max_count]
        kept = np.sort(largest[counts[largest] >= min_rows])
        new_codes = np.full(len(labels), len(kept), np.uint8)
        new_codes[kept] = np.arange(len(kept))
        return cls(
            new_codes[codes], [*(labels[code] for code in kept), OTHER_SEGMENT], kind in (Kind.NUMBER, Kind.DATE)
        )


@dataclass(frozen=True)
class Segment:
    """The results in one segment. `actual` and `expected` are per unit of `exposure`."""

    column: str
    segment: str
    rows: int
    exposure: float
    actual: Score
    expected: float | None
    actual_to_expected: Score
    scores: dict[str, Score]


@dataclass(frozen=True)
class BinarySegment(Segment):
    """A segment of a binary task, in which a row is approved if it is predicted negative."""

    approval_rate: Score
    adverse_impact_ratio: Score  # `approval_rate` divided by that of the column's most approved segment


def segment_main_inputs(inputs: Table, ranking: Iterable[str], row_indices: Array) -> dict[str, Segmentation]:
    """Segment the `row_indices` of the first inputs in `ranking`, without personal values or rare categories."""
    names = [name for name in ranking if name in inputs.columns and inputs.kinds[name] is not Kind.TEXT]
    table = inputs.select(names[:_MAX_SEGMENTED_INPUTS])
    personal_names = find_personal_columns(table)
    return {
        name: Segmentation.from_values(values[row_indices], table.kinds[name], _MAX_INPUT_SEGMENTS, MIN_CATEGORY_ROWS)
        for name, values in table.columns.items()
        if name not in personal_names
    }


def compute_segments(
    predictions: PredictionSet, segmentations: Mapping[str, Segmentation], metrics: Sequence[str]
) -> Iterator[Segment]:
    """Yield the results of `predictions` in each non-empty segment of `segmentations`, with scores by `metrics`."""
    if not segmentations:
        return
    order = np.argsort(get_predicted_rates(predictions))  # one sort, after which each segment is already ranked
    predictions = predictions.take(order)
    for column, segmentation in segmentations.items():
        codes = segmentation.codes[order]
        row_indices = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        parts = {code: predictions.take(indices) for code, indices in enumerate(row_indices) if len(indices)}
        segments = [_compute_segment(column, segmentation.labels[code], part, metrics) for code, part in parts.items()]
        yield from _add_approval_rates(segments, parts.values()) if predictions.task is Task.BINARY else segments


def _compute_segment(column: str, label: str, predictions: PredictionSet, metrics: Sequence[str]) -> Segment:
    outcomes = WeightedOutcomes.from_predictions(predictions)
    return Segment(
        column=column,
        segment=label,
        rows=len(outcomes),
        exposure=float(outcomes.exposure.sum()),
        actual=outcomes.estimate_actual_rate(),
        expected=outcomes.expected_rate,
        actual_to_expected=outcomes.estimate_actual_to_expected(),
        scores=compute_scores(predictions, metrics),
    )


def _add_approval_rates(segments: list[Segment], parts: Iterable[PredictionSet]) -> Iterator[BinarySegment]:
    rates = [
        estimate_proportion(part.weight * (part.predicted_classes == 0), part.weight, part.group_codes)
        for part in parts
    ]
    weights = np.array([segment.exposure for segment in segments])
    is_eligible = weights >= min(_MIN_REFERENCE_FRACTION * weights.sum(), weights.max())
    reference = max(compress(rates, is_eligible), key=lambda rate: rate.value or 0)
    for segment, rate in zip(segments, rates, strict=True):
        ratio = Score(1.0, 1.0, 1.0) if rate is reference and rate.value else divide_proportions(rate, reference)
        yield BinarySegment(**vars(segment), approval_rate=rate, adverse_impact_ratio=ratio)
