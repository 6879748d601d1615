"""Fixtures that run an exported query or graph in each backend."""

import os
from functools import partial

import polars as pl
import pytest

from outfold.converters.engines import fetch_columns, run_duckdb, run_onnx, run_sqlite
from outfold.converters.sql_dialects import DIALECTS

POSTGRES_TYPES = {
    pl.String: "text",
    pl.Float64: "float8",
    pl.Int64: "bigint",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "timestamp",
}


@pytest.fixture(scope="session")
def postgres():
    """A connection to the PostgreSQL server in `OUTFOLD_TEST_POSTGRES`."""
    dsn = os.environ.get("OUTFOLD_TEST_POSTGRES")
    if not dsn:
        pytest.skip("OUTFOLD_TEST_POSTGRES does not name a PostgreSQL server; .ci/run starts one on loopback")
    with pytest.importorskip("psycopg").connect(dsn, options="-c jit=off -c timezone=Asia/Seoul") as connection:
        yield connection


def get_postgres_type(dtype):
    return POSTGRES_TYPES[dtype.base_type()] + ("tz" if getattr(dtype, "time_zone", None) else "")


def run_postgres(connection, query, frame):
    quote_identifier = DIALECTS["postgres"].quote_identifier
    columns = ", ".join(f"{quote_identifier(series.name)} {get_postgres_type(series.dtype)}" for series in frame)
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE input ({columns})")
        with cursor.copy("COPY input FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return fetch_columns(cursor.execute(query))


@pytest.fixture
def get_engine(request):
    """A function from a backend's name to its engine, `run(export, frame)`. It skips if the backend is unavailable."""

    def get_engine(backend):
        if backend == "postgres":
            return partial(run_postgres, request.getfixturevalue("postgres"))
        if backend == "onnx":
            pytest.importorskip("onnxruntime")
        return {"duckdb": run_duckdb, "sqlite": run_sqlite, "onnx": run_onnx}[backend]

    return get_engine
