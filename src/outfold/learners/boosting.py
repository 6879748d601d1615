"""What the gradient boosting learners share: stages that are numbers of rounds."""

from abc import abstractmethod

import numpy as np

from outfold.data.table import Array
from outfold.learners.base import BaseLearner, LearnerTags
from outfold.learners.config import Learner
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.model.tree_component import TreeSum
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.parallel.time_budget import TimeBudget

_MAX_ROUNDS = 8000


class BaseBoostingLearner(BaseLearner):
    """A boosting library as a learner. Round ranges include `start` and exclude `stop`."""

    tags = LearnerTags(supports_monotone=True)

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        self.feature_names = tuple(data.views[config.features])
        self.stage_sizes = [config.rounds] if config.rounds else _build_round_schedule()
        self._round_counts = [0]  # before each stage, and after the last
        self._validation_sum = np.zeros((data.validation_table.row_count, data.loss.output_count))
        self._predicted_round_count = 0

    @abstractmethod
    def train_rounds(self, start: int, stop: int, budget: TimeBudget) -> int:
        """Train a range of rounds, or fewer if `budget` expires, and return the total number of rounds."""

    @abstractmethod
    def predict_rounds(self, matrix: Array, start: int, stop: int) -> Array:
        """Return the sum of a range of rounds for the rows of `matrix`."""

    @abstractmethod
    def extract_trees(self, start: int, stop: int) -> TreeEnsemble:
        """Return the trees of a range of rounds."""

    @property
    def monotone_constraints(self) -> list[int]:
        """1, -1 or 0 for each feature."""
        return [self.data.monotone_constraints.get(name, 0) for name in self.feature_names]

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        self._round_counts.append(self.train_rounds(self._round_counts[-1], self.stage_sizes[stage], budget))

    def get_fitted_size(self, stage: int) -> int:
        return self._round_counts[stage + 1]

    def predict_validation(self, stage: int) -> Array:
        start, stop = self._predicted_round_count, self.get_fitted_size(stage)
        if stop > start:
            matrix = self.data.get_validation_matrix(self.feature_names)
            self._validation_sum += self.predict_rounds(matrix, start, stop).reshape(self._validation_sum.shape)
            self._predicted_round_count = stop
        return self._validation_sum * self.get_output_scale(stop)

    def build_model(self, stage: int) -> AdditiveModel:
        round_count, bias = self.get_fitted_size(stage), (0.0,) * self.data.loss.output_count
        if not round_count:
            return AdditiveModel(bias)
        trees = self.extract_trees(0, round_count).scale_output(self.get_output_scale(round_count))
        return AdditiveModel(bias, (TreeSum(self.feature_names, trees),))

    def get_output_scale(self, round_count: int) -> float:
        """Return the factor on the sum of the first `round_count` rounds."""
        return 1.0


def _build_round_schedule() -> list[int]:
    round_counts = [2]
    while round_counts[-1] < _MAX_ROUNDS:
        round_counts.append(round_counts[-1] + max(4, round(0.15 * round_counts[-1])))
    return round_counts
