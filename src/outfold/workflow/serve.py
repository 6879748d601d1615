"""`serve` and `create_app`: a model as an HTTP service."""

import os
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from outfold.data.target import Label
from outfold.exceptions import MissingDependencyError, OptionError
from outfold.io.readers import TableSource
from outfold.model.model import Model
from outfold.model.reason_codes import read_reason_codes
from outfold.model.serialization import MODEL_FILENAME, resolve_model_path
from outfold.serving.scoring import ReasonSettings
from outfold.workflow.keywords import FilePath

_API_KEY_VARIABLE = "OUTFOLD_API_KEY"
_MAX_PORT, _MAX_WORKERS = 65_535, 256


def serve(
    model: Model | FilePath,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    *,
    reason_codes: TableSource | None = None,
    adverse_outcome: Label | None = None,
) -> None:
    """Serve a model over HTTP until the process receives SIGTERM or SIGINT. It needs the `serve` extra.

    Parameters
    ----------
    model : Model or path
        A model, a model file, or the directory that `fit` wrote. A file is reloaded whenever it is replaced.
    host : str, default="127.0.0.1"
        The address to listen on. Any but a loopback address requires the environment variable `OUTFOLD_API_KEY`.
    port : int, default=8000
        The TCP port. 0 selects a free port, which is logged.
    workers : int, default=1
        The number of processes. With more than 1, a script must call this under `if __name__ == "__main__"`.
    reason_codes : path or frame, optional
        The codes, texts and barred columns for requests with `adverse`, as in `Model.predict`.
    adverse_outcome : label, "high" or "low", optional
        The unfavorable outcome for requests with `adverse`, as in `Model.predict`.
    """
    for name, value, minimum, maximum in (("port", port, 0, _MAX_PORT), ("workers", workers, 1, _MAX_WORKERS)):
        if not isinstance(value, int) or not minimum <= value <= maximum:
            raise OptionError(f"`{name}=` must be a whole number from {minimum} to {maximum:,}, not {value!r}.")
    api_key = _resolve_api_key(None)
    if api_key is None and not _is_loopback(host):
        raise OptionError(
            f"`host={host!r}` is not a loopback address, so it requires an API key. "
            f"Set the environment variable {_API_KEY_VARIABLE} to a long random string."
        )
    _check_dependencies()
    from outfold.serving.server import run_server

    settings = _read_reason_settings(reason_codes, adverse_outcome)
    if not isinstance(model, Model):
        run_server(resolve_model_path(model), host, port, workers, api_key, settings)
        return
    with TemporaryDirectory() as directory:  # each worker loads its own copy
        model.save(path := Path(directory, MODEL_FILENAME))
        run_server(path, host, port, workers, api_key, settings)


def create_app(
    model: Model | FilePath,
    api_key: str | None = None,
    *,
    reason_codes: TableSource | None = None,
    adverse_outcome: Label | None = None,
) -> Any:
    """Return the ASGI application of `serve`, to mount in another service. It needs the `serve` extra.

    Parameters
    ----------
    model : Model or path
        A model, a model file, or the directory that `fit` wrote. A file is reloaded whenever it is replaced.
    api_key : str, optional
        The bearer token that every endpoint but `/health` requires. By default, the environment variable
        `OUTFOLD_API_KEY`. With neither, authentication is left to the enclosing service.
    reason_codes : path or frame, optional
        The codes, texts and barred columns for requests with `adverse`, as in `Model.predict`.
    adverse_outcome : label, "high" or "low", optional
        The unfavorable outcome for requests with `adverse`, as in `Model.predict`.

    Returns
    -------
    starlette.applications.Starlette
        The application. Its model is already warm, so it needs no lifespan events.
    """
    _check_dependencies()
    from outfold.serving.app import build_app

    source = model if isinstance(model, Model) else resolve_model_path(model)
    return build_app(source, _resolve_api_key(api_key), _read_reason_settings(reason_codes, adverse_outcome))


def _read_reason_settings(reason_codes: TableSource | None, adverse_outcome: Label | None) -> ReasonSettings:
    return ReasonSettings(None if reason_codes is None else read_reason_codes(reason_codes), adverse_outcome)


def _resolve_api_key(api_key: str | None) -> str | None:
    """Return `api_key` or the environment's key, without the whitespace that a header cannot carry."""
    if api_key is None:
        return os.environ.get(_API_KEY_VARIABLE, "").strip() or None
    if not api_key.strip():
        raise OptionError("`api_key=` is empty. Pass a long random string.")
    return api_key.strip()


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_dependencies() -> None:
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise MissingDependencyError("Serving requires the `serve` extra. Run: pip install 'outfold[serve]'")
