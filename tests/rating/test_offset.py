import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import outfold

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")


def make_table(link):
    """Return rows whose raw prediction has a slope of 1 in `x` given the offset, and of -1 without it."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1500)
    offset = rng.normal(-2 * x, 0.5)
    raw, years = x + offset, rng.uniform(2, 4, 1500)
    targets = {
        "identity": 30 + raw + rng.normal(0, 0.2, 1500),
        "log": rng.poisson(np.exp(raw) * years),
        "logit": (rng.logistic(size=1500) < raw).astype(int),
    }
    return pl.DataFrame({"x": x, "known": offset, "y": targets[link]} | ({"years": years} if link == "log" else {}))


@pytest.mark.parametrize(
    ("learner", "link"),
    [
        ("lightgbm", "identity"),
        ("lightgbm", "logit"),
        ("linear", "log"),
        ("network", "identity"),
        ("glm", "identity"),
    ],
)
def test_offset_is_added_in_training_scoring_and_sql(learner, link):
    table, options = make_table(link), {"exposure": "years"} if link == "log" else {}
    run = outfold.fit(table, "y", offset="known", learner=learner, effort="fast", folds=2, threads=1, **options)
    model = run.model
    explained = model.predict(table, explain=1)
    raw = explained.select("base", "effect_1", "effect_other").sum_horizontal()
    estimates = explained[{"identity": "prediction", "log": "rate", "logit": "probability_1"}[link]]
    assert_allclose(model.link.inverse_transform(raw.to_numpy()[:, None]).reshape(1500, -1)[:, -1], estimates, 1e-6)
    assert np.polyfit(table["x"], raw - table["known"], 1)[0] == pytest.approx(1, abs=0.3)
    assert np.corrcoef(run.oof[estimates.name], estimates)[0, 1] > 0.9
    assert model.predict_one(table.row(0, named=True))[estimates.name] == estimates[0]
    assert outfold.export(model, to="sql", check=table.head(30)).max_relative_error < 1e-5
    evaluated = outfold.evaluate(model, table).baseline[model.metric].value
    assert evaluated == pytest.approx(run.baseline[model.metric].value)
    with pytest.raises(outfold.InputError, match="offset 'known'"):
        model.predict_one(table.row(0, named=True) | {"known": None})


def test_offset_is_refused_for_multiclass():
    table = make_table("log").with_columns(y=pl.col("y").clip(0, 2).cast(str) + "a")
    with pytest.raises(outfold.InputError, match="single output"):
        outfold.fit(table, "y", offset="known")
