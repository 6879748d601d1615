"""A time limit that is divided among the phases of a fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf


@dataclass(frozen=True)
class TimeBudget:
    """The time until a deadline. The default is unlimited.

    Parameters
    ----------
    deadline : float, default=inf
        The reading of `clock` at which the budget expires.
    clock : callable, default=time.time
        Returns the time in seconds. The wall clock is the default because cluster workers share it.
    """

    deadline: float = inf
    clock: Callable[[], float] = time.time

    @property
    def remaining_seconds(self) -> float:
        """The seconds until the deadline, or 0 after it."""
        return max(self.deadline - self.clock(), 0)

    @property
    def is_expired(self) -> bool:
        """Whether the deadline has passed."""
        return self.clock() >= self.deadline

    def allocate_fraction(self, fraction: float) -> TimeBudget:
        """Return a budget of `fraction` of the remaining time."""
        return self.limit_to(self.remaining_seconds * fraction)

    def limit_to(self, seconds: float) -> TimeBudget:
        """Return this budget, shortened if needed so that at most `seconds` remain."""
        return replace(self, deadline=min(self.deadline, self.clock() + seconds))

    def extend_to(self, seconds: float) -> TimeBudget:
        """Return this budget, extended if needed so that at least `seconds` remain."""
        return replace(self, deadline=max(self.deadline, self.clock() + seconds))
