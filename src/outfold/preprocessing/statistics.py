"""Column statistics for steps, each computed in as few passes as possible."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import isclose, isfinite, isnan, nan
from typing import Any, cast

import numpy as np
import polars as pl

from outfold.data.distinct_values import factorize
from outfold.data.table import Array, ColumnValues, Table, is_missing
from outfold.exceptions import DataError
from outfold.plan.lazy import get_series_column
from outfold.plan.ops import Lookup

MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this
_MIN_RANKS_FOR_SORT = 24
_CANCELLATION_TOLERANCE = 1e-12  # a relative spread below it is measured after centering
_OVERFLOW_SCALE = 2.0**600  # dividing by it is exact, and keeps sums of squares finite


@dataclass(frozen=True, eq=False)
class FactorizedColumn:
    """A column as integer codes: 0 for missing values, then one for each of `keys`, and the last for unseen values."""

    keys: Sequence[str] | Array
    codes: Array  # one for each row
    counts: Array  # the row count of each code

    @classmethod
    def from_values(cls, values: ColumnValues) -> FactorizedColumn:
        """Factorize `values`, keeping only the keys that occur."""
        codes, keys = _compute_codes_and_keys(values)
        counts = np.bincount(codes, minlength=len(keys) + 2)
        if np.count_nonzero(counts[1:-1]) == len(keys):
            return cls(keys, codes, counts)
        used = counts > 0
        used[[0, -1]] = True
        return cls(_select_keys(keys, used[1:-1]), (used.cumsum() - 1).take(codes), counts[used])

    @property
    def code_count(self) -> int:
        """The number of codes, including those for missing and unseen values."""
        return len(self.counts)

    @property
    def most_frequent_code(self) -> int:
        """The code of the most frequent category; the first one if tied."""
        return int(self.counts[1:].argmax()) + 1

    def add_keys(self, new_keys: Sequence[Any]) -> FactorizedColumn:
        """Return a copy that also has codes for `new_keys`."""
        keys = sorted({*self.keys, *new_keys})
        key_codes = {key: code for code, key in enumerate(keys, 1)}
        codes = np.array([0, *(key_codes[key] for key in self.keys)]).take(self.codes)
        counts = np.bincount(codes, minlength=len(keys) + 2)
        return FactorizedColumn(
            np.array(keys, np.float64) if isinstance(self.keys, np.ndarray) else keys, codes, counts
        )

    def pool_rare(self, min_rows: int) -> FactorizedColumn:
        """Return a copy in which the keys with fewer than `min_rows` rows are unseen."""
        is_kept = self.counts >= min_rows
        is_kept[[0, -1]] = True
        if is_kept.all():
            return self
        code_count = np.count_nonzero(is_kept)
        codes = np.where(is_kept, is_kept.cumsum() - 1, code_count - 1).take(self.codes)
        return FactorizedColumn(_select_keys(self.keys, is_kept[1:-1]), codes, np.bincount(codes, minlength=code_count))

    def get_key(self, code: int) -> float | str:
        """Return the key of `code`."""
        key = self.keys[code - 1]
        return key if isinstance(key, str) else float(key)

    def get_keys(self, codes: Array) -> list[Any]:
        """Return the keys of `codes`."""
        return [self.keys[code - 1] for code in codes.tolist()]

    def build_lookup(self, output: str, source: str, values: Array, strict: bool = False) -> Lookup:
        """Return the op that maps the column `source` to `output`, given one of `values` for each code."""
        unseen, missing = (None if isnan(value) else float(value) for value in (values[-1], values[0]))
        return Lookup(output, source, self.keys, values[1:-1], unseen, missing, strict)

    def sort_codes_by_frequency(self) -> Array:
        """Return the codes of the categories, most frequent first."""
        return np.argsort(-self.counts[1:-1], kind="stable") + 1


def _select_keys(keys: Sequence[str] | Array, mask: Array) -> Sequence[str] | Array:
    return keys[mask] if isinstance(keys, np.ndarray) else list(compress(keys, mask.tolist()))


def _compute_codes_and_keys(values: ColumnValues) -> tuple[Array, Sequence[str] | Array]:
    """Return the codes and keys of `values`. Some keys may not occur."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if max(-low, high) > MAX_EXACT_INTEGER:
            raise DataError(
                "A column has integer codes of over 15 digits, which float64 cannot distinguish. Give it as text."
            )
        if high - low < len(values):
            return np.subtract(values, low - 1, dtype=np.intp), np.arange(low, high + 1).astype(np.float64)
    codes, keys = factorize(values)
    return np.add(codes, 1, dtype=np.intp), keys


def concat_extra_rows(table: Table, extra: Table | None, name: str) -> ColumnValues:
    """Return the column `name` of `table`, followed by that of `extra` if it is not None."""
    return table[name] if extra is None else Table.concat([table.select([name]), extra.select([name])])[name]


def drop_nan(values: Array) -> Array:
    """Return `values` without NaN."""
    is_nan = np.isnan(values)
    return values[~is_nan] if is_nan.any() else values


def sort_non_missing(table: Table, name: str) -> Array:
    """Return the sorted non-missing numbers of the column `name` of `table`."""
    sorted_values = np.sort(table.numbers(name))
    return sorted_values[: np.searchsorted(sorted_values, nan)]


