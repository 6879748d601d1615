import numpy as np
import pytest

import outfold
from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.exceptions import OptionError
from outfold.losses.link import Link
from outfold.model.conformal import add_prediction_column
from outfold.training.error_scale import fit_intervals

DISTRIBUTIONS = {
    "heteroscedastic": (Link.IDENTITY, lambda rng, mean, noise: mean + noise * rng.standard_t(4, len(mean))),
    "counts": (Link.LOG, lambda rng, mean, noise: rng.poisson(mean)),
    "log scale": (Link.LOG1P, lambda rng, mean, noise: (mean + 1) * rng.lognormal(0, noise / 20)),
}


def generate_dataset(name, row_count, seed):
    rng = np.random.default_rng(seed)
    mean, noise = rng.uniform(0.2, 9, row_count), rng.choice([1.0, 5.0], row_count)
    table = Table({"noise": noise}, {"noise": Kind.NUMBER}, row_count)
    return Dataset(table, DISTRIBUTIONS[name][1](rng, mean, noise).astype(float)), mean


def compute_test_intervals(name, row_count, coverage):
    link, (dataset, mean), (test_dataset, prediction) = (
        DISTRIBUTIONS[name][0],
        generate_dataset(name, row_count, 0),
        generate_dataset(name, 20_000, 1),
    )
    mean[: row_count // 10] = np.nan  # as when the first rows in time have no fold
    intervals = fit_intervals(dataset, ["noise"], link, mean)
    limits = intervals.compute_bounds(
        link,
        prediction,
        intervals.scale_model.predict_raw(add_prediction_column(test_dataset.table, prediction)),
        coverage,
    )
    return limits["lower"], prediction, limits["upper"], test_dataset


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_compute_bounds_achieves_coverage(name, coverage):
    lower, prediction, upper, test_dataset = compute_test_intervals(name, 8000, coverage)
    assert np.mean((lower <= test_dataset.y) & (test_dataset.y <= upper)) == pytest.approx(
        coverage, abs=0.04 * np.sqrt(coverage * (1 - coverage)) + 0.002
    )
    assert ((lower <= prediction) & (prediction <= upper)).all()
    assert (lower.min() >= 0) == (name != "heteroscedastic")


def test_compute_bounds_adapts_width_to_noise():
    lower, _, upper, test_dataset = compute_test_intervals("heteroscedastic", 8000, 0.9)
    is_noisy, is_covered = test_dataset.table["noise"] > 1, (lower <= test_dataset.y) & (test_dataset.y <= upper)
    assert (upper - lower)[is_noisy].mean() > 4 * (upper - lower)[~is_noisy].mean()
    assert [is_covered[is_noisy].mean(), is_covered[~is_noisy].mean()] == pytest.approx([0.9, 0.9], abs=0.025)


def test_fit_intervals_on_few_rows_has_constant_width_and_limited_coverage():
    lower, _, upper, _ = compute_test_intervals("heteroscedastic", 30, 0.9)
    assert np.ptp(upper - lower) < 1e-9
    with pytest.raises(OptionError, match=r"at most 0\.9642"):
        compute_test_intervals("heteroscedastic", 30, 0.99)


@pytest.mark.parametrize(
    ("name", "coverage", "message"), [("binary", 0.9, "for regression"), ("regression", 90, "0 and 1")]
)
def test_predict_rejects_invalid_interval(model_directory, rows, name, coverage, message):
    with pytest.raises(OptionError, match=message):
        outfold.load(model_directory / f"{name}.outfold").predict(rows, interval=coverage)
