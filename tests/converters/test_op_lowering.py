"""Every op and input coercion, compared with expected values in every backend."""

import math
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from outfold.converters.input_lowering import lower_inputs
from outfold.converters.op_lowering import lower_op
from outfold.converters.sql import build_sql_query
from outfold.converters.sql_dialects import DIALECTS
from outfold.converters.sql_inputs import InputTable
from outfold.data.coercion import coerce_table
from outfold.data.schema import Column, MeasurementLevel, Role
from outfold.data.table import CategoricalArray, Kind
from outfold.exceptions import InputError
from outfold.io.readers import read_table
from outfold.plan import ops
from outfold.plan.batch import apply_plan
from outfold.plan.plan import Plan
from outfold.plan.row import RowPlan

EXPORT_BACKENDS = ["duckdb", "sqlite", "postgres", "onnx"]
# Column names that need quoting.
X, Y, TEXT, DATE = 'x "1"', "y's", "나이; --", "day"
NUMBERS = [-2.5, -1.0, 0.0, 0.5, 1.5, 0.1 + 0.2, 1e13 + 1, None]
TEXTS = ["it's", 'say "hi"', "Köln 서울", "a\\b%_", "'); DROP TABLE input; --", "New 12", "ÄB ٣", None]
DATETIMES = [
    datetime(2024, 2, 29, 23, 59, 59),
    datetime(2024, 3, 1),
    datetime(2000, 12, 31, 12, 30),
    datetime(1900, 3, 1, 0, 1),
    datetime(1969, 12, 31, 23, 1),
    datetime(2023, 1, 1),
    datetime(2100, 10, 5, 7),
    None,
]
FRAME = pl.DataFrame({X: NUMBERS, Y: [2.0, 0.0, None, 4.0, -1.0, 1.0, 2.0, 7.0], TEXT: TEXTS, DATE: DATETIMES})
KINDS = {X: Kind.NUMBER, Y: Kind.NUMBER, TEXT: Kind.CATEGORY, DATE: Kind.DATE}
COLUMNS = [Column(name, Role.INPUT, MeasurementLevel.NOMINAL, kind) for name, kind in KINDS.items()]


def compute_expected(function, values=NUMBERS):
    with np.errstate(all="ignore"):
        results = [
            None if value is None else function(np.float64(value) if values is NUMBERS else value) for value in values
        ]
    return [None if result is None or not math.isfinite(result) else float(result) for result in results]


def make_unary_case(function, expected, parameter=0.0):
    return ops.Unary("out", X, function, parameter), compute_expected(expected)


def make_date_part_case(name, expected):
    return ops.DatePart("out", DATE, name), compute_expected(expected, DATETIMES)


