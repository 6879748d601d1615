"""Filter methods, which fit no learner: variance, correlation, univariate and mRMR."""

from dataclasses import replace

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, CategoricalArray, ColumnValues
from outfold.feature_selection.config import SelectionConfig
from outfold.feature_selection.evaluator import SubsetEvaluator
from outfold.feature_selection.residuals import BinnedTable, ResidualScreener
from outfold.feature_selection.result import IndexSelection, argsort_descending, count_above_threshold
from outfold.feature_selection.significance import apply_fdr_threshold

_DEFAULT_CORRELATION_THRESHOLD = 0.9
_RELEVANCE_MEASURE = "univariate explained fraction"


def select_by_variance(dataset: Dataset, config: SelectionConfig) -> IndexSelection:
    """Keep the columns whose variance over all rows of `dataset` exceeds the threshold. The target is not used."""
    variances = np.array([_compute_variance(values, dataset.weights) for values in dataset.table.columns.values()])
    threshold = config.threshold or 0.0
    count = count_above_threshold(variances, threshold) if isinstance(threshold, str) else (variances > threshold).sum()
    return IndexSelection.from_values(variances, config.k or int(count), "variance")


def _compute_variance(values: ColumnValues, weights: Array) -> float:
    """Return the variance, or for categories half the Gini impurity, which for two is an indicator's variance."""
    if isinstance(values, CategoricalArray):
        totals = np.bincount(values.codes + np.intp(1), weights)[1:]
        return float(1 - ((totals / totals.sum()) ** 2).sum()) / 2 if totals.any() else 0.0
    mask = ~np.isnan(values) & (weights > 0)
    if not mask.any():
        return 0.0
    numbers, weights = np.clip(values[mask].astype(np.float64), -1e150, 1e150), weights[mask]
    numbers -= numbers[0]  # so that a constant gives exactly 0
    return float(np.average((numbers - np.average(numbers, weights=weights)) ** 2, weights=weights))


def compute_univariate_relevance(evaluator: SubsetEvaluator) -> tuple[Array, Array]:
    """Return the fraction of the target's variation that each column's bins explain out of fold, and its z-score."""
    screener = ResidualScreener(evaluator.context, evaluator.evaluate_subset((), "predictions"))
    corrections = screener.fit_binned_corrections(BinnedTable(evaluator.table), evaluator.all_columns)
    relevances, z_scores = np.transpose(
        [(screener.compute_explained_fraction(fitted), screener.compute_z_score(fitted)) for fitted in corrections]
    )
    return relevances, z_scores


def select_by_univariate_test(evaluator: SubsetEvaluator) -> IndexSelection:
    """Keep the columns that predict the target on their own."""
    return IndexSelection.from_tests(*compute_univariate_relevance(evaluator), evaluator.config, _RELEVANCE_MEASURE)


def select_by_correlation(evaluator: SubsetEvaluator) -> IndexSelection:
    """Keep each column, in order of relevance, unless it is associated with a column that is already kept."""
    relevances, names = compute_univariate_relevance(evaluator)[0], evaluator.table.get_names()
    threshold = float(evaluator.config.threshold or _DEFAULT_CORRELATION_THRESHOLD)
    kept, reasons = list[int](), dict[int, str]()
    for column in argsort_descending(relevances):
        if column not in reasons:
            kept.append(column)
            associations = evaluator.association.compute_for_column(column)
            for other in set(np.flatnonzero(associations >= threshold).tolist()).difference(kept, reasons):
                reasons[other] = f"correlated with {names[column]!r} ({associations[other]:.3f})"
    ranking = kept + [column for column in argsort_descending(relevances) if column in reasons]
    count = min(len(kept), evaluator.config.k or len(kept))
    return replace(IndexSelection.from_values(relevances, count, _RELEVANCE_MEASURE, ranking), reasons=reasons)


def select_by_mrmr(evaluator: SubsetEvaluator) -> IndexSelection:
    """Repeatedly take the most relevant column, discounting each by its largest association with a selected one."""
    (relevances, z_scores), k = compute_univariate_relevance(evaluator), evaluator.config.k
    min_z_score = z_scores[apply_fdr_threshold(z_scores)].min(initial=np.inf)
    discounts, is_remaining, selected = np.ones(len(relevances)), np.ones(len(relevances), bool), list[int]()
    while True:
        scores = np.where(relevances > 0, relevances * discounts, relevances)
        is_eligible = is_remaining if k else is_remaining & (z_scores * np.sqrt(discounts) >= min_z_score)
        if len(selected) == k or not is_eligible.any():
            break
        selected.append(int(np.where(is_eligible, scores, -np.inf).argmax()))
        is_remaining[selected[-1]] = False
        discounts = np.minimum(discounts, 1 - evaluator.association.compute_for_column(selected[-1]) ** 2)
    ranking = selected + [column for column in argsort_descending(scores) if is_remaining[column]]
    return IndexSelection.from_values(relevances, len(selected), _RELEVANCE_MEASURE, ranking)
