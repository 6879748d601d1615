"""The profile of one column: its counts, its distribution, and its association with the target."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt
from typing import Any

import numpy as np

from outfold.data.schema import Column, MeasurementLevel, Role
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind
from outfold.stats.binning import assign_bins
from outfold.stats.value_counts import (
    DescriptiveStatistics,
    HistogramBins,
    ValueCounts,
    assign_fine_bins,
    count_fine_bins,
)

_MAX_CLASSES = 20  # a chart cannot distinguish more, so the rarest classes are merged
_Z_95 = 1.96
_ROW_COUNT, _WEIGHT, _SQUARED_WEIGHT, _FIRST_SUM = range(4)  # column indices of `ProfileTarget.compute_bin_totals`


@dataclass(frozen=True)
class BinnedDistribution:
    """The data of a column's chart. Each numeric list has one entry per label, and then one for missing values."""

    labels: list[str]
    lower_edge_labels: list[str]  # empty unless the bins are ranges
    row_counts: list[int]
    weights: list[float] | None = None  # relative; None if the rows are unweighted
    class_counts: list[list[float]] | None = None  # row counts or relative weights
    target_means: list[float] | None = None  # the positive rate, mean target or rate per exposure; NaN if empty
    lower_bounds: list[float] | None = None
    upper_bounds: list[float] | None = None
    test_row_counts: list[int] | None = None


@dataclass(frozen=True)
class QuartileRates:
    """The target's rate by quartile. A quartile includes its lower edge, and the fourth also the maximum."""

    row_counts: list[int]
    positive_counts: list[int] | None  # None for a numeric target or weighted rows
    rates: list[float | None]  # ties can leave a quartile empty
    order: str  # from the highest rate to the lowest, such as '4312'

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        return {"rows": self.row_counts, "positives": self.positive_counts, "rates": self.rates, "order": self.order}


