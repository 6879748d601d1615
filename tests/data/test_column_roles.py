"""Carried keys, the time column and ordered categories, through `fit` on synthetic rows."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import outfold

OPTIONS = {"effort": "fast", "folds": 2, "learner": "linear", "threads": 1}
GRADES = ["low", "medium", "high", "top"]


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    days = [date(2020, 1, 1) + timedelta(index) for index in range(400)]
    keys = [f"P{index}" for index in rng.integers(150, size=400)]
    return pl.DataFrame({"policy_no": keys, "app_date": days, "x": x, "y": x + rng.normal(0, 0.5, 400)})


def test_fit_carries_group_key_and_test_only_ids(policies):
    train = policies.drop("app_date")
    test = train.drop("y").with_row_index("line").with_row_index("quote_id")
    model = outfold.fit(train, "y", group="policy_no", id=["policy_no", "line"], test=test, **OPTIONS).model
    assert model.predict(test).columns == ["policy_no", "line", "quote_id", "prediction"]
    assert model.predict_one({"x": 0.0, "policy_no": "P1"})["policy_no"] == "P1"
    assert model.required_column_names == ["x"]


@pytest.mark.parametrize("weekend_effect", [0, 3])
def test_fit_uses_time_column_only_if_it_helps_out_of_time(policies, weekend_effect):
    train = policies.drop("policy_no").with_columns(
        pl.col("y") + weekend_effect * (pl.col("app_date").dt.weekday() > 5)
    )
    model = outfold.fit(train, "y", order_by="app_date", **OPTIONS).model
    assert ("app_date" in model.required_column_names) == bool(weekend_effect)


def test_fit_finds_repeated_entity_in_pandas_index():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(100), range(5)], names=["customer", "month"])
    frame = pd.DataFrame(rng.normal(size=(100, 3)).repeat(5, axis=0), index, ["a", "b", "y"])
    frame += rng.normal(0, 0.01, frame.shape)
    run = outfold.fit(frame, "y", **OPTIONS)
    assert any(finding.kind == "repeated_entity" and "customer" in finding.columns for finding in run.findings)
    assert list(run.model.predict(frame).reset_index()) == ["customer", "month", "prediction"]


def test_fit_constrains_ordered_categories():
    rng = np.random.default_rng(0)
    ranks = rng.integers(4, size=400)
    grades = pl.Series(np.array(GRADES)[ranks], dtype=pl.Enum(GRADES))
    train = pl.DataFrame({"grade": grades, "y": np.array([0, 2, 1.5, 4])[ranks] + rng.normal(0, 0.3, 400)})
    model = outfold.fit(train, "y", monotone={"grade": "up"}, **OPTIONS | {"learner": "lightgbm"}).model
    predictions = [model.predict_one({"grade": grade})["prediction"] for grade in GRADES]
    assert predictions == sorted(predictions)
    assert predictions[-1] - predictions[0] > 2
