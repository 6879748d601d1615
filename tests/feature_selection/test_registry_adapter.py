import numpy as np
import polars as pl
import pytest

import outfold
from outfold.learners import registry
from outfold.learners.base import BaseLearner
from outfold.learners.lightgbm import LightGBMLearner


class StumpLearner(LightGBMLearner):
    kind = "stumps"

    @classmethod
    def get_default_config(cls, size):
        parameters = {"num_leaves": 2, "learning_rate": 0.4}
        return outfold.Learner(cls.kind, cls.kind, parameters=parameters, rounds=30)


class UnstagedLearner(BaseLearner):
    """A learner that selection does not know to be a tree model."""

    kind = "unstaged"

    def fit_stage(self, stage, budget):
        self.booster = StumpLearner(StumpLearner.get_default_config(None), self.data)
        self.booster.fit_stage(0, budget)

    def build_model(self, stage):
        return self.booster.build_model(0)


@pytest.fixture(autouse=True)
def register_learners(monkeypatch):
    monkeypatch.setattr(registry, "_LEARNERS", dict(registry._LEARNERS))
    registry.register_learner(StumpLearner)
    registry.register_learner(UnstagedLearner)


@pytest.mark.parametrize(
    ("learner", "method", "task"),
    [
        ("stumps", "probe", "binary"),
        ("stumps", "forward", "regression"),
        ("stumps", "importance", "multiclass"),
        ("unstaged", "backward", "regression"),
        ("unstaged", "permutation", "binary"),
    ],
)
def test_registered_learner_selects_informative_columns(synthetic_frames, learner, method, task):
    frame = synthetic_frames[task].drop("town")
    result = outfold.select(frame, "y", learner=learner, method=method, k=3, folds=2)
    assert result.learner == learner
    assert set(result.selected) == {"amount", "kind", "when"}
    assert result.score < 0.8 * result.baseline


def test_registered_learner_uses_exposure_as_offset():
    rng = np.random.default_rng(0)
    risk, years = rng.normal(size=2000), rng.uniform(0.05, 2, 2000)
    claims, days = rng.poisson(years * np.exp(0.4 * risk)), years * 365 + rng.normal(size=2000)
    frame = pl.DataFrame({"risk": risk, "days": days, "years": years, "y": claims})
    result = outfold.select(frame, "y", exposure="years", learner="stumps", folds=3)
    assert result.selected == ["risk"]
    assert result.score < result.baseline


@pytest.mark.parametrize(("learner", "task"), [("scorecard", "regression"), ("glm", "multiclass")])
def test_select_refuses_learner_of_another_task(synthetic_frames, learner, task):
    with pytest.raises(outfold.InputError, match=f"tasks, and this one is {task}"):
        outfold.select(synthetic_frames[task], "y", learner=learner)
