import numpy as np
import pytest

from outfold.data.personal_data import find_personal_columns, is_personal_column
from outfold.data.table import CategoricalArray, Kind, Table

RNG = np.random.default_rng(0)
PERSON = RNG.integers(400, size=600)
PRODUCT = RNG.integers(30, size=600)
WORDS = ["".join(RNG.choice(list("bdgklmnrstaeiou"), 7)).title() for _ in range(800)]


def build_texts(format_value, indices):
    return CategoricalArray.from_values([format_value(index) for index in indices.tolist()])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", build_texts(lambda index: f"user{index}@example.com", PRODUCT)),
        ("x", build_texts(lambda index: f"(555) 010-{index:04}", PRODUCT)),
        ("x", build_texts(lambda index: f"+44 20 7946 {index:04}", PRODUCT)),
        ("x", build_texts(lambda index: f"{WORDS[index]} {WORDS[index + 400]}", PERSON)),
        ("x", build_texts(lambda index: f"{WORDS[index]}, {['Mary', 'Omar', 'Qi'][index % 3]}", PRODUCT)),
        ("x", build_texts(lambda index: f"C-{index:06}", PERSON)),
        ("x", 7_000_000 + 13 * PERSON),
        ("Customer No.", PRODUCT),
        ("last_name", build_texts(WORDS.__getitem__, PRODUCT)),
    ],
)
def test_is_personal_column_accepts_people(name, values):
    assert is_personal_column(name, values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("title", build_texts(lambda index: f"Senior {WORDS[index]}", PRODUCT)),
        ("sku", build_texts(lambda index: f"P-{index:06}", PRODUCT)),
        ("role", 117_000 + PRODUCT),
        ("customer_age", 18 + PRODUCT),
        ("amount", 100_000 + RNG.random(600) * 1e5),
        ("area", RNG.integers(1000, 200_000, 600)),
        ("empty", CategoricalArray.from_values([None, None])),
        ("customer", np.full(3, np.nan)),
    ],
)
def test_is_personal_column_rejects_other_columns(name, values):
    assert not is_personal_column(name, values)


def test_find_personal_columns_excludes_correlated_measurements():
    start = RNG.integers(1_600_000_000, 1_700_000_000, 600)
    columns = {"start": start, "end": start + RNG.integers(3600, size=600), "x": 7_000_000 + 13 * PERSON}
    assert find_personal_columns(Table(columns, dict.fromkeys(columns, Kind.NUMBER), 600)) == ["x"]


def test_date_column_is_not_personal():
    seconds = 1.6e9 + 86_400 * np.random.default_rng(0).permutation(500)
    assert find_personal_columns(Table({"start": seconds}, {"start": Kind.DATE}, 500)) == []
