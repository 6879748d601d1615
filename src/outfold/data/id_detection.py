"""Detection of identifier columns."""

import re

from outfold.data.table import Array

_ID_NAME_PATTERN = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^id[\W_])|[a-z](?:Id|ID)$|^(?:ID[a-z]|id[A-Z])")
_KEY_NAME_PATTERN = re.compile(r"(?i:(?:^|[\W_])(?:key|no|nr|number|ref)\W*$)|[a-z](?:No|Nr|Number|Key)$")
_INDEX_NAME_PATTERN = re.compile(r"(?i:id$|^(?:index|idx|row.*|#|№|unnamed: 0|column_1)$)")
_MIN_ROWS = 20


def is_exact_id_name(name: str) -> bool:
    """Return whether `name` is `id`, ignoring case and padding, or the name of an index that pandas or R saved."""
    return re.fullmatch(r"id|__index_level_\d+__|row\.names", name.strip().lower()) is not None


def has_id_name(name: str) -> bool:
    """Return whether `name` denotes an identifier, as `id`, `customerID` and `policy_no` do."""
    return is_exact_id_name(name) or any(pattern.search(name) for pattern in (_ID_NAME_PATTERN, _KEY_NAME_PATTERN))


def is_id_by_name(name: str, distinct_count: int, non_missing_count: int) -> bool:
    """Return whether `name` denotes an identifier and its values are nearly unique, unlike a repeated `manager_id`."""
    if is_exact_id_name(name):
        return True
    if _ID_NAME_PATTERN.search(name):
        return distinct_count >= max(2, 0.9 * non_missing_count)
    return distinct_count == non_missing_count >= _MIN_ROWS and _KEY_NAME_PATTERN.search(name) is not None


def is_id_by_cardinality(distinct_count: int, non_missing_count: int, row_count: int) -> bool:
    """Return whether nearly all non-missing values are distinct, and cover at least half of `row_count`."""
    return distinct_count >= max(_MIN_ROWS, 0.98 * non_missing_count, row_count / 2)


def is_row_number(name: str, values: Array, row_count: int) -> bool:
    """Return whether the sorted distinct integers `values`, one per row, are too dense to be unique by chance."""
    if len(values) < row_count or values[0] < 0 or 1800 <= values[0] <= values[-1] <= 2200:
        return False
    span = values[-1] - values[0] + 1
    expected_collisions = row_count**2 / (2 * span)
    min_expected_collisions = 2 if _INDEX_NAME_PATTERN.search(name) else 24 if values[0] <= 1 else 100
    return bool(span <= 20 * row_count and expected_collisions > min_expected_collisions)
