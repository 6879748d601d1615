"""A learner's configuration, and the problem size from which defaults are derived."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

MAX_BOOSTED_OUTPUTS = 100  # a round fits a tree for each class, so with more classes boosting runs only on request
_MAX_SCHEDULED_LEARNING_RATE = 0.25


@dataclass(frozen=True)
class Learner:
    """The configuration of one learner: a `[[learners]]` table of recipe.toml.

    Parameters
    ----------
    name : str, default=""
        The name in reports. By default it is `kind`.
    kind : str, default="lightgbm"
        A built-in kind of learner, or one added by `outfold.register_learner`.
    features : {"derived", "plain"}, default="derived"
        "plain" leaves out crosses, arithmetic and encodings of numeric columns.
    parameters : dict, default={}
        The learner's hyperparameters.
    grid : dict of lists, default={}
        Hyperparameters to search. Every combination is cross-validated, and the best is kept.
    rounds : int, optional
        A fixed number of boosting rounds or optimizer steps. By default it is chosen by early stopping.
    hasten_after : int, optional
        The LightGBM round after which the learning rate grows in proportion to the round.
    refits : int, default=1
        The number of fits on all rows, with different seeds, that the saved model averages. A fold fits one.
    """

    name: str = ""
    kind: str = "lightgbm"
    features: Literal["plain", "derived"] = "derived"
    parameters: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    rounds: int | None = None
    hasten_after: int | None = None
    refits: int = 1

    def compute_learning_rate(self, round_index: int) -> float:
        """Return the learning rate at `round_index`. A booster that still improves late tolerates a higher rate."""
        rate = self.parameters.get("learning_rate", 0.1)
        if not self.hasten_after:
            return rate
        return max(rate, min(rate * round_index / self.hasten_after, _MAX_SCHEDULED_LEARNING_RATE))


@dataclass(frozen=True)
class ProblemSize:
    """The dimensions of a training problem. Default hyperparameters depend on these, and never on target values."""

    row_count: int
    column_count: int
    output_count: int
    is_classification: bool
    learning_rate_multiplier: float = 1.0
    high_round_cost: float = np.inf

    @property
    def round_cost(self) -> float:
        """The approximate cost of one boosting round."""
        return self.row_count * (self.column_count + 20) * self.output_count

    @property
    def is_costly(self) -> bool:
        """Whether fits take so long that a learner must improve the ensemble substantially to be worth one."""
        return self.round_cost >= self.high_round_cost

    def scale_learning_rate(self, rate: float) -> float:
        """Return `rate`, raised for a costly problem so that the training time grows more slowly than the table."""
        factor = float(np.clip((self.round_cost / 1e6) ** (0.4 if self.is_costly else 0.25), 0.6, 2.5))
        return round(min(0.3, rate * self.learning_rate_multiplier * factor), 3)

    def limit_min_leaf_size(self, row_count: int) -> int:
        """Return the minimum leaf size `row_count`, lowered so that a small table can still be split."""
        return max(2, min(row_count, self.row_count // 15))

    def adjust_feature_fraction(self, fraction: float) -> float:
        """Return the column `fraction`, raised so that each tree has at least three columns."""
        return round(min(1.0, max(fraction, 3 / max(self.column_count, 1))), 2)
