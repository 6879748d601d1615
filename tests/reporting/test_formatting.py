"""Formatting of numbers and metric names."""

import pytest

from outfold.reporting.formatting import format_metric_name, format_number, format_percent


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, "–"), (0.123456, "0.1235"), (2024, "2024"), (1234567.8, "1,234,568"), (1e300, "1e+300")],
)
def test_format_number_keeps_four_digits_and_the_integer_part(value, expected):
    assert format_number(value) == expected


def test_format_percent_does_not_round_a_small_fraction_to_zero():
    assert [format_percent(fraction) for fraction in (0, 1e-6, 0.25)] == ["0%", "<0.1%", "25.0%"]


def test_format_metric_name_returns_display_names():
    assert list(map(format_metric_name, ["quantile", "tweedie", "auc"])) == ["Quantile loss", "Tweedie deviance", "AUC"]
