"""The tape's operations on germs: enclosures that hold all the way out along a tail, for every t ≥ 1.

A germ is a sum  Σ C tᵖ (1 + log t)^q  with interval coefficients. It says that at each t the function equals that sum
for some choice of each coefficient in its interval. A coefficient may be unbounded, so eᵗ is [c, ∞) t⁴. Every monomial
is 1 at t = 1. Coefficients are arrays, with one column for each of some starting points of the tail.

In a corner of the plane a monomial has a second such factor, in s ≥ 1. Then neither of two monomials need outgrow the
other. Each rule holds whichever term is taken to lead, so that choice affects only reach.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce

import numpy as np

from bayessym.algebra.arrays import Doubles, Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic import jets, tail_jets
from bayessym.numeric.arithmetic.intervals import HALF, ONE, ZERO, Interval, exactly
from bayessym.numeric.arithmetic.jets import Jet

Growth = tuple[float, float]  # p and q. Tuples compare as their monomials grow
Order = tuple[Growth, Growth]  # in t and in s
LEVEL: Growth = (0.0, 0.0)
UNIT: Order = (LEVEL, LEVEL)
LOGS: tuple[Order, Order] = (((0.0, 1.0), LEVEL), (LEVEL, (0.0, 1.0)))
# Only reach depends on all but the last.
STEEP = 4.0  # the power of t that stands for exponential growth
GRAIN = 64  # an exponent is rounded toward zero to a multiple of 1/GRAIN, so that sums of exponents are exact
MOST_TERMS = 8
LOG_SLOPE = 32  # the log of a log is bounded by this root of t
SHORT = 2.0**26  # half the bits of a double


@lru_cache(maxsize=4096)
def _span(order: Order) -> Interval:
    """The range of a monomial over t ≥ 1 and s ≥ 1."""
    return _factor_span(*order[0]) * _factor_span(*order[1])


def _factor_span(p: float, q: float) -> Interval:
    if (p, q) == LEVEL:
        return ONE
    if (p, q) > LEVEL:
        return iv.reciprocal(_factor_span(-p, -q))
    if q <= -p or q <= 0:
        return iv.UNIT
    return iv.between(0, math.exp(q * math.log(q / -p) - p - q) * (1 + iv.SPECIAL))  # at 1 + log t = -q/p


def _is_short(x: Interval) -> Truths:
    """Whether an interval is one number, of so few bits that its product with another such is exact."""
    mantissa, exponent = np.frexp(x.lo)
    return (x.lo == x.hi) & (mantissa * SHORT % 1 == 0) & (np.abs(exponent) < 500)


def _sum(a: Interval, b: Interval) -> Interval:
    """Exact coefficients are kept exact, so that equal leading terms cancel. The test is Dekker's."""
    result = a.lo + b.lo
    is_exact = (a.lo == a.hi) & (b.lo == b.hi) & (result - a.lo == b.lo) & (result - b.lo == a.lo)
    return iv.where(is_exact, exactly(result), a + b)


def _product(a: Interval, b: Interval) -> Interval:
    return iv.where(_is_short(a) & _is_short(b), exactly(a.lo * b.lo), a * b)


def _vanishes(x: Interval) -> bool:
    return not (x.lo.any() or x.hi.any())


