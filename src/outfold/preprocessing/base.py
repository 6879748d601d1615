"""Base classes of steps: frozen options, and a method that is given the training rows and returns ops."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from enum import Flag, auto
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.exceptions import DataError, LimitError, OptionError, build_unknown_name_error
from outfold.parallel.threads import map_columns
from outfold.plan.lazy import LazyValues
from outfold.plan.ops import Combine, Op
from outfold.preprocessing.option_validation import validate_options

MAX_NEW_COLUMNS = 100_000
_MAIN_MODULE_NAMES = {"__main__", "__mp_main__"}  # a spawned worker imports the main script under the second name


@dataclass(frozen=True)
class Drop:
    """A change that removes `column` from the result. A step returns it among its ops."""

    column: str


class FeatureRole(Flag):
    """What a column is to the step that reads or writes it. Feature views are selected by these flags."""

    NONE = 0
    ENCODED = auto()  # input of an encoder
    KEY = auto()  # input of an encoder that keeps it, so that a learner can use its categories directly
    KEY_ENCODING = auto()  # output of an encoder that keeps its input
    REDUNDANT = auto()  # output that adds nothing for a learner with one coefficient per category of the key
    INTERACTION = auto()  # output that combines several columns
    CODE = auto()  # numeric output whose values identify categories and have no order
    MASKED = auto()  # copy of an input in which the rare values are missing


type ColumnChange = Op | Drop
# The changes, and the training rows' values of any outputs that the step has already computed.
type StepOutput = tuple[list[ColumnChange], Mapping[str, LazyValues]]


@dataclass(frozen=True)
class Step:
    """Base class of steps. A subclass is a frozen dataclass that defines `learn`.

    Defining a subclass registers it under its class name, unless it is declared with `abstract=True`.
    A name that another module has registered raises `OptionError`.

    Parameters
    ----------
    columns : sequence of str or int, optional, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    """

    columns: Sequence[str | int] | None = None

    suits: ClassVar[tuple[Kind, ...]] = tuple(Kind)
    optional_kinds: ClassVar[tuple[Kind, ...]] = ()  # further kinds, accepted only if `columns` selects them
    uses_target: ClassVar[bool] = False  # if True, the step receives the target and is cross-fitted
    registry: ClassVar[dict[str, type[Step]]] = {}  # subclasses by name, so that a recipe can name a user's step

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if "__repr__" not in vars(cls):
            cls.__repr__ = Step.__repr__  # type: ignore[method-assign]  # `dataclass` would list every default
        if not abstract:
            _register_step(cls)

    def __post_init__(self) -> None:
        vars(self).update(validate_options(self))

    def __repr__(self) -> str:
        options = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self.get_changed_options().items()
        }
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        """Fit the step to `columns` of `dataset`.

        Parameters
        ----------
        dataset : Dataset
            The training rows. `dataset.target` is available only if `uses_target` is True.
        columns : sequence of str
            The names of the selected columns.

        Returns
        -------
        iterable of Op or Drop
            The changes to apply to any table, in order.
        """
        raise NotImplementedError

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        """Return the changes for `columns` of `dataset`, and any output values computed while fitting.

        The pipeline computes the other outputs from the ops.
        """
        return list(self.learn(dataset, columns)), {}

    @property
    def input_role(self) -> FeatureRole:
        """The role of every column that the step selects."""
        return FeatureRole.NONE

    @property
    def output_role(self) -> FeatureRole:
        """The role of every column that the step writes."""
        return FeatureRole.NONE

    def select_columns(self, table: Table) -> list[str]:
        """Return the columns of `table` to which the step applies."""
        return table.get_names(*self.suits) if self.columns is None else self.match_columns(self.columns, table)

    def match_columns(self, selectors: Iterable[str | int], table: Table) -> list[str]:
        """Return the columns of `table` that `selectors` match. A pattern skips unsupported kinds."""
        return resolve_columns(selectors, table, self.suits + self.optional_kinds)

    def match_column_groups(self, groups: Iterable[Iterable[str]], table: Table) -> list[str]:
        """Return the distinct columns in `groups`, which must be exact column names of `table`."""
        names = [name for group in groups for name in group]
        for name in names:
            if name not in table.columns:
                raise build_unknown_name_error("column", name, table.columns)
        return self.match_columns(names, table)

    def get_changed_options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        options = [(field, getattr(self, field.name)) for field in fields(self) if field.compare]
        return {field.name: value for field, value in options if field.default is MISSING or value != field.default}

    def build_error(self, message: str) -> OptionError:
        """Return an option error with `message`, prefixed by the step's name."""
        return OptionError(f"{type(self).__name__}: {message}")


