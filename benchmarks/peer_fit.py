"""Fit one peer on one split and write its predictions: peer_fit.py PEER DATASET DIRECTORY."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import DATASETS


def list_string_columns(table):
    """Return the names of the non-numeric columns of `table`."""
    return list(table.select_dtypes(exclude="number"))


def predict_test(model, test, is_classification):
    """Return the class probabilities or the predictions of `model` for `test`."""
    return pd.DataFrame(model.predict_proba(test), columns=model.classes_) if is_classification else model.predict(test)


def run_lightgbm(train, y, test, is_classification, directory):
    """Return the test predictions of LightGBM with its defaults."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    train, test = (table.astype(dict.fromkeys(list_string_columns(train), "category")) for table in (train, test))
    return predict_test(
        (LGBMClassifier if is_classification else LGBMRegressor)(verbose=-1).fit(train, y), test, is_classification
    )


def run_catboost(train, y, test, is_classification, directory):
    """Return the test predictions of CatBoost with its defaults."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    learner = CatBoostClassifier if is_classification else CatBoostRegressor
    train, test = (table.fillna(dict.fromkeys(list_string_columns(train), "")) for table in (train, test))
    model = learner(verbose=0, allow_writing_files=False, cat_features=list_string_columns(train))
    return predict_test(model.fit(train, y), test, is_classification)


def run_flaml(train, y, test, is_classification, directory):
    """Return the test predictions of FLAML with a budget of 30 seconds."""
    from flaml import AutoML

    task, metric = ("classification", "log_loss") if is_classification else ("regression", "rmse")
    model = AutoML()
    model.fit(train, y, task=task, metric=metric, time_budget=30, verbose=0, seed=0)
    return predict_test(model, test, is_classification)


def run_autogluon(train, y, test, is_classification, directory):
    """Return the test predictions of AutoGluon's `best` preset, without stacking, in 120 seconds."""
    from autogluon.tabular import TabularPredictor

    shutil.rmtree(directory / "autogluon", ignore_errors=True)
    model = TabularPredictor(
        y.name,
        problem_type=None if is_classification else "regression",
        eval_metric="log_loss" if is_classification else "rmse",
        path=str(directory / "autogluon"),
    )
    model.fit(
        train.assign(**{y.name: y}),
        presets="best",
        time_limit=120,
        num_stack_levels=0,
        dynamic_stacking=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    return model.predict_proba(test) if is_classification else model.predict(test)


PEERS = {"autogluon": run_autogluon, "flaml": run_flaml, "catboost": run_catboost, "lightgbm": run_lightgbm}


def main(peer, name, directory):
    """Fit `peer` on the split of dataset `name` in `directory`, and write its predictions there."""
    dataset = DATASETS[name]
    train, test = pd.read_csv(directory / "train.csv"), pd.read_csv(directory / "test.csv")
    y = train.pop(dataset.target)
    is_classification, is_log_target = dataset.metric == "logloss", dataset.metric == "rmsle"
    result = PEERS[peer](train, np.log1p(y) if is_log_target else y, test, is_classification, directory)
    if is_classification:
        result = result.add_prefix("probability_")
    else:
        result = pd.DataFrame({"prediction": np.expm1(result) if is_log_target else result})
    result.to_csv(directory / f"{peer}.csv", index=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
