"""The closed set of fitted operations. Ops are plain data, which the backends interpret.

Every op writes one column, which may replace its source. A missing input gives a missing output unless the op states
otherwise, and a non-finite numeric result is missing.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from outfold.data.table import Array

SECONDS_PER_DAY = 86_400  # dates are stored as seconds since the Unix epoch

type Scalar = float | str | None  # None is missing
type Vector = Any  # accepts any sequence; stored as a tuple if it contains text, else as a float64 array

type UnaryFunctionName = Literal[
    "abs", "boxcox", "ceil", "floor", "fraction", "glog", "log", "log1p", "power", "round", "sign", "sqrt", "trunc",
    "yeojohnson",
]  # fmt: skip
type OperatorName = Literal["add", "subtract", "multiply", "divide", "coalesce"]
# Not a `type` statement, because other literals nest it.
CalendarPartName = Literal["year", "quarter", "month", "day", "weekday", "day_of_year", "hour", "minute"]
type TextStatisticName = Literal["length", "words", "digits", "capitals"]


@dataclass(frozen=True, eq=False)
class Op:
    """Base class of ops, which read the column `source` and write the column `output`."""

    output: str
    source: str

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the op reads."""
        return (self.source,)

    def _normalize_vectors(self, *fields: str) -> None:
        for field in fields:
            values = getattr(self, field)
            has_text = not isinstance(values, np.ndarray) and any(isinstance(value, str) for value in values)
            object.__setattr__(self, field, tuple(values) if has_text else np.asarray(values, np.float64))


@dataclass(frozen=True, eq=False)
class Fill(Op):
    """Replace missing values with `value`."""

    value: float | str


@dataclass(frozen=True, eq=False)
class Flag(Op):
    """Output 1 where the source equals `value`, or is missing if `value` is None, and 0 elsewhere."""

    value: Scalar = None


@dataclass(frozen=True, eq=False)
class MissingCode(Op):
    """Output the special code, such as -9999, for which an input column is missing. Other rows are missing."""


@dataclass(frozen=True, eq=False)
class Clip(Op):
    """Clip to the range from `low` to `high`. A limit of None is unbounded."""

    low: float | None
    high: float | None


@dataclass(frozen=True, eq=False)
class Affine(Op):
    """Compute (x - `center`) * `scale` + `shift`."""

    center: float = 0.0
    scale: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class Unary(Op):
    """Apply `function` elementwise.

    `parameter` is the lambda of boxcox, yeojohnson and glog, the exponent of power, or the decimal places of round.
    """

    function: UnaryFunctionName
    parameter: float = 0.0


@dataclass(frozen=True, eq=False)
class Combine(Op):
    """Reduce the source and `others` from the left with `operator`. "coalesce" takes the first non-missing number."""

    operator: OperatorName
    others: tuple[str, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source, *self.others)


@dataclass(frozen=True, eq=False)
class Bucket(Op):
    """Count the strictly increasing `edges` that are at or below the value."""

    edges: Vector

    def __post_init__(self) -> None:
        self._normalize_vectors("edges")
        _check_ascending("edges", self.edges)


@dataclass(frozen=True, eq=False)
class Interpolate(Op):
    """Interpolate linearly through the points (`x`, `y`), constant beyond the ends. Missing values give `missing`."""

    x: Vector
    y: Vector
    missing: float | None = None

    def __post_init__(self) -> None:
        self._normalize_vectors("x", "y")
        _check_ascending("x", self.x)
        if not 0 < len(self.x) == len(self.y):
            raise ValueError(f"x and y must have the same nonzero length, got {len(self.x)} and {len(self.y)}")


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """Map `keys` to `values`, other values to `unseen`, and missing values to `missing`.

    Keys are strings or strictly increasing numbers. Values are strings or numbers.
    """

    keys: Vector
    values: Vector
    unseen: Scalar = None
    missing: Scalar = None
    strict: bool = False  # if True, an unseen value is an error

    def __post_init__(self) -> None:
        self._normalize_vectors("keys", "values")
        if isinstance(self.keys, np.ndarray):
            _check_ascending("keys", self.keys)
        if len(self.keys) != len(self.values):
            raise ValueError(f"keys and values must have the same length, got {len(self.keys)} and {len(self.values)}")

    @property
    def has_text_output(self) -> bool:
        """Whether the output is categorical."""
        return isinstance(self.values, tuple) or isinstance(self.unseen, str) or isinstance(self.missing, str)


@dataclass(frozen=True, eq=False)
class DatePart(Op):
    """Extract the calendar or clock `part` of a date. Monday is weekday 0."""

    part: CalendarPartName


@dataclass(frozen=True, eq=False)
class TextStat(Op):
    """Compute `statistic` of a text."""

    statistic: TextStatisticName


@dataclass(frozen=True, eq=False)
class Contains(Op):
    """Output 1 where the text contains the case-sensitive substring `word`, and 0 elsewhere, also if it is missing."""

    word: str


@dataclass(frozen=True, eq=False)
class Hash(Op):
    """Hash the value to a bucket from 1 to `buckets`, with a hashed sign."""

    buckets: int

    def __post_init__(self) -> None:
        if self.buckets < 1:
            raise ValueError(f"buckets must be at least 1, got {self.buckets}")


def _check_ascending(field: str, numbers: Array) -> None:
    if not isinstance(numbers, np.ndarray) or numbers.ndim != 1 or not (numbers[1:] > numbers[:-1]).all():
        raise ValueError(f"{field} must be strictly increasing numbers")


# These names are part of the model file format, and must not change with the class names.
OP_CLASSES: dict[str, type[Op]] = {
    "fill": Fill,
    "flag": Flag,
    "missing_code": MissingCode,
    "clip": Clip,
    "affine": Affine,
    "unary": Unary,
    "combine": Combine,
    "bucket": Bucket,
    "interpolate": Interpolate,
    "lookup": Lookup,
    "date_part": DatePart,
    "text_stat": TextStat,
    "contains": Contains,
    "hash": Hash,
}
OP_NAMES = {op_class: name for name, op_class in OP_CLASSES.items()}
