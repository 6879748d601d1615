"""The search for derived features. It uses only the training rows of one fold, and yields steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations, product
from typing import Literal

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.personal_data import MIN_CATEGORY_ROWS
from outfold.data.table import Kind, Table, is_missing
from outfold.feature_generation.arithmetic import find_collinear_pairs, score_arithmetic
from outfold.feature_generation.config import FeatureConfig
from outfold.feature_generation.crosses import build_recurrence_test, factorize_cross, find_crosses
from outfold.feature_generation.encodings import build_high_cardinality_encoders
from outfold.feature_generation.privacy import get_coarsened_columns, should_pool_rare
from outfold.feature_generation.residual_tests import (
    MIN_Z_SCORE,
    ResidualScoreTest,
    ScreeningModel,
    build_screening_data,
    fit_screening_model,
)
from outfold.feature_generation.screening import find_noise_columns, select_top_univariate_features
from outfold.losses.base import BaseLoss
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.ops import Contains
from outfold.preprocessing.base import Step
from outfold.preprocessing.cleaning import DropColumns, MaskRare, MissingCount
from outfold.preprocessing.downsampling import MajorityDownsampler
from outfold.preprocessing.group_features import Cross, GroupStat
from outfold.preprocessing.pipeline import FittedPipeline, fit_steps
from outfold.preprocessing.statistics import FactorizedColumn
from outfold.stats.sampling import sample_row_indices

_MIN_SEARCH_ROWS = 100
_LOW_CARDINALITY = 8  # up to it, trees can separate a column's values without an encoding
_MAX_CROSSED_NUMERIC_CARDINALITY = 100  # above it a column is continuous, and a cross with it would identify rows
_MAX_ARITHMETIC_CODE_CARDINALITY = 300  # from it on, a numeric code is not also used as a magnitude
_MASKING_MIN_COUNTS, _MAX_MASKING_TEST_COLUMNS = (1, 2, 3, 4, 6), 32
_GROUP_STATISTICS: tuple[Literal["mean", "difference"], ...] = ("mean", "difference")


def search_features(
    fitted: FittedPipeline, features: Sequence[str], config: FeatureConfig, budget: TimeBudget
) -> Iterator[Step]:
    """Yield steps that drop noise columns and add what a screening model on the numeric `features` does not fit."""
    limits, dataset = config.search_limits, fitted.dataset
    if not features or dataset.row_count < _MIN_SEARCH_ROWS:
        return
    dataset = MajorityDownsampler.from_dataset(dataset, ratio=3, min_count=20_000).resample(dataset)
    dataset = dataset.sample_rows(max(2000, limits.max_values // (len(features) + 20)))
    features = select_top_univariate_features(dataset, config.loss, features)
    model = fit_screening_model(dataset, config.loss, features, budget.allocate_fraction(0.6))
    lineage, ranking = fitted.plan.compute_lineage(), _rank_columns_by_gain(fitted, model)
    candidates = [name for name in ranking if lineage[name].isdisjoint(config.monotone_constraints)]
    collinear_pairs = find_collinear_pairs(dataset.table, candidates, limits.max_parents**2)
    collinear_steps = _select_significant_steps(
        score_arithmetic(dataset.table, model.score_test, collinear_pairs, operator_count=1),
        limits.max_numeric_features,
    )
    protected = {*ranking} - {*candidates[limits.max_parents :]}
    protected.update(name for step in collinear_steps for name in step.select_columns(dataset.table))
    if noise := find_noise_columns(fitted, model, protected):
        candidates = [name for name in candidates if name not in noise]
        dataset = dataset.with_table(dataset.table.select(name for name in dataset.table.columns if name not in noise))
        yield DropColumns(noise)
    candidates = candidates[: 4 * limits.max_parents]
    steps = list(_generate_derived_steps(fitted, dataset, model.score_test, candidates, config, budget))
    yield from (*steps, *(step for step in collinear_steps if step not in steps))


def _generate_derived_steps(
    fitted: FittedPipeline,
    dataset: Dataset,
    score_test: ResidualScoreTest,
    candidates: Sequence[str],
    config: FeatureConfig,
    budget: TimeBudget,
) -> Iterator[Step]:
    """Yield the steps for the numeric codes, crosses and numeric features of `candidates` that pass `score_test`."""
    limits, lineage, coarsened = config.search_limits, fitted.plan.compute_lineage(), get_coarsened_columns(fitted)
    columns = {name: FactorizedColumn.from_values(dataset.table[name]) for name in candidates}
    cardinality = {name: len(column.keys) for name, column in columns.items()}
    is_recurring = build_recurrence_test(dataset)
    numeric = [name for name in candidates if dataset.table.kinds[name] is Kind.NUMBER and cardinality[name] > 2]
    keys = [
        name
        for name, column in columns.items()
        if cardinality[name] < 0.6 * dataset.row_count and lineage[name].isdisjoint(coarsened) and is_recurring(column)
    ]
    numeric_codes = [
        name
        for name in keys
        if name in numeric
        and cardinality[name] > _LOW_CARDINALITY
        and score_test.score_categories(columns[name].codes).z_score > MIN_Z_SCORE
    ]
    nominal = [name for name in keys if name in numeric_codes or name not in numeric]
    crossable = [name for name in keys if name in nominal or cardinality[name] <= _MAX_CROSSED_NUMERIC_CARDINALITY]
    parents = {name: columns[name] for name in crossable[: limits.max_parents]}
    crosses = find_crosses(score_test, parents, is_recurring, limits.max_crosses)
    key_steps, key_names = _build_key_steps(fitted.dataset, config.loss, numeric_codes, crosses)
    yield from key_steps
    if key_names:
        yield from build_high_cardinality_encoders(list(key_names.values()))
    if not budget.is_expired:
        operands = [
            name
            for name in numeric
            if name not in numeric_codes or cardinality[name] < _MAX_ARITHMETIC_CODE_CARDINALITY
        ]
        group_names = [name for name in nominal if cardinality[name] > _LOW_CARDINALITY][:3]
        groups = {name: key_names.get((name,), name) for name in group_names}
        scored_steps = _score_numeric_candidates(dataset, score_test, operands[: limits.max_parents], groups)
        yield from _select_significant_steps(scored_steps, limits.max_numeric_features)


def _build_key_steps(
    dataset: Dataset, loss: BaseLoss, numeric_codes: Sequence[str], crosses: Sequence[tuple[str, ...]]
) -> tuple[list[Step], dict[tuple[str, ...], str]]:
    """Return the steps that make a key of each of `numeric_codes` and `crosses`, and each key's column by its sources.

    A key keeps its rare values only if they lower the validation loss on `dataset`.
    """
    sources = [*((name,) for name in numeric_codes), *crosses]
    pooled = [names for names in sources if should_pool_rare(dataset, loss, factorize_cross(dataset.table, names))]
    steps: dict[Step, list[tuple[str, ...]]] = {}
    if masked := [names for names in pooled if names not in crosses]:
        steps[MaskRare([names[0] for names in masked], least=MIN_CATEGORY_ROWS, replace=False)] = masked
    for min_rows in (1, MIN_CATEGORY_ROWS):
        if selected := [names for names in crosses if (names in pooled) == (min_rows > 1)]:
            steps[Cross(combinations=selected, as_codes=True, min_rows=min_rows)] = selected
    outputs = fit_steps(steps, dataset.take(np.arange(1))).plan.outputs[len(dataset.table.columns) :]
    key_names = dict(zip(chain(*steps.values()), outputs, strict=True))
    return list(steps), {(name,): name for name in numeric_codes} | key_names


def _rank_columns_by_gain(fitted: FittedPipeline, model: ScreeningModel) -> list[str]:
    """Return the columns by descending split gain in `model`. An encoding's gain counts for its categorical source."""
    sources = {op.output: op.source for op in fitted.plan.ops}
    gains = dict.fromkeys(fitted.dataset.table.get_names(Kind.CATEGORY, Kind.TEXT), 0.0)
    word_flags = {op.output for op in fitted.plan.ops if isinstance(op, Contains)}
    for name, gain in model.split_gains.items():
        if name not in word_flags or sources[name] in gains:  # otherwise its personal column was dropped
            parent = sources[name] if sources.get(name) in gains else name
            gains[parent] = gains.get(parent, 0) + gain
    return sorted(gains, key=lambda name: -gains[name])


