"""Screening an integrand that holds a recursion, which neither the audit nor the search for divergence can read.

The steps must show that there is no pole and no bump that probes could pass over. A factor that is not a likelihood
must also grow no faster than a power of the unknowns, whose priors have that moment. That is shown by running the
loop on the whole range of the unknowns, with an interval and a degree for each value.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sympy import Abs, Add, Expr, Pow, S, Symbol, atan, cos, erf, erfc, exp, sin, tan

from bayessym.algebra.asymptotics import T, along
from bayessym.algebra.events import Absolute, Event
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.loops import Looped, State
from bayessym.algebra.recurrences import Recurrence
from bayessym.algebra.rewrite import degree, powers, product
from bayessym.algebra.rows import Fold, RowProduct, Rows, RowSum
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import DefiniteIntegral, Gamma, Power, Sigmoid
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.tape import Guarded, Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic import jets
from bayessym.numeric.arithmetic.jets import Jet
from bayessym.numeric.nested.landmarks import listed
from bayessym.numeric.proofs.log_terms import factors_of

MOST_DEGREE = 2000  # a higher power may put its mass beyond every probe, even under a normal prior
RAMPS = (Sigmoid, atan, erf, erfc)
POLE = "a divisor in or beside a long recursion could not be shown to stay clear of zero"
BUMP = "a long recursion meets a mixture or a bump, whose peaks may be too narrow to be found"
GROWTH = "a formula with a long recursion could not be shown to grow slowly enough for its integral to exist"
# These are at most a constant plus the size of their largest argument.
LINEAR = frozenset({"add", "subtract", "negate", "abs", "if", "bend", "either", "floor", "total", "sqrt"})
# These are continuous everywhere, and so bounded if their arguments are.
ENTIRE = frozenset({"exp", "expm1", "over"})


@dataclass(frozen=True)
class _Size:
    """A value lies in `jet`, and is at most C (1 + |x|)^degree for the unknowns x. Rows share one degree."""

    jet: Jet
    degree: float


def _degree(name: str, args: Sequence[_Size | int]) -> float:
    """Bound the degree of growth of an operation's result by those of its arguments."""
    sizes = [arg for arg in args if isinstance(arg, _Size)]
    most = max((size.degree for size in sizes), default=0.0)
    if name in ("multiply", "both"):
        return math.fsum(size.degree for size in sizes)
    if name == "whole_power" and isinstance(exponent := args[1], int) and exponent > 0:
        return most * exponent
    if name in ("log", "log1p") and (sizes[0].jet.value.lo > -(name == "log1p")).all():
        return min(most, 1.0) if math.isfinite(most) else most
    if name in ("power", "counted_power") and (sizes[1].jet.value.lo >= 0).all() and not sizes[1].degree:
        return most and most * float(sizes[1].jet.value.hi.max())
    return most if name in LINEAR or (name in ENTIRE and not most) else math.inf


def _apply(name: str, *args: _Size | int) -> _Size:
    jet = jets.OPERATIONS[name](*(arg.jet if isinstance(arg, _Size) else arg for arg in args))
    is_bounded = (abs(jet.value).hi < iv.LARGEST / 2).all()
    power = 0.0 if is_bounded else _degree(name, args)
    return _Size(jet, power if power <= MOST_DEGREE else math.inf)


def _row(size: _Size, row: int) -> _Size:
    value = size.jet.value
    return _Size(Jet(value[row, 0]), size.degree) if value.lo.ndim == 2 else size


def _loop(*args: Any) -> list[_Size]:
    *inputs, scan = args
    functions = [step.tape.repeated(OPERATIONS) for step in scan.steps]
    values: list[_Size] = []
    for j, row in scan.order:
        step = scan.steps[j]
        values.append(functions[j](*(_row(inputs[k], row) for k in step.inputs), *(values[k] for k in step.lags[row])))
    return values


