"""Coercion applies the training format of a column, both to a batch and to a scalar."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outfold.data.coercion import coerce_scalar, coerce_table, infer_and_coerce_table
from outfold.data.float_precision import restore_decimals, restore_scalar_decimal
from outfold.data.target_inference import infer_target, parse_target_values
from outfold.exceptions import DataError
from outfold.io.readers import ReadOptions, read_batches, read_table
from outfold.model.record import RecordReader

PERCENTS = [f"{value / 10}%" for value in range(5, 100)]
NOON = datetime(2024, 5, 4, 12)


def make_table(values, name="x", **options):
    return read_table(pl.DataFrame({name: values}), ReadOptions(**options))


def infer_column(values, name="x"):
    return infer_and_coerce_table(make_table(values, name))[0][name]


def coerce_values(column, values):
    """Coerce `values` as a batch, and assert that `coerce_scalar` gives the same results."""
    batch = coerce_table(make_table(values, column.name), [column])[0][column.name]
    results = batch.to_list() if column.categories else [None if np.isnan(value) else value for value in batch.tolist()]
    assert [coerce_scalar(column, value) for value in values] == results
    return results


def assert_rejected(column, value, message):
    with pytest.raises(DataError, match=message):
        coerce_table(make_table([value]), [column])
    with pytest.raises(DataError, match=message):
        coerce_scalar(column, value)


def get_year(seconds):
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).year


@given(st.integers(-999_999, 999_999), st.integers(0, 12))
def test_restore_decimals_recovers_six_digits(digits, decimal_count):
    value = float(f"{digits}e-{decimal_count}")
    assert restore_decimals(np.float32([value])).item() == restore_scalar_decimal(float(np.float32(value))) == value


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_restore_decimals_preserves_float32_and_matches_scalar_version(value):
    restored = restore_decimals(np.array([value])).item()
    assert restored == restore_scalar_decimal(value)
    assert np.float32(restored) == value


@pytest.mark.parametrize("values", [[5.13, 0.07, 1234.56], [1 / 3, 2 / 7, 9.001953125, 0.1]])
def test_coerce_table_matches_training_precision_in_both_directions(values):
    float32_values = np.float32(values)
    for training, expected in [(values * 5, values), (np.tile(float32_values, 5), float32_values.tolist())]:
        column = infer_column(training)
        for scoring in (values, float32_values, float32_values.tolist(), list(map(repr, values))):
            assert coerce_values(column, scoring) == expected


def test_coerce_table_matches_fractional_categories_and_missing_codes_as_float32():
    float32_values = np.float32([5.13, 1 / 3])
    column = infer_column([5.13, 1 / 3], "x_cat")
    assert (
        coerce_values(column, float32_values) == coerce_values(column, float32_values.tolist()) == ["5.13", repr(1 / 3)]
    )
    values = [-999.9, -999.9, 1.1, 2.2, 3.3]
    for training in (values, np.float32(values)):
        for scoring in ([-999.9], np.float32([-999.9]), np.float32([-999.9]).tolist()):
            assert coerce_values(infer_column(training), scoring) == [None]


def test_schema_stores_no_value_of_an_unused_column():
    schema = infer_and_coerce_table(make_table([1 / 3, 2 / 7] * 5))[0]
    assert schema["x"].high_precision_values == (2 / 7, 1 / 3)
    assert schema.exclude_inputs({"x"})["x"].high_precision_values == ()


def test_coerce_table_uses_training_decimal_mark(write_csv):
    comma, point = infer_column(["2,5", "1,250", "3,75"]), infer_column(["2.5", "1,250", "3.75"])
    assert coerce_values(comma, ["1,250", "1.250"]) == [1.25, 1250]
    assert coerce_values(point, ["1,250", "1.250"]) == [1250, 1.25]
    assert coerce_table(read_table(write_csv("x;z\n1.250;a\n")), [point])[0]["x"] == 1.25
    assert coerce_table(make_table(["1,250"], decimal="."), [comma])[0]["x"] == 1250
    assert coerce_values(replace(comma, decimal_mark=None), ["1,250"]) == [1250]


def test_coerce_table_prefers_decimal_mark_shown_at_scoring():
    schema = infer_and_coerce_table(read_table(pl.DataFrame({"x": ["2,5", "1,250"], "z": ["0,5", "7,25"]})))[0]
    frame = pl.DataFrame({"x": ["1,250"] * 3, "z": ["0.5", "1", "2"]})
    assert [coerce_table(batch, schema)[0]["x"].item() for batch in read_batches(frame, rows=1)] == [1250] * 3
    assert RecordReader(schema.columns, []).read_record(frame.row(0, named=True))[0]["x"] == 1250


def test_coerce_table_reads_decimal_commas_in_semicolon_file_if_training_values_were_small(write_csv):
    assert coerce_table(read_table(write_csv("x;z\n1,250;a\n")), [infer_column(["2.5", "3.75"])])[0]["x"] == 1.25


def test_parse_target_values_uses_training_decimal_mark():
    target = infer_target(make_table(["2,5", "1,250", "3,75"]), "x")
    assert parse_target_values(make_table(["1,250"]), target) == 1.25


def test_coerce_table_rejects_percent_mismatch():
    for value in ("5.0", 5.0, 5):
        assert_rejected(infer_column(PERCENTS), value, r"'x'.*5 has no percent sign")
    assert_rejected(infer_column(np.linspace(0.5, 10, 50)), "5.0%", r"'x'.*5% has one")
    assert_rejected(infer_column([f"{value}%" for value in np.geomspace(0.01, 50, 50)]), "0.2", "no percent sign")


def test_coerce_table_accepts_fraction_for_percentage():
    assert coerce_values(infer_column(PERCENTS), [0.05, 0.0, 0.11]) == [0.05, 0, 0.11]
    assert coerce_values(infer_column(PERCENTS), ["5.0%", "0.05", "0"]) == [0.05, 0.05, 0]
    assert coerce_values(infer_column(np.linspace(0.005, 0.1, 50)), ["5.0%"]) == [0.05]


@pytest.mark.parametrize("row_count", [2, 600])
def test_coerce_table_rejects_time_zone_mismatch(row_count):
    naive, zoned = [NOON, "2024-05-04 12:00:00"], [NOON.replace(tzinfo=UTC), "2024-05-04T12:00:00+09:00"]
    for training_values, scoring_values in [(naive, zoned), (zoned, naive)]:
        for training in training_values:
            for scoring in scoring_values:
                assert_rejected(infer_column([training] * row_count), scoring, r"'x'.*time zone")


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%d/%m/%y", "%Y-%m-%d"])
@pytest.mark.parametrize(
    ("name", "first_year", "last_year", "expected"),
    [("x", 1935, 2000, 1945), ("birth_date", 1990, 2020, 1945), ("dob", 1930, 1948, 1945), ("x", 2020, 2060, 2045)],
)
def test_coerce_table_expands_two_digit_year_near_training_range(name, first_year, last_year, expected, date_format):
    years = list(range(first_year, last_year + 1))
    schema, table, _ = infer_and_coerce_table(
        make_table([datetime(year, 3, 15).strftime(date_format) for year in years], name)
    )
    assert list(map(get_year, table[name])) == years
    assert get_year(*coerce_values(schema[name], ["15/03/45"])) == expected


def test_infer_and_coerce_table_keeps_birth_dates_in_past():
    future_date = datetime.now(UTC) + timedelta(days=2)
    table = infer_and_coerce_table(make_table([future_date.strftime("%d.%m.%y"), "15.03.99"], "DateOfBirth"))[1]
    assert table["DateOfBirth"].max() < time.time()
