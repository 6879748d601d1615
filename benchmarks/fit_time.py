"""Time the default fit on long tables and on many classes. A quarter of each table is held out for the test loss."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from measurement import print_header, print_row

import outfold


def read_motor(data):
    table = pl.read_csv(data / "fremtpl2freq/freMTPL2freq.csv.gz", infer_schema_length=None)
    return table.drop("IDpol"), {"target": "ClaimNb", "exposure": "Exposure"}


def read_forest(data):
    (path,) = (data / "forest_cover").glob("train.csv*")
    return pl.read_csv(path).drop("Id"), {"target": "Cover_Type", "task": "multiclass"}


def make_separable(_):
    """Return a synthetic table with five nearly separable classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=2667)
    table = pl.DataFrame(1.6 * rng.normal(size=(5, 10))[y] + rng.normal(size=(len(y), 10))).with_columns(y=y)
    return table, {"target": "y", "task": "multiclass", "effort": "fast"}


def make_events(_):
    """Return a synthetic table with a timestamp, categories of many values and a numeric target."""
    rng, row_count = np.random.default_rng(0), 326_667
    hours, x = rng.integers(24 * 700, size=row_count), rng.normal(size=(row_count, 6))
    codes = [(rng.random(row_count) ** 2 * count).astype(int) for count in (20, 300, 300, 5000)]
    effects = sum(rng.normal(0, 0.5, 5000)[code] for code in codes) * (1 + 0.5 * np.sin(hours % 24 / 4))
    y = effects + np.sin(hours / 1400) + x[:, 0] * (x[:, 1] > 0) + np.abs(x[:, 2]) + rng.normal(size=row_count)
    columns = [pl.Series(f"code_{index}", code).cast(pl.String) + "x" for index, code in enumerate(codes)]
    times = np.datetime64("2024-01-01T00", "ms") + hours * 3_600_000
    return pl.DataFrame(x).with_columns(*columns, time=times, y=y), {"target": "y"}


def make_classes(row_count, column_count, class_count):
    """Return a synthetic table whose class logits are sums of steps, interactions and linear terms."""
    rng, total_count = np.random.default_rng(0), row_count * 4 // 3
    x = rng.normal(size=(total_count, column_count)).round(3)
    terms = np.hstack([x[:, :8], np.sign(x[:, 4:12] - 0.3), x[:, :4] * np.sign(x[:, 8:12])])
    logits = terms @ (rng.normal(size=(20, class_count)) * (rng.random((20, class_count)) < 0.4))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return pl.DataFrame(x).with_columns(y=y), {"target": "y", "task": "multiclass" if class_count > 2 else "binary"}


TABLES = {
    "freMTPL2freq": read_motor,
    "forest": read_forest,
    "separable": make_separable,
    "events": make_events,
    "25000x20x20": lambda _: make_classes(25_000, 20, 20),
    "250000x60x2": lambda _: make_classes(250_000, 60, 2),
    "250000x60x6": lambda _: make_classes(250_000, 60, 6),
    "250000x60x25": lambda _: make_classes(250_000, 60, 25),
}


def main():
    """Print a row for each table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the real datasets")
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", outfold.DataWarning)
    outfold.fit(make_classes(100, 12, 2)[0], "y")  # imports the learners
    print_header("table", "seconds", "CPU seconds", "reported loss", "test loss")
    for name in arguments.tables:
        table, options = TABLES[name](arguments.data)
        table, test_count, start_time = (
            table.sample(fraction=1, shuffle=True, seed=0),
            len(table) // 4,
            time.process_time(),
        )
        run = outfold.fit(table[test_count:], split="random", threads=arguments.threads, **options)
        cpu_seconds, results = time.process_time() - start_time, (run, outfold.evaluate(run.model, table[:test_count]))
        losses = (f"{result.scores[run.model.metric].value:.5g}" for result in results)
        print_row(name, f"{run.seconds:.1f}", f"{cpu_seconds:.1f}", *losses)


if __name__ == "__main__":
    main()
