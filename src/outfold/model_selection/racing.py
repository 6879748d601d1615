"""Racing: all candidates are evaluated on the same rows, and only those not significantly worse continue."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from outfold.data.table import Array

_MIN_CANDIDATE_COUNT = 4  # that `reduction_factor` leaves


@dataclass(eq=False)
class RacingResult[T]:
    """A candidate and its weighted losses on the rows of the rounds that it ran."""

    candidate: T
    losses: Array = field(default_factory=lambda: np.empty(0, np.float32))
    round_count: int = 0
    is_pruned: bool = False

    @property
    def mean_loss(self) -> float:
        """The mean of `losses`."""
        return float(self.losses.mean(dtype=np.float64))


def compute_paired_z_score(losses: Array, reference_losses: Array) -> float:
    """Return the number of standard errors by which `losses` are below `reference_losses` on the same rows."""
    differences = np.subtract(reference_losses, losses, dtype=np.float64)
    return float(differences.mean() / max(differences.std() / np.sqrt(len(differences)), 1e-300))


def race_candidates[T](
    candidates: Iterable[T],
    run_round: Callable[[Sequence[T], int], Iterable[Array]],
    max_rounds: int,
    pruning_z_score: float = 2.0,
    relative_tolerance: float = 0.0,
    reduction_factor: float = 1.0,
) -> list[RacingResult[T]]:
    """Rank `candidates`, best first, in rounds that end when one candidate remains or after `max_rounds`.

    `run_round(candidates, round_index)` returns each candidate's losses on that round's rows. After a round, a
    candidate is pruned if it is more than `pruning_z_score` standard errors worse than the best one.

    Two parameters shorten a race between near-equal candidates. A candidate is also pruned if it can be better by at
    most `relative_tolerance` times the loss, and each round divides their number by at least `reduction_factor`.
    """
    results = active = [RacingResult(candidate) for candidate in candidates]
    for round_index in range(max_rounds):
        round_losses = run_round([result.candidate for result in active], round_index)
        for result, losses in zip(active, round_losses, strict=True):
            result.losses, result.round_count = np.append(result.losses, losses.astype(np.float32)), round_index + 1
        active = sorted(active, key=lambda result: result.mean_loss)
        max_count = max(_MIN_CANDIDATE_COUNT, ceil(len(active) / reduction_factor))
        for rank, result in enumerate(active[1:] if round_index + 1 < max_rounds else (), 1):
            best_losses = active[0].losses - relative_tolerance * abs(active[0].mean_loss)
            result.is_pruned = rank >= max_count or compute_paired_z_score(best_losses, result.losses) > pruning_z_score
        active = [result for result in active if not result.is_pruned]
        if len(active) <= 1:
            break
    return sorted(results, key=lambda result: (-result.round_count, result.mean_loss))
