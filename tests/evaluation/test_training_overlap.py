"""Detection of training rows from a row sketch, on synthetic tables."""

import msgspec
import numpy as np
import pytest

from outfold.data.table import CategoricalArray, Kind, Table
from outfold.evaluation import training_overlap
from outfold.evaluation.training_overlap import estimate_overlap_fraction, hash_input_rows, sketch_rows


def make_table(matrix):
    columns = {f"x{index}": values for index, values in enumerate(np.asarray(matrix, float).T)}
    return Table(columns, dict.fromkeys(columns, Kind.NUMBER), len(matrix))


def estimate_overlap(training, evaluation, groups=None):
    sketch = sketch_rows(make_table(training), groups)
    return estimate_overlap_fraction(sketch, hash_input_rows(make_table(evaluation), sketch.columns))


@pytest.mark.parametrize("column_count", [2, 4, 5, 6, 8])
def test_estimate_overlap_fraction_ignores_chance_matches_on_a_grid(column_count):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        correlated = np.minimum(rng.geometric(0.5, (4000, column_count)), 4).cumsum(axis=1)
        assert estimate_overlap(correlated[:1000], correlated[1000:]) == 0
        assert estimate_overlap(correlated[:1000], correlated[999::-1]) > 0.5


def test_estimate_overlap_fraction_ignores_a_replicated_design():
    grid = np.indices((6, 6, 8)).reshape(3, -1).T
    assert estimate_overlap(grid, grid) == 0


def test_estimate_overlap_fraction_finds_recurring_entities():
    entities, groups = np.random.default_rng(0).normal(size=(200, 3)), np.repeat(np.arange(200), 5)
    assert estimate_overlap(entities[groups], entities[groups][:500], groups) > 0.75


def test_sketch_rows_is_bounded_and_works_on_a_sample(monkeypatch):
    monkeypatch.setattr(training_overlap, "_MAX_SKETCH_BYTES", 1000)
    rows = np.random.default_rng(0).normal(size=(100_000, 2))
    assert len(msgspec.json.encode(sketch_rows(make_table(rows)))) < 1600
    assert estimate_overlap(rows[::10], rows) == pytest.approx(0.1, abs=0.03)


def test_sketch_rows_is_inconclusive_for_single_rows():
    table = make_table(np.random.default_rng(0).normal(size=(4000, 2)))
    sketch = sketch_rows(table.take(slice(2000)))
    bits = np.unpackbits(np.frombuffer(sketch.bits, np.uint8))[
        hash_input_rows(table, sketch.columns) % sketch.slot_count
    ]
    assert (bits[:2000].mean(), bits[2000:].mean()) == pytest.approx((0.85, 0.35), abs=0.04)


def test_hash_input_rows_ignores_the_representation():
    kinds = {"x": Kind.NUMBER, "city": Kind.CATEGORY}
    first = Table(
        {"x": np.array([5.13, -0.0, -np.nan]), "city": CategoricalArray.from_values(["Oslo", None, "Rome"])}, kinds, 3
    )
    cities = CategoricalArray.from_values(["Bern", "OSLO", None, "Rome"])[1:]
    second = Table({"x": np.array([5.13, 0, np.nan], np.float32), "city": cities}, kinds, 3)
    assert hash_input_rows(first, list(kinds)).tolist() == hash_input_rows(second, list(kinds)).tolist()