def _take(values: Sequence[_Size], rows: int | tuple[int, ...]) -> _Size:
    if isinstance(rows, int):
        return values[rows]
    ends = np.array([[values[row].jet.value.lo.min(), values[row].jet.value.hi.max()] for row in rows])
    return _Size(Jet(iv.Interval(ends[:, :1], ends[:, 1:])), max(values[row].degree for row in rows))


OPERATIONS: dict[str, Callable[..., _Size | list[_Size]]] = {name: partial(_apply, name) for name in jets.OPERATIONS}
OPERATIONS |= {"loop": _loop, "take": _take}
UNBOUNDED = _Size(Jet(iv.WHOLE), math.inf)


@np.errstate(all="ignore")
def _size(expr: Expr) -> _Size:
    """Bound an expression over the whole range of its unknowns. Other symbols are some constants."""

    def whole(x: Symbol) -> _Size:
        if not isinstance(x, Unknown):
            return _Size(Jet(iv.WHOLE), 0.0)
        lower, upper = map(float, interval_bounds(x))
        return _Size(Jet(iv.between(lower, upper)), float(math.isinf(upper - lower)))

    inputs = in_order(symbols(expr))
    if not all(isinstance(one.loop(), Recurrence) for one in parts(expr, Looped)):
        return UNBOUNDED
    try:
        return Tape([expr], inputs)(*map(whole, inputs), operations=OPERATIONS)[0]
    except (KeyError, OutOfReach, jets.NoEnclosure):  # an operation that has no bound
        return UNBOUNDED


def _keeps_its_sign(expr: Expr, rows: Rows | None) -> bool:
    if nonnegative(expr) or nonnegative(-expr):
        return True
    value = _size(listed(expr, rows)).jet.value
    return bool(((value.lo >= 0) | (value.hi <= 0)).all())


def _leaves(expr: Expr) -> set[Expr]:
    """The states and unknowns in an expression, without those that the states are computed from."""
    if isinstance(expr, State | Unknown):
        return {expr}
    return {leaf for arg in expr.args for leaf in _leaves(arg)}


class _Reader:
    """Reads an integrand or a step. Outside the steps, the landmarks place what is linear in the unknowns."""

    def __init__(self, loops: set[Looped], is_step: bool) -> None:
        self.loops, self.is_step = loops, is_step
        self.seen: set[tuple[Expr, Rows | None, bool]] = set()

    def _is_hidden(self, expr: Expr) -> bool:
        if not (held := unknowns(expr)):
            return False
        return self.is_step or contains(expr, State) or degree(expr, held) != 1

    def _turns(self, expr: Expr, rows: Rows | None) -> bool:
        """Whether an expression may fall and rise again as one state or unknown moves, as a square does."""
        if isinstance(expr, State) or not self._is_hidden(expr):
            return False
        if isinstance(expr, sin | cos | Abs | Absolute):
            return True
        is_power = expr.is_Pow and expr.exp.is_Integer and expr.exp > 1
        if is_power and self._is_hidden(expr.base) and not _keeps_its_sign(expr.base, rows):
            return True
        if expr.is_Mul or expr.is_Add:
            for leaf in (leaf for leaf in _leaves(expr) if self._is_hidden(leaf)):
                own = [arg for arg in expr.args if leaf in _leaves(arg)]
                is_curved = expr.is_Mul or any(leaf in _leaves(base) and e != 1 for a in own for base, e in powers(a))
                if len(own) > 1 and is_curved:
                    return True
        return any(self._turns(arg, expr.rows if isinstance(expr, Fold) else rows) for arg in expr.args)

    def _require_no_pole(self, node: Expr, rows: Rows | None) -> None:
        divides = isinstance(node, Pow | Power) and node.args[1].is_integer and not node.args[1].is_nonnegative
        if divides and unknowns(node.args[0]) and not _keeps_its_sign(node.args[0], rows):
            raise OutOfReach(POLE)
        if isinstance(node, tan) and not _keeps_its_sign(cos(node.args[0]), rows):
            raise OutOfReach(POLE)
        if isinstance(node, Gamma) and not nonnegative(node.args[0]):
            raise OutOfReach(POLE)

    def _require_no_bump(self, node: Expr, rows: Rows | None) -> None:
        if isinstance(node, Pow | Power):
            base, exponent = node.args
            arguments = [exponent] if exponent.is_nonnegative else [base, exponent]
        else:
            arguments = list(node.args) if isinstance(node, (exp, *RAMPS)) else []
        if any(self._turns(argument, rows) for argument in arguments):
            raise OutOfReach(BUMP)

    def _has_two_ramps(self, total: Expr) -> bool:
        """The difference of two ramps is a bump."""
        ramps = {base for term in total.args for base, _ in powers(term) if isinstance(base, RAMPS)}
        return sum(map(self._is_hidden, ramps)) > 1

    def read(self, node: Expr, rows: Rows | None, is_factor: bool) -> None:
        """A peak of a factor shows in the log of the integrand from afar. One under a sum or a function does not."""
        if isinstance(node, Looped) and node not in self.loops:
            self.loops.add(node)
            inner = _Reader(self.loops, isinstance(node.loop(), Recurrence))
            for formula, own in node.steps():
                inner.read(formula, own, False)
        if isinstance(node, Looped | DefiniteIntegral) or not node.args or (node, rows, is_factor) in self.seen:
            return
        self.seen.add((node, rows, is_factor))
        if self._is_hidden(node):
            self._require_no_pole(node, rows)
            if not is_factor:
                self._require_no_bump(node, rows)
            if node.is_Add and self._has_two_ramps(node):
                raise OutOfReach(BUMP)
        is_product = node.is_Mul or isinstance(node, Pow | Power | RowProduct | Guarded)
        for arg in node.args:
            self.read(arg, node.rows if isinstance(node, Fold) else rows, is_factor and is_product)


