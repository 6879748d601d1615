"""Time `fit_transform` of every step against its fastest peer, on synthetic tables.

    python benchmarks/steps.py [--shapes 10000x10 1000x500 ...] [--only NAME ...]
    python benchmarks/steps.py --memory

A peer's time includes any conversion to and from its frame library. scikit-learn may return an array.
On a large table, only gators and the peers that were close to the fastest on a small one are timed.
There, the peers of BoxCox and YeoJohnson, which would take minutes, are timed on one column, and the time is multiplied
by the number of columns.
"""

import argparse
import multiprocessing
import warnings
from functools import cache, lru_cache, partial
from pathlib import Path
from statistics import geometric_mean

import category_encoders as ce
import numpy as np
import polars as pl
from feature_engine import datetime as engine_dates
from feature_engine import discretisation, encoding, imputation, outliers, transformation
from gators import clippers, data_cleaning, discretizers, encoders, imputers, scalers
from gators import feature_generation as generation
from gators import feature_generation_dt as gators_dates
from gators import feature_generation_str as gators_text
from measurement import print_header, print_row, time_call
from sklearn import impute, preprocessing

from outfold import Recipe, steps

COLUMNS = [f"c{index}" for index in range(10)]
PARTS = ["year", "month", "day", "weekday", "hour"]
PAIRS = list(zip(COLUMNS[::2], COLUMNS[1::2], strict=True))
MAX_COLUMNS_BY_KIND = {"texts": 1, "terms": 40}
EXTRAPOLATED_CASES = {"BoxCox", "YeoJohnson"}  # their peers optimize each column separately
SLOW_TIMINGS = {}  # over 2 seconds: conversion is negligible, so one timing serves both frame libraries


def define_peer(transformer_class, *arguments, **options):
    """Return the package name of `transformer_class`, and a factory that calls it with the arguments."""
    return transformer_class.__module__.split(".")[0], partial(transformer_class, *arguments, **options)


