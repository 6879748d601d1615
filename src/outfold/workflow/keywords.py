"""The options of the API functions as typed keywords, for editors and type checkers.

`options.py` defines the options. A test keeps these in step with it.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from os import PathLike
from typing import Any, Literal, TypedDict

from outfold.io.readers import TableSource
from outfold.workflow.options import FileOptions

type FilePath = str | PathLike[str]
type ColumnNames = str | Sequence[str]


class FileKeywords(TypedDict, total=False):
    """The keywords of every function that reads a table."""

    encoding: str
    sheet: str | None
    no_header: bool
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy"] | None
    threads: int | None


class TableKeywords(FileKeywords, total=False):
    """The keywords of every function that infers a schema."""

    test: TableSource | None
    missing: str | float | Sequence[str | float]
    id: ColumnNames
    drop: ColumnNames
    keep: ColumnNames
    categorical: ColumnNames
    numeric: ColumnNames
    column_format: str | Sequence[str] | Mapping[str, str]
    task: Literal["binary", "multiclass", "regression"] | None
    positive: object
    weight: str | None
    exposure: str | None
    offset: str | None
    group: str | None
    order_by: str | None
    seed: int


class ProfileKeywords(TableKeywords, total=False):
    """The keywords of `profile`."""

    cluster: Any


class _ValidationKeywords(ProfileKeywords, total=False):
    metric: str | Callable[..., float] | None
    split: Literal["auto", "random"]
    folds: Any
    fold_column: str | None


class FitKeywords(_ValidationKeywords, total=False):
    """The keywords of `fit`."""

    monotone: ColumnNames | Mapping[str, Literal["up", "down"]]
    threshold: float | None
    cost: str | tuple[float, float] | None
    effort: Literal["fast", "balanced", "best"]
    time: float | None
    recipe: Any
    select: str | None
    learner: str | None
    quantile: float | None
    tweedie_power: float | None
    transductive: bool


class SelectKeywords(_ValidationKeywords, total=False):
    """The keywords of `select`."""

    method: str
    learner: Any
    threshold: float | Literal["median", "mean"] | None
    start: ColumnNames
    floating: bool
    exact: bool
    max_rows: int | None


class PrepareKeywords(TableKeywords, total=False):
    """The keywords of `prepare`."""

    format: Literal["csv", "parquet", "xlsx"] | None


class PredictKeywords(FileKeywords, total=False):
    """The keywords of `predict`."""

    explain: int | None
    adverse: int | None
    reason_codes: Any
    adverse_outcome: Any
    interval: float | None
    submission: TableSource | None
    cluster: Any


class MonitorKeywords(FileKeywords, total=False):
    """The keywords of `monitor`."""

    date: str
    period: Literal["month", "week", "day"]
    outcomes: TableSource | None
    id: ColumnNames
    missing: str | float | Sequence[str | float]
    fail_on: Literal["warning", "alert"] | None


class EvaluateKeywords(FileKeywords, total=False):
    """The keywords of `evaluate`."""

    by: ColumnNames
    against: Any
    threshold: float | None


class ExportKeywords(FileKeywords, total=False):
    """The keywords of `export`."""

    to: Literal["sql", "onnx", "mlflow"] | None
    dialect: Literal["duckdb", "postgres", "sqlite"]
    check: TableSource | None


def document_options[F: Callable[..., Any]](options_class: type[FileOptions]) -> Callable[[F], F]:
    """Return a decorator that lists the fields of `options_class` in a function's signature and docstring."""

    def decorate(function: F) -> F:
        signature, lines = inspect.signature(function), ["", "Other Parameters", "-" * 16]
        *parameters, _ = signature.parameters.values()
        for option in (option for option in fields(options_class) if option.name not in signature.parameters):
            parameters.append(inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default))
            default = "optional" if option.default in (None, ()) else f"default={option.default!r}"
            lines += [f"{option.name} : {_describe_type(option.metadata)}, {default}", f"    {option.metadata['help']}"]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate


def _describe_type(metadata: Mapping[str, Any]) -> str:
    if metadata["choices"]:
        return "{" + ", ".join(f'"{choice}"' for choice in metadata["choices"]) + "}"
    value_type = metadata.get("typed", str)
    return "str or list of str" if value_type == list[str] else metadata.get("python_type", value_type.__name__)
