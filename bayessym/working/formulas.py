"""A family's formulas, with the user's numbers standing where its letters stood."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from sympy import Add, Dummy, Expr, Mul, Rational, S, Symbol, exp, factor_terms, log, oo, pi, sqrt

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Bend, Equal, Event, If, Less, Needs, Not, Whole, conjuncts
from bayessym.algebra.rewrite import TooLarge, collect, merged, powers, product, separate, substitute, transform
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import Choose, DefiniteIntegral, Either, Factorial, Gamma
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, size, symbols, unknowns
from bayessym.distributions import FAMILIES, composed, continuous, discrete
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.multivariate import Dirichlet, Multivariate
from bayessym.exact.integrator import Integrator
from bayessym.exact.range_splitting import pieces
from bayessym.exact.side_conditions import Declined
from bayessym.tree.forms import (
    Defined,
    Filled,
    Form,
    Frac,
    IntegralForm,
    Minus,
    Parameter,
    Raised,
    StandIn,
    divided,
    kept,
    plain,
    plus,
    raised,
    times,
)
from bayessym.working.legibility import MOST_TERMS

SCALES = ("sd", "var", "scale", "sigma")  # parameters that are squared or raised, and so are kept as typed
FEW_MASSES = 4  # that are each written out
SHAPES = ("n", "r", "alpha", "beta", "shape", "df", "total", "successes", "draws")


def unconditional(expr: Expr) -> Expr:
    """Leave out the marks that say when a formula holds, and take the first of two equal formulas."""
    expr = expr.xreplace({Factorial(S.Zero): S.One, Factorial(S.One): S.One})
    return transform(expr, lambda n: S.One if isinstance(n, Needs) else n.args[0] if isinstance(n, Either) else None)


def split_support(expr: Expr) -> tuple[Expr, Expr]:
    """Split a product into its formula, and the event outside which it is zero."""
    pairs = list(powers(unconditional(expr)))
    events = [base for base, _ in pairs if isinstance(base, Event)]
    if not events:
        return unconditional(expr), TRUE
    return Mul(*(arg for arg in Mul.make_args(unconditional(expr)) if not isinstance(arg, Event))), All(*events)


def apart(expr: Expr, xs: Iterable[Symbol]) -> tuple[Expr, Expr]:
    """Split a product into what is free of some variables and the rest. S(k) is not free of k."""
    wanted = set(xs)
    wanted |= {s for s in symbols(expr) if isinstance(s, Defined) and not wanted.isdisjoint(symbols(plain(s)))}
    return separate(expr, wanted)


def kernel_in(expr: Expr, xs: Sequence[Symbol]) -> Expr:
    """Drop every factor that is free of some variables, also where it is a term inside an exponential."""
    kernel = apart(expr, xs)[1]
    for exponential in (factor for factor in Mul.make_args(kernel) if isinstance(factor, exp)):
        terms = []
        for term in Add.make_args(exponential.args[0]):
            weight, inner = term.as_independent(*xs, as_Add=False)
            terms.append(term if (left := apart_from_constant(inner, xs)) == inner else weight * left)
        kernel = kernel.xreplace({exponential: exp(Add(*terms))})
    return kernel


def apart_from_constant(expr: Expr, xs: Sequence[Symbol]) -> Expr:
    if not expr.is_Add:
        return expr
    return Add(*(term for term in expr.args if not symbols(plain(term)).isdisjoint(xs)))


def collected(expr: Expr) -> Expr:
    """Add up the powers of each base."""
    return product(merged(powers(expr)).items())


def as_derived(slope: Expr) -> Expr:
    """A derivative term by term, as it comes, unless it is much shorter in one piece."""
    tidied = simplified(slope)
    return tidied if 2 * size(tidied) < size(slope) else Add(*map(factor_terms, Add.make_args(slope)))


def log_by_factors(density: Expr) -> Expr:
    """The log of a density where it is positive, with 4¹² as 12 log 4 if its rate was kept as typed."""
    factors = merged(powers(split_support(density)[0]))
    return Add(*(n if base is S.Exp1 else n * log(base) for base, n in factors.items()))


def by_functions(expr: Expr, xs: Iterable[Expr]) -> dict[Expr, Expr]:
    """The weight of each function of some variables in a sum. The constant term is the weight of 1."""
    weights: dict[Expr, Expr] = {}
    for term in Add.make_args(expr):
        weight, function = term.as_independent(*xs, as_Add=False)
        weights[function] = weights.get(function, S.Zero) + weight
    return weights


def with_parameters(dist: Distribution, given: dict[str, object]) -> Distribution:
    other = dist.map(lambda value: value)
    other._set(given)
    return other


def as_typed(dist: Distribution, rates: bool = False) -> Distribution:
    """Keep the scales and chances of a distribution from being multiplied out, and with `rates` its rate too."""
    names: Sequence[str] = () if isinstance(dist, continuous.InverseGamma) else SCALES
    if dist.discrete:
        names = ("p", "rate")
    elif rates and not isinstance(dist, continuous.Exponential):
        names = (*SCALES, "rate", "minimum")

    def change(name: str, value: object) -> object:
        if isinstance(value, Distribution):
            return as_typed(value, rates)
        if isinstance(value, list):
            return [change("", item) if isinstance(item, Distribution) else item for item in value]
        return kept(value) if name in names and isinstance(value, Expr) else value

    return with_parameters(dist, {name: change(name, value) for name, value in dist.given.items()})


def density_of(dist: Distribution, at: Expr | Sequence[Expr], rates: bool = False) -> Expr:
    """The density or mass as one expression, times the event that it is not zero. With `rates`, those stay as typed."""
    if not isinstance(at, Expr):
        return _joint_density(dist, at)
    if dist.mixed:
        mass, density = dist.mass_and_density(at)
        is_atom = decided(Not(zero_event(mass)))
        return If(is_atom, substitute(mass, {is_atom: S.One}) if is_atom.args else mass, density)
    if isinstance(dist, composed.Mixture):
        return Add(*(w * density_of(one, at, rates) for w, one in zip(dist.p, dist.dists, strict=True))) / dist.total
    if type(dist) is discrete.Bernoulli and symbols(at) and not contains(dist.p, If):
        return dist.allows(at) * discrete.Binomial.pdf(dist, at)
    allowed = dist.map(plain).allows(plain(at))
    if allowed is FALSE or (dist.open_ends and not symbols(at) and at in dist.support):
        return dist.density(at)
    is_uniform = isinstance(dist, continuous.Beta) and set(dist.map(plain).given.values()) == {1}
    return allowed if is_uniform else allowed * _textbook_density(dist, at, rates)


def _joint_density(dist: Distribution, at: Sequence[Expr]) -> Expr:
    if isinstance(dist, Dirichlet):
        shares = [*at, 1 - Add(*at)][: dist.length]
        front = Gamma(Add(*dist.alphas)) / Mul(*map(Gamma, dist.alphas))
        return front * Mul(*(x ** (a - 1) for x, a in zip(shares, dist.alphas, strict=True))) * Less(S.Zero, shares[-1])
    assert isinstance(dist, Multivariate)
    return dist.joint(at)


def _textbook_density(dist: Distribution, at: Expr, rates: bool) -> Expr:
    """A family's formula, kept from the forms into which SymPy would put it."""
    if isinstance(dist, continuous.Normal) and (dist.sd**2).is_Add:  # SymPy would multiply the 2 into the sum
        return exp(Mul(-S.Half, (at - dist.mean) ** 2, 1 / dist.sd**2)) / (sqrt(2 * pi) * dist.sd)
    formula = as_typed(dist, rates).pdf(at)
    if isinstance(dist, discrete.NegativeBinomial):  # with r = 1 its coefficient cancels
        formula = formula.xreplace({Gamma(at + 1): Factorial(at)})
    if isinstance(chance := dist.given.get("p"), Rational):
        formula = formula.xreplace({1 - kept(chance): kept(1 - chance)})
    elif isinstance(chance, Expr) and chance.as_numer_denom()[1].is_Add:
        formula = formula.xreplace({1 - chance: (1 - chance).factor()})
    if isinstance(dist, composed.Density) and any(map(unknowns, parts(formula, DefiniteIntegral))):
        return unconditional(Integrator().resolve(formula))  # its constant varies
    if isinstance(dist, discrete.Poisson) or rates and isinstance(dist, continuous.Gamma | continuous.InverseGamma):
        factors = Mul.make_args(formula)  # in the exponent, rates are to add up
        return Mul(*(plain(factor, named=False) if isinstance(factor, exp) else factor for factor in factors))
    return formula


