"""Target rates and strengths with a weight or an exposure, on synthetic tables."""

import numpy as np
import polars as pl
import pytest

import outfold


def get_columns(table, **options):
    return {column.name: column for column in outfold.profile(table, target="y", **options).columns}


@pytest.fixture
def policies(rng):
    """The risky brand has twice the rate and a fifth of the exposure. `term` determines only the exposure."""
    is_risky, term = rng.random(6000) < 0.3, rng.integers(1, 9, 6000)
    exposure = np.where(is_risky, 0.2, 1) * term * rng.uniform(0.5, 1, 6000)
    y = rng.poisson(np.where(is_risky, 0.6, 0.3) * exposure)
    return pl.DataFrame({"brand": np.where(is_risky, "risky", "safe"), "term": term, "years": exposure, "y": y})


def test_target_rates_are_totals_over_exposure(policies):
    columns, rate = get_columns(policies, exposure="years"), pl.sum("y") / pl.sum("years")
    brand, term = columns["brand"].distribution, columns["term"]
    expected = dict(policies.group_by("brand").agg(rate).iter_rows())
    assert brand.target_means[:2] == pytest.approx([expected[label] for label in brand.labels])
    assert sum(brand.row_counts) == policies.height
    first_quartile = policies.filter(pl.col("term") < term.statistics.quartiles[0])
    assert term.quartiles.rates[0] == pytest.approx(first_quartile.select(rate).item())
    assert term.strength < 0.04 < 0.1 < columns["brand"].strength


def test_rate_intervals_match_the_poisson_standard_error(policies):
    brand = get_columns(policies, exposure="years")["brand"].distribution
    claim_count, exposure = policies.filter(brand=brand.labels[0]).select("y", "years").sum().row(0)
    assert brand.upper_bounds[0] - brand.target_means[0] == pytest.approx(1.96 * claim_count**0.5 / exposure, rel=0.1)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_weighted_profile_matches_the_expanded_table(task, rng):
    categories, y = rng.integers(4, size=3000), rng.integers(2, size=3000)
    table = pl.DataFrame({"category": categories, "y": y, "count": rng.integers(3, size=3000) + 3 * categories * y})
    expanded = table[np.repeat(np.arange(3000), table["count"])]
    actual, expected = get_columns(table, weight="count", task=task), get_columns(expanded, task=task)
    assert actual["category"].distribution.target_means[:4] == pytest.approx(
        expected["category"].distribution.target_means[:4]
    )
    assert actual["category"].strength == pytest.approx(expected["category"].strength, abs=0.01)


def test_strength_of_noise_is_near_zero_under_uneven_weights(rng):
    columns = {f"x{index}": rng.normal(size=2000) for index in range(20)}
    table = pl.DataFrame(columns | {"w": rng.lognormal(0, 1.3, 2000), "y": rng.integers(2, size=2000)})
    profiles = get_columns(table, weight="w")
    assert np.mean([profiles[name].strength ** 2 for name in columns]) < 0.02
