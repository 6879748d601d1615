"""Predict transactions from independent columns, with frequency encoding and shuffle augmentation.

    python examples/transactions.py DIRECTORY

DIRECTORY contains train.csv, test.csv and sample_submission.csv, in the format of Kaggle's Santander Customer
Transaction competition. Reports and the submission are written to runs/transactions.
"""

import sys
from pathlib import Path

import outfold
from outfold import steps

data_directory, output_directory = Path(sys.argv[1]), Path("runs/transactions")
# The files may be compressed, such as train.csv.gz.
train, test = (
    min(data_directory.glob(f"{name}*"), default=data_directory / name) for name in ("train.csv", "test.csv")
)

profile = outfold.profile(train, target="target", test=test, output=output_directory / "profile.html")
print("Positive rate in each quartile of the strongest columns")
for column in profile.facts.strongest[:8]:
    print(f"  {column.name:10}", *(f"{rate:6.1%}" for rate in column.quartiles.rates), column.quartiles.order)
print(f"Adversarial validation AUC (test rows against training rows): {profile.separability.auc.value:.3f}")
print(f"{len(profile.fake_rows):,} test rows are synthetic")

# With `transductive`, the counts include the test table's real rows. Each count is shuffled together with its column.
recipe = [
    steps.Frequency(["var_*"], replace=False),
    steps.ShuffleAugment(),
    outfold.Learner(parameters={"learning_rate": 0.15, "num_leaves": 4, "min_data_in_leaf": 80}),
]
run = outfold.fit(train, target="target", test=test, recipe=recipe, transductive=True, metric="auc", folds=5)
run.save(output_directory, overwrite=True)

print("AUC in each stratified fold:", *(f"{score.value:.4f}" for score in run.fold_scores))
print(f"Importance, with its spread over the folds\n{run.importance.head(10)}")

submission = output_directory / "submission.csv"
scored = outfold.predict(run.model, test, submission, submission=data_directory / "sample_submission.csv")
print(f"Wrote {scored.rows:,} rows to {submission}")