def filled(dist: Distribution, formula: Callable[..., Expr | None], *at: Expr) -> Form | None:
    """Apply one of a family's formulas to letters, and show the real parameters in their places.

    At a point, the counts and shapes are worked into the formula, so that it has θ² and not θ^(3-1).
    """
    if not all(isinstance(value, Expr) for value in dist.given.values()) or isinstance(dist, composed.Improper):
        return None
    values: dict[Expr, Expr] = {}

    def letter(value: Expr, kind: type[Dummy] = Dummy) -> Expr:
        values[slot := kind("slot", positive=True)] = value
        return slot

    is_worked = {name: _is_worked_in(name, value, bool(at)) for name, value in dist.given.items()}
    if isinstance(dist, continuous.Uniform) and dist.support == (0, 1):
        is_worked = dict.fromkeys(is_worked, True)
    is_direct = (
        dist.discrete or is_worked.get("rate") and not symbols(dist.given["rate"]) - unknowns(dist.given["rate"])
    )
    lettered = with_parameters(dist, {name: v if is_worked[name] else letter(v) for name, v in dist.given.items()})
    general = formula(lettered, *(value if is_direct or value == 0 else letter(value, Unknown) for value in at))
    if general is None:
        return None
    truths = {
        node.args[0]: truth
        for node in general.atoms(Bend)
        if symbols(node.args[0]) <= values.keys()
        and (
            truth := decided(plain(substitute(node.args[0], {x: values[x] for x in symbols(node.args[0])})))
        ).is_Integer
    }
    general = substitute(unconditional(general), truths)
    if type(dist) is continuous.Beta and not at and dist.symbols > symbols(both := Add(*dist.given.values())):
        general = general.subs(Add(*lettered.given.values()), letter(both))  # k and n - k add up to n
    if at and isinstance(chance := dist.given.get("p"), Rational) and not is_worked["p"]:
        general = general.xreplace({1 - lettered.given["p"]: letter(1 - chance)})
    return Filled(general if at else moment_formula(general), values)


