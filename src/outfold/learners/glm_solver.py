"""Maximum-likelihood coefficients and standard errors of a GLM whose terms are all categorical.

SciPy's L-BFGS does the minimization. scikit-learn's GLMs take no offset, and give no standard errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, optimize

from outfold.data.table import Array
from outfold.losses.regression import PoissonDeviance
from outfold.preprocessing.band_selection import BinningProblem

_ALIAS_TOLERANCE = 1e-9  # of a column's variance, for the part that the earlier columns do not explain
_GRADIENT_TOLERANCE = 1e-7  # in standard errors


@dataclass(frozen=True, eq=False)
class GLMFit:
    """The estimates of each term's cells. A cell that is not estimated has a coefficient of 0 and an error of NaN."""

    coefficients: list[Array]
    standard_errors: list[Array]
    raw: Array  # the training rows' predictions, with their offsets


class _OneHotDesign:
    """The design matrix with a column for each cell of each term, held as each row's cell in each term."""

    def __init__(self, cells: Sequence[Array], sizes: Sequence[int]) -> None:
        self._cells, self._sizes, self._starts = cells, sizes, np.cumsum([0, *sizes])

    def split_terms(self, vector: Array) -> list[Array]:
        return np.split(vector, self._starts[1:-1])

    def multiply(self, coefficients: Array) -> Array:
        result = np.zeros(len(self._cells[0]))
        for values, cells in zip(self.split_terms(coefficients), self._cells, strict=True):
            result += values.take(cells)
        return result[:, None]

    def multiply_transpose(self, row_values: Array) -> Array:
        pairs = zip(self._cells, self._sizes, strict=True)
        return np.concatenate([np.bincount(cells, row_values, size) for cells, size in pairs])

    def compute_gram_matrix(self, row_weights: Array) -> Array:
        gram = np.zeros((self._starts[-1],) * 2)
        for first, second in combinations_with_replacement(range(len(self._cells)), 2):
            shape = (self._sizes[first], self._sizes[second])
            block = np.bincount(self._cells[first] * shape[1] + self._cells[second], row_weights, shape[0] * shape[1])
            rows, columns = (slice(*self._starts[index : index + 2]) for index in (first, second))
            gram[rows, columns], gram[columns, rows] = block.reshape(shape), block.reshape(shape).T
        return gram


def fit_glm(problem: BinningProblem, cells: Sequence[Array], free_masks: Sequence[Array], start_raw: Array) -> GLMFit:
    """Fit a GLM by maximum likelihood.

    Parameters
    ----------
    problem : BinningProblem
        The target, the weights, the offset and the loss.
    cells : sequence of ndarray of shape (rows,)
        Each row's cell in each term. The intercept is a term with one cell.
    free_masks : sequence of ndarray of bool
        The cells of each term that have a coefficient. Of those, the empty and the aliased ones are left out.
    start_raw : ndarray of shape (rows, 1)
        Predictions near the solution.
    """
    loss, y, weights = problem.loss, problem.smooth_pure_levels(cells), problem.weights
    offset = loss.compute_offset(problem.dataset)
    design, is_free = _OneHotDesign(cells, [len(mask) for mask in free_masks]), np.concatenate(free_masks)
    row_weights = weights * loss.compute_gradient_hessian(y, start_raw)[1][:, 0]
    precision = problem.compute_derivatives(start_raw)[1].sum() / row_weights.sum()
    free, cholesky = _factorize_independent_columns(design.compute_gram_matrix(row_weights * precision), is_free)
    projection = design.multiply_transpose(row_weights * precision * (start_raw - offset)[:, 0])
    start, start_losses = (
        linalg.cho_solve((cholesky, True), projection[free]),
        loss.compute_pointwise_loss(y, start_raw),
    )

    def to_coefficients(whitened: Array) -> Array:
        """Map from the coordinates in which the Hessian is about the identity, so that few iterations are needed."""
        coefficients = np.zeros(len(is_free))
        coefficients[free] = start + linalg.solve_triangular(cholesky, whitened, lower=True, trans="T")
        return coefficients

    def compute_objective(whitened: Array) -> tuple[float, Array]:
        raw = offset + design.multiply(to_coefficients(whitened))
        value = weights @ (loss.compute_pointwise_loss(y, raw) - start_losses) / loss.deviance_factor
        gradient = design.multiply_transpose(weights * loss.compute_gradient_hessian(y, raw)[0][:, 0])[free]
        return precision * value, precision * linalg.solve_triangular(cholesky, gradient, lower=True)

    options = {"ftol": 0, "gtol": _GRADIENT_TOLERANCE, "maxiter": 200, "maxls": 8, "maxcor": 30}
    solution = optimize.minimize(compute_objective, np.zeros(len(free)), jac=True, method="L-BFGS-B", options=options)
    coefficients, errors = to_coefficients(solution.x), np.full(len(is_free), np.nan)
    raw = offset + design.multiply(coefficients)
    errors[free] = _compute_standard_errors(problem, design, free, raw)
    return GLMFit(design.split_terms(coefficients), design.split_terms(errors), raw)


def _factorize_independent_columns(gram: Array, is_candidate: Array) -> tuple[Array, Array]:
    """Return the candidate columns that no earlier ones determine, and the lower Cholesky factor of their `gram`."""
    factor, kept = np.zeros_like(gram), list[int]()
    for index in np.flatnonzero(is_candidate).tolist():
        residual = gram[:, index] - factor[:, : len(kept)] @ factor[index, : len(kept)]
        if residual[index] > _ALIAS_TOLERANCE * gram[index, index] > 0:
            factor[:, len(kept)] = residual / np.sqrt(residual[index])
            kept.append(index)
    return np.array(kept), np.tril(factor[kept, : len(kept)])


def _compute_standard_errors(problem: BinningProblem, design: _OneHotDesign, free: Array, raw: Array) -> Array:
    """Return the errors from the expected information, with Pearson's dispersion unless the family fixes it at 1."""
    gradient, hessian = (values[:, 0] for values in problem.loss.compute_gradient_hessian(problem.y, raw))
    information, dispersion = design.compute_gram_matrix(problem.weights * hessian)[np.ix_(free, free)], 1.0
    if not (problem.loss.is_classification or isinstance(problem.loss, PoissonDeviance)):
        degrees_of_freedom = max(np.count_nonzero(problem.weights) - len(free), 1)
        dispersion = problem.weights @ (gradient**2 / hessian) / degrees_of_freedom
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    return np.sqrt(dispersion * linalg.pinvh(information / np.outer(scales, scales)).diagonal()) / scales
