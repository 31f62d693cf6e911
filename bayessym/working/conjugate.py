"""Reading a named posterior off its kernel, each parameter from its formula (Gelman et al. 2013, ch. 2-3)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sympy import Add, Expr, S, exp, log

from bayessym.algebra.events import All, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import collect, merged, powers, product, substitute
from bayessym.algebra.signs import nonnegative, positive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Letter, Unknown, in_order, size, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions import continuous as families
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Mixture, Point, Truncated
from bayessym.distributions.multivariate import Dirichlet, InverseWishart, MvNormal
from bayessym.exact.family_recognition import name_of
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Matrix, Variable, with_numbers
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import (
    UNNAMED,
    Array,
    Block,
    Defined,
    Determinant,
    Family,
    Filled,
    Form,
    Frac,
    Given,
    JointNormal,
    Mean,
    Minus,
    Observed,
    Plus,
    Raised,
    Spelled,
    Subject,
    Times,
    Trace,
    Transposed,
    applied,
    by,
    defined,
    density,
    divided,
    plain,
    plus,
    slot,
    times,
)
from bayessym.working import general
from bayessym.working.completing_squares import completed, letters_for, quadratic_in
from bayessym.working.formulas import apart, by_functions, collected, density_of, split_support, with_parameters
from bayessym.working.integrals import integrate
from bayessym.working.kernel_matching import naming, student_parameters
from bayessym.working.legibility import fitting, is_rounded, is_short, is_simple
from bayessym.working.regression import shown_array
from bayessym.working.scene import Part, Scene, Update, is_in_unit, rejoined, simplex_of, whole_of
from bayessym.working.sheet import Law, Sheet, Tally, cited

LONGEST_GAIN = 5  # nodes; a longer update gets a letter of its own


def statement(xs: Sequence[Unknown], given: Given, *families_: Form, subjects: Sequence[Expr] = ()) -> Chain:
    """x | D ~ the first distribution, which is the same as each later one."""
    notation = density(xs, given)
    chain = Chain(Subject(type(notation)(tuple(subjects) or notation.subjects, notation.at, given)))
    chain.sim(fitting(families_[0]))
    for family in families_[1:]:
        chain.eq(family)
    return chain


def with_formulas(dist: Distribution, xs: Sequence[Unknown], formulas: Mapping[str, Form | list[Form]]) -> Form:
    """A named distribution with formulas standing for some of its parameters."""
    values: dict[Expr, Form] = {}

    def stand_in(formula: Form | list[Form]) -> object:
        if isinstance(formula, list):
            return [*map(stand_in, formula)]
        values[symbol := slot()] = formula
        return symbol

    given = {name: stand_in(formulas[name]) if name in formulas else at for name, at in dist.given.items()}
    lettered = with_parameters(dist, given)
    return Filled(Family(lettered, xs), values)


@dataclass(frozen=True)
class Kernels:
    """The likelihood and the prior of one variable, each up to a constant, and the chain that has multiplied them."""

    x: Variable
    likelihood: Expr
    prior: Expr
    chain: Chain


def scalar(sheet: Sheet, scene: Scene, dist: Distribution, kernels: Kernels) -> Law:
    """Finish Bayes' theorem for one variable, the product of whose kernels is that of `dist`."""
    x, like, weight, chain = kernels.x, kernels.likelihood, kernels.prior, kernels.chain
    inner = dist.dist if isinstance(dist, Truncated) else dist
    if isinstance(inner, families.Normal) and (found := _normal(sheet, scene, dist, kernels)):
        return found
    kernel = like * weight
    named_numbers = {s: slot() for s in symbols(like) if isinstance(s, Defined) and s.look is None and not s.arguments}
    like = substitute(
        collected(plain(substitute(like, named_numbers), named=False)), {at: s for s, at in named_numbers.items()}
    )
    if isinstance(dist, families.Gamma) and (rewritten := _as_exponentials(like, x)) != like:
        chain.eq(fitting(by(like := rewritten, weight)), Why.AS_EXPONENTIAL)
    if like is not S.One and weight is not S.One:
        chain.eq(fitting(_with_one_rate(collected(like * plain(weight, named=False)), x)), Why.COLLECT)
    if dist.discrete:  # the factorials cancel
        chain.prop(fitting(apart(split_support(density_of(dist, x))[0], [x])[1]), Why.DROP, (x,))
    prior, gains = _as_family(scene.dist(x), dist), _gains(dist, x, like)
    if prior is None or gains is None:
        dist, formulas = sheet.readable(dist), _read_off(kernel, x) if isinstance(dist, families.Normal) else {}
        formulas = formulas or student_parameters(sheet, density([x], scene.given), kernel, dist)
        named = statement(
            [x], scene.given, *([with_formulas(dist, [x], formulas)] if formulas else []), Family(dist, [x])
        )
        sheet.add(naming(sheet, dist, x, named, is_normalised=False))
        return Law((x,), scene.given, dist, source=named)
    family = families.Gamma if isinstance(dist, families.Gamma) else type(dist)
    tallies = _tallies(prior, gains)
    sums = {name: _update(prior[name], gain) for name, gain in gains.items()}
    values = {name: prior[name] + gain for name, gain in gains.items()}
    is_known = not any(symbols(plain(value)) for value in values.values())
    is_short_update = all(size(gain) <= LONGEST_GAIN for gain in gains.values())
    if is_known or is_short_update and not any(isinstance(s, Defined) for s in symbols(like)):
        dist = (
            sheet.readable(family(**values).map(lambda value: simplified(plain(value))))
            if is_known
            else family(**values)
        )
        shown = [with_formulas(dist, [x], sums), *([Family(dist, [x])] if is_known else [])]
        sheet.add(st.Kernel(dist, named := statement([x], scene.given, *shown)))
        return Law((x,), scene.given, dist, source=named, tallies=tallies)
    letters = map(letters_for, ("alpha", "beta") if family is families.Beta else "ab")
    defined_ = [sheet.define(form, *own, positive=True) for form, own in zip(sums.values(), letters, strict=True)]
    dist = family(**{name: symbol for name, (symbol, _) in zip(sums, defined_, strict=True)})
    sheet.add(st.Kernel(dist, named := statement([x], scene.given, Family(dist, [x]))))
    sheet.add(st.Where([definition for _, definition in defined_]))
    return Law((x,), scene.given, dist, source=named, tallies=tallies)


