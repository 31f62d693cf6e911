"""Each question, taken from its statement to its boxed answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial

from sympy import Add, Expr, S

from bayessym.algebra.events import Dirac, Equal
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.symbols import Chosen, Held, Label, Letter, Unknown, contains, in_order, parts, size, symbols
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Mixture, Truncated
from bayessym.errors import InputError
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Matrix, Variable
from bayessym.numeric.evaluate import outermost
from bayessym.posterior import query_records as solver
from bayessym.posterior.outcomes import Cell, Outcome, Results
from bayessym.posterior.outcomes import outcome as outcome_of
from bayessym.posterior.problem import Question
from bayessym.posterior.query_records import Asked, QueryRecord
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
    Named,
    Observed,
    Query,
    Subject,
    by,
    forms_in,
    plain,
    times,
)
from bayessym.working import inverse_cdf, variations
from bayessym.working.approximation import approximate
from bayessym.working.conjugate import as_weighted_average
from bayessym.working.defined_queries import put_in
from bayessym.working.final_forms import TABLED_DENOMINATOR, final_forms, table_cells
from bayessym.working.formulas import split_support, stated_range
from bayessym.working.integrals import piecewise
from bayessym.working.laws import density_by_cdf
from bayessym.working.legibility import SHORT_SIZE, SMALL_TERM, bulk, fits, is_arithmetic, is_rounded, printed
from bayessym.working.query_notation import asked_in, distinct, notation_of, plain_notation, seen_in, subjects_of
from bayessym.working.query_routes import work_query
from bayessym.working.scene import is_in_unit
from bayessym.working.sheet import Law, Sheet
from bayessym.working.variable_order import first_group

LONGEST_AFTER_ROUNDING = 5  # symbols and digits of an exact answer that is given although the working was in decimals
LONGEST_CONSTANT = 30  # symbols and digits of a normalising constant that stands in the box of its density
MOST_WORKED = 3  # queries of one kind within a question that are each worked


class Answering:
    """One question. `shown` is its outcome with letters kept, and `outcome` the same in numbers."""

    def __init__(self, sheet: Sheet, shown: Outcome, outcome: Outcome, digits: int, question: Question) -> None:
        self.question = question
        self.sheet, self.shown, self.outcome, self.digits = sheet, shown, outcome, digits
        self.is_bare = False  # only the answer is given
        self.is_alone = False  # it is the only question
        self.begin: int | None = None  # where its working starts, if a posterior that answers it may take the box
        for cell in shown.cells:
            for asked in asked_in(cell.formula):
                if isinstance(notation := notation_of(sheet, asked.work, asked.part), Query):
                    sheet.valuer.remember(notation, asked.value)

    def work(self) -> bool:
        is_one = len(self.outcome.works) == 1 and not isinstance(self.outcome.result, list)
        self.begin = len(self.sheet.steps) if is_one else None
        self.sheet.is_from_scratch = is_one and not self.sheet.is_direct and _is_a_tabled_moment(self.outcome.works[0])
        if self.is_bare:
            self.sheet.add(st.NoWorking())
        if self.question.varied:
            self._varied()
        else:
            self._results()
        return True

    def _part(self, shown: Results, result: Results) -> Answering:
        """The same question, as far as some of its results go."""
        other = copy(self)
        other.shown, other.outcome, other.begin = Outcome.of(shown), Outcome.of(result), None
        return other

    def _varied(self) -> None:
        """Work the first case, and put all of them in a table. Results that fit no table are given case by case."""
        sheet, depth = self.sheet, len(self.question.varied)
        cases = list(zip(*(variations.entries(one.result, depth) for one in (self.shown, self.outcome)), strict=True))
        table = sheet.attempt(lambda: variations.table(sheet, self.question, self.outcome, self.digits))
        is_worked = self.is_bare or table and sheet.attempt(self._in_general)
        for j, ((key, shown), (_, result)) in enumerate(cases[: int(not is_worked) if table else None]):
            variations.suppose(sheet, self.question, key)
            part = self._part(shown, result)
            part.is_bare, sheet.depth = self.is_bare or j > 0, sheet.depth + 1  # one case opens no section
            if table:
                for asked in (x for cell in part.shown.cells[:MOST_WORKED] for x in asked_in(cell.formula)):
                    sheet.show(work_query(sheet, asked))
            else:
                part._results()
            sheet.depth -= 1
        if table:
            sheet.add(st.EachValue(table))

    def _in_general(self) -> bool | None:
        """Work a varied question once in letters, if it has a formula in all that are varied."""
        if self.question.general is None or self.sheet.is_direct:
            return None
        try:
            general = outcome_of(self.sheet.valuer.root, self.question.general.build)
        except InputError:
            return None
        letters = {x.name for cell in general.cells for x in symbols(cell.expr) if not isinstance(x, Letter)}
        if general.refusal or not letters >= set(self.question.varied):
            return None
        if any(not fits(cell.expr) or outermost(cell.expr) for cell in general.cells):
            return None
        mark = len(self.sheet.steps)
        Answering(self.sheet, general, general, self.digits, self.question.general)._results()
        for chain in (one for one in forms_in(self.sheet.steps[mark:]) if isinstance(one, Chain)):
            working = [line for line in chain.lines if not line.boxed]
            is_enough = working and (is_rounded(working) or isinstance(working[-1].form, Family))
            chain.lines = working if is_enough else [replace(line, boxed=False) for line in chain.lines]
        return True

    def _results(self) -> None:
        shown, result, works = self.shown.result, self.outcome.result, self.shown.works
        is_table = len(works) == 1 and works[0].name in ("pmf", "posterior")
        with self.sheet.observing(works[0].inference) if works else nullcontext():
            for work in works if not self.is_bare else ():
                approximate(self.sheet, work)
            if isinstance(result, solver.Law):
                self._law(shown, result)
            elif isinstance(result, Cell):
                self._single(shown, result)
            elif isinstance(result, dict) and is_table:
                self._table()
            elif isinstance(result, dict) and not all(isinstance(item, Cell) for item in result.values()):
                for key in result:
                    self._part(shown[key], result[key])._results()
            elif self._is_interval():
                self._interval()
            else:
                self._several()

    def _is_interval(self) -> bool:
        works, formulas = self.shown.works, [cell.formula for cell in self.shown.cells]
        return len(works) == 1 and works[0].name in ("interval", "hdi") and formulas == asked_in(Add(*formulas))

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
        if len(finals) == 2 and sheet.style.in_decimals and _has_long_coefficient(cell.expr):
            finals = finals[1:]
        if len(finals) == 2 and (is_rounded(working[-1:]) or is_cited):  # the exact form does not follow from the line
            is_long = bulk(cell.expr) > LONGEST_AFTER_ROUNDING and not is_cited or size(cell.expr) > SHORT_SIZE
            if is_long or sheet.style.in_decimals and is_rounded(finals) and not sheet.style.keeps(cell.expr):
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
        """Whether a chain ends the question's last step and has no box yet, so that it can be carried on."""
        chains = self.sheet.last_chains(self._since)
        return chain is not None and chain in chains and not any(line.boxed for line in chain.lines)

    @property
    def _since(self) -> int:
        return self.sheet.start if self.begin is None else self.begin

    def _single(self, shown: Cell, cell: Cell) -> None:
        sheet, asked = self.sheet, asked_in(shown.formula)
        notations: dict[Expr, Form] = {x: notation_of(sheet, x.work, x.part) for x in asked}
        left = notations.get(shown.formula) or Filled(shown.formula, notations)
        if shown.formula.is_number and len(self.shown.cells) == 1:
            left = Named(Label(self.question.text), shown.formula)  # only its text says what the number is
        if self.is_bare or not asked:
            if self._close(chain := Chain(left), shown, cell).lines:
                sheet.add((st.AsFound if isinstance(shown.formula, Chosen) and not self.is_bare else st.Stated)(chain))
        elif shown.formula in asked:
            self._close(self._one_query(left, shown.formula), shown, cell)
            as_weighted_average(sheet, left)
        else:
            self._close(self._arithmetic(left, shown, cell), shown, cell)
        if len(sheet.steps) == sheet.start + 1 and type(last := sheet.steps[-1]) is st.Hence:
            sheet.steps[-1] = st.AsFound(last.chain)
        if cell.is_zero and not cell.expr.is_Rational:
            sheet.add(st.NotToldFromZero())

    def _one_query(self, left: Form, asked: Asked) -> Chain:
        """Work a query, and return the chain that is to end on its box."""
        sheet = self.sheet
        found = sheet.show(work_query(sheet, asked))
        if (chain := found.chain) is not None and self._is_last(chain):
            if isinstance(left, Mean) and isinstance(chain.left, Mean) and chain.left.of != left.of:
                chain.lines.insert(0, Line(Relation.EQUALS, chain.left))
                chain.working = None if chain.working is None else chain.working + 1
            is_own = self.is_alone or len(sheet.steps) > sheet.start
            if isinstance(sheet.steps[-1], st.BayesEach) and len(self.shown.cells) == 1 and is_own:  # no other is asked
                sheet.withdraw(sheet.steps[-1])
                sheet.add(st.BayesEach([chain]))
            chain.left = left
            return chain
        chain = Chain(left)
        is_random = sheet.scene(Given()).free(*(arg for arg in asked.work.args if isinstance(arg, Expr)))
        if found.chain is not None:
            sheet.add(st.FoundIn(Cite(found.chain), chain))
        elif isinstance(left, Observed) or (is_random and not isinstance(left, Mean)):
            sheet.add(st.AsFound(chain))
        else:
            sheet.add(st.Substituted(chain))
        return chain

    def _arithmetic(self, left: Form, shown: Cell, cell: Cell) -> Chain:
        """Work each query in a formula, and put their values in."""
        chain = put_in(self.sheet, Chain(left), shown.formula, cell.expr, work_query)
        self.sheet.add(st.Hence(chain))
        return chain

    def _interval(self) -> None:
        sheet, query = self.sheet, plain_notation(self.sheet, self.shown.works[0])
        assert isinstance(query, Query)
        found = (
            None if self.is_bare else (inverse_cdf.hdi if query.name == "hdi" else inverse_cdf.interval)(sheet, query)
        )
        ends = [final_forms(cell, self.digits) for cell in self.outcome.cells]
        if not all(ends):
            raise Declined
        if found is None or (chain := found.chain) is None or not self._is_last(chain):
            sheet.add((st.Stated if self.is_bare else st.Hence)(chain := Chain(query)))
        chain.left = notation_of(sheet, self.shown.works[0])
        for j in (
            (0, -1)
            if max(map(len, ends)) == 2 and all(not is_rounded(end[0]) and bulk(end[0]) <= SHORT_SIZE for end in ends)
            else (-1,)
        ):
            chain.lines.append(Line(Relation.EQUALS, Ends(*(end[j] for end in ends)), boxed=True))

    def _several(self) -> None:
        """A list of results: work the first ones, and list the others."""
        pairs = [(self.shown.cells[j], self.outcome.cells[j]) for j in distinct(self.sheet, self.shown.cells)]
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
        rows = list(_rows(self.outcome.result, ()))
        for j, x in enumerate(subjects_of(work)):
            if not x.is_Symbol and not x.is_integer:  # its values may be known only from the answer
                sheet.stand_in(x, False, list(dict.fromkeys(key[j] for key, _ in rows)))
        notation = plain_notation(sheet, work)
        assert isinstance(notation, Density)
        (example, *_) = (cell for cell in self.shown.cells if asked_in(cell.formula))
        is_plain = isinstance(example.formula, Asked)
        step: Callable[..., st.Step] = st.StatedTable
        if not self.is_bare:
            mark = len(sheet.steps)
            law = self._law_of(work, Given(seen_in(sheet, work.inference)))
            notation = law.notation if law is not None and law.notation.subjects == notation.subjects else notation
            notation = replace(notation, given=Given(seen_in(sheet, work.inference)))
            last = sheet.steps[max(mark, self._since) :][-1:]
            if is_plain and any(self._box(one, notation, dict(rows)) for one in forms_in(last)):
                return
            step = _table_step(law, notation, example.formula)
        head = notation if is_plain else Filled(example.formula, dict.fromkeys(asked_in(example.formula), notation))
        cells = table_cells([cell for _, cell in rows], self.digits)
        if cells is None:
            sheet.add(st.TooLong())
            return
        sheet.add(step(Table(notation.at, [key for key, _ in rows], [Tabulated(head, cells)], boxed=True)))

    def _box(self, shown: object, notation: Density, answer: dict[tuple[Expr, ...], Cell]) -> bool:
        """Let a table of the working, or its lines of Bayes' theorem, stand as the answer if they end on just that."""
        possible = {key for key, cell in answer.items() if cell.expr != 0}
        if isinstance(shown, st.BayesEach) and len(notation.at) == 1:
            chains = {
                (v,): chain
                for (v,) in answer
                for chain in shown.chains
                if isinstance(chain.left, Mean) and chain.left.of == Equal(*notation.at, v)
            }
            lettered = dict(_rows(self.shown.result, ()))
            for key, chain in chains.items() if possible <= chains.keys() else ():
                self._close(chain, lettered[key], answer[key])
            return possible <= chains.keys()
        if not isinstance(shown, Table) or not possible <= set(shown.keys) <= answer.keys():
            return False
        *others, last = shown.columns
        cells = table_cells([answer[key] for key in shown.keys], self.digits)
        if getattr(last.head, "subjects", None) != notation.subjects or cells is None:
            return False
        shown.columns, shown.boxed = [*others, replace(last, head=notation, cells=cells)], True
        return True

    def _law_of(self, work: QueryRecord, given: Given) -> Law | None:
        """Derive the distribution that a query asks for. Of several variables, only a group that has one is known."""
        sheet, subjects = self.sheet, subjects_of(work)
        if len(subjects) == 1:
            return sheet.distribution(subjects[0], given)
        scene, xs = sheet.scene(given), [x for x in subjects if isinstance(x, Variable)]
        if len(xs) < len(subjects):
            raise Declined
        if all(x.count for x in scene.closure(xs)) or set(first_group(sheet, scene, scene.free(*xs))) == set(xs):
            return sheet.law(in_order(xs), given)
        return self._by_product_rule(xs, given)

    def _by_product_rule(self, xs: Sequence[Variable], given: Given) -> Law | None:
        """p(x, y | D) = p(y | x, D) p(x | D)."""
        sheet, laws, left, now = self.sheet, [], set(xs), given
        while left:
            group = first_group(sheet, sheet.scene(now), frozenset(left))
            if not group or not set(group) <= left:
                raise Declined
            laws.append(sheet.law(group, now))
            left, now = left - set(group), now.holding(*group)
        chain = Chain(Density(tuple(xs), tuple(xs), given)).eq(times(*(law.notation for law in laws[::-1])))
        sheet.add(st.ProductRule(chain))
        if any(law.dist is None for law in laws):
            return None
        return Law(tuple(xs), given, source=chain.eq(by(*(Family(law.family, law.xs) for law in laws[::-1]))))

    def _law(self, shown: solver.Law, answer: solver.Law) -> None:
        """A whole distribution: by its name if it has one, and else by its density."""
        sheet, work = self.sheet, shown.work
        xs, (given, answer) = (
            subjects_of(work),
            _with_parents_held(sheet, Given(seen_in(sheet, work.inference)), answer),
        )
        has_atoms = contains(answer.density, Dirac)
        law = None if self.is_bare else self._atoms(xs[0], given, answer) if has_atoms else self._law_of(work, given)
        if law is not None and self._box_its_statement(law, given, is_joint=len(xs) > 1):
            return
        if law is not None and len(law.xs) == len(xs) == 1:
            at: tuple[Unknown, ...] = law.xs
        else:
            at = tuple(x if isinstance(x, Variable) and not x.mixed else sheet.stand_in(x, not answer.name) for x in xs)
        notation, name = Density(xs, at, given), None if isinstance(work.args[0], Matrix) else answer.name
        if name is not None and fits(Family(name, at)) and not _is_unrecognised(name, law):
            self._state(
                Chain(Subject(notation), lines=[Line(Relation.DISTRIBUTED, Family(name, at), boxed=True)]), law, xs
            )
        else:
            self._density(notation, answer, law)

    def _box_its_statement(self, law: Law, given: Given, is_joint: bool) -> bool:
        """Box the display that has named a distribution, or cite it, if that is all that is asked."""
        sheet, source = self.sheet, law.source
        if source is None:
            return False
        if is_joint and self._is_last(source) and isinstance(last := sheet.steps[-1], st.ProductRule):
            last.chain.lines[-1] = replace(last.chain.lines[-1], boxed=True)
            return True
        if law.dist is None or not isinstance(source.left, Subject):
            return False
        if any(isinstance(s, Letter) for s in law.dist.map(plain).symbols):  # their numbers are yet to be put in
            return False
        subject = Subject(replace(source.left.density, given=given))
        if self._is_last(source):
            source.left, source.lines[-1] = subject, replace(source.lines[-1], boxed=True)
        else:
            line = Line(Relation.DISTRIBUTED, source.lines[-1].form, boxed=True)
            sheet.add(st.FoundIn(Cite(source), Chain(subject, lines=[line])))
        return True

    def _density(self, notation: Density, answer: solver.Law, law: Law | None) -> None:
        source, at = law.source if law else None, notation.at
        formula = substitute(answer.density, dict(zip(answer.variables, at, strict=True)))
        formula = substitute(formula, dict.fromkeys(formula.atoms(Dirac), S.Zero))
        kernel, support = split_support(formula)
        form = piecewise(formula) if support is S.One else kernel
        if law is not None and law.function is not None and not _is_plainer(form, law.kernel):
            whole = times(Frac(S.One, law.normaliser), law.kernel)
            form, support = whole if fits(whole) else law.function / law.normaliser, law.support
        if not fits(form):
            if source is None:
                return self.sheet.add(st.TooLong())
            form, support = source.lines[-1].form, source.where
        box, where = Line(Relation.EQUALS, form, boxed=True), stated_range(support, at)
        if source is None or not self._is_last(source) or isinstance(source.left, Subject):
            return self._state(Chain(notation, where=where, lines=[box]), law, notation.subjects)
        source.lines, source.where = [*source.lines[: source.working], box], where
        return None

    def _state(self, answer: Chain, law: Law | None, xs: tuple[Expr, ...]) -> None:
        """Give a distribution a display of its own, after the sentence that says where it comes from."""
        sheet = self.sheet
        if self.is_bare or len(sheet.steps) > sheet.start:
            sheet.add((st.Stated if self.is_bare else st.Hence)(answer))
        elif law is not None and law.source is not None:
            sheet.add(st.FoundIn(Cite(law.source), answer))
        elif law is not None and law.dist is not None and law.xs == xs:
            sheet.add(st.Stated(answer))  # it is the model's own
        else:
            raise Declined

    def _atoms(self, x: Expr, given: Given, answer: solver.Law) -> Law | None:
        """A distribution with point masses: each mass, and then the density of the rest."""
        sheet, (q,) = self.sheet, answer.variables
        group = first_group(sheet, sheet.scene(given), frozenset({x})) if isinstance(x, Variable) else ()
        if group == (x,) and (law := sheet.attempt(lambda: sheet.law(group, given))) and law.source is not None:
            return law
        for dirac in sorted(answer.density.atoms(Dirac), key=str):
            event, mark = Equal(x, q - dirac.args[0]), len(sheet.steps)
            found = sheet.show(sheet.mean(event, given))
            if (chain := found.chain) is None or len(sheet.steps) == mark:
                sheet.add(st.AsFound(chain := sheet.end(Chain(Mean(event, given)), found.value)))
            if answer.name is None:
                chain.lines[-1] = replace(chain.lines[-1], boxed=True)
        at = sheet.stand_in(x, is_named=True)
        if not sheet.attempt(lambda: sheet.show(sheet.mean(Dirac(x - at), given))):
            sheet.attempt(lambda: density_by_cdf(sheet, x, at, given))
        return Law((at,), given)


