import gzip
import subprocess
import sys
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from outfold.data.coercion import infer_and_coerce_table
from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.table import CategoricalArray
from outfold.exceptions import InputError
from outfold.io.readers import ReadOptions, estimate_shape, list_partitions, read_batches, read_table
from outfold.parallel.threads import limit_threads

CLEAN = "region,age,premium\nNorth,41,1250.75\nSouth,29,310.5\nNorth,57,88.25\nWest,33,940.0\n"
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "region": ["North", "South", "North", "West"],
    "age": [41, 29, 57, 33],
    "premium": [1250.75, 310.5, 88.25, 940],
}
FILE_VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " ").replace("\n", " \n"),
    "German": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "declared separator": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "title": "Policies, March\n\n" + CLEAN,
    "title among separators": "Policies,,\n,,\n" + CLEAN,
    "title with commas in a semicolon file": "Policies, all, 2024\nBy Ann, Berlin\n" + CLEAN.replace(",", ";"),
    "export details": "Exported by,Ann\nDate,2024-03-01\n\n" + CLEAN,
    "group headings": "Where,Who,\n" + CLEAN,
    "units": f"{HEADER}\n,years,EUR\n{BODY}",
    "blank rows": CLEAN.replace("\nSouth", "\n\n  \n,,\nSouth") + ",,\n\n",
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("\nWest", f"\n{HEADER}\nWest"),
    "repeated header after a blank row": CLEAN.replace("\nSouth", f"\n\n{HEADER}\nSouth"),
    "title as wide as the table": "Policies, all regions, March\n\n" + CLEAN,
    "title wider than the table": "Policies, all regions, March, final\n" + CLEAN,
    "totals": CLEAN + "Total,,2589.5\n",
    "totals and a note": CLEAN + "Итого,160,2589.5\n\nSource: policy system\n",
}


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for sheet_name, rows in sheets.items():
        sheet = workbook.create_sheet(sheet_name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def coerce_to_lists(raw_table):
    """Return the typed columns of `raw_table` as lists, with None for missing values."""
    return {
        name: values.to_list()
        if isinstance(values, CategoricalArray)
        else pl.Series(values, nan_to_null=True).to_list()
        for name, values in infer_and_coerce_table(raw_table)[1].columns.items()
    }


def to_strings(raw_table):
    return {name: cast_to_string(column).to_list() for name, column in raw_table.columns.items()}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_read_table_detects_layout_and_dialect(variant, write_file):
    assert coerce_to_lists(read_table(write_file(FILE_VARIANTS[variant]))) == EXPECTED


def test_readers_agree_across_source_formats(tmp_path):
    frame = pl.DataFrame(EXPECTED)
    frame.write_parquet(tmp_path / "data[1].parquet")
    frame.write_ipc(tmp_path / "data.arrow")
    frame.write_csv(tmp_path / "data[1].csv")
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", CLEAN)
        archive.writestr("__MACOSX/._data.csv", "")
    save_workbook(tmp_path / "data.xlsx", data=[["Policies"], [], frame.columns, *frame.rows(), ["Total", None, 9]])
    (tmp_path / "directory").mkdir()
    frame[:1].write_parquet(tmp_path / "directory" / "a.parquet")
    frame[1:, ::-1].write_parquet(tmp_path / "directory" / "b.parquet")
    assert len(list_partitions(tmp_path / "directory")) == 2
    frames = [frame, frame.lazy(), pd.DataFrame(EXPECTED), pd.DataFrame(EXPECTED).convert_dtypes()]
    for source in [*tmp_path.iterdir(), *frames, pd.DataFrame(EXPECTED).astype({"region": "category", "age": object})]:
        assert coerce_to_lists(read_table(source)) == EXPECTED
        assert coerce_to_lists(RawTable.concat(list(read_batches(source, rows=3)))) == EXPECTED
        assert estimate_shape(source) == (4, 3)


def test_read_table_adds_hive_partition_column(tmp_path):
    pl.DataFrame({"n": [1, 2], "region": ["North East", "West"]}).write_parquet(tmp_path, partition_by="region")
    for file in tmp_path.rglob("*.parquet"):
        pl.read_parquet(file.read_bytes()).drop("region", strict=False).write_parquet(file)
    assert coerce_to_lists(read_table(tmp_path)) == {"n": [1, 2], "region": ["North East", "West"]}


def test_read_table_reports_skipped_row(write_file):
    (finding,) = infer_and_coerce_table(read_table(write_file(FILE_VARIANTS["totals"])))[2].to_findings()
    assert (finding.kind, "'Total'" in finding.message) == ("skipped_rows", True)


@pytest.mark.parametrize("row", ["Total,30,500", "South East,,", ",30,500"])
def test_read_table_keeps_ambiguous_last_row(row, write_file):
    assert read_table(write_file(f"{CLEAN}{row}\n")).row_count == 5


def test_read_table_parses_inch_marks_as_text(write_file):
    raw_table = read_table(write_file('part,n\n5" pipe,1\nbolt,2\n7" pipe,3\n"a ""b"", c",4\n'))
    assert to_strings(raw_table)["part"] == ['5" pipe', "bolt", '7" pipe', 'a "b", c']


@pytest.mark.parametrize("preceding_row_count", [1, 700])
@pytest.mark.parametrize(("row", "cause"), [("1,2,3", "3 fields"), ('1,"open', "quote")])
def test_read_table_reports_line_of_malformed_row(preceding_row_count, row, cause, write_file, small_blocks):
    with pytest.raises(InputError, match=f"Line {preceding_row_count + 3} .*{cause}"):
        read_table(write_file("Title\na,b\n" + "1,2\n" * preceding_row_count + f"{row}\n" + "1,2\n" * 400))


def test_read_table_preserves_special_column_names(write_file):
    names = ["size, m", "x[0]", "net pay", "net_pay", "*", "^id$", "prediction", "나이"]
    path = write_file(",".join(f'"{name}"' for name in [*names, ""]) + "\n" + "1,2,3,4,5,6,7,8,9\n" * 2)
    assert infer_and_coerce_table(read_table(path))[1].get_names() == [*names, "column_9"]
    assert infer_and_coerce_table(read_table(pl.DataFrame(dict.fromkeys(names, (1, 2)))))[1].get_names() == names


@pytest.mark.parametrize("text", ["1,2,3\n4,5,6\n", BODY, "485 477 \n483 458 \n", "a,x\nb,y\na,y\nb,x\n"])
def test_read_table_requires_no_header_option_for_headerless_file(text, write_file):
    with pytest.raises(InputError, match="no_header=True"):
        read_table(write_file(text))
    raw_table = read_table(write_file(text), ReadOptions(header=False))
    assert (raw_table.row_count, next(iter(raw_table.columns))) == (text.count("\n"), "column_1")


@pytest.mark.parametrize("header", ["0,1,2", "2021,2022,2023", "10,20,target"])
def test_read_table_accepts_numeric_column_names(header, write_file):
    assert list(read_table(write_file(f"{header}\n5,7,1\n6,8,0\n")).columns) == header.split(",")


@pytest.mark.parametrize("encoding", ["cp949", "utf-16", "utf-16-le"])
def test_read_table_requires_encoding_for_non_utf8_file(encoding, write_file):
    path = write_file("city,n\n서울,1\n", encoding=encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*encoding="):
        read_table(path)
    assert to_strings(read_table(path, ReadOptions(encoding)))["city"] == ["서울"]


def test_read_table_requires_decimal_mark_when_ambiguous(write_file):
    path = write_file("n;amount\n1;1.250\n2;3.500\n")
    with pytest.raises(InputError, match=r"'amount'.*decimal="):
        infer_and_coerce_table(read_table(path))
    assert coerce_to_lists(read_table(path, ReadOptions(decimal=",")))["amount"] == [1250, 3500]


@pytest.mark.parametrize(
    "late_value", ["007", "+7", " 7", "-0", "2.10", "2.5", "1" * 25, "99999", "n/a", '"0,7"', '"a\nb"']
)
def test_read_table_preserves_value_format_in_later_block(late_value, write_file, small_blocks):
    rows = [f"{index % 9},{index % 7}.25" for index in range(900)]
    rows[600], rows[800] = f"{late_value},1.5", f"1,{late_value}"
    path = write_file("whole,fraction\n" + "\n".join(rows))
    actual = to_strings(read_table(path))
    assert actual["whole"][600] == late_value.strip('"')
    assert actual["fraction"][800] in (late_value.strip('"'), f"{late_value}.0") or float(late_value) > 1e20
    assert actual["whole"][:600] == [str(index % 9) for index in range(600)]
    batches = list(read_batches(path, rows=250))
    assert [batch.row_count for batch in batches] == [250, 250, 250, 150]
    assert to_strings(RawTable.concat(batches)) == actual


def test_read_table_downcasts_numbers_of_long_file(write_file, small_blocks):
    raw_table = read_table(write_file("a,b,c\n" + "1,0.5,x\n\n" * 900))
    assert [column.dtype for column in raw_table.columns.values()] == [pl.Int8, pl.Float64, pl.String]
    assert raw_table.row_count == 900


def test_read_table_widens_integers_after_first_block(write_file, small_blocks):
    raw_table = read_table(write_file("id,flag\n" + "".join(f"{index * 50},{index % 2}\n" for index in range(900))))
    assert [column.dtype for column in raw_table.columns.values()] == [pl.Int32, pl.Int8]
    assert raw_table.columns["id"].to_list() == list(range(0, 45_000, 50))


@pytest.mark.parametrize("late_value", ["128", "-40000", "5000000000", "1.5", "007", "x", '"a\nb"', '6" pipe'])
def test_read_table_is_independent_of_thread_count(late_value, write_file, small_blocks):
    """Blocks that were parsed ahead with outdated dtypes must be parsed again."""
    rows = [f"{index % 9},{index % 7}{'.5' * (index % 2)}" for index in range(3000)]
    rows[700] = f"{late_value},{late_value}"
    path, results = write_file("whole,fraction\n" + "\n".join(rows)), []
    for thread_count in (1, 4):
        with limit_threads(thread_count):
            results.append(pl.DataFrame(read_table(path).columns))
    assert_frame_equal(*results)
    assert str(results[1]["whole"][700]) == late_value.strip('"')


def test_read_table_parses_quoted_line_breaks_across_blocks(write_file, small_blocks):
    note = "line\n" * 300
    assert to_strings(read_table(write_file("n,note\n" + f'1,"{note}"\n' * 4)))["note"] == [note] * 4


def test_read_table_preserves_id_digits(write_file):
    ids = {"a": ["0042", "042", "42"], "b": [str(10**18 + n) for n in range(3)], "c": ["1" * 25, "2" * 25, "3"]}
    raw_table = read_table(write_file(pl.DataFrame(ids | {"d": [1, 2, 3]}).write_csv()))
    assert {name: raw_table.get_verbatim_column(name).to_list() for name in "abcd"} == ids | {"d": [1, 2, 3]}


def test_read_table_reads_workbook_cells_exactly(tmp_path):
    rows = [["x", "code", "day", "typed"], [0.1234567890123, "0042", date(2024, 5, 4), "1.250"]]
    rows += [[1e-12, "42", date(2024, 5, 5), "2,5"], [1.234, "NA", None, 1.234]]
    table = coerce_to_lists(read_table(save_workbook(tmp_path / "a.xlsx", data=rows)))
    assert table == {
        "x": [0.1234567890123, 1e-12, 1.234],
        "code": ["0042", "42", None],
        "day": [1714780800, 1714867200, None],
        "typed": [1250, 2.5, 1.234],
    }


def test_read_table_requires_sheet_when_ambiguous(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", notes=[["Read me"]], a=[["x", "y"], [1, 2]], b=[["u", "v"], [3, 4]])
    with pytest.raises(InputError, match=r"'a', 'b'.*sheet="):
        read_table(path)
    assert list(read_table(path, ReadOptions(sheet="B")).columns) == ["u", "v"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'"a,b\n1,2\n', "Line 1 .* quote"),
        (b"a,a\n1,2\n", "2 columns named 'a'"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (b"\xd0\xcf\x11\xe0 and no more", "damaged"),
    ],
    ids=range(7),
)
def test_read_table_rejects_malformed_file(content, message, tmp_path):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "data")


def test_read_table_reports_absent_file_and_unknown_column(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read_table(tmp_path / "absent.csv")
    raw_table = read_table(np.ones((2, 2)))
    assert raw_table.resolve_column_name(" X1 ") == "x1"
    with pytest.raises(InputError, match="Did you mean 'x1'"):
        raw_table.resolve_column_name("xx1")


def test_read_table_avoids_slow_imports(write_file):
    code = (
        "import sys; from outfold.data import coercion, target_inference; from outfold.io import readers, writers;"
        "writers.to_frame(coercion.infer_and_coerce_table(readers.read_table(sys.argv[1]))[1]);"
        "assert not {'pandas', 'pyarrow', 'fastexcel', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write_file(CLEAN)], check=True)
