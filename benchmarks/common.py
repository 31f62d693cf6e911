"""What the benchmark scripts share: timing, counting right digits, and printing tables."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mpmath


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the CPU seconds that some work takes in this process, and its result."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def command_seconds(*arguments: str) -> float:
    """Return the CPU seconds of a whole `bayessym` process."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run([sys.executable, "-m", "bayessym", *arguments], capture_output=True, check=False)
    return used() - before


def right_digits(value: Any, truth: Any) -> int:
    with mpmath.workdps(200):
        error = abs(mpmath.mpf(value) / mpmath.mpf(truth) - 1)
        return max(0, int(-mpmath.log10(error))) if error else 200


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, a row at a time."""
    print("| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
    print()
