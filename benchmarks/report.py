"""Compare `outfold profile` with skrub's TableReport, and measure the size and load time of a wide table's report.

CLAIMS is the CSV of a synthetic table of motor claims, and WIDE that of a table of 200 columns. Both have a `target`.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from measurement import OUTFOLD, ResourceUsage, measure_command

_SKRUB_SCRIPT = """
import sys, polars, skrub
report = skrub.TableReport(polars.read_csv(sys.argv[1]), plot_distributions=True, compute_associations=True, verbose=0)
report.write_html(sys.argv[2])
"""
_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


def measure_profile(table: Path, report: Path, run_count: int = 1) -> ResourceUsage:
    """Profile `table` `run_count` times, and return the usage of the run with the median time."""
    usages = [measure_command(OUTFOLD, "profile", table, "--target", "target", "-o", report) for _ in range(run_count)]
    return sorted(usages, key=lambda usage: usage.seconds)[run_count // 2]


def time_first_chart(report: Path) -> float:
    """Return the seconds from opening `report` in Chromium until its first chart is drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE_FLAGS)
        page = browser.new_page(offline=True)
        page.wait_for_timeout(1000)  # exclude the browser's start-up
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("[data-chart] svg", state="attached")
        return time.perf_counter() - start


def main() -> None:
    """Print the requested measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", type=Path)
    parser.add_argument("wide", type=Path)
    parser.add_argument("parts", nargs="*", default=["outfold", "skrub", "page"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory) / "report.html"
        if "outfold" in options.parts:
            print("outfold:", measure_profile(options.claims, report, run_count=3), flush=True)
        if "skrub" in options.parts:
            print("skrub:", measure_command(sys.executable, "-c", _SKRUB_SCRIPT, options.claims, report), flush=True)
        if "page" in options.parts:
            print("wide table:", measure_profile(options.wide, report))
            seconds = time_first_chart(report)
            print(f"its report: {report.stat().st_size / 1e6:.1f} MB, first chart after {seconds:.1f} s")


if __name__ == "__main__":
    main()
