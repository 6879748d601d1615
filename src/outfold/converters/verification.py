"""Make an export, and run it beside the model before anyone relies on it."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import polars as pl

from outfold import __version__
from outfold.converters.engines import QueryError, ResultColumns, run_onnx
from outfold.converters.file_verification import FileSample, check_columns, load_sample
from outfold.converters.model_lowering import lower_model, prepend_id_outputs
from outfold.converters.query_runner import QueryRunner
from outfold.converters.sql import build_sql_query
from outfold.converters.sql_dialects import get_dialect
from outfold.converters.sql_inputs import InputTable
from outfold.data.table import Table
from outfold.exceptions import InputError
from outfold.io.readers import read_table
from outfold.model.model import Model
from outfold.model.outputs import LabelArray

RELATIVE_TOLERANCE = 1e-5  # relative
_MIN_RELATIVE_SCALE = 1e-3  # of the mean result; a smaller one is held to the same absolute error


class ExportMismatchError(RuntimeError):
    """An export does not give the model's results. That is our fault, not the user's."""


@dataclass(frozen=True)
class ExportResult:
    content: bytes
    engine: str  # what ran the check
    row_count: int
    max_relative_error: float  # the largest, relative to the model's result

    @property
    def text(self) -> str:
        return self.content.decode()


def export_sql(model: Model, dialect_name: str, rows: pl.DataFrame, sample: FileSample | None = None) -> ExportResult:
    """Return the query for `model`, once it agrees with the model on the generated `rows` and on `sample`."""
    dialect, outputs = get_dialect(dialect_name), prepend_id_outputs(model, lower_model(model))
    runner = QueryRunner(model, dialect)
    query = _format_heading(runner.table) + build_sql_query(outputs, runner.table)
    check_query = runner.write_query(outputs) if runner.is_substitute else query
    try:
        result = runner.run_query(check_query, runner.rename_columns(rows))
    except QueryError as error:
        if dialect.name != "sqlite":
            raise
        raise InputError(f"Python's SQLite cannot run the query. {error}.") from error
    difference = verify_outputs(model, model.coerce_input(read_table(rows))[0], result)
    if sample is not None:
        frame = load_sample(sample, runner)
        try:
            difference = max(difference, verify_outputs(model, sample.table, runner.run_query(check_query, frame)))
        except (QueryError, ExportMismatchError) as error:
            check_columns(sample, frame, runner)
            if isinstance(error, ExportMismatchError):
                raise
            raise InputError(f"The query fails on {sample.raw.name}. {error}") from error
    engine = f"DuckDB, standing in for {dialect.display_name}," if runner.is_substitute else dialect.display_name
    return ExportResult(query.encode(), engine, rows.height + (sample.table.row_count if sample else 0), difference)


def _format_heading(table: InputTable) -> str:
    """Return the comments that start a query over `table`."""
    lines = [
        f"Made by outfold {__version__} for {table.dialect.display_name}. Scores the rows of the table named input."
    ]
    lines += filter(None, [table.dialect.header_comment])
    lines += [f"The column {name!r} is named {alias!r}." for name, alias in table.identifiers.items() if alias != name]
    return "".join(f"-- {line}\n" for line in lines)


def export_onnx(model: Model, rows: pl.DataFrame) -> ExportResult:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("Export to ONNX needs an extra. Install it with: pip install 'outfold[onnx]'")
    if not model.required_column_names:
        raise InputError("This model uses no column, so a graph would have no input. Its prediction is one constant.")
    from outfold.converters.onnx_graph import build_onnx_model

    graph = build_onnx_model([model.schema[name] for name in model.required_column_names], lower_model(model))
    difference = verify_outputs(model, model.coerce_input(read_table(rows))[0], run_onnx(graph, rows))
    return ExportResult(graph, "onnxruntime", rows.height, difference)


def verify_outputs(model: Model, table: Table, result: ResultColumns) -> float:
    outputs, largest = model.predict_outputs(table), 0.0
    for (name, expected), found in zip(outputs.items(), list(result.values())[-len(outputs) :], strict=True):
        if isinstance(expected, LabelArray):
            # Where two classes tie to the last bit, either is right.
            chances = np.column_stack([np.asarray(outputs[name]) for name in model.target.probability_columns])
            chances = np.sort(chances + ([2 * model.threshold - 1, 0] if len(expected.labels) == 2 else 0))
            wrong = np.array([expected.labels[pick] for pick in expected.indices], object) != np.array(found, object)
            difference = float((wrong & (chances[:, -1] - chances[:, -2] > 1e-9)).any())
        else:
            scale = np.maximum(np.abs(expected), _MIN_RELATIVE_SCALE * np.abs(expected).mean() + 1e-300)
            difference = float((np.abs(np.array(found, np.float64) - expected) / scale).max())
        if not difference <= RELATIVE_TOLERANCE:
            raise ExportMismatchError(
                f"The export differs from the model in {name!r}, by {difference:.2g}. Nothing was written."
            )
        largest = max(largest, difference)
    return largest
