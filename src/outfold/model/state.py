"""The fields of a fitted model, which are all that its file stores."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from outfold.data.schema import Schema
from outfold.data.table import Array
from outfold.data.target import Target
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.bounds import UNBOUNDED, Bounds
from outfold.model.conformal import ConformalIntervals
from outfold.model.members import EnsembleMember
from outfold.model.rating_table import ScoreScale, get_rating_table
from outfold.model.score_reference import ScoreReference
from outfold.model.validation_summary import ValidationSummary
from outfold.stats.drift import TableHistograms


@dataclass(frozen=True, eq=False, repr=False)
class ModelState:
    """The data of a `Model`, on which serialization and validation operate."""

    schema: Schema
    target: Target
    additive_model: AdditiveModel
    link: Link
    metric: str  # the metric that it was fitted for
    baseline: tuple[float, ...]  # the raw prediction of an intercept-only model
    threshold: float = 0.5  # a binary task predicts its positive class above this probability
    reference_histograms: TableHistograms = field(default_factory=lambda: TableHistograms({}))  # for drift detection
    intervals: ConformalIntervals | None = None
    bounds: Bounds = UNBOUNDED  # a regression's estimates are clipped to these
    loss_parameters: dict[str, float] = field(default_factory=dict)  # of `metric`, such as its quantile
    validation: ValidationSummary | None = None  # the out-of-fold results, for `evaluate` to compare with
    score_references: dict[int, ScoreReference] = field(default_factory=dict)  # by class index; 0 for regression
    ordinal_thresholds: tuple[float, ...] = ()  # if any, they cut the expected class index into the predicted class
    members: tuple[EnsembleMember, ...] = ()  # the learners in `additive_model`; empty in format 1

    @property
    def decision_threshold(self) -> float | Array:
        """The `threshold` argument of `predict_class_indices`."""
        return np.array([self.ordinal_thresholds]) if self.ordinal_thresholds else self.threshold

    @cached_property
    def score_scale(self) -> ScoreScale | None:
        """The scale of a scorecard's points, or None for any other model."""
        table = get_rating_table(self.additive_model)
        return table.score_scale if table else None
