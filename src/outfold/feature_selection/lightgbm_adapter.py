"""LightGBM for selection: a small default booster, or one with the parameters of the user's estimator.

It calls the backend instead of `LightGBMLearner`, whose trees have no categorical splits.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from outfold.data.table import Array
from outfold.feature_selection.base import (
    ArraysByColumn,
    DesignMatrix,
    SelectionLearner,
    SelectionModel,
    TreeCounts,
    apply_inverse_link,
    iter_path_contributions,
)
from outfold.learners import lightgbm_backend as backend
from outfold.learners.training_data import TrainingData
from outfold.losses.base import BaseLoss
from outfold.losses.regression import SquaredError
from outfold.model.lightgbm_text import parse_trees
from outfold.model_selection.early_stopping import EarlyStopping, LearningCurve
from outfold.parallel.time_budget import TimeBudget

_ROUNDS_PER_STAGE = 4
_EARLY_STOPPING_ROUNDS = 8
_DEFAULT_TREE_COUNTS = TreeCounts(racing=12, scoring=32, full=32)
_SCREENING_PARAMETERS = {"colsample_bytree": 0.5, "learning_rate": 0.15, "max_bin": 31}
_COPIED_PARAMETERS = (
    "learning_rate", "num_leaves", "max_depth", "min_child_samples", "min_child_weight", "min_split_gain",
    "subsample", "subsample_freq", "colsample_bytree", "reg_alpha", "reg_lambda", "max_bin",
)  # fmt: skip
_IGNORED_PARAMETERS = (
    "n_estimators", "importance_type", "subsample_for_bin", "random_state", "seed", "n_jobs", "num_threads",
    "verbose", "verbosity", "deterministic", "force_row_wise", "force_col_wise",
)  # fmt: skip


@dataclass
class LightGBMSelectionLearner(SelectionLearner):
    """A booster of `loss`. With `user_parameters`, it does not stop early."""

    loss: BaseLoss
    name: str = "lightgbm"
    tree_counts: TreeCounts = _DEFAULT_TREE_COUNTS
    user_parameters: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_estimator(cls, estimator: Any, loss: BaseLoss) -> Self | None:
        """Return the equivalent of a LightGBM `estimator`, whose wrapper costs as much as a small fit, or None."""
        name = "LGBMClassifier" if loss.is_classification else "LGBMRegressor"
        if type(estimator).__name__ != name or not (loss.is_classification or isinstance(loss, SquaredError)):
            return None
        parameters = {key: value for key, value in estimator.get_params().items() if value is not None}
        if parameters.pop("boosting_type") != "gbdt" or parameters.keys() - {*_COPIED_PARAMETERS, *_IGNORED_PARAMETERS}:
            return None
        copied = {key: parameters[key] for key in _COPIED_PARAMETERS if key in parameters}
        return cls(loss, name, TreeCounts.from_full_count(parameters["n_estimators"]), copied)

    def fit(self, training: DesignMatrix, validation: DesignMatrix | None, tree_count: int) -> SelectionModel:
        dataset = training.dataset
        data = TrainingData(self.loss, dataset, {}, dataset.table)
        parameters = backend.build_base_parameters(self.loss, dataset.seed)
        parameters |= self._build_parameters(dataset.row_count, tree_count, is_screening=validation is None)
        categorical_indices = np.flatnonzero(training.categorical_mask).tolist()
        binned = backend.bin_matrix(training.x, data.target_arrays, parameters, categorical_indices)
        booster = backend.LightGBMBooster(self.loss, parameters, binned)
        model = _LightGBMSelectionModel(self.loss, booster, self.loss.fit_intercept_only(dataset), data.target_scale)
        if validation is None or self.user_parameters:
            model.round_count = booster.train_rounds(tree_count, TimeBudget())
        else:
            model.train_with_early_stopping(validation, tree_count)
        return model

    def _build_parameters(self, row_count: int, tree_count: int, is_screening: bool) -> dict[str, Any]:
        leaf_size = int(np.clip(row_count // 40, 2, 20))
        parameters = {
            "learning_rate": 0.22,
            "num_leaves": 31,
            "min_child_samples": leaf_size,
            "min_data_per_group": 2 * leaf_size,
            "cat_smooth": leaf_size / 2,
            "reg_lambda": leaf_size / 10,
            "max_bin": 63,
            "min_data_in_bin": 1,
            "bin_construct_sample_cnt": 10_000,
            "enable_bundle": False,
            "is_enable_sparse": False,
        } | self.user_parameters
        max_leaves = int(np.clip(row_count // 80, 4, 15)) if is_screening else max(4, row_count // 128)
        parameters["num_leaves"] = min(parameters["num_leaves"], max_leaves)
        parameters["learning_rate"] = self.tree_counts.scale_learning_rate(parameters["learning_rate"], tree_count)
        return parameters | (_SCREENING_PARAMETERS if is_screening else {})


class _FixedWindowEarlyStopping(EarlyStopping):
    def should_stop(self, curve: LearningCurve, best_size: int, best_rival_loss: float) -> bool:
        return curve.stage_sizes[-1] >= best_size + _EARLY_STOPPING_ROUNDS


class _StagedBooster:
    """The booster of `model` as a `StagedModel` that accumulates its predictions for `x`."""

    def __init__(self, model: _LightGBMSelectionModel, x: Array, tree_count: int) -> None:
        self.stage_sizes: Sequence[int] = range(_ROUNDS_PER_STAGE, tree_count + _ROUNDS_PER_STAGE, _ROUNDS_PER_STAGE)
        self.round_counts = [0]  # before each stage, and after the last; LightGBM skips a round that has no split
        self._model, self._x, self._raw = model, x, np.zeros((len(x), model.loss.output_count))

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        self.round_counts.append(self._model.booster.train_rounds(_ROUNDS_PER_STAGE, budget))

    def predict_validation(self, stage: int) -> Array:
        self._raw = self._raw + self._model.predict_rounds(self._x, *self.round_counts[-2:])
        return self._raw


@dataclass(eq=False)
class _LightGBMSelectionModel(SelectionModel):
    loss: BaseLoss
    booster: backend.LightGBMBooster
    baseline: Array
    target_scale: float
    round_count: int = 0
    _tree_sums: WeakKeyDictionary[DesignMatrix, Array | float] = field(default_factory=WeakKeyDictionary)

    def train_with_early_stopping(self, validation: DesignMatrix, tree_count: int) -> None:
        staged, dataset = _StagedBooster(self, validation.x, tree_count), validation.dataset
        early_stopping = _FixedWindowEarlyStopping(self.loss, self.baseline, dataset, dataset.take(np.arange(0)))
        curve = early_stopping.fit_model(staged, TimeBudget())
        stage = int(np.argmin(curve.validation_losses))
        self.round_count, self._tree_sums[validation] = staged.round_counts[stage + 1], curve.get_raw_predictions(stage)

    def predict_rounds(self, x: Array, start: int, stop: int) -> Array | float:
        return self.booster.predict_rounds(x, start, stop) * self.target_scale if stop > start else 0.0

    def predict(self, matrix: DesignMatrix) -> Array:
        return apply_inverse_link(self.loss, self._predict_raw(matrix))

    def get_feature_importances(self) -> Array:
        return self.booster.get_split_gains(self.round_count)

    def predict_ablations(self, matrix: DesignMatrix) -> ArraysByColumn:
        raw = self._predict_raw(matrix)
        for column, contributions in self._iter_contributions(matrix):
            yield column, apply_inverse_link(self.loss, raw - contributions * self.target_scale)

    def _predict_raw(self, matrix: DesignMatrix) -> Array:
        if matrix not in self._tree_sums:
            self._tree_sums[matrix] = self.predict_rounds(matrix.x, 0, self.round_count)
        return self.baseline + self.loss.compute_offset(matrix.dataset) + self._tree_sums[matrix]

    def _iter_contributions(self, matrix: DesignMatrix) -> ArraysByColumn:
        """Yield the path contributions. LightGBM finds the leaves, because only it knows the categorical splits."""
        trees = parse_trees(_mark_splits_numeric(self.booster.to_text(0, self.round_count)))
        if not len(trees.feature):
            return
        # Expectations are ordered as the nodes and then the leaves in reverse, so that any child is an index.
        expectations, tree_indices = trees.compute_node_expectations(), np.arange(len(trees.roots))
        parents = np.full(len(expectations), -1)
        parents[trees.left] = parents[trees.right] = np.arange(len(trees.feature))
        leaf_counts = trees.node_counts + 1
        leaves = self.booster.predict_leaves(matrix.x, self.round_count) + leaf_counts.cumsum() - leaf_counts
        node_trees = np.append(tree_indices.repeat(trees.node_counts), tree_indices.repeat(leaf_counts)[::-1])
        values = expectations[:, None] * np.eye(trees.output_count)[node_trees % trees.output_count]
        split_columns = matrix.source_indices[trees.feature]
        yield from iter_path_contributions(len(parents) - 1 - leaves, parents, split_columns, values)


def _mark_splits_numeric(text: str) -> str:
    """Return the model `text` with numeric splits only, which `TreeEnsemble` requires. The structure is unchanged."""
    return re.sub(r"\ndecision_type=.+", lambda match: "\ndecision_type=0" + " 0" * match[0].count(" "), text)
