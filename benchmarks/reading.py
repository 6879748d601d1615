"""Compare reading a CSV file into a typed table with Polars and pandas, and measure how it scales."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measurement import ResourceUsage, measure_command, print_row

IMPORTS = """
import sys
from outfold.data.coercion import coerce_table, infer_and_coerce_table
from outfold.data.target_inference import infer_target
from outfold.io.readers import read_batches, read_table
"""
READ_WHOLE = f"""{IMPORTS}
raw_table = read_table(sys.argv[1])
infer_and_coerce_table(raw_table)
infer_target(raw_table, "target")
"""
READ_BATCHES = f"""{IMPORTS}
schema = infer_and_coerce_table(next(read_batches(sys.argv[1])))[0]
for batch in read_batches(sys.argv[1]):
    coerce_table(batch, schema)
"""
READERS = {
    "outfold: read, infer and type": READ_WHOLE,
    "outfold: the same in batches": READ_BATCHES,
    "Polars, types from 100 rows": "import sys, polars; polars.read_csv(sys.argv[1], ignore_errors=True)",
    "Polars, types from all rows": "import sys, polars; polars.read_csv(sys.argv[1], infer_schema_length=None)",
    "pandas": "import sys, pandas; pandas.read_csv(sys.argv[1])",
}
BASE_SIZES = {"rows": 50_000, "columns": 40, "categories": 2_000, "classes": 50}


def measure_fastest(code: str, path: Path, run_count: int = 2) -> ResourceUsage:
    """Return the usage of the fastest of `run_count` runs of `code` on `path`."""
    return min(
        (measure_command(sys.executable, "-c", code, path) for _ in range(run_count)), key=lambda usage: usage.seconds
    )


def write_synthetic(path: Path, row_count: int, column_count: int, category_count: int, class_count: int) -> None:
    """Write a synthetic CSV file of integers, floats, flags and categories to `path`."""
    rng = np.random.default_rng(0)
    generators = [
        lambda: rng.integers(0, 50, row_count),
        lambda: rng.normal(size=row_count).round(4),
        lambda: rng.integers(0, 2, row_count),
        lambda: "L" + pl.Series(rng.integers(0, category_count, row_count)).cast(pl.String),
    ]
    target = "c" + pl.Series(rng.integers(0, class_count, row_count)).cast(pl.String)
    pl.DataFrame(
        {f"x{index}": generators[index % 4]() for index in range(column_count)} | {"target": target}
    ).write_csv(path)


def main() -> None:
    """Print the usage of each reader, and outfold's with each dimension multiplied by 10."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="CSV file with a `target` column")
    train = parser.parse_args().train
    for name, code in READERS.items():
        print_row(name, measure_fastest(code, train))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for scaled_dimension in (None, *BASE_SIZES):
            sizes = {name: size * (10 if name == scaled_dimension else 1) for name, size in BASE_SIZES.items()}
            write_synthetic(path, *sizes.values())
            print_row(f"10x the {scaled_dimension}" if scaled_dimension else sizes, measure_fastest(READ_WHOLE, path))


if __name__ == "__main__":
    main()
