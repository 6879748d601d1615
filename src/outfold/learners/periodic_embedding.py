"""Learned periodic embeddings of numbers, which let a network fit the fine structure of each input."""

from collections.abc import Sequence

import numpy as np

from outfold.data.table import Array
from outfold.plan.ops import Interpolate, Op
from outfold.stats.binning import compute_quantile_edges
from outfold.stats.sampling import sample_rows

_WAVE_COUNT, _EMBEDDING_SIZE = 12, 3  # per input
_QUANTILE_KNOT_COUNT, _UNIFORM_KNOT_COUNT, _KNOT_SAMPLE_SIZE = 32, 24, 5000


class PeriodicEmbedding:
    """Maps each of a matrix's first `input_count` columns x to linear combinations of cos(frequency * x + phase).

    The network owns the weights: the frequencies in multiples of `frequency_scale`, the phases, and the combinations.
    """

    def __init__(self, input_count: int, frequency_scale: float) -> None:
        self.input_count, self.output_count = input_count, input_count * _EMBEDDING_SIZE
        self.shapes = [*[(input_count, _WAVE_COUNT, 1)] * 2, (input_count, _EMBEDDING_SIZE, _WAVE_COUNT)]
        self._radians_per_unit = 2 * np.pi * frequency_scale

    def initialize(self, weights: Sequence[Array], rng: np.random.Generator) -> None:
        """Fill `weights`, which have the shapes `shapes`, with random values."""
        frequencies, phases, combinations = weights
        frequencies[:] = rng.normal(size=frequencies.shape)
        phases[:] = rng.uniform(-np.pi, np.pi, phases.shape)
        combinations[:] = rng.normal(0, 0.5 * _WAVE_COUNT**-0.5, combinations.shape)

    def compute_forward(self, batch: Array, weights: Sequence[Array]) -> Array:
        """Return `prepend_embeddings` of a small `batch`, and keep what `compute_backward` needs."""
        if not self.input_count:
            return batch
        frequencies, phases, combinations = weights
        self._inputs = np.ascontiguousarray(batch.T[: self.input_count, None]) * self._radians_per_unit
        self._angles = frequencies * self._inputs + phases
        self._waves = np.cos(self._angles)
        return np.hstack([(combinations @ self._waves).reshape(-1, len(batch)).T, batch])

    def compute_backward(self, gradient: Array, weights: Sequence[Array], gradients: Sequence[Array]) -> None:
        """Write the `gradients` of `weights`, given the `gradient` (outputs, rows) of the latest batch's embeddings."""
        frequency_gradient, phase_gradient, combination_gradient = gradients
        gradient = gradient.reshape(self.input_count, _EMBEDDING_SIZE, -1)
        np.matmul(gradient, self._waves.mT, out=combination_gradient)
        angle_gradient = -weights[-1].mT @ gradient * np.sin(self._angles)
        angle_gradient.sum(axis=2, keepdims=True, out=phase_gradient)
        np.matmul(angle_gradient, self._inputs.mT, out=frequency_gradient)

    def prepend_embeddings(self, matrix: Array, weights: Sequence[Array]) -> Array:
        """Return `matrix`, preceded by `output_count` columns of embeddings."""
        embeddings = [self._embed_input(index, matrix[:, index], weights).T for index in range(self.input_count)]
        return np.hstack([*embeddings, matrix]) if embeddings else matrix

    def build_ops(self, input_ops: Sequence[Op], matrix: Array, weights: Sequence[Array]) -> tuple[list[Op], Array]:
        """Return an interpolation of each embedding of the results of `input_ops`, and its subtracted value at 0.

        The knots follow the distribution of the training rows in `matrix`.
        """
        ops, centers = list[Op](), []
        for index, values in enumerate(sample_rows(matrix[:, : self.input_count], _KNOT_SAMPLE_SIZE).T):
            source, knots = input_ops[index].output, _select_knots(values)
            for output_index, curve in enumerate(self._embed_input(index, knots, weights)):
                centers.append(np.interp(0, knots, curve))
                ops.append(Interpolate(f"{source}[{output_index}]", source, knots, (curve - centers[-1]).round(4), 0.0))
        return ops, np.array(centers)

    def _embed_input(self, index: int, values: Array, weights: Sequence[Array]) -> Array:
        frequencies, phases, combinations = (array[index] for array in weights)
        return combinations @ np.cos(frequencies * (values * self._radians_per_unit) + phases)


def _select_knots(values: Array) -> Array:
    knots = np.unique(values).astype(np.float64)
    if len(knots) > _QUANTILE_KNOT_COUNT + _UNIFORM_KNOT_COUNT:
        uniform_knots = np.linspace(knots[0], knots[-1], _UNIFORM_KNOT_COUNT)
        knots = np.append(compute_quantile_edges(values, _QUANTILE_KNOT_COUNT), uniform_knots)
    return np.unique(knots.round(4))
