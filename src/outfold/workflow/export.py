"""`export`: a model as SQL, ONNX, an MLflow model or a table."""

from pathlib import Path
from typing import Unpack

import polars as pl

from outfold.converters.file_verification import read_sample
from outfold.converters.mlflow_model import export_mlflow
from outfold.converters.table_export import export_table
from outfold.converters.verification import ExportResult, export_onnx, export_sql
from outfold.converters.verification_data import generate_verification_frame, to_verification_frame
from outfold.exceptions import OptionError
from outfold.io.atomic_write import write_atomically
from outfold.io.readers import read_table
from outfold.model.model import Model
from outfold.parallel.threads import limit_threads
from outfold.workflow.keywords import ExportKeywords, FilePath, document_options
from outfold.workflow.model_argument import resolve_model
from outfold.workflow.options import ExportOptions

_FORMAT_BY_SUFFIX = {".sql": "sql", ".onnx": "onnx", ".csv": "table", ".xlsx": "table"}


@document_options(ExportOptions)
def export(model: Model | FilePath, output: FilePath | None = None, **keywords: Unpack[ExportKeywords]) -> ExportResult:
    """Convert a model to SQL, ONNX or an MLflow model, and verify that it gives the model's predictions.

    A glm or a scorecard can also be written as a table, in CSV or xlsx.

    Parameters
    ----------
    model : Model or path
        A model, a model file, or the directory that `fit` wrote.
    output : path, optional
        The file to write, whose suffix is the default for `to`. For MLflow, the directory.

    Returns
    -------
    ExportResult
        The export as `content` bytes, and for SQL and CSV as `text`.
    """
    options = ExportOptions.from_keywords(keywords)
    if options.to == "mlflow":
        return _export_to_mlflow(model, output, options)
    suffix = ".csv" if output is None else Path(output).suffix.lower()
    if not (export_format := options.to or (output and _FORMAT_BY_SUFFIX.get(suffix))):
        raise OptionError('Choose the format with `to="mlflow"`, `to="table"`, `to="sql"` or `to="onnx"`.')
    if export_format == "table" and options.check is not None:
        raise OptionError("`check=` runs an SQL or ONNX export, and does not apply to a table.")
    model = resolve_model(model, output, [options.check])
    with limit_threads(options.threads):
        result = (
            export_table(model, suffix) if export_format == "table" else _convert_model(model, export_format, options)
        )
    if output is not None:
        with write_atomically(output) as temporary_path:
            temporary_path.write_bytes(result.content)
    return result


def _convert_model(model: Model, export_format: str, options: ExportOptions) -> ExportResult:
    frame = generate_verification_frame(model)
    sample = None if options.check is None else read_sample(model, options.check, options.read_options)
    if export_format == "sql":
        return export_sql(model, options.dialect, frame, sample)
    return export_onnx(model, pl.concat([frame, to_verification_frame(model, sample.table)]) if sample else frame)


def _export_to_mlflow(model: Model | FilePath, output: FilePath | None, options: ExportOptions) -> ExportResult:
    if output is None:
        raise OptionError('`to="mlflow"` writes a directory. Pass its path as `output=`.')
    model = resolve_model(model, None, [])
    with limit_threads(options.threads):
        tables = [model.coerce_input(read_table(generate_verification_frame(model)))[0]]
        tables += [] if options.check is None else [read_sample(model, options.check, options.read_options).table]
        return export_mlflow(model, Path(output), tables)
