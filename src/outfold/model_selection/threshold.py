"""The probability above which a binary model predicts the positive class."""

from dataclasses import dataclass

import numpy as np

from outfold.data.table import Array
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import get_metric

_RARE_CLASS_FRACTION = 0.2  # a rarer class would almost never be the more probable one


@dataclass(frozen=True)
class ThresholdPolicy:
    """The rule that sets the decision threshold."""

    metric: str
    fixed_threshold: float | None = None
    costs: tuple[float, float] | None = None  # of a false positive and of a false negative

    def resolve_rule(self, positive_rate: float) -> tuple[float | None, str]:
        """Return the threshold for `positive_rate`, or None if it needs a search, and the reason."""
        if self.fixed_threshold is not None:
            return self.fixed_threshold, "as given"
        if self.costs is not None:  # exact for calibrated probabilities, and free of the noise of a search
            return self.costs[0] / sum(self.costs), "the least expected cost"
        if get_metric(self.metric).optimize_thresholds:
            return None, f"the best {self.metric} out of fold"
        if self.metric == "f1":
            return None, "the best F1 out of fold"
        if self.metric != "accuracy" and min(positive_rate, 1 - positive_rate) < _RARE_CLASS_FRACTION:
            return None, "the best F1 of the rare class out of fold; 0.5 would seldom predict it"
        return 0.5, "the more probable class"

    def select_threshold(self, y: Array, probability: Array, weight: Array) -> float:
        """Return the threshold for the labels `y` and their predicted `probability`."""
        positive_rate = float(np.average(y, weights=weight))
        threshold = self.resolve_rule(positive_rate)[0]
        if threshold is not None:
            return threshold
        if optimize := get_metric(self.metric).optimize_thresholds:
            return float(optimize(PredictionSet(y, np.column_stack([1 - probability, probability]), weight)).item())
        if positive_rate > 0.5 and self.metric != "f1":
            return 1 - _find_best_f1_threshold(1 - y, 1 - probability, weight)
        return _find_best_f1_threshold(y, probability, weight)


def _find_best_f1_threshold(y: Array, probability: Array, weight: Array) -> float:
    thresholds = np.linspace(0, probability.max(), 401)
    bins = np.minimum(probability * (400 / thresholds[-1]), 399).astype(np.intp)
    true_positives, predicted_positives = (
        np.bincount(bins, values, 400)[::-1].cumsum()[::-1] for values in (weight * y, weight)
    )
    return float(thresholds[np.argmax(true_positives / (predicted_positives + true_positives[0] + 1e-300))])
