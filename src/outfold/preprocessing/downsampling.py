"""Downsampling of the majority class of a rare event.

The rare rows hold nearly all of the information. The majority rows that remain are weighted up, so every expected loss,
and therefore the prior, is unchanged.
"""

from dataclasses import dataclass, replace

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array


@dataclass(frozen=True)
class MajorityDownsampler:
    """Keeps `keep_fraction` of the rows whose target is `majority_value`, and all other rows."""

    majority_value: float  # the most frequent class, or 0 for a numeric target
    keep_fraction: float

    @classmethod
    def from_dataset(cls, dataset: Dataset, ratio: float, min_count: int) -> MajorityDownsampler:
        """Keep `ratio` majority rows of `dataset` for each other row, and at least `min_count` of them."""
        value = float(np.bincount(dataset.target.astype(np.intp)).argmax()) if dataset.class_count else 0.0
        count = int(np.count_nonzero(dataset.target == value))
        fraction = max(ratio * (dataset.row_count - count), min_count) / max(count, 1)
        return cls(value, fraction if fraction < 0.8 else 1)

    def select_row_indices(self, dataset: Dataset) -> Array:
        """Return the indices of the rows of `dataset` to keep."""
        is_drawn = dataset.create_rng("thinning").random(dataset.row_count) < self.keep_fraction
        return np.flatnonzero((dataset.target != self.majority_value) | is_drawn)

    def resample(self, dataset: Dataset) -> Dataset:
        """Return the kept rows of `dataset`, reweighted."""
        if self.keep_fraction == 1:
            return dataset
        kept = dataset.take(self.select_row_indices(dataset))
        is_majority = kept.target == self.majority_value
        factor = np.count_nonzero(dataset.target == self.majority_value) / max(is_majority.sum(), 1)
        return replace(kept, weight=np.where(is_majority, factor, 1) * kept.weights)
