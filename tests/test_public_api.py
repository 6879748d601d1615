"""The public API agrees with its documentation, and the source follows the naming conventions."""

import ast
import inspect
import runpy
from collections import Counter
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import outfold

ROOT = Path(__file__).parent.parent
GENERATOR = runpy.run_path(str(ROOT / "docs/generate_api.py"))


def test_api_reference_is_up_to_date():
    assert (ROOT / "docs/api.md").read_text("utf-8") == GENERATOR["build_page"]()
    assert {*GENERATOR["FUNCTIONS"], *GENERATOR["METHODS_BY_CLASS"], "steps"} == set(dir(outfold))


@pytest.mark.parametrize("name", [*GENERATOR["FUNCTIONS"], "Classifier", "Regressor", "Recipe", "Selector", "Learner"])
def test_docstring_lists_every_parameter(name):
    _, sections = GENERATOR["parse_sections"](getattr(outfold, name))
    entries = [*sections["Parameters"], *sections.get("Other Parameters", ())]
    documented = {parameter.lstrip("*") for head, _ in entries for parameter in head.partition(" : ")[0].split(", ")}
    assert documented == set(inspect.signature(getattr(outfold, name)).parameters)


@pytest.mark.parametrize("name", ["fit", "predict", "evaluate", "monitor", "profile", "select", "prepare", "export"])
def test_typed_keywords_match_options(name):
    function = getattr(outfold, name)
    (keywords,) = get_args(get_type_hints(function)["keywords"])
    _, sections = GENERATOR["parse_sections"](function)
    assert set(get_type_hints(keywords)) == {head.split()[0] for head, _ in sections["Other Parameters"]}


def test_class_names_are_unique():
    modules = (ast.parse(path.read_text("utf-8")) for path in (ROOT / "src").rglob("*.py"))
    counts = Counter(node.name for module in modules for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    # The manual shows both `steps.Clip` and `steps.ops.Clip`, and likewise `Hash`.
    assert {name for name, count in counts.items() if count > 1} == {"Clip", "Hash"}
