"""Each question, taken from its statement to its boxed answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sympy import Expr, S, log

from bayessym.algebra.events import All, AtMost, Dirac, Equal, is_numeric
from bayessym.algebra.rewrite import put
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Label, Letter, columns, contains, in_order, size, symbols
from bayessym.algebra.vectors import elements
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Matrix, Variable, Vector, is_discrete, with_numbers
from bayessym.posterior import queries as solver
from bayessym.posterior.answers import Cell, Outcome, leaves
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import Asked, Work
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Cite, Line, Relation, Table, Tabulated, Why
from bayessym.tree.forms import (
    Density,
    Ends,
    Family,
    Filled,
    Form,
    Frac,
    Given,
    Mean,
    Observed,
    Query,
    Seen,
    Subject,
    applied,
    forms_in,
    plain,
    plus,
    times,
)
from bayessym.working import maxima, quantiles, spread
from bayessym.working.boxes import final_forms, table_cells
from bayessym.working.formulas import density_form, split_support, stated_range
from bayessym.working.integrals import integral_form, piecewise
from bayessym.working.order import first_group
from bayessym.working.scene import events_of
from bayessym.working.sheet import Found, Law, Sheet, fits, is_arithmetic, is_rounded

LONGEST_AFTER_ROUNDING = 9  # nodes of an exact answer that is given although the working was in decimals
MOST_WORKED = 3  # queries of one kind within a question that are each worked
LAWS = ("pmf", "posterior")


def seen_in(sheet: Sheet, inference: Inference) -> tuple[Seen, ...]:
    """The observations of one of the solver's views, as the working names them."""
    if inference.parent is None:
        return sheet.seen if inference.stated.observations else ()
    return tuple(dict.fromkeys((*seen_in(sheet, inference.parent), *events_of(inference.condition))))


def notation_of(sheet: Sheet, work: Work, part: tuple[Any, ...] = ()) -> Form:
    """A query as mathematics."""
    given, args = Given(seen_in(sheet, work.inference)), tuple(work.args)
    match work.name:
        case "P" | "mean":
            return Mean(args[0], given)
        case "cdf":
            return Mean(AtMost(*args), given)
        case "evidence":
            return Observed(given.seen, Given())
        case "log_joint":
            return Query(work.name, tuple(args[0].items()), given)
        case "pmf" | "posterior" if part:
            return Mean(All(*map(Equal, subjects_of(work), part)), given)
        case "pmf" | "posterior":
            xs = subjects_of(work)
            return Density(xs, tuple(x if isinstance(x, Variable) else sheet.stand_in(x, False) for x in xs), given)
    return Query(work.name, args, given, part)


def subjects_of(work: Work) -> tuple[Expr, ...]:
    (whole, *others) = work.args
    if not others and isinstance(whole, Matrix):
        return tuple(whole.variables)
    xs = [x for arg in work.args for x in (elements(arg) if isinstance(arg, Expr) and columns(arg) else [arg])]
    is_simplex = not others and isinstance(whole, Vector) and not whole.dist.discrete
    return tuple(x for x in xs if isinstance(x, Variable) or not is_simplex)


def asked_in(formula: Expr) -> list[Asked]:
    return in_order(x for x in symbols(formula) if isinstance(x, Asked))


def statement_of(sheet: Sheet, outcome: Outcome) -> list[Form]:
    """What a question asks for, in notation."""
    results = list(leaves(outcome.result))
    if results and isinstance(results[0], solver.Law):
        return [notation_of(sheet, results[0].work)]
    if len(outcome.works) == 1 and len(results) > 1:
        results, whole = results[:1], True
    else:
        whole = False
    return [
        Filled(cell.formula, {x: notation_of(sheet, x.work, () if whole else x.part) for x in asked_in(cell.formula)})
        for cell in results
    ]


def _worked(sheet: Sheet, asked: Asked) -> Found:
    """Work one query as far as its value."""
    work, notation = asked.work, notation_of(sheet, asked.work, asked.part)
    for inner in work.inner:
        if isinstance(inner.result, Expr) and sheet.is_new(inner):
            stand_in = Asked(inner.name)
            stand_in.work, stand_in.value, stand_in.part = inner, inner.result, ()
            sheet.show(_worked(sheet, stand_in))
    if isinstance(notation, Mean):
        return sheet.mean(notation.of, notation.given)
    if isinstance(notation, Observed):
        return sheet.evidence(notation.seen, notation.given)
    if notation not in sheet.known.queries:
        sheet.known.queries[notation] = QUERIES[work.name](sheet, notation, work)
    return sheet.known.queries[notation]


