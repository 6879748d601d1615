"""Measure the bias of reported scores on synthetic tables: from early stopping, and from fitting out of core."""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from measurement import print_header, print_row

import outfold
from outfold.model_selection.early_stopping import EarlyStopping


def make_table(row_count, seed, signal_scale=1.0):
    """Return 12 inputs, and a target with a non-linear signal and unit noise."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (row_count, 12)).round(3)
    signal = np.sin(3 * x[:, 0]) * x[:, 1] + x[:, 2] ** 2 + (x[:, 3] > 0) * x[:, 4]
    return pl.DataFrame(x).with_columns(y=(signal_scale * signal + rng.normal(size=row_count)).round(3))


def measure_early_stopping():
    """Compare reported losses with those of folds that run a fixed 400 rounds, whatever their validation loss."""
    print_header("rows", "signal scale", "reported RMSE / that without early stopping", "standard error")
    for row_count, signal_scale in [(300, 0), (300, 1), (2000, 0), (2000, 1)]:
        ratios = []
        for seed in range(8):
            table = make_table(row_count, seed, signal_scale)
            stopped = outfold.fit(table, "y", learner="lightgbm", effort="fast")
            with patch.object(EarlyStopping, "should_stop", lambda _, curve, *__: curve.stage_sizes[-1] >= 400):
                fixed = outfold.fit(table, "y", learner="lightgbm", effort="fast")
            ratios.append(stopped.scores["rmse"].value / fixed.scores["rmse"].value)
        print_row(
            row_count, signal_scale, f"{np.mean(ratios):.4f}", f"{np.std(ratios, ddof=1) / len(ratios) ** 0.5:.4f}"
        )


def measure_out_of_core():
    """Compare the reported loss with the test loss, for 6 million rows at the default effort."""
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(6):
            make_table(1_000_000, seed).write_parquet(Path(directory, f"{seed}.parquet"))
        run = outfold.fit(directory, "y")
    test_score = outfold.evaluate(run.model, make_table(1_000_000, seed=6)).scores["rmse"]
    print(f"Reported {run.scores['rmse']}. Test {test_score}. The fit took {run.seconds:.0f} s.")


if __name__ == "__main__":
    measurements = {"early-stopping": measure_early_stopping, "out-of-core": measure_out_of_core}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    measurements[parser.parse_args().measurement]()
