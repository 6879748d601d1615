"""The fitted model, which maps raw rows to predictions."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from outfold.data.raw_table import RawTable
from outfold.data.table import Table
from outfold.data.target import Label
from outfold.exceptions import DataWarning, ModelFileError
from outfold.findings import Finding
from outfold.io.readers import TableSource, read_table
from outfold.io.writers import convert_to_source_library
from outfold.model.archive import write_archive
from outfold.model.codec import serialize_model
from outfold.model.explanation import describe_contribution_scale
from outfold.model.members import build_member_columns, extract_members
from outfold.model.outputs import (
    resolve_id_names,
)
from outfold.model.rating_frame import build_rating_frame
from outfold.model.rating_table import get_rating_table
from outfold.model.reason_codes import AdverseReasons, ReasonCodes
from outfold.model.record import RecordReader
from outfold.model.scoring import ScoringModel
from outfold.model.shap_conversion import convert_to_shap


@dataclass(frozen=True, eq=False, repr=False)
class Model(ScoringModel):
    """An immutable fitted model, with its parsing and feature engineering. `fit` and `load` create it.

    Attributes
    ----------
    schema : Schema
        The role, type and parsing rules of each training column.
    target : Target
        The target's name, the task and the class labels.
    metric : str
        The metric that the model was fitted for.
    threshold : float
        The probability above which a binary model predicts the positive class.
    ordinal_thresholds : tuple of float
        For the metric qwk, the values of the expected class index at which the predicted class increases.
    bounds : tuple of (float or None)
        The limits to which a regression's estimates are clipped. None is unbounded.
    """

    def predict(
        self,
        data: TableSource,
        explain: int | None = None,
        interval: float | None = None,
        *,
        adverse: int | None = None,
        reason_codes: TableSource | ReasonCodes | None = None,
        adverse_outcome: Label | None = None,
    ) -> Any:
        """Predict every row of `data`.

        Parameters
        ----------
        data : str, path-like or DataFrame
            A table with the columns in `required_column_names`.
        explain : int, optional
            The number of reason codes per row. It adds `base`, `reason_<n>`, `effect_<n>` and `effect_other`, which
            hold SHAP values on the scale that `effect_scale` describes.
        interval : float, optional
            The coverage of a regression's prediction interval, such as 0.9. It adds `lower` and `upper`.
        adverse : int, optional
            The most adverse action reasons per row. It adds `reason_<n>` and `effect_<n>` for the inputs that count
            against the row, and nulls where it has fewer.
        reason_codes : path, frame or dict, optional
            A table of `column`, `code`, `text` and `barred`, or the result of `read_reason_codes`. It adds `code_<n>`
            and `text_<n>`.
        adverse_outcome : label, "high" or "low", optional
            The unfavorable outcome. By default it is the positive class, or a high prediction of a regression.

        Returns
        -------
        DataFrame
            The id columns, `prediction`, and any class probabilities, `score` or `rate`, in row order. It is a
            pandas frame if `data` is one, else a Polars frame.

        Warns
        -----
        DataWarning
            For drift, and for values that are unparsable, unseen or unexpectedly missing.
        """
        self.validate_predict_options(explain, interval)
        reasons = AdverseReasons.from_options(self, explain, adverse, reason_codes, adverse_outcome)
        raw_table, table = self._read_input(data, reasons.list_findings() if reasons else ())
        frame = self.build_prediction_frame(raw_table, table, explain, interval, reasons)
        return convert_to_source_library(frame, data)

    def predict_one(
        self,
        row: Mapping[str, Any],
        explain: int | None = None,
        interval: float | None = None,
        *,
        adverse: int | None = None,
        reason_codes: TableSource | ReasonCodes | None = None,
        adverse_outcome: Label | None = None,
    ) -> dict[str, Any]:
        """Predict one `row` with low latency. This method is thread-safe and fork-safe.

        Parameters
        ----------
        row : mapping
            A value for each of `required_column_names`, with None for a missing value.
        explain : int, optional
            The number of reason codes, as in `predict`.
        interval : float, optional
            The coverage of the prediction interval, as in `predict`.
        adverse, reason_codes, adverse_outcome : optional
            As in `predict`. Pass the result of `read_reason_codes`, so that no call reads a file.

        Returns
        -------
        dict
            The columns of `predict` for this row, as Python scalars.

        Raises
        ------
        InputError
            If a required key is absent or a value cannot be parsed.
        """
        self.validate_predict_options(explain, interval)
        reasons = AdverseReasons.from_options(self, explain, adverse, reason_codes, adverse_outcome)
        values, ids = self._record_reader.read_record(row)
        outputs = self.predict_values(values, explain, interval, reasons)
        return {alias: ids[name] for name, alias in resolve_id_names(ids, outputs).items()} | outputs

    def predict_learners(self, data: TableSource) -> Any:
        """Predict every row of `data` with each ensemble member alone.

        Parameters
        ----------
        data : str, path-like or DataFrame
            A table with the columns in `required_column_names`.

        Returns
        -------
        DataFrame
            The columns of `FitResult.learner_oof`: each member's prediction or probability of the positive class, or
            `<member>_<label>` for each class of a multiclass task. It is a pandas frame if `data` is one.
        """
        if not self.members:
            raise ModelFileError("This model does not record its learners, as no format-1 model does. Fit it again.")
        table = self._read_input(data)[1]
        exposure = 1.0 if self._exposure_name is None else self.get_exposure(table)
        predictions = ((name, model.predict_response(table) * exposure) for name, model in self._member_models.items())
        return convert_to_source_library(pl.DataFrame(build_member_columns(self.target, predictions)), data)

    def predict_contributions(self, data: TableSource, label: Label | None = None) -> Any:
        """Return the SHAP values of every row of `data`, on the scale that `effect_scale` describes.

        Parameters
        ----------
        data : str, path-like or DataFrame
            A table with the columns in `required_column_names`.
        label : str, number or bool, optional
            The class to explain. By default it is the positive class, or each row's most probable one of several.

        Returns
        -------
        DataFrame
            A column for each input, then `base`. Each row adds up to its raw prediction, before any clipping to
            `bounds`. It is a pandas frame if `data` is one.
        """
        explanation = self.compute_explanation(self._read_input(data)[1], label)
        return convert_to_source_library(pl.DataFrame(explanation.to_columns(self.schema.input_names)), data)

    def build_shap_explanation(self, data: TableSource, label: Label | None = None) -> Any:
        """Return the result of `predict_contributions` as a `shap.Explanation`, which `shap.plots` takes.

        Parameters
        ----------
        data : str, path-like or DataFrame
            A table with the columns in `required_column_names`.
        label : str, number or bool, optional
            The class to explain, as in `predict_contributions`.
        """
        table = self._read_input(data)[1]
        return convert_to_shap(self.compute_explanation(table, label), table, self.schema.input_names)

    def warm_up(self) -> None:
        """Do the one-time work of the first `predict_one` call, including that for `explain` and `interval`.

        Call it when a service starts, before it forks its workers. It changes no prediction.

        Notes
        -----
        It builds the lookup tables and compiles the plans. A model with over 1,000 trees or 50,000 leaves also loads a
        Numba kernel.
        """
        # Reading a cached property computes it.
        _ = self._exposure_name, self._offset_name, self._record_reader, self._explainer, self.score_scale
        _ = [(column.vocabulary, column.high_precision_values_by_float32) for column in self._required_columns]
        self.additive_model.warm_up()
        if self.intervals:
            self.intervals.scale_model.warm_up()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model atomically to a file that `load` reads. Equal models give identical files.

        Parameters
        ----------
        path : str or path-like
            The file to create or replace, by convention with the suffix `.outfold`.

        Raises
        ------
        LimitError
            If the model exceeds 1 GB uncompressed.
        """
        write_archive(Path(path), serialize_model(self))

    @property
    def required_column_names(self) -> list[str]:
        """The columns that a table must have to be scored."""
        return [column.name for column in self._required_columns]

    @property
    def rating_table(self) -> pl.DataFrame | None:
        """The bands of a glm or a scorecard, as `export(to="table")` writes them. It is None for any other model."""
        table = get_rating_table(self.additive_model)
        return build_rating_frame(self, table) if table else None

    @property
    def effect_scale(self) -> str:
        """A description of the quantity that an explanation's base value and contributions add up to."""
        return describe_contribution_scale(self.link, has_exposure=self._exposure_name is not None)

    def __repr__(self) -> str:
        return f"<Model of {self.target.name!r}: {self.target.task}, from {len(self.schema.input_names):,} columns>"

    def _read_input(self, data: TableSource, findings: Iterable[Finding] = ()) -> tuple[RawTable, Table]:
        """Return `data` as read and as coerced, and warn about `findings` and about those of its values."""
        raw_table = read_table(data)
        table, report = self.coerce_input(raw_table)
        report.check_parse_rate()
        for finding in (*findings, *self.collect_findings(report, self.reference_histograms.compute_for_table(table))):
            warnings.warn(f"{finding.message} {finding.action}", DataWarning, stacklevel=3)
        return raw_table, table

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self._required_columns, self.schema.id_names)

    @cached_property
    def _member_models(self) -> dict[str, Model]:
        members = extract_members(self.additive_model, self.members)
        return {name: replace(self, additive_model=model, members=()) for name, model in members}
