"""The usual hand-written service: FastAPI around a scikit-learn pipeline that ends in LightGBM."""

import os

import joblib
import pandas as pd
from fastapi import FastAPI
from lightgbm import LGBMClassifier
from pydantic import Field, create_model
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder


def fit_pipeline(inputs, target, tree_count, path):
    """Fit a pipeline with `tree_count` trees, and save it to `path` with the type of each input."""
    numeric = list(inputs.select_dtypes("number"))
    categorical = [name for name in inputs if name not in numeric]
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    transformer = make_column_transformer((SimpleImputer(), numeric), (encoder, categorical))
    pipeline = make_pipeline(transformer, LGBMClassifier(n_estimators=tree_count, n_jobs=1, verbose=-1))
    joblib.dump((pipeline.fit(inputs, target), {name: float if name in numeric else str for name in inputs}), path)


def create_app():
    """Return the service for the pipeline at the path in the environment variable PIPELINE_PATH."""
    pipeline, types = joblib.load(os.environ["PIPELINE_PATH"])
    fields = {f"field_{index}": (kind | None, Field(alias=name)) for index, (name, kind) in enumerate(types.items())}
    row_type, app = create_model("Row", **fields), FastAPI()

    @app.get("/health")
    async def get_health():
        return {"status": "ok"}

    @app.post("/predict")
    async def predict(row: row_type):  # `async` is the faster form here, since it avoids the thread pool
        probabilities = pipeline.predict_proba(pd.DataFrame([row.model_dump(by_alias=True)]))[0]
        return {"prediction": str(pipeline.classes_[probabilities.argmax()]), "probability": float(probabilities[1])}

    return app