@dataclass(frozen=True)
class Germ:
    terms: dict[Order, Interval]

    def over(self, order: Order) -> Interval:
        """The range of the germ divided by a monomial. The terms that outgrow it are nested, as in Horner's rule."""
        if not _is_chain(self.terms):
            terms = {_quotient(own, order): c for own, c in self.terms.items()}
            return Interval(
                -_ceiling({own: -c.lo for own, c in terms.items()}), _ceiling({own: c.hi for own, c in terms.items()})
            )
        above = [own for own in sorted(self.terms, reverse=True) if own > order]
        result = ZERO
        for own, following in zip(above, [*above[1:], order], strict=False):
            result = (result + self.terms[own]) * _span(_quotient(own, following))
        rest = (c * _span(_quotient(own, order)) for own, c in self.terms.items() if own <= order)
        return reduce(operator.add, rest, result) if above else reduce(operator.add, rest)

    @cached_property
    def range(self) -> Interval:
        return self.over(UNIT)

    @cached_property
    def lead(self) -> Order:
        """The least monomial that no term outgrows."""
        return _join(*self.terms)

    @property
    def grows(self) -> bool:
        return not _dominates(UNIT, self.lead)

    @property
    def decays(self) -> bool:
        return self.lead != UNIT and not self.grows

    @property
    def is_logarithmic(self) -> bool:
        """Whether it grows, and only as multiples of log t and log s do."""
        return self.grows and all(any(_dominates(log, order) for log in LOGS) for order in self.terms)


def _dominates(a: Order, b: Order) -> bool:
    return a[0] >= b[0] and a[1] >= b[1]


def _join(*orders: Order) -> Order:
    return max(order[0] for order in orders), max(order[1] for order in orders)


def _is_chain(orders: Iterable[Order]) -> bool:
    return all(a[1] <= b[1] for a, b in itertools.pairwise(sorted(orders)))


def _times(a: Order, b: Order) -> Order:
    return (a[0][0] + b[0][0], a[0][1] + b[0][1]), (a[1][0] + b[1][0], a[1][1] + b[1][1])


def _scaled(a: Order, exponent: float) -> Order:
    return (a[0][0] * exponent, a[0][1] * exponent), (a[1][0] * exponent, a[1][1] * exponent)


def _quotient(a: Order, b: Order) -> Order:
    return _times(a, _scaled(b, -1))


def _ceiling(coefficients: dict[Order, Doubles]) -> Doubles:
    """An upper bound of a sum of monomials. A growing positive term is set against a negative one that outgrows it."""
    left = {order: np.fmin(c, np.inf) for order, c in coefficients.items()}

    def below(order: Order) -> Interval:
        return iv.between(*np.broadcast_arrays(-np.inf, left[order]))

    for small, large in itertools.combinations(sorted(left), 2):
        if _span(small).hi == np.inf and _dominates(large, small) and (left[small] > 0).any():
            joined = (below(large) + below(small) * _span(_quotient(small, large))).hi
            is_absorbed = (left[small] > 0) & (joined <= 0)
            left[large], left[small] = np.where(is_absorbed, joined, left[large]), np.where(is_absorbed, 0, left[small])
    return reduce(operator.add, (below(order) * _span(order) for order in left)).hi


def _summed(terms: Iterable[tuple[Order, Interval]]) -> Germ:
    """Gather like terms. If there are too many, the least are absorbed by the one above them."""
    sums: dict[Order, Interval] = {}
    for order, c in terms:
        sums[order] = _sum(sums[order], c) if order in sums else c
    kept = {order: c for order, c in sums.items() if not _vanishes(c)}
    if len(kept) > MOST_TERMS and not _is_chain(kept):
        for small in sorted(kept)[: -2 * MOST_TERMS]:
            if large := min((order for order in kept if order != small and _dominates(order, small)), default=None):
                kept[large] = kept[large] + kept.pop(small) * _span(_quotient(small, large))
    elif len(kept) > MOST_TERMS:
        last = sorted(kept, reverse=True)[MOST_TERMS - 1]
        least = Germ({order: c for order, c in kept.items() if order <= last})
        kept = {order: c for order, c in kept.items() if order > last} | {last: least.over(last)}
    return Germ(kept or {UNIT: sums.popitem()[1]})


def constant(value: Interval) -> Germ:
    return Germ({UNIT: value})


def monomial(c: Interval, p: float, r: float = 0.0) -> Germ:
    """c tᵖ sʳ."""
    return Germ({((p, 0.0), (r, 0.0)): c})


