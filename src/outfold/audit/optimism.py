"""Measurement of the optimistic bias of random folds, relative to grouped or out-of-time folds."""

from collections.abc import Iterator

import numpy as np

from outfold.audit.boosting import fit_and_predict
from outfold.data.dataset import Dataset
from outfold.data.table import Array, CategoricalArray, Kind, Table
from outfold.losses.regression import SquaredError
from outfold.model_selection.splitters import build_folds
from outfold.stats.association import RowGroups, build_target_variable

MIN_OPTIMISM = 0.04  # the smallest bias that justifies stricter folds
_MAX_ROWS, _MAX_COLUMNS, _FOLD_COUNT, ROUND_COUNT = 8000, 30, 3, 25
_MIN_Z_SCORE = 3
_SEASONAL_PERIODS = 86_400 * np.array([1, 7, 365.25])  # a day, a week and a year, in seconds
BOOSTER_PARAMETERS = {
    "learning_rate": 0.25,
    "min_data_in_leaf": 5,
    "min_data_in_bin": 1,
    "min_data_per_group": 2,
    "cat_smooth": 1,
}


def compute_response(y: Array, class_count: int) -> Array:
    """Return the standardized ranks of `y`, or of a two-way partition of its classes if `class_count` is not 0."""
    return build_target_variable(y % 2 if class_count else y, class_count=0).scores


def measure_optimism(dataset: Dataset) -> float:
    """Return the relative increase in squared error from random folds to those of `dataset`, or 0 if insignificant.

    In each fold, two small boosters with equally many training rows score the same half of the validation rows. Only
    one of them is also trained on the other half, as it would be under random folds.
    """
    dataset = dataset.subsample_groups(_MAX_ROWS)
    if not dataset.table.columns:
        return 0.0
    features, categorical_indices = build_audit_features(dataset)
    response, rng = compute_response(dataset.target, dataset.class_count), np.random.default_rng(0)
    strict_losses, random_losses = [np.empty(0)], [np.empty(0)]
    for training_indices, validation_indices in build_folds(dataset, _FOLD_COUNT):
        scored_indices, related_indices = np.array_split(rng.permutation(validation_indices), 2)
        mixed_indices = rng.permutation(np.append(training_indices, related_indices))[: len(training_indices)]
        for row_indices, losses in ((training_indices, strict_losses), (mixed_indices, random_losses)):
            predictions, _ = fit_and_predict(
                SquaredError(),
                features[row_indices],
                response[row_indices],
                features[scored_indices],
                round_count=ROUND_COUNT,
                parameters=BOOSTER_PARAMETERS,
                categorical_indices=categorical_indices,
            )
            losses.append((predictions[:, 0] - response[scored_indices]) ** 2)
    random_loss = np.concatenate(random_losses)
    increase = np.concatenate(strict_losses) - random_loss
    if increase.sum() <= _MIN_Z_SCORE * np.linalg.norm(increase):
        return 0.0
    return float(increase.mean() / (random_loss.mean() + 0.01))  # the constant discounts differences of tiny losses


def build_audit_features(dataset: Dataset) -> tuple[Array, list[int]]:
    """Return the feature matrix of the most predictive columns of `dataset`, and its categorical indices."""
    table, names = dataset.table, dataset.table.get_names()
    if len(names) > _MAX_COLUMNS:
        target = build_target_variable(dataset.target, dataset.class_count)
        names.sort(
            key=lambda name: -target.compute_explained_variance(RowGroups.from_values(table[name]).merge_into_bins(32))
        )
    features = [feature for name in names[:_MAX_COLUMNS] for feature in _encode_column(table, name)]
    columns, is_categorical = zip(*features, strict=True)
    return np.column_stack(columns).astype(float), np.flatnonzero(is_categorical).tolist()


def _encode_column(table: Table, name: str) -> Iterator[tuple[Array, bool]]:
    """Yield each feature of column `name`, and whether it is categorical."""
    if isinstance(values := table[name], CategoricalArray):
        yield RowGroups.from_values(values).codes, True
    else:
        yield values, False
        if table.kinds[name] is Kind.DATE:
            yield from ((values % period, False) for period in _SEASONAL_PERIODS)
