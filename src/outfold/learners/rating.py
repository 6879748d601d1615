"""What the glm and the scorecard share: their parameters for bands, and the assembly of a rating table."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import prod
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from outfold.data.table import Array
from outfold.exceptions import build_unknown_name_error
from outfold.learners.base import BaseLearner
from outfold.learners.config import Learner
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.model.rating_table import RatingTable, RatingTerm, get_rating_table
from outfold.plan.ops import Op
from outfold.preprocessing.band_selection import BandLimits, BinningProblem, ColumnBinner, FixedBands
from outfold.preprocessing.bands import Bands
from outfold.preprocessing.base import NameAllocator

type MaxBins = Annotated[int, Meta(ge=2, le=100)]
type MinFraction = Annotated[float, Meta(ge=0, le=0.5)]
type NonNegative = Annotated[float, Meta(ge=0, le=1e12)]


@dataclass(frozen=True, kw_only=True)
class RatingParameters:
    """The hyperparameters of every learner of a rating table."""

    factors: dict[str, FixedBands] = field(default_factory=dict)  # by column; each is in the model
    search: bool = True  # whether other factors and interactions are added
    max_factors: Annotated[int, Meta(ge=1)] = 25
    max_bins: MaxBins = 30
    min_fraction: MinFraction = 0.0005
    penalty: NonNegative = 8.0
    small_penalty: NonNegative = 0.0


@dataclass(frozen=True, eq=False)
class BandedTerm:
    """A factor or an interaction, with the band index of each training row in each of its columns."""

    bands: tuple[Bands, ...]
    band_indices: tuple[Array, ...]

    @property
    def shape(self) -> list[int]:
        """The number of levels of each column."""
        return [bands.level_count for bands in self.bands]

    def compute_cells(self) -> Array:
        """Return each row's level or, for an interaction, the flat index of its pair of levels."""
        first, *others = (
            np.take(bands.levels, rows) for bands, rows in zip(self.bands, self.band_indices, strict=True)
        )
        return first * self.shape[1] + others[0] if others else first


class RatingLearner(BaseLearner):
    """The base of the learners whose model is a `RatingTable`. `fit_stage` sets `intercept` and `table`."""

    intercept: float
    table: RatingTable

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        parameters, self.column_names = self.parameters, data.views["plain"]
        for name in parameters.factors.keys() - self.column_names:
            raise build_unknown_name_error("factor", name, self.column_names)
        limits = BandLimits(parameters.max_bins, parameters.min_fraction, parameters.penalty, parameters.small_penalty)
        self.problem = BinningProblem(data.dataset, data.loss, limits)

    def create_binner(self, name: str) -> ColumnBinner:
        """Return the binner of the column `name`, with its fixed bands and its monotone constraint."""
        direction = self.data.monotone_constraints.get(name, 0)
        return ColumnBinner(self.problem, name, self.parameters.factors.get(name), direction)

    def build_factor(self, bands: Bands) -> BandedTerm:
        """Return the term of `bands`, without the cuts that separate no levels."""
        bands = bands.merge_ranges()
        return BandedTerm((bands,), (bands.assign_bands(self.data.dataset.table[bands.column]),))

    def build_table(
        self, terms: Sequence[BandedTerm], coefficients: Sequence[Array], errors: Sequence[Array], raw: Array
    ) -> RatingTable:
        """Return the table of `terms` with their `coefficients` and standard `errors`, and the totals at `raw`."""
        dataset, link = self.data.dataset, self.data.loss.link
        predictions = link.inverse_transform(raw).reshape(len(raw), -1)[:, -1]
        amounts = (self.problem.exposure, dataset.weights * dataset.target, dataset.weights * predictions)
        rating_terms = []
        for term, values, term_errors in zip(terms, coefficients, errors, strict=True):
            is_factor = len(term.bands) == 1
            rows = term.band_indices[0] if is_factor else term.compute_cells()
            row_count = len(term.bands[0].levels) if is_factor else prod(term.shape)
            totals = (tuple(np.bincount(rows, amount, row_count).tolist()) for amount in amounts)
            stored_errors = tuple(None if np.isnan(error) else error for error in term_errors.tolist())
            rating_terms.append(RatingTerm(term.bands, tuple(values.tolist()), stored_errors, None, *totals))
        names = NameAllocator(dataset.table.columns)
        input_names = (names.allocate_name(f"{term.name} (band)") for term in rating_terms if len(term.bands) == 1)
        exposure, actual, expected = (float(amount.sum()) for amount in amounts)
        return RatingTable(tuple(input_names), tuple(rating_terms), (exposure, actual, expected))

    def build_model(self, stage: int) -> AdditiveModel:
        ops = list[Op]()
        for name, term in zip(self.table.input_names, self.table.terms, strict=False):
            ops += term.bands[0].build_ops(name)
        bias = self.intercept - float(self.data.loss.fit_intercept_only(self.data.dataset)[0])
        scale = self.data.target_scale
        return AdditiveModel((bias / scale,), (self.table.scale_output(1 / scale),), tuple(ops))

    @classmethod
    def parse_parameters(cls, parameters: Mapping[str, Any]) -> Any:
        parsed = super().parse_parameters(parameters)
        descriptions, known_keys = (
            [parameters.get("factors", {}), *parameters.get("interactions", ())],
            vars(FixedBands()),
        )
        keys = {key for by_column in descriptions for fixed in by_column.values() for key in fixed}
        for key in keys - known_keys.keys():
            raise build_unknown_name_error("key of a factor", key, known_keys)
        return parsed

    @classmethod
    def build_recipe_config(cls, config: Learner, model: AdditiveModel) -> Learner:
        if (table := get_rating_table(model)) is None:
            return config
        descriptions = [
            {bands.column: _describe_bands(bands, term.base_level) for bands in term.bands} for term in table.terms
        ]
        factor_count = len(table.input_names)
        factors = {name: bands for description in descriptions[:factor_count] for name, bands in description.items()}
        parameters = config.parameters | {"search": False, "factors": factors}
        if interactions := descriptions[factor_count:]:
            parameters["interactions"] = interactions
        return replace(config, parameters=parameters)


def find_monotone_violation(bands: Bands, level_values: Array, direction: int) -> Bands | None:
    """Return `bands` with the levels merged that most violate `direction` in `level_values`, or None if none do."""
    levels = np.array(bands.levels)
    steps = direction * np.diff(level_values[levels[: bands.range_count]])
    if not len(steps) or steps.min() >= 0:
        return None
    below, above = levels[steps.argmin() :][:2]
    return bands.with_levels(np.where(levels == above, below, levels))


def _describe_bands(bands: Bands, base_level: int | None) -> dict[str, Any]:
    return {key: value for key, value in asdict(FixedBands.from_bands(bands, base_level)).items() if value is not None}
