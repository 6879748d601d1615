"""Validation of an estimator's `X`, `y`, groups and weights, and their conversion to a `Dataset`.

scikit-learn's estimator checks match the wording of several of these messages.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from outfold.data.column_parsing import convert_numeric_dtype, parse_dates, parse_numbers
from outfold.data.dataset import Dataset
from outfold.data.distinct_values import factorize
from outfold.data.factorization import factorize_series
from outfold.data.float_precision import restore_decimals
from outfold.data.raw_table import RawTable
from outfold.data.scalar_parsing import is_missing_token
from outfold.data.schema_inference import add_column_to_errors
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.data.target_inference import infer_target, parse_target_values
from outfold.exceptions import DataError, format_names
from outfold.io.dataframes import extract_columns, is_pandas, to_series
from outfold.plan.lazy import CachedColumn, LazyColumns, LazyValues
from outfold.plan.series import SeriesColumn
from outfold.plan.text import format_key

# The dtypes that need no parsing, and so can stay in Polars.
_KIND_BY_SERIES_DTYPE: dict[type[pl.DataType], Kind] = {pl.Float64: Kind.NUMBER, pl.String: Kind.CATEGORY}


def validate_2d_input(X: Any) -> Any:
    """Return `X` as a pandas or Polars frame, or a 2-D array."""
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if issparse(X):
        raise DataError("Sparse input is not supported. Pass X.toarray().")
    if isinstance(X, list | tuple):
        X = np.array(X, object)
        X = X.astype(np.float64) if all(isinstance(value, float) for value in X.flat) else X
    elif not isinstance(X, pl.DataFrame) and not is_pandas(X):
        X = np.asarray(X)
    if len(X.shape) != 2:
        raise DataError(f"Expected a frame or a 2D array, got a {len(X.shape)}D one. Reshape your data.")
    return X


def record_input_features(estimator: Any, X: Any) -> dict[str, Any]:
    """Set `n_features_in_` and `feature_names_in_` on `estimator`, and return the columns of `X`."""
    for size, axis_name in zip(X.shape, ("sample", "feature"), strict=True):
        if not size and (axis_name == "feature" or isinstance(X, np.ndarray)):
            raise DataError(f"Found 0 {axis_name}(s) (shape={X.shape}) while a minimum of 1 is required.")
    columns = extract_columns(X)
    estimator.n_features_in_ = len(columns)
    vars(estimator).pop("feature_names_in_", None)
    if _has_feature_names(X):
        estimator.feature_names_in_ = np.array(list(columns), object)
    return columns


def align_input_features(estimator: Any, X: Any, names: Sequence[str]) -> dict[str, Any]:
    """Return the columns of `X` under the training `names`: matched by name if both have names, else by position."""
    columns = extract_columns(X)
    if _has_feature_names(X) and hasattr(estimator, "feature_names_in_"):
        return columns
    if len(columns) != len(names):
        raise DataError(
            f"X has {len(columns)} features, but {type(estimator).__name__} is expecting {len(names)} "
            "features as input."
        )
    return dict(zip(names, columns.values(), strict=True))


def _has_feature_names(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and all(isinstance(name, str) for name in X.columns)


def build_lazy_table(columns: Mapping[str, Any], row_count: int, kinds: Mapping[str, Kind] | None = None) -> Table:
    """Return a table that converts each of `columns` on first access. `kinds` is inferred from the dtypes if None."""
    kinds = kinds or {name: _infer_kind(values) for name, values in columns.items()}
    lazy_values = {name: _build_lazy_column(name, columns[name], kind) for name, kind in kinds.items()}
    return Table(LazyColumns(lazy_values), kinds, row_count)


def _build_lazy_column(name: str, values: Any, kind: Kind) -> LazyValues:
    if isinstance(values, pl.Series) and _KIND_BY_SERIES_DTYPE.get(type(values.dtype)) is kind:
        return SeriesColumn(values)
    return CachedColumn(partial(_convert_column, name, values, kind))


def _infer_kind(values: Any) -> Kind:
    return Kind.NUMBER if isinstance(values, np.ndarray) else _get_dtype_kind(values.dtype.base_type())


@cache
def _get_dtype_kind(dtype: type[pl.DataType]) -> Kind:
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration, pl.Null):
        return Kind.NUMBER
    return Kind.DATE if dtype in (pl.Date, pl.Datetime) else Kind.CATEGORY


def _convert_column(name: str, values: Any, kind: Kind) -> ColumnValues:
    if kind is Kind.CATEGORY:
        if isinstance(values, pl.Series) and not values.dtype.is_float():
            return factorize_series(values)
        codes, keys = factorize(np.asarray(values))  # a code 1 may come as 1.0
        return CategoricalArray.from_values([*map(format_key, restore_decimals(np.asarray(keys))), None])[codes]
    if kind is Kind.NUMBER and (numbers := convert_numeric_dtype(values)) is not None:
        return numbers
    values = to_series(values)
    with add_column_to_errors(name):
        parsed = parse_numbers(values, ".") if kind is Kind.NUMBER else parse_dates(values, None)
    if unparsed := [text for text in parsed.unparsed_counts if not is_missing_token(text)]:
        raise DataError(f"Column {name!r} held {kind}s in training, and now holds {format_names(unparsed, 3)}.")
    return parsed.values


def validate_1d_input(values: Any, name: str, row_count: int) -> pl.Series:
    """Return `values`, the argument `name`, as a series of length `row_count`. Any pandas index is ignored."""
    if not hasattr(values, "shape") and not isinstance(values, list | tuple):
        values = np.asarray(values)
    if getattr(values, "shape", (0,))[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if len(getattr(values, "shape", (0,))) != 1 or len(values) != row_count:
        raise DataError(f"{name} must have one value for each of the {row_count:,} rows.")
    return to_series(values)


def check_y_provided(estimator: object, y: object) -> None:
    """Raise DataError if `y` is None."""
    if y is None:
        raise DataError(f"This {type(estimator).__name__} requires y to be passed, but the target y is None.")


def resolve_seed(random_state: Any) -> int:
    """Return `random_state` if it is an integer, or else a seed drawn from it."""
    return int(random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**30))


def attach_target(
    dataset: Dataset, y: Any, groups: Any, weight: Any, task: str | None, positive: object, random_state: Any
) -> Dataset:
    """Return `dataset` with the validated `y`, `groups` and `weight`. `task` and `positive` are inferred if None."""
    numbers, labels = _encode_target(validate_1d_input(y, "y", dataset.row_count), task, positive)
    if groups is not None:
        groups = factorize_series(validate_1d_input(groups, "groups", dataset.row_count)).codes
    if weight is not None:
        weight = validate_1d_input(weight, "weight", dataset.row_count).cast(pl.Float64, strict=False).to_numpy()
        if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
            raise DataError("The weights must be numbers of at least 0, and not all zero.")
    return Dataset(
        dataset.table, numbers, len(labels), weight, groups=groups, seed=resolve_seed(random_state), labels=labels
    )


def _encode_target(y: pl.Series, task: str | None, positive: object) -> tuple[Array, tuple[str, ...]]:
    """Return `y` as numbers or class indices, and its class labels, which are empty for regression."""
    if y.dtype.is_numeric() or y.dtype == pl.Boolean:
        numbers = np.asarray(y.to_numpy(), np.float64)
        if task in (None, "binary") and positive is None and ((numbers == 0) | (numbers == 1)).all():
            return numbers, ("0", "1")
        is_continuous = task is None and len(np.unique(numbers[:100] % 1)) > 2
        if np.isfinite(numbers).all() and (task == "regression" or is_continuous or (numbers == numbers[0]).all()):
            return numbers, ()
    raw_table = RawTable({"y": y})
    target = infer_target(raw_table, "y", task, positive)
    numbers = parse_target_values(raw_table, target)
    if missing_count := np.count_nonzero(np.isnan(numbers)):
        raise DataError(f"y is missing or infinite in {missing_count:,} rows. Remove those rows.")
    return numbers, tuple(map(str, target.labels))
