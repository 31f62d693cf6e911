"""Bayes' theorem: the distribution of the outermost variables, from their likelihood and their prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sympy import Expr, S, oo

from bayessym.algebra.events import All, Equal, Event
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown, size, symbols
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Choice, Density, Mixture, Shifted, Truncated
from bayessym.distributions.continuous import Normal, Weibull
from bayessym.distributions.discrete import NegativeBinomial, Poisson
from bayessym.exact.family_recognition import name_of
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Matrix, Variable
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import Form, Given, by, density, plain, times
from bayessym.working import conjugate, finite, joint_normal, regression
from bayessym.working.evidence import prior_of
from bayessym.working.formulas import apart, collected, is_open, range_of, split_support, stated_range
from bayessym.working.legibility import fitting
from bayessym.working.normalising import by_normalising, normalised
from bayessym.working.scene import Part, Scene, Update, is_in_unit, rejoined, weight_of, whole_of
from bayessym.working.sheet import Found, Law, Sheet
from bayessym.working.variable_order import TABLE_ROWS, is_finite, rows_of

ASIDES = st.Let | st.LetOnRange | st.Restated | st.MapIsMode | st.Objective | st.UnderTheMean | st.Meaning


def law(sheet: Sheet, xs: Sequence[Variable], given: Given) -> Law:
    xs = tuple(xs)
    given = sheet.relevant(xs, given)
    if (xs, given) not in sheet.known.laws:
        scene = sheet.scene(given)
        parts = [part for component in scene.touched(xs) for part in component.parts]
        asides = sheet.steps[sheet.start :]  # what the question has said so far can wait until after the posterior
        is_whole = bool(parts) and not sheet.depth and given == Given(sheet.seen)
        is_opening = is_whole and all(isinstance(step, ASIDES) for step in asides)
        if is_opening:
            del sheet.steps[sheet.start :]
        sheet.depth += 1
        has_headings = is_opening and sheet.is_new(st.PosteriorHeading)
        if is_whole and not has_headings and (is_opening or st.PosteriorHeading in sheet.known.facts):
            sheet.add(st.NextUnknown(xs))
        found = _posterior(sheet, scene, xs, parts, has_headings) if parts else _prior(sheet, scene, xs)
        sheet.depth -= 1
        sheet.known.laws[xs, given] = found
        is_last = not any(isinstance(step, st.QuestionHeading | st.PosteriorAsAnswer) for step in sheet.steps)
        if has_headings or is_opening and is_last:  # later questions share it, so it stands before them all
            sheet.start = len(sheet.steps)
        sheet.steps += asides if is_opening else []
    return sheet.known.laws[xs, given]


def _prior(sheet: Sheet, scene: Scene, xs: tuple[Variable, ...]) -> Law:
    x, given = xs[0], scene.given
    if is_in_unit(x) and all(y.part_of is x.part_of for y in xs):
        return Law(xs, given, scene.dist(whole_of(x)))
    if len(xs) == 1 and len(scene.parents(x)) == 1 and is_finite(x):  # the next link of a chain
        if x.count != 2:
            return replace(sheet.distribution(x, given), xs=xs, subjects=())
        (first,), (second,) = finite.keys_of(xs)
        p = sheet.show(sheet.mean(Equal(x, second), given)).value
        return Law(xs, given, table={(first,): 1 - p, (second,): p})
    if len(xs) > 1 or scene.parents(x):
        if all(map(is_finite, scene.closure(xs))):
            return finite.joint_law(sheet, scene, xs, ())
        kernel, support = split_support(prior_of(sheet, scene, xs, exact=True)[1])
        chain = Chain(density(xs, given), where=stated_range(support, xs)).eq(fitting(kernel))
        sheet.add(st.JointPrior(chain))
        return Law(xs, given, kernel=kernel, support=support, source=chain)
    dist = scene.dist(x)
    if not dist.proper:
        raise Declined
    return normalised(sheet, x, given, dist) if isinstance(dist, Density) else Law(xs, given, dist)


def _posterior(sheet: Sheet, scene: Scene, xs: tuple[Variable, ...], parts: Sequence[Part], is_opening: bool) -> Law:
    update = Update(scene, xs, rejoined(parts), scene.context(scene.closure(xs), parts), is_opening)

    def by_hypotheses() -> Law:
        _head(sheet, is_opening, st.LikelihoodHeading)
        return finite.hypotheses_law(sheet, update)

    def by_matrices() -> Law:
        _head(sheet, is_opening, st.PosteriorHeading)
        found = sheet.attempt(lambda: conjugate.normal_mean(sheet, scene, xs, parts))
        if joint_normal.is_partitioned(scene, xs, parts):
            found = found or sheet.attempt(lambda: joint_normal.law(sheet, scene, xs, parts))
        found = found or sheet.attempt(lambda: regression.law(sheet, scene, xs, parts))
        return found or joint_normal.law(sheet, scene, xs, parts)

    is_hypothesis = len(xs) == 1 and is_finite(xs[0])
    is_cause = is_hypothesis and not scene.parents(xs[0]) and any(part.target is None for part in parts)
    if is_cause and rows_of(xs) <= TABLE_ROWS and (found := sheet.attempt(by_hypotheses)):
        return found
    if all(map(is_finite, scene.closure(xs))) and len(scene.closure(xs)) > 1:
        _head(sheet, is_opening, st.PosteriorHeading)
        return finite.joint_law(sheet, scene, xs, parts)
    if isinstance(xs[0].part_of, Matrix):
        _head(sheet, is_opening, st.PosteriorHeading)
        return conjugate.wishart(sheet, scene, xs, parts)
    is_gaussian = len(xs) > 1 and regression.is_linear_gaussian(scene, frozenset(xs), parts)
    if is_gaussian and (found := sheet.attempt(by_matrices)):
        return found
    if is_hypothesis and (rows_of(xs) <= TABLE_ROWS or xs[0].values is not None):
        return by_hypotheses()
    _head(sheet, is_opening, st.LikelihoodHeading)
    prior = scene.dist(xs[0])
    is_mixture = len(xs) == 1 and isinstance(prior, Mixture) and not isinstance(prior, Choice)
    if is_mixture and (found := sheet.attempt(lambda: conjugate.mixture(sheet, update))):
        return found
    return _by_kernel(sheet, update)


def _head(sheet: Sheet, is_opening: bool, heading: type[st.Heading]) -> None:
    if is_opening:
        sheet.add(heading())


def _by_kernel(sheet: Sheet, update: Update) -> Law:
    """p(θ | D) ∝ p(D | θ) p(θ), and then the kernel is recognised or normalised."""
    scene, xs, seen, context, is_opening = update.scene, update.xs, update.seen, update.context, update.is_opening
    held = sheet.scene(context.holding(*xs), seen)
    is_cut = not held.components and all(part.target is None for part in held.parts)
    if is_cut and not isinstance(weight_of(held, held.parts), Event):
        raise Declined
    if is_cut:  # the observations only rule values out
        if is_opening:
            sheet.steps.pop()
        event = All(*(scene.put(one) for one in seen if isinstance(one, Expr)))
        found = Found(event, event, event)
    else:
        found = sheet.evidence(seen, context.holding(*xs), xs)
    _head(sheet, is_opening, st.PosteriorHeading)
    priors, prior = prior_of(sheet, sheet.scene(context, seen), xs, exact=False)
    if len(priors) > 1 and is_opening:
        sheet.add(st.JointPrior(_joint_prior(sheet, xs, context, priors, prior)))
    (like, first), (weight, second) = split_support(found.value), split_support(sheet.integrator.resolve(prior))
    like, weight, support = apart(like, xs)[1], apart(weight, xs)[1], All(first, second)
    chain = Chain(density(xs, scene.given), xs, S.One if is_in_unit(xs[0]) else stated_range(support, xs))
    chain.prop(times(*priors) if is_cut else times(found.notation, *priors))
    chain.prop(fitting(by(like, weight)), None if is_cut else Why.FLAT if weight is S.One else Why.INSERT)
    kernel = collected(like * weight)
    sheet.add((st.Restricted if is_cut else st.BayesGiven if scene.given.held else st.Bayes)(xs, chain))
    if is_in_unit(xs[0]):
        named = conjugate.vector(sheet, scene, xs, kernel, chain)
    else:
        dist = _family_of(kernel, support, xs[0], scene.dist(xs[0]) if is_cut else None) if len(xs) == 1 else None
        named = conjugate.scalar(sheet, scene, dist, conjugate.Kernels(xs[0], like, weight, chain)) if dist else None
    if named is not None:
        return named
    merged = collected(plain(kernel, named=False))
    kernel = merged if size(merged) < size(kernel) - 2 and not merged.has(S.Exp1) and _is_tidy(merged) else kernel
    if like is not S.One and weight is not S.One and size(kernel) < size(like) + size(weight) - 2:
        chain.eq(kernel, Why.COLLECT)
    return by_normalising(sheet, density(xs, scene.given), kernel, support, chain)


def _family_of(kernel: Expr, support: Expr, x: Variable, cut: Distribution | None) -> Distribution | None:
    """The named distribution of a kernel, if a textbook would name it. `cut` is a prior that is only restricted."""
    dist = name_of(plain(kernel * support, named=False), x) if is_open(kernel, x) else None
    if cut is not None and isinstance(dist, Truncated) and type(dist.dist) is type(cut):
        dist = Truncated(cut, dist.lower, dist.upper)
    dist = dist or (_shifted_count(kernel, support, x) if x.discrete else None)
    is_shifted_exponential = isinstance(dist, Weibull) and dist.shape == 1
    is_obscure = isinstance(dist, Mixture) or isinstance(dist, Truncated) and not isinstance(dist.dist, Normal)
    return None if is_shifted_exponential or is_obscure else dist


def _joint_prior(sheet: Sheet, xs: Sequence[Variable], context: Given, factors: Sequence[Form], prior: Expr) -> Chain:
    formula, support = split_support(sheet.integrator.resolve(prior))
    chain = Chain(density(xs, context), xs, stated_range(support, xs)).eq(times(*factors))
    is_symbolic = bool(symbols(plain(formula)) - set(xs))
    return chain.eq(fitting(formula)) if is_symbolic else chain.prop(fitting(apart(formula, xs)[1]))


def _shifted_count(kernel: Expr, support: Expr, x: Variable) -> Distribution | None:
    """Name the distribution of x less its least value."""
    least = (range_of(support, x) or Range()).lower
    if least is -oo or least is S.Zero or x.upper is not oo or not is_open(kernel, x):
        return None
    u = Unknown.on(x.name, S.Zero, oo, discrete=True)
    dist = name_of(decided(substitute(plain(kernel), {x: u + least})), u)
    return Shifted(dist, least) if isinstance(dist, Poisson | NegativeBinomial) else None


def _is_tidy(expr: Expr) -> bool:
    return all(number.q <= 100 and abs(number.p) <= 10**4 for number in expr.atoms() if number.is_Rational)
