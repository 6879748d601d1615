import os
import pickle
import sys

import numpy as np
import polars as pl
import pytest

from outfold.data.raw_table import RawTable
from outfold.exceptions import FileFormatError
from outfold.io import data_source
from outfold.io.data_source import DataSource
from outfold.io.readers import ReadOptions
from outfold.io.writers import write_table
from outfold.parallel.executor import ThreadExecutor

ROW_COUNT, RARE_ROW = 3000, 2345
FRAME = pl.DataFrame({"id": range(ROW_COUNT), "label": ["rare" if n == RARE_ROW else "a" for n in range(ROW_COUNT)]})


def read_remaining_batches(sample):
    return [batch for partition, mask in sample.partitions for batch in partition.read_batches(mask)]


def get_ids(*raw_tables):
    return RawTable.concat(raw_tables).columns["id"].cast(pl.Int64).to_list()


@pytest.fixture(params=["table.csv", "table.csv.gz", "table.parquet", "directory", "lazy"])
def source(request, tmp_path, monkeypatch):
    """Return `FRAME` as a source that is streamed in batches of 400 rows."""
    monkeypatch.setattr(data_source, "MAX_BATCH_VALUES", 800)
    path = tmp_path / request.param
    if request.param == "lazy":
        return DataSource(FRAME.lazy())
    if request.param == "directory":
        for index, frame in enumerate(FRAME.iter_slices(1000)):
            write_table(frame, path / f"{index}.parquet")
    else:
        write_table(FRAME, path)
    return DataSource(path)


def test_read_batches_yields_all_rows_in_order(source):
    batches = list(source.read_batches())
    assert source.estimated_shape == FRAME.shape
    assert max(batch.row_count for batch in batches) == 400
    assert get_ids(*batches) == list(range(ROW_COUNT))


def test_draw_sample_returns_whole_table_within_limit(source):
    sample = source.draw_sample(2 * ROW_COUNT)
    assert sample.is_complete
    assert get_ids(sample.raw_table) == list(range(ROW_COUNT))
    assert list(read_remaining_batches(sample)) == []


def test_draw_sample_splits_rows_into_sample_and_remainder(source):
    sample = source.draw_sample(5000, 1000)
    assert (sample.is_complete, sample.total_row_count) == (False, ROW_COUNT)
    assert sample.raw_table.row_count == pytest.approx(500, rel=0.15)
    assert get_ids(sample.raw_table) == np.flatnonzero(sample.row_mask).tolist()
    assert get_ids(*read_remaining_batches(sample)) == np.flatnonzero(~sample.row_mask).tolist()
    assert get_ids(sample.head) == list(range(100))


def test_draw_sample_depends_on_seed_and_not_on_executor(source):
    expected = source.draw_sample(1000, seed=1).row_mask
    assert np.array_equal(source.draw_sample(1000, seed=1, executor=ThreadExecutor()).row_mask, expected)
    assert not np.array_equal(source.draw_sample(1000, seed=2).row_mask, expected)


def test_draw_sample_includes_first_row_of_each_class(source):
    added_mask = source.draw_sample(50, class_column="LABEL").row_mask & ~source.draw_sample(50).row_mask
    assert np.flatnonzero(added_mask).tolist() == [0, RARE_ROW]


def test_exceeds_limit_counts_min_column_count_per_row(source):
    assert not source.exceeds_limit(24 * ROW_COUNT)
    assert source.exceeds_limit(24 * ROW_COUNT, min_column_count=25)


def test_partitions_can_be_pickled(source):
    partitions = pickle.loads(pickle.dumps(source.partitions))
    assert sum(batch.row_count for partition in partitions for batch in partition.read_batches()) == ROW_COUNT


def test_draw_sample_reads_workbook_whole(tmp_path):
    write_table(FRAME.head(50), tmp_path / "table.xlsx")
    assert get_ids(DataSource(tmp_path / "table.xlsx").draw_sample(10).raw_table) == list(range(50))


def test_draw_sample_samples_large_frame():
    assert DataSource(FRAME).draw_sample(1000).raw_table.row_count == pytest.approx(500, rel=0.2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd")
def test_draw_sample_reads_pipe_once():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"1,2\n3,4\n5,6\n")
    os.close(write_descriptor)
    sample = DataSource(f"/dev/fd/{read_descriptor}", ReadOptions(header=False)).draw_sample(1)
    os.close(read_descriptor)
    assert (sample.raw_table.row_count, sample.is_complete) == (3, True)


def test_draw_sample_rejects_absent_file(tmp_path):
    with pytest.raises(FileFormatError, match="no file"):
        DataSource(tmp_path / "absent.csv").draw_sample(10)
