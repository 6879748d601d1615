"""The inputs of a network: standardized numbers, indicators, and piecewise-linear encodings. Each is one op."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from outfold.data.distinct_values import factorize
from outfold.data.table import Array, ColumnValues, Table, count_integers
from outfold.learners.training_data import TrainingData
from outfold.plan.batch import apply_op
from outfold.plan.ops import Interpolate, Lookup, Op
from outfold.stats.binning import compute_quantile_edges
from outfold.stats.normal_scores import compute_normal_scores
from outfold.stats.sampling import sample_row_indices

_KNOT_QUANTILES = np.array([0, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999, 1])
_SCALING_SAMPLE_SIZE, _BINNING_SAMPLE_SIZE = 30_000, 7500
_MAX_BINS_PER_COLUMN, _MAX_TOTAL_BINS = 10, 200  # of the piecewise-linear encoding
_MAX_ONE_HOT_CATEGORIES = 32  # a column with more is represented only by its encodings
_MAX_EMBEDDED_COLUMNS = 64  # with more, none is embedded


def build_input_ops(data: TrainingData, is_periodic: bool) -> tuple[list[Op], int]:
    """Return the op of each input, and the number of leading ones that get a periodic embedding.

    Unless `is_periodic`, that number is 0, and continuous columns get a piecewise-linear encoding instead.
    """
    table, views = data.dataset.table, data.views
    indices = sample_row_indices(table.row_count, _SCALING_SAMPLE_SIZE)
    # Ranks would amplify the small differences between the folds of a target encoding, so it stays linear.
    ops_by_column = {
        name: list(_build_numeric_terms(name, table.numbers(name)[indices], can_use_ranks=name in views["curves"]))
        for name in views["plain"]
    }
    one_hot_ops = [op for name in views["levels"] for op in _build_one_hot_terms(name, table[name])]
    indices = sample_row_indices(table.row_count, _BINNING_SAMPLE_SIZE)
    samples = {name: table.numbers(name)[indices] for name in views["curves"] if name in views["plain"]}
    continuous = [name for name, values in samples.items() if len(np.unique(values)) > (3 if is_periodic else 6)]
    embedded: list[Op] = []
    encoded: list[Op] = []
    for name in continuous:
        if not is_periodic:
            bin_count = min(_MAX_BINS_PER_COLUMN, _MAX_TOTAL_BINS // len(continuous))
            encoded += _build_piecewise_linear_terms(name, samples[name], bin_count)
        elif len(continuous) <= _MAX_EMBEDDED_COLUMNS and ops_by_column[name]:
            embedded.append(ops_by_column[name].pop())
    return [*embedded, *(op for ops in ops_by_column.values() for op in ops), *one_hot_ops, *encoded], len(embedded)


def build_input_matrix(ops: Sequence[Op], table: Table) -> Array:
    """Return the result of each of `ops` on `table`, with the shape (rows, ops)."""
    matrix = np.empty((len(ops), table.row_count), np.float32)
    for values, op in zip(matrix, ops, strict=True):
        values[:] = np.asarray(apply_op(op, table[op.source]))
    return np.ascontiguousarray(matrix.T)


def _build_piecewise_linear_terms(name: str, values: Array, bin_count: int) -> Iterator[Op]:
    """Yield a piecewise-linear encoding: one centered input that rises by 1 across each quantile bin of `values`."""
    if bin_count < 2:
        return
    present = values[~np.isnan(values)]
    edges = np.union1d(compute_quantile_edges(present, bin_count, method="lower"), [present.min(), present.max()])
    for low, high in pairwise(edges):
        mean = float(np.interp(present, [low, high], [0, 1]).mean())
        yield Interpolate("", name, [low, high], [-mean, 1 - mean], 0.0)


def _build_numeric_terms(name: str, values: Array, can_use_ranks: bool) -> Iterator[Op]:
    """Yield a missing indicator and the standardized column, as normal scores if `values` are heavy-tailed."""
    present = np.sort(values[~np.isnan(values)].astype(np.float64))
    if (missing_fraction := 1 - len(present) / len(values)) > 0.01:
        yield Interpolate("", name, [0], [-missing_fraction], 1 - missing_fraction)
    knots = np.unique(present[(_KNOT_QUANTILES * (len(present) - 1)).astype(int)]) if len(present) else present
    if len(knots) < 2:
        return
    knot_values = (knots - knots[0]) / (knots[-1] - knots[0])
    scaled = np.interp(present, knots, knot_values)
    if can_use_ranks and len(knots) > 2 and np.mean((scaled - scaled.mean()) ** 4) > 8 * scaled.var() ** 2:
        knot_values = compute_normal_scores(present, knots)
        scaled = np.interp(present, knots, knot_values)
    else:
        knots, knot_values = knots[[0, -1]], knot_values[[0, -1]]
    scale = max(scaled.std(), np.ptp(knot_values) / (2 if len(np.unique(present)) == 2 else 10))
    yield Interpolate("", name, knots, (knot_values - scaled.mean()) / scale, 0.0)


def _build_one_hot_terms(name: str, values: ColumnValues) -> Iterator[Op]:
    codes, keys = factorize(values)
    frequencies = count_integers(codes, -1, len(keys) - 1)[1:] / len(codes)
    if 2 < np.count_nonzero(frequencies) <= _MAX_ONE_HOT_CATEGORIES:
        for key, frequency in zip(keys, frequencies.tolist(), strict=True):
            if frequency * len(codes) >= 5:
                yield Lookup("", name, [key], [1 - frequency], -frequency, -frequency)
