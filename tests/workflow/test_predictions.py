"""Totals, bounds, robust losses and aggregated rows, on synthetic tables."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

import outfold
from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.losses.registry import create_loss
from outfold.model.bounds import infer_bounds
from outfold.workflow import subsampling

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")


def make_policies(row_count, seed=0):
    """Policies whose claim rate is higher where the exposure is short."""
    rng = np.random.default_rng(seed)
    age, exposure = rng.uniform(18, 80, row_count), rng.uniform(0.02, 1, row_count)
    rate = np.exp(-1 + (50 - age) / 40) / np.sqrt(exposure)
    claims = rng.poisson(rate * exposure)
    columns = {"age": age, "region": rng.choice(list("abcdef"), row_count), "exposure": exposure}
    return pl.DataFrame(columns | {"claims": claims, "amount": rng.gamma(2, rate * exposure)})


@pytest.mark.parametrize(
    ("metric", "target", "effort"),
    [("poisson", "claims", "fast"), ("tweedie", "claims", "balanced"), ("gamma", "amount", "fast")],
)
def test_fit_balances_totals_with_log_link(metric, target, effort):
    table = make_policies(4000).select("age", "region", "exposure", target)
    run = outfold.fit(table, target, exposure="exposure", metric=metric, effort=effort)
    assert run.model.predict(table)["prediction"].sum() == pytest.approx(table[target].sum(), rel=1e-6)
    assert run.oof["prediction"].sum() == pytest.approx(table[target].sum(), rel=0.01)


def test_fit_balances_totals_of_large_table(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 60_000)
    table = make_policies(12_000).drop("amount")
    model = outfold.fit(table, "claims", exposure="exposure", metric="tweedie", effort="fast").model
    assert model.predict(table)["prediction"].sum() == pytest.approx(table["claims"].sum(), rel=1e-6)


@pytest.mark.parametrize(("metric", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_loss_equals_exposure_weighted_deviance_of_rate(metric, power):
    rng = np.random.default_rng(0)
    y, exposure, rate = rng.gamma(2, size=(3, 100))
    dataset, loss_function = Dataset(Table({}, {}, 100), y, exposure=exposure), create_loss(metric)
    loss = loss_function.compute_weights(dataset) @ loss_function.compute_pointwise_loss(
        y, np.log(rate)[:, None] + loss_function.compute_offset(dataset)
    )
    expected = mean_tweedie_deviance(y / exposure, rate, sample_weight=exposure, power=power)
    assert loss / exposure.sum() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([0.5, 3, 9], (0, None)),
        ([0.1, 0.7], (0, 1)),
        ([-3, -1], (None, 0)),
        ([-1, 2], (None, None)),
        ([1] * 10 + [3] + [5] * 10, (1, 5)),
    ],
)
def test_infer_bounds(y, expected):
    assert infer_bounds(np.array(y, float)) == expected


@given(st.lists(st.floats(-10, 10) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=40))
def test_infer_bounds_contains_every_target(y):
    low, high = infer_bounds(np.array(y))
    assert low is None or low <= min(y)
    assert high is None or max(y) <= high


@pytest.mark.parametrize("high", [np.inf, 1])
def test_predictions_stay_within_bounds(high, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 3))
    table = pl.DataFrame(x).with_columns(y=np.clip(x.sum(axis=1) + rng.normal(0, 0.3, 1500), 0, high))
    run = outfold.fit(table, "y", learner="linear")
    run.model.save(tmp_path / "model.outfold")
    model = outfold.load(tmp_path)
    scored = model.predict(table, interval=0.9, explain=2)
    for values in (run.oof["prediction"], *scored.select("prediction", "lower", "upper")):
        assert 0 <= values.min() <= values.max() <= high
    explained = scored.select("base", "effect_1", "effect_2", "effect_other").sum_horizontal()
    np.testing.assert_allclose(explained, scored["prediction"], atol=1e-9)
    lowest = scored["prediction"].arg_min()
    assert model.predict_one(table.row(lowest, named=True))["prediction"] == 0


def test_mae_fit_ignores_target_outliers():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3000, 3))
    y = 1.5 * x[:, 0] + np.sin(2 * x[:, 1]) + rng.normal(0, 0.1, 3000)
    y[:2] = 1e9
    table = pl.DataFrame(x).with_columns(y=y)
    run = outfold.fit(table.head(2000), "y", metric="mae", effort="fast")
    assert np.abs(run.model.predict(table.tail(1000))["prediction"].to_numpy() - y[2000:]).mean() < 0.12
    assert "no_signal" not in [finding.kind for finding in run.findings]


def test_aggregated_table_scores_like_its_cases():
    rng = np.random.default_rng(0)
    age, region, car = (rng.integers(count, size=20_000) for count in (6, 6, 4))
    probability = 1 / (1 + np.exp(2 - 0.3 * age + rng.normal(0, 0.5, 6)[region] - 0.2 * car))
    claim = rng.binomial(1, probability)
    cases = pl.DataFrame({"age": age, "region": [f"r{code}" for code in region], "car": car, "claim": claim})
    table = cases.group_by(cases.columns, maintain_order=True).len("policies")
    run = outfold.fit(table, "claim", weight="policies", effort="fast")
    assert run.scores["auc"].value == pytest.approx(roc_auc_score(claim, probability), abs=0.01)
    assert "no_signal" not in [finding.kind for finding in run.findings]
    assert run.rows == run.oof["prediction"].count() == table.height
