import numpy as np
import polars as pl
import pytest

from outfold.data.target import Task
from outfold.data.target_inference import infer_target, parse_target_values
from outfold.exceptions import InputError
from outfold.io.readers import read_table


def make_table(values):
    return read_table(pl.DataFrame({"y": values}))


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["0", "1", "1"], (0, 1)),
        ([-1, 1, 1], (-1, 1)),
        ([0.0, 1.0], (0.0, 1.0)),
        ([True, True, False], (False, True)),
        (["True", "True", "False"], ("False", "True")),
        (["Yes", "Yes", "YES ", "No", "NA"], ("No", "Yes")),
        (["fraud", "ok", "ok"], ("ok", "fraud")),
        (["01", "02", "01"], ("01", "02")),
        ([str(label) for label in range(12)] * 5, tuple(range(12))),
        (["c10", "c2", "c1"], ("c1", "c2", "c10")),
    ],
)
def test_infer_target_preserves_label_types_with_positive_last(values, labels):
    assert repr(infer_target(make_table(values), "y").labels) == repr(labels)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (list(range(31)) * 9, Task.REGRESSION),
        ([0] * 900 + [1] * 60 + [2] * 9 + [3, 4], Task.REGRESSION),
        ([0.5, 1, 2] * 9, Task.REGRESSION),
        ([1, 2, 3, 4, 5] * 9, Task.MULTICLASS),
        ([0] * 100 + [1] * 100 + [2] * 3 + [3], Task.MULTICLASS),
    ],
)
def test_infer_target_gives_reason_and_accepts_explicit_task(values, task):
    target = infer_target(make_table(np.array(values)), "y")
    assert (target.task, bool(target.task_reason)) == (task, True)
    for requested_task in ("regression", "multiclass"):
        assert infer_target(make_table(np.array(values)), "y", requested_task).task == requested_task


def test_infer_target_accepts_explicit_positive_class():
    assert infer_target(make_table([0, 1]), "y", positive="0").labels == (1, 0)
    assert infer_target(make_table(["a", "b"]), "y", positive="A").positive_label == "a"


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 1, None], {}, "constant"),
        ([None, None], {}, "empty"),
        (["a", "b", "c"], {"task": "binary"}, "two classes"),
        (["a", "b"], {"task": "regression"}, "needs numbers"),
        (["a", "b"], {"positive": "c"}, "no class 'c'"),
        ([f"c{index}" for index in range(1001)], {}, "limit is 1,000"),
    ],
)
def test_infer_target_rejects_invalid_target(values, options, message):
    with pytest.raises(InputError, match=message):
        infer_target(make_table(values), "y", **options)


def test_parse_target_values_matches_label_aliases():
    target = infer_target(make_table(["<=50K", "<=50K", ">50K"]), "y")
    np.testing.assert_array_equal(parse_target_values(make_table([" >50K.", "<=50k", None]), target), [1, 0, np.nan])
    with pytest.raises(InputError, match="'50K'"):
        parse_target_values(make_table(["50K"]), target)
    np.testing.assert_array_equal(
        parse_target_values(make_table([True, False]), infer_target(make_table([0, 1]), "y")), [1, 0]
    )


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_parse_target_values_returns_nan_for_missing_and_infinite(task):
    table = make_table(["-1", "1.0", "", "inf", "NA", "-99"])
    target = infer_target(table, "y", task, missing_tokens=("-99",))
    np.testing.assert_array_equal(parse_target_values(table, target), [-(task == "regression"), 1, *[np.nan] * 4])
