"""The ASGI application, called without a socket."""

import gc
import json
import threading
from dataclasses import replace

import polars as pl
import pytest
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

import outfold
from outfold.exceptions import OptionError
from outfold.serving.protocol import DIGEST_HEADER, MAX_BODY_BYTES, MAX_ROWS
from outfold.serving.scoring import ServedModel


@pytest.fixture(autouse=True)
def clear_api_key(monkeypatch):
    monkeypatch.delenv("OUTFOLD_API_KEY", raising=False)


@pytest.fixture
def client(regressor):
    with TestClient(outfold.create_app(regressor)) as client:
        yield client


@pytest.fixture(scope="module")
def multiclass_model(fit_model):
    return fit_model("body")


def read_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


@pytest.mark.parametrize(
    ("model_name", "options"),
    [
        ("classifier", {}),
        ("classifier", {"adverse": 4}),
        ("multiclass_model", {"explain": 2}),
        ("regressor", {"explain": 3, "interval": 0.8}),
    ],
)
def test_predict_equals_batch_prediction(model_name, options, rows, request):
    model = request.getfixturevalue(model_name)
    client, expected = TestClient(outfold.create_app(model)), model.predict(pl.DataFrame(rows[:40]), **options)
    for row_count in (0, 1, 3, 40):  # the single-row backend, and then the batch backend
        response = client.post("/predict", params=options, json=rows[:row_count])
        assert response.json() == expected.head(row_count).to_dicts()
    record = client.post("/predict", params=options, json=rows[0]).json()
    assert list(record.items()) == list(model.predict_one(rows[0], **options).items())


def test_predict_applies_reason_codes(classifier, rows):
    names = classifier.schema.input_names
    codes = pl.DataFrame({"column": names, "code": [name.upper() for name in names]})
    codes = codes.with_columns(barred=pl.col("column") == "driver_age")
    client = TestClient(outfold.create_app(classifier, reason_codes=codes, adverse_outcome=0))
    expected = classifier.predict(pl.DataFrame(rows[:20]), adverse=2, reason_codes=codes, adverse_outcome=0)
    assert client.post("/predict?adverse=2", json=rows[:20]).json() == expected.to_dicts()
    assert client.post("/predict", json=rows[0]).json() == classifier.predict_one(rows[0])
    with pytest.raises(OptionError, match="adverse_outcome"):
        outfold.create_app(classifier, adverse_outcome="absent")


@pytest.mark.filterwarnings("error::outfold.DataWarning")
def test_new_values_are_reported_and_counted(client, rows):
    new_row = rows[1] | {"body": "tractor", "driver_age": None}
    records = client.post("/predict", json=[rows[0], new_row, new_row]).json()
    assert "warnings" not in records[0]
    assert records[1]["warnings"] == [
        {"kind": "new_missing_value", "column": "driver_age"},
        {"kind": "unseen_category", "column": "body"},
    ]
    assert client.post("/predict", json={}).status_code == 422
    metrics = read_metrics(client)
    assert metrics["outfold_unseen_categories_total", "body"] == 2
    assert metrics["outfold_new_missing_values_total", "driver_age"] == 2
    assert metrics["outfold_requests_total", "200"] == metrics["outfold_requests_total", "422"] == 1
    assert metrics["outfold_request_duration_seconds_count",] == 2
    assert metrics["outfold_score_sum",] == pytest.approx(sum(record["rate"] for record in records))
    assert metrics["outfold_score_bucket", "0.32"] == sum(record["rate"] <= 0.32 for record in records)
    assert metrics["outfold_model_info", client.get("/health").json()["digest"]] == 1


@pytest.mark.parametrize("row_count", [3, 30])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("driver_age", '"body"'),
        ("driver_age", "1e999"),
        ("start_date", '"soon"'),
        ("body", '["van"]'),
        ("policy_id", "{}"),
        ("years", "-1"),
        ("years", "null"),
        ("garage", None),
    ],
)
def test_invalid_value_names_row_and_column(column, value, row_count, client, rows):
    invalid_row = {name: item for name, item in rows[2].items() if name != column} | ({column: "?"} if value else {})
    body = json.dumps([*rows[:2], invalid_row, *rows[3:row_count]]).replace('"?"', value or "")
    response = client.post("/predict", content=body)
    error = response.json()
    assert (response.status_code, error["row"], error["column"]) == (422, 2, column)
    assert error["detail"].startswith("Row 2: ")
    assert repr(column) in error["detail"]


