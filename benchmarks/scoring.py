"""Compare the prediction speed of default models with LightGBM on the same trees and AutoGluon on the same rows."""

import argparse
import json
import statistics
import subprocess
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from datasets import DATASETS, write_split
from measurement import OUTFOLD, measure_command, print_header, print_row, time_call

import outfold
from outfold.io.readers import read_table
from outfold.model.lightgbm_text import format_trees
from outfold.model.tree_component import TreeSum
from outfold.model.tree_predictor import TreePredictor
from outfold.parallel.threads import get_thread_count
from outfold.plan.batch import apply_plan

ROW_COUNT = 100_000
LIGHTGBM_ROWS, LIGHTGBM_EXPLAINED_ROWS, EXPLAINED_ROWS = 20_000, 50, 4096  # times are compared per row
AUTOGLUON_SCRIPT = """
import sys, time, pandas
from autogluon.tabular import TabularPredictor
model, rows = TabularPredictor.load(sys.argv[1]), pandas.read_csv(sys.argv[2])
model.persist()
model.predict(rows.head(100))
start = time.perf_counter()
model.predict(rows)
print(time.perf_counter() - start)
"""
COVERAGE_DATASETS = {
    "bike_sharing_kaggle/train.csv": {"target": "count", "drop": ["casual", "registered"]},
    "bike_sharing_uci/hour.csv.gz": {"target": "cnt", "drop": ["casual", "registered"]},
    "employee_salaries/employee_salaries.csv.gz": {"target": "current_annual_salary"},
    "fremtpl2freq/freMTPL2freq.csv.gz": {"target": "ClaimNb", "exposure": "Exposure", "id": "IDpol"},
}


def prepare_split(name, data_directory, work_directory):
    """Return the split's directory, with a default model and files of 10 and 100,000 resampled test rows."""
    directory, table = write_split(name, data_directory, work_directory), DATASETS[name]
    if not (directory / "outfold" / "model.outfold").exists():
        outfold.fit(directory / "train.csv", target=table.target, metric=table.metric, output=directory / "outfold")
    rows = pl.read_csv(directory / "test.csv", infer_schema=False).sample(ROW_COUNT, with_replacement=True, seed=0)
    rows.write_csv(directory / "large.csv")
    rows.head(10).write_csv(directory / "small.csv")
    return directory


def compare_with_lightgbm(model, directory):
    """Time the predictions and the SHAP values of the trees of `model`, in outfold and in LightGBM."""
    table = model.coerce_input(read_table(directory / "large.csv").head(LIGHTGBM_ROWS))[0]
    tree_sum = next(component for component in model.additive_model.components if isinstance(component, TreeSum))
    matrix, trees = apply_plan(model.additive_model.plan, table).to_matrix(tree_sum.input_names), tree_sum.trees
    booster, predictor = lightgbm.Booster(model_str=format_trees(trees, matrix.shape[1])), TreePredictor(trees)
    seconds, explained = min(time_call(predictor, matrix) for _ in range(3)), table.take(slice(EXPLAINED_ROWS))
    lightgbm_seconds = time_call(booster.predict, matrix, raw_score=True, num_threads=get_thread_count())
    model.compute_explanation(table.take(slice(200)))
    explanation_seconds = time_call(model.compute_explanation, explained) / EXPLAINED_ROWS
    contribution_seconds = time_call(
        booster.predict, matrix[:LIGHTGBM_EXPLAINED_ROWS], pred_contrib=True, num_threads=get_thread_count()
    )
    return {
        "trees": len(trees.roots),
        "leaves": len(trees.leaf_value),
        "sums, times LightGBM": lightgbm_seconds / seconds,
        "reasons, ms a row": 1000 * explanation_seconds,
        "reasons, times LightGBM": contribution_seconds / LIGHTGBM_EXPLAINED_ROWS / explanation_seconds,
    }


def measure_latencies(model, directory):
    """Time `predict_one` and the `predict` command."""
    rows = pl.read_csv(directory / "test.csv", infer_schema_length=None).head(300).to_dicts()
    command = [OUTFOLD, "predict", directory / "outfold", "-o", directory / "scored.csv"]
    return {
        "predict_one, ms": 1000 * statistics.median(time_call(model.predict_one, row) for row in rows),
        "command on 10 rows, s": statistics.median(
            measure_command(*command, directory / "small.csv").seconds for _ in range(3)
        ),
        "command on 100,000 rows, s": measure_command(*command, directory / "large.csv").seconds,
    }


def compare_with_autogluon(model, directory, python):
    """Time warm predictions with the model and the frame in memory. AutoGluon's time is cached."""
    cache_path = directory / "autogluon-scoring.json"
    if python and not cache_path.exists():
        cache_path.write_bytes(
            subprocess.check_output([python, "-c", AUTOGLUON_SCRIPT, directory / "autogluon", directory / "large.csv"])
        )
    frame = pl.read_csv(directory / "large.csv", infer_schema_length=None)
    seconds = min(time_call(model.predict, frame) for _ in range(2))
    return {
        "predict on 100,000 rows, s": seconds,
        "AutoGluon's, s": json.loads(cache_path.read_text()) if cache_path.exists() else np.nan,
    }


def measure_coverage(path, options):
    """Measure 90 % intervals on a random quarter of the rows, from a default model of the other rows."""
    rows = pl.read_csv(path, infer_schema=False).sample(fraction=1, shuffle=True, seed=0)
    train, test = rows.head(len(rows) * 3 // 4), rows.slice(len(rows) * 3 // 4)
    scored = outfold.fit(train, **options).model.predict(test, interval=0.9)
    y_true, width = test[options["target"]].cast(float), scored["upper"] - scored["lower"]
    covered = y_true.is_between(scored["lower"], scored["upper"]).mean()
    return {
        "held-out rows": len(test),
        "covered": covered,
        "width, p90 / p10": width.quantile(0.9) / width.quantile(0.1),
    }


def main():
    """Print a row of measurements for each dataset."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the real datasets")
    parser.add_argument("work", type=Path, help="working directory, shared with peers.py and accuracy.py")
    parser.add_argument("--tables", nargs="+", default=["adult", "amazon", "salaries", "forest"], choices=DATASETS)
    parser.add_argument("--autogluon", metavar="PYTHON", help="an interpreter that has AutoGluon; run peers.py first")
    parser.add_argument("--coverage", action="store_true", help="measure the intervals instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for index, name in enumerate(COVERAGE_DATASETS if options.coverage else options.tables):
        if options.coverage:
            measurements = measure_coverage(options.data / name, COVERAGE_DATASETS[name])
        else:
            directory = prepare_split(name, options.data, options.work)
            model = outfold.load(directory / "outfold")
            measurements = compare_with_lightgbm(model, directory) | measure_latencies(model, directory)
            measurements |= compare_with_autogluon(model, directory, options.autogluon)
        if index == 0:
            print_header("table", *measurements)
        values = (format(value, "," if isinstance(value, int) else ".3g") for value in measurements.values())
        print_row(name.split("/")[0], *values)


if __name__ == "__main__":
    main()
