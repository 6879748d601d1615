import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import outfold
from outfold import InputError, steps
from outfold.datasets.motor_insurance import make_motor_insurance

MOTOR = make_motor_insurance(3000)
TRAIN, TEST = MOTOR.head(2000), MOTOR.tail(1000)


@pytest.fixture(scope="module")
def run():
    return outfold.fit(TRAIN, "claim")


def make_nonlinear_table(row_count=1500, seed=0):
    rng = np.random.default_rng(seed)
    a, b, shop = rng.uniform(1, 5, row_count), rng.normal(size=row_count), rng.integers(12, size=row_count)
    mean = np.exp(0.3 * a + 0.4 * np.sin(2 * b) + shop % 3 / 3)
    return pl.DataFrame({"a": a, "b": b, "shop": [f"s{n}" for n in shop], "y": rng.gamma(20, mean / 20)})


def test_scores_match_out_of_fold_predictions(run):
    assert run.oof["policy_id"].to_list() == TRAIN["policy_id"].to_list()
    assert run.scores["auc"].value == pytest.approx(metrics.roc_auc_score(TRAIN["claim"], run.oof["probability_1"]))
    assert run.scores["f1"].value == pytest.approx(metrics.f1_score(TRAIN["claim"], run.oof["prediction"]))
    assert run.baseline["auc"].value == 0.5 < 0.62 < run.scores["auc"].value


def test_ids_and_leaks_are_excluded(run):
    assert not {"policy_id", "claim_amount"} & set(run.summary()["used"])


def test_threshold_predicts_rare_class(run):
    assert run.model.threshold < 0.4
    assert 0.03 < run.model.predict(TEST)["prediction"].mean() < 0.5


def test_cost_sets_threshold():
    assert outfold.fit(TRAIN, "claim", cost="1:9", effort="fast").model.threshold == pytest.approx(0.1)


def test_evaluate_matches_scikit_learn(run):
    expected = metrics.log_loss(TEST["claim"], run.model.predict(TEST)["probability_1"])
    assert outfold.evaluate(run.model, TEST).scores["logloss"].value == pytest.approx(expected)


def test_model_is_independent_of_thread_count(run):
    assert_frame_equal(
        outfold.fit(TRAIN, "claim", threads=1).model.predict(TEST), run.model.predict(TEST), check_exact=True
    )


def test_save_writes_all_artifacts_and_requires_overwrite(run, tmp_path):
    run.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "model.outfold", "report.html", "summary.json", "recipe.toml", "oof.parquet"
    }  # fmt: skip
    assert json.loads((tmp_path / "summary.json").read_text())["rows"] == 2000
    assert_frame_equal(outfold.load(tmp_path).predict(TEST), run.model.predict(TEST), check_exact=True)
    with pytest.raises(InputError, match="overwrite="):
        run.save(tmp_path)
    run.save(tmp_path, overwrite=True)


def test_recipe_reproduces_steps(run, tmp_path):
    (path := tmp_path / "recipe.toml").write_text(run.recipe)
    repeated = outfold.fit(TRAIN, "claim", recipe=path)
    assert [fitted.step for fitted in repeated.steps] == [fitted.step for fitted in run.steps]
    assert repeated.scores["auc"].value == pytest.approx(run.scores["auc"].value, abs=0.02)


