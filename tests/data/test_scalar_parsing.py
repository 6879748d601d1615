import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from outfold.data.raw_table import cast_to_string
from outfold.data.scalar_parsing import format_scalar, parse_number
from outfold.exceptions import DataError

NUMBERS = {
    " 4.5": 4.5, "1,250": 1250, "$30": 30, "12.3%": 0.123, "1.250,75": 1250.75, "1,250.75": 1250.75, "12,5": 12.5,
    "1\u00a0250,75 €": 1250.75, "1'250.75": 1250.75, "12,34,567": 1234567, "1.234.567": 1234567, "(1,200)": -1200,
    "($5.50)": -5.5, "-$5": -5, "$-5": -5, "5-": -5, "−7": -7, "１２": 12, "1,5E+03": 1500, "30,000원": 30000,
    "0,125": 0.125, ".5": 0.5,
}  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), NUMBERS.items())
def test_parse_number_accepts_formatted_numbers(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize("text", ["", "abc", "1-2", "1.2.3", "25.03.2024", "4++", "(5", "--5", "1,2,3", "12 34", "1_0"])
def test_parse_number_rejects_malformed_text(text):
    assert parse_number(text) is None


def test_parse_number_applies_decimal_mark_only_to_ambiguous_text():
    assert [parse_number(text, ",") for text in ("1,250", "1.250", "1.25")] == [1.25, 1250, 1.25]
    with pytest.raises(DataError, match="`decimal="):
        parse_number("1.250", None)


@given(st.lists(st.floats(), min_size=1))
@example([1e-4, -1.5e-5, 1e-6, 1.2e-9, 1e-10, 1e15, 1e16])
def test_format_scalar_matches_cast_to_string_for_floats(values):
    assert list(map(format_scalar, values)) == cast_to_string(pl.Series(values)).to_list()
