import json

import numpy as np
import polars as pl
import pytest

import outfold

MARKUP_NAME = "</script><img src=x onerror=alert(1)>[red]\x1b[2J"


@pytest.fixture
def frame():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = X[:, 0] + X[:, 1] + 0.3 * X[:, 3]
    return pl.DataFrame({"size": X[:, 0], MARKUP_NAME: X[:, 1], "noise": X[:, 2], "copy": 2 * y, "y": y})


def test_select_prints_json_and_escapes_names_in_the_report(command, frame, tmp_path):
    frame.write_parquet(tmp_path / "rows.parquet")
    process = command(
        "select", "rows.parquet", "--target", "y", "--method", "forward", "-k", 2, "--json", "-o", "a.html"
    )
    summary = json.loads(process.stdout)
    assert (summary["method"], set(summary["selected"])) == ("forward", {"size", MARKUP_NAME})
    assert summary["ranking"] == [*summary["selected"], "noise"]
    assert [point["columns"] for point in summary["path"]] == [summary["selected"][:1], summary["selected"]]
    assert summary["path"][1]["score"] < summary["path"][0]["score"] < summary["baseline"]
    assert [finding["columns"] for finding in summary["findings"] if finding["kind"] == "leak"] == [["copy"]]
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "optimistic" in page
    assert "<img src=x" not in page


def test_select_summary_labels_the_score_and_escapes_control_codes(command, frame, tmp_path):
    frame.write_parquet(tmp_path / "rows.parquet")
    output = command("select", "rows.parquet", "--target", "y").stdout
    assert "Selected 2 of 3" in output
    assert "optimistic" in output
    assert "\x1b" not in output


def test_selection_repr_html_contains_the_report(frame):
    assert "Score against the number of columns" in outfold.select(frame, "y", method="mrmr")._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "foward"}, "Did you mean 'forward'"),
        ({"learner": "tree"}, "no learner for selection 'tree'"),
        ({"k": 0}, "at least 1"),
        ({"k": 9}, "there are 3 input columns"),
        ({"method": "forward", "start": "sise"}, "Did you mean 'size'"),
        ({"method": "forward", "start": ["size", "noise"], "k": 1}, "fewer than the 2"),
        ({"method": "rfe", "floating": True}, "takes no floating"),
        ({"method": "correlation", "threshold": 90}, "at most 1"),
        ({"method": "importance", "threshold": "half"}, "'median' or 'mean'"),
        ({"method": "importance", "threshold": 0.1, "k": 2}, "not both"),
    ],
)
def test_select_rejects_invalid_options(frame, options, message):
    with pytest.raises(outfold.InputError, match=message):
        outfold.select(frame, "y", **options)
