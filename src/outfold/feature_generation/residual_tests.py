"""Score tests of candidate features against the residuals of a small screening model.

A candidate's rows are grouped by category or by quantile bin. It is significant if residuals within the groups are more
correlated than chance allows. That costs a few bincounts instead of a model fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.learners.config import Learner
from outfold.learners.lightgbm import LightGBMLearner
from outfold.learners.training_data import TrainingData
from outfold.losses.base import BaseLoss
from outfold.parallel.time_budget import TimeBudget
from outfold.stats.binning import assign_bins
from outfold.stats.sampling import sample_row_indices

MIN_Z_SCORE = 3.0  # for a feature to be added
_BIN_QUANTILES = np.array([0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97])  # deciles, and a bin for each tail
_QUANTILE_SAMPLE_SIZE = 2000
_SHADOW_FEATURE_COUNT = 8
_MAX_TESTED_OUTPUTS = 4


@dataclass(frozen=True)
class ScoreTestResult:
    """The significance and the effect size of a candidate feature."""

    z_score: float
    gain: float  # approximately the fraction of the remaining loss that the feature would remove


class ResidualScoreTest:
    """Tests features against the residuals of `data` at its `init_score` plus the raw predictions `raw`."""

    def __init__(self, data: TrainingData, raw: Array | float = 0.0) -> None:
        gradient, hessian = data.loss.compute_gradient_hessian(data.y, data.init_score + raw)
        self._gradients = np.ascontiguousarray((gradient * data.weight[:, None]).T)
        self._squared_gradients = (self._gradients**2).sum(axis=0)
        self._hessians = (hessian * data.weight[:, None]).sum(axis=1)
        self._variance_divisor = max(data.loss.output_count - 1, 1) ** 0.5
        self._sample_indices = sample_row_indices(len(gradient), _QUANTILE_SAMPLE_SIZE)

    def score_categories(self, codes: Array) -> ScoreTestResult:
        """Test the grouping by `codes`. Only pairs of distinct rows count, so a group of one row has no influence."""
        squares, mean_hessian = np.bincount(codes, self._squared_gradients), self._hessians.mean()
        shrinkage = 1 / (np.bincount(codes, self._hessians) + 10 * mean_hessian + 1e-300)
        covariance = (sum(np.bincount(codes, gradient) ** 2 for gradient in self._gradients) - squares) @ shrinkage
        group_variances = 2 * np.maximum(squares**2 - np.bincount(codes, self._squared_gradients**2), 0)
        variance = group_variances @ shrinkage**2 / self._variance_divisor
        remaining_loss = self._squared_gradients.sum() / max(mean_hessian, 1e-300) + 1e-300
        return ScoreTestResult(float(covariance / np.sqrt(variance + 1e-300)), float(covariance / remaining_loss))

    def score_pairwise_products(self, matrix: Array) -> Array:
        """Return the absolute z-score of the product of each pair of the centered columns of `matrix`."""
        z_scores, squares = np.zeros((matrix.shape[1],) * 2, np.float32), matrix**2
        gradients = (self._gradients / (np.abs(self._gradients).max() or 1)).astype(np.float32)
        for gradient in gradients[:_MAX_TESTED_OUTPUTS, :, None]:
            standard_errors = np.sqrt(squares.T @ (squares * gradient**2) + 1e-30)
            z_scores = np.maximum(z_scores, np.abs(matrix.T @ (matrix * gradient)) / standard_errors)
        return z_scores

    def score_quantile_bins(self, values: Array) -> ScoreTestResult:
        """Test the grouping by quantile bins of `values`, with a separate bin for missing values."""
        sample = np.sort(values[self._sample_indices].astype(np.result_type(values, np.float32)))
        sample = sample[~np.isnan(sample)]
        edges = np.unique(sample[(_BIN_QUANTILES * len(sample)).astype(int)] if len(sample) else sample)
        edges = np.append(edges, np.nextafter(edges[-1:], np.inf))  # so that a rare indicator has its own bin
        return self.score_categories(assign_bins(values, edges))


@dataclass(frozen=True, eq=False)
class ScreeningModel:
    """The results of a small LightGBM fit on a sample of the training rows."""

    training_data: TrainingData
    score_test: ResidualScoreTest
    explained_loss_fraction: float  # on its training rows
    split_gains: dict[str, float]  # by feature
    max_shadow_gain: float  # the largest split gain of a shuffled copy of a feature


def build_screening_data(dataset: Dataset, loss: BaseLoss, features: Sequence[str] = ()) -> TrainingData:
    """Return the training data for `features`, with `dataset` as both its training and its validation rows."""
    return TrainingData(loss, dataset, {"derived": features}, dataset.table)


def fit_screening_model(
    dataset: Dataset, loss: BaseLoss, features: Sequence[str], budget: TimeBudget
) -> ScreeningModel:
    """Fit a screening model on `features` of `dataset` and on shadow features, within `budget`."""
    rng, table, row_count = dataset.create_rng("shadows"), dataset.table, dataset.row_count
    sources = sorted(features, key=lambda name: -len(np.unique(table.numbers(name)[:200])))[:4]
    shadows = {
        f"\0{index}": table[sources[index % len(sources)]][rng.permutation(row_count)]
        for index in range(_SHADOW_FEATURE_COUNT)
    }
    extended = dataset.with_table(Table({**table.columns, **shadows}, {}, row_count))
    data = build_screening_data(extended, loss, [*features, *shadows])
    parameters = {
        "learning_rate": 0.25,
        "num_leaves": int(np.clip(row_count // 800, 4, 12)),
        "min_data_in_leaf": int(np.clip(row_count // 200, 5, 100)),
        "feature_fraction": 0.6,
        "lambda_l2": 5,
        "max_bin": 63,
    }
    booster = LightGBMLearner(Learner(parameters=parameters), data).booster
    max_rounds = max(8, int(np.clip(row_count // 200, 15, 40) / loss.output_count**0.4))
    matrix = data.get_validation_matrix(data.views["derived"])
    raw = booster.predict_rounds(matrix, 0, booster.train_rounds(max_rounds, budget))
    gains = booster.get_split_gains().tolist()
    initial_loss, final_loss = (
        data.weight @ loss.compute_pointwise_loss(data.y, data.init_score + prediction) for prediction in (0, raw)
    )
    return ScreeningModel(
        training_data=data,
        score_test=ResidualScoreTest(data, raw),
        explained_loss_fraction=1 - final_loss / (initial_loss or 1),
        split_gains=dict(zip(features, gains, strict=False)),
        max_shadow_gain=max(gains[len(features) :]),
    )
