"""The choice of cross-validation split: random, grouped, out-of-time, or both grouped and out-of-time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from outfold.audit.checks import AuditResult
from outfold.audit.dependence import Dependence
from outfold.data.dataset import Dataset
from outfold.data.schema import Role, Schema
from outfold.data.table import Array, Table
from outfold.exceptions import format_names
from outfold.findings import Finding
from outfold.model_selection.custom_folds import are_folds_forward, are_groups_separated, check_declared_dependence
from outfold.model_selection.split_inference import infer_split_from_test

_APPLIED_ACTION = (
    "Scoring and model selection use {folds} folds. If new rows are sampled like these, pass --split random."
)
_NOT_APPLIED_ACTION = "Ignored because of --split random. --split auto uses {folds} folds."
_SPLIT_DUPLICATES_ACTION = "Duplicate rows may be in different folds because of --split random."
_CUSTOM_ACTIONS = {  # by whether the folds respect the dependence
    True: "The custom folds are {folds}, so the score accounts for this.",
    False: "The custom folds are not {folds}. The score is optimistic unless new rows are sampled like these.",
}
_CUSTOM_DUPLICATES_ACTION = "Duplicate rows are in different custom folds, which can bias the score optimistically."


@dataclass(frozen=True, eq=False)
class SplitChoice:
    """A dataset with the groups and the order that determine its folds."""

    dataset: Dataset
    description: str
    findings: list[Finding]  # those of the audit, plus those on the dependence between rows


def select_split(
    dataset: Dataset, schema: Schema, table: Table, audit: AuditResult, test: Table | None, mode: str
) -> SplitChoice:
    """Set the groups and the order of `dataset`.

    Custom folds and the roles in `schema` take precedence. If `mode` is `auto`, they are followed by the split inferred
    from `test`, and then by the dependence that `audit` found in `table`, which has all columns.
    """
    if dataset.fold_roles is not None:
        return _apply_custom_split(dataset, dataset.fold_roles, table, audit)
    clauses = [f"forward in {name!r}" for name in schema.get_names_by_role(Role.ORDER)]
    clauses += [f"grouped by {name!r}" for name in schema.get_names_by_role(Role.GROUP)]
    if mode == "random":
        findings = _replace_duplicates_action(audit.findings, _SPLIT_DUPLICATES_ACTION)
        findings += audit.dependence.list_findings(_NOT_APPLIED_ACTION)
        return SplitChoice(dataset, ", ".join(clauses) or "stratified", findings)
    if inferred_split := None if clauses or test is None else infer_split_from_test(dataset, test):
        dataset, clauses = inferred_split[0], [inferred_split[1]]
    if (time := audit.dependence.time) and dataset.order is None:
        dataset = replace(dataset, order=time.values)
        clauses.append(f"forward in {time.column!r}" if time.column else "forward in row order")
    if (entity := audit.dependence.entity) and dataset.groups is None:
        dataset = replace(dataset, groups=entity.compute_groups(table))
        clauses.append(f"grouped by {format_names(entity.columns)}")
    if dataset.groups is None and audit.duplicate_group_codes is not None and not inferred_split:
        dataset = replace(dataset, groups=audit.duplicate_group_codes)
        clauses.append("with duplicate rows in one fold")
    findings = [*audit.findings, *audit.dependence.list_findings(_APPLIED_ACTION)]
    return SplitChoice(dataset, ", ".join(clauses) or "stratified", findings)


def _apply_custom_split(dataset: Dataset, roles: Array, table: Table, audit: AuditResult) -> SplitChoice:
    """Keep the custom folds. Inner folds and intervals use the dependence in `audit` only where `roles` respect it."""
    check_declared_dependence(dataset)
    entity, time, findings = audit.dependence.entity, audit.dependence.time, list(audit.findings)
    if entity:
        is_applied = are_groups_separated(roles, groups := entity.compute_groups(table))
        dataset = replace(dataset, groups=groups) if is_applied else dataset
        findings += Dependence(entity=entity).list_findings(_CUSTOM_ACTIONS[is_applied])
    if time:
        is_applied = are_folds_forward(roles, time.values)
        dataset = replace(dataset, order=time.values) if is_applied else dataset
        findings += Dependence(time=time).list_findings(_CUSTOM_ACTIONS[is_applied])
    if audit.duplicate_group_codes is not None and not are_groups_separated(roles, audit.duplicate_group_codes):
        findings = _replace_duplicates_action(findings, _CUSTOM_DUPLICATES_ACTION)
    elif dataset.groups is None:
        dataset = replace(dataset, groups=audit.duplicate_group_codes)
    return SplitChoice(dataset, "user-defined", findings)


def _replace_duplicates_action(findings: Iterable[Finding], action: str) -> list[Finding]:
    return [replace(finding, action=action) if finding.kind == "duplicate_rows" else finding for finding in findings]
