"""Read a file, a directory or a frame as raw tables, whole or in batches."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import polars as pl

from outfold.data.date_parsing import DateOrder, parse_date_order
from outfold.data.decimal_marks import detect_table_decimal_mark
from outfold.data.raw_table import RawTable, concat_series, has_string_dtype
from outfold.data.table import Array
from outfold.exceptions import DataError, OptionError, format_names
from outfold.io.dataframes import extract_columns, extract_index_levels, to_series
from outfold.io.delimited import read_delimited
from outfold.io.delta_tables import find_delta_root, scan_delta_table
from outfold.io.excel import read_workbook
from outfold.io.file_formats import TEXT_FORMATS, detect_format, read_text_blocks, scan_file, translate_read_errors
from outfold.io.parquet_directories import list_parquet_files
from outfold.io.statistical_files import STATISTICAL_FORMATS, read_statistical_file
from outfold.parallel.threads import map_in_threads

if TYPE_CHECKING:
    import pandas

type TableSource = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | pandas.DataFrame | Array | RawTable

BATCH_ROWS = 100_000
BLOCK_CHARACTERS = 1 << 22
_FORMAT_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class ReadOptions:
    """The properties of a file that cannot always be detected."""

    encoding: str = "utf-8"
    sheet: str | int | None = None
    header: bool = True
    decimal: str | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"The decimal mark (`decimal=`) must be '.' or ',', not {self.decimal!r}.")
        parse_date_order(self.date_order)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise OptionError(f"There is no encoding {self.encoding!r}. Try cp1252, cp1251, cp949 or utf-16.") from None


DEFAULT_READ_OPTIONS = ReadOptions()


def read_table(source: TableSource, options: ReadOptions = DEFAULT_READ_OPTIONS) -> RawTable:
    """Read all rows of `source`."""
    chunks = list(_read_chunks(source, options, None))
    if len(chunks) == 1:
        return chunks[0]

    def concat_column(name: str) -> tuple[str, pl.Series]:
        # The chunks are released here, so the table is never in memory twice.
        series = concat_series([chunk.columns.pop(name) for chunk in chunks])
        # A typed table can share only contiguous numbers without nulls. It copies any other column.
        return name, series.rechunk() if series.dtype.is_numeric() and not series.has_nulls() else series

    columns = dict(map_in_threads(concat_column, list(chunks[0].columns)))
    return replace(RawTable.concat(chunks), columns=columns)


def read_batches(
    source: TableSource, options: ReadOptions = DEFAULT_READ_OPTIONS, rows: int = BATCH_ROWS
) -> Iterator[RawTable]:
    """Yield `source` in batches of `rows` rows. The last may be shorter, and is empty if `source` has no rows."""
    pending: list[RawTable] = []
    leading_rows = None
    for chunk in _read_chunks(source, options, rows):
        pending.append(chunk)
        while sum(table.row_count for table in pending) > rows:
            last_chunk = pending.pop()
            split_index = rows - sum(table.row_count for table in pending)
            batch = RawTable.concat([*pending, replace(last_chunk.head(split_index), skipped_rows=())])
            yield replace(batch, leading_rows=leading_rows)
            pending = [last_chunk.take(slice(split_index, None))]
            leading_rows = leading_rows or batch.head(_FORMAT_SAMPLE_ROWS)
    yield replace(RawTable.concat(pending), leading_rows=leading_rows)


def list_partitions(source: TableSource) -> list[TableSource]:
    """Return the Parquet files of a directory, sorted by path. Any other `source` is its own only partition."""
    if (directory := _get_directory(source)) is None:
        # A cluster worker has another working directory.
        return [Path(source).expanduser().absolute() if isinstance(source, str | os.PathLike) else source]
    with translate_read_errors(directory):
        if root := find_delta_root(directory):
            return [scan_delta_table(root, _parse_partition_values(directory.resolve().relative_to(root)))]
        return [_add_hive_columns(file, directory) for file in list_parquet_files(directory)]


def apply_directory_name(source: TableSource, raw_table: RawTable) -> RawTable:
    """Name `raw_table` after `source` if that is a directory, instead of after its first file."""
    directory = _get_directory(source)
    return replace(raw_table, name=directory.resolve().name) if directory else raw_table


def estimate_shape(source: TableSource, options: ReadOptions = DEFAULT_READ_OPTIONS) -> tuple[int, int]:
    """Return the row and column counts of `source`. A long text file's rows are extrapolated from its first block."""
    directory = _get_directory(source)
    with translate_read_errors(directory) if directory else nullcontext():
        shapes = [_estimate_partition_shape(partition, options) for partition in list_partitions(source)]
    return sum(row_count for row_count, _ in shapes), shapes[0][1]


def _get_directory(source: TableSource) -> Path | None:
    return Path(source).absolute() if isinstance(source, str | os.PathLike) and Path(source).is_dir() else None


