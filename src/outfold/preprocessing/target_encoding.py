"""Supervised encoders. Sums by fold and category are computed once, and give the encodings of every fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.exceptions import DataError
from outfold.model_selection.splitters import Folds
from outfold.preprocessing.base import FeatureRole, StepOutput
from outfold.preprocessing.base_encoder import BaseEncoder, CategoryEncoding, EncoderInput, EncoderOutput
from outfold.preprocessing.option_validation import NonNegativeFloat, PositiveFloat, PositiveInt
from outfold.preprocessing.statistics import compute_group_medians

_WEIGHT_TOLERANCE = 1e-9  # rounding error left by subtracting a fold's sums from the total


@dataclass(frozen=True, eq=False)
class EncodingTarget:
    """A quantity to average over the rows of each category."""

    suffix: str
    values: Array
    weight: Array | None
    is_binary: bool = False

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The minimum and maximum of an encoding."""
        return (0, 1) if self.is_binary else (self.values.min(), self.values.max())

    @cached_property
    def center(self) -> float:
        """The offset subtracted before summing, to avoid cancellation in the sums of squares."""
        return 0.0 if self.is_binary else float(self.values.mean())

    @cached_property
    def weighted_powers(self) -> list[Array]:
        """The weighted centered values and, unless the target is binary, their weighted squares."""
        centered = self.values - self.center
        first = centered if self.weight is None else centered * self.weight
        return [first] if self.is_binary else [first, first * centered]


class FoldStatistics:
    """Sums by code of a column: one row for the training set of each block's fold, and a last for all rows."""

    def __init__(
        self, codes: Array, code_count: int, folds: Folds, weight: Array | None, row_counts: Array | None = None
    ) -> None:
        """Sum by `codes` and `folds`. `row_counts` is the number of rows that each entry represents, by default 1."""
        self.folds, self.codes, self.code_count = folds, codes, code_count
        self.flat_indices = np.multiply(folds.block_indices, self.code_count, dtype=np.intp)
        self.flat_indices += self.codes
        self.row_counts = self.compute_sums(row_counts)
        self.weight_sums = self.row_counts if weight is None else self.compute_sums(weight)
        self.is_seen = (self.row_counts > 0) & (self.weight_sums > _WEIGHT_TOLERANCE)

    def compute_sums(self, amounts: Array | None) -> Array:
        """Return the sums of `amounts` by fold and code, or the entry counts if `amounts` is None."""
        by_block = np.bincount(self.flat_indices, amounts, self.folds.block_count * self.code_count).reshape(
            -1, self.code_count
        )
        return np.vstack([self.folds.sum_training_blocks(by_block), by_block.sum(axis=0)])

    def compute_training_masks(self) -> list[Array]:
        """Return, for each row of sums, the mask of the training rows that it includes."""
        covered = self.folds.sum_training_blocks(np.eye(self.folds.block_count)) > 0
        return [*covered[:, self.folds.block_indices], np.ones(len(self.codes), bool)]


