"""The commands. Each one imports its implementation when it runs, so that `--help` loads no numerical library."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from outfold.cli.options import add_option_flags
from outfold.exceptions import MissingDependencyError, format_names
from outfold.findings import Finding
from outfold.utils.progress import ProgressCallback, ignore_progress
from outfold.workflow import options as option_classes

_MAX_DRIFT_WARNINGS = 10
_MONITORING_FAILURE_STATUS = 3

_Data = Annotated[Path, Argument(metavar="DATA", help="CSV, Parquet, Arrow, xlsx, SAS, Stata, SPSS or Delta.")]
_Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, or the output directory of `fit`.")]
_Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
_ReportPath = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write an HTML report.")]
_RunDirectory = Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="The output directory.")]
_Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]


@add_option_flags(option_classes.FitOptions)
def fit(
    train: _Data, output: _RunDirectory = None, overwrite: _Overwrite = False, as_json: _Json = False, **options: Any
) -> None:
    """Audit a table, fit and validate a model, and write it with its report."""
    start_time = time.time()
    if not options["cluster"]:
        _preload_lightgbm()
    from outfold.workflow.fit import fit

    output = output or _find_unused_directory(Path("runs") / (train.name.split(".")[0] or "run"), overwrite)
    _run_fit(fit, output, as_json, data=train, overwrite=overwrite, start_time=start_time, **options)


@add_option_flags(option_classes.PredictOptions)
def predict(
    model: _Model,
    data: _Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="CSV, .parquet or .xlsx. By default, CSV to standard output."),
    ] = None,
    **options: Any,
) -> None:
    """Score new rows."""
    from outfold.workflow.predict import predict

    result = predict(model, data, str(output or option_classes.STANDARD_OUTPUT), **options)
    omitted = [finding for finding in result.findings if finding.kind == "drift"][_MAX_DRIFT_WARNINGS:]
    _print_warnings(finding for finding in result.findings if finding not in omitted)
    if omitted:
        names = format_names((finding.columns[0] for finding in omitted), 30)
        print(f"Warning (drift): {names} also drifted.", file=sys.stderr)
    if options["explain"]:
        print(f"The base and the effects add up to {result.model.effect_scale}.", file=sys.stderr)
    if options["adverse"]:
        target = result.model.target
        outcome = options["adverse_outcome"] or (target.labels[1] if target.labels else "high")
        print(f"The adverse outcome is {target.name!r} = {outcome}. Change it with --adverse-outcome.", file=sys.stderr)
    if len(result.submission_columns) == 1:
        ((name, source_name),) = result.submission_columns.items()
        print(f"The submission's {name!r} holds {source_name!r}.", file=sys.stderr)
    if output:
        print(f"Wrote {result.rows:,} rows to {output}.", file=sys.stderr)


@add_option_flags(option_classes.EvaluateOptions)
def evaluate(model: _Model, data: _Data, output: _ReportPath = None, as_json: _Json = False, **options: Any) -> None:
    """Evaluate a model on rows whose target is known."""
    from outfold.workflow.evaluate import evaluate

    _print_result(evaluate(model, data, output=output, **options), "print_evaluation", output, as_json)


@add_option_flags(option_classes.MonitorOptions)
def monitor(model: _Model, data: _Data, output: _ReportPath = None, as_json: _Json = False, **options: Any) -> None:
    """Track drift and performance by month, week or day."""
    from outfold.workflow.monitor import monitor

    result = monitor(model, data, output=output, **options)
    _print_result(result, "print_monitoring", output, as_json)
    if result.failed:
        raise typer.Exit(_MONITORING_FAILURE_STATUS)


@add_option_flags(option_classes.ProfileOptions)
def profile(data: _Data, output: _ReportPath = None, as_json: _Json = False, **options: Any) -> None:
    """Profile a table, and audit it for leakage, drift and data quality."""
    if options["test"]:
        _preload_lightgbm()
    from outfold.workflow.profile import profile

    _print_result(profile(data, output=output, **options), "print_profile", output, as_json)
    if not output and not as_json:
        print("For charts of every column, add -o report.html.")


@add_option_flags(option_classes.SelectOptions)
def select(
    data: _Data,
    k: Annotated[int | None, Option("-k", metavar="N", help="Columns to keep. By default the method decides.")] = None,
    output: _ReportPath = None,
    as_json: _Json = False,
    **options: Any,
) -> None:
    """Select a subset of the input columns."""
    if options["learner"] in (None, "lightgbm") and not options["cluster"]:
        _preload_lightgbm()
    from outfold.workflow.select import select

    with _open_progress_bar() as progress:
        result = select(data, k=k, output=output, progress=progress, **options)
    _print_result(result, "print_selection", output, as_json)


@add_option_flags(option_classes.PrepareOptions)
def prepare(
    data: _Data,
    recipe: Annotated[Path, Option("--recipe", metavar="FILE", help="A recipe.toml with the steps to apply.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The directory for the prepared tables.")],
    overwrite: _Overwrite = False,
    **options: Any,
) -> None:
    """Apply a recipe's steps, and write the prepared tables."""
    from outfold.workflow.prepare import prepare

    result = prepare(data, recipe, output=output, overwrite=overwrite, **options)
    _print_warnings(result.findings)
    print(f"{result}\nWrote {' and '.join(map(str, result.output_paths))}.")


