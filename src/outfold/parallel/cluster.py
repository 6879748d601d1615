"""A Dask cluster as an executor."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from outfold.exceptions import MissingDependencyError, OptionError
from outfold.parallel.executor import Executor, ThreadExecutor
from outfold.parallel.threads import get_thread_count, limit_threads

_CONNECT_TIMEOUT_SECONDS = 5


class DaskExecutor:
    """An executor on the workers of a Dask `client`."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._scattered: dict[int, tuple[object, Any]] = {}  # holds each object too, so that its id is not reused

    @property
    def worker_count(self) -> int:
        """The number of tasks that run at once."""
        return max(1, sum(self.client.nthreads().values()))

    def map[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> Iterator[R]:
        """Yield `function(shared, item)` for each of `items`, in order."""
        if id(shared) not in self._scattered:
            # Every worker gets a copy, so the loss of one loses only the tasks that it was running.
            self._scattered[id(shared)] = shared, self.client.scatter([shared], broadcast=True, hash=False)[0]
        scattered = self._scattered[id(shared)][1]
        futures = [self.client.submit(_DaskTask(function, item), scattered, pure=False) for item in items]
        try:
            while futures:
                yield futures.pop(0).result()
        finally:
            self.client.cancel(futures)


class _DaskTask:
    """Wraps an item, because Dask would unpack a dataclass to search it for futures."""

    def __init__(self, function: Callable[[Any, Any], Any], item: object) -> None:
        self._function, self._item = function, item

    def __call__(self, shared: object) -> Any:
        threadpool_limits(1, "blas")
        with limit_threads(1):
            return self._function(shared, self._item)


@contextmanager
def open_executor(cluster: Any, threads: int | None) -> Iterator[Executor]:
    """Open an executor on `threads` threads, or on `cluster`: a scheduler address, a Dask Client or "local"."""
    with ExitStack() as stack:
        stack.enter_context(limit_threads(threads))
        # One BLAS thread makes sums independent of the core count, and avoids oversubscription.
        stack.enter_context(threadpool_limits(1, "blas"))
        if cluster is None:
            yield ThreadExecutor()
        else:
            yield DaskExecutor(_connect_client(cluster, stack) if isinstance(cluster, str) else cluster)


def _connect_client(address: str, stack: ExitStack) -> Any:
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise MissingDependencyError(
            "`cluster=` needs Dask. Install it with: pip install 'outfold[cluster]'"
        ) from error
    if address == "local":
        local = LocalCluster(
            n_workers=get_thread_count(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
    try:
        client = stack.enter_context(Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False))
        client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise OptionError(f"No Dask scheduler with a worker answers at {address}. Is it running?") from error
    return client
