"""Adverse action reasons: the inputs that count against a row, with the user's codes and texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.scalar_parsing import parse_boolean
from outfold.data.table import Array, Table
from outfold.data.target import Label, Task
from outfold.exceptions import DataError, OptionError, build_unknown_name_error, format_names
from outfold.findings import Finding
from outfold.io.readers import TableSource, read_table
from outfold.model.explanation import ModelExplainer, find_class_index
from outfold.model.outputs import LabelArray, OutputColumns
from outfold.model.state import ModelState

_FILE_COLUMNS = ("column", "code", "text", "barred")
_MIN_EFFECT = 1e-12  # smaller contributions are rounding errors
_SIGN_BY_DIRECTION: dict[object, int] = {None: 1, "high": 1, "low": -1}


@dataclass(frozen=True)
class ReasonCode:
    """How one input column is reported as a reason."""

    code: str | None = None
    text: str | None = None
    is_barred: bool = False


type ReasonCodes = Mapping[str, ReasonCode]


def read_reason_codes(source: TableSource) -> dict[str, ReasonCode]:
    """Read a reason code table once, for repeated calls of `Model.predict_one`.

    Parameters
    ----------
    source : path or frame
        A table with the field `column`, and any of `code`, `text` and `barred`.

    Returns
    -------
    dict
        The entry of each listed column, to pass as `reason_codes`.
    """
    entries: dict[str, ReasonCode] = {}
    text_by_code: dict[str, str | None] = {}
    for name, code, text, barred in zip(*_read_fields(read_table(source)), strict=True):
        is_barred = barred is not None and parse_boolean(barred)
        if name is None or name in entries:
            problem = "a row without a column name" if name is None else f"two rows for the column {name!r}"
            raise DataError(f"`reason_codes=` has {problem}.")
        if is_barred is None:
            raise DataError(f"In `reason_codes=`, 'barred' must be yes, no or empty, and is {barred!r} for {name!r}.")
        if code is not None and not is_barred and text_by_code.setdefault(code, text) != text:
            raise DataError(f"In `reason_codes=`, the code {code!r} has two texts. Give its rows the same text.")
        entries[name] = ReasonCode(code, text, is_barred)
    return entries


def _read_fields(table: RawTable) -> list[list[str | None]]:
    """Return the stripped values of each of `_FILE_COLUMNS`, with None where empty or absent."""
    names = [table.find_column_name(name) for name in _FILE_COLUMNS]
    if names[0] is None or set(table.columns) - set(names):  # a misspelled 'barred' must not be ignored
        raise DataError(
            "`reason_codes=` needs the header 'column' with any of 'code', 'text' and 'barred', "
            f"and has {format_names(table.columns)}."
        )
    absent = [None] * table.row_count
    fields = (absent if name is None else cast_to_string(table.columns[name]).to_list() for name in names)
    return [[(value or "").strip() or None for value in values] for values in fields]


@dataclass(frozen=True, eq=False)
class AdverseReasons:
    """Selects up to `count` reasons per row. Inputs that share a code are one reason, with the sum of their effects."""

    count: int
    input_names: list[str]
    entries: ReasonCodes
    reason_indices: Array  # of each input; -1 if it is barred
    class_index: int | None  # of the adverse class
    scale: float  # the effect of a contribution of 1; negative if a low prediction of a regression is adverse
    has_points: bool  # whether the effects are a scorecard's points

    @classmethod
    def from_options(
        cls,
        model: ModelState,
        explain: int | None,
        adverse: int | None,
        reason_codes: TableSource | ReasonCodes | None,
        adverse_outcome: Label | None,
    ) -> AdverseReasons | None:
        """Validate the options of `Model.predict` against `model`. Return None if `adverse` is None."""
        if adverse is None:
            if reason_codes is not None or adverse_outcome is not None:
                raise OptionError("`reason_codes=` and `adverse_outcome=` need `adverse=`, the number of reasons.")
            return None
        if not isinstance(adverse, Integral) or adverse < 1:
            raise OptionError(f"`adverse=` must be a number of reasons, such as 4, not {adverse!r}.")
        if explain:
            raise OptionError("Pass `explain=` or `adverse=`, not both: they write the same columns.")
        entries, names = _resolve_entries(model, reason_codes), model.schema.input_names
        return cls(
            adverse,
            names,
            entries,
            _group_inputs(names, entries),
            *_resolve_outcome(model, adverse_outcome),
            model.score_scale is not None,
        )

    def compute_outputs(self, explainer: ModelExplainer, table: Table) -> OutputColumns:
        """Return the reasons of each row of `table` by descending effect, and nulls where a row has fewer."""
        contributions = self.scale * explainer.compute_explanation(table, self.class_index).contributions
        if self.has_points:  # undo the rounding error of the conversion from log-odds
            contributions = contributions.round(9)
        effects, rows = np.zeros((table.row_count, self.reason_indices.max() + 1)), np.arange(table.row_count)
        for input_index in np.flatnonzero(self.reason_indices >= 0):
            effects[:, self.reason_indices[input_index]] += contributions[:, input_index]
        outputs: OutputColumns = {}
        labels_by_field = self._list_labels()
        for rank in range(1, min(self.count, effects.shape[1]) + 1):
            largest = effects.argmax(axis=1)
            effect, effects[rows, largest] = effects[rows, largest], -np.inf
            main_inputs = np.where(self.reason_indices == largest[:, None], contributions, -np.inf).argmax(axis=1)
            indices = np.where(effect > _MIN_EFFECT, main_inputs, len(self.input_names))
            outputs |= {f"{name}_{rank}": LabelArray(indices, labels) for name, labels in labels_by_field.items()}
            outputs[f"effect_{rank}"] = np.where(effect > _MIN_EFFECT, effect, np.nan)
        return outputs

    def list_findings(self) -> list[Finding]:
        """Return a finding if the table of reason codes has codes or texts, and omits some inputs."""
        unlisted = tuple(name for name in self.input_names if name not in self.entries)
        if not unlisted or list(self._list_labels()) == ["reason"]:
            return []
        message = f"The reason codes do not list {format_names(unlisted)}."
        return [Finding("unlisted_reason", unlisted, message, "Such a reason has its column name and no code or text.")]

    def _list_labels(self) -> dict[str, list[str | None]]:
        """Return the output fields that have any value, with that of each input and then None."""
        entries = [self.entries.get(name, ReasonCode()) for name in self.input_names]
        fields: dict[str, Sequence[str | None]] = {
            "reason": self.input_names,
            "code": [entry.code for entry in entries],
            "text": [entry.text for entry in entries],
        }
        return {name: [*labels, None] for name, labels in fields.items() if any(labels)}


def _resolve_entries(model: ModelState, reason_codes: TableSource | ReasonCodes | None) -> ReasonCodes:
    if reason_codes is None:
        return {}
    entries = reason_codes if isinstance(reason_codes, Mapping) else read_reason_codes(reason_codes)
    known_names = dict.fromkeys(column.name for column in model.schema)
    for name, entry in entries.items():
        if not isinstance(entry, ReasonCode):
            raise OptionError("`reason_codes=` takes a file, a frame, or the result of outfold.read_reason_codes.")
        if name not in known_names:  # a misspelled name would leave a barred column reportable
            raise OptionError(f"In `reason_codes=`: {build_unknown_name_error('column', name, known_names)}")
    return entries


def _group_inputs(input_names: list[str], entries: ReasonCodes) -> Array:
    """Return the index of the reason of each of `input_names`, or -1 if it is barred."""
    index_by_key: dict[str | int, int] = {}
    indices = np.full(len(input_names), -1)
    for index, name in enumerate(input_names):
        if not (entry := entries.get(name, ReasonCode())).is_barred:
            indices[index] = index_by_key.setdefault(entry.code or index, len(index_by_key))
    if not index_by_key:
        raise OptionError("`adverse=` has no reason to report: the model has no input that is not barred.")
    return indices


def _resolve_outcome(model: ModelState, outcome: Label | None) -> tuple[int | None, float]:
    """Return the index of the adverse class, or None for a regression, and the effect of a contribution of 1."""
    target = model.target
    if target.task is Task.REGRESSION:
        if outcome not in _SIGN_BY_DIRECTION:
            raise OptionError(f"For a regression, `adverse_outcome=` must be 'high' or 'low', not {outcome!r}.")
        return None, _SIGN_BY_DIRECTION[outcome]
    if outcome is None and target.task is Task.MULTICLASS:
        raise OptionError(f"`adverse=` needs the adverse class in `adverse_outcome=`: {format_names(target.labels)}.")
    class_index = 1 if outcome is None else find_class_index(target, outcome, "adverse_outcome")
    if model.score_scale is None:
        return class_index, 1
    if class_index != 1:
        raise OptionError(
            f"A scorecard's reasons are the points lost toward its bad class, {target.labels[1]!r}. "
            f"To make {outcome!r} the bad class, fit it with `positive={outcome!r}`."
        )
    return class_index, model.score_scale.points_per_unit
