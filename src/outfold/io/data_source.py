"""Tables of any size: read whole if they fit a value limit, otherwise sampled and streamed in batches."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from outfold.data.limits import MAX_CLASSES
from outfold.data.raw_table import RawTable
from outfold.data.table import Array
from outfold.io import readers
from outfold.io.file_formats import detect_format, translate_read_errors
from outfold.io.readers import ReadOptions, TableSource
from outfold.io.statistical_files import STATISTICAL_FORMATS
from outfold.parallel.executor import Executor

MAX_IN_MEMORY_VALUES = 45_000_000
MAX_BATCH_VALUES = 4_000_000
_MIN_BATCH_ROWS = 100
_HEAD_ROWS = 100


@dataclass(frozen=True, eq=False)
class Partition:
    """One file of a directory, or any other source as a whole. It can be pickled and read by a worker."""

    index: int
    source: TableSource
    read_options: ReadOptions
    batch_size: int

    def read_batches(self, excluded_mask: Array | None = None) -> Iterator[RawTable]:
        """Yield the rows in batches, except those marked in `excluded_mask`."""
        if excluded_mask is not None and excluded_mask.all():
            return
        stop = 0
        for batch in readers.read_batches(self.source, self.read_options, self.batch_size):
            start, stop = stop, stop + batch.row_count
            if excluded_mask is None:
                yield batch
            elif not excluded_mask[start:stop].all():
                yield batch.take(~excluded_mask[start:stop])


@dataclass(frozen=True, eq=False)
class TableSample:
    """Rows of a `DataSource` in their original order: all of them, or a random sample."""

    raw_table: RawTable
    head: RawTable  # the first rows of the source, sampled or not
    partitions: list[tuple[Partition, Array]]  # each with a mask of its rows that are in `raw_table`

    @property
    def row_mask(self) -> Array:
        """For each row of the source, whether it is in `raw_table`."""
        return np.concatenate([mask for _, mask in self.partitions])

    @property
    def total_row_count(self) -> int:
        """The exact number of rows of the source."""
        return sum(len(mask) for _, mask in self.partitions)

    @property
    def is_complete(self) -> bool:
        """Whether `raw_table` is the whole table."""
        return self.raw_table.row_count == self.total_row_count


@dataclass(frozen=True, eq=False)
class DataSource:
    """A table source with its read options."""

    source: TableSource
    read_options: ReadOptions = readers.DEFAULT_READ_OPTIONS

    @cached_property
    def estimated_shape(self) -> tuple[int, int]:
        """The row and column counts, or (0, 0) for a pipe, a workbook or a SAS, Stata or SPSS file, read whole."""
        if self._path is None or self._format not in (None, "workbook", *STATISTICAL_FORMATS):
            return readers.estimate_shape(self.source, self.read_options)
        return 0, 0

    @cached_property
    def partitions(self) -> list[Partition]:
        """The parts that can be read independently, in row order."""
        batch_size = max(MAX_BATCH_VALUES // max(self.estimated_shape[1], 1), _MIN_BATCH_ROWS)
        return [
            Partition(index, source, self.read_options, min(batch_size, readers.BATCH_ROWS))
            for index, source in enumerate(readers.list_partitions(self.source))
        ]

    def read_batches(self) -> Iterator[RawTable]:
        """Yield all rows in batches."""
        for partition in self.partitions:
            yield from partition.read_batches()

    def exceeds_limit(self, max_values: float, min_column_count: int = 1) -> bool:
        """Return whether the table has over `max_values` values, with at least `min_column_count` counted per row."""
        if self._format == "text" and self._path and self._path.stat().st_size * min_column_count <= max_values:
            return False  # every value takes at least one byte, so nothing needs to be parsed
        row_count, column_count = self.estimated_shape
        return row_count > 1 and row_count * max(column_count, min_column_count) > max_values

    def draw_sample(
        self,
        max_values: float,
        sample_values: float | None = None,
        *,
        min_column_count: int = 1,
        seed: int = 0,
        class_column: str | None = None,
        executor: Executor | None = None,
    ) -> TableSample:
        """Return the whole table if it is within `max_values`, otherwise a sample of about `sample_values` values.

        `sample_values` defaults to `max_values`, and a row counts as at least `min_column_count` values. The sample
        has the first row of every class of `class_column`, up to `MAX_CLASSES`. Without a `class_column`, `executor`
        reads the partitions in parallel, which does not change the sample.
        """
        if not self.exceeds_limit(max_values, min_column_count):
            raw_table = readers.read_table(self.source, self.read_options)
            partition = Partition(0, raw_table, self.read_options, readers.BATCH_ROWS)
            return TableSample(raw_table, raw_table, [(partition, np.ones(raw_table.row_count, bool))])
        row_count, column_count = self.estimated_shape
        fraction = (sample_values or max_values) / (row_count * max(column_count, min_column_count))
        sampler = _RowSampler(fraction, seed, class_column)
        if executor is None or class_column is not None:
            results = [_sample_partition(sampler, partition) for partition in self.partitions]
        else:
            results = list(executor.map(_sample_partition, sampler, self.partitions))
        raw_tables, heads, masks = zip(*results, strict=True)
        raw_table = readers.apply_directory_name(self.source, RawTable.concat(raw_tables))
        head = replace(RawTable.concat(heads).head(_HEAD_ROWS), name=raw_table.name)
        return TableSample(raw_table, head, list(zip(self.partitions, masks, strict=True)))

    @property
    def _path(self) -> Path | None:
        return Path(self.source).expanduser() if isinstance(self.source, str | os.PathLike) else None

    @cached_property
    def _format(self) -> str | None:
        """The format of a regular file, "directory", or None for a frame, a pipe or an absent file."""
        if self._path is None or not self._path.is_file():
            return "directory" if self._path and self._path.is_dir() else None
        with translate_read_errors(self._path):
            return detect_format(self._path)


@dataclass(frozen=True)
class _RowSampler:
    fraction: float
    seed: int
    class_column: str | None
    seen_classes: set[object] = field(default_factory=set)

    def select_rows(self, batch: RawTable, rng: np.random.Generator) -> Array:
        """Return a random mask of the rows of `batch` that includes the first row of each unseen class."""
        mask = rng.random(batch.row_count) < self.fraction
        if self.class_column is not None and len(self.seen_classes) <= MAX_CLASSES:
            labels = batch.columns[batch.resolve_column_name(self.class_column)]
            for row_index in labels.arg_unique().head(MAX_CLASSES + 1):
                mask[row_index] |= labels[row_index] not in self.seen_classes
                self.seen_classes.add(labels[row_index])
        return mask


def _sample_partition(sampler: _RowSampler, partition: Partition) -> tuple[RawTable, RawTable, Array]:
    """Return the sampled rows of `partition`, its first rows, and the mask of the sampled rows."""
    rng = np.random.default_rng([sampler.seed, partition.index])
    head, samples, masks = None, [], []
    for batch in partition.read_batches():
        head = head or batch.take(np.arange(min(batch.row_count, _HEAD_ROWS)))  # a slice would retain the batch
        masks.append(sampler.select_rows(batch, rng))
        samples.append(batch.take(masks[-1]))
    assert head is not None
    return RawTable.concat(samples), head, np.concatenate(masks)