@dataclass(frozen=True)
class ColumnProfile:
    """The statistics of one column. Those that do not apply to it are None."""

    name: str
    role: Role
    level: MeasurementLevel
    kind: Kind
    keep: bool
    missing: int
    distinct: int
    is_distinct_estimated: bool = False
    statistics: DescriptiveStatistics | None = None
    most_frequent: tuple[str, float] | None = None  # a category and its fraction of the rows
    distribution: BinnedDistribution | None = None
    strength: float | None = None  # the bias-corrected correlation ratio with the target
    negative_log_p_value: float = 0.0  # of `strength`, under independence
    quartiles: QuartileRates | None = None
    unseen_fraction: float | None = None  # the fraction of test rows whose category is absent from training
    drift: float | None = None  # the population stability index of the test rows

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, which omits the chart data."""
        return {
            "name": self.name,
            "role": self.role,
            "level": self.level,
            "kind": self.kind,
            "keep": self.keep,
            "missing": self.missing,
            "distinct": self.distinct,
            "estimated": self.is_distinct_estimated,
            "statistics": self.statistics and self.statistics.to_dict(),
            "commonest": self.most_frequent,
            "strength": self.strength,
            "quartiles": self.quartiles and self.quartiles.to_dict(),
            "unseen": self.unseen_fraction,
            "drift": self.drift,
        }


@dataclass(frozen=True, eq=False)
class ProfileTarget:
    """The target, encoded for per-bin statistics."""

    y: Array  # indices into `class_labels`, or (target - center) / scale
    class_labels: list[str]
    center: float = 0.0
    scale: float = 1.0
    weight: Array | None = None  # relative, and including any exposure

    @classmethod
    def from_values(cls, y: Array, labels: list[str], weight: Array | None = None) -> ProfileTarget:
        """Encode `y`, which is numeric if `labels` is empty and holds class indices otherwise."""
        if not labels:
            scale = float(np.abs(y).max()) or 1.0
            center = np.average(y / scale, weights=weight)
            return cls(y / scale - center, [], float(center * scale), scale, weight)
        codes = y.astype(np.intp)
        if len(labels) <= _MAX_CLASSES:
            return cls(codes, labels, weight=weight)
        shown_codes = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: _MAX_CLASSES - 1])
        class_labels = [*(labels[code] for code in shown_codes), f"{len(labels) - len(shown_codes):,} others"]
        return cls(merge_other_codes(codes, shown_codes), class_labels, weight=weight)

    @property
    def has_mean(self) -> bool:
        """Whether the target is numeric or binary."""
        return len(self.class_labels) in (0, 2)

    @property
    def base_rate(self) -> float | None:
        """The weighted positive rate or mean over all rows; None for more than two classes."""
        if len(self.class_labels) > 2:
            return None
        return float(np.average(self.y, weights=self.weight)) if self.class_labels else self.center

    @cached_property
    def _moments(self) -> list[Array]:
        """The terms w y, w² y and w² y² of a numeric target. Without weights, the first two are one."""
        if self.weight is None:
            return [self.y, self.y**2]
        weighted_y = self.weight * self.y
        return [weighted_y, self.weight * weighted_y, weighted_y**2]

    @cached_property
    def _variation(self) -> tuple[float, float]:
        """The weighted sum of squared deviations from the mean, and the effective sample size of that mean."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        if self.class_labels:
            priors = np.bincount(self.y, weight) / weight.sum()
            squares = weight * (1 - 2 * priors + priors @ priors).take(self.y)
        else:
            squares = weight * self.y**2
        total = float(squares.sum())
        return total, float(weight.sum() * total / (weight @ squares)) if total > 0 else 0.0

    @cached_property
    def _minority(self) -> tuple[int, Array, Array]:
        """The most frequent class, and the row indices and classes of all others."""
        majority_class = int(np.bincount(self.y).argmax())
        row_indices = np.flatnonzero(self.y != majority_class)
        return majority_class, row_indices, self.y[row_indices]

    def compute_bin_totals(self, values: ColumnValues, bins: HistogramBins, row_counts: Array) -> Array:
        """Return for each fine bin of `values` its entry of `row_counts`, Σ w and Σ w², and then the target's sums.

        They are each class's weight, or Σ w y, Σ w² y and Σ w² y².
        """
        bin_count, class_count = len(row_counts), len(self.class_labels)

        def sum_by_class(bin_indices: Array, classes: Array) -> Array:
            joint_indices = bin_indices * class_count + classes
            return np.bincount(joint_indices, self.weight, bin_count * class_count).reshape(bin_count, -1)

        if class_count and self.weight is None:  # the majority class is the remainder, so its rows need no binning
            majority_class, row_indices, classes = self._minority
            sums = sum_by_class(assign_fine_bins(values[row_indices], bins), classes)
            sums[:, majority_class] = row_counts - sums.sum(axis=1)
            return np.column_stack([row_counts, row_counts, row_counts, sums])
        bin_indices = assign_fine_bins(values, bins)
        if class_count:
            sums = sum_by_class(bin_indices, self.y)
        else:
            moment_sums = [np.bincount(bin_indices, term, bin_count) for term in self._moments]
            sums = np.column_stack([moment_sums[0], *moment_sums[-2:]])
        if self.weight is None:
            return np.column_stack([row_counts, row_counts, row_counts, sums])
        weight_sums = (np.bincount(bin_indices, term, bin_count) for term in (self.weight, self.weight**2))
        return np.column_stack([row_counts, *weight_sums, sums])

    def compute_mean_intervals(self, totals: Array) -> tuple[Array, Array, Array]:
        """Return the mean target in each bin of `totals`, and the bounds of its 95 % confidence interval.

        A positive rate gets Wilson's interval on the effective sample size.
        """
        weight = np.where(totals[:, _SQUARED_WEIGHT] > 0, totals[:, _WEIGHT], np.nan)
        if self.class_labels:
            mean, size = totals[:, _FIRST_SUM + 1] / weight, weight**2 / totals[:, _SQUARED_WEIGHT]
            midpoint = (mean * size + _Z_95**2 / 2) / (size + _Z_95**2)
            margin = _Z_95 * np.sqrt(np.maximum(mean * (1 - mean), 0) * size + _Z_95**2 / 4) / (size + _Z_95**2)
            return mean, midpoint - margin, midpoint + margin
        sums, cross_terms, squares = totals[:, _FIRST_SUM:].T
        mean = sums / weight
        residual_squares = np.maximum(squares - 2 * mean * cross_terms + mean**2 * totals[:, _SQUARED_WEIGHT], 0)
        # One pseudo-row with the overall variance keeps the interval of a tiny bin from collapsing.
        margin = _Z_95 * np.sqrt(residual_squares + squares.sum() / len(self.y)) / weight * self.scale
        mean = mean * self.scale + self.center
        return mean, mean - margin, mean + margin

    def compute_association(self, totals: Array) -> tuple[float, float]:
        """Return the bias-corrected correlation ratio of the bins in `totals`, and its negative log p-value."""
        totals = totals[totals[:, _WEIGHT] > 0]
        (sum_of_squares, size), dof, weight = self._variation, len(totals) - 1, totals[:, _WEIGHT]
        if sum_of_squares <= 0 or not 0 < dof < round(size) - 1:
            return 0.0, 0.0
        sums = totals[:, _FIRST_SUM:] if self.class_labels else totals[:, [_FIRST_SUM]]
        mean_correction = (sums.sum(axis=0) ** 2).sum() / weight.sum()
        explained_fraction = float(((sums**2 / weight[:, None]).sum() - mean_correction) / sum_of_squares)
        statistic = max(explained_fraction * (size - 1) / dof, 1)
        strength = sqrt(min(max(1 - (1 - explained_fraction) * (size - 1) / (size - 1 - dof), 0), 1))
        return strength, dof * (statistic - 1 - log(statistic)) / 2  # Chernoff's bound on the chi-squared tail


