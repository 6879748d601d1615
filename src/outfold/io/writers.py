"""Convert typed tables to frames, and write frames to files."""

import gzip
import io
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from outfold.data.raw_table import cast_to_string, has_long_integers
from outfold.data.table import CategoricalArray, Kind, Table
from outfold.exceptions import LimitError
from outfold.io.atomic_write import open_standard_output, start_writeback, write_atomically
from outfold.io.dataframes import clear_series_name, extract_index_levels, is_pandas
from outfold.parallel.threads import map_columns, map_stream

# A spreadsheet evaluates a value with this prefix, unless only a number or a phone number follows the sign.
_FORMULA_PATTERN = r"^\s*(?:=|[-+@]\s*\S)"
_SIGNED_NUMBER_PATTERN = r"^\s*[-+][-+\d\s().,/]*(?:[eE][-+]?\d+|%)?$|^-inf$"
_CSV_BLOCK_VALUES = 500_000
_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS, _MAX_SHEET_CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def to_frame(table: Table, like: object = None) -> Any:
    """Convert `table` to Polars, or to pandas with the index of `like` if that is pandas. Numbers are not copied."""
    convert = _to_array if is_pandas(like) else _to_polars_series
    columns = map_columns(lambda name: convert(name, table), table.columns, table.row_count)
    if is_pandas(like):
        return _to_pandas_frame(dict(zip(table.columns, columns, strict=True)), like)
    return pl.DataFrame(columns)


def convert_to_source_library(frame: pl.DataFrame, source: object) -> Any:
    """Convert `frame` to pandas if `source` is a pandas object. Its index replaces the columns of the same names."""
    if not is_pandas(source):
        return frame
    frame = frame.drop(name for name in extract_index_levels(source) if name in frame.columns)
    return _to_pandas_frame({column.name: _to_pandas_array(column) for column in frame}, source)


def _to_polars_series(name: str, table: Table) -> pl.Series:
    values = table[name]
    if isinstance(values, CategoricalArray):
        codes = np.minimum(values.codes.astype(np.uint32), len(values.categories))  # -1 wraps to the last index
        return pl.Series(name, [*values.categories, None], pl.String)[codes]
    return pl.Series(name, _to_array(name, table), nan_to_null=values.dtype.kind == "f")


def _to_array(name: str, table: Table) -> Any:
    values = table[name]
    if isinstance(values, CategoricalArray):
        return sys.modules["pandas"].array(list(values.categories), dtype=str).take(values.codes, allow_fill=True)
    return np.round(values * 1e6).astype("datetime64[us]") if table.kinds[name] is Kind.DATE else values


def _to_pandas_array(column: pl.Series) -> Any:
    if column.dtype.is_integer() and column.has_nulls():
        return sys.modules["pandas"].array(column.to_list())  # as floats, long ids would lose digits
    return column.to_numpy()


def _to_pandas_frame(columns: dict[str, Any], like: Any) -> Any:
    row_count = len(next(iter(columns.values()), like))
    # pandas may write into its arrays, so read-only arrays are copied.
    writable = {
        name: values.copy() if isinstance(values, np.ndarray) and not values.flags.writeable else values
        for name, values in columns.items()
    }
    return sys.modules["pandas"].DataFrame(writable, index=like.index if row_count == len(like) else None, copy=False)


def write_table(frames: pl.DataFrame | Iterable[pl.DataFrame], path: str | os.PathLike[str] | None) -> int:
    """Write `frames` as one table, in the format of the suffix of `path`, or as CSV to standard output if None.

    Return the number of CSV values that were prefixed with an apostrophe to prevent formula injection.
    """
    batches = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    if path is None:
        stream = open_standard_output()
        return _write_csv(batches, getattr(stream, "buffer", stream))
    suffix = Path(path).suffix.lower()
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if suffix == ".parquet":
            _write_parquet(batches, file)
        elif suffix == ".xlsx":
            _write_workbook(batches, file)
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as compressed_file:
                return _write_csv(batches, compressed_file)
        else:
            return _write_csv(batches, file, "\t" if suffix == ".tsv" else ",")
    return 0


