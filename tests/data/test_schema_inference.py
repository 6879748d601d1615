import numpy as np
import polars as pl
import pytest

from outfold.data.coercion import infer_and_coerce_table
from outfold.data.column_options import ColumnDeclaration, ColumnRoleOptions
from outfold.data.schema import MeasurementLevel, Role
from outfold.data.schema_inference import infer_schema
from outfold.data.table import Kind
from outfold.exceptions import DataError, OptionError
from outfold.io.readers import read_table

RNG = np.random.default_rng(0)


def infer_table(options=None, **columns):
    return infer_and_coerce_table(read_table(pl.DataFrame(columns)), options or ColumnRoleOptions())


def test_infer_schema_uses_all_rows(write_csv, to_lists):
    path = write_csv("n,late,whole\n" + "1,,7\n" * 4999 + "2,3.5,1.5\n")
    columns = to_lists(infer_and_coerce_table(read_table(path))[1])
    assert (columns["late"][-2:], columns["whole"][-2:]) == ([None, 3.5], [7, 1.5])


def test_infer_and_coerce_table_reports_unparsable_values(to_lists):
    _, table, report = infer_table(x=[" 4.5", "1,250", "$30", "12%", " ", "?", "#N/A", "oops", "inf"])
    assert to_lists(table)["x"] == [4.5, 1250, 30, 0.12, *[None] * 5]
    (finding,) = report.to_findings()
    assert (finding.kind, finding.columns) == ("unreadable", ("x",))
    assert "4 of 9" in finding.message


def test_infer_schema_keeps_na_only_among_text_categories(to_lists):
    table = infer_table(country=["US", "NA", None], n=["1", "NA", "3"], n_cat=["1", "NA", "3"])[1]
    assert to_lists(table) == {"country": ["US", "NA", None], "n": [1, None, 3], "n_cat": ["1", None, "3"]}


@pytest.mark.parametrize(
    "codes", [["0042", "042", "42"], [str(10**18), str(10**18 + 1)], ["a", "A", "b", "B"], ["1", "2", "3", "4+"] * 5]
)
def test_infer_schema_keeps_codes_distinct(codes, to_lists):
    assert to_lists(infer_table(code=codes)[1])["code"] == codes


def test_infer_schema_merges_category_aliases(to_lists):
    schema, table, _ = infer_table(sex=["Male", "MALE", " Male", "Female"], town=["Köln", "Ko\u0308ln", "Bonn", "Bonn"])
    assert to_lists(table) == {"sex": ["Male"] * 3 + ["Female"], "town": ["Köln", "Köln", "Bonn", "Bonn"]}
    assert schema["sex"].aliases == {"MALE": "Male", " Male": "Male"}


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 2)])
def test_infer_schema_accepts_numeric_dtypes(dtype):
    assert infer_table(x=pl.Series([0, 5, 9, 127]).cast(dtype))[1]["x"].tolist() == [0, 5, 9, 127]


def test_infer_schema_assigns_measurement_levels():
    steps = RNG.integers(0, 8, 200)
    schema = infer_table(
        a_bin=steps % 2,
        b_cat=steps % 2,
        steps=steps,
        amount=RNG.random(200),
        day=["2024-03-25", "2024-03-26"] * 100,
        note=[f"called about claim {index}" for index in range(200)],
        ticket=[f"T{index % 150}" for index in range(200)],
    )[0]
    assert [column.level for column in schema] == [
        "binary",
        "nominal",
        "ordinal",
        "interval",
        "datetime",
        "text",
        "nominal",
    ]
    assert len(schema.input_names) == 7
    assert schema["note"].categories == ()


