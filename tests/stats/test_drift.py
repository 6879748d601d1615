import numpy as np
import pytest

from outfold.data.table import CategoricalArray, Kind, Table
from outfold.stats.drift import compute_table_histograms, detect_drift

KINDS = {"amount": Kind.NUMBER, "flag": Kind.NUMBER, "day": Kind.DATE, "town": Kind.CATEGORY, "note": Kind.TEXT}


def make_table(row_count, seed, **transforms):
    rng = np.random.default_rng(seed)
    columns = {
        "amount": np.where(rng.random(row_count) < 0.05, np.nan, rng.normal(size=row_count)),
        "flag": (rng.random(row_count) < 0.03).astype(np.int8),
        "day": 1.7e9 + rng.integers(365, size=row_count) * 86_400.0,
        "town": CategoricalArray.from_values([f"town {number}" for number in rng.zipf(1.3, row_count)]),
        "note": CategoricalArray.from_values([f"private {number}" for number in rng.integers(5, size=row_count)]),
    }
    return Table(
        {name: transforms.get(name, lambda x: x)(values) for name, values in columns.items()}, KINDS, row_count
    )


def compare_tables(train, test):
    reference = compute_table_histograms(train)
    return detect_drift(reference, reference.compute_for_table(test))


@pytest.mark.parametrize(
    ("train_count", "test_count"), [(60, 5000), (300, 60), (5000, 1), (5000, 55), (5000, 300), (2000, 2000)]
)
def test_detect_drift_ignores_samples_of_one_distribution(train_count, test_count):
    assert not any(
        compare_tables(make_table(train_count, seed), make_table(test_count, 100 + seed)) for seed in range(15)
    )


def test_detect_drift_ignores_a_significant_but_small_shift():
    assert not compare_tables(make_table(30_000, 0), make_table(30_000, 1, amount=lambda x: x + 0.1))


@pytest.mark.parametrize(
    ("name", "transform", "expected_text"),
    [
        ("amount", lambda x: x + 0.5, "of rows are above"),
        ("amount", lambda x: x * 3, "of rows are above"),
        ("amount", lambda x: np.where(np.arange(len(x)) % 3, x, np.nan), "are missing, against 5%"),
        ("flag", lambda x: 1 - x, "are above 0.5, against 3%"),
        ("day", lambda x: x + 3e7, "are after 202"),
        (
            "town",
            lambda x: x.rename_categories([*("new" if name == "town 1" else name for name in x.categories), None]),
            "0% of rows",
        ),
    ],
)
def test_detect_drift_names_and_describes_a_shift(name, transform, expected_text):
    (finding,) = compare_tables(make_table(5000, 0), make_table(1000, 1, **{name: transform}))
    assert (finding.kind, finding.columns) == ("drift", (name,))
    assert expected_text in finding.message


def test_table_histograms_add_up_across_batches():
    reference, test = compute_table_histograms(make_table(1000, 0)), make_table(900, 1)
    head, tail = (reference.compute_for_table(test.take(batch)) for batch in (slice(400), slice(400, None)))
    assert head + tail == reference.compute_for_table(test)
    assert {sum(histogram.counts) for histogram in reference.compute_for_table(test).columns.values()} == {900}


def test_compute_table_histograms_omits_free_text():
    assert "private" not in repr(compute_table_histograms(make_table(1000, 0)))


def test_assign_bins_agrees_with_histogram_counts():
    reference, table = compute_table_histograms(make_table(1000, 0)), make_table(900, 1)
    for name, histogram in reference.compute_for_table(table).columns.items():
        labels = histogram.format_bin_labels()
        assert tuple(np.bincount(histogram.assign_bins(table[name]), minlength=len(labels))) == histogram.counts
