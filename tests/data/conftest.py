import math

import pytest

from outfold.data.table import CategoricalArray


@pytest.fixture
def write_csv(tmp_path):
    """Return a function that writes its text to a CSV file, without newline translation, and returns the path."""

    def write_text(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode())
        return path

    return write_text


@pytest.fixture(scope="session")
def to_lists():
    """Return a function that converts a `Table` to a dictionary of lists, with None for missing values."""

    def to_list(values):
        if isinstance(values, CategoricalArray):
            return values.to_list()
        return [None if math.isnan(value) else value for value in values.tolist()]

    return lambda table: {name: to_list(values) for name, values in table.columns.items()}