def _growing(integrand: Expr) -> Iterator[Expr]:
    """The factors that hold a state, but for those that are plainly bounded and those of a likelihood over rows."""
    factors = list(factors_of(integrand))
    logs = (term.as_coeff_Mul() for base, exponent in factors if base is S.Exp1 for term in Add.make_args(exponent))
    damped = {rate for number, rate in logs if number < 0 and nonnegative(rate)}  # λᵏ exp(-λ) is bounded
    for base, exponent in factors:
        if base in damped and exponent.is_Rational and exponent > 0:
            continue
        if base is S.Exp1:
            terms = (term for term in Add.make_args(exponent) if contains(term, State))
            yield from (exp(term) for term in terms if not contains(term, RowSum) and not nonnegative(-term))
        elif contains(base**exponent, State) and not isinstance(base, Event | RowProduct):
            yield base**exponent


def _tails(integrand: Expr, x: Unknown, power: float) -> list[bool | None]:
    """Whether a power of x times the factors in x alone is integrable, towards each infinite end. None says nothing."""
    own = []
    for base, exponent in factors_of(integrand):
        pairs = [(base, term) for term in Add.make_args(exponent)]
        own += [pair for pair in pairs if symbols(base) | symbols(pair[1]) == {x} and not contains(Pow(*pair), State)]
    weighted = product(own) * T ** math.ceil(power)
    tails = (
        along(weighted, {x: side * T}) for side, end in zip((-1, 1), interval_bounds(x), strict=True) if math.isinf(end)
    )
    return [None if tail is None else tail.is_integrable() for tail in tails]


def require_tame_loops(integrand: Expr, over: Sequence[Unknown]) -> None:
    """Refuse an integrand unless its recursions are shown to hide no pole, bump or runaway growth."""
    _Reader(set(), False).read(integrand, None, True)
    growing = product(pair for factor in _growing(integrand) for pair in powers(factor))
    power = _size(growing).degree if unknowns(growing) else 0.0
    for x in over:
        if power and x in symbols(growing):
            is_tame = math.isfinite(power) and all(_tails(integrand, x, power))
        else:  # a likelihood may make up for a flat prior, but cannot be trusted with more than a power
            is_tame = False not in _tails(integrand, x, -MOST_DEGREE)
        if not is_tame:
            raise OutOfReach(GROWTH)
