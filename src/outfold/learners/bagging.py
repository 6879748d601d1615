"""One learner, averaged over resampled copies of the training rows."""

from collections.abc import Sequence

import numpy as np

from outfold.data.table import Array
from outfold.learners.base import BaseLearner
from outfold.learners.config import Learner
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.parallel.time_budget import TimeBudget


class BaggedLearner:
    """The mean of a `learner_class` fitted on each of `resamples`, on the scale of raw predictions.

    There is one resample unless a row step of the recipe has `repeats`, or the learner has `refits`.
    """

    def __init__(self, learner_class: type[BaseLearner], config: Learner, resamples: Sequence[TrainingData]) -> None:
        self._learners = [(learner_class if _is_fittable(data) else _ZeroLearner)(config, data) for data in resamples]
        self._weights = [data.target_scale / len(resamples) for data in resamples]
        self.stage_sizes = min((learner.stage_sizes for learner in self._learners), key=len)

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        """Continue every fit to `stage`."""
        for learner in self._learners:
            learner.fit_stage(stage, budget)

    def predict_validation(self, stage: int) -> Array:
        """Return the mean prediction of the latest `stage` for the validation rows."""
        pairs = zip(self._learners, self._weights, strict=True)
        return np.sum([learner.predict_validation(stage) * np.float64(weight) for learner, weight in pairs], axis=0)

    def get_fitted_size(self, stage: int) -> int:
        """Return the smallest size that a fit reached at `stage`."""
        return min(learner.get_fitted_size(stage) for learner in self._learners)

    def build_model(self, stage: int) -> AdditiveModel:
        """Return the mean of the models of `stage`."""
        return AdditiveModel.from_weighted_sum(
            [learner.build_model(stage) for learner in self._learners], self._weights
        )


class _ZeroLearner(BaseLearner):
    stage_sizes = (0,)

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        pass

    def build_model(self, stage: int) -> AdditiveModel:
        return AdditiveModel((0.0,) * self.data.loss.output_count)


def _is_fittable(data: TrainingData) -> bool:
    return bool(data.views["derived"]) and data.dataset.row_count >= 3