def _register_step(step_class: type[Step]) -> None:
    """Add `step_class` to the registry. Only the module that defined a name may redefine it, as a notebook does."""
    name = step_class.__name__
    modules = {Step.registry.get(name, step_class).__module__, step_class.__module__}
    if len(modules) > 1 and modules != _MAIN_MODULE_NAMES:
        raise OptionError(
            f"A step named {name!r} is already defined in {Step.registry[name].__module__}. Rename the class."
        )
    Step.registry[name] = step_class


@dataclass(frozen=True)
class ColumnStep(Step, abstract=True):
    """Base class of steps that fit each column independently. A subclass defines `learn_column`.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    """

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        changes_by_column = map_columns(lambda name: list(self.learn_column(dataset, name)), columns, dataset.row_count)
        names = NameAllocator(dataset.table.columns)
        return [
            change
            for name, changes in zip(columns, changes_by_column, strict=True)
            for change in names.rename_outputs(changes, name)
        ]

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        """Fit the step to the column `name` of `dataset`.

        Parameters
        ----------
        dataset : Dataset
            The training rows. `dataset.target` is available only if `uses_target` is True.
        name : str
            The name of the column.

        Returns
        -------
        iterable of Op or Drop
            The changes, in order. An op whose output is `name` replaces the column; any other output is a new column.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class EagerStep(Step, abstract=True):
    """Base class of steps that compute the training rows' outputs while fitting. A subclass overrides `fit`."""

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        return self.fit(dataset, columns)[0]


@dataclass(frozen=True)
class RowStep(Step, abstract=True):
    """Base class of steps that resample the training rows and leave scored rows unchanged."""

    def resample(self, dataset: Dataset, lineage: Mapping[str, frozenset[str]]) -> Dataset:
        """Return the resampled `dataset`. `lineage` maps each column to the input columns that it derives from."""
        raise NotImplementedError


class NameAllocator:
    """Allocates column names that are not in `used_names` and have not been allocated before."""

    def __init__(self, used_names: Iterable[str]) -> None:
        self._used_names = set(used_names)

    def allocate_name(self, requested_name: str) -> str:
        """Reserve and return `requested_name`, with a numeric suffix if it is in use."""
        name, suffix = requested_name, 1
        while name in self._used_names:
            suffix += 1
            name = f"{requested_name}_{suffix}"
        self._used_names.add(name)
        return name

    def rename_outputs(self, changes: Iterable[ColumnChange], source_name: str) -> Iterable[ColumnChange]:
        """Yield `changes` with a newly allocated name for every output other than `source_name`."""
        new_names, has_collision = {source_name: source_name}, False
        for change in changes:
            if isinstance(change, Op):
                inputs = [new_names.get(name, name) for name in change.inputs] if has_collision else change.inputs
                if change.output not in new_names:
                    new_names[change.output] = self.allocate_name(change.output)
                    has_collision |= new_names[change.output] != change.output
                yield _rename_op_columns(change, new_names[change.output], *inputs) if has_collision else change
            elif isinstance(change, Drop):
                yield Drop(new_names.get(change.column, change.column))
            else:
                yield change  # the pipeline rejects it


def _rename_op_columns(op: Op, output: str, source: str, *others: str) -> Op:
    renamed = replace(op, output=output, source=source)
    return replace(renamed, others=others) if isinstance(renamed, Combine) else renamed


def resolve_columns(selectors: Iterable[str | int], table: Table, kinds: Sequence[Kind] = tuple(Kind)) -> list[str]:
    """Return the columns of `table` that match `selectors` (names, patterns or positions) and have one of `kinds`."""
    selected = []
    for selector in selectors:
        name = str(selector)
        if name not in table.columns and isinstance(selector, int) and 0 <= selector < len(table.columns):
            name = table.get_names()[selector]
        matches = [name] if name in table.columns else [other for other in table.columns if fnmatchcase(other, name)]
        if not matches:
            raise build_unknown_name_error("column", selector, table.columns)
        supported = [name for name in matches if table.kinds[name] in kinds]
        if not supported:
            expected_kinds = " or ".join(kinds)
            raise DataError(f"Column {matches[0]!r} is a {table.kinds[matches[0]]} column; expected {expected_kinds}.")
        selected += supported
    return list(dict.fromkeys(selected))


def check_new_column_count(column_count: int, advice: str) -> None:
    """Raise `LimitError`, ending in `advice`, if `column_count` exceeds `MAX_NEW_COLUMNS`."""
    if column_count > MAX_NEW_COLUMNS:
        raise LimitError(f"The step would add {column_count:,} columns; the limit is {MAX_NEW_COLUMNS:,}. {advice}")
