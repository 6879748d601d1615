"""The script that wrote these format-1 fixtures from synthetic data. Do not run it: it would write a newer format."""

from pathlib import Path

import numpy as np

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance

HERE = Path(__file__).parent
table, random = make_motor_insurance(1260).drop("claim_amount", "claim"), np.random.default_rng(0)
young_and_fast = ((table["driver_age"] < 35) & (table["power_kw"] > 80)).to_numpy()
risk = 2.5 * young_and_fast + (table["body"] == "van").to_numpy() + np.log(table["car_value"].to_numpy()) - 9.6
noisy = risk + random.normal(0, 0.5, len(table))
table = table.with_columns(years=random.uniform(0.2, 1, len(table)).round(2))
problems = {
    "binary": (np.where(noisy > 1.5, "claim", "none"), {}),
    "multiclass": (np.digitize(noisy, [0, 1.5]) + 1, {"task": "multiclass"}),
    "regression": (np.exp(noisy / 2).round(3), {"exposure": "years", "metric": "gamma"}),
}
learners = [
    outfold.Learner(parameters={"num_leaves": 7}, rounds=30),
    outfold.Learner(kind="network", parameters={"width": 16}),
    outfold.Learner(kind="linear"),
]
table.tail(60).write_csv(HERE / "rows.csv")
for name, (y, options) in problems.items():
    model = outfold.fit(table.with_columns(y=y).head(1200), target="y", recipe=learners, **options).model
    model.save(HERE / f"{name}.outfold")
    scored = model.predict(HERE / "rows.csv", explain=2, interval=0.9 if name == "regression" else None)
    scored.write_parquet(HERE / f"{name}.parquet")
