"""Run outfold on tables with known results: competition scores, leakage, synthetic test rows and relevant columns.

SYNTHETIC contains the directories `claims` and `transactions`, each with train.csv, test.csv and answers.csv.
"""

import argparse
import json
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from datasets import DATASETS
from measurement import OUTFOLD, measure_command
from sklearn.metrics import roc_auc_score, root_mean_squared_log_error

import outfold
from outfold import steps

MADELON_RELEVANT_COLUMNS = [
    28,
    48,
    64,
    105,
    128,
    153,
    241,
    281,
    318,
    336,
    338,
    378,
    433,
    442,
    451,
    453,
    455,
    472,
    475,
    493,
]


def read_split(path, test_fraction, **csv_options):
    """Return the shuffled training and test rows of the CSV file at `path`."""
    rows = pl.read_csv(path, infer_schema=False, **csv_options).sample(fraction=1, shuffle=True, seed=0)
    return rows.slice(int(test_fraction * len(rows))), rows.head(int(test_fraction * len(rows)))


def run_fit_command(train, directory, *options):
    """Run `outfold fit`, and return its summary and its resource usage."""
    usage = measure_command(OUTFOLD, "fit", train, "-o", directory, "--overwrite", *options)
    return json.loads((directory / "summary.json").read_text()), usage


def check_default_fits(data, _, work_directory):
    """Yield the out-of-fold scores of default fits, and the start-up time."""
    for name, metric in {"porto_119k": "gini", "telco": "auc", "forest": "accuracy", "titanic": "auc"}.items():
        summary, usage = run_fit_command(data / DATASETS[name].file, work_directory, "--target", DATASETS[name].target)
        yield f"{name}, out-of-fold {metric}", f"{summary['scores'][metric]['value']:.4f} ({usage})"
    yield "`outfold --help`", f"{min(measure_command(OUTFOLD, '--help').seconds for _ in range(5)):.2f} s"


def check_kaggle_bikes(data, _, work_directory):
    """Yield the RMSLE on Kaggle's test set, whose targets are in the UCI dataset."""
    directory = data / "bike_sharing_kaggle"
    _, usage = run_fit_command(
        directory / "train.csv", work_directory, "--target=count", "--metric=rmsle", "--test", directory / "test.csv"
    )
    hours = pl.read_csv(data / "bike_sharing_uci/hour.csv.gz", infer_schema=False).drop_nulls()
    count_by_timestamp = {
        f"{day} {int(hour):02}:00:00": int(count) for day, hour, count in hours["dteday", "hr", "cnt"].rows()
    }
    y_true = [count_by_timestamp[timestamp] for timestamp in pl.read_csv(directory / "test.csv")["datetime"]]
    error = root_mean_squared_log_error(y_true, pl.read_csv(work_directory / "predictions.csv")["prediction"])
    yield "Kaggle's bike test set, RMSLE", f"{error:.4f} ({usage})"


def check_amazon(data, _, work_directory):
    """Yield the test AUC over five folds of the Amazon access dataset."""
    rows, scores = pl.concat(read_split(data / DATASETS["amazon"].file, 0)), []
    for fold_index in range(5):
        is_test = np.arange(len(rows)) % 5 == fold_index
        model = outfold.fit(rows.filter(~is_test), "ACTION", metric="auc").model
        scores.append(outfold.evaluate(model, rows.filter(is_test)).scores["auc"].value)
    yield "Amazon access, AUC on each fifth held out", f"{np.mean(scores):.4f} ({min(scores):.4f} to {max(scores):.4f})"


