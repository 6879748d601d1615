"""Compare feature selection with scikit-learn, mlxtend and Boruta, on the same estimator, folds and cores.

    python benchmarks/selection.py DATA_DIRECTORY [--tables bikes ...] [--methods forward ...] [--peers [NAME ...]]

The peers are slow, so their results are stored in results/selection_peers.json. --peers runs them, and not outfold.
"""

import argparse
import json
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from measurement import print_row
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.metrics import log_loss, root_mean_squared_error

import outfold
from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.model_selection.splitters import build_folds

RESULTS_PATH = Path(__file__).parent / "results" / "selection_peers.json"
CORE_COUNT = 2


class SelectionCase:
    """A dataset's seeded training rows and their folds, with the other rows as the test set."""

    def __init__(self, X, y, train_row_count=3000, k=8):
        train, test = np.split(np.random.default_rng(0).permutation(len(X)), [train_row_count])
        self.X, self.y, self.test = X.iloc[train], y.iloc[train].to_numpy(), (X.iloc[test], y.iloc[test])
        self.k, self.is_classification = k, y.dtype.kind == "i"
        self.scoring = "neg_log_loss" if self.is_classification else "neg_root_mean_squared_error"
        dataset = Dataset(Table({}, {}, train_row_count), self.y.astype(float), 2 * self.is_classification)
        self.folds = list(build_folds(dataset, 5, "selection"))

    def create_estimator(self, thread_count=1):
        """Return an unfitted LightGBM estimator."""
        estimator_class = LGBMClassifier if self.is_classification else LGBMRegressor
        return estimator_class(importance_type="gain", n_jobs=thread_count, verbose=-1, random_state=0)

    def run_selection(self, select_columns):
        """Return the seconds, the test loss and the columns of `select_columns(self)`."""
        start = time.perf_counter()
        columns = list(select_columns(self))
        return {
            "seconds": round(time.perf_counter() - start, 3),
            "loss": self.compute_test_loss(columns),
            "columns": columns,
        }

    def compute_test_loss(self, columns):
        """Return the test loss of an estimator fitted on `columns`."""
        columns, (X, y) = [name for name in self.X if name in columns], self.test
        model = self.create_estimator(CORE_COUNT).fit(self.X[columns], self.y)
        if self.is_classification:
            return log_loss(y, model.predict_proba(X[columns]))
        return root_mean_squared_error(y, model.predict(X[columns]))


def add_noise_columns(frame, column_count):
    """Return `frame` with `column_count` columns of Gaussian noise."""
    noise = np.random.default_rng(0).normal(size=(len(frame), column_count))
    return frame.assign(**{f"noise_{index}": noise[:, index] for index in range(column_count)})


def encode_categories(frame):
    """Replace the categories of `frame` with integer codes, since the peers accept only numbers."""
    return frame.apply(lambda values: values if values.dtype.kind in "if" else pd.factorize(values, sort=True)[0])


def load_bikes(data):
    """Load the bike sharing dataset, with 8 noise columns."""
    frame = pd.read_csv(data / "bike_sharing_kaggle/train.csv", parse_dates=["datetime"])
    timestamps, y = frame.pop("datetime").dt, frame.pop("count").astype(float)
    frame = frame.drop(columns=["casual", "registered"])
    return SelectionCase(
        add_noise_columns(
            frame.assign(year=timestamps.year, month=timestamps.month, day=timestamps.day, hour=timestamps.hour), 8
        ),
        y,
    )


def load_bank(data):
    """Load the bank marketing dataset."""
    frame = encode_categories(pd.read_csv(data / "bank_marketing/bank-additional-full.csv.gz", sep=";"))
    return SelectionCase(frame.drop(columns="y"), frame["y"])


def load_adult(data):
    """Load the adult dataset, with 6 noise columns."""
    frame = encode_categories(pd.read_csv(data / "adult/adult.data.gz", skipinitialspace=True))
    return SelectionCase(add_noise_columns(frame.drop(columns="income"), 6), frame["income"])


def load_madelon(data):
    """Load the Madelon dataset."""

    def read_parts(suffix):
        parts = [data / f"madelon/madelon_{part}.{suffix}" for part in ("train", "valid")]
        return pd.concat([pd.read_csv(part, sep=r"\s+", header=None) for part in parts], ignore_index=True)

    return SelectionCase(
        read_parts("data.gz").add_prefix("x"), (read_parts("labels")[0] > 0).astype(int), train_row_count=1950
    )


def load_telco(data):
    """Load the telco churn dataset, with 500 training rows."""
    frame = encode_categories(pd.read_csv(data / "telco_churn/Telco-Customer-Churn.csv", na_values=" ", index_col=0))
    return SelectionCase(frame.drop(columns="Churn"), frame["Churn"], train_row_count=500)