def _log_of(parameter: int, times: Interval) -> Germ:
    """A multiple of log t (0) or of log s (1)."""
    return Germ({LOGS[parameter]: times, UNIT: -times})


def log_of_monomial(powers: Sequence[float]) -> Germ:
    return add(constant(ZERO), *(_log_of(j, exactly(p)) for j, p in enumerate(powers) if p))


def add(*germs: Germ) -> Germ:
    return _summed(term for germ in germs for term in germ.terms.items())


def negate(x: Germ) -> Germ:
    return Germ({order: -c for order, c in x.terms.items()})


def multiply(a: Germ, b: Germ) -> Germ:
    return _summed((_times(m, n), _product(c, d)) for m, c in a.terms.items() for n, d in b.terms.items())


def _cases(*cases: tuple[Truths, Germ]) -> Germ:
    """In each element, the first germ whose condition holds there. The last holds everywhere."""
    terms, open_ = [], np.ones((), dtype=bool)
    for holds, germ in cases:
        if (taken := open_ & holds).any():
            terms += [(order, iv.where(taken, c, ZERO)) for order, c in germ.terms.items()]
        open_ = open_ & ~holds
    return _summed(terms)


ALWAYS = np.ones((), dtype=bool)


def total(x: Germ) -> Germ:
    shape = np.broadcast_shapes(*(c.lo.shape for c in x.terms.values()))

    def summed(c: Interval) -> Interval:
        rows = Interval(np.broadcast_to(c.lo, shape), np.broadcast_to(c.hi, shape))
        is_whole = (rows.lo == rows.hi) & (np.abs(rows.lo) < SHORT) & (rows.lo % 1 == 0)
        return iv.where(is_whole.all(axis=0), exactly(rows.lo.sum(axis=0)), iv.total(rows))

    return _summed((order, summed(c)) for order, c in x.terms.items())


def _enclosed(name: str, *args: Germ | int) -> Germ:
    """Every function is within its range over the ranges of its arguments."""
    values = (Jet(arg.range) if isinstance(arg, Germ) else arg for arg in args)
    return constant(tail_jets.OPERATIONS[name](*values).value)


def _through_zero(name: str, x: Germ) -> Germ:
    """For φ(0) = 0 and an argument that decays, φ(x) = φ′(ξ) x by the mean-value theorem."""
    if not x.decays:
        return _enclosed(name, x)
    near = multiply(constant(tail_jets.OPERATIONS[name](Jet(x.range | ZERO, {0: ONE})).slopes[0]), x)
    return _cases((abs(x.range).hi < 1, near), (ALWAYS, _enclosed(name, x)))


def whole_power(x: Germ, n: int) -> Germ:
    if n == 2 and x.is_logarithmic:  # the constant beside a log stays large for long
        return multiply(x, x)
    return _raised(x, n, partial(iv.whole_power, n=n))


def _raised(x: Germ, exponent: float, function: Callable[[Interval], Interval]) -> Germ:
    """Take the leading monomial out. It may differ from row to row."""
    cases = [(holds, Germ({_scaled(order, exponent): function(c)})) for holds, order, c in _leading_terms(x)]
    return _cases(*cases)


def _leading_terms(x: Germ) -> list[tuple[Truths, Order, Interval]]:
    """Write a germ as one term: in each element, by the highest monomial whose coefficient is not zero there."""
    found = []
    for order in sorted(x.terms, reverse=True):
        holds = (x.terms[order].lo != 0) | (x.terms[order].hi != 0) | (order == min(x.terms))
        found.append((holds, order, x.over(order)))
        if holds.all():
            break
    return found