def test_infer_schema_excludes_id_constant_and_empty_columns():
    row_indices = np.arange(100)
    schema = infer_table(
        customerID=row_indices * 977,
        code=[f"K-{index}" for index in row_indices],
        position=RNG.permutation(100),
        manager_id=row_indices % 9,
        paid=RNG.choice(10**6, 100, replace=False),
        year=row_indices + 1920,
        constant=[1] * 100,
        empty=[None] * 100,
        flagged=["yes", None] * 50,
    )[0]
    assert schema.get_names_by_role(Role.ID) == ["customerID", "code", "position"]
    assert schema.input_names == ["manager_id", "paid", "year", "flagged"]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([-1] * 9 + list(range(18, 80)), (-1,)),
        ([-1.0, -1.0, 0.2, 0.35, 0.7], (-1,)),
        ([-1] * 60 + [0, 1, 2, 3] * 200, (-1,)),
        ([-999, -12.5, -1, 0, 8, 21], (-999,)),
        ([999] * 9 + list(range(20)), (999,)),
        ([-3, -2, -1, -1, 0, 1, 2, 5], ()),
        ([-1, 0, 1] * 30, ()),
        ([-1, 1] * 30, ()),
        ([-1, 0, 1, 2, 3, 4] * 30, ()),
        ([-999, -950, -20, 300], ()),
        ([999] * 9 + [199, 499, 799], ()),
    ],
)
def test_infer_schema_detects_missing_codes(values, codes):
    schema, table, _ = infer_table(ColumnRoleOptions(target="y"), x=np.array(values), y=np.array(values))
    assert schema["x"].missing_codes == codes
    assert np.isnan(table["x"]).sum() == sum(value in codes for value in values)
    assert not np.isnan(table["y"]).any()


def test_infer_schema_confirms_missing_code_across_columns():
    rare = [-1, *[0, 1, 2, 3] * 5]
    assert infer_table(x=rare)[0]["x"].missing_codes == ()
    assert infer_table(x=rare, z_cat=rare)[0]["x"].missing_codes == (-1,)


def test_infer_schema_prefers_declared_missing_codes():
    options = ColumnRoleOptions(declarations=(ColumnDeclaration("x", missing_codes=()),))
    assert infer_table(options, x=[-1, -1, 20, 30, 40])[1]["x"].min() == -1


def test_infer_schema_applies_missing_tokens(to_lists):
    options = ColumnRoleOptions(missing=("unknown", "97", "refused", "9999-12-31"))
    _, table, report = infer_table(
        options, job=["unknown", "cook"], n=["97", "refused"], day=["9999-12-31", "1970-01-02"]
    )
    assert to_lists(table) == {"job": [None, "cook"], "n": [None, None], "day": [None, 86400]}
    assert report.to_findings() == []


def test_column_role_options_accept_names_and_patterns():
    columns = dict.fromkeys(["id", "calc_1", "calc_2", "x[0]", "x0", "zip", "w", "y"], (1, 2, 3))
    options = ColumnRoleOptions("Y", drop=("calc_*", "x[0]"), keep=("calc_2", "id"), categorical=("zip",), weight="w")
    schema = infer_table(options, **columns)[0]
    assert schema.input_names == ["id", "calc_2", "x0", "zip"]
    assert (schema["zip"].kind, schema.get_name_by_role(Role.WEIGHT), schema.get_name_by_role(Role.TARGET)) == (
        Kind.CATEGORY,
        "w",
        "y",
    )
    for invalid_options in (
        ColumnRoleOptions(drop=("none_*",)),
        ColumnRoleOptions(target="y", weight="y"),
        ColumnRoleOptions(drop=("w",), keep=("w",)),
    ):
        with pytest.raises(OptionError):
            infer_table(invalid_options, **columns)


def test_column_role_options_override_declarations():
    declared = (
        ColumnDeclaration("a", level=MeasurementLevel.NOMINAL),
        ColumnDeclaration("b", keep=False),
        ColumnDeclaration("c", Role.TARGET),
    )
    schema = infer_table(
        ColumnRoleOptions("d", keep=("b",), declarations=declared), **dict.fromkeys("abcd", (1, 2, 3))
    )[0]
    assert (schema["a"].kind, schema["b"].keep, schema.get_names_by_role(Role.TARGET)) == (Kind.CATEGORY, True, ["d"])


def test_infer_schema_requires_option_for_ambiguous_date_order():
    raw_table = read_table(pl.DataFrame({"day": ["04/05/2024", "06/07/2024"]}))
    with pytest.raises(DataError, match=r"'day'.*`date_order="):
        infer_schema(raw_table)
    assert infer_schema(raw_table, ColumnRoleOptions(date_order="mdy"))["day"].day_first is False
    assert infer_schema(raw_table, ColumnRoleOptions(drop=("day",))).input_names == []
    assert infer_schema(raw_table, ColumnRoleOptions(date_order="dmy", order_by="day")).input_names == ["day"]