def _height(sheet: Sheet, query: Query, work: Work) -> Found:
    x, at = query.args[0], sheet.convert(query.args[1])
    return sheet.mean(Equal(x, at) if is_discrete(x) else Dirac(x - at), query.given)


def _log_joint(sheet: Sheet, query: Query, work: Work) -> Found:
    """log p(θ, D) = Σ log p(θ_j | parents) + log p(D | θ)."""
    point = {one: at for x, value in query.args for one, at in zip(_entries(x), _entries(value), strict=True)}
    point = {x: at for x, at in point.items() if isinstance(x, Variable)}
    fixed = Given(tuple(map(Equal, point, point.values())))
    scene, terms = sheet.scene(fixed), []
    if query.given.seen:
        found = sheet.evidence(query.given.seen, fixed)
        terms.append(applied(log, found.form))
    terms += [applied(log, density_form(scene.dist(x), at)) for x, at in point.items()]
    chain = Chain(query)
    sheet.add(st.LogJoint(chain.eq(plus(terms)) if fits(plus(terms)) else chain))
    return sheet.found(chain, sheet.valuer(query))


def _entries(value: Expr) -> list[Expr]:
    return elements(value) if columns(value) else [value]


QUERIES: dict[str, Callable[[Sheet, Query, Work], Found]] = {
    "pdf": _height,
    "log_joint": _log_joint,
    "var": lambda sheet, query, _: spread.variance(sheet, query.args[0], query.given),
    "sd": lambda sheet, query, _: spread.deviation(sheet, query),
    "cov": lambda sheet, query, _: spread.covariance(sheet, query),
    "corr": lambda sheet, query, _: spread.correlation(sheet, query),
    "entropy": lambda sheet, query, _: spread.entropy(sheet, query),
    "mode": lambda sheet, query, _: maxima.mode(sheet, query),
    **dict.fromkeys(
        ("map", "mle"), lambda s, query, work: maxima.estimate(s, query, work.ledger.notes.get("objective"))
    ),
    **dict.fromkeys(("quantile", "median", "interval"), lambda sheet, query, _: quantiles.quantile(sheet, query)),
    "hdi": lambda sheet, query, _: _end_of_hdi(sheet, query),
}


def _end_of_hdi(sheet: Sheet, query: Query) -> Found:
    if sheet.is_new(whole := replace(query, part=())):
        quantiles.hdi(sheet, whole)
    return Found(query, sheet.valuer(query), sheet.shown(sheet.valuer(query)))


