"""The errors that blame the input, and helpers for their messages.

A message names an option as a keyword in backticks, such as `order_by=` or `split="random"`. The command line prints
these as flags.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or the options are invalid. The message says what was found and what to do."""


class OptionError(InputError):
    """An option, a recipe or a parameter is invalid."""


class DataError(InputError):
    """A table's columns or values do not suit the operation."""


class FileFormatError(InputError):
    """An input file is absent, damaged or in an unsupported format."""


class ModelFileError(FileFormatError):
    """A saved model or recipe cannot be opened."""


class LimitError(InputError):
    """The input exceeds a documented limit, or the available memory."""


class OutputError(InputError):
    """An output cannot be written."""


class MissingDependencyError(InputError):
    """An optional package is not installed."""


class DataWarning(UserWarning):
    """The operation succeeded, but the data differs from what was expected."""


def build_unknown_name_error(noun: str, name: object, known_names: Iterable[str]) -> OptionError:
    """Return the error for a `noun` whose `name` is not in `known_names`, with the closest one as a suggestion."""
    by_casefold = {known.casefold(): known for known in known_names}
    matches = get_close_matches(str(name).casefold(), by_casefold, n=1)
    if matches:
        return OptionError(f"There is no {noun} {name!r}. Did you mean {by_casefold[matches[0]]!r}?")
    return OptionError(f"There is no {noun} {name!r}. Choose from {format_names(by_casefold.values(), 15)}.")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `names`, quoted, and the number of the others."""
    quoted = [repr(name) for name in names]
    omitted_count = len(quoted) - max_count
    return ", ".join(quoted[:max_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