def _as_exponentials(kernel: Expr, x: Variable) -> Expr:
    """Write cˣ as exp(x log c), so that it adds to the rate of a gamma."""
    factors = merged(powers(kernel))
    moved = [
        base for base, n in factors.items() if base is not S.Exp1 and x in symbols(n) and not unknowns(plain(base))
    ]
    if not moved:
        return kernel
    exponent = Add(factors.pop(S.Exp1, S.Zero), *(factors.pop(c) * defined(log(c), look=log(c)) for c in moved))
    return product([*factors.items(), (S.Exp1, exponent)])


def _with_one_rate(kernel: Expr, x: Variable) -> Expr:
    """Write exp(-a x - b x) as exp(-(a + b) x), and likewise with 1/x."""
    factors = merged(powers(kernel))
    weights = by_functions(exponent := factors.get(S.Exp1, S.Zero), [x])
    if not exponent.is_Add or weights.keys() not in ({x}, {1 / x}):
        return kernel
    ((function, weight),) = weights.items()
    share = S.Half if all(term.as_coeff_Mul()[0].q == 2 for term in Add.make_args(weight)) else S.One
    rate = defined(-weight / share, look=-weight / share, arguments=in_order(unknowns(weight)), positive=True)
    return product((factors | {S.Exp1: -share * rate * function}).items())


