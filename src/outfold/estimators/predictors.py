"""`outfold.fit` as scikit-learn estimators."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from outfold.data.column_options import match_column_patterns
from outfold.data.raw_table import RawTable
from outfold.data.schema import Role
from outfold.data.schema_inference import infer_schema
from outfold.data.table import Array
from outfold.data.target_inference import parse_target_values
from outfold.estimators.fit_summary import FitSummary
from outfold.estimators.input_validation import (
    align_input_features,
    check_y_provided,
    record_input_features,
    resolve_seed,
    validate_1d_input,
    validate_2d_input,
)
from outfold.exceptions import DataError, DataWarning, format_names
from outfold.io.dataframes import to_series
from outfold.model_selection.custom_folds import is_splitter, run_splitter
from outfold.parallel.threads import limit_threads
from outfold.preprocessing.base import NameAllocator
from outfold.results.fit import FitResult
from outfold.workflow.fit import fit
from outfold.workflow.recipe_file import read_recipe


@dataclass(eq=False, repr=False)
class _BasePredictor(BaseEstimator):  # type: ignore[misc]
    """The shared implementation of `Classifier` and `Regressor`, whose parameters are options of `outfold.fit`."""

    recipe: Any = None
    _: KW_ONLY
    effort: str = "balanced"
    metric: Any = None
    learner: str | None = None
    select: str | None = None
    folds: Any = 5
    split: str = "auto"
    time: float | None = None
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    monotone: Mapping[str, str] | None = None
    threads: int | None = None
    random_state: Any = 0

    def _fit(self, X: Any, y: Array, row_arrays: Mapping[str, Any], **options: Any) -> Self:
        """Call `outfold.fit`. `row_arrays` maps an option that names a column, such as `weight`, to its values."""
        X = validate_2d_input(X)
        columns = {name: to_series(values) for name, values in record_input_features(self, X).items()}
        if X.shape[0] == 1:
            raise DataError("X has 1 sample, and at least 2 are required.")
        self.input_names_, allocator = list(columns), NameAllocator(columns)
        features = RawTable(dict(columns))
        implicitly_kept = self._list_implicitly_kept(features)
        for option, values in {"target": y, **row_arrays}.items():
            if values is not None:
                options[option] = allocator.allocate_name(option)
                columns[options[option]] = validate_1d_input(values, "y" if option == "target" else option, X.shape[0])
        explicitly_kept = [self.keep] if isinstance(self.keep, str) else self.keep or ()
        options |= self.get_params(deep=False) | {"keep": [*explicitly_kept, *implicitly_kept]}
        if is_splitter(self.folds):  # it receives the caller's own containers, as in scikit-learn
            options["folds"] = run_splitter(self.folds, X, y, row_arrays["group"])
        self.run_ = fit(RawTable(columns), seed=resolve_seed(options.pop("random_state")), **options)
        self.model_ = self.run_.model
        self._warn_about_features(features, implicitly_kept)
        return self

    def _list_implicitly_kept(self, features: RawTable) -> list[str]:
        """Return the columns of `features` that neither `keep`, `drop` nor the recipe's schema configures."""
        declared = (column for column in read_recipe(self.recipe).columns if column.role or column.keep is not None)
        configured = {
            *match_column_patterns(features, self.keep or ()),
            *match_column_patterns(features, self.drop or ()),
        }
        configured.update(features.find_column_name(column.name) or column.name for column in declared)
        return [name for name in features.columns if name not in configured]

    def _warn_about_features(self, features: RawTable, names: Sequence[str]) -> None:
        """Warn about those of `names` that `outfold.fit` would have excluded as a leak or as an id."""
        leaks = (finding for finding in self.run_.findings if finding.kind == "leak")
        messages = [leak.message for leak in leaks if not set(leak.columns).isdisjoint(names)]
        untyped = set(names).difference(
            *(match_column_patterns(features, patterns or ()) for patterns in (self.numeric, self.categorical))
        )
        if untyped:
            schema = infer_schema(RawTable({name: features.columns[name] for name in names if name in untyped}))
            if id_names := schema.get_names_by_role(Role.ID):
                messages.append(f"The values of {format_names(id_names)} look like row ids.")
        for finding in self.run_.findings:
            if finding.kind == "personal_data":
                warnings.warn(f"{finding.message} {finding.action}", DataWarning, stacklevel=4)
        for message in messages:
            advice = "The estimator uses every feature. Remove one with drop=, or confirm it with keep=."
            warnings.warn(f"{message} {advice}", DataWarning, stacklevel=4)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, in which `run_` holds no training rows."""
        state = dict(super().__getstate__())
        if isinstance(result := state.get("run_"), FitResult):
            state["run_"] = FitSummary.from_fit_result(result)
        return state

    def _validate_target(self, y: Any) -> Array:
        check_y_provided(self, y)
        return column_or_1d(y, warn=True)

    def _predict_response(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        columns = align_input_features(self, validate_2d_input(X), self.input_names_)
        with limit_threads(self.threads):
            table, report = self.model_.coerce_input(
                RawTable({name: to_series(values) for name, values in columns.items()})
            )
            report.check_parse_rate()
            return self.model_.predict_response(table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time is not None
        return tags


class Classifier(ClassifierMixin, _BasePredictor):  # type: ignore[misc]
    """An AutoML classifier: `outfold.fit` behind the scikit-learn interface.

    Unlike `outfold.fit`, the estimator uses a feature that looks like a target leak or an id, and warns about it.

    Parameters
    ----------
    recipe : Recipe or path, optional
        A recipe, or a recipe.toml with the schema, steps or learners to use.
    effort : {"fast", "balanced", "best"}, default "balanced"
        The extent of the feature search and of the portfolio of learners.
    metric : str or scorer, optional
        The metric to optimize. By default "logloss".
    learner : str, optional
        The only kind of learner to use, such as "lightgbm" or "linear". By default several are ensembled.
    select : str, optional
        A method of `outfold.select` to run inside each fold.
    folds : int, splitter or iterable, default 5
        The number of cross-validation folds, a scikit-learn splitter, or pairs of training and validation indices.
    split : {"auto", "random"}, default "auto"
        "auto" uses grouped or out-of-time folds if rows depend on each other.
    time : float, optional
        The time budget of `fit`, in seconds.
    keep, drop : sequence of str
        Names or patterns of columns to use without a warning, and to ignore.
    categorical, numeric : sequence of str
        Names or patterns of columns to treat as categories, and as numbers.
    monotone : mapping of str to {"up", "down"}, optional
        Monotonic constraints, by column name.
    threads : int, optional
        The total number of threads. By default, the available CPUs.
    random_state : int, RandomState or None, default 0
        The seed of the folds and learners.

    Attributes
    ----------
    run_ : FitResult
        The result of `outfold.fit`. After pickling, it has only the attributes that hold no training rows.
    model_ : Model
        The fitted model.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    class_indices_ : ndarray of shape (n_classes,)
        The index of each of `classes_` in the outputs of `model_`.
    input_names_ : list of str
        The names under which the model reads the columns of `X`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if all are strings.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Audit `X`, cross-validate the learners, and fit their ensemble.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training rows, which may contain text, dates and missing values.
        y : array-like of shape (n_samples,)
            The class labels, without missing values.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights.
        groups : array-like of shape (n_samples,), optional
            Rows with the same value stay in one fold.

        Returns
        -------
        Classifier
            This estimator, fitted.
        """
        y = self._validate_target(y)
        if validate_1d_input(y, "y", len(y)).has_nulls():
            raise DataError("y contains NaN or missing labels. Remove those rows.")
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) == 1:
            raise DataError("y has only one class, and at least 2 are required.")
        task = {"task": "binary", "threshold": 0.5} if len(self.classes_) == 2 else {"task": "multiclass"}
        self._fit(X, y, {"weight": sample_weight, "group": groups}, **task)
        target = self.model_.target
        class_indices = parse_target_values(RawTable({target.name: to_series(self.classes_)}), target)
        if np.isnan(class_indices).any() or len(target.labels) != len(self.classes_):
            raise DataError("Some labels of y mean missing, or differ only in case or spacing. Clean them first.")
        self.class_indices_ = class_indices.astype(np.intp)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities for `X`, of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._predict_response(X)[:, self.class_indices_]

    def predict(self, X: Any) -> Array:
        """Return the most probable class for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)  # raises NotFittedError before classes_ is read
        return self.classes_[class_indices]


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, _BasePredictor):  # type: ignore[misc]
    """An AutoML regressor: `outfold.fit` behind the scikit-learn interface.

    Unlike `outfold.fit`, the estimator uses a feature that looks like a target leak or an id, and warns about it.

    Parameters
    ----------
    recipe : Recipe or path, optional
        A recipe, or a recipe.toml with the schema, steps or learners to use.
    effort : {"fast", "balanced", "best"}, default "balanced"
        The extent of the feature search and of the portfolio of learners.
    metric : str or scorer, optional
        The metric to optimize. By default "rmse".
    quantile : float, optional
        The quantile of the target to predict, from 0.001 to 0.999. It implies `metric="quantile"`.
    tweedie_power : float, optional
        The variance power of the Tweedie deviance, from 1.001 to 1.999, and by default 1.5. It implies
        `metric="tweedie"`.
    learner : str, optional
        The only kind of learner to use, such as "lightgbm" or "linear". By default several are ensembled.
    select : str, optional
        A method of `outfold.select` to run inside each fold.
    folds : int, splitter or iterable, default 5
        The number of cross-validation folds, a scikit-learn splitter, or pairs of training and validation indices.
    split : {"auto", "random"}, default "auto"
        "auto" uses grouped or out-of-time folds if rows depend on each other.
    time : float, optional
        The time budget of `fit`, in seconds.
    keep, drop : sequence of str
        Names or patterns of columns to use without a warning, and to ignore.
    categorical, numeric : sequence of str
        Names or patterns of columns to treat as categories, and as numbers.
    monotone : mapping of str to {"up", "down"}, optional
        Monotonic constraints, by column name.
    threads : int, optional
        The total number of threads. By default, the available CPUs.
    random_state : int, RandomState or None, default 0
        The seed of the folds and learners.

    Attributes
    ----------
    run_ : FitResult
        The result of `outfold.fit`. After pickling, it has only the attributes that hold no training rows.
    model_ : Model
        The fitted model.
    input_names_ : list of str
        The names under which the model reads the columns of `X`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if all are strings.
    """

    quantile: float | None = None
    tweedie_power: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Audit `X`, cross-validate the learners, and fit their ensemble.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training rows, which may contain text, dates and missing values.
        y : array-like of shape (n_samples,)
            The finite numeric target, without missing values.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights.
        groups : array-like of shape (n_samples,), optional
            Rows with the same value stay in one fold.

        Returns
        -------
        Regressor
            This estimator, fitted.
        """
        y = self._validate_target(y)
        if not validate_1d_input(y, "y", len(y)).cast(pl.Float64, strict=False).fill_null(np.nan).is_finite().all():
            raise DataError("y contains NaN, infinity or text. Remove those rows.")
        return self._fit(X, y.astype(np.float64), {"weight": sample_weight, "group": groups}, task="regression")

    def predict(self, X: Any) -> Array:
        """Return the prediction for each row of `X`."""
        return self._predict_response(X)
