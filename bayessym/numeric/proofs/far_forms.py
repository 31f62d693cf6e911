"""Forms of a log density for the far parts of its range, where large terms cancel.

Each form takes the leading term out of a function, so that it cancels in the formula and not in doubles. All the forms
are equal, so their interval bounds are intersected. They affect speed and reach, and never truth.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

from flint import fmpq
from sympy import Add, Expr, Mul, S, exp, factorrat, log, pi

from bayessym.algebra.events import If
from bayessym.algebra.numbers import all_rational, bits, to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, powers, separate, transform
from bayessym.algebra.rows import Rows, RowSum, total
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import Either, GammaP, GammaQ, Logistic, Phi
from bayessym.algebra.symbols import Column, contains, parts, size, symbols, unknowns
from bayessym.numeric.arithmetic.doubles import (
    LogAbs,
    LogAddExp,
    LogGamma,
    LogNumber,
    LogPhi,
    Scaled,
    logarithm,
    operation,
)
from bayessym.numeric.proofs.tight_forms import LONGEST_SUM, MOST_TERMS, Between, Log1mExp, LogExprel, Meet, difference

Expm1, LogMills = map(operation, ("expm1", "log_mills"))
Rewriting = Callable[[Expr], Expr | None]


def in_every_form(expr: Expr) -> Expr:
    """Return a log density as the meet of its forms."""
    if size(expr) > LONGEST_SUM:
        return expr
    forms = [expr, _in_the_tails(expr, True), _in_the_tails(expr, False), _without_leading_powers(expr)]
    forms += [_with_sums(expr, rewriting) for rewriting in (partial(_led, min), partial(_led, max), _from_one)]
    return reduce(Meet, dict.fromkeys(forms))


def _without_leading_powers(expr: Expr) -> Expr:
    """In a log(a) - a log(a + c), as a negative binomial has it, the leading terms cancel as a grows."""
    products = parts(expr, Scaled) if len(unknowns(expr)) == 1 else []
    if not any(isinstance(node.args[1], LogAddExp) and unknowns(node.args[0]) for node in products):
        return expr

    def spelled_out(node: Expr) -> Expr | None:
        if isinstance(node, LogNumber) and node.args[0].is_Rational and bits(node.args[0]) < 64:
            return Add(*(times * LogNumber(S(prime)) for prime, times in factorrat(node.args[0]).items()))
        is_finite = isinstance(node, Scaled) and not contains(node.args[1], (LogAbs, LogPhi, LogGamma, If))
        return Mul(*node.args) if is_finite else _oriented(node, False)

    return _expanded(transform(expr, spelled_out))


def _expanded(expr: Expr) -> Expr:
    try:
        return Add(*(a * b for a, b in collect(expr, unknowns(expr), MOST_TERMS).items()))
    except TooLarge:
        return expr


def _in_the_tails(expr: Expr, side: bool) -> Expr:
    """Take the leading term out of each factor, if some factor is a probability such as that of a truncation."""
    terms = [term.as_coeff_Mul() for term in Add.make_args(expr)]
    if not any(_is_probability(weight, node, side) for weight, node in terms):
        return expr
    tails = _expanded(Add(*(weight * _tail(node, side) for weight, node in terms)))
    return _expanded(Add(*map(_stirling, Add.make_args(tails)))) if contains(expr, GammaP | GammaQ) else tails


def _is_probability(weight: Expr, node: Expr, side: bool) -> bool:
    """Complements, sums over data and logistic numerators are common and seldom cancel, so they are passed over."""
    if isinstance(node, LogAddExp):
        return bool(weight > 0) and _oriented(node, side) != _oriented(node, not side)
    is_complement = isinstance(node, LogAbs) and (logs := difference(node.args[0])) and logs[1].is_Symbol
    return not (is_complement or isinstance(node, RowSum)) and _tail(node, side) != node


def _oriented(node: Expr, side: bool) -> Expr:
    """log(1 + eᶻ) is z + log(1 + e⁻ᶻ). `side` picks the end of the range at which the log that is left is small."""
    if not (isinstance(node, LogAddExp) and S.Zero in node.args) or contains(node, (LogAbs,)):
        return node
    z = Add(*node.args)
    moving = _expanded(z).as_independent(*unknowns(z), as_Add=True)[1]
    return z + LogAddExp(S.Zero, -z) if moving.could_extract_minus_sign() == side else node


def _stirling(term: Expr) -> Expr:
    weight, node = term.as_coeff_Mul()
    if not (isinstance(node, LogGamma) and unknowns(a := node.args[0]) and a.is_positive):
        return term
    series = (a - S.Half) * logarithm(a) - a + log(2 * pi) / 2 + Between(S.Zero, 1 / (12 * a), a)
    return weight * series


def _tail(node: Expr, side: bool) -> Expr:
    if not unknowns(node):
        return node
    if isinstance(node, If):
        return node.func(node.args[0], *(_in_the_tails(branch, side) for branch in node.args[1:]))
    if isinstance(node, RowSum) and node.rows.entries is not None:
        return total(_each_oriented(node.body, side), node.rows)
    if isinstance(node, LogPhi):
        return LogMills(node.args[0]) - node.args[0] ** 2 / 2
    found = _log_of_share(node.args[0]) if isinstance(node, LogAbs) else None
    return _each_oriented(node if found is None else found, side)


def _each_oriented(expr: Expr, side: bool) -> Expr:
    terms = (term.as_coeff_Mul() for term in Add.make_args(expr))
    return Add(*(weight * _oriented(node, side) for weight, node in terms))


def _log_of_share(share: Expr) -> Expr | None:
    if isinstance(share, GammaP):  # P is zᵃ e⁻ᶻ/Γ(a + 1) times a series that is between 1 and eᶻ
        a, z = share.args
        return a * logarithm(z) - LogGamma(a + 1) + Between(-z, S.Zero, a, z) if nonnegative(z) else None
    if isinstance(share, GammaQ):
        return _gamma_tail(*share.args) if nonnegative(share.args[1]) else None
    if isinstance(share, Either):
        return _log_of_share(share.args[0])
    ends = dict(term.as_coeff_Mul() for term in Add.make_args(share))
    if len(share.args) == 2 and set(ends) == {1, -1} and (found := _interval(*ends.values())) is not None:
        return found
    if (logs := difference(share)) and not contains(logs[1], (LogAbs, LogPhi)):
        a, d = logs
        return a + logarithm(d) + LogExprel(d)
    return None


def _gamma_tail(a: Expr, z: Expr) -> Expr:
    """Q is e⁻ᶻ E (z + t)ᵃ⁻¹/Γ(a) for an exponential t. Jensen's inequality gives a floor for its log."""
    floor = (a - 1) * Between(logarithm(z), LogAddExp(S.Zero, logarithm(z)), z) - LogGamma(a)
    return Between(floor, z, a, z) - z


