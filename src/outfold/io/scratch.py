"""Scratch directories beside the outputs. Those that a killed process left are removed by the next writer."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from outfold.exceptions import OutputError

_NAME_TEMPLATE, _LOCK_NAME = ".outfold-{}.part", "lock"


@contextmanager
def open_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield a new hidden directory in `parent`, which is removed with its contents when the block exits."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_directories(parent)
    directory = parent / _NAME_TEMPLATE.format(secrets.token_hex(8))
    try:
        directory.mkdir()
        with (directory / "unlocked").open("wb") as file:
            if _try_lock(file):  # other processes must not see `_LOCK_NAME` before it is locked
                Path(file.name).rename(directory / _LOCK_NAME)
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _remove_stale_directories(parent: Path) -> None:
    """Remove the scratch directories whose lock is free. The kernel releases a lock when its process dies."""
    for directory in parent.glob(_NAME_TEMPLATE.format("*")):
        with suppress(OSError), (directory / _LOCK_NAME).open("rb+") as file:
            if _try_lock(file):
                shutil.rmtree(directory)


def _try_lock(file: IO[bytes]) -> bool:
    """Return whether an exclusive lock on `file` was acquired. Windows and some network file systems have none."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


@contextmanager
def provide_temporary_directory(output_directory: str | os.PathLike[str] | None) -> Iterator[None]:
    """Point `tempfile` into `output_directory` within the block, if the system has no writable temporary directory."""
    if output_directory is None or _has_temporary_directory():
        yield
        return
    with open_scratch_directory(Path(output_directory).absolute()) as directory:
        tempfile.tempdir = str(directory)
        try:
            yield
        finally:
            tempfile.tempdir = None


def require_temporary_directory() -> None:
    """Raise `OutputError` if `tempfile` has no writable directory."""
    if not _has_temporary_directory():
        raise OutputError("This table needs a temporary file, and no directory is writable. Set TMPDIR or `output=`.")


def _has_temporary_directory() -> bool:
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        return False
    return True
