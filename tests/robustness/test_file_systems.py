"""Outputs and partitions do not depend on the temporary directory or on the working directory."""

import errno
import os
import tempfile
import zipfile

import polars as pl
import pytest

from outfold import InputError
from outfold.io.readers import list_partitions, read_table
from outfold.io.writers import write_table

FRAME = pl.DataFrame({"a": [1, 2], "b": ["x", "y"]})


def test_workbook_needs_no_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    write_table(FRAME, tmp_path / "out.xlsx")
    assert pl.read_excel(tmp_path / "out.xlsx").equals(FRAME)
    assert list(tmp_path.iterdir()) == [tmp_path / "out.xlsx"]


def test_failed_workbook_write_reports_cause_and_leaves_no_file(tmp_path, monkeypatch):
    def raise_full_disk(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(zipfile.ZipFile, "write", raise_full_disk)
    with pytest.raises(InputError, match=r"Cannot write .*out\.xlsx: No space left"):
        write_table(FRAME, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("source", ["plain", "hive", "plain/0.parquet"])
def test_partitions_of_relative_path_are_readable_from_another_directory(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("plain/0.parquet", "hive/year=2024/0.parquet"):
        FRAME.write_parquet(path, mkdir=True)
    (partition,) = list_partitions(source)
    monkeypatch.chdir(tmp_path / "hive")  # as a cluster's worker would be
    assert read_table(partition).columns["a"].to_list() == [1, 2]
