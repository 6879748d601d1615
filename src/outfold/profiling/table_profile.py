"""The profile of a table: all descriptive statistics that a report shows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outfold.audit.duplicates import group_equal_rows
from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.schema import Column, Role, Schema
from outfold.data.table import Array, CategoricalArray, Kind, Table
from outfold.data.target import Target
from outfold.parallel.threads import map_columns
from outfold.profiling.column_profile import (
    ColumnProfile,
    ProfileTarget,
    QuartileRates,
    build_base_profile,
    profile_column,
)
from outfold.profiling.correlations import CorrelationSummary, compute_correlations
from outfold.profiling.streaming_counts import TableCounts
from outfold.stats.drift import compute_drift_histograms, compute_psi_by_column
from outfold.stats.sampling import compute_report_sample_size, sample_rows, sample_table
from outfold.stats.value_counts import ValueCounts

_PREVIEW_ROW_COUNT = 6
_MIN_ANONYMOUS_ROWS = 5  # the rate of a smaller category can reveal one person's outcome
_MAX_DETAILED_INPUTS = 300


@dataclass(frozen=True)
class QuartileSummary:
    """The target's rate in one quartile, over all numeric inputs."""

    peak_column_count: int  # the columns whose rate is highest in this quartile
    highest: tuple[str, float] | None  # a column and its rate
    lowest: tuple[str, float] | None

    def to_dict(self) -> dict[str, object]:
        """Return the JSON form."""
        return {"peaks": self.peak_column_count, "highest": self.highest, "lowest": self.lowest}


@dataclass(frozen=True)
class TableProfile:
    """The statistics of a table and of each of its columns."""

    row_count: int
    sample_row_count: int  # the basis of everything except the row, missing and distinct counts
    duplicate_row_count: int  # the sampled rows that equal another, ignoring ids
    test_row_count: int | None
    preview_rows: list[list[str | None]]  # without the redacted columns
    redacted: list[str]  # the columns for which only counts are reported
    weighted: bool  # whether rates and strengths use a weight column
    has_exposure: bool  # whether they are per unit of exposure, and weighted by it
    columns: list[ColumnProfile]
    target: ColumnProfile | None
    class_labels: list[str]  # with the rarest classes merged
    base_rate: float | None  # the positive rate, mean target or rate per exposure
    correlations: CorrelationSummary

    @property
    def missing_fraction(self) -> float:
        """The fraction of all values that are missing."""
        return sum(column.missing for column in self.columns) / (self.row_count * len(self.columns))

    @property
    def role_counts(self) -> Counter[str]:
        """The number of columns with each role."""
        return Counter(column.role for column in self.columns)

    @property
    def measurement_level_counts(self) -> Counter[str]:
        """The number of inputs at each level of measurement."""
        return Counter(column.level for column in self.columns if column.role is Role.INPUT)

    @property
    def strongest(self) -> list[ColumnProfile]:
        """The model's inputs, in decreasing order of association with the target."""
        columns = [column for column in self.columns if column.keep and column.strength]
        return sorted(columns, key=lambda column: -(column.strength or 0))

    @cached_property
    def quartile_summaries(self) -> list[QuartileSummary]:
        """A summary of each quartile; empty if no input has quartile rates."""
        tables = {column.name: column.quartiles for column in self.columns if column.quartiles and column.keep}
        return [_summarize_quartile(tables, index) for index in range(4)] if tables else []


def profile_table(
    schema: Schema,
    table: Table,
    target: Target | None,
    y: Array | None,
    test: Table | None,
    raw_table: RawTable,
    totals: TableCounts | None = None,
    *,
    dropped: Collection[str] | None = None,
    anonymous: bool = False,
) -> TableProfile:
    """Profile `table`, with the first rows of `raw_table` as a preview. If it is a sample, `totals` covers all rows.

    No value of a column in `dropped` is reported. By default, those are the columns that `schema` does not keep,
    except the target, weight and exposure. `anonymous` also omits the preview and the names of rare categories.
    """
    dropped = _find_unused_columns(schema) if dropped is None else dropped
    labels = [str(label) for label in target.labels] if target else []
    weight = None if y is None else _get_weights(schema, table, Role.WEIGHT)
    exposure = None if y is None or labels else _get_weights(schema, table, Role.EXPOSURE)
    encoded_target = None if y is None else _encode_target(y, labels, weight, exposure)
    values, kinds = dict(table.columns), dict(table.kinds)
    if target and y is not None:
        values[target.name] = CategoricalArray(y.astype(np.int32), labels) if labels else y
        kinds[target.name] = Kind.CATEGORY if labels else Kind.NUMBER
    psi_by_column = {} if test is None else compute_psi_by_column(*compute_drift_histograms(table, test))

    def build_profile(column: Column) -> ColumnProfile:
        if (name := column.name) in dropped:
            profile = build_base_profile(column, ValueCounts.from_values(values[name]))
        else:
            test_values = None if test is None else test.columns.get(name)
            min_rows = _MIN_ANONYMOUS_ROWS if anonymous and column.role is not Role.TARGET else 1
            profile = profile_column(column, values[name], encoded_target, test_values, min_rows)
            profile = replace(profile, drift=psi_by_column.get(name))
        return replace(profile, **vars(totals.columns[name])) if totals else profile

    profiles = map_columns(build_profile, schema, table.row_count)
    preview_names = [] if anonymous else [column.name for column in schema if column.name not in dropped]
    preview = [cast_to_string(raw_table.columns[name].head(_PREVIEW_ROW_COUNT)).to_list() for name in preview_names]
    equal_rows = group_equal_rows(table.select(column.name for column in schema if column.role is not Role.ID))
    return TableProfile(
        row_count=totals.row_count if totals else table.row_count,
        sample_row_count=table.row_count,
        duplicate_row_count=0 if equal_rows is None else table.row_count - len(equal_rows),
        test_row_count=None if test is None else test.row_count,
        preview_rows=[list(row) for row in zip(*preview, strict=True)],
        redacted=[column.name for column in schema if column.name in dropped],
        weighted=weight is not None,
        has_exposure=exposure is not None,
        columns=profiles,
        target=next((profile for profile in profiles if profile.role is Role.TARGET), None),
        class_labels=encoded_target.class_labels if encoded_target else [],
        base_rate=encoded_target.base_rate if encoded_target else None,
        correlations=_profile_correlations(Table(values, kinds, table.row_count), profiles, encoded_target),
    )


