"""The ZIP container of a model file, with SHA-256 checksums of its entries. Nothing is extracted to disk."""

import zipfile
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path

from outfold.exceptions import LimitError
from outfold.io.atomic_write import write_atomically

_MAX_UNCOMPRESSED_BYTES = 1 << 30
_MAX_COMPRESSION_RATIO = 100  # that of a model is about 4
_RATIO_CHECK_MIN_BYTES = 32 << 20
_CHECKSUM_ENTRY = "SHA256SUMS"


def write_archive(path: Path, entries: Mapping[str, bytes]) -> None:
    """Write `entries` and their checksums atomically to `path`."""
    if sum(map(len, entries.values())) > _MAX_UNCOMPRESSED_BYTES:
        raise LimitError(
            f"The model exceeds the limit of {_MAX_UNCOMPRESSED_BYTES >> 20:,} MB. "
            "Use fewer columns or a lower `effort=`."
        )
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, content in {**entries, _CHECKSUM_ENTRY: _compute_checksums(entries)}.items():
            # A default ZipInfo has a fixed timestamp, so equal models give identical files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_archive(path: Path) -> dict[str, bytes]:
    """Return the entries of the archive at `path`, or raise ValueError if it exceeds the size limits."""
    file_size = path.stat().st_size
    if file_size > _MAX_UNCOMPRESSED_BYTES:
        raise ValueError(f"its size exceeds the limit of {_MAX_UNCOMPRESSED_BYTES >> 20:,} MB")
    max_size = min(_MAX_UNCOMPRESSED_BYTES, max(_RATIO_CHECK_MIN_BYTES, _MAX_COMPRESSION_RATIO * file_size))
    entries: dict[str, bytes] = {}
    with zipfile.ZipFile(path) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > max_size:
            raise ValueError(f"its uncompressed size of {size >> 20:,} MB exceeds the limit of {max_size >> 20:,} MB")
        for entry in archive.infolist():
            if entry.filename in entries or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"its entry {entry.filename[:80]!r} is a duplicate or has an unsupported compression")
            with archive.open(entry) as stream:
                entries[entry.filename] = stream.read(entry.file_size)  # at most the declared size
    return entries


def check_entry_names(entries: Mapping[str, bytes], expected_names: Collection[str]) -> None:
    """Raise ValueError if `entries` has a name that is not in `expected_names`."""
    for name in entries.keys() - {*expected_names, _CHECKSUM_ENTRY}:
        raise ValueError(f"it has the unexpected entry {name[:80]!r}")


def verify_checksums(entries: Mapping[str, bytes]) -> None:
    """Raise ValueError unless `entries` match their stored checksums."""
    if entries[_CHECKSUM_ENTRY] != _compute_checksums(entries):
        raise ValueError("its checksums do not match, so it was altered after it was saved")


def _compute_checksums(entries: Mapping[str, bytes]) -> bytes:
    names = sorted(entries.keys() - {_CHECKSUM_ENTRY})
    return "".join(f"{sha256(entries[name]).hexdigest()}  {name}\n" for name in names).encode()
