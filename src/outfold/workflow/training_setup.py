"""From an audited dataset, a recipe and options to a training request."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outfold.audit.audited_dataset import AuditedDataset
from outfold.audit.frequency_weights import expand_frequency_weights
from outfold.data.table import Kind, Table
from outfold.data.target import Task
from outfold.exceptions import DataError, OptionError, build_unknown_name_error
from outfold.learners.task_support import check_learner_task
from outfold.losses.base import BaseLoss
from outfold.losses.link import Link
from outfold.losses.registry import create_loss
from outfold.model_selection.custom_folds import build_outer_folds
from outfold.model_selection.threshold import ThresholdPolicy
from outfold.preprocessing.base import Step
from outfold.preprocessing.encoders import Ordinal
from outfold.training.config import Candidate, TrainingConfig, TrainingContext, build_candidates
from outfold.training.out_of_core import RemainingRows
from outfold.training.presets import select_preset_for_budget
from outfold.training.train import TrainingRequest
from outfold.workflow.options import FitOptions
from outfold.workflow.recipe_file import RecipeFile


def build_training_request(
    audited: AuditedDataset,
    recipe: RecipeFile,
    options: FitOptions,
    remaining_rows: RemainingRows,
    cpu_seconds: float,
    max_columns: int | None = None,
) -> TrainingRequest:
    """Return what to train on `audited` and any `remaining_rows`, in about `cpu_seconds` and on `max_columns`."""
    if audited.target.task is not Task.BINARY and (options.threshold is not None or options.misclassification_costs):
        raise OptionError(f"`threshold=` and `cost=` are for binary tasks, and this one is {audited.target.task}.")
    dataset, source_indices = expand_frequency_weights(audited.dataset)
    folds, loss = build_outer_folds(dataset, options.fold_count), _create_training_loss(audited, options)
    if not len(folds):
        raise DataError(
            f"The rows cannot be split into folds that are {audited.split_description}: too few of them differ."
        )
    if recipe.steps or options.select or not recipe.search_features:
        max_columns = None  # the user decides on the columns
    screened = dataset.with_table(dataset.table.select(dataset.table.get_names()[:max_columns]))  # only for its size
    preset, max_rows = select_preset_for_budget(screened, loss, options.effort, cpu_seconds / (len(folds) + 1))
    listed = [learner for learner in recipe.learners if options.learner in (None, learner.kind)]
    candidates = build_candidates(listed or preset.build_learners(screened, loss, options.learner, max_rows))
    _check_candidates(candidates, audited.target.task)
    monotone_constraints = _resolve_monotone_constraints(audited, options)
    orders = {column.name: column.category_order for column in audited.schema if column.category_order}
    rank_steps = [Ordinal([name], "mean", order=orders[name]) for name in monotone_constraints if name in orders]
    recipe_steps = [step for step in recipe.steps if step not in rank_steps]
    config = TrainingConfig(
        loss=loss,
        preset=preset,
        candidates=_filter_candidates(
            candidates, bool(monotone_constraints), bool(remaining_rows.row_count and not listed)
        ),
        race_learners=not listed,
        steps=(*rank_steps, *_build_selection_steps(audited, options), *recipe_steps),
        search_features=recipe.search_features,
        monotone_constraints=monotone_constraints,
        category_orders=orders,
        transductive_table=_select_transductive_rows(audited) if options.transductive else None,
        max_rows=max_rows,
        max_columns=max_columns,
    )
    return TrainingRequest(
        context=TrainingContext(replace(dataset, fold_roles=None), folds, config, source_indices),
        schema=audited.schema,
        target=audited.target,
        threshold_policy=ThresholdPolicy(audited.metric, options.threshold, options.misclassification_costs),
        requested_effort=options.effort,
        remaining_rows=remaining_rows,
    )


def _create_training_loss(audited: AuditedDataset, options: FitOptions) -> BaseLoss:
    loss = create_loss(audited.metric, audited.dataset.class_count, options.loss_parameters)
    if audited.dataset.exposure is None or loss.link is Link.LOG:
        return loss
    if options.loss_parameters:
        raise OptionError(f"`exposure=` needs a log link, which the metric {audited.metric!r} does not have.")
    return create_loss("poisson")


def _check_candidates(candidates: Sequence[Candidate], task: Task) -> None:
    """Raise OptionError if one of `candidates` cannot fit `task`, or cannot be combined with the others."""
    for candidate in candidates:
        kind, tags = candidate.config.kind, candidate.learner_class.tags
        check_learner_task(candidate.learner_class, task)
        if (tags.is_standalone or tags.uses_raw_columns) and any(c.family != candidate.family for c in candidates):
            raise OptionError(f"The learner {kind!r} cannot be in an ensemble. List it alone in the recipe.")


def _filter_candidates(
    candidates: Sequence[Candidate], is_monotone: bool, prefers_out_of_core: bool
) -> tuple[Candidate, ...]:
    """Keep the candidates that can obey monotone constraints and, if there are any, those that can use every row."""
    kept = [candidate for candidate in candidates if candidate.learner_class.tags.supports_monotone or not is_monotone]
    if not kept:
        raise OptionError(
            f"The learner {candidates[0].config.kind!r} does not support `monotone=`. Choose another `learner=`."
        )
    out_of_core = [candidate for candidate in kept if candidate.learner_class.tags.supports_out_of_core]
    return tuple(out_of_core if prefers_out_of_core and out_of_core else kept)


def _build_selection_steps(audited: AuditedDataset, options: FitOptions) -> list[Step]:
    if not options.select:
        return []
    from outfold.feature_selection.step import Select

    uses_metric = not audited.dataset.class_count and not options.loss_parameters and not callable(options.metric)
    return [Select(method=options.select, metric=audited.metric if uses_metric else None)]


def _resolve_monotone_constraints(audited: AuditedDataset, options: FitOptions) -> dict[str, int]:
    table, constraints = audited.dataset.table, {}
    if options.monotone and audited.target.task is Task.MULTICLASS:
        raise OptionError("`monotone=` needs a single output, and a multiclass task has one for each class.")
    for requested_name, direction in options.monotone_constraints.items():
        name = audited.raw_table.resolve_column_name(requested_name)
        if name not in table.columns:
            raise build_unknown_name_error("input column", name, table.columns)
        if table.kinds[name] not in (Kind.NUMBER, Kind.DATE) and not audited.schema[name].category_order:
            raise OptionError(
                f"`monotone=` needs numbers or dates, and {name!r} holds unordered categories. "
                "See `numeric=`, or give the column a `category_order` in the recipe."
            )
        constraints[name] = direction
    return constraints


def _select_transductive_rows(audited: AuditedDataset) -> Table:
    if audited.test_table is None:
        raise OptionError("`transductive=True` counts the values of the test table, so it needs `test=`.")
    table, real_mask = audited.test_table.select(audited.schema.input_names), audited.audit.real_test_mask
    return table if real_mask is None else table.take(np.flatnonzero(real_mask))