def merge_other_codes(codes: Array, kept_codes: Array) -> Array:
    """Return the index in `kept_codes` of each of the non-negative `codes`, or `len(kept_codes)` if it is absent."""
    mapping = np.full(max(codes.max(), kept_codes.max()) + 1, len(kept_codes))
    mapping[kept_codes] = np.arange(len(kept_codes))
    return mapping.take(codes)


def build_base_profile(column: Column, value_counts: ValueCounts) -> ColumnProfile:
    """Return a profile of `column` that reveals no value: only the missing and distinct counts of `value_counts`."""
    counts = value_counts.missing_count, len(value_counts.keys)
    return ColumnProfile(column.name, column.role, column.level, column.kind, column.keep, *counts)


def profile_column(
    column: Column,
    values: ColumnValues,
    target: ProfileTarget | None,
    test_values: ColumnValues | None,
    min_category_rows: int = 1,
) -> ColumnProfile:
    """Profile `values` against `target` and `test_values`. Categories with under `min_category_rows` are unnamed."""
    value_counts = ValueCounts.from_values(values)
    profile = build_base_profile(column, value_counts)
    if not profile.distinct or column.role is Role.ID:
        return profile
    if isinstance(values, CategoricalArray):
        limit = {"max_count": _MAX_CLASSES - 1} if column.role is Role.TARGET else {}
        bins = value_counts.build_categorical_bins(values.categories, min_category_rows, **limit)
        if (max_count := value_counts.counts.max()) >= min_category_rows:
            profile = replace(profile, most_frequent=(bins.labels[0], float(max_count / len(values))))
    else:
        bins = value_counts.build_numeric_bins(is_date=column.kind is Kind.DATE)
        profile = replace(profile, statistics=value_counts.compute_statistics())

    fine_counts = count_fine_bins(values, value_counts, bins)
    if target is None or column.role is Role.TARGET:
        weight = target.weight if target else None
        weights = None if weight is None else _count_by_bin(assign_fine_bins(values, bins), bins, weight)
        row_counts = _merge_bin_totals(fine_counts, bins.fine_bin_to_bin, len(bins.labels) + 1).tolist()
        distribution = BinnedDistribution(bins.labels, bins.lower_edge_labels, row_counts, weights)
    else:
        totals = target.compute_bin_totals(values, bins, fine_counts)
        distribution = _build_target_distribution(bins, totals, target)
        strength, negative_log_p_value = target.compute_association(totals)
        profile = replace(profile, strength=strength, negative_log_p_value=negative_log_p_value)
        if profile.statistics and column.kind is Kind.NUMBER and profile.distinct > 2 and target.has_mean:
            profile = replace(profile, quartiles=_compute_quartile_rates(profile.statistics, bins, totals, target))

    if test_values is not None and len(test_values):
        test_fine_bins, unseen_fraction = _assign_test_bins(values, value_counts, test_values, bins)
        distribution = replace(distribution, test_row_counts=_count_by_bin(test_fine_bins, bins))
        profile = replace(profile, unseen_fraction=unseen_fraction)
    return replace(profile, distribution=distribution)


