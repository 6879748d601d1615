"""A credit scorecard: a logistic regression on the weight of evidence (WoE) of each band, in integer points."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy import optimize

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.learners.base import LearnerTags
from outfold.learners.rating import (
    BandedTerm,
    MaxBins,
    MinFraction,
    NonNegative,
    RatingLearner,
    RatingParameters,
    find_monotone_violation,
)
from outfold.model.rating_table import ScoreScale
from outfold.parallel.time_budget import TimeBudget
from outfold.preprocessing.bands import Bands
from outfold.stats.partitioning import compute_weight_of_evidence

_MAX_CANDIDATE_COLUMNS = 100  # with the highest gain on their own
_MIN_SLOPE_CHI_SQUARE = 0.1


@dataclass(frozen=True, kw_only=True)
class ScorecardParameters(RatingParameters):
    """The hyperparameters of `ScorecardLearner`."""

    max_bins: MaxBins = 10
    min_fraction: MinFraction = 0.01
    penalty: NonNegative = 1.0
    small_penalty: NonNegative = 20.0
    ridge: NonNegative = 5.0  # the prior precision of each factor's slope
    pdo: Annotated[float, Meta(gt=0, le=1e6)] = 20.0
    base_score: Annotated[float, Meta(ge=-1e9, le=1e9)] = 600.0
    base_odds: Annotated[float, Meta(gt=0, le=1e12)] = 50.0


@dataclass(frozen=True, eq=False)
class _Characteristic:
    """A factor, with the WoE of each level."""

    term: BandedTerm
    woe: Array


class ScorecardLearner(RatingLearner):
    """Bins each column alone, and fits slopes that agree with the WoE. The positive class is the bad outcome."""

    kind = "scorecard"
    tags = LearnerTags(
        supports_monotone=True, grows_with_rows=False, tasks=(Task.BINARY,), uses_raw_columns=True, is_standalone=True
    )
    parameter_type = ScorecardParameters

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        parameters = self.parameters
        candidates = [self._build_characteristic(bands) for bands in self._select_bands(budget)]
        selected, slopes = self._select_characteristics(candidates)
        scale = ScoreScale(parameters.pdo, parameters.base_score, parameters.base_odds)
        # The model is the rounded card itself, so that the probability is a function of the score.
        coefficients = [
            -scale.compute_points(-slope * entry.woe) / scale.points_per_unit
            for slope, entry in zip(slopes, selected, strict=True)
        ]
        raw = self.data.loss.compute_offset(self.data.dataset)
        for values, entry in zip(coefficients, selected, strict=True):
            raw[:, 0] += values.take(entry.term.compute_cells())
        intercept = float(self.data.loss.fit_intercept_only(replace(self.data.dataset, offset=raw[:, 0]))[0])
        self.intercept = float(scale.even_odds_score - scale.compute_scores(intercept)) / scale.points_per_unit
        errors = [np.full(len(values), np.nan) for values in coefficients]
        table = self.build_table([entry.term for entry in selected], coefficients, errors, raw + self.intercept)
        self.table = replace(table, score_scale=scale)

    def _select_bands(self, budget: TimeBudget) -> list[Bands]:
        """Return the bands of the required columns and of those with a gain, by descending gain."""
        dataset, required = replace(self.data.dataset, offset=None), self.parameters.factors
        raw = np.tile(self.data.loss.fit_intercept_only(dataset), (dataset.row_count, 1))
        derivatives, ranked = self.problem.compute_derivatives(raw), list[tuple[float, Bands]]()
        for name in self.column_names:
            if name in required or (self.parameters.search and not (ranked and budget.is_expired)):
                binner = self.create_binner(name)
                sums = binner.sum_derivatives(*derivatives)
                bands = binner.select_bands(sums)
                ranked.append((binner.score_bands(sums, bands), bands))
        ranked.sort(key=lambda entry: -entry[0])
        return [
            bands
            for rank, (score, bands) in enumerate(ranked)
            if bands.column in required or (score > 0 and bands.level_count > 1 and rank < _MAX_CANDIDATE_COLUMNS)
        ]

    def _build_characteristic(self, bands: Bands) -> _Characteristic:
        term, dataset = self.build_factor(bands), self.data.dataset
        cells, direction = term.compute_cells(), self.data.monotone_constraints.get(bands.column, 0)
        y = self.problem.smooth_pure_levels([cells])
        goods, bads = (np.bincount(cells, dataset.weights * outcome, term.shape[0]) for outcome in (1 - y, y))
        woe = compute_weight_of_evidence(goods, bads)
        merged = find_monotone_violation(term.bands[0], -woe, direction)
        return self._build_characteristic(merged) if merged else _Characteristic(term, woe)

    def _select_characteristics(self, candidates: list[_Characteristic]) -> tuple[list[_Characteristic], Array]:
        """Return the `candidates` that backward elimination keeps, with their slopes."""
        row_count, required = self.data.dataset.row_count, self.parameters.factors
        design = np.array([np.ones(row_count), *(-entry.woe.take(entry.term.compute_cells()) for entry in candidates)])
        is_required = np.array([True, *(entry.term.bands[0].column in required for entry in candidates)])
        kept, coefficients = np.arange(len(design)), np.zeros(len(design))
        while True:
            coefficients, chi_squares = self._fit_slopes(design[kept], coefficients)
            chi_squares[is_required[kept]] = np.inf
            excess_count = len(kept) - 1 - self.problem.limit_factor_count(self.parameters.max_factors)
            if chi_squares.min() >= (np.inf if excess_count > 0 else _MIN_SLOPE_CHI_SQUARE):
                return [candidates[index - 1] for index in kept[1:]], coefficients[1:]
            is_kept = chi_squares > chi_squares.min()  # every slope at 0 goes at once
            kept, coefficients = kept[is_kept], coefficients[is_kept]

    def _fit_slopes(self, design: Array, start: Array) -> tuple[Array, Array]:
        """Return the intercept and the non-negative slopes of the rows of `design`, and the Wald statistic of each."""
        loss, y, weights = self.data.loss, self.data.y, self.data.weight
        offset, ridge = loss.compute_offset(self.data.dataset), np.full(len(design), self.parameters.ridge + 1e-9)
        ridge[0] = 0
        scales = np.sqrt(design**2 @ weights * np.prod(self.data.dataset.compute_class_priors()) + ridge + 1e-12)

        def compute_objective(scaled: Array) -> tuple[float, Array]:
            coefficients = scaled / scales
            raw = offset + (coefficients @ design)[:, None]
            value = weights @ loss.compute_pointwise_loss(y, raw) + ridge @ coefficients**2 / 2
            gradient = design @ (weights * loss.compute_gradient_hessian(y, raw)[0][:, 0]) + ridge * coefficients
            return value, gradient / scales

        bounds = [(None, None), *[(0, None)] * (len(design) - 1)]
        scaled = optimize.minimize(compute_objective, start * scales, jac=True, method="L-BFGS-B", bounds=bounds).x
        coefficients = scaled / scales
        hessian = weights * loss.compute_gradient_hessian(y, offset + (coefficients @ design)[:, None])[1][:, 0]
        covariance = np.linalg.inv((design * hessian) @ design.T + np.diag(ridge + 1e-9))
        return coefficients, coefficients**2 / covariance.diagonal()
