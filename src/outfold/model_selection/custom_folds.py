"""Folds that the user defines: a scikit-learn splitter, pairs of row indices, or a column.

All three become a matrix of roles with the shape (rows, folds). It is a field of the `Dataset`, so it stays aligned
when rows are excluded, sampled or repeated.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.distinct_values import factorize
from outfold.data.table import Array, ColumnValues
from outfold.exceptions import DataError, OptionError
from outfold.model_selection.splitters import Folds, build_folds

_MIN_FOLDS, _MAX_FOLDS = 2, 100
_EXPECTED_FOLDS = "`folds=` takes a number, a scikit-learn splitter, or pairs of training and validation indices"


class FoldRole(IntEnum):
    """The use of one row in one fold."""

    UNUSED = 0
    TRAINING = 1
    VALIDATION = 2


@dataclass(frozen=True, eq=False)
class CustomFolds(Folds):
    """Folds with arbitrary training rows. Block i has the validation rows of fold i, and the last block all others."""

    roles: Array = field(kw_only=True)

    @classmethod
    def from_roles(cls, roles: Array) -> CustomFolds:
        """Return the folds of `roles`, each of which must have training and validation rows."""
        for role in (FoldRole.TRAINING, FoldRole.VALIDATION):
            if len(empty := np.flatnonzero(~(roles == role).any(axis=0))):
                raise DataError(f"Fold {empty[0]} (from 0) has no {role.name.lower()} rows among the usable rows.")
        is_validation, fold_count = roles == FoldRole.VALIDATION, roles.shape[1]
        blocks = np.where(is_validation.any(axis=1), is_validation.argmax(axis=1), fold_count).astype(np.int16)
        return cls(blocks, fold_count + 1, has_excluded_block=True, roles=roles)

    def __getitem__(self, fold_index: int) -> tuple[Array, Array]:
        return np.flatnonzero(self.roles[:, fold_index] == FoldRole.TRAINING), self.get_validation_indices(fold_index)

    def sum_training_blocks(self, block_sums: Array) -> Array:
        """Return each fold's sum of `block_sums`, weighted by the fraction of each block that it trains on."""
        return np.tensordot(self._training_fractions, block_sums, axes=1)

    @cached_property
    def _training_fractions(self) -> Array:
        counts = [np.bincount(self.block_indices[indices], minlength=self.block_count) for indices, _ in self]
        sizes = np.bincount(self.block_indices, minlength=self.block_count)
        return np.vstack([*counts, np.zeros(self.block_count)]) / np.maximum(sizes, 1)


def build_outer_folds(dataset: Dataset, fold_count: int, purpose: str = "folds") -> Folds:
    """Return the custom folds of `dataset` if it has any, and otherwise `fold_count` folds from `build_folds`."""
    if dataset.fold_roles is None:
        return build_folds(dataset, fold_count, purpose)
    return CustomFolds.from_roles(dataset.fold_roles)


def is_splitter(folds: object) -> bool:
    """Return whether `folds` has the `split` method of a scikit-learn splitter."""
    return hasattr(folds, "split") and not isinstance(folds, str)


def run_splitter(splitter: Any, X: Any, y: Any, groups: Any) -> list[Any]:
    """Return the index pairs of `splitter`, up to one more than the limit."""
    try:
        return list(islice(splitter.split(X, y, groups), _MAX_FOLDS + 1))
    except (ValueError, TypeError) as error:
        advice = " Pass the groups: `group=` names their column." if groups is None and "groups" in str(error) else ""
        raise OptionError(f"The splitter in `folds=` failed: {str(error).rstrip('.')}.{advice}") from error


