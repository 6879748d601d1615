"""A vectorized univariate test that reduces a very wide table before any per-column work of a fit."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, CategoricalArray
from outfold.feature_generation.config import FeatureConfig
from outfold.learners.training_data import TrainingData
from outfold.losses.base import BaseLoss
from outfold.preprocessing.base import Step
from outfold.preprocessing.cleaning import DropColumns
from outfold.preprocessing.downsampling import MajorityDownsampler
from outfold.stats.association import to_numeric_array

_MAX_CATEGORIES = 32  # a column with more is kept untested, because a few bins of its codes would hide its effect
_ROWS_PER_BIN, _MAX_BINS = 40, 8
_MIN_SAMPLE_ROWS, _ROWS_PER_KEPT_COLUMN = 1000, 4
_BLOCK_COLUMNS = 256


def generate_prescreening_steps(dataset: Dataset, config: FeatureConfig) -> Iterator[Step]:
    """Yield a step that drops all but the `config.max_columns` columns most associated with the target."""
    loss, max_columns = config.loss, config.max_columns
    if max_columns is None:
        return
    names = [
        name
        for name, values in dataset.table.columns.items()
        if name not in config.monotone_constraints
        and not (isinstance(values, CategoricalArray) and len(values.categories) > _MAX_CATEGORIES)
    ]
    if len(names) <= max_columns:
        return
    max_rows = max(_MIN_SAMPLE_ROWS, _ROWS_PER_KEPT_COLUMN * max_columns)
    dataset = MajorityDownsampler.from_dataset(dataset, ratio=3, min_count=max_rows).resample(dataset)
    dataset = dataset.sample_rows(max_rows)
    z_scores = compute_binned_z_scores((to_numeric_array(dataset.table[name]) for name in names), dataset, loss)
    yield DropColumns([names[index] for index in np.sort(np.argsort(-z_scores, kind="stable")[max_columns:])])


def compute_binned_z_scores(columns: Iterable[Array], dataset: Dataset, loss: BaseLoss) -> Array:
    """Return the z-score of the association between the quantile bins of each of `columns` and `dataset`'s target."""
    data = TrainingData(loss, dataset, {}, dataset.table)
    gradients = loss.compute_gradient_hessian(data.y, data.init_score)[0] * data.weight[:, None]
    gradients = (gradients - gradients.mean(axis=0)) / (gradients.std() or 1)
    blocks = batched(columns, _BLOCK_COLUMNS, strict=False)
    return np.concatenate([_compute_block_z_scores(np.array(block, np.float64), gradients) for block in blocks])


def _compute_block_z_scores(columns: Array, gradients: Array) -> Array:
    """Return, for each row of `columns`, how much the mean of the standardized `gradients` varies between its bins."""
    row_count, output_count = gradients.shape
    bin_count = int(np.clip(row_count // _ROWS_PER_BIN, 2, _MAX_BINS))
    # The first edge is the minimum, so a column that is nearly always at its maximum still has two bins.
    edges = np.sort(columns, axis=1)[:, np.arange(bin_count) * row_count // bin_count]
    codes = np.isnan(columns) * np.int8(-1)
    for edge in edges.T:
        codes += columns > edge[:, None]
    chi_squared, used_bin_counts = np.zeros((2, len(columns)))
    for code in range(-1, bin_count + 1):
        mask = codes == code
        sizes = np.count_nonzero(mask, axis=1)
        chi_squared += ((mask @ gradients) ** 2).sum(axis=1) / np.maximum(sizes, 1)
        used_bin_counts += sizes > 0
    degrees = np.maximum(used_bin_counts - 1, 1) * output_count
    return np.sqrt(2 * chi_squared) - np.sqrt(2 * degrees - 1)  # Fisher's normal approximation
