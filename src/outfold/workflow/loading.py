"""From a table and options to audited training rows, for every function that fits something."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outfold.audit.audited_dataset import AuditedDataset
from outfold.audit.checks import audit_table
from outfold.audit.split_selection import select_split
from outfold.audit.time_input import exclude_unhelpful_time
from outfold.data.coercion import infer_and_coerce_table
from outfold.data.column_options import ColumnDeclaration, ColumnRoleOptions, match_column_patterns
from outfold.data.limits import check_magnitude
from outfold.data.raw_table import RawTable
from outfold.data.schema import SCORING_ROLES, Column, Role, Schema
from outfold.data.table import Array, Table
from outfold.data.target import Target, Task
from outfold.data.target_inference import EXPLICIT_TASK_REASON, infer_target, parse_target_values
from outfold.exceptions import DataError, OptionError
from outfold.findings import omit_resolved_findings, sort_by_severity
from outfold.io.data_source import TableSample
from outfold.io.readers import TableSource, read_table
from outfold.metrics.scoring import get_metric, require_applicable_metric
from outfold.stats.association import is_integer_valued
from outfold.workflow.fold_options import resolve_fold_roles
from outfold.workflow.options import ProblemOptions, TableOptions
from outfold.workflow.test_table import list_test_only_ids, read_test_table
from outfold.workflow.usable_rows import build_dataset, drop_unusable_rows

type Declarations = Sequence[ColumnDeclaration | Column]


def build_roles(options: TableOptions, declarations: Declarations = ()) -> ColumnRoleOptions:
    """Return the column options of `options`, on top of a recipe's `declarations`."""
    names = ("target", "id", "drop", "keep", "categorical", "numeric", "weight", "exposure", "group", "order_by")
    values = {name: getattr(options, name) for name in (*names, "offset", "missing", "date_order", "column_format")}
    return ColumnRoleOptions(**values, declarations=tuple(declarations))


def load_audited_dataset(
    data: TableSource, options: ProblemOptions, declarations: Declarations = (), sample: TableSample | None = None
) -> AuditedDataset:
    """Read, type and audit `data` or its `sample`, and select its split."""
    if options.target is None:
        raise OptionError("Name the column to predict with `target=`.")
    raw_table = sample.raw_table if sample else read_table(data, options.read_options)
    roles = _build_training_roles(raw_table, options, declarations)
    schema, table, report = infer_and_coerce_table(raw_table, roles)
    report.check_parse_rate()
    target, y = resolve_target(raw_table, options, options.metric if isinstance(options.metric, str) else None)
    sample_mask = None if sample is None or sample.is_complete else sample.row_mask
    fold_roles = resolve_fold_roles(options, data, raw_table, table, y, sample_mask)
    table, y, row_indices, findings = drop_unusable_rows(table, y, schema)
    _check_role_columns(schema, table, target, y)
    metric = _resolve_metric(options, target, y, schema, table)
    test_table = None
    if options.test is not None:
        schema, test_table, test_findings = read_test_table(options, schema)
        findings += test_findings
    scored_names = [*schema.input_names, *schema.get_names_by_role(*SCORING_ROLES)]
    kept_names = {raw_table.resolve_column_name(column.name) for column in declarations if column.keep}
    kept_names.update(match_column_patterns(raw_table, options.keep))
    audit = audit_table(schema, table, target, y, keep=kept_names, test=test_table)
    schema, test_table = schema.exclude_inputs(audit.excluded_columns), test_table and test_table.select(scored_names)
    dataset = build_dataset(schema, table, target, y, options.seed)
    dataset = dataset if fold_roles is None else replace(dataset, fold_roles=fold_roles[row_indices])
    split = select_split(dataset, schema, table, audit, test_table, options.split)
    if (entity := audit.dependence.entity) and split.dataset.groups is not None and entity.id_column:
        schema = schema.exclude_inputs({entity.id_column} - kept_names)  # new entities have new ids
    schema, time_findings = exclude_unhelpful_time(schema, split.dataset, kept_names)
    dataset = split.dataset.with_table(table.select(schema.input_names))
    if not dataset.weights.any():
        raise DataError(f"The weights in {options.weight!r} are all zero.")
    dropped = roles.get_dropped_columns(raw_table)
    audit_findings = omit_resolved_findings(sort_by_severity(split.findings), dropped)
    return AuditedDataset(
        raw_table=raw_table,
        schema=schema,
        target=target,
        metric=metric,
        usable_row_indices=row_indices,
        table=table,
        dataset=dataset,
        test_table=test_table,
        test_row_count=None if test_table is None else test_table.row_count,
        audit=audit,
        findings=[*audit_findings, *findings, *time_findings, *report.to_findings()],
        split_description=split.description,
        dropped_columns=dropped,
    )


