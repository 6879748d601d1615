"""What training did, as opposed to what was requested. Every statement in a report comes from this record."""

from dataclasses import dataclass, field
from typing import Literal

# `validation`: at the size that the folds selected. `fixed`: at its only size. `deadline`: short of either.
type StopReason = Literal["validation", "fixed", "deadline"]


@dataclass(frozen=True)
class MemberRecord:
    """The final fit of one member of the ensemble."""

    name: str
    row_count: int  # before the downsampling of a majority class, which weights compensate for
    size: int  # boosting rounds, optimizer steps or the position on a regularization path
    stop_reason: StopReason


@dataclass(frozen=True)
class TrainingRecord:
    """The effort, the row counts and the members of a finished fit."""

    requested_effort: str
    effort: str
    table_row_count: int  # the usable rows of the whole table
    validation_row_count: int  # those in cross-validation
    fold_row_count: int | None  # the most that a fold was fitted on, if that was a sample of its training rows
    folds_timed_out: bool
    rows_limited_by_deadline: bool
    members: tuple[MemberRecord, ...]  # those with a positive weight
    refit_timed_out: bool = False  # a large table's refit on all rows
    errors: dict[str, str] = field(default_factory=dict)  # by failed learner

    @property
    def is_limited_by_deadline(self) -> bool:
        """Whether the deadline changed anything."""
        return (
            self.effort != self.requested_effort
            or self.folds_timed_out
            or self.rows_limited_by_deadline
            or self.refit_timed_out
            or any(member.stop_reason == "deadline" for member in self.members)
        )

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        members = [
            {"name": member.name, "rows": member.row_count, "size": member.size, "stopped_by": member.stop_reason}
            for member in self.members
        ]
        return {
            "requested_effort": self.requested_effort,
            "validation_rows": self.validation_row_count,
            "fold_rows": self.fold_row_count,
            "limited_by_deadline": self.is_limited_by_deadline,
            "members": members,
        }
