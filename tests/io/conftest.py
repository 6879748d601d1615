import pytest

from outfold.io import readers


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes `text` to a temporary file, without newline translation."""

    def write_text(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few thousand characters span several blocks."""
    monkeypatch.setattr(readers, "BLOCK_CHARACTERS", 1000)
