import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path):
    """A function that runs `outfold` in a subprocess, in a temporary directory."""

    def run_command(*arguments):
        argv = [sys.executable, "-m", "outfold", *map(str, arguments)]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, encoding="utf-8", check=False)

    return run_command
