"""Parse delimited text, one block of lines at a time.

Polars parses a block that is strictly well formed. Any other goes to Python's `csv`, which reads a stray quote, such as
an inch mark, as text, and reports the line number of an error.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from outfold.data.decimal_marks import detect_table_decimal_mark
from outfold.data.limits import MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS, check_column_count
from outfold.data.raw_table import RawTable
from outfold.exceptions import FileFormatError, LimitError
from outfold.io.delimiter_detection import detect_delimiter, split_rows
from outfold.io.downcasting import (
    ColumnDtypes,
    downcast_table,
    has_only_canonical_numbers,
    infer_numeric_dtypes,
    update_dtypes,
)
from outfold.io.footer_detection import drop_footer, drop_subtotals
from outfold.io.header_detection import SAMPLE_ROWS, TableLayout, detect_layout
from outfold.parallel.threads import map_stream

_MAX_SAMPLE_CHARACTERS = 200_000
_LINE_PATTERN = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")


def read_delimited(
    blocks: Iterator[str], source_name: str, has_header: bool, decimal_mark: str | None
) -> Iterator[RawTable]:
    """Yield a table for each of `blocks`, which consist of whole lines, and at least one table."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    first_block = next(blocks, "").removeprefix("\ufeff")
    parser, layout, first_block = _detect_dialect_and_layout(first_block, source_name, has_header)
    column_indices: list[int] = []
    dtypes: ColumnDtypes = {}
    for block, frame, is_last in parser.parse_blocks(chain([first_block], blocks)):
        is_first, column_indices = not column_indices, column_indices or layout.find_non_empty_columns(frame)
        raw_table = layout.build_raw_table(frame, source_name, column_indices)
        decimal_mark = decimal_mark or _detect_block_decimal_mark(raw_table, block, parser.delimiter)
        skipped_rows = layout.skipped_rows * is_first + raw_table.skipped_rows
        raw_table = drop_subtotals(replace(raw_table, decimal_mark=decimal_mark, skipped_rows=skipped_rows))
        if is_last:
            yield downcast_table(drop_footer(raw_table), dtypes)
            return
        if is_first:
            dtypes = infer_numeric_dtypes(raw_table)
        raw_table = downcast_table(raw_table, dtypes)
        dtypes = update_dtypes(dtypes, raw_table)
        indexed_names = zip(column_indices, raw_table.columns, strict=True)
        parser.dtypes = {str(index): dtypes[name] for index, name in indexed_names if name in dtypes}
        yield raw_table


def _detect_block_decimal_mark(raw_table: RawTable, block: str, delimiter: str) -> str | None:
    if delimiter == "," and '"' not in block:
        return "."  # a decimal comma would need quotes
    return detect_table_decimal_mark(list(raw_table.columns.values()), None if delimiter == ";" else ".")


def _detect_dialect_and_layout(text: str, source_name: str, has_header: bool) -> tuple[_BlockParser, TableLayout, str]:
    """Return a parser, the layout, and `text` from its first data row."""
    matches = enumerate(islice(_LINE_PATTERN.finditer(text), 10 * SAMPLE_ROWS))
    lines = [match[0] for index, match in matches if index < 5 or match.start() < _MAX_SAMPLE_CHARACTERS]
    if declaration := re.match(r'"?sep=(.)"?\s*$', "".join(lines[:1])):
        text, lines[0] = "\n" + text[len(lines[0]) :], "\n"
    sample = [_unescape_quotes(line, " ,;|\t") for line in lines]
    delimiter = declaration[1] if declaration else detect_delimiter(sample)
    rows, end_lines = split_rows(sample, delimiter)
    if _has_row_names(rows, lines, delimiter):
        rows[0] = ["row.names", *rows[0]]
    check_column_count(max(map(len, rows), default=0), source_name)
    if len(rows) < 2 and len(lines) > len(rows):  # the first row may be malformed, and parsing it reports how
        list(_BlockParser(delimiter, len(rows[0]) if rows else 1, 0, source_name).parse_blocks([text]))
    layout = detect_layout(rows, has_header, source_name)
    header_line_count = end_lines[layout.data_start_row - 1] if layout.data_start_row else 0
    parser = _BlockParser(delimiter, len(layout.header), header_line_count, source_name)
    return parser, layout, text[sum(map(len, lines[:header_line_count])) :]


def _has_row_names(rows: list[list[str]], lines: list[str], delimiter: str) -> bool:
    """Return whether each data row starts with a name for which the header has no field, as R's `write.table` does."""
    body = [row for row in rows[1:] if row]
    return (
        len(body) > 1
        and all(len(row) == len(rows[0]) + 1 for row in body)
        and any(row[-1] for row in body)
        and len({row[0] for row in body}) == len(body)
        and (delimiter != "," or lines[1].startswith('"'))  # an unquoted decimal comma also adds a field
        and (len(rows[0]) > 1 or lines[0].startswith('"'))  # a single unquoted field is a title
    )


def _is_well_formed(text: str, delimiters: str) -> bool:
    """Return whether `text` has only strictly quoted or unquoted fields, separated by any of `delimiters`."""
    characters = "".join(f"\\x{{{ord(delimiter):x}}}" for delimiter in delimiters)
    field_pattern = f'(?:"(?:[^"]|"")*"|[^"{characters}\\r\\n]*)'
    return bool(
        pl.Series([text]).str.contains(f"^{field_pattern}(?:(?:[{characters}]|\\r?\\n){field_pattern})*$").item()
    )


