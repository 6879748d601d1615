"""A sum of table lookups: the factors and interactions of a GLM, or the points of a scorecard."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, prod
from typing import Self

import msgspec
import numpy as np

from outfold.data.table import Array, Table
from outfold.model.additive_model import AdditiveModel
from outfold.model.component import Component, check_condition
from outfold.model.structs import RatingTableStruct
from outfold.preprocessing.bands import Bands


@dataclass(frozen=True)
class ScoreScale:
    """The points of a scorecard: `base_score` at good-to-bad odds of `base_odds`, and `pdo` more for twice the odds."""

    pdo: float
    base_score: float
    base_odds: float

    @property
    def points_per_unit(self) -> float:
        """The points that are lost when the log-odds of the positive class rise by 1."""
        return self.pdo / log(2)

    @property
    def even_odds_score(self) -> float:
        """The score at a probability of 0.5."""
        return self.base_score - self.points_per_unit * log(self.base_odds)

    def compute_scores(self, log_odds: Array | float) -> Array:
        """Return the integer score at each of the `log_odds` of the positive class."""
        return np.floor(self.even_odds_score - self.points_per_unit * np.asarray(log_odds) + 0.5).astype(np.int64)

    def compute_points(self, coefficients: Array | tuple[float, ...]) -> Array:
        """Return the integer points for each of `coefficients`, which are changes of the log-odds."""
        return np.rint(-self.points_per_unit * np.asarray(coefficients)).astype(np.int64)


@dataclass(frozen=True)
class RatingTerm:
    """A factor, with a coefficient for each level, or an interaction, with one for each pair of levels by row.

    The training totals have an entry for each band of a factor, and for each pair of levels of an interaction.
    """

    bands: tuple[Bands, ...]
    coefficients: tuple[float, ...]
    standard_errors: tuple[float | None, ...]  # None where the coefficient is not estimated
    base_level: int | None
    exposure: tuple[float, ...]
    actual: tuple[float, ...]
    expected: tuple[float, ...]

    @property
    def name(self) -> str:
        """The column, or the two columns."""
        return " x ".join(bands.column for bands in self.bands)

    @property
    def row_levels(self) -> Array:
        """The index in `coefficients` of each entry of the training totals."""
        return np.array(self.bands[0].levels) if len(self.bands) == 1 else np.arange(len(self.coefficients))

    @cached_property
    def values_by_band(self) -> Array:
        """The coefficients, with an axis of band indices for each column."""
        by_level = np.reshape(self.coefficients, [bands.level_count for bands in self.bands])
        return by_level[np.ix_(*(bands.levels for bands in self.bands))]

    def scale_coefficients(self, factor: float) -> RatingTerm:
        """Return this term with its coefficients and their standard errors multiplied by `factor`."""
        coefficients = tuple(value * factor for value in self.coefficients)
        errors = tuple(error and error * factor for error in self.standard_errors)
        return replace(self, coefficients=coefficients, standard_errors=errors)


@dataclass(frozen=True, eq=False)
class RatingTable(Component):
    """The sum of `terms`. Input i is the band index of the factor `terms[i]`, and the interactions follow the factors.

    The model's bias is the base. Contributions are measured from a term's training mean or, with a `score_scale`, from
    its best band, so that they are the points lost.
    """

    terms: tuple[RatingTerm, ...]
    totals: tuple[float, float, float]  # the exposure, actual and expected of all training rows
    base_standard_error: float | None = None
    off_balance: float = 1.0  # the factor on the maximum-likelihood base rate that makes the totals equal
    score_scale: ScoreScale | None = None

    @classmethod
    def from_struct(cls, struct: RatingTableStruct) -> RatingTable:
        """Return the component that `struct` stores."""
        return msgspec.convert(msgspec.to_builtins(struct), cls)

    @property
    def output_count(self) -> int:
        """A rating table has one output."""
        return 1

    @property
    def base_value(self) -> Array:
        """The sum of the values that the terms' contributions are measured from."""
        return np.array([sum(self._reference_values)])

    def predict_raw(self, table: Table) -> Array:
        """Return the sum of the terms for each row of `table`."""
        return sum(self._look_up_terms(self._read_band_indices(table)), np.zeros(table.row_count))[:, None]

    def predict_raw_row(self, values: Array) -> Array:
        """Return the sum of the terms at the band indices `values`."""
        return np.array([[sum(self._look_up_terms(values.astype(np.intp).tolist()), np.float64(0))]])

    def compute_contributions(self, table: Table, output_weights: Array) -> Array:
        """Return each factor's contribution, with half of each of its interactions."""
        contributions = np.zeros((table.row_count, len(self.input_names)))
        terms = self._look_up_terms(self._read_band_indices(table))
        for values, reference, input_indices in zip(terms, self._reference_values, self._input_indices, strict=True):
            contributions[:, input_indices] += (values - reference)[:, None] / len(input_indices)
        return contributions * output_weights

    def scale_output(self, factor: float) -> Self:
        """Return this table with its coefficients and standard errors multiplied by `factor`."""
        terms, error = tuple(term.scale_coefficients(float(factor)) for term in self.terms), self.base_standard_error
        return replace(self, terms=terms, base_standard_error=error and error * float(factor))

    def validate(self) -> None:
        """Raise ValueError unless the bands, the coefficients and the totals have matching lengths."""
        factors = {term.name: term.bands[0] for term in self.terms[: len(self.input_names)] if len(term.bands) == 1}
        check_condition(len(factors) == len(self.input_names), "the factors do not match the inputs")
        for term in self.terms:
            message = f"the rating term {term.name!r} is inconsistent"
            check_condition(len(term.bands) in (1, 2), message)
            for bands in term.bands:
                check_condition(bands.column in factors, message)
                check_condition(
                    len(bands.levels) == len(bands.band_types) == len(factors[bands.column].levels), message
                )
                check_condition(min(bands.levels) == 0, message)
            cell_count = prod(bands.level_count for bands in term.bands)
            check_condition(len(term.coefficients) == len(term.standard_errors) == cell_count, message)
            check_condition(
                len(term.exposure) == len(term.actual) == len(term.expected) == len(term.row_levels), message
            )
        scale = self.score_scale
        check_condition(scale is None or min(scale.pdo, scale.base_odds) > 0, "the score scale is not positive")

    def serialize(self) -> RatingTableStruct:
        """Return the struct that stores this component."""
        return msgspec.convert(self, RatingTableStruct, from_attributes=True)

    def _read_band_indices(self, table: Table) -> list[Array]:
        return [table.get_array(name).astype(np.intp) for name in self.input_names]

    def _look_up_terms(self, band_indices: list[Array]) -> list[Array]:
        pairs = zip(self.terms, self._input_indices, strict=True)
        return [term.values_by_band[*(band_indices[index] for index in indices)] for term, indices in pairs]

    @cached_property
    def _input_indices(self) -> list[list[int]]:
        names = [term.name for term in self.terms]
        return [[names.index(bands.column) for bands in term.bands] for term in self.terms]

    @cached_property
    def _reference_values(self) -> list[float]:
        if self.score_scale:
            return [min(term.coefficients) for term in self.terms]
        return [np.take(term.coefficients, term.row_levels) @ term.exposure / self.totals[0] for term in self.terms]


def get_rating_table(model: AdditiveModel) -> RatingTable | None:
    """Return the rating table of `model` if that is its only component, else None."""
    match model.components:
        case (RatingTable() as table,):
            return table
    return None