@add_option_flags(option_classes.ExportOptions)
def export(
    model: _Model,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default text is printed, and ONNX is saved beside MODEL."),
    ] = None,
    **options: Any,
) -> None:
    """Convert a model to one SQL query, one ONNX graph, an MLflow directory or a rating table."""
    from outfold.model.serialization import resolve_model_path
    from outfold.workflow.export import export

    if output is None and options["to"] == "onnx":
        output = resolve_model_path(model).with_suffix(".onnx")
    result = export(model, output, **options)
    if output is None:
        typer.echo(result.content, nl=False)
    message = f"{result.engine} agrees with the model on {result.row_count:,} rows, to {result.max_relative_error:.0e}."
    message = result.note or message
    print(f"Wrote {output}. {message}" if output else message, file=sys.stderr)


def serve(
    model: _Model,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback requires OUTFOLD_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="The TCP port. 0 selects a free one.")] = 8000,
    workers: Annotated[int, Option(metavar="N", help="The number of processes.")] = 1,
    reason_codes: Annotated[Path | None, Option(metavar="FILE", help="As in `predict`, for ?adverse=N.")] = None,
    adverse_outcome: Annotated[str | None, Option(metavar="LABEL", help="As in `predict`, for ?adverse=N.")] = None,
) -> None:
    """Serve a model over HTTP, and reload it when its file is replaced."""
    from outfold.workflow.serve import serve

    serve(model, host, port, workers, reason_codes=reason_codes, adverse_outcome=adverse_outcome)


def demo(output: _RunDirectory = None, overwrite: _Overwrite = False, as_json: _Json = False) -> None:
    """Generate a synthetic motor-insurance table and fit it."""
    _preload_lightgbm()
    from outfold.workflow.demo import demo

    _run_fit(demo, output or _find_unused_directory(Path("outfold-demo"), overwrite), as_json, overwrite=overwrite)


COMMANDS = (fit, predict, evaluate, monitor, profile, select, prepare, export, serve, demo)


def _run_fit(function: Callable[..., Any], output_directory: Path, as_json: bool, **arguments: Any) -> None:
    with _open_progress_bar() as progress:
        result = function(output=output_directory, progress=progress, **arguments)
    _print_result(result, "print_fit_result", output_directory / "report.html", as_json)


def _find_unused_directory(stem: Path, overwrite: bool) -> Path:
    """Return the first of `stem`, `stem`-2, ... that holds no finished run, or `stem` if `overwrite` is set."""
    from outfold.results.fit import has_artifacts

    candidates = (stem if number == 1 else stem.with_name(f"{stem.name}-{number}") for number in count(1))
    return next(directory for directory in candidates if overwrite or not has_artifacts(directory))


def _print_result(result: Any, printer_name: str, report_path: Path | None, as_json: bool) -> None:
    """Print `result` as JSON or with the function `printer_name` of `summaries`, and then any `report_path`."""
    if as_json:
        print(json.dumps(result.summary(), indent=1, allow_nan=False))
    else:
        from rich.console import Console  # JSON output does not need Rich

        from outfold.cli import summaries

        getattr(summaries, printer_name)(result, Console())
    if report_path:
        print(f"Report: {report_path}", file=sys.stderr if as_json else sys.stdout)


def _print_warnings(findings: Iterable[Finding]) -> None:
    sys.stderr.writelines(f"Warning ({finding.kind}): {finding.message} {finding.action}\n" for finding in findings)


@contextmanager
def _open_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar, if standard error is a terminal that `--verbose` is not logging to."""
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_terminal or logging.getLogger("outfold").isEnabledFor(logging.INFO):
        yield ignore_progress
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda phase, fraction: bar.update(task, description=phase, completed=fraction)


def _preload_lightgbm() -> None:
    """Import LightGBM with scikit-learn and pandas hidden. It would import both, which slows down a small fit."""
    import_module("polars")  # first, since it records at import whether pandas is available
    hidden_modules = dict.fromkeys(name for name in ("sklearn", "pandas") if name not in sys.modules)
    sys.modules.update(hidden_modules)  # type: ignore[arg-type]
    try:
        import_module("outfold.learners.lightgbm_backend")
    except OSError as error:
        message = "LightGBM needs OpenMP: `apt install libgomp1`, or `brew install libomp`."
        raise MissingDependencyError(message) from error
    finally:
        for name in hidden_modules:
            del sys.modules[name]
