"""For any table, each API function returns a result or raises `InputError`."""

import json
from contextlib import suppress

import polars as pl
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import outfold
from outfold import InputError

STRINGS = [
    "",
    " ",
    "NA",
    "?",
    "yes",
    "no",
    "-1",
    "0",
    "1",
    "007",
    "1,5",
    "$3",
    "2 kg",
    "2024-05-04",
    "=A1",
    "a b",
    "나",
]
VALUE_STRATEGIES = [
    st.booleans(),
    st.integers(-1, 3),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.floats(0, 100),
    st.dates(),
    st.sampled_from(STRINGS),
    st.text(max_size=3),
]
TARGET_STRATEGIES = [st.booleans(), st.integers(0, 3), st.floats(-1e9, 1e9), st.sampled_from(STRINGS)]


@st.composite
def draw_table(draw):
    row_count = draw(st.sampled_from([12, 3, 60, 2]))

    def draw_column(strategies):
        pool = draw(st.lists(draw(st.sampled_from(strategies)), min_size=2, max_size=12, unique=True))
        pool += [None] * draw(st.booleans())
        return pl.Series(pool).sample(row_count, with_replacement=True, seed=draw(st.integers(0, 9)))

    names = draw(st.lists(st.sampled_from(["a", "b_cat", "c_bin", "id", "*", "prediction"]), unique=True, max_size=4))
    return pl.DataFrame({name: draw_column(VALUE_STRATEGIES) for name in names} | {"y": draw_column(TARGET_STRATEGIES)})


def assert_reports_render(result):
    assert json.loads(json.dumps(result.summary(), allow_nan=False))["rows"] == result.rows
    assert f"{result.rows:,}" in result.to_html()


@settings(max_examples=30)
@given(draw_table(), st.booleans())
def test_api_functions_raise_only_input_error(fit, tmp_path_factory, table, as_file):
    source = tmp_path_factory.getbasetemp() / "any.csv" if as_file else table
    if as_file:
        table.write_csv(source)
    with suppress(InputError):
        assert_reports_render(outfold.profile(source, "y", test=source))
    run = None
    with suppress(InputError):
        run = fit(source)
    assume(run is not None)
    assert_reports_render(run)
    predictions = outfold.predict(run.model, source).frame
    assert predictions.height == run.oof.height
    assert predictions["prediction"].null_count() == 0
    assert outfold.evaluate(run.model, source).rows == run.rows
