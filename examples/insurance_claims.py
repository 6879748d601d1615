"""Predict insurance claims with a manual recipe, and compare it with the automatic fit.

    python examples/insurance_claims.py DIRECTORY

DIRECTORY contains train.csv and test.csv, in the format of Kaggle's Porto Seguro competition.
Reports are written to runs/claims.
"""

import sys
from pathlib import Path

import outfold
from outfold import steps

data_directory, output_directory = Path(sys.argv[1]), Path("runs/claims")
# The files may be compressed, such as train.csv.gz.
train, test = (
    min(data_directory.glob(f"{name}*"), default=data_directory / name) for name in ("train.csv", "test.csv")
)

# The profile detects that -1 means missing, and which columns are categorical.
profile = outfold.profile(train, target="target", test=test, output=output_directory / "profile.html")
for finding in profile.findings:
    print(f"{finding.kind}: {finding.message}")
continuous_names = [column.name for column in profile.columns if column.keep and column.level == "interval"]

# Every step is refitted in each fold, and the probabilities are corrected for the undersampling.
recipe = [
    steps.Undersample(prior=0.10),
    steps.DropMissing(above=0.4),
    steps.Impute(),
    steps.TargetEncode(["ps_car_11_cat"], min_samples=100, smoothing=10, noise=0.01),
    steps.OneHot(drop_first=True),
    steps.Polynomial(continuous_names, degree=2),
    steps.Select(method="variance", threshold=0.01),
    steps.Select(method="importance", learner="forest", threshold="median"),
    steps.Standardize(),
    steps.Reweight(),
    outfold.Learner(
        parameters={"learning_rate": 0.05, "feature_fraction": 0.5},
        grid={"num_leaves": [7, 31], "min_data_in_leaf": [50, 200]},
    ),
]
manual = outfold.fit(train, target="target", recipe=recipe, output=output_directory / "manual", overwrite=True)

print("\nGrid search, by out-of-fold log loss")
for learner in manual.learners:
    print(f"  {learner.loss:.5f}  {learner.name}")
print(f"\nConfusion matrix (rows: actual, columns: predicted)\n{manual.confusion.matrix.astype(int)}")
print(f"\nThe ROC curve is in {output_directory / 'manual' / 'report.html'}")

automatic = outfold.fit(train, target="target", output=output_directory / "automatic", overwrite=True)

print(f"\n{'':10}{'log loss':>10}{'ROC AUC':>10}{'Gini':>10}{'seconds':>10}")
for name, run in {"manual": manual, "automatic": automatic}.items():
    scores = "".join(f"{run.scores[metric].value:10.4f}" for metric in ("logloss", "auc", "gini"))
    print(f"{name:10}{scores}{run.seconds:10.1f}")
