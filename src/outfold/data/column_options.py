"""User options that override the inferred role and type of columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from outfold.data.raw_table import RawTable
from outfold.data.schema import Column, MeasurementLevel, Role
from outfold.data.table import Kind
from outfold.exceptions import OptionError

_KIND_BY_LEVEL = {
    MeasurementLevel.NOMINAL: Kind.CATEGORY,
    MeasurementLevel.INTERVAL: Kind.NUMBER,
    MeasurementLevel.DATETIME: Kind.DATE,
    MeasurementLevel.TEXT: Kind.TEXT,
}


@dataclass(frozen=True)
class ColumnDeclaration:
    """The user's overrides for one column. Fields that are None are inferred."""

    name: str
    role: Role | None = None
    level: MeasurementLevel | None = None
    keep: bool | None = None
    kind: Kind | None = None
    missing_codes: tuple[float, ...] | None = None
    format: str = ""
    category_order: tuple[str, ...] = ()
    is_carried: bool = False


@dataclass(frozen=True)
class ColumnRoleOptions:
    """The column options of a command. Tuples of columns accept names or glob patterns such as `ps_calc_*`."""

    target: str | None = None
    id: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    weight: str | None = None
    exposure: str | None = None
    offset: str | None = None
    group: str | None = None
    order_by: str | None = None
    missing: tuple[str, ...] = ()  # tokens and numbers that denote a missing value
    date_order: str | None = None  # "dmy" or "mdy"
    column_format: tuple[str, ...] = ()  # each is `COLUMN:FORMAT`
    declarations: tuple[ColumnDeclaration | Column, ...] = ()  # from a recipe; the other fields take precedence

    def resolve_declarations(self, raw_table: RawTable) -> dict[str, ColumnDeclaration]:
        """Merge these options into one declaration for each column of `raw_table`."""
        declarations = {name: ColumnDeclaration(name) for name in raw_table.columns}
        unique_roles = self._resolve_unique_roles(raw_table)
        for column in self.declarations:
            name = raw_table.resolve_column_name(column.name)
            role = None if column.role in unique_roles.values() else column.role
            kind = _KIND_BY_LEVEL.get(column.level, column.kind) if column.level else column.kind
            details = (column.missing_codes, column.format, column.category_order, column.is_carried)
            declarations[name] = ColumnDeclaration(name, role, column.level, column.keep, kind, *details)
        for name in match_column_patterns(raw_table, self.id):
            declarations[name] = replace(declarations[name], role=Role.ID, keep=None)
        for name, role in unique_roles.items():
            if declarations[name].role is Role.ID and role in (Role.GROUP, Role.ORDER):
                declarations[name] = replace(declarations[name], role=role, keep=False, is_carried=True)
            declarations[name] = replace(
                declarations[name], role=role, keep=declarations[name].keep if declarations[name].role is role else None
            )
        for name, is_numeric in self._resolve_exclusive_options(raw_table, "numeric", "categorical").items():
            declarations[name] = replace(
                declarations[name], kind=Kind.NUMBER if is_numeric else Kind.CATEGORY, level=None, format=""
            )
        for name, column_format in self._resolve_formats(raw_table).items():
            declarations[name] = replace(declarations[name], format=column_format, level=None)
        for name, keep in self._resolve_exclusive_options(raw_table, "keep", "drop").items():
            declarations[name] = replace(declarations[name], keep=keep)
        for name in raw_table.index_names:
            if declarations[name].role is None and not declarations[name].keep:
                declarations[name] = replace(declarations[name], role=Role.ID)
        return declarations

    def get_dropped_columns(self, raw_table: RawTable) -> set[str]:
        """Return the columns of `raw_table` that `drop` or a recipe excludes."""
        return {name for name, declared in self.resolve_declarations(raw_table).items() if declared.keep is False}

    def _resolve_formats(self, raw_table: RawTable) -> dict[str, str]:
        formats: dict[str, str] = {}
        for entry in self.column_format:
            splits = [(entry[:index], entry[index + 1 :]) for index, character in enumerate(entry) if character == ":"]
            if not splits or not splits[0][1]:
                raise OptionError(f"`column_format=` takes COLUMN:FORMAT, such as 'day:%d%m%Y', not {entry!r}.")
            pattern, column_format = next((pair for pair in splits if raw_table.find_column_name(pair[0])), splits[0])
            formats |= dict.fromkeys(match_column_patterns(raw_table, [pattern]), column_format)
        return formats

    def _resolve_unique_roles(self, raw_table: RawTable) -> dict[str, Role]:
        names = (self.target, self.weight, self.exposure, self.offset, self.group, self.order_by)
        unique_roles = (Role.TARGET, Role.WEIGHT, Role.EXPOSURE, Role.OFFSET, Role.GROUP, Role.ORDER)
        roles: dict[str, Role] = {}
        for role, name in zip(unique_roles, names, strict=True):
            if name is not None and (first := roles.setdefault(raw_table.resolve_column_name(name), role)) is not role:
                raise OptionError(f"Column {name!r} cannot be both the {first} and the {role}. Assign it one role.")
        return roles

    def _resolve_exclusive_options(self, raw_table: RawTable, first_option: str, second_option: str) -> dict[str, bool]:
        """Map each column that either option matches to whether `first_option` applies to it.

        An exact name takes precedence over a pattern. Between two patterns, `first_option` does.
        """
        first, second = (match_column_patterns(raw_table, getattr(self, key)) for key in (first_option, second_option))
        if conflicts := [name for name in first if first[name] and second.get(name)]:
            raise OptionError(
                f"Column {conflicts[0]!r} is in both `{first_option}=` and `{second_option}=`. Choose one."
            )
        return {name: name in first and not second.get(name) for name in second | first}


def match_column_patterns(raw_table: RawTable, patterns: Iterable[str]) -> dict[str, bool]:
    """Map each column of `raw_table` that `patterns` match to whether it matched by name rather than by glob."""
    matches: dict[str, bool] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        names = (
            []
            if raw_table.find_column_name(pattern)
            else [name for name in raw_table.columns if fnmatchcase(name, pattern)]
        )
        matches = (
            dict.fromkeys(names, False) | matches if names else matches | {raw_table.resolve_column_name(pattern): True}
        )
    return matches