def _write_csv(frames: Iterator[pl.DataFrame], file: Any, separator: str = ",") -> int:
    """Write `frames` to `file`, and return the number of escaped formulas. Formatting overlaps with writing."""
    if (first := next(frames, None)) is None:
        return 0
    header, escaped_count = _escape_formulas(pl.Series(first.columns, dtype=pl.String))
    block_rows = max(_CSV_BLOCK_VALUES // max(first.width, 1), 1)
    blocks = (block for frame in chain([first], frames) for block in frame.iter_slices(block_rows))
    formatted_blocks = map_stream(partial(_format_csv_rows, separator=separator), blocks)
    header_line = pl.DataFrame([header.to_list()], orient="row").write_csv(include_header=False, separator=separator)
    for data, count in chain([(header_line.encode(), 0)], formatted_blocks):
        file.write(data.decode() if isinstance(file, io.TextIOBase) else data)
        escaped_count += count
        start_writeback(file)
    file.flush()
    return escaped_count


def _format_csv_rows(frame: pl.DataFrame, separator: str) -> tuple[bytes, int]:
    columns = [_escape_formulas(clear_series_name(column)) for column in frame]
    escaped_frame = pl.DataFrame({str(index): column for index, (column, _) in enumerate(columns)})
    buffer = io.BytesIO()  # written by Python, whose errors distinguish a full disk from a closed pipe
    escaped_frame.write_csv(buffer, include_header=False, separator=separator)
    return buffer.getvalue(), sum(count for _, count in columns)


def _escape_formulas(column: pl.Series) -> tuple[pl.Series, int]:
    if _is_numeric_or_date(column):
        return column, 0
    texts = cast_to_string(column)
    is_formula = texts.str.contains(_FORMULA_PATTERN)
    if is_formula.any():
        is_formula = (is_formula & ~texts.str.contains(_SIGNED_NUMBER_PATTERN)).fill_null(False)
        return ("'" + texts).zip_with(is_formula, texts), int(is_formula.sum())
    return texts, 0


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """Spool `frames` to disk first, since dtypes are known only after the last: integer ids may become strings."""
    from tempfile import TemporaryDirectory

    first, second = next(frames, pl.DataFrame()), next(frames, None)
    try:
        if second is None:
            first.write_parquet(file)
            return
        with TemporaryDirectory(prefix=".", dir=Path(file.name).parent) as directory:
            scans = []
            for index, frame in enumerate(chain([first, second], frames)):
                frame.write_ipc(batch_path := Path(directory, str(index)), compression="lz4")
                scans.append(pl.scan_ipc(batch_path, glob=False))
            pl.concat(scans, how="vertical_relaxed").sink_parquet(file)
    except pl.exceptions.ComputeError as error:
        raise OSError(str(error)) from error


def _write_workbook(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "nan_inf_to_errors": True}
    buffer = io.BytesIO()
    with (
        _unwrap_workbook_errors(),
        xlsxwriter.Workbook(buffer, options | {"tmpdir": Path(file.name).parent}) as workbook,
    ):
        sheet, row_index = workbook.add_worksheet(), 0
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        for frame in frames:
            if row_index + frame.height >= _MAX_SHEET_ROWS + (row_index > 0) or frame.width > _MAX_SHEET_COLUMNS:
                raise LimitError(
                    f"A sheet is limited to {_MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} columns. "
                    "Write CSV or Parquet."
                )
            rows = zip(*(_to_sheet_values(clear_series_name(column)).to_list() for column in frame), strict=True)
            for values in chain([] if row_index else [frame.columns], rows):
                if sheet.write_row(row_index, 0, values):
                    raise LimitError(
                        f"A sheet cell is limited to {_MAX_SHEET_CELL_CHARACTERS:,} characters. Write CSV or Parquet."
                    )
                row_index += 1
    file.write(buffer.getbuffer())


@contextmanager
def _unwrap_workbook_errors() -> Iterator[None]:
    """Raise the `OSError`, such as that of a full disk, which XlsxWriter wraps."""
    from xlsxwriter.exceptions import FileCreateError

    try:
        yield
    except FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)  # closes its ZipFile before the buffer is collected
        raise error.args[0] from None


def _to_sheet_values(column: pl.Series) -> pl.Series:
    """Cast `column` to strings unless a sheet, which has 15 digits and no time zones, can store its dtype."""
    has_time_zone = isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone
    is_lossless = _is_numeric_or_date(column) and not has_time_zone and not has_long_integers(column)
    return column if is_lossless else cast_to_string(column)


def _is_numeric_or_date(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or isinstance(column.dtype, pl.Boolean | pl.Date | pl.Datetime)
