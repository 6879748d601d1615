"""The importance of each input column, on validation rows.

A column's importance is the increase of the loss when its contribution is removed from each prediction, so a column
that only fits noise has none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.losses.base import BaseLoss
from outfold.model.additive_model import AdditiveModel
from outfold.plan.batch import apply_plan
from outfold.preprocessing.downsampling import MajorityDownsampler


@dataclass(frozen=True, eq=False)
class FeatureContributions:
    """The contributions of the input columns to the raw predictions of a sample of one fold's validation rows."""

    row_indices: Array
    contributions: Array  # (rows, inputs, outputs)
    importance: Array  # (inputs,)


def compute_fold_contributions(
    model: AdditiveModel,
    lineage: Mapping[str, frozenset[str]],
    input_names: Sequence[str],
    loss: BaseLoss,
    validation: Dataset,
    raw: Array,
) -> FeatureContributions:
    """Attribute the predictions of `model` for a sample of `validation` to the input columns.

    Parameters
    ----------
    model : AdditiveModel
        A function of the features in `validation`.
    lineage : mapping
        The input columns that each feature is derived from.
    input_names : sequence of str
        The input columns, in the order of the result.
    loss : BaseLoss
        The loss that measures importance.
    validation : Dataset
        The transformed validation rows.
    raw : ndarray of shape (rows, outputs)
        Their raw predictions, with the intercept and the offset.
    """
    max_cost = min(30 * validation.row_count + 100_000, 1_500_000)
    row_cost = max(
        sum(part.attribution_cost for part in model.components), len(input_names) * loss.output_count // 2, 1
    )
    downsampler = MajorityDownsampler.from_dataset(validation, 2, 100)
    rows, row_indices = downsampler.resample(validation), downsampler.select_row_indices(validation)
    sampled = np.sort(
        validation.create_rng("credit").permutation(rows.row_count)[: np.clip(max_cost // row_cost, 100, 5000)]
    )
    rows, row_indices = rows.take(sampled), row_indices[sampled]
    contributions = _compute_input_contributions(model, rows.table, lineage, input_names)
    y, raw, weights = loss.transform_target(rows), raw[row_indices], loss.compute_weights(rows)
    losses = loss.compute_pointwise_loss(y, raw)
    increases = [
        weights @ (loss.compute_pointwise_loss(y, raw - part) - losses) if is_used else 0.0
        for part, is_used in zip(contributions.swapaxes(0, 1), contributions.any(axis=(0, 2)), strict=True)
    ]
    return FeatureContributions(row_indices, contributions, np.array(increases) / max(rows.weights.sum(), 1e-300))


def _compute_input_contributions(
    model: AdditiveModel, table: Table, lineage: Mapping[str, frozenset[str]], input_names: Sequence[str]
) -> Array:
    input_indices = {name: index for index, name in enumerate(input_names)}
    contributions = np.zeros((len(input_names), len(model.bias), table.row_count), np.float32)
    model_lineage, table = model.plan.compute_lineage(), apply_plan(model.plan, table)
    for component in model.components:
        for name, output_index, values in component.iter_fast_contributions(table):
            sources = frozenset[str]().union(*(lineage[feature] for feature in model_lineage[name]))
            for source in sources:
                contributions[input_indices[source], output_index] += values / len(sources)
    return contributions.transpose(2, 0, 1)


def aggregate_importance(table: Table, fold_contributions: Sequence[FeatureContributions]) -> pl.DataFrame:
    """Return the importance of each column of `table` over the folds, in descending order."""
    input_names, by_fold = table.get_names(), np.array([fold.importance for fold in fold_contributions])
    columns = {
        "column": pl.Series(input_names, dtype=pl.String),
        "importance": by_fold.mean(0),
        "spread": by_fold.std(0),
    }
    return pl.DataFrame(columns).sort("importance", descending=True, maintain_order=True)
