"""Compare outfold with TabArena's published errors. Results are appended to a file, so a run can be resumed."""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from measurement import print_header, print_row
from sklearn import metrics

import outfold

REFERENCE_METHOD = "AutoGluon 1.4 (best, 4h)"
RATIO_LIMITS = (0.8, 1.25)  # of each table in the geometric mean


def read_split(directory, name, entry, split):
    """Return the training and the test rows of one of the nine splits of the table `name`."""
    categorical = dict.fromkeys(entry["categorical"], pl.String)
    table = pl.read_csv(directory / entry["file"], infer_schema_length=None, schema_overrides=categorical)
    is_test = pl.read_csv(directory / f"splits/{name}.csv.gz")[f"repeat{split // 3}"] == split % 3
    return table.filter(~is_test), table.filter(is_test)


def compute_error(entry, y, predictions):
    """Return TabArena's error: 1 - AUC, log loss or RMSE."""
    if entry["task"] == "regression":
        return metrics.root_mean_squared_error(y, predictions["prediction"])
    probabilities = predictions.select("^probability_.*$")
    labels = [name.removeprefix("probability_").lower() for name in probabilities.columns]
    classes = np.array([labels.index(str(label).lower()) for label in y])
    if entry["task"] == "binary":
        return 1 - metrics.roc_auc_score(classes, probabilities[:, 1])
    return metrics.log_loss(classes, probabilities.to_numpy(), labels=range(len(labels)))


def run_table(directory, name, entry, split, effort):
    """Fit one split on one thread. Return the test error, the CPU time, and the reported and the test loss."""
    train, test = read_split(directory, name, entry, split)
    options = {"task": entry["task"], "categorical": entry["categorical"], "split": "random", "threads": 1}
    start_time = time.process_time()
    run = outfold.fit(train, entry["target"], effort=effort, **options)
    return {
        "table": name,
        "split": split,
        "cpu_seconds": time.process_time() - start_time,
        "error": compute_error(entry, test[entry["target"]], run.model.predict(test)),
        "reported_loss": run.scores[run.model.metric].value,
        "test_loss": outfold.evaluate(run.model, test).scores[run.model.metric].value,
        "weights": {result.name: round(result.weight, 2) for result in run.learners if result.weight},
    }


def summarize_ratios(ratios):
    """Return the median, the clipped geometric mean and the wins of the error `ratios`, as text."""
    mean = ratios.clip(*RATIO_LIMITS).log().mean()
    return f"{ratios.median():.3f}", f"{np.exp(mean):.3f}", f"{(ratios < 1).sum()} of {len(ratios)}"


def print_summary(results, published, names_by_half):
    """Print the `results` of split 0 for each half, and then the published methods that are better on all tables."""
    reference = published.filter(method=REFERENCE_METHOD).select("table", reference="error")
    results = results.filter(split=0).join(reference, "table").with_columns(ratio=pl.col("error") / pl.col("reference"))
    print_header("tables", "median", "geometric mean", "won", "CPU seconds", "reported / test loss")
    for half, names in names_by_half.items():
        if (rows := results.filter(pl.col("table").is_in(names))).height:
            seconds, bias = np.exp(
                [rows["cpu_seconds"].log().mean(), (rows["reported_loss"] / rows["test_loss"]).log().mean()]
            )
            print_row(half, *summarize_ratios(rows["ratio"]), f"{seconds:.1f}", f"{bias:.3f}")
    print()
    print_header("better method", "median", "geometric mean", "won", "published seconds")
    for (method,), rows in published.join(results, "table").sort("method").group_by("method", maintain_order=True):
        summary = summarize_ratios(rows["error"] / rows["reference"])
        if rows.height == results.height and summary[1] < summarize_ratios(results["ratio"])[1]:
            print_row(method, *summary, f"{np.exp(rows['train_s'].log().mean()):,.0f}")


def main():
    """Run the tables that the results file lacks, and print the summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of TabArena's manifest, tables and splits")
    parser.add_argument("results", type=Path, help="JSON lines file")
    parser.add_argument("--effort", default="balanced")
    parser.add_argument("--half", choices=["development", "testing", "all"], default="all")
    parser.add_argument("--tables", nargs="+", help="run only these")
    parser.add_argument("--splits", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    manifest = json.loads((options.data / "manifest.json").read_text())
    names = sorted(manifest)
    names_by_half = {"development": names[::2], "testing": names[1::2], "all": names}
    options.results.touch()
    finished = {(row["table"], row["split"]) for row in map(json.loads, options.results.read_text().splitlines())}
    warnings.simplefilter("ignore", outfold.DataWarning)
    for name in options.tables or names_by_half[options.half]:
        for split in (split for split in options.splits if (name, split) not in finished):
            result = run_table(options.data, name, manifest[name], split, options.effort)
            with options.results.open("a") as file:
                print(json.dumps(result), file=file)
    results = pl.DataFrame(map(json.loads, options.results.read_text().splitlines())).drop("weights")
    published = pl.read_csv(options.data / "published.tsv", separator="\t").rename({"dataset": "table"})
    print_summary(results, published, names_by_half)


if __name__ == "__main__":
    main()
