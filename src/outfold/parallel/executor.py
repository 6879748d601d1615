"""Where batches of fits run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

from outfold.parallel.threads import get_thread_count, map_in_threads


class Executor(Protocol):
    """Runs single-threaded tasks in parallel."""

    @property
    def worker_count(self) -> int:
        """The number of tasks that run at once."""

    def map[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> Iterator[R]:
        """Yield `function(shared, item)` for each of `items`, in order.

        `function` is defined at module level and mutates only caches. `shared` is sent to each worker once.
        """


class ThreadExecutor:
    """An executor on the threads of this process."""

    @property
    def worker_count(self) -> int:
        """The number of tasks that run at once."""
        return get_thread_count()

    def map[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> Iterator[R]:
        """Yield `function(shared, item)` for each of `items`, in order."""
        return map_in_threads(partial(function, shared), items)
