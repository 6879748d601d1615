"""What each effort means."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from outfold.data.dataset import Dataset
from outfold.feature_generation.config import SearchLimits
from outfold.learners.config import MAX_BOOSTED_OUTPUTS, Learner, ProblemSize
from outfold.learners.registry import get_learner_class
from outfold.losses.base import BaseLoss
from outfold.preprocessing.downsampling import MajorityDownsampler
from outfold.training import portfolio


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The settings of one effort. They fix an amount of work, so a seed reproduces its model."""

    effort: str
    build_portfolio: Callable[[ProblemSize], portfolio.Portfolio]
    learning_rate_multiplier: float
    high_round_cost: float  # from it on, only learners that matter much are fitted
    search_limits: SearchLimits
    max_fold_rows: int  # after downsampling; more rows hardly change a fold's score or choices
    majority_ratio: int  # majority rows kept for each other row
    min_majority_rows: int
    values_per_second: float  # on one core, for fitting a deadline

    def create_downsampler(self, dataset: Dataset) -> MajorityDownsampler:
        """Return the downsampler of the rows of `dataset` that learners are fitted on."""
        return MajorityDownsampler.from_dataset(dataset, self.majority_ratio, self.min_majority_rows)

    def count_fitted_rows(self, dataset: Dataset) -> int:
        """Return the number of rows of `dataset` that remain after downsampling."""
        return len(self.create_downsampler(dataset).select_row_indices(dataset))

    def measure_problem(self, dataset: Dataset, loss: BaseLoss, max_rows: int = sys.maxsize) -> ProblemSize:
        """Return the size of a fit of `loss` on at most `max_rows` rows of `dataset`."""
        return ProblemSize(
            row_count=min(self.count_fitted_rows(dataset), max_rows),
            column_count=len(dataset.table.columns),
            output_count=loss.output_count,
            is_classification=loss.is_classification,
            learning_rate_multiplier=self.learning_rate_multiplier,
            high_round_cost=self.high_round_cost,
        )

    def build_learners(
        self, dataset: Dataset, loss: BaseLoss, kind: str | None = None, max_rows: int = sys.maxsize
    ) -> list[Learner]:
        """Return the default learners for `dataset`, or those of one `kind`.

        A deadline that limits training to `max_rows` leaves no time for a second learner.
        """
        size = self.measure_problem(dataset, loss, max_rows)
        if kind is not None:
            of_kind = [config for config, _ in self.build_portfolio(size) if config.kind == kind]
            return of_kind or [get_learner_class(kind).get_default_config(size)]
        if loss.output_count > MAX_BOOSTED_OUTPUTS:
            return [next(config for config, _ in self.build_portfolio(size) if config.name == "network")]
        if max_rows < sys.maxsize:
            return [portfolio.build_default_booster(size)]
        return [config for config, is_suitable in self.build_portfolio(size) if is_suitable]


_PRESETS_BY_DESCENDING_COST = (
    Preset(
        effort="best",
        build_portfolio=portfolio.build_best_portfolio,
        learning_rate_multiplier=0.6,
        high_round_cost=2e7,
        search_limits=SearchLimits(max_values=3_000_000, max_parents=12, max_crosses=36, max_numeric_features=24),
        max_fold_rows=300_000,
        majority_ratio=12,
        min_majority_rows=60_000,
        values_per_second=5e4,  # conservative, because `best` is worse than `balanced` if it is stopped early
    ),
    Preset(
        effort="balanced",
        build_portfolio=portfolio.build_balanced_portfolio,
        learning_rate_multiplier=1.0,
        high_round_cost=3e6,
        search_limits=SearchLimits(max_values=1_200_000, max_parents=9, max_crosses=20, max_numeric_features=14),
        max_fold_rows=70_000,
        majority_ratio=6,
        min_majority_rows=30_000,
        values_per_second=1e6,
    ),
    Preset(
        effort="fast",
        build_portfolio=portfolio.build_fast_portfolio,
        learning_rate_multiplier=2.5,
        high_round_cost=3e6,
        search_limits=SearchLimits(max_values=300_000, max_parents=6, max_crosses=8, max_numeric_features=6),
        max_fold_rows=50_000,
        majority_ratio=3,
        min_majority_rows=15_000,
        values_per_second=3e6,
    ),
)
PRESETS = {preset.effort: preset for preset in _PRESETS_BY_DESCENDING_COST}


def select_preset_for_budget(dataset: Dataset, loss: BaseLoss, effort: str, seconds: float) -> tuple[Preset, int]:
    """Return the highest preset up to `effort`, and the row limit, with which one fit takes about `seconds`."""
    values_per_row = (len(dataset.table.columns) + 20) * loss.output_count**0.5
    for preset in list(PRESETS.values())[list(PRESETS).index(effort) :]:
        affordable_fraction = seconds * preset.values_per_second / (values_per_row * preset.count_fitted_rows(dataset))
        if affordable_fraction >= 1:
            return preset, sys.maxsize
    return preset, max(200, int(affordable_fraction * dataset.row_count))
