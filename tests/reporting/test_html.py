"""The text of HTML reports and terminal summaries."""

import io
from html import unescape

import polars as pl
from rich.console import Console

import outfold
from outfold.cli.summaries import print_evaluation, print_fit_result, print_profile


def capture_summary(print_summary, result):
    console = Console(file=io.StringIO(), width=200)  # markup is enabled
    print_summary(result, console)
    return console.file.getvalue()


def test_print_profile_escapes_column_names(markup_table):
    text = capture_summary(print_profile, outfold.profile(markup_table, target="amount"))
    assert all(name in text for name in ("나이", "доход", "<b>size</b>", r"[red]kind\x1b[2J"))
    assert "\x1b" not in text


def test_summaries_include_score_interval_and_positive_class(fit_result, make_table):
    for print_summary, result in (
        (print_fit_result, fit_result),
        (print_evaluation, outfold.evaluate(fit_result.model, make_table(2))),
    ):
        text, score = capture_summary(print_summary, result), result.scores["auc"]
        assert all(f"{value:.4f}" in text for value in (score.value, score.low, score.high))
        assert "positive class '<i>1</i>'" in text


def test_summary_of_a_glm_compares_it_with_an_ensemble(markup_table):
    result = outfold.fit(markup_table, "amount", learner="glm", folds=2)
    assert f"rmse {result.ensemble_comparison.ensemble_score.value:#.4g} against" in capture_summary(
        print_fit_result, result
    )


def test_summary_of_an_evaluation_lists_the_comparison_and_the_segments(fit_result, make_table):
    table = make_table(2).with_columns(constant=0.5, half=pl.int_range(pl.len()) // 300)
    text = capture_summary(print_evaluation, outfold.evaluate(fit_result.model, table, by="half", against="constant"))
    rows = [line.split() for line in text.splitlines()]
    assert [row[1] for row in rows if row[:1] == ["auc"]][-1] == "0.5000"
    assert [row[:2] for row in rows[-2:]] == [["0", "300"], ["1", "100"]]


def test_reports_explain_an_undefined_metric(fit_result, make_table):
    evaluation = outfold.evaluate(fit_result.model, make_table(2).filter(pl.col("amount") == "<i>0</i>"))
    for text in (capture_summary(print_evaluation, evaluation), evaluation.to_html()):
        assert "undefined: all rows have the same target" in text


def test_fit_report_escapes_names_and_values(fit_result):
    page = fit_result.to_html()
    assert "&lt;b&gt;size&lt;/b&gt;" in page
    assert "<b>size" not in page
    assert "<img src=x>" not in page
    assert fit_result.fingerprint in page


def test_notebook_iframe_is_sandboxed(markup_table):
    profile = outfold.profile(markup_table)
    frame, _, document = profile._repr_html_().partition(' srcdoc="')
    assert 'sandbox="allow-scripts"' in frame
    assert unescape(document.removesuffix('"></iframe>')) == profile.to_html()


def test_profile_report_lists_the_most_frequent_category(markup_table):
    assert "most frequent of 3 categories" in outfold.profile(markup_table).to_html()
