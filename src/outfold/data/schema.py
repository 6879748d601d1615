"""The role, type and format of each column, inferred at fit time and saved in the model."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from outfold.data.float_precision import round_scalar_to_float32
from outfold.data.table import Kind
from outfold.data.vocabulary import Vocabulary


class Role(StrEnum):
    """The function of a column in training."""

    ID = "id"
    TARGET = "target"
    INPUT = "input"
    WEIGHT = "weight"
    EXPOSURE = "exposure"
    OFFSET = "offset"
    GROUP = "group"
    ORDER = "order"


SCORING_ROLES = (Role.EXPOSURE, Role.OFFSET)  # of the numeric columns that scoring needs besides the inputs


class MeasurementLevel(StrEnum):
    """The level of measurement."""

    BINARY = "binary"
    NOMINAL = "nominal"
    ORDINAL = "ordinal"
    INTERVAL = "interval"
    DATETIME = "datetime"
    TEXT = "text"


@dataclass(frozen=True)
class Column:
    """The role, type and training format of one column."""

    name: str
    role: Role
    level: MeasurementLevel
    kind: Kind
    keep: bool = True  # whether the model may use it as an input
    is_complete: bool = True  # whether it had no missing value in training
    missing_codes: tuple[float, ...] = ()  # numbers that denote a missing value, such as -1
    missing_tokens: tuple[str, ...] = ()  # texts that denote a missing value, such as '?' or those in `missing=`
    categories: tuple[str, ...] = ()  # the training categories, sorted
    aliases: dict[str, str] = field(default_factory=dict)  # the category of each alternative form seen in training
    day_first: bool | None = None  # the order of dates such as 04/05/2024, if training determined it
    unit: str = ""  # the suffix of every training number, such as `kg`
    # Formats detected in training. None if undetermined, and in model format 1.
    decimal_mark: str | None = None
    is_percent: bool | None = None  # whether numbers had a percent sign
    has_time_zone: bool | None = None  # whether times had a zone or an offset
    max_year: int | None = None  # a two-digit year is the latest year, up to this one, that ends in its digits
    # Statistics for parsing numbers at scoring time. Empty in model format 1, and for unused columns.
    is_float32: bool | None = None  # whether values were rounded to float32; None if either precision holds them
    high_precision_values: tuple[float, ...] = ()  # frequent values that cannot be recovered from float32
    magnitudes: tuple[float, ...] = ()  # log10 of the 1st, 50th and 99th percentiles of the nonzero absolute values
    unlisted_fraction: float = 0.0  # fraction of training rows whose rare category is omitted from `categories`
    special_codes: tuple[float, ...] = ()  # the `missing_codes` that keep their own effect
    format: str = ""  # of the numbers or dates, such as `%Y%m`, if the built-in formats do not suffice
    category_order: tuple[str, ...] = ()  # from lowest to highest, if the categories are ordered
    is_carried: bool = False  # whether it is copied to the predictions, although its role is not `ID`

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The matcher for the training categories."""
        return Vocabulary(self.categories, self.aliases, self.missing_tokens, has_missing=not self.is_complete)

    @cached_property
    def high_precision_values_by_float32(self) -> dict[float, float]:
        """Each of `high_precision_values`, keyed by its float32 rounding."""
        return {round_scalar_to_float32(value): value for value in self.high_precision_values}


@dataclass(frozen=True)
class Schema:
    """The columns of a table, in order and indexable by name."""

    columns: tuple[Column, ...]

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __getitem__(self, name: str) -> Column:
        return self._columns_by_name[name]

    @cached_property
    def _columns_by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def get_names_by_role(self, *roles: Role) -> list[str]:
        """Return the names of the columns that have one of `roles`."""
        return [column.name for column in self.columns if column.role in roles]

    def get_name_by_role(self, role: Role) -> str | None:
        """Return the name of the column that has the unique `role`, or None."""
        return next(iter(self.get_names_by_role(role)), None)

    @property
    def id_names(self) -> list[str]:
        """The names of the columns that are copied to the predictions."""
        return [column.name for column in self.columns if column.role is Role.ID or column.is_carried]

    @property
    def input_names(self) -> list[str]:
        """The names of the columns that the model may use as inputs."""
        return [column.name for column in self.columns if column.keep]

    def exclude_inputs(self, names: set[str]) -> Schema:
        """Return a schema in which the columns `names` are not inputs."""
        return Schema(
            tuple(
                replace(column, keep=False, high_precision_values=()) if column.name in names else column
                for column in self
            )
        )
