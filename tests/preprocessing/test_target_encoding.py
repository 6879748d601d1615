import category_encoders
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeRegressor

from outfold import InputError, Recipe, steps
from outfold.model_selection.splitters import build_folds
from outfold.preprocessing.pipeline import fit_steps, refit_by_fold

ROW_COUNT = 600


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"few": rng.integers(0, 6, ROW_COUNT), "many": rng.zipf(1.3, ROW_COUNT) % 200}).astype(str)


def build_target(kind, frame, rng):
    signal = frame["few"].astype(int).to_numpy() + rng.normal(0, 2, ROW_COUNT)
    return {"binary": (signal > 3).astype(int), "classes": np.digitize(signal, [1, 4]), "number": signal + 1000}[kind]


@pytest.mark.parametrize("kind", ["binary", "classes", "number"])
@pytest.mark.parametrize("smoothing", ["auto", 0, 7.5])
def test_target_encode_matches_scikit_learn(frame, rng, kind, smoothing):
    y, test = build_target(kind, frame, rng), pd.concat([frame, pd.DataFrame({"few": ["new"], "many": ["new"]})])
    actual = Recipe([steps.TargetEncode(smoothing=smoothing)]).fit(frame, y).transform(test)
    assert_allclose(actual, TargetEncoder(smooth=smoothing).fit(frame, y).transform(test), atol=1e-9)


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (steps.TargetEncode(smoothing=10, min_samples=20), category_encoders.TargetEncoder()),
        (steps.TargetEncode(smoothing=1), category_encoders.MEstimateEncoder()),
        (steps.WeightOfEvidence(), category_encoders.WOEEncoder()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_target_encoder_matches_category_encoders(frame, rng, step, reference):
    y = build_target("binary", frame, rng)
    assert_allclose(Recipe([step]).fit(frame, y).transform(frame), reference.fit(frame, y).transform(frame), atol=1e-9)


def test_target_encode_median_and_log_mean(apply_step):
    c, y, test_columns = list("aaaabbb"), [1.5, 2, 4, 90, 5, 6, 7], {"c": ["a", "b", "new"]}
    assert apply_step(steps.TargetEncode(statistic="median", smoothing=0), y, c=c, on=test_columns)["c"].to_list() == [
        3,
        6,
        5,
    ]
    logs = apply_step(steps.TargetEncode(statistic="log_mean", smoothing=0), y, c=c, on=test_columns)["c"]
    assert_allclose(logs, [np.log1p(part).mean() for part in (y[:4], y[4:], y)])


@pytest.mark.parametrize("split", ["random", "groups", "order"])
@pytest.mark.parametrize(
    "step",
    [
        steps.TargetEncode(),
        steps.TargetEncode(smoothing="credibility"),
        steps.TargetEncode(smoothing=5, unseen="mean"),
        steps.TargetEncode(smoothing=5, statistic="median"),
        steps.WeightOfEvidence(unseen="most_frequent"),
    ],
    ids=repr,
)
def test_cross_fit_matches_refit_by_fold(frame, rng, build_dataset, step, split):
    """The two differ only in that `cross_fit` shifts every fold to the prior of all rows."""
    is_woe = isinstance(step, steps.WeightOfEvidence)
    fields = {"groups": {"groups": np.arange(ROW_COUNT) // 4}, "order": {"order": np.arange(ROW_COUNT)}}.get(split, {})
    dataset = build_dataset(
        frame.to_dict("list"), build_target("binary" if is_woe else "number", frame, rng), 2 * is_woe, **fields
    )
    folds, average = build_folds(dataset), np.median if getattr(step, "statistic", "") == "median" else np.mean
    prior = 0 if is_woe else average(dataset.y)
    cross_fitted, refitted = (
        step.cross_fit(dataset, ["many"], folds)[1],
        refit_by_fold(step, dataset, ["many"], folds)[1],
    )
    expected = np.full(ROW_COUNT, prior, float)
    for train_indices, validation_indices in folds:
        expected[validation_indices] = refitted["many"][validation_indices] + (
            0 if is_woe else prior - average(dataset.y[train_indices])
        )
    assert_allclose(
        cross_fitted["many"], expected if is_woe else expected.clip(dataset.y.min(), dataset.y.max()), atol=1e-9
    )


@pytest.mark.parametrize(
    "step", [steps.TargetEncode(), steps.TargetEncode(unseen="predict"), steps.WeightOfEvidence()], ids=repr
)
@pytest.mark.parametrize("category_count", [1, 30, 1000, 10**9])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_target_encoder_does_not_leak_through_noise_column(apply_step, rng, step, category_count, is_sorted):
    y = rng.integers(0, 2, 3000)
    y = np.sort(y) if is_sorted else y
    encoded = apply_step(step, y, c=rng.integers(0, category_count, 3000).astype(str), x=rng.integers(0, 5, 3000))[
        "c"
    ].to_numpy()
    assert abs(roc_auc_score(y, encoded) - 0.5) < 0.05
    tree = DecisionTreeRegressor(max_depth=3).fit(encoded[:, None], y)  # leave-one-out would let this score 1
    assert tree.score(encoded[:, None], y) < 0.02


def test_target_encode_is_constant_for_uninformative_column(rng, build_dataset):
    groups = np.arange(1000) // 20
    columns = {"same": ["x"] * 1000, "customer": groups.astype(str)}
    dataset = build_dataset(columns, rng.integers(0, 2, 50)[groups], groups=groups)
    table = fit_steps([steps.TargetEncode()], dataset).dataset.table
    assert_allclose([table["same"], table["customer"]], dataset.y.mean())


def test_target_encode_credibility_shrinks_noise_and_keeps_signal(apply_step, rng):
    category, noise = rng.integers(0, 200, (2, 4000))
    effect = rng.normal(size=200)[category]
    result = apply_step(
        steps.TargetEncode(["*"], smoothing="credibility"), effect + rng.normal(size=4000), a=category, b=noise
    )
    assert np.corrcoef(result["a"], effect)[0, 1] > 0.95
    assert result["b"].std() < 0.1


def test_target_encode_uses_weights_and_exposure(build_dataset):
    def fit_encoding(**fields):
        dataset = build_dataset({"c": list("aabb")}, [1, 4, 0, 2], 0, **fields)
        return fit_steps([steps.TargetEncode(smoothing=0)], dataset).plan.ops[0].values

    assert_allclose(fit_encoding(weight=np.array([2.0, 1, 0, 5])), [2, 2])
    assert_allclose(fit_encoding(exposure=np.array([0.5, 2, 3, 1])), [5 / 2.5, 2 / 4])


def test_target_encode_noise_affects_only_training_rows(frame, rng):
    y, plain, noisy = (
        build_target("binary", frame, rng),
        Recipe([steps.TargetEncode()]),
        Recipe([steps.TargetEncode(noise=0.1)]),
    )
    assert (noisy.fit_transform(frame, y) / plain.fit_transform(frame, y))["few"].std() == pytest.approx(0.1, rel=0.1)
    assert noisy.transform(frame).equals(plain.transform(frame))


def test_target_encode_most_classes_keeps_frequent_classes(apply_step):
    result = apply_step(steps.TargetEncode(most_classes=2), list("xxxyzz"), c=list("ababab"))
    assert result.columns == ["c_target_x", "c_target_z"]


def test_target_encoder_rejects_missing_or_unsuitable_target(apply_step):
    with pytest.raises(InputError, match="requires y"):
        apply_step(steps.TargetEncode(), c=["a", "b"])
    with pytest.raises(InputError, match="needs a target with classes"):
        apply_step(steps.WeightOfEvidence(), [0.5, 1.25, 2.75], c=["a", "b", "a"])
    with pytest.raises(InputError, match="missing or infinite in 1 rows"):
        apply_step(steps.TargetEncode(), [0, 1, None], c=["a", "b", "a"])
