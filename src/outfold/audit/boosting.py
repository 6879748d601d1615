"""The small LightGBM models that the checks fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.learners.training_data import TargetArrays
from outfold.losses.base import BaseLoss
from outfold.parallel.time_budget import TimeBudget


def fit_and_predict(
    loss: BaseLoss,
    features: Array,
    y: Array,
    test_features: Array,
    *,
    round_count: int,
    parameters: Mapping[str, float],
    categorical_indices: Sequence[int] = (),
) -> tuple[Array, Array]:
    """Fit a booster to `features` and `y`. Return the raw predictions for `test_features`, and the split gains."""
    from outfold.learners import lightgbm_backend  # most audits fit no model, and LightGBM is slow to import

    intercept = loss.fit_intercept_only(Dataset(Table({}, {}, len(y)), y, 2 if loss.is_classification else 0))
    targets = TargetArrays(y, np.ones(len(y)), np.tile(intercept, (len(y), 1)))
    all_parameters = {**lightgbm_backend.build_base_parameters(loss, seed=0), **parameters}
    data = lightgbm_backend.bin_matrix(features, targets, all_parameters, categorical_indices)
    booster = lightgbm_backend.LightGBMBooster(loss, all_parameters, data)
    trained_count = booster.train_rounds(round_count, TimeBudget())
    return intercept + booster.predict_rounds(test_features, 0, trained_count), booster.get_split_gains()