def check_exposure(data, _, work_directory):
    """Yield the calibration of claim counts, and their proportionality to the exposure."""
    train, test = read_split(data / "fremtpl2freq/freMTPL2freq.csv.gz", 0.25)
    run = outfold.fit(train, "ClaimNb", exposure="Exposure")
    once, twice = (
        run.model.predict(test.with_columns(pl.col("Exposure").cast(float) * factor))["prediction"] for factor in (1, 2)
    )
    total = once.sum() / test["ClaimNb"].cast(float).sum()
    yield "freMTPL2freq, predicted / actual claims held out", f"{total:.4f} ({run.seconds:.0f} s)"
    yield "the same, at twice the exposure / at once", f"{(twice / once).min():.6f} to {(twice / once).max():.6f}"


def check_transactions(_, synthetic, work_directory):
    """Yield the detection rate of synthetic test rows, and the transductive AUC."""
    directory = synthetic / "transactions"
    answers = pl.read_csv(directory / "answers.csv")
    is_flagged = np.zeros(pl.scan_csv(directory / "test.csv").select(pl.len()).collect().item(), bool)
    is_flagged[outfold.profile(directory / "train.csv", "target", test=directory / "test.csv").fake_rows] = True
    is_real = answers["target"].is_not_null().to_numpy()
    yield (
        "transactions, fake rows found, and real ones",
        f"{is_flagged[~is_real].sum():,} of {(~is_real).sum():,}; {is_flagged[is_real].sum()}",
    )
    _, usage = run_fit_command(
        directory / "train.csv", work_directory, "--target=target", "--test", directory / "test.csv", "--transductive"
    )
    auc, oracle_auc = (
        roc_auc_score(answers["target"].filter(is_real), probabilities.filter(is_real))
        for probabilities in (pl.read_csv(work_directory / "predictions.csv")["probability_1"], answers["probability"])
    )
    yield "transactions, transductive AUC", f"{auc:.4f}, and {oracle_auc:.4f} for the true probabilities ({usage})"


def check_noise(*_):
    """Yield the mean reported AUC on tables without signal, which should be 0.5."""

    def compute_reported_auc(seed):
        rng = np.random.default_rng(seed)
        columns = {f"x{index}": rng.normal(size=200) for index in range(8)}
        columns |= {"level": rng.choice(list("abcdefghijkl"), 200), "y": rng.integers(2, size=200)}
        return outfold.fit(pl.DataFrame(columns), "y", seed=seed).scores["auc"].value

    yield (
        "mean reported AUC on 60 noise tables of 200 rows",
        f"{np.mean([compute_reported_auc(seed) for seed in range(60)]):.3f}",
    )


def check_deadlines(data, synthetic, work_directory):
    """Yield the elapsed time of fits with a time budget."""
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(5000, 2000)).round(3)
    pl.DataFrame(wide).with_columns(target=wide[:, :5].sum(axis=1) + rng.normal(size=5000) > 0).write_csv(
        work_directory / "w.csv"
    )
    jobs = {
        "5,000 x 2,000, synthetic": (work_directory / "w.csv", "target", 10),
        "claims": (synthetic / "claims/train.csv", "target", 8),
        "forest": (data / DATASETS["forest"].file, "Cover_Type", 5),
    }
    for name, (path, target, seconds) in jobs.items():
        summary, usage = run_fit_command(path, work_directory / "run", "--target", target, "--time", seconds)
        yield f"`--time {seconds}` on {name}", f"{usage.seconds:.1f} s, AUC {summary['scores']['auc']['value']:.3f}"


def check_audits(data, *_):
    """Yield the audit's known findings, and its false positives on random splits."""
    porto = outfold.profile(data / DATASETS["porto_sample"].file, "target")
    yield "Porto Seguro sample, inputs", dict(Counter(str(c.level) for c in porto.columns if c.role == "input"))
    bikes = outfold.profile(data / DATASETS["bikes"].file, "count")
    yield (
        "bikes, `temp` with `atemp`",
        next(f"{p.r:.6f}" for p in bikes.correlations if {p.a, p.b} == {"temp", "atemp"}),
    )
    yield "bikes, leaks", [name for finding in bikes.findings if finding.kind == "leak" for name in finding.columns]
    false_positives = []
    for name, table in DATASETS.items():
        train, test = (
            part.drop(table.drop, strict=False)
            for part in read_split(data / table.file, 0.25, separator=table.separator)
        )
        findings = outfold.profile(train, table.target, test=test).findings
        false_positives += [
            (name, finding.kind) for finding in findings if finding.kind in ("leak", "drift", "fake_rows")
        ]
    yield f"false alarms on random splits of {len(DATASETS)} tables", false_positives or "none"