def moment_formula(moment: Expr) -> Expr:
    """A family's mean or variance as a table gives it: in one piece, and without the cases in which it degenerates."""
    formula = split_support(moment)[0]
    if contains(formula, If):
        return formula.xreplace({node: node.args[1] for node in parts(formula, If)}).factor(*in_order(symbols(formula)))
    return factor_terms(formula) if formula.is_Add else formula


def _is_worked_in(name: str, value: Expr, at_a_point: bool) -> bool:
    """Whether to show a parameter in its place would be idle arithmetic: x - 0, x - (-1), 1/1², or 1/(1/12)."""
    if value.is_infinite or name == "rate" and (value.is_Rational and value.p == 1 or at_a_point and unknowns(value)):
        return True
    if at_a_point:
        return name in SHAPES or value in (0, 1) or bool(value.is_Rational and value < 0)
    return value == 0 and name not in ("mean", "lower") or value == 1 and name in SCALES


def density_form(dist: Distribution, at: Expr) -> Form:
    """The density or mass at a known point."""
    if dist.mixed or symbols(plain(at)) and unknowns(plain(at)):
        return split_support(density_of(dist, at))[0] if not dist.mixed else density_of(dist, at)
    if isinstance(dist, composed.Mixture):
        live = [(w, one) for w, one in zip(dist.p, dist.dists, strict=True) if w * one.map(plain).density(at) != 0]
        return divided(plus([times(w, _with_support(one, at)) for w, one in live]), dist.total)
    if dist.map(plain).allows(at) is FALSE or (dist.open_ends and at in dist.support):
        return dist.density(at)
    if isinstance(dist, composed.Truncated):
        return divided(density_form(dist.dist, at), probability_form(dist.dist, Range(dist.lower, dist.upper)))
    if (mass := _mass_form(dist, at)) is not None:
        return mass
    if unknowns(Add(*(plain(value) for value in dist.given.values() if isinstance(value, Expr)))):
        return split_support(density_of(dist, at))[0]
    is_plain = isinstance(dist, composed.Point | discrete.DiscreteUniform)
    return (None if is_plain else filled(dist, lambda general, x: general.pdf(x), at)) or dist.pdf(at)


def _mass_form(dist: Distribution, at: Expr) -> Form | None:
    """The masses that are better written otherwise than by their family's general formula."""
    if isinstance(dist, discrete.Categorical):
        return divided(dist.pdf(at) * dist.total if symbols(at) else dist.table.get(at, S.Zero), dist.total)
    if isinstance(dist, discrete.Bernoulli) and at in (0, 1):
        return dist.pdf(at) if at == 1 or symbols(dist.p) or dist.p.is_Integer else Minus(S.One, dist.p)
    if type(dist) is discrete.Binomial and at.is_Integer and dist.n.is_Integer and 0 < at < dist.n:
        if dist.p == S.Half:
            return times(Choose(dist.n, at), Raised(dist.p, dist.n))
        if dist.p.is_Mul:
            return times(Choose(dist.n, at), raised(dist.p, at), raised(1 - dist.p, dist.n - at))
    if isinstance(dist, discrete.Poisson) and dist.rate.is_Mul and at.is_Integer and at > 1:
        return times(Frac(Raised(dist.rate, at), Factorial(at)), exp(-dist.rate))
    return None