def load_credit(data):
    """Load the credit dataset, with 100,000 training rows."""
    frame = pd.read_csv(data / "give_me_some_credit/cs-training.csv.gz", index_col=0)
    frame = frame.fillna(frame.median())
    return SelectionCase(
        frame.drop(columns="SeriousDlqin2yrs"), frame["SeriousDlqin2yrs"], train_row_count=100_000, k=4
    )


CASE_LOADERS = {
    load.__name__.removeprefix("load_"): load
    for load in (load_bikes, load_bank, load_adult, load_madelon, load_telco, load_credit)
}


def select_with_sklearn(direction, case):
    """Return the columns that scikit-learn's sequential search selects."""
    search = SequentialFeatureSelector(
        case.create_estimator(), n_features_to_select=case.k, direction=direction, scoring=case.scoring, cv=case.folds
    )
    return case.X.columns[search.set_params(n_jobs=CORE_COUNT).fit(case.X.to_numpy(), case.y).support_]


def select_with_mlxtend(direction, case):
    """Return the columns that mlxtend's sequential search selects."""
    from mlxtend.feature_selection import SequentialFeatureSelector

    search = SequentialFeatureSelector(
        case.create_estimator(),
        case.k,
        forward=direction == "forward",
        scoring=case.scoring,
        cv=case.folds,
        n_jobs=CORE_COUNT,
    )
    return case.X.columns[list(search.fit(case.X.to_numpy(), case.y).k_feature_idx_)]


def select_with_rfecv(case):
    """Return the columns that RFECV selects."""
    search = RFECV(case.create_estimator(), scoring=case.scoring, cv=case.folds, n_jobs=CORE_COUNT)
    return case.X.columns[search.fit(case.X.to_numpy(), case.y).support_]


def select_with_boruta(case):
    """Return the columns that Boruta selects."""
    from boruta import BorutaPy

    search = BorutaPy(case.create_estimator(CORE_COUNT), n_estimators=100, random_state=0)
    return case.X.columns[search.fit(case.X.to_numpy(), case.y).support_]


PEERS = {
    **{
        direction: {
            "scikit-learn": partial(select_with_sklearn, direction),
            "mlxtend": partial(select_with_mlxtend, direction),
        }
        for direction in ("forward", "backward")
    },
    "rfe": {"RFECV": select_with_rfecv},
    "probe": {"Boruta": select_with_boruta},
}


def build_outfold_selectors(method, case):
    """Return a selection function for each of outfold's interfaces."""
    options = {"method": method, "k": case.k if method in ("forward", "backward") else None, "threads": CORE_COUNT}

    def select_with_estimator(case):
        return outfold.Selector(estimator=case.create_estimator(), **options).fit(case.X, case.y).selected_

    def select_with_function(case):
        return outfold.select(case.X.assign(target=case.y), "target", **options).selected

    return {"Selector": select_with_estimator, "select": select_with_function}


def run_peers(name, method, case, peer_results, requested_peers):
    """Run `requested_peers`, or all peers of `method` if it is empty, and store their results."""
    for peer, select_columns in PEERS[method].items():
        if peer in (requested_peers or PEERS[method]):
            # Starting the peers' worker processes is not counted.
            Parallel(CORE_COUNT)(
                delayed(case.create_estimator().fit)(case.X[:200], case.y[:200]) for _ in range(4 * CORE_COUNT)
            )
            peer_results.setdefault(f"{name} {method}", {})[peer] = case.run_selection(select_columns)
            RESULTS_PATH.write_text(json.dumps(peer_results, indent=1) + "\n")


def print_comparison(name, method, case, peers):
    """Print outfold's time and test loss relative to the fastest of `peers`."""
    fastest = min(peers.values(), key=lambda result: result["seconds"])
    values = [name, method, ", ".join(f"{peer} {result['seconds']:.1f} s" for peer, result in peers.items())]
    for select_columns in build_outfold_selectors(method, case).values():
        result = case.run_selection(select_columns)
        speedup, loss = fastest["seconds"] / result["seconds"], result["loss"] / fastest["loss"] - 1
        values += [f"{result['seconds']:.2f} s, {speedup:.1f}x", f"{loss * 100:+.1f} %"]
    print_row(*values)


def main():
    """Run the peers, or compare outfold with their stored results."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", choices=CASE_LOADERS, default=list(CASE_LOADERS))
    parser.add_argument("--methods", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peers", nargs="*", metavar="NAME")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    peer_results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    cases = {name: CASE_LOADERS[name](options.data) for name in options.tables}
    if options.peers is None:
        warm_up_case = load_telco(options.data)  # import time is excluded, as it is for the peers
        for select_columns in build_outfold_selectors("forward", warm_up_case).values():
            select_columns(warm_up_case)
    for (name, case), method in product(cases.items(), options.methods):
        if options.peers is not None:
            run_peers(name, method, case, peer_results, options.peers)
        elif peers := peer_results.get(f"{name} {method}"):
            print_comparison(name, method, case, peers)


if __name__ == "__main__":
    main()
