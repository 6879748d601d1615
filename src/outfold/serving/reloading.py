"""Reloading of a model when its file is replaced."""

import hashlib
import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from outfold.exceptions import InputError
from outfold.model.serialization import load
from outfold.serving.scoring import ReasonSettings, ServedModel

_POLL_INTERVAL_SECONDS = 0.2

_logger = logging.getLogger(__name__)


def load_served_model(path: Path, settings: ReasonSettings) -> ServedModel:
    """Load and warm up the model file at `path`, or raise InputError."""
    while True:
        version = _read_file_version(path)
        model = load(path)
        with suppress(FileNotFoundError), path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if _read_file_version(path) == version:  # otherwise the digest may be that of another model
                return ServedModel(model, digest, settings)


class ModelReloader:
    """Holds the latest valid model that the file at `path` contained. A background thread polls the file."""

    def __init__(self, path: Path, settings: ReasonSettings) -> None:
        self.on_reload: Callable[[bool], None] = lambda is_loaded: None
        self._path, self._settings, self._version = path.absolute(), settings, _read_file_version(path)
        self._served = load_served_model(path, settings)
        self._thread = self._start_polling()

    def get_model(self) -> ServedModel:
        """Return the current model. A request calls this once, so that it uses one model throughout."""
        if not self._thread.is_alive():  # a thread does not survive a fork
            self._thread = self._start_polling()
        return self._served

    def reload_if_changed(self) -> None:
        """Load the file if it has changed since the last attempt. On any error, keep the current model."""
        if (version := _read_file_version(self._path)) == self._version:
            return
        self._version = version
        try:
            self._served = load_served_model(self._path, self._settings)
        except Exception as error:
            is_unexpected = not isinstance(error, InputError)
            _logger.warning("Still serving model %s. %s", self._served.digest, str(error), exc_info=is_unexpected)
            self.on_reload(False)
        else:
            _logger.info("Serving model %s.", self._served.digest)
            self.on_reload(True)

    def _start_polling(self) -> threading.Thread:
        thread = threading.Thread(target=_poll_file, args=(weakref.ref(self),), name="outfold-reload", daemon=True)
        thread.start()
        return thread


def _poll_file(reference: weakref.ref[ModelReloader]) -> None:
    """Poll until the reloader is garbage collected. A mounted application receives no shutdown event."""
    while reloader := reference():
        reloader.reload_if_changed()
        del reloader
        time.sleep(_POLL_INTERVAL_SECONDS)


def _read_file_version(path: Path) -> tuple[int, ...] | None:
    """Return values that change when `path` is written, replaced or linked to another file. None if it is absent."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
