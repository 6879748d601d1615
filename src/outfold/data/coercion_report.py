"""Counts of the values that coercion could not use, and the findings that report them."""

import re
from collections import Counter
from dataclasses import dataclass, field

from outfold.exceptions import DataError, format_count, format_names
from outfold.findings import Finding

_MAX_EXAMPLES = 3
_SET_FIELDS = ("examples", "currencies")
_UNLISTED_MARGIN = 4  # rows; one rare category can have this many
_UNPARSABLE_HINT = (
    "Expected numbers or dates. Check that it is the intended column, and correct its values or its format."
)
_SERIAL_DATE_HINT = "These look like spreadsheet serial day numbers. Format the column as dates, and save it again."


@dataclass(frozen=True)
class ColumnCoercionReport:
    """The coercion counts of one column. Reports of consecutive batches can be added."""

    row_count: int = 0
    valid_count: int = 0  # values that were coerced
    unparsable_count: int = 0  # non-null values that are not a number or a date
    placeholder_count: int = 0  # `?`, `#N/A`, infinity and the like, among numbers or dates
    unseen_count: int = 0
    expected_unlisted: float = 0.0  # rows expected to have a rare training category that the model does not store
    new_missing_count: int = 0  # missing values in a column that had none in training
    examples: tuple[str, ...] = ()  # of unparsable values or unseen categories
    currencies: frozenset[str] = frozenset()

    def __add__(self, other: ColumnCoercionReport) -> ColumnCoercionReport:
        counts = {name: count + getattr(other, name) for name, count in vars(self).items() if name not in _SET_FIELDS}
        examples = select_examples([*self.examples, *other.examples])
        return ColumnCoercionReport(**counts, examples=examples, currencies=self.currencies | other.currencies)

    def format_row_fraction(self, count: int) -> str:
        """Format `count` as a fraction of `row_count`, such as `2 of 6 rows (33.3%)`."""
        return f"{count:,} of {format_count(self.row_count, 'row')} ({count / self.row_count:.1%})"


def select_examples(texts: list[str]) -> tuple[str, ...]:
    """Return the first distinct `texts`, truncated for display."""
    return tuple(text[:40] for text in list(dict.fromkeys(texts))[:_MAX_EXAMPLES])


@dataclass(frozen=True)
class CoercionReport:
    """The coercion counts of a table, by column name. Reports of consecutive batches can be added."""

    columns: dict[str, ColumnCoercionReport] = field(default_factory=dict)
    skipped_rows: tuple[str, ...] = ()  # rows of the file that are not data
    findings: tuple[Finding, ...] = ()  # of type inference

    def __add__(self, other: CoercionReport) -> CoercionReport:
        added = {
            name: self.columns.get(name, ColumnCoercionReport()) + report for name, report in other.columns.items()
        }
        return CoercionReport(
            self.columns | added, self.skipped_rows + other.skipped_rows, self.findings + other.findings
        )

    def to_findings(self) -> list[Finding]:
        """Return findings for skipped rows, unparsable values, unseen categories and new missing values."""
        findings = [
            Finding("skipped_rows", (), f"{row} is not data{f' ({count:,} times)' * (count > 1)}.", "Skipped.")
            for row, count in Counter(self.skipped_rows).items()
        ]
        for name, report in self.columns.items():
            examples, format_rows = format_names(report.examples), report.format_row_fraction
            if failure_count := report.unparsable_count + report.placeholder_count:
                message = f"{name!r} cannot be read in {format_rows(failure_count)}, such as {examples}."
                findings.append(Finding("unreadable", (name,), message, "These values are treated as missing."))
            if len(report.currencies) > 1:
                message = f"{name!r} mixes the currencies {format_names(sorted(map(str.upper, report.currencies)))}."
                action = "The amounts are read on one scale. Convert them to one currency."
                findings.append(Finding("mixed_currencies", (name,), message, action))
            if report.unseen_count > (report.expected_unlisted and 2 * report.expected_unlisted + _UNLISTED_MARGIN):
                status = "rare or absent" if report.expected_unlisted else "not seen"
                message = (
                    f"{name!r} has categories that were {status} in training in {format_rows(report.unseen_count)}, "
                    f"such as {examples}."
                )
                findings.append(Finding("unseen_levels", (name,), message, "They are scored as unknown categories."))
            if report.new_missing_count:
                message = (
                    f"{name!r} was complete in training, but is missing in {format_rows(report.new_missing_count)}."
                )
                findings.append(Finding("new_blanks", (name,), message, "These values are imputed."))
        return [*self.findings, *findings]

    def check_parse_rate(self) -> None:
        """Raise `DataError` if any column has more unparsable values than valid ones."""
        for name, report in self.columns.items():
            if report.unparsable_count > report.valid_count:
                is_serial = all(re.fullmatch(r"\d{5}([.,]\d+)?", text) for text in report.examples)
                raise DataError(
                    f"Column {name!r} is mostly unreadable: {report.format_row_fraction(report.unparsable_count)}, "
                    f"such as {format_names(report.examples)}. {_SERIAL_DATE_HINT if is_serial else _UNPARSABLE_HINT}"
                )
