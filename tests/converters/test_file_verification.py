"""Verification of exports on synthetic files, and the handling of column names and types."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest

import outfold
from outfold.converters.engines import fetch_columns
from outfold.data.schema import Column, MeasurementLevel, Role, Schema
from outfold.data.table import Kind
from outfold.data.target import Target, Task
from outfold.exceptions import DataError
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.model import Model
from outfold.plan import ops
from outfold.workflow.export import export

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")
DIALECTS = ["duckdb", "sqlite", "postgres"]


def make_column(name, kind=Kind.NUMBER, **fields):
    return Column(name, Role.INPUT, MeasurementLevel.NOMINAL, kind, **fields)


def build_model(columns, operations):
    """Return a regression that predicts the sum of the outputs of `operations`."""
    additive_model = AdditiveModel.from_terms([0.0], [(0, operation) for operation in operations])
    return Model(Schema(tuple(columns)), Target("y", Task.REGRESSION), additive_model, Link.IDENTITY, "rmse", (0.0,))


def build_identity_model(column):
    return build_model([column], [ops.Fill("term", column.name, 0.0)])


def run_on_file(query, path, dialect, get_engine):
    """Load the CSV file `path` as the manual says, and return the predictions of `query`."""
    if dialect == "duckdb":
        connection = duckdb.connect().execute(f"CREATE TABLE input AS FROM '{path}'")
        return fetch_columns(connection.execute(query))["prediction"]
    return get_engine(dialect)(query, pl.read_csv(path, infer_schema=False).fill_null(""))["prediction"]


def run_export(model, backend, frame, get_engine):
    result = export(model, to="onnx") if backend == "onnx" else export(model, to="sql", dialect=backend)
    return get_engine(backend)(result.content if backend == "onnx" else result.text, frame)["prediction"]


@pytest.fixture(scope="module")
def formatted_file(tmp_path_factory):
    rng = np.random.default_rng(0)
    amounts, rates, time_indices, months = (
        rng.integers(*limits, 300) for limits in [(500, 9000), (1, 99), (0, 3), (1, 13)]
    )
    columns = {
        "amount": [f"${amount:,}" for amount in amounts],
        "rate": [f"{rate:.1f}%" for rate in rates],
        "time": np.array(["17:45", "09:30", "12:00"])[time_indices],
        "start": [f"26.{month:02}.2021" for month in months],
        "weight": [f"{rate + 40} kg" for rate in rates[::-1]],
        "y": amounts / 2000 + rates / 20 + time_indices * 2 + months / 2 + rates[::-1] / 20 + rng.normal(0, 0.3, 300),
    }
    path = tmp_path_factory.mktemp("export") / "rows.csv"
    pl.DataFrame(columns).write_csv(path)
    return path, outfold.fit(path, target="y", effort="fast", folds=2, threads=1).model


@pytest.mark.parametrize("dialect", DIALECTS)
def test_export_matches_predict_on_formatted_file(dialect, formatted_file, get_engine):
    path, model = formatted_file
    result = export(model, to="sql", dialect=dialect, check=path)
    assert result.row_count == 500
    assert run_on_file(result.text, path, dialect, get_engine) == pytest.approx(
        model.predict(path)["prediction"].to_list()
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_export_check_names_unparsable_value(dialect, tmp_path):
    (tmp_path / "rows.csv").write_text("x,z\n1,a\n2,a\n3 or 4,a\n5,a\n")
    model = build_identity_model(make_column("x"))
    with pytest.raises(DataError, match=r"Column 'x' of rows\.csv has '3 or 4' in row 3"):
        export(model, tmp_path / "model.sql", dialect=dialect, check=tmp_path / "rows.csv")
    assert not (tmp_path / "model.sql").exists()


def test_export_check_names_value_that_duckdb_mistypes(tmp_path):
    (tmp_path / "rows.csv").write_text("x;z\n1.250;a\n2.500;b\n")
    model = build_identity_model(make_column("x", decimal_mark=","))
    with pytest.raises(DataError, match=r"'1\.250' in row 1\. The query reads 1\.25, and the model 1250.*all_varchar"):
        export(model, to="sql", check=tmp_path / "rows.csv", decimal=",")


def test_export_check_names_date_in_wrong_century(tmp_path):
    (tmp_path / "rows.csv").write_text("birth,z\n15/03/85,a\n15/03/45,b\n")
    model = build_identity_model(make_column("birth", Kind.DATE, day_first=True, max_year=2027))
    with pytest.raises(DataError, match=r"'15/03/45' in row 2.*all_varchar"):
        export(model, to="sql", check=tmp_path / "rows.csv")


def test_export_ignores_column_collation():
    column = make_column("c", Kind.CATEGORY, categories=("A", "a"))
    model = build_model([column], [ops.Lookup("term", "c", ["A", "a"], [1, 2], 0.0, 0.0)])
    setup = "CREATE TABLE input (c TEXT COLLATE NOCASE); INSERT INTO input VALUES ('a'), ('A')"
    assert duckdb.connect().execute(setup).execute(export(model, to="sql").text).fetchall() == [(2,), (1,)]
    with closing(sqlite3.connect(":memory:")) as connection:
        query = export(model, to="sql", dialect="sqlite").text
        assert connection.executescript(setup).execute(query).fetchall() == [(2,), (1,)]


def test_export_ignores_postgres_nondeterministic_collation(postgres):
    columns = [make_column("c", Kind.CATEGORY, categories=("A", "a")), make_column("x")]
    model = build_model(columns, [ops.Lookup("term", "c", ["A", "a"], [1, 2], 0.0, 0.0), ops.Fill("filled", "x", 0.0)])
    with postgres.transaction(force_rollback=True):
        postgres.execute(
            "CREATE COLLATION pg_temp.nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
            "CREATE TEMPORARY TABLE input (c TEXT COLLATE pg_temp.nocase, x TEXT COLLATE pg_temp.nocase);"
            "INSERT INTO input VALUES ('a', '$10'), ('A', '')"
        )
        assert postgres.execute(export(model, to="sql", dialect="postgres").text).fetchall() == [(12,), (1,)]


@pytest.mark.parametrize("header", ["t,T", "T,t"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_export_distinguishes_names_that_differ_in_case(dialect, header, tmp_path, get_engine):
    terms = [ops.Lookup("first", "t", [5], [10], 0.0, 0.0), ops.Lookup("second", "T", [3], [-8], 0.0, 0.0)]
    model = build_model([make_column("t"), make_column("T")], terms)
    path = tmp_path / "rows.csv"
    path.write_text(f"{header}\n" + ("5,3\n" if header == "t,T" else "3,5\n"))
    query = export(model, to="sql", dialect=dialect, check=path).text
    if dialect == "sqlite":
        assert "-- The column 'T' is named 'T_1'." in query
        path.write_text(path.read_text().replace("T", "T_1"))
    assert run_on_file(query, path, dialect, get_engine) == [2]


def test_export_gives_long_postgres_labels_distinct_names(get_engine):
    model = build_identity_model(make_column("x"))
    labels = tuple(f"очень длинное название категории {suffix}" for suffix in ("один", "два"))
    model = replace(model, target=Target("y", Task.BINARY, labels), link=Link.LOGIT)
    result = get_engine("postgres")(export(model, to="sql", dialect="postgres").text, pl.DataFrame({"x": [np.log(3)]}))
    assert list(result.values()) == [[labels[1]], [pytest.approx(0.25)], [pytest.approx(0.75)]]


@pytest.mark.parametrize("backend", [*DIALECTS, "onnx"])
def test_export_clips_rate_to_bounds_before_exposure(backend, get_engine):
    model = build_identity_model(make_column("x"))
    exposure = Column("years", Role.EXPOSURE, MeasurementLevel.INTERVAL, Kind.NUMBER, keep=False)
    model = replace(model, schema=Schema((*model.schema, exposure)), bounds=(0.0, 1.0))
    frame = pl.DataFrame({"x": [-2, 0.5, 3], "years": [4, 4, 4]}, strict=False)
    assert run_export(model, backend, frame, get_engine) == [0, 2, 4]


@pytest.mark.parametrize("backend", [*DIALECTS, "onnx"])
def test_export_matches_lookup_keys_widened_from_float32(backend, get_engine):
    column = make_column("x", is_float32=False, high_precision_values=(1 / 3,))
    model = build_model([column], [ops.Lookup("term", "x", [1 / 3, 5.13], [1, 2], 0.0, 0.0)])
    values = [5.13, *np.float32([5.13, 1 / 3]).tolist(), 5.14]
    assert run_export(model, backend, pl.DataFrame({"x": values}), get_engine) == [2, 2, 1, 0]


@pytest.mark.parametrize("categories", [(), ("a",)])
@pytest.mark.parametrize("backend", [*DIALECTS, "onnx"])
def test_export_accepts_subset_of_training_categories(backend, categories, get_engine):
    column = make_column("c", Kind.CATEGORY, categories=categories)
    model = build_model([column], [ops.Lookup("term", "c", categories, [1] * len(categories), 5.0, 7.0)])
    assert run_export(model, backend, pl.DataFrame({"c": ["a", "b", None]}), get_engine) == [
        1 if categories else 5,
        5,
        7,
    ]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_check_accepts_unnamed_columns(dialect, tmp_path):
    """R and pandas save their index under an empty name, which DuckDB replaces by its own."""
    path = tmp_path / "train.csv"
    path.write_text(
        ",x,,y\n" + "".join(f"{row + 1},{row % 7},{row % 5},{row % 7 + row % 5 + row % 11 / 3}\n" for row in range(90))
    )
    model = outfold.fit(path, "y", learner="linear", effort="fast", folds=2).model
    assert (model.schema.id_names, model.required_column_names) == (["column_1"], ["x", "column_3"])
    assert outfold.export(model, to="sql", dialect=dialect, check=path).row_count == 290
