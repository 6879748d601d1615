"""What every registered learner must do, the worked example of the manual included."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outfold
from outfold.learners import registry

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")
ARCHITECTURE_PAGE = Path(__file__).parents[2] / "docs/architecture.md"


@pytest.fixture(scope="module", params=list(dict.fromkeys([*registry.get_learner_kinds(), "componentwise"])))
def kind(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(registry, "_LEARNERS", dict(registry._LEARNERS))
        (code, *_) = re.findall(
            r"^```python\n(.*?)^```", ARCHITECTURE_PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE
        )
        exec(code, {"__name__": "__main__"})
        yield request.param


def make_table(row_count=600):
    rng = np.random.default_rng(0)
    a, b, noise = rng.uniform(-1, 1, (3, row_count))
    table = pl.DataFrame({"a": a, "b": b, "shop": rng.choice(list("pqr"), row_count)})
    return table.with_columns(y=2 * a + 0.7 * np.sin(6 * a) - b + 0.3 * noise, b=table["b"].scatter(range(20), None))


def fit_learner(kind, table, **options):
    task = "regression" if table["y"].dtype.is_numeric() else "binary" if table["y"].n_unique() == 2 else "multiclass"
    if task not in registry.get_learner_class(kind).tags.tasks:
        with pytest.raises(outfold.InputError, match=f"this one is {task}"):
            outfold.fit(table, "y", learner=kind, **options)
        pytest.skip(f"{kind} refuses {task} tasks, as its tags declare")
    return outfold.fit(table, "y", learner=kind, effort="fast", folds=2, **options)


@pytest.fixture(scope="module", params=["regression", "binary", "multiclass"])
def table(request):
    edges = {"regression": None, "binary": [0], "multiclass": [-0.7, 0.7]}[request.param]
    table = make_table()
    return table if edges is None else table.with_columns(y=np.array(list("uvw"))[np.searchsorted(edges, table["y"])])


@pytest.fixture(scope="module")
def run(kind, table):
    return fit_learner(kind, table)


def test_learner_beats_baseline(run):
    assert run.scores[run.model.metric].value < 0.7 * run.baseline[run.model.metric].value


def test_fit_is_deterministic(kind, table, run):
    repeated = fit_learner(kind, table, threads=1)
    assert_frame_equal(repeated.model.predict(table), run.model.predict(table), check_exact=True)


def test_saved_model_gives_same_predictions(table, run, tmp_path):
    run.model.save(tmp_path / "model.outfold")
    assert_frame_equal(outfold.load(tmp_path).predict(table), run.model.predict(table), check_exact=True)


def test_explanations_add_up_and_both_exports_are_verified(kind):
    table = make_table()
    model = fit_learner(kind, table).model
    explained = model.predict(table.head(50), explain=1)
    totals = explained.select("base", "effect_1", "effect_other").sum_horizontal()
    np.testing.assert_allclose(totals, explained["prediction"], atol=1e-6)
    assert explained["reason_1"].mode()[0] == "a"
    assert "SELECT" in outfold.export(model, to="sql", check=table.head(50)).text
    assert outfold.export(model, to="onnx", check=table.head(50)).content


def test_weights_change_fitted_slope(kind):
    table = make_table(1000).with_columns(w=pl.int_range(1000) % 2 * 0.98 + 0.01)
    table = table.with_columns(y=pl.when(pl.col("w") > 0.5).then("a").otherwise(-pl.col("a")))
    predictions = fit_learner(kind, table, weight="w", keep="a").model.predict(table)["prediction"]
    assert np.polyfit(table["a"], predictions, 1)[0] == pytest.approx(0.98, abs=0.15)  # it is 0 without weights


def test_exposure_is_offset(kind):
    table = make_table(2000).with_columns(years=(-1.5 * pl.col("a")).exp() * (pl.int_range(2000) % 3 + 1))
    table = table.with_columns(y=np.random.default_rng(0).poisson(3 * np.exp(table["a"]) * table["years"]))
    rates = fit_learner(kind, table, exposure="years").model.predict(table)["rate"]
    assert np.polyfit(table["a"], np.log(rates), 1)[0] == pytest.approx(1, abs=0.2)  # it is -0.5 without the offset


def test_monotone_constraint_holds_or_is_refused(kind):
    if not registry.get_learner_class(kind).tags.supports_monotone:
        with pytest.raises(outfold.InputError, match="monotone"):
            fit_learner(kind, make_table(), monotone="a:up")
        return
    grid = (
        make_table(20)
        .drop("a")
        .join(pl.DataFrame({"a": np.linspace(-1, 1, 50)}), how="cross", maintain_order="left_right")
    )
    predictions = fit_learner(kind, make_table(), monotone="a:up").model.predict(grid)["prediction"].to_numpy()
    steps = np.diff(predictions.reshape(20, 50))
    assert steps.min() >= -1e-12
    assert steps.sum(axis=1).min() > 1
