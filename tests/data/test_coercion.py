from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from outfold.data.coercion import coerce_scalar, coerce_table
from outfold.data.coercion_report import CoercionReport
from outfold.data.schema_inference import infer_schema
from outfold.exceptions import DataError
from outfold.io.readers import ReadOptions, read_table

MAY_4 = datetime(2024, 5, 4, tzinfo=UTC).timestamp()


def infer_and_coerce(training, scoring, name="x", **options):
    """Infer a column from `training`, coerce `scoring` to it, and return the table, the report and the column."""
    schema = infer_schema(read_table(pl.DataFrame({name: training})))
    return *coerce_table(read_table(pl.DataFrame({name: scoring}), ReadOptions(**options)), schema), schema[name]


def test_coerce_table_matches_normalized_column_names(to_lists):
    schema = infer_schema(read_table(pl.DataFrame({"Age": [1, 2], "é": [3, 4]})))
    table, _ = coerce_table(read_table(pl.DataFrame({"extra": ["x"], "E\u0301": [6], " age ": [5]})), schema)
    assert to_lists(table) == {"Age": [5], "é": [6]}
    with pytest.raises(DataError, match=r"needs the column 'Age'.*'Ages'"):
        coerce_table(read_table(pl.DataFrame({"Ages": [1], "é": [1]})), schema)


def test_coerce_table_does_not_reuse_exact_name_match():
    schema = infer_schema(read_table(pl.DataFrame({"a": [1, 2], "A": [3, 4]})))
    with pytest.raises(DataError, match="'A'"):
        coerce_table(read_table(pl.DataFrame({"a": [1]})), schema)


@pytest.mark.parametrize(
    ("training", "scoring", "expected"),
    [
        ([1, 2], [1.0, 2.0, None], ["1", "2", None]),
        ([1, 2], ["1", "2.0", "1,0", "2 "], ["1", "2", "1", "2"]),
        ([1, 2, -1], [-1.0], [None]),
        ([True, False], ["True", "FALSE", "1", "no"], ["true", "false", "true", "false"]),
        (["North", "South"], ["north ", "SOUTH", "East", "?"], ["North", "South", "East", None]),
        (["02134", "10001"], [2134, 10001], ["02134", "10001"]),
        (["0042", "042"], ["42", "042"], ["42", "042"]),
        (["Ab", "aB"], ["ab", "aB"], ["ab", "aB"]),
    ],
)
def test_coerce_table_maps_aliases_to_training_categories(training, scoring, expected, to_lists):
    table, _, column = infer_and_coerce(training, scoring, "x_cat")
    assert to_lists(table)["x_cat"] == [coerce_scalar(column, value) for value in scoring] == expected


@pytest.mark.parametrize("scoring", ["04/05/2024", "2024-05-04", "4.5.2024", 20240504, datetime(2024, 5, 4)])
def test_coerce_table_uses_training_date_order(scoring):
    table, _, column = infer_and_coerce(["25/03/2024", "01/02/2024"], [scoring])
    assert table["x"][0] == coerce_scalar(column, scoring) == MAY_4


def test_coerce_table_requires_option_for_different_date_order():
    for training, scoring in [(["25/03/2024"], ["03/25/2024", "05/04/2024"]), (["2024-03-25"], ["05/04/2024"])]:
        with pytest.raises(DataError, match="`date_order="):
            infer_and_coerce(training, scoring)
        assert infer_and_coerce(training, scoring, date_order="mdy")[0]["x"][-1] == MAY_4


@pytest.mark.parametrize("row_count", [1, 600])
def test_coerce_table_converts_time_zones_to_utc(row_count):
    utc = pl.Series([datetime(2024, 5, 4, tzinfo=UTC)] * row_count)
    timestamp_texts = ["2024-05-04T09:00:00+09:00", "2024-05-04 00:00:00.000Z", "04.05.2024 00:00 UTC", "2024-05-04"]
    for scoring in (utc, utc.dt.convert_time_zone("Asia/Seoul"), *([text] * row_count for text in timestamp_texts)):
        assert (infer_and_coerce(utc, scoring)[0]["x"] == MAY_4).all()


def test_coerce_table_preserves_finite_numbers_and_masks_others(to_lists):
    numbers = [1e300, 1e15, 0.1, 2.0**24 + 1]
    assert (
        to_lists(infer_and_coerce([1.5, 2], [np.nan, None, np.inf, -np.inf, *numbers], "x")[0])["x"]
        == [None] * 4 + numbers
    )
    assert infer_and_coerce([1.5, 2], [0.5, 3])[0]["x"].dtype == np.float32


def test_coercion_report_sums_counts_across_batches():
    report = (
        CoercionReport() + infer_and_coerce([1, 2], ["3", "4", "x", None])[1] + infer_and_coerce([1, 2], ["5", "y"])[1]
    )
    report += infer_and_coerce(["a", "b"], ["a", "c"], "category")[1]
    report.check_parse_rate()
    messages = {finding.kind: finding.message for finding in report.to_findings()}
    assert "2 of 6 rows (33.3%), such as 'x', 'y'" in messages["unreadable"]
    assert "1 of 6" in messages["new_blanks"]
    assert "50.0%" in messages["unseen_levels"]


def test_check_parse_rate_rejects_mostly_unparsable_column():
    _, report, column = infer_and_coerce([1, 2], ["one", "two", "3"])
    with pytest.raises(DataError, match="'x' is mostly unreadable"):
        report.check_parse_rate()
    with pytest.raises(DataError, match="'x' is unreadable"):
        coerce_scalar(column, "one")


@pytest.mark.parametrize("missing_value", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, " ", "?"])
@pytest.mark.parametrize("training", [[1.5, 2.5], ["a", "b"], ["2024-01-01"]])
def test_coerce_scalar_returns_none_for_missing_value(missing_value, training):
    assert coerce_scalar(infer_and_coerce(training, training)[2], missing_value) is None
