"""`predict`: batch scoring of a table of any length."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import polars as pl

from outfold.data.coercion_report import CoercionReport
from outfold.exceptions import DataError
from outfold.findings import Finding
from outfold.io.readers import BATCH_ROWS, TableSource, list_partitions, read_batches, read_table
from outfold.io.writers import convert_to_source_library, write_table
from outfold.model.model import Model
from outfold.model.reason_codes import AdverseReasons
from outfold.parallel.threads import limit_threads
from outfold.stats.drift import TableHistograms
from outfold.workflow.keywords import FilePath, PredictKeywords, document_options
from outfold.workflow.model_argument import resolve_model
from outfold.workflow.options import STANDARD_OUTPUT, PredictOptions
from outfold.workflow.submission import SubmissionTemplate

_MAX_BATCH_VALUES = 16_000_000


@dataclass
class PredictResult:
    """The result of `predict`.

    Attributes
    ----------
    rows : int
        The number of scored rows.
    findings : list of Finding
        Drift, unseen categories and unreadable values.
    frame : frame or None
        The predictions, if there was no `output`.
    """

    model: Model
    rows: int = 0
    findings: list[Finding] = field(default_factory=list)
    submission_columns: dict[str, str] = field(default_factory=dict)  # the output that fills each one
    frame: Any = None


@document_options(PredictOptions)
def predict(
    model: Model | FilePath, data: TableSource, output: FilePath | None = None, **keywords: Unpack[PredictKeywords]
) -> PredictResult:
    """Score a table in batches.

    Parameters
    ----------
    model : Model or path
        A model, a model file, or the directory that `fit` wrote.
    data : path or frame
        The rows to score.
    output : path, optional
        The file to write, or "-" for standard output. By default the predictions are returned.

    Returns
    -------
    PredictResult
        The row count, the findings, and the predictions unless they were written.
    """
    options, path = PredictOptions.from_keywords(keywords), None if output == STANDARD_OUTPUT else output
    result = PredictResult(resolve_model(model, path, [data, options.submission, options.reason_codes]))
    result.model.validate_predict_options(options.explain, options.interval)
    reasons = AdverseReasons.from_options(
        result.model, options.explain, options.adverse, options.reason_codes, options.adverse_outcome
    )
    result.findings += reasons.list_findings() if reasons else []
    with limit_threads(options.threads):
        frames = _stream_predictions(result, data, options, reasons)
        if output is None:
            result.frame = convert_to_source_library(pl.concat(frames, how="vertical_relaxed"), data)
        elif escaped_count := write_table(frames, path):
            result.findings.append(build_formula_finding(escaped_count))
    return result


def build_formula_finding(escaped_count: int) -> Finding:
    """Return the finding that `escaped_count` values of a CSV output were escaped."""
    message = f"{escaped_count:,} cells would have run as formulas in a spreadsheet."
    return Finding(
        "formula", (), message, "Each was given a leading apostrophe. Write Parquet or xlsx for the exact text."
    )


@dataclass(frozen=True, eq=False)
class _PredictionBatch:
    predictions: pl.DataFrame
    coercion_report: CoercionReport
    histograms: TableHistograms


def _stream_predictions(
    result: PredictResult, data: TableSource, options: PredictOptions, reasons: AdverseReasons | None
) -> Iterator[pl.DataFrame]:
    """Yield the predictions in batches, and update `result` with their row count and findings."""
    model, report, histograms, submission = result.model, CoercionReport(), TableHistograms({}), None
    if options.submission is not None:
        submission = SubmissionTemplate.from_sample(model, read_table(options.submission))
        result.submission_columns = submission.output_columns
    batches = (
        _predict_on_cluster(model, data, options, reasons)
        if options.cluster
        else _predict_batches(model, data, options, reasons, submission)
    )
    for batch in batches:
        report, histograms = report + batch.coercion_report, histograms + batch.histograms
        report.check_parse_rate()
        result.rows += batch.predictions.height
        yield batch.predictions
    result.findings += model.collect_findings(report, histograms)
    result.findings += submission.check_row_count(result.rows) if submission else []


def _predict_batches(
    model: Model,
    data: TableSource,
    options: PredictOptions,
    reasons: AdverseReasons | None,
    submission: SubmissionTemplate | None = None,
) -> Iterator[_PredictionBatch]:
    start_row = 0
    for raw_table in read_batches(data, options.read_options, compute_batch_size(model)):
        table, report = model.coerce_input(raw_table)
        frame = model.build_prediction_frame(raw_table, table, options.explain, options.interval, reasons)
        frame = submission.fill_batch(raw_table, frame, start_row) if submission else frame
        yield _PredictionBatch(frame, report, model.reference_histograms.compute_for_table(table))
        start_row += raw_table.row_count


def compute_batch_size(model: Model) -> int:
    """Return the rows per batch, which are fewer for a wider `model` so that memory stays constant."""
    column_count = len(model.schema.columns) + len(model.additive_model.plan.outputs) + len(model.target.labels)
    return min(BATCH_ROWS, max(2048, _MAX_BATCH_VALUES // column_count))


def _predict_on_cluster(
    model: Model, data: TableSource, options: PredictOptions, reasons: AdverseReasons | None
) -> Iterator[_PredictionBatch]:
    """Score each file as one task, and yield the batches in file order."""
    from outfold.parallel.cluster import open_executor

    column_names, shared = None, (model, replace(options, cluster=None), reasons)
    with open_executor(options.cluster, options.threads) as executor:
        for batches in executor.map(_predict_file, shared, list_partitions(data)):
            column_names = column_names or batches[0].predictions.columns
            if batches[0].predictions.columns != column_names:
                raise DataError("The directory's files differ in their id columns.")
            yield from batches


def _predict_file(
    shared: tuple[Model, PredictOptions, AdverseReasons | None], file: TableSource
) -> list[_PredictionBatch]:
    model, options, reasons = shared
    return list(_predict_batches(model, file, options, reasons))
