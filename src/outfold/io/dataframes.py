"""Convert frames and arrays to columns, without importing pandas or requiring pyarrow."""

import json
import sys
from typing import Any

import numpy as np
import polars as pl

from outfold.data.scalar_parsing import format_scalar
from outfold.exceptions import DataError
from outfold.io.header_detection import build_column_names

_MONTHS_BY_FREQUENCY = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_SECONDS_BY_FREQUENCY = {"W": 7 * 86_400, "D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def is_pandas(source: object) -> bool:
    """Return whether `source` is a pandas frame or series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)


def extract_columns(frame: Any) -> dict[str, Any]:
    """Return the columns of `frame` by name, each a Polars series or a numeric NumPy array."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        names, columns = (
            frame.columns,
            [_convert_extension(clear_series_name(series)) for series in frame.get_columns()],
        )
    elif is_pandas(frame) and frame.ndim == 2:
        names, columns = list(map(str, frame.columns)), [_convert_pandas_column(column) for _, column in frame.items()]
    elif isinstance(frame, np.ndarray) and frame.ndim == 2:
        names = [f"x{index}" for index in range(frame.shape[1])]
        columns = list(map(_convert_numpy_column, np.asarray(frame).T))
    else:
        description = f"a {frame.ndim}-D array" if isinstance(frame, np.ndarray) else type(frame).__name__
        raise DataError(f"A table must be a path, a Polars or pandas frame, or a 2-D array, not {description}.")
    return dict(zip(build_column_names(names, "The frame"), columns, strict=True))


def extract_index_levels(frame: Any) -> dict[str, Any]:
    """Return the named levels of the index of a pandas `frame`, as `extract_columns` does, unless they are columns."""
    if not is_pandas(frame) or frame.ndim != 2:
        return {}
    return {
        str(name): _convert_pandas_column(frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    }


def convert_months(months: pl.Series) -> pl.Series:
    """Return the first day of each of `months`, which count from January 1970."""
    return pl.select(pl.date(pl.lit(1970 + months // 12), pl.lit(months % 12 + 1), 1)).to_series().alias("")


def _convert_extension(series: pl.Series) -> pl.Series:
    """Return the start dates of a `series` of pandas periods, and the storage of any other Arrow extension type."""
    if not isinstance(dtype := series.dtype, pl.BaseExtension):
        return series
    values = series.ext.storage()
    if dtype.ext_name() != "pandas.period":
        return values
    frequency, _, anchor = json.loads(dtype.ext_metadata() or "")["freq"].lstrip("0123456789").partition("-")
    if frequency in _MONTHS_BY_FREQUENCY:
        return convert_months(values * _MONTHS_BY_FREQUENCY[frequency] + _MONTH_NAMES.index(anchor or "DEC") - 11)
    if frequency not in _SECONDS_BY_FREQUENCY:
        return values
    start_day = _WEEKDAY_NAMES.index(anchor) - 10 if anchor else 0  # of the week with the ordinal 0
    return ((values * _SECONDS_BY_FREQUENCY[frequency] + start_day * 86_400) * 10**6).cast(pl.Datetime("us"))


def clear_series_name(series: pl.Series) -> pl.Series:
    """Return `series` unnamed, since even its own methods treat names such as `*` and `^id$` as patterns."""
    return series.alias("") if series.name else series


def to_series(values: Any) -> pl.Series:
    """Convert the one-dimensional `values` to an unnamed series, ignoring any pandas index."""
    if is_pandas(values):
        values = _convert_pandas_column(values)
    elif not isinstance(values, pl.Series):
        values = _convert_numpy_column(values if isinstance(values, np.ndarray) else np.array(values, object))
    return clear_series_name(values) if isinstance(values, pl.Series) else pl.Series(values, nan_to_null=True)


def _convert_pandas_column(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype):
        return _convert_numpy_column(column.to_numpy())
    if column.dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        categories = to_series(column.cat.categories.to_series())
        if categories.dtype == pl.String:
            dtype = (
                pl.Enum(categories.unique(maintain_order=True))
                if column.cat.ordered
                else pl.Categorical(pl.Categories.random())
            )
            categories = categories.cast(dtype)
        return categories.gather(codes)
    if column.dtype.name.startswith("period"):
        return _convert_pandas_column(column.dt.start_time)
    if getattr(column.dtype, "tz", None) is not None:
        return _convert_numpy_column(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    if column.dtype.kind in "iufb" and hasattr(column.dtype, "numpy_dtype"):
        series = pl.Series(column.to_numpy(column.dtype.numpy_dtype, na_value=column.dtype.type(0)))
        return series.scatter(np.flatnonzero(column.isna()), None) if column.hasnans else series
    return _convert_numpy_column(column.to_numpy(object, na_value=None))


def _convert_numpy_column(values: Any) -> Any:
    if values.dtype.kind in "iuf":
        is_supported = values.dtype.isnative and (values.dtype.kind != "f" or values.itemsize in (4, 8))
        return values if is_supported else values.astype(np.float64)
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind == "c":
        raise DataError("Complex data not supported. Pass the real and imaginary parts as two columns.")
    if values.dtype.kind == "b":
        return pl.Series(values)
    return _convert_objects(values.tolist())


def _convert_objects(values: list[object]) -> pl.Series:
    """Convert Python objects to booleans or numbers if all of `values` allow it, otherwise to strings."""
    if set(map(type, values)) <= {str, type(None)}:
        return pl.Series(values, dtype=pl.String)
    texts = pl.Series([format_scalar(value) for value in values], dtype=pl.String)
    present_types = {type(value) for value, text in zip(values, texts, strict=True) if text is not None}
    if all(issubclass(value_type, bool | np.bool_) for value_type in present_types):
        return texts == "true"
    if bool not in present_types and all(
        issubclass(value_type, int | float | np.integer | np.floating) for value_type in present_types
    ):
        is_integer = all(issubclass(value_type, int | np.integer) for value_type in present_types)
        numbers = texts.cast(pl.Int64 if is_integer else pl.Float64, strict=False)
        return numbers if numbers.null_count() == texts.null_count() else texts
    return texts
