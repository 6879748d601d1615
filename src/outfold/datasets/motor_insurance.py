"""A synthetic motor insurance table."""

import numpy as np
import polars as pl

_BODY_TYPE_EFFECTS = {"hatchback": 0.0, "saloon": -0.1, "estate": -0.3, "SUV": 0.1, "van": 0.3, "coupe": 0.7}


def make_motor_insurance(row_count: int = 10_000, seed: int = 0) -> pl.DataFrame:
    """Return `row_count` synthetic policies. `claim_amount` leaks the target, and a mileage of -1 is missing."""
    rng = np.random.default_rng(seed)
    age = np.clip(rng.gamma(6, 7.5, row_count), 18, 90).round()
    power = rng.lognormal(4.4, 0.35, row_count).round()
    mileage = (rng.lognormal(9.3, 0.5, row_count) / 100).round() * 100
    district, body = rng.zipf(1.3, row_count) % 120, rng.integers(len(_BODY_TYPE_EFFECTS), size=row_count)
    earlier_claims, garage = rng.poisson(0.3, row_count), rng.random(row_count) < 0.4
    risk = (
        -2.7
        + 1.6 * np.exp((18 - age) / 9) * (1 + (power > 100))
        + 0.03 * np.maximum(age - 68, 0)
        + 0.7 * np.log(mileage / 11_000)
        + 0.6 * earlier_claims
        - 0.4 * garage
        + np.array(list(_BODY_TYPE_EFFECTS.values()))[body]
        + rng.normal(0, 0.5, 120)[district]
    )
    claim = rng.random(row_count) < 1 / (1 + np.exp(-risk))
    return pl.DataFrame(
        {
            "policy_id": [f"P{number:06}" for number in rng.permutation(row_count)],
            "start_date": np.datetime64("2023-01-01") + rng.integers(730, size=row_count),
            "driver_age": age.astype(int),
            "district": [f"D{number:03}" for number in district],
            "body": np.array(list(_BODY_TYPE_EFFECTS))[body],
            "power_kw": power.astype(int),
            "car_value": (power * rng.lognormal(5.2, 0.3, row_count)).round(2),
            "annual_mileage": np.where(rng.random(row_count) < 0.08, -1, mileage).astype(int),
            "earlier_claims": earlier_claims,
            "garage": np.where(garage, "yes", "no"),
            "claim_amount": (claim * rng.lognormal(7.3, 1, row_count)).round(2),
            "claim": claim.astype(int),
        }
    )
