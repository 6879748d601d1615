"""Redaction of a synthetic table's values in reports."""

import json

import numpy as np
import polars as pl
import pytest

import outfold

_DROPPED = ["email", "salary", "birth_date"]


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    person, x = rng.integers(12, size=300), rng.normal(size=300)
    return pl.DataFrame(
        {
            "customer_id": [f"CUST{index:05}" for index in range(300)],
            "email": [f"person{index}@example.org" for index in person],
            "salary": 987_654_000 + (10 * x).round(),
            "birth_date": np.datetime64("1931-03-01") + rng.integers(200, size=300),
            "job": ["astronaut", *rng.choice(["clerk", "driver"], 299)],
            "x": x,
            "y": x + rng.normal(size=300) > 0,
        }
    )


@pytest.mark.parametrize("command", [outfold.profile, outfold.fit])
def test_reports_contain_no_value_of_a_dropped_column(command, people):
    options = {"effort": "fast"} if command is outfold.fit else {"test": people.tail(100)}
    result = command(people, target="y", drop=_DROPPED, **options)
    text = result.to_html().replace(",", "") + json.dumps(result.summary())
    assert [value for value in ("@example.org", "9876540", "9876539", "1931-0") if value in text] == []
    for column in (column for column in result.facts.columns if column.name in _DROPPED):
        assert (column.statistics, column.distribution, column.distinct > 1) == (None, None, True)
    assert not {name for pair in result.facts.correlations.pairs for name in (pair.a, pair.b)} & {*_DROPPED}


def test_fit_profile_contains_no_row_and_no_rare_category(people):
    result = outfold.fit(people, target="y", drop=_DROPPED, effort="fast")
    assert "CUST0" not in result.to_html()
    assert "astronaut" not in repr(result.facts)
    assert "astronaut" in repr(outfold.profile(people, target="y").facts)
