"""Log loss for two or more classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.base import BaseLoss, NativeObjectives
from outfold.losses.link import Link

_MAX_LEAF_STEP = 4  # the raw prediction of a rare class would otherwise diverge


@dataclass(frozen=True)
class BinaryLogLoss(BaseLoss):
    """Log loss of the log-odds of the positive class."""

    link = Link.LOGIT
    is_classification = True

    @property
    def native_objectives(self) -> NativeObjectives:
        return {
            "lightgbm": {"objective": "binary", "max_delta_step": _MAX_LEAF_STEP},
            "xgboost": {"objective": "binary:logistic"},
            "catboost": {"loss_function": "Logloss"},
        }

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        log_odds = raw[:, 0]
        return np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - y * log_odds

    def compute_gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        probability = 0.5 + 0.5 * np.tanh(raw / 2)
        return probability - y[:, None], probability * (1 - probability)

    def fit_intercept_only(self, dataset: Dataset) -> Array:
        log_odds = np.diff(_compute_log_priors(dataset))
        if dataset.offset is None:
            return log_odds
        from scipy.optimize import brentq  # slow to import, and scoring does not need it

        offset, prior = self.compute_offset(dataset), self.link.inverse_transform(log_odds[None])[0, 1]

        def compute_excess_probability(intercept: float) -> float:
            return np.average(self.link.inverse_transform(offset + intercept)[:, 1], weights=dataset.weights) - prior

        low, high = log_odds[0] - offset.max() - 1, log_odds[0] - offset.min() + 1
        return np.array([brentq(compute_excess_probability, low, high)])


@dataclass(frozen=True)
class MulticlassLogLoss(BaseLoss):
    """Log loss of a softmax over `class_count` outputs."""

    class_count: int

    link = Link.SOFTMAX
    is_classification = True

    @property
    def output_count(self) -> int:
        return self.class_count

    @property
    def native_objectives(self) -> NativeObjectives:
        shared = {"num_class": self.class_count, "max_delta_step": _MAX_LEAF_STEP}
        return {
            "lightgbm": {"objective": "multiclass", **shared},
            "xgboost": {"objective": "multi:softprob", **shared},
            "catboost": {"loss_function": "MultiClass", "classes_count": self.class_count},
        }

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        shifted = raw - raw.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y.astype(np.intp)]

    def compute_gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        probabilities = self.link.inverse_transform(raw)
        return probabilities - (y[:, None] == np.arange(self.class_count)), probabilities * (1 - probabilities)

    def fit_intercept_only(self, dataset: Dataset) -> Array:
        return _compute_log_priors(dataset)

    def build_hessian_product(self, raw: Array, hessian: Array) -> Callable[[Array], Array]:
        probabilities = self.link.inverse_transform(raw)
        return lambda direction: probabilities * (direction - np.einsum("ij,ij->i", probabilities, direction)[:, None])


def _compute_log_priors(dataset: Dataset) -> Array:
    """Return the log of each class's prior. An absent class counts as half a row, so that its loss is finite."""
    return np.log(np.maximum(dataset.compute_class_priors(), 0.5 / dataset.row_count))
