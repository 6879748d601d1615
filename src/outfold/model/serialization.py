"""Loading of a model file. The file is data, so loading it executes no code."""

import zipfile
import zlib
from os import PathLike
from pathlib import Path

import msgspec

from outfold.exceptions import ModelFileError
from outfold.model.archive import read_archive, verify_checksums
from outfold.model.codec import deserialize_model
from outfold.model.model import Model
from outfold.model.validation import validate_model

MODEL_FILENAME = "model.outfold"
_DECODING_ERRORS = (ValueError, TypeError, OverflowError, EOFError, RuntimeError, zlib.error, msgspec.MsgspecError)


def resolve_model_path(path: str | PathLike[str]) -> Path:
    """Return the model file in `path` if that is a directory, else `path` itself."""
    return Path(path) / MODEL_FILENAME if Path(path).is_dir() else Path(path)


def load(path: str | PathLike[str]) -> Model:
    """Load and validate a saved model.

    Parameters
    ----------
    path : str or path-like
        A model file of format 1 or 2, or an output directory of `fit`.

    Returns
    -------
    Model
        The model, which predicts exactly what the saved one did.

    Raises
    ------
    ModelFileError
        If the file is absent, corrupt or inconsistent, or has a newer format.
    """
    path = resolve_model_path(path)
    if not path.is_file():
        raise ModelFileError(f"There is no model at {path}. Pass a model file, or an output directory of `fit`.")
    try:
        entries = read_archive(path)
        model = deserialize_model(entries, Model)
        validate_model(model)
        verify_checksums(entries)  # last, because any other error is more specific
        return model
    except zipfile.BadZipFile:
        reason = "it is truncated, corrupt or not a ZIP archive"
    except KeyError as error:
        reason = f"it lacks {error}"
    except OSError as error:
        reason = error.strerror or "it is corrupt"
    except _DECODING_ERRORS as error:
        reason = str(error)[:300].rstrip(".")
    raise ModelFileError(f"{path} cannot be opened as a model: {reason}.")