@dataclass(frozen=True)
class BaseTargetEncoder(BaseEncoder, abstract=True):
    """Base class of cross-fitted encoders. A subclass defines `estimate_values` and `suffix`.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    most_classes : int, optional, optional
        For a multiclass target, encode only this many of the most frequent classes.
    noise : float, default 0.0
        Standard deviation of normal noise with mean 1 that multiplies the values of the training rows.
    """

    most_classes: PositiveInt | None = None
    noise: NonNegativeFloat = 0.0

    uses_target = True
    is_continuous = True

    def build_targets(self, dataset: Dataset) -> list[EncodingTarget]:
        """Return the quantities of `dataset` to encode, one for each output column."""
        y, weight = dataset.target, dataset.weight
        if dataset.class_count <= 2:
            return [EncodingTarget("", y, weight, is_binary=True)]
        frequent_classes = np.argsort(-dataset.compute_class_priors(), kind="stable")[: self.most_classes]
        labels = dataset.labels or range(dataset.class_count)
        return [
            EncodingTarget(f"_{labels[index]}", (y == index).astype(float), weight, True)
            for index in np.sort(frequent_classes)
        ]

    def estimate_values(self, statistics: FoldStatistics, target: EncodingTarget) -> Array:
        """Return the encoding of `target` by fold and code of `statistics`. A code with no rows gets the prior."""
        raise NotImplementedError

    @property
    def suffix(self) -> str:
        """The suffix of the output names."""
        raise NotImplementedError

    @property
    def supports_streaming(self) -> bool:
        """Whether sums over batches of rows are sufficient to fit the step."""
        return self.unseen == "default" and not self.noise

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        return self.cross_fit(dataset, columns, Folds(np.zeros(dataset.row_count, np.int16), 1))[0], {}

    def cross_fit(self, dataset: Dataset, columns: Sequence[str], folds: Folds) -> StepOutput:
        """Return the changes for `columns` of `dataset`, and each output's out-of-fold values under `folds`."""
        targets = self.build_targets(dataset)
        if (weight := targets[0].weight) is not None:
            weight = weight / weight.mean()  # so that `smoothing` is in units of rows
            targets = [replace(target, weight=weight) for target in targets]

        def encode(source: EncoderInput) -> EncoderOutput:
            statistics, encodings = (
                FoldStatistics(source.factorized.codes, source.factorized.code_count, folds, weight),
                [],
            )
            for target in targets:
                suffix, values = self.suffix + target.suffix, self.estimate_values(statistics, target)
                out_of_fold = self._compute_out_of_fold_values(values, statistics, source)
                if self.noise:
                    out_of_fold *= dataset.create_rng(f"noise {source.name} {suffix}").normal(
                        1, self.noise, dataset.row_count
                    )
                encodings.append(
                    CategoryEncoding(suffix, values[-1], out_of_fold, is_only_output=dataset.class_count <= 2)
                )
            return self.encode_column(source, encodings)

        return self.encode_columns(dataset, columns, encode)

    def _compute_out_of_fold_values(self, values: Array, statistics: FoldStatistics, source: EncoderInput) -> Array:
        if self.unseen in ("default", "error"):
            return values.take(statistics.flat_indices)
        is_unseen = statistics.row_counts == 0
        is_unseen[:, 0] = False
        fallbacks = [self.compute_unseen_value(*fold) for fold in zip(values, statistics.row_counts, strict=True)]
        out_of_fold = np.where(is_unseen, np.array(fallbacks)[:, None], values).take(statistics.flat_indices)
        if source.predictor_groups:
            for block, training_mask in enumerate(statistics.compute_training_masks()[:-1]):
                row_indices = np.flatnonzero(
                    is_unseen.take(statistics.flat_indices) & (statistics.folds.block_indices == block)
                )
                predictions = source.predictor_groups.compute_means(
                    values[block], statistics.codes, fallbacks[block], training_mask
                )
                out_of_fold[row_indices] = predictions[source.predictor_groups.factorized.codes[row_indices]]
        return out_of_fold


