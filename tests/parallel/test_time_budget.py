from math import inf

from hypothesis import given
from hypothesis import strategies as st

from outfold.parallel.time_budget import TimeBudget


class ManualClock:
    def __init__(self):
        self.time = 0.0

    def __call__(self):
        return self.time


def test_budget_expires_at_deadline():
    clock = ManualClock()
    budget = TimeBudget(10, clock)
    clock.time = 4
    assert (budget.remaining_seconds, budget.is_expired) == (6, False)
    clock.time = 12
    assert (budget.remaining_seconds, budget.is_expired) == (0, True)


def test_unused_time_passes_to_next_allocation():
    clock = ManualClock()
    budget = TimeBudget(12, clock)
    assert budget.allocate_fraction(1 / 3).remaining_seconds == 4
    clock.time = 2
    assert budget.allocate_fraction(1 / 2).remaining_seconds == 5


def test_default_budget_is_unlimited():
    assert TimeBudget().allocate_fraction(0.01).remaining_seconds == inf


@given(st.integers(0, 100), st.integers(0, 100), st.integers(0, 100))
def test_limit_and_extension_bound_remaining_time(deadline, time, seconds):
    budget = TimeBudget(deadline, lambda: time)
    assert budget.limit_to(seconds).remaining_seconds == min(budget.remaining_seconds, seconds)
    assert budget.extend_to(seconds).remaining_seconds == max(budget.remaining_seconds, seconds)
