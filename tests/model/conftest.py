from pathlib import Path

import polars as pl
import pytest

import outfold


@pytest.fixture(scope="session")
def model_directory():
    return Path(__file__).parent / "format_1"


@pytest.fixture(scope="session")
def rows(model_directory):
    return pl.read_csv(model_directory / "rows.csv")


@pytest.fixture(scope="session", params=["binary", "multiclass", "regression"])
def model(request, model_directory):
    return outfold.load(model_directory / f"{request.param}.outfold")
