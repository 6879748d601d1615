"""A small model of each prediction's expected error, which scales the conformal intervals."""

from collections.abc import Sequence

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.personal_data import MIN_CATEGORY_ROWS, find_personal_columns
from outfold.data.table import Array, CategoricalArray, Kind, Table
from outfold.learners.config import Learner
from outfold.learners.registry import get_learner_class
from outfold.learners.training_data import TrainingData
from outfold.losses.link import Link
from outfold.losses.regression import TweedieDeviance
from outfold.model.additive_model import AdditiveModel
from outfold.model.conformal import PREDICTION_COLUMN, ConformalIntervals, add_prediction_column, to_residual_scale
from outfold.model_selection.early_stopping import EarlyStopping
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_plan
from outfold.plan.ops import Lookup
from outfold.plan.plan import Plan

_MAX_ROWS, _MAX_VALUES = 40_000, 1_000_000
_MIN_ROWS_PER_HALF = 100  # with fewer, every row gets the same scale
_LAST_STAGE = 9  # about 40 rounds
_LOSS = TweedieDeviance()  # a log link that allows errors of 0
_CONFIG = Learner(
    parameters={"learning_rate": 0.2, "num_leaves": 8, "max_bin": 63, "min_data_in_leaf": 40, "max_delta_step": 1.5}
)


def fit_intervals(
    dataset: Dataset, input_names: Sequence[str], link: Link, unit_predictions: Array
) -> ConformalIntervals:
    """Calibrate intervals on out-of-fold `unit_predictions`, which are NaN for the rows that no fold validates on.

    Each half of the rows is scored by a scale model of `input_names` that is fitted on the other half. The saved scale
    model is the mean of the two.
    """
    rng = np.random.default_rng(dataset.seed)
    max_rows = np.clip(_MAX_VALUES // (len(input_names) + 1), _MAX_ROWS // 8, _MAX_ROWS)
    row_indices = np.sort(rng.permutation(np.flatnonzero(~np.isnan(unit_predictions)))[:max_rows])
    predictions = (unit_predictions if dataset.exposure is None else unit_predictions * dataset.exposure)[row_indices]
    errors = np.abs(to_residual_scale(link, dataset.target[row_indices]) - to_residual_scale(link, predictions))
    mean_error, inputs = float(errors.mean()) or 1.0, dataset.table.select(input_names)
    plan = _build_feature_plan(inputs)
    features = apply_plan(plan, add_prediction_column(inputs.take(row_indices), predictions))
    error_rows = Dataset(features, errors / mean_error, seed=dataset.seed)
    units = np.unique(row_indices if dataset.groups is None else dataset.groups[row_indices], return_inverse=True)[1]
    is_first = rng.permutation(units.max() + 1)[units] % 2 == 0
    halves, models, scores = [np.flatnonzero(is_first), np.flatnonzero(~is_first)], [], errors / mean_error
    for training_indices, validation_indices in (halves, halves[::-1]):
        validation = error_rows.take(validation_indices)
        models.append(_fit_scale_model(error_rows.take(training_indices), validation))
        scores[validation_indices] /= Link.LOG.inverse_transform(models[-1].predict_raw(validation.table))
    model = AdditiveModel.from_weighted_sum(models, [0.5, 0.5]).prepend_plan(plan).shift_bias(np.log(mean_error))
    return ConformalIntervals.from_scores(model, scores, bool(dataset.target.min() >= 0))


def _build_feature_plan(table: Table) -> Plan:
    """Return numbers unchanged and categories as counts. No feature uses the target, so none can leak it."""
    personal_names = find_personal_columns(table)
    table = table.select(name for name in table.columns if name not in personal_names)
    counts = [_build_count_lookup(name, table.get_categorical(name)) for name in table.get_names(Kind.CATEGORY)]
    return Plan(tuple(counts), (PREDICTION_COLUMN, *table.get_names(Kind.NUMBER, Kind.DATE, Kind.CATEGORY)))


def _build_count_lookup(name: str, values: CategoricalArray) -> Lookup:
    counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
    codes = np.flatnonzero(counts >= MIN_CATEGORY_ROWS)  # a rare category is treated as unseen
    return Lookup(name, name, [values.categories[code] for code in codes.tolist()], counts[codes], unseen=1.0)


def _fit_scale_model(training: Dataset, validation: Dataset) -> AdditiveModel:
    if min(training.row_count, validation.row_count) < _MIN_ROWS_PER_HALF or not training.target.any():
        return AdditiveModel((0.0,))
    data = TrainingData(_LOSS, training, {"derived": training.table.get_names()}, validation.table)
    learner, baseline = get_learner_class(_CONFIG.kind)(_CONFIG, data), _LOSS.fit_intercept_only(training)
    early_stopping = EarlyStopping(_LOSS, baseline, validation, training.take(np.arange(0)))
    curve = early_stopping.fit_model(learner, TimeBudget(), _LAST_STAGE)
    return learner.build_model(int(np.argmin(curve.validation_losses))).shift_bias(baseline)
