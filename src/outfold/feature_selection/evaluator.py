"""Cross-validation of column subsets on shared folds, with a cache of the results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import log10

import numpy as np

from outfold.data.table import Array, Table
from outfold.exceptions import LimitError
from outfold.feature_selection.association import PairwiseAssociation
from outfold.feature_selection.config import SelectionConfig
from outfold.feature_selection.fold import (
    ColumnIndices,
    EvaluationContext,
    ResultDetail,
    SubsetFoldResult,
    SubsetTask,
    run_subset_task,
)
from outfold.model_selection.racing import race_candidates
from outfold.parallel.executor import Executor

_MAX_SEARCH_COST = 200_000_000  # fits times (rows + overhead); several minutes
_FIT_OVERHEAD_ROWS = 2000


def average_finite_scores(scores: Iterable[float]) -> float | None:
    """Return the mean of the finite `scores`, or None if there are none."""
    finite_scores = [score for score in scores if np.isfinite(score)]
    return float(np.mean(finite_scores)) if finite_scores else None


@dataclass(frozen=True, eq=False)
class SubsetScore:
    """The results of a subset of columns on the folds that it was fitted on."""

    columns: ColumnIndices
    fold_results: list[SubsetFoldResult]
    is_pruned: bool = False

    @property
    def validation_score(self) -> float | None:
        """The mean metric on the validation rows."""
        return average_finite_scores(result.validation_score for result in self.fold_results)

    @property
    def training_score(self) -> float | None:
        """The mean metric on a sample of the training rows."""
        return average_finite_scores(result.training_score for result in self.fold_results)

    @cached_property
    def bucket_losses(self) -> Array:
        """The validation loss of each bucket of each fold."""
        return np.concatenate([result.bucket_losses for result in self.fold_results])

    @property
    def mean_loss(self) -> float:
        """The mean of `bucket_losses`. Lower is better for every metric."""
        return float(self.bucket_losses.mean())

    @cached_property
    def importances(self) -> Array:
        """The importances, with the shape (columns, buckets). They are 0 on a fold whose model is constant."""
        return np.hstack([result.importances for result in self.fold_results if result.importances is not None])


@dataclass(eq=False)
class SubsetEvaluator:
    """Scores subsets of the columns of `table`, which has the rows of `context`."""

    context: EvaluationContext
    table: Table
    config: SelectionConfig
    executor: Executor
    progress: Callable[[str, float], None]
    _cache: dict[SubsetTask, SubsetFoldResult] = field(default_factory=dict)

    @property
    def all_columns(self) -> ColumnIndices:
        """The index of every column."""
        return tuple(range(len(self.table.columns)))

    @cached_property
    def association(self) -> PairwiseAssociation:
        """The association between the columns."""
        return PairwiseAssociation(self.context.dataset.with_table(self.table))

    def get_column_names(self, columns: Iterable[int]) -> list[str]:
        """Return the names of `columns`."""
        names = self.table.get_names()
        return [names[column] for column in columns]

    def get_tree_count(self, *, is_racing: bool = False) -> int:
        """Return the number of trees for a race if `is_racing`, and otherwise for a score."""
        counts = self.context.learner.tree_counts
        return counts.full if self.config.exact else counts.racing if is_racing else counts.scoring

    def run_tasks(self, tasks: Sequence[SubsetTask]) -> list[SubsetFoldResult]:
        """Return the result of each of `tasks`, running only those that are not cached."""
        pending = [task for task in dict.fromkeys(tasks) if task not in self._cache]
        for task, result in zip(pending, self.executor.map(run_subset_task, self.context, pending), strict=True):
            scores = SubsetFoldResult(result.validation_score, result.training_score, result.bucket_losses)
            self._cache |= {replace(task, detail="score"): scores, task: result}
        return [self._cache[task] for task in tasks]

    def evict_details(self, kept_columns: Iterable[int]) -> None:
        """Keep only the scores of subsets other than `kept_columns`, because predictions are as long as the table."""
        kept = tuple(sorted(kept_columns))
        self._cache = {
            task: result for task, result in self._cache.items() if task.detail == "score" or task.columns == kept
        }

    def evaluate_subsets(
        self,
        subsets: Iterable[Iterable[int]],
        detail: ResultDetail = "score",
        *,
        is_racing: bool = False,
        is_screening: bool = False,
    ) -> list[SubsetScore]:
        """Evaluate each of `subsets` on every fold."""
        keys, folds = [tuple(sorted(columns)) for columns in subsets], range(len(self.context.folds))
        tree_count = self.get_tree_count(is_racing=is_racing)
        tasks = [SubsetTask(columns, fold, tree_count, detail, is_screening) for columns in keys for fold in folds]
        results = iter(self.run_tasks(tasks))
        return [SubsetScore(columns, [next(results) for _ in folds]) for columns in keys]

    def evaluate_subset(
        self,
        columns: Iterable[int],
        detail: ResultDetail = "score",
        *,
        is_racing: bool = False,
        is_screening: bool = False,
    ) -> SubsetScore:
        """Evaluate `columns` on every fold."""
        return self.evaluate_subsets([columns], detail, is_racing=is_racing, is_screening=is_screening)[0]

    def race_subsets(self, subsets: Sequence[Iterable[int]], detail: ResultDetail = "score") -> list[SubsetScore]:
        """Return the scores of `subsets`, best first, each on the folds that it ran before it was pruned."""
        if self.config.exact or not subsets:
            return sorted(self.evaluate_subsets(subsets), key=lambda score: score.mean_loss)
        tree_count = self.get_tree_count(is_racing=True)

        def run_folds(candidates: Sequence[ColumnIndices], folds: Sequence[int]) -> list[SubsetFoldResult]:
            return self.run_tasks(
                [SubsetTask(columns, fold, tree_count, detail) for columns in candidates for fold in folds]
            )

        results = race_candidates(
            [tuple(sorted(columns)) for columns in subsets],
            lambda candidates, fold: [result.bucket_losses for result in run_folds(candidates, [fold])],
            max_rounds=len(self.context.folds),
            pruning_z_score=1.5,
            relative_tolerance=1e-3,
            reduction_factor=2,
        )
        return [
            SubsetScore(result.candidate, run_folds([result.candidate], range(result.round_count)), result.is_pruned)
            for result in results
        ]

    def check_search_cost(self, subset_count: int, alternative: str) -> None:
        """Raise LimitError, suggesting the method `alternative`, if `subset_count` subsets would take too long."""
        fit_count = subset_count * (len(self.context.folds) if self.config.exact else 1)
        if fit_count * (self.table.row_count + _FIT_OVERHEAD_ROWS) > _MAX_SEARCH_COST:
            size = f"{subset_count:,}" if subset_count < 10**15 else f"about 10^{int(log10(subset_count))}"
            raise LimitError(
                f"This {self.config.method} search would evaluate {size} sets of columns, which exceeds the limit. "
                f"Use the method {alternative}."
            )
