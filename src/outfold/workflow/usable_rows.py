"""The rows of a typed table that can be fitted or scored, as a `Dataset`."""

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.distinct_values import factorize
from outfold.data.schema import SCORING_ROLES, Role, Schema
from outfold.data.table import Array, CategoricalArray, Table
from outfold.data.target import Target
from outfold.exceptions import DataError, format_count
from outfold.findings import Finding


def drop_unusable_rows(table: Table, y: Array, schema: Schema) -> tuple[Table, Array, Array, list[Finding]]:
    """Return the usable rows of `table` and `y`, their indices, and findings about the others."""
    row_indices, findings = find_usable_rows(y, schema, table)
    if not len(row_indices):
        raise DataError(f"No row can be used. {findings[-1].message}")
    if len(row_indices) < table.row_count:
        table, y = table.take(row_indices), y[row_indices]
    return table, y, row_indices, findings


def find_usable_rows(y: Array, schema: Schema, table: Table) -> tuple[Array, list[Finding]]:
    """Return the indices of the rows that have a target and any exposure, offset, weight and time, with findings."""
    exclusions = {schema.get_names_by_role(Role.TARGET)[0]: ("is missing or infinite", np.isnan(y))}
    for column in schema:
        if column.role not in (*SCORING_ROLES, Role.ORDER, Role.WEIGHT) or column.name not in table.columns:
            continue
        name, values = column.name, table[column.name]
        if isinstance(values, CategoricalArray):
            raise DataError(f"The {column.role} column must hold numbers, and {name!r} holds text.")
        if column.role is Role.WEIGHT and (values < 0).any():
            raise DataError(f"The weights in {name!r} must not be negative.")
        is_exposure = column.role is Role.EXPOSURE
        exclusions[name] = (
            ("is missing or not above 0", ~(values > 0)) if is_exposure else ("is missing", np.isnan(values))
        )
    findings = [
        Finding("rows_set_aside", (name,), f"{name!r} {reason} in {format_count(mask.sum(), 'row')}.", "Excluded.")
        for name, (reason, mask) in exclusions.items()
        if mask.any()
    ]
    return np.flatnonzero(~np.any([mask for _, mask in exclusions.values()], axis=0)), findings


def build_dataset(schema: Schema, table: Table, target: Target, y: Array, seed: int = 0) -> Dataset:
    """Return the inputs of `table` with `y` and the columns that `schema` gives a role."""
    weight, exposure, order, offset = (
        None if (name := schema.get_name_by_role(role)) is None or name not in table.columns else table.numbers(name)
        for role in (Role.WEIGHT, Role.EXPOSURE, Role.ORDER, Role.OFFSET)
    )
    groups, group_name = None, schema.get_name_by_role(Role.GROUP)
    if group_name is not None and group_name in table.columns:
        codes, keys = factorize(table[group_name])
        groups = np.where(codes < 0, len(keys) + np.arange(table.row_count), codes)  # a missing key is its own group
    inputs, labels = table.select(schema.input_names), tuple(map(str, target.labels))
    return Dataset(inputs, y, len(labels), weight, exposure, groups, order, seed, labels, offset)
