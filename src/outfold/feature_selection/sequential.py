"""One step of a sequential search. A cheap estimate screens the candidates, and the shortlist is then raced."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np

from outfold.feature_selection.evaluator import SubsetEvaluator, SubsetScore, average_finite_scores
from outfold.feature_selection.fold import SubsetTask
from outfold.feature_selection.residuals import BinnedTable, ResidualScreener, ScorePair
from outfold.feature_selection.result import CandidateScore, SearchNode, argsort_descending, build_candidate_score
from outfold.feature_selection.significance import compute_z_scores

MAX_SINGLE_REMOVAL_COLUMNS = 12  # from a larger subset, unimportant columns are removed in batches
_MIN_IMPORTANCE_Z_SCORE = 2  # a less important column can be removed without a race
_FINAL_STEP_COUNT = 4  # these removals determine the result, so they are screened with the scoring tree count
_MIN_SHORTLIST_SIZE = 3


@dataclass(frozen=True, eq=False)
class _ScreenedCandidates:
    ranking: list[int]  # best first
    shortlist: list[int]
    scores: dict[int, ScorePair] = field(default_factory=dict)
    accepted_count: int = 0  # the first of `ranking`, accepted without a race if `shortlist` is empty


@dataclass(eq=False)
class SequentialSearch:
    """Adds or removes columns. Each step returns its node and the ranking of its candidates, best first."""

    evaluator: SubsetEvaluator

    @property
    def can_screen_additions(self) -> bool:
        """Whether residuals estimate a column's gain, which holds only for trees and linear models."""
        context = self.evaluator.context
        return not self.evaluator.config.exact and context.learner.model_family != "other" and len(context.folds) > 1

    def add_column(self, selected: Sequence[int], candidates: list[int]) -> tuple[SearchNode, list[int]]:
        """Add the best of `candidates` to `selected`."""
        is_screened = self.can_screen_additions and len(candidates) > _MIN_SHORTLIST_SIZE
        screened = (
            self._screen_additions(selected, candidates) if is_screened else _ScreenedCandidates(candidates, candidates)
        )
        subsets = [(*selected, column) for column in screened.shortlist]
        scores = self.evaluator.race_subsets(subsets, "predictions" if is_screened else "score")
        ranking, candidate_scores = self._rank_candidates(selected, screened, scores)
        return SearchNode((*selected, ranking[0]), "add", candidate_scores), ranking

    def remove_columns(
        self, selected: Sequence[int], candidates: list[int], min_count: int
    ) -> tuple[SearchNode, list[int]]:
        """Remove one of `candidates` from `selected`, or a batch from a large subset, leaving at least `min_count`."""
        screened = (
            self._screen_removals(selected, candidates, min_count)
            if not self.evaluator.config.exact and len(candidates) > _MIN_SHORTLIST_SIZE
            else _ScreenedCandidates(candidates, candidates)
        )
        scores = self.evaluator.race_subsets([set(selected) - {column} for column in screened.shortlist])
        ranking, candidate_scores = self._rank_candidates(selected, screened, scores)
        removed = set(ranking[: screened.accepted_count or 1])
        remaining = tuple(column for column in selected if column not in removed)
        return SearchNode(remaining, "remove", candidate_scores), ranking

    def _screen_additions(self, selected: Sequence[int], candidates: list[int]) -> _ScreenedCandidates:
        context = self.evaluator.context
        screener = ResidualScreener(context, self.evaluator.evaluate_subset(selected, "predictions", is_racing=True))
        self.evaluator.evict_details(kept_columns=selected)
        is_linear = context.learner.model_family == "linear"
        corrections = (
            screener.fit_linear_corrections(candidates, selected)
            if is_linear
            else screener.fit_binned_corrections(self._binned_table, candidates, selected)
        )
        root_gains, scores = {}, {}
        for column, correction in zip(candidates, corrections, strict=True):
            root_gains[column] = correction.signed_root_gain
            if context.records_path:
                scores[column] = screener.compute_scores(correction)
        best, *others = sorted(candidates, key=lambda column: -root_gains[column])
        # A column with less than a quarter of the best gain is unlikely to win the race.
        by_gain = [column for column in others if root_gains[column] > root_gains[best] / 2]
        joint_ranking = self._joint_importance_ranking if selected and not is_linear else []
        size = _compute_shortlist_size(candidates)
        by_importance = [column for column in joint_ranking if column in others][: size - 1]
        interleaved = chain([best], *zip_longest(by_importance, by_gain, fillvalue=best))
        return _ScreenedCandidates([best, *others], list(dict.fromkeys(interleaved))[:size], scores)

    def _screen_removals(self, selected: Sequence[int], candidates: list[int], min_count: int) -> _ScreenedCandidates:
        is_final = len(selected) <= min(MAX_SINGLE_REMOVAL_COLUMNS, min_count + _FINAL_STEP_COUNT)
        current = self.evaluator.evaluate_subset(selected, "ablation_scores", is_racing=not is_final)
        importances = dict(zip(current.columns, current.importances.mean(axis=1), strict=True))
        ranking, scores = sorted(candidates, key=importances.__getitem__), _average_ablation_scores(current)
        is_unimportant = compute_z_scores(current.importances) < _MIN_IMPORTANCE_Z_SCORE
        excess_count = len(selected) - max(min_count, MAX_SINGLE_REMOVAL_COLUMNS)
        batch_size = max(min(int(is_unimportant.sum()), excess_count) // 2, excess_count // 8, 1)
        if batch_size > 1 or is_unimportant[current.columns.index(ranking[0])]:
            return _ScreenedCandidates(ranking, [], scores, batch_size)
        # A refitted model replaces a removed column with correlated ones, so only its unexplained part is lost.
        fractions = self.evaluator.association.compute_unexplained_variance(list(selected))
        unexplained = dict(zip(selected, fractions, strict=True))
        ranking.sort(key=lambda column: min(importances[column], importances[column] * unexplained[column]))
        return _ScreenedCandidates(ranking, ranking[: _compute_shortlist_size(ranking)], scores)

    def _rank_candidates(
        self, selected: Sequence[int], screened: _ScreenedCandidates, scores: list[SubsetScore]
    ) -> tuple[list[int], list[CandidateScore]]:
        """Return the raced candidates followed by the others, and their scores if the path is recorded."""
        raced = [set(score.columns).symmetric_difference(selected).pop() for score in scores]
        others = [column for column in screened.ranking if column not in screened.shortlist]
        if not self.evaluator.context.records_path:
            return raced + others, []
        candidates = [build_candidate_score(self.evaluator, score, selected) for score in scores]
        for rank, name in enumerate(self.evaluator.get_column_names(others)):
            validation_score, training_score = screened.scores[others[rank]]
            is_pruned = rank >= screened.accepted_count
            candidates.append(CandidateScore([name], training_score, validation_score, folds=0, raced_out=is_pruned))
        return raced + others, candidates

    @cached_property
    def _binned_table(self) -> BinnedTable:
        return BinnedTable(self.evaluator.table)

    @cached_property
    def _joint_importance_ranking(self) -> list[int]:
        """The important columns of one model of all columns, which detects interactions beyond pairs."""
        columns, tree_count = self.evaluator.all_columns, self.evaluator.get_tree_count()
        task = SubsetTask(columns, 0, tree_count, "ablation_importance", is_screening=True)
        importances = SubsetScore(columns, self.evaluator.run_tasks([task])).importances
        z_scores = compute_z_scores(importances)
        return [column for column in argsort_descending(importances.mean(axis=1)) if z_scores[column] > 1]


def _compute_shortlist_size(candidates: Sequence[int]) -> int:
    return _MIN_SHORTLIST_SIZE + len(candidates) // 12


def _average_ablation_scores(score: SubsetScore) -> dict[int, ScorePair]:
    by_fold = [result.ablation_scores for result in score.fold_results if result.ablation_scores is not None]
    return {
        column: (average_finite_scores(validation), average_finite_scores(training))
        for column, (validation, training) in zip(score.columns, np.dstack(by_fold) if by_fold else (), strict=False)
    }
