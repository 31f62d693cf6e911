"""Distributions made from other distributions, or from a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sympy import Add, Expr, S, Symbol, oo

from bayessym.algebra.cases import continuous_in
from bayessym.algebra.events import TRUE, All, AtMost, Equal, Event, Less, Smaller, Weight, largest
from bayessym.algebra.floors import area_by_steps, stepwise
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Label, Unknown
from bayessym.distributions.base import Distribution, Range, Requirement
from bayessym.distributions.discrete import Weighted
from bayessym.errors import InputError, OutOfReach, Refusal

MOST_LISTED = 10_000  # values of a component that a mixture lists one by one
ITSELF = Symbol("itself", real=True)  # in a formula, the variable that it defines


class Truncated(Distribution):
    """f(x) / P(lower ≤ X ≤ upper), for lower ≤ x ≤ upper, where X has the density f of `dist`."""

    lower: Expr
    upper: Expr
    dist: Distribution

    parameters = {"dist": "f", "lower": "a", "upper": "b"}
    defaults = {"lower": -oo, "upper": oo}
    kinds = {"dist": "distribution", "lower": "end", "upper": "end"}

    def _derive(self) -> None:
        if not self.dist.proper:
            raise InputError("an improper prior takes its own limits, as in Flat(lower, upper)")
        self.discrete, self.mixed, self.values = self.dist.discrete, self.dist.mixed, self.dist.values
        if self.values and any(isinstance(value, Label) for value in self.values):
            raise InputError("labels have no order, so they cannot be truncated")
        if self.values:
            kept = (value for value in self.values if decided(Range(self.lower, self.upper).holds(value)) is not S.Zero)
            self.values = tuple(kept) or self.values

    @property
    def support(self) -> tuple[Expr, Expr]:
        low, high = self.dist.support
        return decided(largest([self.lower, low])), decided(largest([self.upper, high], Smaller))

    @property
    def open_ends(self) -> bool:
        return False

    def allows(self, x: Expr) -> Expr:
        return All(decided(Range(self.lower, self.upper).holds(x)), self.dist.allows(x))

    @property
    def mass(self) -> Expr:
        return self.dist.probability(Range(self.lower, self.upper))

    def requirements(self) -> Iterator[Requirement]:
        yield from self.dist.requirements()
        some = (AtMost if self.discrete or self.mixed else Less)(*self.support)
        yield some if self.mass is not S.Zero else S.Zero, "Truncated's range holds none of the distribution's values"

    def pdf(self, x: Expr) -> Expr:
        if self.mixed:
            return Weight(*(part / self.mass for part in self.dist.mass_and_density(x)))
        return self.dist.pdf(x) / self.mass

    def mass_and_density(self, x: Expr) -> tuple[Expr, Expr]:
        if not self.mixed:
            return super().mass_and_density(x)
        mass, density = (self.allows(x) * part / self.mass for part in self.dist.mass_and_density(x))
        return mass, density

    def probability(self, region: Range) -> Expr:
        return _in_all(self.dist, [region, Range(self.lower, self.upper)]) / self.mass


def _in_all(dist: Distribution, regions: list[Range]) -> Expr:
    """The probability of lying in several ranges at once. Whether an end is open matters to each atom on it."""
    if isinstance(dist, Truncated):
        return _in_all(dist.dist, [*regions, Range(dist.lower, dist.upper)]) / dist.mass
    if isinstance(dist, Mixture) and dist.mixed:
        return dist.average(lambda one: _in_all(one, regions))
    if isinstance(dist, Point):
        return decided(All(*(region.holds(dist.at) for region in regions)))
    if dist.values is not None:
        return Add(*(decided(All(*(r.holds(value) for r in regions))) * dist.density(value) for value in dist.values))
    lowers, uppers = zip(*(r.whole() if dist.discrete else (r.lower, r.upper) for r in regions), strict=True)
    return dist.probability(Range(decided(largest(lowers)), decided(largest(uppers, Smaller))))


class Shifted(Distribution):
    """f(x - by), for the mass f of `dist`: a Poisson number, say, once some of it has been seen."""

    by: Expr
    dist: Distribution

    parameters = {"dist": "f", "by": "c"}
    kinds = {"dist": "distribution"}
    discrete = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        low, high = self.dist.support
        return low + self.by, high + self.by

    def pdf(self, x: Expr) -> Expr:
        return self.dist.pdf(x - self.by)

    def probability(self, region: Range) -> Expr:
        return self.dist.probability(region.map(lambda end: end - self.by))

    def expectation(self) -> Expr | None:
        mean = self.dist.expectation()
        return None if mean is None else self.by + mean

    def variance(self) -> Expr | None:
        return self.dist.variance()


class Point(Distribution):
    """1 at x = at, and 0 elsewhere: a spike, or a hurdle's zero."""

    at: Expr

    parameters = {"at": "c"}

    def _shaped(self, keyword: str, value: object) -> object:
        return value if isinstance(value, Label) else super()._shaped(keyword, value)

    def _derive(self) -> None:
        self.values = (self.at,) if self.at.is_Rational or isinstance(self.at, Label) else None
        self.discrete, self.mixed = not continuous_in(self.at), self.values is None

    @property
    def support(self) -> tuple[Expr, Expr]:
        return (-oo, oo) if isinstance(self.at, Label) else (self.at, self.at)

    def allows(self, x: Expr) -> Expr:
        return TRUE

    def pdf(self, x: Expr) -> Expr:
        if not self.discrete:
            raise InputError("a Point at a continuous random value has no draws of its own; observe it with given")
        return decided(Equal(x, self.at))

    def probability(self, region: Range) -> Expr:
        return decided(region.holds(self.at))

    def expectation(self) -> Expr:
        return self.at

    def variance(self) -> Expr:
        return S.Zero


