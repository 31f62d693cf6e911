"""The probability of observations, with whatever is not given integrated out against its prior."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sympy import Add, Expr, Mul, S

from bayessym.algebra.events import All, Dirac, Equal, Less, is_numeric
from bayessym.algebra.rewrite import merged, powers
from bayessym.algebra.special import Gamma
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.composed import Density, Truncated
from bayessym.exact.chains import LONG_CHAIN
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Matrix, Variable, Vector
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import Defined, Form, Frac, Given, IntegralForm, Observed, Seen, density, plain, times
from bayessym.working import finite, joint_normal, plates, regression, switched_priors
from bayessym.working.completing_squares import gaussian_integral
from bayessym.working.data_sums import sums_in, with_sums
from bayessym.working.formulas import apart, collected, density_of, split_support
from bayessym.working.iid_likelihood import chain_of, product_of
from bayessym.working.integrals import integral_form, integrate
from bayessym.working.legibility import fits, fitting
from bayessym.working.normalising import normalised
from bayessym.working.scene import Component, Part, Scene, is_in_unit, rejoined, simplex_of, weight_of, whole_of
from bayessym.working.sheet import Found, Law, Sheet
from bayessym.working.variable_order import FEW_CASES, is_finite, outer_group, rows_of

About = Sequence[Unknown] | None


def evidence(sheet: Sheet, seen: Sequence[Seen], given: Given, about: About) -> Found:
    scene = sheet.scene(given, seen)
    latent = frozenset().union(*(component.variables for component in scene.components))
    context = scene.context(latent, scene.parts)
    notation = Observed(rejoined(scene.parts), context)
    known = sheet.known.likelihoods.get(notation)
    moving = set(known.chain.variables) if known and known.chain else set()
    if known is None or not (known.is_exact or (about is not None and set(about) <= moving)):
        about = None if about is None else [x for x in about if x in context.held] or None
        sheet.known.likelihoods[notation] = _new(sheet, sheet.scene(context, notation.seen), notation, about)
    return sheet.known.likelihoods[notation]


def _new(sheet: Sheet, scene: Scene, notation: Observed, about: About) -> Found:
    if not scene.components:
        return direct(sheet, scene, notation, about)
    if (found := sheet.attempt(lambda: plates.evidence(sheet, scene, notation, about))) is not None:
        return found
    if any(map(_is_a_long_hidden_chain, scene.components)):  # case by case, it would fill a book
        raise Declined
    loose = [part for part in scene.parts if not scene.bears_on(part)]
    if loose or len(scene.components) > 1:
        return _independent(sheet, notation, [loose] * bool(loose) + [c.parts for c in scene.components], about)
    (component,) = scene.components
    if all(part.target is None for part in component.parts):
        found = sheet.show(sheet.mean(weight_of(scene, component.parts), notation.given))
        return Found(notation, found.value, found.form, found.chain)
    if all(map(is_finite, component.variables)) and len(component.variables) > 1:
        return finite.evidence(sheet, scene, notation)
    group = outer_group(sheet, scene, component)
    if len(group) == 1 and is_finite(group[0]) and rows_of(group) <= 2 * FEW_CASES:
        return finite.by_hypotheses(sheet, group[0], notation)[0]
    if len(component.variables) == 1 and switched_priors.can_update(scene, group[0]) and not notation.given.held:
        return switched_priors.evidence(sheet, scene, group[0], notation)
    found = _by_matrices(sheet, scene, group, notation, about) if len(group) > 1 else None
    return found or _integrated(sheet, scene, group, notation, about)


def _by_matrices(
    sheet: Sheet, scene: Scene, group: Sequence[Variable], notation: Observed, about: About
) -> Found | None:
    found = sheet.attempt(lambda: regression.evidence(sheet, scene, group, notation, about))
    return found or sheet.attempt(lambda: joint_normal.evidence(sheet, scene, group, notation))


def _is_a_long_hidden_chain(component: Component) -> bool:
    """Whether there are many finite links, and unknown parameters beside them."""
    links = sum(is_finite(x) and x.part_of is None for x in component.variables)
    return links >= LONG_CHAIN and not all(map(is_finite, component.variables))


def direct(sheet: Sheet, scene: Scene, notation: Observed, about: About, shown: bool = True) -> Found:
    """Every parameter is given, so the densities multiply. Unless `shown`, the caller displays the chain."""
    if contains(weight_of(scene, [part for part in scene.parts if part.target is None]), Dirac):
        raise Declined
    for x in (part.target for part in scene.parts if isinstance(part.target, Variable)):
        if shown and isinstance(scene.dist(x), Density | Truncated) and unknowns(Add(*scene.dist(x).symbols)):
            sheet.attempt(partial(_constant_of_a_draw, sheet, scene, x))
    factors = [product_of(sheet, scene, part) for part in scene.parts]
    chain, value = chain_of(sheet, notation, factors, about)
    if sums_in(value):
        value = collected(with_sums(sheet, value))
        chain.eq(value, Why.NUMBERS)
    step = _lead(scene.parts)(chain)
    if shown and (each := All(*(one.support_of_one for one in factors))) is not S.One and unknowns(chain.where):
        sheet.add(st.SupportOfDraws(each, chain.where))
    if shown:
        sheet.add(step)
    if is_numeric(plain(value)) and about is None and chain.where is S.One:
        found = sheet.found(chain, value)
        return Found(notation, value, found.form, chain, step)
    return Found(notation, value * chain.where, value, chain, step, is_exact=about is None)


def _constant_of_a_draw(sheet: Sheet, scene: Scene, x: Variable) -> Law | None:
    """The constant of a truncated density, or of one given by a formula, belongs to the likelihood."""
    return None if x in scene.known else normalised(sheet, x, scene.context([x]), scene.dist(x))


def _lead(parts: Sequence[Part]) -> type[st.Displayed]:
    draws = [part.draws for part in parts if part.target is not None]
    if any(one.beyond and one.coefficient != 1 for one in draws):
        return st.CensoredCount
    if any(
        one.beyond or any(not isinstance(e, Expr) and hasattr(e, "lower") for e in getattr(one.values, "stored", ()))
        for one in draws
    ):
        return st.CensoredLikelihood
    if len(parts) == 1 and (not draws or draws[0].measured == 1 or _is_one_vector(parts[0])):
        return st.Likelihood
    return st.IndependentDraws if all(not isinstance(part.seen, Expr) for part in parts) else st.ProductRule


def _is_one_vector(part: Part) -> bool:
    return type(part.target) is Vector and not isinstance(part.draws.values, list)


def _independent(sheet: Sheet, notation: Observed, groups: Sequence[Sequence[Part]], about: About) -> Found:
    """Observations that share no unknown multiply."""
    given = notation.given.seeing(*(seen for seen in notation.seen if isinstance(seen, Equal)))
    each = []
    for parts in groups:
        own = {one.seen for part in parts for one in (part, part.whole or part)}
        others = Given(tuple(seen for seen in given.seen if seen not in own), given.held)
        each.append(sheet.evidence(rejoined(parts), others, about))
    value, support = split_support(collected(Mul(*(found.value for found in each))))
    is_exact = all(found.is_exact for found in each)
    chain = Chain(notation, about or (), support).eq(fitting(times(*(found.notation for found in each))))
    sheet.add(st.IndependentParts(chain))
    if is_numeric(plain(value)) and is_exact:
        return sheet.found(chain.eq(times(*(found.form for found in each))), value)
    if about is not None:
        value = apart(value, about)[1]
    (chain.eq if about is None else chain.prop)(fitting(value))
    return Found(notation, value * support, value, chain, is_exact=about is None)


def prior_of(sheet: Sheet, scene: Scene, group: Sequence[Variable], exact: bool) -> tuple[list[Form], Expr]:
    """Return the factors of the prior of some variables as notation, and their product."""
    notations: list[Form] = []
    factors = []
    for x in group:
        if is_in_unit(x):
            if x.position == 0:
                own = [y for y in group if y.part_of is x.part_of]
                notations.append(density(own, scene.context([whole_of(x)])))
                factors.append(unit_density(scene, whole_of(x), own))
            continue
        if x.mixed and (exact or scene.dist(x).mixed or not switched_priors.can_update(scene, x)):
            raise Declined
        inner = sheet.scene(scene.given.holding(*(y for y in group if y != x)), ())
        notations.append(density([x], context := inner.context([x])))
        if exact and isinstance(scene.dist(x), Density | Truncated):  # its constant has a line of its own
            law = normalised(sheet, x, context, scene.dist(x))
            factors.append(law.kernel / law.normaliser * law.support)
        else:
            factors.append(density_of(scene.dist(x), x, exact))
    return notations, Mul(*factors)


def unit_density(scene: Scene, whole: Vector | Matrix, xs: Sequence[Variable]) -> Expr:
    if all(not x.hidden for x in xs):
        return density_of(scene.dist(whole), list(xs))
    raise Declined


def _integrated(sheet: Sheet, scene: Scene, group: Sequence[Variable], notation: Observed, about: About) -> Found:
    """p(D) = ∫ p(D | θ) p(θ) dθ."""
    inner = sheet.evidence(notation.seen, notation.given.holding(*group), None if about is None else [*group, *about])
    priors, prior = prior_of(sheet, scene, group, about is None)
    chain = Chain(notation, about or ()).eq(IntegralForm(times(inner.notation, *priors), group))
    (like, first), (weight, second) = split_support(inner.value), split_support(prior)
    if about is not None:
        like, weight = (apart(one, [*group, *about])[1] for one in (like, weight))
    body = collected(like * weight) * All(first, second)
    value = _dirichlet_integral(sheet, chain, body, group) if about is None else None
    if value is None and len(group) == 1:
        value = gaussian_integral(sheet, chain, body, group[0])
    if value is None:
        value = integrate(sheet, chain, body, group, Why.INSERT)
    whole = st.EvidenceBySum if all(x.discrete for x in group) else st.Evidence
    sheet.add((st.Marginalised if notation.given.held or notation.given.seen else whole)(tuple(group), chain))
    if about is None:
        return sheet.found(chain, value)
    value = apart(value, about)[1]
    if not fits(value):
        function = defined_function(sheet, chain, value, about)
        return Found(notation, function, function, chain, is_exact=False)
    chain.prop(value)
    return Found(notation, value, value, chain, is_exact=False)


def _dirichlet_integral(sheet: Sheet, chain: Chain, body: Expr, xs: Sequence[Variable]) -> Expr | None:
    """∫ ∏ θ_j^(a_j - 1) dθ = ∏ Γ(a_j) / Γ(Σ a_j), over the simplex."""
    if (whole := simplex_of(xs[0])) is None or len(xs) != whole.length - 1:
        return None
    (front, inner), shares = apart(body, xs), elements(whole)
    kernel, support = split_support(inner)
    exponents = merged(powers(plain(kernel)))
    if exponents.keys() - set(shares) or support != Less(S.Zero, shares[-1]):
        return None
    shapes = [exponents.get(share, S.Zero) + 1 for share in shares]
    chain.eq(times(front, integral_form(inner, xs)), Why.INSERT)
    formula = times(front, Frac(times(*map(Gamma, shapes)), Gamma(Add(*shapes))))
    chain.eq(fitting(formula), Why.DIRICHLET_INTEGRAL)
    return sheet.worked_out(formula)


def defined_function(sheet: Sheet, chain: Chain, value: Expr, about: Sequence[Unknown]) -> Defined:
    """A likelihood with no short formula stands for itself in later lines."""
    symbol = Defined("L", positive=True)
    symbol.value, symbol.look = sheet.valuer(chain.left), chain.left
    symbol.arguments = tuple(in_order(set(about) & symbols(plain(value))))
    return symbol