def _is_a_tabled_moment(work: QueryRecord) -> bool:
    """Whether a query asks for the very mean or variance that a table of distributions would give."""
    x = work.args[0] if work.name in ("mean", "var") else None
    if not isinstance(x, Variable) or x.discrete or work.inference.stated.observations or work.inference.parent:
        return False
    return not x.parents and all(
        getattr(value, "is_Symbol", False) and not isinstance(value, Letter) for value in x.written.given.values()
    )


def _has_long_coefficient(number: Expr) -> bool:
    """Whether a number is such as 0.048 √2 or 160000/194481, which have no place on a page of decimals."""
    longest = TABLED_DENOMINATOR if number.is_Rational else SMALL_TERM
    return any(n.is_Rational and n.q > longest for n in parts(number))


def _is_unrecognised(name: Distribution, law: Law | None) -> bool:
    """Whether the solver names a truncation or a mixture that the working has only normalised."""
    if law is None or law.dist is not None:
        return False
    return isinstance(name, Truncated) or isinstance(name, Mixture) and law.function is not None


def _is_plainer(density: Form, kernel: Expr) -> bool:
    """Whether a density with its constant written out reads better than its kernel over Z."""
    is_closed = not any(outermost(one) for one in printed(density))
    return is_closed and fits(density) and bulk(density) <= bulk(kernel) + LONGEST_CONSTANT


