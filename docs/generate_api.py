"""Write api.md from the docstrings of the public API. A test checks that the page is up to date."""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import get_type_hints

import outfold

FUNCTIONS = (
    "fit",
    "predict",
    "evaluate",
    "monitor",
    "profile",
    "select",
    "prepare",
    "export",
    "serve",
    "create_app",
    "load",
    "demo",
    "read_reason_codes",
    "register_learner",
)
METHODS_BY_CLASS = {
    "Model": ("predict", "predict_one", "warm_up", "save"),
    "Classifier": (),
    "Regressor": (),
    "Recipe": (),
    "Selector": (),
    "Learner": (),
    "BaseLearner": ("fit_stage", "build_model", "predict_validation", "get_default_config"),
    "LearnerTags": (),
    "InputError": (),
    "DataWarning": (),
}
HEADER = """\
# Python API reference

`python docs/generate_api.py` writes this page from the docstrings. [Steps and recipes](steps.md) lists `outfold.steps`.
"""


def parse_sections(documented):
    """Return the summary of a NumPy-style docstring, and the (declaration, description) entries of each section."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented), flags=re.MULTILINE)
    sections = {
        title: [
            (head, " ".join(body.split())) for head, body in re.findall(r"^(\S.*)\n((?: .*\n)*)", text + "\n", re.M)
        ]
        for title, text in zip(parts[::2], parts[1::2], strict=True)
    }
    return summary.strip(), sections


def format_entry(declaration, description):
    names, _, value_type = declaration.partition(" : ")
    return f"- `{names}`" + (f" ({value_type})" if value_type else "") + (f": {description}" if description else "")


def format_object(heading, documented):
    summary, sections = parse_sections(documented)
    blocks = [heading, summary]
    for title, entries in sections.items():
        if title == "Other Parameters":
            blocks.append("[Options](#options): " + ", ".join(f"`{head.split()[0]}`" for head, _ in entries) + ".")
        elif title != "Examples":
            blocks += [f"{title}:", "\n".join(format_entry(*entry) for entry in entries)]
    return "\n\n".join(blocks)


def build_page():
    """Return the text of api.md."""
    blocks, functions_by_option, result_classes = [HEADER.strip(), "## Functions"], defaultdict(list), {}
    for name in FUNCTIONS:
        function = getattr(outfold, name)
        blocks.append(format_object(f"### `outfold.{name}`", function))
        for entry in parse_sections(function)[1].get("Other Parameters", ()):
            functions_by_option[entry].append(name)
        result_class = get_type_hints(function)["return"]
        if result_class.__name__.endswith("Result"):
            result_classes[result_class.__name__] = result_class
    options = (f"{format_entry(*entry)} In {', '.join(names)}." for entry, names in sorted(functions_by_option.items()))
    blocks += ["## Options", "\n".join(options), "## Results"]
    blocks += [format_object(f"### `{name}`", result_class) for name, result_class in result_classes.items()]
    blocks.append("## Classes")
    for name, methods in METHODS_BY_CLASS.items():
        public_class = getattr(outfold, name)
        blocks.append(format_object(f"### `outfold.{name}`", public_class))
        blocks += [format_object(f"#### `{name}.{method}`", getattr(public_class, method)) for method in methods]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(build_page(), "utf-8")
