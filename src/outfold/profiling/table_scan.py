"""The sample that a profile describes, and exact counts over a table that is larger than it."""

from collections.abc import Sequence
from math import inf
from os import PathLike

import polars as pl

from outfold.data.coercion import coerce_table
from outfold.data.coercion_report import CoercionReport
from outfold.data.schema import Column
from outfold.io.data_source import DataSource, Partition, TableSample
from outfold.io.readers import ReadOptions, TableSource
from outfold.parallel.executor import Executor
from outfold.parallel.resources import get_memory_limit
from outfold.profiling.streaming_counts import DistinctCountSketch, TableCounts

MAX_IN_MEMORY_VALUES = 100_000_000
_MAX_SAMPLE_VALUES = 15_000_000
_BYTES_PER_VALUE = 40  # twice the measured peak, since a test table may be as large


def draw_profile_sample(data: TableSource, read_options: ReadOptions, executor: Executor) -> TableSample:
    """Return all of `data` if it is in memory or within the limit, otherwise a sample."""
    is_streamable = isinstance(data, str | PathLike | pl.LazyFrame)
    max_values = min(MAX_IN_MEMORY_VALUES, get_memory_limit() / _BYTES_PER_VALUE) if is_streamable else inf
    sample_values = min(max_values / 3, _MAX_SAMPLE_VALUES)
    return DataSource(data, read_options).draw_sample(max_values, sample_values, executor=executor)


def count_all_rows(
    sample: TableSample, columns: Sequence[Column], executor: Executor
) -> tuple[TableCounts, CoercionReport]:
    """Return the counts and the coercion report of `columns`, over the whole table that `sample` was drawn from."""
    partitions = [partition for partition, _ in sample.partitions]
    if len(partitions) == 1:  # the executor would give it one thread
        results = [_count_partition(columns, partitions[0])]
    else:
        results = list(executor.map(_count_partition, columns, partitions))
    sketches, reports = zip(*results, strict=True)
    return sum(sketches, DistinctCountSketch()).estimate_counts(), sum(reports, CoercionReport())


def _count_partition(columns: Sequence[Column], partition: Partition) -> tuple[DistinctCountSketch, CoercionReport]:
    sketch, report = DistinctCountSketch(), CoercionReport()
    for batch in partition.read_batches():
        table, batch_report = coerce_table(batch, columns)
        sketch, report = sketch + DistinctCountSketch.from_table(table), report + batch_report
    return sketch, report