@dataclass(frozen=True)
class TargetEncode(BaseTargetEncoder):
    """Encode categories by their target mean, shrunk towards the overall mean. With an exposure, the mean is a rate.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    most_classes : int, optional
        For a multiclass target, encode only this many of the most frequent classes.
    noise : float, default 0.0
        Standard deviation of normal noise with mean 1 that multiplies the values of the training rows.
    statistic : {"mean", "median", "log_mean"}, default "mean"
        The statistic of the target. "log_mean" is the mean of log(1 + y).
    smoothing : {"auto", "credibility"} or float, default "auto"
        "auto" is scikit-learn's empirical Bayes. "credibility" is Bühlmann-Straub, which also estimates the variance
        between categories. A number gives an m-estimate.
    min_samples : float, optional
        If set, the midpoint of Micci-Barreca's sigmoid, whose width is the number `smoothing`.
    """

    statistic: Literal["mean", "median", "log_mean"] = "mean"
    smoothing: Literal["auto", "credibility"] | NonNegativeFloat = "auto"
    min_samples: NonNegativeFloat | None = None

    key_encoding_role = FeatureRole.KEY_ENCODING | FeatureRole.REDUNDANT

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_samples is not None and (isinstance(self.smoothing, str) or not self.smoothing):
            raise self.build_error(f"min_samples requires a positive number for smoothing, got {self.smoothing!r}.")

    @property
    def suffix(self) -> str:
        return "target" if self.statistic == "mean" else f"target_{self.statistic}"

    @property
    def supports_streaming(self) -> bool:
        return super().supports_streaming and self.statistic != "median"

    def build_targets(self, dataset: Dataset) -> list[EncodingTarget]:
        if dataset.class_count:
            if self.statistic != "mean":
                raise DataError(f"statistic={self.statistic!r} needs a numeric target, but the target has classes.")
            return super().build_targets(dataset)
        y, weight = dataset.target, dataset.weight
        if dataset.exposure is not None:
            y, weight = y / dataset.exposure, dataset.weights * dataset.exposure
        if self.statistic == "log_mean":
            if y.min() <= -1:
                raise DataError(f"statistic='log_mean' needs a target above -1, but its minimum is {y.min():g}.")
            y = np.log1p(y)
        return [EncodingTarget("", y, weight)]

    def estimate_values(self, statistics: FoldStatistics, target: EncodingTarget) -> Array:
        weights, sums = (
            statistics.weight_sums * statistics.is_seen,
            [statistics.compute_sums(power) * statistics.is_seen for power in target.weighted_powers],
        )
        means, prior = (
            _divide_or_zero(sums[0], weights),
            _divide_or_zero(_sum_over_codes(sums[0]), _sum_over_codes(weights)),
        )
        credibility = self._compute_credibility(
            statistics, weights, means - prior, np.maximum(sums[-1] - sums[0] * means, 0)
        )
        if self.statistic == "median":
            fold_weights = [
                mask * (1.0 if target.weight is None else target.weight) for mask in statistics.compute_training_masks()
            ]
            means = np.nan_to_num(
                compute_group_medians(statistics.codes, statistics.code_count, target.values, fold_weights)
            )
            prior = np.nan_to_num(
                compute_group_medians(np.zeros_like(statistics.codes), 1, target.values, fold_weights)
            )
        global_prior = prior[-1] + (0 if self.statistic == "median" else target.center)
        # A fold's prior is low exactly when its held-out targets are high, which would leak the target. All folds
        # therefore share one prior, so that an uninformative column is encoded as a constant.
        return np.clip(global_prior + credibility * statistics.is_seen * (means - prior), *target.bounds)

    def _compute_credibility(
        self, statistics: FoldStatistics, weights: Array, deviations: Array, within_squares: Array
    ) -> Array:
        """Return the weight of each category's own mean against the prior."""
        if not isinstance(self.smoothing, str):
            if self.min_samples is None:
                return _divide_or_zero(weights, weights + self.smoothing)
            return 0.5 + 0.5 * np.tanh((weights - self.min_samples) / self.smoothing / 2)
        total, between = _sum_over_codes(weights), _sum_over_codes(weights * deviations**2)
        if self.smoothing == "auto":
            signal = weights * _divide_or_zero(_sum_over_codes(within_squares) + between, total)
            return _divide_or_zero(signal, signal + _divide_or_zero(within_squares, weights))
        category_counts = _sum_over_codes(statistics.is_seen)
        degrees_of_freedom = _sum_over_codes(statistics.row_counts * statistics.is_seen) - category_counts
        within = _divide_or_zero(_sum_over_codes(within_squares), degrees_of_freedom)
        variance = _divide_or_zero(
            np.maximum(between - (category_counts - 1) * within, 0),
            total - _divide_or_zero(_sum_over_codes(weights**2), total),
        )
        return _divide_or_zero(weights * variance, weights * variance + within) * (degrees_of_freedom > 0)


@dataclass(frozen=True)
class WeightOfEvidence(BaseTargetEncoder):
    """Encode categories by their weight of evidence (WoE).

    WoE is the log of a category's fraction of the positives over its fraction of the negatives. A category with one row
    gets 0.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    most_classes : int, optional
        For a multiclass target, encode only this many of the most frequent classes.
    noise : float, default 0.0
        Standard deviation of normal noise with mean 1 that multiplies the values of the training rows.
    smoothing : float, default 1.0
        The number of rows of each class added to every category.
    """

    smoothing: PositiveFloat = 1.0

    suffix = "woe"

    def build_targets(self, dataset: Dataset) -> list[EncodingTarget]:
        if not dataset.class_count:
            raise DataError("This step needs a target with classes. Use TargetEncode for a numeric target.")
        return super().build_targets(dataset)

    def estimate_values(self, statistics: FoldStatistics, target: EncodingTarget) -> Array:
        def compute_log_fractions(amounts: Array) -> Array:
            return np.log((amounts + self.smoothing) / (_sum_over_codes(amounts) + 2 * self.smoothing))

        positives = statistics.compute_sums(target.weighted_powers[0])
        return np.where(
            statistics.row_counts > 1,
            compute_log_fractions(positives) - compute_log_fractions(statistics.weight_sums - positives),
            0.0,
        )


def _sum_over_codes(sums: Array) -> Array:
    return sums.sum(axis=1, keepdims=True)


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    return numerator / np.where(denominator > 0, denominator, np.inf)
