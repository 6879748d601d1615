"""The interface of a loss function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.link import Link, add_offset

type NativeObjectives = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class BaseLoss(ABC):
    """A loss as a function of raw predictions, which have the shape (rows, outputs).

    The fields of a subclass are its parameters. A subclass that sets `name` is selected by the metric of that name,
    and defines the metric unless `outfold.metrics` has one.
    """

    name: ClassVar[str]
    link: ClassVar[Link] = Link.IDENTITY
    min_target: ClassVar[float] = -inf
    is_classification: ClassVar[bool] = False
    deviance_factor: ClassVar[int] = 1  # the loss over the function that `compute_gradient_hessian` differentiates

    @property
    def output_count(self) -> int:
        """The number of raw predictions per row."""
        return 1

    @property
    def native_objectives(self) -> NativeObjectives:
        """By boosting library, the parameters of its built-in form of this loss.

        `lightgbm_monotone` replaces `lightgbm` under monotone constraints. Without an entry, LightGBM and XGBoost call
        `compute_gradient_hessian`.
        """
        return {}

    @abstractmethod
    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        """Return the loss of each row, which is 0 for a perfect prediction."""

    @abstractmethod
    def compute_gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        """Return the gradient and a positive diagonal Hessian with respect to `raw`, in the shape of `raw`."""

    @abstractmethod
    def fit_intercept_only(self, dataset: Dataset) -> Array:
        """Return the best constant to add to `compute_offset(dataset)`, with one value per output."""

    def transform_target(self, dataset: Dataset) -> Array:
        """Return the `y` of `dataset` that the other methods take."""
        return dataset.target

    def compute_offset(self, dataset: Dataset) -> Array:
        """Return the part of each row's raw prediction that is known rather than fitted, as a column."""
        log_exposure = np.zeros(dataset.row_count) if dataset.exposure is None else np.log(dataset.exposure)
        return add_offset(log_exposure[:, None], dataset.offset)

    def compute_weights(self, dataset: Dataset) -> Array:
        """Return each row's weight in the loss."""
        return dataset.weights if dataset.exposure is None else dataset.weights * self.weigh_exposure(dataset.exposure)

    def weigh_exposure(self, exposure: Array) -> Array | float:
        """Return the factor that turns the loss of a total into the exposure-weighted loss of its rate."""
        return 1.0

    def estimate_target_scale(self, residuals: Array) -> float:
        """Return the scale of `residuals`, in which learners fit an additive target so that penalties are unitless."""
        largest = np.abs(residuals).max() or 1.0  # squares of huge values would overflow
        return float(np.std(residuals / largest) * largest) or 1.0

    def estimate_outlier_loss(self, losses: Array, weights: Array) -> float:
        """Return the part of the weighted sum of `losses` that a fit under this loss will not try to reduce."""
        return 0.0

    def refine_intercept(self, y: Array, raw: Array, weights: Array) -> float:
        """Return the shift of `raw` that Newton's method misses. It is 0 unless the loss is not smooth."""
        return 0.0

    def estimate_dispersion(self, gradient: Array, hessian: Array, weights: Array) -> float:
        """Return the gradient's variance over the Hessian: the residual variance, for squared error."""
        if self.is_classification:
            return 1.0
        return max(float(weights @ gradient[:, 0] ** 2 / (weights @ hessian[:, 0])), 1e-300)

    def build_hessian_product(self, raw: Array, hessian: Array) -> Callable[[Array], Array]:
        """Return a function that multiplies a change of `raw` by each row's full Hessian."""
        return lambda direction: hessian * direction
