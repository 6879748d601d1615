"""Small models of a synthetic table, and a real server on loopback."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import polars as pl
import pytest

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance

TIMEOUT_SECONDS = 120


@dataclass
class RunningServer:
    process: subprocess.Popen
    client: httpx2.Client
    model_path: Path
    log_path: Path


def poll_until(get_result):
    """Return the first truthy result of `get_result`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx2.ConnectError):
            if result := get_result():
                return result
        time.sleep(0.02)
    raise TimeoutError(f"{get_result} gave no result in {TIMEOUT_SECONDS} seconds.")


@contextmanager
def run_server(model, directory, *flags):
    """Run `outfold serve` on a free port. Its log includes every import."""
    model_path, log_path = directory / "model.outfold", directory / "server.log"
    model.save(model_path)
    command = [sys.executable, "-X", "importtime", "-m", "outfold", "serve", directory, "--port", "0", *flags]
    with log_path.open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"OUTFOLD_API_KEY": ""})
    try:
        poll_until(lambda: "Serving model" in log_path.read_text() or process.poll() is not None)
        assert process.poll() is None, log_path.read_text()[-2000:]
        url = re.search(r"http://127\.0\.0\.1:\d+", log_path.read_text())[0]
        with httpx2.Client(base_url=url, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
            poll_until(lambda: client.get("/health").is_success)
            yield RunningServer(process, client, model_path, log_path)
    finally:
        process.terminate()
        process.wait(TIMEOUT_SECONDS)


@pytest.fixture(scope="session")
def wait_until():
    return poll_until


@pytest.fixture(scope="session")
def start_server():
    return run_server


@pytest.fixture(scope="session")
def policies():
    table = make_motor_insurance(600).drop("claim_amount", "district")
    return table.with_columns(pl.col("start_date").cast(pl.String), years=0.25 + pl.int_range(600) % 4 / 4)


@pytest.fixture(scope="session")
def rows(policies):
    return policies.head(60).to_dicts()


@pytest.fixture(scope="session")
def fit_model(policies):
    def fit(target, learner="linear", **options):
        options |= {"id": "policy_id", "effort": "fast", "folds": 2, "threads": 1}
        return outfold.fit(policies, target=target, learner=learner, **options).model

    return fit


@pytest.fixture(scope="session")
def classifier(fit_model):
    return fit_model("claim", "lightgbm")


@pytest.fixture(scope="session")
def regressor(fit_model):
    return fit_model("earlier_claims", exposure="years", task="regression")
