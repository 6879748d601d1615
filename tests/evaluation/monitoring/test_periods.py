"""The dates and periods of `monitor`."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import outfold
from outfold.evaluation.monitoring.periods import compute_period_starts, format_period
from outfold.exceptions import InputError


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)))
def test_period_names_match_the_calendar(timestamp):
    seconds = np.array([timestamp.replace(microsecond=0, tzinfo=UTC).timestamp()])
    year, week, _ = timestamp.isocalendar()
    expected = {"month": timestamp.isoformat()[:7], "week": f"{year}-W{week:02}", "day": timestamp.isoformat()[:10]}
    for length, name in expected.items():
        assert format_period(int(compute_period_starts(seconds, length)[0]), length) == name


@pytest.mark.parametrize(
    "dates",
    [
        [date(2025, 1, 31), None, date(2025, 2, 1), date(2025, 2, 3)],
        ["31/01/2025", "", "01/02/2025", "03/02/2025"],  # only the first batch shows the order
        ["2025-02-01T00:30+01:00", "unknown", "2025-02-01 00:00Z", "2025-02-28T23:59Z"],
        ["2025-01-31 23:59:59.5", None, "2025-02-01T00:00:00+00:00", "2025-02-03 10:00"],
        [202501, None, 202502, 202502],
        [20250131.0, np.nan, 20250201.0, 20250203.0],
    ],
)
def test_date_formats_give_the_same_periods(loan_model, make_loans, monkeypatch, dates):
    monkeypatch.setattr("outfold.workflow.monitor.compute_batch_size", lambda model: 1)
    result = outfold.monitor(loan_model, make_loans(1).head(4).with_columns(date=pl.Series(dates)), date="date")
    assert [(period["period"], period["rows"]) for period in result.periods] == [("2025-01", 1), ("2025-02", 2)]
    assert "'date' is missing or not a date in 1 row." in [finding.message for finding in result.findings]


@pytest.mark.parametrize(
    ("dates", "keywords", "message"),
    [
        (pl.col("date"), {"date": None}, "Name the column of dates"),
        (pl.col("date"), {"date": "dat"}, "Did you mean 'date'"),
        (pl.col("date"), {"period": "year"}, "Choose from 'month'"),
        (pl.col("date"), {"id": "id"}, "Pass both"),
        (pl.col("region"), {}, "mostly unreadable"),
        (pl.lit(45661), {}, "spreadsheet serial"),
        (pl.lit(None), {}, "has no dates"),
        (pl.lit("01/02/2025"), {}, "ambiguous"),
        (pl.col("id").cast(pl.Date), {"period": "day"}, "more than 2,000 periods"),
    ],
)
def test_invalid_dates_and_options_are_refused(loan_model, make_loans, dates, keywords, message):
    with pytest.raises(InputError, match=message):
        outfold.monitor(loan_model, make_loans(200).with_columns(date=dates), **{"date": "date"} | keywords)


def test_date_column_that_is_a_numeric_input_is_not_flagged(make_loans):
    table = make_loans(100).with_columns(date=pl.col("date").dt.strftime("%Y%m").cast(int))
    options = {"learner": "linear", "effort": "fast", "folds": 2, "numeric": "date", "split": "random"}
    model = outfold.fit(table.head(1000), target="bad", **options).model
    assert [period["csi"]["date"] for period in outfold.monitor(model, table.tail(200), date="date").periods] == [0, 0]
