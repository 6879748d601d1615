"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_type_hints

import msgspec
import numpy as np

from outfold.data.table import Array
from outfold.data.target import Task
from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.learners.config import Learner, ProblemSize
from outfold.learners.out_of_core import OutOfCoreRows
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.parallel.time_budget import TimeBudget


@dataclass(frozen=True)
class LearnerTags:
    """The capabilities of a learner.

    Parameters
    ----------
    supports_monotone : bool, default=False
        It obeys `TrainingData.monotone_constraints`. Otherwise it is not used with `monotone`.
    supports_out_of_core : bool, default=False
        It implements `fit_out_of_core`.
    grows_with_rows : bool, default=True
        More rows support a later stage, so the final fit goes further than the folds did.
    tasks : tuple of Task, default=all
        The tasks that it can fit. `fit` refuses any other.
    uses_raw_columns : bool, default=False
        It takes the columns as the recipe's steps leave them, without imputation, encodings or generated features.
    is_standalone : bool, default=False
        Its fit on all rows is the saved model: there is no downsampling, other learner or ensemble weight.
    """

    supports_monotone: bool = False
    supports_out_of_core: bool = False
    grows_with_rows: bool = True
    tasks: tuple[Task, ...] = tuple(Task)
    uses_raw_columns: bool = False
    is_standalone: bool = False


class BaseLearner(ABC):
    """One fit of one learner, in stages of increasing complexity. Cross-validation selects the stage.

    A subclass sets `kind` and implements `fit_stage` and `build_model`. It uses one thread, and takes its random
    numbers from `data.dataset.create_rng`.

    Parameters
    ----------
    config : Learner
        The configuration. Its hyperparameters are validated against `parameter_type` and stored in `parameters`.
    data : TrainingData
        The rows to fit.
    """

    kind: ClassVar[str]
    tags: ClassVar[LearnerTags] = LearnerTags()
    parameter_type: ClassVar[Any] = dict[str, Any]  # a dataclass or a TypedDict, to have them validated

    stage_sizes: Sequence[int] = (1,)  # such as boosting rounds; early stopping looks 25 % and 12 past the best size

    def __init__(self, config: Learner, data: TrainingData) -> None:
        self.config, self.data, self.parameters = config, data, self.parse_parameters(config.parameters)

    @abstractmethod
    def fit_stage(self, stage: int, budget: TimeBudget) -> None:
        """Continue the fit to `stage`, stopping short if `budget` expires. Stages are fitted in order from 0."""

    @abstractmethod
    def build_model(self, stage: int) -> AdditiveModel:
        """Return the model of the fitted `stage`, which predicts what to add to `data.init_score`."""

    def predict_validation(self, stage: int) -> Array:
        """Return the predictions of the latest `stage` for `data.validation_table`. Override this for speed."""
        return self.build_model(stage).predict_raw(self.data.validation_table)

    def get_fitted_size(self, stage: int) -> int:
        """Return the size that `stage` reached, which is below its entry of `stage_sizes` after a timeout."""
        return self.stage_sizes[stage]

    @classmethod
    def get_default_config(cls, size: ProblemSize) -> Learner:
        """Return the configuration that `learner=kind` uses for a problem of `size`."""
        return Learner(cls.kind, cls.kind)

    @classmethod
    def build_recipe_config(cls, config: Learner, model: AdditiveModel) -> Learner:
        """Return the configuration to write to recipe.toml, given the `model` that `config` gave on all rows."""
        return config

    @classmethod
    def parse_parameters(cls, parameters: Mapping[str, Any]) -> Any:
        """Return `parameters` as `parameter_type`, or raise OptionError for an unknown name or a wrong value."""
        if isinstance(cls.parameter_type, type):
            known_names = get_type_hints(cls.parameter_type)
            for name in sorted(parameters.keys() - known_names.keys()):
                raise build_unknown_name_error(f"{cls.kind} parameter", name, known_names)
        values = {name: value.item() if isinstance(value, np.generic) else value for name, value in parameters.items()}
        try:
            return msgspec.convert(values, cls.parameter_type, strict=False)
        except msgspec.ValidationError as error:
            raise OptionError(f"Invalid parameters for the learner {cls.kind!r}: {error}.") from error

    @classmethod
    def fit_out_of_core(
        cls, config: Learner, data: TrainingData, rows: OutOfCoreRows, budget: TimeBudget
    ) -> AdditiveModel | None:
        """Fit `config.rounds` rounds on `rows`, which replace those of `data`. Return None if `budget` expires."""
        raise NotImplementedError
