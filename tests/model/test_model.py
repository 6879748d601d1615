import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import outfold
from outfold.exceptions import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")

NUMBERS = st.none() | st.just(-1.0) | st.floats(0, 200) | st.floats()
RECORDS = st.fixed_dictionaries(
    {
        "start_date": st.none() | st.dates(),
        "district": st.none() | st.sampled_from(["D001", "d002 ", "?"]) | st.text(max_size=3),
        "body": st.sampled_from(["van", "VAN", "SUV", "", "tractor"]),
        "garage": st.sampled_from(["yes", "No", "true", None]),
        "years": st.floats(0, 2),
        **dict.fromkeys(["driver_age", "power_kw", "car_value", "annual_mileage", "earlier_claims"], NUMBERS),
    }
)


@given(st.lists(RECORDS, min_size=1, max_size=4))
def test_predict_is_identical_for_batches_single_rows_and_records(model, records):
    frame, coverage = pl.DataFrame(records), 0.8 if model.intervals else None
    expected = model.predict(frame, interval=coverage).to_dicts()
    assert model.predict(frame.tail(1), interval=coverage).to_dicts() == expected[-1:]
    assert [model.predict_one(record, interval=coverage) for record in records] == expected


def test_predict_one_has_the_keys_and_types_of_predict(model, rows):
    expected = model.predict(rows, explain=2).row(0, named=True)
    actual = model.predict_one(
        {f" {name.upper()}": value for name, value in rows.row(0, named=True).items()}, explain=2
    )
    assert [(name, type(value)) for name, value in actual.items()] == [
        (name, type(value)) for name, value in expected.items()
    ]
    assert actual == pytest.approx(expected)


def test_predict_one_reports_absent_unparsable_and_unseen_values(model, rows):
    row = rows.row(0, named=True)
    with pytest.raises(InputError, match="'driver_age'"):
        model.predict_one({name: value for name, value in row.items() if name != "driver_age"})
    with pytest.raises(InputError, match=r"'driver_age'.*'old'"):
        model.predict_one(row | {"driver_age": "old"})
    with pytest.warns(DataWarning, match="'body' has a level"):
        model.predict_one(row | {"body": "tractor"})


def test_predict_one_is_thread_safe(model_directory, rows):
    model = outfold.load(model_directory / "binary.outfold")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.predict_one, rows.to_dicts())) == model.predict(rows).to_dicts()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_predict_small_job_imports_no_training_code_and_is_fork_safe(model_directory):
    script = f"""
import multiprocessing, sys, outfold, polars
model = outfold.load({str(model_directory / "regression.outfold")!r})
rows = polars.read_csv({str(model_directory / "rows.csv")!r})
expected = model.predict(rows).to_dicts()
model.predict(rows.head(10), explain=3, interval=0.9)
model.warm_up()
def predict_row(row):
    return model.predict_one(row)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(predict_row, rows.to_dicts()).get(60) == expected
slow_modules = "numba", "lightgbm", "sklearn", "scipy", "outfold.learners", "outfold.preprocessing.base"
print([name for name in slow_modules if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_warm_up_leaves_no_initialization_to_predict_one(model_directory, rows, monkeypatch):
    path, row = model_directory / "regression.outfold", rows.row(0, named=True)
    expected, model = outfold.load(path).predict_one(row, explain=2, interval=0.9), outfold.load(path)
    model.warm_up()
    computed, get_property = [], cached_property.__get__

    def record_computation(self, instance, owner=None):
        computed.append(self.attrname)
        return get_property(self, instance, owner)

    monkeypatch.setattr(cached_property, "__get__", record_computation)
    assert model.predict_one(row, explain=2, interval=0.9) == expected
    assert computed == []


def test_predict_contributions_sum_to_prediction_on_effect_scale(model, rows):
    predictions = model.predict(rows, explain=3)
    total = predictions.select(pl.sum_horizontal("base", "^effect_.*$")).to_series().to_numpy()
    if model.target.labels:
        log_probabilities = np.log(predictions.select("^probability_.*$").to_numpy())
        is_binary = len(model.target.labels) == 2
        expected, phrase = (
            (log_probabilities[:, 1] - log_probabilities[:, 0], "log-odds")
            if is_binary
            else (log_probabilities.max(1) - log_probabilities.mean(1), "mean")
        )
    else:
        expected, phrase = np.log(predictions["rate"].to_numpy()), "log of the rate"
    assert total == pytest.approx(expected, abs=1e-9)
    assert phrase in model.effect_scale
    assert (np.diff(np.abs(predictions.select(r"^effect_\d$").to_numpy())) <= 0).all()


def test_predict_reasons_are_the_influential_inputs(model, rows):
    young_and_fast = rows.filter(pl.col("driver_age") < 30, pl.col("power_kw") > 90)
    assert set(model.predict(young_and_fast, explain=1)["reason_1"]) <= {"driver_age", "power_kw"}
    explained = model.predict(rows.head(1), explain=99)
    assert sorted(explained.select("^reason_.*$").row(0)) == sorted(model.schema.input_names)
    assert explained["effect_other"].item() == 0


def test_predict_reports_invalid_values_and_drift(model, rows):
    ages = pl.Series("driver_age", ["old", None, *["40"] * 58])
    with pytest.warns(DataWarning) as caught:
        model.predict(rows.with_columns(ages, body=pl.lit("tractor")))
    messages = "\n".join(str(warning.message) for warning in caught)
    for phrase in (
        "cannot be read in 1 of 60",
        "is missing in 1 of 60",
        "not seen in training in 60 of 60",
        "'body' has shifted",
    ):
        assert phrase in messages
    with pytest.raises(InputError, match="'driver_age' is mostly unreadable"):
        model.predict(rows.with_columns(driver_age=pl.lit("old")))


def test_predict_preserves_columns_of_empty_table(model, rows):
    options = {"explain": 2, "interval": 0.9 if model.intervals else None}
    assert_frame_equal(model.predict(rows.head(0), **options), model.predict(rows, **options).head(0))


def test_predict_applies_threshold(model_directory, rows):
    predictions = replace(outfold.load(model_directory / "binary.outfold"), threshold=0.05).predict(rows)
    assert (predictions["prediction"] == "claim").to_list() == (predictions["probability_claim"] > 0.05).to_list()


def test_predict_scales_rate_by_nonnegative_exposure(model_directory, rows):
    model = outfold.load(model_directory / "regression.outfold")
    predictions = model.predict(rows)
    assert predictions["prediction"].to_list() == (predictions["rate"] * rows["years"]).to_list()
    with pytest.raises(InputError, match="exposure 'years'"):
        model.predict_one(rows.row(0, named=True) | {"years": -2})
