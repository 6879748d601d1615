"""Target encodings from statistics summed over partitions."""

from dataclasses import replace

import numpy as np
import pytest

from outfold import steps
from outfold.data.dataset import Dataset
from outfold.data.table import CategoricalArray, Kind, Table
from outfold.feature_generation.pipeline import FeaturePipeline
from outfold.parallel.executor import ThreadExecutor
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_plan
from outfold.preprocessing.pipeline import fit_steps
from outfold.training.streaming_target_encoding import fit_streaming_plans, split_batch_by_fold

ROW_COUNT, SUBSAMPLE_SIZE = 6000, 2000


def build_dataset(class_count, cardinality=30, is_weighted=False, signal=1.0):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, cardinality, ROW_COUNT)
    y = signal * rng.normal(size=cardinality)[codes] + rng.normal(size=ROW_COUNT)
    y = np.digitize(y, [-0.5, 1.5][: class_count - 1]).astype(float) if class_count else y + 1e6
    table = Table(
        {"zip": CategoricalArray(codes, [f"{code:04}" for code in range(cardinality)])},
        {"zip": Kind.CATEGORY},
        ROW_COUNT,
    )
    weight = np.linspace(1, 9, ROW_COUNT) if is_weighted else None
    return Dataset(table, y, class_count, weight, labels=tuple(map(str, range(class_count))))


def fit_plans(recipe, dataset):
    subsample = dataset.take(np.arange(SUBSAMPLE_SIZE))
    batches = [replace(dataset.take(rows), seed=rows[0]) for rows in np.split(np.arange(SUBSAMPLE_SIZE, ROW_COUNT), 4)]
    fitted = fit_steps(recipe, subsample)
    features = FeaturePipeline(fitted.plan, fitted.steps, set(), {}, {})
    readers = [lambda: batches[:1], lambda: batches[1:]]
    return fit_streaming_plans(features, subsample, readers, ThreadExecutor(), TimeBudget()), batches


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("step", "class_count"),
    [
        (steps.TargetEncode(), 0),
        (steps.TargetEncode(), 2),
        (steps.TargetEncode(smoothing="credibility"), 0),
        (steps.TargetEncode(smoothing=5, statistic="log_mean"), 0),
        (steps.TargetEncode(smoothing=2, most_classes=2), 3),
        (steps.WeightOfEvidence(), 2),
    ],
)
def test_fit_streaming_plans_matches_in_memory_encoding(step, class_count, is_weighted):
    dataset = build_dataset(class_count, is_weighted=is_weighted)
    actual = apply_plan(fit_plans([step], dataset)[0][-1], dataset.table)
    expected = apply_plan(fit_steps([step], dataset).plan, dataset.table)
    assert actual.get_names() == expected.get_names()
    for name in expected.get_names():
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-11, atol=1e-9)


def test_split_batch_by_fold_prevents_target_leakage():
    plans, batches = fit_plans([steps.TargetEncode(smoothing=1)], build_dataset(0, cardinality=800, signal=0))
    folds = [fold for batch in batches for fold in split_batch_by_fold(batch, plans)]
    y = np.concatenate([rows.target for rows, _ in folds])

    def compute_correlation(plan=None):
        encoded = [apply_plan(plan or fold_plan, rows.table)["zip"] for rows, fold_plan in folds]
        return np.corrcoef(np.concatenate(encoded), y)[0, 1]

    assert len(y) == ROW_COUNT - SUBSAMPLE_SIZE
    assert abs(compute_correlation()) < 0.05
    assert compute_correlation(plans[-1]) > 0.25


@pytest.mark.parametrize(
    ("recipe", "change"),
    [
        ([steps.TargetEncode(statistic="median")], {}),
        ([steps.TargetEncode()], {"groups": np.arange(ROW_COUNT) % 50}),
        ([steps.TargetEncode()], {"order": np.arange(ROW_COUNT, dtype=float)}),
        ([steps.Frequency()], {}),
    ],
)
def test_fit_streaming_plans_keeps_subsample_plan_if_unsupported(recipe, change):
    assert len(fit_plans(recipe, replace(build_dataset(0), **change))[0]) == 1
