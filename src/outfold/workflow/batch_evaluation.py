"""The evaluation of a model on a table that is read in batches, of which only predictions and counts are kept."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from outfold.data.coercion import coerce_table, infer_and_coerce_table
from outfold.data.coercion_report import CoercionReport
from outfold.data.dataset import Dataset
from outfold.data.raw_table import RawTable
from outfold.data.schema import SCORING_ROLES, Role
from outfold.data.table import Array, Table
from outfold.data.target_inference import parse_target_values
from outfold.evaluation.degradation import find_absent_weights, find_degradation
from outfold.evaluation.model_predictions import build_prediction_set, resolve_metric
from outfold.evaluation.segments import Segmentation
from outfold.evaluation.training_overlap import find_training_rows, hash_model_inputs
from outfold.exceptions import DataError
from outfold.findings import Finding
from outfold.losses.link import add_offset
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import compute_scores, list_reported_metrics
from outfold.model.model import Model
from outfold.results.evaluation import EvaluationResult
from outfold.stats.drift import TableHistograms, detect_drift
from outfold.workflow.challenger import Challenger, ChallengerBatch
from outfold.workflow.usable_rows import build_dataset, find_usable_rows


@dataclass(frozen=True, eq=False)
class _EvaluationBatch:
    y: Array
    unit_predictions: Array  # for one unit of exposure
    hashes: Array  # of each row's inputs
    role_columns: Table  # the weight, exposure, offset and group, where the table has them
    coercion_report: CoercionReport
    histograms: TableHistograms
    segment_inputs: Table  # the `by` columns that the model reads
    raw_segment_columns: RawTable  # the other `by` columns, whose types are inferred from all batches
    challenger: ChallengerBatch | None


def evaluate_batches(
    model: Model,
    first_table: RawTable,
    other_tables: Iterator[RawTable],
    by: tuple[str, ...] = (),
    challenger: Challenger | None = None,
) -> EvaluationResult:
    """Evaluate `model` on the rows of all tables, in the segments of the columns `by`, and against any `challenger`."""
    batches = [_predict_batch(model, raw_table, by, challenger) for raw_table in chain([first_table], other_tables)]
    report = reduce(add, (batch.coercion_report for batch in batches))
    report.check_parse_rate()
    y, roles = np.concatenate([batch.y for batch in batches]), Table.concat([batch.role_columns for batch in batches])
    row_indices, findings = find_usable_rows(y, model.schema, roles)
    if not len(row_indices):
        raise DataError(f"{first_table.name} has no row with a target to score against.")
    schema = model.schema.exclude_inputs(set(model.schema.input_names))
    dataset = build_dataset(schema, roles, model.target, y).take(row_indices)
    unit_predictions = np.concatenate([batch.unit_predictions for batch in batches])[row_indices]
    predictions = build_prediction_set(model, dataset, unit_predictions)
    if (metric := resolve_metric(model, predictions)) != model.metric:
        model = replace(model, metric=metric)
    metrics, against = list_reported_metrics(predictions, metric), None
    scores = compute_scores(predictions, metrics)
    findings += (weight_findings := find_absent_weights(model.schema, first_table))
    if model.validation and not weight_findings:
        findings += find_degradation(model.validation, predictions, scores, metric, model.target)
    findings += [*_check_inputs(model, batches, row_indices), *report.to_findings()]
    if challenger:
        challenger_batches = [batch.challenger for batch in batches if batch.challenger]
        against, comparison_findings = challenger.compare(model, predictions, challenger_batches, row_indices, metrics)
        findings += comparison_findings
    return EvaluationResult(
        model=model,
        table_name=first_table.name,
        rows=dataset.row_count,
        predictions=predictions,
        scores=scores,
        baseline=compute_scores(_predict_baseline(model, dataset), metrics),
        findings=findings,
        segmentations=_segment_rows(batches, by, row_indices),
        against=against,
    )


def _predict_batch(
    model: Model, raw_table: RawTable, by: tuple[str, ...], challenger: Challenger | None
) -> _EvaluationBatch:
    segment_names = {name: raw_table.resolve_column_name(name) for name in by}
    y, (table, report) = parse_target_values(raw_table, model.target), model.coerce_input(raw_table)
    roles = (*SCORING_ROLES, Role.WEIGHT, Role.GROUP)
    role_columns = [
        column for column in model.schema if column.role in roles and raw_table.find_column_name(column.name)
    ]
    raw_columns = {
        name: raw_table.columns[source] for name, source in segment_names.items() if name not in table.columns
    }
    return _EvaluationBatch(
        y=y,
        unit_predictions=model.predict_response(table),
        hashes=hash_model_inputs(model, table),
        role_columns=coerce_table(raw_table, role_columns)[0],
        coercion_report=report,
        histograms=model.reference_histograms.compute_for_table(table),
        segment_inputs=table.select(name for name in by if name in table.columns),
        raw_segment_columns=replace(raw_table, columns=raw_columns),
        challenger=challenger.predict_batch(raw_table) if challenger else None,
    )


def _check_inputs(model: Model, batches: list[_EvaluationBatch], row_indices: Array) -> Iterator[Finding]:
    """Yield findings about training rows and drift."""
    if model.validation:
        hashes = np.concatenate([batch.hashes for batch in batches])[row_indices]
        yield from find_training_rows(model.validation.training_rows, hashes)
    yield from detect_drift(model.reference_histograms, reduce(add, (batch.histograms for batch in batches)))


def _predict_baseline(model: Model, dataset: Dataset) -> PredictionSet:
    raw = add_offset(np.tile(model.baseline, (dataset.row_count, 1)), dataset.offset)
    baseline = replace(model, threshold=0.5, ordinal_thresholds=())
    return build_prediction_set(baseline, dataset, model.link.inverse_transform(raw))


def _segment_rows(batches: list[_EvaluationBatch], by: tuple[str, ...], row_indices: Array) -> dict[str, Segmentation]:
    tables = [Table.concat([batch.segment_inputs for batch in batches])]
    if batches[0].raw_segment_columns.columns:
        tables.append(infer_and_coerce_table(RawTable.concat([batch.raw_segment_columns for batch in batches]))[1])
    return {
        name: Segmentation.from_values(table[name][row_indices], table.kinds[name])
        for name in by
        for table in tables
        if name in table.columns
    }
