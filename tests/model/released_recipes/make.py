"""The script that wrote these fixtures from synthetic data, with outfold at commit 64143f6. Do not regenerate them."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import outfold
from outfold import steps

DIRECTORY = Path(__file__).parent
rng = np.random.default_rng(0)
age, body, district = rng.integers(18, 80, 200), rng.integers(3, size=200), rng.integers(12, size=200)
pl.DataFrame(
    {
        "age": age,
        "power": pl.Series(rng.lognormal(4, 0.3, 200).round(1)).scatter(range(0, 200, 9), None),
        "body": np.array(["car", "suv", "van"])[body],
        "district": [f"D{code:02}" for code in district],
        "y": (age / 20 + body + district % 3 + rng.normal(0, 0.3, 200)).round(2),
    }
).write_csv(DIRECTORY / "train.csv")
table = pl.read_csv(DIRECTORY / "train.csv")
X = table.drop("y")

recipe_steps = [steps.Impute(), steps.RankGauss(["power"]), steps.TargetEncode(["district"]), steps.OneHot(["body"])]
recipe = outfold.Recipe(recipe_steps).fit(X, table["y"])
recipe.save(DIRECTORY / "recipe.json")
recipe.transform(X.head(20)).write_parquet(DIRECTORY / "transformed.parquet")

learners = [
    outfold.Learner(parameters={"num_leaves": 4}, rounds=20),
    outfold.Learner(kind="linear", parameters={"penalty": 1.0}),
]
with TemporaryDirectory() as directory:
    outfold.fit(table, "y", recipe=[*recipe_steps, *learners], folds=2, threads=1, output=directory)
    shutil.copy(Path(directory) / "recipe.toml", DIRECTORY)
model = outfold.fit(table, "y", recipe=DIRECTORY / "recipe.toml", folds=2, threads=1).model
model.predict(X.head(20)).write_parquet(DIRECTORY / "predictions.parquet")
