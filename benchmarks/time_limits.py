"""Time `fit --time` and unlimited runs on synthetic tables near the documented limits.

python benchmarks/time_limits.py [deadlines|unlimited] [--cpu-clock] [--only TEXT]

Each case is the command line on one thread, with its report. If a limit is rejected, it is repeated with the limit
that the error recommends. On a busy machine, `--cpu-clock` replaces the wall clock with the process's CPU time.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from extreme_tables import make_multiclass_table, make_text_table, make_wide_table
from measurement import print_header, print_row

TABLES = {
    "2,000 x 3,000": lambda: make_wide_table(2000, 3000),
    "2,000 texts of 1,500 words": lambda: make_text_table(2000, 1500),
    "5,000 x 10, 1,000 classes": lambda: make_multiclass_table(5000, 1000),
    "200 x 20,000": lambda: make_wide_table(200, 19_999),
    "500,000 x 20": lambda: make_wide_table(500_000, 20),
}
WIDE, TEXT, MULTICLASS, WIDEST, LONG = TABLES
CASES = {
    "deadlines": [(WIDE, "fit", 5), (TEXT, "fit", 5), (MULTICLASS, "fit", 10), (WIDEST, "fit", 10), (LONG, "fit", 5)],
    "unlimited": [(WIDEST, "fit", None), (MULTICLASS, "fit", None), (WIDE, "select", None)],
}
_TIMED_MAIN = """
import atexit, sys, time
if sys.argv.pop() == "True":
    time.time = time.process_time
start = time.time()
atexit.register(lambda: print(time.time() - start))
from outfold.cli import main
main()
"""


def run_case(path: Path, command: str, limit: int | None, uses_cpu_clock: bool) -> tuple[float, int | None]:
    """Return the seconds of `command` on `path`, and the recommended limit if it rejected `limit`."""
    options = ["-o", path.with_name("report.html")] if command == "select" else ["-o", path.parent, "--overwrite"]
    arguments = [command, path, "--target", "y", "--threads", 1, *options, *(["--time", limit] if limit else [])]
    argv = [sys.executable, "-c", _TIMED_MAIN, *map(str, arguments), str(uses_cpu_clock)]
    process = subprocess.run(argv, capture_output=True, text=True, check=False)
    rejection = re.search(r"feasible limit .* about (\d+) s", process.stderr)
    if process.returncode and not rejection:
        raise RuntimeError(process.stderr)
    return float(process.stdout.split()[-1]), rejection and int(rejection[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=CASES, nargs="?", default="deadlines")
    parser.add_argument("--cpu-clock", action="store_true")
    parser.add_argument("--only", default="", help="run the tables whose name contains this text")
    arguments = parser.parse_args()
    print_header("table", "command", "--time", "seconds", "result")
    for name, command, limit in (case for case in CASES[arguments.suite] if arguments.only in case[0]):
        with tempfile.TemporaryDirectory() as directory:
            TABLES[name]().write_csv(path := Path(directory, "table.csv"))
            seconds, feasible_limit = run_case(path, command, limit, arguments.cpu_clock)
            if feasible_limit:
                print_row(name, command, limit, f"{seconds:.1f}", f"error: needs {feasible_limit} s")
                limit, seconds = feasible_limit, run_case(path, command, feasible_limit, arguments.cpu_clock)[0]
            is_late = limit and seconds > limit + max(2, 0.1 * limit)
            print_row(name, command, limit or "", f"{seconds:.1f}", "late" if is_late else "finished")


if __name__ == "__main__":
    main()
