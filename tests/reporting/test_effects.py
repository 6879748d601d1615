"""Effects and sampled contributions, for known contributions of synthetic columns."""

import numpy as np
import pytest

from outfold.data.table import CategoricalArray, Kind, Table
from outfold.inspection.effects import summarize_contributions
from outfold.inspection.importance import FeatureContributions
from outfold.plan.ops import Contains, DatePart
from outfold.plan.plan import Plan


def summarize_column(name, values, kind, contributions, ops=()):
    fold = FeatureContributions(np.arange(len(values)), np.reshape(contributions, (-1, 1, 1)), np.ones(1))
    effects, (sample,) = summarize_contributions(
        Table({name: values}, {name: kind}, len(values)), [fold], [name], Plan(ops, ())
    )
    return effects, sample


def test_effect_of_a_personal_column_has_only_its_common_words():
    names = [
        f"{('Mr.', 'Mrs.')[index % 2]} John Family{chr(97 + index // 26)}{chr(97 + index % 26)}" for index in range(94)
    ]
    values = CategoricalArray.from_values([*names, *["Dr. Zed Quux"] * 6])
    ops = tuple(Contains(word, "full_name", word) for word in ("Mr.", "Mrs.", "Quux"))
    (effect,), sample = summarize_column("full_name", values, Kind.TEXT, [-1, 1] * 47 + [0] * 6, ops)
    assert dict(zip(effect.grid_values, *effect.mean_contributions, strict=True)) == {"Mr.": -1, "Mrs.": 1}
    assert np.isnan(sample.value_ranks).all()


def test_personal_number_has_no_effect_and_no_ranks():
    effects, sample = summarize_column("customer_no", np.arange(100.0), Kind.NUMBER, np.arange(100.0))
    assert effects == []
    assert np.isnan(sample.value_ranks).all()


def test_effects_of_a_date_start_with_the_part_that_matters():
    hours = np.arange(24 * 28)
    ops = (DatePart("a", "time", "weekday"), DatePart("b", "time", "hour"))
    effects, _ = summarize_column("time", 3600.0 * hours, Kind.DATE, hours % 24, ops)
    assert [effect.grouping for effect in effects] == ["hour", "weekday", "date"]
    assert effects[0].mean_contributions == [pytest.approx(np.arange(24) - 11.5)]


def test_effect_of_a_number_shows_a_narrow_tail():
    ages = np.linspace(18, 90, 2000)
    (effect,), sample = summarize_column("age", ages, Kind.NUMBER, ages < 19)
    assert effect.grid_values[0] < 19
    assert effect.grid_values[-1] > 89
    assert effect.mean_contributions[0][0] == pytest.approx(1 - np.mean(ages < 19))
    assert (sample.value_ranks[sample.contributions[:, 0] > 0] < 0.05).all()


def test_effect_of_a_category_omits_the_rare_ones():
    values = CategoricalArray.from_values(["a"] * 10 + ["b"] * 5 + ["c"] * 4)
    (effect,), _ = summarize_column("kind", values, Kind.CATEGORY, np.zeros(19))
    assert effect.grid_values == ["a", "b"]