def _tallies(prior: dict[str, Expr], gains: dict[str, Expr]) -> tuple[Tally, Tally] | None:
    """The mean of a beta or a gamma is a total over a weight, and the data add to each."""
    if "scale" in gains:
        return None
    before, added = (
        Tally(one["alpha"], one["alpha"] + one["beta"]) if "alpha" in one else Tally(one["shape"], one["rate"])
        for one in (prior, gains)
    )
    is_plain = all(size(part) <= LONGEST_GAIN for one in (before, added) for part in (one.total, one.weight))
    weighs = all(positive(plain(one.weight)) for one in (before, added))
    return (before, added) if is_plain and weighs and all(nonnegative(plain(gain)) for gain in gains.values()) else None


def as_weighted_average(sheet: Sheet, notation: Form) -> None:
    """Say of a conjugate mean that has just been found how it weighs the prior and the data."""
    if not isinstance(notation, Mean) or not notation.of.is_Symbol or notation.given != Given(sheet.seen):
        return
    law = sheet.known.laws.get(((notation.of,), sheet.relevant([notation.of], notation.given)))
    if law is None or law.tallies is None or law.tallies[1].total == 0 or not sheet.is_new(st.MeanAsAverage):
        return
    whole = Add(*(one.weight for one in law.tallies))
    if is_rounded(whole):  # weights such as 1/(1.386 + 1) teach nothing
        return
    terms = [Times([Frac(one.weight, whole), divided(one.total, one.weight)], True) for one in law.tallies]
    sheet.add(st.MeanAsAverage(Chain(notation).eq(Plus(terms))))


def _read_off(kernel: Expr, x: Variable) -> dict[str, Form]:
    """The mean and variance in exp(-n (x - m)²/(2σ²)), as they stand there."""
    terms = collect(merged(powers(kernel)).get(S.Exp1, S.Zero), {x})
    if x**2 not in terms or terms[x**2].is_Add:
        return {}
    variance = -1 / (2 * terms[x**2])
    return {"mean": terms.get(x, S.Zero) * variance, "var": variance}


def _gains(dist: Distribution, x: Variable, like: Expr) -> dict[str, Expr] | None:
    """What the likelihood adds to each parameter, read off its powers."""
    exponents = merged(powers(like))
    own, rest = exponents.pop(x, S.Zero), exponents.pop(1 - x if isinstance(dist, families.Beta) else S.Exp1, S.Zero)
    if exponents:
        return None
    if isinstance(dist, families.Beta):
        return {"alpha": own, "beta": rest}
    is_inverse = isinstance(dist, families.InverseGamma)
    rate = Add(*(-term * (x if is_inverse else 1 / x) for term in Add.make_args(rest)))
    return (
        None if x in symbols(rate) else {"shape": -own, "scale": rate} if is_inverse else {"shape": own, "rate": rate}
    )


def _as_family(prior: Distribution, posterior: Distribution) -> dict[str, Expr] | None:
    """The prior's parameters as a member of the posterior's family, if it is one."""
    if isinstance(posterior, families.Beta):
        if isinstance(prior, families.Uniform) and prior.support == (0, 1):
            return {"alpha": S.One, "beta": S.One}
        return dict(prior.given) if isinstance(prior, families.Beta) else None
    if isinstance(posterior, families.Gamma) and isinstance(prior, families.Gamma):
        return {"shape": prior.shape, "rate": prior.rate}
    return dict(prior.given) if type(prior) is type(posterior) is families.InverseGamma else None


def _update(before: Expr, gain: Expr) -> Form:
    return Plus([before, gain])


