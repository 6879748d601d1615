"""In-process execution of SQL queries and ONNX graphs. Each engine returns the result's columns as lists."""

import glob
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from outfold.converters.expressions import ExpressionNode
from outfold.converters.sql import build_sql_query
from outfold.converters.sql_dialects import DIALECTS, SqlDialect
from outfold.converters.sql_inputs import InputTable
from outfold.data.raw_table import cast_to_string
from outfold.model.model import Model

type ResultColumns = dict[str, list[Any]]


class QueryError(RuntimeError):
    """A database rejected a query or its input."""


class _ArrowStream:
    """A table as a bare Arrow stream. If DuckDB and Polars recognized each other's tables, they would need pyarrow."""

    def __init__(self, frame: Any) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


@contextmanager
def _connect_duckdb(enable_external_access: bool) -> Iterator[Any]:
    """Yield an in-memory DuckDB connection, and convert its errors to `QueryError`."""
    import duckdb

    try:
        with duckdb.connect(config={"enable_external_access": enable_external_access}) as connection:
            yield connection
    except duckdb.Error as error:
        raise QueryError(str(error).partition("\n")[0]) from error


def run_duckdb(query: str, frame: pl.DataFrame) -> ResultColumns:
    """Run `query` in DuckDB with `frame` as the table `input`, or raise `QueryError`."""
    with _connect_duckdb(enable_external_access=False) as connection:
        connection.register("arrow_stream", _ArrowStream(frame))
        return fetch_columns(connection.execute("CREATE TABLE input AS FROM arrow_stream").execute(query))


def read_duckdb_csv(path: Path, row_count: int) -> pl.DataFrame:
    """Return the first `row_count` rows of the CSV file `path`, with the names and types that DuckDB detects."""
    with _connect_duckdb(enable_external_access=True) as connection:
        return pl.DataFrame(_ArrowStream(connection.read_csv(glob.escape(str(path))).limit(row_count)))


def run_sqlite(query: str, frame: pl.DataFrame) -> ResultColumns:
    """Run `query` in SQLite with `frame` as the table `input`, or raise `QueryError`."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE input ({', '.join(map(DIALECTS['sqlite'].quote_identifier, frame.columns))})")
        rows = zip(*map(_to_sqlite_values, frame), strict=True)
        connection.executemany(f"INSERT INTO input VALUES ({','.join('?' * frame.width)})", rows)
        try:
            return fetch_columns(connection.execute(query))
        except sqlite3.OperationalError as error:
            raise QueryError(f"SQLite {sqlite3.sqlite_version}: {error}") from error


def _to_sqlite_values(series: pl.Series) -> list[Any]:
    """Return `series` in SQLite's types. It has none for dates, decimals or float32, so these become text."""
    is_native = series.dtype.is_integer() or series.dtype in (pl.Float64, pl.Boolean)
    return (series if is_native else cast_to_string(series)).to_list()


def run_onnx(graph: bytes, frame: pl.DataFrame) -> ResultColumns:
    """Run the serialized `graph` in ONNX Runtime on the columns of `frame`."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    feeds = {info.name: _to_onnx_input(frame[info.name], info.type) for info in session.get_inputs()}
    results = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    return {info.name: values.tolist() for info, values in results}


def _to_onnx_input(series: pl.Series, onnx_type: str) -> Any:
    if onnx_type == "tensor(string)":
        return np.array(series.cast(pl.String).fill_null("").to_list(), object)
    if series.dtype.is_temporal():
        return series.dt.epoch("us").to_numpy() / 1e6
    return (series.str.strip_chars() if series.dtype == pl.String else series).cast(pl.Float64, strict=False).to_numpy()


def fetch_columns(cursor: Any) -> ResultColumns:
    """Return the remaining rows of the DB-API `cursor`, by column."""
    rows = cursor.fetchall()
    return {column[0]: [row[index] for row in rows] for index, column in enumerate(cursor.description)}


class QueryRunner:
    """Runs queries over the columns of `model`. DuckDB substitutes for PostgreSQL, since no server can be assumed."""

    def __init__(self, model: Model, dialect: SqlDialect) -> None:
        names = [column.name for column in model.schema]
        self.model, self.table = model, InputTable(names, dialect)
        self.is_substitute = dialect.name == "postgres"
        if self.is_substitute:
            dialect = replace(
                dialect, supports_lists=True, is_case_sensitive=False, is_number=DIALECTS["duckdb"].is_number
            )
        self._engine_table = InputTable(names, dialect)

    def build_query(self, outputs: Mapping[str, ExpressionNode]) -> str:
        """Return a query for `outputs` that `run_query` can run."""
        return build_sql_query(outputs, self._engine_table)

    def rename_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` with the identifiers that the queries use in place of the model's column names."""
        return frame.rename(lambda name: self._engine_table.identifiers.get(name, name))

    def run_query(self, query: str, frame: pl.DataFrame) -> ResultColumns:
        """Return the result of `query` with `frame` as its input table, or raise `QueryError`."""
        return (run_sqlite if self.table.dialect.name == "sqlite" else run_duckdb)(query, frame)
