"""Write outputs atomically, so that a failure leaves no partial file."""

import errno
import io
import os
import secrets
import sys
from collections.abc import Buffer, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, TextIO

from outfold.exceptions import OutputError
from outfold.io.scratch import open_scratch_directory

_STANDARD_OUTPUT = "to standard output"


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block exits without an exception."""
    target = Path(path)
    with _translate_write_errors(path):
        is_device = target.exists() and not target.is_file()  # a device or a pipe cannot be replaced
        with nullcontext([target]) if is_device else write_files_atomically([target]) as (temporary_path,):
            yield temporary_path


@contextmanager
def write_files_atomically(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield temporary paths for `paths`, which share a directory. All are synced before the first is renamed.

    Each temporary path is in its own scratch directory, which a writer may use for intermediate files.
    """
    with _translate_write_errors(paths[0] if len(paths) == 1 else paths[0].parent), ExitStack() as stack:
        targets = [path.resolve() for path in paths]  # follow symbolic links
        temporary_paths = [stack.enter_context(open_scratch_directory(target.parent)) / "file" for target in targets]
        yield temporary_paths
        for temporary_path, target in zip(temporary_paths, targets, strict=True):
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
        for temporary_path, target in zip(temporary_paths, targets, strict=True):
            temporary_path.replace(target)


def start_writeback(file: IO[bytes]) -> None:
    """Have the kernel start to write `file` to disk, where it can, so that the final sync has little to wait for."""
    with suppress(AttributeError, OSError):  # other than Linux, or not a regular file
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_text_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path` as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8")


def open_standard_output() -> TextIO:
    """Return an unbuffered view of `sys.stdout` whose writes are complete, or raise `OutputError`.

    Characters that its encoding lacks are written as escape sequences. Write data to its `buffer` instead.
    """
    stream = sys.stdout
    if not hasattr(stream, "buffer"):  # a text-only replacement, as in a notebook
        return stream
    with _translate_write_errors(_STANDARD_OUTPUT):
        stream.flush()
    writer = _CompleteWriter(getattr(stream.buffer, "raw", stream.buffer))
    return io.TextIOWrapper(writer, stream.encoding, "backslashreplace", write_through=True)


class _CompleteWriter(io.RawIOBase):
    """Retries short writes to `stream`, which Python's unbuffered standard output silently ignores."""

    name = "<stdout>"

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, data: Buffer, /) -> int:
        remaining = view = memoryview(data).cast("B")
        with _translate_write_errors(_STANDARD_OUTPUT):
            while remaining:
                if not (byte_count := self._stream.write(remaining)):
                    raise BlockingIOError(errno.EAGAIN, "it is non-blocking and full")
                remaining = remaining[byte_count:]
            self._stream.flush()
        return len(view)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()


def check_output_path(path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> None:
    """Raise `OutputError` if `path` cannot be written or is one of `inputs`, so that no work is lost.

    Inputs that are not paths, such as frames and None, are ignored.
    """
    target = Path(path)
    with _translate_write_errors(path):
        for source in (Path(source) for source in inputs if isinstance(source, str | os.PathLike)):
            if target.is_file() and source.exists() and target.samefile(source):
                raise _build_write_error(path, "it is an input")
            if target.suffix.lower() == ".parquet" and source.resolve() in target.resolve().parents:
                raise _build_write_error(path, f"it would become part of the input directory {source}")
        if target.is_dir():
            raise _build_write_error(path, "it is a directory")
        if target.exists() and not os.access(target, os.W_OK):
            raise _build_write_error(path, "it is read-only")
        if target.is_file() or not target.exists():
            probe = next(parent for parent in target.resolve().parents if parent.exists()) / f".{secrets.token_hex(4)}"
            probe.touch()
            probe.unlink()


@contextmanager
def _translate_write_errors(path: object) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _build_write_error(path, error.strerror or str(error)) from error


def _build_write_error(path: object, reason: str) -> OutputError:
    return OutputError(f"Cannot write {path}: {reason}. Choose another output path.")
