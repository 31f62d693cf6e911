"""The value of a form. Notation such as P(A | D) is valued from the model itself, as a ratio of two integrals."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from sympy import Add, Expr, ImmutableMatrix, Mul, S, Symbol, pi

from bayessym.algebra import graph
from bayessym.algebra.events import All, AtMost, Dirac, Equal, If
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import RowProduct, RowSum
from bayessym.algebra.special import DefiniteIntegral, exponential, power
from bayessym.algebra.symbols import Chosen, Column, Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.distributions.multivariate import Multivariate
from bayessym.model import joint
from bayessym.model.factors import Factor
from bayessym.model.likelihood import likelihood
from bayessym.model.variables import Variable, is_discrete
from bayessym.posterior.conditions import quotient, without_conditions
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.queries import ask
from bayessym.posterior.query_records import Asked
from bayessym.tree import forms
from bayessym.tree.forms import Form, Given, Seen, plain
from bayessym.working.formulas import split_support

Point = Mapping[Symbol, Expr]
Value = Expr | ImmutableMatrix


class Written(DefiniteIntegral):
    """An integral that a page displays, and that is yet to be done."""


class Valuer:
    """`seen` are the observations of `root`, as the forms name them."""

    def __init__(self, root: Inference, seen: Sequence[Seen]) -> None:
        self.root = root
        self._views: dict[frozenset[Seen], Inference] = {frozenset(): root.prior, frozenset(seen): root}
        self._notation: dict[Form, Value] = {}

    def view(self, seen: Sequence[Seen]) -> Inference:
        """Return the posterior after just these observations."""
        if frozenset(seen) not in self._views:
            observations = [joint.Given(one) if isinstance(one, Expr) else one for one in seen]
            self._views[frozenset(seen)] = self.root.observing(observations)
        return self._views[frozenset(seen)]

    def stand_in(self, density: forms.Density) -> Expr:
        """Return a symbol that prints as a density, so that it can be a factor of an expression."""
        symbol = forms.Defined("p", positive=True)
        symbol.value, symbol.look, symbol.arguments = self(density), density, tuple(density.at)
        return symbol

    def keeping_names(self, form: Form) -> Expr:
        """Return the value of plain arithmetic, with the symbols that the working has named left in it."""
        match form:
            case forms.Times(items) | forms.Plus(items):
                return (Mul if isinstance(form, forms.Times) else Add)(*map(self.keeping_names, items))
            case forms.Minus(left, right):
                return (0 if left is None else self.keeping_names(left)) - self.keeping_names(right)
            case forms.Frac(top, bottom):
                return self.keeping_names(top) / self.keeping_names(bottom)
            case forms.Raised(base, exponent):
                return power(self.keeping_names(base), self.keeping_names(exponent))
            case forms.Filled(inner, values):
                return substitute(self.keeping_names(inner), {x: self.keeping_names(at) for x, at in values.items()})
        return form if isinstance(form, Expr) else self(form)

    def asked(self, query: forms.Query, **options: Sequence[Expr]) -> Expr:
        """Return the solver's answer to a query that takes options."""
        if query not in self._notation:
            self._notation[query] = ask(self.view(query.given.seen), query.name, query.args, None, **options).value
        return self(query)

    def is_density(self, seen: Seen) -> bool:
        """Whether an observed equation has no mass under the prior, so that the solver reads it as a density."""
        if not isinstance(seen, Equal) or all(map(is_discrete, seen.args)):
            return False
        return (
            any(contains(event, Dirac) for event in self.view([seen]).model.events)
            or not self.view([seen]).model.events
        )

    def has_atoms(self, x: Expr, given: Given) -> bool:
        view = self.view(given.seen).about([x])
        with view.working():
            return Marginal(view, x).has_atoms

    def remember(self, query: forms.Query, value: Expr) -> None:
        """Keep the solver's answer to a query, so that it is not sought twice."""
        self._notation[query] = value

    def __call__(self, form: Form, point: Point | None = None) -> Expr:
        """Return the value of a form that stands for one number."""
        value = self.either(form, point)
        assert isinstance(value, Expr) and not isinstance(value, ImmutableMatrix)
        return value

    def matrix(self, form: Form, point: Point | None = None) -> ImmutableMatrix:
        """Return a value as a matrix, which has one entry if it is a number."""
        value = self._value(form, point or {})
        return value if isinstance(value, ImmutableMatrix) else ImmutableMatrix([value])

    def either(self, form: Form, point: Point | None = None) -> Value:
        """Return an expression or a matrix. A `point` is put in early where that spares algebra on matrices."""
        value = self._value(form, point or {})
        return value[0, 0] if isinstance(value, ImmutableMatrix) and value.shape == (1, 1) else value

    def _value(self, form: Form, point: Point) -> Value:
        match form:
            case Expr():  # a chosen label is never drawn at random
                return form.value if isinstance(form, Chosen) and not form.is_real else plain(form)
            case forms.Filled() | forms.Times() | forms.Plus() | forms.Minus() | forms.Frac() | forms.Raised():
                return self._arithmetic(form, point)
            case forms.Rounded(_, value) | forms.Spelled(value, _):
                return plain(value)
            case forms.Named(_, meaning) | forms.Equated(_, meaning) | forms.Subject(meaning):
                return self._value(meaning, point)
            case forms.Cases() | forms.IntegralForm() | forms.Between() | forms.Derivative() | forms.Repeated():
                return self._calculus(form)
            case forms.Family(dist, at):
                return _density_of(dist.map(plain), at)
            case forms.Mean() | forms.Observed() | forms.Density() | forms.Query():
                if form not in self._notation:
                    self._notation[form] = self._from_the_model(form)
                return self._notation[form]
        return self._matrix(form, point)

    def _arithmetic(self, form: forms.Arithmetic, point: Point) -> Value:
        match form:
            case forms.Filled(inner, values):
                whole = self(inner)
                used = (x for x in values if not isinstance(x, forms.Defined) and x in symbols(whole))
                return substitute(whole, {x: self(values[x], point) for x in used})
            case forms.Times(factors):
                return reduce(operator.mul, (self.either(factor, point) for factor in factors))
            case forms.Plus(terms):
                return reduce(operator.add, (self.either(term, point) for term in terms))
            case forms.Minus(left, right):
                return (
                    -self.either(right, point)
                    if left is None
                    else operator.sub(self.either(left, point), self.either(right, point))
                )
            case forms.Frac(top, bottom):
                return self.either(top, point) / self(bottom, point)
        return _raised(self.either(form.base, point), self(form.exponent, point))

    def _calculus(self, form: forms.Calculus) -> Expr:
        match form:
            case forms.Cases(branches):
                return Add(*(If(plain(event), self(value), S.Zero) for value, event in branches))
            case forms.Between(antiderivative, x, lower, upper):
                at = [
                    S.Zero if end.is_infinite else substitute(plain(antiderivative), {x: end}) for end in (lower, upper)
                ]
                return plain(at[1] - at[0])
            case forms.Derivative(body, x, _):
                logged = body.values.values() if isinstance(body, forms.Filled) else ()  # log p needs p > 0
                return self(body).diff(x) * All(*(split_support(self(p))[1] for p in logged))
            case forms.Repeated(body, rows, is_sum, _):
                if symbols(each := self(body)).isdisjoint(rows.columns):
                    return each * rows.size if is_sum else power(each, rows.size)
                return (RowSum if is_sum else RowProduct)(each, rows)
        body = self(form.body)
        for x, (lower, upper) in (form.limits or {}).items():
            body *= All(AtMost(plain(lower), x), AtMost(x, plain(upper)))
        for x in (x for x in form.over if x.values is not None):
            body = Add(*(substitute(body, {x: value}) for value in x.values or ()))
        return Written(body, *(x for x in form.over if x.values is None))

    def _matrix(self, form: Form, point: Point) -> Value:
        match form:
            case forms.Array(rows):
                return ImmutableMatrix([[substitute(self(entry), point) for entry in row] for row in rows])
            case forms.Ends(lower, upper):
                return ImmutableMatrix([self(lower), self(upper)])
            case forms.Block(_, value):
                return self._value(value, point)
            case forms.Transposed(matrix):
                return self.matrix(matrix, point).T
            case forms.Trace(matrix):
                return self.matrix(matrix, point).trace()
            case forms.Determinant(matrix):
                return self.matrix(matrix, point).det(method="berkowitz")
            case forms.JointNormal():
                return self._normal_density(form, point)
        raise NotImplementedError(f"a {type(form).__name__} has no value")

    def _normal_density(self, form: forms.JointNormal, point: Point) -> Expr:
        covariance = self.matrix(form.covariance, point)
        gap = ImmutableMatrix([substitute(x, point) for x in form.at]) - self.matrix(form.mean, point)
        square = ImmutableMatrix(ImmutableMatrix(gap).T * _inverse(covariance) * gap)[0, 0]
        return exponential(-square / 2) * power((2 * pi) ** len(form.at) * covariance.det(method="berkowitz"), -S.Half)

    def _from_the_model(self, form: forms.Notation) -> Value:
        match form:
            case forms.Mean(of, given):
                return self._conditional(plain(of), (), (), given)
            case forms.Observed(seen, given) if any(x.mixed for x in given.held):
                return self._likelihood(seen, given)
            case forms.Observed(seen, given):
                return self._conditional(S.One, (), seen, given)
            case forms.Density(subjects, at, given):
                return self._density(subjects, at, given)
        return self._query(form)

    def _likelihood(self, seen: Sequence[Seen], given: Given) -> Expr:
        """The model replaces a variable with atoms by its components, so one that is held is put in by hand."""
        convert, data = self.root.stated.convert, [one for one in seen if isinstance(one, joint.Data)]
        value = Mul(
            *(likelihood(one.target, one.draws, one.target.written.map(convert), convert).value for one in data)
        )
        if len(data) < len(seen) or not unknowns(value) <= set(given.held):
            raise NotImplementedError("a variable with atoms is held, and others are not")
        return value

    def _density(self, subjects: Sequence[Expr], at: Sequence[Unknown], given: Given) -> Expr:
        known = self.view(given.seen).model.known
        ties, own = [], {}
        for x, q in zip(subjects, at, strict=True):
            own[q] = (
                q if x == q and not q.mixed and q not in known else Unknown.on(q.name, *ends(q), q.discrete, q.values)
            )
            if own[q] != x:
                ties.append(Equal(x, own[q]) if is_discrete(x) or q.discrete else Dirac(x - own[q]))
        value = self._conditional(Mul(*ties), tuple(own.values()), (), given)
        return substitute(value, {new: q for q, new in own.items() if new != q})

    def _query(self, query: forms.Query) -> Value:
        if query.given.held:  # only a variance is asked with variables held
            (x,) = query.args
            return self(forms.Mean(x**2, query.given)) - self(forms.Mean(x, query.given)) ** 2
        if query.name in ("interval", "hdi") and not query.part:
            return ImmutableMatrix([self(replace(query, part=(j,))) for j in range(2)])
        if query.name == "log_joint":
            return ask(self.view(query.given.seen), query.name, [dict(query.args)]).value
        result = ask(
            self.view(query.given.seen), query.name, query.args, None, **({"over": query.over} if query.over else {})
        )
        for key in query.part:
            result = elements(result)[key] if isinstance(result, Column) else result[key]
        assert isinstance(result, Asked)
        return result.value

    def _conditional(self, of: Expr, at: Sequence[Unknown], seen: Sequence[Seen], given: Given) -> Expr:
        """∫ g p(seen, given) / ∫ p(given), over all but `at` and the held variables. What the two share is left out."""
        at = [*at, *(x for x in in_order(unknowns(of)) if not isinstance(x, Variable) and x not in at)]
        about = [of, *at, *given.held]
        above, below = (self.view(one).about(about) for one in ((*given.seen, *seen), given.seen))
        with above.working() if not seen else self.root.working():
            of = above.prepared(of)
            is_proper = all(x.dist.proper or x in above.model.informed_set for x in at if isinstance(x, Variable))
            if not seen and not given.held and is_proper:  # an improper prior is taken as it was written
                return without_conditions(above.average(of, frozenset(at)))
        held, own = frozenset(given.held), [x for x in at if isinstance(x, Variable)]
        top = [*above.model.factors(of, *own, *held), Factor(of, "query")]
        bottom = below.model.factors(*held)
        top, bottom = _without_shared(top, bottom, held, frozenset(at))
        integrate, facts = self.root.integrator.integrate, self.root.facts
        joint_value = integrate(top, held | frozenset(at), facts).value
        return quotient(joint_value, integrate(bottom, held, facts).value, tidied=False)