def log_abs(x: Germ) -> Germ:
    """With σ = 1 + log t, the tangent at σ = k gives 0 ≤ log σ < (log t)/k + log k."""

    def slowly(parameter: int) -> Germ:
        return add(_log_of(parameter, iv.between(0, 1 / LOG_SLOPE)), constant(iv.between(0, math.log(LOG_SLOPE))))

    def log_of(order: Order, c: Interval) -> Germ:
        logs = (multiply(constant(exactly(q)), slowly(j)) for j, (_, q) in enumerate(order) if q)
        return add(constant(iv.log(abs(c))), log_of_monomial([p for p, _ in order]), *logs)

    leading = _leading_terms(x)
    loose = leading[0][0] & (leading[0][2].holds_zero | (abs(leading[0][2]).hi == np.inf))
    between = []
    for order in sorted(x.terms, reverse=True) if len(x.terms) > 1 and loose.any() else ():
        # A term that may vanish leaves a lesser one as the floor, as r² does in r² + 1/t².
        floor, ceiling = abs(x.over(order)).lo, abs(x.over(x.lead)).hi
        ends = (log_of(*end) for end in ((order, exactly(floor)), (x.lead, exactly(ceiling))))
        between.append((loose & (floor > 0) & (ceiling < np.inf), _hull(*ends)))
    return _cases(*between, *((holds, log_of(order, c)) for holds, order, c in leading))


def exp(x: Germ) -> Germ:
    def as_power(*powers: float) -> Germ:
        return monomial(iv.exp(add(x, log_of_monomial([-p for p in powers])).range), *powers)

    if not x.grows:
        return _enclosed("exp", x)
    spans = [(float(rate.lo.min()), float(rate.hi.max())) for rate in (x.terms.get(log, ZERO) for log in LOGS)]
    rates = [max(least, 0.0) + min(most, 0.0) for least, most in spans]
    rates = [math.trunc(rate * GRAIN) / GRAIN if abs(rate) < SHORT else 0.0 for rate in rates]
    if x.is_logarithmic and all(least == most for least, most in spans):
        return as_power(*rates)
    cases, growing = [], [j for j, growth in enumerate(x.lead) if growth > LEVEL]
    for steep in [growing, *([j] for j in growing if len(growing) > 1)]:
        falling, rising = (as_power(*(way if j in steep else rates[j] for j in (0, 1))) for way in (-STEEP, STEEP))
        cases += [(falling.terms[falling.lead].hi < np.inf, falling), (rising.terms[rising.lead].lo > 0, rising)]
    return _cases(*cases, (ALWAYS, as_power(*rates)))


def _expm1(x: Germ) -> Germ:
    return _through_zero("expm1", x) if not x.grows else add(exp(x), constant(-ONE))


def _log1p(x: Germ) -> Germ:
    return _through_zero("log1p", x) if not x.grows else log_abs(add(x, constant(ONE)))


def log_add(a: Germ, b: Germ) -> Germ:
    """log(eᵃ + eᵇ) is a + log(1 + eᵇ⁻ᵃ), for whichever term stays the greater. Failing that it is below max + log 2."""
    gap = add(b, negate(a)).range
    beside_a, beside_b = (add(x, constant(iv.log_add(ZERO, rest))) for x, rest in ((a, gap), (b, -gap)))
    hull = add(_hull(a, b), constant(iv.between(0, 0.7)))
    return _cases(((gap.hi < np.inf) & (gap.hi <= -gap.lo), beside_a), (gap.lo > -np.inf, beside_b), (ALWAYS, hull))


def _hull(a: Germ, b: Germ) -> Germ:
    return Germ({order: a.terms.get(order, ZERO) | b.terms.get(order, ZERO) for order in {*a.terms, *b.terms}})


def choose(event: Germ, then: Germ, otherwise: Germ) -> Germ:
    return _cases((event.range.lo > 0.5, then), (event.range.hi < 0.5, otherwise), (ALWAYS, _hull(then, otherwise)))


def _sign(x: Germ) -> Interval:
    """A positive multiple of the germ, which excludes zero if its leading term does."""
    return _cases(*((holds, constant(c)) for holds, _, c in _leading_terms(x))).range


