"""The scoring of coerced tables and rows, which the public methods of a model, the commands and the server share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from outfold.data.coercion import coerce_table
from outfold.data.coercion_report import CoercionReport
from outfold.data.raw_table import RawTable
from outfold.data.schema import SCORING_ROLES, Column, Role
from outfold.data.table import Array, Table
from outfold.data.target import Label, Task
from outfold.exceptions import DataError, OptionError
from outfold.findings import Finding
from outfold.losses.link import add_offset
from outfold.model.additive_model import AdditiveModel
from outfold.model.bounds import UNBOUNDED, clip_to_bounds
from outfold.model.conformal import PREDICTION_COLUMN, add_prediction_column
from outfold.model.explanation import Explanation, ModelExplainer, find_class_index
from outfold.model.outputs import (
    OutputColumns,
    build_prediction_outputs,
    build_reason_outputs,
    prepend_id_columns,
    to_record,
    to_series,
)
from outfold.model.reason_codes import AdverseReasons
from outfold.model.record import build_single_row_table
from outfold.model.state import ModelState
from outfold.plan.row import RowValue
from outfold.stats.drift import TableHistograms, detect_drift


@dataclass(frozen=True, eq=False, repr=False)
class ScoringModel(ModelState):
    """The state of a model, with the methods that score coerced values."""

    def predict_values(
        self,
        values: dict[str, RowValue],
        explain: int | None = None,
        interval: float | None = None,
        reasons: AdverseReasons | None = None,
    ) -> dict[str, Any]:
        """Return the result of `predict_one` for one row's coerced `values`, without id columns."""
        outputs = self._compute_outputs(
            add_offset(self.additive_model.predict_raw_row(values), self._read_offset(values)),
            None if self._exposure_name is None else self._validate_exposure(np.array([values[self._exposure_name]])),
            interval,
            lambda model, prediction: model.predict_raw_row(values | {PREDICTION_COLUMN: prediction.item()}),
            self.compute_explanation(build_single_row_table(self._required_columns, values)) if explain else None,
            explain or 0,
        )
        if reasons:
            outputs |= reasons.compute_outputs(self._explainer, build_single_row_table(self._required_columns, values))
        return to_record(outputs)

    def validate_predict_options(self, explain: int | None, interval: float | None) -> None:
        """Raise OptionError if `explain` or `interval` is invalid for this model."""
        if explain is not None and (not isinstance(explain, Integral) or explain < 0):
            raise OptionError(f"`explain=` must be a number of reasons, such as 3, not {explain!r}.")
        if interval is None:
            return
        if self.target.task is not Task.REGRESSION:
            raise OptionError(f"`interval=` is for regression. This {self.target.task} model predicts probabilities.")
        if self.intervals is None:
            raise OptionError("`interval=` needs out-of-fold residuals, and this model has none.")
        self.intervals.get_conformal_quantile(interval)

    def coerce_input(self, raw_table: RawTable) -> tuple[Table, CoercionReport]:
        """Return the required columns of `raw_table` with their training types, and a report of invalid values."""
        return coerce_table(raw_table, self._required_columns)

    def collect_findings(self, report: CoercionReport, histograms: TableHistograms) -> list[Finding]:
        """Return the findings of `report`, and the drift of `histograms` from `reference_histograms`."""
        return [*report.to_findings(), *detect_drift(self.reference_histograms, histograms)]

    def get_exposure(self, table: Table) -> Array | None:
        """Return the validated exposure column of `table`, or None if the model has no exposure."""
        return None if self._exposure_name is None else self._validate_exposure(table.numbers(self._exposure_name))

    def predict_raw(self, table: Table) -> Array:
        """Return the predictions for `table` on the scale of the link, with any offset and without the exposure."""
        return add_offset(self.additive_model.predict_raw(table), self._read_offset(table.columns))

    def predict_response(self, table: Table) -> Array:
        """Return the class probabilities for `table`, or the expected target per unit of exposure."""
        return clip_to_bounds(self.link.inverse_transform(self.predict_raw(table)), self.bounds)

    def compute_explanation(self, table: Table, label: Label | None = None) -> Explanation:
        """Return the base value of each row of `table`, and the contribution of each of `schema.input_names`."""
        class_index = None if label is None else find_class_index(self.target, label, "label")
        explanation, offset = self._explainer.compute_explanation(table, class_index), self._read_offset(table.columns)
        if offset is not None and class_index == 0:
            offset = -offset
        return explanation if offset is None else explanation._replace(base_values=explanation.base_values + offset)

    def predict_outputs(
        self,
        table: Table,
        explain: int | None = None,
        interval: float | None = None,
        reasons: AdverseReasons | None = None,
    ) -> OutputColumns:
        """Return the output columns of `predict` for the coerced `table`, without id columns."""
        outputs = self._compute_outputs(
            self.predict_raw(table),
            self.get_exposure(table),
            interval,
            lambda model, prediction: model.predict_raw(add_prediction_column(table, prediction)),
            self.compute_explanation(table) if explain else None,
            explain or 0,
        )
        return outputs | reasons.compute_outputs(self._explainer, table) if reasons else outputs

    def build_prediction_frame(
        self,
        raw_table: RawTable,
        table: Table,
        explain: int | None = None,
        interval: float | None = None,
        reasons: AdverseReasons | None = None,
    ) -> pl.DataFrame:
        """Return the id columns of `raw_table`, followed by the outputs for its coerced form `table`."""
        outputs = self.predict_outputs(table, explain, interval, reasons)
        return prepend_id_columns(self.schema, raw_table, to_series(outputs))

    def _compute_outputs(
        self,
        raw: Array,
        exposure: Array | None,
        interval: float | None,
        predict_log_scale: Callable[[AdditiveModel, Array], Array],
        explanation: Explanation | None,
        reason_count: int,
    ) -> OutputColumns:
        """Return the output columns for the `raw` predictions of a table or of one row."""
        unclipped = self.link.inverse_transform(raw)
        estimate = clip_to_bounds(unclipped, self.bounds)
        outputs = build_prediction_outputs(self.target, estimate, self.decision_threshold, exposure)
        if self.score_scale:
            outputs["score"] = self.score_scale.compute_scores(raw[:, 0])
        if interval is not None and self.intervals:
            prediction = np.asarray(outputs["prediction"])
            log_scale = predict_log_scale(self.intervals.scale_model, prediction)
            limits = self.intervals.compute_bounds(self.link, prediction, log_scale, interval)
            outputs |= {name: clip_to_bounds(limit, self.bounds) for name, limit in limits.items()}
        if explanation is not None:
            outputs |= build_reason_outputs(explanation, self.schema.input_names, reason_count)
            if self.bounds != UNBOUNDED:  # the contributions must still add up to the prediction
                correction = self.link.transform(estimate) - self.link.transform(unclipped)
                outputs["effect_other"] = np.asarray(outputs["effect_other"]) + correction
        return outputs

    def _validate_exposure(self, exposure: Array) -> Array:
        if not (exposure >= 0).all():
            raise DataError(f"The exposure {self._exposure_name!r} must be a number of at least 0 in every row.")
        return exposure

    def _read_offset(self, values: Mapping[str, Any]) -> Array | None:
        """Return the validated offset among the `values` of a table or of one row, or None if the model has none."""
        if self._offset_name is None:
            return None
        offset = np.array(values[self._offset_name], np.float64, ndmin=1)
        if np.isnan(offset).any():
            raise DataError(f"The offset {self._offset_name!r} must be a number in every row.")
        return offset

    @cached_property
    def _offset_name(self) -> str | None:
        return self.schema.get_name_by_role(Role.OFFSET)

    @cached_property
    def _exposure_name(self) -> str | None:
        return self.schema.get_name_by_role(Role.EXPOSURE)

    @cached_property
    def _required_columns(self) -> list[Column]:
        return [column for column in self.schema if column.keep or column.role in SCORING_ROLES]

    @cached_property
    def _explainer(self) -> ModelExplainer:
        # A format-1 model, which has no members, must reproduce its explanations: it divides derived features equally.
        histograms = self.reference_histograms.columns if self.members else {}
        return ModelExplainer(self.additive_model, self.schema.input_names, histograms)
