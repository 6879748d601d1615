"""The audit's entry point, which runs every check and builds the findings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from outfold.audit.dependence import Dependence, find_dependence
from outfold.audit.duplicates import find_duplicate_columns, find_duplicate_rows
from outfold.audit.leakage import TargetLeak, find_leaks
from outfold.audit.outliers import find_dominant_targets
from outfold.audit.synthetic_rows import compute_real_row_mask
from outfold.data.dataset import Dataset
from outfold.data.missing_codes import build_missing_code_findings
from outfold.data.schema import Role, Schema
from outfold.data.table import Array, Table
from outfold.data.target import Target
from outfold.exceptions import format_names
from outfold.findings import Finding, sort_by_severity
from outfold.stats.association import ScreeningSample, to_numeric_array
from outfold.stats.drift import compute_drift_histograms, detect_drift

_STRONG_PREDICTOR_THRESHOLD = 0.8  # the fraction of the target's variance that a single column explains
_IMBALANCE_THRESHOLD = 0.3  # the size of the rarest class over the mean class size


@dataclass(frozen=True, eq=False)
class AuditResult:
    """The findings of the audit, and their consequences for training."""

    findings: list[Finding]
    excluded_columns: set[str]  # inputs that a model must not use
    duplicate_group_codes: Array | None = None  # each row's group, if duplicate rows must stay in one fold
    dependence: Dependence = field(default_factory=Dependence)  # its findings depend on the chosen split
    real_test_mask: Array | None = None  # None unless some test rows are synthetic


def audit_table(
    schema: Schema,
    table: Table,
    target: Target | None,
    y: Array | None,
    *,
    keep: Collection[str] = (),
    test: Table | None = None,
) -> AuditResult:
    """Audit `table`, whose rows all have a usable target `y`.

    The columns in `keep` are reported but never excluded. `test` may have ids and dropped columns as well as inputs.
    """
    input_names = schema.input_names
    id_names = [name for name in schema.get_names_by_role(Role.ID) if name not in input_names]
    screened_table = table.select(dict.fromkeys([*input_names, *list_key_columns(schema)]))
    screen = ScreeningSample(screened_table, y, len(target.labels) if target else 0)
    duplicate_rows = find_duplicate_rows(screen, input_names)
    distinct_count = table.row_count if duplicate_rows is None else len(duplicate_rows)
    group_codes = None if duplicate_rows is None else duplicate_rows.codes

    leaks = find_leaks(screen, input_names, id_names, target.name, distinct_count) if target else []
    leak_names = {name for leak in leaks for name in leak.columns}
    column_sets = [names for names in find_duplicate_columns(screen, input_names) if not leak_names.issuperset(names)]
    redundant_names = (names[1:] if set(names).isdisjoint(keep) else names for names in column_sets)
    excluded_names = leak_names.union(*redundant_names).intersection(input_names).difference(keep)
    used_names = [name for name in input_names if name not in excluded_names]

    findings = [
        *_check_schema(schema, table),
        *_check_duplicate_rows(table.row_count, distinct_count),
        *(_build_leak_finding(leak, keep) for leak in leaks),
        *(_build_duplicate_columns_finding(names, excluded_names) for names in column_sets),
    ]
    real_test_mask, drift_findings, dependence = None, [], Dependence()
    if test is not None:
        test_inputs = test.select(name for name in used_names if name in test.columns)
        real_test_mask = compute_real_row_mask(test_inputs)
        drift_findings = detect_drift(*compute_drift_histograms(table, test_inputs))
        findings += [*_check_synthetic_rows(real_test_mask), *drift_findings]
    if target and y is not None:
        leak_free_names = [name for name in used_names if name not in leak_names]
        dataset = Dataset(table.select(leak_free_names), y, screen.class_count, groups=group_codes)
        dependence = find_dependence(schema, screen, leak_names, dataset, test, has_drift=bool(drift_findings))
        if not dependence.entity and distinct_count >= 50:
            findings += _check_strong_predictors(screen, leak_free_names, target, distinct_count)
        findings += _check_class_imbalance(target, y) if target.labels else find_dominant_targets(target.name, y)
    return AuditResult(sort_by_severity(findings), excluded_names, group_codes, dependence, real_test_mask)


def list_key_columns(schema: Schema) -> list[str]:
    """Return the columns of `schema` that are not inputs, but may identify an entity or a time."""
    roles = (Role.ID, Role.INPUT, Role.GROUP, Role.ORDER)
    return [column.name for column in schema if column.role in roles and not column.keep]


def _build_duplicate_columns_finding(names: Sequence[str], excluded_names: set[str]) -> Finding:
    removed_names = [name for name in names if name in excluded_names]
    action = f"The model excludes {format_names(removed_names)}." if removed_names else "Kept because of --keep."
    return Finding("duplicate_columns", tuple(names), f"{format_names(names)} are duplicate columns.", action)


def _build_leak_finding(leak: TargetLeak, keep: Collection[str]) -> Finding:
    if names := [name for name in leak.columns if name not in keep]:
        action = f"The model excludes {format_names(names)}. If a column is known at prediction time, pass --keep."
    else:
        action = "Kept because of --keep. The score is valid only if the column is known at prediction time."
    return Finding("leak", leak.columns, f"Target leakage: {leak.rule}.", action)


def _check_schema(schema: Schema, table: Table) -> Iterator[Finding]:
    if names := schema.get_names_by_role(Role.ID):
        message = f"{format_names(names)} {'is a row identifier' if len(names) == 1 else 'are row identifiers'}."
        yield Finding("identifier", tuple(names), message, "Excluded from the model, and copied to the predictions.")
    unused_names = [column.name for column in schema if column.role is Role.INPUT and not column.keep]
    if names := [name for name in unused_names if _is_constant(to_numeric_array(table[name]))]:
        message = f"{format_names(names)} {'is' if len(names) == 1 else 'are'} constant."
        yield Finding("constant", tuple(names), message, "Excluded from the model.")
    yield from build_missing_code_findings(schema)


def _is_constant(values: Array) -> bool:
    return bool((values == values[:1]).all() or np.isnan(values).all())


def _check_duplicate_rows(row_count: int, distinct_count: int) -> Iterator[Finding]:
    if distinct_count < row_count:
        message = f"{row_count - distinct_count:,} of the {row_count:,} rows duplicate the inputs of another row."
        action = "Duplicate rows stay in one fold, so that no validation row is also a training row."
        yield Finding("duplicate_rows", (), message, action)


def _check_synthetic_rows(is_real: Array | None) -> Iterator[Finding]:
    if is_real is not None:
        message = (
            f"{(~is_real).sum():,} of the {len(is_real):,} test rows appear to be synthetic: "
            "each of their values also occurs in another test row, while every other row has a unique value."
        )
        yield Finding("fake_rows", (), message, "They are scored, but --transductive excludes them from its counts.")


def _check_strong_predictors(
    screen: ScreeningSample, names: Sequence[str], target: Target, distinct_count: int
) -> Iterator[Finding]:
    for name in names:
        # Categories of one or two rows explain any target by chance.
        is_sparse = screen.is_categorical(name) and 5 * len(screen.groups[name]) > distinct_count
        if not is_sparse and (fraction := screen.compute_explained_variance(name)) >= _STRONG_PREDICTOR_THRESHOLD:
            message = f"{name!r} alone explains {min(fraction, 0.99):.0%} of the variance of {target.name!r}."
            action = "Kept. If it is not known at prediction time, exclude it with --drop."
            yield Finding("strong_predictor", (name,), message, action)


def _check_class_imbalance(target: Target, y: Array) -> Iterator[Finding]:
    counts = np.bincount(y.astype(np.intp), minlength=len(target.labels))
    if counts.min() < _IMBALANCE_THRESHOLD * counts.mean():
        message = (
            f"Only {counts.min():,} of the {len(y):,} rows ({counts.min() / len(y):.1%}) "
            f"have {target.name!r} = {target.labels[counts.argmin()]!r}."
        )
        action = "Folds are stratified by class. Evaluate the model by log loss or AUC, not by accuracy."
        yield Finding("imbalance", (target.name,), message, action)
