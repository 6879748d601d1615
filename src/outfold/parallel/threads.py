"""The thread limit, which is a context variable, and parallel maps that respect it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from outfold.parallel.resources import get_cpu_count

_MIN_PARALLEL_ROWS = 50_000  # shorter columns take less time than starting the threads
_STREAM_BUFFER_SIZE = 3  # Polars parallelizes each item, so this only needs to cover the serial work

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def get_thread_count() -> int:
    """Return the number of threads that the caller may use. It is 1 inside a parallel map."""
    return _thread_limit.get() or get_cpu_count()


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Set the thread limit within the block. None keeps the current limit."""
    token = _thread_limit.set(thread_count or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], buffer_size: int | None = None) -> Iterator[R]:
    """Yield `function(item)` for each of `items` in order, computed in parallel at most `buffer_size` items ahead."""
    thread_count = get_thread_count()
    if thread_count == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(thread_count, "outfold", initializer=_thread_limit.set, initargs=(1,))
    try:
        yield from pool.map(function, items, buffersize=buffer_size)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an error or Ctrl-C must not wait for the queue


def map_stream[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `function` over a stream of large `items` in bounded memory. The threads start after the first result."""
    iterator = iter(items)
    yield from map(function, islice(iterator, 1))
    yield from map_in_threads(function, iterator, _STREAM_BUFFER_SIZE)


def map_columns[T, R](function: Callable[[T], R], items: Iterable[T], row_count: int) -> list[R]:
    """Map `function` over `items` that stand for columns, in parallel if `row_count` is large enough to benefit."""
    return list(map_in_threads(function, items) if row_count >= _MIN_PARALLEL_ROWS else map(function, items))
