"""The trace of a computation. A step only keeps what its rule had at hand, so answers pay nothing for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Expr

from bayessym.algebra.symbols import Unknown
from bayessym.model.joint import Factor


@dataclass(frozen=True, eq=False)
class Step:
    """Summing or integrating the product of `inputs` over `over` gives the product of `outputs`.

    `rule` is one of own, kernel, series, gaussian, tables, branch, cases, dirichlet, through, dirac and
    quadrature. `detail` is the rule's own record of how.
    """

    rule: str
    over: tuple[Unknown, ...]
    inputs: Sequence[Factor]
    outputs: Sequence[Factor]
    detail: Any = None


@dataclass(frozen=True, eq=False)
class Solution:
    value: Expr
    steps: tuple[Step, ...] = ()
