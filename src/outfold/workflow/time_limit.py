"""The parts of a fit that no deadline can interrupt, estimated from the table's size before any of them runs.

The estimates depend on no clock, so a limit that an error recommends is accepted by the next run.
`benchmarks/time_limits.py` compares them with measured times.
"""

from dataclasses import dataclass
from math import ceil, inf
from typing import NamedTuple, Self

import polars as pl

from outfold.data.raw_table import RawTable
from outfold.exceptions import OptionError
from outfold.io.data_source import MAX_IN_MEMORY_VALUES, DataSource
from outfold.parallel.threads import get_thread_count
from outfold.workflow.loading import resolve_target
from outfold.workflow.options import FitOptions

_TOLERANCE_SECONDS, _TOLERANCE_FRACTION = 2, 0.1  # by which a fit may exceed `time`, whichever is larger
_MAX_UNSCREENED_COLUMNS, _MIN_SCREENED_COLUMNS = 2000, 500
_MIN_DEADLINE_COLUMNS = 100
_FOLD_SECONDS_PER_COLUMN = 3e-3  # for features, binning and enough rounds to learn from them


class _Costs(NamedTuple):
    """A quantity for each dimension of a table: its size, or the seconds on one core per unit of that size."""

    constant: float
    rows: float
    columns: float
    values: float
    text_bytes: float
    class_rows: float  # rows times classes

    def compute_seconds(self, size: _Costs) -> float:
        return sum(rate * count for rate, count in zip(self, size, strict=True))


_AUDIT_COSTS = _Costs(constant=1.0, rows=0, columns=2.1e-3, values=1.2e-7, text_bytes=3e-8, class_rows=0)
_FOLD_COSTS = _Costs(constant=0.03, rows=0, columns=4e-5, values=5e-9, text_bytes=2e-8, class_rows=1e-7)
_REPORT_COSTS = _Costs(constant=0.2, rows=2.5e-6, columns=2e-4, values=3e-8, text_bytes=1e-8, class_rows=1.1e-6)


@dataclass(frozen=True)
class TimeEstimate:
    """The seconds of a fit in which every learner stops at once."""

    audit_seconds: float = 0  # with start-up and reading
    training_seconds: float = 0
    report_seconds: float = 0  # with scoring and saving

    @classmethod
    def from_table(cls, raw_table: RawTable, options: FitOptions) -> Self:
        """Estimate a fit of `raw_table`. Without a deadline, nothing needs estimating."""
        if options.time is None or options.target is None:
            return cls()
        metric = options.metric if isinstance(options.metric, str) else None
        class_count = len(resolve_target(raw_table, options, metric)[0].labels)
        string_sizes = (series.estimated_size() for series in raw_table.columns.values() if series.dtype == pl.String)
        text_bytes = sum(size for size in string_sizes if size > 100 * raw_table.row_count)
        return cls.from_size(raw_table.row_count, len(raw_table.columns), options, class_count, text_bytes)

    @classmethod
    def from_size(
        cls, row_count: int, column_count: int, options: FitOptions, class_count: int = 0, text_bytes: float = 0
    ) -> Self:
        """Estimate a fit of a table of this size. `text_bytes` counts only the columns of long texts."""
        values = row_count * column_count / get_thread_count()  # only array operations release the GIL
        size = _Costs(1, row_count, column_count, values, text_bytes, row_count * class_count)
        return cls(
            _AUDIT_COSTS.compute_seconds(size),
            _FOLD_COSTS.compute_seconds(size) * _count_fits(options),
            _REPORT_COSTS.compute_seconds(size),
        )

    @property
    def total_seconds(self) -> float:
        """The seconds of all phases."""
        return self.audit_seconds + self.training_seconds + self.report_seconds

    def check_limit(self, time_limit: float | None) -> None:
        """Raise `OptionError` with the shortest feasible limit, if a fit would overrun `time_limit`."""
        if time_limit and self.total_seconds > time_limit + max(_TOLERANCE_SECONDS, _TOLERANCE_FRACTION * time_limit):
            raise OptionError(
                f"`time=` is {time_limit:g} s, and the shortest feasible limit for this table is about "
                f"{ceil(self.total_seconds)} s: reading, the audit, the smallest model and the report take that long. "
                "Raise the limit, or use a smaller table."
            )


def check_limit_before_reading(source: DataSource, options: FitOptions) -> None:
    """Reject an infeasible `options.time` for a table so wide that reading it could already exceed the limit."""
    if options.time and source.estimated_shape[1] > _MAX_UNSCREENED_COLUMNS:
        row_count, column_count = source.estimated_shape
        row_count = min(row_count, MAX_IN_MEMORY_VALUES // column_count)
        TimeEstimate.from_size(row_count, column_count, options).check_limit(options.time)


def select_column_limit(row_count: int, column_count: int, options: FitOptions, estimate: TimeEstimate) -> int | None:
    """Return the number of input columns that each fold keeps, or None if it can use all `column_count`."""
    spare_seconds = (options.time or inf) - estimate.total_seconds
    affordable_count = max(spare_seconds / _count_fits(options) / _FOLD_SECONDS_PER_COLUMN, _MIN_DEADLINE_COLUMNS)
    if column_count <= min(_MAX_UNSCREENED_COLUMNS, 3 * affordable_count):
        return None
    return int(min(affordable_count, max(row_count, _MIN_SCREENED_COLUMNS), _MAX_UNSCREENED_COLUMNS))


def _count_fits(options: FitOptions) -> int:
    return options.fold_count + 1
