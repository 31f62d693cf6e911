"""An integral or a sum, worked line by line: its limits, the standard integral that does it, and its value."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sympy import Add, Dummy, Expr, Mul, S, exp, expand_multinomial

from bayessym.algebra.events import TRUE, Bend, Equal, Event, conjuncts, is_numeric
from bayessym.algebra.gram import has_many_unknowns
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, separate, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import align_gammas, simplified
from bayessym.algebra.special import (
    BetaFunction,
    Choose,
    DefiniteIntegral,
    Factorial,
    Gamma,
    Incomplete,
    Phi,
    StudentCdf,
)
from bayessym.algebra.symbols import Unknown, contains, parts, size, symbols, unknowns
from bayessym.distributions.base import Range
from bayessym.exact.one_variable import Summand, by_kernels
from bayessym.exact.range_splitting import Piece, pieces
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor
from bayessym.model.variables import domain
from bayessym.tree.displays import Chain, Cite, Why
from bayessym.tree.forms import (
    UNNAMED,
    Cases,
    Defined,
    Form,
    IntegralForm,
    Minus,
    Observed,
    by,
    forms_in,
    plain,
    plus,
    times,
)
from bayessym.working.formulas import apart, collected, is_point, split_support, unconditional
from bayessym.working.legibility import MOST_DIGITS, MOST_TERMS, digits_in, fits, fitting, is_arithmetic
from bayessym.working.sheet import Sheet
from bayessym.working.standard_integrals import Move, complete_terms, moves_of

MOST_ADDED = 10**4  # terms of a finite sum that are added one by one


def integrate(sheet: Sheet, chain: Chain, body: Expr, over: Sequence[Unknown], why: Why | None) -> Expr:
    """Append the lines that take ∫ body to its value, which is returned and is not yet shown.

    If the chain is a ∝ in some variables, the body may lack factors that are free of them. A normalising constant and
    the evidence are one integral, which is worked once.
    """
    front, inner = apart(body, over)
    first = fitting(signed([(front, integral_form(inner, over))]))
    (chain.prop if chain.variables else chain.eq)(first, why)
    if chain.variables:
        return _worked(sheet, chain, front, inner, over)
    key = (collected(plain(inner)), *over)
    if key in sheet.known.integrals:
        source, factor, value = sheet.known.integrals[key]
        is_constant = all(isinstance(one.left, Defined | Observed) or one.left is UNNAMED for one in (chain, source))
        if is_constant and source.left is not UNNAMED and any(one is source for one in forms_in(sheet.steps)):
            chain.eq(times(simplified(plain(front / factor)), source.left), Why.FROM, Cite(source))
            return front / factor * value
    value = _worked(sheet, chain, front, inner, over)
    if not symbols(plain(value)):
        sheet.known.integrals[key] = chain, front, value
    return value


def _worked(sheet: Sheet, chain: Chain, front: Expr, inner: Expr, over: Sequence[Unknown]) -> Expr:
    """One variable at a time, from the inside out."""
    if has_many_unknowns(plain(inner)):  # too many to be taken one at a time, so the solver takes them at once
        return front * sheet.integrator.resolve(DefiniteIntegral(plain(inner), *over))
    if len(over) > 1 and (value := _side_by_side(sheet, chain, front, inner, over)) is not None:
        return value
    left = list(over)
    while left:
        for x in reversed(left):
            outer, own = apart(inner, [x])
            around = _Surroundings(chain, front, outer, [y for y in left if y != x])
            if (value := _one_variable(sheet, around, own, x)) is not None:
                left.remove(x)
                constant, inner = apart(outer * value, left)
                front *= constant
                break
        else:
            return front * sheet.integrator.resolve(DefiniteIntegral(plain(inner), *left))
        if left and fits(form := signed([(front, integral_form(inner, left))])):
            chain.eq(form)
    return unconditional(front * inner)


def _side_by_side(sheet: Sheet, chain: Chain, front: Expr, body: Expr, over: Sequence[Unknown]) -> Expr | None:
    """A few terms, each a product of functions of one variable, with a standard integral for each of those."""
    mixed = [
        factor
        for factor in Mul.make_args(body)
        if len(unknowns(factor) & set(over)) > 1 and not isinstance(factor, exp)
    ]
    expanded = [
        Add.make_args(expand_multinomial(f, deep=False)) if (f.as_base_exp()[1] < MOST_TERMS) is S.true else (f,)
        for f in mixed
    ]
    if math.prod(map(len, expanded)) > MOST_TERMS // 2:
        return None
    products = [collected(body / Mul(*mixed) * Mul(*choice)) for choice in itertools.product(*expanded)]
    terms = [found for product in products if (found := _apart_in(sheet, product, over)) is not None]
    if len(terms) < len(products):
        return None
    whys = {move.why for _, moves in terms for move in moves}
    integrals = times(front, signed([(constant, by(*(move.integral for move in moves))) for constant, moves in terms]))
    if fits(integrals) or len(terms) == 1:
        chain.eq(fitting(integrals), Why.MULTIPLY_OUT if len(terms) > 1 else None)
    formulas = times(front, signed([(constant, by(*(move.formula for move in moves))) for constant, moves in terms]))
    chain.eq(fitting(formulas), whys.pop() if len(whys) == 1 else Why.STANDARD_INTEGRALS)
    return sheet.valuer.keeping_names(formulas)


def _apart_in(sheet: Sheet, term: Expr, over: Sequence[Unknown]) -> tuple[Expr, list[Move]] | None:
    """Split a product into a constant and one standard integral for each variable."""
    moves = []
    for x in over:
        term, own = apart(term, [x])
        if unknowns(plain(own)) & set(over) != {x} or any(x in symbols(plain(s)) for s in symbols(own) - {x}):
            return None
        own = plain(own, named=False)
        step = sheet.integrator.attempt(by_kernels, x, [Factor(own)])
        if step is None or len(step.summands) != 1 or step.summands[0].piece.guard is not TRUE:
            return None
        if not (found := moves_of(step.summands[0], x)) or len(found) > 1:
            return None
        moves += found
        term *= found[0].constant * separate(own, {x})[0]
    return term, moves


def integral_form(body: Expr, over: Sequence[Unknown]) -> Form:
    """∫ body, with the limits that its indicators set."""
    formula, support = split_support(body)
    limits, over = {}, tuple(over)
    for x in reversed(over) if support is not TRUE else ():
        found = _pieces(support, x)
        if found and len(found) == 1 and found[0].value is S.One and (found[0].guard is TRUE or x != over[0]):
            limits[x], support = (found[0].lower, found[0].upper), found[0].guard
    is_bent = contains(formula, Bend)
    cuts = (_pieces(body, over[0]) or []) if len(over) == 1 and (is_bent or not limits) else []
    if (0 if is_bent else 1) < len(cuts) <= MOST_TERMS and all(piece.guard is TRUE for piece in cuts):
        return plus([IntegralForm(piece.value, over, {over[0]: (piece.lower, piece.upper)}) for piece in cuts])
    if not limits and (branches := _by_guard(cuts, over)):
        return Cases(branches)
    return IntegralForm(formula * support, over, limits or None)


def _by_guard(found: Sequence[Piece], over: Sequence[Unknown]) -> list[tuple[Form, Expr]]:
    """The integral on each range of one other variable, where its limits change with that variable."""
    others = frozenset().union(*(unknowns(piece.guard) for piece in found))
    if len(others) != 1 or len(found) > MOST_TERMS or (z := next(iter(others))).discrete:
        return []
    marks = [Dummy() for _ in found]
    ranges = _pieces(Add(*(mark * piece.guard for mark, piece in zip(marks, found, strict=True))), z) or []
    if len(ranges) > MOST_TERMS // 2 or any(one.guard is not TRUE for one in ranges):
        return []
    branches = []
    for one in (one for one in ranges if one.value is not S.Zero):
        joined: list[Piece] = []
        for piece in (piece for mark, piece in zip(marks, found, strict=True) if one.value.has(mark)):
            is_next = joined and (joined[-1].upper, joined[-1].value) == (piece.lower, piece.value)
            joined.append(replace(joined.pop(), upper=piece.upper) if is_next else piece)
        integrals = [IntegralForm(piece.value, over, {over[0]: (piece.lower, piece.upper)}) for piece in joined]
        branches.append((plus(integrals), range_event(z, one.lower, one.upper)))
    return branches


def _pieces(expr: Expr, x: Unknown) -> list[Piece] | None:
    try:
        return pieces(plain(expr, named=False), x) if x.values is None else None
    except (Declined, TooLarge):
        return None


def signed(terms: Sequence[tuple[Expr, Form]]) -> Form:
    """A sum of constants times formulas, with a minus sign where a constant is negative."""
    shown: list[Form] = []
    terms = [(one, form) for whole, form in terms for one in (Add.make_args(whole) if form is S.One else [whole])]
    for constant, form in terms:
        if isinstance(form, Expr) and form.could_extract_minus_sign() and constant in (1, -1) and shown:
            constant, form = -constant, -form
        is_negative = constant.could_extract_minus_sign()
        term = times(-constant if is_negative else constant, form)
        shown.append(Minus(None, term) if is_negative else term)
    return plus(shown if not isinstance(shown[0], Minus) else sorted(shown, key=lambda term: isinstance(term, Minus)))


@dataclass(frozen=True)
class _Surroundings:
    """Where an inner integral stands in its chain: `front` × ∫ `outer` × it, over the `rest` of the variables."""

    chain: Chain
    front: Expr
    outer: Expr
    rest: Sequence[Unknown]

    def line(self, inner: Form, why: Why | None) -> None:
        """Add the line in which the inner integral has a new form, if that fits."""
        if self.rest:
            whole = times(self.front, IntegralForm(times(self.outer, inner), self.rest))
        else:
            whole = times(self.front * self.outer, inner)
        if fits(whole):
            self.chain.eq(whole, why)


def _one_variable(sheet: Sheet, around: _Surroundings, own: Expr, x: Unknown) -> Expr | None:
    """Do the integral or sum of `own` over x. Return None if it has no closed form."""
    is_hidden = any(x in symbols(plain(s)) for s in symbols(own) - {x})  # x is an argument of a named function
    own = plain(own, named=is_hidden)
    if (listed := _listed(own, x)) is not None:
        terms = [value for at in listed if (value := decided(substitute(own, {x: at}))) is not S.Zero]
        if len(terms) <= MOST_TERMS and not is_hidden:
            around.line(plus(sheet.column(terms)), None)
        return simplified(sheet.integrator.resolve(Add(*terms)))
    points = (is_point(event, x) for event in conjuncts(split_support(own)[1])) if x.discrete and not is_hidden else ()
    if (at := next((at for at in points if at is not None and at.is_integer), None)) is not None:
        around.line(value := decided(substitute(own, {x: at}) * Range(x.lower, x.upper).holds(at)), Why.ONE_TERM)
        return value
    if (step := sheet.integrator.attempt(by_kernels, x, [Factor(own)])) is None:
        return None
    value = unconditional(step.outputs[0].expr)
    if each := complete_terms(own, x):
        around.line(signed([(move.constant, move.integral) for move in each]), Why.MULTIPLY_OUT)
        around.line(signed([(move.constant, move.formula) for move in each]), each[0].why)
        return simplified(value)
    if each := _standard_moves(step.summands, x):
        return _by_standard_integrals(sheet, around, separate(own, {x})[0], each, value)
    return _by_its_result(around, value, x)


def _standard_moves(summands: Sequence[Summand], x: Unknown) -> list[Move]:
    """The standard integrals that make up some summands, or none if that is not all that they need."""
    if len(summands) > MOST_TERMS or any(one.piece.guard is not TRUE for one in summands):
        return []
    groups = [moves_of(one, x) for one in summands]
    moves = [move for group in groups for move in group or ()]
    if None in groups or len(moves) > MOST_TERMS:
        return []
    if len(moves) > len({one.piece for one in summands}):
        moves[0] = replace(moves[0], prepared=Why.MULTIPLY_OUT)
    return moves


def _by_standard_integrals(
    sheet: Sheet, around: _Surroundings, constant: Expr, moves: Sequence[Move], value: Expr
) -> Expr:
    """Show the moves. Return the value, in the form of their last line where a later step would read that."""
    (first, *others), outside = moves, around.front * around.outer
    if first.prepared is not None:
        around.line(signed([(constant * move.constant, move.integral) for move in moves]), first.prepared)
    around.line(signed([(constant * move.constant, move.formula) for move in moves]), first.why)
    if not around.rest and not others and (ratio := _as_gammas(around.chain, outside * constant, first)):
        return ratio / outside
    is_whole = first.why in (Why.GAMMA_INTEGRAL, Why.GAUSSIAN_INTEGRAL, Why.EXPONENTIAL_SERIES)
    if symbols(value) and not others and is_whole and is_arithmetic(first.formula):
        return constant * first.constant * sheet.valuer.keeping_names(first.formula)
    return shortest(value) if symbols(value) and first.why is not Why.ANTIDERIVATIVE else simplified(value)


def _by_its_result(around: _Surroundings, value: Expr, x: Unknown) -> Expr:
    """An integral that the solver has done, and that is no standard one, goes straight to its value."""
    value = value if contains(value, Incomplete | Phi | StudentCdf) and fits(value) else simplified(value)
    is_to_be_scaled = not around.rest and around.front * around.outer != 1 and isinstance(piecewise(value), Cases)
    if not is_to_be_scaled and (not is_numeric(value) or contains(value, Incomplete | Phi | StudentCdf)):
        why = Why.INCOMPLETE if contains(value, Incomplete) else Why.SUM if x.discrete else Why.INTEGRATE
        around.line(piecewise(value), why)
    return value


def _as_gammas(chain: Chain, front: Expr, move: Move) -> Expr | None:
    """Where beta functions of symbols cancel, show them as the gamma functions that do, and return what is left."""
    if not isinstance(move.formula, BetaFunction) or not symbols(move.formula) or unknowns(front * move.formula):
        return None
    sides = [
        side.replace(BetaFunction, lambda a, b: Gamma(a) * Gamma(b) / Gamma(a + b))
        for side in (front * move.constant, move.formula)
    ]
    if contains(value := simplified(align_gammas(plain(Mul(*sides)))), Gamma | BetaFunction) or not fits(by(*sides)):
        return None
    chain.eq(by(*sides))
    return value


def _listed(term: Expr, x: Unknown) -> list[Expr] | None:
    """The values of a discrete variable at which a term is not zero, if they can be added one by one."""
    is_alone = unknowns(term) <= {x}
    if x.values is not None or (x.count is not None and x.count <= (MOST_ADDED if is_alone else MOST_TERMS)):
        return [*map(to_sympy, domain(x))]
    found = _pieces(split_support(term)[1], x) if x.discrete else None
    if not found or any(piece.guard is not TRUE or not (piece.upper - piece.lower).is_Integer for piece in found):
        return None
    if sum(piece.upper - piece.lower + 1 for piece in found) > (MOST_ADDED if is_alone else MOST_TERMS):
        return None
    return [piece.lower + j for piece in found for j in range(piece.upper - piece.lower + 1)]


def shortest(expr: Expr) -> Expr:
    """Tidy a formula, unless that makes it longer, spells its factorials as gamma functions, or turns e⁻ˣ into eˣ."""
    tidied = simplified(expr)
    is_respelled = contains(tidied, Gamma) and contains(expr, Factorial | Choose)
    is_longer = size(tidied) > size(expr) or digits_in(tidied) > digits_in(expr) + MOST_DIGITS
    return expr if is_longer or is_respelled or _grows(tidied) and not _grows(expr) else tidied


def _grows(expr: Expr) -> bool:
    return any(symbols(node) and not node.args[0].could_extract_minus_sign() for node in parts(expr, exp))


def piecewise(expr: Expr) -> Form:
    """Write a formula that changes with one variable as its cases."""
    if len(held := unknowns(expr)) != 1 or not contains(expr, Event):
        return expr
    (x,) = held
    found = _pieces(expr, x)
    if not found or len(found) > MOST_TERMS or any(piece.guard is not TRUE for piece in found):
        return expr
    if len(found) == 1 and (found[0].lower, found[0].upper) == (x.lower, x.upper):
        return shortest(found[0].value)
    return Cases([(shortest(piece.value), range_event(x, piece.lower, piece.upper)) for piece in found])


def range_event(x: Unknown, lower: Expr, upper: Expr) -> Expr:
    return Equal(x, lower) if lower == upper else Range(lower, upper, False, not x.discrete).holds(x)
