"""A training table after type inference, the audit and the choice of split."""

from dataclasses import dataclass, replace

from outfold.audit.checks import AuditResult
from outfold.data.dataset import Dataset
from outfold.data.raw_table import RawTable
from outfold.data.schema import Schema
from outfold.data.table import Array, Table
from outfold.data.target import Target
from outfold.findings import Finding
from outfold.stats.sampling import compute_report_sample_size, sample_table


@dataclass(frozen=True, eq=False)
class AuditedDataset:
    """The input of training and feature selection."""

    raw_table: RawTable
    schema: Schema  # the columns that the audit excluded are no longer inputs
    target: Target
    metric: str
    usable_row_indices: Array  # the rows of `raw_table` that can be used for training
    table: Table  # all typed columns of the usable rows
    dataset: Dataset  # their inputs, target, weights, groups and order
    test_table: Table | None  # all of its rows, until `sample_test_table`
    test_row_count: int | None
    audit: AuditResult
    findings: list[Finding]
    split_description: str
    dropped_columns: set[str]  # by `drop` or a recipe

    def sample_test_table(self) -> AuditedDataset:
        """Return a copy with only the test rows that a report needs, so that training has the memory of the others."""
        if self.test_table is None:
            return self
        return replace(self, test_table=sample_table(self.test_table, compute_report_sample_size(self.table)))

    @property
    def split_kind(self) -> str:
        """`random`, `group`, `time`, `group_time` or `custom`. Groups of duplicate rows do not count as `group`."""
        if self.dataset.fold_roles is not None:
            return "custom"
        has_groups = self.dataset.groups is not None and self.dataset.groups is not self.audit.duplicate_group_codes
        return "_".join(["group"] * has_groups + ["time"] * (self.dataset.order is not None)) or "random"
