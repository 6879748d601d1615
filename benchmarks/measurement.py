"""Measure time and peak memory, and print results as Markdown tables."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

OUTFOLD = Path(sys.executable).with_name("outfold")
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
_TIMER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


@dataclass(frozen=True)
class ResourceUsage:
    """The wall time and the peak resident memory of a command."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def measure_command(*command: object) -> ResourceUsage:
    """Run `command`, and return its resource usage."""
    output = subprocess.check_output([sys.executable, "-c", _TIMER_SCRIPT, *map(str, command)])
    return ResourceUsage(*map(float, output.split()))


def time_call(function: Callable[..., object], /, *arguments: object, **keywords: object) -> float:
    """Return the wall time of `function(*arguments, **keywords)` in seconds."""
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def time_warm_call(function: Callable[[], object]) -> float:
    """Return the wall time of `function()`. If it is under 2 seconds, return the median of three more calls."""
    first_seconds = time_call(function)
    return first_seconds if first_seconds > 2 else sorted(time_call(function) for _ in range(3))[1]


def print_row(*values: object) -> None:
    """Print `values` as a row of a Markdown table."""
    print("|", " | ".join(map(str, values)), "|", flush=True)


def print_header(*titles: str) -> None:
    """Print `titles` as the header of a Markdown table."""
    print_row(*titles)
    print_row(*["---"] * len(titles))
