"""The script that wrote these format-2 fixtures from synthetic data. Do not regenerate them: they pin the format."""

from pathlib import Path

import numpy as np
import polars as pl

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance

DIRECTORY = Path(__file__).parent
rows = pl.read_csv(DIRECTORY.parent / "format_1" / "rows.csv")
table = make_motor_insurance(600).select("policy_id", "driver_age", "power_kw", "body", "start_date")
is_young_and_fast = ((table["driver_age"] < 35) & (table["power_kw"] > 80)).to_numpy()
risk = 2.5 * is_young_and_fast + (table["body"] == "van").to_numpy() + np.random.default_rng(0).normal(0, 0.5, 600)
trees = outfold.Learner(parameters={"num_leaves": 4}, rounds=20)
network, linear = outfold.Learner(kind="network", parameters={"width": 8}), outfold.Learner(kind="linear")
problems = {
    "binary": (np.where(risk > 1, "claim", "none"), {"recipe": [trees, network, linear]}),
    "multiclass": (np.digitize(risk, [0, 1]) + 1, {"recipe": [network, linear], "task": "multiclass"}),
    "regression": (risk.clip(0, 3).round(3), {"recipe": [trees, linear], "quantile": 0.75}),
}
for name, (y, options) in problems.items():
    model = outfold.fit(table.with_columns(y=y), "y", folds=2, split="random", threads=1, **options).model
    model.save(DIRECTORY / f"{name}.outfold")
    predictions = model.predict(rows, explain=2, interval=0.9 if name == "regression" else None)
    predictions.write_parquet(DIRECTORY / f"{name}.parquet")