def test_recipe_fixes_rounds_and_searches_grid(tmp_path):
    (path := tmp_path / "recipe.toml").write_text("[[learners]]\nrounds = 30\ngrid = {num_leaves = [2, 15]}")
    run = outfold.fit(make_nonlinear_table(), "y", recipe=path)
    assert [(result.name, result.size) for result in run.learners] == [
        ("lightgbm [num_leaves=15]", 30), ("lightgbm [num_leaves=2]", 30)
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[learner]]", "Did you mean 'learners'"),
        ("[[learners]]\nround = 3", "Did you mean 'rounds'"),
        ("[[learners]]\nparameters = {num_leafs = 3}", "num_leafs"),
        ("[[columns]]\nname = 'shops'", "Did you mean 'shop'"),
        ("[[steps]]\nstep = 'Log'\ncolumns = ['c']", "no column 'c'"),
        ("steps = ", "recipe.toml"),
    ],
)
def test_invalid_recipe_raises_input_error(tmp_path, text, message):
    (path := tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        outfold.fit(make_nonlinear_table(200), "y", recipe=path)


@pytest.mark.parametrize("metric", ["rmse", "mae", "rmsle", "poisson", "gamma", "tweedie"])
def test_predictions_are_in_target_units(metric):
    model, new = (
        outfold.fit(make_nonlinear_table(), "y", metric=metric, effort="fast").model,
        make_nonlinear_table(seed=1),
    )
    assert metrics.r2_score(new["y"], model.predict(new)["prediction"]) > 0.75


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("learner", ["lightgbm", "forest", "linear", "xgboost", "catboost"])
def test_validation_score_matches_test_score(learner, class_count):
    train, new = make_nonlinear_table(800), make_nonlinear_table(2000, seed=1)
    if class_count:
        edges = np.quantile(train["y"], np.arange(1, class_count) / class_count)
        train, new = (t.with_columns(y=np.array(list("pqr"))[np.searchsorted(edges, t["y"])]) for t in (train, new))
    run = outfold.fit(train, "y", learner=learner, effort="fast", folds=3)
    reported, metric = run.scores[run.model.metric].value, run.model.metric
    assert reported < 0.7 * run.baseline[metric].value
    assert outfold.evaluate(run.model, new).scores[metric].value < 1.2 * reported


def test_best_effort_has_more_learners_and_finds_signal():
    run = outfold.fit(make_nonlinear_table(300), "y", effort="best", folds=2)
    assert {"network_high_frequency", "lightgbm_deep"} < {result.name for result in run.learners}
    assert run.scores["r2"].value > 0.6


@pytest.mark.parametrize("options", [{}, {"learner": "linear"}, {"monotone": "a:up"}])
def test_quantile_model_has_nominal_coverage(options, tmp_path):
    test = make_nonlinear_table(4000, seed=1)
    run = outfold.fit(make_nonlinear_table(3000), "y", quantile=0.9, effort="fast", output=tmp_path, **options)
    predictions = outfold.load(tmp_path).predict(test)["prediction"]
    assert (test["y"] <= predictions).mean() == pytest.approx(0.9, abs=0.03)
    expected = metrics.mean_pinball_loss(test["y"], predictions, alpha=0.9)
    assert outfold.evaluate(tmp_path, test).scores["quantile"].value == pytest.approx(expected)
    assert run.scores["quantile"].value == pytest.approx(expected, rel=0.15)


def test_tweedie_power_sets_loss_and_metric(tmp_path):
    table = make_nonlinear_table()
    run = outfold.fit(table, "y", tweedie_power=1.2, effort="fast", output=tmp_path)
    expected = metrics.mean_tweedie_deviance(table["y"], run.oof["prediction"], power=1.2)
    assert run.scores["tweedie"].value == pytest.approx(expected)
    expected = metrics.mean_tweedie_deviance(table["y"], run.model.predict(table)["prediction"], power=1.2)
    assert outfold.evaluate(tmp_path, table).scores["tweedie"].value == pytest.approx(expected)


def test_exposure_is_offset():
    rng = np.random.default_rng(0)
    table = make_nonlinear_table(6000).with_columns(years=rng.uniform(0.1, 1, 6000))
    table = table.with_columns(y=rng.poisson(0.1 * table["a"] * table["years"]))
    run = outfold.fit(table, "y", exposure="years", effort="fast")
    once, twice = (run.model.predict(table.with_columns(pl.col("years") * times)) for times in (1, 2))
    assert run.model.metric == "poisson"
    assert "years" not in run.summary()["used"]
    np.testing.assert_allclose(twice["prediction"], 2 * once["prediction"])
    np.testing.assert_allclose(once["rate"] * table["years"], once["prediction"])
    assert once["prediction"].sum() == pytest.approx(table["y"].sum(), rel=0.02)


@pytest.mark.parametrize("recipe", [None, [steps.Polynomial(), steps.Standardize()]])
@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_monotone_constraints_hold_through_derived_features(recipe, metric):
    model = outfold.fit(
        make_nonlinear_table(), "y", monotone={"a": "up", "b": "down"}, recipe=recipe, metric=metric
    ).model
    for name, sign in (("a", 1), ("b", -1)):
        swept = (
            make_nonlinear_table(30)
            .drop(name)
            .join(pl.DataFrame({name: np.linspace(-4, 6, 60)}), how="cross", maintain_order="left_right")
        )
        assert (sign * np.diff(model.predict(swept)["prediction"].to_numpy().reshape(30, 60)) >= -1e-12).all()


def test_forward_folds_skip_first_span_and_refit_uses_last():
    table = make_nonlinear_table().with_columns(when=pl.int_range(1500), y=pl.col("y") + 20 * (pl.col("shop") == "s1"))
    table = table.with_columns(shop=pl.when(pl.col("when") >= 1400).then(pl.lit("new")).otherwise("shop"))
    table = table.with_columns(y=pl.col("y") + 50 * (pl.col("shop") == "new"))
    run = outfold.fit(table, "y", order_by="when", effort="fast")
    assert run.oof["fold"].is_null().to_list() == [True] * 250 + [False] * 1250
    assert run.model.predict(table.tail(50))["prediction"].mean() > 30


def test_weights_apply_to_fit_and_metrics():
    table = (
        make_nonlinear_table().with_columns(w=pl.int_range(1500) % 2 * 9 + 1).with_columns(y=pl.col("y") + pl.col("w"))
    )
    run = outfold.fit(table, "y", weight="w", effort="fast")
    expected = metrics.root_mean_squared_error(table["y"], run.oof["prediction"], sample_weight=table["w"])
    assert run.scores["rmse"].value == pytest.approx(expected)
    assert run.oof["prediction"].mean() == pytest.approx(np.average(table["y"], weights=table["w"]), rel=0.02)


def test_rows_without_target_are_excluded_and_counted():
    y = make_nonlinear_table(600)["y"].scatter(range(200), None).scatter(200, np.inf)
    run = outfold.fit(make_nonlinear_table(600).with_columns(y), "y", effort="fast")
    assert run.rows == 399
    assert run.oof["prediction"].null_count() == 201
    assert any("201 rows" in finding.message for finding in run.findings)


def test_rare_classes_have_probability_columns():
    y = np.repeat(list("abcd"), [100, 100, 3, 1])
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(size=204) + 2 * (y == "a"), "y": y})
    run = outfold.fit(table, "y")
    assert run.model.predict(table).columns == ["prediction", *(f"probability_{label}" for label in "abcd")]
    assert run.scores["logloss"].value < run.baseline["logloss"].value


