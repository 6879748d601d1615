"""The search for sums, differences, products and ratios of two columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from outfold.data.table import Kind, Table
from outfold.feature_generation.residual_tests import ResidualScoreTest
from outfold.plan.batch import apply_op
from outfold.plan.ops import Combine
from outfold.preprocessing.derived_features import Arithmetic
from outfold.stats.sampling import sample_table

_OPERATORS: tuple[Literal["subtract", "divide", "add", "multiply"], ...] = ("subtract", "divide", "add", "multiply")
_MIN_COLLINEAR_CORRELATION, _MIN_CONTINUOUS_CARDINALITY = 0.8, 20
_CORRELATION_SAMPLE_SIZE = 1000


def find_collinear_pairs(table: Table, names: Sequence[str], max_count: int) -> list[tuple[str, str]]:
    """Return up to `max_count` pairs of the continuous columns in `names`, by descending rank correlation.

    Trees need many splits to approximate the difference of such a pair, so they rank both of its columns low.
    """
    sample = sample_table(
        table.select(name for name in names if table.kinds[name] is Kind.NUMBER), _CORRELATION_SAMPLE_SIZE
    )
    factorized = {name: np.unique(sample.numbers(name), return_inverse=True) for name in sample.columns}
    ranks = {name: codes for name, (keys, codes) in factorized.items() if len(keys) > _MIN_CONTINUOUS_CARDINALITY}
    if len(ranks) < 2:
        return []
    correlations, names = np.triu(np.abs(np.corrcoef(list(ranks.values()))), 1), list(ranks)
    first, second = np.nonzero(correlations > _MIN_COLLINEAR_CORRELATION)
    order = np.argsort(-correlations[first, second], kind="stable")[:max_count]
    return [(names[first[index]], names[second[index]]) for index in order]


def score_arithmetic(
    table: Table, score_test: ResidualScoreTest, pairs: Iterable[tuple[str, str]], operator_count: int
) -> Iterator[tuple[float, Arithmetic]]:
    """Yield the z-score and the step of the best `operator_count` operators for each of `pairs`."""
    for first, second in pairs:
        results = {op: apply_op(Combine("", "", op, ("",)), table[first], table[second]) for op in _OPERATORS}
        z_scores = {op: score_test.score_quantile_bins(np.asarray(values)).z_score for op, values in results.items()}
        for operator in sorted(z_scores, key=z_scores.__getitem__, reverse=True)[:operator_count]:
            yield z_scores[operator], Arithmetic(pairs=[(first, second)], operators=[operator])
