"""Command-line flags, derived from the fields of the option classes."""

import ast
import inspect
import re
import shlex
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any

import typer

from outfold.workflow.options import FileOptions

_KEYWORD_PATTERN = re.compile(r"`(\w+)=([^`]*)`")


def add_option_flags(option_class: type[FileOptions]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that replaces `**options` in a command's signature with the fields of `option_class`."""

    def replace_signature(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        vars(command)["__signature__"] = inspect.Signature([*parameters, *map(_build_flag, fields(option_class))])
        return command

    return replace_signature


def _build_flag(field: Field[Any]) -> inspect.Parameter:
    """Build the parameter for `field`. Its default is None, so that the option class applies the real default."""
    metadata = field.metadata
    has_default = field.default is not False and field.default not in (None, ())
    help_text = metadata["help"] + (f" [default: {field.default}]" if has_default else "")
    flag = typer.Option(None, "--" + field.name.replace("_", "-"), help=help_text, metavar=metadata["metavar"] or None)
    annotation = metadata.get("typed", str) | None
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=annotation)


def replace_keywords_with_flags(message: str, app: typer.Typer) -> str:
    """Rewrite each backticked keyword in `message` that is an option of `app`: `split="random"` as --split random."""
    group: Any = typer.main.get_command(app)
    flags = {
        parameter.name: parameter.opts[0]
        for command in group.commands.values()
        for parameter in command.params
        if parameter.param_type_name == "option"
    }
    return _KEYWORD_PATTERN.sub(
        lambda match: _format_flag(flags[match[1]], match[2]) if match[1] in flags else match[0], message
    )


def _format_flag(flag: str, value_source: str) -> str:
    """Return the shell syntax that gives `flag` the value of the Python expression `value_source`, if any."""
    try:
        value = ast.literal_eval(value_source)
    except ValueError, SyntaxError, TypeError:  # empty, or a placeholder such as N
        return f"{flag} {value_source}".rstrip()
    if isinstance(value, bool):
        return flag if value else f"no {flag}"
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in (value if isinstance(value, list) else [value]))
