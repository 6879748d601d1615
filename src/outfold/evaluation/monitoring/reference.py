"""The scores that `monitor` tracks, and their reference distributions, which `fit` stores in the model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.schema import Role
from outfold.data.table import Array, Table
from outfold.data.target import Task
from outfold.inspection.importance import FeatureContributions
from outfold.model.model import Model
from outfold.model.score_reference import ScoreReference
from outfold.stats.drift import ColumnHistogram, compute_quantile_histogram
from outfold.stats.sampling import sample_rows

_DECILES = np.arange(1, 10) / 10
_MAX_ROWS, _MAX_CLASSES = 10_000, 10


def list_score_indices(model: Model) -> list[int]:
    """Return the class indices of the scores to track: the positive class, or the most frequent ones in order."""
    if model.target.task is Task.BINARY:
        return [1]
    return np.argsort(np.negative(model.baseline), kind="stable")[:_MAX_CLASSES].tolist()


def get_score_name(model: Model, index: int) -> str:
    """Return the name of the output column of `predict` that has the score `index`."""
    if model.target.labels:
        return model.target.probability_columns[index]
    return "rate" if model.schema.get_name_by_role(Role.EXPOSURE) else "prediction"


def get_score_values(predictions: Array, index: int) -> Array:
    """Return the score `index` of each row of `predictions`, which `Model.predict_response` returned."""
    return predictions if predictions.ndim == 1 else predictions[:, index]


def build_score_references(
    model: Model, dataset: Dataset, out_of_fold: Array, fold_contributions: Sequence[FeatureContributions]
) -> dict[int, ScoreReference]:
    """Return the reference of each score, from the training `dataset` and its `out_of_fold` unit predictions."""
    table, sample = dataset.table, dataset.sample_rows(_MAX_ROWS)
    offsets = {name: np.asarray(sample.offset) for name in model.schema.get_names_by_role(Role.OFFSET)}
    in_sample = model.predict_response(replace(sample.table, columns={**sample.table.columns, **offsets}))
    out_of_fold, effects = sample_rows(out_of_fold, _MAX_ROWS), _compute_effects(model, table, fold_contributions)
    references = {}
    for index in list_score_indices(model):
        scores, output_index = get_score_values(in_sample, index), min(index, len(model.baseline) - 1)
        histogram = compute_quantile_histogram(scores, _DECILES)
        bin_indices = histogram.assign_bins(get_score_values(out_of_fold, index))
        references[index] = ScoreReference(
            histogram,
            tuple(np.bincount(bin_indices, minlength=len(histogram.counts)).tolist()),
            float(scores.mean()),
            {name: tuple(float(f"{value:.4g}") for value in means[output_index]) for name, means in effects.items()},
        )
    return references


def _compute_effects(model: Model, table: Table, folds: Sequence[FeatureContributions]) -> dict[str, Array]:
    """Return each input's mean contribution to each output in each of its bins, with the shape (outputs, bins)."""
    row_indices, effects = np.concatenate([fold.row_indices for fold in folds]), {}
    for index, name in enumerate(table.columns):
        if histogram := model.reference_histograms.columns.get(name):
            contributions = np.concatenate([fold.contributions[:, index] for fold in folds]).T
            if len(contributions) > 1:  # a softmax ignores a shift that is common to all classes
                contributions = contributions - contributions.mean(axis=0)
            effects[name] = _average_by_bin(histogram, histogram.assign_bins(table[name][row_indices]), contributions)
    return effects


def _average_by_bin(histogram: ColumnHistogram, bin_indices: Array, contributions: Array) -> Array:
    """Return the mean of each row of `contributions` in each bin, less its overall mean. An empty bin gets 0."""
    bin_count, centered = len(histogram.counts), contributions - contributions.mean(axis=1, keepdims=True)
    totals = np.array([np.bincount(bin_indices, values, bin_count) for values in centered])
    return totals / np.maximum(np.bincount(bin_indices, minlength=bin_count), 1)
