"""Detection of time series, where random folds measure interpolation although the model must extrapolate."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from outfold.audit.optimism import MIN_OPTIMISM, compute_response, measure_optimism
from outfold.data.dataset import Dataset
from outfold.data.table import Array, Kind, Table, is_missing
from outfold.stats.association import RowGroups, ScreeningSample, is_integer_valued, to_numeric_array

_MIN_ROWS, _MIN_PERIODS, _MAX_CANDIDATES, _MAX_SERIES_KEYS = 100, 6, 3, 8
_MIN_Z_SCORE = 4
_MIN_OPTIMISM_WITHOUT_AUTOCORRELATION = 0.25
_MIN_UNSORTED_AUTOCORRELATION = 0.35
_TREND_DEGREE = 5
_CALENDAR_UNITS = ("day", "week", "month", "quarter", "year")
_TIME_NAME = re.compile(
    r"(?i)^(t|ts|(.*[\W_])?(date|time|timestamp|period)|(day|week|month|quarter|year|time|step)[\W_]?(id|no|index)?)$"
)


@dataclass(frozen=True, eq=False)
class TimeOrder:
    """The time of each row."""

    column: str | None  # None for the row order
    values: Array  # numbers that increase with time


def find_time_order(
    screen: ScreeningSample, dataset: Dataset, test: Table | None, *, use_row_order: bool
) -> TimeOrder | None:
    """Return the time order that makes random folds optimistically biased, if any.

    `screen` has every column that may be a time or a series key, and `dataset` has the model's inputs. A time column
    is ignored if `test` is interleaved with the training rows in it. `use_row_order` makes the row order a candidate.
    """
    if dataset.row_count < _MIN_ROWS:
        return None
    response = compute_response(dataset.target[screen.row_indices], dataset.class_count)
    names = [name for name in screen.groups if _is_time_column(screen, name)]
    names.sort(key=lambda name: (not _is_sorted(screen.groups[name].codes), -len(screen.groups[name])))
    for name in names[:_MAX_CANDIDATES]:
        times = screen.table.numbers(name)
        if test is not None and name in test.columns and _is_interleaved(times, test.numbers(name)):
            return None
        if (threshold := _find_optimism_threshold(screen, name, response)) is not None:
            order = np.nan_to_num(times, nan=np.nanmin(times))
            if measure_optimism(replace(dataset, groups=None, order=order)) >= threshold:
                return TimeOrder(name, order)
    if use_row_order and _is_row_order_temporal(screen, dataset.table.get_names(), response):
        order = np.arange(dataset.row_count, dtype=float)
        if measure_optimism(replace(dataset, groups=None, order=order)) >= MIN_OPTIMISM:
            return TimeOrder(None, order)
    return None


def is_contiguous(groups: RowGroups) -> bool:
    """Return whether the rows of each of `groups` are adjacent, as in a table that is sorted by a category."""
    run_count, row_count = np.count_nonzero(np.diff(groups.codes)) + 1, len(groups.codes)
    return bool(run_count <= 1.05 * len(groups) <= row_count / 2 and groups.sizes.max() < 0.99 * row_count)


def _is_time_column(screen: ScreeningSample, name: str) -> bool:
    if screen.is_categorical(name) or len(screen.groups[name]) < _MIN_PERIODS:
        return False
    return float(is_missing(screen.sample[name]).mean()) <= 0.1 and (
        screen.table.kinds[name] is Kind.DATE
        or (bool(_TIME_NAME.search(name)) and not _is_cyclic(name, screen.groups) and _is_time_index(screen, name))
    )


def _is_cyclic(name: str, names: Iterable[str]) -> bool:
    """Return whether `name` is a calendar unit that restarts within a longer one in `names`, as a day in a month."""
    longer_units = _CALENDAR_UNITS[_CALENDAR_UNITS.index(name.lower()) + 1 :] if name.lower() in _CALENDAR_UNITS else ()
    return any(other.lower() in longer_units for other in names)


def _is_time_index(screen: ScreeningSample, name: str) -> bool:
    """Return whether column `name` sorts the table or each series, or is a regular grid with equal row counts."""
    directions = np.sign(np.diff(screen.groups[name].codes))
    if abs(directions.sum()) > 0.6 * np.count_nonzero(directions):
        return True
    times, counts = np.unique(screen.table.numbers(name), return_counts=True)
    steps = np.diff(times)
    # The counts of independently drawn values would have a variance close to their mean.
    max_dispersion = 0.6 if counts.mean() >= 5 else 0.1
    return bool(counts.var() < max_dispersion * counts.mean() and (steps < 1.2 * steps.min()).mean() > 0.7)


def _is_interleaved(times: Array, test_times: Array) -> bool:
    low, high = np.nanquantile(times, [0.1, 0.9])
    return bool(len(test_times) and ((test_times >= low) & (test_times <= high)).mean() >= 0.5)


def _find_optimism_threshold(screen: ScreeningSample, name: str, response: Array) -> float | None:
    """Return the optimism that would confirm column `name` as the time, or None if it is not a candidate."""
    times = screen.groups[name]
    if _is_time_index(screen, name):
        is_serial = any(_measure_autocorrelation(response, times.codes, codes) for codes in _list_series(screen, name))
        return MIN_OPTIMISM if is_serial else _MIN_OPTIMISM_WITHOUT_AUTOCORRELATION
    # A smooth effect of an unsorted date, such as a birth date, is an ordinary effect on independent rows.
    residuals = _remove_trend(response, times.compute_midranks())
    autocorrelation = _measure_autocorrelation(residuals, times.codes, np.zeros_like(times.codes))
    return MIN_OPTIMISM if autocorrelation > _MIN_UNSORTED_AUTOCORRELATION else None


def _list_series(screen: ScreeningSample, time_name: str) -> list[Array]:
    """Return candidate series codes: a single series, and then each column that may identify a store or a customer."""
    names = [
        name
        for name, groups in screen.groups.items()
        if name != time_name
        and 1 < len(groups) <= screen.sample.row_count / 3
        and is_integer_valued(to_numeric_array(screen.sample[name]))
    ]
    names.sort(key=lambda name: (not screen.is_categorical(name), -len(screen.groups[name])))
    return [np.zeros_like(screen.row_indices), *(screen.groups[name].codes for name in names[:_MAX_SERIES_KEYS])]


def _remove_trend(values: Array, ranks: Array) -> Array:
    basis = np.polynomial.legendre.legvander(2 * ranks / len(ranks) - 1, _TREND_DEGREE)
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def _measure_autocorrelation(values: Array, time_codes: Array, series_codes: Array) -> float:
    """Return the lag-1 autocorrelation of `values` within each series, or 0 if it is not significant."""
    permutation = np.random.default_rng(0).permutation(len(values))  # so that the row order does not break ties
    order = permutation[np.argsort((series_codes * len(values) + time_codes)[permutation], kind="stable")]
    sizes = np.bincount(series_codes)[series_codes]
    centered = values - np.bincount(series_codes, values)[series_codes] / sizes
    products = centered[order[:-1]] * centered[order[1:]] + (centered**2 / np.maximum(sizes - 1, 1))[order[1:]]
    products = products[np.diff(series_codes[order]) == 0]
    is_significant = products.sum() > max(_MIN_Z_SCORE * np.linalg.norm(products), 1e-6)
    return float(products.sum() / (centered @ centered)) if is_significant else 0.0


def _is_row_order_temporal(screen: ScreeningSample, input_names: list[str], response: Array) -> bool:
    """Return whether `response` and an input are both autocorrelated in a table that is sorted by neither."""
    indices, target_groups = np.arange(screen.sample.row_count), screen.target.groups
    if not _measure_autocorrelation(_remove_trend(response, indices), indices, np.zeros_like(indices)):
        return False
    sort_keys = [target_groups, *(screen.groups[name] for name in input_names if not _TIME_NAME.search(name))]
    is_sorted = any(len(groups) > 1 and _is_sorted(groups.codes) for groups in sort_keys)
    if is_sorted or any(is_contiguous(screen.groups[name]) for name in input_names if screen.is_categorical(name)):
        return False
    blocks = np.array_split(target_groups.codes, 6)
    if screen.class_count and any(len(np.unique(block)) < len(target_groups) for block in blocks):
        return False  # the table was assembled class by class
    pairs = np.stack([indices[:-1], indices[1:]])
    return any(screen.get_variable(name).compute_pair_agreement(pairs) > 0.5 for name in input_names)


def _is_sorted(codes: Array) -> bool:
    """Return whether almost all changes in `codes` have one direction, and its two ends differ substantially."""
    steps = np.diff(codes)
    rise_count, fall_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    end_difference = abs(float(codes[-len(codes) // 10 :].mean() - codes[: len(codes) // 10].mean()))
    return bool(max(rise_count, fall_count) >= 0.98 * (rise_count + fall_count) and end_difference > 0.3 * codes.max())