def profile_table_sample(
    schema: Schema,
    table: Table,
    target: Target,
    y: Array,
    test: Table | None,
    raw_table: RawTable,
    ranking: Sequence[str] = (),
) -> TableProfile:
    """Return an anonymous `profile_table`, of a sample if `table` is large, so that it adds little time to a fit.

    Only counts are reported for unused and personal columns, and for those far down the `ranking` of the inputs.
    """
    from outfold.feature_generation.privacy import check_personal_columns  # `profile` does not load the steps

    dropped = _find_unused_columns(schema) | set(ranking[_MAX_DETAILED_INPUTS:])
    inputs = table.select(name for name in schema.input_names if name not in dropped)
    dropped.update(*(finding.columns for finding in check_personal_columns(inputs)))
    sample_size = compute_report_sample_size(table)
    if table.row_count <= sample_size:
        return profile_table(schema, table, target, y, test, raw_table, dropped=dropped, anonymous=True)
    return profile_table(
        schema,
        sample_table(table, sample_size),
        target,
        sample_rows(y, sample_size),  # the same rows, because the seed is fixed
        test,
        raw_table,
        TableCounts.from_table(table),
        dropped=dropped,
        anonymous=True,
    )


def _find_unused_columns(schema: Schema) -> set[str]:
    shown_roles = (Role.TARGET, Role.WEIGHT, Role.EXPOSURE)
    return {column.name for column in schema if not column.keep and column.role not in shown_roles}


def _summarize_quartile(tables: Mapping[str, QuartileRates], index: int) -> QuartileSummary:
    rates = [(name, rate) for name, table in tables.items() if (rate := table.rates[index]) is not None]
    rates.sort(key=lambda item: item[1])
    peak_count = sum(table.order.startswith(str(index + 1)) for table in tables.values())
    return QuartileSummary(peak_count, rates[-1] if rates else None, rates[0] if rates else None)


def _get_weights(schema: Schema, table: Table, role: Role) -> Array | None:
    """Return the column with `role`, or None if there is none or all its values are 0."""
    name = schema.get_name_by_role(role)
    return table.numbers(name) if name is not None and table.get_array(name).any() else None


def _encode_target(y: Array, labels: list[str], weight: Array | None, exposure: Array | None) -> ProfileTarget:
    factors = [factor / factor.max() for factor in (weight, exposure) if factor is not None]  # squares stay finite
    return ProfileTarget.from_values(
        y if exposure is None else y / exposure, labels, np.prod(factors, axis=0) if factors else None
    )


def _profile_correlations(
    table: Table, profiles: Sequence[ColumnProfile], target: ProfileTarget | None
) -> CorrelationSummary:
    profiles = [profile for profile in profiles if profile.distribution and len(profile.distribution.labels) > 1]
    profiles.sort(key=lambda profile: (profile.role is not Role.TARGET, not profile.keep, -(profile.strength or 0)))
    statistics = {profile.name: profile.statistics for profile in profiles if profile.statistics}
    values, kinds = {profile.name: table[profile.name] for profile in profiles}, dict(table.kinds)
    if profiles and profiles[0].role is Role.TARGET and target and len(target.class_labels) == 2:
        name = profiles[0].name  # a binary target is correlated as 0 and 1, so that r has a sign
        values[name], kinds[name] = target.y.astype(np.float32), Kind.NUMBER
        statistics[name] = ValueCounts.from_values(values[name]).compute_statistics()
    return compute_correlations(Table(values, kinds, table.row_count), statistics, target)
