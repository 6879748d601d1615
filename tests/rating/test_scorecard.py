import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import outfold

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")


def test_woe_and_information_value_follow_from_counts(scorecard_run, policies):
    rows = scorecard_run.model.rating_table.filter(factor="age", type="range")
    bands = np.searchsorted(rows["from"].drop_nulls(), policies["age"], "right")
    goods, bads = (np.bincount(bands, policies["default"] == label) for label in (0, 1))
    woe = np.log(goods / goods.sum() / (bads / bads.sum()))
    assert_allclose(rows.select("goods", "bads", "woe"), np.column_stack([goods, bads, woe]))
    assert rows["iv"].sum() == pytest.approx((goods / goods.sum() - bads / bads.sum()) @ woe)


def test_points_rise_with_woe_in_every_factor(scorecard_run):
    table = scorecard_run.model.rating_table
    assert table["points"].dtype.is_integer()
    assert (table.sort("level_woe").select(pl.col("points").diff().over("factor"))["points"] >= 0).all()
    assert "Scorecard" in scorecard_run.to_html()


def test_score_follows_pdo_and_base_odds(scorecard_run, fit_policies, policies):
    custom = fit_policies("default", "scorecard", {"pdo": 40, "base_score": 500, "base_odds": 20})
    for run, (pdo, base_score, base_odds) in ((scorecard_run, (20, 600, 50)), (custom, (40, 500, 20))):
        predictions = run.model.predict(policies)
        odds = predictions["probability_0"] / predictions["probability_1"]
        assert_allclose(predictions["score"], base_score + pdo * np.log2(odds / base_odds))
        assert predictions["probability_1"].mean() == pytest.approx(policies["default"].mean(), abs=0.005)


def test_score_includes_offset(fit_policies, policies):
    model = fit_policies("default", "scorecard", offset="tariff").model
    shifted = policies.with_columns(pl.col("tariff") + np.log(2))
    assert (model.predict(policies)["score"] - model.predict(shifted)["score"] == 20).all()
    assert outfold.export(model, to="sql").max_relative_error < 1e-9


def test_adverse_reasons_are_points_lost(scorecard_run, policies):
    model = scorecard_run.model
    best_score = model.rating_table.group_by("factor").agg(pl.col("points").max())["points"].sum()
    predictions = model.predict(policies.head(200), adverse=len(model.schema.input_names))
    lost = predictions.select(pl.sum_horizontal(pl.selectors.starts_with("effect_").fill_nan(0))).to_series()
    assert_allclose(lost, best_score - predictions["score"], atol=1e-9)