def compute_sorted_quantiles(sorted_values: Array, probabilities: Sequence[float] | Array) -> Array:
    """Return the quantiles of `sorted_values` at `probabilities`, by linear interpolation as in NumPy."""
    position = np.asarray(probabilities) * (len(sorted_values) - 1)
    below = position.astype(np.intp)
    low, high = sorted_values[below], sorted_values.take(below + 1, mode="clip")
    halves = low / 2 + (high / 2 - low / 2) * (position - below)  # the whole distance may overflow
    return np.clip(2 * halves, low, high)


def count_missing(table: Table, name: str) -> int:
    """Return the number of missing values in the column `name` of `table`."""
    column = get_series_column(table, name)
    return column.series.null_count() if column else int(np.count_nonzero(is_missing(table[name])))


def get_float_series(table: Table, name: str) -> pl.Series:
    """Return the numeric column `name` of `table` with null for missing values. Equal values give equal sums."""
    column = get_series_column(table, name)
    return column.series.rechunk() if column else pl.Series(table.numbers(name), nan_to_null=True)


def count_non_missing(values: Array) -> int:
    """Return the number of `values` that are not NaN."""
    return len(values) - int(np.count_nonzero(np.isnan(values)))


def compute_order_statistics(values: Array, ranks: Sequence[int]) -> list[float]:
    """Return the elements at `ranks` of the sorted `values`. For few ranks, selection is faster than sorting."""
    numbers, distinct_ranks = (
        np.fmin(values, np.inf, dtype=np.float64),
        sorted(set(ranks)),
    )  # a copy in which NaN sorts last
    if len(distinct_ranks) >= _MIN_RANKS_FOR_SORT:
        numbers.sort()
        return numbers[list(ranks)].tolist()
    values_by_rank = dict(zip(distinct_ranks, _select_by_partition(numbers, distinct_ranks), strict=True))
    return [values_by_rank[rank] for rank in ranks]


def _select_by_partition(numbers: Array, ranks: list[int]) -> list[float]:
    if not ranks:
        return []
    if ranks[0] == 0:
        return [compute_min(numbers), *_select_by_partition(numbers, ranks[1:])]
    if ranks[-1] == len(numbers) - 1:
        return [*_select_by_partition(numbers, ranks[:-1]), float(np.fmax.reduce(numbers))]
    lower, upper = ranks[: len(ranks) // 2], ranks[len(ranks) // 2 :]
    numbers.partition(cut := upper[0])
    return _select_by_partition(numbers[:cut], lower) + _select_by_partition(
        numbers[cut:], [rank - cut for rank in upper]
    )


def compute_quantile(values: pl.Series, probability: float) -> float | None:
    """Return the linearly interpolated quantile of the Float64 `values`, or None if all are missing."""
    if (quantile := values.quantile(probability, "linear")) is None:
        return None
    if not isfinite(quantile):  # the distance between two values has overflowed
        return 2 * cast(float, compute_quantile(values / 2, probability))
    return quantile + 0.0  # -0.0 becomes 0.0


def compute_min(values: Array) -> float:
    """Return the minimum of `values`, or NaN if all are missing."""
    return float(np.fmin.reduce(values)) if len(values) else nan


def compute_min_max(values: Array) -> tuple[float, float]:
    """Return the minimum and maximum of `values`, or NaN if all are missing."""
    return compute_min(values), float(np.fmax.reduce(values)) if len(values) else nan


def compute_column_limits(table: Table, name: str) -> tuple[float, float]:
    """Return the minimum and maximum of the numeric column `name` of `table`, or NaN if all values are missing."""
    column = get_series_column(table, name)
    return (column and column.limits) or compute_min_max(table.get_array(name))


def compute_mean(values: pl.Series) -> float:
    """Return the mean of the Float64 `values`. It is exact if they are constant, and 0 if all are missing."""
    if (mean := cast(float | None, values.mean())) is None:
        return 0.0
    if not isfinite(mean):
        return compute_mean(values / _OVERFLOW_SCALE) * _OVERFLOW_SCALE
    first = values[0] if values[0] is not None else values.drop_nulls()[0]
    is_near_first = isclose(mean, first, rel_tol=_CANCELLATION_TOLERANCE)
    return first + cast(float, (values - first).mean()) if is_near_first else mean


def compute_std(values: pl.Series, mean: float) -> float:
    """Return the population standard deviation of the Float64 `values` with that `mean`, or 0 if all are missing."""
    if not isfinite(std := cast(float, values.std(ddof=0) or 0.0)):
        return compute_std(values / _OVERFLOW_SCALE, mean / _OVERFLOW_SCALE) * _OVERFLOW_SCALE
    return compute_std(values - mean, 0.0) if std < _CANCELLATION_TOLERANCE * abs(mean) else std


def compute_group_medians(codes: Array, code_count: int, values: Array, weights: Sequence[Array]) -> Array:
    """Return the weighted median of `values` by code, for each array in `weights`; NaN for a code with no weight."""
    order = np.argsort(values)
    order = order[np.argsort(codes[order].astype(np.min_scalar_type(code_count)), kind="stable")]
    sorted_values, ends = np.append(values[order], nan), np.bincount(codes, minlength=code_count).cumsum()
    result = np.full((len(weights), code_count), nan)
    for row, weight in zip(result, weights, strict=True):
        cumulative_weights = np.concatenate([[0.0], weight[order].cumsum()])
        after = cumulative_weights[ends]
        before = np.append(0.0, after[:-1])
        half, tolerance, used = (before + after) / 2, (after - before) * 1e-9, after > before
        low, high = np.searchsorted(cumulative_weights[1:], [half - tolerance, half + tolerance])
        row[used] = (sorted_values[low] / 2 + sorted_values[high] / 2)[used]
    return result
