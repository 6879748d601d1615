from math import exp, log

import numpy as np
import pytest

from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.ensemble.balance import balance_totals
from outfold.model.additive_model import AdditiveModel


@pytest.mark.parametrize(
    ("predicted_rate", "has_target_encodings", "expected_rate"),
    [(1.2, False, 1), (0.8, True, 1), (1.005, True, 1.005), (1.2, True, exp(0.009))],
)
def test_balance_totals_keeps_small_excess_only_with_target_encodings(
    predicted_rate, has_target_encodings, expected_rate
):
    dataset = Dataset(Table({}, {}, 2), np.array([0.0, 2.0]), exposure=np.array([0.5, 1.5]))
    model = balance_totals(AdditiveModel((log(predicted_rate),)), [dataset], has_target_encodings)
    assert exp(model.bias[0]) == pytest.approx(expected_rate)
