import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.feature_generation.encodings import FallbackImputer, build_encoding_steps
from outfold.preprocessing.pipeline import FittedPipeline, fit_steps

ROW_COUNT = 120_000


def build_dataset(values, kind):
    return Dataset(Table({"x": values}, {"x": kind}, ROW_COUNT))


def test_build_encoding_steps_detects_hours_in_periodic_rows():
    hourly_timestamps = 3600.0 * np.arange(ROW_COUNT)  # every 24th row is at midnight
    (step,) = build_encoding_steps(FittedPipeline.from_dataset(build_dataset(hourly_timestamps, Kind.DATE)), {})
    assert "hour" in step.parts


def test_fallback_imputer_finds_median_of_periodic_rows():
    (fill,) = fit_steps([FallbackImputer()], build_dataset(np.arange(ROW_COUNT) % 5.0, Kind.NUMBER)).plan.ops
    assert fill.value == 2
