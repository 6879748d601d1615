"""The `against=` argument of `evaluate`: a second model, or a column of predictions."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from outfold.data.coercion_report import CoercionReport
from outfold.data.column_parsing import parse_numbers
from outfold.data.raw_table import RawTable
from outfold.data.schema import Role
from outfold.data.schema_inference import add_column_to_errors
from outfold.data.table import Array
from outfold.data.target import Task
from outfold.evaluation.comparison import Comparison, compare_predictions
from outfold.evaluation.training_overlap import find_training_rows, hash_model_inputs
from outfold.exceptions import DataError, OptionError, build_unknown_name_error, format_count
from outfold.findings import Finding
from outfold.losses.link import predict_class_indices
from outfold.metrics.prediction_set import PredictionSet
from outfold.metrics.scoring import get_metric
from outfold.model.model import Model
from outfold.workflow.keywords import FilePath
from outfold.workflow.model_argument import resolve_model


@dataclass(frozen=True, eq=False)
class ChallengerBatch:
    """A challenger's predictions for one batch: totals, or probabilities in the challenger's order of classes."""

    values: Array
    hashes: Array  # of each row's inputs
    coercion_report: CoercionReport | None = None


@dataclass(frozen=True, eq=False)
class Challenger:
    """The model or, if `model` is None, the column `name`, that the evaluated model is compared with."""

    name: str
    model: Model | None = None

    @classmethod
    def from_argument(
        cls, against: Model | FilePath, model: Model, raw_table: RawTable, output: FilePath | None
    ) -> Challenger:
        """Resolve `against`. A string is a column of `raw_table` if there is one, and otherwise a path."""
        if isinstance(against, str) and (name := raw_table.find_column_name(against)):
            if model.target.task is Task.MULTICLASS:
                raise OptionError("`against=` must be a model for a multiclass task, which has several probabilities.")
            return cls(name)
        if isinstance(against, str) and not Path(against).exists():
            raise build_unknown_name_error("model file or column", against, raw_table.columns)
        other = resolve_model(against, output, [])
        if set(other.target.labels) != set(model.target.labels):
            found, expected = (side.target.labels or "numbers" for side in (other, model))
            raise OptionError(f"The model in `against=` predicts {found}, and the evaluated one predicts {expected}.")
        return cls("other model" if isinstance(against, Model) else str(against), other)

    def predict_batch(self, raw_table: RawTable) -> ChallengerBatch:
        """Return the predictions for `raw_table`, with NaN where there is none."""
        if (model := self.model) is None:
            with add_column_to_errors(self.name):
                parsed = parse_numbers(raw_table.columns[self.name], raw_table.decimal_mark)
            return ChallengerBatch(np.asarray(parsed.values, np.float64), np.empty(0, np.uint64))
        table, report = model.coerce_input(raw_table)
        values = model.predict_response(table)
        for name in model.schema.get_names_by_role(Role.EXPOSURE):
            values = values * table.numbers(name)
        return ChallengerBatch(values, hash_model_inputs(model, table), report)

    def compare(
        self,
        model: Model,
        predictions: PredictionSet,
        batches: list[ChallengerBatch],
        row_indices: Array,
        metrics: list[str],
    ) -> tuple[Comparison, list[Finding]]:
        """Compare the `predictions` of `model` with the `row_indices` of `batches`, by `metrics`."""
        findings = self._check_model_inputs(batches, row_indices)
        values = np.concatenate([batch.values for batch in batches])[row_indices]
        is_present = np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        if not is_present.any():
            raise DataError(f"`against=` needs numeric predictions, and {self.name!r} has none for these rows.")
        if not is_present.all():
            message = f"{self.name!r} has no prediction for {format_count(int((~is_present).sum()), 'row')}."
            findings.append(Finding("comparison", (), message, "The comparison uses the other rows."))
            predictions, values = predictions.take(np.flatnonzero(is_present)), values[is_present]
        is_rank_only = values.ndim < predictions.y_pred.ndim and not 0 <= values.min() <= values.max() <= 1
        other = self._build_prediction_set(model, predictions, values)
        if is_rank_only:
            is_descending = (get_metric("gini").score(other).value or 0) < 0
            other = self._build_prediction_set(model, predictions, -values) if is_descending else other
            message = f"{self.name!r} has values outside 0 to 1, so it is a score and not a probability."
            action = (
                f"Only its ranking is compared. {'Low' if is_descending else 'High'} scores are the positive class."
            )
            findings.append(Finding("comparison", (self.name,), message, action))
        return compare_predictions(self.name, predictions, other, metrics, is_rank_only), findings

    def _build_prediction_set(self, model: Model, predictions: PredictionSet, values: Array) -> PredictionSet:
        """Return `predictions` with `values`. A model applies its own threshold, and a column that of `model`."""
        if predictions.task is Task.REGRESSION:
            return replace(predictions, y_pred=values)
        source = self.model or model
        values = values if self.model else np.column_stack([1 - values, values])
        order = np.array([source.target.labels.index(label) for label in model.target.labels])
        classes = np.argsort(order)[predict_class_indices(values, source.decision_threshold)]
        return replace(predictions, y_pred=values[:, order], predicted_classes=classes)

    def _check_model_inputs(self, batches: list[ChallengerBatch], row_indices: Array) -> list[Finding]:
        if self.model is None:
            return []
        first_report, *reports = (batch.coercion_report for batch in batches if batch.coercion_report)
        sum(reports, first_report).check_parse_rate()
        if self.model.validation is None:
            return []
        hashes = np.concatenate([batch.hashes for batch in batches])[row_indices]
        return [
            replace(finding, message=f"For the model in the comparison: {finding.message}")
            for finding in find_training_rows(self.model.validation.training_rows, hashes)
        ]
