"""Cases before calculus: where an expression is constant, and where it has a density.

An expression of discrete and continuous unknowns is split by its choices (`if`, `min`, `max`, `abs`, look-ups and
events) and by each factor that can vanish with positive probability. In one case it is either constant in the
continuous unknowns, which makes an atom, or it is analytic and not constant. Its derivative is then non-zero almost
everywhere, since the zeros of a real analytic function have measure zero. Only after that may a rule divide by a
factor, take its sign, or solve for a variable.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from flint import arb, arb_mat
from sympy import Add, Expr, Mul, Pow, S, Symbol, atan, floor

from bayessym.algebra.balls import precision
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Bend,
    Comparison,
    Equal,
    Event,
    If,
    Less,
    Not,
    Pick,
    Some,
    conjuncts,
)
from bayessym.algebra.loops import Looped, State
from bayessym.algebra.rational_functions import Field, in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, rebuild, spell_out, substitute, transform
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import ZERO, decided, sign
from bayessym.algebra.special import DefiniteIntegral, Power, log_slope
from bayessym.algebra.symbols import (
    UNDEFINED,
    Unknown,
    columns,
    contains,
    free_parts,
    in_order,
    parts,
    symbols,
    unknowns,
)
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach

MOST_CASES = 512
FEW_CASES = 8  # a comparison with more is left whole for quadrature. It bears on speed only
NUDGE = 2.0**-20  # the relative step across which an expression is tried for being level
Continuous = frozenset[Unknown]


@dataclass(frozen=True)
class Case:
    """Where `event` holds, the expression equals `value`, which has no choice that a continuous unknown bears on."""

    event: Expr
    value: Expr

    @property
    def is_atom(self) -> bool:
        return not continuous_in(self.value)


class Undecided(OutOfReach):
    """Whether an expression is constant could not be told from its formula."""


def continuous_in(expr: Expr) -> Continuous:
    return frozenset(x for x in unknowns(expr) if not x.discrete)


def cases(expr: Expr) -> list[Case]:
    """Return disjoint cases that cover every outcome, each either an atom or smooth and not constant."""
    found = []
    for case in _smooth_cases(TRUE, expr):
        found += _by_degeneracy(case.event, case.value, continuous_in(expr))
        if len(found) > MOST_CASES:
            raise OutOfReach(f"this expression has more than the limit of {MOST_CASES} cases")
    return found


def is_atomless(expr: Expr) -> bool:
    """Whether it is plain, with no split into cases, that no value of an expression has positive probability."""
    if isinstance(expr, Unknown):
        return expr.has_density
    if isinstance(expr, If):
        return all(map(is_atomless, expr.args[1:]))
    if expr.is_Mul and expr.args[0].is_Rational:
        return is_atomless(expr.as_coeff_Mul()[1])
    if not expr.is_Add:
        return False
    uses = Counter(x for term in expr.args for x in continuous_in(term))
    return any(all(uses[x] == 1 for x in continuous_in(term)) and is_atomless(term) for term in expr.args)


def cases_along(expr: Expr, x: Unknown) -> list[Case]:
    """Split a smooth expression into the cases in which it is free of x, and the one in which it varies with x."""
    return _by_degeneracy(TRUE, expr, frozenset({x}))


def with_choices_outside(expr: Expr) -> Expr:
    """Write each comparison of a choice as a choice between comparisons, whose edges can then be solved for."""

    def restated(node: Expr) -> Expr | None:
        if not isinstance(node, Comparison) or not contains(node, If | Pick) or columns(node):
            return None
        found = list(itertools.islice(_smooth_cases(TRUE, node.gap), FEW_CASES + 1))
        if not 1 < len(found) <= FEW_CASES:
            return None
        return Some(*(All(case.event, decided(node.func(case.value, S.Zero))) for case in found))

    @cache
    def walk(node: Expr) -> Expr:
        if not contains(node, Comparison) or getattr(node, "bound", None):
            return node
        built = rebuild(node, walk) if not isinstance(node, Bend) else node
        return built if (changed := restated(built)) is None else changed

    return walk(expr)


def _smooth_cases(event: Expr, expr: Expr) -> Iterator[Case]:
    """Decide the choices of an expression one by one, innermost first, until none is left beside a continuous value."""
    if event is FALSE:
        return
    switch = _switch(expr)
    if switch is None:
        yield Case(event, expr)
        return
    expr = spell_out(expr, Pick)
    for side, truth in ((switch, TRUE), (Not(switch), FALSE)):
        yield from _smooth_cases(
            All(event, side), decided(substitute(expr, {switch: truth, Not(switch): TRUE - truth}))
        )


def _switch(expr: Expr) -> Expr | None:
    """Return an event that makes a choice between formulas in continuous unknowns, or that is about them."""
    if not continuous_in(expr) or not contains(expr, Event | Pick):
        return None
    for node in free_parts(expr, Event | If | Pick | Mul):
        if isinstance(node, Event) and continuous_in(node):
            return node
        if isinstance(node, If | Pick) and continuous_in(node):
            return node.args[0] if isinstance(node, If) else Equal(*node.args[:2])
        if node.is_Mul and continuous_in(node) and any(isinstance(arg, Event) for arg in node.args):
            return next(arg for arg in node.args if isinstance(arg, Event))
    return None


def _by_degeneracy(event: Expr, expr: Expr, along: Continuous) -> list[Case]:
    """Set apart the values of the discrete unknowns at which a smooth expression, or a part of it, is constant."""
    held = along & symbols(expr)
    if not held:
        return [Case(event, expr)]
    if any(continuous_in(node) for node in free_parts(expr, floor)):
        raise Undecided("the floor of a continuous value must first be given a variable of its own")
    if not all(_varies(state) for state in free_parts(expr, State) if not held.isdisjoint(symbols(state))):
        raise Undecided("a long recursion may be constant with positive probability, and that could not be decided")
    found: list[Case] = []
    for condition, simpler in _degeneracies(expr, held):
        if condition is not FALSE and Not(condition) not in conjuncts(event):
            found += _by_degeneracy(All(event, condition), simpler, along)
            event = All(event, Not(condition))
            if event is FALSE:
                return found
    return [*found, Case(event, expr)]


def _varies(state: State) -> bool:
    """Whether a state of a loop is shown to be analytic and not constant."""
    held = continuous_in(state)
    return not any(loop.branches for loop in parts(state, Looped)) and _are_independent([state], held)


def _degeneracies(expr: Expr, held: Continuous) -> Iterator[tuple[Expr, Expr]]:
    """Yield each event on which some part of an expression stops varying, with the expression as it then is."""
    for node in free_parts(expr):
        if not node.args or node.is_Add or node.is_Mul or held.isdisjoint(symbols(node)):
            continue
        if node.is_Pow or isinstance(node, Power):
            base, exponent = node.args
            if held.isdisjoint(symbols(exponent)):
                yield zero_event(exponent), substitute(expr, {node: S.One})
            elif held.isdisjoint(symbols(base)):
                yield from ((zero_event(base - value), substitute(expr, {node: value})) for value in (S.One, S.Zero))
        for argument in node.args:
            if argument.args and not held.isdisjoint(symbols(argument)):
                flat, level = _flatness(argument, held)
                yield flat, (expr if flat is FALSE else substitute(expr, {argument: level}))
    yield _flatness(expr, held)


def _flatness(expr: Expr, held: Continuous) -> tuple[Expr, Expr]:
    """Return the event that an expression is constant although none of its inner free_parts is, and its value then."""
    if symbols(expr) <= held and not _may_cancel(expr, held):
        return FALSE, expr
    try:
        terms = collect(expr, held)
    except TooLarge:
        raise Undecided("this expression is too long for its atoms to be found") from None
    level = terms.pop(S.One, S.Zero)
    if any(degree(monomial, held) is None for monomial in terms):
        return _flatness_of_functions(expr, held, terms, level)
    return All(*map(zero_event, terms.values())), level


def _may_cancel(expr: Expr, held: Continuous) -> bool:
    """Whether one unknown stands in two terms of a sum or two factors of a product, as in (x + 1)^2 - x^2 - 2x."""
    return any(_overlap(node.args, held) for node in free_parts(expr, Add | Mul))


def _overlap(exprs: Iterable[Expr], held: Continuous) -> bool:
    owners = [symbols(expr) & held for expr in exprs]
    return sum(map(len, owners)) > len(frozenset().union(*owners))


def _flatness_of_functions(expr: Expr, held: Continuous, terms: dict[Expr, Expr], level: Expr) -> tuple[Expr, Expr]:
    """Functions of one unknown may cancel: x^k - x at k = 1, x/(x + k y) at k = 0, and sin² x + cos² x everywhere."""
    if not _overlap([factor for monomial in terms for factor in Mul.make_args(monomial)], held):
        return All(*map(zero_event, terms.values())), level
    if _is_level_somewhere(substitute(expr, _generic(expr, held)), held):
        raise Undecided("this expression may be constant with positive probability, and that could not be decided")
    if symbols(expr) <= held and _are_independent([expr], held):
        return FALSE, expr
    try:
        field = Field([*in_order(held), expr], most=400)
        ratio = field.fraction(expr)
        if all(held.isdisjoint(symbols(generator)) for generator in field.generators[len(held) :]):
            return _flatness_of_ratio(field.polynomial(ratio.top), field.polynomial(ratio.bottom), held)
    except (TooLarge, ZeroDivisionError):
        pass
    if _are_independent(list(terms), held):
        return All(*map(zero_event, terms.values())), level
    if len(terms) == 1 and (found := _flatness_of_product(*next(iter(terms.items())), held)):
        return found[0], level + found[1]
    if unknowns(expr) <= held and _are_independent([substitute(term, _generic(term, held)) for term in terms], held):
        return All(*map(zero_event, terms.values())), level
    raise Undecided("this expression may be constant with positive probability, and that could not be decided")


def _flatness_of_product(monomial: Expr, weight: Expr, held: Continuous) -> tuple[Expr, Expr] | None:
    """A product of powers and exponentials has rational logarithmic derivatives, and is constant where they vanish."""
    try:
        tops = [in_lowest_terms(log_slope(monomial, x)).as_numer_denom()[0] for x in in_order(held)]
    except NotImplementedError:
        return None
    value = substitute(monomial, dict.fromkeys(held, S.One))
    if any(degree(top, held) is None for top in tops) or contains(value, UNDEFINED):
        return None
    level = All(*(zero_event(c) for top in tops for c in collect(top, held).values()))
    return Some(zero_event(weight), level), weight * value


def _generic(expr: Expr, held: Continuous) -> dict[Expr, Expr]:
    """Values in (0, 1) for the symbols, at which nothing cancels by chance."""
    return {x: S(17 + 2 * j) / (41 + 6 * j) for j, x in enumerate(in_order(symbols(expr) - held))}


def _flatness_of_ratio(top: Expr, bottom: Expr, held: Continuous) -> tuple[Expr, Expr]:
    """A ratio of polynomials is constant where their coefficients are in proportion."""
    above, below = collect(top, held), collect(bottom, held)
    pivot = next((monomial for monomial, weight in below.items() if zero_event(weight) is FALSE), None)
    if pivot is None:
        raise Undecided("this expression divides by something that may be zero with positive probability")
    level = above.get(pivot, S.Zero) / below[pivot]
    gaps = (above.get(monomial, S.Zero) - level * below.get(monomial, S.Zero) for monomial in {**above, **below})
    return All(*map(zero_event, gaps)), level


def _trial_points(held: Continuous, count: int) -> Iterator[list[arb]]:
    """Yield points with no simple relation between them, inside the unit cube and farther out on both sides."""
    for scale in (1, 7, -3, 150):
        for k in range(count):
            yield [scale * arb(37 + 53 * k + 29 * j * (k + 2)).sqrt().sin() ** 2 for j in range(len(held))]


def _is_level_somewhere(expr: Expr, held: Continuous) -> bool:
    """Whether an expression is constant around some trial point, although it may vary elsewhere.

    Only a branch of a root or of an arc tangent can do that, as in sqrt(x² - 2xy + y²) - x + y.
    """
    roots = (node for node in free_parts(expr, Pow) if node.base.is_Add and not node.exp.is_integer)
    if not (next(roots, None) is not None or contains(expr, atan)) or contains(expr, DefiniteIntegral | Fold | State):
        return False
    tape = Tape([expr], in_order(held))
    with precision(256):
        points = [[(-1) ** (k >> j) * x for j, x in enumerate(one)] for k, one in enumerate(_trial_points(held, 8))]
        moved = [[x * (1 + NUDGE * arb(j + 2).sqrt()) for j, x in enumerate(point)] for point in points]
        changes = (tape(*here)[0] - tape(*there)[0] for here, there in zip(points, moved, strict=True))
        return any(change.is_finite() and change.contains(0) for change in changes)


def _are_independent(functions: list[Expr], held: Continuous) -> bool:
    """Whether no combination of some functions is constant: their matrix of values, with a row of ones, is regular."""
    if any(not symbols(function) <= held or contains(function, DefiniteIntegral | Fold) for function in functions):
        return False
    tape, size = Tape([S.One, *functions], in_order(held)), len(functions) + 1
    with precision(256):
        rows = [tape(*point) for point in _trial_points(held, size)]
        groups = (rows[start : start + size] for start in range(0, len(rows), size))
        determinants = [arb_mat(group).det() for group in groups if all(v.is_finite() for row in group for v in row)]
    return bool(determinants) and all(not value.contains(0) for value in determinants)


def zero_event(expr: Expr) -> Expr:
    """Return an event that differs from expr = 0 with probability zero.

    It is false for x - 1 with a continuous x, and for k x it is k = 0. Continuous unknowns stay in it only where
    they make a choice, or where nothing better is known.
    """
    if isinstance(expr, Event):
        return Not(expr)
    if not sign(expr) & ZERO:
        return FALSE
    if expr.is_Pow and expr.exp.is_positive:
        return zero_event(expr.base)
    if not continuous_in(expr):
        return decided(Equal(expr, S.Zero))
    if expr.is_Mul or expr.is_Pow:
        factors = [(base, exponent) for base, exponent in powers(expr) if base is not S.Exp1]
        if all(exponent.is_positive or exponent.is_negative for _, exponent in factors) and factors != [(expr, 1)]:
            return Some(*(zero_event(base) for base, exponent in factors if exponent.is_positive))
    try:
        return decided(Some(*(All(c.event, Equal(c.value, S.Zero)) for c in cases(expr) if c.is_atom)))
    except OutOfReach:
        return Equal(expr, S.Zero)


def vanishing(expr: Expr, x: Symbol) -> Expr:
    """Return the event, free of x, that an expression with no choice along x is zero on a whole interval of x."""
    event = zero_event(expr)
    if x in symbols(event):
        raise Undecided("an equation here may hold for every value, but that could not be proved")
    return event


def closed(expr: Expr) -> Expr:
    """Write each < as ≤. Two formulas that are then the same differ at most on their borders."""
    return transform(expr, lambda node: AtMost(*node.args) if isinstance(node, Less) else None)


def off_zero(gap: Expr) -> Expr:
    """The event that an expression is not zero, in one form whichever its sign."""
    return Not(zero_event(-gap if gap.could_extract_minus_sign() else gap))
