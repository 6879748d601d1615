import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from outfold.data.dataset import Dataset
from outfold.data.table import CategoricalArray, Kind, Table
from outfold.model_selection.split_inference import infer_split_from_test
from outfold.model_selection.splitters import build_folds


def make_dataset(row_count, **fields):
    return Dataset(Table({}, {}, row_count), **fields)


def test_stratified_folds_divide_rare_class_equally():
    y = np.repeat([0.0, 1.0], [990, 10])
    assert [y[validation].sum() for _, validation in build_folds(make_dataset(1000, y=y, class_count=2), 5)] == [2] * 5


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 20)), min_size=2), st.booleans(), st.booleans())
def test_folds_separate_rows_groups_and_times(rows, grouped, ordered):
    groups, order = np.array(rows).T
    folds = build_folds(
        make_dataset(len(rows), groups=groups if grouped else None, order=order if ordered else None), 4
    )
    training_counts = folds.sum_training_blocks(np.bincount(folds.block_indices, minlength=folds.block_count))
    for training, validation in folds:
        assert len(training) == training_counts[folds.block_indices[validation[0]]] > 0
        assert not set(training) & set(validation)
        assert not (grouped and set(groups[training]) & set(groups[validation]))
        assert not ordered or order[training].max() < order[validation].min()
    if len(folds) and not ordered:
        assert sorted(np.concatenate([validation for _, validation in folds])) == list(range(len(rows)))


def make_date_table(numbers):
    return Table({"day": np.repeat(numbers, 5) * 86_400.0}, {"day": Kind.DATE}, 5 * len(numbers))


def test_later_test_table_gives_forward_folds():
    dataset, _ = infer_split_from_test(Dataset(make_date_table(np.arange(100))), make_date_table(np.arange(100, 120)))
    assert build_folds(dataset).is_forward


def test_test_table_of_other_days_gives_folds_of_whole_days():
    days = np.arange(300)
    dataset, _ = infer_split_from_test(
        Dataset(make_date_table(days[days % 30 < 20])), make_date_table(days[days % 30 >= 20])
    )
    seconds = dataset.table.get_array("day")
    assert all(not set(seconds[training]) & set(seconds[validation]) for training, validation in build_folds(dataset))


def test_test_table_of_other_groups_gives_grouped_folds():
    def make_shop_table(numbers):
        return Table(
            {"shop": CategoricalArray.from_values([f"s{n}" for n in numbers] * 5)},
            {"shop": Kind.CATEGORY},
            5 * len(numbers),
        )

    assert "shop" in infer_split_from_test(Dataset(make_shop_table(range(40))), make_shop_table(range(40, 50)))[1]
    assert infer_split_from_test(Dataset(make_shop_table(range(40))), make_shop_table(range(10))) is None


def test_random_test_split_gives_no_inferred_split():
    assert (
        infer_split_from_test(Dataset(make_date_table(np.arange(100))), make_date_table(np.arange(0, 100, 3))) is None
    )
