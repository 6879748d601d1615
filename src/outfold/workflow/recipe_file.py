"""recipe.toml: the schema, steps and learners of a fit, which a user can edit and reuse."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

import outfold.steps  # noqa: F401 - registers Select
from outfold.data.column_options import ColumnDeclaration
from outfold.data.schema import Column
from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.learners.config import Learner
from outfold.preprocessing.base import Step
from outfold.preprocessing.registry import step_from_dict, step_to_dict
from outfold.training.config import build_candidates

_HEADER = """\
# What outfold selected for this table. Edit it, and pass it back with `outfold fit --recipe`.
# The choices were made on the rows with this fingerprint, so a score from reusing them there is optimistic.
"""
_COLUMN_KEYS = ("name", "role", "level", "kind", "keep")
_OPTIONAL_COLUMN_KEYS = ("format", "category_order", "is_carried")  # written only where they are set


@dataclass(frozen=True)
class RecipeFile:
    """The contents of a recipe."""

    fingerprint: str = ""
    search_features: bool = True  # derive more features after the steps; by default, only if there are none
    columns: Sequence[ColumnDeclaration | Column] = ()
    steps: Sequence[Step] = ()
    learners: Sequence[Learner] = ()

    def to_toml(self) -> str:
        """Return the text of recipe.toml."""
        content = {
            "fingerprint": self.fingerprint,
            "search_features": self.search_features,
            "columns": list(map(_format_column, self.columns)),
            "steps": [step_to_dict(step) for step in self.steps],
            "learners": [{key: value for key, value in vars(learner).items() if value} for learner in self.learners],
        }
        return _HEADER + tomli_w.dumps(content)


def read_recipe(source: Any) -> RecipeFile:
    """Return the recipe of `source`: a path, a `Recipe`, a list of steps and learners, or None."""
    if not isinstance(source, str | PathLike):
        entries = tuple(getattr(source, "steps", source) or ())
        steps = [entry for entry in entries if not isinstance(entry, Learner)]
        for step in (step for step in steps if not isinstance(step, Step)):
            raise OptionError(f"{step!r} is neither a step nor a learner. Give an instance, such as steps.Impute().")
        learners = _assign_unique_names(
            [_parse_learner(vars(entry)) for entry in entries if isinstance(entry, Learner)]
        )
        return RecipeFile(search_features=not steps, steps=steps, learners=learners)
    try:
        return _parse_recipe(tomllib.loads(Path(source).read_text("utf-8-sig")))
    except OSError as error:
        raise OptionError(f"The recipe {source} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise OptionError(f"In the recipe {source}: {error}") from error


def _parse_recipe(content: dict[str, Any]) -> RecipeFile:
    _require_known_keys(content, [option.name for option in fields(RecipeFile)])
    columns, steps, learners = (
        msgspec.convert(content.get(key, []), list[dict[str, Any]]) for key in ("columns", "steps", "learners")
    )
    return RecipeFile(
        fingerprint=str(content.get("fingerprint", "")),
        search_features=msgspec.convert(content.get("search_features", not steps), bool),
        columns=[_parse_column(entry) for entry in columns],
        steps=[step_from_dict(entry) for entry in steps],
        learners=_assign_unique_names([_parse_learner(entry) for entry in learners]),
    )


def _format_column(column: ColumnDeclaration | Column) -> dict[str, Any]:
    keys = (*_COLUMN_KEYS, *(key for key in _OPTIONAL_COLUMN_KEYS if getattr(column, key)))
    return {key: msgspec.to_builtins(getattr(column, key)) for key in keys}


def _parse_column(entry: dict[str, Any]) -> ColumnDeclaration:
    _require_known_keys(entry, (*_COLUMN_KEYS, *_OPTIONAL_COLUMN_KEYS, "missing_codes"))
    return msgspec.convert(entry, ColumnDeclaration)


def _parse_learner(entry: dict[str, Any]) -> Learner:
    _require_known_keys(entry, [option.name for option in fields(Learner)])
    learner = msgspec.convert(entry, Learner)
    if not all(learner.grid.values()) or (learner.rounds is not None and learner.rounds < 1) or learner.refits < 1:
        raise OptionError(
            "A learner needs at least one round and one refit, and at least one value for each entry of its grid."
        )
    build_candidates([learner])  # validates the kind and the parameters
    return learner


def _assign_unique_names(learners: list[Learner]) -> list[Learner]:
    names = [learner.name or learner.kind for learner in learners]
    return [
        replace(learner, name=name if names.count(name) == 1 else f"{name} {number}")
        for number, (name, learner) in enumerate(zip(names, learners, strict=True), 1)
    ]


def _require_known_keys(entry: Mapping[str, Any], known_keys: Sequence[str]) -> None:
    for key in entry:
        if key not in known_keys:
            raise build_unknown_name_error("option", key, known_keys)
