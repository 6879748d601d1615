"""Tuning of the C allocator for workloads that repeatedly allocate and free large arrays."""

import ctypes
import sys

import numpy as np

_MMAP_THRESHOLD_BYTES = 30_000_000  # glibc's dynamic threshold is capped at 32 MiB


def tune_allocator() -> None:
    """Raise glibc's dynamic mmap threshold by allocating and freeing one large block.

    Below the threshold glibc reuses freed memory. Above it, every array is unmapped when freed and page-faulted in
    again, which can cost more than computing the array. The effect is process-wide, so only entry points call this.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


def release_free_memory(required_bytes: int) -> None:
    """Return glibc's free pages to the system if an allocation of `required_bytes` is too large to reuse them."""
    if required_bytes > _MMAP_THRESHOLD_BYTES and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # musl has no such function
