"""Out-of-core target encoding: sufficient statistics by fold and category are summed over a table's partitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.table import Array
from outfold.feature_generation.pipeline import FeaturePipeline
from outfold.model_selection.splitters import Folds
from outfold.parallel.executor import Executor
from outfold.parallel.time_budget import TimeBudget
from outfold.plan.batch import apply_plan
from outfold.plan.ops import Lookup, Op
from outfold.plan.plan import Plan
from outfold.preprocessing.base import NameAllocator, RowStep
from outfold.preprocessing.pipeline import INNER_FOLD_COUNT, FittedStep
from outfold.preprocessing.target_encoding import BaseTargetEncoder, EncodingTarget, FoldStatistics

type PartitionReader = Callable[[], Iterable[Dataset]]  # reads batches of one file's rows outside the subsample

_BLOCK_COUNT = INNER_FOLD_COUNT + 1  # the last block is the subsample
_SUFFICIENT_ROWS_PER_CATEGORY = 2000  # in the subsample; with more, another pass over the data gains too little


def fit_streaming_plans(
    features: FeaturePipeline,
    subsample: Dataset,
    readers: Sequence[PartitionReader],
    executor: Executor,
    budget: TimeBudget,
) -> list[Plan]:
    """Refit the target encodings of `features` on `subsample` and the rows of `readers`.

    Return one plan per inner fold of those rows, fitted without that fold, and then the plan fitted on all rows. If no
    encoding needs a refit, return only the plan of `features`.
    """
    plan, encodings = features.plan, _find_streaming_encodings(features, subsample)
    if not encodings:
        return [plan]
    accumulator = _EncodingAccumulator(plan, encodings, budget)
    totals = accumulator.compute_statistics([(subsample, np.full(subsample.row_count, _BLOCK_COUNT - 1))])
    for partition_statistics in executor.map(_compute_partition_statistics, accumulator, readers):
        for total, statistics in zip(totals, partition_statistics, strict=True):
            total += statistics
    lookups = {
        encoding.lookup: encoding.build_fold_lookups(total) for encoding, total in zip(encodings, totals, strict=True)
    }
    return [
        Plan(tuple(lookups[op][fold] if op in lookups else op for op in plan.ops), plan.outputs)
        for fold in [*range(INNER_FOLD_COUNT), -1]
    ]


def split_batch_by_fold(batch: Dataset, plans: Sequence[Plan]) -> Iterator[tuple[Dataset, Plan]]:
    """Yield the rows of each inner fold of `batch`, with the one of `plans` that was fitted without their targets."""
    if len(plans) == 1:
        yield batch, plans[0]
        return
    fold_indices = _assign_inner_folds(batch)
    for fold, plan in enumerate(plans[:-1]):
        yield batch.take(np.flatnonzero(fold_indices == fold)), plan


def _assign_inner_folds(batch: Dataset) -> Array:
    return batch.create_rng("inner folds").integers(INNER_FOLD_COUNT, size=batch.row_count)


@dataclass(frozen=True, eq=False)
class _StreamingEncoding:
    """One output of a target encoder. It keeps the subsample's categories, so its statistics have a fixed size."""

    step: BaseTargetEncoder
    lookup: Lookup
    suffix: str  # identifies its `EncodingTarget`
    center: float
    is_binary: bool

    @property
    def code_count(self) -> int:
        return len(self.lookup.keys) + 2

    def build_code_lookup(self, output: str) -> Lookup:
        unseen_code = self.code_count - 1
        return Lookup(output, self.lookup.source, self.lookup.keys, np.arange(1, unseen_code), unseen_code, 0)

    def accumulate_statistics(self, statistics: Array, indices: Array, target: EncodingTarget) -> None:
        """Add to the four rows of `statistics`: counts, weights, and weighted sums of `target` and of its square."""
        values, weight = target.values - self.center, 1.0 if target.weight is None else target.weight
        for sums, increments in zip(statistics, (1.0, weight, weight * values, weight * values**2), strict=True):
            np.add.at(sums, indices, increments)

    def build_fold_lookups(self, statistics: Array) -> list[Lookup]:
        """Return the lookup fitted without each block, and then the one fitted on all blocks.

        The rows of each block and category are represented by two pseudo-rows with the same weight, mean and variance.
        """
        counts, weights = statistics[:2]
        mean, mean_square = statistics[2:] / np.where(weights > 0, weights, 1)
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        values = self.center + np.concatenate([mean - deviation, mean + deviation])
        counts, weights = np.tile([counts, weights * counts.sum() / weights.sum()], 2) / 2
        blocks, codes = np.divmod(np.tile(np.arange(_BLOCK_COUNT * self.code_count), 2), self.code_count)
        estimates = self.step.estimate_values(
            FoldStatistics(codes, self.code_count, Folds(blocks, _BLOCK_COUNT), weights, counts),
            EncodingTarget(self.suffix, values, weights, self.is_binary),
        )
        return [replace(self.lookup, values=estimate[1:-1], missing=float(estimate[0])) for estimate in estimates]


