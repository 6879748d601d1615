from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from outfold.estimators.input_validation import build_lazy_table
from outfold.exceptions import InputError
from outfold.io import writers
from outfold.io.dataframes import extract_columns
from outfold.io.readers import read_batches, read_table
from outfold.io.writers import convert_to_source_library, to_frame, write_table

MIXED_COLUMNS = {
    "n": [1.5, None, 3.0],
    "k": [1, 2, 3],
    "s": ["b", None, " a"],
    "t": [datetime(2024, 5, 4, 1), None, None],
}
FORMULAS = ["=SUM(A1)", "@cmd", "+cmd|x", "-2+3*x", "\t=1"]
NON_FORMULAS = ["-1", "-1.5e-3", "+82 (2) 555-0100", "-", "a=b"]


def frame_to_table(frame):
    return build_lazy_table(extract_columns(frame), len(frame))


def test_to_frame_round_trips_polars_without_copying_numbers():
    frame = pl.DataFrame(MIXED_COLUMNS)
    table = frame_to_table(frame)
    assert list(table.kinds.values()) == ["number", "number", "category", "date"]
    assert_frame_equal(to_frame(table), frame)
    assert np.shares_memory(table["k"], frame["k"].to_numpy())


def test_to_frame_round_trips_pandas_with_index():
    frame = pd.DataFrame(MIXED_COLUMNS, index=[7, 3, 5])
    for actual in (
        to_frame(frame_to_table(frame), like=frame),
        convert_to_source_library(pl.DataFrame(MIXED_COLUMNS), frame),
    ):
        pd.testing.assert_frame_equal(actual, frame)
        actual.iloc[0, 1] = 9
        assert frame["k"].tolist() == [1, 2, 3]


def test_write_table_escapes_only_formulas_in_csv(tmp_path):
    assert write_table(pl.DataFrame({"=name": FORMULAS + NON_FORMULAS}), tmp_path / "out.csv") == len(FORMULAS) + 1
    assert pl.read_csv(tmp_path / "out.csv")["'=name"].to_list() == [f"'{cell}" for cell in FORMULAS] + NON_FORMULAS


def test_write_table_stores_formulas_and_long_ids_as_text_in_xlsx(tmp_path):
    frame = pl.DataFrame({"text": [*FORMULAS, "{=A1}", "http://example.com", "007"], "id": [10**18 + 1] * 8})
    write_table([frame[:3], frame[3:]], tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(min_row=2))
    assert [[cell.value for cell in row] for row in rows] == [[text, str(10**18 + 1)] for text in frame["text"]]
    assert {cell.data_type for row in rows for cell in row} == {"s"}


def test_write_table_unifies_batch_dtypes_in_parquet(tmp_path):
    write_table([pl.DataFrame({"id": [1]}), pl.DataFrame({"id": ["=02"]})], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["id"].to_list() == ["1", "=02"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_write_table_preserves_pattern_like_column_names(name, tmp_path):
    frame = pl.DataFrame({"*": ["a"], "^id$": ["b"], "^.*$": ["c"]})
    write_table([frame, to_frame(frame_to_table(frame))], tmp_path / name)
    for raw_table in (read_table(tmp_path / name), *read_batches(tmp_path / name)):
        actual = {
            column_name: raw_table.get_verbatim_column(column_name).to_list() for column_name in raw_table.columns
        }
        assert actual == {"*": ["a"] * 2, "^id$": ["b"] * 2, "^.*$": ["c"] * 2}


def test_write_table_writes_one_header_to_standard_output(capsys):
    write_table([pl.DataFrame({"a": [1]}), pl.DataFrame({"a": [2]})], None)
    assert capsys.readouterr().out == "a\n1\n2\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_write_table_leaves_no_file_after_failure(name, tmp_path):
    def generate_batches():
        yield from [pl.DataFrame({"a": [1]})] * 3
        raise InputError("a bad batch")

    with pytest.raises(InputError, match="a bad batch"):
        write_table(generate_batches(), tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_write_table_keeps_row_order_across_csv_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "_CSV_BLOCK_VALUES", 14)
    frame = pl.DataFrame({"index": range(200), "=note": ["=1+1", "text", None, "a,b"] * 50})
    assert write_table([frame.head(0), frame.head(90), frame.tail(110)], tmp_path / "out.csv") == 51
    expected = pl.DataFrame({"index": range(200), "'=note": ["'=1+1", "text", None, "a,b"] * 50})
    assert_frame_equal(pl.read_csv(tmp_path / "out.csv"), expected)
