"""Compare six feature selection methods for predicting bike rentals.

    python examples/bike_demand.py DIRECTORY

DIRECTORY contains train.csv, in the format of Kaggle's Bike Sharing Demand competition.
"""

import sys
from pathlib import Path

import outfold
from outfold import steps

# `casual` and `registered` sum to `count`. Each selection's audit detects this target leakage and excludes them.
recipe = [steps.DateParts(["datetime"], parts=["year", "month", "day", "hour"])]
table = outfold.prepare(Path(sys.argv[1]) / "train.csv", recipe, target="count").train


def select_features(method, **options):
    """Select features with `method`, scored by the R² of a random forest."""
    return outfold.select(table, target="count", method=method, learner="forest", metric="r2", **options)


best_pair = select_features("exhaustive", k=2)
results = {
    "correlation filter": select_features("correlation"),
    "best pair": best_pair,
    "forward from the pair": select_features("forward", k=4, start=best_pair.selected),
    "backward": select_features("backward", k=6),
    "recursive elimination": select_features("rfe", k=6),
    "importance": select_features("importance"),
}

print(f"{'':24}{'R²':>6}{'seconds':>9}  columns")
for name, result in results.items():
    print(f"{name:24}{result.score:6.3f}{result.seconds:9.1f}  {', '.join(result.selected)}")
print(f"\n{best_pair.caveat}")