def check_bike_selections(data, *_):
    """Yield the result of each selection method on the bike sharing dataset."""
    parts = [steps.DateParts(["datetime"], parts=["year", "month", "day", "hour"])]
    table = outfold.prepare(data / DATASETS["bikes"].file, parts, "count").train

    def select(method, **options):
        return outfold.select(table, "count", method=method, learner="forest", metric="r2", **options)

    pair = select("exhaustive", k=2)
    yield "bikes, the best pair", f"{pair.selected}, R² {pair.score:.2f}"
    path = select("forward", k=4, start=pair.selected).path[1:]
    yield "forward from it", ", ".join(f"{point.changed[0]} {point.score:.2f}" for point in path)
    yield "RFE to six", select("rfe", k=6).selected
    yield "the hour's fraction of importance", f"{select('importance').importance['datetime_hour']:.2f}"
    yield "the correlation filter drops", select("correlation").dropped


def check_shadow_selection(data, synthetic, work_directory):
    """Yield the results of shadow-feature selection where the relevant columns are known."""
    rows = np.vstack([np.loadtxt(data / f"madelon/madelon_{part}.data.gz") for part in ("train", "valid")])
    y = np.concatenate([np.loadtxt(data / f"madelon/madelon_{part}.labels") for part in ("train", "valid")])
    for count in (2000, 2600):
        selected = outfold.select(pl.DataFrame(rows).with_columns(y=y).head(count), "y").selected
        relevant_count = sum(int(name.removeprefix("column_")) in MADELON_RELEVANT_COLUMNS for name in selected)
        yield (
            f"Madelon, {count:,} rows",
            f"{relevant_count} of the 20 relevant columns, and {len(selected) - relevant_count} false",
        )
    shuffled = pl.DataFrame(rows).with_columns(y=np.random.default_rng(0).permutation(y))
    yield "the same, with the labels shuffled", f"{len(outfold.select(shuffled, 'y').selected)} selected"
    directory, start = synthetic / "claims", time.perf_counter()
    dropped = outfold.select(directory / "train.csv", "target").dropped
    seconds = time.perf_counter() - start
    yield (
        "claims, `ps_calc_*` dropped",
        f"{sum(name.startswith('ps_calc') for name in dropped)} of 20 ({seconds:.1f} s)",
    )
    y_true = pl.read_csv(directory / "answers.csv")["target"]
    for label, drop in {"all columns": [], "the selected ones": dropped}.items():
        model = outfold.fit(directory / "train.csv", "target", drop=drop).model
        gini = 2 * roc_auc_score(y_true, outfold.predict(model, directory / "test.csv").frame["probability_1"]) - 1
        yield f"claims, test Gini of a fit on {label}", f"{gini:.4f}"


CHECKS = {
    "default_fits": check_default_fits,
    "kaggle_bikes": check_kaggle_bikes,
    "deadlines": check_deadlines,
    "transactions": check_transactions,
    "amazon": check_amazon,
    "exposure": check_exposure,
    "noise": check_noise,
    "audits": check_audits,
    "bike_selections": check_bike_selections,
    "shadow_selection": check_shadow_selection,
}


def main():
    """Print the results of the requested checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the real datasets")
    parser.add_argument("synthetic", type=Path)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        with tempfile.TemporaryDirectory() as work_directory:
            for description, value in CHECKS[name](options.data, options.synthetic, Path(work_directory)):
                print(f"| {description} | {value} |", flush=True)


if __name__ == "__main__":
    main()
