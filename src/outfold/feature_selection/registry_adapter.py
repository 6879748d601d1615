"""Any learner of the registry as the learner of a selection."""

from dataclasses import dataclass

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Kind, Table
from outfold.feature_selection.base import DesignMatrix, SelectionLearner, SelectionModel, apply_inverse_link
from outfold.learners.bagging import BaggedLearner
from outfold.learners.boosting import BaseBoostingLearner
from outfold.learners.config import ProblemSize
from outfold.learners.registry import get_learner_class
from outfold.learners.training_data import FeatureView, TrainingData
from outfold.losses.base import BaseLoss
from outfold.model.additive_model import AdditiveModel
from outfold.model_selection.early_stopping import EarlyStopping
from outfold.parallel.time_budget import TimeBudget

_HOLDOUT_DIVISOR = 5


class RegisteredSelectionLearner(SelectionLearner):
    """The learner of a registered `kind`, with its default configuration and numeric features only."""

    def __init__(self, kind: str, loss: BaseLoss) -> None:
        self.name, self._loss, self._learner_class = kind, loss, get_learner_class(kind)
        self.model_family = "trees" if issubclass(self._learner_class, BaseBoostingLearner) else "other"

    def fit(self, training: DesignMatrix, validation: DesignMatrix | None, tree_count: int) -> SelectionModel:
        loss, dataset = self._loss, _build_dataset(training)
        dataset, holdout = _split_holdout(dataset) if validation is None else (dataset, _build_dataset(validation))
        names, baseline = dataset.table.get_names(), loss.fit_intercept_only(dataset)
        views: dict[FeatureView, list[str]]
        views = {"plain": names, "derived": names, "arithmetic": names, "curves": names, "effects": [], "levels": []}
        size = ProblemSize(dataset.row_count, len(names), loss.output_count, loss.is_classification)
        data = TrainingData(loss, dataset, views, holdout.table)
        learner = BaggedLearner(self._learner_class, self._learner_class.get_default_config(size), [data])
        curve = EarlyStopping(loss, baseline, holdout, dataset.take(np.arange(0))).fit_model(learner, TimeBudget())
        model = learner.build_model(int(np.nanargmin(curve.validation_losses)))
        return _RegisteredSelectionModel(loss, model.shift_bias(baseline))


@dataclass(frozen=True, eq=False)
class _RegisteredSelectionModel(SelectionModel):
    loss: BaseLoss
    model: AdditiveModel

    def predict(self, matrix: DesignMatrix) -> Array:
        raw = self.model.predict_raw(_build_dataset(matrix).table)
        return apply_inverse_link(self.loss, raw + self.loss.compute_offset(matrix.dataset))


def _build_dataset(matrix: DesignMatrix) -> Dataset:
    columns = {f"x{index}": values for index, values in enumerate(np.ascontiguousarray(matrix.x.T))}
    return matrix.dataset.with_table(Table(columns, dict.fromkeys(columns, Kind.NUMBER), len(matrix.x)))


def _split_holdout(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Return the training and early stopping rows of a screening fit, which must not use the validation rows."""
    is_holdout = dataset.create_rng("holdout").permutation(dataset.row_count) % _HOLDOUT_DIVISOR == 0
    return dataset.take(np.flatnonzero(~is_holdout)), dataset.take(np.flatnonzero(is_holdout))
