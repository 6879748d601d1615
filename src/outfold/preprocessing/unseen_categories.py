"""Integer codes for combinations of categories, and their use to predict the encoding of unseen categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outfold.data.table import Array, CategoricalArray, Table
from outfold.plan import ops
from outfold.plan.batch import apply_op
from outfold.preprocessing.base import ColumnChange, Drop, NameAllocator
from outfold.preprocessing.statistics import (
    MAX_EXACT_INTEGER,
    FactorizedColumn,
    compute_sorted_quantiles,
    sort_non_missing,
)

_BIN_COUNT = 16  # bins of a numeric predictor
_MAX_PREDICTORS = 3
_MAX_SEARCH_ROWS = 50_000


def build_cross_codes(
    output: str, parts: Sequence[tuple[str, FactorizedColumn]], temporary_name: str
) -> tuple[list[ColumnChange], Array]:
    """Return the ops that write a code for each combination of `parts` to `output`, and the training rows' codes.

    The codes of the parts are the digits of a mixed-radix number. Missing and unseen values have their own codes, so
    combinations never collide. `temporary_name` must be an unused column name.
    """
    (name, factorized), *others = parts
    changes: list[ColumnChange] = [factorized.build_lookup(output, name, np.arange(factorized.code_count))]
    codes, radix = factorized.codes, factorized.code_count
    for name, factorized in others:
        if radix * factorized.code_count > MAX_EXACT_INTEGER:
            observed = FactorizedColumn.from_values(codes)
            changes.append(observed.build_lookup(output, output, np.arange(observed.code_count)))
            codes, radix = observed.codes, observed.code_count
        changes.append(factorized.build_lookup(temporary_name, name, np.arange(factorized.code_count) * radix))
        changes += [ops.Combine(output, output, "add", (temporary_name,)), Drop(temporary_name)]
        codes, radix = codes + factorized.codes * radix, radix * factorized.code_count
    return changes, codes


@dataclass(frozen=True, eq=False)
class PredictorGroups:
    """Rows grouped by the other columns that best predict a column's category."""

    name: str
    changes: list[ColumnChange]  # write each row's group to `name`; missing if the encoded column is missing
    factorized: FactorizedColumn
    mode_codes: Array  # the encoded column's most frequent code in each group

    def compute_means(self, values: Array, codes: Array, prior: float, mask: Array | None = None) -> Array:
        """Return each group's mean of `values[codes]` over the rows in `mask`, smoothed by one row of `prior`."""
        mask = codes > 0 if mask is None else mask & (codes > 0)
        group_codes, group_count = self.factorized.codes[mask], self.factorized.code_count
        return (np.bincount(group_codes, values[codes[mask]], group_count) + prior) / (
            np.bincount(group_codes, minlength=group_count) + 1
        )


def find_predictor_groups(
    table: Table, name: str, column: FactorizedColumn, names: NameAllocator
) -> PredictorGroups | None:
    """Return the groups that predict the column `name` of `table`, or None if no column does. No target is used."""
    bucket_ops = {other: _build_bucket_op(table, other) for other in table.columns if other != name}
    candidates = {
        other: FactorizedColumn.from_values(apply_op(op, table[other]) if op else table[other])
        for other, op in bucket_ops.items()
    }
    predictors = _select_predictors(column.codes, candidates)
    if not predictors:
        return None
    output, present = names.allocate_name(f"{name}_cell"), names.allocate_name(f"{name}_present")
    binned = [
        ops.Bucket(names.allocate_name(f"{other}_bin"), other, op.edges)
        for other in predictors
        if (op := bucket_ops[other])
    ]
    sources = {op.source: op.output for op in binned}
    parts = [(sources.get(other, other), candidates[other]) for other in predictors]
    code_ops, codes = build_cross_codes(output, parts, names.allocate_name("digit"))
    # Division by 0 makes the group missing where the column is missing.
    changes: list[ColumnChange] = [
        *binned,
        *code_ops,
        ops.Flag(present, name),
        ops.Affine(present, present, 1.0, -1.0),
    ]
    changes += [ops.Combine(output, output, "divide", (present,)), *map(Drop, [present, *sources.values()])]
    factorized = FactorizedColumn.from_values(np.where(column.codes > 0, codes, np.nan))
    pairs, counts = np.unique(factorized.codes * column.code_count + column.codes, return_counts=True)
    pairs = pairs[np.lexsort((-pairs, counts))]
    modes = np.zeros(factorized.code_count, np.intp)
    modes[pairs // column.code_count] = pairs % column.code_count  # the last assignment, the most frequent, wins
    return PredictorGroups(output, changes, factorized, modes)


def _build_bucket_op(table: Table, name: str) -> ops.Bucket | None:
    if isinstance(table[name], CategoricalArray) or not len(sorted_values := sort_non_missing(table, name)):
        return None
    distinct = np.unique(sorted_values)
    edges = (
        distinct[1:]
        if len(distinct) <= 4 * _BIN_COUNT
        else compute_sorted_quantiles(sorted_values, np.arange(1, _BIN_COUNT) / _BIN_COUNT)
    )
    return ops.Bucket(name, name, np.unique(edges))


def _select_predictors(codes: Array, candidates: Mapping[str, FactorizedColumn]) -> list[str]:
    """Greedily select `candidates` while each clearly increases the agreement of `codes` within groups."""
    row_indices = np.flatnonzero(codes)
    row_indices = row_indices[:: len(row_indices) // _MAX_SEARCH_ROWS + 1]
    category_codes, group_codes = codes[row_indices], np.zeros(len(row_indices), np.intp)
    predictors: list[str] = []
    best_score = _compute_agreement(group_codes, category_codes)
    while len(row_indices) and candidates and len(predictors) < _MAX_PREDICTORS:
        refined_codes = {
            name: FactorizedColumn.from_values(
                group_codes * factorized.code_count + factorized.codes[row_indices]
            ).codes
            for name, factorized in candidates.items()
        }
        scores = {name: _compute_agreement(refined, category_codes) for name, refined in refined_codes.items()}
        name = max(scores, key=scores.__getitem__)
        if scores[name] <= best_score * 1.1:
            break
        predictors, group_codes, best_score = [*predictors, name], refined_codes[name], scores[name]
    return predictors


def _compute_agreement(group_codes: Array, category_codes: Array) -> float:
    pairs = FactorizedColumn.from_values(group_codes * (category_codes.max(initial=0) + 1) + category_codes)
    return float(((pairs.counts[pairs.codes] - 1) / np.bincount(group_codes)[group_codes]).sum())
