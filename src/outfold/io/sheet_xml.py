"""What a worksheet's XML says beyond its values: its size, merged cells, and formulas without a stored result."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath
from xml.etree import ElementTree

import polars as pl

_NON_EMPTY_CELL_PATTERN = r'<c r="[A-Z]+\d+"[^>]*[^/]>|<c r="[A-Z]+\d+">'
_MERGED_RANGE_PATTERN = re.compile(r'<mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FORMULA_PATTERN = re.compile(r'<c r="([A-Z]+)(\d+)"([^>]*)><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>([^<]*))?')


@dataclass
class SheetStructure:
    """Cell positions of one sheet. Row and column indices start at 0, in cell A1."""

    epoch: datetime = datetime(1899, 12, 30)  # the date with the serial number 0
    row_count: int = 0
    column_indices: set[int] = field(default_factory=set)  # that have a value or a formula
    merged_ranges: list[tuple[int, int, int]] = field(default_factory=list)  # the column, first row and last row
    uncalculated_cells: list[tuple[int, int]] = field(default_factory=list)  # the column and row of each such formula

    @property
    def cell_count(self) -> int:
        """The size of the range that the reader would allocate, which one distant cell can inflate."""
        return self.row_count * (max(self.column_indices, default=-1) + 1)


def read_sheet_structures(archive: zipfile.ZipFile) -> dict[str, SheetStructure]:
    """Return the structure of each worksheet of the xlsx `archive`, by name."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    members = {node.get("Id"): str(PurePosixPath("/xl", node.get("Target", "")))[1:] for node in relationships}
    # A writer that does not calculate stores 0 for every formula, and requests a calculation on load.
    has_placeholders = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    is_1904 = any(node.get("date1904") in ("1", "true") for node in workbook.iterfind("{*}workbookPr"))
    epoch = datetime(1904, 1, 1) if is_1904 else SheetStructure.epoch
    return {
        sheet.get("name", ""): _read_structure(archive, members[value], epoch, has_placeholders)
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in members
    }


def _read_structure(archive: zipfile.ZipFile, member: str, epoch: datetime, has_placeholders: bool) -> SheetStructure:
    structure, zero_cells, calculated_columns = SheetStructure(epoch), [], set()
    for text in _read_row_blocks(archive, member):
        cells = pl.Series([text]).str.extract_all(_NON_EMPTY_CELL_PATTERN).explode().drop_nulls()
        structure.column_indices.update(map(_parse_column_letters, cells.str.extract("([A-Z]+)").unique()))
        structure.row_count = max([structure.row_count, *map(int, cells.tail(1).str.extract(r"(\d+)"))])
        for letters, first, last in _MERGED_RANGE_PATTERN.findall(text):
            structure.merged_ranges.append((_parse_column_letters(letters), int(first) - 1, int(last) - 1))
        for letters, row, attributes, value in _FORMULA_PATTERN.findall(text) if "<f" in text else ():
            cell = (_parse_column_letters(letters), int(row) - 1)
            if not value and 't="str"' not in attributes:
                structure.uncalculated_cells.append(cell)
            elif value == "0" and has_placeholders:
                zero_cells.append(cell)
            else:
                calculated_columns.add(cell[0])
    structure.uncalculated_cells += [cell for cell in zero_cells if cell[0] not in calculated_columns]
    return structure


def _read_row_blocks(archive: zipfile.ZipFile, member: str) -> Iterator[str]:
    """Yield the XML of `member` in blocks that do not split a cell, unless it is very long."""
    with archive.open(member) as sheet:
        remainder = ""
        while block := sheet.read(1 << 22).decode("latin-1"):
            text = remainder + block
            split_index = max(text.rfind("<c "), text.rfind("<mergeCell "), len(text) - (1 << 17), 0)
            yield text[:split_index]
            remainder = text[split_index:]
        yield remainder


def _parse_column_letters(letters: str) -> int:
    return sum(26**exponent * (ord(letter) - 64) for exponent, letter in enumerate(reversed(letters))) - 1
