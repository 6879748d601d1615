"""The join of scored rows with outcomes from another table: a partitioned hash join on disk."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.schema import Role
from outfold.data.table import Array
from outfold.data.target import Target
from outfold.data.target_inference import parse_target_values
from outfold.evaluation.monitoring.spill import PartitionedSpill, build_records
from outfold.exceptions import DataError, OptionError, format_count, format_names
from outfold.findings import Finding
from outfold.model.model import Model

MISSING_KEY = 0
_PARTITION_COUNT = 128
# The kind of finding, the noun that is counted, the message and the action, by counter.
_FINDING_TEMPLATES = {
    "repeated_rows": (
        "duplicate_ids",
        "id",
        "There is more than one row for {count} in {data}.",
        "Each of these rows gets the id's outcome. To distinguish them, join on a key of several columns.",
    ),
    "repeated_outcomes": (
        "duplicate_ids",
        "id",
        "There are repeated, equal outcomes for {count} in {outcomes}.",
        "Counted once.",
    ),
    "conflicts": (
        "duplicate_ids",
        "id",
        "There are conflicting outcomes for {count} in {outcomes}.",
        "These are not used.",
    ),
    "unmatched": (
        "unmatched_ids",
        "id",
        "No dated row matches {count} in {outcomes}.",
        "These outcomes are not used. Ids are compared as text, so check for lost leading zeros.",
    ),
    "rows_without_id": ("unmatched_ids", "row", "The id is missing in {count} of {data}.", "These get no outcome."),
    "outcomes_without_id": (
        "unmatched_ids",
        "row",
        "The id is missing in {count} of {outcomes}.",
        "These are not used.",
    ),
}


def hash_key_columns(raw_table: RawTable, names: Sequence[str]) -> Array:
    """Return a 64-bit hash of each row's text in the columns `names`, or `MISSING_KEY` if any is missing.

    The text omits padding and a trailing `.0`, so that a key is the same in a text, an integer and a float column.
    """
    columns = (raw_table.columns[raw_table.resolve_column_name(name)] for name in names)
    texts = pl.DataFrame([cast_to_string(series).alias(str(index)) for index, series in enumerate(columns)])
    texts = texts.select(pl.all().str.strip_chars().str.strip_suffix(".0").fill_null(""))
    is_missing = texts.select(pl.any_horizontal(pl.all() == "")).to_series().to_numpy()
    return np.where(is_missing, np.uint64(MISSING_KEY), texts.hash_rows().to_numpy())


def resolve_id_columns(
    model: Model, data: RawTable, outcomes: RawTable, requested: Sequence[str], date_name: str
) -> list[str]:
    """Return the columns to join on: `requested`, the model's ids, or the only other column that both tables have."""
    for table, names in ((outcomes, [model.target.name, *requested]), (data, requested)):
        if absent := [name for name in names if not table.find_column_name(name)]:
            raise DataError(f"{table.name} lacks the column {absent[0]!r}. It has {format_names(table.columns, 10)}.")
    ids = [name for name in model.schema.get_names_by_role(Role.ID) if data.find_column_name(name)]
    if join_names := list(requested) or [name for name in ids if outcomes.find_column_name(name)]:
        return join_names
    non_ids = (date_name, *model.required_column_names, *model.schema.get_names_by_role(Role.TARGET, Role.WEIGHT))
    excluded = {outcomes.find_column_name(name) for name in non_ids}
    shared = [name for name in outcomes.columns if name not in excluded and data.find_column_name(name)]
    if len(shared) != 1:
        raise OptionError(f"Name the id column that both {data.name} and {outcomes.name} have with `id=`.")
    return shared


class OutcomeJoin:
    """Joins records with outcomes by the columns `id_names`. Only one partition of the ids is in memory at a time."""

    def __init__(self, directory: Path, id_names: Sequence[str]) -> None:
        self.id_names = tuple(id_names)
        self._rows, self._outcomes = PartitionedSpill(directory / "rows"), PartitionedSpill(directory / "outcomes")
        self._counts = Counter[str]()

    def add_outcomes(self, raw_table: RawTable, target: Target) -> None:
        """Store the ids and the values of `target` in `raw_table`."""
        columns = {"id": hash_key_columns(raw_table, self.id_names), "y": parse_target_values(raw_table, target)}
        self._counts["outcomes_without_id"] += _append_by_id(self._outcomes, build_records(columns))

    def add_rows(self, records: Array) -> None:
        """Store `records`, which have the fields `id` and `y`."""
        self._counts["rows_without_id"] += _append_by_id(self._rows, records)

    def iter_joined_rows(self) -> Iterator[Array]:
        """Yield the stored records in batches, with `y` set to their outcome, or to NaN if they have none."""
        for key in range(_PARTITION_COUNT):
            rows, outcomes = self._rows.read_partition(key), self._outcomes.read_partition(key)
            ids, indices = np.unique(np.concatenate([rows["id"], outcomes["id"]]), return_inverse=True)
            row_indices, outcome_indices = np.split(indices, [len(rows)])
            low, high = np.full((2, len(ids)), np.nan)
            np.fmin.at(low, outcome_indices, outcomes["y"])
            np.fmax.at(high, outcome_indices, outcomes["y"])
            row_counts, is_conflict = np.bincount(row_indices, minlength=len(ids)), low < high
            self._counts.update(
                repeated_rows=int((row_counts > 1).sum()),
                repeated_outcomes=int((~is_conflict & (np.bincount(outcome_indices, minlength=len(ids)) > 1)).sum()),
                conflicts=int(is_conflict.sum()),
                unmatched=int((row_counts == 0).sum()),
            )
            rows["y"] = np.where(is_conflict, np.nan, low)[row_indices]
            yield rows

    def list_findings(self, data_name: str, outcomes_name: str) -> list[Finding]:
        """Return the findings about duplicate, unmatched and missing ids, once all rows have been joined."""
        names = {"data": data_name, "outcomes": outcomes_name}
        return [
            Finding(kind, self.id_names, message.format(count=format_count(self._counts[key], noun), **names), action)
            for key, (kind, noun, message, action) in _FINDING_TEMPLATES.items()
            if self._counts[key]
        ]


def _append_by_id(spill: PartitionedSpill, records: Array) -> int:
    """Append the `records` that have an id to `spill`, and return the number of the others."""
    present = records.compress(records["id"] != MISSING_KEY)
    spill.append_records(present, (present["id"] % _PARTITION_COUNT).astype(np.uint8))
    return len(records) - len(present)
