"""The natural bounds of a numeric target, to which predictions are clipped."""

import numpy as np

from outfold.data.table import Array

type Bounds = tuple[float | None, float | None]  # None is unbounded

UNBOUNDED: Bounds = (None, None)
_MIN_TIED_ROWS, _MIN_TIED_FRACTION = 10, 0.01  # at an extreme value, for it to count as a floor or a cap


def infer_bounds(y: Array) -> Bounds:
    """Return the bounds of the target `y`: an extreme value that many rows share, else 0 or 1 if no row crosses it."""
    min_tied_rows = max(_MIN_TIED_ROWS, _MIN_TIED_FRACTION * len(y))
    minimum, maximum = float(y.min()), float(y.max())
    low = 0.0 if minimum >= 0 else None
    high = 0.0 if maximum <= 0 else 1.0 if minimum >= 0 and maximum <= 1 else None
    return (
        minimum if np.count_nonzero(y == minimum) >= min_tied_rows else low,
        maximum if np.count_nonzero(y == maximum) >= min_tied_rows else high,
    )


def clip_to_bounds(values: Array, bounds: Bounds) -> Array:
    """Return `values` limited to `bounds`."""
    return values if bounds == UNBOUNDED else np.clip(values, bounds[0], bounds[1])
