"""Predictions in the columns of a competition's sample submission."""

import re
from dataclasses import dataclass

import polars as pl

from outfold.data.raw_table import RawTable, cast_to_string
from outfold.data.scalar_parsing import compute_category_key, format_scalar, normalize_text, parse_number
from outfold.data.target import Task
from outfold.exceptions import DataError, format_names
from outfold.findings import Finding
from outfold.model.model import Model

_LABEL_METRICS = ("accuracy", "f1")


@dataclass(frozen=True)
class SubmissionTemplate:
    """A sample submission, with the model output that fills each of its `output_columns`."""

    sample_table: RawTable
    output_columns: dict[str, str]

    @classmethod
    def from_sample(cls, model: Model, sample_table: RawTable) -> SubmissionTemplate:
        """Match the columns of `sample_table` to the outputs of `model`."""
        if class_columns := _match_class_columns(model, list(sample_table.columns)):
            return cls(sample_table, class_columns)
        name = sample_table.find_column_name(model.target.name) or list(sample_table.columns)[-1]
        is_probability = model.target.task is Task.BINARY and not _expects_labels(model, sample_table.columns[name])
        return cls(sample_table, {name: model.target.probability_columns[1] if is_probability else "prediction"})

    def fill_batch(self, raw_table: RawTable, predictions: pl.DataFrame, start_row: int) -> pl.DataFrame:
        """Return the submission's rows for the batch `raw_table`, which begins at `start_row`."""
        columns, is_within_sample = {}, start_row + raw_table.row_count <= self.sample_table.row_count
        for index, name in enumerate(self.sample_table.columns):
            if name in self.output_columns:
                columns[name] = predictions[self.output_columns[name]]
            elif raw_table.find_column_name(name):
                columns[name] = raw_table.get_verbatim_column(name)
            elif index == 0 and is_within_sample:  # an id that only the sample has
                columns[name] = self.sample_table.columns[name].slice(start_row, raw_table.row_count)
            else:
                raise DataError(
                    f"The sample submission has the column {name!r}, which {raw_table.name} lacks and the model does "
                    f"not predict (it fills {format_names(self.output_columns)}). Check that it is the right sample."
                )
        return pl.DataFrame(columns)

    def check_row_count(self, row_count: int) -> list[Finding]:
        """Return a finding if `row_count` scored rows do not match the sample."""
        if row_count == self.sample_table.row_count:
            return []
        message = f"The sample submission has {self.sample_table.row_count:,} rows, but {row_count:,} were scored."
        return [Finding("submission_rows", (), message, "Check that the table is the competition's test file.")]


def _match_class_columns(model: Model, names: list[str]) -> dict[str, str]:
    """Return the column of each class, named by its label (`3`) or ending in it (`Class_3`), or none."""
    outputs = dict(zip(_normalize_labels(model), model.target.probability_columns, strict=True))
    for extract_label in (
        compute_category_key,
        lambda name: re.sub(r"^[^\W\d_]+[\W_]*", "", normalize_text(name)),
        lambda name: normalize_text(name).split("_")[-1],
    ):
        matches = {name: outputs[extract_label(name)] for name in names if extract_label(name) in outputs}
        if len(matches) == len(set(matches.values())) == len(model.target.labels):
            return matches
    return {}


def _expects_labels(model: Model, values: pl.Series) -> bool:
    """Return whether the sample's `values` are labels. For one constant number, the model's metric decides."""
    keys = {compute_category_key(text) for text in cast_to_string(values).drop_nulls().unique()}
    if any(parse_number(key) is None for key in keys):
        return True
    return keys <= set(_normalize_labels(model)) and (len(keys) == 2 or model.metric in _LABEL_METRICS)


def _normalize_labels(model: Model) -> list[str]:
    return [compute_category_key(format_scalar(label) or "") for label in model.target.labels]
