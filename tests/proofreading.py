"""Comparing what the reader of readback.py makes of a formula's print with the value of its form."""

import random
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache

from flint import arb
from readback import AT, BRACKETED, RANGES, Unreadable, is_matrix, mp, read, tokens
from sympy import Expr, MatrixBase, Rational, S

from bayessym.algebra.balls import precision
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute, transform
from bayessym.algebra.rows import Fold, RowSum
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Label, Unknown, contains, symbols
from bayessym.distributions.base import leaves
from bayessym.distributions.composed import Shifted
from bayessym.errors import Refusal
from bayessym.numeric.pending import Pending
from bayessym.tree import forms
from bayessym.tree.displays import Chain, Sign, Solved, Table
from bayessym.tree.forms import Filled, forms_in, plain
from bayessym.working.form_values import Written
from bayessym.working.sample_points import Sample, Sampler
from bayessym.writing.page import Equation, Grid, Paragraph

TOLERANCE = 1e-5  # a page may round to six digits
NOTATION = forms.Mean | forms.Observed | forms.Density | forms.Subject | forms.Query | forms.Block
MOST_POINTS = 6


@dataclass
class Report:
    """The formulas of a page's displays, as tokens, and what became of them. Lone atoms are left out."""

    displayed: set = field(default_factory=set)
    agreed: set = field(default_factory=set)
    unread: dict = field(default_factory=dict)
    misprints: list = field(default_factory=list)


class Misprint(Exception):
    pass


def claimed(steps):
    """Yield each formula that some steps claim something of, with the range on which they do."""
    for claim in forms_in(steps):
        match claim:
            case Chain():
                yield from ((form, claim.where) for form in (claim.left, *(line.form for line in claim.lines)))
                yield claim.where, S.One
            case Table():
                for column in claim.columns:
                    yield from (
                        (form, S.One) for form in (column.head, *column.cells, column.total) if form is not None
                    )
            case Solved():
                yield from ((form, S.One) for sides in claim.sides for form in sides)
            case Sign():
                yield claim.where, S.One


def displayed(page, derivation):
    """The lines and cells of the solution, as the page has them."""
    statement = replace(derivation, solutions=False)
    headings = [block.heading for block in statement.pages()[0].blocks if isinstance(block, Paragraph)]
    starts = (
        j for j, b in enumerate(page.blocks) if isinstance(b, Paragraph) and b.heading and b.heading not in headings
    )
    for block in page.blocks[next(starts) :]:
        if isinstance(block, Equation):
            yield from (block.left, *(line.tex for line in block.lines))
        elif isinstance(block, Grid):
            yield from (cell for row in block.rows[1:] for cell in row[1:] if cell)


def proofread(derivation):
    """Read every formula of a solution, both as it is displayed and as it is set in a sentence."""
    page, worked = derivation.pages()[0], derivation.worked
    report, done = Report({tokens(tex) for tex in displayed(page, derivation)}), set()
    for facts, steps in worked.sections:
        with assuming(facts, afresh=True):
            for form, where in claimed(steps):
                prints = {tokens(tex): tex for tex in (page.t(form), page.t.inline(form))}
                if done.issuperset(prints):
                    continue
                done.update(prints)
                proof = Proof(page.t, worked.valuer, form)
                if prints.keys() <= proof.atoms.keys():
                    report.displayed -= prints.keys()
                    continue
                try:
                    proof.compare(prints.values(), facts, where)
                    report.agreed.update(prints)
                except Unreadable as reason:
                    report.unread |= dict.fromkeys(prints, str(reason))
                except Misprint as misprint:
                    report.misprints.append(str(misprint))
    return report


