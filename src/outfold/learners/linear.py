"""An additive ridge model with a linear spline for each numeric column and an effect for each category.

A column's sparse design matrix interpolates between the values at its knots, or selects its category. Those values are
a small basis times the coefficients, so the fitted model is one Interpolate or Lookup op per column and output.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from outfold.data.distinct_values import factorize
from outfold.data.table import Array, ColumnValues, Table, count_integers, is_missing
from outfold.learners.base import BaseLearner, LearnerTags
from outfold.learners.config import Learner
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_op
from outfold.plan.ops import Interpolate, Lookup
from outfold.stats.normal_scores import compute_normal_scores
from outfold.stats.sampling import sample_row_indices
from outfold.utils.allocator import release_free_memory

_KNOT_QUANTILES = np.array([0.002, 0.02, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 0.98, 0.998])
_KNOT_SAMPLE_SIZE = 30_000
_REGULARIZATION_PATH = 2000 / 3.0 ** np.arange(10)
_MAX_NEWTON_STEPS, _MIN_RELATIVE_DECREASE = 8, 0.02  # per stage
_LINE_SEARCH_STEP_SIZES = (1, 0.5, 0.2, 0.05)


@dataclass(frozen=True, eq=False)
class _SplineBasis:
    """The term of a numeric column. The rows of `basis` are the knots, then the missing value."""

    name: str
    knots: Array
    basis: sparse.csr_array
    entry_count = 2  # in each row of the design matrix

    @classmethod
    def from_values(cls, name: str, values: Array, hinge_scale: float) -> _SplineBasis:
        ordered = np.sort(values.astype(np.float64))
        ordered = ordered[~np.isnan(ordered)] if not np.isnan(ordered[0]) else np.zeros(1)
        knots = np.unique(ordered[(_KNOT_QUANTILES * len(ordered)).astype(int)])
        scores = compute_normal_scores(ordered, knots)
        # Each hinge opens towards the nearer tail, so that it affects few rows.
        hinges = [hinge_scale * np.maximum((scores - score) * (1 if score > 0 else -1), 0) for score in scores[1:-1]]
        linear = (knots - knots[len(knots) // 2]) / (knots[-1] - knots[0] or 1) * (scores[-1] - scores[0])
        basis = np.zeros((len(knots) + 1, len(hinges) + 3))
        basis[:-1, :-1], basis[-1, -1] = np.column_stack([0.35 * scores, 0.35 * linear, *hinges]), 1
        return cls(name, knots, sparse.csr_array(basis))

    def compute_design_entries(self, values: ColumnValues) -> tuple[Array, Array]:
        """Return the indices of the two knots around each of `values`, and their interpolation weights."""
        positions = np.interp(np.asarray(values), self.knots, np.arange(len(self.knots)))
        positions[is_missing(values)] = len(self.knots)
        lower = np.floor(positions)
        fractions = positions - lower
        return np.column_stack([lower, np.ceil(positions)]), np.column_stack([1 - fractions, fractions])

    def build_term(self, values: Array) -> Interpolate | Lookup:
        return Interpolate("", self.name, self.knots, values[:-1], float(values[-1]))


@dataclass(frozen=True, eq=False)
class _CategoricalBasis:
    """The term of a categorical column. The rows of `basis` are the repeated categories, then unseen, then missing."""

    name: str
    code_lookup: Lookup
    basis: sparse.csr_array
    entry_count = 1

    @classmethod
    def from_values(cls, name: str, values: ColumnValues) -> _CategoricalBasis:
        codes, keys = factorize(values)
        repeated = np.flatnonzero(count_integers(codes, -1, len(keys) - 1)[1:] > 1)
        categories = keys[repeated] if isinstance(keys, np.ndarray) else [keys[code] for code in repeated.tolist()]
        count = len(repeated)
        code_lookup = Lookup("", name, categories, np.arange(count), count, count + 1)
        return cls(name, code_lookup, sparse.eye_array(count + 2).tocsr())

    def compute_design_entries(self, values: ColumnValues) -> tuple[Array, Array]:
        """Return the code of each of `values`, and a weight of 1."""
        return np.asarray(apply_op(self.code_lookup, values))[:, None], np.ones((len(values), 1))

    def build_term(self, values: Array) -> Interpolate | Lookup:
        return Lookup("", self.name, self.code_lookup.keys, values[:-2], float(values[-2]), float(values[-1]))


@dataclass(frozen=True)
class LinearParameters:
    """The hyperparameters of `LinearLearner`."""

    penalty: float | None = None  # of the squared coefficients; by default a regularization path is searched
    bend: float = 0.3  # the scale of the spline's hinges; 0 disables them


class LinearLearner(BaseLearner):
    """A ridge model, fitted by Newton-CG. Its stages are decreasing penalties, each warm-started from the last."""

    kind = "linear"
    tags = LearnerTags(grows_with_rows=False)  # its stages are penalties, whose best value does not depend on the rows
    parameter_type = LinearParameters

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        table, penalty = data.dataset.table, self.parameters.penalty
        self._penalties = [penalty] if penalty else _REGULARIZATION_PATH
        self.stage_sizes = [100 * 2**stage for stage in range(len(self._penalties))]
        sample_indices, hinge_scale = sample_row_indices(table.row_count, _KNOT_SAMPLE_SIZE), self.parameters.bend
        self._column_bases: list[_SplineBasis | _CategoricalBasis] = [
            *(
                _SplineBasis.from_values(name, table.numbers(name)[sample_indices], hinge_scale)
                for name in data.views["curves"]
            ),
            *(_CategoricalBasis.from_values(name, table[name]) for name in data.views["effects"]),
        ]
        self._basis = sparse.block_diag([column.basis for column in self._column_bases], "csr")
        self._column_offsets = np.cumsum([0, *(column.basis.shape[0] for column in self._column_bases)])
        self._design, self._validation_design = map(self._build_design_matrix, (table, data.validation_table))
        self._basis_transpose, self._design_transpose = self._basis.T, self._design.T  # views, but slow to create
        self._design_means = self._design_transpose @ data.weight / len(data.weight)
        self._coefficient_path: list[Array] = []  # by stage; the first row of each is the intercept

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        shape = (self._basis.shape[1] + 1, self.data.loss.output_count)
        penalty = np.full(shape, float(self._penalties[stage]))
        penalty[0] = 1
        coefficients = self._coefficient_path[-1] if stage else np.zeros(shape)
        for _ in range(_MAX_NEWTON_STEPS):
            coefficients, relative_decrease = self._take_newton_step(coefficients, penalty)
            if relative_decrease < _MIN_RELATIVE_DECREASE or budget.is_expired:
                break
        self._coefficient_path.append(coefficients)

    def predict_validation(self, stage: int) -> Array:
        return self._predict_raw(self._validation_design, self._coefficient_path[stage])

    def build_model(self, stage: int) -> AdditiveModel:
        coefficients = self._coefficient_path[stage]
        values, terms = self._basis @ coefficients[1:], []
        for column, (start, stop) in zip(self._column_bases, pairwise(self._column_offsets), strict=True):
            centered = values[start:stop] - self._design_means[start:stop] @ values[start:stop]
            terms += list(enumerate(map(column.build_term, centered.T)))
        return AdditiveModel.from_terms(coefficients[0].tolist(), terms)

    def _build_design_matrix(self, table: Table) -> sparse.csr_array:
        offsets, starts = self._column_offsets, np.cumsum([0, *(column.entry_count for column in self._column_bases)])
        release_free_memory(8 * table.row_count * starts[-1])
        indices, weights = (np.empty((table.row_count, starts[-1]), dtype) for dtype in (np.int32, np.float64))
        for column, offset, (start, stop) in zip(self._column_bases, offsets, pairwise(starts), strict=False):
            codes, weights[:, start:stop] = column.compute_design_entries(table[column.name])
            indices[:, start:stop] = codes + offset
        row_starts = np.arange(len(indices) + 1, dtype=np.int32) * indices.shape[1]
        design = sparse.csr_array((weights.ravel(), indices.ravel(), row_starts), (len(indices), offsets[-1]))
        design.eliminate_zeros()
        return design

    def _predict_raw(self, design: sparse.csr_array, coefficients: Array) -> Array:
        values = self._basis @ coefficients[1:]
        return design @ values + (coefficients[0] - self._design_means @ values)

    def _multiply_design_transpose(self, row_values: Array) -> Array:
        total = row_values.sum(axis=0)
        centered = self._design_transpose @ row_values - np.outer(self._design_means, total)
        return np.vstack([total, self._basis_transpose @ centered])

    def _compute_newton_direction(self, coefficients: Array, penalty: Array, raw: Array) -> Array:
        """Solve the Newton system at `coefficients`, whose predictions are `raw`, by Jacobi-preconditioned CG."""
        loss, shape, weight = self.data.loss, coefficients.shape, self.data.weight[:, None]
        gradient, hessian = loss.compute_gradient_hessian(self.data.y, raw)
        multiply_loss_hessian = loss.build_hessian_product(raw, hessian)

        def multiply_hessian(vector: Array) -> Array:
            vector = vector.reshape(shape)
            row_values = weight * multiply_loss_hessian(self._predict_raw(self._design, vector))
            return (self._multiply_design_transpose(row_values) + penalty * vector).ravel()

        weighted_hessian = weight * hessian
        diagonal = [
            weighted_hessian.sum(axis=0),
            self._basis_transpose.power(2) @ (self._design_transpose @ weighted_hessian),
        ]
        return cg(
            LinearOperator((coefficients.size,) * 2, multiply_hessian, dtype=float),
            -(self._multiply_design_transpose(weight * gradient) + penalty * coefficients).ravel(),
            rtol=0.03,
            maxiter=25,
            M=sparse.diags_array(1 / (np.vstack(diagonal) + penalty).ravel()),
        )[0].reshape(shape)

    def _take_newton_step(self, coefficients: Array, penalty: Array) -> tuple[Array, float]:
        """Return `coefficients` after one step with a line search, and the relative decrease of the penalized loss."""
        data = self.data
        raw = data.init_score + self._predict_raw(self._design, coefficients)
        direction = self._compute_newton_direction(coefficients, penalty, raw)
        raw_direction = self._predict_raw(self._design, direction)

        def compute_objective(step_size: float) -> float:
            deviance = data.weight @ data.loss.compute_pointwise_loss(data.y, raw + step_size * raw_direction)
            ridge = (penalty * (coefficients + step_size * direction) ** 2).sum() / 2
            return float(deviance / data.loss.deviance_factor + ridge)

        initial_objective = compute_objective(0)
        for step_size in _LINE_SEARCH_STEP_SIZES:
            if (objective := compute_objective(step_size)) < initial_objective:
                return coefficients + step_size * direction, 1 - objective / initial_objective
        return coefficients, 0
