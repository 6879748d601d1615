import numpy as np
import polars as pl
import pytest

from outfold.workflow.loading import load_audited_dataset
from outfold.workflow.options import ProblemOptions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_noise(rng):
    """A function that returns three columns of Gaussian noise."""
    return lambda row_count: {name: rng.normal(size=row_count).round(5) for name in ("a", "b", "c")}


@pytest.fixture
def run_audit():
    """A function that audits `columns` as `fit` does, with the target `y`."""

    def audit_columns(columns, **options):
        return load_audited_dataset(
            pl.DataFrame(columns), ProblemOptions.from_keywords({"target": "y", **options})
        ).audit

    return audit_columns
