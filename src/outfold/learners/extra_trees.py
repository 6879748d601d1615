"""Extremely randomized trees, which average similar rows much as nearest neighbors do."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any

import msgspec
import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from outfold.data.table import Array
from outfold.learners.base import LearnerTags
from outfold.learners.boosting import BaseBoostingLearner
from outfold.learners.config import Learner
from outfold.learners.training_data import TrainingData
from outfold.losses.link import Link
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.parallel.time_budget import TimeBudget
from outfold.stats.binning import assign_bins, compute_quantile_edges
from outfold.stats.sampling import sample_rows

_BIN_COUNT, _BINNING_SAMPLE_SIZE = 128, 10_000  # scoring evaluates each distinct threshold once, so there are few
_MIN_MEAN_HESSIAN = 0.2  # a full Newton step from the prior of a rare class would overshoot
_MAX_LOG_STEP = 3.0  # a step is linear in the rate, so a large one would overshoot exponentially


@dataclass(frozen=True)
class ExtraTreesParameters:
    """The hyperparameters of `ExtraTreesLearner`."""

    feature_fraction: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.5  # tried at each split
    min_split_rows: Annotated[int, msgspec.Meta(ge=2)] = 2


class ExtraTreesLearner(BaseBoostingLearner):
    """The mean of scikit-learn's extra trees, each fitted to the first Newton step of all outputs."""

    kind = "extra_trees"
    tags = LearnerTags()
    parameter_type = ExtraTreesParameters

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        self.stage_sizes = [config.rounds or 50]
        if config.features == "derived":  # cross-fitted encodings of crosses differ between rows that are alike
            self.feature_names = tuple(data.views["arithmetic"])
        matrix = data.dataset.table.to_matrix(self.feature_names)
        self._levels = list(map(_select_levels, sample_rows(matrix, _BINNING_SAMPLE_SIZE).T))
        self._matrix = np.asfortranarray(self._quantize(matrix))
        self._has_missing_values = bool(np.isnan(matrix).any())  # scikit-learn handles them only if it checks its input
        gradient, hessian = data.loss.compute_gradient_hessian(data.y, data.init_score)
        relative_hessian = hessian.mean(axis=1) / np.average(hessian.mean(axis=1), weights=data.weight) + 1e-12
        self._weights = data.weight * relative_hessian
        self._steps = (
            -gradient / relative_hessian[:, None] / np.maximum(np.average(hessian, 0, data.weight), _MIN_MEAN_HESSIAN)
        )
        if data.loss.link is Link.LOG:
            self._steps = self._steps.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP)
        self._rng = data.dataset.create_rng("extra trees")
        self._trees: list[ExtraTreeRegressor] = []

    def train_rounds(self, start: int, stop: int, budget: TimeBudget) -> int:
        for _ in range(start, stop):
            self._trees.append(self._fit_tree())
            if budget.is_expired:
                break
        return len(self._trees)

    def predict_rounds(self, matrix: Array, start: int, stop: int) -> Array:
        matrix = self._quantize(matrix)
        return np.sum([tree.predict(matrix, check_input=False) for tree in self._trees[start:stop]], axis=0)

    def extract_trees(self, start: int, stop: int) -> TreeEnsemble:
        pairs = product(self._trees[start:stop], range(self.data.loss.output_count))
        trees = TreeEnsemble.concatenate([self._convert_tree(tree.tree_, output_index) for tree, output_index in pairs])
        thresholds = np.empty(len(trees.threshold), np.float32)
        for index, levels in enumerate(self._levels):
            mask = trees.feature == index
            thresholds[mask] = np.append(levels[:-1], np.inf)[
                np.searchsorted(levels, trees.threshold[mask], "right") - 1
            ]
        return replace(trees, threshold=thresholds)

    def get_output_scale(self, round_count: int) -> float:
        return 1 / max(round_count, 1)

    def _quantize(self, matrix: Array) -> Array:
        """Return `matrix` with each value rounded up to a level of its column, or down to the last."""
        pairs = zip(matrix.T, self._levels, strict=True)
        columns = [np.append(levels, np.nan)[assign_bins(values, levels[:-1], side="left")] for values, levels in pairs]
        return np.ascontiguousarray(np.transpose(columns), np.float32)

    def _fit_tree(self) -> ExtraTreeRegressor:
        tree = ExtraTreeRegressor(
            max_features=self.parameters.feature_fraction,
            min_samples_split=self.parameters.min_split_rows,
            min_weight_fraction_leaf=0.4 / len(self._weights),  # a leaf of one row would ignore its weight
            min_impurity_decrease=1e-12,  # rounding errors would split nodes whose rows have one target
            random_state=self._rng.integers(2**31),
        )
        with config_context(skip_parameter_validation=True):
            return tree.fit(self._matrix, self._steps, self._weights, check_input=self._has_missing_values)

    def _convert_tree(self, tree: Any, output_index: int) -> TreeEnsemble:
        """Return one output of `tree`, without the splits of rows that all have its lowest or its highest step."""
        values, steps = tree.value[:, output_index, 0], self._steps[:, output_index]
        is_split = tree.children_left >= 0
        if self.data.loss.output_count > 1:  # then a step has one value in its class, and one outside it
            is_split &= np.minimum(values - steps.min(), steps.max() - values) > 1e-12
        kept = np.sort(np.concatenate([[0], tree.children_left[is_split], tree.children_right[is_split]]))
        left, right = (
            np.where(is_split, np.searchsorted(kept, children), -1)[kept]
            for children in (tree.children_left, tree.children_right)
        )
        return TreeEnsemble.from_nodes(
            self.data.loss.output_count,
            children=(left, right),
            feature=tree.feature[kept],
            threshold=tree.threshold[kept],
            missing_left=tree.missing_go_to_left[kept],
            value=values[kept],
            row_counts=tree.n_node_samples[kept],
        )


def _select_levels(values: Array) -> Array:
    """Return the sorted values that a column is rounded to: its quantiles and its extremes."""
    present = values[~np.isnan(values)]
    if not len(present):
        return np.zeros(1)
    return np.union1d(compute_quantile_edges(present, _BIN_COUNT, method="lower"), [present.min(), present.max()])
