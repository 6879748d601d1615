import numpy as np
import pytest
from numpy.testing import assert_allclose

from outfold import InputError, steps
from outfold.model_selection.splitters import build_folds
from outfold.preprocessing.pipeline import fit_steps


@pytest.fixture
def dataset(build_dataset):
    row_indices = np.arange(1000)
    return build_dataset({"a": row_indices, "b": row_indices}, row_indices % 10 == 0, weight=np.full(1000, 2.0))


def count_classes(dataset):
    return np.bincount(dataset.y.astype(int)).tolist()


def test_undersample_reaches_prior(build_dataset):
    y = np.repeat([0, 1], [573_518, 21_694])
    assert count_classes(fit_steps([steps.Undersample(prior=0.1)], build_dataset({"x": y}, y)).dataset) == [
        195_246,
        21_694,
    ]


def test_undersample_detects_minority_class(build_dataset):
    y = np.repeat([0, 1], [10, 90])
    assert count_classes(fit_steps([steps.Undersample()], build_dataset({"x": y}, y)).dataset) == [10, 10]


def test_oversample_keeps_copies_in_one_fold(dataset):
    result = fit_steps([steps.Oversample(prior=0.25)], dataset).dataset
    assert count_classes(result) == [900, 300]
    for train_indices, validation_indices in build_folds(result):
        assert not set(result.table["a"][train_indices]) & set(result.table["a"][validation_indices])


def test_reweight_sets_class_priors(dataset):
    assert_allclose(fit_steps([steps.Reweight()], dataset).dataset.compute_class_priors(), [0.5, 0.5])
    assert_allclose(fit_steps([steps.Reweight(weights=[1, 3])], dataset).dataset.compute_class_priors(), [0.75, 0.25])


def test_shuffle_augment_shuffles_within_class_and_fold(dataset):
    result = fit_steps([steps.Math(["a"], replace=False), steps.ShuffleAugment()], dataset).dataset
    a, b = result.table["a"], result.table["b"]
    assert count_classes(result) == [1800, 300]
    assert_allclose(result.weight, np.repeat([2, 1.6], [1000, 1100]))
    assert (a[:1000] == b[:1000]).all()
    assert (a[1000:] == b[1000:]).mean() < 0.1
    assert (result.table["a_abs"] == a).all()
    assert ((a % 10 == 0) == result.y).all()
    assert ((b % 10 == 0) == result.y).all()
    for train_indices, validation_indices in build_folds(result):
        assert not {*a[train_indices], *b[train_indices]} & {*a[validation_indices], *b[validation_indices]}


@pytest.mark.parametrize(
    "step", [steps.Undersample(), steps.Oversample(), steps.Reweight(), steps.ShuffleAugment()], ids=repr
)
def test_row_step_requires_classification_target(build_dataset, step):
    with pytest.raises(InputError, match="needs a target with classes"):
        fit_steps([step], build_dataset({"x": [1, 2]}, [0.5, 1.5], 0))
