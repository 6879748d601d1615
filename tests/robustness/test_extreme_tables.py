"""The work on very wide tables, long texts and many classes is bounded. `benchmarks/time_limits.py` has the times."""

import re

import numpy as np
import polars as pl
import pytest

import outfold
from outfold import steps
from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.feature_generation.config import FeatureConfig
from outfold.feature_generation.prescreening import generate_prescreening_steps
from outfold.losses.registry import create_loss
from outfold.model.component import Component
from outfold.model.mlp import MultilayerPerceptron
from outfold.training.presets import PRESETS
from outfold.workflow import time_limit


class AuditStartedError(Exception):
    pass


def raise_audit_started(*_):
    raise AuditStartedError


def build_table(columns):
    return Table(columns, dict.fromkeys(columns, Kind.NUMBER), len(next(iter(columns.values()))))


@pytest.mark.parametrize(
    "build_frame",
    [
        lambda: pl.DataFrame(np.zeros((4, 10_000))).with_columns(y=pl.Series([0, 1, 0, 1])),
        lambda: pl.select(x=pl.int_range(20_000), y=pl.format("class {}", pl.int_range(20_000) % 1000)),
        lambda: pl.select(text=pl.repeat("word " * 2000, 10_000), y=pl.int_range(10_000) % 2),
    ],
    ids=["columns", "classes", "text"],
)
def test_infeasible_time_is_rejected_before_audit_with_feasible_limit(build_frame, monkeypatch):
    monkeypatch.setattr("outfold.workflow.fit.load_audited_dataset", raise_audit_started)
    frame = build_frame()
    with pytest.raises(outfold.InputError, match="shortest feasible limit") as error:
        outfold.fit(frame, "y", time=1)
    with pytest.raises(AuditStartedError):
        outfold.fit(frame, "y", time=int(re.search(r"about (\d+) s", str(error.value))[1]))


def test_infeasible_time_is_rejected_before_wide_table_is_read(monkeypatch):
    monkeypatch.setattr("outfold.io.data_source.DataSource.draw_sample", raise_audit_started)
    with pytest.raises(outfold.InputError, match="shortest feasible limit"):
        outfold.fit(pl.DataFrame(np.zeros((4, 3000))), "column_0", time=1)


def test_prescreening_keeps_every_shape_of_effect_and_monotone_columns():
    rng = np.random.default_rng(0)
    columns = {f"noise {index}": rng.normal(size=600) for index in range(300)}
    linear, curved, rare, frequent, missing = *rng.normal(size=(2, 600)), *(rng.random((3, 600)) < 0.05)
    y = linear + curved**2 / 2 + 3 * (rare * 1.0 + frequent + missing)
    informative = {
        "linear": linear,
        "curved": curved,
        "mostly 0": rare * 1.0,
        "mostly 1": 1.0 - frequent,
        "missing": np.where(missing, np.nan, rng.normal(size=600)),
    }
    dataset = Dataset(build_table(columns | informative), y)
    config = FeatureConfig(create_loss("rmse"), None, monotone_constraints={"noise 0": 1}, max_columns=5)
    (step,) = generate_prescreening_steps(dataset, config)
    assert set(step.columns) == set(columns) - {"noise 0"}


def test_wide_fit_screens_inside_folds_and_recipe_keeps_same_columns(fit, monkeypatch, tmp_path):
    monkeypatch.setattr(time_limit, "_MAX_UNSCREENED_COLUMNS", 8)
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(80, 300))).with_columns(y=rng.permutation(80) % 2)
    run = fit(frame, learner="linear")
    assert len(run.model.schema.input_names) <= 8
    assert {"screened_columns", "no_signal"} <= {finding.kind for finding in run.findings}
    assert run.scores["auc"].value < 0.65  # screening on all rows would give about 0.85
    (tmp_path / "recipe.toml").write_text(run.recipe)
    repeated = fit(frame, recipe=tmp_path / "recipe.toml")
    assert repeated.model.schema.input_names == run.model.schema.input_names


@pytest.mark.parametrize("effort", PRESETS)
def test_default_learners_for_many_classes_fit_no_trees(effort):
    dataset = Dataset(build_table({"x": np.arange(5000.0)}), np.arange(5000.0) % 1000, 1000)
    assert {learner.kind for learner in PRESETS[effort].build_learners(dataset, create_loss("logloss", 1000))} == {
        "network"
    }


def test_mlp_contributions_by_input_equal_those_by_output():
    rng = np.random.default_rng(0)
    network = MultilayerPerceptron(("a", "b"), tuple(rng.normal(size=shape) for shape in [(3, 4), (5, 4), (5, 6)]), 2.0)
    table = build_table({"a": rng.normal(size=9), "b": rng.normal(size=9)})
    actual = {name: values for name, _, values in network.iter_fast_contributions(table)}
    for name, output_index, expected in Component.iter_fast_contributions(network, table):
        np.testing.assert_allclose(actual[name][output_index], expected, atol=1e-9)


def test_probe_finds_signal_among_prescreened_columns(monkeypatch):
    for module in ("shadow", "result"):
        monkeypatch.setattr(f"outfold.feature_selection.{module}.MAX_FITTED_COLUMNS", 6)
    values = np.random.default_rng(0).normal(size=(400, 40))
    frame = pl.DataFrame(values[:, :-1]).with_columns(y=values[:, 20] ** 2 + values[:, 30] + values[:, -1] / 2)
    result = outfold.select(frame, "y", folds=2)
    assert set(result.selected) == {"column_20", "column_30"}
    assert (len(result.ranking), len(result.path[-1].columns)) == (39, 6)


def test_select_searches_most_frequent_of_many_classes(monkeypatch, join_messages):
    monkeypatch.setattr("outfold.feature_selection.search.MAX_BOOSTED_OUTPUTS", 3)
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(6), [10, 60, 10, 60, 10, 60])
    frame = pl.DataFrame({"x": rng.normal(classes), "noise": rng.random(210), "y": np.array(list("abcdef"))[classes]})
    result = outfold.select(frame.sample(fraction=1, shuffle=True, seed=0), "y", folds=2)
    assert (result.selected, result.rows) == (["x"], 180)
    assert "most frequent classes" in join_messages(result, "sampled")


def test_words_samples_long_texts(monkeypatch):
    monkeypatch.setattr("outfold.preprocessing.text_features._MAX_CHARACTERS", 1000)
    is_urgent = np.random.default_rng(0).random(1000) < 0.5
    frame = pl.DataFrame({"text": [f"claim {index} {'urgent' * int(flag)}" for index, flag in enumerate(is_urgent)]})
    transformed = outfold.Recipe([steps.Words(["text"], most=1)]).fit_transform(frame)
    np.testing.assert_array_equal(transformed["text_has_urgent"], is_urgent)
