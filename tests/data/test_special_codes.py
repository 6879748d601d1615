"""Detection of special codes in synthetic columns, and their own effects in every way of scoring."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.data.coercion import infer_and_coerce_table
from outfold.data.raw_table import RawTable
from outfold.data.special_codes import LETTER_CODES, extract_codes, find_codes, format_code, tag_codes

RNG = np.random.default_rng(0)
COUNTS, AMOUNTS = RNG.poisson(2, 300).tolist(), RNG.integers(0, 5000, 300).tolist()
DAYS = [date(2015, 1, 1) + timedelta(days) for days in AMOUNTS]


def test_extract_codes_inverts_tag_codes():
    codes = [-9999, -999.9, 96, 253_402_214_400, -62_135_596_800, *LETTER_CODES.values()]
    tagged = tag_codes(np.array(codes))
    assert np.isnan(tagged).all()
    np.testing.assert_array_equal(extract_codes(np.append(tagged, [1.5, np.nan, -np.nan])), [*codes, *[np.nan] * 3])


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (AMOUNTS + [-9999, -9998] * 5, ["-9999", "-9998"]),
        (AMOUNTS + [-9999, None] * 5, ["-9999"]),
        (COUNTS + [96, 98] * 5, ["96", "98"]),
        (COUNTS + [777, 888, 999] * 5, ["777", "888", "999"]),
        (AMOUNTS + [9999998, 9999999] * 5, ["9999998", "9999999"]),
        (AMOUNTS + [-9, -8, -7] * 5, ["-9", "-8", "-7"]),
        (AMOUNTS + [-3, -2, -1] * 15, ["-3", "-2", "-1"]),
        ([*map(str, AMOUNTS), ".a", ".D"], [".d", ".a"]),
        (DAYS + [date(9999, 12, 31), date(1900, 1, 1)] * 2, ["1900-01-01", "9999-12-31"]),
        ([*map(str, DAYS), "9999-12-31 23:59:59.999999", "0001-01-01"], ["0001-01-01", "9999-12-31"]),
        (list(range(-9, 100)) * 5, []),
        ([date(year, 1, 1) for year in range(1960, 2000)] * 9, []),
        ([date(1970, 1, 1) + timedelta(days) for days in range(300)] * 2, []),
    ],
)
def test_infer_schema_detects_special_codes(values, labels):
    schema, table, _ = infer_and_coerce_table(RawTable({"x": pl.Series(values)}))
    column = schema["x"]
    assert [format_code(code, column.kind) for code in find_codes(table.get_array("x"))] == labels
    assert column.special_codes == tuple(sorted(column.missing_codes))


def test_profile_accepts_timestamp_past_year_9999():
    milliseconds = pl.Series([*(day * 86_400_000 for day in AMOUNTS), *[4 * 10**14] * 5])
    frame = pl.DataFrame({"end": milliseconds.cast(pl.Datetime("ms"))})
    assert any("9999-12-31" in finding.message for finding in outfold.profile(frame).findings)


EFFECTS = {
    "balance": {"-9999": 8, "-9998": -8, ".a": 4, None: -4},
    "closed": {"9999-12-31": 6, "1900-01-01": -6},
}


@pytest.fixture(scope="module")
def coded_run(tmp_path_factory):
    rng, columns, y = np.random.default_rng(1), {}, np.zeros(600)
    for (name, effects), values in zip(EFFECTS.items(), (AMOUNTS, DAYS), strict=True):
        choices = [*effects, *[""] * len(effects)]
        draws = [choices[index] for index in rng.integers(len(choices), size=600)]
        columns[name] = [str(value) if draw == "" else draw for draw, value in zip(draws, values * 2, strict=True)]
        y += [effects.get(draw, 0) for draw in draws]
    path = tmp_path_factory.mktemp("codes") / "train.csv"
    pl.DataFrame(columns | {"y": y + rng.normal(0, 0.1, 600)}).write_csv(path)
    return path, outfold.fit(path, "y", effort="fast", folds=2, learner="linear", threads=1, output=path.parent / "run")


def test_fit_gives_each_special_code_its_own_effect(coded_run):
    path, run = coded_run
    model, base_row = outfold.load(path.parent / "run" / "model.outfold"), {"balance": "2500", "closed": "2020-01-01"}
    for name, effects in EFFECTS.items():
        rows = [base_row | {name: code} for code in effects]
        predictions = [model.predict_one(row)["prediction"] for row in rows]
        assert predictions == pytest.approx(list(effects.values()), abs=0.5)
        assert outfold.predict(model, pl.DataFrame(rows)).frame["prediction"].to_list() == pytest.approx(predictions)
    reported = " ".join(finding.message for finding in run.findings if finding.kind == "missing_code")
    assert all(code in reported for effects in EFFECTS.values() for code in effects if code)


@pytest.mark.parametrize("options", [{"to": "sql"}, {"to": "sql", "dialect": "sqlite"}, {"to": "onnx"}])
def test_export_matches_model_on_special_codes(coded_run, options, tmp_path):
    path, run = coded_run
    outfold.export(run.model, output=tmp_path / "model", check=path, **options)  # raises on any mismatch
    assert (tmp_path / "model").stat().st_size


def test_fit_reuses_recipe_with_special_codes(coded_run):
    path, run = coded_run
    reused = outfold.fit(path, "y", recipe=path.parent / "run" / "recipe.toml", folds=2, threads=1)
    assert reused.recipe.count("SpecialCodes") == run.recipe.count("SpecialCodes") == 1
