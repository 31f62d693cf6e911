"""The work of a quadrature: refusing what would pass the limits before it is done, and saying how far it has got."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from bayessym import limits
from bayessym.numeric.nested.frames import Exhausted
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.slices import NODE_WORK

SPARE_DIGITS = 5  # what an answer's integrals usually need beyond the digits that are printed
FIRST_SHOWN = 0.02  # the share of the work from which the rest is forecast


class TooManyDigits(Exhausted):
    """The integrals can be had to about `reach` digits. `culprit` is one that is much harder than the others."""

    culprit: int | None

    def __init__(self, why: str, reach: float, culprit: int | None = None, advised: int | None = None) -> None:
        self.why, self.reach, self.culprit = why, reach, culprit
        self.advised = max(int(reach - SPARE_DIGITS), 0) if advised is None else advised
        advice = f"About {self.advised} digits are within reach: ask with --digits {self.advised}"
        super().__init__(f"{why}. {advice if self.advised > 0 else 'No digits are within reach'}")
        self.args = (why, reach, culprit, advised)  # type: ignore[assignment]


class Progress:
    """What is being done and how far it has got, for a display. No result depends on the clock that it reads."""

    def __init__(self) -> None:
        self.task = ""
        self.gauge: Callable[[], float] | None = None  # the share of the task that is done
        self._start = 0.0

    @contextmanager
    def integrating(self, names: Sequence[str]) -> Iterator[None]:
        saved = self.task, self.gauge, self._start
        self.task, self.gauge, self._start = f"integrating over {', '.join(names[:8])}", None, time.monotonic()
        try:
            yield
        finally:
            self.task, self.gauge, self._start = saved

    def restart(self) -> None:
        """Leave the time so far out of the forecast, since it was spent on getting ready."""
        self.gauge, self._start = None, time.monotonic()

    def __str__(self) -> str:
        gauge = self.gauge
        if gauge is None or not FIRST_SHOWN < (share := gauge()) < 1:
            return self.task
        left = (time.monotonic() - self._start) * (1 - share) / share
        return f"{share:.0%}, about {f'{left:.0f} s' if left < 120 else f'{left / 60:.0f} min'} left, {self.task}"


def require_within_dimensions(deep: int, names: Sequence[str]) -> None:
    if deep > limits.DIMENSIONS:
        raise Exhausted(
            f"{what_is_left(deep, names)}. The limit is {limits.DIMENSIONS} dimensions, or "
            f"{limits.FEW_DIGIT_VARIABLES} variables in all for a few digits by the default engine, "
            "so no digits are within reach"
        )


def require_within_work(root: Level, digits: float) -> None:
    if work(root, digits) > limits.WORK:
        reach = max((n for n in range(1, int(digits) + 1) if work(root, n) <= limits.WORK), default=0)
        left = what_is_left(root.depth, [level.name for level in root.levels])
        raise TooManyDigits(f"{left}, and these digits are past the limit of work", reach)


def what_is_left(depth: int, names: Sequence[str]) -> str:
    shown = ", ".join(names[:8]) + (", …" if len(names) > 8 else "")
    return f"after the exact rules, {depth} nested integrals are left (over {shown})"


def work(level: Level, digits: float, outer: bool = True) -> float:
    """Estimate the operations that a quadrature will take."""
    nodes = (3.6 * digits + 8) * (1 if outer else 0.62)
    each = (level.tape.costs[-1] + NODE_WORK) * max(1.0, digits / 50) ** 1.3
    return 12_000 + (nodes + 8) * each + nodes * sum(work(child, digits, False) for child in level.children)
