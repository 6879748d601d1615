"""The Numba settings of all kernels. Importing this module loads Numba, which small jobs must avoid."""

from collections.abc import Callable
from typing import Any

import numba


def jit_compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` to code that releases the GIL and starts no threads, so that it is fork-safe."""
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # no writable cache directory, as in a read-only container
        return numba.njit(nogil=True, error_model="numpy")(function)
