from dataclasses import replace

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing

from outfold import InputError, Recipe, steps

CATEGORIES = ["b", "a", "b", "c", "b", "c"]


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (steps.OneHot(), preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)),
        (
            steps.OneHot(most=4),
            preprocessing.OneHotEncoder(handle_unknown="ignore", max_categories=4, sparse_output=False),
        ),
        (steps.Ordinal(), preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)),
        (steps.Frequency(), category_encoders.CountEncoder()),
        (steps.Frequency(measure="share"), category_encoders.CountEncoder(normalize=True)),
        (steps.BaseN(), category_encoders.BinaryEncoder()),
        (steps.BaseN(base=3), category_encoders.BaseNEncoder(base=3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_encoder_matches_reference(step, reference):
    train = pd.DataFrame({"c": np.repeat(list("abcdefgh"), [9, 2, 7, 4, 5, 6, 3, 8])})
    test = pd.DataFrame({"c": list("hgfedcbaz")})
    assert_allclose(Recipe([step]).fit(train).transform(test), reference.fit(train).transform(test))


def test_one_hot_names_and_drop_first(apply_step):
    assert apply_step(steps.OneHot(drop_first=True), c=[*CATEGORIES, None]).columns == ["c_b", "c_c", "c_missing"]
    assert apply_step(steps.OneHot(), c=["missing", None]).rows() == [(1, 0), (0, 1)]
    assert apply_step(steps.OneHot(), a=["b_c"], a_b=["c"]).columns == ["a_b_c", "a_b_c_2"]


@pytest.mark.parametrize("options", [{}, {"most": 2}, {"columns": ["x", "c"]}, {"unseen": "mean"}])
def test_one_hot_sparse_equals_dense(options):
    train = pl.DataFrame({"x": [0, 1, 2, 0, 1.5, 2, 3], "c": [*CATEGORIES, None]}, strict=False)
    test = pl.DataFrame({"x": [0, 9, 1], "c": ["new", None, "a"]})
    sparse, dense = (Recipe([steps.OneHot(sparse=flag, **options)]) for flag in (True, False))
    matrix = sparse.fit_transform(train)
    assert matrix.format == "csr"
    assert_allclose(matrix.toarray(), dense.fit_transform(train))
    assert_allclose(sparse.transform(test).toarray(), dense.transform(test))
    assert matrix.nnz == np.count_nonzero(matrix.toarray())


def test_ordinal_uses_explicit_order(apply_step):
    step = steps.Ordinal(order={"size": ["s", "m", "l"]})
    assert apply_step(step, size=["l", "s"], on={"size": ["s", "m", "l", "xl", None]})["size"].to_list() == [
        0,
        1,
        2,
        -1,
        None,
    ]
    with pytest.raises(InputError, match="'size' holds 'xl', which the order lacks"):
        apply_step(step, size=["xl"])


def test_hash_is_stable(apply_step):
    result = apply_step(steps.Hash(buckets=4), c=["red", "green", "blue", None])
    assert result.rows() == [(0, 0, 1, 0), (0, 0, -1, 0), (0, -1, 0, 0), (0, 0, 0, 0)]


def test_frequency_rank_and_count_self(apply_step):
    assert apply_step(steps.Frequency(measure="rank"), c=CATEGORIES)["c"].to_list() == [1, 3, 1, 2, 1, 2]
    assert apply_step(steps.Frequency(count_self=False), c=CATEGORIES)["c"].to_list() == [2, 0, 2, 1, 2, 1]


def test_extra_rows_are_counted(apply_step, build_table):
    extra = build_table({"x": [1.5, 7.0]})
    assert apply_step(steps.Frequency(["x"], extra=extra), x=[1.5, 2.5], on={"x": [1.5, 2.5, 7]})["x"].to_list() == [
        2,
        1,
        1,
    ]
    assert apply_step(steps.MaskRare(extra=extra), x=[1.5, 2.5])["x"].to_list() == [1.5, None]


@pytest.mark.parametrize(("policy", "value"), [("default", 0), ("most_frequent", 3), ("mean", 14 / 6)])
def test_encoder_applies_unseen_policy(apply_step, policy, value):
    assert apply_step(steps.Frequency(unseen=policy), c=CATEGORIES, on={"c": ["new"]})["c"].item() == pytest.approx(
        value
    )


ENCODERS = [
    steps.OneHot(),
    steps.Ordinal(),
    steps.Hash(),
    steps.BaseN(),
    steps.Frequency(),
    steps.TargetEncode(),
    steps.WeightOfEvidence(),
]


@pytest.mark.parametrize("step", ENCODERS, ids=lambda step: type(step).__name__)
def test_encoder_raises_on_unseen_category(apply_step, step):
    step, y = replace(step, unseen="error"), [0, 1, 0, 1, 1, 0]
    assert len(apply_step(step, y, c=CATEGORIES, on={"c": ["a", None]})) == 2
    with pytest.raises(InputError, match="'c' holds 'new', which was not seen"):
        apply_step(step, y, c=CATEGORIES, on={"c": ["a", "new"]})


@pytest.mark.parametrize("step", ENCODERS, ids=lambda step: type(step).__name__)
def test_encoder_predicts_unseen_category(apply_step, rng, step):
    city = rng.choice(3, 900, p=[0.2, 0.3, 0.5])
    columns = {"noise": rng.normal(size=900), "city": np.array(["a", "b", "c"])[city], "north": city * 10.0}
    test_columns = {"noise": [0.0] * 6, "city": ["a", "b", "c", "x", "y", "z"], "north": [20.0, 20, 0, 0, 10, 20]}
    result = apply_step(
        replace(step, unseen="predict"), rng.random(900) < 0.2 + city / 4, on=test_columns, **columns
    ).drop("north")
    assert_allclose(result[3:], result[:3], rtol=0.02, atol=0.02)


def test_ordinal_matches_keys_across_dtypes(apply_step):
    assert apply_step(steps.Ordinal(), c=["1", "2"], on={"c": [2.0, 1.0]})["c"].to_list() == [1, 0]
    assert apply_step(steps.Ordinal(["c"]), c=[1, 2], on={"c": ["2", "1"]})["c"].to_list() == [1, 0]


def test_ordinal_rejects_integers_beyond_float_precision(apply_step):
    with pytest.raises(InputError, match="Give it as text"):
        apply_step(steps.Ordinal(["id"]), id=[10**18, 10**18 + 1])
