"""The reason why each unused column is not an input of the model."""

from collections.abc import Collection, Iterable, Sequence

from outfold.data.schema import Column, Role
from outfold.findings import Finding
from outfold.preprocessing.base import Drop, Step
from outfold.preprocessing.pipeline import FittedStep
from outfold.profiling.column_profile import ColumnProfile

_REASONS_BY_ROLE = {
    Role.TARGET: "the target",
    Role.WEIGHT: "the row weights",
    Role.EXPOSURE: "the exposure",
    Role.OFFSET: "the offset",
    Role.GROUP: "groups the folds",
    Role.ORDER: "orders the folds in time",
}
_REASONS_BY_FINDING_KIND = {
    "leak": "target leakage",
    "absent_from_test": "absent from the test table",
    "duplicate_columns": "duplicates another column",
    "constant": "constant",
    "repeated_entity": "identifies a recurring entity",
    "identifier": "a row identifier",
    "personal_data": "identifies people",
}


def find_exclusion_reasons(
    columns: Iterable[Column | ColumnProfile],
    findings: Sequence[Finding],
    dropped_columns: Collection[str],
    steps: Sequence[FittedStep] = (),
) -> dict[str, str]:
    """Return the reason for each of `columns` that is not kept.

    Parameters
    ----------
    columns : iterable of Column or ColumnProfile
        The columns of the table.
    findings : sequence of Finding
        The findings of the audit.
    dropped_columns : collection of str
        The columns that `drop` or a recipe excludes.
    steps : sequence of FittedStep
        The steps of the final fit.
    """
    reasons = dict.fromkeys(dropped_columns, "dropped by --drop or the recipe")
    for kind, reason in _REASONS_BY_FINDING_KIND.items():
        for finding in (finding for finding in findings if finding.kind == kind):
            reasons = dict.fromkeys(finding.columns[kind == "duplicate_columns" :], reason) | reasons
    for fitted in steps:
        reason = _describe_removal(fitted.step)
        reasons = {change.column: reason for change in fitted.changes if isinstance(change, Drop)} | reasons
    defaults = {Role.ID: "a row identifier", Role.INPUT: "not used by any learner"}
    return {
        column.name: _REASONS_BY_ROLE.get(column.role)
        or reasons.get(column.name)
        or defaults.get(column.role, column.role)
        for column in columns
        if not column.keep
    }


def _describe_removal(step: Step) -> str:
    match type(step).__name__:  # importing the classes would load the learners
        case "Select":
            return f"rejected by {vars(step)['method']} selection"
        case "DropColumns":
            return "screened out as noise, or removed by the recipe"
        case name:
            return f"removed by the step {name}"
