"""Reported scores are not optimistically biased: no procedure finds signal in a random target."""

import numpy as np
import polars as pl
import pytest

import outfold
from outfold import steps


def make_noise_table(row_count, column_count=5, seed=0, positive_fraction=0.5):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(row_count, column_count)), schema=[f"x{n}" for n in range(column_count)])
    return frame.with_columns(y=rng.permutation(np.arange(row_count) < positive_fraction * row_count).astype(int))


def make_customer_table(customer_count=50, row_count=20):
    rng = np.random.default_rng(0)
    attributes = np.repeat(rng.normal(size=(customer_count, 4)), row_count, axis=0) + rng.normal(
        0, 0.01, (customer_count * row_count, 4)
    )
    columns = {"customer": [f"c{n}" for n in range(customer_count)], "y": rng.permutation(customer_count) % 2}
    return pl.DataFrame(attributes).with_columns(pl.Series(k, np.repeat(v, row_count)) for k, v in columns.items())


def get_findings(run):
    return {finding.kind: finding for finding in run.findings}


def test_mean_auc_of_noise_is_one_half():
    scores = [outfold.fit(make_noise_table(150, seed=seed), "y", seed=seed).scores["auc"].value for seed in range(20)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.03)


def test_target_encoding_does_not_leak():
    rng = np.random.default_rng(1)
    words = {"category": [f"l{n}" for n in rng.integers(30, size=2000)], "note": [f"note no {n}x" for n in range(2000)]}
    run = outfold.fit(
        make_noise_table(2000, 1).with_columns(**{name: pl.Series(values) for name, values in words.items()}), "y"
    )
    assert run.scores["auc"].value == pytest.approx(0.5, abs=0.04)
    assert "no_signal" in get_findings(run)


def test_selection_does_not_leak():
    run = outfold.fit(make_noise_table(200, 2000), "y", select="univariate", effort="fast")
    assert run.scores["auc"].value == pytest.approx(0.5, abs=0.12)
    assert "no_signal" in get_findings(run)


def test_oversampling_does_not_leak():
    run = outfold.fit(make_noise_table(100, positive_fraction=0.08), "y", recipe=[steps.Oversample()])
    assert run.oof["probability_1"].drop_nulls().len() == 100
    assert run.scores["auc"].value < 0.75


def test_groups_stay_in_one_fold():
    table = make_customer_table()
    run = outfold.fit(table, "y", group="customer")
    assert run.oof.group_by(table["customer"]).agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert run.scores["auc"].value < 0.72


def test_repeated_entities_get_grouped_folds():
    run = outfold.fit(make_customer_table(), "y", effort="fast", metric="auc")
    assert get_findings(run)["repeated_entity"].columns == ("customer",)
    assert "grouped" in get_findings(run)["repeated_entity"].action
    assert run.scores["auc"].value < 0.72
    assert run.random_fold_score.value > 0.95


def test_duplicate_rows_stay_in_one_fold():
    run = outfold.fit(pl.concat([make_noise_table(1000)] * 3), "y")
    assert (run.oof["fold"].to_numpy().reshape(3, -1).std(axis=0) == 0).all()
    assert run.scores["auc"].value < 0.56


@pytest.mark.parametrize("step", [steps.Undersample(prior=0.3), steps.Reweight(), steps.ShuffleAugment(repeats=2)])
def test_row_steps_keep_probabilities_calibrated(step):
    def make_table(seed):
        frame = make_noise_table(8000, 3, seed)
        probability = 1 / (1 + np.exp(4.35 - frame["x0"].to_numpy()))
        return frame.with_columns(y=(np.random.default_rng(seed + 9).random(8000) < probability).astype(int))

    model = outfold.fit(make_table(0), "y", recipe=[step], effort="fast").model
    assert model.predict(make_table(1))["probability_1"].mean() == pytest.approx(0.02, abs=0.005)


def test_importance_ranks_signal_above_noise_category():
    rng = np.random.default_rng(0)
    flag = rng.integers(2, size=3000)
    table = pl.DataFrame({"noise": [f"n{n}" for n in rng.integers(500, size=3000)], "flag": flag})
    run = outfold.fit(table.with_columns(y=(rng.random(3000) < 0.4 + 0.2 * flag).astype(int)), "y")
    assert run.importance["column"].to_list() == ["flag", "noise"]


def test_recipe_reused_on_its_training_rows_has_caveat(tmp_path):
    (path := tmp_path / "recipe.toml").write_text(outfold.fit(make_noise_table(200), "y", effort="fast").recipe)
    assert "optimistically biased" in outfold.fit(make_noise_table(200), "y", recipe=path).caveats[0]
    assert outfold.fit(make_noise_table(200, seed=1), "y", recipe=path).caveats == []
