"""Verification of SQL on a user's table: load it as a database would, and locate a value that the query misreads."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path

import polars as pl

from outfold.converters.engines import QueryError, QueryRunner, read_duckdb_csv
from outfold.converters.input_lowering import lower_model_inputs
from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.schema import SCORING_ROLES, Column
from outfold.data.table import CategoricalArray, Kind, Table
from outfold.exceptions import DataError, FileFormatError, format_names
from outfold.io.readers import DEFAULT_READ_OPTIONS, ReadOptions, TableSource, read_batches
from outfold.model.model import Model

_MAX_ROW_COUNT = 1000
_CSV_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")


@dataclass(frozen=True)
class FileSample:
    """The first rows of a user's table."""

    raw_table: RawTable
    table: Table  # coerced to the model's schema
    csv_path: Path | None  # set if DuckDB can load the source with its default options


def read_sample(model: Model, source: TableSource, options: ReadOptions) -> FileSample:
    """Return the first rows of `source`, read with `options`. Raise `InputError` if `model` cannot score them."""
    raw_table = next(read_batches(source, options, _MAX_ROW_COUNT))
    table, report = model.coerce_input(raw_table)
    report.check_parse_rate()
    if not raw_table.row_count:
        raise DataError(f"There are no rows to check in {raw_table.name}.")
    path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    is_csv = path is not None and path.is_file() and path.suffix.lower() in _CSV_SUFFIXES
    has_default_options = options.header and options.encoding == DEFAULT_READ_OPTIONS.encoding
    return FileSample(raw_table, table, path if is_csv and has_default_options else None)


def load_sample(sample: FileSample, runner: QueryRunner) -> pl.DataFrame:
    """Return `sample` as the database of `runner` holds it: a CSV file has detected types in DuckDB, else text."""
    raw_table, id_names = sample.raw_table, runner.model.schema.id_names
    empty_ids = [
        pl.Series(name, [""] * raw_table.row_count) for name in id_names if not raw_table.find_column_name(name)
    ]
    if runner.table.dialect.name == "duckdb" and sample.csv_path:
        return _load_duckdb_csv(sample.csv_path, raw_table).with_columns(runner.rename_columns(pl.DataFrame(empty_ids)))
    names = filter(None, map(raw_table.find_column_name, (*runner.model.required_column_names, *id_names)))
    columns = [raw_table.columns[name].alias(name) for name in dict.fromkeys(names) or raw_table.columns]
    if raw_table.is_untyped:
        columns = [cast_to_string(series).fill_null("") for series in columns]
    return runner.rename_columns(pl.DataFrame([*columns, *empty_ids]))


def _load_duckdb_csv(path: Path, raw_table: RawTable) -> pl.DataFrame:
    try:
        frame = read_duckdb_csv(path, _MAX_ROW_COUNT)
    except QueryError as error:
        raise FileFormatError(f"DuckDB cannot load {raw_table.name}. {error}") from error
    if frame.height != raw_table.row_count:
        raise FileFormatError(
            f"DuckDB loads {frame.height:,} rows of {raw_table.name}, and outfold reads {raw_table.row_count:,}."
            + (f" Remove the rows that are not data: {format_names(rows)}." if (rows := raw_table.skipped_rows) else "")
        )
    return frame


def check_columns(sample: FileSample, frame: pl.DataFrame, runner: QueryRunner) -> None:
    """Raise `DataError` for a value of `sample`, loaded as `frame`, that SQL and the model read differently."""
    model, raw_table = runner.model, sample.raw_table
    for name, expression in lower_model_inputs(model).items():
        column = model.schema[name]
        is_used = name in model.additive_model.plan.inputs or column.role in SCORING_ROLES
        if is_used and (
            mismatch := _find_mismatch(column, runner.build_query({"value": expression}), sample, frame, runner)
        ):
            row_index, description = mismatch
            value = cast_to_string(raw_table.columns[raw_table.resolve_column_name(name)])[row_index]
            if sample.csv_path and runner.table.dialect.name == "duckdb":
                description += (
                    " If DuckDB detected the wrong type, load the file with read_csv(..., all_varchar = true)."
                )
            raise DataError(
                f"Column {name!r} of {raw_table.name} has {value!r} in row {row_index + 1:,}. {description}"
            )


def _find_mismatch(
    column: Column, query: str, sample: FileSample, frame: pl.DataFrame, runner: QueryRunner
) -> tuple[int, str] | None:
    """Return the index of the first row on which `query` fails or differs from the model, and a description."""

    def is_rejected(row_count: int) -> bool:
        try:
            runner.run_query(query, frame.head(row_count))
        except QueryError:
            return True
        return False

    if is_rejected(0):
        return None  # the column is absent, which the database's own error reports
    if is_rejected(frame.height):
        index = bisect_left(range(1, frame.height + 1), True, key=is_rejected)
        return index, f"The query cannot parse this as a {column.kind}. Correct the value, or convert the column."
    values = sample.table[column.name]
    expected_values = values.to_list() if isinstance(values, CategoricalArray) else values.tolist()
    for index, (expected, actual) in enumerate(
        zip(expected_values, runner.run_query(query, frame)["value"], strict=True)
    ):
        if not _is_equivalent(column, expected, actual):
            return (
                index,
                f"The query reads {_format_value(column, actual)}, and the model {_format_value(column, expected)}.",
            )
    return None


def _is_equivalent(column: Column, expected: float | str | None, actual: float | str | None) -> bool:
    if isinstance(expected, float):
        return math.isnan(expected) if actual is None else math.isclose(expected, float(actual), rel_tol=1e-12)
    both_unseen = column.categories and all(value and value not in column.categories for value in (expected, actual))
    return expected == actual or bool(both_unseen)


def _format_value(column: Column, value: float | str | None) -> str:
    if value is None or value != value:
        return "a missing value"
    if column.kind is Kind.DATE and isinstance(value, float):
        return str(datetime(1970, 1, 1) + timedelta(seconds=value))
    return repr(value)
