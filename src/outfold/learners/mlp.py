"""A small multilayer perceptron, for smooth functions and oblique boundaries that trees approximate poorly.

It trains at a constant learning rate and returns a moving average of its weights, so every stage is a usable model.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, prod

import numpy as np

from outfold.data.table import Array
from outfold.learners.base import BaseLearner
from outfold.learners.config import Learner
from outfold.learners.mlp_inputs import build_input_matrix, build_input_ops
from outfold.learners.periodic_embedding import PeriodicEmbedding
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel, name_op_outputs
from outfold.model.mlp import WEIGHT_QUANTIZATION_STEP, MultilayerPerceptron, apply_activation, quantize_values
from outfold.model.structs import Activation
from outfold.parallel.time_budget import TimeBudget

_WARMUP_STEPS = 150  # noisy data is fitted within them, and benefits from the lower learning rate


@dataclass(frozen=True)
class MLPParameters:
    """The hyperparameters of `MLPLearner`."""

    width: int = 96  # units per hidden layer
    depth: int = 2  # hidden layers
    learning_rate: float = 0.003
    decay: float = 0.1  # the decoupled weight decay
    lasso: float = 0.5  # the group lasso penalty on each input's weights
    batch: int = 128  # rows per optimizer step
    most_steps: int = 8000  # the maximum number of optimizer steps
    activation: Activation = "relu"
    frequency: float = 0.0  # the scale of the periodic embeddings, in cycles per standard deviation; 0 disables them


class MLPLearner(BaseLearner):
    """A multilayer perceptron, trained by AdamW. Its stages are numbers of steps."""

    kind = "network"
    parameter_type = MLPParameters

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        parameters, tables = self.parameters, (data.dataset.table, data.validation_table)
        self._input_ops, embedded_count = build_input_ops(data, is_periodic=parameters.frequency > 0)
        self._matrix, self._validation_matrix = (build_input_matrix(self._input_ops, table) for table in tables)
        self._rng = data.dataset.create_rng("network")
        self._embedding = PeriodicEmbedding(embedded_count, parameters.frequency)
        widths = [self._embedding.output_count + len(self._input_ops), *[parameters.width] * parameters.depth]
        layer_shapes = [(rows + 1, columns) for rows, columns in pairwise([*widths, data.loss.output_count])]
        self._shapes = [*layer_shapes, *self._embedding.shapes]
        self._offsets = np.cumsum([prod(shape) for shape in self._shapes])
        buffers = np.zeros((5, self._offsets[-1]), np.float32)
        self._weights, self._averaged_weights, self._gradient, self._first_moment, self._second_moment = buffers
        self._layers, self._embedding_weights = self._split_buffer(self._weights)
        self._layer_gradients, self._embedding_gradients = self._split_buffer(self._gradient)
        for layer in self._layers[:-1]:
            layer[:] = self._rng.normal(0, len(layer) ** -0.5, layer.shape)
        self._embedding.initialize(self._embedding_weights, self._rng)
        self._step_count = 0
        self._stage_weights: list[Array] = []
        schedule = _build_step_schedule(len(self._matrix) // (8 * parameters.batch), parameters.most_steps)
        self.stage_sizes = [config.rounds] if config.rounds else schedule

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        step_count, row_count = self.stage_sizes[stage] - self._step_count, len(self._matrix)
        draw_count = step_count * self.parameters.batch
        order = np.concatenate([self._rng.permutation(row_count) for _ in range(ceil(draw_count / row_count))])
        for row_indices in order[:draw_count].reshape(step_count, -1):
            self._compute_gradients(row_indices)
            self._apply_adamw_step()
            if budget.is_expired:
                break
        self._stage_weights.append(quantize_values(self._averaged_weights, WEIGHT_QUANTIZATION_STEP).astype(np.float32))

    def predict_validation(self, stage: int) -> Array:
        layers, embedding_weights = self._split_buffer(self._stage_weights[stage])
        inputs = self._embedding.prepend_embeddings(self._validation_matrix, embedding_weights)
        return self._compute_forward(inputs, layers)[1][-1]

    def build_model(self, stage: int) -> AdditiveModel:
        layers, embedding_weights = self._split_buffer(self._stage_weights[stage].astype(np.float64))
        input_ops = name_op_outputs(self._input_ops)
        embedding_ops, centers = self._embedding.build_ops(input_ops, self._matrix, embedding_weights)
        layers[0][-1] += quantize_values(centers @ layers[0][: len(centers)], WEIGHT_QUANTIZATION_STEP)
        input_names = tuple(op.output for op in (*embedding_ops, *input_ops))
        network = MultilayerPerceptron(input_names, tuple(layers), activation=self.parameters.activation)
        if not input_ops:
            return AdditiveModel(tuple(network.base_value.tolist()))
        return AdditiveModel((0.0,) * network.output_count, (network,), (*input_ops, *embedding_ops))

    def _split_buffer(self, buffer: Array) -> tuple[list[Array], list[Array]]:
        """Return views of the flat `buffer`: one for each layer, whose last row is the biases, and the embedding's."""
        views = list(map(np.reshape, np.split(buffer, self._offsets[:-1]), self._shapes, strict=True))
        return views[: self.parameters.depth + 1], views[self.parameters.depth + 1 :]

    def _compute_forward(self, inputs: Array, layers: list[Array]) -> tuple[list[Array], list[Array]]:
        """Return the input and the preactivation of each of `layers`."""
        activations, preactivations = [inputs], []
        for layer in layers:
            preactivations.append(activations[-1] @ layer[:-1])
            preactivations[-1] += layer[-1]
            if layer is not layers[-1]:
                activations.append(apply_activation(self.parameters.activation, preactivations[-1]))
        return activations, preactivations

    def _compute_gradients(self, row_indices: Array) -> None:
        """Backpropagate the loss of the batch `row_indices` into `_gradient`."""
        y, weight, init_score = (values[row_indices] for values in self.data.target_arrays)
        inputs = self._embedding.compute_forward(self._matrix[row_indices], self._embedding_weights)
        activations, preactivations = self._compute_forward(inputs, self._layers)
        gradient = self.data.loss.compute_gradient_hessian(y, init_score + preactivations[-1])[0] * weight[:, None]
        gradient = gradient.clip(-1e12, 1e12).astype(np.float32)
        for depth in reversed(range(len(self._layers))):
            np.matmul(activations[depth].T, gradient, out=self._layer_gradients[depth][:-1])
            gradient.sum(axis=0, out=self._layer_gradients[depth][-1])
            if depth:
                gradient = gradient @ self._layers[depth][:-1].T
                gradient *= _compute_derivative(self.parameters.activation, preactivations[depth - 1])
        if output_count := self._embedding.output_count:
            gradient = self._layers[0][:output_count] @ gradient.T
            self._embedding.compute_backward(gradient, self._embedding_weights, self._embedding_gradients)

    def _apply_adamw_step(self) -> None:
        """Update the weights. The small constants keep dead units out of the subnormal range, which is slow."""
        self._step_count += 1
        learning_rate = self.parameters.learning_rate * min(1, self._step_count / _WARMUP_STEPS)
        self._gradient += 1e-9
        self._first_moment += (self._gradient - self._first_moment) * max(0.1, 1 / self._step_count)
        self._second_moment += (np.square(self._gradient) - self._second_moment) * max(0.02, 1 / self._step_count)
        self._weights[: self._offsets[self.parameters.depth]] *= 1 - learning_rate * self.parameters.decay
        # The group lasso shrinks the weights of uninformative inputs towards 0.
        input_weights = self._layers[0][:-1]
        norms = np.sqrt(np.einsum("ij,ij->i", input_weights, input_weights)) + 1e-3
        input_weights *= np.maximum(1 - learning_rate * self.parameters.lasso / norms, 0.5)[:, None]
        self._weights -= learning_rate * self._first_moment / (np.sqrt(self._second_moment) + 1e-4)
        self._averaged_weights += (self._weights - self._averaged_weights) * (6 / (self._step_count + 5))


def _compute_derivative(activation: Activation, values: Array) -> Array:
    if activation == "relu":
        return values > 0
    return (values + 0.5) * (np.abs(values) < 1) + (values >= 1)


def _build_step_schedule(initial_steps: int, max_steps: int) -> list[int]:
    schedule = [min(max(initial_steps, 15), max_steps)]
    while schedule[-1] < max_steps:
        schedule.append(min(max_steps, round(1.2 * schedule[-1]) + 4))
    return schedule
