"""Selection must reject noise, and respect groups, time order, weights and exposure."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import outfold
from outfold import Selector, select, steps
from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.feature_selection.search import _downsample_stratified


def generate_noise(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.normal(size=(row_count, column_count))), rng


@pytest.mark.parametrize(
    ("row_count", "column_count", "seed"), [(200, 500, 0), (1000, 30, 1), (100, 5, 2), (3000, 10, 3)]
)
def test_probe_selects_nothing_from_noise_and_reports_finding(row_count, column_count, seed):
    frame, rng = generate_noise(row_count, column_count, seed)
    result = select(frame.with_columns(y=rng.integers(0, 2, row_count)), "y")
    assert result.selected == []
    assert "Nothing was selected" in next(f.message for f in result.findings if f.kind == "no_signal")


def test_probe_finds_strong_signal_in_thirty_rows():
    frame, rng = generate_noise(30, 4)
    assert Selector().fit(frame, 3 * frame["column_2"].to_numpy() + 0.3 * rng.normal(size=30)).selected_ == ["column_2"]


def test_fit_with_selection_has_unbiased_score_on_noise():
    frame, rng = generate_noise(200, 300)
    frame = frame.with_columns(y=rng.integers(0, 2, 200))
    biased = select(frame, "y", method="univariate", k=8, metric="auc", learner="linear")
    fit_result = outfold.fit(frame, "y", select="forward", effort="fast")
    assert fit_result.scores["auc"].low < 0.5 < 0.62 < biased.score


def test_fit_with_empty_selection_predicts_baseline():
    frame, rng = generate_noise(200, 10)
    fit_result = outfold.fit(frame.with_columns(y=rng.integers(0, 2, 200)), "y", select="probe", effort="fast")
    assert fit_result.summary()["used"] == []
    assert fit_result.model.predict(frame)["probability_1"].n_unique() == 1


@pytest.mark.parametrize("learner", ["lightgbm", "forest"])
def test_importance_ranks_informative_flag_above_high_cardinality_noise(learner):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"code": rng.integers(0, 500, 2000).astype(str), "flag": rng.integers(0, 2, 2000)})
    y = rng.random(2000) < 0.4 + 0.2 * frame["flag"].to_numpy()
    assert Selector("importance", 1, learner, folds=3).fit(frame, y).selected_ == ["flag"]


@pytest.mark.parametrize("method", ["probe", "univariate", "permutation"])
def test_selector_with_groups_drops_group_identifiers(method):
    customers, rng = generate_noise(50, 4)
    customer = np.repeat(np.arange(50), 20)
    x, y = customers.to_numpy()[customer] + 1e-3 * rng.normal(size=(1000, 4)), rng.integers(0, 2, 50)[customer]
    assert Selector(method).fit(x, y).selected_
    assert Selector(method).fit(x, y, groups=customer).selected_ == []


@pytest.mark.parametrize("method", ["probe", "forward", "univariate"])
def test_select_with_order_by_drops_period_identifier(method):
    frame, rng = generate_noise(1200, 4)
    week = np.arange(1200) // 50
    y = 2 * rng.normal(size=24)[week] + frame["column_0"].to_numpy() + 0.3 * rng.normal(size=1200)
    frame = frame.with_columns(y=y, batch=np.char.add("b", week.astype(str)), time=week)
    assert select(frame.drop("time"), "y", method=method, k=1).selected == ["batch"]
    assert select(frame, "y", method=method, k=1, order_by="time").selected == ["column_0"]


@pytest.mark.parametrize("method", ["probe", "forward", "backward", "univariate", "importance"])
def test_selector_uses_sample_weight(method):
    frame, rng = generate_noise(800, 5)
    is_even = np.arange(800) % 2 == 0
    y = np.where(is_even, frame["column_0"], frame["column_1"]) + 0.1 * rng.normal(size=800)
    for weight, expected in ((is_even + 0.01, "column_0"), (~is_even + 0.01, "column_1")):
        assert Selector(method, 1, folds=3).fit(frame, y, sample_weight=weight).selected_ == [expected]


@pytest.mark.parametrize("learner", ["lightgbm", "linear"])
def test_select_drops_column_redundant_with_exposure(learner):
    frame, rng = generate_noise(3000, 2)
    years = rng.uniform(0.05, 2, 3000)
    claims = rng.poisson(years * np.exp(0.4 * frame["column_0"].to_numpy()))
    frame = frame.with_columns(y=claims, years=years, days=years * 365 + rng.normal(size=3000))
    assert select(frame, "y", exposure="years", learner=learner).selected == ["column_0"]


def make_offset_table(task):
    """Return rows in which `proxy` predicts the target only through the offset `known`."""
    frame, rng = generate_noise(800, 1)
    known = rng.normal(size=800)
    raw = known + frame["column_0"].to_numpy()
    y = raw + rng.normal(0, 0.5, 800) if task == "regression" else (rng.logistic(size=800) < raw).astype(int)
    return frame.with_columns(y=y, known=known, proxy=known + rng.normal(0, 0.2, 800))


@pytest.mark.parametrize(
    ("learner", "task"),
    [("lightgbm", "binary"), ("linear", "binary"), ("linear", "regression"), ("forest", "regression")],
)
def test_select_drops_column_redundant_with_offset(learner, task):
    result = select(make_offset_table(task), "y", offset="known", learner=learner, folds=2)
    assert result.selected == ["column_0"]


def test_select_refuses_offset_for_estimator():
    with pytest.raises(outfold.InputError, match="Ridge does not support `offset=`"):
        select(make_offset_table("regression"), "y", offset="known", learner=Ridge())


def test_downsample_stratified_keeps_rare_class_and_priors():
    y = (np.arange(10_000) % 50 == 0).astype(float)
    dataset = Dataset(Table({}, {}, len(y)), y, class_count=2)
    sample = _downsample_stratified(dataset, 1000)
    assert (sample.row_count, sample.target.sum()) == (1000, 200)
    assert sample.compute_class_priors() == pytest.approx(dataset.compute_class_priors())
    assert _downsample_stratified(replace(dataset, y=y * 7, class_count=0), 1000).target.sum() == 1400


@pytest.mark.parametrize("method", ["probe", "floating-forward"])
def test_select_result_is_independent_of_thread_count(synthetic_frames, method):
    serial, parallel = (
        select(synthetic_frames["binary"], "y", method=method, threads=threads).to_dict() for threads in (1, 2)
    )
    assert serial == parallel


def test_select_step_drops_only_among_its_columns(synthetic_frames):
    x, y = synthetic_frames["regression"].drop("y"), synthetic_frames["regression"]["y"]
    recipe = outfold.Recipe([steps.Select(columns=["*noise", "amount"], method="univariate", k=1)])
    assert recipe.fit_transform(x, y).equals(x.drop("noise", "more noise"))
    assert (
        outfold.Recipe([steps.Select(method="variance")]).fit_transform(x.with_columns(constant=1)).columns == x.columns
    )
