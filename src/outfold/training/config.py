"""The training procedure that cross-validation measures, and whose result on all rows is the saved model."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from outfold.data.dataset import Dataset
from outfold.data.table import Array, Table
from outfold.feature_generation.config import FeatureConfig
from outfold.learners.base import BaseLearner
from outfold.learners.config import Learner
from outfold.learners.registry import get_learner_class
from outfold.losses.base import BaseLoss
from outfold.model_selection.splitters import Folds
from outfold.preprocessing.base import Step
from outfold.training.presets import Preset


@dataclass(frozen=True)
class Candidate:
    """A learner with fixed hyperparameters. At most one candidate of a `family` enters the ensemble."""

    config: Learner
    family: str
    learner_class: type[BaseLearner]  # sent to cluster workers, whose registry lacks the user's learners

    @property
    def name(self) -> str:
        """The name, which is unique among the candidates of a fit."""
        return self.config.name


def build_candidates(configs: Iterable[Learner]) -> tuple[Candidate, ...]:
    """Return a candidate for each grid point of each of `configs`, after validating its hyperparameters."""
    candidates = []
    for config in configs:
        learner_class = get_learner_class(config.kind)
        for values in product(*config.grid.values()):
            point = dict(zip(config.grid, values, strict=True))
            label = ", ".join(f"{name}={value}" for name, value in point.items())
            name = f"{config.name} [{label}]" if point else config.name
            fixed = replace(config, name=name, parameters=config.parameters | point, grid={})
            learner_class.parse_parameters(fixed.parameters)
            candidates.append(Candidate(fixed, config.name, learner_class))
    return tuple(candidates)


@dataclass(frozen=True, eq=False)
class TrainingConfig:
    """Everything that decides a fit, apart from the data."""

    loss: BaseLoss
    preset: Preset
    candidates: tuple[Candidate, ...]
    race_learners: bool = True  # whether weak candidates are pruned; a recipe's learners are all kept
    steps: Sequence[Step] = ()
    search_features: bool = True
    monotone_constraints: Mapping[str, int] = field(default_factory=dict)
    category_orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    transductive_table: Table | None = None
    max_rows: int = sys.maxsize  # of any fit, under a deadline
    max_columns: int | None = None  # that each fit keeps of a very wide table

    @property
    def is_standalone(self) -> bool:
        """Whether the one selected candidate's fit is the saved model, as `LearnerTags` describes."""
        return all(candidate.learner_class.tags.is_standalone for candidate in self.candidates)

    @property
    def feature_config(self) -> FeatureConfig:
        """The part that feature generation needs."""
        return FeatureConfig(
            loss=self.loss,
            search_limits=self.preset.search_limits,
            steps=self.steps,
            search_features=self.search_features,
            monotone_constraints=self.monotone_constraints,
            category_orders=self.category_orders,
            transductive_table=self.transductive_table,
            max_columns=self.max_columns,
            uses_raw_columns=all(candidate.learner_class.tags.uses_raw_columns for candidate in self.candidates),
        )


@dataclass(frozen=True, eq=False)
class TrainingContext:
    """What all tasks of a fit share."""

    dataset: Dataset
    folds: Folds
    config: TrainingConfig
    source_indices: Array | None = None  # the table row of each dataset row, if frequency weights were expanded

    @cached_property
    def is_costly(self) -> bool:
        """Whether the problem is costly for its preset, so that candidates are pruned sooner."""
        return self.config.preset.measure_problem(self.dataset, self.config.loss).is_costly

    @cached_property
    def max_fold_rows(self) -> int:
        """The most rows that a fold is fitted on, counted before downsampling."""
        preset = self.config.preset
        return round(preset.max_fold_rows * self.dataset.row_count / preset.count_fitted_rows(self.dataset))
