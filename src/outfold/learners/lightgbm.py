"""Gradient boosting and random forests, with LightGBM."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, TypedDict

from outfold.data.table import Array
from outfold.learners import lightgbm_backend as backend
from outfold.learners.base import LearnerTags
from outfold.learners.boosting import BaseBoostingLearner
from outfold.learners.config import Learner, ProblemSize
from outfold.learners.out_of_core import DistributedRows, FileBackedRows, OutOfCoreRows
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.model.lightgbm_text import parse_trees
from outfold.model.tree_component import TreeSum
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.model.tree_predictor import TreePredictor
from outfold.parallel.threads import get_thread_count
from outfold.parallel.time_budget import TimeBudget

_MIN_KERNEL_ROWS = 12_000  # from this size on, outfold's tree kernel saves more time than its import takes
_FOREST_LEARNING_RATE = 1e-7
_TIMED_ROUNDS = 10


class LightGBMParameters(TypedDict, total=False):
    """The parameters that a recipe may set. LightGBM ignores misspelled ones, and others give unsupported trees."""

    learning_rate: float
    num_leaves: int
    max_depth: int
    min_data_in_leaf: int
    min_sum_hessian_in_leaf: float
    min_gain_to_split: float
    feature_fraction: float
    feature_fraction_bynode: float
    bagging_fraction: float
    bagging_freq: int
    lambda_l1: float
    lambda_l2: float
    extra_trees: bool
    path_smooth: float
    max_delta_step: float
    max_bin: int
    min_child_samples: int
    min_child_weight: float
    min_split_gain: float
    colsample_bytree: float
    colsample_bynode: float
    subsample: float
    subsample_freq: int
    reg_alpha: float
    reg_lambda: float


class LightGBMLearner(BaseBoostingLearner):
    """Gradient-boosted trees."""

    kind = "lightgbm"
    tags = LearnerTags(supports_monotone=True, supports_out_of_core=True)
    parameter_type = LightGBMParameters

    @cached_property
    def booster(self) -> backend.LightGBMBooster:
        """The booster, on bins that the learners of one `TrainingData` share."""
        data, parameters = self.data, self._build_parameters()
        if data.dataset.row_count < 500:
            parameters["min_data_in_bin"] = 1
        binning = {name: parameters[name] for name in backend.BINNING_PARAMETERS}

        def bin_features() -> backend.BinnedData:
            matrix = data.dataset.table.to_matrix(self.feature_names)
            return backend.bin_matrix(
                matrix, data.target_arrays, binning, reference=backend.build_reference_bins(matrix, binning)
            )

        binned = data.get_cached(("lightgbm", self.config.features, binning["max_bin"]), bin_features)
        return backend.LightGBMBooster(data.loss, parameters, binned)

    def train_rounds(self, start: int, stop: int, budget: TimeBudget) -> int:
        learning_rate = self.config.compute_learning_rate(start) if self.config.hasten_after else None
        return self.booster.train_rounds(stop - start, budget, learning_rate)

    def predict_rounds(self, matrix: Array, start: int, stop: int) -> Array:
        if len(matrix) >= _MIN_KERNEL_ROWS:
            return TreePredictor(self.extract_trees(start, stop), use_kernel=True)(matrix)
        return self.booster.predict_rounds(matrix, start, stop)

    def extract_trees(self, start: int, stop: int) -> TreeEnsemble:
        return parse_trees(self.booster.to_text(start, stop))

    @classmethod
    def fit_out_of_core(
        cls, config: Learner, data: TrainingData, rows: OutOfCoreRows, budget: TimeBudget
    ) -> AdditiveModel | None:
        learner = cls(config, data)
        column_indices = [data.views["derived"].index(name) for name in learner.feature_names]
        learning_rates = [config.compute_learning_rate(index) for index in range(config.rounds or 1)]
        if isinstance(rows, DistributedRows):
            trees = learner._train_on_cluster(rows, column_indices, learning_rates, budget)
        else:
            trees = learner._train_from_file(rows, column_indices, learning_rates, budget)
        if trees is None:
            return None
        return AdditiveModel((0.0,) * data.loss.output_count, (TreeSum(learner.feature_names, trees),))

    def _build_parameters(self) -> dict[str, Any]:
        is_monotone = bool(self.data.monotone_constraints)
        parameters = backend.build_base_parameters(self.data.loss, self.data.dataset.seed, is_monotone=is_monotone)
        constraints = {"monotone_constraints": self.monotone_constraints} if is_monotone else {}
        return parameters | self.parameters | constraints

    def _train_from_file(
        self, rows: FileBackedRows, column_indices: list[int], learning_rates: list[float], budget: TimeBudget
    ) -> TreeEnsemble | None:
        parameters = self._build_parameters() | {"num_threads": get_thread_count()}
        sample = rows.read_features(range(self.data.dataset.row_count), column_indices)  # the file's first block
        reference = backend.build_reference_bins(sample, parameters)
        del sample
        binned = backend.bin_file(rows, column_indices, parameters, reference)
        booster = backend.LightGBMBooster(self.data.loss, parameters, binned)
        for learning_rate in learning_rates:
            if budget.is_expired:
                return None
            booster.train_rounds(1, budget, learning_rate)
        return parse_trees(booster.to_text(0, len(learning_rates)))

    def _train_on_cluster(
        self, rows: DistributedRows, column_indices: list[int], learning_rates: list[float], budget: TimeBudget
    ) -> TreeEnsemble | None:
        def train(round_count: int) -> TreeEnsemble:
            parameters = self._build_parameters()
            return backend.train_data_parallel(
                self.data.loss, parameters, rows, column_indices, learning_rates[:round_count]
            )

        return train(len(learning_rates)) if _can_finish(train, len(learning_rates), budget) else None


class RandomForestLearner(LightGBMLearner):
    """A random forest: boosting with steps too small to change the residuals, rescaled to the mean of the trees."""

    kind = "forest"
    tags = LearnerTags(supports_monotone=True)

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(replace(config, hasten_after=None), data)
        self.parameters |= {"learning_rate": _FOREST_LEARNING_RATE, "max_delta_step": 0}

    def get_output_scale(self, round_count: int) -> float:
        return 1 / (_FOREST_LEARNING_RATE * max(round_count, 1))

    @classmethod
    def get_default_config(cls, size: ProblemSize) -> Learner:
        parameters = {
            "num_leaves": 255,
            "min_data_in_leaf": size.limit_min_leaf_size(5),
            "feature_fraction_bynode": size.adjust_feature_fraction(0.33),
            "bagging_fraction": 0.63,
            "bagging_freq": 1,
        }
        return Learner(cls.kind, cls.kind, parameters=parameters, rounds=150)


def _can_finish(train: Callable[[int], object], round_count: int, budget: TimeBudget) -> bool:
    """Predict from two short runs of `train` whether `round_count` rounds fit in `budget`.

    Workers train in lockstep, so a run cannot be stopped by each worker's own clock.
    """
    if budget.deadline == inf:
        return True
    seconds: list[float] = []
    for timed_round_count in (1, 1 + _TIMED_ROUNDS):
        if budget.remaining_seconds <= 2 * sum(seconds):
            return False
        start_time = budget.clock()
        train(timed_round_count)
        seconds.append(budget.clock() - start_time)
    return seconds[1] + round_count * max(seconds[1] - seconds[0], 0) / _TIMED_ROUNDS < budget.remaining_seconds
