"""Steps that derive features by arithmetic on numbers and dates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import comb, isnan
from typing import Literal

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Kind, Table
from outfold.exceptions import OptionError
from outfold.plan import ops
from outfold.preprocessing.base import (
    ColumnChange,
    ColumnStep,
    Drop,
    FeatureRole,
    NameAllocator,
    Step,
    check_new_column_count,
)
from outfold.preprocessing.option_validation import IntAtLeastTwo
from outfold.preprocessing.statistics import compute_min

type DatePartName = Literal["elapsed", "season", ops.CalendarPartName]

_OPERATOR_INFIXES = {"add": "plus", "subtract": "minus", "multiply": "times", "divide": "over"}


@dataclass(frozen=True)
class Polynomial(Step):
    """Add polynomial features, named as in scikit-learn: `a^2`, `a b`.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    degree : int, default 2
        The maximum number of factors in a product.
    interaction_only : bool, default False
        Whether to omit the products that repeat a column.
    """

    degree: IntAtLeastTwo = 2
    interaction_only: bool = False

    suits = (Kind.NUMBER,)

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        column_count, names = len(columns), NameAllocator(dataset.table.columns)
        degrees = range(2, (min(self.degree, column_count) if self.interaction_only else self.degree) + 1)
        term_count = 0
        for degree in degrees:
            term_count += comb(column_count if self.interaction_only else column_count + degree - 1, degree)
            check_new_column_count(term_count, "Select fewer columns or lower the degree.")
        term_names: dict[tuple[str, ...], str] = {(column,): column for column in columns}
        for degree in degrees:
            for term in (combinations if self.interaction_only else combinations_with_replacement)(columns, degree):
                factors = (name if power == 1 else f"{name}^{power}" for name, power in Counter(term).items())
                term_names[term] = names.allocate_name(" ".join(factors))
                yield ops.Combine(term_names[term], term_names[term[:-1]], "multiply", term[-1:])


@dataclass(frozen=True)
class Arithmetic(Step):
    """Add sums, differences, products and ratios of column pairs. Two dates give their difference in days.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    pairs : sequence of (str, str), optional
        The pairs of column names. By default, every pair of `columns`.
    operators : sequence of str, default ("add", "subtract", "multiply", "divide")
        The operators to apply to each pair, from those of the default.
    """

    pairs: Sequence[tuple[str, str]] | None = None
    operators: Sequence[Literal["add", "subtract", "multiply", "divide"]] = ("add", "subtract", "multiply", "divide")

    suits = (Kind.NUMBER,)
    optional_kinds = (Kind.DATE,)
    output_role = FeatureRole.INTERACTION

    def select_columns(self, table: Table) -> list[str]:
        return super().select_columns(table) if self.pairs is None else self.match_column_groups(self.pairs, table)

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        if self.pairs is None:
            check_new_column_count(comb(len(columns), 2) * len(self.operators), "Select fewer columns, or set pairs.")
        names, kinds = NameAllocator(dataset.table.columns), dataset.table.kinds
        for first, second in combinations(columns, 2) if self.pairs is None else self.pairs:
            has_date = Kind.DATE in (kinds[first], kinds[second])
            if has_date and (kinds[first] != kinds[second] or "subtract" not in self.operators):
                raise OptionError(
                    f"The pair {first!r}, {second!r} contains a date, which can only be subtracted from another date."
                )
            for operator in ("subtract",) if has_date else self.operators:
                output = names.allocate_name(f"{first}_{_OPERATOR_INFIXES[operator]}_{second}")
                yield ops.Combine(output, first, operator, (second,))
                if has_date:
                    yield ops.Affine(output, output, scale=1 / ops.SECONDS_PER_DAY)


@dataclass(frozen=True)
class DateParts(ColumnStep):
    """Extract numeric features from dates.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    parts : sequence of str, optional
        Any of "elapsed" (days since the first training date), "year", "quarter", "month", "day", "weekday" (Monday is
        0), "day_of_year", "hour", "minute" and "season" (cosine and sine of the day of the year). By default, elapsed,
        year, month, day and weekday, and the hour if the training rows have times of day.
    replace : bool, default True
        Whether to drop the date column.
    """

    parts: Sequence[DatePartName] | None = None
    replace: bool = True

    suits = (Kind.DATE,)

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        seconds = dataset.table.numbers(name)
        for part in _infer_default_parts(seconds) if self.parts is None else self.parts:
            if part == "elapsed":
                start_seconds = compute_min(seconds)
                yield ops.Affine(
                    f"{name}_elapsed", name, 0.0 if isnan(start_seconds) else start_seconds, 1 / ops.SECONDS_PER_DAY
                )
            elif part == "season":
                yield from _build_season_ops(name)
            else:
                yield ops.DatePart(f"{name}_{part}", name, part)
        if self.replace:
            yield Drop(name)


def _build_season_ops(name: str) -> Iterable[ColumnChange]:
    year_fractions = np.linspace(0, 1, 25)
    for function in (np.cos, np.sin):
        output = f"{name}_season_{function.__name__}"
        yield ops.DatePart(output, name, "day_of_year")
        yield ops.Interpolate(output, output, 1 + 365 * year_fractions, function(2 * np.pi * year_fractions).round(6))


def _infer_default_parts(seconds: Array) -> list[DatePartName]:
    parts: list[DatePartName] = ["elapsed", "year", "month", "day", "weekday"]
    has_times = any(
        (np.floor(subset / ops.SECONDS_PER_DAY) * ops.SECONDS_PER_DAY < subset).any()
        for subset in (seconds[:100], seconds)
    )
    return [*parts, "hour"] if has_times else parts
