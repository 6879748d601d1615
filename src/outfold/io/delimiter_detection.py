"""Detect the field delimiter of a text file."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from outfold.data.scalar_parsing import parse_number
from outfold.io.header_detection import SAMPLE_ROWS

_DELIMITERS = "\t;|,"  # on a tie the first wins, since a comma is the likeliest to be part of a field


def detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter of a file that starts with `lines`."""
    scores = {delimiter: _score_delimiter(split_rows(lines, delimiter)[0], delimiter) for delimiter in _DELIMITERS}
    if len(lines) > 1 and re.match(r'"[^"]*" "', lines[0]):  # as R writes it, with any delimiter inside the quotes
        return " "
    best_delimiter = max(scores, key=scores.__getitem__)
    if scores[best_delimiter]:
        return best_delimiter
    words = [word for line in lines[1:SAMPLE_ROWS] for word in line.split()[:20]]
    widths = [len(row) for row in split_rows(lines, " ")[0] if row]
    is_rectangular = (
        len(set(widths)) == 1 or (widths[0] > 1 and set(widths[1:]) == {widths[0] + 1}) if widths else False
    )
    return " " if is_rectangular and 2 * sum(parse_number(word) is not None for word in words) > len(words) else ","


def split_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the first `SAMPLE_ROWS` rows of `lines`, and the line number on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, end_lines = [], []
    with suppress(csv.Error):  # the parser raises the same error later, with its line number
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row[:-1] if delimiter == " " and row[-1:] == [""] else row)
            end_lines.append(reader.line_num)
    return rows, end_lines


def _score_delimiter(parsed_rows: list[list[str]], delimiter: str) -> float:
    """Return a score that is high if all rows, including the first, have equal widths and no other delimiter."""
    rows = [row for row in parsed_rows if "".join(row).strip()]
    multi_field_rows = [row for row in rows if len(row) > 1]
    if not multi_field_rows or (len(rows[0]) == 1 and len(multi_field_rows) < min(len(rows) / 2, len(rows) - 5)):
        return 0
    if len(rows[0]) == 1 and len(multi_field_rows) == 1:
        return 0  # a title, a header and no data is less likely than one field with this character
    width, modal_row_count = Counter(map(len, multi_field_rows)).most_common(1)[0]
    fields = [field[:100] for row in multi_field_rows for field in row[:20]]
    other_delimiter = re.compile(r"[\t;|]" if delimiter == "," else r"[\t;|]|\D,|,\D|,.*,")
    purity = 1.1 - sum(other_delimiter.search(field) is not None for field in fields) / len(fields)
    return (len(multi_field_rows) + modal_row_count) * purity * (3 if len(rows[0]) >= width else 1)
