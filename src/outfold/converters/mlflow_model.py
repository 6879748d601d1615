"""A model as an MLflow pyfunc model, and the loader that MLflow imports for it.

Exported models refer to this module and to `_load_pyfunc` by name, so neither can be renamed. The files are written
without MLflow, whose writer copies project files from the working directory and reports usage over the network.
"""

import json
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from outfold.converters.verification import ExportMismatchError, ExportResult
from outfold.data.table import Table
from outfold.exceptions import OutputError
from outfold.io.atomic_write import write_files_atomically
from outfold.io.readers import TableSource
from outfold.model.model import Model
from outfold.model.outputs import resolve_id_names, to_series
from outfold.model.serialization import MODEL_FILENAME, load
from outfold.utils.version import __version__

_METADATA_FILENAME = "MLmodel"
_REQUIREMENTS = (f"outfold=={__version__}", "mlflow", "pandas", "pyarrow")
# The keywords of `Model.predict`, for which 0 means None.
_PARAMETER_TYPES = {"explain": "long", "adverse": "long", "interval": "double"}
_OUTPUT_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


class PyfuncModel:
    """The `predict` method that MLflow calls."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: TableSource, params: Mapping[str, Any] | None = None) -> Any:
        """Return the result of `Model.predict`, with the nonzero `params` as keywords."""
        return self._model.predict(model_input, **{name: value for name, value in (params or {}).items() if value})

    def get_raw_model(self) -> Model:
        """Return the outfold model."""
        return self._model


def _load_pyfunc(data_path: str) -> PyfuncModel:
    return PyfuncModel(load(data_path))


def export_mlflow(model: Model, directory: Path, tables: Sequence[Table]) -> ExportResult:
    """Write `model` to `directory` as a pyfunc model, if its saved form reproduces its predictions for `tables`."""
    _check_output_directory(directory)
    expected = _predict_tables(model, tables)
    texts = _build_environment_files() | {_METADATA_FILENAME: _build_metadata(model, expected.schema.to_python())}
    with write_files_atomically([directory / name for name in (MODEL_FILENAME, *texts)]) as (model_path, *text_paths):
        model.save(model_path)
        if not _predict_tables(_load_pyfunc(str(model_path)).get_raw_model(), tables).equals(expected):
            raise ExportMismatchError("The saved model differs from the model. No file was written.")
        for path, text in zip(text_paths, texts.values(), strict=True):
            path.write_text(text, "utf-8")
    return ExportResult(texts[_METADATA_FILENAME].encode(), "The pyfunc loader", expected.height, 0.0)


def _predict_tables(model: Model, tables: Sequence[Table]) -> pl.DataFrame:
    return pl.concat(pl.DataFrame(to_series(model.predict_outputs(table))) for table in tables)


def _check_output_directory(directory: Path) -> None:
    """Raise OutputError unless `directory` is absent, is empty or holds an earlier export."""
    metadata_path = directory / _METADATA_FILENAME
    is_export = metadata_path.is_file() and __name__.encode() in metadata_path.read_bytes()
    if directory.is_file() or (not is_export and any(directory.glob("*"))):
        raise OutputError(f"Cannot write {directory}: it exists and holds other data. Choose a new or empty directory.")


def _build_metadata(model: Model, output_types: Mapping[str, type]) -> str:
    """Return the MLmodel file, as the JSON subset of YAML."""
    id_names = [name for name in model.schema.id_names if name not in model.required_column_names]
    # The model parses its own inputs. MLflow would refuse int64 for `double`, and an all-null column for `string`.
    inputs = [
        {"name": name, "type": "any", "required": name not in id_names}
        for name in (*id_names, *model.required_column_names)
    ]
    aliases = resolve_id_names(model.schema.id_names, output_types).values()
    outputs = [{"name": alias, "type": "any", "required": False} for alias in aliases]
    outputs += [{"name": name, "type": _OUTPUT_TYPES[kind], "required": True} for name, kind in output_types.items()]
    parameters = [{"name": name, "type": kind, "default": 0, "shape": None} for name, kind in _PARAMETER_TYPES.items()]
    flavor = {
        "loader_module": __name__,
        "data": MODEL_FILENAME,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": platform.python_version(),
    }
    signature = {"inputs": json.dumps(inputs), "outputs": json.dumps(outputs), "params": json.dumps(parameters)}
    return json.dumps({"flavors": {"python_function": flavor}, "signature": signature}, indent=2)


def _build_environment_files() -> dict[str, str]:
    """Return the text of each file from which MLflow recreates the environment."""
    version = platform.python_version()
    python_environment = {"python": version, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda_dependencies = [f"python={version}", "pip", {"pip": _REQUIREMENTS}]
    conda_environment = {"name": "outfold", "channels": ["conda-forge"], "dependencies": conda_dependencies}
    return {
        "requirements.txt": "".join(f"{requirement}\n" for requirement in _REQUIREMENTS),
        "python_env.yaml": json.dumps(python_environment, indent=2),
        "conda.yaml": json.dumps(conda_environment, indent=2),
    }