def _with_support(dist: Distribution, at: Expr) -> Form:
    return times(density_form(dist, at), dist.map(plain).allows(at))


def probability_form(dist: Distribution, region: Range) -> Form:
    """The probability of a range: a few masses added, or else by the distribution function."""
    if isinstance(dist, composed.Mixture):
        terms = [(w, one) for w, one in zip(dist.p, dist.dists, strict=True) if w * one.probability(region) != 0]
        return divided(plus([times(w, probability_form(one, region)) for w, one in terms]), dist.total)
    closed, (low, high) = unconditional(dist.map(plain).probability(region.map(plain))), dist.support
    if closed in (0, 1):
        return closed
    if dist.values is not None and not isinstance(dist, composed.Truncated):
        held = [(decided(region.holds(value)), value) for value in dist.values]
        return plus([times(truth, density_form(dist, value)) for truth, value in held if truth is not FALSE])
    lower, upper = region.whole() if dist.discrete else (region.lower, region.upper)
    lower, upper = (
        end if decided(AtMost(*map(plain, pair))) is TRUE else own
        for end, own, pair in ((low, lower, (lower, low)), (high, upper, (high, upper)))
    )
    is_summed = dist.discrete and not isinstance(dist, discrete.Geometric | discrete.DiscreteUniform)
    if is_summed and (added := _by_masses(dist, lower, upper)) is not None:
        return added
    if isinstance(dist, composed.Truncated):
        inner = probability_form(dist.dist, Range(lower, upper))
        if decided(All(AtMost(low, lower), AtMost(lower, upper), AtMost(upper, high))) is TRUE:
            return divided(inner, probability_form(dist.dist, Range(dist.lower, dist.upper)))
    return _by_distribution_function(dist, lower, upper, closed)


def _by_masses(dist: Distribution, lower: Expr, upper: Expr) -> Form | None:
    """The masses in a range of whole numbers, or 1 less those outside it, if either are few."""
    low, high = dist.support
    inside, before, after = _listed(lower, upper), _listed(low, lower - 1), _listed(upper + 1, high)
    rest = None if before is None or after is None else before + after
    if inside is not None and (rest is None or len(inside) <= len(rest) + 1):
        return _masses(dist, inside)
    if rest is not None and len(rest) <= MOST_TERMS:
        return Minus(S.One, _masses(dist, rest))
    return None


def _by_distribution_function(dist: Distribution, lower: Expr, upper: Expr, closed: Expr) -> Form:
    """F(upper) - F(lower), with the numbers standing in it. Where that cannot be shown, it is the `closed` value."""
    low, high = dist.support
    ends = [end for end, own in ((lower - int(dist.discrete), low - int(dist.discrete)), (upper, high)) if end != own]
    is_inside = decided(All(AtMost(*map(plain, (lower, upper))), *(dist.map(plain).allows(plain(end)) for end in ends)))
    if is_inside is not TRUE or not ends or dist.cdf(Dummy(positive=True)) is None:
        return closed
    if isinstance(dist, discrete.DiscreteUniform):
        return divided(upper - lower + 1, high - low + 1)
    if isinstance(dist, continuous.Uniform):  # a length over a length
        return divided(_length(lower, upper), _length(low, high))
    if len(ends) == 1:
        return filled(dist, lambda one, x: one.cdf(x) if lower == low else _upper_tail(one, x), ends[0]) or closed
    below, through = (filled(dist, lambda one, x: one.cdf(x), end) for end in ends)
    return closed if below is None or through is None else Minus(through, below)


def _length(lower: Expr, upper: Expr) -> Form:
    return upper - lower if symbols(upper - lower) or not lower.is_positive else Minus(upper, lower)


def _masses(dist: Distribution, values: Sequence[Expr]) -> Form:
    """The masses at some values, added. A run of more than a few takes a sum sign."""
    if len(values) <= FEW_MASSES or dist.symbols or values[-1] - values[0] != len(values) - 1:
        return plus([_with_support(dist, value) for value in values])
    j = StandIn.on("j", values[0], values[-1], True)
    return IntegralForm(split_support(density_of(dist, j))[0], [j])


