"""A generalized linear model of banded factors and two-way interactions, which is an insurance tariff."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.learners.base import LearnerTags
from outfold.learners.glm_search import Backfitting
from outfold.learners.glm_solver import GLMFit, fit_glm
from outfold.learners.rating import BandedTerm, RatingLearner, RatingParameters, find_monotone_violation
from outfold.losses.link import Link
from outfold.losses.regression import QuantileLoss
from outfold.parallel.time_budget import TimeBudget
from outfold.preprocessing.band_selection import ColumnBinner, FixedBands
from outfold.preprocessing.bands import Bands

_MAX_CANDIDATE_COLUMNS = 100  # the best on their own enter the backfitting
_BALANCE_TOLERANCE = 0.01  # of the actual total; within it, the base rate stays the maximum-likelihood one


@dataclass(frozen=True, kw_only=True)
class GLMParameters(RatingParameters):
    """The hyperparameters of `GLMLearner`."""

    interactions: tuple[dict[str, FixedBands], ...] = ()  # of two columns each
    max_interactions: Annotated[int, Meta(ge=0)] = 5


class GLMLearner(RatingLearner):
    """Selects factors, bands and interactions, and fits them by unpenalized maximum likelihood."""

    kind = "glm"
    tags = LearnerTags(
        supports_monotone=True,
        grows_with_rows=False,
        tasks=(Task.BINARY, Task.REGRESSION),
        uses_raw_columns=True,
        is_standalone=True,
    )
    parameter_type = GLMParameters

    @classmethod
    def parse_parameters(cls, parameters: Mapping[str, Any]) -> Any:
        """Return the parameters, in which an interaction may also be a list of two column names."""
        if isinstance(pairs := parameters.get("interactions"), list | tuple):
            pairs = [{str(name): {} for name in pair} if isinstance(pair, list | tuple) else pair for pair in pairs]
            parameters = {**parameters, "interactions": pairs}
        return super().parse_parameters(parameters)

    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        if isinstance(self.data.loss, QuantileLoss):
            raise OptionError("The learner 'glm' fits a mean. Set `metric=` to rmse, poisson, gamma or tweedie.")
        pairs = self.parameters.interactions
        required = {*self.parameters.factors, *(name for pair in pairs for name in pair)}
        for name in required.difference(self.column_names):
            raise build_unknown_name_error("factor", name, self.column_names)
        search = Backfitting(self.problem, budget)
        selected = search.select_factors(
            self._rank_binners(required, search.raw),
            required,
            self.problem.limit_factor_count(self.parameters.max_factors),
        )
        factors = {bands.column: self.build_factor(bands) for bands in selected}
        terms = [*factors.values(), *self._select_interactions(search, factors, pairs)]
        terms, base_levels, fit = self._fit_monotone(terms, search.raw)
        off_balance = self._compute_off_balance(fit.raw)
        self.intercept = float(fit.coefficients[0][0] + np.log(off_balance))
        table = self.build_table(terms, fit.coefficients[1:], fit.standard_errors[1:], fit.raw + np.log(off_balance))
        self.table = replace(
            table,
            terms=tuple(replace(term, base_level=base_levels.get(term.name)) for term in table.terms),
            base_standard_error=float(fit.standard_errors[0][0]),
            off_balance=off_balance,
        )

    def _rank_binners(self, required: set[str], raw: Array) -> list[ColumnBinner]:
        """Return the binners of the `required` columns and then of the candidates, each by descending gain at `raw`."""
        derivatives, ranked = self.problem.compute_derivatives(raw), list[tuple[bool, float, ColumnBinner]]()
        for name in self.column_names:
            if name in required or self.parameters.search:
                binner = self.create_binner(name)
                sums = binner.sum_derivatives(*derivatives)
                ranked.append((name not in required, -binner.score_bands(sums, binner.select_bands(sums)), binner))
                ranked = sorted(ranked, key=lambda entry: entry[:2])[: len(required) + _MAX_CANDIDATE_COLUMNS]
        return [binner for _, _, binner in ranked]

    def _select_interactions(
        self, search: Backfitting, factors: dict[str, BandedTerm], pairs: Sequence[dict[str, FixedBands]]
    ) -> list[BandedTerm]:
        """Return the interactions of `pairs`, followed by those that the search adds."""
        constrained, terms = {name for name, sign in self.data.monotone_constraints.items() if sign}, []
        for pair in pairs:
            if len(pair) != 2 or constrained & pair.keys():
                raise OptionError(f"The interaction of {list(pair)} needs two columns that are not in `monotone=`.")
            first, second = (factors[name] for name in pair)
            term = search.select_grid(first, second)
            if not all(fixed.is_automatic for fixed in pair.values()):
                bands = (_group_levels(factors[name].bands[0], fixed) for name, fixed in pair.items())
                term = replace(term, bands=tuple(bands))
            search.add_term(term)
            terms.append(term)
        free_factors = [factor for name, factor in factors.items() if name not in constrained]
        count = max(self.parameters.max_interactions - len(terms), 0) if self.parameters.search else 0
        return [*terms, *islice(search.select_interactions(free_factors, list(map(set, pairs))), count)]

    def _fit_monotone(self, terms: list[BandedTerm], raw: Array) -> tuple[list[BandedTerm], dict[str, int], GLMFit]:
        """Fit `terms`, merging the bands that violate a monotone constraint until none does."""
        while True:
            base_bands = {term.bands[0].column: self._select_base_band(term) for term in terms if len(term.bands) == 1}
            cells = [np.zeros(len(raw), np.intp), *(term.compute_cells() for term in terms)]
            free_masks = [np.ones(1, bool), *(_build_free_mask(term, base_bands) for term in terms)]
            fit = fit_glm(self.problem, cells, free_masks, raw)
            factors, raw = [term.bands[0] for term in terms[: len(base_bands)]], fit.raw
            merged = [
                find_monotone_violation(bands, coefficients, self.data.monotone_constraints.get(bands.column, 0))
                for bands, coefficients in zip(factors, fit.coefficients[1:], strict=False)
            ]
            if not any(merged):
                return terms, {bands.column: bands.levels[base_bands[bands.column]] for bands in factors}, fit
            terms[: len(merged)] = (
                self.build_factor(new) if new else old for new, old in zip(merged, terms, strict=False)
            )

    def _select_base_band(self, factor: BandedTerm) -> int:
        """Return a band of the level that the recipe names, or else of that with the most exposure."""
        (bands,), exposure = factor.bands, np.bincount(factor.compute_cells(), self.problem.exposure, factor.shape[0])
        base = self.parameters.factors.get(bands.column, FixedBands()).base
        return bands.levels.index(int(exposure.argmax())) if base is None else bands.find_band(base)

    def _compute_off_balance(self, raw: Array) -> float:
        """Return the factor that scales the predicted total to the actual one, which gamma and Tweedie fits miss."""
        dataset = self.data.dataset
        if self.data.loss.link is not Link.LOG:
            return 1.0
        ratio = float(dataset.weights @ dataset.target / (dataset.weights @ Link.LOG.inverse_transform(raw)))
        return ratio if ratio > 0 and abs(1 / ratio - 1) > _BALANCE_TOLERANCE else 1.0


def _build_free_mask(term: BandedTerm, base_bands: dict[str, int]) -> Array:
    """Return a mask of the cells of `term` in which no column is at the level of its entry of `base_bands`."""
    is_free = np.ones(term.shape, bool)
    for axis, bands in enumerate(term.bands):
        is_free.swapaxes(0, axis)[bands.levels[base_bands[bands.column]]] = False
    return is_free.ravel()


def _group_levels(bands: Bands, fixed: FixedBands) -> Bands:
    """Return the factor `bands` with the coarser levels that `fixed` gives it in an interaction."""
    if fixed.is_automatic:
        return bands
    cuts = set(map(bands.parse_value, fixed.cuts or ()))
    if not cuts <= set(bands.cuts):
        raise OptionError(f"The interaction cuts {list(fixed.cuts or ())} must all be fixed cuts of {bands.column!r}.")
    levels = np.array(bands.levels) + len(bands.levels)
    levels[: bands.range_count] = np.cumsum([0, *(cut in cuts for cut in bands.cuts)])[: bands.range_count]
    return bands.with_levels(fixed.apply_groups(bands, levels))
