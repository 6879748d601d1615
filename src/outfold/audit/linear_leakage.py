"""The search for a sparse linear combination of columns that equals the target."""

from collections.abc import Sequence

import numpy as np

from outfold.data.table import Array, RowIndexer, Table
from outfold.stats.sampling import sample_row_indices

_SAMPLE_SIZE, _MAX_ATTEMPTS, _MAX_SEARCH_STEPS, _MAX_TERMS = 500, 3, 20, 6
_RELATIVE_TOLERANCE = 5e-4  # relative to the target's interquartile range; allows for amounts rounded to cents
_MAX_MAGNITUDE = 1e100  # keeps squares finite


def find_exact_linear_combination(table: Table, y: Array) -> dict[str, float]:
    """Return the coefficients, by column of `table`, that give `y` in every row up to a constant. NaN counts as 0."""
    names, y = table.get_names(), y.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    row_indices = np.append(sample_row_indices(table.row_count, _SAMPLE_SIZE), [y.argmin(), y.argmax()])
    tolerance = _RELATIVE_TOLERANCE * np.ptp(np.quantile(np.unique(y[row_indices]), [0.25, 0.75]))
    for _ in range(_MAX_ATTEMPTS):
        columns, centered_y = _build_matrix(table, names, row_indices), y[row_indices] - y[row_indices].mean()
        columns -= columns.mean(axis=1, keepdims=True)
        norms = np.linalg.norm(columns, axis=1) + 1e-300
        columns /= norms[:, None]
        selected = _run_forward_selection(columns, centered_y, tolerance)
        selected = _prune_redundant_terms(columns, centered_y, selected, tolerance)
        if not 0 < len(selected) <= _MAX_TERMS:
            break
        selected_names = [names[index] for index in selected]
        coefficients = np.linalg.lstsq(columns[selected].T, centered_y)[0] / norms[selected]
        residuals = y - coefficients @ _build_matrix(table, selected_names, slice(None))
        mismatch_indices = np.flatnonzero(np.abs(residuals - residuals[row_indices].mean()) > tolerance)
        if len(mismatch_indices) == 0:
            return dict(zip(selected_names, coefficients.tolist(), strict=True))
        row_indices = np.append(row_indices, mismatch_indices[:100])  # these rows reveal a term that is mostly 0
    return {}


def _build_matrix(table: Table, names: Sequence[str], row_indexer: RowIndexer) -> Array:
    matrix = np.array([table[name][row_indexer] for name in names], np.float64)
    return np.nan_to_num(matrix, copy=False).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def _run_forward_selection(columns: Array, y: Array, tolerance: float) -> list[int]:
    """Select unit-norm `columns` greedily until the residual of `y` is within `tolerance`. Return [] on failure."""
    squared_norms = np.ones(len(columns))  # of each column's component orthogonal to the selected columns
    basis = np.empty((0, len(y)))
    selected: list[int] = []
    for _ in range(min(_MAX_SEARCH_STEPS, len(y) // 4)):
        gains = np.where(squared_norms > 1e-10, (columns @ y) ** 2 / np.maximum(squared_norms, 1e-10), 0)
        if gains.max() <= 0:
            break
        selected.append(int(gains.argmax()))
        direction = columns[selected[-1]] - basis @ columns[selected[-1]] @ basis
        direction /= np.linalg.norm(direction)
        basis = np.vstack([basis, direction])
        squared_norms -= (columns @ direction) ** 2
        y = y - direction * (direction @ y)
        if np.abs(y).max() <= tolerance:
            return selected
    return []


def _prune_redundant_terms(columns: Array, y: Array, selected: list[int], tolerance: float) -> list[int]:
    """Return `selected` without the columns that later selections made unnecessary."""
    for index in selected:
        others = [other for other in selected if other != index]
        if others and np.abs(y - np.linalg.lstsq(columns[others].T, y)[0] @ columns[others]).max() <= tolerance:
            selected = others
    return sorted(selected)
