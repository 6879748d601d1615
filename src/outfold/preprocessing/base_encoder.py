"""Base class of encoders, which converts per-category values to ops and applies the policy for unseen categories."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array, ColumnValues, Kind
from outfold.parallel.threads import map_columns
from outfold.plan import ops
from outfold.plan.batch import apply_op, downcast_signs
from outfold.plan.lazy import LazyValues
from outfold.preprocessing.base import ColumnChange, Drop, EagerStep, FeatureRole, NameAllocator, StepOutput
from outfold.preprocessing.statistics import FactorizedColumn
from outfold.preprocessing.unseen_categories import PredictorGroups, find_predictor_groups

type UnseenPolicy = Literal["default", "most_frequent", "mean", "predict", "error"]


@dataclass(frozen=True, eq=False)
class CategoryEncoding:
    """One output column of an encoder."""

    suffix: str
    values: Array  # one for each code of the factorized column
    training_values: Array | None = None  # one for each training row, if not `values[codes]`
    is_only_output: bool = False  # if True, the output may take the source's name


@dataclass(frozen=True, eq=False)
class EncoderInput:
    """The training values of a column to encode."""

    name: str
    values: ColumnValues
    factorized: FactorizedColumn
    predictor_groups: PredictorGroups | None = None  # set if `unseen` is "predict" and other columns are informative


@dataclass(frozen=True, eq=False)
class EncoderOutput:
    """The changes that encode one column, before their names are made unique across columns."""

    changes: list[ColumnChange] = field(default_factory=list)
    training_values: dict[str, LazyValues] = field(default_factory=dict)


@dataclass(frozen=True)
class BaseEncoder(EagerStep, abstract=True):
    """Base class of steps that map categories to numbers. A subclass defines `compute_encodings`.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    unseen : {"default", "most_frequent", "mean", "predict", "error"}, default "default"
        How to encode a category that the training rows lack.
    replace : bool, default True
        Whether to replace the source column.
    """

    unseen: UnseenPolicy = "default"
    replace: bool = True

    suits = (Kind.CATEGORY,)
    optional_kinds = (Kind.TEXT, Kind.NUMBER)
    is_continuous: ClassVar[bool] = False  # whether the mean of several categories' values is meaningful
    key_encoding_role: ClassVar[FeatureRole] = FeatureRole.KEY_ENCODING  # `output_role` if `replace` is False

    @property
    def input_role(self) -> FeatureRole:
        return FeatureRole.ENCODED if self.replace else FeatureRole.ENCODED | FeatureRole.KEY

    @property
    def output_role(self) -> FeatureRole:
        return FeatureRole.NONE if self.replace else self.key_encoding_role

    def compute_encodings(self, dataset: Dataset, source: EncoderInput) -> Iterable[CategoryEncoding]:
        """Return the output columns for `source`, a column of `dataset`."""
        raise NotImplementedError

    def factorize_column(self, dataset: Dataset, name: str) -> FactorizedColumn:
        """Return the categories and codes of the column `name` of `dataset`."""
        return FactorizedColumn.from_values(dataset.table[name])

    def fit(self, dataset: Dataset, columns: Sequence[str]) -> StepOutput:
        return self.encode_columns(
            dataset, columns, lambda source: self.encode_column(source, self.compute_encodings(dataset, source))
        )

    def encode_columns(
        self, dataset: Dataset, columns: Sequence[str], encode: Callable[[EncoderInput], EncoderOutput]
    ) -> StepOutput:
        """Apply `encode` to `columns` of `dataset` in parallel, and merge the results under unique names."""
        names = NameAllocator(dataset.table.columns)
        groups_by_column: dict[str, PredictorGroups] = {}
        for name in columns if self.unseen == "predict" else ():  # before encoding replaces the predictors
            if groups := find_predictor_groups(dataset.table, name, self.factorize_column(dataset, name), names):
                groups_by_column[name] = groups

        def encode_column(name: str) -> EncoderOutput:
            return encode(
                EncoderInput(
                    name, dataset.table[name], self.factorize_column(dataset, name), groups_by_column.get(name)
                )
            )

        encoded = map_columns(encode_column, columns, dataset.row_count)
        changes = [change for groups in groups_by_column.values() for change in groups.changes]
        training_values: dict[str, LazyValues] = {}
        for name, column in zip(columns, encoded, strict=True):
            for original, renamed in zip(column.changes, names.rename_outputs(column.changes, name), strict=True):
                changes.append(renamed)
                if (
                    isinstance(original, ops.Op)
                    and isinstance(renamed, ops.Op)
                    and original.output in column.training_values
                ):
                    training_values[renamed.output] = column.training_values[original.output]
        return [*changes, *(Drop(groups.name) for groups in groups_by_column.values())], training_values

    def encode_column(self, source: EncoderInput, encodings: Iterable[CategoryEncoding]) -> EncoderOutput:
        """Convert the `encodings` of `source` to changes and training values."""
        encoded, names, is_in_place = EncoderOutput(), NameAllocator([source.name]), False
        for encoding in encodings:
            is_in_place = self.replace and encoding.is_only_output
            output = source.name if is_in_place else names.allocate_name(f"{source.name}_{encoding.suffix}")
            values = self._apply_unseen_policy(encoding.values, source)
            lookup = _build_encoding_op(output, source, values, strict=self.unseen == "error" and not encoded.changes)
            encoded.changes.append(lookup)
            if source.predictor_groups:
                encoded.changes.extend(
                    self._build_unseen_prediction_ops(
                        output, names.allocate_name(f"{output}_guess"), source, encoding.values
                    )
                )
            if encoding.training_values is not None:
                encoded.training_values[output] = encoding.training_values
            elif isinstance(lookup, ops.Flag):
                encoded.training_values[output] = self.apply_flag(lookup, source.values)
            elif not source.predictor_groups:
                encoded.training_values[output] = downcast_signs(values).take(source.factorized.codes)
        if self.replace and not is_in_place:
            encoded.changes.append(Drop(source.name))
        return encoded

    def apply_flag(self, flag: ops.Flag, values: ColumnValues) -> LazyValues:
        """Return the result of `flag` on the training `values`."""
        return apply_op(flag, values)

    def compute_unseen_value(self, values: Array, counts: Array) -> float:
        """Return the encoding of an unseen category, from the `values` and row `counts` of each code."""
        category_values, category_counts = values[1:-1], counts[1:-1]
        if self.unseen in ("default", "error") or not category_counts.any():
            return float(values[-1])
        if self.unseen == "mean" or (self.unseen == "predict" and self.is_continuous):
            return float(np.average(category_values, weights=category_counts))
        return float(category_values[category_counts.argmax()])

    def _apply_unseen_policy(self, values: Array, source: EncoderInput) -> Array:
        if self.unseen in ("default", "error"):
            return values
        return np.append(
            values[:-1],
            np.nan if source.predictor_groups else self.compute_unseen_value(values, source.factorized.counts),
        )

    def _build_unseen_prediction_ops(
        self, output: str, prediction_name: str, source: EncoderInput, values: Array
    ) -> Iterable[ColumnChange]:
        """Yield the ops that fill `output`, for unseen categories, with the prediction of the row's group."""
        assert source.predictor_groups is not None
        groups, factorized = source.predictor_groups, source.factorized
        fallback = self.compute_unseen_value(values, factorized.counts)
        predictions = (
            groups.compute_means(values, factorized.codes, fallback)
            if self.is_continuous
            else values[groups.mode_codes]
        )
        # A row whose source value is missing has no group, and keeps the encoding of missing values.
        yield groups.factorized.build_lookup(
            prediction_name, groups.name, np.concatenate([[np.nan], predictions[1:-1], [fallback]])
        )
        yield ops.Combine(output, output, "coalesce", (prediction_name,))
        yield Drop(prediction_name)


def _build_encoding_op(output: str, source: EncoderInput, values: Array, strict: bool) -> ops.Op:
    nonzero_codes = values.nonzero()[0]
    if not strict and len(nonzero_codes) == 1 and not values[-1] and values[code := int(nonzero_codes[0])] == 1:
        return ops.Flag(output, source.name, source.factorized.get_key(code) if code else None)
    return source.factorized.build_lookup(output, source.name, values, strict)
