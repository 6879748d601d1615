from contextlib import suppress
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outfold.data import column_parsing
from outfold.data.coercion import coerce_scalar, coerce_table, infer_and_coerce_table
from outfold.data.raw_table import cast_to_string
from outfold.data.schema import Column, MeasurementLevel, Role
from outfold.data.table import Kind
from outfold.data.target_inference import infer_target, parse_target_values
from outfold.exceptions import InputError
from outfold.io.readers import read_table
from outfold.io.writers import write_table

DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S.%f+02:00", "%Y-%m-%d %H:%M:%S", "%d %b %Y"]
DATE_TEXTS = st.builds(
    datetime.strftime, st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), st.sampled_from(DATE_FORMATS)
)
ARBITRARY_TEXTS = st.one_of(
    st.text("0123456789.,-+e%$() ", max_size=7),
    st.sampled_from(["NA", "?", "true", "No", "inf", "a", "A ", "-1", "1.0", "1e999", "²", "٣"]),
    st.floats().map(repr),
    st.text(max_size=4),
    DATE_TEXTS,
)
COLUMNS = [
    Column("x", Role.INPUT, MeasurementLevel.INTERVAL, Kind.NUMBER, missing_codes=(-1.0,)),
    Column("x", Role.INPUT, MeasurementLevel.BINARY, Kind.NUMBER),
    Column("x", Role.INPUT, MeasurementLevel.NOMINAL, Kind.CATEGORY, categories=("1", "a", "true")),
    Column("x", Role.INPUT, MeasurementLevel.DATETIME, Kind.DATE, day_first=True),
]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@given(
    st.one_of(
        *(
            st.lists(strategy, min_size=1)
            for strategy in (ARBITRARY_TEXTS, st.floats(), st.integers(-9, 2**62), st.booleans())
        )
    )
)
def test_coerce_scalar_matches_coerce_table(to_lists, values):
    def coerce_or_none(column, value):
        with suppress(InputError):
            return coerce_scalar(column, value)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column_parsing, "_MIN_ROWS_TO_VECTORIZE", 0)
        raw_table = read_table(pl.DataFrame({"x": values}))
        for column in COLUMNS if raw_table.decimal_mark == "." else ():
            assert to_lists(coerce_table(raw_table, [column])[0])["x"] == [
                coerce_or_none(column, value) for value in values
            ]


@given(
    st.lists(st.tuples(st.integers(), st.text("ab1 ,;|\t\"'\n\ré나", min_size=1).map("x{}x".format)), min_size=1),
    st.sampled_from(["table.csv", "table.tsv", "table.csv.gz", "table.parquet"]),
)
def test_write_table_round_trips_through_read_table(output_directory, rows, name):
    texts = [(str(number), text) for number, text in rows]
    write_table(pl.DataFrame(texts, ["n", "text"], orient="row"), output_directory / name)
    assert list(zip(*map(cast_to_string, read_table(output_directory / name).columns.values()), strict=True)) == texts


@given(st.lists(st.lists(ARBITRARY_TEXTS, max_size=4), max_size=8), st.sampled_from(",;\t"), st.booleans())
def test_infer_and_coerce_table_raises_only_input_errors(output_directory, rows, delimiter, has_header):
    lines = [delimiter.join(row) for row in [["a", "b", "c", "d"]] * has_header + rows]
    (output_directory / "any.csv").write_text("\n".join(lines), "utf-8")
    with suppress(InputError):
        raw_table = read_table(output_directory / "any.csv")
        schema, table, _ = infer_and_coerce_table(raw_table)
        assert (
            coerce_table(raw_table, schema)[0].row_count
            == table.row_count
            <= "\n".join(lines).replace("\r", "\n").count("\n") + 1
        )
        assert (
            len(parse_target_values(raw_table, infer_target(raw_table, schema.columns[0].name))) == raw_table.row_count
        )
