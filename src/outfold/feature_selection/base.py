"""The interface through which selection fits a learner on a subset of columns.

Predictions have the shape (rows, outputs): one probability in a binary task, one per class in a multiclass task, and
otherwise the expected value of the loss's transformed target.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import sparse

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link

type ArraysByColumn = Iterator[tuple[int, Array]]

_MAX_DENSE_NODES = 20_000


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The encoded features of a fold's training or validation rows."""

    x: Array
    dataset: Dataset
    source_indices: Array  # for each feature, the index of its column within the subset
    categorical_mask: Array


@dataclass(frozen=True)
class TreeCounts:
    """The number of trees for each purpose. They are equal for a learner that has no cheaper form."""

    racing: int
    scoring: int  # for the path and the stopping rules
    full: int  # as the learner was configured

    @classmethod
    def from_full_count(cls, count: int) -> Self:
        """Return the counts for a learner that is configured with `count` trees."""
        return cls(min(count, max(10, min(count // 8, 24))), min(count, max(10, min(count // 3, 100))), count)

    def scale_learning_rate(self, rate: float, tree_count: int) -> float:
        """Return the learning `rate`, raised to compensate for a reduction to `tree_count` trees."""
        return max(rate, min(0.5, rate * (self.full / tree_count) ** 0.7))


class SelectionModel(ABC):
    """A model that is fitted on a subset of columns."""

    @abstractmethod
    def predict(self, matrix: DesignMatrix) -> Array:
        """Return the predictions for `matrix`."""

    def get_feature_importances(self) -> Array | None:
        """Return each feature's importance on the training rows, if the model reports one."""
        return None

    def predict_ablations(self, matrix: DesignMatrix) -> ArraysByColumn | None:
        """Return each used column with the predictions less its contribution, or None if contributions are unknown."""
        return None


class SelectionLearner(ABC):
    """An adapter that fits a learner on a `DesignMatrix`."""

    name: str
    model_family: Literal["trees", "linear", "other"] = "trees"
    tree_counts = TreeCounts(1, 1, 1)
    supports_missing = True
    supports_weights = True

    @abstractmethod
    def fit(self, training: DesignMatrix, validation: DesignMatrix | None, tree_count: int) -> SelectionModel:
        """Fit at most `tree_count` trees on `training`, with any early stopping on `validation`.

        If `validation` is None, fit a screening model, whose aim is to use every informative column.
        """


@dataclass(frozen=True, eq=False)
class ConstantSelectionModel(SelectionModel):
    """The model of no columns."""

    loss: BaseLoss
    baseline: Array

    def predict(self, matrix: DesignMatrix) -> Array:
        return apply_inverse_link(self.loss, self.baseline + self.loss.compute_offset(matrix.dataset))

    def predict_ablations(self, matrix: DesignMatrix) -> ArraysByColumn:
        return iter(())


def apply_inverse_link(loss: BaseLoss, raw: Array) -> Array:
    """Return the predictions for the `raw` predictions of `loss`, in the same shape."""
    if loss.link is Link.LOGIT:
        return 0.5 + 0.5 * np.tanh(raw / 2)
    return raw if loss.link in (Link.IDENTITY, Link.LOG1P) else loss.link.inverse_transform(raw).reshape(raw.shape)


def encode_target(loss: BaseLoss, dataset: Dataset) -> Array:
    """Return the target of `dataset` in the form of predictions."""
    y = loss.transform_target(dataset)[:, None]
    return y if loss.output_count == 1 else (y == np.arange(loss.output_count)).astype(float)


def iter_path_contributions(leaves: Array, parents: Array, split_columns: Array, expectations: Array) -> ArraysByColumn:
    """Yield each used column with the change (rows, outputs) that its splits make to the expected prediction.

    `leaves` has each row's leaf in each tree. The other arrays are indexed by node: its parent (-1 at a root), the
    column that it splits on, and its expected value for each output.
    """
    (row_count, tree_count), node_count = leaves.shape, len(parents)
    origins = nodes = np.flatnonzero((np.bincount(leaves.ravel(), minlength=node_count) > 0) & (parents >= 0))
    if not len(nodes):
        return
    edges = []
    while len(nodes):
        edges.append((origins, split_columns[parents[nodes]], expectations[nodes] - expectations[parents[nodes]]))
        has_grandparent = parents[parents[nodes]] >= 0
        origins, nodes = origins[has_grandparent], parents[nodes][has_grandparent]
    origins, columns, deltas = map(np.concatenate, zip(*edges, strict=True))
    used_columns, columns = np.unique(columns, return_inverse=True)
    indicator = sparse.csr_array(
        (np.ones(leaves.size, np.float32), leaves.ravel(), np.arange(row_count + 1) * tree_count),
        (row_count, node_count),
    )
    outputs = []
    for delta in deltas.T.astype(np.float32):
        mask = delta != 0
        by_leaf = sparse.csr_array((delta[mask], (origins[mask], columns[mask])), (node_count, len(used_columns)))
        is_small = node_count < _MAX_DENSE_NODES
        outputs.append(indicator @ by_leaf.toarray() if is_small else (indicator @ by_leaf).toarray())
    for index, column in enumerate(used_columns.tolist()):
        yield column, np.column_stack([contributions[:, index] for contributions in outputs])
