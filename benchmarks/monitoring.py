"""The false alerts, power, accuracy, time and memory of `monitor`, on synthetic motor policies.

python benchmarks/monitoring.py [alerts] [speed] [memory]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measurement import measure_command, print_header, print_row

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance

TRAINING_ROWS, POOL_ROWS, YEAR_COUNT, SHIFTED_YEAR_COUNT, REPEAT_COUNT = 10_000, 1_000_000, 100, 20, 2
MONTHS = np.arange("2025-01", "2026-01", dtype="datetime64[M]").astype("datetime64[D]")


def sample_year(pool, month_rows, seed):
    return pool.sample(12 * month_rows, seed=seed).with_columns(start_date=np.repeat(MONTHS, month_rows))


def compute_plain_psi(training_scores, scores):
    edges = np.quantile(training_scores, np.arange(1, 10) / 10)
    expected, actual = (np.bincount(edges.searchsorted(part)) / len(part) for part in (training_scores, scores))
    return (actual - expected) @ np.log(actual / expected)


def measure_alerts(model, train, pool):
    """Count the flagged months of stable years, and of years in which drivers are 30 % younger from month 7."""

    def get_statuses(year):
        return [period["status"] for period in outfold.monitor(model, year, date="start_date").periods]

    age = pl.col("driver_age")
    shifted_age = pl.when(pl.col("start_date").dt.month() >= 7).then((0.7 * age).round()).otherwise(age)
    print_header(
        "rows a month", f"false alerts in {YEAR_COUNT} years", "false warnings", "flagged in exactly months 7-12"
    )
    for month_rows in (100, 500, 2000):
        stable = [status for seed in range(YEAR_COUNT) for status in get_statuses(sample_year(pool, month_rows, seed))]
        years = (sample_year(pool, month_rows, YEAR_COUNT + seed) for seed in range(SHIFTED_YEAR_COUNT))
        shifted = np.array([get_statuses(year.with_columns(driver_age=shifted_age)) for year in years]) != "ok"
        exact_count = (shifted == (np.arange(1, 13) >= 7)).all(axis=1).sum()
        print_row(month_rows, stable.count("alert"), stable.count("warning"), f"{exact_count} of {len(shifted)} years")

    year = sample_year(pool, 2000, 0).with_columns(driver_age=shifted_age)
    training_scores, scores = (outfold.predict(model, rows).frame["probability_1"].to_numpy() for rows in (train, year))
    plain = [compute_plain_psi(training_scores, month) for month in np.split(scores, 12)]
    reported = [period["score_psi"] for period in outfold.monitor(model, year, date="start_date").periods]
    max_difference = np.abs(np.subtract(plain, reported)).max()
    print(f"\nPSI up to {max(plain):.3f}, within {max_difference:.1e} of a plain calculation.\n")


def write_tables(pool, directory, copy_count):
    """Write `copy_count` copies of `pool` with distinct ids: labeled, unlabeled, and the outcomes in another order."""
    copies = (pool.lazy().with_columns(pl.col("policy_id") + f"-{index}") for index in range(copy_count))
    table = pl.concat(copies)
    table.sink_csv(directory / "labeled.csv")
    table.drop("claim").sink_csv(directory / "rows.csv")
    table.select("policy_id", "claim").reverse().sink_csv(directory / "outcomes.csv")


def build_commands(directory, model_name):
    model, options = directory / f"{model_name}.outfold", ["--date", "start_date", "--json"]
    return {
        "predict": ["predict", model, directory / "rows.csv", "-o", directory / "predictions.csv"],
        "monitor": ["monitor", model, directory / "rows.csv", *options],
        "monitor, outcomes in the table": ["monitor", model, directory / "labeled.csv", *options],
        "monitor --outcomes": [
            "monitor",
            model,
            directory / "rows.csv",
            *options,
            "--outcomes",
            directory / "outcomes.csv",
        ],
    }


def measure_outfold(arguments):
    """Return the wall seconds, the CPU seconds and the peak gigabytes of a command."""
    before = os.times()
    usage = measure_command(sys.executable, "-m", "outfold", *arguments)
    after = os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return usage.seconds, cpu_seconds, usage.gigabytes


def measure_speed(directory, model_name):
    commands = build_commands(directory, model_name)
    best = np.min([[measure_outfold(command) for command in commands.values()] for _ in range(REPEAT_COUNT)], axis=0)
    print_header(
        f"{POOL_ROWS:,} rows, {model_name} model",
        "wall time",
        "over predict",
        "CPU time",
        "over predict",
        "peak memory",
    )
    for name, (wall, cpu, memory), (wall_ratio, cpu_ratio, _) in zip(commands, best, best / best[0], strict=True):
        print_row(name, f"{wall:.2f} s", f"{wall_ratio:.2f}", f"{cpu:.2f} s", f"{cpu_ratio:.2f}", f"{memory:.2f} GB")
    print()


def measure_memory(pool, directory):
    print_header("rows", "peak memory of monitor --outcomes")
    for copy_count in (1, 4):
        write_tables(pool, directory, copy_count)
        gigabytes = measure_outfold(build_commands(directory, "linear")["monitor --outcomes"])[2]
        print_row(f"{copy_count * POOL_ROWS:,}", f"{gigabytes:.2f} GB")


def main():
    parts = sys.argv[1:] or ["alerts", "speed", "memory"]
    table = make_motor_insurance(TRAINING_ROWS + POOL_ROWS).drop("claim_amount")
    train, pool = table.head(TRAINING_ROWS), table.tail(POOL_ROWS)
    model = outfold.fit(train, target="claim", drop="start_date").model
    if "alerts" in parts:
        measure_alerts(model, train, pool)
    with tempfile.TemporaryDirectory() as directory:
        model.save(Path(directory) / "default.outfold")
        outfold.fit(train, target="claim", drop="start_date", learner="linear").model.save(
            f"{directory}/linear.outfold"
        )
        if "speed" in parts:
            write_tables(pool, Path(directory), 1)
            for model_name in ("default", "linear"):
                measure_speed(Path(directory), model_name)
        if "memory" in parts:
            measure_memory(pool, Path(directory))


if __name__ == "__main__":
    main()
