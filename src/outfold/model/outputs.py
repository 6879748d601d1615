"""The output columns of a prediction, shared by batch and single-row scoring."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np
import polars as pl

from outfold.data.id_detection import has_id_name
from outfold.data.raw_table import RawTable
from outfold.data.schema import Schema
from outfold.data.table import Array
from outfold.data.target import Label, Target, Task
from outfold.losses.link import predict_class_indices
from outfold.model.explanation import Explanation


@dataclass(frozen=True, eq=False)
class LabelArray:
    """A dictionary-encoded column: row i has the value `labels[indices[i]]`."""

    indices: Array
    labels: Sequence[Label | None]


type OutputColumns = dict[str, Array | LabelArray]  # NaN is output as null


def build_prediction_outputs(
    target: Target, estimate: Array, threshold: float | Array, exposure: Array | None
) -> OutputColumns:
    """Return `prediction`, with the class probabilities in `estimate` or, if there is an `exposure`, the `rate`."""
    if target.task is not Task.REGRESSION:
        probabilities = dict(zip(target.probability_columns, np.ascontiguousarray(estimate.T), strict=True))
        return {"prediction": LabelArray(predict_class_indices(estimate, threshold), target.labels), **probabilities}
    return {"prediction": estimate} if exposure is None else {"prediction": estimate * exposure, "rate": estimate}


def build_reason_outputs(explanation: Explanation, input_names: Sequence[str], reason_count: int) -> OutputColumns:
    """Return each row's base value, its `reason_count` largest contributions and the sum of the others."""
    outputs: OutputColumns = {"base": explanation.base_values}
    remaining, magnitudes = explanation.contributions.copy(), np.abs(explanation.contributions)
    rows = np.arange(len(remaining))
    for rank in range(1, min(reason_count, len(input_names)) + 1):
        largest = magnitudes.argmax(axis=1)
        outputs |= {f"reason_{rank}": LabelArray(largest, input_names), f"effect_{rank}": remaining[rows, largest]}
        remaining[rows, largest], magnitudes[rows, largest] = 0, -1
    return outputs | {"effect_other": remaining.sum(axis=1)}


def to_series(outputs: OutputColumns) -> dict[str, pl.Series]:
    """Return `outputs` as Polars series."""
    return {
        name: pl.Series(values.labels).gather(values.indices)
        if isinstance(values, LabelArray)
        else pl.Series(values, nan_to_null=True)
        for name, values in outputs.items()
    }


def to_record(outputs: OutputColumns) -> dict[str, Any]:
    """Return the single row of `outputs` as Python scalars."""
    return {name: _to_scalar(values) for name, values in outputs.items()}


def _to_scalar(values: Array | LabelArray) -> Any:
    if isinstance(values, LabelArray):
        return values.labels[values.indices.item()]
    return None if isnan(value := values.item()) else value


def build_prediction_series(
    target: Target, estimate: Array, threshold: float | Array, exposure: Array | None
) -> dict[str, pl.Series]:
    """Return the result of `build_prediction_outputs` as Polars series."""
    return to_series(build_prediction_outputs(target, estimate, threshold, exposure))


def resolve_id_names(id_names: Iterable[str], output_names: Collection[str]) -> dict[str, str]:
    """Return the output name of each of `id_names`, with the suffix `_id` if it collides with `output_names`."""
    return {name: f"{name}_id" if name in output_names else name for name in id_names}


def prepend_id_columns(schema: Schema, raw_table: RawTable, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Return a frame of the id columns of `raw_table`, followed by `columns`.

    They are those of `schema`, and any column named as an id that training did not have.
    """
    known_names = {raw_table.find_column_name(column.name) for column in schema}
    new_names = [name for name in raw_table.columns if name not in known_names and has_id_name(name)]
    names = resolve_id_names([*filter(raw_table.find_column_name, schema.id_names), *new_names], columns)
    return pl.DataFrame({names[name]: raw_table.get_verbatim_column(name) for name in names} | columns)