def _normal(sheet: Sheet, scene: Scene, dist: Distribution, kernels: Kernels) -> Law | None:
    """Complete the square: precisions add, and the mean is the precision-weighted average of the centres."""
    x, like, chain = kernels.x, kernels.likelihood, kernels.chain
    if (quadratic := quadratic_in(x, like, kernels.prior)) is None:
        return None
    precisions, pulls = quadratic.precisions, quadratic.pulls
    if (square := sheet.known.squares.get(quadratic.key)) is not None:
        chain.prop(exp(-((x - square.centre) ** 2) / (2 * square.variance)), *cited(square.source))
    else:
        powers_of_x = Minus(
            times(plus(pulls), x) if pulls else None, times(Spelled(S.Half, False), plus(precisions), x**2)
        )
        chain.prop(fitting(applied(exp, times(quadratic.unit, powers_of_x))), Why.POWERS, x)
        square = completed(sheet, quadratic)
        chain.prop(exp(-((x - square.centre) ** 2) / (2 * square.variance)), Why.SQUARE)
        sheet.add(st.Where(square.definitions))
        sheet.known.squares[quadratic.key] = replace(square, definitions=())
    centre, spread = square.centre, square.variance
    lettered = families.Normal(centre, var=spread)
    numbered = lettered.map(lambda value: simplified(with_numbers(plain(value))))
    is_plain = all(is_numeric(v) or (is_short(v) and symbols(v) == unknowns(v)) for v in numbered.given.values())
    shown: list[Distribution] = [lettered, sheet.readable(numbered)] if is_plain else [lettered]
    if isinstance(dist, Truncated):
        shown = [Truncated(one, dist.lower, dist.upper) for one in shown]
    named = statement([x], scene.given, *(Family(one, [x]) for one in shown))
    sheet.add(st.Kernel(dist, named))
    prior = scene.dist(x)
    if isinstance(prior, families.Normal) and len(precisions) == 2 and dist.support == prior.support and not scene.held:
        data = in_lowest_terms(pulls[0] / precisions[0]) if pulls and like is not S.One else None
        if data is not None and (symbols(data) or is_simple(data) and sheet.style.keeps(data)):
            average = Frac(Plus([Times([precisions[0], data]), Times([precisions[1], prior.mean])]), Plus(precisions))
            sheet.add(
                st.WeightedAverage(centre, data, prior.mean, precisions[0], precisions[1], [Chain(centre).eq(average)])
            )
    has_letters = any(isinstance(s, Letter) for s in lettered.map(plain).symbols)
    return Law((x,), scene.given, shown[0 if has_letters else -1], source=named)


def vector(sheet: Sheet, scene: Scene, xs: Sequence[Variable], kernel: Expr, chain: Chain) -> Law | None:
    """A Dirichlet prior gains the counts."""
    if (whole := simplex_of(xs[0])) is None:
        return None
    prior, exponents = scene.dist(whole), merged(powers(plain(kernel)))
    shares = elements(whole)
    if not isinstance(prior, Dirichlet) or len(xs) != whole.length - 1 or exponents.keys() - set(shares):
        return None
    dist = Dirichlet([exponents.get(share, S.Zero) + 1 for share in shares])
    chain.eq(collected(plain(kernel)), Why.COLLECT)
    sums = {
        "alphas": [_update(before, after - before) for before, after in zip(prior.alphas, dist.alphas, strict=True)]
    }
    named = statement(xs, scene.given, with_formulas(dist, xs, sums), Family(dist, xs))
    sheet.add(st.Kernel(dist, named))
    return Law(tuple(xs), scene.given, dist, source=named)


def _vectors(part: Part) -> list[list[Expr]]:
    values = part.draws.values
    return [elements(row) for row in (values if isinstance(values, list) else [values]) if row is not None]


