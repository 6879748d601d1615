"""Detect and drop subtotal rows, total rows and footnotes."""

import math
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from outfold.data.column_parsing import parse_numbers
from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.scalar_parsing import format_scalar, normalize_text, parse_number
from outfold.data.table import Array
from outfold.io.header_detection import SAMPLE_ROWS, is_number_or_date, is_number_or_date_column

_TOTAL_LABEL_PATTERN = (
    r"(?:grand |sub-?)?totals?|summe|zwischensumme|gesamt\w*|insgesamt|итого?|всего|합계|총계|소계|[合总]计|合計"
)
_FOOTER_LABEL_PATTERN = re.compile(rf"(?:grand |sub-?)?totals?\b.*|(?:{_TOTAL_LABEL_PATTERN}|sum|average|mean)\W*")
_AGGREGATE_PATTERN = rf"(?:{_TOTAL_LABEL_PATTERN}|sum|average|count|ergebnis)"
# A label such as `north Total` or `Total for north`. One of the two groups is the name of the rows' group.
_GROUP_LABEL_PATTERN = rf"(?i)^\s*(?:(.*?)\W*\b{_AGGREGATE_PATTERN}|{_AGGREGATE_PATTERN}\b(?: for)?\W*(.*?))[\s:.]*$"
_MAX_FOOTER_ROWS = 10
_MAX_LABEL_LENGTH = 80
_MAX_CHECKED_SUBTOTALS = 8


def drop_subtotals(raw_table: RawTable) -> RawTable:
    """Drop the subtotal rows of `raw_table`, and record them in `skipped_rows`."""
    return _drop_group_subtotals(_drop_total_rows(raw_table))


def _drop_group_subtotals(raw_table: RawTable) -> RawTable:
    """Drop the rows that aggregate the rows above them, as their labels or their sums show."""
    if len(raw_table.columns) < 2 or not raw_table.row_count:
        return raw_table
    descriptions: dict[int, str] = {}
    for labels in _find_label_columns(raw_table):
        indices = _find_labelled_subtotals(raw_table, labels).tolist()
        descriptions |= {index: f"The row {labels[index].strip()[:40]!r}" for index in indices}
    unlabelled_indices = _is_blank(next(iter(raw_table.columns.values()))).arg_true().to_numpy()
    if not descriptions and len(unlabelled_indices) > 2 and _has_group_sums(raw_table, unlabelled_indices):
        descriptions = dict.fromkeys(unlabelled_indices.tolist(), "A row of subtotals")
    if not descriptions:
        return raw_table
    data_rows = raw_table.take(np.delete(np.arange(raw_table.row_count), list(descriptions)))
    return replace(data_rows, skipped_rows=(*raw_table.skipped_rows, *descriptions.values()))


def _find_label_columns(raw_table: RawTable) -> list[pl.Series]:
    """Return the text columns of `raw_table` that contain a word such as `total`."""
    candidates = {
        str(position): labels
        for position, labels in enumerate(raw_table.columns.values())
        # Among numbers, only the first column may have labels.
        if labels.dtype == pl.String and (_has_text(labels) if position == 0 else parse_number(labels[0] or "") is None)
    }
    # One search of a joined column is twice as fast as a search of each value.
    matches = pl.DataFrame(candidates).select(pl.all().str.join("\n").str.contains(f"(?i){_AGGREGATE_PATTERN}"))
    return [candidates[match.name] for match in matches if match.item()]


def _find_labelled_subtotals(raw_table: RawTable, labels: pl.Series) -> Array:
    """Return the indices of the rows whose entry in `labels`, such as `north Total`, marks a subtotal.

    Since `Total loss` is a category, most of these rows must hold sums, or name their group once and have a blank.
    """
    indices = labels.str.contains(f"(?i){_AGGREGATE_PATTERN}").arg_true().to_numpy().astype(np.intp)
    if not len(indices := indices[labels.gather(indices).str.len_chars().to_numpy() <= _MAX_LABEL_LENGTH]):
        return indices
    names = (
        labels.gather(indices)
        .str.extract_groups(_GROUP_LABEL_PATTERN)
        .struct.unnest()
        .select(pl.coalesce(pl.all()))
        .to_series()
    )
    indices, names = indices[names.is_not_null().to_numpy()], names.drop_nulls()
    if not 0 < 2 * len(indices) < raw_table.row_count:
        return indices[:0]
    previous_names = labels.forward_fill().gather((indices - 1).clip(0)).str.strip_chars()
    has_blank = any(_is_blank(column).all() for column in raw_table.take(indices).columns.values())
    is_named = 3 * (names == previous_names).sum() >= 2 * len(indices) and 2 * names.n_unique() > len(indices)
    is_confirmed = (has_blank and is_named) or ((has_blank or len(indices) > 2) and _has_group_sums(raw_table, indices))
    return indices if is_confirmed else indices[:0]


def _has_text(texts: pl.Series) -> bool:
    return texts.cast(pl.Float64, strict=False).null_count() > texts.null_count()