def resolve_target(raw_table: RawTable, options: TableOptions, metric: str | None = None) -> tuple[Target, Array]:
    """Return the target and its values. `metric` or an exposure decides the task where integers are ambiguous."""
    assert options.target is not None
    tasks = tuple(Task) if metric is None else get_metric(metric).tasks
    task = options.task or (Task.REGRESSION if options.exposure or tasks == (Task.REGRESSION,) else None)
    target = infer_target(raw_table, options.target, task, options.positive, options.missing)
    y = parse_target_values(raw_table, target)
    if task is None and target.task is Task.REGRESSION and target.task not in tasks and is_integer_valued(y):
        target = infer_target(raw_table, options.target, Task.MULTICLASS, options.positive, options.missing)
        y = parse_target_values(raw_table, target)
    if options.task is None and target.task_reason == EXPLICIT_TASK_REASON:
        target = replace(target, task_reason="there is an exposure" if options.exposure else f"the metric is {metric}")
    return target, y


def _build_training_roles(
    raw_table: RawTable, options: ProblemOptions, declarations: Declarations
) -> ColumnRoleOptions:
    """Return the column options with any fold column dropped, and without the ids that only the test table has."""
    if options.fold_column is not None:
        options = replace(options, drop=(*options.drop, raw_table.resolve_column_name(options.fold_column)))
    test_ids = list_test_only_ids(raw_table, options)
    return build_roles(replace(options, id=tuple(name for name in options.id if name not in test_ids)), declarations)


def _check_role_columns(schema: Schema, table: Table, target: Target, y: Array) -> None:
    if target.task is Task.MULTICLASS and schema.get_name_by_role(Role.OFFSET):
        raise OptionError("`offset=` needs a single output, and a multiclass task has one for each class.")
    for column in schema:
        if column.role in (Role.TARGET, Role.WEIGHT, Role.EXPOSURE):
            values = y if column.role is Role.TARGET else table.numbers(column.name)
            check_magnitude(float(np.abs(values).max()), column.role, column.name)


def _resolve_metric(options: ProblemOptions, target: Target, y: Array, schema: Schema, table: Table) -> str:
    has_exposure = schema.get_name_by_role(Role.EXPOSURE) is not None
    if y.min() == y.max():
        raise DataError(f"The target {target.name!r} has one value in all usable rows, so there is nothing to predict.")
    if has_exposure and (target.task is not Task.REGRESSION or y.min() < 0):
        raise OptionError("`exposure=` needs a target of counts or amounts, none of them negative.")
    metric = options.metric or ("poisson" if has_exposure else "logloss" if target.labels else "rmse")
    if not isinstance(metric, str):
        from outfold.metrics.scorer import wrap_scorer  # imports scikit-learn

        return wrap_scorer(metric, target, y, build_dataset(schema, table, target, y).weights)
    require_applicable_metric(metric, target.task, y, options.loss_parameters)
    if metric == "qwk" and target.task is Task.MULTICLASS and isinstance(target.labels[0], str):
        raise OptionError(f"The metric qwk needs ordered classes. Replace the text in {target.name!r} by numbers.")
    return metric
