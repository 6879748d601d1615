"""Findings about training: no signal, failed learners, sampling and the deadline."""

from collections.abc import Iterator

import numpy as np

from outfold.findings import Finding
from outfold.model_selection.racing import compute_paired_z_score
from outfold.training.config import TrainingContext
from outfold.training.cross_validation import CrossValidationResult
from outfold.training.record import TrainingRecord


def check_training(
    context: TrainingContext, result: CrossValidationResult, record: TrainingRecord
) -> Iterator[Finding]:
    """Yield the findings about the cross-validation `result`, and about what `record` shows was done."""
    if not _has_signal(context, result):
        message = "On validation rows the model is not significantly better than one that ignores the inputs."
        advice = "More rows or other columns may help."
        if record.is_limited_by_deadline:
            message += " The deadline limited training, so this says little about the data."
            advice = "Fit again with a longer --time."
        yield Finding("no_signal", (), message, f"Do not rely on its predictions. {advice}")
    for name, error in record.errors.items():
        yield Finding("learner_failed", (), f"The learner {name!r} failed with {error}.", "The ensemble omits it.")
    if record.is_limited_by_deadline:
        yield Finding("deadline", (), _describe_deadline(record), "A longer --time may give a better model.")
    if max_columns := context.config.max_columns:
        message = f"Of the {len(context.dataset.table.columns):,} input columns, each fit kept about {max_columns:,}."
        action = "A univariate test on its training rows chose them. Pass --select to choose by another method."
        yield Finding("screened_columns", (), message, action)
    if statements := list(_describe_sampling(record)):
        yield Finding("sampled", (), " ".join(statements), _describe_final_fit(record))


def _has_signal(context: TrainingContext, result: CrossValidationResult) -> bool:
    dataset, loss = context.dataset, context.config.loss
    row_indices = np.concatenate([fold.row_indices for fold in result.fold_results])
    y, weights = loss.transform_target(dataset)[row_indices], loss.compute_weights(dataset)[row_indices]
    predictions = (result.raw_predictions, [fold.init_score for fold in result.fold_results])
    losses = [weights * loss.compute_pointwise_loss(y, np.concatenate(raw)) for raw in predictions]
    if dataset.groups is not None:
        codes = np.unique(dataset.groups[row_indices], return_inverse=True)[1]
        losses = [np.bincount(codes, values) for values in losses]
    return compute_paired_z_score(*losses) > 2


def _describe_deadline(record: TrainingRecord) -> str:
    effects = {
        f"lowered the effort from {record.requested_effort} to {record.effort}": record.effort
        != record.requested_effort,
        "limited the training rows": record.rows_limited_by_deadline,
        "stopped learners in the folds before they converged": record.folds_timed_out,
        "stopped the refit on the whole table": record.refit_timed_out,
        **{
            f"stopped the final fit of {member.name} at size {member.size:,}": member.stop_reason == "deadline"
            for member in record.members
        },
    }
    return f"The deadline {'; '.join(effect for effect, occurred in effects.items() if occurred)}."


def _describe_sampling(record: TrainingRecord) -> Iterator[str]:
    if record.validation_row_count < record.table_row_count:
        yield f"Cross-validation used {record.validation_row_count:,} of the table's {record.table_row_count:,} rows."
    if record.fold_row_count is not None:
        yield f"Each fold was fitted on at most {record.fold_row_count:,} of its training rows."
    elif record.rows_limited_by_deadline:
        yield "The final fit used a sample of the rows."


def _describe_final_fit(record: TrainingRecord) -> str:
    if all(member.row_count == record.table_row_count for member in record.members):
        return "The saved model was fitted on all rows, so the scores are pessimistic."
    row_counts = ", ".join(f"{member.name} on {member.row_count:,}" for member in record.members)
    return f"Of the {record.table_row_count:,} rows, the saved model's members were fitted: {row_counts}."
