"""The leaderboard, and the predictions of each ensemble member."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score

import outfold
from outfold.model.additive_model import AdditiveModel
from outfold.model.members import describe_members, extract_members
from outfold.model.validation import validate_model

LEARNERS = [
    outfold.Learner("small", "lightgbm", parameters={"num_leaves": 3}),
    outfold.Learner("linear", "linear"),
    outfold.Learner("large", "lightgbm", parameters={"num_leaves": 6}),
]
OPTIONS = {"binary": {"metric": "auc"}, "multiclass": {}, "count": {"exposure": "years"}}


def make_frame(task):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 400))
    signal, years = a + np.abs(b), rng.uniform(0.5, 2, 400)
    y = {
        "binary": (signal + noise > 1).astype(int),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(signal + noise, [0, 1.5])],
        "count": rng.poisson(years * np.exp(signal / 2)),
    }[task]
    frame = pl.DataFrame({"a": a, "b": b, "years": years, "y": y})
    return frame.with_columns(pl.when(pl.int_range(400) % 50 > 0).then("y"))


@pytest.fixture(scope="module")
def runs():
    common = {"recipe": LEARNERS, "effort": "fast", "folds": 2, "threads": 1}
    return {task: outfold.fit(make_frame(task), "y", **common, **options) for task, options in OPTIONS.items()}


@pytest.mark.parametrize("task", OPTIONS)
def test_leaderboard_scores_match_scikit_learn_on_learner_oof(runs, task):
    run, frame = runs[task], make_frame(task)
    assert run.learner_oof.to_series().is_null().to_list() == frame["y"].is_null().to_list()
    y, oof, board = frame["y"].drop_nulls(), run.learner_oof.drop_nulls(), run.leaderboard
    scores = dict(board.select("name", "score").iter_rows())
    assert scores.keys() == {"ensemble", "small", "linear", "large"}
    assert scores["ensemble"] == pytest.approx(run.scores[run.model.metric].value)
    assert board["score"].is_sorted(descending=task == "binary")
    assert set(board["rows"]) == {len(y)}
    for name in board.filter(pl.col("weight") > 0)["name"]:
        if task == "multiclass":
            expected = log_loss(y, oof.select(f"{name}_{label}" for label in ("low", "mid", "top")))
        else:
            expected = (roc_auc_score if task == "binary" else mean_poisson_deviance)(y, oof[name])
        assert scores[name] == pytest.approx(expected)


@pytest.mark.parametrize("task", OPTIONS)
def test_predict_learners_survives_save_and_load(runs, task, tmp_path):
    run, frame = runs[task], make_frame(task)
    run.model.save(tmp_path / "model.outfold")
    predictions = outfold.load(tmp_path / "model.outfold").predict_learners(frame)
    assert predictions.columns == run.learner_oof.columns
    assert predictions.equals(run.model.predict_learners(frame))
    assert predictions.mean().row(0) == pytest.approx(run.learner_oof.mean().row(0), rel=0.1)


def test_weighted_member_log_odds_add_up_to_ensemble(runs):
    run, frame = runs["binary"], make_frame("binary")
    members, weights = run.model.predict_learners(frame), dict(run.leaderboard.select("name", "weight").iter_rows())
    assert members.width == 3
    weighted_sum = sum(weights[column.name] * logit(column.to_numpy()) for column in members)
    intercepts = logit(run.model.predict(frame)["probability_1"].to_numpy()) - weighted_sum
    assert np.ptp(intercepts) < 1e-9


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_extract_members_recovers_bagged_models(runs, task):
    model = runs[task].model
    table = runs[task].audited_dataset.dataset.table
    parts = dict(extract_members(model.additive_model, model.members))
    constant = AdditiveModel(model.additive_model.bias)
    models = {"bag": model.additive_model, "unused": model.additive_model, "constant": constant, **parts}
    weights = np.array([0.3, 0, 0.2, *[0.1] * len(parts)])
    ensemble = AdditiveModel.from_weighted_sum(list(models.values()), weights)
    extracted = dict(extract_members(ensemble, describe_members(ensemble, models, weights, np.ones(1))))
    assert extracted.keys() == models.keys() - {"unused"}
    for name, member in extracted.items():
        assert member.predict_raw(table) == pytest.approx(models[name].predict_raw(table) + 1)


@pytest.mark.parametrize("change", [{"weight": 0.0}, {"bias": ()}, {"part_counts": ()}, {"part_counts": (10**6, 0)}])
def test_validate_model_rejects_inconsistent_members(runs, change):
    model = runs["binary"].model
    with pytest.raises(ValueError, match="members do not match"):
        validate_model(replace(model, members=(replace(model.members[0], **change), *model.members[1:])))


def test_predict_learners_rejects_format_1_model():
    model = outfold.load(min((Path(__file__).parent / "format_1").glob("*.outfold")))
    with pytest.raises(outfold.InputError, match=r"format-1 .* Fit it again"):
        model.predict_learners(make_frame("binary"))
