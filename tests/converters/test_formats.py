"""Synthetic columns in exported formats, read alike by the column parser, the scalar parser and each SQL dialect."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest

from outfold.converters.input_lowering import lower_inputs
from outfold.converters.sql import build_sql_query
from outfold.converters.sql_dialects import DIALECTS
from outfold.converters.sql_inputs import InputTable
from outfold.data.coercion import coerce_scalar, coerce_table, infer_and_coerce_table
from outfold.data.column_options import ColumnRoleOptions
from outfold.data.raw_table import RawTable
from outfold.data.table import Kind
from outfold.data.target import Task
from outfold.data.target_inference import infer_target, parse_target_values
from outfold.exceptions import OptionError
from outfold.plan.plan import Plan

RNG = np.random.default_rng(0)
ROW_COUNT = 640  # enough distinct values for the vectorized parsers
TIMES = [datetime(2001, 1, 1, tzinfo=UTC) + timedelta(seconds=int(s)) for s in RNG.integers(0, 7 * 10**8, ROW_COUNT)]
AMOUNTS = (RNG.integers(-(10**6), 10**6, ROW_COUNT) / 100).tolist()
MIDNIGHT = {"hour": 0, "minute": 0, "second": 0}


def build_date_case(date_format, column_format=None, **truncation):
    texts = [value.strftime(date_format).upper() for value in TIMES]
    return texts, [value.replace(**truncation).timestamp() for value in TIMES], column_format


def build_quarter_case(template):
    texts = [value.strftime(template.format((value.month + 2) // 3)) for value in TIMES]
    return texts, [datetime(t.year, (t.month - 1) // 3 * 3 + 1, 1, tzinfo=UTC).timestamp() for t in TIMES], None


def build_amount_case(positive, negative, column_format=None):
    return [(negative if amount < 0 else positive).format(abs(amount)) for amount in AMOUNTS], AMOUNTS, column_format


CASES = {
    "sas": build_date_case("%d%b%Y:%H:%M:%S"),
    "db2": build_date_case("%Y-%m-%d-%H.%M.%S.%f"),
    "oracle": build_date_case("%d-%b-%y %I.%M.%S.%f000 %p"),
    "oracle with zone": build_date_case("%d-%b-%Y %H.%M.%S.%f +00:00"),
    "sybase": build_date_case("%b %d %Y %I:%M:%S:000%p"),
    "time of day": build_date_case("%H:%M:%S", year=1970, month=1, day=1),
    "12-hour clock": build_date_case("%I:%M %p", year=1970, month=1, day=1, second=0),
    "eight digits": build_date_case("%Y%m%d", **MIDNIGHT),
    "six digits": build_date_case("%Y%m", day=1, **MIDNIGHT),
    "fourteen digits": build_date_case("%Y%m%d%H%M%S"),
    "month and year": build_date_case("%m/%Y", day=1, **MIDNIGHT),
    "month name": build_date_case("%b-%y", day=1, **MIDNIGHT),
    "year and quarter": build_quarter_case("%YQ{}"),
    "quarter and year": build_quarter_case("Q{} %Y"),
    "short quarter": build_quarter_case("{}Q%y"),
    "declared date": build_date_case("%Y|%d|%m %Hh%M", "%Y|%d|%m %Hh%M", second=0),
    "declared digits": build_date_case("%d%m%y", "%d%m%y", **MIDNIGHT),
    "credit and debit": build_amount_case("{:,.2f} DR", "{:,.2f}CR"),
    "credit": build_amount_case("${:.2f}", "${:.2f} CR"),
    "debit": build_amount_case("{:.2f}", "{:.2f} Dr"),
    "accounting": ([" $ 1,250.00 ", " $ -   ", " $ (3.50)", "- $"], [1250, 0, -3.5, 0], None),
    "capped": ([*map(str, range(60, 85)), "85+"], list(range(60, 86)), None),
    "percent": ([f"{amount:,.2f} %" for amount in AMOUNTS], [float(f"{amount}e-2") for amount in AMOUNTS], None),
    "declared number": build_amount_case("Rs {:,.2f}/=", "{:,.2f} H", "Rs #,##0.00/=;# H"),
}


def infer_column(values, column_format=None):
    raw_table = RawTable({"c": pl.Series(values)})
    options = ColumnRoleOptions(column_format=(f"c:{column_format}",) if column_format else ())
    schema, table, report = infer_and_coerce_table(raw_table, options)
    return schema["c"], table["c"], report.to_findings()


@pytest.mark.parametrize("name", CASES)
def test_parsers_agree_on_format(name, get_engine):
    texts, expected, column_format = CASES[name]
    column, values, findings = infer_column(texts, column_format)
    assert (column.keep, findings) == (True, [])
    assert values.tolist() == coerce_table(RawTable({"c": pl.Series(texts)}), [column])[0]["c"].tolist() == expected
    assert [coerce_scalar(column, text) for text in texts[-30:]] == expected[-30:]
    for dialect in DIALECTS:
        query = build_sql_query(lower_inputs([column], Plan((), ("c",))), InputTable(["c"], DIALECTS[dialect]))
        assert get_engine(dialect)(query, pl.DataFrame({"c": texts[-30:]}))["c"] == expected[-30:], dialect


@pytest.mark.parametrize("dialect", DIALECTS)
def test_infer_schema_reads_integer_dates_with_placeholders(dialect, get_engine):
    numbers = [20230514, 20221231, 0, 99999999]
    column, values, findings = infer_column(numbers)
    expected = [datetime(2023, 5, 14, tzinfo=UTC).timestamp(), datetime(2022, 12, 31, tzinfo=UTC).timestamp()]
    assert (values[:2].tolist(), np.isnan(values[2:]).all(), findings) == (expected, True, [])
    query = build_sql_query(lower_inputs([column], Plan((), ("c",))), InputTable(["c"], DIALECTS[dialect]))
    assert get_engine(dialect)(query, pl.DataFrame({"c": numbers}))["c"] == [*expected, None, None]
    assert [coerce_scalar(column, value) for value in (*numbers, date(2023, 5, 14))] == [
        *expected,
        None,
        None,
        expected[0],
    ]


def test_infer_schema_reads_time_objects():
    column, values, _ = infer_column([time(hour, 51, 3) for hour in range(24)])
    assert (column.kind, values[17]) == (Kind.DATE, coerce_scalar(column, time(17, 51, 3)))
    assert values[17] == 17 * 3600 + 51 * 60 + 3


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RNG.integers(19_000_000, 21_000_000, 300), Kind.NUMBER),
        (RNG.integers(190_000, 210_000, 300), Kind.NUMBER),
        ([20_000_000, 19_500_000, 20_100_000], Kind.NUMBER),
        (["0", "1", "2", "3+"] * 9, Kind.CATEGORY),
        (["9:00", "17:45"] * 9, Kind.CATEGORY),
        (["Market 10", "Junior 11", "Decile 12"] * 9, Kind.CATEGORY),
        (["CR12", "DR13", "CR14"] * 9, Kind.CATEGORY),
    ],
)
def test_infer_schema_keeps_kind_of_lookalike_values(values, kind):
    assert infer_column(values)[0].kind is kind


def test_infer_target_reads_accounting_zeros():
    raw_table = RawTable({"y": pl.Series([" $ -   "] * 300 + [f" $ {1250 + index:,.2f} " for index in range(86)])})
    target = infer_target(raw_table, "y")
    assert target.task is Task.REGRESSION
    assert parse_target_values(raw_table, target)[299:301].tolist() == [0, 1250]


@pytest.mark.parametrize(("other", "kinds"), [("100 JPY", ["mixed_currencies"]), ("$100", [])])
def test_infer_schema_reports_mixed_currencies(other, kinds):
    assert [finding.kind for finding in infer_column(["100 USD", "5 USD", other])[2]] == kinds


@pytest.mark.parametrize(
    "texts",
    [
        *([value.strftime(text) for value in TIMES] for text in ("%Y|%d|%m", "%c", "%G-W%V-%u", "%d de %B de %Y")),
        [str(45_000 + index) if index % 5 == 0 else str(value.date()) for index, value in enumerate(TIMES)],
        *([text.format(abs(amount)) for amount in AMOUNTS] for text in ("Rs {:,.2f}", "approx. {:.1f}", "~{:.0f}")),
        [f"{index}{'km'[index % 2]}" for index in range(300)],
    ],
)
def test_infer_schema_reports_unknown_format_with_examples(texts):
    [finding] = infer_column(texts)[2]
    assert finding.kind == "unknown_format"
    assert any(repr(text) in finding.message for text in texts)
    assert "--column-format" in finding.action


@pytest.mark.parametrize("template", ["K-{}", "{:08}", "{}-VHVEG", "Invoice number {} is overdue"])
def test_infer_schema_reports_no_format_for_codes_and_text(template):
    assert infer_column([template.format(1000 + 7 * index) for index in range(300)])[2] == []


@pytest.mark.parametrize("column_format", ["%Q", "%Y%Y", "abc", "#;"])
def test_infer_schema_rejects_invalid_format(column_format):
    with pytest.raises(OptionError, match="format"):
        infer_column(["1", "2"], column_format)
