"""Histograms by period, accumulated one batch at a time."""

from dataclasses import dataclass

import numpy as np

from outfold.data.schema import Column
from outfold.data.table import Array, ColumnValues, Table
from outfold.evaluation.monitoring.reference import get_score_values, list_score_indices
from outfold.exceptions import LimitError
from outfold.model.model import Model
from outfold.parallel.threads import map_columns
from outfold.stats.drift import ColumnHistogram

MAX_PERIODS = 2000


@dataclass(frozen=True, eq=False)
class PeriodCounts:
    """The sufficient statistics of one period's inputs and scores. Those of two batches can be added."""

    row_count: int
    score_total: float  # of the first score
    scores: dict[int, Array]  # by class index: the rows in each bin of its reference
    inputs: dict[str, Array]  # by input: the rows in each bin of its reference
    unseen: dict[str, Array]  # by categorical input: the rows without and with a category that the model lacks

    def __add__(self, other: PeriodCounts) -> PeriodCounts:
        return PeriodCounts(
            self.row_count + other.row_count,
            self.score_total + other.score_total,
            _add_counts(self.scores, other.scores),
            _add_counts(self.inputs, other.inputs),
            _add_counts(self.unseen, other.unseen),
        )


def update_period_counts(
    totals: dict[int, PeriodCounts], model: Model, table: Table, predictions: Array, period_starts: Array
) -> None:
    """Add each row of `table` and of its `predictions` to the entry of `totals` for its entry of `period_starts`."""
    starts = np.unique(period_starts)
    if len(totals.keys() | starts.tolist()) > MAX_PERIODS:
        raise LimitError(f"The dates fall in more than {MAX_PERIODS:,} periods. Use a longer `period=`, or fewer rows.")
    period_indices = starts.searchsorted(period_starts)

    def count_indices(bin_indices: Array, bin_count: int) -> Array:
        counts = np.bincount(period_indices * bin_count + bin_indices, minlength=len(starts) * bin_count)
        return counts.reshape(-1, bin_count)

    def count_values(histogram: ColumnHistogram, values: ColumnValues) -> Array:
        return count_indices(histogram.assign_bins(values), len(histogram.counts))

    histograms = model.reference_histograms.columns
    inputs = map_columns(lambda name: count_values(histograms[name], table[name]), histograms, table.row_count)
    scores = {
        index: count_values(reference.histogram, get_score_values(predictions, index))
        for index, reference in model.score_references.items()
    }
    unseen = {
        name: count_indices(_mask_unseen(model.schema[name], table), 2)
        for name in histograms
        if model.schema[name].categories
    }
    score_totals = np.bincount(period_indices, get_score_values(predictions, list_score_indices(model)[0])).tolist()
    row_counts = np.bincount(period_indices).tolist()
    for index, start in enumerate(starts.tolist()):
        counts = PeriodCounts(
            row_counts[index],
            score_totals[index],
            {key: matrix[index] for key, matrix in scores.items()},
            {name: matrix[index] for name, matrix in zip(histograms, inputs, strict=True)},
            {name: matrix[index] for name, matrix in unseen.items()},
        )
        totals[start] = totals[start] + counts if start in totals else counts


def _mask_unseen(column: Column, table: Table) -> Array:
    values, known = table.get_categorical(column.name), column.vocabulary.exact_matches
    return np.array([*(bool(name) and name not in known for name in values.categories), False])[values.codes]


def _add_counts[Key](left: dict[Key, Array], right: dict[Key, Array]) -> dict[Key, Array]:
    return {key: counts + right[key] for key, counts in left.items()}
