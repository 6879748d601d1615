"""The performance of a model on the rows of one period that have an outcome."""

from dataclasses import dataclass, field

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.schema import Role
from outfold.data.table import Array, Table
from outfold.evaluation.degradation import find_degradation
from outfold.evaluation.model_predictions import build_prediction_set
from outfold.evaluation.monitoring.reference import get_score_values, list_score_indices
from outfold.evaluation.training_overlap import estimate_overlap_fraction
from outfold.findings import Finding
from outfold.metrics.scoring import Score, compute_scores, list_reported_metrics
from outfold.model.model import Model
from outfold.stats.drift import MIN_DRIFT_TEST_ROWS

_FALSE_ALARM_RATE = 0.0002  # lower than that of `evaluate`, since the test is repeated in every period


@dataclass(frozen=True)
class Performance:
    """The discrimination and calibration in one period. The defaults are those of a period without outcomes."""

    scores: dict[str, Score] = field(default_factory=dict)
    actual: float | None = None  # the observed mean of what the first score predicts
    expected: float | None = None  # the mean of that score over the same rows
    degradation: Finding | None = None
    has_training_rows: bool = False


def assess_performance(model: Model, records: Array) -> Performance:
    """Score `records`, which have the fields `y`, `prediction` and `input_hash`, and one for each role in the table."""
    columns = {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}
    if not len(records) or not (weight := columns.get(Role.WEIGHT, np.ones(len(records)))).any():
        return Performance()
    y, y_pred = columns["y"], columns["prediction"]
    roles = weight, columns.get(Role.EXPOSURE), columns.get(Role.GROUP)
    predictions = build_prediction_set(
        model, Dataset(Table({}, {}, len(y)), y, len(model.target.labels), *roles), y_pred
    )
    scores, degradation = compute_scores(predictions, list_reported_metrics(predictions, model.metric)), None
    lacks_weights = model.schema.get_name_by_role(Role.WEIGHT) is not None and Role.WEIGHT not in columns
    if model.validation and not lacks_weights and len(y) >= MIN_DRIFT_TEST_ROWS:
        findings = find_degradation(
            model.validation, predictions, scores, model.metric, model.target, _FALSE_ALARM_RATE
        )
        degradation = next(findings, None)
    rates, index = predictions.rates, list_score_indices(model)[0]
    actual = np.average(y == index if model.target.labels else rates.y_true, weights=rates.weight)
    expected = np.average(get_score_values(y_pred, index), weights=rates.weight)
    overlap = model.validation and estimate_overlap_fraction(model.validation.training_rows, columns["input_hash"])
    return Performance(scores, float(actual), float(expected), degradation, bool(overlap))
