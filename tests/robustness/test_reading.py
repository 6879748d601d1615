"""End-to-end tests of file layouts and locales, from reading to prediction."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outfold
from outfold import InputError

FILE_VARIANTS = {
    "Berlin": lambda table: table.write_csv(
        separator=";", decimal_comma=True, date_format="%d.%m.%Y", line_terminator="\r\n"
    ),
    "New York": lambda table: table.with_columns(amount=pl.Series([f"${x:,}" for x in table["amount"]])).write_csv(
        date_format="%m/%d/%Y"
    ),
    "units": lambda table: table.with_columns(age=pl.format("{} years", "age")).write_csv(),
    "title": lambda table: "# Orders, all regions, May, final\n# Checked\n" + table.write_csv(),
    "blank rows": lambda table: table.write_csv().replace("\n", "\n\n,,,,,,,\n"),
    "totals": lambda table: (
        f"{table.write_csv()}Σ,{table['age'].sum()},{table['amount'].sum()},,,,,{table['y'].sum()}\n"
    ),
    "subtotal": lambda table: (
        f"{table[:99].write_csv()}Subtotal,,9000,,,,,50\n{table[99:].write_csv(include_header=False)}"
    ),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_fit_is_invariant_to_file_layout(variant, fit, orders, model, write_file):
    path, expected = write_file(FILE_VARIANTS[variant](orders)), model.predict(orders)
    fitted = fit(path).model
    assert_frame_equal(outfold.predict(fitted, path).frame, expected, check_exact=True)
    assert_frame_equal(fitted.predict(orders), expected, check_exact=True)
    assert [column.distinct for column in outfold.profile(path).columns] == [series.n_unique() for series in orders]


def test_predict_accepts_only_the_training_unit(fit, orders, write_file):
    model, row = fit(write_file(FILE_VARIANTS["units"](orders))).model, orders.row(0, named=True)
    assert model.predict_one(row | {"age": "41 years"}) == model.predict_one(row | {"age": 41})
    with pytest.raises(InputError, match="'41 months'"):
        model.predict(orders.with_columns(age=pl.lit("41 months")))


def test_profile_keeps_total_as_category(orders, write_file):
    table = orders.select(pl.col("country").replace("NA", "Total"), "age", "y")
    assert outfold.profile(write_file(table)).rows == orders.height


def test_predict_reports_skipped_blank_rows(model, fit, orders, write_file, join_messages):
    scored = outfold.predict(model, write_file(FILE_VARIANTS["blank rows"](orders.head(3))))
    assert (scored.rows, join_messages(scored, "skipped_rows")) == (3, "A blank row is not data (4 times).")
    by_age = fit(orders.select("age", "y")).model
    assert outfold.predict(by_age, write_file('age\n30\n""\n\n50\n')).rows == 4


def test_predict_detects_delimiter_and_decimal_mark_per_file(model, orders, write_file):
    assert_frame_equal(model.predict(write_file(FILE_VARIANTS["Berlin"](orders))), model.predict(orders))
    integer_row = orders.head(1).with_columns(amount=1250)
    path = write_file(integer_row.with_columns(amount=pl.lit("1.250")), separator=";")
    with pytest.raises(InputError, match="decimal="):
        model.predict(path)
    assert_frame_equal(outfold.predict(model, path, decimal=",").frame, model.predict(integer_row))


def test_predict_uses_saved_or_provided_date_order(fit, model, orders, write_file, tmp_path):
    row = orders.head(1).with_columns(day=date(2024, 5, 4))
    fit(write_file(orders, date_format="%d/%m/%Y")).model.save(tmp_path / "model.outfold")
    slashed_path = write_file(row, date_format="%d/%m/%Y")
    assert_frame_equal(outfold.load(tmp_path).predict(slashed_path), model.predict(row))
    with pytest.raises(InputError, match="date_order="):
        model.predict(slashed_path)
    assert_frame_equal(outfold.predict(model, slashed_path, date_order="dmy").frame, model.predict(row))
    with pytest.raises(InputError, match="day numbers"):
        model.predict(row.with_columns(day=45416))


@pytest.mark.parametrize("digit_count", [19, 25])
def test_fit_preserves_long_id_digits(digit_count, fit, orders, write_file, tmp_path):
    ids = [str(10 ** (digit_count - 1) + number) for number in range(orders.height)]
    path = write_file(orders.with_columns(id=pl.Series(ids)))
    assert fit(path, test=path, output=tmp_path / "run").oof["id"].to_list() == ids
    assert pl.read_csv(tmp_path / "run/predictions.csv", infer_schema=False)["id"].to_list() == ids


def test_fit_preserves_special_column_names(fit, tmp_path):
    names = ["size, m", "x[0]", "net pay", "net_pay", "*", "^id$", "prediction", "나이", 'a"b\nc']
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, len(names))), columns=names).assign(y=rng.normal(size=100))
    frame.to_csv(path := tmp_path / "data[1].csv")
    summary = fit(path, output=tmp_path / "run").summary()
    assert summary["used"] == names
    assert fit(path, recipe=tmp_path / "run/recipe.toml").summary()["used"] == names
    assert outfold.predict(tmp_path / "run", path).frame.columns == ["column_1", "prediction"]


def test_fit_accepts_integer_column_names(fit, orders):
    assert fit(pd.DataFrame(orders.select("age", "y").to_numpy()), 1).summary()["used"] == ["0"]


def test_fit_requires_encoding_for_non_utf8_file(fit, orders, model, write_file):
    path = write_file(orders, encoding="cp1252")
    with pytest.raises(InputError, match=r"not UTF-8.*encoding="):
        fit(path)
    assert_frame_equal(fit(path, encoding="cp1252").model.predict(orders), model.predict(orders))


def test_fit_requires_no_header_option_for_headerless_file(fit, orders, write_file):
    numbers = orders.select("age", "plan_cat", "y").write_csv(include_header=False, separator=" ")
    path = write_file(numbers.replace("\n", " \n"), "train.data")
    with pytest.raises(InputError, match="no_header=True"):
        fit(path, "column_3")
    assert fit(path, "column_3", no_header=True).rows == orders.height


def test_profile_rejects_unsupported_file_format(orders, write_file):
    with pytest.raises(InputError, match="Save it as CSV"):
        outfold.profile(write_file(orders.write_json(), "orders.json"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_predict_is_finite_for_extreme_values(fit, orders, tmp_path):
    extreme_values = orders["amount"].scatter(range(7), [np.nan, None, np.inf, -np.inf, 1e300, -1e300, 1e15])
    table = orders.with_columns(extreme_values)
    run = fit(table, output=tmp_path, effort="balanced")
    assert outfold.predict(run.model, table).frame["probability_1"].is_finite().all()
    assert next(column.missing for column in run.facts.columns if column.name == "amount") == 4
