"""Downcast the numeric columns of a long text file: 1 to 8 bytes per value, instead of 16 as a string."""

from dataclasses import replace

import numpy as np
import polars as pl

from outfold.data.raw_table import RawTable

# Formats that a cast to a number loses, such as those of the codes `042` and `250.10`.
_LOSSY_FORMAT_PATTERN = r"^(?:\+|-?0\d|-0$)|\.\d+0$"
_MAX_FRACTION_DIGITS = 17
_INFERENCE_ROWS = 2000
_SCAN_BLOCK_BYTES = 1 << 17  # so that the masks stay in cache
_DTYPES_BY_WIDTH = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float64)

type ColumnDtypes = dict[str, type[pl.DataType]]


def infer_numeric_dtypes(raw_table: RawTable) -> ColumnDtypes:
    """Return the likely dtype of each numeric column of `raw_table`, from its first rows. Integers start narrow."""
    dtypes: ColumnDtypes = {}
    for name, texts in raw_table.head(_INFERENCE_ROWS).columns.items():
        numbers = texts.cast(pl.Float64, strict=False)
        if numbers.null_count() > texts.null_count() or numbers.null_count() == len(numbers):
            continue
        if not texts.str.contains("[^-0-9]").any():
            dtypes[name] = pl.Int8
        elif raw_table.decimal_mark == "." and (numbers != numbers.floor()).any():
            dtypes[name] = pl.Float64
    return dtypes


def downcast_table(raw_table: RawTable, dtypes: ColumnDtypes) -> RawTable:
    """Cast the columns of `raw_table` to `dtypes` where that is lossless. Integers get the narrowest dtype."""
    columns = raw_table.columns | _cast_lossless_columns(
        raw_table, {name: dtypes[name] for name in dtypes if raw_table.columns[name].dtype == pl.String}
    )
    narrowed = {name: column.shrink_dtype() for name, column in columns.items() if column.dtype == pl.Int64}
    return replace(raw_table, columns=columns | narrowed)


def update_dtypes(dtypes: ColumnDtypes, raw_table: RawTable) -> ColumnDtypes:
    """Return `dtypes`, widened to those of the downcast `raw_table`, and without its string columns."""
    actual = {name: type(raw_table.columns[name].dtype) for name in dtypes}
    return {
        name: max(dtype, actual[name], key=_DTYPES_BY_WIDTH.index)
        for name, dtype in dtypes.items()
        if actual[name] is not pl.String
    }


def _cast_lossless_columns(raw_table: RawTable, dtypes: ColumnDtypes) -> dict[str, pl.Series]:
    if not dtypes:
        return {}
    texts = pl.DataFrame({str(index): raw_table.columns[name] for index, name in enumerate(dtypes)})
    widest = (pl.Int64 if dtype.is_integer() else dtype for dtype in dtypes.values())
    numbers = texts.cast(dict(zip(texts.columns, widest, strict=True)), strict=False)
    lossy_flags = texts.select(pl.all().str.contains(_LOSSY_FORMAT_PATTERN).any()).row(0)
    return {
        name: column
        for name, column, is_lossy in zip(dtypes, numbers, lossy_flags, strict=True)
        if not is_lossy and column.null_count() == raw_table.columns[name].null_count()
    }


def has_only_canonical_numbers(data: bytes, delimiter: str) -> bool:
    """Return whether no field of `data` has a lossy format, so that its numbers can be parsed directly."""
    start = 0
    while start < len(data):
        stop = data.find(b"\n", start + _SCAN_BLOCK_BYTES) + 1 or len(data)
        if not _is_canonical_block(data[max(start - 1, 0) : stop], delimiter):
            return False
        start = stop
    return True


def _is_canonical_block(data: bytes, delimiter: str) -> bool:
    codes = np.frombuffer(data + b"\n\n", np.uint8)
    is_boundary = (codes == ord(delimiter)) | (codes == ord("\n"))
    for byte in b'"\r':
        if byte in data:
            is_boundary |= codes == byte
    if any(byte in data and (is_boundary[:-1] & (codes[1:] == byte)).any() for byte in {*b"+ \t"} - {ord(delimiter)}):
        return False
    is_zero, is_digit = codes == ord("0"), codes - ord("0") < 10
    if (is_zero[1:-1] & is_boundary[:-2] & is_digit[2:]).any():
        return False
    signed_zeros = is_zero[2:-1] & (codes[1:-2] == ord("-")) & (codes[3:] != ord("."))
    if np.logical_and(signed_zeros, is_boundary[:-3], out=signed_zeros).any():
        return False
    # Scan backwards from each trailing zero, to find whether its digits follow a decimal point.
    indices = np.flatnonzero(is_digit[:-2] & is_zero[1:-1] & is_boundary[2:])
    for _ in range(_MAX_FRACTION_DIGITS):
        indices -= 1
        if (codes.take(indices) == ord(".")).any():
            return False
        if not len(indices := indices.compress(is_digit.take(indices))):
            break
    return True
