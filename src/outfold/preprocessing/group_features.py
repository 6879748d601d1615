"""Steps that derive features from groups of rows: feature crosses and group statistics."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from outfold.data.dataset import Dataset
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.parallel.threads import map_columns
from outfold.plan import ops
from outfold.plan.batch import apply_op, downcast_signs
from outfold.plan.text import format_key
from outfold.preprocessing.base import (
    ColumnChange,
    Drop,
    EagerStep,
    FeatureRole,
    NameAllocator,
    StepOutput,
    check_new_column_count,
    resolve_columns,
)
from outfold.preprocessing.option_validation import PositiveInt
from outfold.preprocessing.statistics import FactorizedColumn, compute_group_medians
from outfold.preprocessing.unseen_categories import build_cross_codes

type GroupStatisticName = Literal["mean", "median", "std", "min", "max", "sum", "count", "difference", "ratio"]

_UNSEEN = "(unseen)"
_MEAN_COMPARISON_OPERATORS: dict[str, ops.OperatorName] = {"difference": "subtract", "ratio": "divide"}


@dataclass(frozen=True)
class Cross(EagerStep):
    """Add feature crosses, with categories such as `red|large`. Missing values count as a category.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    combinations : sequence of sequence of str, optional
        The groups of two or more column names to cross. By default, every pair of `columns`.
    as_codes : bool, default False
        Whether to output numeric codes instead of labels, which is faster if an encoder follows.
    min_rows : int, default 1
        The minimum number of training rows of a combination. Rarer ones are treated as unseen.
    """

    combinations: Sequence[Annotated[Sequence[str], Meta(min_length=2)]] | None = None
    as_codes: bool = False
    min_rows: PositiveInt = 1

    suits = (Kind.CATEGORY,)
    optional_kinds = (Kind.TEXT, Kind.NUMBER)

    @property
    def output_role(self) -> FeatureRole:
        return FeatureRole.INTERACTION | FeatureRole.CODE if self.as_codes else FeatureRole.INTERACTION

    def select_columns(self, table: Table) -> list[str]:
        return (
            super().select_columns(table)
            if self.combinations is None
            else self.match_column_groups(self.combinations, table)
        )

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        if self.combinations is None:
            check_new_column_count(comb(len(columns), 2), "Select fewer columns, or set combinations.")
        combinations_to_cross = list(self.combinations or itertools.combinations(columns, 2))
        factorized_columns = map_columns(
            lambda name: FactorizedColumn.from_values(dataset.table[name]).pool_rare(self.min_rows),
            columns,
            dataset.row_count,
        )
        factorized_by_name = dict(zip(columns, factorized_columns, strict=True))
        names = NameAllocator(dataset.table.columns)
        outputs = [names.allocate_name(format_cross_name(parts)) for parts in combinations_to_cross]
        temporary_name = names.allocate_name("digit")

        def cross_columns(index: int) -> tuple[list[ColumnChange], ColumnValues]:
            output, parts = outputs[index], [(name, factorized_by_name[name]) for name in combinations_to_cross[index]]
            changes, codes = build_cross_codes(output, parts, temporary_name)
            if self.as_codes and self.min_rows == 1:
                return changes, codes.astype(np.float64)
            observed = FactorizedColumn.from_values(codes).pool_rare(self.min_rows)
            if self.as_codes:
                return [
                    *changes,
                    observed.build_lookup(output, output, np.arange(observed.code_count)),
                ], observed.codes.astype(np.float64)
            labels = _format_cross_categories(observed, [factorized for _, factorized in parts])
            label_lookup = ops.Lookup(output, output, observed.keys, labels, unseen=_UNSEEN)
            pooled = [_UNSEEN] if observed.counts[-1] else []
            return [*changes, label_lookup], CategoricalArray.from_values([None, *labels, *pooled])[observed.codes]

        crossed = map_columns(cross_columns, range(len(combinations_to_cross)), dataset.row_count)
        training_values = {output: values for output, (_, values) in zip(outputs, crossed, strict=True)}
        return [change for changes, _ in crossed for change in changes], training_values


def format_cross_name(columns: Iterable[str]) -> str:
    """Return the name of the feature cross of `columns`."""
    return "_x_".join(columns)


def _format_cross_categories(observed: FactorizedColumn, parts: Sequence[FactorizedColumn]) -> list[str]:
    example_rows = np.zeros(observed.code_count, np.intp)
    example_rows[observed.codes] = np.arange(len(observed.codes))
    # Escaping keeps the labels of different combinations distinct.
    texts = [
        ["", *(format_key(key).replace("\\", "\\\\").replace("|", "\\|") or "\\0" for key in part.keys), "\\?"]
        for part in parts
    ]
    labels_by_part = [
        np.array(text, object)[part.codes[example_rows[1:-1]]].tolist() for text, part in zip(texts, parts, strict=True)
    ]
    return list(map("|".join, zip(*labels_by_part, strict=True)))


@dataclass(frozen=True)
class GroupStat(EagerStep):
    """Add statistics of numbers within groups. An unseen group gets the statistic of all rows, or a sum or count of 0.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    by : sequence of str, optional
        The columns that together define the groups. By default, each categorical column in turn.
    statistics : sequence of str, default ("mean",)
        Any of "mean", "median", "std", "min", "max", "sum", "count", "difference" and "ratio". The last two compare the
        row's value with its group's mean.
    """

    by: Sequence[str] | None = None
    statistics: Sequence[GroupStatisticName] = ("mean",)

    suits = (Kind.NUMBER,)
    output_role = FeatureRole.INTERACTION

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        table, names = dataset.table, NameAllocator(dataset.table.columns)
        changes: list[ColumnChange] = []
        training_values: dict[str, ColumnValues] = {}
        for by in [resolve_columns(self.by, table)] if self.by else [[name] for name in table.get_names(Kind.CATEGORY)]:
            key, groups = by[0], FactorizedColumn.from_values(table[by[0]])
            if len(by) > 1:
                key = names.allocate_name(format_cross_name(by))
                code_ops, codes = build_cross_codes(
                    key,
                    [(name, FactorizedColumn.from_values(table[name])) for name in by],
                    names.allocate_name("digit"),
                )
                changes, groups = changes + code_ops, FactorizedColumn.from_values(codes)
            requests = [(name, statistic) for name in columns if name not in by for statistic in self.statistics]
            for (name, statistic), (values, row_values) in zip(
                requests, _compute_group_features(table, requests, groups), strict=True
            ):
                output = names.allocate_name(f"{name}_{statistic}_by_{'_'.join(by)}")
                changes.append(groups.build_lookup(output, key, values))
                if statistic in _MEAN_COMPARISON_OPERATORS:
                    changes.append(ops.Combine(output, name, _MEAN_COMPARISON_OPERATORS[statistic], (output,)))
                training_values[output] = row_values
            changes += [Drop(key)] if len(by) > 1 else []
        return changes, training_values


def _compute_group_features(
    table: Table, requests: Sequence[tuple[str, GroupStatisticName]], groups: FactorizedColumn
) -> list[tuple[Array, ColumnValues]]:
    """Return the values by group and by training row for each (column, statistic) in `requests`."""

    def compute_feature(item: tuple[str, GroupStatisticName]) -> tuple[Array, ColumnValues]:
        (name, statistic), numbers = item, table.numbers(item[0])
        with np.errstate(all="ignore"):
            values = _aggregate_by_group(
                "mean" if statistic in _MEAN_COMPARISON_OPERATORS else statistic, numbers, groups
            )
        values[np.isinf(values)] = np.nan
        row_values = downcast_signs(values).take(groups.codes)
        if statistic in _MEAN_COMPARISON_OPERATORS:
            return values, apply_op(
                ops.Combine(name, name, _MEAN_COMPARISON_OPERATORS[statistic], (name,)), numbers, row_values
            )
        return values, row_values

    return map_columns(compute_feature, requests, table.row_count)


def _aggregate_by_group(statistic: str, numbers: Array, groups: FactorizedColumn) -> Array:
    codes, counts, code_count = groups.codes, groups.counts, groups.code_count
    if (is_nan := np.isnan(numbers)).any():
        codes, numbers = codes[~is_nan], numbers[~is_nan]
        counts = np.bincount(codes, minlength=code_count)
    if statistic == "count":
        return counts.astype(np.float64)
    sums = np.bincount(codes, numbers, code_count).astype(np.float64)
    if statistic == "sum":
        return sums
    if not len(numbers):
        return np.full(code_count, np.nan)
    if statistic == "mean":
        return np.where(counts > 0, sums / counts, sums.sum() / len(numbers))
    if statistic == "std":
        squared_deviations = np.bincount(codes, (numbers - (sums / counts).take(codes)) ** 2, code_count)
        return np.where(
            counts > 1, np.sqrt(squared_deviations / (counts - 1)), numbers.std(ddof=1) if len(numbers) > 1 else 0
        )
    if statistic == "median":
        return np.where(
            counts > 0,
            compute_group_medians(codes, code_count, numbers, [np.ones(len(numbers))])[0],
            np.median(numbers),
        )
    reducer, values = (
        np.minimum if statistic == "min" else np.maximum,
        np.full(code_count, np.inf if statistic == "min" else -np.inf),
    )
    reducer.at(values, codes, numbers)
    return np.where(counts > 0, values, reducer.reduce(values))