def normal_mean(sheet: Sheet, scene: Scene, xs: Sequence[Variable], observed: Sequence[Part]) -> Law:
    """For n draws of N(θ, Σ) and θ ~ N(m₀, V₀): Vₙ = (V₀⁻¹ + n Σ⁻¹)⁻¹ and mₙ = Vₙ (V₀⁻¹ m₀ + n Σ⁻¹ ȳ)."""
    if not is_in_unit(xs[0]) or len({part.target for part in observed}) > 1 or observed[0].target is None:
        raise Declined
    prior, model = scene.dist(whole_of(xs[0])), scene.dist(observed[0].target)
    if not isinstance(prior, MvNormal) or not isinstance(model, MvNormal) or model.mean != list(xs):
        raise Declined
    if prior.length != len(xs) or any(part.draws.counts is not None for part in observed):
        raise Declined
    draws = [row for part in observed for row in _vectors(part)]
    n, inverse = S(len(draws)), partial(Raised, exponent=S.NegativeOne)
    given = [
        Block(["m_0", "mu_0"], Array([[m] for m in prior.mean])),
        Block(["V_0", "C_0"], Array(prior.cov)),
        Block(["Sigma", "C"], Array(model.cov)),
        Block([f"{observed[0].target.name}_bar"], Array([[Add(*column) / n] for column in zip(*draws, strict=True)])),
    ]
    start, spread, noise, average = given
    first = inverse(Plus([inverse(spread), times(n, inverse(noise))]))
    covariance = Block(["V_n", "C_n"], Array(sheet.valuer.matrix(first).tolist()))
    second = times(covariance, Plus([times(inverse(spread), start), times(n, inverse(noise), average)]))
    mean = Block(["m_n", "mu_n"], Array(sheet.valuer.matrix(second).tolist()))
    if symbols(Add(*sheet.valuer.matrix(second))):
        raise Declined
    updated = [
        Chain(block).eq(formula).eq(shown_array(sheet, block.value))
        for block, formula in ((covariance, first), (mean, second))
    ]
    numbers = JointNormal(updated[1].lines[-1].form, updated[0].lines[-1].form, xs)
    named = statement(xs, scene.given, JointNormal(mean, covariance, xs), *[numbers] * (len(xs) == 2))
    sheet.add(
        st.NormalMeanUpdate(
            n,
            start,
            spread,
            noise,
            average,
            [Chain(one).eq(one.value if one is not average else shown_array(sheet, one.value)) for one in given],
            updated,
            named,
        )
    )
    dist = MvNormal([m for (m,) in mean.value.rows], [list(row) for row in covariance.value.rows])
    return Law(tuple(xs), scene.given, sheet.readable(dist), source=named)


def _deviations(scene: Scene, whole: Matrix, observed: Sequence[Part], role: str) -> list[list[Expr]]:
    """The draws less their known mean, where a matrix is their "cov" or their "precision"."""
    deviations = []
    for part in observed:
        model = None if part.target is None else scene.dist(part.target)
        if not isinstance(model, MvNormal) or scene.free(*model.mean) or part.draws.counts is not None:
            raise Declined
        if model.given.get(role) != [elements(row) for row in whole]:
            raise Declined
        deviations += [[z - m for z, m in zip(row, model.mean, strict=True)] for row in _vectors(part)]
    return deviations


def wishart(sheet: Sheet, scene: Scene, xs: Sequence[Variable], observed: Sequence[Part]) -> Law:
    """Normal vectors of known mean add their number to the degrees of freedom, and their scatter S to the scale.

    The likelihood is |Σ|^(-n/2) exp(-tr(S Σ⁻¹)/2), and the prior |Σ|^(-(ν + p + 1)/2) exp(-tr(Ψ Σ⁻¹)/2) (Gelman et al.
    2013, section 3.6). For a Wishart prior on the precision matrix, S adds to the inverse of the scale.
    """
    whole = xs[0].part_of
    if not isinstance(whole, Matrix) or len(xs) != len(whole.variables):
        raise Declined
    prior, inverse = scene.dist(whole), partial(Raised, exponent=S.NegativeOne)
    is_covariance = isinstance(prior, InverseWishart)
    deviations = _deviations(scene, whole, observed, "cov" if is_covariance else "precision")
    matrix, n = Block([whole.name], Array([elements(row) for row in whole]), is_declared=True), S(len(deviations))

    def kernel(count: Expr, scale: Form) -> Form:
        trace = Trace(times(scale, inverse(matrix) if is_covariance else matrix))
        volume = Raised(Determinant(matrix), (-count if is_covariance else count) / 2)
        return times(volume, applied(exp, Minus(None, times(Spelled(S.Half, False), trace))))

    data = Block(["Z", "R"], Array(deviations))
    scatter = Block(["S", "C"], Array(sheet.valuer.matrix(outer := times(Transposed(data), data)).tolist()))
    notation = Observed(rejoined(observed), scene.context(xs, observed).holding(*xs))
    stated = [Chain(data).eq(fitting(data.value)), Chain(scatter).eq(outer).eq(scatter.value)]
    sheet.add(st.TraceForm(data, stated, Chain(notation, xs).prop(kernel(n, scatter))))

    scale = Block(["Psi", "S_0"] if is_covariance else ["W", "V"], Array(prior.scale))
    spread, count = (
        (scale, prior.df + prior.length + 1) if is_covariance else (inverse(scale), prior.df - prior.length - 1)
    )
    total = Plus([spread, scatter])
    both = Chain(by(kernel(n, scatter), kernel(count, spread))).eq(kernel(count + n, total))
    formula = total if is_covariance else inverse(total)
    updated = Block([f"{scale.wishes[0]}_n", "S_n"], Array(sheet.valuer.matrix(formula).tolist()))
    dist = type(prior)(prior.df + n, [list(row) for row in updated.value.rows])
    named = statement(xs, scene.given, Family(dist, xs))
    df = Chain(Plus([prior.df, n]), inline=True).eq(dist.df)
    definitions = Chain(scale).eq(scale.value), Chain(updated).eq(formula).eq(updated.value)
    sheet.add(st.WishartUpdate(prior.df, definitions[0], both, df, definitions[1], named))
    return Law(tuple(xs), scene.given, dist, source=named)


