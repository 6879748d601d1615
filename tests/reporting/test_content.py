"""What the reports state, and their size, on synthetic tables."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.findings import Finding


def get_section_text(page, section_id):
    section = re.search(rf'(?s)<section id="{section_id}">.*?</section>', page)[0]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", section)).split())


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 400))
    y = np.sort(signal) + rng.normal(0, 0.5, 400) > 0
    columns = {"policy_id": range(400), "signal": np.sort(signal) + rng.normal(0, 0.5, 400), "noise": noise}
    return pl.DataFrame(columns | {"copy": columns["signal"], "flat": [1] * 400, "paid": 3 * y, "y": y})


@pytest.fixture(scope="module")
def selected_fit(policies):
    table = policies.with_columns(pl.when(pl.col("policy_id") >= 4).then("y"))
    options = {"select": "univariate", "split": "random", "learner": "linear", "effort": "fast", "folds": 2}
    return outfold.fit(table, "y", drop="policy_id", **options)


def test_fit_report_gives_the_reason_for_each_exclusion(selected_fit):
    assert get_section_text(selected_fit.to_html(), "sources").partition("Exclusions ")[2] == (
        "Rows 'y' is missing or infinite in 4 rows. Constant flat Dropped by --drop or the recipe policy_id "
        "Duplicates another column copy Rejected by univariate selection noise Target leakage paid"
    )


def test_findings_give_no_advice_on_a_dropped_column(policies, selected_fit):
    def list_kinds(result):
        return {finding.kind for finding in result.findings if "policy_id" in finding.columns}

    assert {"leak", "identifier"} <= list_kinds(outfold.profile(policies, "y"))
    for result in (selected_fit, outfold.profile(policies, "y", drop="policy_id")):
        assert not {"leak", "identifier"} & list_kinds(result)


def test_fit_report_documents_the_split_stability_limitations_and_command(selected_fit):
    page = selected_fit.to_html()
    assert "on 396 rows in 2 folds" in get_section_text(page, "model")
    assert f"0 198 198 {selected_fit.fold_scores[0].value:#.4g}" in get_section_text(page, "stability")
    assert "not scored on a separate test table" in get_section_text(page, "limitations")
    assert selected_fit.command in get_section_text(page, "recipe")


def test_evaluation_report_names_the_model(selected_fit, policies, tmp_path):
    selected_fit.model.save(path := tmp_path / "motor.outfold")
    assert f"File {path} Inputs signal" in get_section_text(outfold.evaluate(path, policies).to_html(), "model")


def test_report_of_a_wide_table_is_bounded_and_says_so(markup_table):
    result = outfold.profile(markup_table, "amount")
    columns = [replace(result.columns[0], name=f"measurement_{index}") for index in range(20_000)]
    findings = [Finding("drift", (column.name,), f"{column.name} has drifted.", "Check it.") for column in columns]
    page = replace(
        result, facts=replace(result.facts, columns=columns, preview_rows=[["1"] * 20_000]), findings=findings
    ).to_html()
    assert len(page.encode()) < 2_000_000
    assert "250 of 20,000 columns are shown" in page


def test_whole_numbers_have_whole_bin_edges():
    values = np.concatenate([np.arange(10_000) % 9, np.arange(20, 50)])
    (column,) = outfold.profile(pl.DataFrame({"count": values})).columns
    assert column.distribution.lower_edge_labels == list(map(str, range(9)))