# Each case has the kind of table, outfold's step, and the peers that implement the same method.
CASES = {
    "Impute": (
        "nulls",
        steps.Impute(),
        [
            define_peer(imputers.NumericImputer, strategy="mean"),
            define_peer(impute.SimpleImputer),
            define_peer(imputation.MeanMedianImputer, "mean"),
        ],
    ),
    "Impute median": (
        "nulls",
        steps.Impute(strategy="median"),
        [
            define_peer(imputers.NumericImputer, strategy="median"),
            define_peer(impute.SimpleImputer, strategy="median"),
            define_peer(imputation.MeanMedianImputer),
        ],
    ),
    "MissingFlag": (
        "nulls",
        steps.MissingFlag(),
        [
            define_peer(generation.IsNull),
            define_peer(impute.MissingIndicator),
            define_peer(imputation.AddMissingIndicator),
        ],
    ),
    "MissingCount": (
        "nulls",
        steps.MissingCount(COLUMNS),
        [define_peer(generation.RowStatisticsFeatures, column_groups={"all": COLUMNS}, func=["count"])],
    ),
    "DropMissing": ("nulls", steps.DropMissing(), [define_peer(data_cleaning.DropHighNaNRatio, max_ratio=0.5)]),
    "LumpRare": (
        "categories",
        steps.LumpRare(),
        [define_peer(encoders.RareCategoryEncoder, min_count=0.01), define_peer(encoding.RareLabelEncoder, 0.01, 2)],
    ),
    "Standardize": (
        "numbers",
        steps.Standardize(),
        [define_peer(scalers.StandardScaler), define_peer(preprocessing.StandardScaler)],
    ),
    "MinMax": ("numbers", steps.MinMax(), [define_peer(scalers.MinmaxScaler), define_peer(preprocessing.MinMaxScaler)]),
    "Log": (
        "numbers",
        steps.Log(),
        [
            define_peer(scalers.Log1pScaler),
            define_peer(preprocessing.FunctionTransformer, np.log1p),
            define_peer(transformation.LogCpTransformer, C=1),
        ],
    ),
    "BoxCox": (
        "numbers",
        steps.BoxCox(),
        [define_peer(preprocessing.PowerTransformer, "box-cox"), define_peer(transformation.BoxCoxTransformer)],
    ),
    "YeoJohnson": (
        "numbers",
        steps.YeoJohnson(),
        [define_peer(preprocessing.PowerTransformer), define_peer(transformation.YeoJohnsonTransformer)],
    ),
    "Clip": (
        "numbers",
        steps.Clip(),
        [define_peer(clippers.QuantileClipper), define_peer(outliers.Winsorizer, "quantiles", "both", 0.01)],
    ),
    "Bin": (
        "numbers",
        steps.Bin(),
        [
            define_peer(discretizers.QuantileDiscretizer, as_numerics=True),
            define_peer(preprocessing.KBinsDiscretizer, encode="ordinal"),
            define_peer(discretisation.EqualFrequencyDiscretiser, q=5),
        ],
    ),
    "Bin width": (
        "numbers",
        steps.Bin(strategy="width"),
        [
            define_peer(discretizers.EqualLengthDiscretizer, as_numerics=True),
            define_peer(preprocessing.KBinsDiscretizer, encode="ordinal", strategy="uniform"),
            define_peer(discretisation.EqualWidthDiscretiser, bins=5),
        ],
    ),
    "Rank": ("numbers", steps.Rank(), [define_peer(preprocessing.QuantileTransformer)]),
    "RankGauss": (
        "numbers",
        steps.RankGauss(),
        [define_peer(preprocessing.QuantileTransformer, output_distribution="normal")],
    ),
    "Math": (
        "numbers",
        steps.Math(function="sqrt"),
        [define_peer(scalers.PowerScaler), define_peer(transformation.PowerTransformer)],
    ),
    "OneHot": (
        "low_cardinality",
        steps.OneHot(),
        [
            define_peer(encoders.OneHotEncoder),
            define_peer(preprocessing.OneHotEncoder),
            define_peer(encoding.OneHotEncoder),
            define_peer(ce.OneHotEncoder),
        ],
    ),
    "OneHot sparse": ("categories", steps.OneHot(sparse=True), [define_peer(preprocessing.OneHotEncoder)]),
    "Ordinal": (
        "categories",
        steps.Ordinal(),
        [
            define_peer(encoders.OrdinalEncoder),
            define_peer(preprocessing.OrdinalEncoder),
            define_peer(encoding.OrdinalEncoder, "arbitrary"),
            define_peer(ce.OrdinalEncoder),
        ],
    ),
    "Hash": (
        "categories",
        steps.Hash(),
        [define_peer(encoders.HashEncoder, n_features=8), define_peer(ce.HashingEncoder, max_process=1)],
    ),
    "BaseN": ("categories", steps.BaseN(), [define_peer(encoders.BinaryEncoder), define_peer(ce.BinaryEncoder)]),
    "Frequency": (
        "categories",
        steps.Frequency(),
        [define_peer(encoders.CountEncoder), define_peer(encoding.CountFrequencyEncoder), define_peer(ce.CountEncoder)],
    ),
    "TargetEncode": (
        "categories",
        steps.TargetEncode(),
        [
            define_peer(encoders.TargetEncoder),
            define_peer(preprocessing.TargetEncoder),
            define_peer(encoding.MeanEncoder),
            define_peer(ce.TargetEncoder),
        ],
    ),
    "WeightOfEvidence": (
        "categories",
        steps.WeightOfEvidence(),
        [define_peer(encoders.WOEEncoder), define_peer(encoding.WoEEncoder, fill_value=1), define_peer(ce.WOEEncoder)],
    ),
    "Polynomial": (
        "terms",
        steps.Polynomial(),
        [define_peer(generation.PolynomialFeatures), define_peer(preprocessing.PolynomialFeatures, include_bias=False)],
    ),
    "Arithmetic": (
        "numbers",
        steps.Arithmetic(pairs=PAIRS),
        [define_peer(generation.MathFeatures, groups=list(map(list, PAIRS)), func=["sum", "minus", "mul", "div"])],
    ),
    "Cross": (
        "low_cardinality",
        steps.Cross(COLUMNS[:5]),
        [define_peer(gators_text.InteractionFeatures, subset=COLUMNS[:5])],
    ),
    "GroupStat": (
        "mixed",
        steps.GroupStat(COLUMNS[1:], by=["c0"], statistics=["mean", "std"]),
        [define_peer(generation.GroupStatisticsFeatures, subset=COLUMNS[1:], by=["c0"], func=["mean", "std"])],
    ),
    "DateParts": (
        "dates",
        steps.DateParts(parts=PARTS),
        [
            define_peer(
                gators_dates.OrdinalFeatures, components=["year", "month", "day_of_month", "day_of_week", "hour"]
            ),
            define_peer(engine_dates.DatetimeFeatures, None, ["year", "month", "day_of_month", "day_of_week", "hour"]),
        ],
    ),
    "TextStats": (
        "categories",
        steps.TextStats(statistics=["digits", "capitals"]),
        [define_peer(gators_text.CharacterStatistics, features=["n_digits", "n_uppercase"])],
    ),
    "TextStats unique": (
        "texts",
        steps.TextStats(statistics=["digits", "capitals"]),
        [define_peer(gators_text.CharacterStatistics, features=["n_digits", "n_uppercase"])],
    ),
}


