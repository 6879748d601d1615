"""Synthetic files and frames in the forms that statistical packages, databases and spreadsheets write."""

from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from outfold.data.coercion import coerce_table, infer_and_coerce_table
from outfold.data.column_options import ColumnRoleOptions
from outfold.data.limits import MAX_CELL_CHARACTERS
from outfold.data.schema import Role
from outfold.data.special_codes import find_codes, format_code
from outfold.data.table import Kind
from outfold.data.target_inference import infer_target
from outfold.exceptions import DataError, FileFormatError, LimitError
from outfold.io.readers import read_table
from outfold.io.writers import to_frame


def read_columns(source):
    return {name: series.to_list() for name, series in read_table(source).columns.items()}


def read_typed(source, **options):
    schema, table, _ = infer_and_coerce_table(read_table(source), ColumnRoleOptions(**options))
    return schema, to_frame(table).to_dict(as_series=False)


def build_policy_lines(subtotal_template):
    lines = ["policy,region,age,premium"]
    for group_index, region in enumerate(["north", "south", "east"]):
        premiums = [100 + 7 * index + group_index for index in range(5)]
        lines += [f"P{group_index}{index},{region},{30 + index},{amount}" for index, amount in enumerate(premiums)]
        lines.append(subtotal_template.format(region=region, total=sum(premiums)))
    return "\n".join(lines)


@pytest.mark.parametrize(
    "template",
    [
        ",{region} Total,,{total}",
        ",{region} Average,,114",
        "Total for {region},,,{total}",
        ",Subtotal,,{total}",
        ",,,{total}",
        '"","{region} Total","","{total}"',
        "all,{region} Total,35,{total}",
    ],
)
def test_read_table_skips_and_counts_subtotals(template, write_file):
    raw_table = read_table(write_file(build_policy_lines(template)))
    assert (raw_table.row_count, len(raw_table.skipped_rows)) == (15, 3)


@pytest.mark.parametrize("template", ["Q{total},Total loss,,900", ",{region},,900"])
def test_read_table_keeps_incomplete_rows_that_are_not_subtotals(template, write_file):
    assert read_table(write_file(build_policy_lines(template))).row_count == 18


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_read_table_reads_r_write_table(delimiter, write_file):
    rows = ['"note"|"x"', r'"1"|"a, \"b\" c"|1.5', '"2"|"d"|2', r'"3"|"5\""|NA']
    path = write_file("\n".join(rows).replace("|", delimiter))
    assert read_columns(path) == {
        "row.names": ["1", "2", "3"],
        "note": ['a, "b" c', "d", '5"'],
        "x": ["1.5", "2", "NA"],
    }
    assert read_typed(path)[0]["row.names"].role is Role.ID


def test_read_table_keeps_backslash_at_end_of_quoted_field(write_file):
    assert read_columns(write_file('path,x\n"C:\\a\\",1\n"C:\\b\\",2\n'))["path"] == ["C:\\a\\", "C:\\b\\"]


def test_read_table_rejects_extra_field_from_unquoted_decimal_comma(write_file):
    with pytest.raises(FileFormatError, match="has 3 fields"):
        read_table(write_file("id,x\n1,12,5\n2,13,5\n3,1,25\n"))


def test_infer_schema_rejects_ambiguous_number_where_columns_have_both_marks(write_file):
    text = "a;b;c\n1.250;1,5;2.5\n519;1,250;2.125\n"
    with pytest.raises(DataError, match="decimal="):
        read_typed(write_file(text))
    assert read_typed(write_file(text.replace("1.250", "7")))[1] == {"a": [7, 519], "b": [1.5, 1.25], "c": [2.5, 2.125]}


def test_read_table_accepts_periods_as_column_names(write_file):
    assert list(read_columns(write_file("shop,01/2022,02/2022\na,1,2\nb,3,4\n"))) == ["shop", "01/2022", "02/2022"]


@pytest.mark.parametrize("quote", ["", '"'])
def test_read_table_names_field_over_size_limit(quote, write_file):
    with pytest.raises(LimitError, match=r"Line 3 .* field of 1,000,001 characters"):
        read_table(write_file(f"note,x\na,1\n{quote}{'b' * (MAX_CELL_CHARACTERS + 1)}{quote},2\n"))