def _compared(name: str, gap: Germ) -> Germ:
    return _enclosed(name, constant(_sign(gap)))


def log_phi(z: Germ) -> Germ:
    """For z ≤ -1, Mills's inequalities put Φ(z) |z|/φ(z) between 1/2 and 1."""
    square = multiply(constant(-HALF), whole_power(z, 2))
    far = add(square, negate(log_abs(z)), constant(iv.between(-1.62, -0.91)))
    return _cases(((z.range.hi <= -1) & z.grows, far), (ALWAYS, _enclosed("log_phi", z)))


def log_gamma(z: Germ) -> Germ:
    """Far out, Stirling's series, whose remainder is between 0 and 1/(12z). Near 0, Γ(z) = Γ(1 + z)/z."""
    if z.lead == UNIT and (z.range.lo > 0).all():
        return _enclosed("log_gamma", z)
    if not z.grows:
        found = add(_enclosed("log_gamma", add(z, constant(ONE))), negate(log_abs(z)))
    else:
        rest = iv.near(math.log(2 * math.pi) / 2) + iv.UNIT * iv.reciprocal(exactly(12) * z.range)
        found = add(multiply(add(z, constant(-HALF)), log_abs(z)), negate(z), constant(rest))
    return _cases((_sign(z).lo > 0, found), (ALWAYS, constant(iv.WHOLE)))


def log_rising(a: Germ, d: Germ) -> Germ:
    """log Γ(a + d) - log Γ(a) is d ψ(ξ) for some ξ between, and log ξ - 1/ξ < ψ(ξ) < log ξ."""
    plain = add(log_gamma(add(a, d)), negate(log_gamma(a)))
    if _dominates(_join(d.lead, UNIT), a.lead):
        return plain
    between = add(a, multiply(constant(iv.UNIT), d))
    digamma = add(log_abs(between), constant(-(iv.UNIT * iv.reciprocal(between.range))))
    return _cases((between.range.lo > 0, multiply(d, digamma)), (ALWAYS, plain))


def _power(base: Germ, exponent: Germ) -> Germ:
    size = exp(multiply(exponent, log_abs(base)))
    return _cases((_sign(base).lo >= 0, size), (ALWAYS, _hull(size, negate(size))))


def absolute(x: Germ) -> Germ:
    sign = _sign(x)
    return _cases((sign.lo >= 0, x), (sign.hi <= 0, negate(x)), (ALWAYS, _raised(x, 1, abs)))


def _rank(x: Germ) -> Doubles:
    """The leading power in each element."""
    return _cases(*((holds, constant(exactly(t[0] + s[0]))) for holds, (t, s), _ in _leading_terms(x))).range.lo


def _either(a: Germ, b: Germ) -> Germ:
    """Of two formulas for one function, take that which falls faster, or else the narrower."""
    is_narrower = a.range.hi - a.range.lo <= b.range.hi - b.range.lo
    return _cases((np.where(_rank(a) == _rank(b), is_narrower, _rank(a) < _rank(b)), a), (ALWAYS, b))


def _arccot(x: Germ) -> Germ:
    far = _through_zero("atan", whole_power(x, -1))
    return _cases(((_sign(x).lo > 0) & x.grows, far), (ALWAYS, _enclosed("arccot", x)))


def _beta_share(a: Germ, b: Germ, z: Germ) -> Germ:
    """Toward 0, I is zᵃ/(a B(a, b)) times (1 - ξ)ᵇ⁻¹ for some ξ between 0 and z."""
    if not z.decays:
        return _enclosed("beta_i", a, b, z)
    rest = multiply(add(b, constant(-ONE)), constant(iv.log(ONE - (z.range | ZERO))))
    front = add(log_gamma(add(a, b)), negate(log_gamma(add(a, constant(ONE)))), negate(log_gamma(b)))
    found = exp(add(multiply(a, log_abs(z)), front, rest))
    return _cases(((_sign(z).lo > 0) & (z.range.hi < 1), found), (ALWAYS, _enclosed("beta_i", a, b, z)))


