"""The entry point of the command line: global flags, process tuning, error messages and exit statuses."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from typing import Annotated, Any

import typer

from outfold.cli.commands import COMMANDS
from outfold.cli.options import replace_keywords_with_flags
from outfold.exceptions import InputError
from outfold.io.atomic_write import open_standard_output
from outfold.utils.version import __version__

_INPUT_ERROR_STATUS, _INTERRUPTED_STATUS, _TERMINATED_STATUS = 2, 130, 143


def main() -> None:
    """Run the command in `sys.argv`. Exit with 0 on success, 2 on invalid input, and 1 on an internal error."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_apply_global_flags)
    for command in COMMANDS:
        app.command()(_add_process_tuning(command))
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED_STATUS))  # unwinds, as Ctrl-C does
    try:
        with redirect_stdout(open_standard_output()):
            app(prog_name="outfold")
    except InputError as error:
        message = replace_keywords_with_flags(str(error), app)
        escaped = (char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in message)
        print(f"Error: {''.join(escaped)}", file=sys.stderr)
        sys.exit(_INPUT_ERROR_STATUS)
    except MemoryError:
        print("Error: Out of memory. Use fewer rows, columns or threads, or raise the memory limit.", file=sys.stderr)
        sys.exit(_INPUT_ERROR_STATUS)
    except SystemExit as system_exit:
        if system_exit.code in (_INTERRUPTED_STATUS, _TERMINATED_STATUS):
            # Temporary files are already removed, and a normal exit would wait for the running folds.
            os._exit(int(system_exit.code))
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


def _apply_global_flags(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log each stage to standard error.")] = False,
) -> None:
    """AutoML for tables: audit the data, fit and validate a model, then score or export it."""
    if verbose:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", datefmt="%H:%M:%S")
        logging.getLogger("outfold").setLevel(logging.INFO)


def _add_process_tuning(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` to tune the process first. That imports NumPy, so it waits until `--help` has been ruled out."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        # Folds run in parallel on one thread each, so a BLAS thread pool would only oversubscribe the CPUs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if (thread_count := arguments.get("threads") or 0) > 0:
            os.environ["POLARS_MAX_THREADS"] = str(thread_count)
        from outfold.utils.allocator import tune_allocator  # both variables are read once, at import

        tune_allocator()
        atexit.register(gc.freeze)  # the interpreter's final garbage collections would take 0.15 seconds
        command(**arguments)

    return run_command
