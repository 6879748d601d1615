"""Flags in error messages, and the global flags."""

import pytest
import typer

import outfold
from outfold.cli.commands import COMMANDS
from outfold.cli.options import replace_keywords_with_flags
from outfold.datasets.motor_insurance import make_motor_insurance


@pytest.mark.parametrize(
    ("keyword", "expected"),
    [
        ("`order_by=`", "--order-by"),
        ('`split="random"`', "--split random"),
        ("`no_header=True`", "--no-header"),
        ("`overwrite=True`", "--overwrite"),
        ("`k=3`", "-k 3"),
        ("`folds=N`", "--folds N"),
        ("`drop=['a b', 'c']`", "--drop 'a b' --drop c"),
        ("`bins=4`", "`bins=4`"),
        ("`data=`", "`data=`"),
        ("`outfold select`", "`outfold select`"),
    ],
)
def test_replace_keywords_with_flags_rewrites_only_known_options(keyword, expected):
    app = typer.Typer()
    for command in COMMANDS:
        app.command()(command)
    assert replace_keywords_with_flags(f"Pass {keyword}.", app) == f"Pass {expected}."


def test_main_prints_keywords_as_flags(command):
    process = command("fit", "train.csv", "--target", "y", "--metric", "mae", "--tweedie-power", 1.2)
    assert process.returncode == 2
    assert "--tweedie-power" in process.stderr


def test_version_flag_prints_the_version(command):
    process = command("--version")
    assert (process.returncode, process.stdout) == (0, f"{outfold.__version__}\n")


def test_verbose_flag_logs_to_standard_error(command, tmp_path):
    make_motor_insurance(300).write_csv(tmp_path / "train.csv")
    process = command("--verbose", "fit", "train.csv", "--target", "claim", "--effort", "fast", "--json")
    assert " INFO outfold." in process.stderr
    assert process.stdout.startswith("{")
