"""SHAP matrices and adverse action reasons, against the predictions of additive models."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import logit, softmax

import outfold
from outfold.data.table import CategoricalArray, Kind, Table
from outfold.model.source_attribution import SourceAttributor
from outfold.plan import ops
from outfold.plan.batch import apply_plan
from outfold.plan.plan import Plan
from outfold.stats.drift import compute_table_histograms

INPUTS = ["debt", "income", "age", "base"]
FAST = {"learner": "linear", "effort": "fast", "folds": 2, "threads": 1}
CODES = """column,code,text,barred
debt,007,"Debt is high, relative to income",
income,007,"Debt is high, relative to income",no
age,,,yes
base,NA,Type of housing,
"""


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    debt, income, age, noise = rng.normal(size=(4, 400))
    is_renting = rng.random(400) < 0.5
    risk = debt - income - 0.8 * age + is_renting + noise
    inputs = dict(zip(INPUTS, (debt, income, age, np.where(is_renting, "rent", "own")), strict=True))
    return pl.DataFrame(inputs | {"risk": risk})


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    recipe = tmp_path_factory.mktemp("recipe") / "recipe.toml"
    recipe.write_text("search_features = false")
    return outfold.fit(frame.with_columns(risk=(pl.col("risk") > 1).cast(int)), "risk", recipe=recipe, **FAST).model


@pytest.fixture(scope="module")
def multiclass_model(frame):
    grades = np.array(["a", "b", "c"])[np.digitize(frame["risk"], [-0.5, 1.5])]
    return outfold.fit(frame.with_columns(risk=grades), "risk", **FAST).model


@pytest.fixture
def codes_path(tmp_path):
    (tmp_path / "codes.csv").write_text(CODES)
    return tmp_path / "codes.csv"


def compute_contributions(model, frame, label=None):
    return model.predict_contributions(frame, label).drop("base").rename({"base_input": "base"})


@pytest.mark.filterwarnings("ignore::outfold.DataWarning")
def test_contributions_equal_change_of_log_odds_in_additive_model(model, frame):
    def predict_log_odds(rows):
        return logit(model.predict(rows)["probability_1"].to_numpy())

    matrix, log_odds = model.predict_contributions(frame), predict_log_odds(frame)
    assert matrix.columns == ["debt", "income", "age", "base_input", "base"]
    assert matrix.sum_horizontal().to_numpy() == pytest.approx(log_odds)
    assert model.predict_contributions(frame, label=0).to_numpy() == pytest.approx(-matrix.to_numpy())
    for column in compute_contributions(model, frame):
        changed = frame.with_columns(pl.col(column.name).first())
        assert (column - column[0]).to_numpy() == pytest.approx(log_odds - predict_log_odds(changed), abs=1e-9)


def test_class_contributions_add_up_to_probabilities(multiclass_model, frame):
    sums = [multiclass_model.predict_contributions(frame, label).sum_horizontal() for label in "abc"]
    expected = multiclass_model.predict(frame).drop("prediction").to_numpy()
    assert softmax(np.column_stack(sums), axis=1) == pytest.approx(expected)
    assert multiclass_model.predict_contributions(frame).sum_horizontal().to_numpy() == pytest.approx(np.max(sums, 0))


def test_ratio_feature_blames_only_its_adverse_source():
    debt, income, noise = np.random.default_rng(0).lognormal(0, 0.5, (3, 1500))
    rows = pl.DataFrame({"debt": debt, "income": income, "default": debt / income * noise > 1.3})
    model = outfold.fit(rows, "default", **FAST).model
    assert {"debt", "income"} in model.additive_model.plan.compute_lineage().values()
    low_debt = rows.filter(pl.col("debt") < 0.8, pl.col("debt") > 1.3 * pl.col("income")).to_dicts()
    records = [model.predict_one(row, adverse=2) for row in low_debt]
    assert {(record["reason_1"], record["reason_2"]) for record in records} == {("income", None)}
    log_odds = logit(model.predict(rows).to_series(-1).to_numpy())
    assert model.predict_contributions(rows).sum_horizontal().to_numpy() == pytest.approx(log_odds)


def test_source_attributor_matches_shapley_values_of_sum():
    rng = np.random.default_rng(0)
    codes, numbers = (rng.random(1000) < 0.5).astype(np.int32), rng.normal(size=1000)
    table = Table(
        {"a": CategoricalArray(codes, ["no", "yes"]), "b": numbers}, {"a": Kind.CATEGORY, "b": Kind.NUMBER}, 1000
    )
    plan = Plan(
        (ops.Lookup("c", "a", ("yes",), np.array([2.0]), 0.0, 0.0), ops.Combine("sum", "c", "add", ("b",))), ("sum",)
    )
    attributor = SourceAttributor(plan, compute_table_histograms(table).columns)
    fractions = attributor.compute_fractions(table, apply_plan(plan, table))["sum"]
    contributions, expected = fractions["a"] * (2 * codes + numbers - 1), 2 * codes - 1
    assert np.median(np.abs(contributions - expected)) < 0.1  # an equal division has an error of 0.5
    assert fractions["a"] + fractions["b"] == pytest.approx(1)


def test_shap_plots_take_explanation(model, frame):
    import shap
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    explanation = model.build_shap_explanation(frame.to_pandas())
    assert np.array_equal(explanation[:, "debt"].values, model.predict_contributions(frame)["debt"])
    assert np.array_equal(explanation[:, "debt"].data, frame["debt"])
    axes = shap.plots.waterfall(explanation[0], show=False)
    labels = [label.get_text() for axis in axes.figure.axes for label in axis.get_yticklabels()]
    pyplot.close("all")
    assert f"{frame['base'][0]} = base" in labels


def assert_reasons_match(reasons, effects, count):
    for row, row_effects in zip(reasons.iter_rows(named=True), effects.iter_rows(named=True), strict=True):
        expected = sorted(((effect, name) for name, effect in row_effects.items() if effect > 0), reverse=True)
        actual = [(row[f"effect_{rank}"], row[f"reason_{rank}"]) for rank in range(1, count + 1)]
        assert actual == [*expected, *[(None, None)] * count][:count]


@pytest.mark.parametrize("outcome", [None, "0"])
def test_adverse_reasons_are_largest_contributions_toward_outcome(model, frame, outcome):
    reasons = model.predict(frame, adverse=3, adverse_outcome=outcome)
    assert reasons["reason_1"].has_nulls()
    assert_reasons_match(reasons, compute_contributions(model, frame) * (1 if outcome is None else -1), 3)


def test_adverse_outcome_selects_class_or_direction(multiclass_model, frame):
    reasons = multiclass_model.predict(frame, adverse=2, adverse_outcome="c")
    assert_reasons_match(reasons, compute_contributions(multiclass_model, frame, "c"), 2)
    with pytest.raises(outfold.InputError, match="needs the adverse class"):
        multiclass_model.predict(frame, adverse=2)
    regression = outfold.fit(frame, "risk", **FAST).model
    reasons = regression.predict(frame, adverse=2, adverse_outcome="low")
    assert_reasons_match(reasons, compute_contributions(regression, frame) * -1, 2)


def test_reason_codes_sum_shared_codes_and_omit_barred_columns(model, frame, codes_path):
    reasons = outfold.predict(model, frame, adverse=4, reason_codes=codes_path).frame
    assert "reason_3" not in reasons.columns
    for row, values in zip(reasons.to_dicts(), compute_contributions(model, frame).to_dicts(), strict=True):
        main_input = max("debt", "income", key=values.get)
        candidates = [
            (values["debt"] + values["income"], main_input, "007", "Debt is high, relative to income"),
            (values["base"], "base", "NA", "Type of housing"),
        ]
        expected = sorted((candidate for candidate in candidates if candidate[0] > 0), reverse=True)
        actual = [tuple(row[f"{field}_{rank}"] for field in ("effect", "reason", "code", "text")) for rank in (1, 2)]
        assert actual == [*expected, *[(None,) * 4] * 2][:2]


def test_predict_one_returns_adverse_reasons_of_predict(model, frame, codes_path):
    options = {"adverse": 2, "reason_codes": outfold.read_reason_codes(codes_path)}
    records = [model.predict_one(row, **options) for row in frame.head(40).to_dicts()]
    assert json.loads(json.dumps(records, allow_nan=False)) == model.predict(frame.head(40), **options).to_dicts()


def test_unlisted_columns_keep_their_names_and_are_reported(model, frame):
    codes = pl.DataFrame({"column": ["debt"], "code": [12]})
    with pytest.warns(outfold.DataWarning, match="do not list 'income', 'age', 'base'"):
        reasons = model.predict(frame, adverse=1, reason_codes=codes).drop_nulls("reason_1")
    assert dict(reasons.select("reason_1", "code_1").iter_rows()) == dict.fromkeys(INPUTS) | {"debt": "12"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("column,barred\nagee,yes\n", "Did you mean 'age'"),
        ("column,bared\nage,yes\n", "needs the header"),
        ("column,barred\nage,maybe\n", "must be yes, no or empty"),
        ("column,barred\nage,yes\nage,no\n", "two rows"),
        ("column,code\n,A\nage,B\n", "without a column name"),
        ("column,code,text\nage,1,Age\ndebt,1,Debt\n", "two texts"),
        ("column,barred\n" + "".join(f"{name},1\n" for name in INPUTS), "no reason to report"),
    ],
)
def test_invalid_reason_codes_raise_input_error(model, frame, codes_path, text, message):
    codes_path.write_text(text)
    with pytest.raises(outfold.InputError, match=message):
        model.predict(frame, adverse=2, reason_codes=codes_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adverse": 0}, "number of reasons"),
        ({"adverse": 2, "explain": 2}, "not both"),
        ({"adverse_outcome": 1}, "need `adverse=`"),
        ({"adverse": 2, "adverse_outcome": "bad"}, "one of 0, 1"),
        ({"adverse": 2, "reason_codes": {"age": "A1"}}, "read_reason_codes"),
    ],
)
def test_invalid_adverse_options_raise_input_error(model, frame, options, message):
    with pytest.raises(outfold.InputError, match=message):
        model.predict(frame, **options)


def test_scorecard_rejects_good_class_as_adverse_outcome(frame):
    rows = frame.with_columns(risk=pl.col("risk") > 1)
    scorecard = outfold.fit(rows, "risk", **FAST | {"learner": "scorecard"}).model
    assert (scorecard.predict(rows, adverse=1)["effect_1"].drop_nulls() % 1 == 0).all()
    with pytest.raises(outfold.InputError, match="bad class, True"):
        scorecard.predict(rows, adverse=1, adverse_outcome=False)


def test_predict_does_not_overwrite_reason_codes(model, frame, codes_path):
    with pytest.raises(outfold.InputError):
        outfold.predict(model, frame, codes_path, adverse=1, reason_codes=codes_path)
    assert codes_path.read_text() == CODES
