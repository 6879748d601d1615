"""Detection of target outliers that dominate the loss."""

from collections.abc import Iterator

import numpy as np

from outfold.data.table import Array
from outfold.exceptions import format_count
from outfold.findings import Finding
from outfold.stats.sampling import sample_rows

_MIN_ROWS, _MAX_OUTLIERS, _MEDIAN_SAMPLE_SIZE = 20, 100, 10_000
_MIN_DISTANCE_RATIO = 10  # an outlier's distance from the median over the next smaller distance
_MIN_FRACTION = 0.5  # of the sum of squared distances


def find_dominant_targets(target_name: str, y: Array) -> Iterator[Finding]:
    """Yield a finding if a few values of the numeric target `y` account for most of its squared deviation."""
    if len(y) < _MIN_ROWS:
        return
    distances = np.abs(y / 2 - np.median(sample_rows(y, _MEDIAN_SAMPLE_SIZE)) / 2)  # halved to avoid overflow
    candidate_count = min(len(y) // 100 + 2, _MAX_OUTLIERS)
    row_indices = np.argpartition(distances, -candidate_count)[-candidate_count:]
    row_indices = row_indices[np.argsort(-distances[row_indices])]
    largest = distances[row_indices]
    jump_indices = np.flatnonzero((largest[:-1] / _MIN_DISTANCE_RATIO > largest[1:]) & (largest[1:] > 0))
    if not len(jump_indices):
        return
    squares, outlier_indices = (distances / largest[0]) ** 2, row_indices[: jump_indices[-1] + 1]
    if (fraction := squares[outlier_indices].sum() / squares.sum()) >= _MIN_FRACTION:
        message = (
            f"{target_name!r} is an outlier in {format_count(len(outlier_indices), 'row')}, "
            f"reaching {y[row_indices[0]]:,.10g}. "
            f"That is {fraction:.0%} of its squared deviation from the median, so it dominates the loss."
        )
        action = "Kept. Correct it if it is an error, or pass it to --missing if it is a missing-value code."
        yield Finding("dominant_target", (target_name,), message, action)
