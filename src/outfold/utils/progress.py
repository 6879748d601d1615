"""Progress reports from long operations."""

from collections.abc import Callable

type ProgressCallback = Callable[[str, float], None]  # takes the current phase and its finished fraction


def ignore_progress(phase: str, fraction: float) -> None:
    """Discard a progress report."""
