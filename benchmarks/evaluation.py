"""The cost of `evaluate` with segments and a comparison, and the coverage of its paired intervals. Data is synthetic.

Usage: python benchmarks/evaluation.py [ROWS]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from measurement import print_header, print_row

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.evaluation.comparison import compare_predictions
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import list_reported_metrics
from outfold.parallel.threads import limit_threads

SEGMENT_COLUMNS = ["body", "driver_age", "annual_mileage"]


def measure_cpu_seconds(function, *arguments):
    """Return the CPU time of `function(*arguments)` on one thread."""
    with limit_threads(1):
        start = time.process_time()
        function(*arguments)
        return time.process_time() - start


def predict_both(model, other, data):
    """Score `data` with both models."""
    return model.predict(data), other.predict(data)


def evaluate_pair(model, other, data):
    """Compute everything that `evaluate --json` prints."""
    return outfold.evaluate(model, data, by=SEGMENT_COLUMNS, against=other, threads=1).summary()


def print_timings(row_count, path):
    """Print the CPU time of scoring a CSV file with two models, and of evaluating one against the other."""
    tables = [make_motor_insurance(10_000, seed).drop("claim_amount") for seed in (1, 2)]
    make_motor_insurance(row_count).write_csv(path)
    print_header("models", "predict, both models", "evaluate", "ratio")
    for learner in (None, "linear"):
        models = [outfold.fit(table, target="claim", learner=learner, effort="fast").model for table in tables]
        for model in models:
            model.warm_up()
        evaluate_pair(*models, make_motor_insurance(50_000))  # loads the modules and kernels
        scoring, evaluation = (measure_cpu_seconds(f, *models, path) for f in (predict_both, evaluate_pair))
        print_row(learner or "ensembles", f"{scoring:.2f} s", f"{evaluation:.2f} s", f"{evaluation / scoring:.2f}")


def compare_equal_models(seed, row_count=2000):
    """Return the paired differences between two classifiers that see one signal through equal, independent noise."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(-1, 1, row_count)
    y = (rng.random(row_count) < 1 / (1 + np.exp(-signal))).astype(float)
    first, second = (
        PredictionSet(y, np.column_stack([1 - p, p]), np.ones(row_count), (p > 0.5).astype(int))
        for p in 1 / (1 + np.exp(-signal - rng.normal(0, 0.5, (2, row_count))))
    )
    return compare_predictions("other", first, second, list_reported_metrics(first)).differences


def print_coverage():
    """Print the fraction of pairs whose interval of the difference holds 0."""
    results = [compare_equal_models(seed) for seed in range(2000)]
    print_header("metric", "200 pairs", "2,000 pairs")
    for name in results[0]:
        covered = [result[name].low <= 0 <= result[name].high for result in results]
        print_row(name, f"{np.mean(covered[:200]):.1%}", f"{np.mean(covered):.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_coverage()
    print()
    with tempfile.TemporaryDirectory() as name:
        print_timings(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, Path(name) / "rows.csv")
