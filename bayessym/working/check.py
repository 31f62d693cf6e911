"""Checking claims: both sides are valued at random rational points, and displayed integrals by quadrature."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

from flint import arb
from sympy import Add, Expr, ImmutableMatrix, S

from bayessym.algebra.balls import precision
from bayessym.algebra.events import DIVERGES, Dirac
from bayessym.algebra.rewrite import TooLarge, substitute, transform
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Label, Unknown, contains, in_order, symbols
from bayessym.errors import BayessymError, Refusal
from bayessym.exact.integrator import Integrator
from bayessym.numeric.pending import nesting, outermost
from bayessym.tree import forms
from bayessym.tree.displays import Chain, Claim, Relation, Sign, Solved, Table
from bayessym.tree.forms import Defined, Form, forms_in, plain
from bayessym.tree.steps import Step
from bayessym.working.form_values import Valuer, Written
from bayessym.working.sample_points import Sample, Sampler

DIGITS = 10  # to which two sides must agree
DEEP_DIGITS = {2: 6, 3: 4}  # the same, where a side holds integrals nested so deep, or deeper
POINTS = 2  # at which a claim must hold with sides that are not zero
MOST_PIECES = 8  # of the range of one variable, that each get a point
NUDGE = S.One / 10**4  # how far, in proportion, a point beside a solution lies
COMPARED_BITS = 512  # far more than any ball has, so that comparing two adds no error
SIGN_POINTS = 12
MOST_TRIES = 14


class FalseLine(BayessymError):
    """A line of a derivation is not true."""


class UncheckedLine(BayessymError):
    """A line of a derivation could not be valued, so it is not known to be true."""


class Checker:
    """`facts` are what holds of the symbols."""

    def __init__(self, valuer: Valuer, facts: Sequence[Expr], seed: int = 0) -> None:
        self.valuer, self.numerics, self.facts = valuer, valuer.root.numerics, facts
        self.sampler = Sampler(facts, random.Random(seed))
        self._was_deep = False  # whether the present comparison has met nested integrals
        self._by_quadrature = Integrator(rules=False)

    def steps(self, steps: Sequence[Step]) -> int:
        """Check every claim in some steps, and return how many comparisons that took."""
        found = list(forms_in(steps))
        with assuming(self.facts, afresh=True):
            count = sum(self._claim(one) for one in dict.fromkeys(one for one in found if isinstance(one, Claim)))
            named = in_order({x for one in found if isinstance(one, Expr) for x in symbols(one)})
            for x in named:
                if isinstance(x, Defined) and x.look is not None and not isinstance(x.look, forms.Estimate):
                    self._compare(x.value, x.look, S.One, None)
                    found += [x.look] if isinstance(x.look, forms.Rounded) else []
            for filled in (one for one in found if isinstance(one, forms.Filled)):
                for x in (x for x in filled.values if isinstance(x, Defined)):
                    self._compare(x, filled.values[x], S.One, None)
            for both in (one for one in found if isinstance(one, forms.Equated)):
                self._compare(both.left, both.right, S.One, None)
            for rounded in (one for one in found if isinstance(one, forms.Rounded)):
                self._rounding(rounded)
        return count

    def _claim(self, claim: Claim) -> int:
        match claim:
            case Chain():
                before = claim.left
                for line in claim.lines:
                    moving = claim.variables if line.relation is Relation.PROPORTIONAL else None
                    self._compare(before, line.form, claim.where, moving)
                    before = line.form
                return len(claim.lines)
            case Solved(sides, solution):
                for left, right in sides:
                    self._solves(left, right, solution)
                return len(sides)
            case Sign():
                self._sign(claim)
                return 1
        return self._table(claim)

    def _table(self, table: Table) -> int:
        for column in table.columns:
            head = self._meaning(column.head)
            for key, cell in zip(table.keys, column.cells, strict=True):
                self._compare(substitute(head, dict(zip(table.variables, key, strict=True))), cell, S.One, None)
            if column.total is not None:
                self._compare(Add(*map(self._meaning, column.cells)), column.total, S.One, None)
        return len(table.keys) * len(table.columns)

    def _meaning(self, form: Form) -> Expr:
        (value,) = self._entries(form)
        return value

    def _entries(self, form: Form, sample: Sample | None = None) -> list[Expr]:
        """The one value of a form, or each entry of a matrix."""
        try:
            value = self.valuer.either(form, sample.point if sample else None)
            return list(value) if isinstance(value, ImmutableMatrix) else [value]
        except (Refusal, TooLarge, NotImplementedError) as error:
            raise UncheckedLine(f"this has no value to check: {_sketch(form)} ({error})") from None

    def _compare(self, first: Form, second: Form, where: Expr, moving: Sequence[Unknown] | None) -> None:
        """Require that two forms are equal, or with `moving` that their ratio is free of those variables."""
        inner = list(forms_in([first, second]))
        inner += [part for one in inner if isinstance(one, forms.Block) for part in forms_in(one.value)]
        if any(isinstance(one, forms.Array | forms.Ends) for one in inner):
            free = [plain(leaf) for leaf in inner if isinstance(leaf, Expr)]
        else:
            free = [first, second] = [self._meaning(first), self._meaning(second)]
            if first == second and not contains(first, UNDEFINED):
                return
            if isinstance(first, Label) or isinstance(second, Label):
                raise FalseLine(f"{first} is not {second}")
        agreed, zeros, self._was_deep = 0, 0, False
        pieces = min(self.sampler.pieces(free, plain(where)), MOST_PIECES)
        for samples in self.sampler.groups(free, plain(where), moving, MOST_TRIES):
            rows = [self._sides(first, second, sample) for sample in samples]
            if any(row is None for row in rows):
                continue
            with precision(COMPARED_BITS):
                pairs = [pair for row in rows for pair in row or ()]
                pairs = pairs if moving is None else [_cross_multiplied(pairs, first, second)]
                if not all(_close(*pair) for pair in pairs):
                    raise FalseLine(f"these differ: {_sketch(first)} and {_sketch(second)}, at {samples[0].point}")
                is_zero = all(a.contains(0) for a, _ in pairs)
            agreed, zeros = agreed + (not is_zero), zeros + is_zero
            if agreed and self._was_deep or agreed >= POINTS and agreed + zeros >= pieces:
                return
        if not agreed and not zeros:
            raise UncheckedLine(f"no point was found at which to compare {_sketch(first)} with {_sketch(second)}")

    def _sides(self, first: Form, second: Form, sample: Sample) -> list[tuple[arb, arb]] | None:
        """Value both sides, entry by entry. Return None at a point where one has no value."""
        entries = [self._entries(form, sample) for form in (first, second)]
        if len(entries[0]) != len(entries[1]):
            raise FalseLine(f"these differ in shape: {_sketch(first)} and {_sketch(second)}")
        try:
            return [(self._ball(a, sample), self._ball(b, sample)) for a, b in zip(*entries, strict=True)]
        except Refusal:
            return None

    def _ball(self, expr: Expr, sample: Sample, digits: int = DIGITS) -> arb:
        expr = transform(decided(sample.put(expr)), self._integrated)
        if contains(expr, UNDEFINED) or symbols(expr) - {DIVERGES}:
            raise Refusal("undefined at this point")
        depth = max(map(nesting, outermost(expr, DefiniteIntegral)), default=0)
        is_deep = depth > 1
        self._was_deep |= is_deep
        digits = DEEP_DIGITS[min(depth, 3)] if is_deep and digits == DIGITS else digits
        for more in (1, 12, 40):
            ball = self.numerics.ball(expr, digits + more)
            if ball.rel_accuracy_bits() > 3.3 * digits or (ball.contains(0) and more > 1):
                break
        if not ball.is_finite():
            raise Refusal("infinite at this point")
        return ball

    def _integrated(self, node: Expr) -> Expr | None:
        """A single integral goes to quadrature, and so owes nothing to the rules. A deeper one goes through them."""
        if not isinstance(node, DefiniteIntegral) or not (isinstance(node, Written) or contains(node, Dirac)):
            return None
        if any(isinstance(x, Unknown) for x in symbols(node)) and not contains(node, Dirac):
            return None
        if len(node.over) == 1 and nesting(node) == 1 and not node.over[0].discrete:
            try:
                value = self._by_quadrature.resolve(node)
                if not symbols(value):
                    self.numerics.ball(value, DIGITS + 1)
                return value
            except Refusal:
                pass
        return self.valuer.root.integrator.resolve(node)

    def _solves(self, left: Form, right: Form, solution: dict[Expr, Expr]) -> None:
        """Require that the two sides differ far less at the solution than at a point beside it."""
        gap = self._meaning(left) - self._meaning(right)
        answers = {x: plain(at) for x, at in solution.items()}
        for (sample,) in self.sampler.groups(
            [substitute(gap, dict.fromkeys(answers, S.Half)), *answers.values()], S.One, None, MOST_TRIES
        ):
            try:
                at = {x: self._rational(value, sample) for x, value in answers.items()}
                if max(map(nesting, outermost(gap, DefiniteIntegral)), default=0) > 1 and right is not S.Zero:
                    sides = (substitute(self._meaning(side), at | sample.point) for side in (left, right))
                    return self._compare(next(sides), next(sides), S.One, None)  # a gap near zero would take long
                there = abs(self._ball(substitute(gap, at), sample, 2))
                beside = [self._ball(substitute(gap, at | {x: at[x] * (1 + NUDGE) + NUDGE**3}), sample, 2) for x in at]
            except Refusal:
                continue
            if not there.contains(0) and not any(there < 100 * float(NUDGE) * abs(ball) for ball in beside):
                raise FalseLine(f"the answer does not solve {_sketch(left)} = {_sketch(right)}")
            return None
        raise UncheckedLine(f"this has no value at the answer: {_sketch(left)}")

    def _rational(self, value: Expr, sample: Sample) -> Expr:
        value = sample.put(value)
        mantissa, exponent = (0, 0) if value.is_Rational else self._ball(value, sample).mid().man_exp()
        return value if value.is_Rational else S(int(mantissa)) * S(2) ** int(exponent)

    def _sign(self, claim: Sign) -> None:
        value, seen = self._meaning(claim.form), False
        for (sample,) in self.sampler.groups([value, plain(claim.where)], plain(claim.where), None, SIGN_POINTS):
            try:
                ball, seen = self._ball(value, sample, 3), True
            except Refusal:
                continue
            if not (ball > 0 if claim.is_positive else ball < 0):
                raise FalseLine(f"{_sketch(claim.form)} has the other sign at {sample.point}")
        if not seen:
            raise UncheckedLine(f"no point was found at which to take the sign of {_sketch(claim.form)}")

    def _rounding(self, rounded: forms.Rounded) -> None:
        figures, _, exponent = rounded.text.partition("e")
        digits = len(figures.lstrip("-0.").replace(".", ""))
        value = self._meaning(rounded)
        try:
            ball = self._ball(value, next(self.sampler.groups([value], S.One, None, 1))[0], max(digits, 1) + 1)
        except Refusal as refusal:
            raise UncheckedLine(f"{rounded.text} could not be found again: {refusal}") from None
        with precision(4 * len(figures) + 128):
            unit = arb(10) ** (int(exponent or 0) - len(figures.partition(".")[2]))
            if not abs(ball.mid() - arb(rounded.text)) <= unit + ball.rad():
                raise FalseLine(f"{rounded.text} is not {_sketch(value)} rounded")


def _cross_multiplied(pairs: Sequence[tuple[arb, arb]], first: Form, second: Form) -> tuple[arb, arb]:
    """Two products that are equal if the sides of a ∝ have the same ratio at two points."""
    if any(x.is_zero() != y.is_zero() for x, y in pairs):
        raise FalseLine(f"only one side is zero: {_sketch(first)} and {_sketch(second)}")
    (a, b), (c, d) = pairs[0], pairs[-1]
    return a * d, b * c


def _close(a: arb, b: arb) -> bool:
    return bool(abs(a.mid() - b.mid()) <= 10.0 ** (1 - DIGITS) * abs(a).upper() + 2 * (a.rad() + b.rad()))


def _sketch(form: Form) -> str:
    """A formula in a line of text, for a message."""
    leaves = (str(one.value if isinstance(one, Defined) else one) for one in forms_in(form) if isinstance(one, Expr))
    text = " ".join(itertools.islice(leaves, 12))
    return (text if isinstance(form, Expr) else f"{type(form).__name__}({text})")[:300]
