"""Steps that transform numbers by a formula."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isfinite, isnan
from typing import Annotated, Literal

from msgspec import Meta

from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.exceptions import DataError
from outfold.plan import ops
from outfold.preprocessing.base import ColumnChange, ColumnStep
from outfold.preprocessing.option_validation import FiniteFloat, PositiveFloat
from outfold.preprocessing.statistics import compute_column_limits, compute_mean, compute_std, get_float_series

_ROUNDING_TOLERANCE = 4e-16  # a scale below this fraction of the values is rounding error


@dataclass(frozen=True)
class BaseScaler(ColumnStep, abstract=True):
    """Base class of steps that map a numeric column to one column. A subclass defines `build_ops`.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    """

    replace: bool = True

    suits = (Kind.NUMBER,)

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        """Return the ops that transform the column `name` of `table` in place."""
        raise NotImplementedError

    @property
    def suffix(self) -> str:
        """The suffix of the output's name if the source is kept."""
        return type(self).__name__.lower()

    @property
    def is_in_place(self) -> bool:
        """Whether the output replaces the source."""
        return self.replace

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        source, output = name, f"{name}_{self.suffix}"
        for op in self.build_ops(dataset.table, name):
            yield op if self.is_in_place else replace(op, output=output, source=source)
            source = output

    def check_domain(self, table: Table, name: str, above: float) -> bool:
        """Return whether all values of the column `name` exceed `above`. If not, and `columns` is set, raise."""
        minimum, _ = compute_column_limits(table, name)
        if minimum <= above and self.columns is not None:
            raise DataError(
                f"Column {name!r} has the minimum {minimum:g}, but this step needs values above {above:g}. "
                "Use YeoJohnson or Log(glog=1)."
            )
        return not minimum <= above


def build_standardize_op(name: str, mean: float, std: float) -> ops.Affine:
    """Return the op that standardizes the column `name` by `mean` and `std`."""
    return ops.Affine(name, name, mean, _invert_scale(std, mean))


def _invert_scale(scale: float, magnitude: float) -> float:
    """Return 1 / `scale`, or 1 if `scale` is negligible relative to `magnitude`, as for a constant column."""
    return 1 / scale if scale > _ROUNDING_TOLERANCE * abs(magnitude) and isfinite(1 / scale) else 1.0


@dataclass(frozen=True)
class Standardize(BaseScaler):
    """Scale numbers to mean 0 and standard deviation 1.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    """

    optional_kinds = (Kind.DATE,)

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        values = get_float_series(table, name)
        mean = compute_mean(values)
        yield build_standardize_op(name, mean, compute_std(values, mean))


@dataclass(frozen=True)
class MinMax(BaseScaler):
    """Scale numbers linearly to a range.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    low : float, default 0.0
        The output for the training minimum.
    high : float, default 1.0
        The output for the training maximum.
    """

    low: FiniteFloat = 0.0
    high: FiniteFloat = 1.0

    optional_kinds = (Kind.DATE,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise self.build_error(f"low={self.low:g} must be less than high={self.high:g}.")

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        minimum, maximum = compute_column_limits(table, name)
        if isnan(minimum):
            minimum = maximum = 0.0
        yield ops.Affine(
            name, name, minimum, (self.high - self.low) * _invert_scale(maximum - minimum, minimum), self.low
        )


@dataclass(frozen=True)
class Log(BaseScaler):
    """Apply log(1 + x), or the generalized logarithm.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    glog : float, optional
        If set, the lambda of log(x + sqrt(x^2 + lambda)), which is defined for all numbers.
    """

    glog: PositiveFloat | None = None

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        if self.glog is not None:
            yield ops.Unary(name, name, "glog", self.glog)
        elif self.check_domain(table, name, above=-1):
            yield ops.Unary(name, name, "log1p")


@dataclass(frozen=True)
class Math(BaseScaler):
    """Apply an elementwise function.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default True
        Whether to replace the source column. If False, the result is added as a new column.
    function : str, default "abs"
        One of "abs", "sqrt", "power", "sign", "is_zero", "fraction", "round", "floor", "ceil" and "trunc". "sign" and
        "is_zero" always add a column.
    power : float, default 2.0
        The exponent of "power".
    decimals : int, default 0
        The decimal places of "round", which rounds half to even.
    """

    function: Literal["abs", "sqrt", "power", "sign", "is_zero", "fraction", "round", "floor", "ceil", "trunc"] = "abs"
    power: FiniteFloat = 2.0
    decimals: Annotated[int, Meta(ge=-15, le=15)] = 0

    @property
    def suffix(self) -> str:
        return self.function

    @property
    def is_in_place(self) -> bool:
        return self.replace and self.function not in ("sign", "is_zero")

    def build_ops(self, table: Table, name: str) -> Iterable[ops.Op]:
        if self.function == "is_zero":
            yield ops.Flag(name, name, 0.0)
        else:
            parameter = {"power": self.power, "round": float(self.decimals)}.get(self.function, 0.0)
            yield ops.Unary(name, name, self.function, parameter)