KNOTS = np.linspace(-3, 3, 400)
OP_CASES = {
    "fill number": (ops.Fill("out", X, 9.0), [*NUMBERS[:-1], 9]),
    "fill text": (ops.Fill("out", TEXT, "o'the≠r"), [*TEXTS[:-1], "o'the≠r"]),
    "flag missing": (ops.Flag("out", X), [0, 0, 0, 0, 0, 0, 0, 1]),
    "flag missing text": (ops.Flag("out", TEXT), [0, 0, 0, 0, 0, 0, 0, 1]),
    "flag number": (ops.Flag("out", X, 0.1 + 0.2), [0, 0, 0, 0, 0, 1, 0, 0]),
    "flag text": (ops.Flag("out", TEXT, "it's"), [1, 0, 0, 0, 0, 0, 0, 0]),
    "clip": (ops.Clip("out", X, -1.0, 1.0), compute_expected(lambda x: np.clip(x, -1, 1))),
    "clip above": (ops.Clip("out", X, None, 0.0), compute_expected(lambda x: min(x, 0))),
    "affine": (ops.Affine("out", X, -1.0, -2.0, 3.0), compute_expected(lambda x: (x + 1) * -2 + 3)),
    "abs": make_unary_case("abs", abs),
    "boxcox": make_unary_case("boxcox", lambda x: special.boxcox(x, 0.3), 0.3),
    "boxcox negative": make_unary_case("boxcox", lambda x: special.boxcox(x, -2), -2.0),
    "boxcox approximate_values log": make_unary_case("boxcox", lambda x: special.boxcox(x, 1e-12), 1e-12),
    "boxcox log": make_unary_case("boxcox", np.log),
    "ceil": make_unary_case("ceil", np.ceil),
    "floor": make_unary_case("floor", np.floor),
    "fraction": make_unary_case("fraction", lambda x: math.modf(x)[0]),
    "glog": make_unary_case("glog", lambda x: np.log(x + np.sqrt(x * x + 2)), 2.0),
    "log": make_unary_case("log", np.log),
    "log1p": make_unary_case("log1p", np.log1p),
    "cube": make_unary_case("power", lambda x: x**3, 3.0),
    "root": make_unary_case("power", np.sqrt, 0.5),
    "inverse": make_unary_case("power", lambda x: 1 / x, -1.0),
    "power 0": make_unary_case("power", lambda x: 1),
    "round": make_unary_case("round", round),
    "round decimals": make_unary_case("round", lambda x: round(x, 1), 1.0),
    "round tens": make_unary_case("round", lambda x: round(x, -1), -1.0),
    "sign": make_unary_case("sign", np.sign),
    "sqrt": make_unary_case("sqrt", np.sqrt),
    "trunc": make_unary_case("trunc", math.trunc),
    "yeojohnson": make_unary_case("yeojohnson", lambda x: stats.yeojohnson([x], 0.7)[0], 0.7),
    "yeojohnson 2": make_unary_case("yeojohnson", lambda x: stats.yeojohnson([x], 2)[0], 2.0),
    "add": (ops.Combine("out", X, "add", (Y, Y)), [1.5, -1, None, 8.5, -0.5, 2.3, 1e13 + 5, None]),
    "subtract": (ops.Combine("out", X, "subtract", (Y,)), [-4.5, -1, None, -3.5, 2.5, -0.7, 1e13 - 1, None]),
    "multiply": (ops.Combine("out", X, "multiply", (Y,)), [-5, 0, None, 2, -1.5, 0.3, 2e13 + 2, None]),
    "divide": (ops.Combine("out", X, "divide", (Y,)), [-1.25, None, None, 0.125, -1.5, 0.3, 5e12 + 0.5, None]),
    "coalesce": (ops.Combine("out", X, "coalesce", (Y,)), [*NUMBERS[:-1], 7]),
    "bucket": (ops.Bucket("out", X, [-1, 0.5, 1]), [0, 1, 1, 2, 3, 1, 3, None]),
    "bucket without edges": (ops.Bucket("out", X, []), compute_expected(lambda x: 0)),
    "interpolate": (ops.Interpolate("out", X, [-1, 0, 1], [4, 0, 10], 5.0), [4, 4, 0, 5, 10, 3, 10, 5]),
    "interpolate one point": (ops.Interpolate("out", X, [0], [2]), compute_expected(lambda x: 2)),
    "interpolate many": (
        ops.Interpolate("out", X, KNOTS, KNOTS**3),
        compute_expected(lambda x: np.interp(x, KNOTS, KNOTS**3)),
    ),
    "lookup text": (ops.Lookup("out", TEXT, TEXTS[:5], [1, 2, 3, 4, np.nan], 8.0, 9.0), [1, 2, 3, 4, None, 8, 8, 9]),
    "lookup to text": (ops.Lookup("out", TEXT, ["it's", "\0"], ["д'а", "b"], "new"), ["д'а", *["new"] * 6, None]),
    "lookup numbers": (
        ops.Lookup("out", X, [-0.0, 0.3, 0.1 + 0.2, 1e13, 1e13 + 1], [1, 2, 3, 4, 5], missing=6.0),
        [None, None, 1, None, None, 3, 5, 6],
    ),
    "lookup number to text": (ops.Lookup("out", X, [-1], ["a"], None, "null"), [None, "a", *[None] * 5, "null"]),
    "lookup without keys": (ops.Lookup("out", TEXT, [], [], 1.0, 1.0), [1] * 8),
    "lookup strict": (ops.Lookup("out", TEXT, TEXTS[:-1], range(7), strict=True), [*range(7), None]),
    "year": make_date_part_case("year", lambda day: day.year),
    "quarter": make_date_part_case("quarter", lambda day: (day.month + 2) // 3),
    "month": make_date_part_case("month", lambda day: day.month),
    "day": make_date_part_case("day", lambda day: day.day),
    "weekday": make_date_part_case("weekday", datetime.weekday),
    "day of year": make_date_part_case("day_of_year", lambda day: day.timetuple().tm_yday),
    "hour": make_date_part_case("hour", lambda day: day.hour),
    "minute": make_date_part_case("minute", lambda day: day.minute),
    "length": (ops.TextStat("out", TEXT, "length"), [4, 8, 7, 5, 24, 6, 4, None]),
    "words": (ops.TextStat("out", TEXT, "words"), [1, 2, 2, 1, 5, 2, 2, None]),
    "digits": (ops.TextStat("out", TEXT, "digits"), [0, 0, 0, 0, 0, 2, 1, None]),
    "capitals": (ops.TextStat("out", TEXT, "capitals"), [0, 0, 1, 0, 9, 1, 2, None]),
    "contains quote": (ops.Contains("out", TEXT, "'"), [1, 0, 0, 0, 1, 0, 0, 0]),
    "contains pattern": (ops.Contains("out", TEXT, "\\b%"), [0, 0, 0, 1, 0, 0, 0, 0]),
    "contains script": (ops.Contains("out", TEXT, "n 서"), [0, 0, 1, 0, 0, 0, 0, 0]),
    "contains case": (ops.Contains("out", TEXT, "new"), [0] * 8),
    "hash": (ops.Hash("out", TEXT, 4), [-1, -2, 4, 2, 4, -3, 2, None]),  # saved models depend on these values
}
UNSUPPORTED_BACKENDS = {
    "hash": EXPORT_BACKENDS,
    "lookup strict": EXPORT_BACKENDS,
    "length": ["onnx"],
    **{name: ["sqlite", "onnx"] for name in ("words", "digits", "capitals")},
}


def run_plan(backend, get_engine, plan, columns=COLUMNS, frame=FRAME):
    """Return the single output of `plan` in `backend`, with None for a missing value."""
    table = coerce_table(read_table(frame), columns)[0]
    if backend == "batch":
        values = to_list(apply_plan(plan, table)[plan.outputs[0]])
    elif backend == "row":
        values = [RowPlan(plan)(row)[0] for row in zip(*(to_list(table[name]) for name in plan.inputs), strict=True)]
    else:
        run_export = get_engine(backend)
        outputs = {"out": plan.run(lower_inputs(columns, plan), lower_op)[plan.outputs[0]]}
        if backend == "onnx":
            from outfold.converters.onnx_graph import build_onnx_model

            export = build_onnx_model(columns, outputs)
        else:
            export = build_sql_query(outputs, InputTable(frame.columns, DIALECTS[backend]))
        values = run_export(export, frame)["out"]
    return [None if value != value or value == "" else value for value in values]


def to_list(values):
    return values.to_list() if isinstance(values, CategoricalArray) else values.astype(float).tolist()


@pytest.mark.parametrize("backend", ["batch", "row", *EXPORT_BACKENDS])
@pytest.mark.parametrize("name", OP_CASES)
def test_op_returns_expected_values_or_raises_unsupported_error(name, backend, get_engine):
    op, expected = OP_CASES[name]
    plan = Plan.from_json(Plan((op,), ("out",)).to_json())
    if backend in UNSUPPORTED_BACKENDS.get(name, ()):
        with pytest.raises(InputError, match=f"cannot express .*{ops.OP_NAMES[type(op)]} op on '나이"):
            run_plan(backend, get_engine, plan)
    else:
        approximate_values = [
            pytest.approx(value, rel=1e-9) if isinstance(value, int | float) else value for value in expected
        ]
        assert run_plan(backend, get_engine, plan) == approximate_values


@pytest.mark.parametrize("backend", ["duckdb", "sqlite", "postgres"])
@pytest.mark.parametrize("name", ["lookup text", "lookup to text", "lookup numbers", "lookup number to text"])
def test_lookup_join_returns_expected_values(name, backend, get_engine, monkeypatch):
    monkeypatch.setattr("outfold.converters.sql_builder._MAX_CASE_KEYS", 0)
    op, expected = OP_CASES[name]
    assert run_plan(backend, get_engine, Plan((op,), ("out",))) == expected


def test_op_cases_cover_every_op_and_variant():
    tested_ops = [op for op, _ in OP_CASES.values()]
    assert set(map(type, tested_ops)) == set(ops.OP_CLASSES.values()) - {ops.MissingCode}  # see test_special_codes.py
    for field, choices in {
        "function": ops.UnaryFunctionName,
        "operator": ops.OperatorName,
        "part": ops.CalendarPartName,
    }.items():
        assert {getattr(op, field, None) for op in tested_ops} >= set(getattr(choices, "__value__", choices).__args__)


@pytest.mark.parametrize("name", OP_CASES)
def test_row_plan_is_bit_identical_to_batch(name):
    plan = Plan((OP_CASES[name][0],), ("out",))
    assert run_plan("row", None, plan) == run_plan("batch", None, plan)


@pytest.mark.parametrize("backend", ["batch", "row"])
def test_strict_lookup_error_names_unseen_value(backend):
    with pytest.raises(InputError, match="it's"):
        run_plan(backend, None, Plan((ops.Lookup("out", TEXT, ["a"], [1], strict=True),), ("out",)))


def make_column(kind, **fields):
    return Column("c", Role.INPUT, fields.pop("level", MeasurementLevel.NOMINAL), kind, **fields)


def to_seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


CODE_COLUMN = make_column(Kind.CATEGORY, categories=("1", "20"), missing_tokens=("-1",))
COERCION_CASES = {
    "missing codes": (make_column(Kind.NUMBER, missing_codes=(-1.0, 999.0)), [1, -1, 999, None], [1, None, None, None]),
    "widened missing code": (
        make_column(Kind.NUMBER, missing_codes=(-99.9,)),
        [float(np.float32(-99.9)), 1.0],
        [None, 1],
    ),
    "not finite": (make_column(Kind.NUMBER), [math.nan, math.inf, -math.inf, 1e300], [None, None, None, 1e300]),
    "booleans as numbers": (make_column(Kind.NUMBER, level=MeasurementLevel.BINARY), [True, False, None], [1, 0, None]),
    "numbers as text": (make_column(Kind.NUMBER), ["1.5", " ", "?", "-2e3"], [1.5, None, None, -2000]),
    "aliases": (
        make_column(Kind.CATEGORY, categories=("Male", "NA"), aliases={"male.": "Male"}, missing_tokens=("unknown",)),
        [" Male ", "MALE", "male.", "NA", "unknown", " ?", "", "Other one"],
        ["Male", "Male", "Male", "NA", None, None, None, "Other one"],
    ),
    "codes as integers": (CODE_COLUMN, [1, 20, -1, 3, None], ["1", "20", None, "3", None]),
    "codes as floats": (CODE_COLUMN, [1.0, 20.0, -1.0, None], ["1", "20", None, None]),
    "padded codes": (make_column(Kind.CATEGORY, categories=("007", "120")), [7, 120], ["007", "120"]),
    "booleans as categories": (make_column(Kind.CATEGORY, categories=("No", "Yes")), [True, False], ["Yes", "No"]),
    "dates": (make_column(Kind.DATE), [date(2024, 5, 4), None], [to_seconds(2024, 5, 4), None]),
    "zones": (
        make_column(Kind.DATE),
        [datetime(2024, 5, 4, 9, tzinfo=timezone(timedelta(hours=2)))],
        [to_seconds(2024, 5, 4, 7)],
    ),
    "dates as text": (
        make_column(Kind.DATE, day_first=True),
        ["04/05/2024", "4.5.2024 10:30:00", "2024-05-04", ""],
        [to_seconds(2024, 5, 4), to_seconds(2024, 5, 4, 10, 30), to_seconds(2024, 5, 4), None],
    ),
}


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (name, backend)
        for name in COERCION_CASES
        for backend in ["batch", *EXPORT_BACKENDS]
        if (name, backend) != ("dates as text", "onnx")
    ],
)
def test_lower_inputs_matches_schema_coercion(name, backend, get_engine):
    column, values, expected = COERCION_CASES[name]
    assert run_plan(backend, get_engine, Plan((), ("c",)), [column], pl.DataFrame({"c": values})) == expected
