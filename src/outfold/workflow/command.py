"""The command line that repeats a run."""

import shlex
from collections.abc import Iterator
from dataclasses import fields
from numbers import Real
from os import PathLike, fspath

from outfold.workflow.options import FitOptions

_EXECUTION_OPTIONS = ("threads", "cluster")  # they do not change the result


def format_fit_command(data: object, options: FitOptions) -> str:
    """Return the `outfold fit` command for `data` and every option that is not at its default.

    A value that exists only in Python, such as a frame, appears as a placeholder in capitals.
    """
    return shlex.join(["outfold", "fit", _format_value(data, "DATA"), *_format_flags(options)])


def _format_flags(options: FitOptions) -> Iterator[str]:
    for option in fields(options):
        value, flag = getattr(options, option.name), "--" + option.name.replace("_", "-")
        is_default = type(value) is type(option.default) and value == option.default
        if is_default or option.name in _EXECUTION_OPTIONS:
            continue
        if option.metadata.get("typed") is bool:
            yield flag
            continue
        if option.name == "cost" and options.misclassification_costs:
            value = "{:g}:{:g}".format(*options.misclassification_costs)
        for item in value if option.metadata.get("typed") == list[str] else [value]:
            text = _format_value(item, option.name.upper())
            yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _format_value(value: object, placeholder: str) -> str:
    if isinstance(value, str | PathLike):
        return fspath(value)
    return str(value) if isinstance(value, Real) else placeholder
