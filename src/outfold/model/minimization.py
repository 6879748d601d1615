"""Data minimization: a model stores only the training values that scoring uses."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from outfold.data.personal_data import MIN_CATEGORY_ROWS, is_personal_column
from outfold.data.scalar_parsing import parse_boolean
from outfold.data.schema import Column, Role, Schema
from outfold.data.table import CategoricalArray, Table
from outfold.model.model import Model
from outfold.plan import ops

_NON_NUMERIC_PLACEHOLDER = "(unlisted)"  # prevents all-digit categories from being parsed as numeric codes


def remove_unused_values(model: Model, table: Table) -> Model:
    """Return `model` without unread columns' values, and without the unused personal or rare categories of `table`."""
    used = _collect_used_categories(model)

    def minimize_column(column: Column) -> Column:
        if not column.keep:
            return _remove_values(column)
        if not column.categories:
            return column
        return _remove_categories(column, table.get_categorical(column.name), used[column.name])

    return replace(model, schema=Schema(tuple(map(minimize_column, model.schema))))


def _collect_used_categories(model: Model) -> defaultdict[str, set[ops.Scalar]]:
    """Return, for each input of `model`, the categories that its plans and its drift reference distinguish."""
    used = defaultdict[str, set[ops.Scalar]](set)
    for name, histogram in model.reference_histograms.columns.items():
        used[name].update(histogram.categories)
    for op in (*model.additive_model.plan.ops, *(model.intervals.scale_model.plan.ops if model.intervals else ())):
        if isinstance(op, ops.Lookup) and isinstance(op.keys, tuple):
            used[op.source].update(op.keys)
        elif isinstance(op, ops.Flag | ops.Fill):
            used[op.source].add(op.value)
        elif isinstance(op, ops.Hash) and op.source in model.reference_histograms.columns:
            used[op.source].update(model.schema[op.source].aliases.values())  # aliases must have the same hash
    return used


def _remove_categories(column: Column, values: CategoricalArray, used: set[ops.Scalar]) -> Column:
    """Return `column` with only its `used` categories, and those that are frequent in `values` and not personal."""
    code_counts = np.bincount(values.codes.astype(np.intp) + 1, minlength=len(values.categories) + 1)
    counts = dict(zip(values.categories, code_counts[1:], strict=True))
    min_rows = np.inf if is_personal_column(column.name, values) else MIN_CATEGORY_ROWS
    kept = {category for category in column.categories if category in used or counts.get(category, 0) >= min_rows}
    if kept:
        # Scoring would read these as another category or as missing, which training did not.
        vocabulary = replace(column, categories=tuple(sorted(kept)), aliases={}).vocabulary
        kept.update(
            category
            for category in column.categories
            if vocabulary.match_category(category) != category or parse_boolean(category) is not None
        )
    removed = set(column.categories) - kept
    if not removed:
        return column
    aliases = {alias: category for alias, category in column.aliases.items() if category in kept}
    if kept and all(category.lstrip("-").isdigit() for category in kept) and not all(map(str.isdigit, removed)):
        kept.add(_NON_NUMERIC_PLACEHOLDER)
    fraction = float(sum(counts.get(category, 1) for category in removed) / len(values))
    column = replace(column, category_order=tuple(category for category in column.category_order if category in kept))
    return replace(column, categories=tuple(sorted(kept)), aliases=aliases, unlisted_fraction=fraction)


def _remove_values(column: Column) -> Column:
    if column.role in (Role.INPUT, Role.ID):
        return Column(column.name, column.role, column.level, column.kind, keep=False, is_complete=column.is_complete)
    return replace(column, categories=(), aliases={})  # `evaluate` still parses groups, weights and exposures