def save_sheet(path, rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    return path


def test_read_table_fills_merged_cells_and_converts_serial_dates(tmp_path):
    days = [date(2023, 5, 14), 45061, date(2023, 5, 16), 45063.5]
    rows = [[None, region, day, 45000] for region, day in zip(["north", None, None, "south"], days, strict=True)]
    path = save_sheet(tmp_path / "a.xlsx", [[], [None, "region", "day", "amount"], *rows], ["B3:B4"])
    assert read_columns(path) == {
        "region": ["north", "north", None, "south"],
        "day": ["2023-05-14", "2023-05-15", "2023-05-16", "2023-05-17 12:00:00"],
        "amount": ["45000"] * 4,
    }


def test_read_table_names_formulas_without_stored_values(tmp_path):
    rows = [["x", "double"], *([index, f"=A{index + 2}*2"] for index in range(4))]
    with xlsxwriter.Workbook(tmp_path / "zeros.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    for path in (tmp_path / "zeros.xlsx", save_sheet(tmp_path / "empty.xlsx", rows)):
        with pytest.raises(FileFormatError, match=r"Column 2 .* formulas without stored values"):
            read_table(path)


def test_read_table_names_unsupported_parquet_encoding(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": [Decimal("1.5")]}), path, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    with pytest.raises(FileFormatError, match=r"unsupported encoding.*DeltaByteArray"):
        read_table(path)


def test_read_table_reads_int96_placeholder_dates(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2020, 1, 2)]
    pq.write_table(
        pa.table({"day": days}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_columns(tmp_path / "a.parquet") == {"day": days}


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h"])
def test_read_table_reads_periods_as_start_dates(frequency, tmp_path):
    frame = pd.DataFrame({"period": pd.period_range("2022-05-04", periods=3, freq=frequency)})
    frame.to_parquet(tmp_path / "a.parquet")
    expected = frame["period"].dt.start_time.to_list()
    assert read_typed(frame)[1]["period"] == read_typed(tmp_path / "a.parquet")[1]["period"] == expected


def test_read_table_keeps_order_of_ordered_categories_only(tmp_path):
    order, values = ("low", "medium", "high"), ["high", "low", "medium"]
    frame = pd.DataFrame({"grade": pd.Categorical(values, order, ordered=True), "other": pd.Categorical(values, order)})
    frame.to_parquet(tmp_path / "a.parquet")
    enum_frame = pl.DataFrame({"grade": pl.Series(values, dtype=pl.Enum(order)), "other": values})
    for source in (frame, tmp_path / "a.parquet", enum_frame):
        schema, columns = read_typed(source)
        assert (schema["grade"].category_order, schema["other"].category_order) == (order, ())
        assert columns["grade"] == values


def test_read_table_reads_named_index_levels_as_ids(tmp_path):
    frame = pd.DataFrame({"customer": [7, 7, 9], "month": [1, 2, 1], "x": [0.5, 1.5, 2.5]}).set_index(
        ["customer", "month"]
    )
    assert read_typed(frame)[0].id_names == ["customer", "month"]
    schema = read_typed(frame, group="customer", keep=("month",))[0]
    assert (schema["customer"].role, schema.input_names) == (Role.GROUP, ["month", "x"])
    frame.rename_axis([None, None]).to_parquet(tmp_path / "a.parquet")
    assert read_typed(tmp_path / "a.parquet")[0].input_names == ["x"]


def test_read_table_decodes_bytes():
    for frame in (
        pd.DataFrame({"flag": [b"Y", "é".encode(), None]}),
        pl.DataFrame({"flag": [b"Y", "é".encode(), None]}),
    ):
        assert read_typed(frame)[1]["flag"] == ["Y", "é", None]


@pytest.mark.parametrize(("file_format", "suffix"), [("xport", "xpt"), ("dta", "dta"), ("sav", "sav")])
def test_read_table_reads_statistical_file(file_format, suffix, tmp_path):
    days, times = [date(1959, 5, 4), date(2024, 2, 29)], [datetime(2024, 1, 1, 12, 34, 56), datetime(2020, 1, 2, 3)]
    frame = pl.DataFrame({"amount": [1.125, None], "region": ["north", "south"], "day": days, "time": times})
    getattr(pyreadstat, f"write_{file_format}")(frame, tmp_path / f"a.{suffix}")
    assert read_columns(tmp_path / f"a.{suffix}") == frame.to_dict(as_series=False)
    (tmp_path / f"b.{suffix}").write_text("x,y\n1,2\n")
    with pytest.raises(FileFormatError, match="Cannot read"):
        read_table(tmp_path / f"b.{suffix}")


def test_read_table_reads_monthly_date_formats(tmp_path):
    pyreadstat.write_dta(pl.DataFrame({"month": [748.0]}), tmp_path / "a.dta", variable_format={"month": "%tm"})
    pyreadstat.write_xport(pl.DataFrame({"month": [22766.0]}), tmp_path / "a.xpt", variable_format={"month": "MONYY7."})
    assert read_columns(tmp_path / "a.dta") == read_columns(tmp_path / "a.xpt") == {"month": [date(2022, 5, 1)]}


@pytest.mark.parametrize("file_format", ["dta", "sav"])
def test_read_table_keeps_special_missing_values(file_format, tmp_path):
    path = tmp_path / f"a.{file_format}"
    if file_format == "dta":
        labels, frame = [".b", ".a"], pd.DataFrame({"x": [1.125, "a", 70.0, "b"]})
        pyreadstat.write_dta(frame, path, missing_user_values={"x": ["a", "b"]})
    else:
        labels, frame = ["71", "72"], pd.DataFrame({"x": [1.125, 71, 70, 72]})
        pyreadstat.write_sav(frame, path, missing_ranges={"x": [{"lo": 71, "hi": 79}]})
    schema, columns = read_typed(path)
    assert columns["x"] == [1.125, None, 70, None]
    codes = find_codes(coerce_table(read_table(path), schema)[0]["x"])
    assert [format_code(code, Kind.NUMBER) for code in codes] == labels
    assert set(infer_target(read_table(path), "x").labels) == {1.125, 70}
