"""Compare `outfold fit` with a plain LightGBM script, on a synthetic table of motor claims.

DIRECTORY contains train.csv, test.csv and answers.csv (the test rows' `target` and true `probability`).
"""

import argparse
import sys
from pathlib import Path

import polars as pl
from measurement import OUTFOLD, measure_command
from sklearn.metrics import roc_auc_score


def run_baseline(directory: Path, should_predict: bool) -> None:
    """Fit 5-fold LightGBM with early stopping, and write its test predictions if `should_predict`."""
    import lightgbm
    import pandas as pd
    from sklearn.model_selection import StratifiedKFold

    X = pd.read_csv(directory / "train.csv").drop(columns="id")
    y, models = X.pop("target"), []
    for train_indices, validation_indices in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        early_stopping = lightgbm.early_stopping(50, verbose=False)
        model = lightgbm.LGBMClassifier(n_estimators=1000, verbose=-1)
        models.append(
            model.fit(
                X.iloc[train_indices],
                y[train_indices],
                eval_set=[(X.iloc[validation_indices], y[validation_indices])],
                callbacks=[early_stopping],
            )
        )
    if should_predict:
        test = pd.read_csv(directory / "test.csv")[X.columns]
        probabilities = sum(model.predict_proba(test)[:, 1] for model in models) / len(models)
        pl.DataFrame({"probability_1": probabilities}).write_parquet(directory / "plain.parquet")


def main() -> None:
    """Print the resource usage and the test Gini of each method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("methods", nargs="*", default=["plain", "fast", "balanced"])
    parser.add_argument("--script", choices=["fit", "predict"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    directory = options.directory
    if options.script:
        return run_baseline(directory, options.script == "predict")
    answers = pl.read_csv(directory / "answers.csv")
    oracle_gini = 2 * roc_auc_score(answers["target"], answers["probability"]) - 1
    for name in options.methods:
        predictions = directory / f"{name}.parquet"
        if name == "plain":
            usage = measure_command(sys.executable, __file__, directory, "--script", "fit")
            if not predictions.exists():
                measure_command(sys.executable, __file__, directory, "--script", "predict")
        else:
            fit_options = ["-o", directory / name, "--overwrite", "--effort", name]
            usage = measure_command(
                OUTFOLD, "fit", directory / "train.csv", "--target", "target", "--metric", "gini", *fit_options
            )
            measure_command(OUTFOLD, "predict", directory / name, directory / "test.csv", "-o", predictions)
        gini = 2 * roc_auc_score(answers["target"], pl.read_parquet(predictions)["probability_1"]) - 1
        print(
            f"{name}: {usage}, test Gini {gini:.4f} ({gini / oracle_gini:.1%} of the true probabilities')", flush=True
        )
    return None


if __name__ == "__main__":
    main()
