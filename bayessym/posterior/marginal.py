"""The one law of an asked expression: its atoms, its density and its cdf.

Quantiles, intervals, modes, entropies and plots all read this object, so atoms are handled in one place.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, cmp_to_key, partial

from sympy import Expr, Mul, Rational, S, oo

from bayessym.algebra.cases import Case, cases, continuous_in, is_atomless
from bayessym.algebra.events import TRUE, All, AtMost, Dirac, Equal, Event, If, Less, Not, Pick, Some, is_numeric
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.signs import decided, positive
from bayessym.algebra.solve import roots
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.errors import OutOfReach, Refusal
from bayessym.model.variables import combinations, domain, is_discrete
from bayessym.posterior.inference import Inference
from bayessym.posterior.result_order import compare

# These choose between routes to one value, so they bear on speed alone.
MOST_TABLED = 5000  # values of one count, past which its cdf is searched instead
MOST_LISTED = 10**5  # combinations of values that an expression's table may be made from
FARTHEST_STEP = 10**30  # of a search along a lattice. Past it the question is refused


class Marginal:
    """The distribution of one expression under one posterior."""

    def __init__(self, inference: Inference, x: Expr) -> None:
        self.inference, self.x = inference, inference.prepared(x)
        self.plain = inference.model.reduce(x)  # with its floors still in it, which a comparison then takes out

    # Its kind.

    @cached_property
    def atom_cases(self) -> list[Case]:
        """Disjoint events, each with the discrete value that the expression then has. Outside them it has a density."""
        equations = [node.args[0] for event in self.inference.model.events for node in parts(event, Dirac)]
        if is_atomless(self.x) and not equations:
            return []
        split = cases(self.x)
        found = [case for case in split if case.is_atom]
        fixed = (value for case in split if not case.is_atom for value in _fixed_values(case.value, equations))
        for value in dict.fromkeys(fixed):
            found.append(Case(All(Equal(self.x, value), *(Not(case.event) for case in found)), value))
        if is_discrete(self.x):
            return found
        return [case for case in found if not self.inference.vanishes(self.chance(case.event))]

    @cached_property
    def is_discrete(self) -> bool:
        """Whether the atoms have all the mass."""
        if is_discrete(self.x):
            return True
        return bool(self.atom_cases) and self.inference.vanishes(self.chance(Not(self.at_an_atom)))

    @property
    def has_atoms(self) -> bool:
        return is_discrete(self.x) or bool(self.atom_cases)

    @property
    def at_an_atom(self) -> Expr:
        return TRUE if is_discrete(self.x) else Some(*(case.event for case in self.atom_cases))

    @property
    def has_atoms_only_by_symbols(self) -> bool:
        """Whether the symbols alone decide that there is an atom, as a = 0 does for a x."""
        return bool(symbols(self.at_an_atom)) and not unknowns(self.at_an_atom) and not self.is_discrete

    @property
    def is_tabled(self) -> bool:
        """Whether it is best handled through the table of all its values."""
        x = self.x
        if isinstance(x, Unknown):
            return bool(x.values) or (x.count is not None and x.count <= MOST_TABLED)
        return combinations(x) <= MOST_LISTED and symbols(x) == unknowns(x)

    # Its values.

    @cached_property
    def listed(self) -> list[Expr] | None:
        """Every value that may be an atom, if they are few enough to list."""
        found: list[Expr] = []
        for value in dict.fromkeys(case.value for case in self.atom_cases):
            if combinations(value) > MOST_TABLED:
                return None
            held = in_order(unknowns(value))
            found += map(to_sympy, tabulate(value, held, list(itertools.product(*map(domain, held)))))
        return [value for value in dict.fromkeys(map(decided, found)) if not contains(value, UNDEFINED)]

    @cached_property
    def spacing(self) -> Expr | None:
        """A number of which every atom is a whole multiple, if there is one."""
        values = [self.x] if is_discrete(self.x) else [case.value for case in self.atom_cases]
        found = _common([_spacing(value) for value in values])
        return S.One if found is S.Zero else found

    def in_order(self, values: Sequence[Expr]) -> list[Expr]:
        """Sort values, and keep one of any that are equal."""
        if all(value.is_Rational for value in values):
            return sorted(set(values))
        order = partial(compare, self.inference.numerics)
        ranked = sorted(values, key=cmp_to_key(order))
        return [value for j, value in enumerate(ranked) if not j or order(ranked[j - 1], value)]

    # Its probabilities.

    def chance(self, event: Expr, keep: frozenset[Unknown] = frozenset()) -> Expr:
        """A probability on the way to an answer, which a derivation does not show."""
        with self.inference.working():
            return self.inference.chance(event, keep)

    def require_shown(self, *chances: Expr) -> None:
        """A refusal that rests on some probabilities being positive must show that they are."""
        if not all(is_numeric(p) or positive(p) or not parts(p, Event) for p in chances):
            raise OutOfReach("the kind of this distribution depends on the values of the symbols; give them numbers")
        if any(is_numeric(p) and not self.inference.numerics.ball(p, 2) > 0 for p in chances):
            raise OutOfReach("a probability on which this turns could not be told from zero")

    def mass_at(self, value: Expr) -> Expr:
        return self.chance(Equal(self.plain, value))

    def cdf(self, at: Expr) -> Expr:
        return self.chance(AtMost(self.plain, at), unknowns(at))

    def below(self, at: Expr) -> Expr:
        return self.chance(Less(self.plain, at), unknowns(at))

    def above(self, at: Expr) -> Expr:
        return self.chance(Less(at, self.plain), unknowns(at))

    def threshold(self, lower: Expr = -oo, upper: Expr = oo) -> Unknown:
        """Return an unknown that runs over the expression's range, or over a part of it, for the cdf's formula."""
        least, most = (self.x.lower, self.x.upper) if isinstance(self.x, Unknown) else ends(self.x)
        lower, upper = (
            least if decided(AtMost(lower, least)) is TRUE else lower,
            most if decided(AtMost(most, upper)) is TRUE else upper,
        )
        return self.inference.stand_in(self.x, "q", lower, upper)

    def density(self) -> tuple[Unknown, Expr]:
        """Return an unknown for the value, and its mass function or the density of its continuous part."""
        (q,), formula = self.inference.marginal([self.x], ["x"])
        return q, formula

    def reaches(self, at: Expr, p: Expr, strictly_before: bool = False) -> bool:
        """Whether the cdf is positive and at least p, at a point or just before it. The smaller tail is compared."""
        within = (Less if strictly_before else AtMost)(self.plain, at)
        numerics, is_upper = self.inference.numerics, decided(Less(S.Half, p)) is TRUE
        with self.inference.working():
            record = self.inference.record(self.inference.prepared(Not(within) if is_upper else within))
        if p in (0, 1):
            is_positive = is_numeric(record.ratio) and numerics.ball(record.ratio, 2) > 0
            return (not is_positive and self.inference.vanishes(record.value)) == (p == 1)
        tail = record.ratio if is_numeric(record.ratio) else record.value
        return compare(numerics, 1 - p, tail) >= 0 if is_upper else compare(numerics, tail, p) >= 0

    def first_multiple(self, p: Expr) -> Expr:
        """Return the least multiple of the spacing at which the cdf reaches p: gallop, and then bisect."""
        assert self.spacing is not None
        step = self.spacing
        least, most = (end / step for end in ends(self.x))

        def reaches(j: int) -> bool:
            return bool(j >= most or (j >= least and self.reaches(j * step, p)))

        start = math.floor(max(least, min(S.Zero, most)))
        side = -1 if reaches(start) else 1
        near, far = start, start + side
        while reaches(far) == (side < 0):
            near, far = far, start + (far - start) * (2 if abs(far - start) < 16 else 8)
            if abs(far - start) > FARTHEST_STEP:
                raise OutOfReach("this quantile is infinite, or beyond 1e30")
        low, high = sorted((near, far))
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if reaches(middle) else (middle, high)
        return high * step


def whole_density(inference: Inference, xs: Sequence[Expr], names: Sequence[str]) -> tuple[list[Unknown], Expr]:
    """Return unknowns for some expressions and their joint density, or refuse if that leaves out any mass."""
    laws = (Marginal(inference, x) for x in xs)
    if any(law.has_atoms and not is_discrete(law.x) for law in laws):
        raise Refusal("this distribution has no density, since it has point masses; ask for cdf(…, at)", "undefined")
    kept, density = inference.marginal(xs, names)
    if density is S.Zero:
        raise Refusal("these variables have no joint density, since some of them fix the others", "undefined")
    return kept, density


def _fixed_values(value: Expr, equations: Sequence[Expr]) -> Iterator[Expr]:
    """Yield the discrete values to which observed equations may fix a smooth expression, as min(x, y) = 1 may fix x."""
    tied = [gap for gap in equations if not continuous_in(gap).isdisjoint(continuous_in(value))]
    if not tied:
        return
    others = [gap for gap in equations if gap is not tied[0]]
    for piece in (case.value for case in cases(tied[0]) if not case.is_atom):
        for point in _solutions(piece):
            rest = [substitute(gap, point) for gap in others]
            for case in cases(in_lowest_terms(substitute(value, point))):
                yield from [case.value] if case.is_atom else _fixed_values(case.value, rest)


def _solutions(gap: Expr) -> Iterator[dict[Unknown, Expr]]:
    """Solve a smooth equation for one continuous unknown, if need be at each value of its finite ones."""
    for y in sorted(in_order(continuous_in(gap)), key=lambda y: degree(gap, {y}) != 1):
        if (crossings := roots(gap, y)) is not None:
            yield from ({y: root.at} for root in crossings)
            return
    if not (finite := [k for k in in_order(unknowns(gap)) if 0 < (k.count or 0) <= MOST_TABLED]):
        raise OutOfReach("an observed equation cannot be solved, so it is not known whether it fixes this expression")
    for value in map(to_sympy, domain(finite[0])):
        for case in cases(substitute(gap, {finite[0]: value})):
            yield from () if case.is_atom else (point | {finite[0]: value} for point in _solutions(case.value))


def _spacing(value: Expr) -> Expr | None:
    """Return a rational number of which a discrete expression is always a whole multiple."""
    if value.is_Rational:
        return abs(value)
    if isinstance(value, Unknown) and value.values is not None:
        return _common([_spacing(one) for one in value.values])
    if value.is_Add or isinstance(value, If | Pick):
        options = value.args if value.is_Add else value.args[1:] if isinstance(value, If) else value.args[2::2]
        return _common([_spacing(option) for option in options])
    if value.is_Mul or (value.is_Pow and value.exp.is_Integer and value.exp > 0):
        inner = [_spacing(arg) for arg in (value.args if value.is_Mul else [value.base] * value.exp)]
        return None if None in inner else Mul(*inner)
    return S.One if value.is_integer else None


def _common(spacings: Sequence[Expr | None]) -> Expr | None:
    """The greatest common divisor of some rationals."""
    known = [one for one in spacings if one is not None]
    if len(known) < len(spacings):
        return None
    return Rational(math.gcd(*(one.p for one in known)), math.lcm(*(one.q for one in known)))
