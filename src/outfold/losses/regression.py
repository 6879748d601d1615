"""Losses for numeric targets."""

from dataclasses import dataclass, field

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.base import BaseLoss, NativeObjectives
from outfold.losses.link import Link


@dataclass(frozen=True)
class SquaredError(BaseLoss):
    """Squared error, which estimates the mean."""

    name = "rmse"
    deviance_factor = 2

    @property
    def native_objectives(self) -> NativeObjectives:
        return {
            "lightgbm": {"objective": "l2"},
            "xgboost": {"objective": "reg:squarederror"},
            "catboost": {"loss_function": "RMSE"},
        }

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        return (raw[:, 0] - y) ** 2

    def compute_gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        return raw - y[:, None], np.ones_like(raw)

    def fit_intercept_only(self, dataset: Dataset) -> Array:
        residuals = self.transform_target(dataset) - self.compute_offset(dataset)[:, 0]
        return np.array([np.average(residuals, weights=dataset.weights)])


@dataclass(frozen=True)
class SquaredLogError(SquaredError):
    """Squared error of log(1 + y)."""

    name = "rmsle"
    link = Link.LOG1P

    def transform_target(self, dataset: Dataset) -> Array:
        return np.log1p(dataset.target)


@dataclass(frozen=True)
class QuantileLoss(BaseLoss):
    """Pinball loss, which estimates the given `quantile`."""

    quantile: float

    name = "quantile"

    @property
    def native_objectives(self) -> NativeObjectives:
        return {
            "lightgbm": {"objective": "quantile", "alpha": self.quantile},
            "lightgbm_monotone": {},
            "xgboost": {"objective": "reg:quantileerror", "quantile_alpha": self.quantile},
            "catboost": {"loss_function": f"Quantile:alpha={self.quantile}"},
        }

    def _get_slopes(self, errors: Array) -> Array | float:
        """Return the loss per unit of each of `errors`, which are predictions less targets."""
        return np.where(errors > 0, 1 - self.quantile, self.quantile)

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        errors = raw[:, 0] - y
        return np.abs(errors) * self._get_slopes(errors)

    def compute_gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        """Return the derivatives of the iteratively reweighted least squares approximation."""
        errors = raw - y[:, None]
        distances = np.abs(errors)
        hessian = self._get_slopes(errors) / (distances + (0.05 * _compute_winsorized_mean(distances) + 1e-12))
        return errors * hessian, hessian

    def fit_intercept_only(self, dataset: Dataset) -> Array:
        return np.array([self.refine_intercept(dataset.target, self.compute_offset(dataset), dataset.weights)])

    def refine_intercept(self, y: Array, raw: Array, weights: Array) -> float:
        return float(np.quantile(y - raw[:, 0], self.quantile, weights=weights, method="inverted_cdf"))

    def estimate_target_scale(self, residuals: Array) -> float:
        return 1.25 * _compute_winsorized_mean(np.abs(residuals)) or 1.0  # the standard deviation, if normal

    def estimate_outlier_loss(self, losses: Array, weights: Array) -> float:
        return max(float(weights @ losses - _compute_winsorized_mean(losses) * weights.sum()), 0)


@dataclass(frozen=True)
class AbsoluteError(QuantileLoss):
    """Absolute error, which estimates the median."""

    quantile: float = field(default=0.5, init=False)

    name = "mae"

    @property
    def native_objectives(self) -> NativeObjectives:
        return {
            "lightgbm": {"objective": "l1"},
            "lightgbm_monotone": {"objective": "huber", "alpha": 0.2},
            "xgboost": {"objective": "reg:pseudohubererror", "huber_slope": 0.3},
            "catboost": {"loss_function": "Huber:delta=0.3"},
        }

    def _get_slopes(self, errors: Array) -> float:
        return 1.0


@dataclass(frozen=True)
class TweedieDeviance(BaseLoss):
    """Deviance of a distribution whose variance is proportional to mean ** `tweedie_power`, with a log link."""

    tweedie_power: float = 1.5

    name = "tweedie"
    link = Link.LOG
    min_target = 0.0
    deviance_factor = 2

    @property
    def native_objectives(self) -> NativeObjectives:
        shared = {"tweedie_variance_power": self.tweedie_power}
        return {
            "lightgbm": {"objective": "tweedie", "max_delta_step": 4, **shared},
            "xgboost": {"objective": "reg:tweedie", **shared},
            "catboost": {"loss_function": f"Tweedie:variance_power={self.tweedie_power}"},
        }

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        mean, low, high = self.link.inverse_transform(raw), 1 - self.tweedie_power, 2 - self.tweedie_power
        return 2 * (y**high / (low * high) - y * mean**low / low + mean**high / high)

    def compute_gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        mean = self.link.inverse_transform(raw)[:, None]
        return (mean - y[:, None]) * mean ** (1 - self.tweedie_power), mean ** (2 - self.tweedie_power)

    def fit_intercept_only(self, dataset: Dataset) -> Array:
        exposure = np.exp(self.compute_offset(dataset)[:, 0])
        return np.log([max(dataset.weights @ dataset.target, 1e-9) / (dataset.weights @ exposure)])

    def weigh_exposure(self, exposure: Array) -> Array:
        return exposure ** (self.tweedie_power - 1)


@dataclass(frozen=True)
class PoissonDeviance(TweedieDeviance):
    """Poisson deviance, for counts."""

    tweedie_power: float = field(default=1.0, init=False)

    name = "poisson"

    @property
    def native_objectives(self) -> NativeObjectives:
        return {
            "lightgbm": {"objective": "poisson", "max_delta_step": 4},
            "xgboost": {"objective": "count:poisson"},
            "catboost": {"loss_function": "Poisson"},
        }

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        mean = self.link.inverse_transform(raw)
        return 2 * (y * np.log(np.where(y > 0, y / mean, 1)) - y + mean)


@dataclass(frozen=True)
class GammaDeviance(TweedieDeviance):
    """Gamma deviance, for positive amounts."""

    tweedie_power: float = field(default=2.0, init=False)

    name = "gamma"
    min_target = 5e-324  # the smallest positive float

    @property
    def native_objectives(self) -> NativeObjectives:
        return {
            "lightgbm": {"objective": "gamma", "max_delta_step": 4},
            "xgboost": {"objective": "reg:gamma"},
            "catboost": {"loss_function": "Tweedie:variance_power=1.99"},
        }

    def compute_pointwise_loss(self, y: Array, raw: Array) -> Array:
        mean = self.link.inverse_transform(raw)
        return 2 * (np.log(mean / y) + y / mean - 1)


def _compute_winsorized_mean(values: Array) -> float:
    """Return the mean of the non-negative `values`, each capped at 20 times the median positive value."""
    positive = values[values > 0]
    return float(np.minimum(values, 20 * np.median(positive)).mean()) if len(positive) else 0.0