def _interval(one: Expr, other: Expr) -> Expr | None:
    """Return the log of the distance between two values of a cdf."""
    if type(one) is not type(other) or not one.args or one.args[:-1] != other.args[:-1]:
        return None
    u, v = one.args[-1], other.args[-1]
    if isinstance(one, Logistic):
        return Log1mExp(_expanded(u - v)) - LogAddExp(S.Zero, -v) - LogAddExp(S.Zero, u)
    if isinstance(one, Phi):
        return _by_chord(-(u**2) / 2, -(v**2) / 2, _expanded(v - u), S.One, u, v) - log(2 * pi) / 2
    if isinstance(one, GammaP | GammaQ) and u.is_positive and v.is_positive:  # over log t, where it is concave
        a, start, width = one.args[0], logarithm(u), logarithm(v / u)
        return _by_chord(a * start - u, a * (start + width) - v, width, u + v, a, u, v) - LogGamma(a)
    return None


def _by_chord(first: Expr, last: Expr, width: Expr, bend: Expr, *args: Expr) -> Expr:
    """log ∫ eᵍ from the ends of g. If -bend ≤ g″ ≤ 0, then g is above its chord by at most bend × width²/8."""
    excess = Between(S.Zero, bend * width**2 / 8, *args)
    return logarithm(width) + first + LogExprel(_expanded(last - first)) + excess


