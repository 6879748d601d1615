"""PSI, CSI, status and score shifts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.exceptions import ModelFileError

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "model" / "format_1"


def get_statuses(model, table):
    return [period["status"] for period in outfold.monitor(model, table, date="date").periods]


def compute_plain_psi(expected_counts, actual_counts):
    expected, actual = (np.divide(counts, sum(counts)) for counts in (expected_counts, actual_counts))
    return ((actual - expected) * np.log(actual / expected)).sum()


def test_psi_and_csi_equal_plain_calculation(loan_model, training_loans, make_loans):
    table = make_loans(400, income_shift=0.8)
    result, december = outfold.monitor(loan_model, table, date="date"), table.tail(400)
    scores = [
        outfold.predict(loan_model, rows).frame["probability_1"].to_numpy() for rows in (training_loans, december)
    ]
    edges = np.quantile(scores[0], np.arange(1, 10) / 10)
    psi = compute_plain_psi(*(np.bincount(edges.searchsorted(values)) for values in scores))
    csi = compute_plain_psi(
        *(rows["region"].value_counts().sort("region")["count"] for rows in (training_loans, december))
    )

    assert result.periods[-1]["score_psi"] == pytest.approx(psi, rel=0.01)
    assert result.periods[-1]["csi"]["region"] == pytest.approx(csi)
    assert result.periods[-1]["mean_score"] == pytest.approx(scores[1].mean())
    bins = result.bins.filter(period="2025-12", column="income")
    income_edges = [-np.inf, *result.summary()["reference"]["input_bins"]["income"]["edges"], np.inf]
    assert bins["rows"].to_list() == [*np.histogram(december["income"], income_edges)[0], 0]
    assert bins["psi"].sum() == pytest.approx(result.periods[-1]["csi"]["income"])


@pytest.mark.parametrize(("income_shift", "status"), [(0.2, "ok"), (0.4, "warning"), (0.8, "alert")])
def test_input_shift_is_flagged_from_its_first_month(loan_model, make_loans, income_shift, status):
    table = make_loans(3000, income_shift=income_shift).drop("bad")
    assert get_statuses(loan_model, table) == ["ok"] * 6 + [status] * 6


def test_small_stable_periods_are_not_flagged_despite_high_psi(loan_model, make_loans):
    results = [outfold.monitor(loan_model, make_loans(60, seed), date="date") for seed in range(10)]
    assert max(period["score_psi"] for result in results for period in result.periods) > 0.25
    assert {result.status for result in results} == {"ok"}


def test_periods_too_small_to_test_are_reported(loan_model, make_loans):
    result = outfold.monitor(loan_model, make_loans(10, income_shift=3), date="date")
    assert [finding.kind for finding in result.findings] == ["small_periods"]


def test_score_shift_estimates_change_in_log_odds(loan_model, make_loans):
    shifts = outfold.monitor(loan_model, make_loans(1000, income_shift=0.6), date="date").periods[-1]["score_shift"]
    assert next(iter(shifts)) == "income"
    assert shifts == pytest.approx({"income": -0.6, "debt": 0, "region": 0}, abs=0.12)


def test_score_that_matches_out_of_fold_distribution_is_not_flagged(loan_model, make_loans):
    reference, table = loan_model.score_references[1], make_loans(500)
    dispersed = replace(reference.histogram, counts=(900, *[150] * 8, 900, 0))  # as the scores of an overfitted model
    overfitted = replace(reference, histogram=dispersed)
    result = outfold.monitor(replace(loan_model, score_references={1: overfitted}), table, date="date")
    assert (result.status, result.periods[0]["score_psi"] > 0.25) == ("ok", True)
    shifted = replace(overfitted, out_of_fold_counts=dispersed.counts)
    assert set(get_statuses(replace(loan_model, score_references={1: shifted}), table)) == {"alert"}


def test_missing_and_unseen_rates_are_counted_by_period(loan_model, make_loans):
    table = make_loans(100).with_columns(
        debt=pl.when(pl.col("id") <= 1170).then("debt"),
        region=pl.when(pl.col("id") <= 25).then(pl.lit("west")).otherwise("region"),
    )
    first, *_, last = outfold.monitor(loan_model, table, date="date").periods
    assert (first["unseen"], first["missing"]["debt"]) == ({"region": 0.25}, 0)
    assert (last["unseen"], last["missing"]["debt"]) == ({"region": 0}, 0.3)
    assert last["flags"] == [{"name": "debt", "status": "alert"}]


def test_model_with_mismatched_score_reference_is_refused(loan_model, tmp_path):
    reference = replace(loan_model.score_references[1], effects={"income": (0.0,)})
    replace(loan_model, score_references={1: reference}).save(tmp_path / "model.outfold")
    with pytest.raises(ModelFileError, match="score reference"):
        outfold.load(tmp_path / "model.outfold")


@pytest.mark.parametrize(("name", "y"), [("binary", ["claim", "none"]), ("multiclass", [1, 3]), ("regression", [1, 2])])
def test_format_1_model_is_monitored_without_score_psi(name, y):
    table = pl.read_csv(FORMAT_1_DIRECTORY / "rows.csv").with_columns(
        start_date=pl.lit("2027-01-05"), y=pl.Series(y * 30)
    )
    result = outfold.monitor(FORMAT_1_DIRECTORY / f"{name}.outfold", table, date="start_date")
    (period,) = result.periods
    assert (period["score_psi"], period["score_shift"], period["status"]) == (None, {}, "ok")
    assert period["csi"]["driver_age"] > 0
    assert period["csi"]["start_date"] == 0  # it is an input, and later than every training date
    assert period["scores"]["gini"]["value"] is not None
    assert "missing_reference" in [finding.kind for finding in result.findings]
    assert "needs a refit" in result.to_html()
