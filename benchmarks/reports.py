"""The size of each report, the time to render it, and the time to its first chart in Chromium, on synthetic tables.

Usage: python benchmarks/reports.py
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from measurement import print_header, print_row
from playwright.sync_api import Browser, sync_playwright

import outfold
from outfold.results.base import ReportResult


def make_table(row_count: int, column_count: int, class_count: int) -> pl.DataFrame:
    matrix = np.random.default_rng(0).normal(size=(row_count, column_count))
    classes = (matrix[:, 0] + matrix[:, 1] + matrix[:, 2]).argsort().argsort() * class_count // row_count
    table = pl.DataFrame(matrix, schema=[f"measurement_{index}" for index in range(column_count)])
    return table.with_columns(y=pl.Series([f"Commercial property, risk segment {index}" for index in classes]))


def iter_results() -> Iterator[tuple[str, ReportResult]]:
    for shape in ((2000, 54, 2), (2000, 54, 16), (200, 19_999, 2)):
        table, name = make_table(*shape), "{:,} x {:,}, {} classes".format(*shape)
        yield f"profile, {name}", outfold.profile(table, "y", threads=1)
        yield f"fit, {name}", outfold.fit(table, "y", effort="fast", folds=2, threads=1)


def measure_first_chart(browser: Browser, path: Path) -> tuple[float, float]:
    """Return the wall time to the first chart of the page at `path`, and the CPU time of its main thread until then."""
    page = browser.new_page(offline=True)
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(path.as_uri(), wait_until="commit")
    milliseconds = page.wait_for_function("() => document.querySelector('[data-chart] > div') && performance.now()")
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    seconds = milliseconds.json_value() / 1000
    page.close()
    return seconds, metrics["TaskDuration"]


def main() -> None:
    print_header("report", "MB", "rendering, CPU s", "first chart, s", "first chart, CPU s")
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        path = Path(directory, "report.html")
        for name, result in iter_results():
            start = time.thread_time()
            path.write_text(result.to_html(), "utf-8")
            values = path.stat().st_size / 1e6, time.thread_time() - start, *measure_first_chart(browser, path)
            print_row(name, *(f"{value:.2f}" for value in values))


if __name__ == "__main__":
    main()
