import numpy as np
import pytest

from outfold.ensemble.weighting import fit_ensemble_weights
from outfold.losses.registry import create_loss

ROW_COUNT = 40_000


def test_weights_are_recovered_and_non_negative():
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(3, ROW_COUNT, 1))
    y = (
        rng.random(ROW_COUNT)
        < 1 / (1 + np.exp(-(0.8 * predictions[0] + 0.3 * predictions[1] - 0.1 * predictions[2] - 1)[:, 0]))
    ).astype(float)
    ensemble = fit_ensemble_weights(
        create_loss("logloss", 2), y, np.ones(ROW_COUNT), np.zeros((ROW_COUNT, 1)), predictions
    )
    assert [*ensemble.weights, ensemble.intercept] == pytest.approx([0.8, 0.3, 0, -1], abs=0.04)


def test_weights_are_independent_of_target_scale():
    predictions = np.random.default_rng(0).normal(size=(3, 50, 1))
    y, loss = (predictions[0] + predictions[2])[:, 0], create_loss("rmse", 0)
    small, large = (
        fit_ensemble_weights(loss, y * scale, np.ones(50), np.zeros((50, 1)), predictions[:2] * scale)
        for scale in (1, 1e6)
    )
    np.testing.assert_allclose(small.weights, large.weights)


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
def test_quantile_ensemble_has_exact_coverage(quantile):
    signal, noise = np.random.default_rng(0).normal(size=(2, 1000))
    loss, predictions = create_loss("quantile", parameters={"quantile": quantile}), signal[None, :, None]
    ensemble = fit_ensemble_weights(loss, signal + noise, np.ones(1000), np.zeros((1000, 1)), predictions)
    assert np.mean(signal + noise <= ensemble.combine_predictions(predictions)[:, 0]) == pytest.approx(
        quantile, abs=0.002
    )
