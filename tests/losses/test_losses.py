from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy.stats import expectile

import outfold
from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.losses.base import BaseLoss
from outfold.losses.registry import create_loss

SMOOTH = [("logloss", 2), ("logloss", 4), ("rmse", 0), ("rmsle", 0), ("poisson", 0), ("gamma", 0), ("tweedie", 0)]


def make_problem(metric, class_count):
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=50).astype(float) if class_count else rng.gamma(2, size=50)
    return (
        create_loss(metric, class_count, {"quantile": 0.8, "tweedie_power": 1.3}),
        Dataset(Table({}, {}, 50), y, class_count, rng.uniform(1, 2, 50)),
        rng,
    )


@pytest.mark.parametrize(("metric", "class_count"), SMOOTH)
def test_gradient_matches_finite_difference(metric, class_count):
    loss, dataset, rng = make_problem(metric, class_count)
    y, (raw, direction) = loss.transform_target(dataset), rng.normal(size=(2, 50, loss.output_count))
    change = (loss.compute_pointwise_loss(y, raw + 1e-7 * direction) - loss.compute_pointwise_loss(y, raw)) / 1e-7
    gradient = loss.compute_gradient_hessian(y, raw)[0] * loss.deviance_factor
    np.testing.assert_allclose(change, (gradient * direction).sum(axis=1), atol=1e-4)


@pytest.mark.parametrize(("metric", "class_count"), [*SMOOTH, ("mae", 0), ("quantile", 0)])
def test_intercept_minimizes_loss(metric, class_count):
    loss, dataset, rng = make_problem(metric, class_count)

    def compute_total(constant):
        return dataset.weights @ loss.compute_pointwise_loss(loss.transform_target(dataset), np.tile(constant, (50, 1)))

    best = loss.fit_intercept_only(dataset)
    assert all(compute_total(best) <= compute_total(best + rng.normal(0, 0.05, len(best))) for _ in range(20))


@dataclass(frozen=True)
class ExpectileLoss(BaseLoss):
    """Squared error that is nine times as large for an underestimate."""

    deviance_factor = 2

    def compute_pointwise_loss(self, y, raw):
        return np.where(raw[:, 0] < y, 0.9, 0.1) * (raw[:, 0] - y) ** 2

    def compute_gradient_hessian(self, y, raw):
        hessian = np.where(raw < y[:, None], 0.9, 0.1)
        return hessian * (raw - y[:, None]), hessian

    def fit_intercept_only(self, dataset):
        return np.array([expectile(dataset.target, 0.9, weights=dataset.weights)])


@pytest.mark.parametrize("learner", [None, "xgboost"])
def test_new_loss_is_one_class(learner, monkeypatch):
    monkeypatch.setattr(ExpectileLoss, "name", "expectile", raising=False)  # registers it for this test only
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    table = pl.DataFrame({"x": x, "y": 2 * x + noise})
    run = outfold.fit(table, "y", metric="expectile", learner=learner, effort="fast")
    shift = run.model.predict(table)["prediction"].to_numpy() - 2 * x
    assert shift.mean() == pytest.approx(expectile(noise, 0.9), abs=0.08)
    assert run.scores["expectile"].value < 0.3 * run.baseline["expectile"].value
