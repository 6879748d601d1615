"""Parsing of synthetic raw values in each SQL dialect: the query returns the model's value, or raises an error."""

from datetime import UTC, date, datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outfold.converters.engines import QueryError, fetch_columns, run_duckdb, run_sqlite
from outfold.converters.input_lowering import lower_inputs
from outfold.converters.sql import build_sql_query
from outfold.converters.sql_dialects import DIALECTS
from outfold.converters.sql_inputs import InputTable
from outfold.data.scalar_parsing import parse_number
from outfold.data.schema import Column, MeasurementLevel, Role
from outfold.data.table import Kind
from outfold.plan.plan import Plan


def make_column(kind, **fields):
    return Column("c", Role.INPUT, MeasurementLevel.NOMINAL, kind, **fields)


def build_input_query(column, dialect):
    return build_sql_query(lower_inputs([column], Plan((), ("c",))), InputTable(["c"], DIALECTS[dialect]))


def to_seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


MISSING_VALUES = {"": None, " ": None, "NA": None, "null": None, "?": None, "#N/A": None, None: None}
MIDNIGHT, EVENING = to_seconds(2021, 12, 26), to_seconds(2021, 12, 26, 17, 45)
# For each format: the column, the values with their results, and the values that must be rejected.
FORMATS = {
    "decimal point": (
        make_column(Kind.NUMBER, missing_tokens=("Unknown",)),
        {"$2,551": 2551, "-$1,234,567.50": -1234567.5, "$ -3": -3, "(12.50)": -12.5, "12-": -12, "1'250 CHF": 1250}
        | {"€.5": 0.5, "1,00,000": 1e5, " 1e3 ": 1000, "+7": 7, "TRUE": 1, "Unknown": None, "1\u00a0250": 1250},
        ["abc", "1,5", "12,34", "1.2.3", "1-2", "12 kg", "0x10", "1_000", "--5", "(5", "$", "1e", "#", "2021-12-26"],
    ),
    "decimal comma": (
        make_column(Kind.NUMBER, decimal_mark=","),
        {"1,250": 1.25, "1.250": 1250, "-1.250,5 €": -1250.5, "1 250,75": 1250.75, "0.5": 0.5, "7": 7, "1e3": 1000},
        ["1,250.5", "1,2,3", "12.34,5"],
    ),
    "percent": (
        make_column(Kind.NUMBER, is_percent=True, missing_codes=(-1.0,)),
        {"85.0%": 0.85, "12.3 %": 0.123, "(5%)": -0.05, "0": 0, "-1": None},
        ["%", "%5", "5.0"],
    ),
    "no percent": (make_column(Kind.NUMBER, is_percent=False), {"5.0": 5}, ["5.0%"]),
    "no zones": (
        make_column(Kind.DATE, has_time_zone=False),
        {"2021-12-26 17:45:00": EVENING, "26-Dec-21 17:45": EVENING},
        ["2021-12-26 17:45:00+02", "2021-12-26T17:45:00Z"],
    ),
    "unit": (
        make_column(Kind.NUMBER, unit="km/h"),
        {"70 km/h": 70, "1,200.5km/h": 1200.5, "3": 3},
        ["70 mph", "1km/h5"],
    ),
    "day first": (
        make_column(Kind.DATE, day_first=True, max_year=2027),
        {"26/12/2021": MIDNIGHT, "26-12-21": MIDNIGHT, "26.12.21 17:45": EVENING, "15/03/45": to_seconds(1945, 3, 15)}
        | {"1/2/27": to_seconds(2027, 2, 1), "1/2/28": to_seconds(1928, 2, 1), "1/2/09": to_seconds(2009, 2, 1)},
        ["12/26/2021", "30.02.2021", "today", "26/12/202", "26/12/2021 25:00", "26/12/2021 x", "44556"],
    ),
    "month first": (
        make_column(Kind.DATE, day_first=False),
        {"12/26/2021 5:45 PM": EVENING, "12/26/21 12:00:00 AM": MIDNIGHT, "12/26/21 12:00 pm": MIDNIGHT + 43200}
        | {"26.12.2021": MIDNIGHT, "3/15/49": to_seconds(2049, 3, 15), "3/15/50": to_seconds(1950, 3, 15)},
        ["26/12/2021"],
    ),
    "unambiguous dates": (
        make_column(Kind.DATE),
        dict.fromkeys(["26.12.2021", "2021/12/26", "20211226", "26-Dec-21", "December 26, 2021", "26DEC2021"], MIDNIGHT)
        | dict.fromkeys(["2021-12-26T17:45:00", "2021-12-26 17:45", "26 Dec 2021 17:45"], EVENING)
        | {"2021-12": to_seconds(2021, 12, 1), "2021-12-26 17:45:00.5": EVENING + 0.5},
        ["03/04/2021", "26 Foo 2021", "2021-13-01", "17:45"],
    ),
    "zones": (
        make_column(Kind.DATE, has_time_zone=True),
        dict.fromkeys(["2021-12-26T17:45:00Z", "2021-12-26 19:45:00+02", "2021-12-26T12:15:00-0530"], EVENING)
        | dict.fromkeys(["2021-12-26 17:45:00 UTC", "2021-12-26T19:45+02:00"], EVENING),
        ["2021-12-26 17:45:00 EST", "2021-12-26 17:45:00"],
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", FORMATS)
def test_read_column_parses_formatted_text(name, dialect, get_engine):
    column, values, _ = FORMATS[name]
    expected = values | MISSING_VALUES
    actual = get_engine(dialect)(build_input_query(column, dialect), pl.DataFrame({"c": list(expected)}))["c"]
    assert dict(zip(expected, actual, strict=True)) == expected


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", FORMATS)
def test_read_column_rejects_unparsable_text(name, dialect, get_engine):
    column, _, invalid_values = FORMATS[name]
    run_query, query = get_engine(dialect), build_input_query(column, dialect)
    for value in invalid_values:
        with pytest.raises(Exception, match=r"Cannot parse|out of range"):
            pytest.fail(f"{value!r} was read as {run_query(query, pl.DataFrame({'c': [value]}))}")


@pytest.mark.parametrize(
    ("column", "definition", "values", "expected"),
    [
        (make_column(Kind.NUMBER), "REAL", "(5.13)", [5.13]),
        (make_column(Kind.NUMBER, decimal_mark=","), "DOUBLE PRECISION", "(1.125)", [1.125]),
        (make_column(Kind.NUMBER, decimal_mark=","), "DECIMAL(9, 3)", "(1.250)", [1.25]),
        (make_column(Kind.CATEGORY, categories=("17:45", "9:05")), "TIME", "('17:45'), ('9:05')", ["17:45", "9:05"]),
        (make_column(Kind.CATEGORY, categories=("1.50", "x")), "DOUBLE PRECISION", "(1.5)", ["1.50"]),
        (make_column(Kind.CATEGORY, categories=("26.12.2021",)), "DATE", "('2021-12-26')", ["26.12.2021"]),
    ],
)
@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_read_column_accepts_database_types(dialect, column, definition, values, expected, request):
    setup = f"CREATE TEMPORARY TABLE input (c {definition}); INSERT INTO input VALUES {values}"
    query = build_input_query(column, dialect)
    if dialect == "duckdb":
        assert fetch_columns(duckdb.connect().execute(setup).execute(query))["c"] == expected
    else:
        assert run_in_transaction(request.getfixturevalue("postgres"), setup, query) == expected


def run_in_transaction(connection, setup, query):
    with connection.transaction(force_rollback=True):
        connection.execute(setup)
        return fetch_columns(connection.execute(query))["c"]


def test_read_column_parses_postgres_money(postgres):
    setup = "SET LOCAL lc_monetary = 'C'; CREATE TEMPORARY TABLE input AS SELECT UNNEST(ARRAY[2551, -0.5])::money AS c"
    assert run_in_transaction(postgres, setup, build_input_query(make_column(Kind.NUMBER), "postgres")) == [2551, -0.5]


def test_assign_identifiers_avoids_existing_names():
    identifiers = DIALECTS["duckdb"].assign_identifiers(["t", "T", "t_1", "é", "É"], ignore_case=True)
    assert list(identifiers.values()) == ["t", "T_2", "t_1", "é", "É"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_column_rejects_typed_number_on_percent_scale(dialect, get_engine):
    query = build_input_query(
        make_column(Kind.NUMBER, is_percent=True, magnitudes=(-2, -1.3, -1), missing_codes=(999,)), dialect
    )
    assert get_engine(dialect)(query, pl.DataFrame({"c": [0.05, 999, None]}))["c"] == [0.05, None, None]
    with pytest.raises(Exception, match="Cannot parse a number in column c: 5"):
        get_engine(dialect)(query, pl.DataFrame({"c": [5.0]}))


def test_read_column_rejects_duckdb_date_in_wrong_century(get_engine):
    query = build_input_query(make_column(Kind.DATE, day_first=True, max_year=2027), "duckdb")
    assert get_engine("duckdb")(query, pl.DataFrame({"c": [date(2028, 1, 1)]}))["c"] == [to_seconds(2028, 1, 1)]
    with pytest.raises(QueryError, match="century in column c"):
        get_engine("duckdb")(query, pl.DataFrame({"c": [date(2045, 3, 15)]}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_lower_inputs_rounds_to_float32_as_numpy_does(dialect, get_engine):
    values = [*np.random.default_rng(0).lognormal(0, 10, 200).tolist(), -5.13, 0.0, 2.0**24 + 1, 2.0**24 + 3]
    actual = get_engine(dialect)(
        build_input_query(make_column(Kind.NUMBER, is_float32=True), dialect), pl.DataFrame({"c": values})
    )
    assert actual["c"] == np.float32(values).tolist()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    decimal_mark=st.sampled_from(".,"),
    parts=st.lists(st.sampled_from([*"1205.,-+()%$ e'", "250", "usd"]), min_size=1, max_size=6),
)
def test_read_column_matches_parse_number_or_fails(dialect, decimal_mark, parts):
    text, query = "".join(parts), build_input_query(make_column(Kind.NUMBER, decimal_mark=decimal_mark), dialect)
    try:
        [actual] = (run_duckdb if dialect == "duckdb" else run_sqlite)(query, pl.DataFrame({"c": [text]}))["c"]
    except QueryError:
        assert not text.isdigit()
    else:
        assert actual in (parse_number(text, decimal_mark), parse_number(text.replace(" ", ""), decimal_mark))
