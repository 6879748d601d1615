"""The decision whether the date that orders the folds is also a model input."""

from collections.abc import Collection

import numpy as np

from outfold.audit.boosting import fit_and_predict
from outfold.audit.optimism import BOOSTER_PARAMETERS, ROUND_COUNT, build_audit_features, compute_response
from outfold.data.dataset import Dataset
from outfold.data.schema import Role, Schema
from outfold.data.table import Array
from outfold.findings import Finding
from outfold.losses.regression import SquaredError
from outfold.model_selection.racing import compute_paired_z_score
from outfold.model_selection.splitters import build_folds

_MAX_ROWS, _FOLD_COUNT = 20_000, 3
_MIN_Z_SCORE = 2


def exclude_unhelpful_time(
    schema: Schema, dataset: Dataset, kept_names: Collection[str]
) -> tuple[Schema, list[Finding]]:
    """Return `schema` without its order column as an input, unless that helps out of time or is in `kept_names`."""
    name = schema.get_name_by_role(Role.ORDER)
    if name is None or name in kept_names or name not in schema.input_names or len(schema.input_names) == 1:
        return schema, []
    if _measure_time_gain(dataset.with_table(dataset.table.select(schema.input_names)), name) >= _MIN_Z_SCORE:
        return schema, []
    message = f"{name!r} orders the folds, but does not improve the predictions for later rows."
    action = "It is not an input, so scoring does not need it. To use it, pass --keep."
    return schema.exclude_inputs({name}), [Finding("unused_time", (name,), message, action)]


def _measure_time_gain(dataset: Dataset, name: str) -> float:
    """Return the z-score by which the column `name` lowers a small booster's loss in the folds of `dataset`."""
    dataset = dataset.sample_rows(_MAX_ROWS)
    folds = list(build_folds(dataset, _FOLD_COUNT))
    if not folds:
        return 0.0
    others = dataset.table.select(other for other in dataset.table.columns if other != name)
    features, categorical_indices = build_audit_features(dataset.with_table(others))
    time_features, _ = build_audit_features(dataset.with_table(dataset.table.select([name])))
    rates = dataset.target if dataset.exposure is None else dataset.target / dataset.exposure
    response = compute_response(rates, dataset.class_count)

    def compute_losses(matrix: Array) -> Array:
        errors = [
            fit_and_predict(
                SquaredError(),
                matrix[training_indices],
                response[training_indices],
                matrix[validation_indices],
                round_count=ROUND_COUNT,
                parameters=BOOSTER_PARAMETERS | {"min_data_in_leaf": 20},
                categorical_indices=categorical_indices,
            )[0][:, 0]
            - response[validation_indices]
            for training_indices, validation_indices in folds
        ]
        return np.concatenate(errors) ** 2

    return compute_paired_z_score(compute_losses(np.hstack([features, time_features])), compute_losses(features))
