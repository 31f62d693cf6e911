"""The logs of some integrands as sums of terms on one tape, in forms whose bounds are tight.

Each rewriting is an identity, unless it says that it gives a majorant. So the constants here affect only reach.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import cast

from flint import acb, fmpq, fmpq_poly
from sympy import Add, Expr, Mul, Pow, S, Symbol, log

from bayessym.algebra.balls import precision
from bayessym.algebra.events import Absolute, All, Event, If
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import collect, degree, powers, product
from bayessym.algebra.rows import Fold, Rows, RowSum
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import Dominated, Either, Logistic, StudentCdf
from bayessym.algebra.symbols import Column, Kept, Shared, Unknown, parts, size, symbols, unknowns
from bayessym.algebra.tape import Guarded, Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic import tail_jets
from bayessym.numeric.arithmetic.doubles import LogAbs, LogAddExp, LogNumber, Scaled, logarithm, operation
from bayessym.numeric.arithmetic.intervals import Interval, hull
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.nested.plan import factor_table, table_product
from bayessym.numeric.proofs.tight_forms import (
    Abs,
    Between,
    Exp,
    Meet,
    as_one_angle,
    enclosed_log,
    paired_terms,
    with_one_exponential,
)

LogWhere, Student = operation("log_where"), operation("student_cdf")
LOW_DEGREE = 4  # a sum of powers up to this is taken as it stands, since it seldom overflows
MOST_ROOTS, ROOT_BITS = 64, 192
SMALL_FRACTION, LARGE_NUMBER = 80, 10_000  # the size of a sum that is put in lowest terms, and the number that it holds
ROW_COSTS = {"log_add": 6, "log_phi": 20, "log_gamma": 30, "log_rising": 60}  # of operations that balls do not run


def _is_tame(node: Expr) -> bool:
    """Whether a sum holds only low powers."""
    factors = [pair for term in node.args for pair in powers(term) if symbols(pair[0]) or symbols(pair[1])]
    return all((b.is_Symbol or b.is_Add) and e.is_Rational and abs(e) <= LOW_DEGREE for b, e in factors)


def _common_factor(node: Expr) -> tuple[Expr, Expr]:
    """Split a sum into what divides all of its terms, and the rest."""
    tables = [factor_table(((b, e), S.One) if b is S.Exp1 else (b, e) for b, e in powers(term)) for term in node.args]
    shared = (key for key in tables[0] if all(table.get(key, S.NaN).is_Rational for table in tables))
    common = {
        key: min(table[key] for table in tables)
        for key in shared
        if isinstance(key, tuple) or key.is_Symbol and key.is_positive
    }
    if not common:
        return S.One, node
    rests = (table_product({key: e - common.get(key, 0) for key, e in table.items()}) for table in tables)
    return table_product(common), Add(*rests)


def _complex_roots(coefficients: Sequence[Expr]) -> list[tuple[Interval, Interval, int]]:
    """Enclose the real and imaginary parts of each root of a rational polynomial, and give its multiplicity."""
    polynomial = fmpq_poly([fmpq(c.p, c.q) for c in coefficients])
    with precision(ROOT_BITS):
        roots = cast("list[tuple[acb, int]]", polynomial.complex_roots())  # FLINT's stub leaves out the counts
        return [(hull(root.real), hull(root.imag), count) for root, count in roots]


def _by_roots(node: Expr) -> Expr | None:
    """A polynomial of high degree as a sum over its roots, so that a disc is limited only by the nearest of them."""
    if len(held := symbols(node)) != 1 or held != unknowns(node) or not 0 < (degree(node, held) or 0) <= MOST_ROOTS:
        return None
    terms = {degree(monomial, held) or 0: c for monomial, c in collect(node, held).items()}
    if not all(c.is_Rational for c in terms.values()):
        return None
    roots = _complex_roots([terms.get(n, S.Zero) for n in range(max(terms) + 1)])
    (x,), logs = held, [logarithm(terms[max(terms)])]
    for is_real in (True, False):
        if own := [(a, b, n) for a, b, n in roots if (b.lo == b.hi == 0 if is_real else b.hi > 0)]:
            entries = [[fmpq(*float(end).as_integer_ratio()) for end in (a.lo, a.hi, b.lo, b.hi)] for a, b, _ in own]
            rows = Rows([Column.of(column) for column in zip(*entries, strict=True)], entries, [n for _, _, n in own])
            real, imaginary = (Between(*rows.columns[j : j + 2]) for j in (0, 2))
            logs.append(RowSum(LogAbs(x - real if is_real else (x - real) ** 2 + imaginary**2), rows))
    return Add(*logs)


def _log_of_sizes(node: Expr) -> Expr:
    """log Σ |term|."""
    return reduce(LogAddExp, (logarithm(term, _log_of_sum) for term in Add.make_args(node)))


def _log_of_sum(node: Expr) -> Expr:
    """Add on the log scale if a term may overflow. If a term may also vanish, that form alone has no slope there."""
    if (angle := as_one_angle(node)) is not None:
        return logarithm(angle)
    if _is_tame(node) or not all(term.is_nonnegative or nonnegative(term) for term in node.args):
        return LogAbs(node)
    common, node = _common_factor(node)
    if (logged := _by_roots(node)) is None:
        logged = _log_of_sizes(node)
        bases = (base for term in Add.make_args(node) for base, _ in powers(term) if symbols(base))
        if not all(base.is_positive and not base.is_Symbol for base in bases):
            logged = Meet(logged, LogAbs(node))
    return logarithm(common) + logged


def _two_forms(node: Expr) -> tuple[Expr, Expr] | None:
    """A fraction also in lowest terms if a large number may cancel, or also by logs if its degree is high."""
    if node.is_Add and size(node) < SMALL_FRACTION and abs(node.as_coeff_Add()[0]) > LARGE_NUMBER:
        lowest = in_lowest_terms(node) if any(power.exp.is_negative for power in parts(node, Pow)) else node
        return None if lowest == node else (lowest, node)
    below = (base for base, exponent in powers(node) if base.is_Add and exponent.is_negative)
    if node.is_Mul and any(not _is_tame(base) and degree(base, symbols(base)) for base in below):
        number, rest = node.as_coeff_Mul()
        return (node, number * Exp(logarithm(rest, _log_of_sum))) if rest.is_positive else None
    return None


@lru_cache(maxsize=4096)
def _lowered(expr: Expr) -> Expr:
    """Spell out the nodes that only doubles and balls can run."""
    if not expr.args or isinstance(expr, Shared | Kept):
        return expr
    if (spelled := _spelled_out(expr)) is not None:
        return spelled
    if isinstance(expr, Fold):
        return type(expr)(_lowered(expr.body), expr.rows)
    if forms := _two_forms(expr):
        return Meet(*map(_with_lowered_args, forms))
    return _with_lowered_args(expr)


def _spelled_out(expr: Expr) -> Expr | None:
    """Return the lowered form of a function that has one of its own."""
    if isinstance(expr, LogNumber):
        return enclosed_log(expr)
    if isinstance(expr, Absolute):
        return Abs(_lowered(expr.args[2]))
    if isinstance(expr, log):
        return _lowered(logarithm(expr.args[0], _log_of_sum))
    if isinstance(expr, LogAbs) and isinstance(expr.args[0], Either) and (angle := as_one_angle(expr.args[0])):
        return _lowered(logarithm(angle))
    if isinstance(expr, If) and expr.args[2] == LogAbs(S.Zero):
        return LogWhere(*map(_lowered, expr.args[:2]))
    if isinstance(expr, Logistic):
        return Exp(_lowered(logarithm(expr)))
    if isinstance(expr, StudentCdf):
        return Student(*map(_lowered, (*expr.args, expr.definition())))
    return None


def _with_lowered_args(expr: Expr) -> Expr:
    args = [_lowered(arg) for arg in expr.args]
    return Mul(*args) if isinstance(expr, Scaled) else expr if tuple(args) == expr.args else expr.func(*args)


def factors_of(expr: Expr) -> Iterator[tuple[Expr, Expr]]:
    for base, exponent in powers(expr):
        if isinstance(base, Guarded | Dominated) and exponent is S.One:
            yield from (pair for arg in base.args[isinstance(base, Dominated) :] for pair in factors_of(arg))
        else:
            yield base, exponent


@dataclass(frozen=True)
class _Parts:
    """An integrand is zero outside `event`. Elsewhere its size is that of `factor` times exp(Σ terms)."""

    event: Expr
    factor: Expr
    terms: list[Expr]


def _parts(expr: Expr, variables: frozenset[Unknown], coarse: bool) -> _Parts:
    events, fixed, logs = [], [], []
    factors, is_sum = list(factors_of(expr)), all(x.discrete for x in variables)
    for base, exponent in factors:
        if isinstance(base, Event):
            events.append(base)
        elif is_sum and isinstance(base, log) and exponent is S.One and (base.args[0], S.One) in factors:
            own = logarithm(base.args[0], _log_of_sum)  # in an entropy, |log p| ≤ (1 + p)/√p
            logs.append(LogAddExp(S.Zero, own) - own / 2)
        elif variables.isdisjoint(symbols(base) | symbols(exponent)):
            fixed.append((base, exponent))
        elif base is S.Exp1:
            logs.append(exponent)
        elif coarse and base.is_Add and exponent.is_positive:
            logs.append(Scaled(exponent, _log_of_sizes(base)))
        else:
            logged = logarithm(base, _log_of_sum)
            logs.append(logged * exponent if exponent.is_Rational else Scaled(exponent, logged))
    terms = Add.make_args(Add(*paired_terms(Add(*logs))))
    return _Parts(All(*events), product(fixed), [Mul(*map(_lowered, with_one_exponential(term))) for term in terms])


class Formula:
    """Some integrands, as functions of `parameters` and then of `variables`.

    With `coarse`, they are majorants in which each sum is that of the sizes of its terms, and so cannot overflow.
    """

    def __init__(
        self, exprs: tuple[Expr, ...], parameters: tuple[Symbol, ...], variables: tuple[Unknown, ...], coarse: bool
    ) -> None:
        try:
            found = [_parts(expr, frozenset(variables), coarse) for expr in exprs]
            outputs = list(dict.fromkeys(one for own in found for one in (*own.terms, own.event)))
            self.tape = Tape(outputs, [*parameters, *variables])
            self.factors = Tape([own.factor for own in found], parameters)
        except OutOfReach as error:
            raise NoEnclosure(error.message) from None
        if missing := self.tape.names - tail_jets.OPERATIONS.keys():
            raise NoEnclosure(f"the function {min(missing)}")
        self.terms = [[outputs.index(term) for term in own.terms] for own in found]
        self.events = [outputs.index(own.event) for own in found]
        self.exprs, self.parameters, self.variables = exprs, parameters, variables
        self.cost = sum(self.tape.costs[len(parameters) + 1 :]) + 50  # of one box, roughly in multiplications
        self.cost += self.tape.height * max((ROW_COSTS.get(name, 0) for name in self.tape.names), default=0)


@lru_cache(maxsize=256)
def formula(
    exprs: tuple[Expr, ...], parameters: tuple[Symbol, ...], variables: tuple[Unknown, ...], coarse: bool = False
) -> Formula:
    return Formula(exprs, parameters, variables, coarse)
