"""Dependence between rows, by entity or by time, which makes random folds optimistically biased."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from outfold.audit.entities import Entity, find_entity
from outfold.audit.time_order import TimeOrder, find_time_order, is_contiguous
from outfold.data.dataset import Dataset
from outfold.data.schema import Role, Schema
from outfold.data.table import Table
from outfold.exceptions import format_names
from outfold.findings import Finding
from outfold.model_selection.splitters import are_groups_persistent
from outfold.stats.association import ScreeningSample


@dataclass(frozen=True, eq=False)
class Dependence:
    """The recurring entity and the time order of a table, where they were detected."""

    entity: Entity | None = None
    time: TimeOrder | None = None

    def list_findings(self, action: str) -> Iterator[Finding]:
        """Yield a finding for each kind of dependence. `{folds}` in `action` is replaced by the suitable folds."""
        if entity := self.entity:
            message = (
                f"Rows with the same {format_names(entity.columns)} have similar targets and appear to be one entity, "
                "so random folds measure the score on known entities only."
            )
            yield Finding("repeated_entity", entity.columns, message, action.format(folds="grouped"))
        if self.time:
            name = self.time.column
            subject = f"The rows are a time series in {name!r}" if name else "The rows appear to be in time order"
            message = f"{subject}, so random folds overestimate the performance on later rows."
            yield Finding("time_order", (name,) if name else (), message, action.format(folds="out-of-time"))


def find_dependence(
    schema: Schema,
    screen: ScreeningSample,
    leak_names: Collection[str],
    dataset: Dataset,
    test: Table | None,
    *,
    has_drift: bool,
) -> Dependence:
    """Return the dependence that no role in `schema` declares, and that `test` does not show to be harmless.

    `screen` has the candidate columns, including dropped ones, and `dataset` has the inputs. `has_drift` is whether
    the inputs of `test` are distributed differently from those of `dataset`.
    """
    group_name, order_name = schema.get_name_by_role(Role.GROUP), schema.get_name_by_role(Role.ORDER)
    screen = screen.select([name for name in screen.groups if name not in leak_names or schema[name].role is Role.ID])
    entity = None if group_name else find_entity(screen, dataset, test)
    if order_name:
        time, order = None, screen.table.numbers(order_name) if entity else None
    else:
        # Rows that are sorted by an entity, or by an id that leaks the class, only resemble a time series.
        is_sorted_by_id = any(schema[name].role is Role.ID for name in leak_names) and dataset.class_count > 0
        is_sorted_by_group = group_name in screen.groups and is_contiguous(screen.groups[group_name])
        use_row_order = not (entity or is_sorted_by_id or is_sorted_by_group) and (test is None or has_drift)
        # The group is not an input, but the optimism measurement needs it to identify each row's series.
        series_names = [group_name] if group_name and group_name not in leak_names else []
        features = screen.table.select(dict.fromkeys([*series_names, *dataset.table.get_names()]))
        time = find_time_order(screen, dataset.with_table(features), test, use_row_order=use_row_order)
        order = time.values if time else None
    # Series that span the whole period, such as stores, are forecast for the same entities.
    if entity and order is not None and not (entity.is_person or entity.has_constant_target):
        entity = None if are_groups_persistent(order, entity.compute_groups(screen.table)) else entity
    return Dependence(entity, time)
