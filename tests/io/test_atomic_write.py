import errno

import pytest

from outfold.exceptions import OutputError
from outfold.io.atomic_write import check_output_path, write_atomically


def write_text(path, text, failure=None):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)
        if failure:
            raise failure


def test_write_atomically_creates_file_only_on_success(tmp_path):
    path = tmp_path / "new" / "out.csv"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("complete")
        assert not path.exists()
    assert [file.read_text() for file in path.parent.iterdir()] == ["complete"]


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), OutputError)],
)
def test_write_atomically_keeps_previous_file_on_failure(failure, expected_error, tmp_path):
    write_text(tmp_path / "out.csv", "previous")
    with pytest.raises(expected_error):
        write_text(tmp_path / "out.csv", "partial", failure)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def test_check_output_path_rejects_inputs_and_unwritable_paths(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("a\n")
    (tmp_path / "link.csv").symlink_to(data)
    for path in (data, tmp_path / "link.csv", tmp_path, data / "out.csv", tmp_path / "more.parquet"):
        with pytest.raises(OutputError, match="Cannot write"):
            check_output_path(path, [str(data), tmp_path, None])
    check_output_path(tmp_path / "new" / "out.csv", [data])
    assert len(list(tmp_path.iterdir())) == 2