def _parse_partition_values(relative_path: Path) -> dict[str, str | None]:
    pairs = (unquote(part).split("=", 1) for part in relative_path.parts if "=" in part)
    return {key: None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs}


def _add_hive_columns(file: Path, directory: Path) -> TableSource:
    """Add the columns that subdirectories such as `year=2024` define, unless `file` stores them."""
    if not (values := _parse_partition_values(file.parent.relative_to(directory))):
        return file
    with translate_read_errors(file):
        frame = scan_file(file, "parquet")
        schema = frame.collect_schema()
    return frame.with_columns(pl.lit(text, pl.String).alias(key) for key, text in values.items() if key not in schema)


def _estimate_partition_shape(source: TableSource, options: ReadOptions) -> tuple[int, int]:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with translate_read_errors(path, options.encoding):
            file_format = detect_format(path)
            if file_format in ("parquet", "arrow"):
                return _estimate_partition_shape(scan_file(path, file_format), options)
            if file_format in TEXT_FORMATS and path.is_file():
                return _estimate_text_shape(path, file_format, options)
    if isinstance(source, pl.LazyFrame):
        return source.select(pl.len()).collect().item(), len(source.collect_schema())
    raw_table = read_table(source, options)
    return raw_table.row_count, len(raw_table.columns)


def _estimate_text_shape(path: Path, file_format: str, options: ReadOptions) -> tuple[int, int]:
    with (
        path.open("rb") as file,
        closing(read_text_blocks(file, path.name, file_format, options.encoding, BLOCK_CHARACTERS)) as blocks,
    ):
        block = next(blocks, "")
        fraction_read = 1 if len(block) < BLOCK_CHARACTERS else file.tell() / path.stat().st_size
    raw_table = RawTable.concat(list(read_delimited(iter([block]), path.name, options.header, ".")))
    return round(raw_table.row_count / fraction_read), len(raw_table.columns)


def _read_chunks(source: TableSource, options: ReadOptions, chunk_size: int | None) -> Iterator[RawTable]:
    """Yield `source` in one or more chunks. `chunk_size` is a hint for the formats that can be streamed."""
    if isinstance(source, RawTable):
        yield source
        return
    names: set[str] = set()
    directory = _get_directory(source)
    for partition in list_partitions(source) if directory else [source]:
        if isinstance(partition, str | os.PathLike):
            chunks = _read_file_chunks(Path(partition).expanduser(), options, chunk_size)
        else:
            chunks = _read_frame_chunks(partition, options, chunk_size)
            chunks = _translate_chunk_errors(chunks, directory) if directory else chunks
        for chunk in chunks:
            names = names or set(chunk.columns)
            if mismatched := sorted(names.symmetric_difference(chunk.columns)):
                raise DataError(
                    f"{chunk.name} differs from the directory's first file in the columns {format_names(mismatched)}."
                )
            yield replace(
                apply_directory_name(source, chunk),
                day_first=parse_date_order(options.date_order),
                is_decimal_mark_final=chunk.is_decimal_mark_final or bool(options.decimal),
            )


def _translate_chunk_errors(chunks: Iterator[RawTable], directory: Path) -> Iterator[RawTable]:
    with translate_read_errors(directory):
        yield from chunks


def _read_frame_chunks(
    frame: object, options: ReadOptions, chunk_size: int | None, source_name: str = "the table"
) -> Iterator[RawTable]:
    chunks: Iterable[object] = [frame]
    if isinstance(frame, pl.LazyFrame) and chunk_size and frame.head(1).collect().height:
        chunks = frame.collect_batches(chunk_size=chunk_size, lazy=True)
    decimal_mark = options.decimal
    for chunk in chunks:
        index_levels = extract_index_levels(chunk)
        columns = {name: to_series(values) for name, values in (index_levels | extract_columns(chunk)).items()}
        decimal_mark = decimal_mark or detect_table_decimal_mark(
            [column.head(_FORMAT_SAMPLE_ROWS) for column in columns.values() if has_string_dtype(column)], "."
        )
        yield RawTable(columns, decimal_mark, source_name, index_names=tuple(index_levels))


def _read_file_chunks(path: Path, options: ReadOptions, chunk_size: int | None) -> Iterator[RawTable]:
    with translate_read_errors(path, options.encoding):
        file_format = detect_format(path)
        if file_format == "workbook":
            yield read_workbook(path, options.sheet, options.header, options.decimal)
        elif file_format in STATISTICAL_FORMATS:
            encoding = None if options.encoding == DEFAULT_READ_OPTIONS.encoding else options.encoding
            yield read_statistical_file(path, file_format, encoding)
        elif file_format in TEXT_FORMATS:
            with (
                path.open("rb") as file,
                closing(read_text_blocks(file, path.name, file_format, options.encoding, BLOCK_CHARACTERS)) as blocks,
            ):
                yield from read_delimited(blocks, path.name, options.header, options.decimal)
        else:
            yield from _read_frame_chunks(scan_file(path, file_format), options, chunk_size, path.name)
