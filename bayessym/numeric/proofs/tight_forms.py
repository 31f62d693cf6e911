"""Forms of a log density that cancel less, so that their interval bounds are tighter.

Every rewriting here is an identity: it affects speed and reach, and never truth. The new nodes are run by `jets.py`.
"""

from __future__ import annotations

import itertools
from collections import Counter
from functools import lru_cache, reduce

import sympy
from sympy import Add, Expr, Mul, S

from bayessym.algebra.events import Absolute, Event, Larger, Smaller
from bayessym.algebra.numbers import all_rational, bits, to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, degree
from bayessym.algebra.rows import Fold, Rows, RowSum
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import Either, GammaQ, Power
from bayessym.algebra.symbols import Column, Kept, Node, Shared, contains, parts, size, symbols, unknowns
from bayessym.numeric.arithmetic.doubles import LogAbs, LogAddExp, LogGamma, LogNumber, Scaled, logarithm, operation

Abs, Exp, GiveOrTake, LogRising, Max = map(operation, ("abs", "exp", "give_or_take", "log_rising", "larger"))
Capped, Log1pSquare, TaylorForm = map(operation, ("capped", "log1p_square", "taylor_form"))
Centre, Plain = map(operation, ("centre", "plain"))  # an input's midpoint, and the input without its derivatives
Arccot, Log1mExp, LogExprel = map(operation, ("arccot", "log1m_exp", "log_exprel"))
Between, Meet = map(operation, ("between", "meet"))
TAYLOR_ORDER, MOST_TERMS, LONGEST_SUM = 7, 80, 2000  # speed only


def enclosed_log(node: LogNumber) -> Expr:
    """The log of a rational as a double, give or take a bound on its rounding."""
    return GiveOrTake(node.definition(), S(bits(node.args[0]) + 1) / 2**48)


@lru_cache(maxsize=4096)
def tightened(expr: Expr) -> Expr:
    """Return an equal formula whose interval bounds are tighter."""
    if not expr.args or isinstance(expr, Shared | Kept | TaylorForm):  # long, and walked once by the tape
        return expr
    if (found := _tight_function(expr)) is not None:
        return found
    if isinstance(expr, Fold):
        return type(expr)(tightened(expr.body), expr.rows)
    if expr.is_Add or expr.is_Mul or isinstance(expr, Scaled | LogAbs):
        return _gathered([_tight_term(term) for term in _paired(_as_odds(_terms(expr)))])
    args = [tightened(arg) for arg in expr.args]
    return expr if tuple(args) == expr.args else expr.func(*args)


def _tight_function(expr: Expr) -> Expr | None:
    """Return the tight form of a function that has an operation of its own on jets."""
    if isinstance(expr, LogNumber):
        return enclosed_log(expr)
    if isinstance(expr, Absolute):
        return Abs(tightened(expr.args[2]))
    if isinstance(expr, Larger | Smaller):
        sign = 1 if isinstance(expr, Larger) else -1
        return sign * Max(*(tightened(sign * arg) for arg in expr.args[1:]))
    if isinstance(expr, sympy.exp):
        return Exp(tightened(expr.args[0]))
    return _tight_log_add(expr) if isinstance(expr, LogAddExp) else None


def _tight_log_add(expr: Expr) -> Expr | None:
    """In log(a + b), the log of a term that may vanish has no bounded slope there. Return a form that has one."""
    if (plain := _plain_sum(expr)) is not None and unknowns(plain):
        return Meet(LogAddExp(*map(tightened, expr.args)), LogAbs(plain))
    for a, b in itertools.permutations(expr.args):
        for term in Add.make_args(b):
            weight, node = term.as_coeff_Mul()
            if weight == 2 and isinstance(node, LogAbs) and unknowns(node) and degree(a, unknowns(a)) in (0, 1):
                return tightened(a) + Log1pSquare(tightened(node.args[0]), tightened(b - term - a))
    return None


def paired_terms(expr: Expr) -> list[Expr]:
    """The terms of a log density, with each pair of log-gamma functions that may cancel made one."""
    return _paired(_terms(expr))


def _plain_sum(logged: Expr) -> Expr | None:
    """Return the sum that an expression is the log of, if each term is a product of plain symbols and numbers."""
    if isinstance(logged, LogAddExp) or logged.is_Add:
        found = [_plain_sum(arg) for arg in logged.args]
        return None if None in found else Mul(*found) if logged.is_Add else Add(*found)
    if isinstance(logged, LogNumber) or isinstance(logged, LogAbs) and logged.args[0].is_nonnegative:
        return logged.args[0] if logged.args[0].is_Atom else None
    return S.One if logged is S.Zero else None


