"""Time every feature through every interface against a peer's script, on synthetic tables, lowest speedup first."""

import argparse
import sys
import tempfile
import warnings
from functools import cache
from math import inf
from pathlib import Path

import numpy as np
import polars as pl
from feature_timing_peers import find_task_builder
from measurement import OUTFOLD, measure_command, print_header, time_warm_call

import outfold

PEER_SCRIPT = Path(__file__).with_name("feature_timing_peers.py")
RECIPE = "".join(f'[[steps]]\nstep = "{name}"\n' for name in ("Impute", "Standardize", "TargetEncode"))


def make_table(row_count, column_count):
    """Return synthetic floats (some with nulls), counts and categories. The first eight columns are informative."""
    rng, table, logits = np.random.default_rng(row_count + column_count), {}, np.zeros(row_count)
    for index in range(column_count):
        values = rng.normal(size=row_count)
        logits += (np.sin(2 * values) if index % 2 else 0.6 * values) if index < 8 else 0
        table[f"c{index}"] = [
            lambda v: pl.Series(np.exp(v).round(3)),
            lambda v: pl.Series(np.where(rng.random(row_count) < 0.1, np.nan, v.round(2)), nan_to_null=True),
            lambda v: pl.Series((4 + 2 * v).clip(0).astype(int)),
            lambda v: "L" + pl.Series((20 + 6 * v).clip(0).astype(int)).cast(pl.String),
        ][index % 4](values)
    return pl.DataFrame(table).with_columns(target=(logits + rng.logistic(size=row_count) > 1).astype(int))


def build_commands(directory):
    """Return the command-line arguments of each feature."""
    train, run_directory, target = directory / "train.csv", directory / "run", "--target=target"
    return {
        "fit": [train, target, "--effort=fast", "-o", run_directory, "--overwrite"],
        "predict": [run_directory, train, "-o", directory / "scored.csv"],
        "evaluate": [run_directory, train],
        "profile": [train, target, "-o", directory / "profile.html"],
        "select": [train, target, "--method=importance"],
        "prepare": [train, target, "--recipe", directory / "recipe.toml", "-o", directory / "prepared", "--overwrite"],
        **{
            f"export --to=sql --dialect={dialect}": [run_directory, "-o", directory / "model.sql"]
            for dialect in ("duckdb", "sqlite", "postgres")
        },
        "export --to=onnx": [run_directory, "-o", directory / "model.onnx"],
        "export --to=mlflow": [run_directory, "-o", directory / "mlflow"],
        "monitor": [run_directory, directory / "dated.csv", "--date=date"],
        "demo": ["-o", directory / "demo"],
    }


def build_calls(table, directory):
    """Return a function without arguments for each feature and Python interface."""
    X, y, recipe = table.drop("target"), table["target"], outfold.Recipe.load(directory / "recipe.toml")
    load_model, classifier = cache(lambda: outfold.load(directory / "run")), outfold.Classifier(effort="fast")
    return {
        ("fit", "Python"): lambda: outfold.fit(table, "target", effort="fast"),
        ("fit", "scikit-learn"): lambda: classifier.fit(X, y),
        ("predict", "Python"): lambda: load_model().predict(X),
        ("predict", "scikit-learn"): lambda: classifier.predict_proba(X),
        ("evaluate", "Python"): lambda: outfold.evaluate(load_model(), table),
        ("profile", "Python"): lambda: outfold.profile(table, "target").to_html(),
        ("select", "Python"): lambda: outfold.select(table, "target", method="importance"),
        ("select", "scikit-learn"): lambda: outfold.Selector("importance").fit(X, y),
        ("prepare", "Python"): lambda: outfold.prepare(table, recipe, "target").train,
        ("prepare", "scikit-learn"): lambda: recipe.fit_transform(X, y),
    }


def time_features(shape, directory, features):
    """Yield each of `features` (or all), the interface, outfold's seconds and the peer's, for a table of `shape`."""
    table, peer_call_seconds = make_table(*shape), {}
    table.write_csv(directory / "train.csv")
    table.with_columns(date=(19_723 + pl.int_range(pl.len()) % 365).cast(pl.Date)).write_csv(directory / "dated.csv")
    (directory / "recipe.toml").write_text(RECIPE)
    for feature, arguments in build_commands(directory).items():
        if features and feature.split()[0] not in features:
            continue
        usage = measure_command(OUTFOLD, *feature.split(), *arguments)
        if not (build_peer_task := find_task_builder(feature)):
            yield feature, "command", usage.seconds, None
            continue
        peer_usage = measure_command(sys.executable, PEER_SCRIPT, feature, directory)
        peer_call_seconds[feature] = time_warm_call(build_peer_task(directory))
        yield feature, "command", usage.seconds, peer_usage.seconds
    for (feature, interface), call in build_calls(table, directory).items():
        if feature in peer_call_seconds:
            yield feature, interface, time_warm_call(call), peer_call_seconds[feature]


def main():
    """Print the timings of all shapes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["1000x12", "1000x300", "1000000x12", "1000000x60"])
    parser.add_argument("--features", nargs="+", help="the commands to time; include fit for any that reads a model")
    options, lines = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as directory:
            for feature, interface, outfold_time, peer_time in time_features(
                tuple(map(int, shape.split("x"))), Path(directory), options.features
            ):
                comparison = f"{peer_time:.3g} | {peer_time / outfold_time:.2f}" if peer_time else "|"
                line = f"| {feature} | {interface} | {shape} | {outfold_time:.3g} | {comparison} |"
                lines.append((peer_time / outfold_time if peer_time else inf, line))
                print(line, file=sys.stderr, flush=True)
    print_header("feature", "interface", "shape", "seconds", "the peer's", "times faster")
    for _, line in sorted(lines):
        print(line)


if __name__ == "__main__":
    main()
