"""The rows that `fit` holds in memory, and readers of the others."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from outfold.audit.audited_dataset import AuditedDataset
from outfold.data.coercion import coerce_table
from outfold.data.dataset import Dataset
from outfold.data.schema import SCORING_ROLES, Role, Schema
from outfold.data.table import Array
from outfold.data.target import Target
from outfold.data.target_inference import parse_target_values
from outfold.io.data_source import MAX_IN_MEMORY_VALUES, DataSource, Partition, TableSample
from outfold.io.readers import TableSource
from outfold.parallel.resources import get_memory_limit
from outfold.training.out_of_core import RemainingRows, build_memory_error
from outfold.workflow.options import FitOptions
from outfold.workflow.time_limit import check_limit_before_reading
from outfold.workflow.usable_rows import build_dataset, find_usable_rows

_MIN_SAMPLE_ROWS = 2000
_MIN_COLUMN_COUNT = 25  # a narrower table takes as much memory per row
_BASE_BYTES, _BYTES_PER_VALUE = 400e6, 40  # the measured peak of a fit in memory


def draw_training_sample(data: TableSource, options: FitOptions) -> TableSample:
    """Return all of `data` if a fit of it stays within memory, otherwise a random sample that has every class."""
    source = DataSource(data, options.read_options)
    memory_values = (get_memory_limit() - _BASE_BYTES) / _BYTES_PER_VALUE
    check_limit_before_reading(source, options)
    max_values = min(MAX_IN_MEMORY_VALUES, memory_values)
    if memory_values < MAX_IN_MEMORY_VALUES and source.exceeds_limit(max_values, _MIN_COLUMN_COUNT):
        min_values = _MIN_SAMPLE_ROWS * max(source.estimated_shape[1], _MIN_COLUMN_COUNT)
        if memory_values < min_values:
            raise build_memory_error(_BASE_BYTES + _BYTES_PER_VALUE * min_values)
    return source.draw_sample(
        max_values, 0.8 * max_values, min_column_count=_MIN_COLUMN_COUNT, seed=options.seed, class_column=options.target
    )


def build_remaining_rows(sample: TableSample, audited: AuditedDataset) -> RemainingRows:
    """Return readers of the usable rows that are not in `sample`, typed like `audited`."""
    readers = [
        partial(_read_remaining_rows, *partition, audited.schema, audited.target) for partition in sample.partitions
    ]
    return RemainingRows(readers, sample.total_row_count - sample.raw_table.row_count)


def _read_remaining_rows(partition: Partition, sample_mask: Array, schema: Schema, target: Target) -> Iterator[Dataset]:
    columns = [column for column in schema if column.keep or column.role in (*SCORING_ROLES, Role.WEIGHT, Role.ORDER)]
    for batch_index, batch in enumerate(partition.read_batches(excluded_mask=sample_mask)):
        table, y = coerce_table(batch, columns)[0], parse_target_values(batch, target)
        dataset = build_dataset(schema, table, target, y).take(find_usable_rows(y, schema, table)[0])
        yield replace(dataset, seed=partition.index << 32 | batch_index)
