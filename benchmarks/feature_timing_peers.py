"""Run the equivalent of a feature without outfold: feature_timing_peers.py FEATURE DIRECTORY.

Each builder imports its libraries, reads the table and returns a task. The task's time is compared with
outfold's Python interfaces, and the time of the whole script is compared with outfold's command.
"""

import sys
from pathlib import Path

import polars as pl


def _read_pandas(directory):
    X = pl.read_csv(directory / "train.csv").with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    return X, X.pop("target")


def build_fit_task(directory):
    """Return a task that cross-validates and refits LightGBM."""
    import lightgbm

    X, y = _read_pandas(directory)

    def run_task():
        parameters, early_stopping = (
            {"objective": "binary", "verbosity": -1},
            lightgbm.early_stopping(50, verbose=False),
        )
        scores = lightgbm.cv(parameters, lightgbm.Dataset(X, y), callbacks=[early_stopping])
        lightgbm.train(parameters, lightgbm.Dataset(X, y), len(scores["valid binary_logloss-mean"])).save_model(
            directory / "peer.txt"
        )

    return run_task


def build_predict_task(directory):
    """Return a task that predicts with the saved LightGBM model."""
    import lightgbm

    X, model = _read_pandas(directory)[0], lightgbm.Booster(model_file=directory / "peer.txt")
    return lambda: pl.DataFrame({"probability": model.predict(X)})


def build_evaluate_task(directory):
    """Return a task that computes scikit-learn's classification metrics."""
    import lightgbm
    from sklearn import metrics

    (X, y), model = _read_pandas(directory), lightgbm.Booster(model_file=directory / "peer.txt")
    scorers = metrics.log_loss, metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss

    def run_task():
        probabilities = model.predict(X)
        return [score(y, probabilities) for score in scorers], metrics.classification_report(y, probabilities > 0.5)

    return run_task


def build_profile_task(directory):
    """Return a task that renders skrub's `TableReport`."""
    import skrub

    table = pl.read_csv(directory / "train.csv")
    return lambda: skrub.TableReport(table, verbose=0).html()


def build_select_task(directory):
    """Return a task that selects features by LightGBM's gain importance."""
    from lightgbm import LGBMClassifier
    from sklearn.feature_selection import SelectFromModel

    X, y = _read_pandas(directory)
    return lambda: SelectFromModel(LGBMClassifier(importance_type="gain", verbose=-1), threshold="median").fit(X, y)


def build_prepare_task(directory):
    """Return a task that imputes, scales and target-encodes with gators."""
    from gators import encoders, imputers, scalers

    X = pl.read_csv(directory / "train.csv")
    y = X.drop_in_place("target")

    def run_task():
        table = X
        for step in (imputers.NumericImputer(strategy="mean"), scalers.StandardScaler(), encoders.TargetEncoder()):
            table = step.fit_transform(table, y)
        return table

    return run_task


def find_task_builder(feature):
    """Return the function that builds the task of `feature`, or None if it has no peer."""
    return globals().get(f"build_{feature}_task")


def main(feature, directory):
    """Run the task of `feature` on the table in `directory`, and write any table that it returns."""
    result = find_task_builder(feature)(directory)()
    if isinstance(result, pl.DataFrame):
        result.write_csv(directory / "peer.csv")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