def _without_shared(
    top: list[Factor], bottom: list[Factor], held: frozenset[Unknown], kept: frozenset[Unknown]
) -> tuple[list[Factor], list[Factor]]:
    """Cancel the independent parts that two products have in common. They may be long, or have no finite integral."""
    common = set(top) & set(bottom)
    everything = [*top, *bottom]
    free = frozenset().union(*(factor.unknowns for factor in everything)) - held
    differing = kept.union(*(factor.unknowns for factor in everything if factor not in common))
    groups = graph.components(free, (factor.unknowns for factor in everything))
    live = frozenset().union(*(group for group in groups if not group.isdisjoint(differing)))
    surplus = list(top)
    for factor in bottom:
        if factor in surplus:
            surplus.remove(factor)
    idle = [factor for factor in bottom if factor in common and live.isdisjoint(factor.unknowns)]
    below = [factor for factor in bottom if factor not in idle]
    return [*(factor for factor in below if factor in common), *surplus], below


def _raised(base: Value, exponent: Expr) -> Value:
    if not isinstance(base, ImmutableMatrix):
        return power(base, exponent)
    assert exponent is S.NegativeOne
    return _inverse(base)


def _inverse(matrix: ImmutableMatrix) -> ImmutableMatrix:
    if all(entry.is_Rational for entry in matrix):
        return matrix.inv()
    return matrix.LUsolve(ImmutableMatrix.eye(matrix.rows), iszerofunc=lambda entry: entry is S.Zero)


def _density_of(dist: Distribution, at: Sequence[Unknown]) -> Expr:
    if not isinstance(dist, Multivariate):
        return dist.mass_and_density(at[0])[1] if dist.mixed else dist.density(at[0])
    factors: list[Expr] = []

    def draw(_: str, part: Distribution) -> Expr:
        factors.append(part.density(at[len(factors)]))
        return at[len(factors) - 1]

    dist.build(draw)
    return Mul(*factors)
