import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from outfold import InputError, Recipe, steps
from outfold.preprocessing.registry import step_from_dict, step_to_dict
from outfold.steps import ColumnStep, Kind, ops


@dataclass(frozen=True)
class AboveMedian(ColumnStep):
    margin: float = 0.0

    suits = (Kind.NUMBER,)

    def learn_column(self, dataset, name):
        yield ops.Bucket(f"{name}_high", name, [np.nanmedian(dataset.table[name]) + self.margin])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"step": "Standardise"}, "no step 'Standardise'. Did you mean 'Standardize'"),
        ({"columns": ["a"]}, "has no name"),
        ({"step": "Bin", "bin": 3}, "Bin: There is no option 'bin'. Did you mean 'bins'"),
        ({"step": "Bin", "bins": 1}, "Bin: The option bins cannot be 1"),
        ({"step": "Bin", "bins": "five"}, "bins cannot be 'five'"),
        ({"step": "Bin", "edges": [2, 1]}, "edges must be strictly increasing"),
        ({"step": "Clip", "low": float("nan")}, "low cannot be nan"),
        ({"step": "Impute", "strategy": "meen"}, "strategy choice 'meen'. Did you mean 'mean'"),
        ({"step": "DateParts", "parts": ["year", "mnth"]}, "'mnth'. Did you mean 'month'"),
        ({"step": "Frequency", "extra": "test.csv"}, "no option 'extra'"),
    ],
)
def test_step_from_dict_names_invalid_entry(entry, message):
    with pytest.raises(InputError, match=message):
        step_from_dict(entry)


def test_custom_step_round_trips_through_recipe():
    step = step_from_dict({"step": "AboveMedian", "margin": 1})
    assert step_to_dict(step) == {"step": "AboveMedian", "margin": 1.0}
    saved = Recipe([step]).fit(pl.DataFrame({"x": [1, 2, 3]})).to_json().replace(b"AboveMedian", b"NotDefinedHere")
    assert Recipe.from_json(saved).transform(pl.DataFrame({"x": [2, 3]}))["x_high"].to_list() == [0, 1]


def test_format_step_summary_shows_fitted_values():
    recipe = Recipe([steps.Impute(strategy="median"), steps.Standardize()]).fit(pl.DataFrame({"age": [10, None, 30]}))
    assert str(recipe).splitlines() == [
        "Impute(strategy='median')",
        "  age  missing becomes 20",
        "Standardize()",
        "  age  (x - 20) / 8.16497",
    ]
    assert recipe.describe().row(0) == ("Impute", "age", "missing becomes 20")


def test_registry_contains_built_in_steps_in_new_process():
    code = "from outfold.preprocessing.registry import get_registered_steps; print(*get_registered_steps())"
    names = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert set(steps.__all__) - set(names) == {"ColumnStep", "Drop", "Kind", "Select", "Step", "ops"}