def _gamma_share(name: str, a: Germ, z: Germ) -> Germ:
    """Toward 0, P is zᵃ/Γ(a + 1) times a factor between e⁻ᶻ and 1. Far out, Q ≤ 2ᵃ exp(-z/2) by Chernoff's bound."""
    if name == "gamma_p" and z.decays:
        logs = add(multiply(a, log_abs(z)), negate(log_gamma(add(a, constant(ONE)))), constant(-(z.range | ZERO)))
        found = exp(logs)
    elif name == "gamma_q" and not _dominates(_join(a.lead, UNIT), z.lead):
        logs = add(multiply(constant(iv.near(math.log(2))), a), multiply(constant(-HALF), z))
        found = multiply(constant(iv.UNIT), exp(logs))
    else:
        return _enclosed(name, a, z)
    return _cases(((_sign(z).lo > 0) & (_sign(a).lo > 0), found), (ALWAYS, _enclosed(name, a, z)))


def _phi(z: Germ) -> Germ:
    if z.decays:
        near = add(constant(HALF), multiply(constant(iv.normal_pdf(z.range | ZERO)), z))
        return _cases((abs(z.range).hi < 1, near), (ALWAYS, _enclosed("phi", z, z)))
    return exp(log_phi(z)) if z.grows and (z.range.hi < 0).any() else _enclosed("phi", z, z)


RULES: dict[str, Callable[..., Germ]] = {
    "add": add,
    "subtract": lambda a, b: add(a, negate(b)),
    "multiply": multiply,
    "both": multiply,
    "negate": negate,
    "abs": absolute,
    "whole_power": whole_power,
    "counted_power": _power,
    "power": _power,
    "sqrt": lambda x: _raised(x, 0.5, lambda c: jets.OPERATIONS["sqrt"](Jet(c)).value),
    "rsqrt": lambda x: _raised(x, -0.5, lambda c: jets.OPERATIONS["rsqrt"](Jet(c)).value),
    "exp": exp,
    "expm1": _expm1,
    "log": log_abs,
    "log_abs": log_abs,
    "log1p": _log1p,
    "log_add": log_add,
    **{name: partial(_through_zero, name) for name in ("sin", "atan", "erf")},
    "tail": lambda z: z,
    "phi": lambda z, _: _phi(z),
    "log_phi": log_phi,
    "gamma": lambda x: _cases((_sign(x).lo > 0, exp(log_gamma(x))), (ALWAYS, _enclosed("gamma", x))),
    "rgamma": lambda x: _cases((_sign(x).lo > 0, exp(negate(log_gamma(x)))), (ALWAYS, _enclosed("rgamma", x))),
    "log_gamma": log_gamma,
    "log_rising": log_rising,
    **{name: partial(_gamma_share, name) for name in ("gamma_p", "gamma_q")},
    "beta_i": _beta_share,
    "student_cdf": lambda df, z, formula: formula,
    "arccot": _arccot,
    "log_where": lambda event, log: choose(event, log, monomial(iv.between(-math.inf, -1e100), GRAIN)),
    "either": _either,
    "meet": lambda a, _: a,
    **{name: partial(_compared, name) for name in ("negative", "zero")},
    "if": choose,
    "bend": choose,
    "total": total,
}


def _operation(name: str, *args: Germ | int) -> Germ:
    varies = any(isinstance(arg, Germ) and set(arg.terms) != {UNIT} for arg in args)
    if name in RULES and (varies or name in ("add", "multiply", "total", "if", "bend", "log_where")):
        return RULES[name](*args)
    return _enclosed(name, *args)


OPERATIONS: dict[str, Callable[..., Germ]] = {name: partial(_operation, name) for name in tail_jets.OPERATIONS}
