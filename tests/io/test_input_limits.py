"""An input over a limit is rejected before it uses much memory or time."""

import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from outfold.data.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS

RESOURCE_LIMITED_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from outfold.exceptions import InputError
from outfold.io.readers import read_table
for path in sys.argv[1:]:
    try:
        print("read", read_table(path).row_count)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_read_table_rejects_oversized_input_within_resource_limits(tmp_path):
    (tmp_path / "wide.csv").write_text(",".join(f"c{index}" for index in range(MAX_COLUMNS + 1)) + "\n1\n")
    (tmp_path / "cell.csv").write_text("a,b\n1,2\n3," + "x" * (MAX_CELL_CHARACTERS + 1) + "\n")
    (tmp_path / "line.gz").write_bytes(gzip.compress(b"0" * 2**22) * 2000)
    (tmp_path / "rows.gz").write_bytes(gzip.compress(b"a,b\n") + gzip.compress((b"x" * 97 + b",1\n") * 40_000) * 2000)
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1000000"] = "a", "stray"
    workbook.save(tmp_path / "stray.xlsx")
    with zipfile.ZipFile(tmp_path / "compressed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 70_000_000)
    paths = sorted(tmp_path.iterdir())
    process = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *paths], capture_output=True, text=True, check=True
    )
    for path, message in zip(paths, process.stdout.splitlines(), strict=True):
        assert path.name in message
        assert "limit" in message