def _terms(expr: Expr) -> list[Expr]:
    """The terms of a sum, with the factors of each log of a sum of powers brought out."""
    if isinstance(expr, Scaled):
        times, value = expr.args
        return [part * term for term in _terms(value) for part in ([times] if unknowns(term) else Add.make_args(times))]
    if expr.is_Add:
        return [term for arg in expr.args for term in _terms(arg)]
    weight, rest = expr.as_coeff_Mul()
    if weight is not S.One and isinstance(rest, Scaled | LogAbs):
        return [weight * term for term in _terms(rest)]
    if isinstance(expr, LogAbs) and (scaled := _rescaled(expr.args[0])):
        return [scaled[0], LogAbs(scaled[1])]
    return [expr]


def _as_odds(terms: list[Expr]) -> list[Expr]:
    """Write a - log(eᵃ + eᵇ) as -log(1 + eᵇ⁻ᵃ), which does not cancel when a is large."""

    def varying(some: list[Expr]) -> int:
        return sum(bool(unknowns(term)) for term in Add.make_args(Add(*some)))

    for term in list(terms):
        weight, node = term.as_independent(LogAddExp, as_Add=False)
        for a, b in itertools.permutations(node.args) if isinstance(node, LogAddExp) else ():
            rest = [other for other in terms if other is not term]
            moved = [
                *rest,
                *(w * part for w in Add.make_args(weight) for part in _terms(a)),
                weight * LogAddExp(S.Zero, b - a),
            ]
            if varying(moved) < varying(terms):
                terms = moved
                break
    return list(Add.make_args(Add(*terms)))


def _rescaled(node: Expr) -> tuple[Expr, Expr] | None:
    """Σ xᵏ = exp(k log m) Σ (x/m)ᵏ for the greatest x = m. The second sum neither overflows nor vanishes as k grows."""
    if not isinstance(node, RowSum) or not (node.body.is_Pow or isinstance(node.body, Power)):
        return None
    base, k = node.body.args
    if not (unknowns(k) and k.is_positive and node.bound.isdisjoint(symbols(k)) and symbols(base) <= node.bound):
        return None
    values = node.rows.values(base)
    if not all_rational(values) or not all(value > 0 for value in values) or (most := max(values)) == 1:
        return None
    shares = Column.of([value / most for value in values])
    rows = Rows([shares], [[share] for share in shares.entries], node.rows.counts)
    return k * LogNumber(to_sympy(most)), RowSum(shares**k, rows)


def _tight_term(term: Expr) -> Expr:
    """Tighten each factor."""
    if isinstance(term, LogAbs) and isinstance(term.args[0], GammaQ):  # Chernoff's bound, for where Q underflows
        a, z = term.args[0].args
        return Capped(LogAbs(tightened(term.args[0])), tightened(a * LogNumber(S(1000)) - 999 * z / 1000))
    if isinstance(term, LogAbs) and (angle := as_one_angle(term.args[0])) is not None:
        return tightened(logarithm(angle))
    if isinstance(term, LogAbs) and (logs := difference(term.args[0])):
        return _log_of_difference(term.args[0], *logs)
    if isinstance(term, LogAbs):
        return _log_of_sum(term.args[0]) if _may_cancel(term.args[0]) else LogAbs(tightened(term.args[0]))
    return Mul(*map(tightened, with_one_exponential(term)))


def with_one_exponential(term: Expr) -> list[Expr]:
    """Return a term's factors. Exponentials that would overflow against one another are made one."""
    factors = list(Mul.make_args(term))
    for j, factor in enumerate(factors):
        if scaled := _rescaled(factor):
            factors[j : j + 1] = [scaled[1]]
            factors.append(sympy.exp(scaled[0], evaluate=False))
        elif factor.is_Pow and factor.base.is_positive and unknowns(factor.exp) and len(factors) > 1:
            factors[j] = sympy.exp(factor.exp * LogAbs(factor.base), evaluate=False)
    nested = [f for f in factors if isinstance(f, sympy.exp) and not f.args[0].as_coeff_Mul()[1].is_Symbol]
    if len(nested) > 1:
        return [*(f for f in factors if f not in nested), Exp(Add(*(f.args[0] for f in nested)))]
    return factors


def _may_cancel(node: Expr) -> bool:
    return bool(node.is_Add and unknowns(node)) and degree(node, unknowns(node)) != 1 and size(node) < LONGEST_SUM


def as_one_angle(node: Expr) -> Expr | None:
    """Up to its sign, write a difference of two arctangents as one arccotangent. One of them may be π/2."""
    terms = Add.make_args(node.args[0] if isinstance(node, Either) else node)
    pairs = [term.as_independent(sympy.atan, as_Add=False) for term in terms]
    for (c, one), (k, other) in itertools.permutations(pairs) if len(pairs) == 2 else ():
        if isinstance(one, sympy.atan) and unknowns(a := one.args[0]):
            if other is S.One and abs(side := 2 * k / (c * sympy.pi)) == 1 and side.is_Integer:
                return c * Arccot(-side * a)
            if isinstance(other, sympy.atan) and abs(k / c) == 1 and (k / c).is_Integer:
                b = -k / c * other.args[0]
                return c * Arccot((1 + a * b) / Abs((a - b).expand()))
    return None


