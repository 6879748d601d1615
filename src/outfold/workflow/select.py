"""`select`: feature selection among a table's input columns."""

import time
from dataclasses import replace
from typing import Any, Unpack

from outfold.data.column_options import match_column_patterns
from outfold.exceptions import OptionError
from outfold.feature_selection.search import select_columns, should_limit_classes
from outfold.findings import Finding, sort_by_severity
from outfold.io.atomic_write import check_output_path
from outfold.io.readers import TableSource
from outfold.learners.config import MAX_BOOSTED_OUTPUTS
from outfold.parallel.cluster import open_executor
from outfold.results.selection import SelectionResult
from outfold.utils.progress import ProgressCallback, ignore_progress
from outfold.workflow.keywords import FilePath, SelectKeywords, document_options
from outfold.workflow.loading import load_audited_dataset
from outfold.workflow.options import SelectOptions


@document_options(SelectOptions)
def select(
    data: TableSource,
    target: str | None = None,
    *,
    k: int | None = None,
    output: FilePath | None = None,
    progress: ProgressCallback = ignore_progress,
    **keywords: Unpack[SelectKeywords],
) -> SelectionResult:
    """Select the input columns that predict the target.

    Parameters
    ----------
    data : path or frame
        The table.
    target : str
        The column to predict.
    k : int, optional
        The number of columns to select. By default the method decides.
    output : path, optional
        The HTML report to write.
    progress : callable, optional
        Called with the current phase and its finished fraction.

    Returns
    -------
    SelectionResult
        The selected columns, the ranking and the search path.
    """
    start_time = time.time()
    options = SelectOptions.from_keywords({"target": target, **keywords})
    config = options.to_selection_config(k)
    if output is not None:
        check_output_path(output, [data, options.test])
    with open_executor(options.cluster, options.threads) as executor:
        progress("Reading and auditing", 0)
        audited = load_audited_dataset(data, replace(options, task=options.task or _infer_task(options.learner)))
        if (input_count := len(audited.schema.input_names)) < (k or 1):
            subject = f"k is {k:,}, but there" if k else "There"
            raise OptionError(
                f"{subject} are {input_count:,} input columns. `outfold profile` shows which are excluded."
            )
        config = replace(
            config, metric=audited.metric, start=list(match_column_patterns(audited.raw_table, options.start))
        )
        selection = select_columns(audited.dataset, config, executor, progress)
    findings = list(audited.findings)
    if should_limit_classes(audited.dataset, config):
        message = f"The search and its scores use the {MAX_BOOSTED_OUTPUTS} most frequent classes."
        findings.append(Finding("sampled", (audited.target.name,), message, "Pass --exact to use every class."))
    if not selection.selected and selection.method != "variance":
        message = (
            f"Nothing was selected: by {selection.method}, no column predicts {audited.target.name!r} beyond chance."
        )
        findings.append(
            Finding("no_signal", (), message, "Check the target, lower any threshold, or add rows or columns.")
        )
    result = SelectionResult(
        **vars(selection),
        table_name=audited.raw_table.name,
        target=audited.target,
        table_row_count=audited.dataset.row_count,
        split_description=audited.split_description,
        split_kind=audited.split_kind,
        findings=sort_by_severity(findings),
        seconds=time.time() - start_time,
    )
    if output is not None:
        result.save(output)
    return replace(result, seconds=time.time() - start_time)


def _infer_task(learner: Any) -> str | None:
    """Return "regression" for a scikit-learn regressor, which decides that a few integers are not classes."""
    get_tags = getattr(learner, "__sklearn_tags__", None)
    is_regressor = get_tags and not isinstance(learner, type) and get_tags().estimator_type == "regressor"
    return "regression" if is_regressor else None
