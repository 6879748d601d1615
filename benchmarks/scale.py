"""Measure how time and memory scale with the row count, and the overhead of a cluster.

Each TABLE is a file or a directory of Parquet files with a binary `target`, and TEST has the same distribution.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from measurement import OUTFOLD, measure_command, print_header, print_row

from outfold.io.readers import estimate_shape


def compute_test_loss(run, test):
    """Return the log loss on `test` of the model in the directory `run`."""
    return json.loads(subprocess.check_output([OUTFOLD, "evaluate", run, test, "--json"]))["scores"]["logloss"]["value"]


def measure_scaling(tables, test, directory, memory_limit):
    """Print the usage of `fit`, `predict` and `profile` on each of `tables`, within `memory_limit` GB."""
    print_header("rows", "`fit --effort fast`", "its test log loss", "`predict`", "`profile`")
    prefix = ["prlimit", f"--data={int(memory_limit * 1e9)}"] if memory_limit else []
    for table in tables:
        fit = measure_command(
            *prefix, OUTFOLD, "fit", table, "--target=target", "--effort=fast", "-o", directory, "--overwrite"
        )
        predict = measure_command(*prefix, OUTFOLD, "predict", directory, table, "-o", directory / "scored.parquet")
        profile = measure_command(
            *prefix, OUTFOLD, "profile", table, "--target=target", "-o", directory / "profile.html"
        )
        print_row(f"{estimate_shape(table)[0]:,}", fit, f"{compute_test_loss(directory, test):.5f}", predict, profile)


def measure_cluster(tables, test, directory, options):
    """Print the time and the test loss of `fit` on threads and on a local cluster, for each of `tables`."""
    print_header("rows", "on threads", "test log loss", "`--cluster local`", "test log loss")
    for table in tables:
        values = [f"{estimate_shape(table)[0]:,}"]
        for executor_options in ([], ["--cluster=local"]):
            usage = measure_command(
                OUTFOLD, "fit", table, "--target=target", "-o", directory, "--overwrite", *options, *executor_options
            )
            values += [f"{usage.seconds:.1f} s", f"{compute_test_loss(directory, test):.5f}"]
        print_row(*values)


def main():
    """Run the requested measurement."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("test", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--cap", type=float, metavar="GB", help="limit each command's data segment")
    parser.add_argument("--cluster", action="store_true", help="compare threads with Dask; other options go to `fit`")
    options, fit_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.cluster:
            measure_cluster(options.tables, options.test, Path(directory), fit_options)
        else:
            measure_scaling(options.tables, options.test, Path(directory), options.cap)


if __name__ == "__main__":
    main()
