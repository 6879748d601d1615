import numpy as np
import polars as pl

import outfold


def test_select_distinguishes_special_codes():
    rng = np.random.default_rng(0)
    codes, weak = rng.choice([-9999, -9998, 0], 1000, p=[0.2, 0.2, 0.6]), rng.normal(size=1000)
    rates = np.select([codes == -9999, codes == -9998], [0.9, 0.1], 0.5 + 0.15 * np.sign(weak))
    score = np.where(codes, codes, rng.integers(300, 850, 1000))
    frame = pl.DataFrame({"weak": weak, "score": score, "y": rng.random(1000) < rates})
    assert outfold.select(frame, "y", k=1, folds=2).selected == ["score"]
