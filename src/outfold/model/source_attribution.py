"""The division of a derived feature's contribution among its source columns.

An equal division would blame a low debt for a high ratio of debt to income. Instead, each source's part follows how far
it moves the feature, compared with its background: a few typical values, taken from the model's histograms.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from outfold.data.table import Array, CategoricalArray, ColumnValues, Table
from outfold.plan.batch import apply_op
from outfold.plan.plan import Plan
from outfold.stats.drift import ColumnHistogram

_BACKGROUND_QUANTILES = (np.arange(4) + 0.5) / 4
_MAX_SOURCES = 4  # of a feature; the work grows with the square of their number
_REGULARIZATION = 0.1  # bounds the fractions where the sources' movements cancel


class SourceAttributor:
    """Computes the source fractions of each output of `plan` that has a few sources, all with a background."""

    def __init__(self, plan: Plan, histograms: Mapping[str, ColumnHistogram]) -> None:
        lineage = {
            name: sorted(sources)
            for name, sources in plan.compute_lineage().items()
            if 1 < len(sources) <= _MAX_SOURCES
        }
        backgrounds = {
            name: background
            for name in set[str]().union(*lineage.values()) & histograms.keys()
            if (background := _build_background(histograms[name])) is not None
        }
        self._lineage = {name: sources for name, sources in lineage.items() if backgrounds.keys() >= set(sources)}
        names_by_source = defaultdict(list)
        for name, sources in self._lineage.items():
            for source in sources:
                names_by_source[source].append(name)
        self._plans = {s: (plan.prune_to_outputs(names), backgrounds[s]) for s, names in names_by_source.items()}

    def compute_fractions(self, table: Table, features: Table) -> dict[str, dict[str, Array]]:
        """Return, by feature and source, each row's fraction. They add up to 1, and an opposing source's is negative.

        `features` holds the outputs of the plan for `table`.
        """
        if not self._plans:
            return {}
        background_count, movements = len(_BACKGROUND_QUANTILES), defaultdict[str, dict[str, Array]](dict)
        background_indices, row_indices = np.indices((background_count, table.row_count)).reshape(2, -1)
        fractions = {}
        with np.errstate(all="ignore"):
            for source, (plan, background) in self._plans.items():
                columns = {name: table[name][row_indices] for name in plan.inputs if name != source}
                for name, values in plan.run(columns | {source: background[background_indices]}, apply_op).items():
                    total = sum(np.asarray(values, float).reshape(background_count, -1))
                    movements[name][source] = features.numbers(name) - total / background_count
            for name, by_source in movements.items():
                total, squares = sum(by_source.values()), sum(values**2 for values in by_source.values())
                slope, count = total / (total**2 + _REGULARIZATION * squares), len(by_source)
                fractions[name] = {
                    source: 1 / count + np.where(np.isfinite(slope), (values - total / count) * slope, 0)
                    for source, values in by_source.items()
                }
        return fractions


def _build_background(histogram: ColumnHistogram) -> ColumnValues | None:
    """Return values at `_BACKGROUND_QUANTILES` of `histogram`, or None if it lists no values."""
    if not (size := len(histogram.edges) or len(histogram.categories)):
        return None
    cumulative = np.cumsum(histogram.counts[: size + bool(histogram.edges)])
    ranks = _BACKGROUND_QUANTILES * cumulative[-1]
    if histogram.edges:
        return np.array(histogram.edges)[np.abs(cumulative[:-1] - ranks[:, None]).argmin(axis=1)]
    indices = cumulative.searchsorted(ranks)
    categories, codes = np.unique(np.array(histogram.categories, object)[indices], return_inverse=True)
    return CategoricalArray(codes.astype(np.int32), categories.tolist())
