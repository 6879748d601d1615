"""The reports in headless Chromium."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import outfold

_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser") or playwright.chromium.executable_path
        if not Path(path).exists():
            pytest.skip("Chromium is not installed: run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path, args=[*_OFFLINE_FLAGS, "--disable-quic"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a result's page. Any console message, error or request for another resource fails the test."""
    page, path, errors = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or errors.append(request.url))

    def open_page(result, width=1200):
        path.write_text(result.to_html(), "utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []


def draw_charts(page, scope="main"):
    """Draw the charts in the elements `scope` as for printing, and return their texts."""
    page.evaluate(
        """scope => {
            document.querySelectorAll("[data-chart]").forEach((chart) => { chart.hidden = !chart.closest(scope); });
            dispatchEvent(new Event("beforeprint"));
        }""",
        scope,
    )
    charts = page.locator("[data-chart]:visible")
    assert charts.count() == charts.filter(has=page.locator("svg text")).count() > 0
    return charts.locator("svg text").all_text_contents()


def test_charts_are_drawn_as_they_scroll_into_view(open_report, fit_result):
    page = open_report(fit_result, width=390)
    chart = page.get_by_role("img", name="SHAP beeswarm")
    assert chart.locator("svg").count() == 0
    chart.scroll_into_view_if_needed()
    chart.get_by_text("SHAP value").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert {"<b>size</b>", "나이", "доход", "false positive rate"} <= set(draw_charts(page, "#scores, #importance"))
    assert page.locator("main img, main svg a").count() == 0


def test_charts_follow_the_color_scheme_except_in_print(open_report, markup_table):
    page = open_report(outfold.profile(markup_table.select("나이")))
    label, light_color, dark_color = page.locator("svg text").first, "rgb(93, 104, 120)", "rgb(155, 166, 182)"
    expect(label).to_have_css("fill", light_color, timeout=30_000)
    page.emulate_media(color_scheme="dark")
    expect(label).to_have_css("fill", dark_color, timeout=30_000)
    draw_charts(page)
    expect(label).to_have_css("fill", light_color, timeout=30_000)


def test_fit_report_draws_the_charts_of_sixteen_classes(open_report, make_table):
    page = open_report(outfold.fit(make_table(16), target="amount", learner="linear", folds=2, effort="fast"), 390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert "recall" in draw_charts(page, "#scores, #importance")
    labels = {f"<i>{index}</i>" for index in range(16)}
    assert set(page.locator("#scores > .legend span").all_text_contents()) == labels
    assert labels <= set(draw_charts(page, "#data"))
    assert page.locator("#classification .matrix td").count() == 16 * 16


def test_charts_are_labelled_with_the_exposure(open_report, markup_table):
    result = outfold.fit(markup_table, "amount", exposure="<b>size</b>", learner="linear", folds=2, effort="fast")
    texts = draw_charts(open_report(result), "#scores, [data-column='나이']")
    assert {"predicted rate", "residual", "exposure", "rate"} <= set(texts)


def test_profile_report_searches_and_sorts_columns(open_report, markup_table):
    page = open_report(outfold.profile(markup_table.head(300), test=markup_table.tail(100)))
    rows, cards = page.locator("#column-table tbody tr:visible th"), page.locator("#column-cards figure:visible h3")
    page.click("#column-table th:text('Missing')")
    assert rows.first.inner_text() == cards.first.inner_text() == "доход"
    page.fill("#search", "ДОХ")
    assert rows.all_inner_texts() == cards.all_inner_texts() == ["доход"]
    page.fill("#search", "")
    assert rows.count() == markup_table.width
    assert "R&amp;D %{x}" in draw_charts(page, "#columns")


def test_printing_shows_every_chart_section_and_table_column(open_report):
    table = pl.DataFrame({f"{'long name ' * 6}{index}": [1.5] * 50 for index in range(5)})
    table = table.with_columns(**{f"x{index}": pl.int_range(50) % (index + 2) * 1e12 for index in range(13)})
    page = open_report(outfold.profile(table))
    page.evaluate("document.querySelector('main').append(document.createElement('details'))")
    page.fill("#search", "x1")
    draw_charts(page, "#columns")
    assert page.locator("#column-cards figure:visible").count() == table.width
    assert page.locator("details:not([open])").count() == 0
    assert max(page.locator("table").evaluate_all("all => all.map((t) => t.getBoundingClientRect().width)")) <= 701
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("#column-cards figure:visible").count() == 4


def test_selection_report_draws_all_charts(open_report, markup_table):
    page = open_report(outfold.select(markup_table.rename({"day": "$$x$$"}), "amount", method="mrmr", k=3))
    assert {"Columns", "<b>size</b>", "$$x$$"} <= set(draw_charts(page))
    assert "the best 3: " in page.locator("#path tr.selected").first.inner_text()
    assert "cut-off is after rank 3" in page.locator("#ranking .lead").inner_text()


def test_tooltip_shows_markup_as_text(open_report):
    page = open_report(outfold.profile(pl.DataFrame({"kind": ["<b>bold</b>"] * 20 + ["a", "b"] * 5})))
    chart = page.get_by_role("img", name="kind")
    chart.scroll_into_view_if_needed()
    chart.locator("svg text").first.wait_for()
    chart.hover(position={"x": 110, "y": 80})
    page.get_by_text("<b>bold</b>: 66.67%").wait_for()
