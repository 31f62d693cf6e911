"""The working as it is being done: its steps so far, and the results that they have established."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sympy import Expr, Pow, Rational, S, Symbol, ceiling, exp, floor, oo

from bayessym import limits
from bayessym.algebra import balls
from bayessym.algebra.events import TRUE, is_numeric
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.numbers import decimal_places
from bayessym.algebra.rewrite import TooLarge, substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import BetaFunction, Choose, DefiniteIntegral, Gamma, Incomplete, Phi
from bayessym.algebra.symbols import (
    Label,
    Letter,
    Unknown,
    contains,
    in_order,
    parts,
    size,
    symbols,
    unknowns,
)
from bayessym.distributions.base import Distribution, Range
from bayessym.errors import Refusal
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable, combinations, is_discrete, named, with_numbers
from bayessym.numeric.pending import outermost
from bayessym.posterior.inference import Inference
from bayessym.tree import forms
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Cite, Why
from bayessym.tree.forms import Defined, Filled, Form, Given, Rounded, Seen, StandIn, forms_in, plain
from bayessym.tree.steps import Step
from bayessym.working.form_values import Valuer
from bayessym.working.formulas import unconditional
from bayessym.working.legibility import (
    Style,
    bulk,
    fits,
    fitting,
    is_arithmetic,
    is_rounded,
    is_rounded_end,
    is_short,
    is_unwieldy,
    printed,
)
from bayessym.working.scene import Scene, joined

if TYPE_CHECKING:
    from bayessym.working.completing_squares import Square
    from bayessym.working.joint_normal import Observations
    from bayessym.working.regression import Regression

Result = TypeVar("Result")

# These bear on how a page reads, and never on its truth.
MOST_SHOWN_DIGITS = 10  # of a rounded number on the way
WHOLE_DIGITS = 6  # a number with so many before its point takes no power of ten on the way
MOST_STEPS, MOST_ATTEMPTS = 40, 600  # for one question


@dataclass(frozen=True)
class Found:
    """A result: its notation, its value, and the `form` in which it enters later formulas.

    A result of one line may keep its step `pending`, to be shown only if it is itself the answer.
    """

    notation: Form
    value: Expr
    form: Form
    chain: Chain | None = None
    pending: Step | None = None
    is_exact: bool = True  # otherwise the value is only proportional


@dataclass(frozen=True)
class Tally:
    """What a prior, or the data, say of a conjugate mean: so much in total, from a sample of this weight."""

    total: Expr
    weight: Expr


@dataclass(frozen=True)
class Law:
    """The distribution of `xs`: a named `dist`, a `table`, or `kernel / normaliser` on a `support`."""

    xs: tuple[Unknown, ...]
    given: Given
    dist: Distribution | None = None
    table: dict[tuple[Expr, ...], Expr] | None = None
    kernel: Expr = S.One
    normaliser: Expr = S.One
    support: Expr = TRUE
    function: Defined | None = None  # the name of the kernel
    source: Chain | None = None
    subjects: tuple[Expr, ...] = ()  # what `xs` stand for, if not for themselves
    is_tabulated: bool = False  # the page shows the table
    tallies: tuple[Tally, Tally] | None = None  # of the prior and the data, whose pooled ratio is the mean

    @property
    def family(self) -> Distribution:
        """The named distribution, for a route that cannot go on without one."""
        if self.dist is None:
            raise Declined
        return self.dist

    @property
    def notation(self) -> forms.Density:
        return forms.Density(self.subjects or self.xs, self.xs, self.given)


@dataclass
class Established:
    """What the steps so far have shown, so that nothing is shown twice."""

    means: dict[forms.Mean, Found] = field(default_factory=dict)
    queries: dict[forms.Query, Found] = field(default_factory=dict)
    likelihoods: dict[forms.Observed, Found] = field(default_factory=dict)
    laws: dict[tuple[tuple[Expr, ...], Given], Law] = field(default_factory=dict)
    statistics: dict[tuple[object, ...], Expr] = field(default_factory=dict)
    stand_ins: dict[tuple[Expr, bool], StandIn] = field(default_factory=dict)
    integrals: dict[tuple[object, ...], tuple[Chain, Expr, Expr]] = field(default_factory=dict)
    thresholds: dict[tuple[object, ...], StandIn] = field(default_factory=dict)  # the arguments of cdfs
    squares: dict[tuple[Expr, ...], Square] = field(default_factory=dict)
    regressions: dict[tuple[object, ...], Regression] = field(default_factory=dict)
    normal_observations: dict[tuple[object, ...], Observations] = field(default_factory=dict)
    in_letters: dict[str, tuple[Expr, dict[Symbol, Expr]]] = field(default_factory=dict)  # with the values then chosen
    curvatures: dict[tuple[object, ...], Form] = field(default_factory=dict)
    approximations: dict[tuple[object, ...], Chain] = field(default_factory=dict)  # the display that states each
    facts: dict[object, bool] = field(default_factory=dict)  # general formulas that have been stated

    def copy(self) -> Established:
        return replace(self, **{one.name: dict(getattr(self, one.name)) for one in fields(self)})


@dataclass(frozen=True)
class Routes:
    """The four kinds of result, which call on one another through the sheet."""

    mean: Callable[[Sheet, Expr, Given], Found]
    evidence: Callable[[Sheet, Sequence[Seen], Given, Sequence[Unknown] | None], Found]
    law: Callable[[Sheet, Sequence[Variable], Given], Law]
    distribution: Callable[[Sheet, Expr, Given], Law]


class Sheet:
    def __init__(self, valuer: Valuer, seen: Sequence[Seen], style: Style, routes: Routes) -> None:
        self.valuer, self.seen, self.routes = valuer, tuple(seen), routes
        self.style, self.digits = style, min(style.digits, MOST_SHOWN_DIGITS)
        self.integrator, self.numerics = valuer.root.integrator, valuer.root.numerics
        self.convert = valuer.root.stated.convert
        self.samples = {valuer.root.stated.observations: self.seen}  # how each model's observations are named
        self.same_as: dict[Seen, Seen] = {}  # the page's own name for each observation of another model
        self.looks: st.Looks = {}  # choices between results that now go by their notation, as E[x | g] does
        self.looks_at: dict[Step, st.Looks] = {}  # two results may be equal, so each step keeps the looks of its time
        self.approximated: dict[
            Unknown, tuple[Seen, ...]
        ] = {}  # the variables of normal approximations, and their data
        self.steps: list[Step] = []
        self.start = 0  # where the present question begins, after whatever it shares with later ones
        self.depth = 0  # how many distributions are being derived at once
        self.attempts = 0  # routes that have been tried for the present question
        self.known = Established()
        self.is_direct = False  # the route of last resort, which writes down the whole joint density
        self.is_from_scratch = False  # to quote the moments of a family would beg the question
        self.keeps_constants = False  # the evidence is asked for
        self._scenes: dict[tuple[Given, tuple[Seen, ...] | None], Scene] = {}

    def seen_by(self, root: Inference) -> tuple[Seen, ...]:
        """The observations of a model: the page's own, or the same with a symbol chosen or varied."""
        if (observations := root.stated.observations) and observations not in self.samples:
            own, self.samples[observations] = next(iter(self.samples.values())), joined(observations)
            self.same_as |= zip(self.samples[observations], own, strict=False)
        return self.samples[observations] if observations else ()

    @contextmanager
    def observing(self, inference: Inference) -> Iterator[None]:
        """Work for a while in the model that one of the solver's views belongs to."""
        saved, self.seen = self.seen, self.seen_by(inference.root) or self.seen
        try:
            yield
        finally:
            self.seen = saved

    def scene(self, given: Given, subject: Sequence[Seen] | None = None) -> Scene:
        key = (given, None if subject is None else tuple(subject))
        if key not in self._scenes:
            self._scenes[key] = Scene(given, self.convert, self.valuer.is_density, subject)
        return self._scenes[key]

    def relevant(self, exprs: Sequence[Expr], given: Given) -> Given:
        return self.scene(given).relevant(exprs, self.seen)

    def stand_in(self, x: Expr, is_named: bool, values: Sequence[Expr] | None = None) -> StandIn:
        """Return a variable for the value of an expression. A named one is introduced in words."""
        key = (x, is_named := is_named and not x.is_Symbol)
        if key not in self.known.stand_ins or values is not None:
            whole = is_discrete(x) and not x.is_integer and combinations(x) <= limits.TABLE_ENTRIES
            own = named(x) if whole and not isinstance(x, Unknown) else x
            like = own if isinstance(own, Unknown) else None
            ends_ = (like.lower, like.upper) if like else ends(x)
            is_bound = [not like and is_rounded_end(end) for end in ends_]  # such an end is widened, and never printed
            lower = floor(ends_[0]) if is_bound[0] else ends_[0]
            upper = ceiling(ends_[1]) if is_bound[1] else ends_[1]
            symbol = StandIn.on(
                "z", lower, upper, is_discrete(x) or values is not None, like.values if like else values
            )
            symbol.subject, symbol.is_named = x, is_named
            self.known.stand_ins[key] = symbol
            if is_named:
                stated = (-oo if is_bound[0] else lower, oo if is_bound[1] else upper)
                inside = Range(*stated, True, True).holds(symbol)
                is_cut = not symbol.discrete and any(end.is_finite for end in stated)
                self.add(st.LetOnRange(symbol, x, inside) if is_cut else st.Let(symbol, x))
        return self.known.stand_ins[key]

    # Results.

    def mean(self, g: Expr, given: Given) -> Found:
        return self.routes.mean(self, g, given)

    def evidence(self, seen: Sequence[Seen], given: Given, about: Sequence[Unknown] | None = None) -> Found:
        """p(seen | given). With `about`, factors that are free of those variables may be left out."""
        return self.routes.evidence(self, seen, given, None if self.keeps_constants else about)

    def law(self, xs: Sequence[Variable], given: Given) -> Law:
        """The distribution of variables that `variable_order.first_group` has named."""
        return self.routes.law(self, xs, given)

    def distribution(self, x: Expr, given: Given) -> Law:
        """The distribution of any expression."""
        return self.routes.distribution(self, x, given)

    # Steps.

    def add(self, step: Step) -> None:
        if len(self.steps) - self.start > MOST_STEPS:
            raise Declined
        self.steps.append(step)
        self.looks_at.setdefault(step, self.looks)

    def show(self, found: Found) -> Found:
        if found.pending is not None and found.pending not in self.steps:
            self.add(found.pending)
        return found

    def withdraw(self, step: Step) -> None:
        """Take a step off the page, where a later one says it all. Its results stand, but cannot be cited."""
        self.steps.remove(step)
        gone = {one for one in forms_in(step) if isinstance(one, Chain)}

        def uncited(results: dict[Result, Found]) -> dict[Result, Found]:
            return {key: replace(one, chain=None, pending=None) for key, one in results.items() if one.chain in gone}

        self.known.means |= uncited(self.known.means)
        self.known.likelihoods |= uncited(self.known.likelihoods)

    def last_chains(self, since: int) -> list[Chain]:
        """The chains that end the steps since a mark. A remark on them may follow."""
        steps = [step for step in self.steps[since:] if not isinstance(step, st.Where | st.WeightedAverage)]
        last = [None, *vars(steps[-1]).values()][-1] if steps else None
        return [one for one in (last if isinstance(last, list) else [last]) if isinstance(one, Chain)]

    def is_new(self, fact: object) -> bool:
        return fact not in self.known.facts and self.known.facts.setdefault(fact, True)

    def attempt(self, route: Callable[[], Result | None]) -> Result | None:
        """Take a route, or leave the sheet as it was if the route declines or a side result has no answer."""
        self.attempts += 1
        if self.attempts > MOST_ATTEMPTS:
            return None
        saved = list(self.steps), self.start, self.depth, self.known.copy()
        try:
            if (result := route()) is not None:
                return result
        except (Declined, TooLarge, Refusal):
            pass
        self.steps, self.start, self.depth, self.known = saved
        return None

    def first(self, routes: Sequence[Callable[..., Result | None]], *arguments: object) -> Result | None:
        """Take the first route that does not decline."""
        return next(filter(None, (self.attempt(partial(route, self, *arguments)) for route in routes)), None)

    # Values.

    def worked_out(self, form: Form) -> Expr:
        """The value of a form, with its integrals done where they can be."""
        return simplified(unconditional(self.integrator.resolve(self.valuer(form))))

    def rounded(self, value: Expr, digits: int | None = None) -> Rounded:
        digits, value = digits or self.digits, with_numbers(plain(value))
        for more in (3, 20, 60):
            ball = self.numerics.ball(value, digits + more)
            if ball.rel_accuracy_bits() > math.log2(10) * (digits + 2):
                whole = len(str(int(abs(float(ball))))) if abs(ball) < 10**WHOLE_DIGITS else 0
                return Rounded(balls.decimal(ball, digits), value) if whole <= digits else self.rounded(value, whole)
        raise Declined

    def shown(self, value: Expr, digits: int | None = None) -> Form:
        """A value as it enters a later formula: exact if that is short, and else rounded."""
        is_ready = isinstance(value, Defined) and isinstance(value.look, Rounded) and digits is None
        if is_ready or isinstance(value, Label) or not is_numeric(plain(value)):
            return fitting(value)
        value = simplified(unconditional(plain(value)))
        is_exact = self.style.keeps(value) or not value.is_Rational and size(value) <= 3 and is_short(value)
        return value if is_exact else self.rounded(value, digits)

    def as_shown(self, value: Expr) -> Expr:
        """A number as `shown` has it, in a form that can stand in an expression."""
        if not is_numeric(plain(value)) or value.is_finite is False:
            return value
        return shown if isinstance(shown := self.shown(value), Expr) else forms.defined(plain(value), look=shown)

    def as_coefficient(self, value: Expr) -> Expr:
        """The same, with a minus sign outside it, so that a + (-0.3) b reads a - 0.3 b."""
        if not is_numeric(plain(value)) or self.style.keeps(value):
            return value
        sign = -1 if self.numerics.ball(plain(value), 2) < 0 else 1
        return sign * forms.defined(sign * plain(value), look=self.shown(sign * value))

    def readable(self, dist: Distribution) -> Distribution:
        """Let the parameters of a distribution be shown as values on the way are."""
        return dist.map(self.as_shown)

    def column(self, values: Sequence[Expr]) -> list[Form]:
        """Show values side by side: all exact, or else all rounded. A formula that is too long is NaN."""
        cells = [self.shown(value) if is_numeric(plain(value)) or fits(value) else S.NaN for value in values]
        numbers = [cell for cell, value in zip(cells, values, strict=True) if is_numeric(plain(value))]
        if all(isinstance(cell, Expr) and self.style.keeps(cell) for cell in numbers):
            return cells
        is_kept = [not is_numeric(plain(value)) or cell in (0, 1) for cell, value in zip(cells, values, strict=True)]
        return [cell if keep else self.rounded(value) for cell, value, keep in zip(cells, values, is_kept, strict=True)]

    def enough_digits(self, values: Sequence[Expr], formula: Callable[..., Form], result: Expr) -> list[Form]:
        """Show values with the fewest digits from which a reader gets the result of a formula."""
        wanted = (
            float(self.rounded(result, self.digits + 2).text)
            if not self.numerics.ball(plain(result), 20).contains(0)
            else 0
        )
        for digits in range(self.digits, self.digits + MOST_SHOWN_DIGITS):
            shown = [self.shown(value, digits) for value in values]
            read = [Rational(form.text) if isinstance(form, Rounded) else form for form in shown]
            found = self.numerics.ball(self.valuer(formula(*read)), self.digits + 2)
            if not wanted or abs(found - wanted) < abs(wanted) * 10.0 ** (0.3 - self.digits):
                break
        return shown

    def numbers_in(self, form: Form) -> Form | None:
        """Put in the numbers of the named symbols and letters in a formula, if it has any."""
        held = {x for one in printed(form) for x in symbols(one)}
        held -= {x for one in forms_in(form) if isinstance(one, Filled) for x in one.values}
        named = [
            x
            for x in held
            if isinstance(x, Letter)
            or isinstance(x, Defined)
            and isinstance(x.look, forms.Repeated | None)
            and not x.arguments
        ]
        numbers = {x: self.shown(at) for x in named if is_numeric(at := with_numbers(plain(x)))}
        return Filled(form, numbers) if numbers else None

    def end(self, chain: Chain, value: Expr, why: Why | None = None, digits: int | None = None) -> Chain:
        """Close a chain with its value: exact if that is short, and rounded unless it is simple."""
        chain.working = len(chain.lines)
        if not is_numeric(plain(value)):
            last = chain.lines[-1].form if chain.lines else None
            is_shorter = last is not None and bulk(value) < bulk(last) - 2 and not contains(value, Phi)
            is_news = last is None or not is_arithmetic(last) or is_shorter  # Φ keeps its (x - μ)/σ
            return chain.eq(value, why) if fits(value) and is_news and not contains(value, DefiniteIntegral) else chain
        value, last = simplified(unconditional(plain(value))), chain.lines[-1].form if chain.lines else S.One
        numbers = self.numbers_in(last) if is_arithmetic(last) and not isinstance(last, Defined) else None
        if numbers is not None and not (self.style.keeps(value) and is_rounded(numbers)):
            chain.working = len(chain.eq(numbers).lines)
        why = why or _reason_to_leave_an_integral(value, last) or _reason_that_gammas_cancel(value, last)
        if self.style.keeps(value) and (decimal_places(value) is not None or not is_rounded(chain.lines[-1:])):
            return chain.eq(value, why)
        is_rewritten = is_arithmetic(last) and contains(value, exp) and contains(value, Pow)  # and no plainer for it
        is_idle = is_rewritten or is_unwieldy(value) or self.style.in_decimals and value.is_Rational
        if is_short(value) and not is_rounded(chain.lines[-1:]) and not is_idle:
            chain.eq(value, why)
            why = None
        return chain.eq(self.rounded(value, digits), why)

    def found(self, chain: Chain, value: Expr, why: Why | None = None) -> Found:
        """End a chain, and return the result that it establishes."""
        self.end(chain, value, why)
        is_shown = is_numeric(plain(value)) or fits(value) and not contains(value, DefiniteIntegral)
        form = self.shown(value) if is_shown else chain.left
        last = [line.form for line in chain.lines[chain.working :]]
        is_unseen = len(last) == 1 and isinstance(last[0], Rounded)  # only its decimal is on the page
        return Found(chain.left, value, last[0] if is_unseen else form, chain)

    def define(self, value: Form, *wishes: str, positive: bool = False) -> tuple[Defined, Chain]:
        """Name the value of a formula, and return the chain that defines it."""
        result = self.worked_out(value)
        symbol = forms.defined(result, *wishes, arguments=in_order(unknowns(result)), positive=positive)
        chain = Chain(symbol).eq(value)
        if is_numeric(with_numbers(result)):
            self.end(chain, with_numbers(result))
        return symbol, chain


