"""The code in the README, the manual and the examples runs, and their links resolve."""

import re
import runpy
import shlex
from pathlib import Path

import lightgbm  # noqa: F401  # the command line would import it without the scikit-learn support that other tests use
import numpy as np
import polars as pl
import pytest

from outfold.cli import main
from outfold.datasets.motor_insurance import make_motor_insurance

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def iter_snippets(page):
    """Yield each `outfold` line of the shell blocks and each Python block, in order."""
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        if language == "python":
            yield language, code
        else:
            yield from (
                (language, line) for line in code.replace("\\\n", "").splitlines() if line.startswith("outfold ")
            )


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(iter_snippets(page))], ids=lambda page: page.name)
def test_page_examples_run(page, tmp_path, monkeypatch):
    table, namespace = make_motor_insurance(), {"__name__": "__main__"}
    table.head(2000).write_csv(tmp_path / "train.csv")
    table.tail(500).write_csv(tmp_path / "test.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # `main` sets it, and it must not outlast the test
    for language, code in iter_snippets(page):
        if language == "python":
            exec(code, namespace)
        else:
            monkeypatch.setattr("sys.argv", shlex.split(code, comments=True))
            with pytest.raises(SystemExit) as exit_info:
                main()
            assert exit_info.value.code == 0, code


def make_claims(rng, row_count):
    """Synthetic, with the kinds of column that the Porto Seguro table has."""
    risk = rng.normal(size=row_count)
    return {
        "id": np.arange(row_count),
        "target": (rng.random(row_count) < 1 / (1 + np.exp(3.2 - 0.8 * risk))).astype(int),
        "ps_ind_01": rng.integers(8, size=row_count),
        "ps_ind_02_cat": rng.integers(-1, 4, size=row_count),
        "ps_ind_06_bin": rng.integers(2, size=row_count),
        "ps_car_03_cat": np.where(rng.random(row_count) < 0.7, -1, rng.integers(2, size=row_count)),
        "ps_car_11_cat": rng.integers(1, 105, size=row_count),
        "ps_car_13": np.exp(0.2 * risk).round(4),
        "ps_reg_03": np.where(rng.random(row_count) < 0.2, -1, rng.gamma(5, 0.2, row_count).round(3)),
    }


def make_transactions(rng, row_count):
    values = rng.normal(size=(8, row_count))
    target = (rng.random(row_count) < 1 / (1 + np.exp(2.5 - 0.4 * values.sum(axis=0)))).astype(int)
    columns = {f"var_{number}": column.round(4) for number, column in enumerate(values)}
    return {"ID_code": [f"row_{number}" for number in range(row_count)], "target": target, **columns}


def make_bikes(rng, row_count):
    hours = np.sort(rng.choice(2 * 365 * 24, row_count, replace=False))
    temp, working = rng.uniform(2, 38, row_count).round(1), rng.integers(2, size=row_count)
    registered = rng.poisson((20 + 3 * temp) * (1.2 + np.sin(hours % 24 / 4 + working)))
    casual = rng.poisson(temp)
    return {
        "datetime": np.datetime64("2011-01-01T00:00", "ms") + hours * 3_600_000,
        "workingday": working,
        "temp": temp,
        "atemp": (1.1 * temp + rng.normal(0, 1, row_count)).round(1),
        "humidity": rng.integers(20, 100, row_count),
        "casual": casual,
        "registered": registered,
        "count": casual + registered,
    }


@pytest.mark.parametrize(
    ("script", "make_columns", "target", "expected_output"),
    [
        ("insurance_claims.py", make_claims, "target", "Gini"),
        ("transactions.py", make_transactions, "target", "submission.csv"),
        ("bike_demand.py", make_bikes, "count", "backward"),
    ],
)
def test_example_script_runs(script, make_columns, target, expected_output, tmp_path, monkeypatch, capsys):
    table = pl.DataFrame(make_columns(np.random.default_rng(0), 3000))
    table.head(2000).write_csv(tmp_path / "train.csv")
    table.tail(1000).drop(target).write_csv(tmp_path / "test.csv")
    table.tail(1000).select(pl.nth(0), pl.lit(0).alias(target)).write_csv(tmp_path / "sample_submission.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [script, str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert expected_output in capsys.readouterr().out
