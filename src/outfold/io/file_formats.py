"""Detect the format of an input file, and open it."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from outfold.data.limits import MAX_LINE_CHARACTERS, check_decompressed_size
from outfold.exceptions import FileFormatError, LimitError, format_names
from outfold.io.parquet_files import scan_parquet_file

TEXT_FORMATS = ("text", "gzip", "zip")
_FORMAT_BY_SIGNATURE = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "workbook",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
    b"HEADER RECORD*******LIB": "xport",
    b"<stata_dta>": "dta",
    b"$FL2": "sav",
    b"$FL3": "sav",
}
_FORMAT_BY_EXTENSION = {".parquet": "parquet", ".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".sav": "sav"}
_UNSUPPORTED_EXTENSIONS = {
    *("json", "jsonl", "ndjson", "xml", "html", "pdf"),
    *("pkl", "rds"),
    *("bz2", "xz", "zst", "7z"),
}
_MAX_BLOCK_EXTENSION_LINES = 100


def detect_format(path: Path) -> str:
    """Return the format of the file at `path`, from its signature if it has one."""
    if path.exists() and not path.is_file():
        return "text"  # a pipe can be read only once
    with path.open("rb") as file:
        prefix = file.read(32)
    file_format = next((name for magic, name in _FORMAT_BY_SIGNATURE.items() if prefix.startswith(magic)), "text")
    if file_format == "zip":
        with zipfile.ZipFile(path) as archive:
            return "workbook" if any(member.startswith("xl/") for member in archive.namelist()) else file_format
    if file_format == "text" and path.suffix.lower()[1:] in _UNSUPPORTED_EXTENSIONS:
        raise FileFormatError(f"{path.name} has an unsupported file format. Save it as CSV, Parquet or xlsx.")
    return _FORMAT_BY_EXTENSION.get(path.suffix.lower(), "text") if file_format == "text" else file_format


def scan_file(path: Path, file_format: str) -> pl.LazyFrame:
    """Open the Parquet or Arrow file at `path` as a lazy frame."""
    if file_format == "parquet":
        return scan_parquet_file(path)
    return pl.scan_ipc(path, glob=False) if file_format == "arrow" else pl.read_ipc_stream(path.read_bytes()).lazy()


def read_text_blocks(
    file: IO[bytes], file_name: str, file_format: str, encoding: str, block_size: int
) -> Generator[str]:
    """Yield the text of `file` in blocks of `block_size` characters, each extended to a line break.

    A block ends outside quotes if that takes no more than `_MAX_BLOCK_EXTENSION_LINES` lines.
    """
    with ExitStack() as stack:
        stream: Any = gzip.GzipFile(fileobj=file) if file_format == "gzip" else file
        if file_format == "zip":
            stream = _open_only_member(stack.enter_context(zipfile.ZipFile(file)), file_name)
        text = stack.enter_context(io.TextIOWrapper(stream, encoding, newline=""))
        character_count = 0
        while block := text.read(block_size):
            lines, quote_count = [block], block.count('"') if '"' in block else 0  # a search is ten times faster
            while len(lines) == 1 or (quote_count % 2 and lines[-1] and len(lines) < _MAX_BLOCK_EXTENSION_LINES):
                lines.append(text.readline(MAX_LINE_CHARACTERS))
                quote_count += lines[-1].count('"')
                if len(lines[-1]) == MAX_LINE_CHARACTERS:
                    raise LimitError(f"{file_name} has a line over the limit of {MAX_LINE_CHARACTERS:,} characters.")
            if not character_count and block[:100].count("\0") > len(block[:100]) // 4:
                raise UnicodeError  # UTF-16 without a byte order mark
            character_count += len(block)
            if file_format != "text":
                check_decompressed_size(character_count, file.tell(), file_name)
            yield "".join(lines)


@contextmanager
def translate_read_errors(path: Path, encoding: str = "utf-8") -> Iterator[None]:
    """Raise `FileFormatError` for any failure to read `path`."""
    try:
        yield
    except FileNotFoundError:
        raise FileFormatError(f"There is no file {path}.") from None
    except UnicodeError:
        raise FileFormatError(
            f"{path.name} is not {encoding.upper()} text. Set `encoding=` to its encoding, such as cp1252 (Western), "
            "cp1251 (Cyrillic), cp949 (Korean) or utf-16."
        ) from None
    except (OSError, NotImplementedError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        detail = str(error).partition("\n")[0]
        reason = getattr(error, "strerror", None) or f"it is damaged or truncated ({detail})"
        if re.search("(?i)not (?:yet )?(?:supported|implemented)|unsupported", detail):
            reason = f"it uses an unsupported encoding or feature ({detail}). Write it again with default options"
        raise FileFormatError(f"Cannot read {path}: {reason}.") from None


def _open_only_member(archive: zipfile.ZipFile, file_name: str) -> IO[bytes]:
    members = [
        name for name in archive.namelist() if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX")
    ]
    if len(members) != 1:
        raise FileFormatError(
            f"{file_name} contains {len(members)} files ({format_names(members)}). Extract it and pass one file."
        )
    if archive.getinfo(members[0]).flag_bits & 1:
        raise FileFormatError(f"{file_name} is encrypted with a password. Extract it first.")
    return archive.open(members[0])
