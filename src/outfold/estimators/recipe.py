"""A list of steps as a scikit-learn transformer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from outfold.data.column_parsing import find_zones
from outfold.data.dataset import Dataset
from outfold.data.date_parsing import check_zones
from outfold.data.schema_inference import add_column_to_errors
from outfold.data.table import Array, Kind, Table
from outfold.estimators.input_validation import (
    align_input_features,
    attach_target,
    build_lazy_table,
    check_y_provided,
    record_input_features,
    validate_2d_input,
)
from outfold.estimators.output_conversion import to_csr_matrix, to_numpy, to_pandas, to_polars
from outfold.estimators.precision import match_plan_precision
from outfold.exceptions import DataError, ModelFileError, OptionError, build_unknown_name_error, format_names
from outfold.io.atomic_write import write_atomically
from outfold.io.dataframes import is_pandas, to_series
from outfold.io.writers import convert_to_source_library
from outfold.plan.lazy import apply_plan_lazily
from outfold.plan.plan import Plan
from outfold.preprocessing.base import Step
from outfold.preprocessing.encoders import OneHot
from outfold.preprocessing.pipeline import check_no_row_steps, fit_steps
from outfold.preprocessing.registry import (
    describe_step,
    format_step_summary,
    get_registered_steps,
    step_from_dict,
    step_to_dict,
)

_FORMAT_VERSION = 1
_GENERATED_NAME = re.compile(r"(?<![^\W_])x\d+(?![^\W_])")  # x0, x1, ..., not adjacent to a letter or digit


@dataclass(eq=False, repr=False)
class Recipe(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A preprocessing pipeline of steps. `transform` returns the container type of its input.

    Steps that use the target are cross-fitted in `fit_transform`, which therefore differs from `fit` followed by
    `transform`.

    Parameters
    ----------
    steps : sequence of Step
        The steps, in order. A step's parameters are nested parameters of the recipe, such as `bin__bins`.
    task : {"binary", "multiclass", "regression"}, optional
        By default it is inferred from `y`.
    positive : object, optional
        The positive class of a binary task. By default it is inferred from `y`.
    random_state : int, RandomState or None, default 0
        The seed of the cross-fitting folds.

    Attributes
    ----------
    plan_ : Plan
        The fitted operations that `transform` applies.
    steps_ : tuple of FittedStep
        The fitted steps. It is empty in a recipe loaded from JSON.
    input_kinds_ : dict of str to Kind
        Whether each input column is a number, a category or a date.
    sparse_output_ : bool
        Whether `transform` returns a CSR matrix.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if all are strings.
    """

    steps: Sequence[Step] = ()
    task: str | None = None
    positive: object = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, groups: Any = None, weight: Any = None) -> Self:
        """Fit the steps in order.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), optional
            The target, which is required if a step uses it.
        groups : array-like of shape (n_samples,), optional
            Rows with the same value stay in one cross-fitting fold.
        weight : array-like of shape (n_samples,), optional
            Row weights for the steps that use the target.

        Returns
        -------
        Recipe
            This estimator, fitted.
        """
        self._fit(validate_2d_input(X), y, groups, weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None, weight: Any = None) -> Any:
        """Fit as `fit` does, and return `X` transformed, with out-of-fold values from the steps that use `y`."""
        X = validate_2d_input(X)
        return self._convert_output(*self._fit(X, y, groups, weight), X)

    def transform(self, X: Any) -> Any:
        """Apply the fitted steps.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Columns are matched by name if both `X` and the training data have names, or else by position.

        Returns
        -------
        data frame, ndarray or csr_matrix
            The container type of `X`, unless `set_output` or a sparse step requests another.
        """
        plan, X = self._fitted_plan, validate_2d_input(X)
        columns = align_input_features(self, X, list(self.input_kinds_))
        if missing_names := [name for name in plan.inputs if name not in columns]:
            raise DataError(f"The recipe needs {format_names(missing_names)}, which X lacks.")
        for name in sorted(self._has_time_zone.keys() & plan.inputs):
            with add_column_to_errors(name):
                check_zones(self._has_time_zone[name], find_zones(to_series(columns[name])))
        columns = match_plan_precision(plan, columns)
        table = build_lazy_table(columns, X.shape[0], {name: self.input_kinds_[name] for name in plan.inputs})
        return self._convert_output(apply_plan_lazily(table, plan, {}, self.sparse_output_), columns, X)

    def _fit(self, X: Any, y: Any, groups: Any, weight: Any) -> tuple[Table, dict[str, Any]]:
        steps = self._validate_steps()
        check_no_row_steps(steps)
        columns = record_input_features(self, X)
        dataset = Dataset(build_lazy_table(columns, X.shape[0]))
        if any(step.uses_target for step in steps):
            check_y_provided(self, y)
            dataset = attach_target(dataset, y, groups, weight, self.task, self.positive, self.random_state)
        fitted = fit_steps(steps, dataset)
        self.plan_, self.input_kinds_, self.steps_ = fitted.plan, dict(dataset.table.kinds), fitted.steps
        date_names = (name for name, kind in self.input_kinds_.items() if kind is Kind.DATE)
        self._has_time_zone = {name: True in find_zones(columns[name]) for name in date_names}
        self.sparse_output_ = any(isinstance(step, OneHot) and step.sparse for step in steps)
        return fitted.dataset.table, columns

    def _validate_steps(self) -> list[Step]:
        if not isinstance(self.steps, Sequence) or isinstance(self.steps, str):
            raise OptionError("A Recipe takes a list of steps, such as [steps.Impute()]. For a file, use Recipe.load.")
        steps = [step_from_dict(step) if isinstance(step, Mapping) else step for step in self.steps]
        for step in steps:
            if not isinstance(step, Step):
                raise OptionError(f"{step!r} is not a step. Pass an instance, such as steps.Impute().")
        return steps

    def _convert_output(self, table: Table, columns: Mapping[str, Any], X: Any) -> Any:
        if self.sparse_output_:
            return to_csr_matrix(table)
        library = getattr(self, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"]
        if library == "default" and isinstance(X, np.ndarray):
            return to_numpy(table)
        if is_pandas(X) and library != "polars":
            return to_pandas(table, self.plan_, X, list(columns))
        frame = to_polars(table, self.plan_, columns)
        if library != "pandas":
            return frame
        import pandas

        return convert_to_source_library(frame, pandas.DataFrame(index=range(table.row_count)))

    @property
    def _fitted_plan(self) -> Plan:
        if not hasattr(self, "plan_"):
            raise NotFittedError("This Recipe is not fitted yet. Call fit first.")
        return self.plan_

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Return the output column names. `input_features` replaces the generated names x0, x1, ... of an array."""
        outputs, fitted_names = self._fitted_plan.outputs, list(self.input_kinds_)
        names = fitted_names if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and names != fitted_names:
            raise OptionError("input_features is not equal to feature_names_in_.")
        if len(names) != len(fitted_names):
            raise OptionError(f"input_features should have length equal to number of features ({len(fitted_names)}).")
        renames = dict(zip(fitted_names, names, strict=True))
        return np.array(
            [_GENERATED_NAME.sub(lambda match: renames.get(match[0], match[0]), name) for name in outputs], object
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, include each step and its parameters, as in `bin__bins`."""
        params = super().get_params(deep=False)
        for name, step in self._get_named_steps().items() if deep else ():
            params |= {name: step} | {f"{name}__{option.name}": getattr(step, option.name) for option in fields(step)}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set `params`, which may name a step (`bin`) or one of its parameters (`bin__bins`)."""
        top_level = super().get_params(deep=False)
        super().set_params(**{key: value for key, value in params.items() if key in top_level})
        if nested := {key: value for key, value in params.items() if key not in top_level}:
            named_steps, known_names = self._get_named_steps(), self.get_params()
            if unknown_names := [key for key in nested if key not in known_names]:
                raise build_unknown_name_error("parameter", unknown_names[0], known_names)
            self.steps = [
                replace(
                    nested.get(name, step),
                    **{key.partition("__")[2]: value for key, value in nested.items() if key.startswith(f"{name}__")},
                )
                for name, step in named_steps.items()
            ]
        return self

    def _get_named_steps(self) -> dict[str, Step]:
        """Return the steps under the names that `make_pipeline` would give them."""
        if not isinstance(self.steps, Sequence) or not all(isinstance(step, Step) for step in self.steps):
            return {}
        names = [type(step).__name__.lower() for step in self.steps]
        return {
            name if names.count(name) == 1 else f"{name}-{names[: index + 1].count(name)}": step
            for index, (name, step) in enumerate(zip(names, self.steps, strict=True))
        }

    def __str__(self) -> str:
        return format_step_summary(self.steps_) if getattr(self, "steps_", None) else repr(self)

    def describe(self) -> pl.DataFrame:
        """Return a frame of each step's fitted state, with one row for each column that it writes or drops."""
        check_is_fitted(self)
        rows = [
            (type(fitted.step).__name__, *astuple(description))
            for fitted in self.steps_
            for description in describe_step(fitted)
        ]
        return pl.DataFrame(rows, dict.fromkeys(("step", "column", "learnt"), pl.String), orient="row")

    def to_json(self) -> bytes:
        """Return the fitted recipe as JSON. Applying it needs neither pickle nor the class of a custom step."""
        serialized = _SerializedRecipe(
            format=_FORMAT_VERSION,
            plan=msgspec.Raw(self._fitted_plan.to_json()),
            steps=[step_to_dict(step) if isinstance(step, Step) else step for step in self.steps],
            kinds=self.input_kinds_,
            named=hasattr(self, "feature_names_in_"),
            sparse=self.sparse_output_,
            zoned=self._has_time_zone,
        )
        return msgspec.json.encode(serialized)

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        """Return the fitted recipe that `to_json` serialized as `text`."""
        try:
            stored = msgspec.json.decode(text, type=_SerializedRecipe)
            plan = Plan.from_json(bytes(stored.plan))
        except (msgspec.MsgspecError, ValueError) as error:
            raise ModelFileError(f"This is not a saved recipe: {error}.") from error
        if stored.format != _FORMAT_VERSION or not set(plan.inputs) <= set(stored.kinds):
            raise ModelFileError("This recipe is damaged, or was saved by a later version of outfold.")
        steps: list[Any] = [
            step_from_dict(step) if step.get("step") in get_registered_steps() else step for step in stored.steps
        ]
        recipe = cls(steps)
        recipe.plan_, recipe.input_kinds_, recipe.steps_, recipe.sparse_output_ = plan, stored.kinds, (), stored.sparse
        recipe.n_features_in_, recipe._has_time_zone = len(stored.kinds), stored.zoned
        if stored.named:
            recipe.feature_names_in_ = np.array(list(stored.kinds), object)
        return recipe

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted recipe to `path` as JSON, atomically."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.to_json())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the fitted recipe that `save` wrote to `path`, or the unfitted steps if `path` is a .toml file."""
        if Path(path).suffix == ".toml":
            from outfold.workflow.recipe_file import read_recipe

            return cls(list(read_recipe(path).steps))
        try:
            return cls.from_json(Path(path).read_bytes())
        except OSError as error:
            raise ModelFileError(f"The recipe {path} cannot be read: {error.strerror}.") from error

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = any(step.uses_target for step in self._get_named_steps().values())
        return tags


@dataclass(frozen=True)
class _SerializedRecipe:
    """The file format of a fitted recipe. The field names are its JSON keys."""

    format: int
    steps: list[dict[str, Any]]
    kinds: dict[str, Kind]
    named: bool
    sparse: bool
    plan: msgspec.Raw
    zoned: dict[str, bool] = field(default_factory=dict)