def _score_numeric_candidates(
    dataset: Dataset, score_test: ResidualScoreTest, operands: Sequence[str], groups: Mapping[str, str]
) -> Iterator[tuple[float, Step]]:
    """Yield z-scores and steps for the arithmetic and group statistics of `operands`, and for the missing count.

    `groups` maps each grouping column of `dataset` to the key column that the resulting step groups by.
    """

    def score_step(step: Step) -> float:
        result = fit_steps([step], dataset).dataset.table
        return score_test.score_quantile_bins(result.numbers(result.get_names()[-1])).z_score

    table = dataset.table
    yield from score_arithmetic(table, score_test, combinations(operands, 2), operator_count=2)
    for name, group, statistic in product(operands[:3], groups, _GROUP_STATISTICS):
        if name != group:
            step = GroupStat([name], by=[group], statistics=[statistic])
            yield score_step(step), replace(step, by=[groups[group]])
    if len(incomplete := [name for name, values in table.columns.items() if is_missing(values).any()]) > 2:
        yield score_step(MissingCount(incomplete)), MissingCount(incomplete)


def _select_significant_steps(scored_steps: Iterable[tuple[float, Step]], max_count: int) -> list[Step]:
    significant = sorted((pair for pair in scored_steps if pair[0] > MIN_Z_SCORE), key=lambda pair: -pair[0])
    return [step for _, step in significant[:max_count]]


def build_masking_steps(fitted: FittedPipeline, config: FeatureConfig, extra_rows: Table) -> Iterator[Step]:
    """Yield a step that masks the rare values of near-continuous columns, if only repeated values are informative.

    Values are counted over the training rows of `fitted` and `extra_rows`.
    """
    table, excluded = fitted.dataset.table, {*config.monotone_constraints, *get_coarsened_columns(fitted)}
    names = [
        name
        for name in table.get_names(Kind.NUMBER)
        if name not in excluded and len(np.unique(table.numbers(name)[:500])) > 250
    ]
    score_test = ResidualScoreTest(build_screening_data(fitted.dataset, config.loss))
    gains = np.zeros(len(_MASKING_MIN_COUNTS))
    for name in (names[index] for index in sample_row_indices(len(names), _MAX_MASKING_TEST_COLUMNS)):
        column = FactorizedColumn.from_values(np.concatenate([table.numbers(name), extra_rows.numbers(name)]))
        counts = column.counts.take(column.codes[: table.row_count])
        gains += [
            score_test.score_quantile_bins(np.where(counts < min_count, np.nan, table.numbers(name))).gain
            for min_count in _MASKING_MIN_COUNTS
        ]
    if gains.max() > 1.1 * gains[0] > 0:
        yield MaskRare(names, least=_MASKING_MIN_COUNTS[gains.argmax()])
