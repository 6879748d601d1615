"""Adversarial validation: a classifier that tries to distinguish training rows from test rows."""

from dataclasses import dataclass

import numpy as np

from outfold.audit.boosting import fit_and_predict
from outfold.data.table import Kind, Table
from outfold.losses.classification import BinaryLogLoss
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import METRICS, Score
from outfold.stats.association import to_numeric_array
from outfold.stats.sampling import sample_table

_MIN_ROWS, _MAX_ROWS, _MAX_VALUES = 40, 10_000, 600_000  # per table
_PARAMETERS = {"num_leaves": 12, "learning_rate": 0.2, "max_bin": 63, "min_data_in_leaf": 10, "max_delta_step": 0}


@dataclass(frozen=True)
class AdversarialValidationResult:
    """How well, and by which columns, a classifier distinguishes two tables."""

    auc: Score  # on held-out rows; 0.5 if the distributions are equal
    columns: tuple[str, ...]  # the most important features; empty unless the tables are separable

    @property
    def is_separable(self) -> bool:
        """Whether the AUC is significantly above that of a slight difference."""
        return bool(self.columns)


def run_adversarial_validation(train: Table, test: Table) -> AdversarialValidationResult | None:
    """Fit on half of the rows of `train` and `test` and score the rest. Return None if there is too little data."""
    names = test.get_names(Kind.NUMBER, Kind.DATE, Kind.CATEGORY)
    if not names or min(train.row_count, test.row_count) < _MIN_ROWS:
        return None
    sample_size = max(min(_MAX_ROWS, _MAX_VALUES // len(names)), 1000)
    samples = [sample_table(table.select(names), sample_size) for table in (train, test)]
    pooled = Table.concat(samples)
    numeric_columns = {name: to_numeric_array(pooled[name]) for name in names}
    features = Table(numeric_columns, pooled.kinds, pooled.row_count).to_matrix(names)
    is_test, loss = np.repeat([0.0, 1.0], [sample.row_count for sample in samples]), BinaryLogLoss()
    training, validation = np.array_split(np.random.default_rng(0).permutation(pooled.row_count), 2)
    raw, gains = fit_and_predict(
        loss, features[training], is_test[training], features[validation], round_count=30, parameters=_PARAMETERS
    )
    auc = METRICS["auc"].score(PredictionSet(is_test[validation], loss.link.inverse_transform(raw), np.ones(len(raw))))
    if auc.value is None or auc.low is None:
        return None
    is_separable = auc.value - 2 * (auc.value - auc.low) > 0.55  # four standard errors above a slight difference
    important_names = [names[index] for index in np.argsort(-gains)[:5] if gains[index] >= 0.2 * gains.max()]
    return AdversarialValidationResult(auc, tuple(important_names) if is_separable else ())
