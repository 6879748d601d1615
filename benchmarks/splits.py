"""Check that `--split auto` gives unbiased scores on dependent rows, and keeps random folds on independent rows."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import outfold
from outfold.workflow.loading import load_audited_dataset
from outfold.workflow.options import ProblemOptions

FIRST_DAY = np.datetime64("2020-01-01")


def load_table(table, target="y", **options):
    """Load and audit `table` as `fit` does, without training."""
    return load_audited_dataset(table, ProblemOptions.from_keywords({"target": target, **options}))


def make_customers(seed):
    """Return a synthetic panel with one random label for each customer, and its fit options."""
    rng, variant = np.random.default_rng(seed), seed % 6
    customer_count = int(rng.integers(100, 400))
    sizes = np.where(rng.random(customer_count) < 0.14, 5, 1) if variant == 3 else np.full(customer_count, 5)
    customer = rng.permutation(np.repeat(np.arange(customer_count), sizes))
    attributes = {"age": rng.integers(18, 80, customer_count), "region": rng.integers(8, size=customer_count)}
    attributes["plan"] = (
        rng.integers(4, size=customer_count) if variant == 4 else rng.lognormal(10, 1, customer_count).round()
    )
    columns = {name: values[customer] for name, values in attributes.items()}
    columns |= {"amount": rng.normal(size=len(customer)), "y": rng.integers(2, size=customer_count)[customer]}
    if variant in (0, 1, 5):
        columns["customer_id"] = [f"c{index}" for index in customer]
    if variant == 5:
        columns["date"] = FIRST_DAY + np.sort(rng.integers(700, size=len(customer)))
    return pl.DataFrame(columns), {"drop": "customer_id"} if variant == 1 else {}


def make_random_walk(seed):
    """Return the training rows of synthetic random walks, the following rows, and the fit options."""
    rng, variant = np.random.default_rng(seed), seed % 5
    store_count, day_count = (1, 1400) if variant < 2 else (12, 210)
    day, store = np.divmod(np.arange(day_count * store_count), store_count)
    walks = rng.normal(size=(day_count, store_count if variant == 4 else 1)).cumsum(axis=0)
    y = walks[day, store % walks.shape[1]] + rng.normal(size=len(day))
    table = pl.DataFrame({"date": FIRST_DAY + day, "x": rng.normal(size=len(day)), "y": y})
    table = table.with_columns(store=pl.Series([f"s{index}" for index in store])) if store_count > 1 else table
    training, later = table.filter(day < day_count * 6 // 7), table.filter(day >= day_count * 6 // 7)
    training = training.sample(fraction=1, shuffle=True, seed=seed) if variant == 1 else training
    return training, later, {"group": "store"} if variant == 2 else {}


def make_independent_rows(seed):
    """Return a synthetic table of independent rows, in one of ten variants."""
    rng, variant = np.random.default_rng(seed), seed % 10
    row_count = int(rng.choice([200, 600, 2000, 5000]))
    category_count = row_count // 5 if variant == 1 else int(rng.integers(5, 80))
    category, age = rng.integers(category_count, size=row_count), rng.integers(18, 80, row_count)
    x, day = rng.normal(size=row_count), rng.integers(1500, size=row_count)
    columns = {"x": x.round(2), "age": age, "category": [f"k{index}" for index in category]}
    signal = x + age / 20 + rng.normal(size=category_count)[category] * (5 if variant < 2 else 0.5)
    if variant == 2:
        columns = {name: rng.integers(rng.integers(2, 7), size=row_count) for name in "abcd"}
        signal = columns["a"] * columns["b"] - columns["c"]
    if variant in (3, 4, 5):
        columns["date"] = FIRST_DAY + (np.arange(row_count) if variant == 4 else day)
        signal = signal + day / 300 * (variant == 5)  # like a birth date
    if variant == 9:
        columns |= {f"copy{index}": (x + rng.normal(0, 0.3, row_count)).round() for index in range(4)}
    y = signal + rng.normal(0, rng.choice([0.3, 1]), row_count)
    table = pl.DataFrame(columns | {"y": (y > np.median(y)).astype(int) if seed // 10 % 2 else y})
    sort_column = {3: "date", 6: "y", 7: "age", 8: "category"}.get(variant)
    return table.sort(sort_column) if sort_column else table


def measure_dependent():
    """Print the scores on 30 synthetic panels and time series without signal."""
    aucs, errors = [], []
    for seed in range(15):
        table, options = make_customers(seed)
        run = outfold.fit(table, "y", effort="fast", threads=1, **options)
        aucs.append(run.scores["auc"].value)
        print(f"customers {seed}: {run.audited_dataset.split_kind}, AUC {aucs[-1]:.3f}")
        table, later, options = make_random_walk(seed)
        run = outfold.fit(table, "y", effort="fast", threads=1, **options)
        later_rmse = ((run.model.predict(later)["prediction"] - later["y"]) ** 2).mean() ** 0.5
        errors.append((run.scores["rmse"].value, later_rmse))
        print(
            f"walk {seed}: {run.audited_dataset.split_kind}, RMSE {errors[-1][0]:.2f}, later {later_rmse:.2f}",
            flush=True,
        )
    reported, actual = np.mean(errors, axis=0)
    print(f"Mean AUC {np.mean(aucs):.3f}. Mean RMSE {reported:.2f} reported, {actual:.2f} on later rows.")


def measure_independent():
    """Print which of 100 synthetic tables of independent rows get a non-random split."""
    changed = [seed for seed in range(100) if not load_table(make_independent_rows(seed)).has_random_folds]
    print(f"The split changes in {len(changed)} of 100 tables: seeds {changed}.")


def list_real_datasets(data):
    """Yield the name, the path and the fit options of each real dataset in `data`."""
    from datasets import DATASETS

    for name, table in DATASETS.items():
        yield name, data / table.file, {"target": table.target}
    yield "bikes_uci", data / "bike_sharing_uci/hour.csv.gz", {"target": "cnt"}
    yield "bank_additional", data / "bank_marketing/bank-additional-full.csv.gz", {"target": "y"}
    yield "motor", data / "fremtpl2freq/freMTPL2freq.csv.gz", {"target": "ClaimNb", "exposure": "Exposure"}
    for name, entry in json.loads((data / "tabarena/manifest.json").read_text()).items():
        yield name, data / "tabarena" / entry["file"], {"target": entry["target"]}


def measure_real(data):
    """Print the split of each real dataset, and the scores where it is not random."""
    for name, path, options in list_real_datasets(data):
        audited_dataset = load_table(path, **options)
        print(f"{name}: {audited_dataset.split_kind}, {audited_dataset.split_description}", flush=True)
        if not audited_dataset.has_random_folds:
            runs = (outfold.fit(path, effort="fast", threads=1, split=mode, **options) for mode in ("auto", "random"))
            auto_score, random_score = (run.scores[audited_dataset.metric].value for run in runs)
            print(f"    {audited_dataset.metric} {auto_score:.4g}; {random_score:.4g} on random folds", flush=True)


def measure_held_out(data):
    """Print the split of each accuracy dataset when its test rows are provided."""
    from datasets import DATASETS, write_split

    with tempfile.TemporaryDirectory() as work:
        for name, table in DATASETS.items():
            directory = write_split(name, data, Path(work))
            audited_dataset = load_table(directory / "train.csv", table.target, test=directory / "test.csv")
            print(f"{name}: {audited_dataset.split_kind}, {audited_dataset.split_description}", flush=True)


def main():
    """Run the requested measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)
    for name, function, needs_data in [
        ("dependent", measure_dependent, False),
        ("independent", measure_independent, False),
        ("real", measure_real, True),
        ("held-out", measure_held_out, True),
    ]:
        subparser = subparsers.add_parser(name, help=function.__doc__)
        subparser.set_defaults(function=function)
        if needs_data:
            subparser.add_argument("data", type=Path, help="directory of the real datasets")
    options = vars(parser.parse_args())
    options.pop("function")(**options)


if __name__ == "__main__":
    main()
