"""Unsupervised categorical encoders."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, ColumnValues, Table
from outfold.exceptions import DataError, LimitError, format_names
from outfold.plan import ops
from outfold.plan.lazy import LazyFlag, LazyValues
from outfold.plan.text import format_key, hash_to_signed_bucket
from outfold.preprocessing.base import (
    ColumnChange,
    Drop,
    FeatureRole,
    NameAllocator,
    StepOutput,
    check_new_column_count,
)
from outfold.preprocessing.base_encoder import BaseEncoder, CategoryEncoding, EncoderInput
from outfold.preprocessing.option_validation import IntAtLeastTwo, PositiveInt
from outfold.preprocessing.statistics import FactorizedColumn, concat_extra_rows

_MAX_DENSE_ELEMENTS = 2**32


@dataclass(frozen=True)
class OneHot(BaseEncoder):
    """One-hot encode categories, and missing values if training has any. An unseen category is all zeros.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    drop_first : bool, default False
        Whether to omit the first indicator.
    most : int, optional
        The maximum number of indicators for a column's categories. The rarest share the last one, "other".
    sparse : bool, default False
        Whether a `Recipe` returns a CSR matrix.
    """

    drop_first: bool = False
    most: IntAtLeastTwo | None = None
    sparse: bool = False

    def apply_flag(self, flag: ops.Flag, values: ColumnValues) -> LazyValues:
        return LazyFlag(flag, values) if self.sparse else super().apply_flag(flag, values)

    def compute_encodings(self, dataset: Dataset, source: EncoderInput) -> Iterable[CategoryEncoding]:
        factorized, codes_by_frequency = source.factorized, source.factorized.sort_codes_by_frequency()
        kept_count = self.most - 1 if self.most and len(codes_by_frequency) > self.most else len(codes_by_frequency)
        check_new_column_count(kept_count, f"Limit the categories of {source.name!r} with most=.")
        if kept_count * dataset.row_count > _MAX_DENSE_ELEMENTS and not self.sparse:
            raise LimitError(
                f"Column {source.name!r} has {kept_count:,} categories, too many for dense output. "
                "Set most= or sparse=True."
            )
        flags: list[tuple[str, int | Array]] = [
            (format_key(factorized.get_key(code)), code) for code in sorted(codes_by_frequency[:kept_count].tolist())
        ]
        flags += [("other", codes_by_frequency[kept_count:])] if kept_count < len(codes_by_frequency) else []
        flags += [("missing", 0)] if factorized.counts[0] else []
        for suffix, codes in flags[self.drop_first :]:
            values = np.zeros(factorized.code_count, bool)
            values[codes] = True
            yield CategoryEncoding(suffix, values)


@dataclass(frozen=True)
class Ordinal(BaseEncoder):
    """Encode categories as integers from 0. An unseen category is -1, and a missing value stays missing.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    order : sequence, or mapping of str to sequence, optional
        The categories in order, for all columns or for each. By default they are sorted.
    """

    order: Sequence[str | float] | Mapping[str, Sequence[str | float]] | None = None

    key_encoding_role = FeatureRole.KEY_ENCODING | FeatureRole.REDUNDANT

    def select_columns(self, table: Table) -> list[str]:
        if not isinstance(self.order, Mapping):
            return super().select_columns(table)
        return list(dict.fromkeys([*super().select_columns(table), *self.match_columns(self.order, table)]))

    def factorize_column(self, dataset: Dataset, name: str) -> FactorizedColumn:
        """Factorize the column `name`, including the categories of `order` that `dataset` lacks."""
        order, factorized = self._get_order(name), FactorizedColumn.from_values(dataset.table[name])
        if order is None:
            return factorized
        if isinstance(factorized.keys, np.ndarray):
            return factorized.add_keys([category for category in order if not isinstance(category, str)])
        return factorized.add_keys([format_key(category) for category in order])

    def compute_encodings(self, dataset: Dataset, source: EncoderInput) -> Iterable[CategoryEncoding]:
        order, keys = self._get_order(source.name), source.factorized.keys
        codes = np.arange(len(keys))
        if order is not None:
            category_codes = {format_key(category): code for code, category in enumerate(order)}
            if unlisted := [text for text in map(format_key, keys) if text not in category_codes]:
                raise DataError(f"Column {source.name!r} holds {format_names(unlisted)}, which the order lacks.")
            codes = np.array([category_codes[format_key(key)] for key in keys])
        yield CategoryEncoding("code", np.concatenate([[np.nan], codes, [-1]]), is_only_output=True)

    def _get_order(self, name: str) -> Sequence[str | float] | None:
        return self.order.get(name) if isinstance(self.order, Mapping) else self.order


@dataclass(frozen=True)
class BaseN(BaseEncoder):
    """Encode categories as the digits of their index, counted from 1. An unseen category is all zeros.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    base : int, default 2
        The base of the digits. 2 is binary encoding.
    """

    base: IntAtLeastTwo = 2

    def compute_encodings(self, dataset: Dataset, source: EncoderInput) -> Iterable[CategoryEncoding]:
        category_count = len(source.factorized.keys)
        numbers = np.concatenate(
            [[category_count + 1 if source.factorized.counts[0] else 0], np.arange(1, category_count + 1), [0]]
        )
        digit_count = 1
        while self.base**digit_count <= numbers.max():
            digit_count += 1
        for position in range(digit_count):
            yield CategoryEncoding(str(position), numbers // self.base ** (digit_count - 1 - position) % self.base)


@dataclass(frozen=True)
class Hash(BaseEncoder):
    """Encode categories by signed feature hashing. By default, an unseen category is hashed like any other.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    buckets : int, default 8
        The number of outputs for each column. A category sets one of them to 1 or -1.
    """

    buckets: PositiveInt = 8

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        check_new_column_count(self.buckets * len(columns), "Use fewer buckets.")
        if self.unseen != "default":
            return super().fit(dataset, columns)
        names = NameAllocator(dataset.table.columns)
        return [change for name in columns for change in names.rename_outputs(self._build_hash_ops(name), name)], {}

    def _build_hash_ops(self, name: str) -> Iterable[ColumnChange]:
        hashed = f"{name}_hash"
        yield ops.Hash(hashed, name, self.buckets)
        for bucket in range(1, self.buckets + 1):
            yield ops.Lookup(f"{hashed}_{bucket}", hashed, (-bucket, bucket), (-1, 1), 0.0, 0.0)
        yield from map(Drop, [hashed, name] if self.replace else [hashed])

    def compute_encodings(self, dataset: Dataset, source: EncoderInput) -> Iterable[CategoryEncoding]:
        hashed = np.array([0, *(hash_to_signed_bucket(key, self.buckets) for key in source.factorized.keys), 0])
        for bucket in range(1, self.buckets + 1):
            yield CategoryEncoding(f"hash_{bucket}", np.sign(hashed) * (np.abs(hashed) == bucket))


@dataclass(frozen=True)
class Frequency(BaseEncoder):
    """Encode categories by their frequency. Missing values count as a category.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    measure : {"count", "share", "rank"}, default "count"
        The row count, the fraction of rows, or the dense rank, where 1 is the most frequent.
    count_self : bool, default True
        Whether a training row counts itself. If False, it counts only other rows, as a new row does.
    extra : Table, optional
        Further rows to count, such as the test rows. Not stored in a recipe.
    """

    measure: Literal["count", "share", "rank"] = "count"
    count_self: bool = True
    extra: Table | None = field(default=None, compare=False, repr=False)

    is_continuous = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.count_self and self.measure == "rank":
            raise self.build_error("count_self=False requires measure='count' or 'share', not 'rank'.")

    def with_extra_rows(self, table: Table) -> Self:
        """Return a copy that also counts the rows of `table`."""
        return replace(self, extra=table)

    def factorize_column(self, dataset: Dataset, name: str) -> FactorizedColumn:
        combined = FactorizedColumn.from_values(concat_extra_rows(dataset.table, self.extra, name))
        return FactorizedColumn(combined.keys, combined.codes[: dataset.row_count], combined.counts)

    def compute_encodings(self, dataset: Dataset, source: EncoderInput) -> Iterable[CategoryEncoding]:
        counts = source.factorized.counts
        if self.measure == "rank":
            distinct, inverse = np.unique(counts, return_inverse=True)
            yield CategoryEncoding("rank", len(distinct) - inverse, is_only_output=True)
            return
        denominator = max(counts.sum(), 1) if self.measure == "share" else 1
        training_values = None if self.count_self else ((counts - 1) / denominator).take(source.factorized.codes)
        yield CategoryEncoding(self.measure, counts / denominator, training_values, is_only_output=True)
