import numpy as np
import polars as pl
import pytest

import outfold
from outfold.workflow import fit as fit_module

ROW_COUNT = 3000


def disable_ensemble_comparison(monkeypatch):
    monkeypatch.setattr(fit_module, "compare_with_ensemble", lambda *_: None)


@pytest.fixture(autouse=True)
def _without_ensemble_comparison(monkeypatch):
    """The comparison takes longer than the fit, and only `tariff_run` needs it."""
    disable_ensemble_comparison(monkeypatch)


@pytest.fixture(scope="session")
def policies():
    """Synthetic policies with a U-shaped age effect, special codes, a date, an interaction and a noise column."""
    rng = np.random.default_rng(0)
    age, power = rng.integers(18, 80, ROW_COUNT), rng.lognormal(4, 0.5, ROW_COUNT).round(1)
    region = rng.choice(["=north", "south", "east", "west's", "rare"], ROW_COUNT, p=[0.4, 0.3, 0.15, 0.148, 0.002])
    history = rng.choice([-9999, -9998, *range(10)], ROW_COUNT)
    days, years, tariff = (
        rng.integers(0, 1460, ROW_COUNT),
        rng.uniform(0.2, 1, ROW_COUNT),
        rng.normal(0, 0.3, ROW_COUNT),
    )
    effect = 0.8 * (age < 25) + 0.5 * (age >= 70) + 0.5 * (region == "south") + 0.4 * (power >= 80)
    effect += 0.9 * (history == -9999) - 0.6 * (history == -9998) + 0.5 * (days >= 731)
    effect += 1.0 * ((age < 25) & (region == "south")) + tariff - 0.5
    claims = rng.poisson(np.exp(effect) * years)
    return pl.DataFrame(
        {
            "age": age,
            "power": pl.Series(power).scatter(range(150), None),
            "region": region,
            "history": history,
            "start": np.datetime64("2020-01-01") + days,
            "noise": rng.normal(size=ROW_COUNT),
            "years": years,
            "tariff": tariff,
            "weight": rng.uniform(0.5, 3, ROW_COUNT),
            "claims": claims,
            "cost": rng.gamma(np.maximum(claims, 1e-9), 100).round(2) * (claims > 0),
            "size": rng.gamma(4, np.exp(effect) * 25),
            "margin": 10 * effect + rng.normal(0, 4, ROW_COUNT),
            "default": (rng.random(ROW_COUNT) < 1 / (1 + np.exp(2 - 2 * effect))).astype(int),
        }
    )


@pytest.fixture(scope="session")
def fit_policies(policies):
    """A function that fits `target` on the rating columns, without the ensemble that a report compares it with."""

    def fit_policies(target, kind="glm", parameters=None, **options):
        roles = [options[role] for role in ("exposure", "offset", "weight") if role in options]
        table = policies.select("age", "power", "region", "history", "start", "noise", target, *roles)
        recipe = options.pop("recipe", [outfold.Learner(kind=kind, parameters=parameters or {})])
        with pytest.MonkeyPatch.context() as monkeypatch:
            if not options.pop("compare", False):
                disable_ensemble_comparison(monkeypatch)
            return outfold.fit(table, target, recipe=recipe, folds=2, threads=1, split="random", **options)

    return fit_policies


@pytest.fixture(scope="session")
def tariff_run(fit_policies):
    return fit_policies("claims", exposure="years", offset="tariff", compare=True)


@pytest.fixture(scope="session")
def scorecard_run(fit_policies):
    return fit_policies("default", "scorecard")


@pytest.fixture(scope="session")
def new_policies(policies):
    """Rows with values at the cuts, unseen categories, and missing values in columns that had none."""
    return policies.head(400).with_columns(
        policies["age"].head(400).scatter([0, 1], None),
        policies["region"].head(400).scatter([2, 3], ["unseen", None]),
        policies["power"].head(400).scatter(range(4, 34), np.arange(30) * 5.0),
        policies["history"].head(400).scatter([5], None),
    )
