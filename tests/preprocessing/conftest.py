from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from outfold import Recipe
from outfold.data.dataset import Dataset
from outfold.estimators.input_validation import build_lazy_table
from outfold.io.dataframes import extract_columns


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def apply_step():
    """Return a function that fits `step` to `columns` and transforms them, or the rows in `on` if provided."""

    def apply_step(step, y=None, on=None, **columns):
        recipe = Recipe([step])
        fitted = recipe.fit_transform(pl.DataFrame(columns), y)
        return fitted if on is None else recipe.transform(pl.DataFrame(on))

    return apply_step


@pytest.fixture
def build_table():
    def build_table(columns):
        frame = pl.DataFrame(columns)
        return build_lazy_table(extract_columns(frame), frame.height).select(frame.columns)

    return build_table


@pytest.fixture
def build_dataset(build_table):
    def build_dataset(columns, y, class_count=2, **fields):
        return replace(Dataset(build_table(columns), np.asarray(y, float), class_count), **fields)

    return build_dataset
