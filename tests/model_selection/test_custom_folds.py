"""Folds from a splitter, from index pairs and from a column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as sk

import outfold
from outfold.model_selection.custom_folds import CustomFolds, convert_pairs_to_roles
from outfold.training import tasks
from outfold.workflow import subsampling

ROW_COUNT = 240
FAST = {"learner": "linear", "effort": "fast", "threads": 1}


@pytest.fixture(scope="module")
def frame():
    """Synthetic rows, of which every eleventh has no target."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, ROW_COUNT))
    y = np.where(np.arange(ROW_COUNT) % 11 == 0, np.nan, 2 * x + rng.normal(size=ROW_COUNT))
    shop = rng.integers(1, 25, ROW_COUNT)
    return pl.DataFrame({"x": x, "noise": noise, "shop": shop, "day": np.arange(ROW_COUNT) // 2, "y": y}).fill_nan(None)


def compute_expected_folds(frame, pairs):
    folds = {row: fold_index for fold_index, (_, validation) in enumerate(pairs) for row in validation.tolist()}
    return [None if y is None else folds.get(row) for row, y in enumerate(frame["y"])]


@pytest.mark.parametrize(
    ("splitter", "options"),
    [
        (sk.KFold(3, shuffle=True, random_state=1), {}),
        (sk.GroupKFold(3), {"group": "shop"}),
        (sk.TimeSeriesSplit(3, gap=10, max_train_size=80), {"order_by": "day"}),
        (sk.PredefinedSplit(np.arange(ROW_COUNT) % 3 - 1), {}),
    ],
    ids=["shuffled", "grouped", "forward", "partial"],
)
def test_fit_trains_and_validates_on_splitter_rows(frame, splitter, options, monkeypatch):
    fitted_targets, fit_features = [], tasks.fit_features
    monkeypatch.setattr(tasks, "fit_features", lambda d, *rest: fitted_targets.append(d.y) or fit_features(d, *rest))
    run = outfold.fit(frame, "y", folds=splitter, **options, **FAST)

    pairs = list(splitter.split(frame, groups=frame["shop"].to_numpy() if "group" in options else None))
    assert run.summary()["split"] == "custom"
    assert run.oof["fold"].to_list() == compute_expected_folds(frame, pairs)
    expected = [frame["y"][training].drop_nulls().to_list() for training, _ in pairs]
    assert sorted(y.tolist() for y in fitted_targets) == sorted([*expected, frame["y"].drop_nulls().to_list()])
    assert run.scores["rmse"].value == pytest.approx(((frame["y"] - run.oof["prediction"]) ** 2).mean() ** 0.5)


def test_fold_column_equals_index_pairs_and_is_not_an_input(frame):
    labels = np.array([10, -1, 9, 30])[np.arange(ROW_COUNT) % 4]
    by_column = outfold.fit(frame.with_columns(kfold=labels), "y", fold_column="kfold", **FAST)
    by_pairs = outfold.fit(frame, "y", folds=((labels != k, labels == k) for k in (9, 10, 30)), **FAST)
    assert by_column.oof.equals(by_pairs.oof)
    assert "kfold" not in by_column.model.required_column_names
    assert "--fold-column kfold" in by_column.command


def test_splitter_receives_pandas_frame_and_stratifies_with_missing_labels(frame):
    class RecordingSplitter(sk.StratifiedKFold):
        def split(self, X, y, groups):
            assert isinstance(X, pd.DataFrame)
            return super().split(X, y)

    data = frame.with_columns(y=pl.col("y") > 1.5).to_pandas().set_axis(np.arange(ROW_COUNT)[::-1])
    run = outfold.fit(data, "y", folds=RecordingSplitter(2), **FAST)
    first, second = run.oof.filter(frame["y"] > 1.5)["fold"].value_counts()["count"]
    assert abs(first - second) <= 0.2 * first


def test_index_pairs_refer_to_all_rows_of_sampled_table(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_IN_MEMORY_VALUES", 25 * 500)
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    folds = sk.KFold(3).split(x)
    run = outfold.fit(pl.DataFrame({"x": x, "y": x + noise}), "y", folds=folds, **FAST | {"learner": "lightgbm"})
    scored = run.oof.with_row_index().drop_nulls()
    assert 0 < scored.height < 1500
    assert scored["fold"].to_list() == (scored["index"] // 500).to_list()
    assert run.learner_oof.to_series().is_null().equals(run.oof["fold"].is_null())


HALVES = np.arange(120), np.arange(120, 240)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": sk.RepeatedKFold(n_splits=2, n_repeats=2)}, "both validate on row"),
        ({"folds": sk.ShuffleSplit(5, random_state=0)}, "both validate on row"),
        ({"folds": sk.LeaveOneOut()}, "more than 100 folds"),
        ({"folds": sk.GroupKFold(2)}, "`group=`"),
        ({"folds": sk.KFold(2), "group": "shop"}, "one group in both"),
        ({"folds": sk.KFold(2), "order_by": "day"}, "later than their validation rows"),
        ({"folds": [HALVES]}, "at least 2 folds"),
        ({"folds": [HALVES, (HALVES[1], [0, 120])]}, "row 120 more than once"),
        ({"folds": [HALVES, (HALVES[1], [240])]}, "index 240"),
        ({"folds": [HALVES, (HALVES[1], [-1])]}, "index -1"),
        ({"folds": [HALVES, (HALVES[1], [0.5])]}, "integer row indices"),
        ({"folds": [HALVES, (HALVES[1], [0, 11])]}, "Fold 1 .* no validation rows"),
        ({"folds": [HALVES, ([], [1])]}, "Fold 1 .* no training rows"),
        ({"folds": np.arange(ROW_COUNT) % 2}, "fold_column="),
        ({"folds": sk.KFold}, "splitter in `folds=` failed"),
        ({"folds": "five"}, "whole number"),
        ({"fold_column": "x"}, "more than 100 folds"),
        ({"fold_column": "y"}, "cannot be the target"),
        ({"fold_column": "shop", "folds": 3}, "not both"),
    ],
)
def test_invalid_folds_raise_input_error(frame, options, message):
    with pytest.raises(outfold.InputError, match=message):
        outfold.fit(frame, "y", **options, **FAST)


@given(st.integers(2, 5), st.integers(0, 3), st.integers(0, 100))
def test_custom_folds_return_their_pairs(fold_count, gap, seed):
    permutation = np.random.default_rng(seed).permutation(40)
    splits = sk.TimeSeriesSplit(fold_count, gap=gap).split(permutation)
    pairs = [(permutation[training], permutation[validation]) for training, validation in splits]
    folds = CustomFolds.from_roles(convert_pairs_to_roles(pairs, 40))
    assert [[set(rows) for rows in pair] for pair in folds] == [[set(rows) for rows in pair] for pair in pairs]
    sums = folds.sum_training_blocks(np.bincount(folds.block_indices, minlength=folds.block_count))
    assert sums[:-1] == pytest.approx([len(training) for training, _ in pairs])


def test_audit_reports_whether_custom_folds_separate_entities():
    rng = np.random.default_rng(0)
    customers = rng.permutation(np.repeat(np.arange(100), 8))
    x, effects = rng.normal(size=(2, 100))
    data = pl.DataFrame({"customer": [f"c{index}" for index in customers], "x": x[customers], "z": rng.random(800)})
    data = data.with_columns(y=effects[customers] + rng.normal(0, 0.1, 800))
    for labels, expected in ((customers % 2, "are grouped"), (np.arange(800) % 2, "are not grouped")):
        run = outfold.fit(data.with_columns(fold=labels), "y", fold_column="fold", **FAST)
        assert [expected in finding.action for finding in run.findings if finding.kind == "repeated_entity"] == [True]


@pytest.mark.parametrize("splitter", [sk.KFold(3), sk.TimeSeriesSplit(3, gap=5)])
def test_select_scores_on_splitter_folds(frame, splitter):
    result = outfold.select(frame, "y", k=1, method="forward", learner="linear", folds=splitter, threads=1)
    assert (result.selected, result.summary()["split"]) == (["x"], "custom")
    errors = [
        ((frame["y"][validation] - frame["y"][training].mean()) ** 2).mean() ** 0.5
        for training, validation in splitter.split(frame)
    ]
    assert result.baseline == pytest.approx(np.mean(errors))


def test_estimators_take_group_splitter(frame):
    frame = frame.drop_nulls()
    X, y, groups = frame.select("x", "noise"), frame["y"].to_numpy(), frame["shop"].to_numpy()
    regressor = outfold.Regressor(folds=sk.GroupKFold(2), select="univariate", **FAST).fit(X, y, groups=groups)
    assert regressor.run_.oof["fold"].to_list() == compute_expected_folds(frame, sk.GroupKFold(2).split(X, y, groups))
    selector = outfold.Selector("forward", 1, "linear", folds=sk.GroupKFold(2), threads=1)
    assert selector.fit(X, y, groups).selected_ == ["x"]
    with pytest.raises(outfold.InputError, match="one group in both"):
        selector.set_params(folds=sk.KFold(2)).fit(X, y, groups)
