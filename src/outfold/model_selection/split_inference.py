"""Folds that are split the way a test table was split from the training table."""

from dataclasses import replace

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Kind, Table

_SECONDS_PER_DAY = 86_400
_MIN_GROUPS = 10
_MIN_TEST_ROWS = 20


def infer_split_from_test(dataset: Dataset, test: Table) -> tuple[Dataset, str] | None:
    """Return `dataset` with an order or groups, and a description, if `test` shares no dates or groups with it."""
    if test.row_count < _MIN_TEST_ROWS:
        return None
    for name in dataset.table.get_names(Kind.DATE):
        times, test_times = dataset.table.numbers(name), test.numbers(name)[~np.isnan(test.numbers(name))]
        if np.isnan(times).any() or not len(test_times) or len(np.unique(times)) < _MIN_GROUPS:
            continue
        if test_times.min() >= times.max():
            return replace(dataset, order=times), f"forward in {name!r}, as the test rows come later"
        days, test_days = (np.floor(seconds / _SECONDS_PER_DAY).astype(np.int64) for seconds in (times, test_times))
        if _is_group_disjoint(days, np.isin(test_days, days)):
            spans = days // _estimate_span_days(days, test_days)
            groups = spans if len(np.unique(spans)) >= _MIN_GROUPS else days
            return replace(dataset, groups=groups), f"grouped by spans of {name!r}, as the test rows share no dates"
    for name in dataset.table.get_names(Kind.CATEGORY):
        values, test_values = dataset.table.get_categorical(name), test.get_categorical(name)
        known = set(values.categories)
        is_shared = np.array([*(category in known for category in test_values.categories), True])[test_values.codes]
        if _is_group_disjoint(values.codes, is_shared):
            return replace(
                dataset, groups=values.codes
            ), f"grouped by {name!r}, as the test rows share no category of it"
    return None


def _is_group_disjoint(keys: Array, is_shared: Array) -> bool:
    """Return whether few test keys are in `keys`, although a random split would have shared most of them."""
    sizes = np.unique(keys, return_counts=True)[1]
    return bool(len(sizes) >= _MIN_GROUPS and sizes[sizes > 1].sum() > 0.7 * len(keys) and is_shared.mean() < 0.02)


def _estimate_span_days(days: Array, test_days: Array) -> int:
    """Return the length of a span whose rows are as far from training rows as the test rows are."""
    known = np.unique(days)
    after = np.searchsorted(known, test_days)
    distance = np.minimum(*(np.abs(known.take(indices, mode="clip") - test_days) for indices in (after - 1, after)))
    return max(1, round(3 * float(np.median(distance))) - 2)
