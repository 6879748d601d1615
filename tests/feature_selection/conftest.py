import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def synthetic_frames():
    """Synthetic tables by task. `amount` (with missing values), `kind` and `when` are informative; others are not."""
    rng, row_count = np.random.default_rng(0), 600
    amount, kind, hours = (
        rng.normal(size=row_count),
        rng.choice(list("abcd"), row_count),
        rng.integers(0, 24 * 300, row_count),
    )
    frame = pl.DataFrame(
        {
            "noise": rng.normal(size=row_count),
            "amount": pl.Series(np.where(rng.random(row_count) < 0.05, np.nan, amount), nan_to_null=True),
            "town": rng.choice([f"town {index}" for index in range(40)], row_count),
            "kind": kind,
            "flag": rng.integers(0, 2, row_count),
            "when": (np.datetime64("2024-01-01T00") + hours).astype("M8[ms]"),
            "more noise": rng.integers(0, 50, row_count),
        }
    )
    score = 1.5 * amount + 2.5 * np.isin(kind, ["a", "c"]) + 2.5 * (hours % 24 >= 12) + 0.4 * rng.normal(size=row_count)
    targets = {
        "regression": score,
        "binary": np.where(score > 2.5, "yes", "no"),
        "multiclass": np.array(["low", "middle", "high"])[np.digitize(score, [1.5, 3.5])],
    }
    return {task: frame.with_columns(y=y) for task, y in targets.items()}