@lru_cache(4)
def make_table(kind, row_count, column_count):
    """Return a synthetic table whose columns are of `kind`."""
    rng = np.random.default_rng(0)

    def make_categories(count):
        names = pl.Series([f"Level {index}" for index in range(count)])
        return names.gather((rng.random(row_count) ** 2 * count).astype(int))

    def make_numbers(_):
        return pl.Series(rng.lognormal(0, 0.5, row_count))

    make_column = {
        "numbers": make_numbers,
        "terms": make_numbers,
        "nulls": lambda index: make_numbers(index).scatter(np.flatnonzero(rng.random(row_count) < 0.1), None),
        "categories": lambda index: make_categories([5, 20, 100, 300, 1000][index % 5]),
        "low_cardinality": lambda index: make_categories(3 + index % 10),
        "mixed": lambda index: make_numbers(index) if index else make_categories(100),
        "dates": lambda _: pl.Series(rng.integers(1.5e15, 1.7e15, row_count)).cast(pl.Datetime),
        "texts": lambda _: "Claim " + pl.Series(rng.integers(0, 10**9, row_count)).cast(pl.String) + " was paid",
    }[kind]
    return pl.DataFrame(
        {
            f"c{index}": make_column(index)
            for index in range(min(column_count, MAX_COLUMNS_BY_KIND.get(kind, column_count)))
        }
    )


@lru_cache(4)
def make_inputs(kind, shape, library):
    """Return a synthetic table and a random binary target, as objects of `library`."""
    X, y = make_table(kind, *shape), pl.Series("y", np.random.default_rng(1).integers(0, 2, shape[0]))
    return (X, y) if library == "polars" else (X.to_pandas(), y.to_pandas())


def run_peer(package, create_transformer, X, y):
    """Run a peer's `fit_transform`, converting `X` and `y` to and from the library that `package` needs."""
    is_polars = isinstance(X, pl.DataFrame)
    if package == "gators" and not is_polars:
        return create_transformer().fit_transform(pl.from_pandas(X), pl.from_pandas(y)).to_pandas()
    if package in ("feature_engine", "category_encoders") and is_polars:
        return pl.from_pandas(create_transformer().fit_transform(X.to_pandas(), y.to_pandas()))
    return create_transformer().fit_transform(X, y)


def measure_min_seconds(function):
    """Return the minimum time of `function`: 1 run if it takes a second, else 2, or up to 7 within 0.15 seconds."""
    times = []
    while len(times) < 7 and (sum(times) < 0.15 or (len(times) == 1 and times[0] < 1)):
        times.append(time_call(function))
    return min(times)


