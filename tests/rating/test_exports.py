import csv
import io
import math
from datetime import UTC, date, datetime

import openpyxl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import outfold

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")


def find_band(rows, value):
    """Return the one of a factor's `rows` that `value` selects, by the rules in the manual."""
    if value is None or str(value) in rows[-1].get("missing_values", "").split(" | "):
        return rows[-1]
    for row in rows:
        if row["type"] in ("category", "code") and row["band"].removeprefix("'") == str(value):
            return row
    if isinstance(value, str):
        return next(row for row in rows if row["type"] == "other")
    if isinstance(value, date):
        value = datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    return next(row for row in rows if float(row["from"] or "-inf") <= value < float(row["to"] or "inf"))


def select_rows(table, record):
    """Return the base, the band of each factor, and the cell of each interaction for `record`."""
    names = {row["factor"] for row in table if row["level"]}
    bands = {name: find_band([row for row in table if row["factor"] == name], record[name]) for name in names}
    cells = [
        row
        for row in table
        if row["type"] == "interaction"
        and all(bands[row[f"{n}_factor"]]["level"] in row[f"{n}_levels"].split(" | ") for n in ("first", "second"))
    ]
    return [table[0], *bands.values(), *cells]


def read_exported_table(run):
    return list(csv.DictReader(io.StringIO(outfold.export(run.model, to="table").text)))


def test_tariff_table_alone_reproduces_predictions(tariff_run, new_policies):
    table = read_exported_table(tariff_run)
    expected = [
        math.prod(float(row["relativity"]) for row in select_rows(table, record))
        * record["years"]
        * math.exp(record["tariff"])
        for record in new_policies.to_dicts()
    ]
    assert_allclose(tariff_run.model.predict(new_policies)["prediction"], expected, rtol=1e-12)


def test_scorecard_table_alone_reproduces_scores_and_probabilities(scorecard_run, new_policies):
    table, predictions = read_exported_table(scorecard_run), scorecard_run.model.predict(new_policies)
    selected = [select_rows(table, record) for record in new_policies.to_dicts()]
    assert predictions["score"].to_list() == [sum(int(row["points"]) for row in rows) for rows in selected]
    expected = [1 / (1 + math.exp(-sum(float(row["coefficient"]) for row in rows))) for rows in selected]
    assert_allclose(predictions["probability_1"], expected, rtol=1e-12)


@pytest.fixture(params=["glm", "scorecard"])
def model(request, tariff_run, scorecard_run):
    return (tariff_run if request.param == "glm" else scorecard_run).model


def test_saved_model_and_single_rows_match_batch(model, new_policies, tmp_path):
    model.save(tmp_path / "model.outfold")
    loaded, rows = outfold.load(tmp_path), new_policies.head(20)
    assert_frame_equal(loaded.rating_table, model.rating_table, check_exact=True)
    assert [loaded.predict_one(row) for row in rows.to_dicts()] == model.predict(rows).to_dicts()


@pytest.mark.parametrize("options", [{"to": "sql"}, {"to": "sql", "dialect": "sqlite"}, {"to": "onnx"}], ids=str)
def test_export_agrees_with_model(model, new_policies, options):
    result = outfold.export(model, check=new_policies, **options)
    assert result.max_relative_error < 1e-9
    if options["to"] == "sql":
        assert "WHEN value_age < 25" in result.text
        assert f"END AS {'points' if model.score_scale else 'coefficient'}_age" in result.text


def test_workbook_stores_categories_as_text(tariff_run, tmp_path):
    outfold.export(tariff_run.model, tmp_path / "tariff.xlsx")
    sheet, notes = openpyxl.load_workbook(tmp_path / "tariff.xlsx").worksheets
    assert [cell.value for cell in sheet["B"][1:]] == tariff_run.model.rating_table["band"].to_list()
    assert {cell.data_type for cell in sheet["B"]} == {"s"}
    assert "take the bands as given" in notes["A1"].value


def test_table_export_refuses_other_learners_and_suffixes(tariff_run, fit_policies, tmp_path):
    with pytest.raises(outfold.InputError, match=r"\.csv or \.xlsx"):
        outfold.export(tariff_run.model, tmp_path / "tariff.json", to="table")
    with pytest.raises(outfold.InputError, match="scorecard"):
        outfold.export(fit_policies("default", "linear", effort="fast").model, to="table")
