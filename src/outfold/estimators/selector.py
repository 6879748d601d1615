"""Feature selection as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.estimators.input_validation import (
    align_input_features,
    attach_target,
    build_lazy_table,
    record_input_features,
    validate_2d_input,
)
from outfold.exceptions import DataError, format_names
from outfold.feature_selection.config import SelectionConfig
from outfold.feature_selection.search import rank_columns
from outfold.io.dataframes import is_pandas
from outfold.model_selection.custom_folds import (
    check_declared_dependence,
    convert_pairs_to_roles,
    is_splitter,
    run_splitter,
)
from outfold.parallel.cluster import open_executor
from outfold.preprocessing.base import resolve_columns


@dataclass(eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Feature selection by any method of `outfold.select`. `transform` returns the container type of its input.

    Parameters
    ----------
    method : str, default "probe"
        The selection method, such as "forward", "rfe" or "mrmr".
    k : int, optional
        The number of columns to keep. By default the method decides.
    estimator : estimator or {"lightgbm", "forest", "linear"}, optional
        The model that evaluates subsets of columns. By default "lightgbm".
    threshold : float or {"median", "mean"}, optional
        The cut-off of a filter or importance method.
    start : sequence of str or int
        The initial columns of a forward search.
    floating : bool, default False
        Whether a forward or backward search may undo earlier steps.
    exact : bool, default False
        Whether to disable racing, so that every candidate is evaluated on every fold.
    metric : str, optional
        The metric to optimize. By default "logloss" or "rmse".
    folds : int, splitter or iterable, default 5
        The number of cross-validation folds, a scikit-learn splitter, or pairs of training and validation indices.
    max_rows : int, optional
        The number of rows to which a longer table is sampled.
    task : {"binary", "multiclass", "regression"}, optional
        By default it is inferred from `estimator` or `y`.
    threads : int, optional
        The total number of threads. By default, the available CPUs.
    random_state : int, RandomState or None, default 0
        The seed of the folds and models.

    Attributes
    ----------
    selected_ : list of str
        The names of the selected columns, best first.
    ranking_ : ndarray of shape (n_features_in_,)
        The rank of each column, from 1.
    support_ : ndarray of shape (n_features_in_,)
        The mask of the selected columns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if all are strings.
    """

    method: str = "probe"
    k: int | None = None
    estimator: Any = None
    _: KW_ONLY
    threshold: float | str | None = None
    start: Sequence[str | int] = ()
    floating: bool = False
    exact: bool = False
    metric: str | None = None
    folds: Any = 5
    max_rows: int | None = None
    task: str | None = None
    threads: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rank and select the columns of `X`.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The candidate columns.
        y : array-like of shape (n_samples,)
            The target. Only the method "variance" does not require it.
        groups : array-like of shape (n_samples,), optional
            Rows with the same value stay in one fold.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights.

        Returns
        -------
        Selector
            This estimator, fitted.
        """
        X = validate_2d_input(X)
        dataset = Dataset(build_lazy_table(record_input_features(self, X), X.shape[0]))
        if y is not None:
            dataset = attach_target(dataset, y, groups, sample_weight, self._resolve_task(y), None, self.random_state)
        elif self.method != "variance":
            raise DataError(f"The method {self.method} requires y to be passed, but the target y is None.")
        start = resolve_columns([self.start] if isinstance(self.start, str | int) else self.start, dataset.table)
        options = {
            field.name: getattr(self, field.name) for field in fields(SelectionConfig) if field.name != "learner"
        }
        options |= {"learner": "lightgbm" if self.estimator is None else self.estimator, "start": start}
        if not isinstance(self.folds, Real):
            pairs = run_splitter(self.folds, X, y, groups) if is_splitter(self.folds) else self.folds
            dataset = replace(dataset, fold_roles=convert_pairs_to_roles(pairs, dataset.row_count))
            check_declared_dependence(dataset)
            del options["folds"]
        with open_executor(None, self.threads):
            ranking, selected_count = rank_columns(dataset, SelectionConfig(**options))
        ranks = {name: rank for rank, name in enumerate(ranking, 1)}
        self._input_names, self.selected_ = dataset.table.get_names(), ranking[:selected_count]
        self.ranking_ = np.array([ranks[name] for name in self._input_names])
        self.support_ = self.ranking_ <= selected_count
        return self

    def _resolve_task(self, y: Any) -> str | None:
        if self.task or not hasattr(self.estimator, "__sklearn_tags__"):
            return self.task
        if is_classifier(self.estimator):
            return "binary" if len(set(np.asarray(y).ravel().tolist())) == 2 else "multiclass"
        return "regression" if is_regressor(self.estimator) else None

    def transform(self, X: Any) -> Any:
        """Return the selected columns of `X`, in their training order and the container type of `X`."""
        names, X = [self._input_names[index] for index in self.get_support(indices=True)], validate_2d_input(X)
        index_by_name = {name: index for index, name in enumerate(align_input_features(self, X, self._input_names))}
        if missing_names := [name for name in names if name not in index_by_name]:
            raise DataError(f"The selector needs {format_names(missing_names)}, which X lacks.")
        indices = [index_by_name[name] for name in names]
        if isinstance(X, pl.DataFrame):
            return pl.DataFrame([X.to_series(index) for index in indices], height=X.height)
        return X.iloc[:, indices] if is_pandas(X) else X[:, indices]

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = self.method != "variance"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
