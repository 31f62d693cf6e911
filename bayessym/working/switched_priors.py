"""A prior that is a point under one hypothesis and a density under another, once the hypothesis is given.

This is the test of a point null (Berger 1985, section 4.3.3).
"""

from __future__ import annotations

from bayessym.algebra.events import All, Dirac
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown, contains
from bayessym.distributions.composed import Point
from bayessym.model.joint import Data
from bayessym.model.variables import Variable, variables_in
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Filled, Mean, Observed
from bayessym.working.completing_squares import gaussian_integral
from bayessym.working.formulas import collected, density_of, split_support
from bayessym.working.integrals import integrate
from bayessym.working.legibility import fitting
from bayessym.working.scene import Scene
from bayessym.working.sheet import Found, Sheet


def is_switched(scene: Scene, x: Variable) -> bool:
    """Whether a variable that may have atoms is, in this scene, a known point or has a known density."""
    return x.mixed and not scene.parents(x) and (isinstance(scene.dist(x), Point) or not scene.dist(x).mixed)


def can_update(scene: Scene, x: Variable) -> bool:
    """Whether x is switched, and every observation is of draws that depend on x alone."""
    draws = [part.seen for part in scene.parts if isinstance(part.seen, Data)]
    is_alone = all(set(variables_in(one.target.written.symbols)) == {x} for one in draws)
    return is_switched(scene, x) and len(draws) == len(scene.parts) and is_alone


def evidence(sheet: Sheet, scene: Scene, x: Variable, notation: Observed) -> Found:
    """p(D | H) is the likelihood at the point, or else its integral against the density."""
    prior, chain = scene.dist(x), Chain(notation)
    like = sheet.evidence(notation.seen, notation.given.holding(x)).value
    if isinstance(prior, Point):
        sheet.add(st.AtThePoint(x, prior.at, chain.eq(at := fitting(Filled(like, {x: prior.at})))))
        return sheet.found(chain, sheet.worked_out(at))
    pure = Unknown.on(x.name, x.lower, x.upper, x.discrete)
    (like, first), (weight, second) = split_support(like), split_support(density_of(prior, x))
    body = (collected(like * weight) * All(first, second)).xreplace({x: pure})
    value = gaussian_integral(sheet, chain, body, pure)
    value = integrate(sheet, chain, body, [pure], None) if value is None else value
    sheet.add(st.Evidence((x,), chain))
    return sheet.found(chain, value)


def at_a_point(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """The mean of a function of a variable that has only one possible value."""
    (x, *others), chain = scene.free(notation.of), Chain(notation)
    if others or not is_switched(scene, x) or not isinstance(scene.dist(x), Point) or contains(notation.of, Dirac):
        return None
    sheet.add(st.AtThePoint(x, at := scene.dist(x).at, chain))
    return sheet.found(chain, decided(substitute(notation.of, {x: at})))
