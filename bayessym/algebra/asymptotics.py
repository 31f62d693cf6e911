"""The leading behaviour of an expression towards an end or a point, read off its formula in a bounded number of steps.

Every answer is sound for each value of the other symbols at which the expression is defined, and None means "cannot
tell". Each node is expanded to as few terms as will do: a sum asks its arguments for more only where leading terms
cancel, and an exponential only until its exponent is known to o(1). The arithmetic is in `transseries.py`, and the
expansions of special functions are those of the DLMF, by the section numbers given.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import sympy
from sympy import Dummy, Expr, Mul, S, Symbol, atan, cos, exp, factorial, log, oo, pi, sin, sqrt

from bayessym.algebra import transseries as series
from bayessym.algebra.dense_covariance import DensePart
from bayessym.algebra.events import All, AtMost, Comparison, Equal, Event, If, Less, Not, Some, absolute
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import RowProduct, RowSum
from bayessym.algebra.signs import decided, nonnegative
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    Either,
    Gamma,
    GammaP,
    GammaQ,
    Logistic,
    Phi,
    Polygamma,
    Power,
    Probit,
)
from bayessym.algebra.symbols import UNDEFINED, Label, Node, Quantity, contains, symbols
from bayessym.algebra.transseries import UNIT, Expansion, Scale, Unclear, compare, power_of_t

# These limits decide only how often the answer is "cannot tell", and never whether an answer is true.
ORDERS = (1, 2, 4, 7)  # the numbers of terms that are tried, in turn
MOST_STEPS = 60_000  # nodes expanded for one answer, counting each row of data

T = Dummy("t", positive=True)  # the parameter of a path, which tends to infinity


@dataclass(frozen=True)
class Leading:
    """f ~ coefficient × exp(g(t)) t^power (log t)^log_power as t → ∞, where t is |x|, or 1/|x - a| at a point a.

    `sign` is that of f for all large t. Where it is 0, f is exactly zero there, and the rest says nothing.
    """

    sign: int
    coefficient: Expr
    scale: Scale

    def _exponent(self, depth: int) -> Expr:
        return next((c for key, c in self.scale if key == depth), S.Zero)

    @property
    def power(self) -> Expr:
        return self._exponent(1)

    @property
    def log_power(self) -> Expr:
        return self._exponent(2)

    @property
    def exponential(self) -> int | None:
        """1 or -1 where f rises or falls faster than every power of t, and 0 where it does neither."""
        if not self.scale or compare(self.scale[0][0], 1) <= 0:
            return 0
        return self.against(0)

    def against(self, power: Expr | int) -> int | None:
        """1 if |f| / t^power → ∞, -1 if it → 0, and 0 if it stays between two positive bounds."""
        return self._against(power_of_t(power))

    def _against(self, scale: Scale) -> int | None:
        try:
            return compare(self.scale, scale) if self.sign else -1
        except Unclear:
            return None

    @property
    def limit(self) -> Expr | None:
        """The limit of f, which may be infinite. None also where f oscillates."""
        growth = self.against(0)
        if growth == 0:
            return None if contains(self.coefficient, Oscillation) else self.coefficient
        return None if growth is None else self.sign * oo if growth > 0 else S.Zero

    def is_integrable(self, at_point: bool = False) -> bool | None:
        """Whether ∫ |f| dx is finite there, or the sum over whole numbers is. At a point, |dx| = dt / t².

        This is Bertrand's test: the integral diverges unless the scale is below 1 / (t log t … log_k t) for a k
        deeper than every iterated logarithm that it holds.
        """
        deepest = max((key for key, _ in self.scale if isinstance(key, int)), default=1)
        border = tuple((k, S.One if at_point and k == 1 else S.NegativeOne) for k in range(1, deepest + 2))
        side = self._against(border)
        return None if side is None else side < 0


def leading(expr: Expr, x: Symbol, at: Expr, side: int = 1) -> Leading | None:
    """Return the behaviour as x → `at`, which may be ±∞. A finite point is neared from above, or with side -1 below."""
    return along(expr, {x: T if at is oo else -T if at is -oo else at + side / T})


def along(expr: Expr, path: Mapping[Symbol, Expr]) -> Leading | None:
    """Return the behaviour as `T` → ∞, where each symbol of `path` is a function of `T` and of earlier ones."""
    expander = _Expander({T: Expansion.of(S.One, power_of_t(1))}, iter(range(MOST_STEPS)))
    try:
        for x, value in path.items():
            expander.values[x] = expander.expand(value, ORDERS[-1])
        found = expander.leading(expr)
        return Leading(found.sign, found.first[1], found.first[0]) if found.sign else Leading(0, S.Zero, UNIT)
    except Unclear:
        return None


class Oscillation(Quantity):
    """Stands for a function of t that stays in a closed range, as sin t does."""


class BigO(Node):
    """O(argument): the remainder of a known expansion."""


def _at_infinity(node: Expr, side: int) -> Expr:
    """Return the asymptotic form of a function whose last argument tends to `side` times infinity."""
    z = node.args[-1]
    if isinstance(node, Gamma) and side > 0:  # Stirling's series, DLMF 5.11.1
        logarithm = (z - S.Half) * log(z, evaluate=False) - z + 1 / (12 * z) + BigO(z**-3)
        return sqrt(2 * pi) * exp(logarithm, evaluate=False)
    if isinstance(node, Polygamma) and side > 0:  # DLMF 5.11.2 and 5.15.8
        n = node.args[0]
        first = log(z) if n is S.Zero else -((-1) ** n) * factorial(n - 1) / z**n
        return first - (-1) ** n * factorial(n) / (2 * z ** (n + 1)) + BigO(z ** (-n - 2))
    if isinstance(node, Phi):  # DLMF 7.12.1
        tail = exp(-(z**2) / 2, evaluate=False) / (side * z * sqrt(2 * pi)) * (1 - z**-2 + BigO(z**-4))
        return tail if side < 0 else 1 - tail
    if isinstance(node, atan):
        return side * pi / 2 - atan(1 / z)
    if isinstance(node, sin | cos | sympy.floor):
        wave = Oscillation("wave", real=True)
        wave.lower, wave.upper = S.NegativeOne, S.Zero if isinstance(node, sympy.floor) else S.One
        return z + wave if isinstance(node, sympy.floor) else wave
    raise Unclear


class _Expander:
    """Expands expressions in which some symbols have expansions. `budget` is shared with the expanders of rows."""

    def __init__(self, values: dict[Symbol, Expansion], budget: Iterator[int]) -> None:
        self.values, self.budget = values, budget
        self._known: dict[tuple[Expr, int], Expansion | None] = {}

    def expand(self, node: Expr, order: int) -> Expansion:
        """Return at most `order` terms, and fewer where some cancel."""
        if (node, order) not in self._known:
            if next(self.budget, None) is None:
                raise Unclear
            self._known[node, order] = None  # a failure is remembered too
            self._known[node, order] = self._expand(node, order)
        if (found := self._known[node, order]) is None:
            raise Unclear
        return found

    def _until(self, node: Expr, order: int, enough: Callable[[Expansion], bool]) -> Expansion:
        for more in (order, *(n for n in ORDERS if n > order)):
            if enough(found := self.expand(node, more)):
                break
        return found

    def leading(self, node: Expr, order: int = 1) -> Expansion:
        """Expand until a term survives cancellation."""
        return self._until(node, order, lambda found: bool(found.terms) or found.remainder is None)

    def _to_constant(self, node: Expr, order: int) -> Expansion:
        """Expand until the remainder tends to zero."""
        return self._until(node, order, lambda found: Expansion((), found.remainder).vanishes)

    def _vanishes(self, node: Expr) -> bool:
        return self.leading(node).vanishes

    def _infinite(self, node: Expr) -> int:
        """Return 1 or -1 where the node tends to ±∞, and 0 where it is bounded."""
        found = self.leading(node)
        return found.sign if found.bound is not None and compare(found.bound, UNIT) > 0 else 0

    def _holds(self, event: Expr) -> bool:
        """Whether an event holds for all large t. If it does not, then it fails for all large t."""
        if isinstance(event, All | Some):
            return (all if isinstance(event, All) else any)(map(self._holds, event.args))
        if isinstance(event, Not):
            return not self._holds(event.args[0])
        if isinstance(event, Comparison) and not contains(event, Label):
            gap = self.leading(event.gap).sign
            return gap in {Less: (-1,), AtMost: (-1, 0), Equal: (0,)}[type(event)]
        if not (truth := decided(event)).is_Integer:
            raise Unclear
        return truth is S.One

    def _expand(self, node: Expr, order: int) -> Expansion:
        if node in self.values:
            return series.add([self.values[node]], order)
        if isinstance(node, Event):
            return Expansion.of(S(int(self._holds(node))))
        if isinstance(node, BigO):
            return Expansion((), self.leading(node.args[0]).bound)
        if self.values.keys().isdisjoint(symbols(node)) and not contains(node, BigO):
            if contains(node, UNDEFINED) or node.is_infinite:
                raise Unclear
            return Expansion.of(decided(node))
        if node.is_Add:
            return series.add((self.expand(term, order) for term in node.args), order)
        if node.is_Mul:
            if not all(self._holds(factor) for factor in node.args if isinstance(factor, Event)):
                return Expansion()
            return _product((self.leading(factor, order) for factor in node.args), order)
        return self._function(node, order)

    def _function(self, node: Expr, order: int) -> Expansion:
        if node.is_Pow or isinstance(node, Power):
            return self._power(node.args[0], node.args[1], order)
        if isinstance(node, exp):
            return series.exp_of(self._to_constant(node.args[0], order), order)
        if isinstance(node, log):
            return series.log_of(self.leading(node.args[0], order), order)
        if isinstance(node, If):
            return self.expand(node.args[1 if self._holds(node.args[0]) else 2], order)
        if isinstance(node, RowProduct | RowSum):
            return self._fold(node, order)
        if isinstance(node, Either):
            first = self.leading(node.args[0], order)
            return first if first.terms else self.expand(node.args[1], order)
        if isinstance(node, DensePart):
            return self._at_limit(node)
        if (formula := self._formula(node)) is not None:
            return self.expand(formula, order)
        return self._taylor(node, order)

    def _power(self, base: Expr, exponent: Expr, order: int) -> Expansion:
        value, index = self.leading(base, order), self.leading(exponent, ORDERS[1])
        if index.bound is None:
            return Expansion.of(S.One)
        if index.remainder is None and [scale for scale, _ in index.terms] == [UNIT]:
            try:
                return series.to_power(value, index.terms[0][1], order)
            except Unclear:  # a product needs no leading term, which symbols may make zero
                if not (exponent.is_Integer and 0 < exponent <= ORDERS[-1]):
                    raise
                return _product(iter([value] * exponent.p), order)
        if value.bound is None and index.sign > 0:
            return value

        def raised(positive: Expr) -> Expansion:
            return series.exp_of(self._to_constant(Mul(exponent, log(positive, evaluate=False)), order), order)

        try:
            side = value.sign
        except Unclear:  # then the power is defined only for a positive base, unless the exponent can stay whole
            can_be_whole = contains(exponent, sympy.floor) or any(x.is_integer for x in symbols(exponent))
            side = int(not can_be_whole or bool(value.terms) and nonnegative(value.terms[0][1]))
        if side > 0:
            return raised(base)
        # A power of a negative base has the sign of (-1)^exponent. Where that is not known, only its size is.
        size = raised(-base if side else absolute(base))
        if exponent.is_even or side and exponent.is_odd:
            return size.scaled(S.One if exponent.is_even else S.NegativeOne)
        return Expansion((), size.bound)

    def _fold(self, node: RowProduct | RowSum, order: int) -> Expansion:
        """A sum or product over the data is taken row by row, since the sign of a term may depend on its datum."""
        rows, parts = node.rows, []
        if rows.entries is None:
            raise Unclear
        for row, count in zip(rows.entries, rows.counts, strict=True):
            data: dict[Symbol, Expansion] = {
                column: self.expand(to_sympy(entry), order) for column, entry in zip(rows.columns, row, strict=True)
            }
            one = _Expander({**self.values, **data}, self.budget).leading(node.body, order)
            parts.append(
                series.to_power(one, S(count), order) if isinstance(node, RowProduct) else one.scaled(S(count))
            )
        return _product(iter(parts), order) if isinstance(node, RowProduct) else series.add(parts, order)

    def _at_limit(self, node: DensePart) -> Expansion:
        """Where a matrix tends to one that is positive definite, its factors are analytic in its entries."""
        limits, errors = {}, []
        for entry in node.dense.entries:
            found = self._to_constant(node.at_args(entry), 1)
            limits[entry] = next((value for scale, value in found.terms if scale == UNIT), S.Zero)
            error = Expansion(tuple(term for term in found.terms if term[0] != UNIT), found.remainder)
            if not error.vanishes:
                raise Unclear
            errors.append(Expansion((), error.bound))
        value, least_pivot = node.with_entries(limits)
        if series.sign_of(least_pivot) < 0:
            raise Unclear
        return series.add([Expansion.of(value), *errors], 2)

    def _formula(self, node: Expr) -> Expr | None:
        """Return a function in simpler terms, or its expansion where its argument tends to a singular point."""
        z = node.args[-1]
        if isinstance(node, Logistic):
            return 1 / (1 + exp(-z, evaluate=False))
        if isinstance(node, sympy.Abs):
            return absolute(z)
        if isinstance(node, sympy.tan):
            return Mul(sin(z), 1 / cos(z), evaluate=False)
        if isinstance(node, sympy.erf | sympy.erfc):
            return 2 * Phi(sqrt(2) * z) - 1 if isinstance(node, sympy.erf) else 2 * Phi(-sqrt(2) * z)
        if isinstance(node, GammaP | GammaQ):
            return self._incomplete_gamma(node)
        if isinstance(node, BetaI):
            return self._incomplete_beta(*node.args)
        if isinstance(node, Node) and (definition := node.definition()) is not None:
            return definition
        return self._at_singular_point(node)

    def _at_singular_point(self, node: Expr) -> Expr | None:
        z = node.args[-1]
        if not isinstance(node, Gamma | Polygamma | Phi | atan | sin | cos | sympy.floor):
            return None
        if isinstance(node, Gamma) and self._vanishes(z):
            return Gamma(z + 1) / z
        return _at_infinity(node, side) if (side := self._infinite(z)) else None

    def _incomplete_gamma(self, node: GammaP | GammaQ) -> Expr | None:
        a, z = node.args
        front = z**a * exp(-z, evaluate=False)
        if self._vanishes(z / (a + 1)):  # DLMF 8.7.1
            share, is_lower = front / Gamma(a + 1) * (1 + BigO(z / (a + 1))), True
        elif self._vanishes((a + 1) / z):  # DLMF 8.11.2
            share, is_lower = front / (z * Gamma(a)) * (1 + BigO((a + 1) / z)), False
        else:
            return None
        return share if is_lower == isinstance(node, GammaP) else 1 - share

    def _incomplete_beta(self, a: Expr, b: Expr, z: Expr) -> Expr | None:
        for p, q, w, mirrored in ((a, b, z, False), (b, a, 1 - z, True)):
            ratio = w * (p + q + 1) / (p + 1)  # above that of any two terms in DLMF 8.17.8
            if self._vanishes(ratio):
                share = w**p * (1 - w) ** q / (p * BetaFunction(p, q)) * (1 + BigO(ratio))
                return 1 - share if mirrored else share
        return None

    def _taylor(self, node: Expr, order: int) -> Expansion:
        """Expand a function about the limit of its last argument, where it is shown to be analytic."""
        if type(node) not in (*ANALYTIC, sympy.floor):
            raise Unclear
        shapes = [self.leading(arg, ORDERS[1]).split() for arg in node.args[:-1]]
        if any(growing or small.bound is not None for growing, _, small in shapes):
            return Expansion((), UNIT)  # an incomplete integral whose shape moves still lies between 0 and 1
        growing, centre, small = self._to_constant(node.args[-1], order).split()
        if isinstance(node, sympy.floor) and centre.is_Rational and not growing:
            below = centre.is_Integer and self.leading(node.args[0] - centre).sign < 0
            return Expansion.of(sympy.floor(centre) - int(below))
        lower, upper = ANALYTIC.get(type(node), (oo, -oo))
        if growing or decided(All(Less(lower, centre), Less(centre, upper))) is not S.One:
            raise Unclear
        z = Dummy(real=True)
        function = node.func(*(constant for _, constant, _ in shapes), z)
        return series.taylor(
            lambda k: substitute(_derivative(function, z, k), {z: centre}) / factorial(k), small, order
        )


# The open interval on which each function is analytic in its last argument.
ANALYTIC: dict[type, tuple[Expr, Expr]] = {
    **dict.fromkeys((Phi, atan, sin, cos), (-oo, oo)),
    **dict.fromkeys((Gamma, Polygamma, GammaP, GammaQ), (S.Zero, oo)),
    **dict.fromkeys((BetaI, Probit), (S.Zero, S.One)),
}


def _derivative(function: Expr, z: Symbol, times: int) -> Expr:
    return _derivative(function, z, times - 1).diff(z) if times else function


def _product(factors: Iterator[Expansion], order: int) -> Expansion:
    result = Expansion.of(S.One)
    for factor in factors:
        result = series.multiply(result, factor, order)
    return result