def _upper_tail(dist: Distribution, x: Expr) -> Expr | None:
    """Tables list the lower tail, so 1 - Φ(z) is written where the upper tail has no elementary formula."""
    is_tabled = isinstance(dist, continuous.Symmetric | continuous.Beta | continuous.LogNormal)
    return 1 - below if is_tabled and (below := dist.cdf(x)) is not None else dist.sf(x)


def _listed(first: Expr, last: Expr) -> list[Expr] | None:
    count = last - first + 1 if first.is_finite and last.is_finite else S.Zero if first == last else oo
    return [first + j for j in range(count)] if count.is_Integer and count <= MOST_TERMS else None


def in_letters(dist: Distribution) -> Distribution | None:
    """The family of a distribution, with a letter for each parameter."""
    if type(dist) not in FAMILIES.values() or not all(isinstance(value, Expr) for value in dist.given.values()):
        return None
    if isinstance(dist, composed.Improper | composed.Point | composed.Shifted):
        return None
    return with_parameters(dist, {name: Parameter(dist.letter(name), positive=True) for name in dist.given})


def range_of(event: Expr, x: Unknown) -> Range | None:
    """Return the one range of x on which an event holds, if it is one."""
    if isinstance(event, Less | AtMost) and x in event.args and x not in symbols(event.args[event.args[0] == x]):
        left, right = event.args
        is_strict = isinstance(event, Less)
        return Range(upper=right, open_upper=is_strict) if left == x else Range(left, open_lower=is_strict)
    sides = event.args if isinstance(event, All) and len(event.args) == 2 else ()
    if len(both := [region for side in sides if (region := range_of(side, x)) is not None]) == 2:
        above, below = sorted(both, key=lambda region: region.lower is -oo)
        if above.upper is oo and below.lower is -oo:
            return Range(above.lower, below.upper, above.open_lower, below.open_upper)
    return found[0] if len(found := ranges_of(event, x)) == 1 else None


def ranges_of(event: Expr, x: Unknown) -> list[Range]:
    """The ranges of x that make up an event, or none if they cannot be found."""
    try:
        found = pieces(plain(event), x) if not x.mixed and x.values is None else []
    except (Declined, TooLarge):
        return []
    if any(one.guard is not TRUE or one.value is not S.One for one in found):
        return []
    return [
        Range(-oo if one.lower == x.lower else one.lower, oo if one.upper == x.upper else one.upper) for one in found
    ]


def simplest(event: Expr) -> Expr:
    """Solve an event for its one variable, where it is a range."""
    if len(held := unknowns(event)) != 1 or (region := range_of(All(*conjuncts(event), TRUE), *held)) is None:
        return event
    return decided(region.holds(*held))


def stated_range(support: Expr, xs: Iterable[Unknown]) -> Expr:
    """Write a support as it is printed beside a density: each variable between its two ends."""
    stated, rest = (
        [],
        [event for event in conjuncts(support) if not (isinstance(event, Whole) and event.args[0].is_Symbol)],
    )
    for x in xs:
        own = [event for event in rest if unknowns(event) == {x}]
        if (
            x.values is not None
            or x.count == 2
            and not own
            or (region := range_of(All(*own), x) if own else Range()) is None
        ):
            continue
        lower, upper = x.lower if region.lower is -oo else region.lower, x.upper if region.upper is oo else region.upper
        lower = x.lower if decided(AtMost(lower, x.lower)) is TRUE else lower
        upper = x.upper if decided(AtMost(x.upper, upper)) is TRUE else upper
        strict = [region.open_lower, region.open_upper] if x.discrete else [True, True]
        stated.append(Range(lower, upper, *strict).holds(x))
        rest = [event for event in rest if event not in own]
    return All(*stated, *rest)


def is_open(kernel: Expr, x: Unknown) -> bool:
    """Whether the kernel shows all its dependence on x."""
    return not any(isinstance(named, Defined) and x in named.arguments for named in symbols(kernel))


def is_point(event: Expr, x: Unknown) -> Expr | None:
    """Return c if the event says that x = c."""
    if not isinstance(event, Equal):
        return None
    if x in event.args and x not in symbols(other := event.args[event.args[0] == x]):
        return other
    terms = collect(event.gap, {x}) if x.is_real else {}
    return -terms.get(S.One, S.Zero) / terms[x] if terms.keys() <= {x, S.One} and terms.get(x) in (1, -1) else None
