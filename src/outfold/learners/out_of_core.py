"""Training rows that do not fit in memory: in a temporary file, or on the workers of a Dask cluster."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from math import inf
from typing import IO, Any, Self

import numpy as np

from outfold.data.table import Array
from outfold.exceptions import OutputError
from outfold.learners.training_data import TargetArrays
from outfold.parallel.time_budget import TimeBudget

type TrainingBlock = tuple[Array, Array, Array, Array]  # float32 features, y, weight and init_score
type OutOfCoreRows = FileBackedRows | DistributedRows


@dataclass(frozen=True, eq=False)
class FileBackedRows:
    """A float32 feature matrix in `file`, with its target arrays in memory."""

    file: IO[bytes]
    column_count: int
    targets: TargetArrays

    @classmethod
    def from_blocks(cls, blocks: Iterable[TrainingBlock], file: IO[bytes], budget: TimeBudget) -> Self | None:
        """Write the features of `blocks` to `file`. Return None if `budget` expires."""
        targets = []
        for matrix, *arrays in blocks:
            try:
                file.write(matrix.data)
            except OSError as error:
                raise OutputError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR.") from error
            targets.append(arrays)
            if budget.is_expired:
                return None
        return cls(file, matrix.shape[1], TargetArrays(*map(np.concatenate, zip(*targets, strict=True))))

    def read_features(self, rows: range, column_indices: Sequence[int]) -> Array:
        """Return the given columns of the consecutive `rows`."""
        row_bytes = 4 * self.column_count
        self.file.seek(rows.start * row_bytes)
        matrix = np.frombuffer(self.file.read(len(rows) * row_bytes), np.float32).reshape(-1, self.column_count)
        return matrix.take(column_indices, axis=1)


@dataclass(frozen=True, eq=False)
class DistributedRows:
    """Blocks that stay on the workers of `client`."""

    client: Any
    futures: Sequence[Any]
    row_counts: Sequence[int]

    @classmethod
    def from_loaders(
        cls, client: Any, loaders: Sequence[Callable[[], Iterable[TrainingBlock]]], budget: TimeBudget
    ) -> Self | None:
        """Call each of `loaders` on a worker of `client`. Return None if `budget` expires."""
        from distributed import wait

        workers = cycle(sorted(client.nthreads()))
        futures = [
            client.submit(partial(_WorkerBlock, load), workers=next(workers), allow_other_workers=True, pure=False)
            for load in loaders
        ]
        try:
            with client.as_current():
                wait(futures, timeout=None if budget.deadline == inf else budget.remaining_seconds)
        except TimeoutError:
            client.cancel(futures)
            return None
        return cls(client, futures, client.gather(client.map(len, futures)))

    def to_dask_arrays(self, column_indices: Sequence[int], output_count: int) -> tuple[Any, ...]:
        """Return the given feature columns, y, weight and init_score as Dask arrays."""
        import dask.array
        from dask.delayed import delayed

        def concatenate(index: int, shape: tuple[int, ...]) -> Any:
            chunks = [
                dask.array.from_delayed(
                    delayed(_WorkerBlock.get_array)(future, index, column_indices), (count, *shape), np.float32
                )
                for future, count in zip(self.futures, self.row_counts, strict=True)
                if count
            ]
            return dask.array.concatenate(chunks)

        return tuple(map(concatenate, range(4), [(len(column_indices),), (), (), (output_count,)], strict=True))


class _WorkerBlock:
    def __init__(self, load: Callable[[], Iterable[TrainingBlock]]) -> None:
        self._arrays = [np.concatenate(arrays) for arrays in zip(*load(), strict=True)]

    def __len__(self) -> int:
        return len(self._arrays[0])

    def get_array(self, index: int, column_indices: Sequence[int]) -> Array:
        array = self._arrays[index]
        return array if index or len(column_indices) == array.shape[1] else array.take(column_indices, axis=1)