def _find_streaming_encodings(features: FeaturePipeline, subsample: Dataset) -> list[_StreamingEncoding]:
    """Return the encodings to refit: none if folds cannot be random, or if a row step changed the training rows."""
    is_resampled = any(isinstance(fitted_step.step, RowStep) for fitted_step in features.steps)
    if is_resampled or subsample.groups is not None or subsample.order is not None:
        return []
    used_ops = set(features.plan.ops)
    encodings = [
        encoding
        for fitted_step in features.steps
        for encoding in _extract_step_encodings(fitted_step, subsample)
        if encoding.lookup in used_ops
    ]
    max_code_count = max((encoding.code_count for encoding in encodings), default=0)
    return encodings if max_code_count * _SUFFICIENT_ROWS_PER_CATEGORY > subsample.row_count else []


def _extract_step_encodings(fitted_step: FittedStep, subsample: Dataset) -> Iterator[_StreamingEncoding]:
    if isinstance(step := fitted_step.step, BaseTargetEncoder) and step.supports_streaming:
        targets = step.build_targets(subsample)
        for column in fitted_step.columns:
            lookups = [op for op in fitted_step.changes if isinstance(op, Lookup) and op.source == column]
            for lookup, target in zip(lookups, targets, strict=True) if len(lookups) == len(targets) else ():
                yield _StreamingEncoding(step, lookup, target.suffix, target.center, target.is_binary)


@dataclass(frozen=True, eq=False)
class _EncodingAccumulator:
    plan: Plan
    encodings: list[_StreamingEncoding]
    budget: TimeBudget

    @cached_property
    def _code_plan(self) -> Plan:
        """The plan whose outputs are each encoding's category codes, computed just before its lookup."""
        names = NameAllocator([*self.plan.inputs, *(op.output for op in self.plan.ops)])
        code_ops: dict[Op, Op] = {
            encoding.lookup: encoding.build_code_lookup(names.allocate_name("code")) for encoding in self.encodings
        }
        ops = [new_op for op in self.plan.ops for new_op in ((code_ops[op], op) if op in code_ops else (op,))]
        return Plan(tuple(ops), tuple(op.output for op in code_ops.values()))

    def compute_statistics(self, batches: Iterable[tuple[Dataset, Array]]) -> list[Array]:
        """Return each encoding's statistics over `batches` of rows and block indices, until `budget` expires."""
        totals = [np.zeros((4, _BLOCK_COUNT * encoding.code_count)) for encoding in self.encodings]
        for batch, block_indices in batches:
            self._accumulate_batch(totals, batch, block_indices)
            if self.budget.is_expired:
                break
        return totals

    def _accumulate_batch(self, totals: list[Array], batch: Dataset, block_indices: Array) -> None:
        @cache
        def build_targets(step: BaseTargetEncoder) -> dict[str, EncodingTarget]:
            # For every class, because the most frequent classes of a batch can differ from those of the subsample.
            return {target.suffix: target for target in replace(step, most_classes=None).build_targets(batch)}

        codes = apply_plan(self._code_plan, batch.table)
        for encoding, statistics, name in zip(self.encodings, totals, codes.columns, strict=True):
            indices = block_indices * encoding.code_count + codes.get_array(name).astype(np.intp)
            encoding.accumulate_statistics(statistics, indices, build_targets(encoding.step)[encoding.suffix])


def _compute_partition_statistics(accumulator: _EncodingAccumulator, reader: PartitionReader) -> list[Array]:
    return accumulator.compute_statistics((batch, _assign_inner_folds(batch)) for batch in reader() if batch.row_count)