def _is_blank(column: pl.Series) -> pl.Series:
    return (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()


def _has_group_sums(raw_table: RawTable, row_indices: Array) -> bool:
    """Return whether, in some column, most rows at `row_indices` hold the sum of the rows since the previous one."""
    bounds = list(pairwise([-1, *row_indices[:_MAX_CHECKED_SUBTOTALS].tolist()]))
    groups = [(raw_table.take(slice(start + 1, stop)), stop) for start, stop in bounds]
    for name, column in raw_table.columns.items():
        totals = cast_to_string(column.gather([stop for _, stop in groups])).fill_null("")
        sum_count = sum(_is_column_sum(total, rows, name) for total, (rows, _) in zip(totals, groups, strict=True))
        if 3 * sum_count >= 2 * len(groups):
            return True
    return False


def _drop_total_rows(raw_table: RawTable) -> RawTable:
    """Drop the rows of `raw_table` that start with a total label, unless `Total` may be a category."""
    labels = next(iter(raw_table.columns.values()), None)
    if labels is None or labels.dtype != pl.String or len(raw_table.columns) < 2:
        return raw_table
    is_total = labels.str.contains(rf"(?i)^\s*(?:{_TOTAL_LABEL_PATTERN})[\s:.]*$").fill_null(False).to_numpy()
    if not 0 < 2 * is_total[:-1].sum() < raw_table.row_count:
        return raw_table
    total_rows, data_rows = raw_table.take(is_total), raw_table.take(~is_total)
    has_new_nulls = any(
        column.null_count() == total_rows.row_count and not data_rows.columns[name].has_nulls()
        for name, column in total_rows.columns.items()
    )
    if not (has_new_nulls or is_number_or_date_column(_get_leading_texts(labels.filter(~is_total)))):
        return raw_table
    descriptions = (f"The row {label.strip()!r}" for label in labels.filter(is_total))
    return replace(data_rows, skipped_rows=(*raw_table.skipped_rows, *descriptions))


def drop_footer(raw_table: RawTable) -> RawTable:
    """Drop the footer rows of `raw_table`, and record them in `skipped_rows`."""
    for _ in range(min(_MAX_FOOTER_ROWS, raw_table.row_count - 1)):
        last_row = {name: (format_scalar(column[-1]) or "").strip() for name, column in raw_table.columns.items()}
        preceding = raw_table.head(raw_table.row_count - 1)
        if len(last_row) < 2 or not (_is_totals_row(last_row, preceding) or _is_footnote_row(last_row, preceding)):
            break
        label = next(filter(None, last_row.values()))[:40]
        raw_table = replace(preceding, skipped_rows=(*raw_table.skipped_rows, f"The footer row {label!r}"))
    return raw_table


def _is_totals_row(last_row: dict[str, str], preceding: RawTable) -> bool:
    """Return whether `last_row` has column sums, or a total label (which may be a category) and atypical values."""
    label_name, *other_names = (name for name, value in last_row.items() if value)
    if not _FOOTER_LABEL_PATTERN.fullmatch(normalize_text(last_row[label_name])):
        numeric_names = [name for name, value in last_row.items() if is_number_or_date(value)]
        return (
            preceding.row_count >= 5
            and len(numeric_names) > 1
            and all(_is_column_sum(last_row[name], preceding, name) for name in numeric_names)
        )
    if (cast_to_string(preceding.columns[label_name]) == last_row[label_name]).any():
        return False
    has_new_nulls = any(not value and not preceding.columns[name].has_nulls() for name, value in last_row.items())
    return (
        is_number_or_date_column(_get_leading_texts(preceding.columns[label_name]))
        or (has_new_nulls and all(is_number_or_date(last_row[name]) for name in other_names))
        or any(_is_column_sum(last_row[name], preceding, name) for name in other_names)
    )


def _is_footnote_row(last_row: dict[str, str], preceding: RawTable) -> bool:
    """Return whether `last_row` has only an atypical first value, such as `Source: claims system` under ids."""
    (name, value), *others = last_row.items()
    if len(others) < 2 or any(text for _, text in others) or is_number_or_date(value):
        return False
    is_prose = ": " in value or len(value.split()) > 3 or not any(map(str.isalnum, value))
    leading_texts = _get_leading_texts(preceding.columns[name].head(max(1, preceding.row_count - _MAX_FOOTER_ROWS)))
    if " " in value and is_number_or_date_column(leading_texts):
        return True
    return is_prose and all(" " not in text.strip() and text != value for text in leading_texts)


def _get_leading_texts(column: pl.Series) -> list[str]:
    return cast_to_string(column.drop_nulls().head(SAMPLE_ROWS)).to_list()


def _is_column_sum(value: str, preceding: RawTable, name: str) -> bool:
    decimal_mark = preceding.decimal_mark or "."
    if not (total := parse_number(value, decimal_mark)):
        return False
    numbers = np.nan_to_num(np.asarray(parse_numbers(preceding.columns[name], decimal_mark).values, np.float64))
    with np.errstate(over="ignore", invalid="ignore"):
        return int(np.count_nonzero(numbers)) > 1 and math.isclose(total, numbers.sum(), rel_tol=1e-6, abs_tol=0.005)
