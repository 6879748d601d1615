"""Synthetic tables near the documented limits."""

import numpy as np
import polars as pl


def make_wide_table(row_count: int, column_count: int) -> pl.DataFrame:
    """Return Gaussian columns and a binary target `y` that depends on the first three."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count, column_count)).round(3)
    target = values[:, :3] @ [2, -1.5, 1] + rng.logistic(size=row_count) > 0
    return pl.DataFrame(values).with_columns(y=target.astype(int))


def make_multiclass_table(row_count: int, class_count: int) -> pl.DataFrame:
    """Return 10 columns that scatter around a centroid for each class of `y`."""
    rng = np.random.default_rng(0)
    classes = rng.permutation(row_count) % class_count
    values = 2 * rng.normal(size=(class_count, 10))[classes] + rng.normal(size=(row_count, 10))
    return pl.DataFrame(values.round(3)).with_columns(y=pl.Series([f"class_{index}" for index in classes]))


def make_text_table(row_count: int, word_count: int) -> pl.DataFrame:
    """Return texts of Zipf-distributed words, and a binary target `y` that depends on the numeric column `x`."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (20_000, 6))])
    indices = rng.zipf(1.2, (row_count, word_count)) % len(vocabulary)
    x = rng.normal(size=row_count).round(3)
    texts = [" ".join(words) for words in vocabulary[indices]]
    return pl.DataFrame({"text": texts, "x": x, "y": (2 * x > rng.logistic(size=row_count)).astype(int)})
