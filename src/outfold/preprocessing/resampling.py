"""Steps that resample or reweight the training rows. Training then corrects predictions to the original prior."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.exceptions import DataError, OptionError
from outfold.model_selection.splitters import build_folds
from outfold.preprocessing.base import RowStep
from outfold.preprocessing.option_validation import PositiveFloat, PositiveInt

type MinorityPrior = Annotated[float, Meta(gt=0, le=0.5)]
type Lineage = Mapping[str, frozenset[str]]

_SHUFFLE_BLOCK_COUNT = 10  # values are shuffled only within a block of rows


@dataclass(frozen=True)
class Undersample(RowStep):
    """Randomly drop rows of the majority classes.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    prior : float, default 0.5
        The minority class's fraction of the rows afterwards, at most 0.5. With several classes, it applies to each
        pair.
    """

    prior: MinorityPrior = 0.5

    def resample(self, dataset: Dataset, lineage: Lineage) -> Dataset:
        indices_by_class, rng = _group_rows_by_class(dataset), dataset.create_rng("undersample")
        max_row_count = round(min(map(len, indices_by_class)) * (1 - self.prior) / self.prior)
        kept_indices = [
            row_indices
            if len(row_indices) <= max_row_count
            else rng.choice(row_indices, max_row_count, replace=False, shuffle=False)
            for row_indices in indices_by_class
        ]
        return dataset.take(np.sort(np.concatenate(kept_indices)))


@dataclass(frozen=True)
class Oversample(RowStep):
    """Repeat rows of the minority classes.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    prior : float, default 0.5
        The minority class's fraction of the rows afterwards, at most 0.5. With several classes, it applies to each
        class paired with the largest.
    """

    prior: MinorityPrior = 0.5

    def resample(self, dataset: Dataset, lineage: Lineage) -> Dataset:
        indices_by_class, rng = _group_rows_by_class(dataset), dataset.create_rng("oversample")
        min_row_count = round(max(map(len, indices_by_class)) * self.prior / (1 - self.prior))
        copies = [
            np.resize(rng.permutation(row_indices), max(min_row_count - len(row_indices), 0))
            for row_indices in indices_by_class
        ]
        # A row and its copies form one group, so that no inner fold validates on a training row.
        grouped = replace(dataset, groups=np.arange(dataset.row_count) if dataset.groups is None else dataset.groups)
        return grouped.take(np.concatenate([np.arange(dataset.row_count), *copies]))


@dataclass(frozen=True)
class Reweight(RowStep):
    """Apply class weights.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    weights : sequence of float, optional
        The weight of each class, in class order; of two classes, the positive one is last. By default, all classes get
        the same total weight.
    """

    weights: Sequence[PositiveFloat] | None = None

    def resample(self, dataset: Dataset, lineage: Lineage) -> Dataset:
        _check_classification_target(dataset, "weights", self.weights)
        labels = dataset.target.astype(np.intp)
        factors = 1 / dataset.compute_class_priors().clip(1e-12) if self.weights is None else np.array(self.weights)
        weight = dataset.weights * factors[labels]
        return replace(dataset, weight=weight * (dataset.weights.sum() / weight.sum()))


@dataclass(frozen=True)
class ShuffleAugment(RowStep):
    """Add synthetic copies of each class's rows in which every column is shuffled independently.

    This suits inputs that are independent within a class. Columns with a common source are shuffled together.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    copies : sequence of int, optional
        The number of copies of each class, in class order. By default, two of the rarest class and one of the others.
    weight : float, default 0.8
        The weight of a copy relative to an original row.
    repeats : int, default 1
        The number of models to fit, each on a new shuffle, and average.
    """

    copies: Sequence[Annotated[int, Meta(ge=0, le=100)]] | None = None
    weight: PositiveFloat = 0.8
    repeats: PositiveInt = 1

    def resample(self, dataset: Dataset, lineage: Lineage) -> Dataset:
        _check_classification_target(dataset, "copies", self.copies)
        labels, rng = dataset.target.astype(np.intp), dataset.create_rng("shuffle")
        class_sizes = np.bincount(labels, minlength=dataset.class_count)
        copies = self.copies or 1 + (
            np.arange(dataset.class_count) == np.where(class_sizes, class_sizes, np.inf).argmin()
        )
        # A copy mixes values of many rows, all from one block, and no inner fold splits a block.
        block_indices = build_folds(dataset, _SHUFFLE_BLOCK_COUNT, "pods").block_indices.astype(np.intp)
        strata = [
            np.flatnonzero((block_indices == block) & (labels == label))
            for label in range(dataset.class_count)
            for block in np.unique(block_indices)
        ]
        parts = [
            row_indices for row_indices in strata if len(row_indices) for _ in range(copies[labels[row_indices[0]]])
        ]
        original_indices = np.arange(dataset.row_count)
        source_indices = np.concatenate([original_indices, *parts])
        columns, shuffled = {}, set(self.select_columns(dataset.table))
        for column_group in _group_columns_by_lineage(lineage):
            row_indices = (
                np.concatenate([original_indices, *map(rng.permutation, parts)])
                if shuffled.intersection(column_group)
                else source_indices
            )
            columns.update({name: dataset.table[name][row_indices] for name in column_group})
        weight = dataset.weights[source_indices] * np.where(
            np.arange(len(source_indices)) < dataset.row_count, 1, self.weight
        )
        table = Table({name: columns[name] for name in dataset.table.columns}, dataset.table.kinds, len(source_indices))
        return replace(
            replace(dataset, table=dataset.table.select([]), groups=block_indices).take(source_indices),
            table=table,
            weight=weight,
        )


def _group_columns_by_lineage(lineage: Lineage) -> Iterable[list[str]]:
    """Partition the columns of `lineage` into groups that share no source column."""
    column_groups: dict[frozenset[str], list[str]] = {}
    for name, sources in lineage.items():
        related = [group_sources for group_sources in column_groups if not group_sources.isdisjoint(sources)]
        members = [member for group_sources in related for member in column_groups.pop(group_sources)]
        column_groups[sources.union(*related)] = [*members, name]
    return column_groups.values()


def _check_classification_target(dataset: Dataset, option: str = "", values: Sequence[float] | None = None) -> None:
    if not dataset.class_count:
        raise DataError("This step needs a target with classes.")
    if values is not None and len(values) != dataset.class_count:
        raise OptionError(
            f"The option {option} needs one number for each of the {dataset.class_count} classes, got {len(values)}."
        )


def _group_rows_by_class(dataset: Dataset) -> list[Array]:
    _check_classification_target(dataset)
    return [
        row_indices
        for label in range(dataset.class_count)
        if len(row_indices := np.flatnonzero(dataset.target == label))
    ]
