"""`evaluate` with segments, a comparison and a threshold, and `fit` with a labelled test table. Data is synthetic."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import outfold
from outfold.exceptions import InputError
from outfold.io.readers import read_batches

OPTIONS = {"learner": "linear", "effort": "fast", "folds": 2, "threads": 1}
fit_loans = partial(outfold.fit, target="bad", weight="weight", drop=["sex", "claims", "years"], **OPTIONS)


def make_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    x, region = rng.normal(size=row_count), rng.choice(["east", "north", "west"], row_count)
    risk, years = x + (region == "west") - 1, rng.uniform(0.1, 1, row_count)
    return pl.DataFrame(
        {
            "x": x,
            "region": region,
            "sex": [[None, "F", "M"][index] for index in np.digitize(x + rng.normal(size=row_count), [-1.5, 0.3])],
            "weight": rng.uniform(0.5, 2, row_count),
            "years": years,
            "claims": rng.poisson(years * np.exp(risk / 2)),
            "bad": (rng.random(row_count) < 1 / (1 + np.exp(-risk))).astype(int),
        }
    )


TRAIN, TEST = make_rows(500, 0), make_rows(400, 1)


@pytest.fixture(scope="module")
def run():
    return fit_loans(TRAIN, test=TEST)


@pytest.fixture(scope="module")
def scored(run):
    return TEST.with_columns(p=run.model.predict(TEST)["probability_1"])


@pytest.fixture(scope="module")
def frequency_model():
    return outfold.fit(TRAIN.drop("bad", "sex"), target="claims", exposure="years", weight="weight", **OPTIONS).model


def test_binary_segments_match_polars_and_scikit_learn(run, scored):
    segments = outfold.evaluate(run.model, TEST, by="sex", threshold=0.4).summary()["segments"]
    parts = {key or "(missing)": part for (key,), part in scored.group_by("sex")}
    approval_rates = {key: np.average(part["p"] <= 0.4, weights=part["weight"]) for key, part in parts.items()}
    assert [segment["segment"] for segment in segments] == ["F", "M", "(missing)"]
    for segment in segments:
        y, p, weight = parts[segment["segment"]].select("bad", "p", "weight").to_numpy().T
        expected = {
            "rows": len(y),
            "actual": np.average(y, weights=weight),
            "expected": np.average(p, weights=weight),
            "actual_to_expected": weight @ y / (weight @ p),
            "approval_rate": approval_rates[segment["segment"]],
            "adverse_impact_ratio": approval_rates[segment["segment"]] / max(approval_rates.values()),
        }
        assert {key: segment[key] for key in expected} == pytest.approx(expected)
        assert segment["scores"]["auc"]["value"] == pytest.approx(sk.roc_auc_score(y, p, sample_weight=weight))
        assert segment["scores"]["f1"]["value"] == pytest.approx(sk.f1_score(y, p > 0.4, sample_weight=weight))


def test_numeric_segments_are_rates_over_their_labelled_ranges(frequency_model):
    rows = TEST.with_columns(prediction=frequency_model.predict(TEST)["prediction"])
    segments = outfold.evaluate(frequency_model, TEST, by="x").segments
    assert sum(segment.rows for segment in segments) == len(TEST)
    for segment in segments[1:-1]:
        part = rows.filter(pl.col("x").is_between(*map(float, segment.segment.split(" to under ")), closed="left"))
        exposure, actual, expected = part["weight"].to_numpy() @ part.select("years", "claims", "prediction").to_numpy()
        assert (segment.exposure, segment.actual.value, segment.expected) == pytest.approx(
            (exposure, actual / exposure, expected / exposure)
        )


def test_segments_and_comparison_do_not_depend_on_batches_or_file_format(run, scored, tmp_path, monkeypatch):
    rows, options = scored.with_columns(old=pl.col("p") ** 2), {"by": ["sex", "years", "region"], "against": "old"}
    rows = rows.with_columns(bad=pl.when(pl.int_range(400) % 9 > 0).then("bad"))
    expected = outfold.evaluate(run.model, rows.drop_nulls("bad"), **options).summary()
    rows.write_csv(tmp_path / "rows.csv")
    monkeypatch.setattr("outfold.workflow.evaluate.read_batches", partial(read_batches, rows=150))
    actual = outfold.evaluate(run.model, tmp_path / "rows.csv", **options).summary()
    assert (actual["segments"], actual["comparison"]) == (expected["segments"], expected["comparison"])


def test_segments_beyond_limit_are_pooled(run):
    segments = outfold.evaluate(
        run.model, TEST.with_columns(shop=pl.format("s{}", pl.int_range(400))), by="shop"
    ).segments
    assert (len(segments), segments[-1].segment, segments[-1].rows) == (101, "(other)", 300)


def test_results_are_undefined_if_all_weights_are_zero(run):
    result = outfold.evaluate(run.model, TEST.with_columns(weight=0.0), by="sex", against=run.model)
    assert (result.cutoffs, result.segments[0].actual.value, result.comparison["auc"].value) == ([], None, None)
    assert '<section id="segments"' in result.to_html()


def test_comparison_with_column_skips_its_missing_values(run, scored):
    rows = scored.with_columns(old=pl.when(pl.col("region") != "east").then(pl.col("p") ** 2))
    result, (y, p, old, weight) = (
        outfold.evaluate(run.model, rows, against="old"),
        rows.drop_nulls("old").select("bad", "p", "old", "weight").to_numpy().T,
    )
    expected = sk.log_loss(y, p, sample_weight=weight) - sk.log_loss(y, old, sample_weight=weight)
    assert (result.against.rows, result.comparison["logloss"].value) == (len(y), pytest.approx(expected))
    assert "comparison" in [finding.kind for finding in result.findings]


def test_comparison_with_credit_score_uses_its_ranking_alone(run, scored):
    result = outfold.evaluate(run.model, scored.with_columns(points=800 - 500 * pl.col("p")), against="points")
    expected = dict.fromkeys(["auc", "gini", "ks", "average_precision"], 0)
    assert {name: score.value for name, score in result.comparison.items()} == pytest.approx(expected)
    assert [swap_set.rows for swap_set in result.against.swap_sets[1:3]] == [0, 0]


def test_comparison_aligns_model_with_opposite_positive_class(run):
    other = fit_loans(TRAIN.drop("region"), positive=0).model
    comparison, other_scores = (
        outfold.evaluate(run.model, TEST, against=other).comparison,
        outfold.evaluate(other, TEST),
    )
    for name in ("logloss", "auc", "accuracy"):
        assert comparison[name].value == pytest.approx(run.test.scores[name].value - other_scores.scores[name].value)


def test_comparison_of_frequency_model_with_itself_is_zero(frequency_model):
    rows = TEST.with_columns(tariff=frequency_model.predict(TEST)["prediction"])
    for against in (frequency_model, "tariff"):
        differences = outfold.evaluate(frequency_model, rows, against=against).comparison
        assert [difference.value for difference in differences.values()] == pytest.approx([0] * len(differences))


def test_evaluate_rejects_invalid_options(run, frequency_model, tmp_path):
    run.model.save(path := tmp_path / "model.outfold")
    for model, options, message in [
        (run.model, {"by": "regoin"}, "Did you mean 'region'"),
        (run.model, {"against": "absent"}, "no model file or column"),
        (run.model, {"against": "region"}, "numeric predictions"),
        (run.model, {"against": frequency_model}, "predicts numbers"),
        (run.model, {"against": path, "output": path}, "model.outfold"),
        (frequency_model, {"threshold": 0.5}, "binary"),
    ]:
        with pytest.raises(InputError, match=message):
            outfold.evaluate(model, TEST, **options)


def test_command_writes_json_and_escaped_report(run, command, tmp_path):
    run.model.save(model := tmp_path / "model.outfold")
    TEST.with_columns(note=pl.lit("</script><b>")).write_csv(data := tmp_path / "test.csv")
    flags = ["--by", "note", "--by", "sex", "--against", model, "--threshold", "0.3", "-o", tmp_path / "report.html"]
    summary = json.loads(command("evaluate", model, data, *flags, "--json").stdout)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert (summary["threshold"], len(summary["segments"]), len(summary["cutoffs"])) == (0.3, 4, 20)
    assert summary["comparison"]["auc"] == {"value": 0, "low": 0, "high": 0}
    assert all(f'<section id="{name}"' in html for name in ("comparison", "bands", "segments"))
    assert "</script><b>" not in html


def test_fit_segments_use_out_of_fold_predictions(run):
    rows = TRAIN.with_columns(p=run.oof["probability_1"])
    expected = {key: np.average(part["p"], weights=part["weight"]) for (key,), part in rows.group_by("region")}
    assert {s.segment: s.expected for s in run.segments if s.column == "region"} == pytest.approx(expected)
    assert min(segment.rows for segment in run.segments if segment.segment != "(other)") > 1


def test_fit_scores_labelled_test_table(run, scored):
    expected = sk.roc_auc_score(scored["bad"], scored["p"], sample_weight=scored["weight"])
    assert run.summary()["test"]["scores"]["auc"]["value"] == pytest.approx(expected)
    assert '<section id="test"' in run.to_html()


@pytest.mark.parametrize(
    "labels", [1 - pl.col("bad"), pl.lit("unknown"), None], ids=["flipped", "placeholder", "absent"]
)
def test_fit_does_not_depend_on_test_labels(run, labels, tmp_path):
    other = fit_loans(TRAIN, test=TEST.drop("bad") if labels is None else TEST.with_columns(bad=labels))
    run.model.save(tmp_path / "expected")
    other.model.save(tmp_path / "actual")
    assert (tmp_path / "actual").read_bytes() == (tmp_path / "expected").read_bytes()
    assert other.scores == run.scores
