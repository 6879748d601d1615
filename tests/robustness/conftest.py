import numpy as np
import polars as pl
import pytest

import outfold


@pytest.fixture(scope="session")
def fit():
    def fit_fast(data, target="y", **options):
        return outfold.fit(data, target, **{"effort": "fast", "folds": 2} | options)

    return fit_fast


@pytest.fixture(scope="session")
def orders():
    """Return a small synthetic table in which every input is informative."""
    rng, row_count = np.random.default_rng(0), 240
    age, amount = rng.integers(20, 70, row_count), rng.uniform(500, 3000, row_count).round(2)
    country, plan, days = (
        rng.integers(3, size=row_count),
        rng.integers(1, 3, row_count),
        rng.integers(300, size=row_count),
    )
    member = rng.random(row_count) < 0.5
    logits = (age - 45) / 8 + (amount - 1750) / 500 + 2 * (country - 1) + 3 * (plan - 1.5) + (days - 150) / 50
    return pl.DataFrame(
        {
            "id": [f"{number:04}" for number in rng.permutation(row_count)],
            "age": age,
            "amount": amount,
            "country": np.array(["US", "NA", "Côte d'Ivoire"])[country],
            "plan_cat": plan,
            "member": member,
            "day": np.datetime64("2024-01-01") + days,
            "y": (logits + 3 * (member - 0.5) + rng.normal(size=row_count) > 0).astype(int),
        }
    )


@pytest.fixture(scope="session")
def model(fit, orders):
    return fit(orders).model


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, or a frame as CSV, to a temporary file."""

    def write_content(content, name="table.csv", encoding="utf-8", **csv_options):
        text = content if isinstance(content, str) else content.write_csv(**csv_options)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_content


@pytest.fixture(scope="session")
def join_messages():
    """Return a function that joins the messages of a result's findings of one `kind`."""
    return lambda result, kind: " ".join(finding.message for finding in result.findings if finding.kind == kind)
