"""Link functions, between raw predictions and predictions."""

from enum import StrEnum

import numpy as np

from outfold.data.table import Array

MAX_EXPONENT = 700.0


class Link(StrEnum):
    """A link function."""

    IDENTITY = "identity"
    LOG = "log"
    LOG1P = "log1p"
    LOGIT = "logit"
    SOFTMAX = "softmax"

    def inverse_transform(self, raw: Array) -> Array:
        """Return the numbers (rows,) or the probabilities (rows, classes) of `raw` (rows, outputs)."""
        if self is Link.IDENTITY:
            return raw[:, 0]
        if self is Link.SOFTMAX:
            odds = np.exp(raw - raw.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        clipped = np.clip(raw[:, 0], -MAX_EXPONENT, MAX_EXPONENT)
        if self is Link.LOGIT:
            return 1 / (1 + np.exp(np.column_stack([clipped, -clipped])))
        return np.exp(clipped) if self is Link.LOG else np.maximum(np.expm1(clipped), 0)

    def transform(self, predictions: Array) -> Array:
        """Return the raw prediction of each of the numeric `predictions`, for a regression link."""
        if self is Link.IDENTITY:
            return predictions
        return np.log(predictions) if self is Link.LOG else np.log1p(predictions)


def add_offset(raw: Array, offset: Array | None) -> Array:
    """Return the predictions `raw` (rows, 1) plus each row's `offset`, or `raw` itself if `offset` is None."""
    return raw if offset is None else raw + offset[:, None]


def predict_class_indices(probabilities: Array, threshold: float | Array) -> Array:
    """Return each row's predicted class.

    `threshold` applies to the positive class of a binary task. For ordinal classes it has the shape
    (rows or 1, classes - 1), and cuts the expected class index.
    """
    if np.ndim(threshold) == 2:
        return ((probabilities @ np.arange(probabilities.shape[1]))[:, None] > threshold).sum(axis=1)
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] > threshold).astype(np.intp)
    return probabilities.argmax(axis=1)
