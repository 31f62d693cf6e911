"""Which variables to take first. The posterior is written as p(outer | D) p(inner | outer, D), outer ones first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from sympy import Expr, Mul

from bayessym.algebra.events import All
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols
from bayessym.distributions.composed import Mixture
from bayessym.errors import Refusal
from bayessym.exact.family_recognition import name_of
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor
from bayessym.model.likelihood import likelihood
from bayessym.model.variables import Plate, Variable, domain
from bayessym.working.regression import is_linear_gaussian
from bayessym.working.scene import Component, Scene, Variables, is_in_unit, simplex_of, unit_of

if TYPE_CHECKING:
    from bayessym.working.sheet import Sheet

# These choose between routes, and so bear on how a page reads and never on its truth.
FEW_CASES = 4  # values of a variable that are each worked in words
TABLE_ROWS = 16  # of a table of prior times likelihood
MOST_DIRECT = 3  # unknowns whose joint density is written down whole
MOST_TRIED = 1300  # combinations of values that are looked through for the possible ones
MOST_VALUES = 64  # of a variable that counts as finite


def is_finite(x: Unknown) -> bool:
    return x.count is not None and x.count <= MOST_VALUES and not x.mixed


def rows_of(xs: Iterable[Unknown]) -> int:
    return math.prod(x.count or 0 for x in xs)


def first_group(sheet: Sheet, scene: Scene, xs: Variables, hub: Variables = frozenset()) -> tuple[Variable, ...]:
    """Return the variables whose distribution is needed first, on the way to that of `xs`. A `hub` is preferred."""
    closure, touched = scene.closure(xs), scene.touched(xs)
    if sheet.is_direct:
        if len(closure) > MOST_DIRECT:
            raise Declined
        return tuple(in_order(closure))
    tabled = (law for law in sheet.known.laws.values() if law.table is not None and not law.subjects and touched)
    if covering := [
        law.xs for law in tabled if xs <= set(law.xs) and law.given == sheet.relevant(in_order(xs), scene.given)
    ]:
        return tuple(x for x in min(covering, key=len) if isinstance(x, Variable))
    informed = frozenset().union(*(component.variables for component in touched))
    pieces = scene.connected(closure, [part for component in touched for part in component.parts])
    if all(map(is_finite, pieces[0])) and len(pieces[0]) > 1:
        above = scene.ancestors(y for x in xs for y in scene.parents(x))
        leaves = {x for x in xs & pieces[0] if x not in informed and x not in above and scene.parents(x)}
        frontier = (xs & pieces[0]).difference(leaves).union(*map(scene.parents, leaves))
        around = scene.closure(frontier)
        return tuple(in_order(around if informed and _possible_rows(scene, around) <= TABLE_ROWS else frontier))
    groups = [outer_group(sheet, scene, component) for component in touched]
    groups += [unit_of(x) for x in scene.roots(closure - informed)]
    switches = [group for group in groups if all(map(is_finite, group)) and not _is_leaf(scene, group, xs, closure)]
    return (switches or [group for group in groups if not hub.isdisjoint(group)] or groups)[0]


def _possible_rows(scene: Scene, xs: Variables) -> int:
    """The combinations of values that the observed events allow."""
    events = [
        scene.put(part.event) for component in scene.touched(xs) for part in component.parts if part.target is None
    ]
    if not events or rows_of(xs) > MOST_TRIED or symbols(All(*events)) - xs:
        return rows_of(xs)
    held = in_order(xs)
    return sum(value != 0 for value in tabulate(All(*events), held, list(itertools.product(*map(domain, held)))))


def _is_leaf(scene: Scene, group: Sequence[Variable], xs: Variables, closure: Variables) -> bool:
    """Whether these are only terms of what is asked, which do not choose between cases."""
    is_parent = any(not scene.parents(x).isdisjoint(group) for x in closure)
    return not is_parent and rows_of(group) > FEW_CASES and xs.issuperset(group)


def outer_group(sheet: Sheet, scene: Scene, component: Component) -> tuple[Variable, ...]:
    """Return the variables that stay when all those with a textbook conditional have been integrated out."""
    everything = component.variables
    if len(everything) == 1 or all(map(is_finite, everything)) or sheet.is_direct:
        return tuple(in_order(everything))
    switches = [x for x in scene.roots(everything) if is_finite(x)]
    if alone := [x for x in switches if not isinstance(x.part_of, Plate) or len(switches) <= 2]:
        return (alone[0],)
    left = everything
    while (inner := _innermost(sheet, scene, component, left)) and inner != left:
        left -= inner
    return tuple(in_order(left))


def _innermost(sheet: Sheet, scene: Scene, component: Component, left: Variables) -> Variables:
    """Return some of the variables that are `left` that no other depends on, and that can be integrated out."""
    done = component.variables - left

    def is_conjugate(x: Variable, needs_name: bool) -> bool:
        return _is_taken_as_it_is(scene, component, x) or _is_closed(
            sheet, _conditional(sheet, scene, component, x, done), x, needs_name
        )

    if set(unit_of(next(iter(left)))) == left:
        return left
    parents = frozenset().union(*(scene.parents(x).difference(unit_of(x)) for x in left))
    leaves = [x for x in in_order(left)[::-1] if parents.isdisjoint(unit_of(x))]
    for x in leaves:
        plate = frozenset(y for y in leaves if isinstance(x.part_of, Plate) and y.part_of is x.part_of)
        if len(scene.connected(plate | done, component.parts)) < len(plate):  # as the coefficients of a regression are
            continue
        if len(plate) > 1 and plate != left and is_conjugate(x, needs_name=False):
            return plate
    if is_linear_gaussian(scene, left | done, component.parts):
        return left
    normal = frozenset(x for x in left if is_linear_gaussian(scene, done | {x}, component.parts, left - {x}))
    above = frozenset().union(*map(scene.parents, left - normal))
    if normal and above.isdisjoint(normal) and is_linear_gaussian(scene, done | normal, component.parts, left - normal):
        return normal
    for x in leaves:
        if simplex_of(x) is not None or is_conjugate(x, needs_name=True):
            return frozenset(unit_of(x))
    return frozenset()


def _is_taken_as_it_is(scene: Scene, component: Component, x: Variable) -> bool:
    """Whether x is finite or stands in an event, so that its conditional needs no name."""
    return is_finite(x) or any(part.target is None and x in scene.bears_on(part) for part in component.parts)


def _conditional(sheet: Sheet, scene: Scene, component: Component, x: Variable, done: Variables) -> Expr | None:
    """The kernel of x given the variables that are left, with those that are `done` integrated out in closed form."""
    if x.mixed or is_in_unit(x):
        return None
    (near,) = (group for group in scene.connected(done | {x}, component.parts) if x in group)
    factors = [scene.dist(y).density(y) for y in near]
    for part in (part for part in component.parts if not near.isdisjoint(scene.bears_on(part))):
        if part.target is None:
            return None
        factors.append(likelihood(part.target, part.draws, scene.dist(part.target), scene.convert).value)
    try:
        kernel = sheet.integrator.resolve(DefiniteIntegral(Mul(*factors), *in_order(near - {x})))
    except (Refusal, TooLarge):
        return None
    return None if contains(kernel, DefiniteIntegral) else kernel


def _is_closed(sheet: Sheet, kernel: Expr | None, x: Variable, needs_name: bool) -> bool:
    """Whether a kernel has a closed integral over x and, if that is needed, a named distribution."""
    try:
        if kernel is None or needs_name and isinstance(name_of(kernel, x), Mixture | None):
            return False
        total = sheet.integrator.integrate([Factor(kernel)], Factor(kernel).unknowns - {x}).value
    except (Refusal, TooLarge):
        return False
    return not contains(total, DefiniteIntegral)
