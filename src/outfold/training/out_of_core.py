"""The refit on a table that does not fit in memory, with the choices that were made on a sample of it."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Table
from outfold.exceptions import LimitError
from outfold.learners.config import Learner
from outfold.learners.out_of_core import DistributedRows, FileBackedRows, OutOfCoreRows, TrainingBlock
from outfold.learners.training_data import TrainingData
from outfold.model.additive_model import AdditiveModel
from outfold.parallel.cluster import DaskExecutor
from outfold.parallel.executor import Executor, ThreadExecutor
from outfold.parallel.resources import get_memory_limit
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_plan
from outfold.plan.plan import Plan
from outfold.preprocessing.downsampling import MajorityDownsampler
from outfold.training.config import TrainingContext
from outfold.training.cross_validation import CrossValidationResult
from outfold.training.streaming_target_encoding import PartitionReader, fit_streaming_plans, split_batch_by_fold
from outfold.training.tasks import RefitResult, fit_features

_BASE_BYTES = 800e6  # the measured memory of an out-of-core fit, apart from its rows


@dataclass(frozen=True, eq=False)
class RemainingRows:
    """The rows of a table that are not in the training dataset. There are none if the table fits in memory."""

    readers: Sequence[PartitionReader] = ()
    row_count: int = 0


@dataclass(frozen=True, eq=False)
class _BlockEncoder:
    """Transforms rows into training blocks, on the scale of the sample's `training_data`."""

    plans: Sequence[Plan]  # from `fit_streaming_plans`
    downsampler: MajorityDownsampler
    training_data: TrainingData

    def encode_partition(self, read: PartitionReader) -> Iterator[TrainingBlock]:
        for batch in read():
            for fold_rows, plan in split_batch_by_fold(batch, self._feature_plans):
                rows = self.downsampler.resample(fold_rows)
                yield self.build_block(rows.with_table(apply_plan(plan, rows.table)))

    def build_block(self, rows: Dataset) -> TrainingBlock:
        y, weight, init_score = (array.astype(np.float32) for array in self.training_data.build_target_arrays(rows))
        return rows.table.to_matrix(self.training_data.views["derived"]), y, weight, init_score

    @cached_property
    def _feature_plans(self) -> list[Plan]:
        return [plan.prune_to_outputs(self.training_data.views["derived"]) for plan in self.plans]


def refit_out_of_core(
    context: TrainingContext,
    result: CrossValidationResult,
    remaining: RemainingRows,
    executor: Executor,
    budget: TimeBudget,
) -> tuple[RefitResult, bool]:
    """Refit the members that support it on the dataset and the `remaining` rows together.

    Returns the refit, and whether `budget` expired first. A member that is not refitted keeps its fit on the dataset.
    """
    refit, ensemble_config = result.refit, result.ensemble_config
    members = [
        member
        for member, weight in zip(ensemble_config.members, ensemble_config.ensemble.weights, strict=True)
        if member.learner_class.tags.supports_out_of_core and weight > 0 and refit.records[member.name].size
    ]
    if not members or not remaining.row_count:
        return refit, False
    row_count = context.dataset.row_count + remaining.row_count
    executor = executor if len(remaining.readers) > 1 else ThreadExecutor()  # workers take whole partitions
    if not isinstance(executor, DaskExecutor):
        _check_memory(context, len(refit.features.views["derived"]), row_count)
    encoder, sample_block = _build_encoder(context, refit, remaining, executor, budget.allocate_fraction(0.3))
    features, data = replace(refit.features, plan=encoder.plans[-1]), encoder.training_data
    refit = RefitResult(features, dict(refit.models), dict(refit.records))
    with tempfile.TemporaryFile() as file:
        loaders = [partial(encoder.encode_partition, read) for read in remaining.readers]
        rows: OutOfCoreRows | None
        if isinstance(executor, DaskExecutor):
            rows = DistributedRows.from_loaders(executor.client, [*loaders, partial(list, [sample_block])], budget)
        else:
            rows = FileBackedRows.from_blocks(chain([sample_block], *(load() for load in loaders)), file, budget)
        del sample_block
        for member in members:
            record = refit.records[member.name]
            config = _scale_round_count(member.config, record.size, (row_count / context.dataset.row_count) ** 0.3)
            model = None if rows is None else member.learner_class.fit_out_of_core(config, data, rows, budget)
            if model is None:
                return refit, True
            refit.models[member.name] = AdditiveModel.from_weighted_sum([model], [data.target_scale])
            refit.records[member.name] = replace(record, row_count=row_count, size=config.rounds or 0)
    return refit, False


def _check_memory(context: TrainingContext, feature_count: int, row_count: int) -> None:
    fitted_row_count = context.config.preset.count_fitted_rows(context.dataset) * row_count / context.dataset.row_count
    required_bytes = _BASE_BYTES + fitted_row_count * (feature_count + 20 + 40 * context.config.loss.output_count)
    if required_bytes > get_memory_limit():
        raise build_memory_error(required_bytes)


def build_memory_error(required_bytes: float) -> LimitError:
    """Return the error for a fit that needs `required_bytes`, which is more than the memory limit."""
    return LimitError(
        f"This fit needs about {required_bytes / 1e9:.1f} GB of memory, "
        f"and the limit is {get_memory_limit() / 1e9:.1f} GB. "
        'Use `effort="fast"`, remove columns with `drop=`, or give a directory of Parquet files to a `cluster=`.'
    )


def _scale_round_count(config: Learner, round_count: int, factor: float) -> Learner:
    """Return `config` with `round_count` times `factor` rounds, unless it fixes its rounds."""
    if config.rounds:
        return config
    hasten_after = config.hasten_after and round(config.hasten_after * factor)
    return replace(config, rounds=round(round_count * factor), hasten_after=hasten_after)


def _build_encoder(
    context: TrainingContext, refit: RefitResult, remaining: RemainingRows, executor: Executor, budget: TimeBudget
) -> tuple[_BlockEncoder, TrainingBlock]:
    """Return the encoder of the remaining rows, and the dataset's own block with its cross-fitted encodings."""
    config = replace(context.config, steps=[fitted.step for fitted in refit.features.steps], search_features=False)
    features, rows, _ = fit_features(context.dataset, config, TimeBudget())
    targets = rows.with_table(Table({}, {}, rows.row_count))
    data = TrainingData(config.loss, targets, features.views, targets.table, features.monotone_constraints)
    plans = fit_streaming_plans(features, context.dataset, remaining.readers, executor, budget)
    encoder = _BlockEncoder(plans, config.preset.create_downsampler(context.dataset), data)
    return encoder, encoder.build_block(rows)