def convert_pairs_to_roles(pairs: Any, row_count: int) -> Array:
    """Return the roles of `row_count` rows in `pairs` of training and validation indices, or of boolean masks."""
    if not isinstance(pairs, Iterable):
        raise OptionError(f"{_EXPECTED_FOLDS}, not {pairs!r}.")
    try:
        pairs = [(training, validation) for training, validation in islice(pairs, _MAX_FOLDS + 1)]
    except (ValueError, TypeError) as error:
        raise OptionError(f"{_EXPECTED_FOLDS}. For one fold label per row, use `fold_column=`.") from error
    _check_fold_count(len(pairs), "`folds=`")
    roles = np.zeros((row_count, len(pairs)), np.int8)
    for fold_index, pair in enumerate(pairs):
        training, validation = (_validate_indices(indices, row_count, fold_index) for indices in pair)
        counts = np.bincount(np.append(training, validation), minlength=row_count)
        if counts.max() > 1:
            raise OptionError(
                f"Fold {fold_index} of `folds=` lists row {counts.argmax()} more than once. "
                "A row may be in a fold's training indices or in its validation indices, once."
            )
        roles[training, fold_index], roles[validation, fold_index] = FoldRole.TRAINING, FoldRole.VALIDATION
    if len(repeated := np.flatnonzero((roles == FoldRole.VALIDATION).sum(axis=1) > 1)):
        first, second = np.flatnonzero(roles[repeated[0]] == FoldRole.VALIDATION)[:2]
        raise OptionError(
            f"Folds {first} and {second} of `folds=` both validate on row {repeated[0]}. Validation rows must not "
            "overlap, because each fold is scored with the rounds and weights that the other folds select. "
            "Instead of a repeated or shuffle split, fit once per repeat with a K-fold splitter."
        )
    return roles


def convert_column_to_roles(values: ColumnValues, name: str) -> Array:
    """Return roles with one fold for each distinct value of the column `name`. Rows with -1 or null only train."""
    codes, keys = factorize(values)
    fold_codes = [code for code in np.unique(codes[codes >= 0]) if keys[code] not in (-1, "-1")]
    _check_fold_count(len(fold_codes), f"The fold column {name!r}")
    return np.where(codes[:, None] == fold_codes, np.int8(FoldRole.VALIDATION), np.int8(FoldRole.TRAINING))


def are_groups_separated(roles: Array, groups: Array) -> bool:
    """Return whether no fold of `roles` has one of `groups` in both its training and its validation rows."""
    return not any(
        np.isin(groups[fold == FoldRole.VALIDATION], groups[fold == FoldRole.TRAINING]).any() for fold in roles.T
    )


def are_folds_forward(roles: Array, order: Array) -> bool:
    """Return whether no fold of `roles` trains on a row that is later in `order` than one that it validates on."""
    return all(
        order[fold == FoldRole.TRAINING].max(initial=-np.inf) <= order[fold == FoldRole.VALIDATION].min(initial=np.inf)
        for fold in roles.T
    )


def check_declared_dependence(dataset: Dataset) -> None:
    """Raise OptionError if the custom folds of `dataset` contradict its groups or its order."""
    assert dataset.fold_roles is not None
    if dataset.groups is not None and not are_groups_separated(dataset.fold_roles, dataset.groups):
        raise OptionError(
            "The custom folds have rows of one group in both training and validation. "
            "Use a group splitter such as GroupKFold, or omit `group=`."
        )
    if dataset.order is not None and not are_folds_forward(dataset.fold_roles, dataset.order):
        raise OptionError(
            "The custom folds train on rows that are later than their validation rows. "
            "Sort the table by time before a splitter such as TimeSeriesSplit, or omit `order_by=`."
        )


def _check_fold_count(fold_count: int, subject: str) -> None:
    if fold_count > _MAX_FOLDS:
        raise OptionError(f"{subject} defines more than {_MAX_FOLDS} folds, which is the limit.")
    if fold_count < _MIN_FOLDS:
        advice = "For a single holdout, pass its rows as `test=`." if fold_count else "A generator can be used once."
        raise OptionError(f"{subject} must define at least {_MIN_FOLDS} folds, and defines {fold_count}. {advice}")


def _validate_indices(values: Any, row_count: int, fold_index: int) -> Array:
    indices = np.asarray(values)
    if indices.dtype == bool and indices.shape == (row_count,):
        return np.flatnonzero(indices)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise OptionError(
            f"Fold {fold_index} of `folds=` must have two arrays of integer row indices, or two boolean masks of "
            f"length {row_count:,}. For one fold label per row, use `fold_column=`."
        )
    if len(invalid := indices[(indices < 0) | (indices >= row_count)]):
        raise OptionError(
            f"Fold {fold_index} of `folds=` has the index {invalid[0]}, and the table has {row_count:,} rows. "
            "Indices are zero-based row positions, not pandas index labels."
        )
    return indices.astype(np.intp)
