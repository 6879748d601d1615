"""Detection of noise columns, which have no marginal effect, no pairwise interaction and no split gain."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Kind
from outfold.feature_generation.residual_tests import ResidualScoreTest, ScreeningModel, build_screening_data
from outfold.losses.base import BaseLoss
from outfold.preprocessing.downsampling import MajorityDownsampler
from outfold.preprocessing.pipeline import FittedPipeline
from outfold.preprocessing.statistics import FactorizedColumn
from outfold.stats.sampling import sample_rows

_MIN_INFORMATIVE_Z_SCORE = 1.5  # to keep a column, which needs much less evidence than adding a feature
_NULL_Z_MEAN, _NULL_Z_STD = -0.18, 0.72  # of a noise column's z-score, given that it is below that threshold
_MIN_NOISE_COLUMNS, _MIN_NOISE_FRACTION = 8, 0.25  # fewer noise columns do not harm the learners
_MAX_SCREENED_FEATURES = 500
_MAX_EXPLAINED_LOSS_FRACTION = 0.7  # above it, the screening model's error hides small effects that learners can fit


def select_top_univariate_features(dataset: Dataset, loss: BaseLoss, features: Sequence[str]) -> Sequence[str]:
    """Return `features`, limited to those with the highest z-scores if they are too many for the screening model."""
    if len(features) <= _MAX_SCREENED_FEATURES:
        return features
    z_scores = dict(_compute_univariate_z_scores(dataset, loss, features))
    return sorted(sorted(features, key=lambda name: -z_scores[name])[:_MAX_SCREENED_FEATURES])


def find_noise_columns(fitted: FittedPipeline, model: ScreeningModel, protected: Collection[str]) -> list[str]:
    """Return the columns of `fitted` that derive only from noise inputs, or none if there are few such inputs.

    The inputs of the `protected` columns are never treated as noise.
    """
    lineage, inputs = fitted.plan.compute_lineage(), set(fitted.plan.inputs)

    def find_sources(names: Iterable[str]) -> set[str]:
        return {source for name in names for source in lineage[name]}

    min_count = max(_MIN_NOISE_COLUMNS, _MIN_NOISE_FRACTION * len(inputs))
    above_shadows = [name for name, gain in model.split_gains.items() if gain > model.max_shadow_gain]
    noise_inputs = inputs - find_sources([*protected, *above_shadows])
    if len(noise_inputs) < min_count or model.explained_loss_fraction > _MAX_EXPLAINED_LOSS_FRACTION:
        return []
    candidates = [name for name in fitted.dataset.table.columns if lineage[name] <= noise_inputs]
    z_scores = dict(_compute_univariate_z_scores(fitted.dataset, model.training_data.loss, candidates))
    informative = [name for name in candidates if z_scores[name] > _MIN_INFORMATIVE_Z_SCORE]
    noise_inputs -= find_sources([*informative, *_find_interacting_features(model)])
    noise = [name for name in candidates if lineage[name] <= noise_inputs]
    return (
        [] if len(noise_inputs) < min_count or _are_jointly_informative([z_scores[name] for name in noise]) else noise
    )


def _are_jointly_informative(z_scores: Sequence[float]) -> bool:
    """Return whether the mean of individually insignificant `z_scores` is significantly above that of noise."""
    return bool((np.mean(z_scores) - _NULL_Z_MEAN) * np.sqrt(len(z_scores)) > 3 * _NULL_Z_STD)


def _compute_univariate_z_scores(dataset: Dataset, loss: BaseLoss, names: Sequence[str]) -> Iterator[tuple[str, float]]:
    """Yield the z-score of each of `names` on `dataset`, whose size can reveal effects that a small sample hides."""
    dataset = dataset.with_table(dataset.table.select(names))
    dataset = MajorityDownsampler.from_dataset(dataset, ratio=4, min_count=30_000).resample(dataset)
    table, score_test = dataset.table, ResidualScoreTest(build_screening_data(dataset, loss))
    for name in names:
        if table.kinds[name] is Kind.NUMBER:
            yield name, score_test.score_quantile_bins(table.numbers(name)).z_score
        else:
            yield name, score_test.score_categories(FactorizedColumn.from_values(table[name]).codes).z_score


def _find_interacting_features(model: ScreeningModel) -> list[str]:
    """Return the features of `model` whose centered sign interacts significantly with that of another feature."""
    features, data = list(model.split_gains), model.training_data
    matrix = data.get_validation_matrix(data.views["derived"])[:, : len(features)]
    means = np.ma.masked_invalid(sample_rows(matrix, 750)).mean(axis=0).data
    signs = np.nan_to_num(np.sign(matrix - means))
    signs -= signs.mean(axis=0)
    z_scores = model.score_test.score_pairwise_products(signs)
    np.fill_diagonal(z_scores, 0)
    threshold = np.sqrt(2 * np.log(50 * len(features) * data.loss.output_count))
    return [name for name, z_score in zip(features, z_scores.max(axis=1), strict=True) if z_score > threshold]
