"""`outfold serve` as a real process on loopback."""

import hashlib
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import checks

import outfold
from outfold.exceptions import MissingDependencyError, ModelFileError, OptionError
from outfold.serving.protocol import DIGEST_HEADER, MAX_BODY_BYTES


def compute_digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def send_request_head(server, content_length):
    """Return a connection on which a request's headers have been sent."""
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60)
    headers = f"Host: localhost\r\nContent-Length: {content_length}\r\nExpect: 100-continue\r\n"
    connection.sendall(f"POST /predict HTTP/1.1\r\n{headers}\r\n".encode())
    return connection


def test_server_lifecycle(start_server, classifier, rows, tmp_path, wait_until, subtests):
    """One process serves all of these checks, because a start costs more than they do. The last one stops it."""
    with start_server(classifier, tmp_path) as server:
        with subtests.test("predictions"):
            check_predictions(server, classifier, rows)
        with subtests.test("declared body size"), send_request_head(server, MAX_BODY_BYTES + 1) as connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 413")
        with subtests.test("schema"):
            check_generated_requests(server)
        with subtests.test("damaged file"):
            check_damaged_file(server, classifier, rows[0], wait_until)
        with subtests.test("model swaps"):
            check_model_swaps(server, classifier, rows[0], wait_until)
        with subtests.test("SIGTERM"):
            check_graceful_shutdown(server, rows[0], wait_until)
    log = server.log_path.read_text()
    imported_packages = set(re.findall(r"^import time:.*\| +(\w+)", log, re.MULTILINE))
    assert "starlette" in imported_packages
    assert not imported_packages & {"lightgbm", "sklearn", "xgboost", "catboost", "pandas"}
    assert "private-value" not in log
    assert "Traceback" not in log


def check_predictions(server, model, rows):
    response = server.client.post("/predict?explain=2", json=rows)
    assert response.json() == [model.predict_one(row, explain=2) for row in rows]
    assert response.headers[DIGEST_HEADER] == compute_digest(server.model_path)
    assert server.client.post("/predict", json=rows[0]).json() == model.predict_one(rows[0])
    for name, expected_status in (("body", 200), ("driver_age", 422)):
        assert server.client.post("/predict", json=rows[0] | {name: "private-value"}).status_code == expected_status
    assert server.client.get("/private-value?body=private-value").status_code == 404


def check_generated_requests(server):
    schema = schemathesis.openapi.from_dict(server.client.get("/openapi.json").json())
    strategies = [schema["/predict"]["POST"].as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
    response_checks = [checks.not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]

    @settings(max_examples=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of(strategies))
    def check_case(case):
        case.validate_response(case.call(base_url=str(server.client.base_url)), checks=response_checks)

    check_case()


def check_damaged_file(server, model, row, wait_until):
    digest = compute_digest(server.model_path)
    server.model_path.write_bytes(server.model_path.read_bytes()[:-100])
    wait_until(lambda: 'outfold_model_reloads_total{result="failed"}' in server.client.get("/metrics").text)
    response = server.client.post("/predict", json=row)
    assert (response.json(), response.headers[DIGEST_HEADER]) == (model.predict_one(row), digest)
    assert f"Still serving model {digest}" in server.log_path.read_text()


def check_model_swaps(server, model, row, wait_until):
    expected_by_digest = {server.client.get("/health").json()["digest"]: model.predict_one(row)}
    is_finished, responses = threading.Event(), []

    def send_requests():
        while not is_finished.wait(0.01):
            responses.append(server.client.post("/predict", json=row))

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send_requests)
        try:
            for shift in (1.0, 2.0):
                variant = replace(model, additive_model=model.additive_model.shift_bias(shift))
                variant.save(server.model_path)
                expected_by_digest[digest := compute_digest(server.model_path)] = variant.predict_one(row)
                wait_until(lambda digest=digest: responses and responses[-1].headers[DIGEST_HEADER] == digest)
        finally:
            is_finished.set()
        sender.result()
    assert all(response.json() == expected_by_digest[response.headers[DIGEST_HEADER]] for response in responses)


def check_graceful_shutdown(server, row, wait_until):
    body = json.dumps(row).encode()
    with send_request_head(server, len(body)) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")  # the request is in flight
        server.process.terminate()
        wait_until(lambda: "Waiting for connections to close" in server.log_path.read_text())
        connection.sendall(body)
        response = connection.makefile("rb").read()
    assert response.startswith(b"HTTP/1.1 200")
    assert json.loads(response.partition(b"\r\n\r\n")[2])["policy_id"] == row["policy_id"]
    assert server.process.wait(60) == 0


def test_workers_share_metrics(start_server, regressor, rows, tmp_path):
    with start_server(regressor, tmp_path, "--workers", "2") as server:
        for row in rows[:20]:  # each new connection can reach either worker
            assert server.client.post("/predict", json=row, headers={"connection": "close"}).is_success
        assert "outfold_score_count 20.0" in server.client.get("/metrics").text
    assert server.process.returncode == 0


@pytest.fixture
def server_calls(monkeypatch):
    """The arguments with which `serve` would have started a server. Nothing listens."""
    calls = []
    monkeypatch.setattr("outfold.serving.server.run_server", lambda *arguments: calls.append(arguments))
    return calls


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_serve_requires_api_key_beyond_loopback(host, server_calls, monkeypatch):
    monkeypatch.setenv("OUTFOLD_API_KEY", " ")
    with pytest.raises(OptionError, match="OUTFOLD_API_KEY"):
        outfold.serve("run", host=host)
    assert not server_calls
    monkeypatch.setenv("OUTFOLD_API_KEY", "secret\n")
    outfold.serve("run", host=host)
    assert server_calls[0][1:5] == (host, 8000, 1, "secret")


@pytest.mark.parametrize("options", [{"port": 70_000}, {"port": "80"}, {"workers": 0}])
def test_serve_rejects_invalid_options(options, server_calls):
    with pytest.raises(OptionError, match=f"`{next(iter(options))}=` must be"):
        outfold.serve("run", **options)


def test_serve_reports_missing_extra(monkeypatch):
    monkeypatch.setattr("outfold.workflow.serve.find_spec", lambda name: None)
    with pytest.raises(MissingDependencyError, match=r"outfold\[serve\]"):
        outfold.serve("run")


def test_serve_reports_occupied_port_and_absent_model(regressor, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(OptionError, match="Cannot listen"):
        outfold.serve(regressor, port=listener.getsockname()[1])
    with pytest.raises(ModelFileError, match="no model"):
        outfold.serve(tmp_path, port=0)