def copies_a_continuous_value(dist: Distribution) -> bool:
    """Whether some component is a `Point` at a continuous random value, which has neither a mass nor a formula."""
    if isinstance(dist, Point):
        return not dist.discrete
    return any(map(copies_a_continuous_value, _components(dist)))


def _components(dist: Distribution) -> list[Distribution]:
    return dist.dists if isinstance(dist, Mixture) else [dist.dist] if isinstance(dist, Truncated) else []


class Mixture(Weighted):
    """Σ p_i f_i(x) / Σ p_i, for the densities f_i of `dists`.

    Where some have atoms and others a density, the two sums are kept apart in a `Weight`.
    """

    p: list[Expr]
    dists: list[Distribution]

    parameters = {"p": "w", "dists": "f"}
    kinds = {"p": "list", "weights": "list", "dists": "list"}

    def __init__(self, *args: object, **named: object) -> None:
        if "weights" in named and len(args) == 1:
            named, args = {**named, "dists": args[0]}, ()
        super().__init__(*args, **named)

    def _derive(self) -> None:
        super()._derive()
        if not all(isinstance(dist, Distribution) and dist.univariate and dist.proper for dist in self.dists):
            raise InputError(
                "a mixture needs a list of proper distributions of one number, such as [Beta(1, 2), Beta(2, 1)]"
            )
        if len(self.dists) != len(self.p):
            raise InputError(f"the mixture has {len(self.p)} weights but {len(self.dists)} distributions")
        self.discrete = all(dist.discrete for dist in self.dists)
        self.mixed = any(dist.mixed or dist.discrete != self.discrete for dist in self.dists)
        self.values = None
        if self.discrete and not self.mixed and any(dist.values is not None for dist in self.dists):
            listed = [dist.values or _listed(dist) for dist in self.dists]
            values = tuple(dict.fromkeys(value for one in listed for value in one or ()))
            self.mixed = None in listed and not all(value.is_Integer for value in values)
            self.values = None if None in listed else values

    @property
    def support(self) -> tuple[Expr, Expr]:
        lows, highs = zip(*(dist.support for dist in self.dists), strict=True)
        return decided(largest(lows, Smaller)), decided(largest(highs))

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        for dist in self.dists:
            yield from dist.requirements()

    def average(self, of: Callable[[Distribution], Expr]) -> Expr:
        """Return the weighted mean of something over the components. One of weight zero is never asked."""
        pairs = zip(self.p, self.dists, strict=True)
        return Add(*(weight * of(dist) for weight, dist in pairs if weight is not S.Zero)) / self.total

    def allows(self, x: Expr) -> Expr:
        return TRUE

    def pdf(self, x: Expr) -> Expr:
        return Weight(*self.mass_and_density(x)) if self.mixed else self.average(lambda dist: dist.density(x))

    def mass_and_density(self, x: Expr) -> tuple[Expr, Expr]:
        parts = {dist: dist.mass_and_density(x) for dist in self.dists}
        return self.average(lambda dist: parts[dist][0]), self.average(lambda dist: parts[dist][1])

    def probability(self, region: Range) -> Expr:
        return self.average(lambda dist: dist.probability(region))


