"""Ensemble weights, which also calibrate the sum of the members."""

from dataclasses import dataclass

import numpy as np

from outfold.data.table import Array
from outfold.losses.base import BaseLoss

# The prior, in units of log-likelihood: weights are equal and add up to 1, and the intercept is 0.
_EQUAL_WEIGHTS_PRECISION, _WEIGHT_SUM_PRECISION, _INTERCEPT_PRECISION = 25.0, 25.0, 25.0


@dataclass(frozen=True, eq=False)
class WeightedEnsemble:
    """A weighted sum of raw predictions."""

    weights: Array  # never negative, which preserves monotonicity
    intercept: float = 0.0

    def combine_predictions(self, predictions: Array) -> Array:
        """Return the weighted sum of the members' `predictions`, which have the shape (members, rows, outputs)."""
        return np.tensordot(self.weights, predictions, 1) + self.intercept


def fit_ensemble_weights(
    loss: BaseLoss, y: Array, weight: Array, init_score: Array, predictions: Array
) -> WeightedEnsemble:
    """Fit non-negative weights of the members' validation `predictions` by Newton's method, with a Gaussian prior."""
    member_count = len(predictions)
    if not len(y):
        return WeightedEnsemble(np.full(member_count, 1 / member_count))
    directions = np.concatenate([predictions, np.ones((1, *predictions.shape[1:]))])
    prior = np.append(np.full(member_count, 1 / member_count), 0)
    coefficients = prior.copy()
    for _ in range(6):
        raw = init_score + np.tensordot(coefficients, directions, 1)
        gradient, row_hessian = loss.compute_gradient_hessian(y, raw)
        multiply_hessian = loss.build_hessian_product(raw, row_hessian)
        weighted = (directions * weight[:, None]).reshape(member_count + 1, -1)
        dispersion = loss.estimate_dispersion(gradient, row_hessian, weight)
        hessian = np.stack([weighted @ multiply_hessian(direction).ravel() for direction in directions]) / dispersion
        precision = _build_prior_precision(member_count, 1.0 if loss.output_count > 1 else hessian[-1, -1] / len(y))
        total_gradient = weighted @ gradient.ravel() / dispersion + precision @ (coefficients - prior)
        step = _solve_bounded_newton_step(hessian + precision, total_gradient, np.append(-coefficients[:-1], -np.inf))
        coefficients += step / max(1, np.abs(step[:-1]).max())
        if np.abs(step[:-1]).max() < 0.01:
            break
    shift = loss.refine_intercept(y, init_score + np.tensordot(coefficients, directions, 1), weight)
    return WeightedEnsemble(np.maximum(coefficients[:-1], 0), float(coefficients[-1]) + shift)


def _build_prior_precision(member_count: int, intercept_scale: float) -> Array:
    precision = np.zeros((member_count + 1, member_count + 1))
    precision[:-1, :-1] = _EQUAL_WEIGHTS_PRECISION * (np.eye(member_count) - 1 / member_count) + _WEIGHT_SUM_PRECISION
    precision[-1, -1] = _INTERCEPT_PRECISION * intercept_scale
    return precision


def _solve_bounded_newton_step(hessian: Array, total_gradient: Array, lower_bounds: Array) -> Array:
    """Minimize a quadratic, fixing each coordinate that would cross its entry of `lower_bounds`."""
    step, is_free = np.zeros(len(total_gradient)), np.ones(len(total_gradient), bool)
    while True:
        fixed_part = hessian[np.ix_(is_free, ~is_free)] @ step[~is_free]
        step[is_free] = np.linalg.solve(hessian[np.ix_(is_free, is_free)], -total_gradient[is_free] - fixed_part)
        index = np.argmin(step - lower_bounds)
        if step[index] >= lower_bounds[index]:
            return step
        step[index], is_free[index] = lower_bounds[index], False