def mixture(sheet: Sheet, update: Update) -> Law:
    """Each component is updated by itself, and its weight is multiplied by its own marginal likelihood."""
    scene, (x,) = update.scene, update.xs
    prior = scene.dist(x)
    if any(isinstance(one, Mixture) or one.mixed and not isinstance(one, Point) for one in prior.dists):
        raise Declined
    pure = Variable.on(x.name, x.lower, x.upper, x.discrete) if x.mixed else x
    found = sheet.evidence(update.seen, update.context.holding(x), None if x.mixed else [x])
    if update.is_opening:
        sheet.add(st.PosteriorHeading())
    like, support = split_support(found.value)
    sheet.add(st.MixturePrior(x, like))
    masses, components = [], []
    for j, part in enumerate(prior.dists, 1):
        chain = Chain(UNNAMED)
        updated: Distribution | None
        if isinstance(part, Point):
            value, updated = sheet.worked_out(at := Filled(like * support, {x: part.at})), part
            chain.eq(at)
        else:
            formula, own = split_support(density_of(part, x, rates=True))
            body = (collected(like * formula) * All(support, own)).xreplace({x: pure})
            value = integrate(sheet, chain, plain(body) if x.mixed else body, [pure], None)
            updated = name_of(plain(body), pure)
        if updated is None or not is_numeric(plain(value)) and unknowns(plain(value)):
            raise Declined
        chain.left = mass = defined(sheet.worked_out(value), f"c_{j}", f"I_{j}", positive=True)
        updated, chain = sheet.readable(updated), sheet.end(chain, mass.value)
        is_point = isinstance(part, Point)
        sheet.add(
            st.PointComponent(part.at, chain)
            if is_point
            else st.Component(Family(part, [x]), Family(updated, [x]), chain)
        )
        masses.append(mass)
        components.append(updated)
    weights = [weight / prior.total for weight in prior.p]
    shares = [
        defined(simplified(v), f"w_{j}", f"u_{j}")
        for j, v in enumerate(general.posteriors([m.value for m in masses], weights), 1)
    ]
    chains = []
    for share, mass, weight in zip(shares, masses, weights, strict=True):
        chain = Chain(share).eq(
            divided(times(weight, mass), plus([times(*pair) for pair in zip(weights, masses, strict=True)]))
        )
        chains.append(sheet.end(chain, share.value))
    shown: list[Expr] = [*shares]
    if all(is_numeric(w.value) for w in shares):
        cells = zip(shares, sheet.column([w.value for w in shares]), strict=True)
        shown = [cell if isinstance(cell, Expr) else defined(w.value, look=cell) for w, cell in cells]
    dist = Mixture(shown, components)
    dist.total = S.One
    named = statement([x], scene.given, Family(dist, [x]))
    sheet.add(st.MixtureWeights(chains, named))
    return Law((x,), scene.given, dist, source=named)
