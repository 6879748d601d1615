"""Out-of-fold predictions as frames that have one row for each row of the training table."""

import numpy as np
import polars as pl

from outfold.audit.audited_dataset import AuditedDataset
from outfold.data.table import Array
from outfold.model.members import build_member_columns
from outfold.model.outputs import build_prediction_series, prepend_id_columns
from outfold.preprocessing.base import NameAllocator
from outfold.training.config import TrainingContext
from outfold.training.out_of_fold import predict_members
from outfold.training.train import TrainingResult


def build_oof_queries(
    audited: AuditedDataset, context: TrainingContext, training: TrainingResult, sample_mask: Array | None
) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """Return the ensemble's predictions with ids and folds, and those of its members. Unscored rows are null.

    `sample_mask` marks the rows of a large table that are in `audited`.
    """
    out_of_fold, target = training.out_of_fold, audited.target
    scored_indices = out_of_fold.row_indices
    if context.source_indices is not None:
        scored_indices = context.source_indices[scored_indices]
    row_indices, first = np.unique(scored_indices, return_index=True)  # an aggregated row has several predictions
    exposure = None if audited.dataset.exposure is None else audited.dataset.exposure[row_indices]
    ensemble_columns = build_prediction_series(
        target, out_of_fold.unit_predictions[first], out_of_fold.row_thresholds[first], exposure
    ) | {"fold": pl.Series(out_of_fold.fold_indices[first])}
    members = predict_members(context, training.cross_validation)
    member_columns = build_member_columns(target, ((name, values[first]) for name, values in members))
    table_indices, row_count = audited.usable_row_indices[row_indices], audited.raw_table.row_count
    ensemble = _scatter_rows(pl.DataFrame(ensemble_columns), table_indices, row_count).collect()
    ensemble = prepend_id_columns(audited.schema, audited.raw_table, ensemble.to_dict())
    if sample_mask is None:
        return ensemble.lazy(), _scatter_rows(pl.DataFrame(member_columns), table_indices, row_count)
    sample_indices = np.flatnonzero(sample_mask)
    return (
        _scatter_rows(ensemble, sample_indices, len(sample_mask)),
        _scatter_rows(pl.DataFrame(member_columns), sample_indices[table_indices], len(sample_mask)),
    )


def _scatter_rows(frame: pl.DataFrame, row_indices: Array, row_count: int) -> pl.LazyFrame:
    """Return a frame of `row_count` rows that has the rows of `frame` at `row_indices`, and nulls elsewhere."""
    key = NameAllocator(frame.columns).allocate_name("index")
    indexed = pl.DataFrame([*frame.get_columns(), pl.Series(key, row_indices, pl.UInt32)]).lazy()
    all_rows = pl.LazyFrame({key: np.arange(row_count, dtype=np.uint32)})
    return all_rows.join(indexed, key, "left", maintain_order="left").drop(key)
