"""Rendering of results as self-contained HTML pages.

The result classes call this module, so it types them by protocols. These list what the functions here read; the
templates read further attributes by name.
"""

import re
import zlib
from base64 import b64encode
from functools import cache
from html import escape
from importlib.util import find_spec
from inspect import getmembers, isfunction
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markupsafe import Markup

from outfold.reporting import charts, formatting, model_charts, table_charts
from outfold.reporting.exclusions import find_exclusion_reasons
from outfold.reporting.formatting import describe_weighting, format_metric_name
from outfold.stats.value_counts import format_date
from outfold.utils.version import __version__

if TYPE_CHECKING:  # each command loads only the modules of its own result
    from outfold.audit.audited_dataset import AuditedDataset
    from outfold.data.table import Array
    from outfold.findings import Finding
    from outfold.metrics.prediction_set import PredictionSet
    from outfold.model.model import Model
    from outfold.preprocessing.pipeline import FittedStep
    from outfold.profiling.table_profile import TableProfile

_ASSETS_DIRECTORY = Path(__file__).parent / "assets"
_SECTION_PATTERN = re.compile(r'<section id="([^"]+)"[^>]*>\s*<h2>([^<]+)')


class _ProfileView(Protocol):
    @property
    def facts(self) -> TableProfile: ...
    @property
    def findings(self) -> list[Finding]: ...


class _EvaluationView(Protocol):
    @property
    def model(self) -> Model: ...
    @property
    def predictions(self) -> PredictionSet: ...


class _FitView(_ProfileView, _EvaluationView, Protocol):
    @property
    def audited_dataset(self) -> AuditedDataset: ...
    @property
    def steps(self) -> tuple[FittedStep, ...]: ...


def render_profile_report(result: _ProfileView) -> str:
    """Return the HTML report of a `result` of `profile`."""
    table = result.facts
    reasons = find_exclusion_reasons(table.columns, result.findings, table.redacted)
    weighting = describe_weighting(table.weighted, table.has_exposure)
    return render_page("profile.html", result, table_charts, table=table, reasons=reasons, weighting=weighting)


def render_evaluation_report(result: _EvaluationView) -> str:
    """Return the HTML report of a `result` of `evaluate`."""
    return render_page("evaluation.html", result, model_charts, **_build_evaluation_context(result))


def render_fit_report(result: _FitView) -> str:
    """Return the HTML report of a `result` of `fit`."""
    dropped_columns = result.audited_dataset.dropped_columns
    reasons = find_exclusion_reasons(result.model.schema, result.findings, dropped_columns, result.steps)
    context = _build_evaluation_context(result) | {"table": result.facts, "reasons": reasons}
    return render_page("fit.html", result, model_charts, table_charts, **context)


def render_page(template_name: str, result: object, *modules: ModuleType, **context: Any) -> str:
    """Render a template with `result`, the public functions of `modules`, and `context`."""
    functions = {name: function for module in modules for name, function in _list_functions(module).items()}
    return _get_template_environment().get_template(template_name).render(functions, result=result, **context)


def render_notebook_iframe(html: str) -> str:
    """Embed `html` in a sandboxed iframe, which isolates its styles and scripts from the notebook."""
    style = "width:100%;height:760px;border:1px solid #dde1e7;border-radius:8px"
    return f'<iframe title="outfold report" sandbox="allow-scripts" style="{style}" srcdoc="{escape(html)}"></iframe>'


def _build_evaluation_context(result: _EvaluationView) -> dict[str, Any]:
    predictions, has_exposure = result.predictions, result.predictions.exposure is not None
    return {
        "weighting": describe_weighting(bool((predictions.weight != 1).any()), has_exposure),
        "has_exposure": has_exposure,
        "metric": format_metric_name(result.model.metric),
        "class_ranking": _rank_classes(predictions.y_true, predictions.weight, len(result.model.target.labels)),
    }


def _rank_classes(y: Array, weight: Array, class_count: int) -> list[int]:
    """Return the class indices by descending total `weight`; empty for regression."""
    totals = np.bincount(y.astype(np.intp), weight, class_count) if class_count else np.empty(0)
    return np.argsort(-totals, kind="stable").tolist()


def _list_functions(module: ModuleType) -> dict[str, Any]:
    return {name: function for name, function in getmembers(module, isfunction) if not name.startswith("_")}


def _encode_chart_library() -> str:
    """Return BokehJS, deflated and in base 64. It is located without importing Bokeh, which is slow."""
    spec: Any = find_spec("bokeh")
    directory = Path(spec.origin).parent / "server" / "static" / "js"
    source = b"\n".join((directory / name).read_bytes() for name in ("bokeh.min.js", "bokeh-api.min.js"))
    return b64encode(zlib.compress(source, level=3)).decode()


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("outfold.reporting"),
        autoescape=True,
        bytecode_cache=FileSystemBytecodeCache(),  # compiling the templates takes longer than rendering them
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= _list_functions(formatting) | {
        "format_date": format_date,
        "format_integer": "{:,}".format,
        "list_sections": _SECTION_PATTERN.findall,
    }
    environment.globals |= _list_functions(charts) | {
        "version": __version__,
        "style": Markup((_ASSETS_DIRECTORY / "report.css").read_text("utf-8")),
        "script": Markup("\n".join(path.read_text("utf-8") for path in sorted(_ASSETS_DIRECTORY.glob("*.js")))),
        "chart_library": Markup(_encode_chart_library()),
    }
    return environment