def _reason_to_leave_an_integral(value: Expr, last: Form) -> Why | None:
    integrals = [one for one in forms_in(last) if isinstance(one, forms.IntegralForm)]
    if not integrals:
        return None
    if all(x.discrete for one in integrals for x in one.over):
        return Why.NUMERICAL_SUM if outermost(value, DefiniteIntegral) else Why.SUM
    return Why.QUADRATURE if outermost(value, DefiniteIntegral) else Why.INTEGRATE


def _reason_that_gammas_cancel(value: Expr, last: Form) -> Why | None:
    nodes = {node for one in printed(last) for node in parts(one, Gamma | BetaFunction | Choose)}
    if not value.is_Rational or len(nodes) < 2 or all(isinstance(node, Choose) for node in nodes):
        return None
    return None if any(contains(one, Incomplete) for one in printed(last)) else Why.GAMMA_RECURRENCE


def given_in(chain: Chain) -> Given:
    """What stands after the bar in the notation that a chain starts from."""
    assert isinstance(chain.left, forms.Mean | forms.Query)
    return chain.left.given


def cited(chain: Chain | None) -> tuple[Why | None, Cite | None]:
    """The reason for a line that uses an earlier display."""
    return (Why.FROM, Cite(chain)) if chain is not None else (None, None)


def at_key(expr: Expr, xs: Sequence[Expr], key: Sequence[Expr]) -> Expr:
    return substitute(plain(expr), dict(zip(xs, key, strict=True)))
