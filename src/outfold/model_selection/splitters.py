"""Cross-validation splitters: stratified, grouped and out of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.stats.sampling import sample_rows

_TARGET_STRATUM_COUNT = 10  # quantile bins of a numeric target
_GROUP_BUCKETS = 3


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows assigned to blocks. A fold validates on one block and trains on the others, or on the earlier ones."""

    block_indices: Array
    block_count: int
    is_forward: bool = False
    has_excluded_block: bool = False  # the last block holds rows that no fold may fit or score

    @property
    def validation_blocks(self) -> Sequence[int]:
        """The block of each fold. The first block of out-of-time folds has no earlier rows, so it has no fold."""
        return (
            range(int(self.is_forward), self.block_count - self.has_excluded_block)
            if self.block_count > 1
            else range(0)
        )

    def __len__(self) -> int:
        return len(self.validation_blocks)

    def __getitem__(self, fold_index: int) -> tuple[Array, Array]:
        """Return the training indices and the validation indices of a fold."""
        block = self.validation_blocks[fold_index]
        return np.flatnonzero(
            self.block_indices < block if self.is_forward else self.block_indices != block
        ), self.get_validation_indices(fold_index)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return (self[fold_index] for fold_index in range(len(self)))

    def get_validation_indices(self, fold_index: int) -> Array:
        """Return the validation rows of the fold `fold_index`."""
        return np.flatnonzero(self.block_indices == self.validation_blocks[fold_index])

    def sum_training_blocks(self, block_sums: Array) -> Array:
        """Return, from `block_sums` along the first axis, the sums over each block's training rows."""
        sums = (block_sums.cumsum(axis=0) if self.is_forward else block_sums.sum(axis=0)) - block_sums
        sums[self.block_count - self.has_excluded_block :] = 0
        return sums


@dataclass(frozen=True, eq=False)
class PanelFolds(Folds):
    """Forward folds for groups that span all of time. A block is one span of time for one bucket of groups.

    A fold scores one block with a fit on the earlier spans of the other buckets.
    """

    validation_block_indices: tuple[int, ...] = ()

    @property
    def validation_blocks(self) -> Sequence[int]:
        return self.validation_block_indices

    def __getitem__(self, fold_index: int) -> tuple[Array, Array]:
        return np.flatnonzero(
            self.build_training_mask()[self.validation_block_indices[fold_index], self.block_indices]
        ), self.get_validation_indices(fold_index)

    def sum_training_blocks(self, block_sums: Array) -> Array:
        return np.tensordot(self.build_training_mask().astype(block_sums.dtype), block_sums, axes=1)

    def build_training_mask(self) -> Array:
        """Return a matrix that marks, for each block, the blocks that its fold trains on."""
        span, bucket = np.divmod(np.arange(self.block_count), _GROUP_BUCKETS)
        return (span < span[:, None]) & (bucket != bucket[:, None])


def build_shuffled_folds(row_count: int, fold_count: int, strata: Array | None, rng: np.random.Generator) -> Folds:
    """Assign `row_count` shuffled rows to `fold_count` folds, stratified by `strata` if it is not None."""
    order = rng.permutation(row_count)
    if strata is not None:
        order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]
    block = np.empty(row_count, np.int16)
    block[order] = np.resize(np.arange(fold_count, dtype=np.int16), row_count)
    return Folds(block, min(fold_count, row_count))


def build_grouped_folds(groups: Array, fold_count: int, y: Array | None, rng: np.random.Generator) -> Folds:
    """Assign whole `groups` to `fold_count` folds, stratified by group size and then by mean `y`."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.zeros(len(sizes)) if y is None else np.bincount(group, y) / sizes
    magnitude = np.log2(sizes).astype(int)
    order = np.lexsort((rng.random(len(sizes)), means, -magnitude))
    fold_count = min(fold_count, len(sizes))
    assignments = rng.permuted(
        np.tile(np.arange(fold_count, dtype=np.int16), (-(-len(sizes) // fold_count), 1)), axis=1
    )
    block = np.empty(len(sizes), np.int16)
    block[order] = assignments.ravel()[: len(sizes)]
    return Folds(block[group], fold_count)


def build_forward_folds(order: Array, fold_count: int, groups: Array | None) -> Folds:
    """Divide `order` into `fold_count` + 1 spans. Equal times stay together, and no group is on both sides of a fold.

    A group counts only in its first span, unless that would discard most rows.
    """
    block = first_spans = _assign_spans(order, fold_count)
    if groups is not None:
        if are_groups_persistent(order, groups):
            return _build_panel_folds(block, groups)
        first_spans = _find_first_spans(block, groups)
    spans, block = np.unique(np.where(block == first_spans, block, fold_count + 1), return_inverse=True)
    return Folds(block.astype(np.int16), len(spans), is_forward=True, has_excluded_block=bool(spans[-1] > fold_count))


def are_groups_persistent(order: Array, groups: Array) -> bool:
    """Return whether most rows of the later spans of `order` belong to `groups` of an earlier span."""
    spans = _assign_spans(order, 5)
    is_new = (spans == _find_first_spans(spans, groups))[spans > spans.min()]
    return bool(is_new.sum() < len(is_new) / _GROUP_BUCKETS)


def _assign_spans(order: Array, fold_count: int) -> Array:
    cuts = np.unique(np.quantile(order, np.arange(1, fold_count + 1) / (fold_count + 1), method="higher"))
    return np.searchsorted(cuts, order, side="right")


def _find_first_spans(spans: Array, groups: Array) -> Array:
    _, group = np.unique(groups, return_inverse=True)
    earliest = np.full(group.max() + 1, spans.max())
    np.minimum.at(earliest, group, spans)
    return earliest[group]


def _build_panel_folds(spans: Array, groups: Array) -> Folds:
    buckets = build_grouped_folds(groups, _GROUP_BUCKETS, None, np.random.default_rng(0)).block_indices
    block = (spans * _GROUP_BUCKETS + buckets).astype(np.int16)
    folds = PanelFolds(block, (int(spans.max()) + 1) * _GROUP_BUCKETS, is_forward=True)
    sizes = np.bincount(block, minlength=folds.block_count)
    is_scorable = ((sizes > 0) & (folds.sum_training_blocks(sizes) > 0)).reshape(-1, _GROUP_BUCKETS)
    candidates = [span * _GROUP_BUCKETS + np.flatnonzero(row) for span, row in enumerate(is_scorable) if row.any()]
    return replace(
        folds,
        validation_block_indices=tuple(
            int(blocks[fold_index % len(blocks)]) for fold_index, blocks in enumerate(candidates)
        ),
    )


def compute_target_strata(y: Array) -> Array:
    """Return the quantile bin of each value of the numeric target `y`."""
    edges = np.quantile(sample_rows(y, 20_000), np.arange(1, _TARGET_STRATUM_COUNT) / _TARGET_STRATUM_COUNT)
    return sum((y > edge).view(np.int8) for edge in np.unique(edges)) + np.zeros(len(y), np.int8)


def build_folds(dataset: Dataset, fold_count: int = 5, purpose: str = "folds") -> Folds:
    """Return out-of-time folds if `dataset` has an order, else grouped ones if it has groups, else stratified ones."""
    if dataset.order is not None:
        return build_forward_folds(dataset.order, fold_count, dataset.groups)
    if dataset.groups is not None:
        return build_grouped_folds(dataset.groups, fold_count, dataset.y, dataset.create_rng(purpose))
    strata = dataset.y if dataset.y is None or dataset.class_count else compute_target_strata(dataset.y)
    return build_shuffled_folds(dataset.row_count, fold_count, strata, dataset.create_rng(purpose))
