"""End-to-end tests of `profile`: with a test table, in batches, and from the command line."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.io import data_source
from outfold.profiling import streaming_counts, table_scan


def get_columns_by_kind(profile):
    return {finding.kind: finding.columns for finding in profile.findings}


def test_profile_finds_no_drift_in_a_random_split():
    table = make_motor_insurance(3000).drop("claim_amount")
    profile = outfold.profile(table.head(2000), target="claim", test=table.tail(1000).drop("claim"))
    assert not get_columns_by_kind(profile).keys() & {
        "leak",
        "drift",
        "fake_rows",
        "no_signal",
        "repeated_entity",
        "time_order",
    }
    assert profile.separability.auc.value == pytest.approx(0.5, abs=0.05)


def test_profile_reports_drift_and_unseen_categories():
    table = make_motor_insurance(3000)
    body = pl.when(pl.int_range(pl.len()) < 30).then(pl.lit("tractor")).otherwise("body").alias("body")
    test = table.tail(1000).drop("claim", "claim_amount").with_columns(pl.col("driver_age") + 15, body)
    profile = outfold.profile(table.head(2000), target="claim", test=test)
    assert [finding.columns for finding in profile.findings[:2]] == [("claim_amount",), ("driver_age",)]
    assert [finding.kind for finding in profile.findings[:2]] == ["leak", "drift"]
    assert "unseen_levels" in get_columns_by_kind(profile)
    assert {column.name: column.unseen_fraction for column in profile.columns}["body"] == 0.03
    assert profile.separability.columns[0] == "driver_age"


def test_profile_detects_multivariate_drift(rng):
    a, b = rng.normal(size=(2, 2000))
    profile = outfold.profile(pl.DataFrame({"a": a, "b": a + b / 5}), test=pl.DataFrame({"a": a, "b": b / 5 - a}))
    assert set(get_columns_by_kind(profile)["drift"]) == {"a", "b"}


def test_profile_flags_exactly_the_synthetic_test_rows(rng):
    train, real = rng.normal(size=(2, 600, 40)).round(4)
    synthetic = np.column_stack([rng.choice(values, 400) for values in real.T])
    assert outfold.profile(train, test=np.vstack([real, synthetic])).fake_rows == list(range(600, 1000))
    for real_only in (real, np.vstack([real, real[:100]])):
        assert "fake_rows" not in get_columns_by_kind(outfold.profile(train, test=real_only))
    assert not outfold.profile(train[:, :3], test=np.vstack([real, synthetic])[:, :3]).fake_rows


def test_profile_reports_no_signal_for_noise(rng):
    columns = {name: rng.normal(size=500).round(5) for name in "abc"}
    assert "no_signal" in get_columns_by_kind(
        outfold.profile(pl.DataFrame(columns | {"y": rng.integers(2, size=500)}), "y")
    )


def test_profile_counts_include_rows_with_a_missing_target():
    frame = pl.DataFrame({"x": [None, 1.5, 2.5, 3.5, 4.5, None], "y": [None, None, 0, 1, 0, 1]})
    profile = outfold.profile(frame, target="y")
    assert (profile.rows, profile.facts.sample_row_count) == (6, 4)
    assert [(column.missing, column.distinct) for column in profile.columns] == [(2, 4), (2, 2)]


@pytest.mark.parametrize("source_kind", ["csv", "directory", "lazy"])
def test_profile_of_a_large_table_has_exact_counts_and_sampled_statistics(source_kind, tmp_path, monkeypatch):
    table = make_motor_insurance(6000)
    exact_profile = outfold.profile(table, target="claim")
    monkeypatch.setattr(table_scan, "MAX_IN_MEMORY_VALUES", 36_000)
    monkeypatch.setattr(data_source, "MAX_BATCH_VALUES", 12_000)
    monkeypatch.setattr(streaming_counts, "_MAX_HASHES", 12_000)
    table.write_csv(tmp_path / "table.csv")
    for index, part in enumerate(table.iter_slices(2500)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    profile = outfold.profile(
        {"csv": tmp_path / "table.csv", "directory": tmp_path, "lazy": table.lazy()}[source_kind], "claim"
    )

    assert profile.rows == 6000
    assert profile.facts.sample_row_count == pytest.approx(1000, rel=0.1)
    for actual, expected in zip(profile.columns, exact_profile.columns, strict=True):
        assert (actual.missing, actual.is_distinct_estimated) == (expected.missing, expected.distinct >= 1000)
        assert actual.distinct == pytest.approx(expected.distinct, rel=0.1 * actual.is_distinct_estimated)
    assert profile.facts.preview_rows == exact_profile.facts.preview_rows
    assert profile.findings[0].kind == "leak"
    assert "sample" in profile.findings[0].message
    assert f"a sample of {profile.facts.sample_row_count:,} rows" in profile.to_html()


def test_profile_command_prints_json_without_importing_a_learner(tmp_path):
    make_motor_insurance(500).write_csv(tmp_path / "table.csv")
    arguments = [
        "-X",
        "importtime",
        "-m",
        "outfold",
        "profile",
        "table.csv",
        "--target",
        "claim",
        "--json",
        "-o",
        "r.html",
    ]
    process = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True)
    summary = json.loads(process.stdout)
    assert (summary["rows"], summary["findings"][0]["columns"]) == (500, ["claim_amount"])
    assert summary["columns"][0].items() >= {"name": "policy_id", "role": "id", "keep": False, "missing": 0}.items()
    assert {summary["correlations"][0][side] for side in "ab"} == {"power_kw", "car_value"}
    assert (tmp_path / "r.html").stat().st_size < 8e6
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert not imported & {"lightgbm", "sklearn", "scipy", "numba", "pandas", "bokeh"}


def test_profile_refuses_to_overwrite_its_input(tmp_path):
    make_motor_insurance(50).write_csv(tmp_path / "table.csv")
    with pytest.raises(outfold.InputError, match="it is an input"):
        outfold.profile(tmp_path / "table.csv", output=tmp_path / "table.csv")
