from datetime import UTC, datetime

import pytest

from outfold.data.date_parsing import parse_timestamp

EQUIVALENT_DATES = [
    "2024-05-04", "2024/5/4", "04/05/2024", "4/5/24", "04-05-2024", "4.5.2024", "04.05.24", "2024. 5. 4.", "20240504",
    "2024년 5월 4일", "4 May 2024", "04-MAY-24", "May 4th, 2024", "Saturday, May 4, 2024", "4. Mai 2024",
    "4 мая 2024 г.", "2024-05-04T09:00:00+09:00", "2024-05-03 19:00-0500", "2024-05-04T00:00:00.000Z",
    "4/5/2024 12:00 AM",
]  # fmt: skip


@pytest.mark.parametrize("text", EQUIVALENT_DATES)
def test_parse_timestamp_accepts_date_formats(text):
    assert parse_timestamp(text, day_first=True) == datetime(2024, 5, 4, tzinfo=UTC).timestamp()


def test_parse_timestamp_treats_dotted_dates_as_day_first():
    assert parse_timestamp("04.05.2024", day_first=False) == parse_timestamp("05/04/2024", day_first=False)


@pytest.mark.parametrize("text", ["2024-02-30", "2024-13-01", "1.2.10", "2024", "soon", "2024-05-04 25:00"])
def test_parse_timestamp_rejects_invalid_dates(text):
    assert parse_timestamp(text, day_first=True) is None
