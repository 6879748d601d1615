"""The feature pipeline of one fold: the recipe's steps, then the default encodings, then the feature search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from outfold.data.dataset import Dataset
from outfold.data.personal_data import find_personal_columns
from outfold.data.table import Kind, Table
from outfold.feature_generation.config import FeatureConfig
from outfold.feature_generation.encodings import (
    FallbackImputer,
    build_encoding_steps,
    find_unencoded_columns,
    generate_word_steps,
)
from outfold.feature_generation.prescreening import generate_prescreening_steps
from outfold.feature_generation.privacy import generate_privacy_steps
from outfold.learners.config import MAX_BOOSTED_OUTPUTS
from outfold.learners.training_data import FeatureView, TrainingData
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_plan
from outfold.plan.monotonicity import propagate_monotone_constraints
from outfold.plan.plan import Plan
from outfold.preprocessing.base import FeatureRole, RowStep, Step
from outfold.preprocessing.pipeline import FittedPipeline, FittedStep
from outfold.preprocessing.special_codes import prepend_special_code_steps


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """The fitted transformation from input columns to features."""

    plan: Plan
    steps: tuple[FittedStep, ...]  # all that a recipe needs to reproduce the features
    selected_inputs: set[str]  # the input columns that the steps have not dropped
    views: Mapping[FeatureView, Sequence[str]]
    monotone_constraints: Mapping[str, int]  # 1 or -1, by feature

    def build_training_data(
        self, dataset: Dataset, config: FeatureConfig, validation_table: Table
    ) -> list[TrainingData]:
        """Return the training data for each resample of `dataset`: one, unless a row step of `config` repeats."""
        resamples = [dataset]
        for step in _get_repeated_steps(config.steps):
            seeds, lineage = range(dataset.seed, dataset.seed + _get_repeat_count(step)), self.plan.compute_lineage()
            resamples = [step.resample(replace(rows, seed=seed), lineage) for rows in resamples for seed in seeds]
        return [
            TrainingData(config.loss, resample, self.views, validation_table, self.monotone_constraints)
            for resample in resamples
        ]


def fit_feature_pipeline(
    dataset: Dataset, config: FeatureConfig, budget: TimeBudget, validation_table: Table | None = None
) -> tuple[FeaturePipeline, Dataset]:
    """Return the pipeline fitted on `dataset`, and the transformed `dataset`.

    `validation_table` is used only in a transductive fit, where its values are counted like those of the test rows.
    """
    if config.uses_raw_columns:
        return _fit_recipe_steps(dataset, config)
    extra_rows, repeated_steps = config.transductive_table, _get_repeated_steps(config.steps)
    if extra_rows is not None and validation_table is not None:
        extra_rows = Table.concat([extra_rows, validation_table])
    fitted = FittedPipeline.from_dataset(dataset).append_steps(generate_prescreening_steps(dataset, config))
    recipe_steps = prepend_special_code_steps(
        [s for s in config.steps if s not in repeated_steps], fitted.dataset.table
    )
    fitted = fitted.append_steps([FallbackImputer(), *recipe_steps], extra_rows)
    if config.search_features:
        fitted = fitted.append_steps(generate_word_steps(fitted), extra_rows)
    fitted = fitted.append_steps(generate_privacy_steps(fitted, config.loss), extra_rows)
    if config.search_features and extra_rows is not None:
        from outfold.feature_generation.search import build_masking_steps

        masking_steps = build_masking_steps(fitted, config, apply_plan(fitted.plan, extra_rows))
        fitted = fitted.append_steps(masking_steps, extra_rows)
    fitted = fitted.append_steps(build_encoding_steps(fitted, config.category_orders), extra_rows)
    if config.search_features and config.loss.output_count <= MAX_BOOSTED_OUTPUTS and not budget.is_expired:
        from outfold.feature_generation.search import search_features  # slow to import, because of LightGBM

        features = _build_feature_views(fitted, config)[0]["derived"]
        derived_steps = search_features(fitted, features, config, budget.allocate_fraction(0.25))
        fitted = fitted.append_steps(derived_steps, extra_rows)
    views, constraints = _build_feature_views(fitted, config)
    outputs = list(dict.fromkeys(name for names in views.values() for name in names))
    explicit_steps = [entry for entry in fitted.steps if not isinstance(entry.step, FallbackImputer)]
    steps = (*explicit_steps, *(FittedStep(step, (), ()) for step in repeated_steps))
    pipeline = FeaturePipeline(
        fitted.plan.prune_to_outputs(outputs), steps, set(fitted.plan.inputs), views, constraints
    )
    return pipeline, fitted.dataset.with_table(fitted.dataset.table.select(outputs))


def _fit_recipe_steps(dataset: Dataset, config: FeatureConfig) -> tuple[FeaturePipeline, Dataset]:
    """Return the pipeline of `config.steps` alone. Every view has all of their outputs, except personal text."""
    fitted = FittedPipeline.from_dataset(dataset).append_steps(config.steps)
    table, directions = fitted.dataset.table, propagate_monotone_constraints(fitted.plan, config.monotone_constraints)
    personal = find_personal_columns(table.select(table.get_names(Kind.CATEGORY, Kind.TEXT)))
    names = [name for name in table.columns if name not in personal and directions[name] is not None]
    plan, constraints = fitted.plan.prune_to_outputs(names), {name: directions[name] or 0 for name in names}
    views: dict[FeatureView, list[str]] = {"plain": names, "derived": names}
    pipeline = FeaturePipeline(plan, fitted.steps, set(plan.inputs), views, constraints)
    return pipeline, fitted.dataset.with_table(table.select(names))


def _get_repeated_steps(steps: Sequence[Step]) -> list[RowStep]:
    """Return the row steps that draw several resamples. They run last, so that all of their models share one plan."""
    return [step for step in steps if isinstance(step, RowStep) and _get_repeat_count(step) > 1]


def _get_repeat_count(step: RowStep) -> int:
    return getattr(step, "repeats", 1)


def _build_feature_views(
    fitted: FittedPipeline, config: FeatureConfig
) -> tuple[dict[FeatureView, list[str]], dict[str, int]]:
    """Return the columns of each view, and their monotone constraints.

    Both depend only on the roles that the steps declare, so a reused recipe gives the same result.
    """
    table = fitted.dataset.table
    keys = {*find_unencoded_columns(fitted), *fitted.find_columns(FeatureRole.KEY)}
    masked_keys = fitted.find_columns(FeatureRole.MASKED) & fitted.find_columns(FeatureRole.ENCODED)
    codes = fitted.find_columns(FeatureRole.CODE) | masked_keys
    redundant = fitted.find_columns(FeatureRole.REDUNDANT)  # for the linear learner, which fits the categories directly
    engineered, encodings = map(fitted.find_columns, (FeatureRole.INTERACTION, FeatureRole.KEY_ENCODING))
    for step in fitted.steps:
        if any(table.kinds.get(name) is Kind.NUMBER for name in step.find_columns(FeatureRole.KEY)):
            engineered |= step.find_columns(FeatureRole.KEY_ENCODING)
    directions = (
        propagate_monotone_constraints(fitted.plan, config.monotone_constraints)
        if config.monotone_constraints
        else dict.fromkeys(table.columns, 0)
    )
    numeric = [name for name in sorted({*table.get_names(Kind.NUMBER)} - codes) if directions[name] is not None]
    categorical = [name for name in sorted(keys) if name in table.columns]
    views: dict[FeatureView, list[str]] = {
        "derived": numeric,
        "plain": [name for name in numeric if name not in engineered] or numeric,
        "arithmetic": [name for name in numeric if name not in engineered & encodings] or numeric,
        "curves": [name for name in numeric if name not in redundant],
        "effects": categorical,
        "levels": [name for name in categorical if name not in codes],
    }
    return views, {name: direction for name, direction in directions.items() if direction}
