"""The confusion matrix, and the per-class metrics that follow from it."""

from dataclasses import dataclass

import numpy as np

from outfold.data.table import Array
from outfold.metrics.prediction_set import PredictionSet


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """A weighted confusion matrix."""

    matrix: Array  # (actual classes, predicted classes)

    @classmethod
    def from_predictions(cls, predictions: PredictionSet) -> ConfusionMatrix:
        """Return the matrix of `predictions`."""
        class_count = predictions.y_pred.shape[1]
        flat_indices = predictions.y_true.astype(np.intp) * class_count + predictions.predicted_classes
        return cls(np.bincount(flat_indices, predictions.weight, class_count**2).reshape(class_count, class_count))

    @property
    def support(self) -> Array:
        """The total weight of each actual class."""
        return self.matrix.sum(axis=1)

    def compute_class_metrics(self) -> dict[str, Array]:
        """Return each metric for each class, with NaN where it is undefined."""
        true_positives = self.matrix.diagonal()
        predicted = self.matrix.sum(axis=0)
        negatives = self.matrix.sum() - self.support
        with np.errstate(invalid="ignore", divide="ignore"):
            return {
                "precision": true_positives / predicted,
                "recall": true_positives / self.support,
                "specificity": 1 - (predicted - true_positives) / negatives,
                "f1": 2 * true_positives / (predicted + self.support),
            }

    def compute_average_metrics(self) -> dict[str, dict[str, float]]:
        """Return the macro and weighted averages, if any row has weight. As in scikit-learn, NaN counts as 0."""
        is_present = self.support + self.matrix.sum(axis=0) > 0
        return {
            kind: {
                name: float(np.average(np.nan_to_num(values), weights=weights))
                for name, values in self.compute_class_metrics().items()
            }
            for kind, weights in {"macro": is_present, "weighted": self.support}.items()
            if weights.any()
        }
