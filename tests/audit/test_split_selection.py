"""The choice of folds, on synthetic tables."""

import importlib.util
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_regression

import outfold
from outfold.exceptions import InputError
from outfold.model_selection.splitters import build_folds

specification = importlib.util.spec_from_file_location("splits", Path(__file__).parents[2] / "benchmarks/splits.py")
splits = importlib.util.module_from_spec(specification)
specification.loader.exec_module(splits)


@pytest.mark.parametrize("seed", range(6))
def test_select_split_groups_customers_so_that_random_labels_score_near_chance(seed):
    table, options = splits.make_customers(seed)
    result = outfold.fit(table, "y", effort="fast", **options)
    assert result.summary()["split"] == "group"
    assert result.scores["auc"].value == pytest.approx(0.5, abs=0.13)
    assert "customer_id" not in result.audited_dataset.schema.input_names


@pytest.mark.parametrize("seed", range(5))
def test_select_split_is_out_of_time_for_random_walks(seed):
    table, _, options = splits.make_random_walk(seed)
    audited_dataset = splits.load_table(table, **options)
    assert audited_dataset.split_kind == ("group_time" if options else "time")
    folds, dates = build_folds(audited_dataset.dataset), table["date"].to_numpy()
    assert len(folds) == 5
    assert all(dates[training].max() < dates[validation].min() for training, validation in folds)


def test_select_split_combines_a_declared_group_with_a_detected_time():
    table, _, _ = splits.make_random_walk(4)
    result = outfold.fit(table, "y", group="store", effort="fast")
    stores = table["store"].to_numpy()
    assert result.audited_dataset.split_kind == "group_time"
    assert all(
        not set(stores[training]) & set(stores[validation])
        for training, validation in build_folds(result.audited_dataset.dataset)
    )


@pytest.mark.parametrize("seed", range(20))
def test_select_split_is_random_for_independent_rows(seed):
    assert splits.load_table(splits.make_independent_rows(seed)).split_kind == "random"


@pytest.mark.parametrize("table", [splits.make_customers(0)[0], splits.make_random_walk(1)[0]])
def test_select_split_is_random_for_a_randomly_sampled_test_table(table):
    assert splits.load_table(table[100:], test=table[:100].drop("y")).split_kind == "random"


def test_select_split_groups_by_a_dropped_id_for_new_test_customers():
    table = splits.make_customers(0)[0].sort("customer_id")
    assert splits.load_table(table[100:], test=table[:100], drop="customer_id").split_kind == "group"


def test_select_split_ignores_entities_and_duplicates_in_random_mode():
    table = splits.make_customers(0)[0].drop("amount")
    audited_dataset = splits.load_table(table, split="random")
    assert audited_dataset.dataset.groups is None
    actions = {finding.kind: finding.action for finding in audited_dataset.findings}
    assert "because of --split random" in actions["repeated_entity"]
    assert "because of --split random" in actions["duplicate_rows"]


@pytest.mark.parametrize("options", [{}, {"method": "forward", "group": "store"}])
def test_select_uses_the_same_split_as_fit(options):
    summary = outfold.select(splits.make_random_walk(3)[0], "y", **options).summary()
    assert summary["split"].endswith("time")
    assert "time_order" in [finding["kind"] for finding in summary["findings"]]


def test_fit_raises_when_leaks_are_the_only_signal():
    features, y, coefficients = make_regression(300, 5, n_informative=3, coef=True, random_state=0)
    table = pl.DataFrame(features, schema=list("abcde")).with_columns(y=y)
    with pytest.raises(InputError, match="`keep=`") as raised:
        outfold.fit(table, "y", effort="fast")
    assert all(repr(str(name)) in str(raised.value) for name in np.array(list("abcde"))[coefficients > 0])


def test_find_dominant_targets_reports_the_extreme_value():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=2001), "y": np.append(rng.uniform(-5, 5, 2000), 1e9)})
    (finding,) = [finding for finding in splits.load_table(table).findings if finding.kind == "dominant_target"]
    assert "1,000,000,000" in finding.message
    assert "dominant_target" not in [finding.kind for finding in splits.load_table(table[:-1]).findings]
