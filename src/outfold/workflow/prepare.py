"""`prepare`: a training table and a test table, transformed by a recipe's steps."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from outfold.audit.checks import list_key_columns
from outfold.audit.duplicates import find_duplicate_rows
from outfold.data.coercion import coerce_table, infer_and_coerce_table
from outfold.data.coercion_report import CoercionReport
from outfold.data.dataset import Dataset
from outfold.data.raw_table import RawTable
from outfold.data.schema import Role, Schema
from outfold.data.table import Array, Kind, Table
from outfold.exceptions import DataError, OptionError, OutputError, format_names
from outfold.findings import Finding
from outfold.io.atomic_write import check_output_path, write_atomically
from outfold.io.readers import BATCH_ROWS, TableSource, read_batches, read_table
from outfold.io.writers import convert_to_source_library, to_frame, write_table
from outfold.parallel.threads import limit_threads
from outfold.plan.batch import apply_plan, normalize_output_dtypes
from outfold.preprocessing.base import NameAllocator, Step
from outfold.preprocessing.pipeline import FittedPipeline, check_no_row_steps, fit_steps
from outfold.preprocessing.registry import format_step_summary
from outfold.preprocessing.statistics import MAX_EXACT_INTEGER
from outfold.stats.association import ScreeningSample, is_integer_valued
from outfold.workflow.keywords import FilePath, PrepareKeywords, document_options
from outfold.workflow.loading import build_roles, resolve_target
from outfold.workflow.options import PrepareOptions
from outfold.workflow.predict import build_formula_finding
from outfold.workflow.recipe_file import read_recipe
from outfold.workflow.test_table import exclude_absent_inputs
from outfold.workflow.usable_rows import build_dataset, drop_unusable_rows

_MAX_BATCH_VALUES = 8_000_000
_TYPED_FORMAT_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather", ".ipc")


@dataclass(eq=False, repr=False)
class PrepareResult:
    """The result of `prepare`. Each table has the ids, the steps' outputs, and the other roles' columns verbatim.

    Attributes
    ----------
    train, test : frame
        The transformed tables. `test` is None if there was no test table.
    findings : list of Finding
        Unreadable values, excluded rows and absent columns.
    """

    source: TableSource
    raw_table: RawTable
    schema: Schema
    fitted: FittedPipeline
    table: Table  # every training row, in order
    options: PrepareOptions
    findings: list[Finding]
    output_paths: list[Path] = field(default_factory=list)

    @cached_property
    def train(self) -> Any:
        """The transformed training table."""
        return convert_to_source_library(self._build_frame(self.raw_table, self.table), self.source)

    @cached_property
    def test(self) -> Any:
        """The transformed test table, or None."""
        if self.options.test is None:
            return None
        return convert_to_source_library(
            pl.concat(self._iter_test_batches(), how="vertical_relaxed"), self.options.test
        )

    def save(self, directory: FilePath, overwrite: bool = False) -> None:
        """Write `train` and `test` to `directory`, in batches. Neither file appears unless both are complete."""
        paths = _resolve_output_paths(Path(directory), self.source, self.options, overwrite)
        with ExitStack() as stack:
            for path, frames in zip(paths, (self._iter_train_batches(), self._iter_test_batches()), strict=False):
                temporary_path = stack.enter_context(write_atomically(path))
                suffixed_path = temporary_path.with_suffix(path.suffix)
                frames = map(_cast_integral_floats, frames) if path.suffix == ".csv" else frames
                if escaped_count := write_table(frames, suffixed_path):
                    self.findings.append(build_formula_finding(escaped_count))
                suffixed_path.replace(temporary_path)
        self.output_paths = paths

    def __repr__(self) -> str:
        return format_step_summary(self.fitted.steps)

    @property
    def _batch_size(self) -> int:
        return min(BATCH_ROWS, max(256, _MAX_BATCH_VALUES // (len(self.schema.columns) + len(self.table.columns))))

    def _iter_train_batches(self) -> Iterator[pl.DataFrame]:
        for start in range(0, max(self.raw_table.row_count, 1), self._batch_size):
            rows = slice(start, start + self._batch_size)
            yield self._build_frame(self.raw_table.take(rows), self.table.take(rows))

    def _iter_test_batches(self) -> Iterator[pl.DataFrame]:
        report = CoercionReport()
        for raw_table in read_batches(self.options.test, self.options.read_options, self._batch_size):
            table, batch_report = coerce_table(raw_table, [self.schema[name] for name in self.fitted.plan.inputs])
            report += batch_report
            report.check_parse_rate()
            yield self._build_frame(raw_table, apply_plan(self.fitted.plan, table))
        self.findings += report.to_findings()

    def _build_frame(self, raw_table: RawTable, table: Table) -> pl.DataFrame:
        computed = normalize_output_dtypes(self.fitted.plan, table).columns
        columns = {name: computed[name] if name in computed else _upcast_column(table, name) for name in table.columns}
        copied = [column for column in self.schema if column.role is not Role.INPUT and not column.keep]
        names = NameAllocator(column.name for column in copied)
        outputs = to_frame(Table(columns, table.kinds, table.row_count)).rename(
            {n: names.allocate_name(n) for n in columns}
        )
        present = [column for column in copied if raw_table.find_column_name(column.name) is not None]
        ids = [raw_table.get_verbatim_column(column.name) for column in present if column.role is Role.ID]
        others = [raw_table.get_verbatim_column(column.name) for column in present if column.role is not Role.ID]
        return pl.DataFrame([*ids, *outputs.get_columns(), *others])


@document_options(PrepareOptions)
def prepare(
    data: TableSource,
    recipe: Any = None,
    target: str | None = None,
    *,
    output: FilePath | None = None,
    overwrite: bool = False,
    **keywords: Unpack[PrepareKeywords],
) -> PrepareResult:
    """Fit a recipe's steps on a table, and transform that table and a test table.

    Training rows get cross-fitted values from the steps that use the target.

    Parameters
    ----------
    data : path or frame
        The training table.
    recipe : path, Recipe or list of steps
        The steps to fit.
    target : str, optional
        The target column, for the steps that use it.
    output : path, optional
        The directory to write both tables to.
    overwrite : bool, default=False
        Replace the tables in `output`.

    Returns
    -------
    PrepareResult
        The transformed tables.
    """
    options, recipe = PrepareOptions.from_keywords({"target": target, **keywords}), read_recipe(recipe)
    if not recipe.steps:
        raise OptionError('The recipe has no steps. Add a table such as [[steps]] with the line step = "Impute".')
    check_no_row_steps(recipe.steps)
    if output is not None:
        _resolve_output_paths(Path(output), data, options, overwrite)
    with limit_threads(options.threads):
        raw_table = read_table(data, options.read_options)
        schema, table, report = infer_and_coerce_table(raw_table, build_roles(options, recipe.columns))
        schema, column_findings = _resolve_input_columns(schema, table, recipe.steps, options)
        dataset, row_indices, row_findings = _build_training_dataset(raw_table, schema, table, recipe.steps, options)
        fitted, findings = fit_steps(recipe.steps, dataset), [*report.to_findings(), *column_findings, *row_findings]
        result = PrepareResult(
            data, raw_table, schema, fitted, _transform_all_rows(fitted, table, row_indices), options, findings
        )
        if output is not None:
            result.save(output, overwrite)
    return result


def _resolve_input_columns(
    schema: Schema, table: Table, steps: Sequence[Step], options: PrepareOptions
) -> tuple[Schema, list[Finding]]:
    """Return `schema` with the ids that `steps` name as inputs, and without those that the test table lacks."""
    names = {name for step in steps for name in step.columns or ()}.intersection(table.columns)
    schema = Schema(tuple(replace(c, keep=True) if c.role is Role.ID and c.name in names else c for c in schema))
    if options.test is None:
        return schema, []
    head = next(read_batches(options.test, options.read_options, 1))
    if absent := [name for name in schema.input_names if name in names and head.find_column_name(name) is None]:
        raise DataError(f"The test table lacks {format_names(absent)}, which the steps need.")
    return exclude_absent_inputs(schema, head)


def _build_training_dataset(
    raw_table: RawTable, schema: Schema, table: Table, steps: Sequence[Step], options: PrepareOptions
) -> tuple[Dataset, Array, list[Finding]]:
    """Return the rows that `steps` are fitted on, their indices, and findings about the others."""
    if not any(step.uses_target for step in steps):
        return Dataset(table.select(schema.input_names), seed=options.seed), np.arange(table.row_count), []
    if (name := schema.get_name_by_role(Role.TARGET)) is None:
        raise OptionError("The recipe has a step that uses the target. Name its column with `target=`.")
    target, y = resolve_target(raw_table, replace(options, target=name))
    table, y, row_indices, findings = drop_unusable_rows(table, y, schema)
    dataset = build_dataset(schema, table, target, y, options.seed)
    if dataset.groups is None:  # a row must not be encoded by the target of its duplicate
        screened_table = table.select(dict.fromkeys([*schema.input_names, *list_key_columns(schema)]))
        duplicates = find_duplicate_rows(ScreeningSample(screened_table, y, len(target.labels)), schema.input_names)
        dataset = replace(dataset, groups=None if duplicates is None else duplicates.codes)
    action = "Those rows were transformed like test rows, and not used for fitting."
    return dataset, row_indices, [replace(finding, action=action) for finding in findings]


def _transform_all_rows(fitted: FittedPipeline, table: Table, fitted_indices: Array) -> Table:
    fitted_table = fitted.dataset.table
    if len(fitted_indices) == table.row_count:
        return replace(fitted_table, columns=dict(fitted_table.columns))
    other_indices = np.setdiff1d(np.arange(table.row_count), fitted_indices)
    combined = Table.concat([fitted_table, apply_plan(fitted.plan, table.take(other_indices))])
    return combined.take(np.argsort(np.concatenate([fitted_indices, other_indices])))


def _resolve_output_paths(directory: Path, data: TableSource, options: PrepareOptions, overwrite: bool) -> list[Path]:
    is_file = isinstance(data, str | PathLike) and not Path(data).is_dir()
    is_text = is_file and not str(data).lower().endswith(_TYPED_FORMAT_SUFFIXES)
    suffix = options.format or ("csv" if is_text else "parquet")
    paths = [directory / f"{name}.{suffix}" for name in (["train"] if options.test is None else ["train", "test"])]
    for path in paths:
        check_output_path(path, [data, options.test])
        if path.exists() and not overwrite:
            raise OutputError(f"{path} already exists. Choose another directory, or pass `overwrite=True`.")
    return paths


def _upcast_column(table: Table, name: str) -> Any:
    return table.numbers(name) if table.kinds[name] is Kind.NUMBER else table[name]


def _cast_integral_floats(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast float columns of integers to Int64, so that a CSV has 3 rather than 3.0."""

    def is_integral(values: pl.Series) -> bool:
        # The leading values reject most columns without the overhead of a Polars query.
        return is_integer_valued(values.slice(0, 50).to_numpy()) and (
            ((values.floor() == values) & (values.abs() < MAX_EXACT_INTEGER)).all()
        )

    return frame.with_columns(
        values.cast(pl.Int64) for values in frame if values.dtype.is_float() and is_integral(values)
    )
