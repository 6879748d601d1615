"""Locate the header and the data rows of a file that may have titles, units and margins."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import median_high

import numpy as np
import polars as pl

from outfold.data.date_parsing import parse_timestamp
from outfold.data.limits import check_column_count
from outfold.data.raw_table import RawTable
from outfold.data.scalar_parsing import is_missing_token, parse_number
from outfold.exceptions import DataError, FileFormatError

SAMPLE_ROWS = 60

TextRows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class TableLayout:
    """The header of a file, and the index of its first data row."""

    data_start_row: int
    header: list[str]  # empty strings for unnamed columns
    skipped_rows: tuple[str, ...] = ()

    def build_raw_table(self, frame: pl.DataFrame, source_name: str, column_indices: Sequence[int]) -> RawTable:
        """Return the columns of `frame` at `column_indices`, without blank rows and repeated headers."""
        for index in set(range(frame.width)).difference(column_indices):
            if not _is_empty_column(frame.to_series(index)):
                raise FileFormatError(
                    f"Column {index + 1} of {source_name} has values but no name. Name it or remove it."
                )
        blank_row_count = 0
        if len(column_indices) > 1:  # in a table of one column, a blank row is a missing value
            frame, blank_row_count = self._filter_data_rows(frame, column_indices[0])
        names = build_column_names([self.header[index] for index in column_indices], source_name)
        columns = dict(zip(names, map(frame.to_series, column_indices), strict=True))
        return RawTable(columns, name=source_name, skipped_rows=("A blank row",) * blank_row_count, is_untyped=True)

    def _filter_data_rows(self, frame: pl.DataFrame, first_column_index: int) -> tuple[pl.DataFrame, int]:
        """Return the data rows of `frame`, and the number of blank rows between them, which shift row numbers."""
        first_column = frame.to_series(first_column_index)
        is_candidate = first_column.is_null()
        if first_column.dtype == pl.String:
            is_candidate |= first_column.str.strip_chars().is_in(["", self.header[first_column_index]])
        candidates = is_candidate.arg_true().to_numpy()
        if not len(candidates):
            return frame, 0
        texts = frame[candidates].select(pl.all().cast(pl.String).str.strip_chars().fill_null("")).to_numpy()
        blank_indices, is_data = candidates[(texts == "").all(axis=1)], np.ones(frame.height, bool)
        is_data[blank_indices] = is_data[candidates[(texts == np.array(self.header, object)).all(axis=1)]] = False
        data_indices = np.flatnonzero(is_data)
        start, stop = data_indices.min(initial=frame.height), data_indices.max(initial=0)
        return frame.filter(is_data), int(((start < blank_indices) & (blank_indices < stop)).sum())

    def find_non_empty_columns(self, frame: pl.DataFrame) -> list[int]:
        """Return the indices of the columns of `frame` that have a name or a value."""
        return [index for index, name in enumerate(self.header) if name or not _is_empty_column(frame.to_series(index))]


def _is_empty_column(texts: pl.Series) -> bool:
    return not (texts.str.strip_chars() != "").any()


def build_column_names(header_names: Sequence[str], source_name: str) -> list[str]:
    """Return `header_names` with `column_N` for each empty name. Raise `DataError` for a duplicate."""
    check_column_count(len(header_names), source_name)
    names = [name or f"column_{position}" for position, name in enumerate(header_names, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{source_name} has {count} columns named {name!r}. Rename or remove all but one.")
    return names


def detect_layout(parsed_rows: TextRows, has_header: bool, source_name: str) -> TableLayout:
    """Find the header among `parsed_rows`, the first rows of a file."""
    rows = {index: [text.strip() for text in row] for index, row in enumerate(parsed_rows) if "".join(row).strip()}
    if not rows:
        raise FileFormatError(f"{source_name} is empty.")
    if not has_header:
        return TableLayout(0, [""] * max(map(len, rows.values())))
    header_index = _find_header_row(rows)
    body = [row for index, row in rows.items() if index > header_index]
    if _is_data_row(rows[header_index], body):
        raise FileFormatError(
            f"{source_name} seems to have no header: row {header_index + 1} looks like data "
            f"({', '.join(rows[header_index][:3])[:60]}, ...). Add a row of column names, or pass `no_header=True`."
        )
    if header_index + 1 in rows and len(body) > 3 and _is_units_row(body[0], body[1:]):
        return TableLayout(header_index + 2, rows[header_index], ("The row of units under the header",))
    return TableLayout(header_index + 1, rows[header_index])


def _find_header_row(rows: dict[int, list[str]]) -> int:
    """Return the index of the first non-title row. A title has few values, or a better header below it."""
    row_indices = list(rows)
    widths = {index: sum(map(bool, row)) for index, row in rows.items()}  # in non-empty fields
    table_width = median_high(widths[index] for index in row_indices[len(row_indices) // 2 :])
    for index in row_indices[:-1]:
        has_unnamed_index = widths[index] == 1 and table_width == 2 and not rows[index][0] and len(rows[index]) == 2
        if has_unnamed_index or table_width == 1:
            return index
        if widths[index] > 1 and 2 * widths[index] >= table_width:
            return _refine_header_row(rows, widths, table_width, index)
    return row_indices[-1] if widths[row_indices[-1]] > widths[row_indices[0]] else row_indices[0]


def _refine_header_row(rows: dict[int, list[str]], widths: dict[int, int], table_width: int, header_index: int) -> int:
    """Return a header row below `header_index` that has more values or is separated from it, else that index."""
    row_indices = [index for index in rows if index >= header_index]
    next_index = row_indices[1]
    after_blank_index = next((after for before, after in pairwise(row_indices) if after > before + 1), next_index)
    first_full_index = next((index for index in row_indices[1:] if widths[index] >= table_width), next_index)
    for candidate in (next_index, after_blank_index, first_full_index):
        has_more_values = all(widths[index] < widths[candidate] for index in row_indices if index < candidate)
        is_separated = candidate == next_index and widths[candidate] >= table_width
        is_separated = is_separated and (next_index > header_index + 1 or widths[header_index] > widths[candidate])
        body = [rows[index] for index in row_indices if index > candidate]
        if (has_more_values or is_separated) and _is_header_row(rows[candidate], body):
            return candidate
    return header_index


def _is_header_row(row: list[str], body: TextRows) -> bool:
    """Return whether `row` has only words, one of them above a column of numbers or dates."""
    if any(map(is_number_or_date, row)):
        return False
    return any(
        not is_missing_token(text) and is_number_or_date_column(_get_column(body, index))
        for index, text in enumerate(row)
    )


def _is_data_row(row: list[str], body: TextRows) -> bool:
    values = [text for text in row if is_number_or_date(text)]
    if not values:
        repeated_count = sum(
            any(text in other[index : index + 1] for other in body) for index, text in enumerate(row) if text
        )
        return len(row) > 1 and row not in body and 2 * repeated_count > len(row)
    are_years = len(values) > 1 and all(re.match(r"(19|20)\d\d(\D|$)", text) for text in values)
    if (are_years and values == sorted(set(values))) or values == [str(index) for index in range(max(2, len(values)))]:
        return False  # a column for each year, or the names that pandas gives an array's columns
    if body and all(parse_number(text) is None for text in values) and not any(map(_has_dates, body)):
        return False  # a column for each period
    return not any(
        not is_number_or_date(text)
        and not is_missing_token(text)
        and is_number_or_date_column(_get_column(body, index))
        for index, text in enumerate(row)
    )


def _has_dates(row: Sequence[str]) -> bool:
    return any(is_number_or_date(text) and parse_number(text) is None for text in row)


def _is_units_row(row: list[str], body: TextRows) -> bool:
    """Return whether `row` has words only above numeric columns, or in brackets."""
    words = {index: text for index, text in enumerate(row) if text == "-" or not is_missing_token(text)}
    if len(row) < 2 or not words or any(map(is_number_or_date, row)):
        return False
    return all(text[0] in "([-" or is_number_or_date_column(_get_column(body, index)) for index, text in words.items())


def _get_column(body: TextRows, index: int) -> list[str]:
    return [row[index] for row in body if index < len(row)]


def is_number_or_date_column(texts: Sequence[str]) -> bool:
    """Return whether over 90 % of the non-missing `texts` are numbers or dates."""
    values = [text for text in texts if not is_missing_token(text)]
    return 10 * sum(map(is_number_or_date, values)) > 9 * len(values)


@lru_cache(4096)
def is_number_or_date(text: str) -> bool:
    """Return whether `text` parses as a number or a date."""
    if not any(map(str.isdigit, text[:20])):
        return False
    return (
        text.isdecimal()
        or parse_number(text) is not None
        or (
            re.search(r"\d\d.*\d\d", text) is not None
            and (parse_timestamp(text, True) or parse_timestamp(text, False)) is not None
        )
    )