class Answering:
    """One question. `shown` is its outcome with letters kept, and `outcome` the same in numbers."""

    def __init__(self, sheet: Sheet, shown: Outcome, outcome: Outcome, digits: int) -> None:
        self.sheet, self.shown, self.outcome, self.digits = sheet, shown, outcome, digits
        self.is_bare = False  # only the answer is given
        for cell in shown.cells:
            for asked in asked_in(cell.formula):
                if isinstance(notation := notation_of(sheet, asked.work, asked.part), Query):
                    sheet.valuer.remember(notation, asked.value)

    def work(self) -> bool:
        shown, result = self.shown.result, self.outcome.result
        if self.is_bare:
            self.sheet.add(st.NoWorking())
        if isinstance(result, solver.Law):
            self._law(shown, result)
        elif isinstance(result, Cell):
            self._single(shown, result)
        elif isinstance(result, dict) and len(self.shown.works) == 1:
            self._table()
        elif (
            len(self.shown.works) == 1
            and [cell.formula for cell in self.shown.cells] == asked_in(sum(c.formula for c in self.shown.cells))
            and self.shown.works[0].name in ("interval", "hdi")
        ):
            self._interval()
        else:
            self._several()
        return True

    def _close(self, chain: Chain, shown: Cell, cell: Cell) -> Chain:
        """End a chain on the boxed answer, in place of the lines that only gave its value."""
        sheet, letters = self.sheet, {x: x.value for x in symbols(shown.expr) if isinstance(x, Letter)}
        working = chain.lines[: chain.working]
        reason = next((line.why for line in chain.lines[len(working) :] if line.why), None)
        if (
            working
            and letters
            and (numbers := sheet.numbers_in(working[-1].form)) is not None
            and is_arithmetic(numbers)
        ):
            working.append(Line(Relation.EQUALS, numbers, Why.NUMBERS))
        finals = final_forms(cell, self.digits)
        is_cited = not working and not self.is_bare
        if len(finals) == 2 and (is_rounded(working[-1:]) or is_cited):  # the exact form does not follow from the line
            if size(cell.expr) > LONGEST_AFTER_ROUNDING:
                finals = finals[1:]
            elif working and is_rounded(finals) and self._is_last(chain):
                sheet.add(st.Exactly(Chain(chain.left, inline=True).eq(finals.pop(0))))
        if not finals:  # the integral itself is the answer, or the formula is too long for a page
            if not working and chain in [one for one in forms_in(sheet.steps[-1:]) if isinstance(one, Chain)]:
                sheet.steps.pop()
            if not working or cell.ball is not None or not any(_is_explicit(line.form) for line in working[-1:]):
                sheet.add(st.TooLong())
            chain.lines = [*working[:-1], *(replace(line, boxed=True) for line in working[-1:])]
            return chain
        chain.lines = working + [
            Line(Relation.EQUALS, form, reason if j == 0 else None, boxed=True) for j, form in enumerate(finals)
        ]
        chain.working = None
        return chain

    def _is_last(self, chain: Chain | None) -> bool:
        steps = self.sheet.steps
        is_open = chain is not None and len(steps) > self.sheet.start and not any(line.boxed for line in chain.lines)
        return (
            is_open
            and next((one for one in forms_in(steps[-1]) if isinstance(one, Chain) and one is chain), None) is chain
            and list(vars(steps[-1]).values())[-1] is chain
        )

    def _single(self, shown: Cell, cell: Cell) -> None:
        sheet, asked = self.sheet, asked_in(shown.formula)
        left = Filled(shown.formula, {x: notation_of(sheet, x.work, x.part) for x in asked})
        left = left.values[shown.formula] if shown.formula in asked else left
        if self.is_bare or not asked:
            if self._close(chain := Chain(left), shown, cell).lines:
                sheet.add(st.Stated(chain))
        elif shown.formula in asked:
            found = sheet.show(_worked(sheet, shown.formula))
            if found.chain is not None and self._is_last(found.chain):
                chain = found.chain
                if (
                    chain.left != left
                    and isinstance(left, Mean)
                    and isinstance(chain.left, Mean)
                    and chain.left.of != left.of
                ):
                    chain.lines.insert(0, Line(Relation.EQUALS, chain.left))
                    chain.working = None if chain.working is None else chain.working + 1
                chain.left = left
            else:
                chain = Chain(left)
                sheet.add(
                    st.FoundIn(Cite(found.chain), chain)
                    if found.chain
                    else st.AsFound(chain)
                    if sheet.scene(Given()).free(*[a for a in shown.formula.work.args if isinstance(a, Expr)])
                    and not isinstance(left, Mean)
                    or isinstance(left, Observed)
                    else st.Substituted(chain)
                )
            self._close(chain, shown, cell)
        else:
            each = [sheet.show(_worked(sheet, x)) for x in asked]
            chain = Chain(left)
            if (
                all(is_numeric(with_numbers(x.value)) and not isinstance(x.value, Label) for x in asked)
                and cell.ball is not None
            ):
                values = sheet.enough_digits(
                    [with_numbers(x.value) for x in asked],
                    lambda *vs: Filled(shown.formula, dict(zip(asked, vs, strict=True))),
                    cell.expr,
                )
            else:
                values = [found.form for found in each]
            if fits(numbers := Filled(shown.formula, dict(zip(asked, values, strict=True)))):
                chain.eq(numbers)
            sheet.add(st.Hence(chain))
            self._close(chain, shown, cell)
        if len(sheet.steps) == sheet.start + 1 and type(sheet.steps[-1]) is st.Hence:
            sheet.steps[-1] = st.AsFound(sheet.steps[-1].chain)
        if cell.is_zero and not cell.expr.is_Rational:
            sheet.add(st.NotToldFromZero())

    def _interval(self) -> None:
        sheet, query = self.sheet, notation_of(self.sheet, self.shown.works[0])
        if not self.is_bare:
            (quantiles.hdi if query.name == "hdi" else quantiles.interval)(sheet, query)
        ends = [final_forms(cell, self.digits) for cell in self.outcome.cells]
        if not all(ends):
            raise Declined
        chain = Chain(query)
        for j in dict.fromkeys((0, -1) if all(len(end) == 2 for end in ends) else (-1,)):
            chain.lines.append(Line(Relation.EQUALS, Ends(*(end[j] for end in ends)), boxed=True))
        sheet.add((st.Stated if self.is_bare else st.Hence)(chain))

    def _several(self) -> None:
        """A list of results: work the first ones, and list the others."""
        pairs = list(zip(self.shown.cells, self.outcome.cells, strict=True))
        worked = 0 if self.is_bare else len(pairs) if len(pairs) <= MOST_WORKED else 1
        for pair in pairs[:worked]:
            self._single(*pair)
        chains = []
        for shown, cell in pairs[worked:]:
            left = Filled(shown.formula, {x: notation_of(self.sheet, x.work, x.part) for x in asked_in(shown.formula)})
            chains.append(self._close(Chain(left), shown, cell))
        if chains := [chain for chain in chains if chain.lines]:
            self.sheet.add((st.Listed if self.is_bare else st.Likewise)(chains))

    def _table(self) -> None:
        sheet, (work,) = self.sheet, self.shown.works
        notation = notation_of(sheet, work)
        rows = list(_rows(self.outcome.result, ()))
        (example, *_) = (cell for cell in self.shown.cells if asked_in(cell.formula))
        is_plain = isinstance(example.formula, Asked)
        step: Callable[..., st.Step] = st.StatedTable
        if not self.is_bare:
            mark = len(sheet.steps)
            law = self._law_of(work)
            notation = law.notation if law is not None and law.notation.subjects == notation.subjects else notation
            notation = replace(notation, given=Given(seen_in(sheet, work.inference)))
            shown = [
                one
                for step_ in sheet.steps[max(mark, sheet.start) :][-1:]
                for one in vars(step_).values()
                if isinstance(one, Table)
            ]
            if (
                is_plain
                and shown
                and len(shown[-1].columns) == 1
                and len(shown[-1].keys) == sum(c.expr != 0 for _, c in rows)
            ):
                own = dict(rows)
                shown[-1].columns = [
                    Tabulated(notation, table_cells([own[key] for key in shown[-1].keys], self.digits))
                ]
                shown[-1].boxed = True
                return
            is_formula = law is not None and law.table is None
            step = (
                st.Scaled
                if not is_plain
                else st.TableOfFormula
                if is_formula
                else st.FromTable
                if law is not None and law.is_tabulated
                else st.Collected
            )
            if (
                not is_plain
                and law is not None
                and law.source is not None
                and law.source.lines[-1].relation is Relation.EQUALS
                and law.source.left == notation
            ):
                left, right = (
                    Filled(example.formula, dict.fromkeys(asked_in(example.formula), f))
                    for f in (notation, law.source.lines[-1].form)
                )
                step = partial(st.ScaledFormula, Chain(left).eq(right))
        head = notation if is_plain else Filled(example.formula, dict.fromkeys(asked_in(example.formula), notation))
        cells = table_cells([cell for _, cell in rows], self.digits)
        if any(cell is None for cell in cells):
            sheet.add(st.TooLong())
            return
        sheet.add(step(Table(notation.at, [key for key, _ in rows], [Tabulated(head, cells)], boxed=True)))

    def _law_of(self, work: Work) -> Law | None:
        """Derive the distribution that a query asks for. Of several variables, only a group that has one is known."""
        sheet, xs, given = self.sheet, subjects_of(work), Given(seen_in(self.sheet, work.inference))
        if len(xs) == 1:
            return sheet.distribution(xs[0], given)
        scene = sheet.scene(given)
        if (
            all(isinstance(x, Variable) for x in xs)
            and scene.closure(xs) >= set(xs)
            and all(x.count for x in scene.closure(xs))
        ):
            return sheet.law(in_order(xs), given)
        if set(first_group(sheet, scene, frozenset(scene.free(*xs)))) == set(xs):
            return sheet.law(in_order(xs), given)
        return self._by_product_rule(xs, given)

    def _by_product_rule(self, xs: Sequence[Expr], given: Given) -> Law | None:
        """p(x, y | D) = p(y | x, D) p(x | D)."""
        sheet, laws, left, now = self.sheet, [], set(xs), given
        while left:
            group = (
                first_group(sheet, sheet.scene(now), frozenset(left))
                if all(isinstance(x, Variable) for x in left)
                else ()
            )
            if not group or not set(group) <= left:
                raise Declined
            laws.append(sheet.law(group, now))
            left, now = left - set(group), now.holding(*group)
        chain = Chain(Density(tuple(xs), tuple(xs), given)).eq(times(*(law.notation for law in laws[::-1])))
        sheet.add(st.ProductRule(chain))
        return None

    def _law(self, shown: solver.Law, answer: solver.Law) -> None:
        sheet, work = self.sheet, shown.work
        xs, given = subjects_of(work), Given(seen_in(sheet, work.inference))
        has_atoms = contains(answer.density, Dirac)
        law = None if self.is_bare else self._atoms(xs[0], given, answer) if has_atoms else self._law_of(work)
        source = law.source if law is not None else None
        if (
            law is not None
            and law.dist is not None
            and source is not None
            and isinstance(source.left, Subject)
            and not any(isinstance(s, Letter) for s in law.dist.map(plain).symbols)
        ):
            subject = Subject(replace(source.left.density, given=given))
            if self._is_last(source):
                source.left, source.lines[-1] = subject, replace(source.lines[-1], boxed=True)
                return
            last = source.lines[-1].form
            sheet.add(st.FoundIn(Cite(source), Chain(subject, lines=[Line(Relation.DISTRIBUTED, last, boxed=True)])))
            return
        at = (
            law.xs
            if law is not None and len(law.xs) == len(xs) == 1
            else [x if isinstance(x, Variable) and not x.mixed else sheet.stand_in(x, answer.name is None) for x in xs]
        )
        notation = Density(xs, tuple(at), given)
        if answer.name is not None and fits(Family(answer.name, at)) and not isinstance(work.args[0], Matrix):
            chain = Chain(Subject(notation), lines=[Line(Relation.DISTRIBUTED, Family(answer.name, at), boxed=True)])
        else:
            formula = put(answer.density, dict(zip(answer.variables, at, strict=True)))
            formula = put(formula, dict.fromkeys(formula.atoms(Dirac), S.Zero))
            kernel, support = split_support(formula)
            form = piecewise(formula) if support is S.One else kernel
            if law is not None and law.function is not None and (contains(formula, Area) or not fits(form)):
                whole = Frac(law.kernel, integral_form(law.function * law.support, law.xs))
                form, support = whole if fits(whole) else law.function / law.normaliser, law.support
            if not fits(form):
                if law is None or source is None:
                    sheet.add(st.TooLong())
                    return
                form, support = source.lines[-1].form, source.where
            if source is not None and self._is_last(source) and not isinstance(source.left, Subject):
                chain, source.lines = source, source.lines[: source.working]
                chain.lines.append(Line(Relation.EQUALS, form, boxed=True))
                chain.where = stated_range(support, at)
                return
            chain = Chain(notation, where=stated_range(support, at), lines=[Line(Relation.EQUALS, form, boxed=True)])
        if self.is_bare or len(sheet.steps) > sheet.start:
            sheet.add((st.Stated if self.is_bare else st.Hence)(chain))
        elif source is not None:
            sheet.add(st.FoundIn(Cite(source), chain))
        elif law is not None and law.dist is not None and law.xs == xs:
            sheet.add(st.Stated(chain))  # it is the model's own
        else:
            raise Declined

    def _atoms(self, x: Expr, given: Given, answer: solver.Law) -> Law | None:
        """A distribution with point masses: each mass, and then the density of the rest."""
        sheet, (q,) = self.sheet, answer.variables
        is_first = isinstance(x, Variable) and first_group(sheet, sheet.scene(given), frozenset({x})) == (x,)
        if is_first and (law := sheet.attempt(lambda: sheet.law([x], given))) and law.source is not None:
            return law
        for dirac in sorted(answer.density.atoms(Dirac), key=str):
            found = sheet.show(sheet.mean(Equal(x, q - dirac.args[0]), given))
            if found.chain is not None:
                found.chain.lines[-1] = replace(found.chain.lines[-1], boxed=True)
        at = sheet.stand_in(x, is_named=True)
        sheet.attempt(lambda: sheet.show(sheet.mean(Dirac(x - at), given)))
        return Law((at,), given)


def _is_explicit(form: Form) -> bool:
    return not any(isinstance(one, Mean | Query | Observed) for one in forms_in(form))


def _rows(result: Any, key: tuple[Expr, ...]) -> Iterator[tuple[tuple[Expr, ...], Cell]]:
    if isinstance(result, dict):
        for value, item in result.items():
            yield from _rows(item, (*key, value))
    else:
        yield key, result
