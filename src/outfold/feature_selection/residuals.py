"""Estimates of a column's gain from a model's out-of-fold residuals, without a refit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from outfold.data.table import Array, Table
from outfold.feature_selection.base import apply_inverse_link, encode_target
from outfold.feature_selection.encoding import BinnedFeature, encode_column
from outfold.feature_selection.evaluator import SubsetScore, average_finite_scores
from outfold.feature_selection.fold import EvaluationContext
from outfold.feature_selection.significance import compute_z_scores
from outfold.losses.link import Link
from outfold.losses.regression import QuantileLoss

type ScorePair = tuple[float | None, float | None]  # validation and training

_PRIOR_ROWS = 10  # shrink each bin's correction toward 0
_MAX_INTERACTION_FEATURES = 4  # of the selected columns, crossed with each candidate


class BinnedTable:
    """A fine and a coarse binning of every feature of every column of `table`."""

    def __init__(self, table: Table) -> None:
        fine_bin_count = int(np.clip(table.row_count // 100, 4, 16))
        self._binnings = [
            [
                (
                    BinnedFeature.from_feature(feature, 255 if feature.is_categorical else fine_bin_count),
                    BinnedFeature.from_feature(feature, 12 if feature.is_categorical else 3),
                )
                for feature in encode_column(table, name)
            ]
            for name in table.columns
        ]

    def get_all_binnings(self, column: int) -> list[BinnedFeature]:
        """Return the coarse binnings of `column`, which detect a weak trend, and the fine ones, for other shapes."""
        finer = [fine for fine, coarse in self._binnings[column] if fine.bin_count > coarse.bin_count]
        return self.get_coarse_binnings(column) + finer

    def get_coarse_binnings(self, column: int) -> list[BinnedFeature]:
        """Return the coarse binning of each feature of `column`."""
        return [coarse for _, coarse in self._binnings[column]]

    def get_interaction_binnings(self, selected: Sequence[int]) -> list[BinnedFeature]:
        """Return binnings of the last of `selected`, which has not been crossed yet, and then of the first ones."""
        pairs = [pair for column in dict.fromkeys([*selected[-1:], *selected]) for pair in self._binnings[column]]
        return [fine if fine.bin_count <= 40 else coarse for fine, coarse in pairs[:_MAX_INTERACTION_FEATURES]]


@dataclass(frozen=True, eq=False)
class ResidualCorrection:
    """A correction to raw predictions, cross-fitted by block."""

    signed_root_gain: float  # its square is the reduction in validation loss; it is negative if the loss rises
    predict: Callable[[int, Array], Array]  # from a block and row indices to (rows, outputs)


class ResidualScreener:
    """Fits corrections to the raw predictions of `current`, which must have the detail "predictions"."""

    def __init__(self, context: EvaluationContext, current: SubsetScore) -> None:
        self._context, dataset, loss = context, context.dataset, context.loss
        self._block_indices = context.folds.block_indices.astype(np.intp)
        blocks = reversed(context.folds.validation_blocks)
        self._fold_results = list(zip(blocks, context.splits, current.fold_results, strict=True))
        # No time-ordered fold predicts the earliest rows, so they have weight only if the model is constant.
        predictions = apply_inverse_link(loss, loss.fit_intercept_only(dataset) + loss.compute_offset(dataset))
        weights = dataset.weights[:, None] * (not current.columns)
        for _, split, result in self._fold_results:
            predictions[split.validation.row_indices] = result.predictions[0]
            weights[split.validation.row_indices, 0] = split.validation.dataset.weights
        residuals = encode_target(loss, dataset) - predictions
        if isinstance(loss, QuantileLoss):
            residuals = (np.sign(residuals) + (2 * loss.quantile - 1)) * np.abs(residuals).mean()
        self._residuals = np.asfortranarray(weights * residuals)
        self._hessians = np.asfortranarray(weights * self._differentiate_inverse_link(predictions))

    def fit_binned_corrections(
        self, table: BinnedTable, columns: Sequence[int], selected: Sequence[int] = ()
    ) -> Iterator[ResidualCorrection]:
        """Yield the best correction by the bins of each of `columns`, alone or crossed with one of `selected`."""
        single_bin = BinnedFeature(np.zeros(len(self._block_indices), np.uint8), 1)
        interactions = [
            (bins, self._block_indices * bins.bin_count + bins.codes)
            for bins in table.get_interaction_binnings(selected)
        ]
        for column in columns:
            designs = [(single_bin, self._block_indices, bins) for bins in table.get_all_binnings(column)]
            designs += [(*pair, bins) for pair in interactions for bins in table.get_coarse_binnings(column)]
            corrections = (self._fit_binned_correction(*design) for design in designs)
            yield max(corrections, key=lambda correction: correction.signed_root_gain)

    def fit_linear_corrections(self, columns: Sequence[int], selected: Sequence[int]) -> Iterator[ResidualCorrection]:
        """Return, for each of `columns`, the Newton step that adds it to a linear model of `selected`."""
        folds, encoded, all_rows = self._context.folds, self._context.features, np.arange(len(self._block_indices))
        root_weights = np.sqrt(self._hessians.mean(axis=1, keepdims=True))
        basis = np.column_stack([np.ones(len(all_rows)), encoded.to_standardized_matrix(selected, all_rows)])
        pseudoinverse = np.linalg.pinv(basis * root_weights, rcond=1e-6) * root_weights.T
        blocks = [np.flatnonzero(self._block_indices == block) for block in range(folds.block_count)]

        def fit_correction(column: int) -> ResidualCorrection:
            features = encoded.to_standardized_matrix([column], all_rows)
            features -= basis @ (pseudoinverse @ features)
            sums = np.array([features[rows].T @ self._residuals[rows] for rows in blocks])
            hessians = np.array([(weighted := features[rows] * root_weights[rows]).T @ weighted for rows in blocks])
            ridge = np.eye(features.shape[1]) * (self._prior_precision.mean() / _PRIOR_ROWS)
            steps = np.linalg.solve(folds.sum_training_blocks(hessians) + ridge, folds.sum_training_blocks(sums))
            root_gain, coefficients = _run_line_search(steps, sums, hessians @ steps)
            return ResidualCorrection(root_gain, lambda block, rows: features[rows] @ coefficients[block])

        return map(fit_correction, columns)

    def compute_scores(self, correction: ResidualCorrection) -> ScorePair:
        """Return the validation and training scores of the model with `correction`."""
        scores: tuple[list[float], list[float]] = [], []
        for block, split, result in self._fold_results:
            scored_rows = split.validation, split.training_sample
            for rows, predictions, fold_scores in zip(scored_rows, result.predictions, scores, strict=False):
                corrected = self._apply_correction(predictions, correction.predict(block, rows.row_indices))
                fold_scores.append(self._context.score_predictions(rows, corrected)[0])
        return average_finite_scores(scores[0]), average_finite_scores(scores[1])

    def compute_z_score(self, correction: ResidualCorrection) -> float:
        """Return the z-score of the improvement that `correction` makes on the validation rows."""
        buckets = []
        for block, split, _ in self._fold_results:
            row_indices = split.validation.row_indices
            gains = (self._residuals[row_indices] * correction.predict(block, row_indices)).sum(axis=1)
            buckets.append(np.bincount(split.validation.bucket_indices, gains))
        return float(compute_z_scores(np.concatenate(buckets)))

    def compute_explained_fraction(self, correction: ResidualCorrection) -> float:
        """Return the approximate fraction of residual variation that `correction` explains. It can be negative."""
        return correction.signed_root_gain * abs(correction.signed_root_gain) / self._total_variation

    @cached_property
    def _total_variation(self) -> float:
        weights = self._context.dataset.weights[:, None]
        dispersion = (self._residuals**2 / np.maximum(weights, 1e-300)).sum() / (self._hessians.sum() or 1)
        return dispersion * weights.sum() * self._residuals.shape[1] or 1

    @cached_property
    def _prior_precision(self) -> Array:
        return _PRIOR_ROWS * self._hessians.mean(axis=0) + 1e-300

    def _fit_binned_correction(
        self, interaction_bins: BinnedFeature, outer_codes: Array, bins: BinnedFeature
    ) -> ResidualCorrection:
        """Fit a correction, where `outer_codes` combine each row's block and its bin in `interaction_bins`."""
        folds, codes = self._context.folds, outer_codes * bins.bin_count + bins.codes
        shape = (folds.block_count, interaction_bins.bin_count, bins.bin_count)
        sums, hessians = (
            np.array([np.bincount(codes, output, prod(shape)) for output in values.T]).T.reshape(*shape, -1)
            for values in (self._residuals, self._hessians)
        )
        # Remove the main effect of `interaction_bins`, which is not a gain of this column.
        sums -= hessians * sums.sum(axis=2, keepdims=True) / (hessians.sum(axis=2, keepdims=True) + 1e-300)
        steps = folds.sum_training_blocks(sums) / (folds.sum_training_blocks(hessians) + self._prior_precision)
        root_gain, values = _run_line_search(steps, sums, hessians * steps)
        return ResidualCorrection(
            root_gain, lambda block, rows: values[block, interaction_bins.codes[rows], bins.codes[rows]]
        )

    def _differentiate_inverse_link(self, predictions: Array) -> Array:
        """Return the derivative of `predictions` with respect to the raw predictions."""
        if self._context.loss.is_classification:
            return predictions * (1 - predictions)
        return np.maximum(predictions, 0) if self._context.loss.link is Link.LOG else np.ones_like(predictions)

    def _apply_correction(self, predictions: Array, raw_delta: Array) -> Array:
        """Return `predictions` after a first-order step of `raw_delta`, clipped to stay within the link's range."""
        corrected = predictions + self._differentiate_inverse_link(predictions) * raw_delta
        if not self._context.loss.is_classification:
            return np.maximum(corrected, predictions / 4) if self._context.loss.link is Link.LOG else corrected
        corrected = np.clip(corrected, predictions / 4, 1 - (1 - predictions) / 4)
        return corrected if corrected.shape[1] == 1 else corrected / corrected.sum(axis=1, keepdims=True)


def _run_line_search(steps: Array, residual_sums: Array, hessian_products: Array) -> tuple[float, Array]:
    """Return the signed square root of the gain at the best multiple of `steps`, and that multiple."""
    slope, curvature = np.vdot(residual_sums, steps), np.vdot(hessian_products, steps)
    if curvature > 0:
        return float(slope / np.sqrt(curvature)), steps * np.clip(slope / curvature, 0, 2)
    return 0.0, np.zeros_like(steps)