def test_fit_finds_signal_in_thirty_rows():
    x = np.random.default_rng(0).normal(size=30)
    table = pl.DataFrame({"x": x, "y": (x + np.random.default_rng(1).normal(0, 0.4, 30) > 0).astype(int)})
    probabilities = outfold.fit(table, "y").model.predict(pl.DataFrame({"x": [-1.5, 1.5]}))["probability_1"]
    assert probabilities[0] < 0.3 < 0.7 < probabilities[1]


def test_constant_inputs_give_baseline():
    table = make_nonlinear_table(100).select("y", same=1)
    assert outfold.fit(table, "y").model.predict(table)["prediction"][0] == pytest.approx(table["y"].mean(), rel=0.02)


def test_unexpected_missing_value_is_imputed():
    table = make_nonlinear_table()
    model, row = outfold.fit(table, "y", effort="fast").model, table.head(1)
    imputed, expected = (model.predict(row.with_columns(a=a))["prediction"][0] for a in (None, table["a"].median()))
    assert imputed == pytest.approx(expected, rel=0.05)


def test_columns_absent_from_test_table_are_excluded(tmp_path):
    run = outfold.fit(
        make_nonlinear_table(300), "y", test=make_nonlinear_table(50, 1).drop("b", "y"), output=tmp_path, effort="fast"
    )
    assert run.summary()["used"] == ["a", "shop"]
    assert pl.read_csv(tmp_path / "predictions.csv").height == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "rmsl"}, "Did you mean 'rmsle'"),
        ({"metric": "auc"}, "does not suit"),
        ({"folds": 1}, "folds="),
        ({"efort": "fast"}, "Did you mean 'effort'"),
        ({"monotone": "shop:up"}, "categories"),
        ({"monotone": "a"}, "COL:up"),
        ({"transductive": True}, "test="),
        ({"threshold": 0.3}, "binary"),
        ({"order_by": "shop"}, "shop"),
        ({"metric": "quantile"}, "quantile="),
        ({"quantile": 1}, "quantile="),
        ({"tweedie_power": 2.5}, "tweedie_power="),
    ],
)
def test_invalid_option_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        outfold.fit(make_nonlinear_table(100), "y", **options)
