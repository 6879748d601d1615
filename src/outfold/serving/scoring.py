"""Scoring of JSON rows with one version of a model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf, isfinite, nan
from typing import Any

from outfold.data.schema import SCORING_ROLES
from outfold.data.table import Kind
from outfold.data.target import Label, Task
from outfold.exceptions import InputError
from outfold.model.model import Model
from outfold.model.outputs import LabelArray, OutputColumns, resolve_id_names
from outfold.model.reason_codes import AdverseReasons, ReasonCodes
from outfold.model.record import RecordReader, build_record_table
from outfold.model.tree_component import TreeSum
from outfold.plan.row import RowValue
from outfold.serving.protocol import JsonObject, RequestError

WARNINGS_KEY = "warnings"
UNSEEN_CATEGORY, NEW_MISSING_VALUE = "unseen_category", "new_missing_value"

_MAX_ROW_BACKEND_ROWS = 8  # more rows are faster as a table
_WARM_UP_ROWS = 64  # enough for the batch kernels


@dataclass(frozen=True)
class ReasonSettings:
    """The keywords of `Model.predict_one` that a server's owner sets for the requests with `adverse`."""

    reason_codes: ReasonCodes | None = None
    adverse_outcome: Label | None = None


@dataclass(frozen=True)
class ScoredRows:
    """The response's `records`, with the values that the metrics count."""

    records: list[JsonObject]
    scores: list[float]
    warnings: list[dict[str, str]]


class ServedModel:
    """A `model` whose one-time work is done, and the SHA-256 `digest` of its file. It is thread-safe."""

    def __init__(self, model: Model, digest: str, settings: ReasonSettings) -> None:
        self.model, self.digest, self._settings = model, digest, settings
        self.columns = [model.schema[name] for name in model.required_column_names]
        self.id_names = model.schema.id_names
        self._reader = RecordReader(self.columns, self.id_names)
        self._probability_names = model.target.probability_columns
        self._placeholder_row: dict[str, RowValue] = {
            column.name: (1.0 if column.role in SCORING_ROLES else nan)
            if column.kind in (Kind.NUMBER, Kind.DATE)
            else None
            for column in self.columns
        }
        self._warm_up()

    def resolve_options(
        self, explain: int | None = None, interval: float | None = None, adverse: int | None = None
    ) -> dict[str, Any]:
        """Return a request's options as keywords of `Model.predict_outputs`, or raise OptionError."""
        self.model.validate_predict_options(explain, interval)
        reasons = None
        if adverse is not None:
            reasons = AdverseReasons.from_options(self.model, explain, adverse, **vars(self._settings))
        return {"explain": explain, "interval": interval, "reasons": reasons}

    def score_rows(self, rows: Sequence[JsonObject], options: Mapping[str, Any]) -> ScoredRows:
        """Return what `predict_one` gives for each of `rows` with the keywords `options`, and any warnings."""
        keywords, coerced_rows = self.resolve_options(**options), []
        for index, row in enumerate(rows):
            with self._locate_errors(index):
                coerced_rows.append(self._reader.coerce_record(row))
        all_outputs = self._predict_rows([values for values, _ in coerced_rows], keywords)
        scored = ScoredRows([], [], [])
        for index, ((values, ids), outputs) in enumerate(zip(coerced_rows, all_outputs, strict=True)):
            score = self._get_score(outputs)
            if score is None or not isfinite(score) or outputs["prediction"] in (inf, -inf):
                raise RequestError("The prediction overflows. Check the row for extremely large numbers.", row=index)
            scored.scores.append(score)
            aliases = resolve_id_names(ids, outputs.keys() | {WARNINGS_KEY})
            record = {alias: ids[name] for name, alias in aliases.items()} | outputs
            if warnings := [
                {"kind": NEW_MISSING_VALUE if is_missing else UNSEEN_CATEGORY, "column": name}
                for name, is_missing in self._reader.find_new_values(values)
            ]:
                record[WARNINGS_KEY] = warnings
                scored.warnings.extend(warnings)
            scored.records.append(record)
        return scored

    def predict_placeholder(self, row_count: int = 1, **options: Any) -> OutputColumns:
        """Return the outputs for `row_count` rows of missing inputs, which show the outputs' names and types."""
        table = build_record_table(self.columns, [self._placeholder_row] * row_count)
        return self.model.predict_outputs(table, **self.resolve_options(**options))

    def _warm_up(self) -> None:
        if self._settings != ReasonSettings():
            self.resolve_options(adverse=1)  # refuses a model that the settings do not fit
        self.model.warm_up()
        if any(isinstance(component, TreeSum) for component in self.model.additive_model.components):
            # A kernel is used once it is imported. Otherwise some later request would wait for that import.
            from outfold.model import tree_predictor_kernel, tree_shap_kernel  # noqa: F401
        self.predict_placeholder(_WARM_UP_ROWS)
        self.model.predict_values(self._placeholder_row, explain=1)

    def _predict_rows(self, rows: Sequence[dict[str, RowValue]], keywords: Mapping[str, Any]) -> list[JsonObject]:
        has_reasons = keywords["explain"] or keywords["reasons"]  # they are computed on a table in either case
        if len(rows) > (1 if has_reasons else _MAX_ROW_BACKEND_ROWS):
            with suppress(InputError):  # the loop below finds the row that raises it
                return _to_records(self.model.predict_outputs(build_record_table(self.columns, rows), **keywords))
        records = []
        for index, values in enumerate(rows):
            with self._locate_errors(index):
                records.append(self.model.predict_values(values, **keywords))
        return records

    def _get_score(self, outputs: JsonObject) -> float | None:
        """Return the probability of the positive or the predicted class, or a regression's estimate."""
        if self.model.target.task is Task.REGRESSION:
            return outputs["rate" if "rate" in outputs else "prediction"]
        if self.model.target.task is Task.BINARY:
            return outputs[self._probability_names[1]]
        return outputs[self._probability_names[self.model.target.labels.index(outputs["prediction"])]]

    @contextmanager
    def _locate_errors(self, row_index: int) -> Iterator[None]:
        """Convert an InputError to a RequestError with `row_index` and the first column that its message names."""
        try:
            yield
        except InputError as error:
            message = str(error).replace("Pass None", "Pass null")
            names = [column.name for column in self.columns if repr(column.name) in message]
            name = min(names, key=lambda name: message.index(repr(name)), default=None)
            raise RequestError(message, row=row_index, column=name) from None


def _to_records(outputs: OutputColumns) -> list[JsonObject]:
    columns = (
        [values.labels[index] for index in values.indices.tolist()]
        if isinstance(values, LabelArray)
        else values.tolist()
        for values in outputs.values()
    )
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]
