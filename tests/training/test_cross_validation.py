"""Cross-validation with a learner whose predictions and running time are scripted."""

from typing import ClassVar

import numpy as np
import pytest

from outfold import BaseLearner, Learner
from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.losses.registry import create_loss
from outfold.model.additive_model import AdditiveModel
from outfold.model_selection.splitters import build_folds
from outfold.parallel.executor import ThreadExecutor
from outfold.parallel.threads import limit_threads
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.ops import Affine
from outfold.training.config import Candidate, TrainingConfig, TrainingContext
from outfold.training.cross_validation import cross_validate
from outfold.training.presets import PRESETS

ROW_COUNT = 500
X = np.linspace(-1, 1, ROW_COUNT)  # the target equals this input
SLOPES = [0.2, 0.6, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0]


class ScriptedLearner(BaseLearner):
    """Predicts `slopes[stage] * x`. Each stage takes one second of the scripted clock."""

    kind = "scripted"
    stage_sizes = (10, 20, 30, 40, 50, 60, 70, 80)
    calls: ClassVar[list] = []

    def fit_stage(self, stage, budget):
        self.calls.append((self.config.name, stage, self.data))
        if self.parameters["slopes"] is None:
            raise ZeroDivisionError("scripted failure")

    def build_model(self, stage):
        scale = self.parameters["slopes"][stage] / self.data.target_scale
        return AdditiveModel.from_terms([0.0], [(0, Affine("", "x", scale=scale))])


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    monkeypatch.setattr(ScriptedLearner, "calls", [])
    return ScriptedLearner.calls


def run_cross_validation(slopes_by_name, deadline=np.inf):
    candidates = tuple(
        Candidate(Learner(name, "scripted", parameters={"slopes": slopes}), name, ScriptedLearner)
        for name, slopes in slopes_by_name.items()
    )
    dataset = Dataset(Table({"x": X}, {"x": Kind.NUMBER}, ROW_COUNT), X)
    config = TrainingConfig(create_loss("rmse"), PRESETS["fast"], candidates, search_features=False)
    budget = TimeBudget(deadline, lambda: len(ScriptedLearner.calls))
    with limit_threads(1):
        return cross_validate(TrainingContext(dataset, build_folds(dataset), config), ThreadExecutor(), budget)


def test_each_row_is_validated_once_by_learner_that_did_not_fit_it(calls):
    result = run_cross_validation({"exact": SLOPES})
    row_indices = np.concatenate([fold.row_indices for fold in result.fold_results])
    assert sorted(row_indices) == list(range(ROW_COUNT))
    np.testing.assert_allclose(np.concatenate(result.raw_predictions)[:, 0], X[row_indices], atol=0.02)
    fitted_rows = {frozenset(np.searchsorted(X, data.dataset.target)) for *_, data in calls}
    all_rows = frozenset(range(ROW_COUNT))
    assert fitted_rows == {all_rows, *(all_rows - set(fold.row_indices) for fold in result.fold_results)}


def test_early_stopping_ends_past_best_stage_and_refit_adds_one_stage(calls):
    result = run_cross_validation({"exact": SLOPES})
    assert max(stage for _, stage, _ in calls) == 4  # the first size above 1.25 * 30 + 12
    record = result.refit.records["exact"]
    assert (record.row_count, record.size, record.stop_reason) == (ROW_COUNT, 40, "validation")


def test_useless_candidate_is_not_refitted():
    result = run_cross_validation({"useless": [-1.0] * 8, "exact": SLOPES})
    assert list(result.refit.models) == ["exact"]


@pytest.mark.parametrize(("slopes", "message"), [(None, "scripted failure"), ([np.nan] * 8, "NaN")])
def test_failed_candidate_is_recorded_and_skipped(slopes, message):
    result = run_cross_validation({"broken": slopes, "exact": SLOPES})
    assert [candidate.name for candidate in result.candidates] == ["exact"]
    assert message in result.errors["broken"]


def test_failure_of_every_candidate_raises():
    with pytest.raises(RuntimeError, match="scripted failure"):
        run_cross_validation({"broken": None})


def test_deadline_stops_learners_and_every_fold_is_still_scored(calls):
    result = run_cross_validation({"exact": SLOPES}, deadline=12)
    assert len(calls) <= 13
    assert len(result.fold_results) == 5
    assert all(fold.learning_curves["exact"].timed_out for fold in result.selection_results)
