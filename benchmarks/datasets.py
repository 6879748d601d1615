"""The real datasets of the benchmarks, and their seeded 75/25 train/test splits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class DatasetSpec:
    """The file of a dataset, relative to the data directory, and its prediction task."""

    file: str
    target: str
    metric: str = "logloss"
    drop: tuple[str, ...] = ()  # ids and leaking columns, removed for outfold and for every peer
    separator: str = ","
    time_column: str = ""  # expanded to year, month, day, weekday and hour, since some peers would drop the hour


# Defaults are tuned on TUNING_DATASETS, and only evaluated on HOLDOUT_DATASETS.
TUNING_DATASETS = {
    "titanic": DatasetSpec("titanic/train.csv", "Survived", drop=("PassengerId",)),
    "ames": DatasetSpec("ames/train.csv", "SalePrice", "rmsle", ("Id",)),
    "santander": DatasetSpec("santander_sample/train.csv.gz", "target"),
    "forest": DatasetSpec("forest_cover/train.csv.gz", "Cover_Type", drop=("Id",)),
    "amazon": DatasetSpec("amazon_access/train.csv.gz", "ACTION"),
    "adult": DatasetSpec("adult/adult.data.gz", "income"),
    "porto_119k": DatasetSpec("porto_seguro_119k/train.csv.gz", "target", drop=("id",)),
}
HOLDOUT_DATASETS = {
    "caravan": DatasetSpec("caravan/Caravan.csv.gz", "Purchase"),
    "telco": DatasetSpec("telco_churn/Telco-Customer-Churn.csv", "Churn", drop=("customerID",)),
    "salaries": DatasetSpec("employee_salaries/employee_salaries.csv.gz", "current_annual_salary", "rmse"),
    "bikes": DatasetSpec(
        "bike_sharing_kaggle/train.csv", "count", "rmsle", ("casual", "registered"), time_column="datetime"
    ),
    "porto_sample": DatasetSpec("porto_seguro_sample/train.csv.gz", "target", drop=("id",)),
    "bank": DatasetSpec("bank_marketing/bank-full.csv.gz", "y", separator=";"),
    "credit": DatasetSpec("give_me_some_credit/cs-training.csv.gz", "SeriousDlqin2yrs", drop=("Unnamed: 0",)),
}
DATASETS = TUNING_DATASETS | HOLDOUT_DATASETS


def write_split(name: str, data_directory: Path, work_directory: Path, seed: int = 0) -> Path:
    """Write train.csv, test.csv (no target) and answers.csv unless they exist, and return their directory."""
    dataset, directory = DATASETS[name], work_directory / f"{name}-{seed}"
    if not (directory / "answers.csv").exists():
        directory.mkdir(parents=True, exist_ok=True)
        frame = pd.read_csv(
            data_directory / dataset.file,
            sep=dataset.separator,
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
        )
        if dataset.time_column:
            timestamps = pd.to_datetime(frame.pop(dataset.time_column)).dt
            frame = frame.assign(
                **{part: getattr(timestamps, part) for part in ("year", "month", "day", "weekday", "hour")}
            )
        frame = frame.drop(columns=list(dataset.drop)).iloc[np.random.default_rng(seed).permutation(len(frame))]
        train_row_count = len(frame) * 3 // 4
        frame[:train_row_count].to_csv(directory / "train.csv", index=False)
        frame[train_row_count:].drop(columns=dataset.target).to_csv(directory / "test.csv", index=False)
        frame[train_row_count:][[dataset.target]].to_csv(directory / "answers.csv", index=False)
    return directory


def compute_test_loss(name: str, directory: Path, predictions: Path) -> float:
    """Score the `predictions` file, which has outfold's output columns, against answers.csv in `directory`."""
    dataset = DATASETS[name]
    y_true, predicted = pd.read_csv(directory / "answers.csv")[dataset.target], pd.read_csv(predictions)
    if dataset.metric == "logloss":
        true_class_probability = sum(predicted[f"probability_{label}"] * (y_true == label) for label in y_true.unique())
        return float(-np.log(np.maximum(true_class_probability, 1e-15)).mean())
    transform = np.log1p if dataset.metric == "rmsle" else np.asarray
    return float(np.sqrt(np.mean((transform(y_true) - transform(predicted["prediction"])) ** 2)))