def _with_parents_held(sheet: Sheet, given: Given, answer: solver.Law) -> tuple[Given, solver.Law]:
    """A variable after the bar that has no unknown above it is no observation, but a parameter at any value."""
    values = {seen: seen.args[1] for seen in given.seen if isinstance(seen, Equal) and isinstance(seen.args[1], Held)}
    held = {value: value.of for value in values.values()}
    xs = [x for x in held.values() if isinstance(x, Variable) and not is_in_unit(x) and not x.mixed]
    if not len(held) == len(xs) == 1 or not sheet.scene(Given()).ancestors(xs) <= set(xs):
        return given, answer
    name = answer.name and answer.name.map(lambda leaf: substitute(leaf, held))
    rest = Given(tuple(seen for seen in given.seen if seen not in values))
    return rest.holding(*xs), replace(answer, density=substitute(answer.density, held), name=name)


def _table_step(law: Law | None, notation: Form, formula: Expr) -> Callable[..., st.Step]:
    """How to introduce the table of an answer, each entry of which is a `formula` in one probability."""
    if isinstance(formula, Asked):
        if law is not None and law.table is None:
            return st.TableOfFormula
        return st.FromTable if law is not None and law.is_tabulated else st.Collected
    source = law and law.source
    if not source or source.left != notation or source.lines[-1].relation is not Relation.EQUALS:
        return st.Scaled
    left, right = (Filled(formula, dict.fromkeys(asked_in(formula), p)) for p in (notation, source.lines[-1].form))
    return partial(st.ScaledFormula, Chain(left).eq(right))


def _is_explicit(form: Form) -> bool:
    return not any(isinstance(one, Mean | Query | Observed) for one in forms_in(form))


def _rows(result: Results, key: tuple[Expr, ...]) -> Iterator[tuple[tuple[Expr, ...], Cell]]:
    if isinstance(result, dict):
        for value, item in result.items():
            yield from _rows(item, (*key, value))
    elif isinstance(result, Cell):
        yield key, result