@pytest.mark.parametrize(
    ("query", "body", "status", "message"),
    [
        ("", b"", 422, "must be a JSON object"),
        ("", b'{"a": NaN}', 422, "malformed"),
        ("", b'{"a": "\xff"}', 422, "must be a JSON object"),
        ("", b"[[]]", 422, "Row 0"),
        ("", b"[" * 1_000_000, 422, "nested too deeply"),
        ("", json.dumps([{}] * (MAX_ROWS + 1)), 413, "10,000"),
        ("", json.dumps(dict.fromkeys(range(20_001))), 413, "20,000"),
        ("", iter([b" " * MAX_BODY_BYTES, b"{}"]), 413, "8 MiB"),
        ("explain=x", b"[]", 422, "`explain=`"),
        ("explain=-1", b"[]", 422, "`explain=`"),
        ("interval=nan", b"[]", 422, "`interval=`"),
        ("explian=1", b"[]", 422, "Did you mean 'explain'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str | bytes) else "",
)
def test_invalid_request_is_refused(query, body, status, message, client):
    response = client.post(f"/predict?{query}", content=body)
    assert response.status_code == status
    assert message in response.json()["detail"]
    assert DIGEST_HEADER in response.headers


@pytest.mark.filterwarnings("ignore:overflow")
def test_overflowing_prediction_is_refused(regressor, rows):
    model = replace(regressor, additive_model=regressor.additive_model.shift_bias(50.0))
    response = TestClient(outfold.create_app(model)).post("/predict", json=[rows[0], rows[1] | {"years": 1e308}])
    assert (response.status_code, response.json()["row"]) == (422, 1)


def test_internal_error_is_logged_without_values(client, rows, monkeypatch):
    messages = []
    monkeypatch.setattr("outfold.serving.app._logger.error", lambda text, *values: messages.append(text % values))
    monkeypatch.setattr(ServedModel, "score_rows", lambda self, rows, options: {}[rows[0]["policy_id"]])
    assert client.post("/predict", json=rows[0]).status_code == 500
    assert "KeyError" in messages[0]
    assert rows[0]["policy_id"] not in messages[0]


def test_api_key_protects_all_but_health(regressor, rows, monkeypatch):
    monkeypatch.setenv("OUTFOLD_API_KEY", "secret")
    client = TestClient(outfold.create_app(regressor))
    for header, status in ((b"", 401), (b"Bearer secre", 401), (b"Bearer \xe9", 401), (b"Bearer secret", 200)):
        headers = {"authorization": header}
        assert client.post("/predict", json=rows[0], headers=headers).status_code == status
        assert {client.get(path, headers=headers).status_code for path in ("/metrics", "/openapi.json")} == {status}
    assert client.get("/health").status_code == 200
    with pytest.raises(OptionError, match="empty"):
        outfold.create_app(regressor, api_key="")


def test_openapi_document_describes_model(client, regressor):
    document = client.get("/openapi.json").json()
    row, prediction = (document["components"]["schemas"][name] for name in ("Row", "Prediction"))
    assert row["required"] == regressor.required_column_names
    assert row["properties"]["driver_age"]["type"] == ["number", "null"]
    assert row["properties"]["years"]["type"] == "number"
    assert set(row["properties"]["garage"]["examples"]) == {"yes", "no"}
    example = {name: row["properties"][name]["examples"][0] for name in row["required"]}
    assert list(client.post("/predict", json=example).json()) == prediction["required"] == ["prediction", "rate"]
    assert client.post("/predict?explain=3&interval=0.9", json=example).json().keys() <= prediction["properties"].keys()


def test_mounted_app_reloads_model_until_collected(regressor, rows, tmp_path, wait_until):
    regressor.save(path := tmp_path / "model.outfold")
    earlier_threads, service = set(threading.enumerate()), FastAPI()
    service.mount("/claims", outfold.create_app(path))
    (polling_thread,), client = set(threading.enumerate()) - earlier_threads, TestClient(service)
    assert client.get("/claims/openapi.json").json()["servers"] == [{"url": "/claims"}]
    variant = replace(regressor, additive_model=regressor.additive_model.shift_bias(1.0))
    path.unlink()
    wait_until(lambda: 'result="failed"' in client.get("/claims/metrics").text)
    assert client.post("/claims/predict", json=rows[0]).json() == regressor.predict_one(rows[0])
    variant.save(path)
    wait_until(lambda: client.post("/claims/predict", json=rows[0]).json() == variant.predict_one(rows[0]))
    client = service = None
    gc.collect()
    polling_thread.join(60)
    assert not polling_thread.is_alive()
