import json

import polars as pl
import pytest
from deltalake import DeltaTable

from outfold.exceptions import FileFormatError
from outfold.io.readers import read_table


def write_partition(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"x": [value]}).write_parquet(path)


def read_values(directory):
    return read_table(directory).columns["x"].to_list()


@pytest.fixture
def delta_directory(tmp_path):
    """Return a synthetic Delta table in which the rows 2 and 3 overwrote the row 1, with only a checkpoint as log."""
    directory = tmp_path / "my table"
    options = {"partition_by": ["city"]}
    pl.DataFrame({"x": [1], "city": ["a b"]}).write_delta(directory, delta_write_options=options)
    pl.DataFrame({"x": [2, 3], "city": ["a b", "c"]}).write_delta(
        directory, mode="overwrite", delta_write_options=options
    )
    DeltaTable(directory).create_checkpoint()
    (directory / "_delta_log" / f"{0:020}.json").unlink()
    return directory


def test_read_table_reads_latest_delta_version(delta_directory):
    assert sorted(read_values(delta_directory)) == [2, 3]
    assert read_values(next(delta_directory.glob("city=a*"))) == [2]
    with pytest.raises(FileFormatError, match="contains a Delta table"):
        read_table(delta_directory.parent)


@pytest.mark.parametrize(
    ("path", "message"),
    [("../a.parquet", "outside|Cannot read"), ("absent.parquet", "no file|Cannot read"), (None, "Cannot read")],
)
def test_read_table_rejects_inconsistent_delta_log(delta_directory, path, message):
    write_partition(delta_directory.parent / "a.parquet", 4)
    action = {"path": path, "partitionValues": {"city": "c"}, "size": 1, "modificationTime": 0, "dataChange": True}
    (delta_directory / "_delta_log" / f"{2:020}.json").write_text(json.dumps({"add": action}))
    with pytest.raises(FileFormatError, match=message):
        read_table(delta_directory)


def test_read_table_reads_parquet_files_without_suffix(tmp_path):
    write_partition(tmp_path / "_day=1" / "000000_0", 1)
    write_partition(tmp_path / "_day=2" / "a.parquet", 2)
    write_partition(tmp_path / "_temporary" / "b.parquet", 3)
    (tmp_path / "README").write_text("Synthetic rows.")
    assert read_values(tmp_path) == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("000001_0", "ORC", "not Parquet"),
        ("a.parquet.bak", "PAR1", "suffix .bak"),
        ("metadata/v1.metadata.json", "{}", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
    ],
)
def test_read_table_rejects_directory_with_ambiguous_files(tmp_path, name, content, message):
    write_partition(tmp_path / "a.parquet", 1)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(FileFormatError, match=message):
        read_table(tmp_path)
