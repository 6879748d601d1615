import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import outfold
from outfold.exceptions import InputError, ModelFileError
from outfold.model.archive import read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")

FORMAT_2_DIRECTORY = Path(__file__).parent / "format_2"


@pytest.fixture(scope="module")
def entries(model_directory):
    return {
        name: text
        for name, text in read_archive(model_directory / "regression.outfold").items()
        if name != "SHA256SUMS"
    }


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.outfold"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["binary", "multiclass", "regression"])
def test_load_reproduces_stored_predictions(rows, name, version):
    directory = Path(__file__).parent / f"format_{version}"
    assert json.loads(read_archive(directory / f"{name}.outfold")["model.json"])["format"] == version
    model = outfold.load(directory / f"{name}.outfold")
    predictions = model.predict(rows, explain=2, interval=0.9 if name == "regression" else None)
    assert_frame_equal(predictions, pl.read_parquet(directory / f"{name}.parquet"), rel_tol=1e-9, abs_tol=1e-12)


def test_save_preserves_format_2_fields_and_omits_absent_trees(path):
    outfold.load(FORMAT_2_DIRECTORY / "regression.outfold").save(path)
    model = outfold.load(path)
    assert (model.bounds, model.loss_parameters, model.validation.row_count) == ((0, 3), {"quantile": 0.75}, 600)
    outfold.load(FORMAT_2_DIRECTORY / "multiclass.outfold").save(path)
    assert read_archive(path).keys() == {"model.json", "plan.json", "SHA256SUMS"}


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (rb'"type":"terms"', b'"type":"unknown"', "unknown"),
        (rb'"components":\[', b'"components":[{"type":"trees","inputs":[]},', "2 components refer to trees.txt"),
        (rb'"coefficients":\[', b'"coefficients":[1,', "terms"),
        (rb'"outputs":\[0', b'"outputs":[1', "terms"),
        (rb'"bounds":\[[^,]+', b'"bounds":[9', "reversed"),
    ],
)
def test_load_rejects_inconsistent_format_2_fields(path, pattern, replacement, message):
    entries = read_archive(FORMAT_2_DIRECTORY / "regression.outfold")
    write_archive(path, entries | {"model.json": re.sub(pattern, replacement, entries["model.json"], count=1)})
    with pytest.raises(ModelFileError, match=message):
        outfold.load(path)


def test_save_round_trips_byte_for_byte(model, rows, path):
    model.save(path)
    original_bytes, reloaded = path.read_bytes(), outfold.load(path.parent)
    reloaded.save(path)
    assert path.read_bytes() == original_bytes
    assert reloaded.predict(rows, explain=2).equals(model.predict(rows, explain=2))


def test_load_rejects_corrupt_and_absent_files(model_directory, path, tmp_path):
    valid = (model_directory / "binary.outfold").read_bytes()
    for content in (b"", b"a,b\n1,2\n", valid[: len(valid) // 2], valid[:-1], valid[:200] + b"x" * 9 + valid[209:]):
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="cannot be opened as a model"):
            outfold.load(path)
    with pytest.raises(ModelFileError, match="There is no model"):
        outfold.load(tmp_path)


def test_load_rejects_checksum_mismatch(model_directory, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in read_archive(model_directory / "binary.outfold").items():
            archive.writestr(name, text.replace(b'"threshold":0.', b'"threshold":0.0'))
    with pytest.raises(ModelFileError, match="altered"):
        outfold.load(path)


def test_load_rejects_oversized_entry(entries, path):
    write_archive(path, entries | {"plan.json": b" " * 40_000_000})
    with pytest.raises(ModelFileError, match="uncompressed size of 38 MB"):
        outfold.load(path)


@pytest.mark.parametrize("name", ["../module.py", "/etc/model.json", "model.pkl"])
def test_load_rejects_unexpected_entry(entries, path, name):
    write_archive(path, entries | {name: b""})
    with pytest.raises(ModelFileError, match=re.escape(name)):
        outfold.load(path)


OPS_PATTERN = rb'"ops":\['


@pytest.mark.parametrize(
    ("entry", "pattern", "replacement", "message"),
    [
        ("model.json", rb'"format":1', b'"format":3', "format 3.*Upgrade"),
        ("model.json", rb'"link":"log"', b'"link":"softmax"', "link"),
        ("model.json", rb'"bias":\[', b'"bias":[1,', "outputs"),
        ("model.json", rb'"features":\[', b'"features":["absent",', "'absent'"),
        ("model.json", rb'"counts":\[', b'"counts":[1,', "histogram"),
        ("model.json", rb"^\{", b'{"x":' + b"[" * 100_000, "cannot be opened"),
        ("plan.json", rb'"op":"\w+"', b'"op":"exec"', "unknown op, 'exec'"),
        ("plan.json", OPS_PATTERN, b'"ops":[{"op":"affine","output":"body","source":"body"},', "affine op on 'body'"),
        ("plan.json", OPS_PATTERN, b'"ops":[{"op":"affine","output":"body","source":"absent"},', "'absent'"),
        ("trees.txt", rb"split_feature=\d+", b"split_feature=9999", "malformed"),
        ("trees.txt", rb"split_feature=\d+", b"split_feature=-1", "malformed"),
        ("trees.txt", rb"left_child=-?\d+", b"left_child=0", "malformed"),
        ("trees.txt", rb"left_child=-?\d+", b"left_child=2000000000", "malformed"),
        ("trees.txt", rb"right_child=-?\d+", b"right_child=-99999", "malformed"),
        ("trees.txt", rb"num_leaves=\d+", b"num_leaves=2000000000", "splits"),
        ("trees.txt", rb"leaf_value=", b"leaf_value=1 ", "malformed"),
        ("trees.txt", rb"decision_type=\d+", b"decision_type=1", "category"),
        ("trees.txt", rb"num_tree_per_iteration=1", b"num_tree_per_iteration=0", "outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_inconsistent_content(entries, path, entry, pattern, replacement, message):
    write_archive(path, entries | {entry: re.sub(pattern, replacement, entries[entry], count=1)})
    with pytest.raises(ModelFileError, match=message):
        outfold.load(path)


INVALID_VALUES = st.sampled_from([None, -1, 0, 1e300, 10**30, "", "body", [], [[1]], ["a", 1], {}, True])


@settings(max_examples=150)
@given(
    st.sampled_from(["model.json", "plan.json"]), st.lists(st.integers(0, 999), min_size=2, max_size=6), INVALID_VALUES
)
def test_load_rejects_or_runs_any_mutated_field(entries, path, rows, entry, indices, value):
    document = node = json.loads(entries[entry])
    for index in indices:
        if isinstance(node, dict | list) and node:
            parent, key = node, list(node)[index % len(node)] if isinstance(node, dict) else index % len(node)
            node = parent[key]
    parent[key] = value
    write_archive(path, entries | {entry: json.dumps(document).encode()})
    with suppress(InputError):
        model = outfold.load(path)
        assert model.predict(rows, explain=1, interval=0.5).height == rows.height
        assert "prediction" in model.predict_one(rows.row(0, named=True))
