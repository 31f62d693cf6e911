"""Refusing a quadrature that would pass the limits, before any of it is done."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym import limits
from bayessym.numeric.frames import Exhausted
from bayessym.numeric.plan import Level
from bayessym.numeric.slices import NODE_WORK


def require_within_dimensions(deep: int, names: Sequence[str]) -> None:
    if deep > limits.DIMENSIONS:
        left = _what_is_left(deep, names)
        raise Exhausted(f"{left}. The limit is {limits.DIMENSIONS} dimensions, so no digits are within reach")


def require_within_work(root: Level, digits: float) -> None:
    if _work(root, digits) > limits.WORK:
        within = max((n for n in range(1, int(digits)) if _work(root, n + 5) <= limits.WORK), default=0)
        left = _what_is_left(root.depth, [level.name for level in root.levels])
        advice = f": ask with --digits {within}" if within else ""
        raise Exhausted(
            f"{left}, and these digits are past the limit of work. About {within} digits are within reach{advice}"
        )


def _what_is_left(depth: int, names: Sequence[str]) -> str:
    shown = ", ".join(names[:8]) + (", …" if len(names) > 8 else "")
    return f"after the exact rules, {depth} nested integrals are left (over {shown})"


def _work(level: Level, digits: float, outer: bool = True) -> float:
    """Estimate the operations that a quadrature will take."""
    nodes = (3.6 * digits + 8) * (1 if outer else 0.62)
    each = (level.tape.costs[-1] + NODE_WORK) * max(1.0, digits / 50) ** 1.3
    return 12_000 + (nodes + 8) * each + nodes * sum(_work(child, digits, False) for child in level.children)
