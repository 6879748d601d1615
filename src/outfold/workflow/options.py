"""Every option, defined once: a field here is a keyword in Python and a flag on the command line.

This module imports no numerical library, so that `--help` is fast.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from math import inf
from numbers import Real
from typing import Any, Literal, Self

from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.feature_selection.config import SELECTION_LEARNERS, SELECTION_METHODS, SelectionConfig

STANDARD_OUTPUT = "-"


def define_option(
    help: str, metavar: str = "", default: Any = None, choices: tuple[str, ...] = (), **metadata: Any
) -> Any:
    """Return an option field. `metadata` may give `typed`, its command-line type, and `within`, its inclusive range."""
    metavar = metavar or "|".join(choices)
    return field(default=default, metadata={"help": help, "metavar": metavar, "choices": choices, **metadata})


def define_repeated_option(help: str, metavar: str = "COL") -> Any:
    """Return the field of an option that takes several values."""
    return define_option(f"{help} May be repeated.", metavar, (), typed=list[str])


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The options of every function that reads a table."""

    encoding: str = define_option("The encoding of text files.", "NAME", "utf-8")
    sheet: str | None = define_option("The sheet of an xlsx file.", "NAME")
    no_header: bool = define_option("The first row is data, not names.", default=False, typed=bool)
    decimal: str | None = define_option(
        "The decimal mark, where numbers such as 1.250 do not show it.", choices=(".", ",")
    )
    date_order: Literal["dmy", "mdy"] | None = define_option(
        "The order of dates such as 04/05/2024.", choices=("dmy", "mdy")
    )
    threads: int | None = define_option(
        "The total number of threads. By default, the available CPUs.", "N", typed=int, within=(1, 4096)
    )

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Return the validated options of `keywords`, in which None means the default."""
        options = {option.name: option for option in fields(cls)}
        values = {}
        for name, value in keywords.items():
            if name not in options:
                raise build_unknown_name_error("option", name, options)
            if value is not None:
                values[name] = _validate_option(name, value, options[name].metadata)
        return cls(**values)

    @property
    def read_options(self) -> Any:
        """The options that decide how a file is read."""
        from outfold.io.readers import ReadOptions

        return ReadOptions(self.encoding, self.sheet, not self.no_header, self.decimal, self.date_order)


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    """The options of every function that infers a schema."""

    target: str | None = define_option("The column to predict.", "COL")
    test: Any = define_option(
        "A table to be scored. Columns that it lacks are not used.", "FILE", python_type="path or frame"
    )
    missing: tuple[str, ...] = define_repeated_option("A word or number that means missing.", "TOKEN")
    id: tuple[str, ...] = define_repeated_option("Copy this column into predictions, and do not use it as an input.")
    drop: tuple[str, ...] = define_repeated_option(
        "Ignore this column. Patterns such as 'ps_calc_*' work for all column options."
    )
    keep: tuple[str, ...] = define_repeated_option("Use this column even if the audit would exclude it.")
    categorical: tuple[str, ...] = define_repeated_option("Treat this column as categories.")
    numeric: tuple[str, ...] = define_repeated_option("Treat this column as numbers.")
    column_format: tuple[str, ...] = define_repeated_option(
        "The format of a column's dates or numbers, such as 'day:%Y|%d|%m' or 'fee:Rs #'.", "COL:FORMAT"
    )
    task: str | None = define_option(
        "The task. By default it is inferred from the target.", choices=("binary", "multiclass", "regression")
    )
    positive: Any = define_option("The positive class of a binary task.", "LABEL")
    weight: str | None = define_option("A column of row weights.", "COL")
    exposure: str | None = define_option("A column of time at risk, to which the target is proportional.", "COL")
    offset: str | None = define_option("A column to add to each prediction on the link scale, such as a log.", "COL")
    group: str | None = define_option("Rows that share this column's value stay in one fold.", "COL")
    order_by: str | None = define_option("Use out-of-time folds, in the order of this column.", "COL")
    seed: int = define_option("The same seed gives the same result.", "N", 0, typed=int, within=(0, 2**31 - 1000))


@dataclass(frozen=True, kw_only=True)
class ProblemOptions(TableOptions):
    """The options of every function that cross-validates."""

    metric: Any = define_option(
        "The metric to optimize. By default logloss or rmse.", "NAME", python_type="str or scikit-learn scorer"
    )
    split: str = define_option(
        "auto uses grouped or out-of-time folds where rows depend on each other.",
        default="auto",
        choices=("auto", "random"),
    )
    folds: Any = define_option(
        "Folds of cross-validation.", "N", 5, typed=int, within=(2, 100), python_type="int, splitter or index pairs"
    )
    fold_column: str | None = define_option("A column with each row's fold. Rows with -1 or null only train.", "COL")
    cluster: Any = define_option(
        "A Dask scheduler to run on, or 'local' to start one.", "ADDRESS", python_type="str or Client"
    )

    @property
    def fold_count(self) -> int:
        """The number of folds to build, unless they are custom."""
        return int(self.folds if isinstance(self.folds, int) else ProblemOptions.folds)

    @property
    def loss_parameters(self) -> dict[str, float]:
        """The options that are parameters of a loss."""
        return {}


@dataclass(frozen=True, kw_only=True)
class FitOptions(ProblemOptions):
    """The options of `fit`."""

    monotone: tuple[str, ...] = define_repeated_option(
        "The prediction may only rise, or only fall, with it.", "COL:up|down"
    )
    threshold: float | None = define_option("Predict the positive class above this.", "P", typed=float, within=(0, 1))
    cost: Any = define_option("Choose the threshold for these costs of errors.", "FALSE_POSITIVE:FALSE_NEGATIVE")
    effort: str = define_option(
        "The amount of search and training.", default="balanced", choices=("fast", "balanced", "best")
    )
    time: float | None = define_option("A deadline for the whole fit.", "SECONDS", typed=float, within=(0.1, inf))
    recipe: Any = define_option(
        "A recipe.toml with the schema, steps or learners to use.", "FILE", python_type="path, Recipe or list"
    )
    select: str | None = define_option("Select columns inside each fold, by a method of `outfold select`.", "METHOD")
    learner: str | None = define_option(
        "Use this kind of learner alone.", "lightgbm|forest|extra_trees|linear|network|glm|scorecard|xgboost|catboost"
    )
    quantile: float | None = define_option(
        "Predict this quantile of the target, such as 0.9.", "Q", typed=float, within=(0.001, 0.999)
    )
    tweedie_power: float | None = define_option(
        "The variance power of the Tweedie loss. By default 1.5.", "P", typed=float, within=(1.001, 1.999)
    )
    transductive: bool = define_option(
        "For competitions: also count the values of the test table.", default=False, typed=bool
    )

    def __post_init__(self) -> None:
        for name, metric in (("quantile", "quantile"), ("tweedie_power", "tweedie")):
            if getattr(self, name) is None:
                continue
            if self.metric not in (None, metric):
                raise OptionError(f"`{name}=` is a parameter of the metric {metric}, not of {self.metric}.")
            object.__setattr__(self, "metric", metric)

    @property
    def loss_parameters(self) -> dict[str, float]:
        """The options that are parameters of a loss."""
        parameters = {"quantile": self.quantile, "tweedie_power": self.tweedie_power}
        return {name: value for name, value in parameters.items() if value is not None}

    @property
    def monotone_constraints(self) -> dict[str, int]:
        """1 or -1 for each column of `monotone`."""
        pairs = [text.rpartition(":")[::2] for text in self.monotone]
        if any(direction not in ("up", "down") for _, direction in pairs):
            raise OptionError("`monotone=` takes COL:up or COL:down.")
        return {name: 1 if direction == "up" else -1 for name, direction in pairs}

    @property
    def misclassification_costs(self) -> tuple[float, float] | None:
        """The costs of a false positive and of a false negative, or None."""
        if self.cost is None:
            return None
        try:
            costs = self.cost.split(":") if isinstance(self.cost, str) else self.cost
            false_positive, false_negative = map(float, costs)
        except TypeError, ValueError:
            false_positive = false_negative = 0
        if not (0 < false_positive < inf and 0 < false_negative < inf):
            raise OptionError("`cost=` takes two positive numbers, as in 1:10.")
        return false_positive, false_negative


@dataclass(frozen=True, kw_only=True)
class SelectOptions(ProblemOptions):
    """The options of `select`."""

    method: str = define_option(f"One of {', '.join(SELECTION_METHODS)}.", "NAME", "probe")
    learner: Any = define_option(
        f"The model that evaluates the columns: {', '.join(SELECTION_LEARNERS)}, or any other kind that fit takes.",
        "KIND",
        "lightgbm",
        python_type="str or estimator",
    )
    threshold: Any = define_option(
        "The cut-off of a filter or an importance.", "NUMBER|median|mean", python_type="float or str"
    )
    start: tuple[str, ...] = define_repeated_option("A column that a forward search begins with.")
    floating: bool = define_option(
        "Let forward or backward undo a step when that is better.", default=False, typed=bool
    )
    exact: bool = define_option("No racing: every candidate gets every fold.", default=False, typed=bool)
    max_rows: int | None = define_option("Sample a longer table. By default 10,000 to 120,000.", "N", typed=int)

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str | None):
            raise OptionError("select needs the name of a metric in `metric=`, and does not support a scorer.")
        if self.metric == "quantile":
            raise OptionError("select does not support the metric quantile. Use mae, which is that of the median.")

    def to_selection_config(self, k: int | None) -> SelectionConfig:
        """Return the configuration that selects `k` columns."""
        threshold = self.threshold
        with suppress(TypeError, ValueError):
            threshold = float(threshold)
        names = ("method", "learner", "start", "floating", "exact", "max_rows", "metric")
        values = {name: getattr(self, name) for name in names}
        return SelectionConfig(k=k, threshold=threshold, folds=self.fold_count, **values)


@dataclass(frozen=True, kw_only=True)
class ProfileOptions(TableOptions):
    """The options of `profile`."""

    cluster: Any = define_option(
        "A Dask scheduler to read a large directory's files on, or 'local'.", "ADDRESS", python_type="str or Client"
    )


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(TableOptions):
    """The options of `prepare`."""

    format: str | None = define_option(
        "The output format. By default CSV for text and xlsx, else Parquet.", choices=("csv", "parquet", "xlsx")
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    """The options of `predict`."""

    explain: int | None = define_option(
        "Add the N columns with the largest SHAP values for each row.", "N", typed=int, within=(1, 20_000)
    )
    adverse: int | None = define_option(
        "Add up to N adverse action reasons: the columns that count against each row.",
        "N",
        typed=int,
        within=(1, 20_000),
    )
    reason_codes: Any = define_option(
        "A table of the reasons' column, code, text and barred.", "FILE", python_type="path or frame"
    )
    adverse_outcome: Any = define_option(
        "The unfavorable outcome. By default the positive class, or a high prediction.", "LABEL|high|low"
    )
    interval: float | None = define_option(
        "Add a prediction interval with this coverage, such as 0.9.", "LEVEL", typed=float
    )
    submission: Any = define_option(
        "Write the columns of this sample submission instead.", "SAMPLE", python_type="path or frame"
    )
    cluster: Any = define_option(
        "A Dask scheduler to score a directory's files on, or 'local'.", "ADDRESS", python_type="str or Client"
    )

    def __post_init__(self) -> None:
        if self.submission is not None and (self.explain, self.adverse, self.interval, self.cluster) != (None,) * 4:
            raise OptionError(
                "`submission=` cannot be combined with `explain=`, `adverse=`, `interval=` or `cluster=`."
            )


@dataclass(frozen=True, kw_only=True)
class MonitorOptions(FileOptions):
    """The options of `monitor`."""

    date: str | None = define_option("The column of dates that assigns each row to a period.", "COL")
    period: Literal["month", "week", "day"] = define_option(
        "The length of a period.", default="month", choices=("month", "week", "day")
    )
    outcomes: Any = define_option("A table of ids and their targets.", "FILE", python_type="path or frame")
    id: tuple[str, ...] = define_repeated_option("Join the outcomes on this column. By default the model's id.")
    missing: tuple[str, ...] = define_repeated_option("A target value that means no outcome yet.", "TOKEN")
    fail_on: Literal["warning", "alert"] | None = define_option(
        "Fail if any period has this status or a worse one. The exit status is then 3.", choices=("warning", "alert")
    )

    def __post_init__(self) -> None:
        if self.id and self.outcomes is None:
            raise OptionError("`id=` names the column to join `outcomes=` on. Pass both, or neither.")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(FileOptions):
    """The options of `evaluate`."""

    by: tuple[str, ...] = define_repeated_option("Report each segment of this column. Numbers are banded.")
    against: Any = define_option(
        "Compare with another model, or with a column of predictions.", "MODEL|COL", python_type="Model, path or str"
    )
    threshold: float | None = define_option(
        "Predict the positive class above this. By default, the model's threshold.", "P", typed=float, within=(0, 1)
    )


@dataclass(frozen=True, kw_only=True)
class ExportOptions(FileOptions):
    """The options of `export`."""

    to: str | None = define_option("The format.", choices=("sql", "onnx", "mlflow", "table"))
    dialect: str = define_option("The database that will run the SQL.", "duckdb|postgres|sqlite", "duckdb")
    check: Any = define_option("Check the export on this table's first rows too.", "DATA", python_type="path or frame")


def _validate_option(name: str, value: Any, metadata: Mapping[str, Any]) -> Any:
    if metadata.get("typed") == list[str]:
        if isinstance(value, Mapping):
            return tuple(f"{key}:{direction}" for key, direction in value.items())
        return tuple(map(str, [value] if isinstance(value, str | int | float) else value))
    if metadata["choices"] and value not in metadata["choices"]:
        raise build_unknown_name_error(f"`{name}=`", value, metadata["choices"])
    if "within" in metadata and ("python_type" not in metadata or isinstance(value, str | Real)):
        minimum, maximum = metadata["within"]
        if isinstance(value, str) or not minimum <= value <= maximum or metadata["typed"](value) != value:
            limit = f"at least {minimum}" if maximum == inf else f"from {minimum} to {maximum:,}"
            raise OptionError(
                f"`{name}=` must be a {'whole ' * (metadata['typed'] is int)}number {limit}, not {value!r}."
            )
        return metadata["typed"](value)
    return value
