"""The search for feature crosses, such as job title by department, that explain more than their columns do alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import combinations, product

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.feature_generation.residual_tests import MIN_Z_SCORE, ResidualScoreTest, ScoreTestResult
from outfold.model_selection.splitters import build_folds
from outfold.preprocessing.statistics import FactorizedColumn

type ColumnPredicate = Callable[[FactorizedColumn], bool]

_HIGH_CARDINALITY = 30  # above it in both columns, a pair's frequency can be more informative than its identity
_REDUNDANT_CARDINALITY_RATIO = 1.15  # two crosses are redundant if crossing them raises neither's cardinality this much


def build_recurrence_test(dataset: Dataset) -> ColumnPredicate:
    """Return a test of whether a column's categories recur across the groups or periods of `dataset`.

    Categories that do not recur will be absent from new rows.
    """
    if dataset.groups is None and dataset.order is None:
        return lambda column: True
    block_indices = build_folds(dataset).block_indices

    def is_recurring(column: FactorizedColumn) -> bool:
        last_block = np.zeros(column.code_count, block_indices.dtype)
        last_block[column.codes] = block_indices
        spans_blocks = np.bincount(column.codes, block_indices != last_block[column.codes], column.code_count) > 0
        return bool(column.counts[spans_blocks].sum() > 0.5 * column.counts[column.counts > 1].sum())

    return is_recurring


def find_crosses(
    score_test: ResidualScoreTest, keys: Mapping[str, FactorizedColumn], is_recurring: ColumnPredicate, max_count: int
) -> list[tuple[str, ...]]:
    """Return at most `max_count` significant crosses of `keys`: pairs, and triples that extend the best pairs."""
    significant: dict[tuple[str, ...], tuple[ScoreTestResult, FactorizedColumn]] = {}
    marginal_gains = {name: max(score_test.score_categories(column.codes).gain, 0) for name, column in keys.items()}

    def evaluate_cross(names: tuple[str, ...], left: FactorizedColumn, min_gain: float) -> None:
        right = keys[names[-1]]
        cross = _cross_columns(left, right)
        if cross.code_count <= 1.05 * max(left.code_count, right.code_count):
            return
        result = score_test.score_categories(cross.codes)
        if result.z_score <= MIN_Z_SCORE or result.gain <= min_gain:
            if min(left.code_count, right.code_count) <= _HIGH_CARDINALITY:
                return
            result = score_test.score_quantile_bins(cross.counts[cross.codes].astype(float))
        if result.z_score > MIN_Z_SCORE and is_recurring(cross):
            significant[names] = result, cross

    def select_best(count: int) -> list[tuple[str, ...]]:
        selected: dict[tuple[str, ...], FactorizedColumn] = {}
        for names, (_, cross) in sorted(significant.items(), key=lambda item: -item[1][0].z_score):
            if len(selected) < count and not any(_are_redundant(cross, other) for other in selected.values()):
                selected[names] = cross
        return list(selected)

    for first, second in combinations(keys, 2):
        evaluate_cross((first, second), keys[first], 0.5 * max(marginal_gains[first], marginal_gains[second]))
    evaluated = set()
    for pair, third in product(select_best(max_count // 3), keys):
        if third not in pair and (triple := frozenset((*pair, third))) not in evaluated:
            evaluated.add(triple)
            evaluate_cross((*pair, third), significant[pair][1], 0.7 * significant[pair][0].gain)
    return select_best(max_count)


def factorize_cross(table: Table, names: Sequence[str]) -> FactorizedColumn:
    """Return the factorized combinations of the columns `names` of `table`."""
    return reduce(_cross_columns, (FactorizedColumn.from_values(table[name]) for name in names))


def _cross_columns(left: FactorizedColumn, right: FactorizedColumn) -> FactorizedColumn:
    return FactorizedColumn.from_values(left.codes * right.code_count + right.codes)


def _are_redundant(left: FactorizedColumn, right: FactorizedColumn) -> bool:
    limit = _REDUNDANT_CARDINALITY_RATIO * min(left.code_count, right.code_count)
    return max(left.code_count, right.code_count) < limit and _cross_columns(left, right).code_count < limit
