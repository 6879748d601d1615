"""The MLflow export, loaded and scored by the real MLflow client."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.exceptions import OptionError, OutputError

pytestmark = pytest.mark.filterwarnings("ignore::outfold.DataWarning")


@pytest.fixture(scope="module")
def policies():
    return make_motor_insurance(300).drop("claim_amount").with_columns(pl.col("start_date").cast(pl.String))


@pytest.fixture(scope="module")
def regressor(policies):
    options = {"id": "policy_id", "learner": "linear", "effort": "fast", "folds": 2, "threads": 1}
    return outfold.fit(policies, target="car_value", **options).model


def test_mlflow_loads_and_scores_export(regressor, policies, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")  # read when MLflow is imported
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "tracking").as_uri())
    import mlflow.pyfunc

    outfold.export(regressor, directory := tmp_path / "export", to="mlflow")
    loaded = mlflow.pyfunc.load_model(str(directory))
    frame = policies.head(20).drop("car_value").to_pandas().set_axis(range(100, 120))
    for params in ({}, {"explain": 2, "interval": 0.8}, {"adverse": 2}):
        pd.testing.assert_frame_equal(
            loaded.predict(frame, params), regressor.predict(frame, **params), check_exact=True
        )
    without_id = frame.drop(columns="policy_id").assign(body=float("nan"))
    pd.testing.assert_frame_equal(loaded.predict(without_id), regressor.predict(without_id), check_exact=True)

    signature = loaded.metadata.signature
    assert signature.inputs.required_input_names() == regressor.required_column_names
    assert signature.outputs.input_names() == ["policy_id", "prediction"]
    assert signature.outputs.input_types()[1].name == "double"
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        loaded.predict(frame.drop(columns=regressor.required_column_names[0]))
    requirements_path = Path(mlflow.pyfunc.get_model_dependencies(str(directory)))
    assert f"outfold=={outfold.__version__}" in requirements_path.read_text().split()
    expected_names = {"MLmodel", "conda.yaml", "model.outfold", "python_env.yaml", "requirements.txt"}
    assert {path.name for path in directory.iterdir()} == expected_names


def test_export_replaces_only_earlier_export(regressor, policies, tmp_path):
    for _ in range(2):
        result = outfold.export(regressor, tmp_path / "export", to="mlflow", check=policies)
    assert result.row_count == 200 + policies.height
    (requirements := tmp_path / "requirements.txt").write_text("numpy")
    for output in (tmp_path, requirements):
        with pytest.raises(OutputError, match="holds other data"):
            outfold.export(regressor, output, to="mlflow")
    assert requirements.read_text() == "numpy"
    with pytest.raises(OptionError, match="output="):
        outfold.export(regressor, to="mlflow")