@dataclass(frozen=True)
class _Exponentials:
    """A sum over data of c exp(r k), or with `of_powers` of c rᵏ. Only k holds unknowns."""

    c: list[fmpq]
    r: list[fmpq]
    k: Expr
    of_powers: bool
    counts: Sequence[int]

    def total(self, rates: list[fmpq], term: Callable[[Expr], Expr]) -> Expr:
        """Return the sum of c times a function of the exponent. The rates are one column, so that a zero is exact."""
        rows = _rows(tuple(self.c), tuple(rates), tuple(self.counts))
        c, r = rows.columns
        return RowSum(c * term((LogAbs(r) if self.of_powers else r) * self.k), rows)


@lru_cache(maxsize=64)
def _rows(weights: tuple[fmpq, ...], rates: tuple[fmpq, ...], counts: tuple[int, ...]) -> Rows:
    """Equal data give the same rows, so that equal sums cancel."""
    return Rows([Column.of(weights), Column.of(rates)], list(zip(weights, rates, strict=True)), counts)


def _exponentials(node: Expr) -> _Exponentials | None:
    if not isinstance(node, RowSum) or node.rows.entries is None:
        return None
    c, rest = separate(node.body, unknowns(node))
    if len(pairs := list(powers(rest))) != 1:
        return None
    ((base, k),) = pairs
    r, k = (base, k) if base is not S.Exp1 else k.as_independent(*unknowns(k), as_Add=False)
    if not (node.bound.isdisjoint(symbols(k)) and symbols(c) | symbols(r) <= node.bound):
        return None
    times, r = r.as_coeff_Mul() if base is S.Exp1 else (S.One, r)
    weights, rates = node.rows.values(c), node.rows.values(r)
    if not (all_rational(weights) and all_rational(rates)) or (base is not S.Exp1 and min(rates) <= 0):
        return None
    return _Exponentials(list(weights), list(rates), times * k, base is not S.Exp1, node.rows.counts)


def _led(extreme: Callable[[list[fmpq]], fmpq], node: Expr) -> Expr | None:
    """Take the row with the least or the greatest rate out of a sum of exponentials."""
    if (found := _exponentials(node)) is None:
        return None
    first = extreme([r for c, r in zip(found.c, found.r, strict=True) if c] or found.r)
    rates = [(r if c else first) for c, r in zip(found.c, found.r, strict=True)]
    lead = log(to_sympy(first)) if found.of_powers else to_sympy(first)
    return exp(lead * found.k) * found.total([r / first if found.of_powers else r - first for r in rates], exp)


def _from_one(node: Expr) -> Expr | None:
    """Write each exponential of a sum as a power of 1 + expm1, since the ones may cancel as k goes to 0."""
    if (found := _exponentials(node)) is None or (times := abs(found.k.as_coeff_Mul()[0])) not in (1, 2):
        return None
    whole = to_sympy(sum((c * n for c, n in zip(found.c, found.counts, strict=True)), fmpq()))
    first = found.total(found.r, lambda x: Expm1(x / times))
    second = found.total(found.r, lambda x: Expm1(x / times) ** 2)
    return whole + times * first + (times - 1) * second


def _with_sums(expr: Expr, rewriting: Rewriting) -> Expr:
    changed = transform(expr, rewriting)
    return expr if changed == expr else transform(_expanded(changed), _cancelled)


def _cancelled(node: Expr) -> Expr | None:
    """Make the exponentials of a product one."""
    if node.is_Pow and node.base.is_Add:
        return _expanded(node.base) ** node.exp
    exponents = [arg.args[0] for arg in node.args if isinstance(arg, exp)] if node.is_Mul else []
    if len(exponents) < 2:
        return None
    return Mul(*(arg for arg in node.args if not isinstance(arg, exp))) * exp(Add(*exponents), evaluate=False)
