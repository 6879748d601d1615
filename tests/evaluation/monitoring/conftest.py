"""Synthetic loans, and a model of them."""

import numpy as np
import polars as pl
import pytest

import outfold

MONTHS = np.arange("2025-01", "2026-01", dtype="datetime64[M]").astype("datetime64[D]")


def generate_loans(month_rows, seed=0, income_shift=0.0, risk_shift=0.0):
    """Return 12 months of loans. From July, the shifts apply to `income` and to the log-odds of `bad`."""
    rng, dates = np.random.default_rng(seed), np.repeat(MONTHS, month_rows)
    is_shifted, (income, debt) = dates >= MONTHS[6], rng.normal(size=(2, len(dates))).round(4)
    income, region = income + income_shift * is_shifted, rng.choice(["north", "south", "east"], len(dates))
    log_odds = -1.5 - income + 0.5 * debt + 0.5 * (region == "north") + risk_shift * is_shifted
    is_bad = rng.random(len(dates)) < 1 / (1 + np.exp(-log_odds))
    columns = {"id": np.arange(1, len(dates) + 1), "date": dates, "income": income, "debt": debt, "region": region}
    return pl.DataFrame(columns | {"bad": is_bad.astype(int)})


@pytest.fixture(scope="session")
def make_loans():
    return generate_loans


@pytest.fixture(scope="session")
def training_loans():
    return generate_loans(250, seed=1000).drop("date")


@pytest.fixture(scope="session")
def loan_model_path(training_loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("loans") / "model.outfold"
    outfold.fit(training_loans, target="bad", learner="linear", effort="fast", folds=2).model.save(path)
    return path


@pytest.fixture(scope="session")
def loan_model(loan_model_path):
    return outfold.load(loan_model_path)
