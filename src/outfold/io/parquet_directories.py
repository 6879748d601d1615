"""List the Parquet files that hold the rows of a directory."""

import re
from pathlib import Path

from outfold.exceptions import FileFormatError
from outfold.io.delta_tables import DELTA_LOG

_PARQUET_SUFFIXES = (".parquet", ".pq")
# Table formats whose directories also hold deleted rows, each with a path that identifies it.
_TABLE_FORMATS = {
    "a Delta table": rf"(?:^|/){DELTA_LOG}$",
    "an Iceberg table": r"(?:^|/)metadata/[^/]*\.metadata\.json(?:\.gz)?$",
    "a Hudi table": r"(?:^|/)\.hoodie$",
}
_DATA_FILE_NAME = r"part-\d|\d{5,}_\d"  # as Spark, Hive and Trino name them
_EXPORT_ADVICE = "Export its current rows as plain Parquet, or pass them as a frame."


def list_parquet_files(directory: Path) -> list[Path]:
    """Return the data files of `directory`, sorted by path. Raise `FileFormatError` if they are ambiguous."""
    relative_paths = [path.relative_to(directory) for path in sorted(directory.rglob("*"))]
    _reject_table_formats(directory, relative_paths)
    files = [directory / path for path in relative_paths if _is_data_file(directory, path)]
    if not files:
        raise FileFormatError(f"The directory {directory} has no Parquet files. Pass a file, or a directory of them.")
    return files


def _reject_table_formats(directory: Path, relative_paths: list[Path]) -> None:
    for description, pattern in _TABLE_FORMATS.items():
        if marker := next((path for path in relative_paths if re.search(pattern, path.as_posix())), None):
            raise FileFormatError(
                f"{directory} contains {description} ({marker}), whose files may include deleted rows. {_EXPORT_ADVICE}"
            )


def _is_data_file(directory: Path, relative_path: Path) -> bool:
    path = directory / relative_path
    is_hidden = any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in relative_path.parts)
    if is_hidden or not path.is_file():
        return False
    if path.suffix.lower() in _PARQUET_SUFFIXES:
        return True
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1" and not path.suffix:
        return True
    if magic == b"PAR1":
        raise FileFormatError(
            f"{path} is Parquet, but has the suffix {path.suffix}. Rename it to .parquet, or move it out."
        )
    if magic and not path.suffix and re.match(_DATA_FILE_NAME, path.name):
        raise FileFormatError(f"{path} is named like a data file, but is not Parquet. Convert it, or move it out.")
    return False
