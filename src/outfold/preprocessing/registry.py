"""Conversion of steps to and from recipe entries, and descriptions of fitted steps."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

import msgspec
import numpy as np

from outfold.exceptions import OptionError, build_unknown_name_error, format_names
from outfold.plan import ops
from outfold.plan.plan import Plan
from outfold.preprocessing import (  # noqa: F401  (importing a module registers its steps)
    cleaning,
    derived_features,
    discretization,
    encoders,
    group_features,
    power_transforms,
    resampling,
    scaling,
    special_codes,
    supervised_binning,
    target_encoding,
    text_features,
)
from outfold.preprocessing.base import Drop, Step
from outfold.preprocessing.pipeline import FittedStep

_MAX_DISPLAYED_ITEMS = 4


def get_registered_steps() -> dict[str, type[Step]]:
    """Return the step classes defined so far, by name."""
    return dict(Step.registry)


def step_from_dict(entry: Mapping[str, Any]) -> Step:
    """Create the step that the recipe `entry` specifies: its name under "step", and its options."""
    options = dict(entry)
    name = options.pop("step", None)
    steps = get_registered_steps()
    if name is None:
        raise OptionError(
            f'A step with the options {format_names(options)} has no name. Add a line such as step = "Impute".'
        )
    if not isinstance(name, str) or name not in steps:
        raise build_unknown_name_error("step", name, sorted(steps))
    option_fields = {field.name: field for field in fields(steps[name]) if field.compare}
    for option in options:
        if option not in option_fields:
            raise OptionError(f"{name}: {build_unknown_name_error('option', option, option_fields)}")
    for option, field in option_fields.items():
        if option not in options and field.default is MISSING and field.default_factory is MISSING:
            raise OptionError(f"{name}: The option {option} is required.")
    return steps[name](**options)


def step_to_dict(step: Step) -> dict[str, Any]:
    """Return the recipe entry of `step`, without the options that have their default values."""
    try:
        return {"step": type(step).__name__, **msgspec.json.decode(msgspec.json.encode(step.get_changed_options()))}
    except TypeError as error:
        raise step.build_error(f"Its options cannot be written to a recipe. {error}.") from error


@dataclass(frozen=True)
class ChangeDescription:
    """What a fitted step does to one column."""

    column: str  # empty for a row step
    description: str


def describe_step(fitted: FittedStep) -> list[ChangeDescription]:
    """Describe each column that the step `fitted` writes or drops."""
    if fitted.row_counts:
        return [ChangeDescription("", f"{fitted.row_counts[0]:,} training rows became {fitted.row_counts[1]:,}")]
    phrases: dict[str, list[str]] = {}
    dropped, temporary = [], set[str]()
    for change in fitted.changes:
        if not isinstance(change, Drop):
            source = "" if change.source == change.output else f"{change.source}: "
            phrases.setdefault(change.output, []).append(source + _describe_op(change))
        elif phrases.pop(change.column, None) is None or change.column in fitted.columns:
            dropped.append(ChangeDescription(change.column, "dropped"))
        else:
            temporary.add(change.column)
    plan = Plan(tuple(change for change in fitted.changes if not isinstance(change, Drop)), tuple(phrases))
    if outputs := {op.output for op in plan.ops if op.output in phrases and temporary.intersection(op.inputs)}:
        lineage = plan.compute_lineage()
        phrases |= {name: [f"computed from {format_names(sorted(lineage[name]))}"] for name in outputs}
    return [ChangeDescription(column, ", then ".join(parts)) for column, parts in phrases.items()] + dropped


def format_step_summary(steps: Iterable[FittedStep], max_lines: int = 20) -> str:
    """Format each of `steps` with at most `max_lines` column descriptions."""
    lines = []
    for fitted in steps:
        descriptions = describe_step(fitted)
        width = max((len(entry.column) for entry in descriptions[:max_lines]), default=0)
        lines += [
            repr(fitted.step),
            *(f"  {entry.column:{width}}  {entry.description}" for entry in descriptions[:max_lines]),
        ]
        if len(descriptions) > max_lines or not descriptions:
            lines.append(
                f"  and {len(descriptions) - max_lines:,} more columns" if descriptions else "  no column was changed"
            )
    return "\n".join(
        "".join(character if character.isprintable() else repr(character)[1:-1] for character in line) for line in lines
    )


def _describe_op(op: ops.Op) -> str:
    match op:
        case ops.Fill():
            return f"missing becomes {_format_scalar(op.value)}"
        case ops.Flag():
            return f"is {_format_scalar(op.value)}"
        case ops.Clip():
            limits = {"at least": op.low, "at most": op.high}
            return " and ".join(
                f"{side} {_format_scalar(limit)}" for side, limit in limits.items() if limit is not None
            )
        case ops.Affine():
            shift = f" + {op.shift:.6g}" if op.shift else ""
            return f"(x - {op.center:.6g}) / {1 / op.scale if op.scale else np.inf:.6g}{shift}"
        case ops.Unary(function="boxcox" | "yeojohnson" | "glog"):
            return f"{op.function} with lambda {op.parameter:.6g}"
        case ops.Unary():
            return f"{op.function} {op.parameter:g}" if op.parameter else op.function
        case ops.Combine():
            return f"{op.operator} {format_names(op.others)}"
        case ops.Bucket():
            edges = _format_truncated_list(list(map(_format_scalar, op.edges[:12])), len(op.edges))
            return f"cut at {edges}" if edges else "one bin"
        case ops.Interpolate():
            return f"{op.x[0]:.6g}..{op.x[-1]:.6g} to {op.y[0]:.6g}..{op.y[-1]:.6g} by {len(op.x):,} points"
        case ops.Lookup():
            pairs = [
                f"{_format_scalar(key)} to {_format_scalar(value)}"
                for key, value in zip(op.keys[:_MAX_DISPLAYED_ITEMS], op.values, strict=False)
            ]
            unseen = "is an error" if op.strict else f"to {_format_scalar(op.unseen)}"
            return f"{_format_truncated_list(pairs, len(op.keys))}; unseen {unseen}"
        case ops.Contains():
            return f"contains {op.word!r}"
        case _:
            return " ".join([ops.OP_NAMES[type(op)].replace("_", " "), *map(str, list(vars(op).values())[2:])])


def _format_scalar(value: ops.Scalar) -> str:
    return "missing" if value is None else repr(value) if isinstance(value, str) else f"{value:.6g}"


def _format_truncated_list(items: list[str], count: int) -> str:
    return ", ".join(items) + (f" and {count - len(items):,} more" if count > len(items) else "")
