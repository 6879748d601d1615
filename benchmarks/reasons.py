"""How often a declined applicant gets a favorable reason, on a synthetic table whose true effects are known.

Usage: python benchmarks/reasons.py
"""

import time
from dataclasses import replace

import numpy as np
import polars as pl

import outfold

ROW_COUNT, REASON_COUNT = 3000, 3
MIN_FAVORABLE_EFFECT = 0.2  # in standard deviations of the noise; the sign of a smaller effect is not estimable


def main():
    rng = np.random.default_rng(0)
    (debt, income), (age, noise) = rng.lognormal(0, 0.5, (2, ROW_COUNT)), rng.normal(size=(2, ROW_COUNT))
    effects = {"debt": 2 * np.log(debt), "income": -2 * np.log(income), "age": -0.8 * age}
    frame = pl.DataFrame({"debt": debt, "income": income, "age": age, "default": sum(effects.values()) + noise > 1})
    model = outfold.fit(frame, "default", folds=2, threads=1).model
    model.predict(frame, explain=1)  # loads the kernels
    for name, scored_model, options in (
        ("explain", model, {"explain": REASON_COUNT}),
        ("adverse, equal division of derived features", replace(model, members=()), {"adverse": REASON_COUNT}),
        ("adverse", model, {"adverse": REASON_COUNT}),
    ):
        start_time = time.process_time()
        predictions = scored_model.predict(frame, **options)
        seconds = time.process_time() - start_time
        reasons = predictions.select("^reason_.*$").to_numpy()
        is_favorable = [(reasons == c).any(axis=1) & (e < -MIN_FAVORABLE_EFFECT) for c, e in effects.items()]
        fraction = np.any(is_favorable, axis=0)[predictions["prediction"].to_numpy()].mean()
        print(f"{name}: {fraction:.1%} of declined rows have a favorable reason, in {seconds:.2f} CPU seconds")


if __name__ == "__main__":
    main()
