"""Measure the glm on freMTPL2freq, and the scorecard beside optbinning on five credit tables.

python benchmarks/rating_tables.py tariff DATA_DIRECTORY
python benchmarks/rating_tables.py scorecard DATA_DIRECTORY --peer-python PYTHON_WITH_OPTBINNING
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import statsmodels.api as sm
from datasets import DATASETS, write_split
from measurement import measure_command, print_header, print_row
from sklearn.metrics import roc_auc_score

import outfold
from outfold import steps

TABARENA_TABLES = ("heloc", "credit-g", "credit_card_clients_default", "polish_companies_bankruptcy")


def measure_tariff(data_directory: Path, work_directory: Path) -> None:
    frame = pl.read_csv(data_directory / "fremtpl2freq/freMTPL2freq.csv.gz", infer_schema_length=None).drop("IDpol")
    train, test = (
        frame[rows] for rows in np.split(np.random.default_rng(0).permutation(len(frame)), [len(frame) * 3 // 4])
    )
    train.write_csv(path := work_directory / "train.csv")
    command = (sys.executable, "-m", "outfold", "fit", path, "--target", "ClaimNb", "--exposure", "Exposure")
    print_header("model", "test deviance", "gain over a constant", "whole command")
    gains = {}
    for name, flags in (("glm", ("--learner", "glm")), ("ensemble", ())):
        usage = measure_command(*command, *flags, "-o", work_directory / name)
        result = outfold.evaluate(work_directory / name, test)
        gains[name] = result.baseline["poisson"].value - result.scores["poisson"].value
        print_row(name, f"{result.scores['poisson'].value:.4f}", f"{gains[name]:.4f}", usage)
    model = outfold.load(work_directory / "glm")
    balance = model.predict(train)["prediction"].sum() / train["ClaimNb"].sum() - 1
    print(f"\nThe glm gets {gains['glm'] / gains['ensemble']:.1%} of the ensemble's gain.")
    print(f"Its table has {len(model.rating_table)} rows, and misses the training total by {balance:.1e}.")
    print(f"Its largest difference from statsmodels, with fixed bands, is {compare_with_statsmodels(test):.1e}.")


def compare_with_statsmodels(frame: pl.DataFrame) -> float:
    """Return the largest absolute difference of a coefficient or a standard error."""
    cuts = {"DrivAge": [21, 26, 31, 41, 51, 71], "BonusMalus": [51, 60, 80, 100], "VehAge": [1, 10]}
    factors = {name: {"cuts": values, "base": 0} for name, values in cuts.items()}
    recipe = [outfold.Learner(kind="glm", parameters={"search": False, "factors": factors})]
    table = outfold.fit(frame, "ClaimNb", exposure="Exposure", recipe=recipe, folds=2).model.rating_table
    rows = table.filter(pl.col("from").is_not_null() | (pl.col("factor") == "base"))
    dummies = (
        frame[name].is_between(low, high or np.inf, "left")
        for name, low, high in rows[1:]["factor", "from", "to"].rows()
    )
    design = np.column_stack([np.ones(len(frame)), *dummies])
    claims, exposure = frame["ClaimNb"].to_numpy(), frame["Exposure"].to_numpy()
    expected = sm.GLM(claims, design, sm.families.Poisson(), exposure=exposure).fit(tol=1e-12, tol_criterion="params")
    return np.abs(rows["coefficient", "standard_error"].to_numpy().T - [expected.params, expected.bse]).max()


def write_credit_splits(data_directory: Path, work_directory: Path) -> dict[str, Path]:
    """Write train.csv and test.csv for each table, with the rarer class as `bad`. TabArena's tables use its split 0."""
    split = write_split("credit", data_directory, work_directory)
    train, test, answers = (
        pl.read_csv(split / f"{n}.csv", null_values="NA", infer_schema_length=None)
        for n in ("train", "test", "answers")
    )
    splits = {"Give Me Some Credit": (train, test.hstack(answers), DATASETS["credit"].target)}
    manifest = json.loads((data_directory / "tabarena/manifest.json").read_text())
    for name in TABARENA_TABLES:
        frame = pl.read_csv(data_directory / "tabarena" / manifest[name]["file"], infer_schema_length=None)
        is_test = pl.read_csv(data_directory / f"tabarena/splits/{name}.csv.gz")["repeat0"] == 0
        splits[name] = frame.filter(~is_test), frame.filter(is_test), manifest[name]["target"]
    for name, (train, test, target) in splits.items():
        (work_directory / name).mkdir()
        is_bad = (pl.col(target) != train[target].mode()[0]).cast(int)
        for part, frame in (("train", train), ("test", test)):
            frame.with_columns(bad=is_bad).drop(target).write_csv(work_directory / name / f"{part}.csv")
    return {name: work_directory / name for name in splits}


def measure_scorecards(data_directory: Path, work_directory: Path, peer_python: str) -> None:
    directories = write_credit_splits(data_directory, work_directory)
    command = [peer_python, Path(__file__).with_name("rating_tables_peer.py"), *directories.values()]
    peer_lines = subprocess.check_output(command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}).splitlines()
    print_header("table", "Gini", "optbinning's", "difference", "factors", "binning, CPU s", "optbinning's", "speed-up")
    differences = []
    for (name, directory), line in zip(directories.items(), peer_lines, strict=True):
        train, test = (pl.read_csv(directory / f"{part}.csv", infer_schema_length=None) for part in ("train", "test"))
        model = outfold.fit(train, "bad", learner="scorecard", folds=2, threads=1).model  # folds do not change the card
        gini, (peer_gini, peer_seconds) = (
            2 * roc_auc_score(test["bad"], -model.predict(test)["score"]) - 1,
            map(float, line.split()),
        )
        start = time.process_time()
        outfold.Recipe([steps.SupervisedBin()]).fit(train.drop("bad"), train["bad"])
        seconds = time.process_time() - start
        differences.append(gini - peer_gini)
        scores = (f"{gini:.4f}", f"{peer_gini:.4f}", f"{differences[-1]:+.4f}", len(model.schema.input_names))
        print_row(name, *scores, f"{seconds:.3f}", f"{peer_seconds:.3f}", f"{peer_seconds / seconds:.1f}x")
    print(f"\nThe mean difference is {np.mean(differences):+.4f}, and the lowest is {min(differences):+.4f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("tariff", "scorecard"))
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        if arguments.job == "tariff":
            measure_tariff(arguments.data_directory, Path(directory))
        else:
            measure_scorecards(arguments.data_directory, Path(directory), arguments.peer_python)
