"""`monitor`: a model's stability and performance by period, over a table of any length."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

import numpy as np

from outfold.data.coercion import coerce_table
from outfold.data.coercion_report import CoercionReport, ColumnCoercionReport, select_examples
from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.scalar_parsing import normalize_category
from outfold.data.schema import Role
from outfold.data.table import Array, Kind
from outfold.data.target_inference import parse_target_values
from outfold.evaluation.degradation import find_absent_weights
from outfold.evaluation.monitoring.assessment import PeriodAssessment, collect_period_findings
from outfold.evaluation.monitoring.counts import PeriodCounts, update_period_counts
from outfold.evaluation.monitoring.outcomes import MISSING_KEY, OutcomeJoin, hash_key_columns, resolve_id_columns
from outfold.evaluation.monitoring.performance import assess_performance
from outfold.evaluation.monitoring.periods import DateReader, compute_period_starts, format_period
from outfold.evaluation.monitoring.spill import PartitionedSpill, build_records
from outfold.evaluation.training_overlap import hash_model_inputs
from outfold.exceptions import DataError, OptionError, format_count
from outfold.findings import Finding, sort_by_severity
from outfold.io.readers import TableSource, read_batches
from outfold.model.model import Model
from outfold.parallel.threads import limit_threads
from outfold.results.monitoring import MonitoringResult
from outfold.workflow.keywords import FilePath, MonitorKeywords, document_options
from outfold.workflow.model_argument import resolve_model
from outfold.workflow.options import MonitorOptions
from outfold.workflow.predict import compute_batch_size

_MAX_PERIOD_BYTES = 18_000_000  # of the records that a period's metrics use: about 500,000 rows of a binary task


@document_options(MonitorOptions)
def monitor(
    model: Model | FilePath, data: TableSource, *, output: FilePath | None = None, **keywords: Unpack[MonitorKeywords]
) -> MonitoringResult:
    """Compare each period's scores and inputs with training, and its outcomes with validation.

    Parameters
    ----------
    model : Model or path
        A model, a model file, or the directory that `fit` wrote.
    data : path or frame
        The rows in any order, with the model's inputs, the column `date`, and optionally the target.
    output : path, optional
        The HTML report to write.

    Returns
    -------
    MonitoringResult
        The PSI, CSI, scores and status of each period, and the findings.
    """
    options = MonitorOptions.from_keywords(keywords)
    if options.date is None:
        raise OptionError("Name the column of dates with `date=`.")
    model = resolve_model(model, output, [data, options.outcomes])
    with limit_threads(options.threads), TemporaryDirectory(prefix="outfold-") as directory:
        scan = _MonitoringScan(model, options, options.date, Path(directory))
        for batch in read_batches(data, options.read_options, compute_batch_size(model)):
            scan.add_batch(batch)
        result = scan.build_result()
    if output is not None:
        result.save(output)
    return result


class _MonitoringScan:
    """One pass over a table. Histograms stay in memory, and the records that metrics need go to `directory`."""

    def __init__(self, model: Model, options: MonitorOptions, date_name: str, directory: Path) -> None:
        self._model, self._options, self._directory = model, options, directory
        column = next((column for column in model.schema if column.name == date_name), None)
        self._dates = DateReader(date_name, column.day_first, column.max_year) if column else DateReader(date_name)
        tokens = (*model.target.missing_tokens, *map(normalize_category, options.missing))
        self._target = replace(model.target, missing_tokens=tokens)
        self._counts: dict[int, PeriodCounts] = {}
        self._labeled = PartitionedSpill(directory / "periods")
        self._join: OutcomeJoin | None = None
        self._report, self._findings = CoercionReport(), list[Finding]()
        self._table_name = self._outcomes_name = ""
        self._row_count = self._undated_count = 0

    def add_batch(self, raw_table: RawTable) -> None:
        """Score the rows of `raw_table`, and add them to their periods."""
        if not self._row_count:
            self._start_scan(raw_table)
        table, report = self._model.coerce_input(raw_table)
        self._report += report
        self._report.check_parse_rate()
        is_date_input = table.kinds.get(self._dates.name) is Kind.DATE
        seconds = table.numbers(self._dates.name) if is_date_input else self._dates.read_seconds(raw_table)
        self._row_count += table.row_count
        if (is_undated := np.isnan(seconds)).any():
            self._count_undated(raw_table.take(is_undated))
            rows = np.flatnonzero(~is_undated)
            raw_table, table, seconds = raw_table.take(rows), table.take(rows), seconds[rows]
        if not table.row_count:
            return
        predictions, starts = self._model.predict_response(table), compute_period_starts(seconds, self._options.period)
        update_period_counts(self._counts, self._model, table, predictions, starts)
        if self._join or raw_table.find_column_name(self._model.target.name):
            hashes = hash_model_inputs(self._model, table)
            self._store_records(raw_table, {"period": starts, "prediction": predictions, "input_hash": hashes})

    def build_result(self) -> MonitoringResult:
        """Join any outcomes, and assess each period."""
        if not self._counts:
            raise DataError(f"The column {self._dates.name!r} has no dates. Name another with `date=`.")
        findings = [*self._findings, *self._report.to_findings()]
        if self._undated_count:
            message = f"{self._dates.name!r} is missing or not a date in {format_count(self._undated_count, 'row')}."
            findings.append(Finding("rows_set_aside", (self._dates.name,), message, "Excluded."))
        if self._join:
            for records in self._join.iter_joined_rows():
                self._store_labeled(records)
            findings += self._join.list_findings(self._table_name, self._outcomes_name)
        periods = list(self._assess_periods())
        findings = sort_by_severity([*collect_period_findings(self._model, periods), *findings])
        options = self._options
        return MonitoringResult(self._model, self._table_name, options.period, periods, findings, options.fail_on)

    def _start_scan(self, raw_table: RawTable) -> None:
        """Check the first batch `raw_table`, and read the outcomes, so that bad input fails before any scoring."""
        raw_table.check_not_empty()
        self._table_name, date_name = raw_table.name, raw_table.resolve_column_name(self._dates.name)
        self._findings += find_absent_weights(self._model.schema, raw_table)
        if self._options.outcomes is None:
            return
        for outcomes in read_batches(self._options.outcomes, self._options.read_options):
            if self._join is None:
                if not isinstance(self._options.outcomes, str | PathLike):
                    outcomes = replace(outcomes, name="the outcomes")
                id_names = resolve_id_columns(self._model, raw_table, outcomes, self._options.id, date_name)
                self._join, self._outcomes_name = OutcomeJoin(self._directory, id_names), outcomes.name
            self._join.add_outcomes(outcomes, self._target)
            self._report += CoercionReport(skipped_rows=outcomes.skipped_rows)

    def _count_undated(self, raw_table: RawTable) -> None:
        """Count the rows of `raw_table`, which have no date. Raise DataError if most rows so far have other text."""
        self._undated_count += raw_table.row_count
        texts = cast_to_string(raw_table.columns[raw_table.resolve_column_name(self._dates.name)]).drop_nulls()
        valid_count, examples = self._row_count - len(texts), select_examples(texts.head(100).to_list())
        report = ColumnCoercionReport(self._row_count, valid_count, unparsable_count=len(texts), examples=examples)
        CoercionReport({self._dates.name: report}).check_parse_rate()

    def _store_records(self, raw_table: RawTable, columns: dict[str, Array]) -> None:
        columns |= _read_role_columns(self._model, raw_table, self._row_count)
        if self._join:
            ids = hash_key_columns(raw_table, self._join.id_names)
            self._join.add_rows(build_records(columns | {"id": ids, "y": np.full(len(ids), np.nan)}))
        else:
            self._store_labeled(build_records(columns | {"y": parse_target_values(raw_table, self._target)}))

    def _store_labeled(self, records: Array) -> None:
        """Store the `records` that have an outcome, and a usable weight and exposure, by period."""
        is_usable, names = ~np.isnan(records["y"]), records.dtype.names or ()
        if Role.WEIGHT in names:
            is_usable &= ~np.isnan(records[Role.WEIGHT])
        if Role.EXPOSURE in names:
            is_usable &= records[Role.EXPOSURE] > 0
        records = records.compress(is_usable)
        self._labeled.append_records(records, records["period"])

    def _assess_periods(self) -> Iterator[PeriodAssessment]:
        for start, counts in sorted(self._counts.items()):
            performance = assess_performance(self._model, self._labeled.read_partition(start, _MAX_PERIOD_BYTES))
            name, outcome_count = format_period(start, self._options.period), self._labeled.row_counts[start]
            yield PeriodAssessment.from_counts(self._model, name, counts, outcome_count, performance, self._dates.name)


def _read_role_columns(model: Model, raw_table: RawTable, end_row: int) -> dict[str, Array]:
    """Return the weight, exposure and group of the rows of `raw_table` by role, omitting the columns that it lacks."""
    columns = {}
    for role in (Role.WEIGHT, Role.EXPOSURE, Role.GROUP):
        if (name := model.schema.get_name_by_role(role)) is None or not raw_table.find_column_name(name):
            continue
        if role is Role.GROUP:  # a row without a group is its own group, identified by its index in the table
            keys = hash_key_columns(raw_table, [name])
            values = np.where(keys == MISSING_KEY, np.arange(end_row - len(keys), end_row, dtype=np.uint64), keys)
        elif ((values := coerce_table(raw_table, [model.schema[name]])[0].numbers(name)) < 0).any():
            raise DataError(f"The {role} column {name!r} must not be negative.")
        columns[role.value] = values
    return columns
