"""Training on tables with leakage, ambiguous targets and degenerate rows."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import outfold
from outfold import InputError

LEAKS = {
    "renamed": pl.col("y"),
    "relabelled": pl.col("y").replace_strict({0: "closed", 1: "paid"}),
    "zero without a claim": pl.col("y") * pl.col("amount"),
    "null without a claim": pl.when(pl.col("y") == 1).then("amount"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_fit_excludes_and_reports_leaking_column(leak, fit, orders, join_messages):
    run = fit(orders.with_columns(outcome=LEAKS[leak]))
    assert "outcome" not in run.summary()["used"]
    assert "'outcome'" in join_messages(run, "leak")


def test_fit_uses_leaking_column_with_keep(fit, orders):
    assert "outcome" in fit(orders.with_columns(outcome="y"), keep="outcome").summary()["used"]


def test_fit_excludes_all_summands_of_target_but_not_a_single_one(fit, orders):
    table = orders.select("age", "amount", "country", y=pl.col("age") + pl.col("amount"))
    with pytest.raises(InputError, match="'age', 'amount'"):
        fit(table)
    assert "amount" in fit(table, keep="amount").summary()["used"]
    assert fit(table.drop("age")).summary()["used"] == ["amount", "country"]


def test_fit_excludes_row_index_of_sorted_file(fit, orders, join_messages):
    run = fit(orders.sort("y").with_row_index("position"))
    assert "position" not in run.summary()["used"]
    assert "'position'" in join_messages(run, "leak")


def test_fit_does_not_group_coincidentally_equal_rows(fit, orders):
    assert fit(orders.select("country", "member", "y")).summary()["split"] == "random"


@pytest.mark.parametrize(
    ("rare_label", "frequent_label", "positive"), [("fraud", "ok", "fraud"), ("no", "yes", "yes"), (0, 1, 1)]
)
def test_fit_infers_positive_class(rare_label, frequent_label, positive, fit, orders):
    assert (
        fit(orders.with_columns(y=pl.Series([rare_label, *[frequent_label] * 9] * 24))).summary()["positive"]
        == positive
    )


@pytest.mark.parametrize(
    ("value_count", "options", "task", "reason"),
    [
        (31, {}, "regression", "31 distinct integers"),
        (31, {"metric": "accuracy"}, "multiclass", "the metric is accuracy"),
        (5, {}, "multiclass", "--task regression"),
        (5, {"metric": "mae"}, "regression", "the metric is mae"),
        (5, {"task": "regression"}, "regression", "as asked"),
    ],
)
def test_fit_reports_inferred_task_of_integer_target(value_count, options, task, reason, fit, orders):
    summary = fit(orders.select("amount", y=pl.int_range(pl.len()) % value_count), **options).summary()
    assert summary["task"] == task
    assert reason in summary["task_reason"]


def test_fit_reports_undefined_auc_for_single_class_fold(fit, orders):
    run = fit(orders.with_columns(y=pl.int_range(pl.len()) < 3), metric="auc", folds=5)
    undefined = [score for score in run.fold_scores if score.value is None]
    assert len(undefined) == 2
    assert all(score.reason for score in undefined)


def test_fit_aligns_weights_after_excluding_rows(fit, orders):
    table = orders.select("age", w=pl.int_range(pl.len()) % 7 + 1, y=pl.when("member").then("amount"))
    run = fit(table, weight="w", metric="rmsle")
    rows = table.with_columns(run.oof["prediction"]).drop_nulls()
    errors = np.log1p(rows["y"].to_numpy()) - np.log1p(rows["prediction"].to_numpy())
    assert run.scores["rmsle"].value == pytest.approx(np.sqrt(np.average(errors**2, weights=rows["w"])))


def test_regressor_aligns_array_and_series_by_position(orders):
    matrix = orders.select("age", "amount").to_numpy()
    y = pd.Series(matrix[:, 0] + np.sin(matrix[:, 1]), index=np.random.default_rng(0).permutation(len(matrix)))
    assert outfold.Regressor(effort="fast").fit(matrix, y).score(matrix, y.to_numpy()) > 0.9


@pytest.mark.parametrize("function_name", ["fit", "profile"])
def test_api_functions_reject_table_without_usable_rows(function_name, orders):
    with pytest.raises(InputError, match="No row can be used"):
        getattr(outfold, function_name)(orders.with_columns(years=0), "amount", exposure="years")


def test_fit_is_independent_of_hash_seed(orders, write_file, tmp_path):
    path = write_file(orders.with_columns(duplicate="amount", side=pl.Series(["left", "right"] * 120)))
    for seed in "12":
        arguments = ["fit", path, "--target", "y", "--folds", "2", "-o", tmp_path / seed]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "outfold", *arguments], env=environment, capture_output=True, check=True)
    assert (tmp_path / "1/model.outfold").read_bytes() == (tmp_path / "2/model.outfold").read_bytes()
