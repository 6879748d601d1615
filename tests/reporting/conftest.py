"""Synthetic tables and a fit for the report tests."""

import numpy as np
import polars as pl
import pytest

import outfold


@pytest.fixture(scope="session")
def markup_table():
    """A table whose names and values contain markup, control codes and non-Latin scripts."""
    rng = np.random.default_rng(0)
    age, codes = rng.normal(40, 10, 400), rng.integers(3, size=400)
    return pl.DataFrame(
        {
            "나이": age,
            "доход": np.where(rng.random(400) < 0.1, np.nan, age + rng.normal(0, 5, 400)),
            "<b>size</b>": rng.random(400),
            "[red]kind\x1b[2J": np.array(["</script><img src=x>", "<a href='#x'>link</a>", "R&amp;D %{x}"])[codes],
            "day": np.datetime64("2024-01-01") + rng.integers(300, size=400),
            "amount": age + 10 * codes + rng.normal(0, 9, 400),
        }
    )


@pytest.fixture(scope="session")
def make_table(markup_table):
    """A function that bins the target of `markup_table` into `class_count` classes, or keeps it numeric for 0."""

    def bin_target(class_count):
        class_index = (pl.col("amount").rank("ordinal") - 1) * class_count // pl.len()
        return markup_table.with_columns(amount=pl.format("<i>{}</i>", class_index)) if class_count else markup_table

    return bin_target


@pytest.fixture(scope="session")
def fit_result(make_table):
    return outfold.fit(make_table(2), target="amount", effort="fast")
