import pickle

import numpy as np
import polars as pl
import pytest

from outfold import Classifier, Recipe, Regressor, Selector, steps

RNG = np.random.default_rng(0)
X = pl.DataFrame({"x": RNG.normal(size=300), "email": [f"person{index % 200}@example.com" for index in range(300)]})
Y = X["x"].to_numpy() + RNG.normal(size=300)


def count_pickled_values(values, pickled):
    return sum(value.tobytes() in pickled for value in np.asarray(values))


@pytest.mark.parametrize(("estimator_class", "y"), [(Regressor, Y), (Classifier, Y > 0)])
def test_pickled_predictor_holds_no_rows(estimator_class, y):
    estimator = estimator_class(effort="fast", folds=2, threads=1).fit(X, y)
    predictions, pickled = estimator.predict(X), pickle.dumps(estimator)
    assert b"@example.com" not in pickled
    assert count_pickled_values(X["x"], pickled) < 30  # quantiles of the column
    assert count_pickled_values(Y, pickled) <= 2
    assert count_pickled_values(estimator.run_.predictions.y_pred, pickled) == 0

    restored = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    np.testing.assert_array_equal(restored.predict(X), predictions)
    assert restored.run_.summary() == estimator.run_.summary()
    assert len(estimator.run_.oof) == 300
    with pytest.raises(AttributeError, match="holds no training rows"):
        _ = restored.run_.oof


@pytest.mark.parametrize("transformer", [Recipe([steps.Standardize()]), Selector("mrmr", 1)])
def test_pickled_transformer_holds_no_rows(transformer):
    pickled = pickle.dumps(transformer.fit(X, Y))
    assert b"@example.com" not in pickled
    assert count_pickled_values(X["x"], pickled) == count_pickled_values(Y, pickled) == 0
