"""Read one sheet of an xlsx workbook."""

import zipfile
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from outfold.data.decimal_marks import detect_table_decimal_mark
from outfold.data.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_decompressed_size
from outfold.data.raw_table import RawTable
from outfold.exceptions import FileFormatError, LimitError, OptionError, build_unknown_name_error, format_names
from outfold.io.footer_detection import drop_footer, drop_subtotals
from outfold.io.header_detection import SAMPLE_ROWS, detect_layout
from outfold.io.sheet_xml import SheetStructure, read_sheet_structures

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader, ExcelSheet

_SERIAL_DAY_RANGE = (1000, 80_000)  # the years 1902 to 2119


def read_workbook(path: Path, sheet: str | int | None, has_header: bool, decimal_mark: str | None) -> RawTable:
    """Read `sheet` of the workbook at `path`, or its only table if `sheet` is None."""
    import fastexcel

    try:
        structures = _read_structures(path)
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet_name, texts = _select_sheet(workbook, sheet, path.name)
        texts = pl.DataFrame(
            [*map(_restore_cell_text, texts, _load_sheet(workbook, sheet_name, "float").to_polars(), strict=False)]
        )
        texts, decimal_mark, is_final = _resolve_decimal_mark(workbook, sheet_name, texts, decimal_mark)
    except (fastexcel.FastExcelError, ParseError, KeyError) as error:
        reason = str(error).splitlines()[0]
        raise FileFormatError(f"{path.name} is damaged or has a password ({reason}). Save it again as xlsx.") from None
    layout = detect_layout(texts.head(SAMPLE_ROWS).fill_null("").rows(), has_header, path.name)
    structure = structures.get(sheet_name, SheetStructure())
    cells = _apply_structure(texts, structure, layout.data_start_row, path.name)
    cells = pl.DataFrame([_convert_serial_dates(column, structure.epoch) for column in cells])
    raw_table = layout.build_raw_table(cells, path.name, layout.find_non_empty_columns(cells))
    raw_table = replace(
        raw_table,
        decimal_mark=decimal_mark,
        is_decimal_mark_final=is_final,
        skipped_rows=layout.skipped_rows + raw_table.skipped_rows,
    )
    return drop_footer(drop_subtotals(raw_table))


def _load_sheet(workbook: ExcelReader, sheet_name: str, dtype: DType) -> ExcelSheet:
    return workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes=dtype)


def _resolve_decimal_mark(
    workbook: ExcelReader, sheet_name: str, cells: pl.DataFrame, decimal_mark: str | None
) -> tuple[pl.DataFrame, str | None, bool]:
    """Return `cells`, the decimal mark of their numbers stored as text, and `RawTable.is_decimal_mark_final`.

    Unless the mark is a point, numeric cells with three decimals get a fourth, so that they do not parse as thousands.
    """
    if not any(cells.select(pl.all().str.contains(r"\d[.,]\d{3}\b").any()).row(0)):
        return cells, ".", False
    # Only text cells fail the cast to boolean.
    text_masks = _load_sheet(workbook, sheet_name, "boolean").to_polars().select(pl.all().is_null())
    text_columns = [column.filter(is_text) for column, is_text in zip(cells, text_masks, strict=True)]
    detected_mark = decimal_mark or detect_table_decimal_mark(text_columns, None)
    decimal_mark = detected_mark or (None if _has_thousands_dot(text_columns) else ".")
    if decimal_mark == ".":
        return cells, decimal_mark, bool(detected_mark) or _has_thousands_dot(cells.get_columns())
    padded = cells.select(pl.all().str.replace(r"^(-?\d+\.\d{3})$", "${1}0"))
    return (
        pl.DataFrame(list(map(pl.Series.zip_with, cells, text_masks, padded, strict=True))),
        decimal_mark,
        bool(detected_mark),
    )


def _has_thousands_dot(columns: list[pl.Series]) -> bool:
    return any(column.str.contains(r"\b[1-9]\d{0,2}\.\d{3}\b").any() for column in columns)


