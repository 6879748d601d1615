"""Export of a glm or a scorecard as a table, in CSV or as a workbook."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from outfold.converters.verification import ExportResult
from outfold.exceptions import OptionError
from outfold.io.writers import write_table
from outfold.model.model import Model

_MAX_BAND_WIDTH_PIXELS = 320
_NUMBER_FORMATS = {
    ("exposure", "actual", "expected"): "#,##0.0",
    ("count", "goods", "bads"): "#,##0",
    ("bad_rate",): "0.0%",
    ("from", "to", "min_prediction", "max_prediction"): "General",
}


def export_table(model: Model, suffix: str) -> ExportResult:
    """Return the rating table of `model` as the contents of a file with `suffix`."""
    if (frame := model.rating_table) is None:
        raise OptionError('`to="table"` needs a model that was fitted with `learner="glm"` or `learner="scorecard"`.')
    if suffix not in (".csv", ".xlsx"):
        raise OptionError(f'`to="table"` writes .csv or .xlsx, not {suffix or "a file without a suffix"}.')
    content = _format_workbook(frame) if suffix == ".xlsx" else _format_csv(frame)
    return ExportResult(content, engine="", row_count=0, max_relative_error=0.0, note=frame["note"][0])


def _format_csv(frame: pl.DataFrame) -> bytes:
    with TemporaryDirectory() as directory:
        write_table(frame, path := Path(directory) / "table.csv")
        return path.read_bytes()


def _format_workbook(frame: pl.DataFrame) -> bytes:
    """Return a workbook with the table on its first sheet, and the note on its second."""
    import xlsxwriter

    buffer, rows = io.BytesIO(), frame.drop("note")
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        sheet = workbook.add_worksheet("Table")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        formats: Any = {name: text for names, text in _NUMBER_FORMATS.items() for name in names if name in rows.columns}
        rows.write_excel(
            workbook,
            sheet,
            table_style="Table Style Light 1",
            column_formats=formats,
            dtype_formats={pl.Float64: "0.0000", pl.Int64: "0"},
            freeze_panes=(1, 2),
        )
        sheet.autofit(_MAX_BAND_WIDTH_PIXELS)
        notes = workbook.add_worksheet("Notes")
        notes.set_column(0, 0, 110)
        notes.write_string(0, 0, frame["note"][0], workbook.add_format({"text_wrap": True}))
    return buffer.getvalue()
