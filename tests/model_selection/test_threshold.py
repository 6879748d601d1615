import numpy as np
from sklearn.metrics import f1_score

from outfold.model_selection.threshold import ThresholdPolicy


def test_f1_threshold_is_near_optimal():
    rng = np.random.default_rng(0)
    probability = rng.beta(1, 12, 5000)
    y = (rng.random(5000) < probability).astype(float)
    best = max(f1_score(y, probability > threshold) for threshold in np.linspace(0.02, 0.4, 39))
    assert (
        f1_score(y, probability > ThresholdPolicy("f1").select_threshold(y, probability, np.ones(5000))) >= best - 0.005
    )
    assert ThresholdPolicy("accuracy").select_threshold(y, probability, np.ones(5000)) == 0.5
