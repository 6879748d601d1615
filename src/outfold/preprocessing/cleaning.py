"""Steps for missing values and rare categories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import floor, isfinite, log10
from typing import Literal, Self

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.distinct_values import find_frequent_values, find_key_indices
from outfold.data.table import CategoricalArray, ColumnValues, Kind, Table, gather_values
from outfold.exceptions import OptionError
from outfold.parallel.threads import map_columns
from outfold.plan import ops
from outfold.plan.text import format_key
from outfold.preprocessing.base import (
    ColumnChange,
    ColumnStep,
    Drop,
    EagerStep,
    FeatureRole,
    NameAllocator,
    Step,
    StepOutput,
)
from outfold.preprocessing.option_validation import FiniteFloat, PositiveInt, Proportion
from outfold.preprocessing.statistics import (
    FactorizedColumn,
    compute_mean,
    compute_min_max,
    compute_quantile,
    concat_extra_rows,
    count_missing,
    get_float_series,
)


@dataclass(frozen=True)
class Impute(ColumnStep):
    """Fill missing values.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    strategy : {"mean", "median", "mode", "constant"}, default "mean"
        The fill value. A categorical column takes its mode unless `strategy` is "constant".
    value : float or str, optional
        The constant. By default, 0 for numbers and "missing" for categories.
    """

    strategy: Literal["mean", "median", "mode", "constant"] = "mean"
    value: FiniteFloat | str | None = None

    suits = (Kind.NUMBER, Kind.DATE, Kind.CATEGORY)
    optional_kinds = (Kind.TEXT,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value is not None and self.strategy != "constant":
            raise self.build_error(f"value={self.value!r} requires strategy='constant', not {self.strategy!r}.")

    def select_columns(self, table: Table) -> list[str]:
        if self.columns is None and self.value is not None:
            return table.get_names(Kind.CATEGORY if isinstance(self.value, str) else Kind.NUMBER)
        return super().select_columns(table)

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        fill_value = None if self.strategy == "constant" else self._compute_fill_value(dataset.table, name)
        yield ops.Fill(
            name, name, self._parse_constant(dataset.table.kinds[name], name) if fill_value is None else fill_value
        )

    def _compute_fill_value(self, table: Table, name: str) -> float | str | None:
        if table.kinds[name] in (Kind.CATEGORY, Kind.TEXT) or self.strategy == "mode":
            factorized = FactorizedColumn.from_values(table[name])
            return factorized.get_key(factorized.most_frequent_code) if len(factorized.keys) else None
        if self.strategy == "mean":
            return compute_mean(get_float_series(table, name))
        return compute_quantile(get_float_series(table, name), 0.5)

    def _parse_constant(self, kind: Kind, name: str) -> float | str:
        if kind in (Kind.CATEGORY, Kind.TEXT):
            return "missing" if self.value is None else format_key(self.value)
        try:
            if kind is Kind.DATE and isinstance(self.value, str):
                number = float((np.datetime64(self.value) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
            else:
                number = float(self.value or 0)
        except ValueError:
            number = np.nan
        if not isfinite(number):
            raise OptionError(f"Column {name!r} cannot be filled with {self.value!r}, which is not a {kind}.")
        return number


@dataclass(frozen=True)
class MissingFlag(ColumnStep):
    """Add a missing indicator for each column that has missing training values or that `columns` selects.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    """

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        if self.columns is not None or count_missing(dataset.table, name):
            yield ops.Flag(f"{name}_missing", name)


@dataclass(frozen=True)
class MissingCount(Step):
    """Add the number of missing values in each row.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    name : str, default "missing_count"
        The name of the new column.
    """

    name: str = "missing_count"

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        names = NameAllocator(dataset.table.columns)
        output = names.allocate_name(self.name)
        flag_names = tuple(names.allocate_name(f"{column}_missing") for column in columns[1:])
        yield from map(ops.Flag, (output, *flag_names), columns, strict=False)
        if flag_names:
            yield ops.Combine(output, output, "add", flag_names)
        yield from map(Drop, flag_names)


@dataclass(frozen=True)
class DropMissing(ColumnStep):
    """Drop the columns with a high fraction of missing training values.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    above : float, default 0.5
        The largest fraction of missing values that a column may have and be kept.
    """

    above: Proportion = 0.5

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        if count_missing(dataset.table, name) / max(dataset.row_count, 1) > self.above:
            yield Drop(name)


@dataclass(frozen=True)
class DropColumns(Step):
    """Drop the columns that `columns` selects, and none if it is None.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    """

    suits = ()
    optional_kinds = tuple(Kind)

    def select_columns(self, table: Table) -> list[str]:
        return self.match_columns(self.columns or (), table)

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        return map(Drop, columns)


@dataclass(frozen=True)
class MaskRare(EagerStep):
    """Replace rare values with missing values.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    least : int, default 2
        The minimum number of rows that a value needs to be kept.
    extra : Table, optional
        Further rows to count, such as the test rows. Not stored in a recipe.
    replace : bool, default True
        Whether to replace the source column `x`. If False, the result is added as `x_common`.
    """

    least: PositiveInt = 2
    extra: Table | None = field(default=None, compare=False, repr=False)
    replace: bool = True

    suits = (Kind.NUMBER,)
    optional_kinds = (Kind.CATEGORY, Kind.TEXT)

    @property
    def output_role(self) -> FeatureRole:
        return FeatureRole.NONE if self.replace else FeatureRole.MASKED

    def with_extra_rows(self, table: Table) -> Self:
        """Return a copy that also counts the rows of `table`."""
        return replace(self, extra=table)

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        names = NameAllocator(dataset.table.columns)
        outputs = {name: name if self.replace else names.allocate_name(f"{name}_common") for name in columns}
        masked = map_columns(
            lambda name: self._mask_column(dataset.table, name, outputs[name]), columns, dataset.row_count
        )
        return [op for op, _ in masked], {op.output: values for op, values in masked if values is not None}

    def _mask_column(self, table: Table, name: str, output: str) -> tuple[ops.Op, ColumnValues | None]:
        all_values = concat_extra_rows(table, self.extra, name)
        if isinstance(all_values, CategoricalArray):
            factorized = FactorizedColumn.from_values(all_values)
            categories = factorized.get_keys(np.flatnonzero(factorized.counts[1:-1] >= self.least) + 1)
            # If no category is kept, a placeholder text value keeps the output categorical.
            return ops.Lookup(output, name, categories or [""], categories or [""]), None
        keys, numbers = find_frequent_values(all_values, self.least), table.get_array(name)
        kept_values = np.append(keys, np.nan).astype(np.result_type(numbers, np.float32))
        return ops.Lookup(output, name, keys, keys), gather_values(
            kept_values, find_key_indices(numbers, keys, absent=-1)
        )


@dataclass(frozen=True)
class Coarsen(ColumnStep):
    """Remove at least one trailing digit of each number, so that no later step or learner stores an exact value.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    digits : int, default 4
        The number of leading digits of the training range to keep.
    """

    digits: PositiveInt = 4

    suits = (Kind.NUMBER,)

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        low, high = compute_min_max(dataset.table.numbers(name))
        range_digits = floor(log10(high - low)) + 1 if 0 < high - low < np.inf else 0
        yield ops.Affine(name, name, scale=10.0 ** -max(range_digits - self.digits, 1))
        yield ops.Unary(name, name, "floor")


@dataclass(frozen=True)
class LumpRare(ColumnStep):
    """Merge rare and unseen categories into one.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    min_share : float, default 0.01
        The minimum fraction of the rows that a category needs to be kept.
    min_rows : int, optional
        The minimum number of rows that a category needs to be kept. Overrides `min_share`.
    most : int, optional
        The maximum number of categories to keep.
    other : str, default "other"
        The name of the merged category.
    mapping : mapping of str to str, optional
        The new name of each category to merge. If set, all other training categories are kept.
    """

    min_share: Proportion = 0.01
    min_rows: PositiveInt | None = None
    most: PositiveInt | None = None
    other: str = "other"
    mapping: Mapping[str, str] | None = None

    suits = (Kind.CATEGORY,)
    optional_kinds = (Kind.TEXT, Kind.NUMBER)

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        factorized = FactorizedColumn.from_values(dataset.table[name])
        if self.mapping is not None:
            yield self._build_mapping_lookup(name, factorized, self.mapping)
            return
        frequent_codes = factorized.sort_codes_by_frequency()[: self.most]
        counts = factorized.counts[frequent_codes]
        frequent_codes = frequent_codes[
            counts >= self.min_rows if self.min_rows else counts / max(dataset.row_count, 1) >= self.min_share
        ]
        keys = factorized.get_keys(np.sort(frequent_codes))
        yield ops.Lookup(name, name, keys, [format_key(key) for key in keys], unseen=self.other)

    def _build_mapping_lookup(self, name: str, factorized: FactorizedColumn, mapping: Mapping[str, str]) -> ops.Lookup:
        # Categories in `mapping` are known even if the training rows lack them.
        keys = (
            list(factorized.keys) if isinstance(factorized.keys, np.ndarray) else sorted({*factorized.keys, *mapping})
        )
        return ops.Lookup(name, name, keys, [mapping.get(format_key(key), format_key(key)) for key in keys], self.other)
