"""Validation of a step's options against their type annotations."""

from dataclasses import fields
from functools import cache
from typing import Annotated, Any, get_type_hints

import msgspec
from msgspec import Meta, inspect

from outfold.exceptions import OptionError, build_unknown_name_error

type PositiveInt = Annotated[int, Meta(ge=1)]
type IntAtLeastTwo = Annotated[int, Meta(ge=2)]
type FiniteFloat = Annotated[float, Meta(ge=-1e308, le=1e308)]
type PositiveFloat = Annotated[float, Meta(gt=0, le=1e308)]
type NonNegativeFloat = Annotated[float, Meta(ge=0, le=1e308)]
type Proportion = Annotated[float, Meta(ge=0, le=1)]


def validate_options(step: Any) -> dict[str, Any]:
    """Return the options of `step` converted to their declared types, with tuples in place of lists."""
    step_class: type = type(step)
    try:
        return {
            name: _validate_option(name, getattr(step, name), hint)
            for name, hint in _get_validatable_hints(step_class).items()
        }
    except OptionError as error:
        raise OptionError(f"{step_class.__name__}: {error}") from None


@cache
def _get_validatable_hints(step_class: type) -> dict[str, Any]:
    """Return the type hints of the plain-data options. A user's step may also hold functions or other objects."""
    try:
        hints = get_type_hints(step_class, include_extras=True)
    except NameError:
        return {}
    return {field.name: hints[field.name] for field in fields(step_class) if _is_plain_data_type(hints[field.name])}


def _is_plain_data_type(hint: Any) -> bool:
    try:
        return not any(
            isinstance(nested_type, inspect.AnyType | inspect.CustomType | inspect.DataclassType)
            for nested_type in _collect_nested_types(hint)
        )
    except TypeError:
        return False


def _collect_nested_types(hint: Any) -> list[inspect.Type]:
    """Return the type of `hint` and every type nested in it."""
    nested_types = [inspect.type_info(hint)]
    for nested_type in nested_types:
        nested_types += getattr(nested_type, "types", ())
        nested_types += [
            getattr(nested_type, attribute)
            for attribute in ("item_type", "value_type")
            if hasattr(nested_type, attribute)
        ]
    return nested_types


def _validate_option(name: str, value: Any, hint: Any) -> Any:
    try:
        builtin_value = msgspec.to_builtins(
            value, enc_hook=lambda other: other.tolist() if hasattr(other, "tolist") else [*other]
        )
    except TypeError:
        raise OptionError(f"The option {name} cannot be {value!r}. Expected numbers, strings or lists.") from None
    messages = []
    for candidate in (builtin_value, [builtin_value]):  # a single item is accepted as a list of one
        try:
            return _convert_lists_to_tuples(msgspec.convert(candidate, hint))
        except msgspec.ValidationError as error:
            messages.append(str(error).partition(" - at ")[0].replace("`", ""))
    choices = [
        choice
        for nested_type in _collect_nested_types(hint)
        if isinstance(nested_type, inspect.LiteralType)
        for choice in nested_type.values
    ]
    for item in builtin_value if isinstance(builtin_value, list | tuple) else [builtin_value]:
        if choices and isinstance(item, str) and item not in choices:
            raise build_unknown_name_error(f"{name} choice", item, map(str, choices))
    raise OptionError(f"The option {name} cannot be {value!r}. {messages[0]}.")


def _convert_lists_to_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_lists_to_tuples(item) for key, item in value.items()}
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list | tuple) else value