def _count_by_bin(fine_bins: Array, bins: HistogramBins, weight: Array | None = None) -> list[Any]:
    fine_counts = np.bincount(fine_bins, weight, len(bins.fine_bin_to_bin))
    return _merge_bin_totals(fine_counts, bins.fine_bin_to_bin, len(bins.labels) + 1).tolist()


def _merge_bin_totals(fine_totals: Array, bin_indices: Array, bin_count: int) -> Array:
    totals = np.zeros((bin_count, *fine_totals.shape[1:]), fine_totals.dtype)
    np.add.at(totals, bin_indices, fine_totals)
    return totals


def _build_target_distribution(bins: HistogramBins, fine_totals: Array, target: ProfileTarget) -> BinnedDistribution:
    totals = _merge_bin_totals(fine_totals, bins.fine_bin_to_bin, len(bins.labels) + 1)
    row_counts = totals[:, _ROW_COUNT].astype(np.intp).tolist()
    weights = None if target.weight is None else totals[:, _WEIGHT].tolist()
    class_counts = totals[:, _FIRST_SUM:].T.tolist() if target.class_labels else None
    intervals = [values.tolist() for values in target.compute_mean_intervals(totals)] if target.has_mean else []
    return BinnedDistribution(bins.labels, bins.lower_edge_labels, row_counts, weights, class_counts, *intervals)


def _compute_quartile_rates(
    statistics: DescriptiveStatistics, bins: HistogramBins, fine_totals: Array, target: ProfileTarget
) -> QuartileRates | None:
    quartile_indices = assign_bins(np.append(statistics.minimum, bins.fine_bin_edges), np.array(statistics.quartiles))
    totals = _merge_bin_totals(fine_totals[:-1], quartile_indices, 4)
    rates = [None if np.isnan(rate) else rate for rate in target.compute_mean_intervals(totals)[0].tolist()]
    order = sorted((index for index in range(4) if rates[index] is not None), key=lambda index: -(rates[index] or 0))
    if len(order) < 2:
        return None
    return QuartileRates(
        row_counts=totals[:, _ROW_COUNT].astype(np.intp).tolist(),
        positive_counts=totals[:, _FIRST_SUM + 1].tolist() if target.class_labels and target.weight is None else None,
        rates=rates,
        order="".join(str(index + 1) for index in order),
    )


def _assign_test_bins(
    values: ColumnValues, value_counts: ValueCounts, test_values: ColumnValues, bins: HistogramBins
) -> tuple[Array, float | None]:
    """Return the fine bins of `test_values`, and the fraction whose category is not in `values`.

    Unseen categories are counted in the "others" bin if there is one, and are omitted otherwise.
    """
    if not isinstance(values, CategoricalArray) or not isinstance(test_values, CategoricalArray):
        return assign_fine_bins(test_values, bins), None
    keys, counts = value_counts.keys, value_counts.counts
    code_by_category = {values.categories[code]: code for code in keys.tolist()}
    mapping = [*(code_by_category.get(category, -1) for category in test_values.categories), len(values.categories)]
    fine_bins = np.take(mapping, test_values.codes)
    is_unseen = fine_bins < 0
    if len(bins.labels) < len(keys):
        return np.where(is_unseen, int(keys[counts == counts.min()][-1]), fine_bins), float(is_unseen.mean())
    return fine_bins[~is_unseen], float(is_unseen.mean())