def _listed(dist: Distribution) -> tuple[Expr, ...] | None:
    x = dist.unknown("x")
    return tuple(x.lower + j for j in range(x.count)) if x.count is not None and x.count <= MOST_LISTED else None


class Choice(Mixture):
    """f_i(x), for the one i whose event p_i holds."""

    total = S.One

    def requirements(self) -> Iterator[Requirement]:
        for event, dist in zip(self.p, self.dists, strict=True):
            for needed, words in dist.requirements():
                yield AtMost(event, needed), words


class Improper(Distribution):
    """expr(x), for lower ≤ x ≤ upper, left unnormalised. It can only be a prior."""

    expr: Expr
    lower: Expr
    upper: Expr

    parameters = {"expr": "f", "lower": "a", "upper": "b"}
    defaults = {"lower": -oo, "upper": oo}
    kinds = {"lower": "end", "upper": "end"}
    proper = False

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.lower, self.upper

    @property
    def symbols(self) -> frozenset[Symbol]:
        return super().symbols - {ITSELF}

    def requirements(self) -> Iterator[Requirement]:
        name = type(self).__name__
        yield (
            (AtMost if self.discrete else Less)(self.lower, self.upper),
            f"{name}'s lower end must be below its upper end",
        )

    def formula(self, x: Expr) -> Expr:
        return substitute(self.expr, {ITSELF: x})

    def pdf(self, x: Expr) -> Expr:
        return self._kernel(x)

    def _kernel(self, x: Expr) -> Expr:
        return stepwise(self.formula(x), x) if isinstance(x, Unknown) and not x.discrete else self.formula(x)


def formulas_in(dist: Distribution, used: Expr = TRUE) -> Iterator[tuple[Improper, Expr]]:
    """Yield each distribution that the user gave by a formula, with the event that it has weight in the whole."""
    if isinstance(dist, Improper) and (dist.expr is not S.One or isinstance(dist, Density)):
        yield dist, used
    elif isinstance(dist, Mixture):
        for weight, inner in zip(dist.p, dist.dists, strict=True):
            yield from formulas_in(inner, All(used, weight if isinstance(weight, Event) else Less(S.Zero, weight)))
    elif isinstance(dist, Truncated):
        yield from formulas_in(dist.dist, used)


class Flat(Improper):
    """1, for lower ≤ x ≤ upper, left unnormalised."""

    parameters = {"lower": "a", "upper": "b"}
    defaults = {"expr": S.One, "lower": -oo, "upper": oo}


class Jeffreys(Improper):
    """√I(x), for the Fisher information I. It has no formula until the observations are known."""

    parameters = {"lower": "a", "upper": "b"}
    defaults = {"expr": S.One, "lower": -oo, "upper": oo}
    refusal: Refusal = OutOfReach("a Jeffreys prior is found for a single variable, and not for a vector")

    def refused(self, refusal: Refusal) -> Jeffreys:
        other = self.map(lambda end: end)
        other.refusal = refusal
        return other

    def pdf(self, x: Expr) -> Expr:
        raise self.refusal


class ImproperMass(Improper):
    """expr(x), for the whole numbers from lower to upper, left unnormalised."""

    discrete = True


class Density(Improper):
    """expr(x) / ∫ expr, for lower ≤ x ≤ upper."""

    proper = True

    def _derive(self) -> None:
        self.dummy: Unknown = self.unknown("x")

    def pdf(self, x: Expr) -> Expr:
        return self._kernel(x) / area_by_steps(self.allows(self.dummy) * self._kernel(self.dummy), self.dummy)


class Mass(Density):
    """expr(x) / Σ expr, for the whole numbers from lower to upper."""

    discrete = True


class Determined(Distribution):
    """1 at x = expr: an expression of discrete variables, as a variable of its own."""

    expr: Expr

    parameters = {"expr": "f"}
    discrete = True

    def allows(self, x: Expr) -> Expr:
        return TRUE

    def _shaped(self, keyword: str, value: object) -> object:
        return value

    def pdf(self, x: Expr) -> Expr:
        return Equal(x, self.expr)


class WholePart(Distribution):
    """1 at x = ⌊expr⌋: the floor of a continuous expression, as a variable of its own."""

    expr: Expr

    parameters = {"expr": "f"}
    discrete = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.expr - 1, self.expr

    def allows(self, x: Expr) -> Expr:
        return All(AtMost(x, self.expr), Less(self.expr, x + 1))

    def pdf(self, x: Expr) -> Expr:
        return S.One
