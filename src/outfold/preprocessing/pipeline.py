"""Fitting of a list of steps. The pipeline owns the cross-fitting folds, so a step cannot leak the target."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.exceptions import DataError, InputError, OptionError
from outfold.model_selection.splitters import Folds, build_folds
from outfold.plan.batch import apply_plan, get_computed_outputs
from outfold.plan.lazy import apply_plan_lazily
from outfold.plan.ops import OP_NAMES, Op
from outfold.plan.plan import Plan
from outfold.preprocessing.base import ColumnChange, Drop, FeatureRole, RowStep, Step, StepOutput

INNER_FOLD_COUNT = 5


@runtime_checkable
class SupportsCrossFit(Protocol):
    """A step with a faster equivalent of `refit_by_fold`."""

    def cross_fit(self, dataset: Dataset, columns: Sequence[str], folds: Folds) -> StepOutput:
        """Return the changes for `columns` of `dataset`, and each output's out-of-fold values under `folds`."""


@runtime_checkable
class SupportsExtraRows(Protocol):
    """A step that can count unlabelled rows, such as the test rows, together with the training rows."""

    def with_extra_rows(self, table: Table) -> Step:
        """Return a copy that also counts the rows of `table`."""


@dataclass(frozen=True, eq=False)
class FittedStep:
    """A step with the columns that it selected and the changes that it returned."""

    step: Step
    columns: tuple[str, ...]
    changes: tuple[ColumnChange, ...]
    row_counts: tuple[int, int] | None = None  # before and after a row step

    @cached_property
    def feature_roles(self) -> Mapping[str, FeatureRole]:
        """The roles that the step declares for its inputs and outputs. Columns with no role are omitted.

        The outputs include temporary columns that the step drops again.
        """
        roles = dict.fromkeys(self.columns, self.step.input_role)
        for name in (change.output for change in self.changes if isinstance(change, Op)):
            roles[name] = roles.get(name, FeatureRole.NONE) | self.step.output_role
        return {name: role for name, role in roles.items() if role}

    def find_columns(self, role: FeatureRole) -> set[str]:
        """Return the columns that have `role` in this step."""
        return {name for name, roles in self.feature_roles.items() if role in roles}


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """A sequence of fitted steps. `plan` transforms new rows; `dataset` holds the transformed training rows."""

    plan: Plan
    dataset: Dataset
    steps: tuple[FittedStep, ...] = ()

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> FittedPipeline:
        """Return a pipeline with no steps on `dataset`."""
        return cls(Plan((), tuple(dataset.table.columns)), dataset)

    def find_columns(self, role: FeatureRole) -> set[str]:
        """Return the columns that have `role` in any step."""
        return {name for fitted_step in self.steps for name in fitted_step.find_columns(role)}

    def append_steps(self, steps: Iterable[Step], extra_rows: Table | None = None) -> FittedPipeline:
        """Return the pipeline with `steps` fitted and appended.

        `extra_rows` holds unlabelled rows of the pipeline's input columns, for the steps that count values. The result
        does not retain them.
        """
        fitted = self
        for step in steps:
            try:
                fitted = (
                    fitted._append_row_step(step)
                    if isinstance(step, RowStep)
                    else fitted._append_column_step(step, extra_rows)
                )
            except InputError as error:
                raise type(error)(f"{type(step).__name__}: {error}") from error
        return fitted

    def _append_column_step(self, step: Step, extra_rows: Table | None) -> FittedPipeline:
        dataset, columns = self.dataset, step.select_columns(self.dataset.table)
        if not columns:
            return replace(self, steps=(*self.steps, FittedStep(step, (), ())))
        active_step = step
        if extra_rows is not None and isinstance(step, SupportsExtraRows):
            active_step = step.with_extra_rows(apply_plan(self.plan.prune_to_outputs(columns), extra_rows))
        changes, training_values = (
            _cross_fit_step(active_step, dataset, columns)
            if step.uses_target
            else active_step.fit(replace(dataset, y=None), columns)
        )
        plan = _build_plan(changes, dataset.table)
        table = apply_plan_lazily(dataset.table, plan, training_values)
        steps = (*self.steps, FittedStep(step, tuple(columns), tuple(changes)))
        return FittedPipeline(Plan(self.plan.ops + plan.ops, plan.outputs), dataset.with_table(table), steps)

    def _append_row_step(self, step: RowStep) -> FittedPipeline:
        dataset = step.resample(self.dataset, self.plan.compute_lineage())
        return FittedPipeline(
            self.plan, dataset, (*self.steps, FittedStep(step, (), (), (self.dataset.row_count, dataset.row_count)))
        )


def fit_steps(steps: Iterable[Step], dataset: Dataset) -> FittedPipeline:
    """Fit `steps` to `dataset` in order."""
    return FittedPipeline.from_dataset(dataset).append_steps(steps)


def check_no_row_steps(steps: Iterable[Step]) -> None:
    """Raise `OptionError` if any of `steps` resamples rows."""
    for step in steps:
        if isinstance(step, RowStep):
            raise step.build_error(
                "This step changes the training rows, and a transformer cannot change y. "
                "Use it in `outfold fit --recipe` or `Classifier(recipe=...)`."
            )


def _build_plan(changes: Sequence[ColumnChange], table: Table) -> Plan:
    names = dict.fromkeys(table.columns)
    for change in changes:
        if not isinstance(change, Drop) and type(change) not in OP_NAMES:
            type_name = type(change).__name__
            raise OptionError(
                f"The step returned a {type_name}, which is not a known op. Use the ops in outfold.steps.ops."
            )
        for name in [change.column] if isinstance(change, Drop) else change.inputs:
            if name not in names:
                raise OptionError(f"The step refers to column {name!r}, which does not exist.")
        if isinstance(change, Drop):
            del names[change.column]
        else:
            names[change.output] = None
    return Plan(tuple(change for change in changes if isinstance(change, Op)), tuple(names))


def _cross_fit_step(step: Step, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
    if dataset.y is None:
        raise OptionError("This step requires a target, and none was provided.")
    folds = build_folds(dataset, INNER_FOLD_COUNT, "inner folds")
    if isinstance(step, SupportsCrossFit):
        return step.cross_fit(dataset, columns, folds)
    return refit_by_fold(step, dataset, columns, folds)


def refit_by_fold(step: Step, dataset: Dataset, columns: Sequence[str], folds: Folds) -> StepOutput:
    """Cross-fit `step` by refitting it on each of `folds`. Rows in no validation fold get missing values."""
    changes = list(step.learn(dataset, columns))
    full_plan = _build_plan(changes, dataset.table)
    out_of_fold = {name: np.full(dataset.row_count, np.nan) for name in get_computed_outputs(full_plan)}
    for train_indices, validation_indices in folds if out_of_fold else ():
        plan = _build_plan(list(step.learn(dataset.take(train_indices), columns)), dataset.table)
        transformed = apply_plan(plan, dataset.table.take(validation_indices))
        for name in out_of_fold.keys() & get_computed_outputs(plan):
            if not isinstance(transformed[name], np.ndarray):
                raise DataError(f"A step with uses_target=True must output numbers, but column {name!r} is text.")
            out_of_fold[name][validation_indices] = transformed.numbers(name)
    return changes, out_of_fold
