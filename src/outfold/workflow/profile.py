"""`profile`: the description and the audit of a table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import log
from typing import Unpack

from outfold.audit.adversarial_validation import AdversarialValidationResult, run_adversarial_validation
from outfold.audit.checks import AuditResult, audit_table
from outfold.data.coercion import infer_and_coerce_table
from outfold.data.column_options import match_column_patterns
from outfold.exceptions import format_names
from outfold.findings import Finding, omit_resolved_findings, sort_by_severity
from outfold.io.atomic_write import check_output_path
from outfold.io.data_source import TableSample
from outfold.io.readers import TableSource
from outfold.parallel.cluster import open_executor
from outfold.parallel.executor import Executor
from outfold.profiling.streaming_counts import TableCounts
from outfold.profiling.table_profile import TableProfile, profile_table
from outfold.profiling.table_scan import count_all_rows, draw_profile_sample
from outfold.results.profile import ProfileResult
from outfold.workflow.keywords import FilePath, ProfileKeywords, document_options
from outfold.workflow.loading import build_roles, resolve_target
from outfold.workflow.options import ProfileOptions
from outfold.workflow.test_table import read_test_table
from outfold.workflow.usable_rows import drop_unusable_rows

_SCHEMA_FINDING_KINDS = ("identifier", "missing_code")


@document_options(ProfileOptions)
def profile(
    data: TableSource, target: str | None = None, *, output: FilePath | None = None, **keywords: Unpack[ProfileKeywords]
) -> ProfileResult:
    """Describe a table's columns, and audit it for leakage, drift and dependent rows.

    Parameters
    ----------
    data : path or frame
        The table.
    target : str, optional
        The column to predict. The checks for leakage, dependent rows and signal need it.
    output : path, optional
        The HTML report to write.

    Returns
    -------
    ProfileResult
        The column profiles, the correlations and the findings.
    """
    options = ProfileOptions.from_keywords({"target": target, **keywords})
    if output is not None:
        check_output_path(output, [data, options.test])
    with open_executor(options.cluster, options.threads) as executor:
        result = _build_profile(data, options, executor)
    if output is not None:
        result.save(output)
    return result


def _build_profile(data: TableSource, options: ProfileOptions, executor: Executor) -> ProfileResult:
    sample, roles = draw_profile_sample(data, options.read_options, executor), build_roles(options)
    schema, table, report = infer_and_coerce_table(sample.raw_table, roles)
    counts = target = y = test_table = test_sample = None
    if not sample.is_complete:
        counts, full_report = count_all_rows(sample, schema.columns, executor)
        report = replace(full_report, columns={name: full_report.columns[name] for name in report.columns})
    report.check_parse_rate()
    findings = [finding for finding in report.to_findings() if finding.kind not in ("unseen_levels", "new_blanks")]
    if options.target is not None:
        target, y = resolve_target(sample.raw_table, options)
        usable_table, y, _, row_findings = drop_unusable_rows(table, y, schema)
        counts, table = counts or (TableCounts.from_table(table) if row_findings else None), usable_table
        findings += _label_sampled_findings(row_findings, sample)
    shared_schema = schema
    if options.test is not None:
        test_sample = draw_profile_sample(options.test, options.read_options, executor)
        shared_schema, test_table, test_findings = read_test_table(replace(options, test=test_sample.raw_table), schema)
        findings += _label_sampled_findings(test_findings, test_sample)
    audit = audit_table(
        schema, table, target, y, keep=match_column_patterns(sample.raw_table, options.keep), test=test_table
    )
    if test_sample and not test_sample.is_complete:  # a value that is unique in a sample need not be so in the table
        audit = replace(audit, real_test_mask=None, findings=[f for f in audit.findings if f.kind != "fake_rows"])
    schema = shared_schema.exclude_inputs(audit.excluded_columns)
    test_inputs, dropped = (
        test_table and test_table.select(shared_schema.input_names),
        roles.get_dropped_columns(sample.raw_table),
    )
    facts = profile_table(schema, table, target, y, test_inputs, sample.head, counts, dropped=dropped)
    facts = replace(facts, test_row_count=test_sample.total_row_count) if test_sample else facts
    adversarial = (
        None if test_table is None else run_adversarial_validation(table, test_table.select(schema.input_names))
    )
    audit_findings = [
        *omit_resolved_findings(audit.findings, dropped),
        *_check_dependence_and_signal(audit, facts),
        *_check_multivariate_drift(adversarial, audit),
    ]
    findings = sort_by_severity([*findings, *_label_sampled_findings(audit_findings, sample)])
    synthetic_rows = [] if audit.real_test_mask is None else (~audit.real_test_mask).nonzero()[0].tolist()
    return ProfileResult(sample.raw_table.name, target, facts, findings, adversarial, synthetic_rows)


def _label_sampled_findings(findings: Iterable[Finding], sample: TableSample) -> list[Finding]:
    label = "" if sample.is_complete else f" (From a sample of {sample.raw_table.row_count:,} rows.)"
    return [f if f.kind in _SCHEMA_FINDING_KINDS else replace(f, message=f.message + label) for f in findings]


def _check_dependence_and_signal(audit: AuditResult, facts: TableProfile) -> Iterator[Finding]:
    yield from audit.dependence.list_findings("`outfold fit` uses {folds} folds, unless given --split random.")
    negative_log_p_values = [column.negative_log_p_value for column in facts.columns if column.keep]
    if facts.target and negative_log_p_values and max(negative_log_p_values) < log(20 * len(negative_log_p_values)):
        message = f"No single column is significantly associated with {facts.target.name!r}."
        yield Finding("no_signal", (), message, "Columns may still predict it together: `outfold fit` measures that.")


def _check_multivariate_drift(result: AdversarialValidationResult | None, audit: AuditResult) -> Iterator[Finding]:
    drifted_names = {name for finding in audit.findings if finding.kind == "drift" for name in finding.columns}
    if result and not drifted_names.issuperset(result.columns[:1]):
        message = (
            f"A classifier separates test rows from training rows (AUC {result.auc.value:.2f}), "
            f"mostly by {format_names(result.columns)}."
        )
        action = "Check how the two tables were made. Scores on the training rows may not carry over."
        yield Finding("drift", result.columns, message, action)
