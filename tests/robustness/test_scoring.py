"""Prediction on files that differ from the training file."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outfold
from outfold import InputError
from outfold.io.writers import write_table


def test_predict_matches_columns_by_name(model, orders, write_file):
    changed = orders[:, ::-1].rename(lambda name: f" {name.upper()} ").with_columns(extra=pl.lit("x"))
    assert_frame_equal(model.predict(write_file(changed)), model.predict(orders))
    with pytest.raises(InputError, match="'amount'"):
        model.predict(orders.drop("amount"))


def test_predict_is_independent_of_other_rows(model, orders, write_file):
    expected = model.predict(orders)["probability_1"]
    namibia_indices = np.flatnonzero(orders["country"] == "NA")
    for row_indices in (namibia_indices, namibia_indices[:1], np.random.default_rng(0).permutation(orders.height)):
        assert (
            outfold.predict(model, write_file(orders[row_indices])).frame["probability_1"].equals(expected[row_indices])
        )


@pytest.mark.parametrize("file_name", ["a.csv", "a.parquet", "a.xlsx", "pandas"])
def test_predict_normalizes_categories_in_every_format(file_name, model, orders, tmp_path):
    changed = orders.with_columns(
        pl.col("plan_cat").cast(float), pl.col("member").cast(str).str.to_titlecase(), pl.col("country") + " "
    )
    write_table(changed, tmp_path / file_name)
    scored = outfold.predict(model, changed.to_pandas() if file_name == "pandas" else tmp_path / file_name)
    assert scored.findings == []
    np.testing.assert_array_equal(scored.frame["probability_1"], model.predict(orders)["probability_1"])


def test_predict_treats_unseen_categories_equally_and_reports_them(model, orders, join_messages):
    first, last = (
        outfold.predict(model, orders.with_columns(orders["country"].clone().scatter(range(60), name)))
        for name in ("Albania", "Zambia")
    )
    assert_frame_equal(first.frame, last.frame)
    assert "60 of 240 rows (25.0%), such as 'Albania'" in join_messages(first, "unseen_levels")


def test_predict_imputes_and_reports_new_missing_values(model, orders, join_messages):
    missing, median, zero = (
        outfold.predict(model, orders.with_columns(age=age)) for age in (None, orders["age"].median(), 0)
    )
    means = [scored.frame["probability_1"].mean() for scored in (missing, median, zero)]
    assert means[0] == pytest.approx(means[1], abs=0.02) != means[2]
    assert "'age'" in join_messages(missing, "new_blanks")


def test_predict_reports_unparsable_values_and_rejects_a_majority(model, orders, join_messages):
    def corrupt_ages(row_count):
        return orders.with_columns(orders["age"].cast(str).scatter(range(row_count), "old"))

    assert "3 of 240 rows" in join_messages(outfold.predict(model, corrupt_ages(3)), "unreadable")
    for function in (outfold.predict, outfold.evaluate):
        with pytest.raises(InputError, match="'age' is mostly unreadable"):
            function(model, corrupt_ages(200))


def test_predict_ignores_column_that_was_empty_in_training(fit, model, orders, write_file):
    fitted = fit(write_file(orders.with_columns(note=None))).model
    assert_frame_equal(fitted.predict(orders.with_columns(note=pl.lit("a word"))), model.predict(orders))


@pytest.mark.parametrize(
    "labels", [["-1", "1"], ["false", "true"], ["False", "True"], ["01", "02"], ["0.0", "1.0"], [*map(str, range(12))]]
)
def test_predict_preserves_class_label_format(labels, fit, orders, write_file, tmp_path):
    label_indices = (orders["age"].rank("ordinal") - 1) * len(labels) // orders.height
    path = write_file(orders.with_columns(y=pl.Series(labels).gather(label_indices)))
    outfold.predict(fit(path).model, path, tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert set(written.columns) == {"id", "prediction", *(f"probability_{label}" for label in labels)}
    assert set(written["prediction"]) == set(labels)


def test_evaluate_accepts_trailing_period_and_rejects_unknown_labels(fit, orders):
    def relabel_orders(*labels):
        return orders.with_columns(y=pl.Series(labels).gather(orders["y"]))

    model = fit(relabel_orders("<=50K", ">50K")).model
    clean, dotted = (outfold.evaluate(model, relabel_orders(f" <=50K{end}", f" >50K{end}")) for end in ("", "."))
    assert dotted.summary() == clean.summary()
    with pytest.raises(InputError, match="'rich'"):
        outfold.evaluate(model, relabel_orders("<=50K", "rich"))