def _unescape_quotes(text: str, delimiters: str) -> str:
    """Return `text` with each backslash-escaped quote doubled, if only that makes it well formed."""
    has_escapes = "\\" in text and '\\"' in text  # the search for one character is ten times faster
    if not has_escapes or _is_well_formed(text, delimiters):
        return text
    # MySQL also escapes backslashes. R does not.
    for candidate in (
        re.sub(r'\\(["\\])', lambda match: '""' if match[1] == '"' else "\\", text),
        text.replace('\\"', '""'),
    ):
        if _is_well_formed(candidate, delimiters):
            return candidate
    return text


class _ParseAttempt(NamedTuple):
    """The result of parsing `block` with Polars."""

    block: str
    dtypes: ColumnDtypes
    frame: pl.DataFrame | None = None  # None unless `block` is well formed
    line_count: int = 0


@dataclass
class _BlockParser:
    delimiter: str
    column_count: int
    line_count: int  # consumed so far
    source_name: str
    dtypes: ColumnDtypes = field(default_factory=dict)  # of the columns that have had only canonical numbers

    def parse_blocks(self, blocks: Iterable[str]) -> Iterator[tuple[str, pl.DataFrame, bool]]:
        """Yield each of `blocks`, its fields, and whether it is the last. Blocks that split a quoted field are joined.

        Polars parses ahead in parallel. A block is parsed again if `dtypes` has changed, so timing affects no result.
        """
        unparsed = ""
        attempts = map_stream(lambda pair: (*pair, self._parse_with_polars(pair[0])), pairwise(chain(blocks, [""])))
        for block, next_block, attempt in attempts:
            if unparsed or attempt.dtypes != self.dtypes:
                attempt = self._parse_with_polars(unparsed + block)
            self.line_count += attempt.line_count
            frame = (
                self._parse_with_csv_module(attempt.block, not next_block) if attempt.frame is None else attempt.frame
            )
            unparsed = unparsed + block if frame is None else ""
            if frame is not None:
                yield attempt.block, frame, not next_block

    @property
    def _string_dtypes(self) -> ColumnDtypes:
        return dict.fromkeys(map(str, range(self.column_count)), pl.String)

    def _parse_with_polars(self, block: str) -> _ParseAttempt:
        block, dtypes = _unescape_quotes(block, self.delimiter), self.dtypes
        if self.delimiter == " " or not self.delimiter.isascii() or not self._is_strict_csv(block):
            return _ParseAttempt(block, dtypes)
        data = f"{self.delimiter.join(self._string_dtypes)}\n{block}".encode()
        is_typed = dtypes and has_only_canonical_numbers(data, self.delimiter)
        for schema in [self._string_dtypes | dtypes, self._string_dtypes] if is_typed else [self._string_dtypes]:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(data, separator=self.delimiter, schema=schema)
                if '"' not in block and not _has_long_line(block):
                    return _ParseAttempt(block, dtypes, frame, frame.height)
                if _compute_max_field_length(frame) <= MAX_CELL_CHARACTERS:
                    line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) - 1
                    return _ParseAttempt(block, dtypes, frame, line_count)
                break
        return _ParseAttempt(block, dtypes)

    def _is_strict_csv(self, block: str) -> bool:
        if '"' not in block:
            return "\r" not in block or block.count("\r") == block.count("\r\n")
        return _is_well_formed(block, self.delimiter)

    def _parse_with_csv_module(self, block: str, is_last: bool) -> pl.DataFrame | None:
        """Return the fields of `block`, or None if it ends inside a quoted field."""
        reader = csv.reader(
            io.StringIO(block, newline=""), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        rows, line_number = [], self.line_count + 1
        try:
            for row in reader:
                if "".join(row[self.column_count :]).strip():
                    raise FileFormatError(
                        f"Line {line_number} of {self.source_name} has {len(row)} fields, but the header has "
                        f"{self.column_count}. Quote any field that contains {self.delimiter!r}."
                    )
                if (length := max(map(len, row), default=0)) > MAX_CELL_CHARACTERS:
                    raise LimitError(
                        f"Line {line_number} of {self.source_name} has a field of {length:,} characters, and the limit "
                        f"is {MAX_CELL_CHARACTERS:,}. Shorten the field, or save the table as Parquet."
                    )
                rows.append(row[: self.column_count] + [""] * (self.column_count - len(row)))
                line_number = self.line_count + reader.line_num + 1
        except csv.Error as error:
            if "end of data" in str(error) and not is_last:
                return None
            cause = 'a quote that is not closed at the end of its field. Inside quotes, escape a quote as ""'
            if "limit" in str(error):
                cause = f"an unclosed quote, or a field over the limit of {MAX_CELL_CHARACTERS:,} characters"
            raise FileFormatError(f"Line {line_number} of {self.source_name} has {cause}.") from None
        self.line_count += reader.line_num
        return pl.DataFrame(rows, self._string_dtypes, orient="row").select(pl.all().replace("", None))


def _has_long_line(block: str) -> bool:
    step = MAX_CELL_CHARACTERS // 2
    return any(block.find("\n", start, start + step) < 0 for start in range(0, len(block) - step, step))


def _compute_max_field_length(frame: pl.DataFrame) -> int:
    max_lengths = frame.select(pl.col(pl.String).str.len_bytes().max())
    return max((length or 0 for column in max_lengths for length in column), default=0)