def _select_sheet(workbook: ExcelReader, sheet: str | int | None, file_name: str) -> tuple[str, pl.DataFrame]:
    """Return the name and cells of `sheet` (a name or a 1-based number), or of the only sheet with a table."""
    sheet_names = workbook.sheet_names
    if sheet is not None:
        name_by_number = {str(number): sheet_name for number, sheet_name in enumerate(sheet_names, 1)}
        name_by_key = name_by_number | {sheet_name.casefold(): sheet_name for sheet_name in sheet_names}
        if str(sheet).casefold() not in name_by_key:
            raise build_unknown_name_error("sheet", sheet, sheet_names)
        sheet_names = [name_by_key[str(sheet).casefold()]]
    loaded = (_load_sheet(workbook, sheet_name, "string") for sheet_name in sheet_names)
    sheets = [
        candidate for candidate in loaded if candidate.height and (sheet is not None or candidate.visible == "visible")
    ]
    tables = [candidate for candidate in sheets if candidate.width > 1 and candidate.height > 1] or sheets
    if not tables:
        raise FileFormatError(f"{file_name} is empty.")
    if len(tables) > 1:
        choices = format_names(table.name for table in tables)
        raise OptionError(f"{file_name} has several sheets: {choices}. Select one with `sheet=`.")
    return tables[0].name, tables[0].to_polars()


def _restore_cell_text(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo fastexcel's formatting of `texts`: rounding to nine decimals, and dates and times as datetimes."""
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = numbers.cast(pl.String).zip_with(is_rounded, texts).alias(texts.name)
    return texts.str.replace(r"^1899-12-31 |^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").replace("", None)


def _read_structures(path: Path) -> dict[str, SheetStructure]:
    """Return the structure of each sheet of an xlsx file, after checking the limits on its size."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        decompressed_size = sum(member.file_size for member in archive.infolist())
        check_decompressed_size(decompressed_size, path.stat().st_size, path.name)
        if decompressed_size <= MAX_WORKBOOK_BYTES:
            structures = read_sheet_structures(archive)
            if all(structure.cell_count <= MAX_SHEET_CELLS for structure in structures.values()):
                return structures
    raise LimitError(
        f"{path.name} is over the limit for a workbook: {MAX_SHEET_CELLS:,} cells up to a sheet's last filled "
        f"row and column, and {MAX_WORKBOOK_BYTES // 10**9} GB decompressed. Clear unused cells, or save it as CSV."
    )


def _apply_structure(cells: pl.DataFrame, structure: SheetStructure, start_row: int, file_name: str) -> pl.DataFrame:
    """Return the `cells` from `start_row` on, with merged ranges filled down and uncalculated formulas as errors."""
    first_index = min(structure.column_indices, default=0)  # the reader omits leading empty columns
    columns = dict(enumerate(cells.get_columns(), first_index))
    uncalculated, merged = defaultdict[int, list[int]](list), defaultdict[int, list[tuple[int, int]]](list)
    for column_index, row_index in structure.uncalculated_cells:
        uncalculated[column_index].append(row_index)
    for column_index, row_indices in uncalculated.items():
        if 2 * len(row_indices) > cells.height - start_row:
            raise FileFormatError(
                f"Column {column_index + 1} of {file_name} has formulas without stored values, from row "
                f"{row_indices[0] + 1} on. Open the file in a spreadsheet program and save it, which calculates them."
            )
        if column_index in columns:
            columns[column_index].scatter([index for index in row_indices if index < cells.height], "#VALUE!")
    for column_index, first_row, last_row in structure.merged_ranges:
        if first_row >= start_row and column_index in columns:
            merged[column_index].append((first_row, last_row))
    for column_index, ranges in merged.items():
        source_indices = np.arange(cells.height)
        for first_row, last_row in ranges:
            source_indices[first_row : last_row + 1] = first_row
        columns[column_index] = columns[column_index].gather(source_indices)
    return pl.DataFrame(list(columns.values())).slice(start_row)


def _convert_serial_dates(texts: pl.Series, epoch: datetime) -> pl.Series:
    """Return a column of dates with its unformatted cells, which count days from `epoch`, as dates too."""
    is_date = texts.str.contains(r"^\d{4}-\d\d-\d\d(?: |$)")
    days = texts.cast(pl.Float64, strict=False)
    is_serial = days.is_between(*_SERIAL_DAY_RANGE).fill_null(False)
    if not is_serial.any() or 10 * is_date.sum() < is_serial.sum():
        return texts
    timestamps = pl.select(epoch + pl.duration(seconds=pl.lit(days.set(~is_serial, None) * 86_400).round())).to_series()
    return timestamps.dt.to_string("%F %T").str.strip_suffix(" 00:00:00").zip_with(is_serial, texts).alias(texts.name)
