"""A multilayer perceptron as a component of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from outfold.data.table import Array, Table
from outfold.model.component import Component, check_condition
from outfold.model.structs import Activation, NetworkStruct
from outfold.parallel.threads import map_columns

# Weights and activations are multiples of these steps, so every product and sum is exact in float64. A row then has
# the same result alone and in any batch, in whatever order the matrix library adds.
WEIGHT_QUANTIZATION_STEP, _ACTIVATION_QUANTIZATION_STEP = 2.0**-12, 2.0**-32
_BLOCK_ROWS = 1024
_CACHED_ROWS = 128  # whose activations stay in cache


@dataclass(frozen=True, eq=False)
class MultilayerPerceptron(Component):
    """A network whose output is multiplied by `scale`. Its inputs are never missing, and are centered on 0."""

    layers: tuple[Array, ...]  # each has a row of weights for each input, then a row of biases
    scale: float = 1.0
    activation: Activation = "relu"

    @classmethod
    def from_struct(cls, struct: NetworkStruct) -> Self:
        """Return the network that `struct` stores."""
        layers = tuple(np.array(layer, float) * WEIGHT_QUANTIZATION_STEP for layer in struct.layers)
        return cls(struct.inputs, layers, struct.scale, struct.activation)

    @property
    def output_count(self) -> int:
        return self.layers[-1].shape[1]

    @property
    def base_value(self) -> Array:
        return self.predict_raw_row(np.zeros(len(self.input_names)))[0]

    def predict_raw(self, table: Table) -> Array:
        def predict_block(rows: slice) -> Array:
            inputs = self._get_inputs(table, rows)
            starts = range(0, max(len(inputs), 1), _CACHED_ROWS)
            return np.concatenate([self._predict_matrix(inputs[start : start + _CACHED_ROWS]) for start in starts])

        return np.concatenate(map_columns(predict_block, _iter_block_slices(table.row_count), table.row_count))

    def predict_raw_row(self, values: Array) -> Array:
        return self._predict_matrix(values[None])

    def compute_contributions(self, table: Table, output_weights: Array) -> Array:
        """Return the contributions by DeepLIFT's rescale rule, which approximates SHAP values."""
        contributions = np.empty((table.row_count, len(self.input_names)))
        for rows in _iter_block_slices(table.row_count):
            inputs, multipliers = self._get_inputs(table, rows), output_weights[rows] * self.scale
            for layer, slope in zip(self.layers[:0:-1], self._compute_slopes(inputs)[::-1], strict=True):
                multipliers = multipliers @ layer[:-1].T * slope
            contributions[rows] = multipliers @ self.layers[0][:-1].T * inputs
        return contributions

    def iter_fast_contributions(self, table: Table) -> Iterator[tuple[str, int | slice, Array]]:
        """Yield the same contributions by one forward pass per input, if that is fewer than one per output."""
        if self.output_count <= len(self.input_names):
            yield from super().iter_fast_contributions(table)
            return
        inputs = self._get_inputs(table, slice(None))
        slopes = self._compute_slopes(inputs)
        for name, values, weights in zip(self.input_names, inputs.T, self.layers[0], strict=False):
            changes = np.outer(values, weights) * self.scale
            for layer, slope in zip(self.layers[1:], slopes, strict=True):
                changes = changes * slope @ layer[:-1]
            yield name, slice(None), (changes - changes.mean(axis=0)).T

    def scale_output(self, factor: float) -> Self:
        return replace(self, scale=self.scale * float(factor))

    def validate(self) -> None:
        check_condition(bool(self.layers), "a network has no layers")
        width = len(self.input_names)
        for layer in self.layers:
            check_condition(width > 0 and layer.ndim == 2 and len(layer) == width + 1, "a network is malformed")
            width = layer.shape[1]

    def serialize(self) -> NetworkStruct:
        layers = [np.rint(layer / WEIGHT_QUANTIZATION_STEP).astype(int).tolist() for layer in self.layers]
        return NetworkStruct(self.input_names, layers, self.scale, self.activation)

    def _predict_matrix(self, inputs: Array) -> Array:
        return self._compute_preactivations(inputs)[-1] * self.scale

    def _get_inputs(self, table: Table, rows: slice) -> Array:
        return np.array([table.columns[name][rows] for name in self.input_names], np.float64).T

    def _compute_slopes(self, inputs: Array) -> list[Array]:
        """Return each hidden layer's secant slopes of the activation, between inputs of 0 and `inputs`."""
        slopes, references = [], self._compute_preactivations(np.zeros((1, len(self.input_names))))
        for actual, reference in zip(self._compute_preactivations(inputs)[:-1], references, strict=False):
            change = apply_activation(self.activation, actual) - apply_activation(self.activation, reference)
            slopes.append(np.divide(change, actual - reference, out=change, where=change != 0))
        return slopes

    def _compute_preactivations(self, activations: Array) -> list[Array]:
        preactivations: list[Array] = []
        for layer in self.layers:
            activations = apply_activation(self.activation, preactivations[-1]) if preactivations else activations
            preactivations.append(quantize_values(activations, _ACTIVATION_QUANTIZATION_STEP) @ layer[:-1])
            preactivations[-1] += layer[-1]
        return preactivations


def apply_activation(activation: Activation, values: Array) -> Array:
    """Return the ReLU of `values`, or their hard swish, which is quadratic between -1 and 1 and a ReLU elsewhere."""
    return np.maximum(values, 0) if activation == "relu" else values * np.minimum(np.maximum(values * 0.5 + 0.5, 0), 1)


def quantize_values(values: Array, step: float) -> Array:
    """Return `values` rounded to multiples of `step`, which is a power of two."""
    offset = np.float64(1.5 * 2.0**52 * step)  # adding it discards the bits below the step
    result = values + offset
    result -= offset
    return result


def _iter_block_slices(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, max(row_count, 1), _BLOCK_ROWS))