def difference(node: Expr) -> tuple[Expr, Expr] | None:
    """Return a and d such that a sum of two terms is ±eᵃ(1 - eᵈ), unless it is linear."""
    if _may_cancel(node) and len(node.args) == 2 and not contains(node, Event):
        for first, second in itertools.permutations(node.args):
            if nonnegative(first) and nonnegative(-second):
                a, b = sorted((logarithm(first), logarithm(-second)), key=size)
                return a, b - a
    return None


def _log_of_difference(node: Expr, a: Expr, d: Expr) -> Expr:
    """Either term may be the larger by far. Where d is an exponential, it may also underflow."""
    forms = [tightened(a + Log1mExp(d))]
    if unknowns(a):
        forms.append(tightened(a + d + Log1mExp(-d)))
    if not d.is_Symbol:  # |1 - eᵈ| is between |d|/(1 + |d|) and the larger term
        floor, ceiling = a - LogAddExp(S.Zero, -logarithm(d)), Max(a, a + d)
        forms.append(tightened(Between(floor, ceiling, a, d)))
    if contains(d, LogAbs):  # a term may vanish
        forms.append(_log_of_sum(node))
    elif contains(d, sympy.exp):
        forms.append(tightened(a + logarithm(d) + LogExprel(d)))
    return reduce(Meet, forms)


def _log_of_sum(node: Expr) -> Expr:
    """log |Σ t| is at most log Σ |t|, which does not overflow. A sum in one unknown also gets a Taylor form."""
    ceiling = reduce(LogAddExp, map(logarithm, node.args))
    return Capped(LogAbs(tightened(_with_taylor_forms(node))), tightened(ceiling))


def _with_taylor_forms(node: Expr) -> Expr:
    if contains(node, Event | Fold):
        return node.func(*map(_with_taylor_forms, node.args)) if node.is_Add or node.is_Mul else node
    if len(symbols(node)) != 1 or not contains(node, Add) or any(map(symbols, parts(node, Node))):
        return node
    (x,) = symbols(node)
    derivatives = [node]
    try:
        for _ in range(TAYLOR_ORDER + 1):
            terms = collect(derivatives.pop(), {x}, MOST_TERMS)
            if len(terms) > MOST_TERMS or len(terms) < 3 and not derivatives:
                return node
            derivatives += [whole := Add(*(a * b for a, b in terms.items())), whole.diff(x)]
    except (TooLarge, NotImplementedError):
        return node
    *lower, highest = derivatives[:-1]
    at = (one.xreplace({x: Centre(x)}) for one in lower)
    return TaylorForm(x, Centre(x), *at, *(one.xreplace({x: Plain(x)}) for one in (*lower[:3], highest)))


def _paired(terms: list[Expr]) -> list[Expr]:
    """Write c log Γ(a + d) - c log Γ(a) as one function, wherever d lacks an unknown of a. Then a may be large."""
    weights: dict[Expr, Expr] = {}
    rest, summed = [], []
    for term in terms:
        weight, node = term.as_coeff_Mul()
        if isinstance(node, LogGamma):
            weights[node.args[0]] = weights.get(node.args[0], S.Zero) + weight
        elif isinstance(node, RowSum) and isinstance(node.body, LogGamma):
            summed.append((weight, node))
        else:
            rest.append(term)

    def partner(top: Expr, weight: Expr) -> Expr | None:
        opposite = [a for a, w in weights.items() if w * weight < 0 and unknowns(a) - unknowns(top - a)]
        return min(opposite, key=lambda a: (len(unknowns(top - a)), sympy.default_sort_key(a)), default=None)

    for weight, node in summed:
        top = node.body.args[0]
        if (a := partner(top, weight)) is not None:
            weights[a] += weight * node.rows.size
        rest.append(weight * (node if a is None else RowSum(_log_ratio(top, a), node.rows)))
    for top in weights:
        while weights[top] > 0 and (a := partner(top, weights[top])) is not None:
            shared = min(weights[top], -weights[a])
            weights[top], weights[a] = weights[top] - shared, weights[a] + shared
            rest.append(shared * _log_ratio(top, a))
    return [*rest, *(weight * LogGamma(a) for a, weight in weights.items())]


def _log_ratio(top: Expr, bottom: Expr) -> Expr:
    """Start from the smaller argument, which a sum and a difference would lose."""
    return -LogRising(top, bottom - top) if nonnegative(bottom - top) else LogRising(bottom, top - bottom)


def _gathered(terms: list[Expr]) -> Expr:
    """Take common factors out of a sum, since x(a + b) ⊆ xa + xb for intervals."""
    terms = list(Add.make_args(Add(*terms)))
    counts = Counter(factor for term in terms for factor in Mul.make_args(term) if unknowns(factor))
    for factor, count in counts.most_common(1):
        if count > 1:
            held = [term for term in terms if factor in Mul.make_args(term)]
            inner = _gathered([Mul(*(f for f in Mul.make_args(term) if f != factor)) for term in held])
            return factor * inner + _gathered([term for term in terms if term not in held])
    return Add(*terms)
