"""Documented input limits, which reject an input before it can exhaust memory."""

from outfold.exceptions import LimitError

MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000

# A compressed file may expand to this many bytes, or by this ratio if that is larger.
MAX_DECOMPRESSED_BYTES = 64_000_000
MAX_COMPRESSION_RATIO = 200

# A sheet is loaded at once, as the bounding rectangle of its non-empty cells.
MAX_WORKBOOK_BYTES = 2_000_000_000
MAX_SHEET_CELLS = 50_000_000

# Losses and their standard errors square targets twice, and LightGBM stores weights and counts as float32.
MAX_MAGNITUDE = 1e30


def check_magnitude(magnitude: float, role: str, column_name: str) -> None:
    """Raise `LimitError` if `magnitude`, the largest absolute value of a column, would overflow or underflow a loss."""
    if magnitude and not 1 / MAX_MAGNITUDE <= magnitude <= MAX_MAGNITUDE:
        raise LimitError(
            f"The largest absolute value of the {role} {column_name!r} is {magnitude:g}, and it must be from "
            f"{1 / MAX_MAGNITUDE:g} to {MAX_MAGNITUDE:g}. Rescale the column, or pass a placeholder as `missing=`."
        )


def check_column_count(column_count: int, source_name: str) -> None:
    """Raise `LimitError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise LimitError(
            f"{source_name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Remove some columns."
        )


def check_decompressed_size(decompressed_bytes: int, compressed_bytes: int, source_name: str) -> None:
    """Raise `LimitError` if `decompressed_bytes` exceeds both the size limit and the compression ratio limit."""
    if decompressed_bytes > max(MAX_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise LimitError(
            f"{source_name} decompresses to more than {MAX_COMPRESSION_RATIO} times its size, which is the limit. "
            "If it is a valid table, decompress it or save it as Parquet."
        )
