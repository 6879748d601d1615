"""scikit-learn estimators for selection: the built-in forest and linear model, and the user's own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.exceptions import OptionError
from outfold.feature_selection.base import (
    ArraysByColumn,
    DesignMatrix,
    SelectionLearner,
    SelectionModel,
    TreeCounts,
    iter_path_contributions,
)
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link
from outfold.losses.regression import TweedieDeviance

_FOREST_CLASSES = (RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor)
_TREE_MODULE_PREFIXES = (
    "lightgbm", "xgboost", "sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb", "sklearn.ensemble._hist",
)  # fmt: skip
_OPENMP_CONTROLLER = ThreadpoolController().select(user_api="openmp")  # its limit applies only to the calling thread


def build_default_estimator(kind: str, loss: BaseLoss, column_count: int) -> Any:
    """Return the estimator of `kind`, which is "forest" or "linear"."""
    if kind == "forest" and loss.is_classification:
        return RandomForestClassifier(60, min_samples_leaf=3)
    if kind == "forest":
        return RandomForestRegressor(60, min_samples_leaf=2, max_features=1.0 if column_count <= 32 else 0.33)
    if isinstance(loss, TweedieDeviance):
        return make_pipeline(StandardScaler(), TweedieRegressor(power=loss.tweedie_power, alpha=1e-4, max_iter=300))
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=300) if loss.is_classification else Ridge())


def _get_final_estimator(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


class SklearnSelectionLearner(SelectionLearner):
    """Single-threaded clones of `estimator`, which use `seed` unless it has its own `random_state`."""

    def __init__(self, estimator: Any, loss: BaseLoss, seed: int, name: str | None = None) -> None:
        self._estimator, self._loss = clone(estimator), loss
        final = _get_final_estimator(self._estimator)
        self.name, module, parameters = name or type(final).__name__, type(final).__module__, final.get_params(False)
        if is_regressor(final) if loss.is_classification else is_classifier(final):
            task = "classification" if loss.is_classification else "regression"
            raise OptionError(f"{self.name} does not support {task}. Pass another estimator, or set `task=`.")
        if "n_jobs" in parameters and not isinstance(final, LogisticRegression):  # whose n_jobs is deprecated
            final.set_params(n_jobs=1)
        if parameters.get("random_state", 0) is None:
            final.set_params(random_state=seed)

        is_tree = module.startswith(_TREE_MODULE_PREFIXES)
        self.model_family = "trees" if is_tree else "linear" if module.startswith("sklearn.linear_model") else "other"
        self.supports_missing = get_tags(self._estimator).input_tags.allow_nan
        self.supports_weights = has_fit_parameter(final, "sample_weight")
        self._size_parameter = next((key for key in ("n_estimators", "max_iter") if parameters.get(key)), "")
        self.tree_counts = TreeCounts.from_full_count(parameters.get(self._size_parameter, 1) if is_tree else 1)

    def fit(self, training: DesignMatrix, validation: DesignMatrix | None, tree_count: int) -> SelectionModel:
        estimator, dataset = clone(self._estimator), training.dataset
        final = _get_final_estimator(estimator)
        if tree_count < self.tree_counts.full:
            final.set_params(**{self._size_parameter: tree_count})
            if rate := getattr(final, "learning_rate", None):
                final.set_params(learning_rate=self.tree_counts.scale_learning_rate(rate, tree_count))
        y, weight, classes = self._loss.transform_target(dataset), dataset.weight, np.empty(0, np.intp)
        if self._loss.is_classification:
            classes, y = np.unique(y.astype(np.intp), return_inverse=True)
        if dataset.exposure is not None:  # estimators take no offset, so fit the rate
            y, weight = y / dataset.exposure, dataset.weights * dataset.exposure
        keyword = "sample_weight" if final is estimator else f"{estimator.steps[-1][0]}__sample_weight"
        with _OPENMP_CONTROLLER.limit(limits=1):
            estimator.fit(training.x, y, **({} if weight is None else {keyword: weight / weight.mean()}))
        return _SklearnSelectionModel(estimator, self._loss, classes)


@dataclass(frozen=True, eq=False)
class _SklearnSelectionModel(SelectionModel):
    estimator: Any
    loss: BaseLoss
    classes: Array  # those in the training rows; empty in regression

    def predict(self, matrix: DesignMatrix) -> Array:
        with _OPENMP_CONTROLLER.limit(limits=1):
            return self._convert_outputs(self._call_estimator(matrix.x), matrix.dataset)

    def get_feature_importances(self) -> Array | None:
        final = _get_final_estimator(self.estimator)
        if final is not self.estimator and final.n_features_in_ != getattr(self.estimator, "n_features_in_", None):
            return None
        if hasattr(final, "coef_"):
            return np.abs(np.atleast_2d(final.coef_)).sum(axis=0)
        return getattr(final, "feature_importances_", None)

    def predict_ablations(self, matrix: DesignMatrix) -> ArraysByColumn | None:
        if not isinstance(self.estimator, _FOREST_CLASSES):
            return None
        outputs = self._call_estimator(matrix.x)
        return (
            (column, self._convert_outputs(outputs - contributions, matrix.dataset))
            for column, contributions in self._iter_forest_contributions(matrix)
        )

    def _call_estimator(self, x: Array) -> Array:
        if not self.loss.is_classification:
            return np.reshape(self.estimator.predict(x), (-1, 1))
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(x)
        if hasattr(self.estimator, "decision_function"):
            margins = self.estimator.decision_function(x)
            return (Link.LOGIT if margins.ndim == 1 else Link.SOFTMAX).inverse_transform(margins.reshape(len(x), -1))
        return np.eye(len(self.classes))[self.estimator.predict(x)]

    def _convert_outputs(self, outputs: Array, dataset: Dataset) -> Array:
        """Return the estimator's `outputs` as predictions: totals instead of rates, and over all classes."""
        if not self.loss.is_classification:
            return outputs.astype(float) * (1 if dataset.exposure is None else dataset.exposure[:, None])
        # A forest can predict a probability of 0, and one such row would dominate the log loss.
        smoothing = 0.01 if isinstance(self.estimator, _FOREST_CLASSES) else 1e-6
        probabilities = np.full((len(outputs), dataset.class_count), smoothing / dataset.class_count)
        probabilities[:, self.classes] += (1 - smoothing) * np.maximum(outputs, 0)
        return probabilities[:, -self.loss.output_count :]

    def _iter_forest_contributions(self, matrix: DesignMatrix) -> ArraysByColumn:
        trees = [member.tree_ for member in self.estimator.estimators_]
        offsets = np.cumsum([0, *(tree.node_count for tree in trees)])
        parents = np.full(offsets[-1], -1)
        for tree, offset in zip(trees, offsets, strict=False):
            nodes = np.flatnonzero(tree.children_left >= 0)
            parents[offset + tree.children_left[nodes]] = parents[offset + tree.children_right[nodes]] = offset + nodes
        return iter_path_contributions(
            leaves=np.column_stack([tree.apply(matrix.x) for tree in trees]) + offsets[:-1],
            parents=parents,
            split_columns=matrix.source_indices[np.concatenate([tree.feature for tree in trees]).clip(0)],
            expectations=np.concatenate([tree.value[:, 0] for tree in trees]) / len(trees),
        )
