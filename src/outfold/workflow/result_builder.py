"""From a training result to the `FitResult` that `fit` returns."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from outfold.audit.audited_dataset import AuditedDataset
from outfold.data.dataset import Dataset
from outfold.data.fingerprint import has_same_target_digest
from outfold.data.schema import Column, MeasurementLevel, Role, Schema
from outfold.data.table import Array, Kind
from outfold.evaluation.degradation import summarize_validation
from outfold.evaluation.monitoring.reference import build_score_references
from outfold.evaluation.remaining_signal import require_remaining_signal
from outfold.evaluation.segments import segment_main_inputs
from outfold.feature_generation.privacy import check_personal_columns
from outfold.findings import Finding, sort_by_severity
from outfold.inspection.effects import summarize_contributions
from outfold.inspection.importance import FeatureContributions, aggregate_importance
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import Score, compute_scores, get_metric, list_reported_metrics
from outfold.model.model import Model
from outfold.results.fit import FitResult
from outfold.training.model_checks import check_training
from outfold.training.out_of_fold import build_leaderboard
from outfold.training.train import TrainingRequest, TrainingResult
from outfold.workflow.evaluate import evaluate_test_table
from outfold.workflow.oof_frames import build_oof_queries
from outfold.workflow.options import FileOptions, FitOptions
from outfold.workflow.predict import predict
from outfold.workflow.recipe_file import RecipeFile
from outfold.workflow.test_table import list_test_only_ids


def build_fit_result(
    audited: AuditedDataset,
    request: TrainingRequest,
    training: TrainingResult,
    options: FitOptions,
    *,
    sample_mask: Array | None,
    recipe: RecipeFile,
    fingerprint: str,
    command: str,
    random_fold_score: Score | None,
) -> FitResult:
    """Return the result of a fit. `sample_mask` marks the rows of a large table that are in `audited`."""
    context, validation, out_of_fold = request.context, training.cross_validation, training.out_of_fold
    dataset, predictions, metric = context.dataset, out_of_fold.predictions, get_metric(audited.metric)
    metrics = list_reported_metrics(predictions, audited.metric)
    scores, baseline = compute_scores(predictions, metrics), compute_scores(out_of_fold.baseline_predictions, metrics)
    require_remaining_signal(audited, scores[audited.metric], baseline[audited.metric])
    contributions = [fold.contributions for fold in validation.fold_results]
    model = _add_reference_data(training.model, dataset, predictions, contributions)
    model = _add_id_columns(model, list_test_only_ids(audited.raw_table, options))
    importance = aggregate_importance(dataset.table, contributions)
    ranking = importance.filter(pl.col("importance") > 0)["column"].to_list()
    effects, samples = summarize_contributions(dataset.table, contributions, ranking, model.additive_model.plan)
    test, test_findings = evaluate_test_table(model, options, audited.metric)
    findings = [
        *test_findings,
        *check_training(context, validation, training.record),
        *audited.findings,
        *check_personal_columns(dataset.table),
    ]
    oof_query, learner_oof_query = build_oof_queries(audited, context, training, sample_mask)
    fold_masks = (out_of_fold.fold_indices == index for index in range(len(context.folds)))
    return FitResult(
        model=model,
        table_name=audited.raw_table.name,
        rows=audited.dataset.row_count if sample_mask is None else len(sample_mask),
        predictions=predictions,
        scores=scores,
        baseline=baseline,
        findings=sort_by_severity(findings),
        segmentations=segment_main_inputs(
            dataset.table.select(model.schema.input_names), ranking, out_of_fold.row_indices
        ),
        test=test,
        audited_dataset=audited,
        random_fold_score=random_fold_score,
        fold_scores=[metric.score(predictions.take(np.flatnonzero(mask))) for mask in fold_masks],
        fold_sizes=[(len(training_rows), len(validation_rows)) for training_rows, validation_rows in context.folds],
        threshold_reason=request.threshold_policy.resolve_rule(
            float(np.average(dataset.target, weights=dataset.weight))
        )[1],
        caveats=_list_caveats(has_same_target_digest(recipe.fingerprint, fingerprint), options.transductive),
        oof_query=oof_query,
        learner_oof_query=learner_oof_query,
        importance=importance,
        effects=effects,
        contribution_samples=samples,
        learner_comparison=build_leaderboard(context, validation, request.threshold_policy),
        training=training.record,
        command=command,
        steps=validation.refit.features.steps,
        recipe=_build_recipe(audited.schema, training, fingerprint).to_toml(),
        fingerprint=fingerprint,
        options={"seed": options.seed, "effort": training.record.effort, "folds": len(context.folds)},
        write_test_predictions=None if options.test is None else partial(_write_test_predictions, model, options),
        seconds=0,
    )


def _add_reference_data(
    model: Model, dataset: Dataset, predictions: PredictionSet, contributions: Sequence[FeatureContributions]
) -> Model:
    """Return `model` with the summaries of `dataset` and its out-of-fold `predictions` that drift checks use."""
    return replace(
        model,
        validation=summarize_validation(predictions, dataset.table.select(model.schema.input_names), dataset.groups),
        score_references=build_score_references(model, dataset, predictions.rates.y_pred, contributions),
    )


def _add_id_columns(model: Model, names: Sequence[str]) -> Model:
    columns = (Column(name, Role.ID, MeasurementLevel.NOMINAL, Kind.CATEGORY, keep=False) for name in names)
    return replace(model, schema=Schema((*model.schema, *columns)))


def _build_recipe(schema: Schema, training: TrainingResult, fingerprint: str) -> RecipeFile:
    """Return the recipe that repeats the steps and learners of `training`, without a feature search."""
    refit = training.cross_validation.refit
    learners = [
        member.learner_class.build_recipe_config(member.config, refit.models[member.name])
        for member in training.cross_validation.ensemble_config.members
    ]
    return RecipeFile(fingerprint, False, schema.columns, [fitted.step for fitted in refit.features.steps], learners)


def _list_caveats(is_recipe_reused: bool, is_transductive: bool) -> list[str]:
    caveats = {
        "The score is optimistically biased: the recipe was selected on these same rows.": is_recipe_reused,
        "The counts include the test table's rows, so this score will not carry over to new data.": is_transductive,
    }
    return [caveat for caveat, applies in caveats.items() if applies]


def _write_test_predictions(model: Model, options: FitOptions, path: Path) -> list[Finding]:
    file_options = {option.name: getattr(options, option.name) for option in fields(FileOptions)}
    return predict(model, options.test, output=path, **file_options).findings
