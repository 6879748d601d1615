"""The steps that keep personal data and uninformative rare categories out of the features, and so out of the model."""

from collections.abc import Iterator

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.personal_data import MIN_CATEGORY_ROWS, find_personal_columns, has_personal_header
from outfold.data.table import Array, Kind, Table, is_missing
from outfold.exceptions import format_names
from outfold.feature_generation.encodings import find_unencoded_columns
from outfold.findings import Finding
from outfold.losses.base import BaseLoss
from outfold.preprocessing.base import Step
from outfold.preprocessing.cleaning import Coarsen, DropColumns, LumpRare, MissingFlag
from outfold.preprocessing.pipeline import FittedPipeline
from outfold.preprocessing.statistics import FactorizedColumn

RARE_CATEGORY = "(rare)"
_MIN_Z_SCORE = 3.0


def generate_privacy_steps(fitted: FittedPipeline, loss: BaseLoss) -> Iterator[Step]:
    """Yield steps that remove personal text, coarsen personal numbers and pool uninformative rare categories.

    Columns that a step in `fitted` has already encoded or coarsened are left as they are.
    """
    dataset, categorical, coarsened = fitted.dataset, find_unencoded_columns(fitted), get_coarsened_columns(fitted)
    numeric = [
        name for name in dataset.table.get_names(Kind.NUMBER) if name in fitted.plan.inputs and name not in coarsened
    ]
    if personal_numbers := find_personal_columns(dataset.table.select(numeric)):
        yield Coarsen(personal_numbers)
    if personal_texts := find_personal_columns(dataset.table.select(categorical)):
        if incomplete := [name for name in personal_texts if is_missing(dataset.table[name]).any()]:
            yield MissingFlag(incomplete)
        yield DropColumns(personal_texts)
    remaining = (name for name in categorical if name not in personal_texts)
    if pooled := [
        name for name in remaining if should_pool_rare(dataset, loss, FactorizedColumn.from_values(dataset.table[name]))
    ]:
        yield LumpRare(pooled, min_rows=MIN_CATEGORY_ROWS, other=RARE_CATEGORY)


def check_personal_columns(table: Table) -> Iterator[Finding]:
    """Yield a finding that lists the personal columns of `table`, except numbers that may be amounts."""
    candidates = (name for name in table.columns if table.kinds[name] is not Kind.NUMBER or has_personal_header(name))
    if names := find_personal_columns(table.select(candidates)):
        action = "Not stored by category, unless your recipe encodes them. Common words and leading digits are used."
        yield Finding("personal_data", tuple(names), f"The values of {format_names(names)} identify people.", action)


def get_coarsened_columns(fitted: FittedPipeline) -> set[str]:
    """Return the numeric columns of `fitted` that may be used as magnitudes, but not as categories."""
    return {name for entry in fitted.steps if isinstance(entry.step, Coarsen) for name in entry.columns}


def should_pool_rare(dataset: Dataset, loss: BaseLoss, column: FactorizedColumn) -> bool:
    """Return whether `column` has rare categories, and distinguishing them does not lower the validation loss.

    Two score tests on the rows of `dataset` compare with one pooled category: does the loss of a held-out row fall
    given the other rows of its category, or given the category's row count?
    """
    is_rare = (column.counts > 0) & (column.counts < MIN_CATEGORY_ROWS)
    is_rare[0] = False  # the code of missing values
    if not is_rare.any():
        return False
    row_indices = np.flatnonzero(is_rare[column.codes])
    rare = dataset.with_table(dataset.table.select([])).take(row_indices)
    if not rare.weights.any():
        return True
    raw = loss.compute_offset(rare) + loss.fit_intercept_only(rare)
    gradients = loss.compute_gradient_hessian(loss.transform_target(rare), raw)[0]
    gradients = (gradients - np.average(gradients, axis=0, weights=rare.weights)) * rare.weights[:, None]
    codes, groups = column.codes[row_indices], row_indices if rare.groups is None else rare.groups
    return not any(_compute_z_score(gradients, keys, groups) > _MIN_Z_SCORE for keys in (codes, column.counts[codes]))


def _compute_z_score(gradients: Array, keys: Array, groups: Array) -> float:
    """Return the z-score of the covariance of `gradients` between rows with equal `keys` and different `groups`.

    That covariance is the first-order decrease of the leave-entry-group-out loss from an effect for each key.
    """
    group_codes = np.unique(groups, return_inverse=True)[1]
    group_count = group_codes.max() + 1
    pairs, pair_codes = np.unique(keys * group_count + group_codes, return_inverse=True)
    pair_keys, scale = pairs // group_count, np.abs(gradients).max() or 1
    sums = np.array([np.bincount(pair_codes, gradient / scale) for gradient in gradients.T])
    squares = (sums**2).sum(axis=0)
    covariance = sum((np.bincount(pair_keys, output_sums) ** 2).sum() for output_sums in sums) - squares.sum()
    variance = 2 * ((np.bincount(pair_keys, squares) ** 2).sum() - (squares**2).sum())
    return float(covariance / np.sqrt(max(variance, 1e-12) / max(len(sums) - 1, 1) ** 0.5))
