from dataclasses import replace

import numpy as np
import pytest

from outfold import steps
from outfold.data.dataset import Dataset
from outfold.data.table import CategoricalArray, Kind, Table
from outfold.feature_generation.privacy import should_pool_rare
from outfold.losses.registry import create_loss
from outfold.plan.batch import apply_plan
from outfold.preprocessing.pipeline import fit_steps
from outfold.preprocessing.statistics import FactorizedColumn

LOSS = create_loss("rmse", 0)
CODES = np.repeat(np.arange(200), 3)
COLUMN = FactorizedColumn.from_values(CODES)


def build_dataset(effect_size, seed=0):
    rng = np.random.default_rng(seed)
    y = effect_size * rng.normal(size=200)[CODES] + rng.normal(size=600)
    return Dataset(Table({"code": CODES}, {"code": Kind.NUMBER}, 600), y)


def test_should_pool_rare_pools_noise():
    assert sum(should_pool_rare(build_dataset(0, seed), LOSS, COLUMN) for seed in range(100)) >= 98


def test_should_pool_rare_keeps_informative_categories():
    assert not should_pool_rare(build_dataset(1), LOSS, COLUMN)


def test_should_pool_rare_ignores_agreement_within_a_group():
    assert should_pool_rare(replace(build_dataset(1), groups=CODES), LOSS, COLUMN)


@pytest.mark.parametrize("as_codes", [True, False])
def test_cross_treats_rare_combinations_as_unseen(as_codes):
    def build_table(pairs):
        columns = {
            name: CategoricalArray.from_values(texts)
            for name, texts in zip("ab", zip(*pairs, strict=True), strict=True)
        }
        return Table(columns, dict.fromkeys(columns, Kind.CATEGORY), len(pairs))

    def get_crosses(table):
        return table["a_x_b"].tolist() if as_codes else table["a_x_b"].to_list()

    training = build_table([("p", "x")] * 5 + [("q", "y")] * 5 + [("p", "y"), ("secret", "x")])
    fitted = fit_steps([steps.Cross(as_codes=as_codes, min_rows=5)], Dataset(training))
    crosses = get_crosses(fitted.dataset.table)
    assert crosses == get_crosses(apply_plan(fitted.plan, training))
    assert crosses[-2:] == get_crosses(apply_plan(fitted.plan, build_table([("new", "x")]))) * 2
    assert len(set(crosses)) == 3
    assert b"secret" not in fitted.plan.to_json()


def test_coarsen_removes_trailing_digits():
    table = Table({"x": np.array([1_234_567.0, 9_876_543.0, np.nan])}, {"x": Kind.NUMBER}, 3)
    np.testing.assert_array_equal(fit_steps([steps.Coarsen()], Dataset(table)).dataset.table["x"], [1234, 9876, np.nan])
