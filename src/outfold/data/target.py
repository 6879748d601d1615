"""The prediction target and its task."""

from dataclasses import dataclass
from enum import StrEnum

type Label = bool | int | float | str


class Task(StrEnum):
    """The type of prediction problem."""

    BINARY = "binary"
    MULTICLASS = "multiclass"
    REGRESSION = "regression"


@dataclass(frozen=True)
class Target:
    """The target column, with its task and class labels."""

    name: str
    task: Task
    labels: tuple[Label, ...] = ()  # in their original type; in a binary task the positive class is last
    task_reason: str = ""  # why this task was chosen
    missing_tokens: tuple[str, ...] = ()  # the tokens in `missing=`
    decimal_mark: str | None = None  # the decimal mark of a regression target that was text in training

    @property
    def positive_label(self) -> Label | None:
        """The positive class of a binary task, or None."""
        return self.labels[1] if self.task is Task.BINARY else None

    @property
    def probability_columns(self) -> list[str]:
        """The name of the output column for each class probability."""
        return [f"probability_{label}" for label in self.labels]
