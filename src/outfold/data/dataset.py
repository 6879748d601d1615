"""Training rows, with everything that follows them through a split."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.data.table import Array, Table

_PER_ROW_FIELDS = ("y", "weight", "exposure", "groups", "order", "offset", "fold_roles")
_MIN_SAMPLED_GROUPS = 50


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table of inputs, with each row's target, weight, exposure, group and time."""

    table: Table
    y: Array | None = None  # float64 and never missing: a number, or a class index (1 is the positive class)
    class_count: int = 0  # 0 for regression
    weight: Array | None = None
    exposure: Array | None = None
    groups: Array | None = None  # integers; the rows of a group are never split
    order: Array | None = None  # numbers that increase with time
    seed: int = 0
    labels: tuple[str, ...] = ()  # of the classes, for naming columns
    offset: Array | None = None  # a known part of each raw prediction, on the scale of the link
    fold_roles: Array | None = None  # (rows, folds) of `FoldRole`, if the user defines the outer folds

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.table.row_count

    @property
    def target(self) -> Array:
        """The target, which only a step with `uses_target` may read."""
        assert self.y is not None, "only a step that declares uses_target receives the target"
        return self.y

    @property
    def weights(self) -> Array:
        """The row weights, which are 1 if there are none."""
        return np.ones(self.row_count) if self.weight is None else self.weight

    def compute_class_priors(self) -> Array:
        """Return each class's fraction of the total weight."""
        totals = np.bincount(self.target.astype(np.intp), self.weight, self.class_count)
        return totals / totals.sum()

    def create_rng(self, purpose: str) -> np.random.Generator:
        """Return a generator that depends only on the seed and on `purpose`."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def take(self, row_indices: Array) -> Dataset:
        """Return the rows at `row_indices`."""
        arrays = {name: values[row_indices] for name in _PER_ROW_FIELDS if (values := getattr(self, name)) is not None}
        return replace(self, table=self.table.take(row_indices), **arrays)

    def sample_rows(self, max_count: int) -> Dataset:
        """Return at most `max_count` random rows, in their order."""
        if self.row_count <= max_count:
            return self
        return self.take(
            np.sort(self.create_rng("sample").choice(self.row_count, max_count, replace=False, shuffle=False))
        )

    def subsample_groups(self, max_count: int) -> Dataset:
        """Return at most `max_count` random rows, in their order. Groups stay whole unless too few would remain."""
        if self.row_count <= max_count or self.groups is None:
            return self.sample_rows(max_count)
        _, codes = np.unique(self.groups, return_inverse=True)
        ranks = self.create_rng("groups").permutation(codes.max() + 1)[codes]
        group_count = max(_MIN_SAMPLED_GROUPS, (codes.max() + 1) * max_count // self.row_count)
        return self.take(np.flatnonzero(ranks < group_count)).sample_rows(max_count)

    def with_table(self, table: Table) -> Dataset:
        """Return these rows with the columns of `table`."""
        return replace(self, table=table)
