"""The output and the exit status of `outfold monitor`."""

import json
from io import StringIO

import polars as pl
import pytest
from rich.console import Console

import outfold
from outfold.cli.summaries import print_monitoring
from outfold.exceptions import OutputError


def test_fail_on_exits_with_3_after_writing_json_and_report(command, loan_model_path, make_loans, tmp_path):
    table = make_loans(300, income_shift=1)
    table.drop("bad").write_csv(tmp_path / "loans.csv")
    table.select("id", "bad").write_parquet(tmp_path / "outcomes.parquet")
    flags = "--date date --outcomes outcomes.parquet --fail-on alert --json -o report.html"
    process = command("monitor", loan_model_path, "loans.csv", *flags.split())
    assert process.returncode == 3, process.stderr
    periods = json.loads(process.stdout)["periods"]
    assert [period["status"] for period in periods] == ["ok"] * 6 + ["alert"] * 6
    assert periods[0].keys() >= {"period", "rows", "score_psi", "csi", "scores", "status"}
    assert "Inputs that moved the score" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("fail_on", "expected"), [(None, False), ("warning", True), ("alert", False)])
def test_failed_compares_status_with_fail_on(loan_model, make_loans, fail_on, expected):
    result = outfold.monitor(loan_model, make_loans(3000, income_shift=0.4).tail(3000), date="date", fail_on=fail_on)
    assert (result.status, result.failed) == ("warning", expected)


def test_summary_and_report_name_the_shift_and_escape_text(loan_model, make_loans):
    table = make_loans(300, income_shift=1).with_columns(pl.col("region").replace("east", "<b>[red]"))
    result, output = outfold.monitor(loan_model, table.drop("bad"), date="date"), StringIO()
    print_monitoring(result, Console(file=output, width=200))
    assert "Moved the score in 2025-12  income" in output.getvalue()
    assert "'<b>[red]'" in output.getvalue()
    assert "&lt;b&gt;[red]" in result.to_html()
    assert "<b>[red]" not in result.to_html()


def test_report_cannot_replace_the_outcomes(loan_model, make_loans, tmp_path):
    make_loans(1).write_csv(path := tmp_path / "outcomes.csv")
    with pytest.raises(OutputError, match="it is an input"):
        outfold.monitor(loan_model, make_loans(1), date="date", outcomes=path, output=path)