class Proof:
    """One form, and the meaning of each letter and piece of notation in it. `t` only says how those are spelled."""

    def __init__(self, t, valuer, form):
        self.t, self.valuer, self.form = t, valuer, form
        self.atoms, self.letters, self.rows = {}, {}, []
        self.at, self.bracketed, self.is_shifted = (), set(), False
        self._gather(form, ())

    def _gather(self, form, fillings):
        if isinstance(form, Filled):
            self._gather(form.form, (form.values, *fillings))
            self._gather(list(form.values.values()), fillings)
        elif isinstance(form, list | tuple):
            for item in form:
                self._gather(item, fillings)
        elif isinstance(form, NOTATION | forms.Named):
            self._atom(form, fillings)
        elif isinstance(form, Expr):
            self._gather_expression(form, fillings)
        elif isinstance(form, forms.Family):
            self.at, self.is_shifted = form.at, isinstance(form.dist, Shifted)
            self._gather([*leaves(form.dist), *form.at], fillings)
        elif is_dataclass(form) and not isinstance(form, forms.Rounded):
            self._gather_fields(form, fillings)

    def _gather_fields(self, form, fillings):
        self.at = getattr(form, "at", self.at)
        if isinstance(form, forms.Repeated):
            self._over(form.rows, fillings)
        if isinstance(form, forms.Between):
            self.bracketed.add(tokens(self.t(form.x)))
        if isinstance(form, forms.IntegralForm):
            self._gather([form.ends(x) for x in form.over], fillings)
        self._gather([getattr(form, one.name) for one in fields(form)], fillings)

    def _gather_expression(self, expr, fillings):
        if any(expr in values for values in fillings):
            return
        look = getattr(expr, "look", None)
        if isinstance(expr, Fold):
            self._over(expr.rows, fillings)
        if expr in self.t.aliases or expr.is_Symbol and (look is None or isinstance(look, NOTATION | forms.Estimate)):
            self._atom(expr, fillings)
        else:
            self._gather([look, *expr.args], fillings)

    def _over(self, rows, fillings):
        self.rows.append(rows)
        self._gather(rows.size, fillings)

    def _atom(self, form, fillings):
        for values in fillings:
            form = Filled(form, values)
        value = self.valuer.either(form)
        for tex in (self.t(form), self.t.inline(form), self.t.small(form)):
            self.atoms[tokens(tex)] = value
        for x in symbols(value) if isinstance(value, Expr) else value.free_symbols:
            self.letters[x] = tokens(self.t(x))
            self.atoms.setdefault(self.letters[x], x)

    def compare(self, prints, facts=(), where=S.One):
        """Require that each print reads as the form's value, at two points where that is not zero if there are two."""
        if self.is_shifted or len(self.bracketed) > 1:
            raise Unreadable("only the context says what this means")
        value = self.valuer.either(self.form) if not self._has_matrices() else None
        free = [*(one for one in (value, *self.atoms.values()) if isinstance(one, Expr)), *self.letters]
        free += [RowSum(rows.columns[0], rows) for rows in self.rows]
        compared = telling = 0
        for (sample,) in Sampler(facts, random.Random(5)).groups(free, plain(where), None, MOST_POINTS):
            self._join_namesakes(sample)
            try:
                expected = self._number(self.valuer.either(self.form, sample.point), sample)
            except Refusal:
                continue
            atoms, scope = self._meanings(sample)
            for tex in prints:
                try:
                    found = read(tex, atoms, scope)
                except (ZeroDivisionError, ValueError, Refusal) as error:
                    raise Unreadable(f"it has no value at a point: {error!r}") from None
                if not all(_agree(one, expected) for one in found):
                    raise Misprint(f"{' '.join(tokens(tex))} reads as {found}, not {expected}, at {sample.point}")
            compared, telling = compared + 1, telling + (is_matrix(expected) or expected != 0)
            if telling == (1 if any("\\int" in tex for tex in prints) else 2):
                break
        if not compared:
            raise Unreadable("the form has no value at any point that was tried")

    def _has_matrices(self):
        return any(isinstance(one, forms.Array | forms.Ends) for one in forms_in(self.form))

    def _join_namesakes(self, sample):
        """A variable and a stand-in for it are printed alike, and so take one value."""
        values = {}
        for x in (x for x in self.letters if x in sample.point):
            sample.point[x] = values.setdefault(self.letters[x], sample.point[x])

    def _meanings(self, sample):
        index, lists = tokens(self.t.index), {}
        for rows in self.rows:
            for j, column in enumerate(rows.columns):
                if rows.entries is None:
                    tally = sample.draws.get(column, ())
                else:
                    tally = zip((to_sympy(row[j]) for row in rows.entries), rows.counts, strict=True)
                entries = [entry for entry, count in tally for _ in range(int(count))]
                if lists.setdefault(column, entries) != entries:
                    raise Unreadable("one list is run through in two ways")
        atoms = {index: _unbound} if self.rows else {}
        atoms |= {text: self._meaning(value, sample, index, lists) for text, value in self.atoms.items()}
        ranges = {text: [*map(_exact, _values(x))] for x, text in self.letters.items() if _values(x)}
        if len(sizes := {len(entries) for entries in lists.values()}) == 1:
            ranges[index] = range(1, sizes.pop() + 1)
        scope = {RANGES: ranges, AT: [self._number(plain(x), sample) for x in self.at]}
        return atoms, scope | {BRACKETED: next(iter(self.bracketed), None)}

    def _meaning(self, value, sample, index, lists):
        """Return the value of an atom as a function of the letters that the reader has bound."""
        own = list(symbols(value) if isinstance(value, Expr) else ())

        @cache
        def formula(exact, moving):
            point = {x: at for x, at in sample.point.items() if x not in moving} | dict(exact)
            return transform(self._resolved(value, Sample(point, sample.draws)), _unrolled)

        @cache
        def fixed(exact):
            return self._number(substitute(value, dict(exact)) if exact else value, sample)

        def meaning(scope):
            bound = {x: scope[self.letters[x]] for x in own if self.letters[x] in scope}
            exact = {x: _rational(at) for x, at in bound.items() if getattr(x, "discrete", False)}
            exact |= {x: lists[x][int(scope[index]) - 1] for x in own if x in lists and index in scope}
            moving = {x: at for x, at in bound.items() if x not in exact}
            if not moving:
                return fixed(tuple(exact.items()))
            expr = formula(tuple(exact.items()), frozenset(moving))
            if any(symbols(node) for node in expr.atoms(DefiniteIntegral)):
                raise Unreadable("nested integrals take too long")
            with precision(140):
                balls = {x: arb(mp.nstr(at, 40)).mid() for x, at in moving.items()}
            return self._valued(expr, balls)

        return meaning

    def _resolved(self, expr, sample):
        resolve = self.valuer.root.integrator.resolve
        return transform(decided(sample.put(expr)), lambda node: resolve(node) if isinstance(node, Written) else None)

    def _number(self, value, sample):
        if isinstance(value, MatrixBase):
            return mp.matrix([[self._number(entry, sample) for entry in row] for row in value.tolist()])
        expr = self._resolved(value, sample)
        if isinstance(expr, Label) or expr.is_Rational:
            return _exact(expr)
        if contains(expr, UNDEFINED) or symbols(expr):
            raise Refusal("there is no value here")
        return self._valued(expr, {})

    def _valued(self, expr, balls):
        ball = self.valuer.root.numerics.ball(expr, 8 if contains(expr, Pending) else 25, balls)
        if not ball.is_finite():
            raise Refusal("there is no finite value here")
        return mp.zero if ball.contains(0) else mp.mpf(tuple(map(int, ball.mid().man_exp())))


def _unrolled(node):
    return node.unrolled() if isinstance(node, Fold) else None


def _unbound(scope):
    raise Unreadable("the index is not bound")


def _values(x):
    """The values of a variable that has only a few."""
    if not isinstance(x, Unknown) or x.count is None or x.count > 100:
        return ()
    values = x.values or [x.lower + j for j in range(x.count)]
    return values if all(value.is_Rational or isinstance(value, Label) for value in values) else ()


def _exact(value):
    return value.text if isinstance(value, Label) else mp.mpf(value.p) / value.q


def _rational(value):
    return Label(value) if isinstance(value, str) else Rational(mp.nstr(value, 30)).limit_denominator(10**9)


def _agree(found, expected):
    if is_matrix(found) and is_matrix(expected):
        is_alike = (found.rows, found.cols) == (expected.rows, expected.cols)
        return is_alike and all(map(_agree, found, expected))
    if isinstance(found, str | mp.matrix) or isinstance(expected, str | mp.matrix):
        return type(found) is type(expected) and found == expected
    return abs(found - expected) <= (TOLERANCE * abs(expected) or 1e-20)