@cache
def time_peers(name, shape, library):
    """Return the seconds of each peer of the case `name`, by package."""
    (kind, _, peers), (row_count, column_count), times = CASES[name], shape, {}
    if len(peers) > 1 and row_count * column_count > 100_000:
        small_table_times = time_peers(
            name, (row_count // 100, column_count) if row_count > 10_000 else (row_count, 20), library
        )
        max_seconds = min(small_table_times.values()) * (3 if min(small_table_times.values()) < 0.1 else 1)
        peers = [
            (package, create_transformer)
            for package, create_transformer in peers
            if small_table_times[package] <= max_seconds or package == "gators"
        ]
    factor = column_count if name in EXTRAPOLATED_CASES and row_count > 100_000 else 1
    X, y = make_inputs(kind, (row_count, column_count // factor), library)
    for package, create_transformer in peers:
        function = partial(run_peer, package, create_transformer, X, y)
        times[package] = SLOW_TIMINGS.get((name, shape, package)) or factor * measure_min_seconds(function)
        if times[package] > 2:
            SLOW_TIMINGS[name, shape, package] = times[package]
    return times


def print_timings(names, shape):
    """Print the timings of the cases `names` on a table of `shape`, and return their speedups."""
    ratios = {"polars": [], "pandas": []}
    print("\n| {:,} x {:,} | Polars: ms | peer | times faster | pandas: ms | peer | times faster |".format(*shape))
    print("| --- " * 7 + "|")
    for name in names:
        kind, step, _ = CASES[name]
        values = [name]
        for library, library_ratios in ratios.items():
            seconds = measure_min_seconds(partial(Recipe([step]).fit_transform, *make_inputs(kind, shape, library)))
            package, peer_seconds = min(time_peers(name, shape, library).items(), key=lambda item: item[1])
            library_ratios.append(peer_seconds / seconds)
            values += [
                f"{seconds * 1000:,.1f}",
                f"{package} {peer_seconds * 1000:,.1f}",
                f"{peer_seconds / seconds:.2f}",
            ]
        print_row(*values)
    print("| geometric mean | | | {:.2f} | | | {:.2f} |".format(*map(geometric_mean, ratios.values())))
    return [*ratios["polars"], *ratios["pandas"]]


def read_memory_status(field):
    """Return `field` of /proc/self/status in bytes."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def measure_step_memory(name, shape):
    """Return a table row whose peak is the input plus the process's growth during the call. Linux only."""
    (kind, step, _), row_count = CASES[name], shape[0]
    Recipe([step]).fit_transform(*make_inputs(kind, (1000, shape[1]), "polars"))
    X, y = make_inputs(kind, shape, "polars")
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    before = read_memory_status("VmRSS")
    result = Recipe([step]).fit_transform(X, y)
    input_bytes = estimate_frame_bytes(X)
    output_bytes = estimate_frame_bytes(result) if isinstance(result, pl.DataFrame) else 12 * result.nnz + 4 * row_count
    peak = input_bytes + read_memory_status("VmHWM") - before
    megabytes = (f"{byte_count / 1e6:.0f}" for byte_count in (input_bytes, output_bytes, peak))
    return name, *megabytes, f"{peak / (2 * input_bytes + output_bytes):.2f}"


def estimate_frame_bytes(frame):
    """Return the size of `frame`, with the 16-byte view of each string, which Polars' estimate omits."""
    lengths = [values.str.len_bytes() for values in frame if values.dtype == pl.String]
    string_bytes = sum(16 * len(length) + length.filter(length > 12).sum() for length in lengths)
    return string_bytes + frame.select(pl.exclude(pl.String)).estimated_size()


def print_memory_usage(names, shape):
    """Measure each step in a new process, so that none reuses memory that another has freed."""
    print_header("step", "input MB", "output MB", "peak MB", "peak / (2 x input + output)")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["category_encoders", "feature_engine.encoding", "gators.encoders"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        for row in pool.imap(partial(measure_step_memory, shape=shape), names):
            print_row(*row)


def main():
    """Print the timings or the memory usage."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", default=["10000x10", "1000000x10"], metavar="ROWSxCOLUMNS")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    parser.add_argument("--memory", action="store_true", help="on the largest shape")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    shapes = [tuple(map(int, shape.split("x"))) for shape in arguments.shapes]
    if arguments.memory:
        print_memory_usage(arguments.only, max(shapes))
    else:
        ratios = [ratio for shape in shapes for ratio in print_timings(arguments.only, shape)]
        slow_count = sum(ratio < 0.9 for ratio in ratios)
        print(f"\n{slow_count} of {len(ratios)} are below 0.9. The geometric mean is {geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
