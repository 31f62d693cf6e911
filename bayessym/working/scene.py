"""How the variables depend on one another once some are observed or held: what to work out first, and given what."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from sympy import Expr, Mul, S

from bayessym.algebra import graph
from bayessym.algebra.events import All, Dirac, Equal, conjuncts
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.symbols import Column, columns, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements, length, stored, vector_of
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.composed import Choice, copies_a_continuous_value
from bayessym.distributions.multivariate import Dirichlet
from bayessym.model import joint
from bayessym.model.draws import Draws
from bayessym.model.joint import Data
from bayessym.model.variables import Declared, Matrix, Plate, Variable, Vector, variables_in
from bayessym.tree.forms import Given, Portion, Seen, as_equation, plain

Variables = frozenset[Variable]
MOST_SPLIT = 200  # elements of an observed plate that may be looked at one by one
NO_DRAWS = Draws([])  # of an observation that is an event


@dataclass(frozen=True, eq=False)
class Part:
    """One observation: `draws` of a `target`, or else any other event. `whole` is the one that it was cut from."""

    seen: Seen
    target: Variable | Vector | None = None
    draws: Draws = NO_DRAWS
    whole: Part | None = None

    @property
    def event(self) -> Expr:
        """What was seen, of a part that has no target."""
        assert isinstance(self.seen, Expr)
        return self.seen


@dataclass(frozen=True)
class Component:
    """Unobserved variables that are tied together, and the observations that bear on them."""

    variables: Variables
    parts: tuple[Part, ...]


@lru_cache(maxsize=1024)
def part_of(seen: Seen) -> Part:
    if isinstance(seen, Data):
        return Part(seen, seen.target, seen.draws)
    if isinstance(seen, Equal):
        x, value = sorted(seen.args, key=lambda side: not isinstance(side, Variable | Plate))
        if not isinstance(x, Variable | Plate) or variables_in(symbols(value)):
            return Part(seen)
        if not copies_a_continuous_value(x.dist) and isinstance(x, Plate) == bool(columns(value)):
            return Part(seen, x, Draws(value if columns(value) else vector_of([value])))
    return Part(seen)


@lru_cache(maxsize=256)
def portions(part: Part) -> tuple[Part, ...]:
    """Cut an observed plate whose elements have parents of their own. Elements with one distribution stay together."""
    plate = part.target
    if plate is None and columns(part.event) and _is_short(part.event):
        return tuple(_cut_from(part, event) for event in elements(part.event))
    if not isinstance(plate, Plate) or plate.length > MOST_SPLIT or not isinstance(part.draws.values, Expr):
        return (part,)
    if all(x.numeric for x in plate.written.symbols if isinstance(x, Column)) or part.draws.counts is not None:
        return (part,)
    if isinstance(part.seen, Expr):
        return tuple(_cut_from(part, event) for event in elements(part.seen))
    alike: dict[Distribution, list[int]] = {}
    for j in range(plate.length):
        alike.setdefault(plate.entry(j).written, []).append(j)
    values = stored(part.draws.values)
    made = (
        Portion(
            plate.entry(js[0]), Draws(Column.of([values[j] for j in js], plate.name)), None, [*map(plate.entry, js)]
        )
        for js in alike.values()
    )
    return tuple(_cut_from(part, portion) for portion in made)


def _values_fixed_by(part: Part) -> list[tuple[Variable, Expr]]:
    """The variables that an observed equation gives their values."""
    target, values = part.target, part.draws.values
    if not isinstance(part.seen, Expr) or not isinstance(values, Expr) or not _is_short(values):
        return []
    xs = target.entries if isinstance(target, Plate) else [target] if isinstance(target, Variable) else []
    return list(zip(xs, elements(values), strict=True))


def _is_short(vector: Expr) -> bool:
    return (count := length(vector)) is not None and count <= MOST_SPLIT


def _cut_from(whole: Part, seen: Seen) -> Part:
    own = part_of(seen)
    return Part(seen, own.target, own.draws, whole)


def rejoined(parts: Sequence[Part]) -> tuple[Seen, ...]:
    """Name observations by their wholes, where all of a whole is there."""
    present = {part.seen for part in parts}
    complete = (p.whole if p.whole and all(q.seen in present for q in portions(p.whole)) else p for p in parts)
    return tuple(dict.fromkeys(part.seen for part in complete))


def unit_of(x: Variable) -> tuple[Variable, ...]:
    """The variables that have one joint density with x: those of its Dirichlet, normal vector or matrix."""
    whole = x.part_of
    if isinstance(whole, Matrix):
        return tuple(whole.variables)
    if isinstance(whole, Vector) and not isinstance(whole, Plate) and not whole.dist.discrete:
        return tuple(y for y in whole.entries if isinstance(y, Variable))
    return (x,)


def is_in_unit(x: Variable) -> bool:
    return x.part_of is not None and not isinstance(x.part_of, Plate | list) and not x.part_of.dist.discrete


def whole_of(x: Variable) -> Vector | Matrix:
    """The vector or matrix of a variable that is known to be in one."""
    assert x.part_of is not None
    return x.part_of


def simplex_of(x: Variable) -> Vector | None:
    """The Dirichlet vector of which a variable is a share, if it is one."""
    whole = x.part_of
    return whole if isinstance(whole, Vector) and isinstance(whole.dist, Dirichlet) and is_in_unit(x) else None


def chosen(dist: Distribution) -> Distribution:
    """Replace a choice between distributions by the one that is chosen, where that is settled."""
    if isinstance(dist, Choice) and S.One in dist.p:
        return chosen(dist.dists[dist.p.index(S.One)])
    return dist


class Scene:
    """The model given some things. With `subject`, those observations alone count, and the others only fix values."""

    def __init__(
        self,
        given: Given,
        convert: Callable[[Expr], Expr],
        is_density: Callable[[Seen], bool],
        subject: Sequence[Seen] | None = None,
    ) -> None:
        self.is_density = is_density  # whether an observed equation has no mass
        self.given, self.convert, self.held = given, convert, frozenset(given.held)
        self.known: dict[Variable, Expr] = {}
        self.fixed_by: dict[Variable, Seen] = {}
        for part in map(part_of, (*given.seen, *(subject or ()))):
            for x, value in _values_fixed_by(part):
                if x not in self.known:
                    self.known[x], self.fixed_by[x] = convert(value), part.seen
        wholes = map(part_of, given.seen if subject is None else subject)
        self.parts = [self._as_read(part) for whole in wholes for part in portions(whole)]
        self._parents: dict[Declared, Variables] = {}

    def _as_read(self, part: Part) -> Part:
        """A second value for a variable is a plain event."""
        if not isinstance(part.seen, Expr) or not isinstance(part.target, Variable) or part.whole is not None:
            return part
        return part if self.fixed_by.get(part.target) == part.seen else Part(part.seen)

    def put(self, expr: Expr) -> Expr:
        return substitute(self.convert(expr), self.known)

    def dist(self, x: Declared) -> Distribution:
        return chosen(x.written.map(self.put))

    def free(self, *exprs: Expr) -> Variables:
        found = variables_in(frozenset().union(*(symbols(plain(expr)) for expr in exprs)))
        return frozenset(x for x in found if x not in self.held and x not in self.known)

    def parents(self, x: Declared) -> Variables:
        if x not in self._parents:
            self._parents[x] = self.free(*leaves(self.dist(x)))
        return self._parents[x]

    def bears_on(self, part: Part) -> Variables:
        return self.free(self.put(part.event)) if part.target is None else self.parents(part.target)

    def ancestors(self, xs: Iterable[Variable]) -> Variables:
        found, waiting = set[Variable](), list(xs)
        while waiting:
            if (x := waiting.pop()) not in found:
                found.add(x)
                waiting += [*self.parents(x), *self.free(*unit_of(x))]
        return frozenset(found)

    def connected(self, xs: Variables, parts: Sequence[Part] = ()) -> list[Variables]:
        ties = [*(self.parents(x) | {x, *unit_of(x)} for x in xs), *map(self.bears_on, parts)]
        return sorted(graph.components(xs, ties), key=lambda group: in_order(group)[0].dummy_index)

    @cached_property
    def components(self) -> list[Component]:
        informed = self.ancestors(x for part in self.parts for x in self.bears_on(part))
        return [
            Component(group, tuple(part for part in self.parts if not group.isdisjoint(self.bears_on(part))))
            for group in self.connected(informed, self.parts)
        ]

    def touched(self, xs: Iterable[Variable]) -> list[Component]:
        """The components whose observations say something about these variables."""
        above = self.ancestors(xs)
        return [component for component in self.components if not above.isdisjoint(component.variables)]

    def closure(self, xs: Iterable[Variable]) -> Variables:
        return self.ancestors(xs).union(*(component.variables for component in self.touched(xs)))

    def roots(self, xs: Variables) -> list[Variable]:
        return [x for x in in_order(xs) if all(self.parents(y) <= set(unit_of(x)) for y in unit_of(x))]

    def context(self, xs: Iterable[Declared], parts: Sequence[Part] = (), exprs: Sequence[Expr] = ()) -> Given:
        """Return the held and known variables on which some variables, observations and expressions depend."""
        targets = [*xs, *(part.target for part in parts if part.target is not None)]
        written = [*exprs, *(part.event for part in parts if part.target is None)]
        written += [leaf for x in targets for leaf in leaves(x.written)]
        now = [*map(self.put, written), *(leaf for x in targets for leaf in leaves(self.dist(x)))]
        used, live = (set(variables_in(frozenset().union(*map(symbols, map(plain, e))))) for e in (written, now))
        own = {one.seen for part in parts for one in (part, part.whole or part)}
        fixing = {self.fixed_by[x] for x in used if x in self.known} - own
        seen = tuple(one for one in self.given.seen if one in fixing)
        return Given(seen, tuple(x for x in self.given.held if x in live))

    def relevant(self, exprs: Sequence[Expr], together: Sequence[Seen] = ()) -> Given:
        """Leave out of what is given all that is independent of some expressions. `together` stays whole or goes."""
        free = self.free(*map(self.put, exprs))
        parts = [part for component in self.touched(free) for part in component.parts]
        context = self.context(self.closure(free), parts, exprs)
        needed = {*context.seen, *((part.whole or part).seen for part in parts)}
        if parts and not needed.isdisjoint(together):
            needed.update(together)
        return Given(tuple(one for one in self.given.seen if one in needed), context.held)


@dataclass(frozen=True)
class Update:
    """One use of Bayes' theorem: `xs` are updated on `seen`, with the `context` given throughout."""

    scene: Scene
    xs: tuple[Variable, ...]
    seen: tuple[Seen, ...]
    context: Given
    is_opening: bool  # it is the page's main posterior, and has headings


def events_of(condition: Expr) -> tuple[Expr, ...]:
    return tuple(as_equation(event) for event in conjuncts(condition) if unknowns(event) or columns(event))


def weight_of(scene: Scene, parts: Sequence[Part]) -> Expr:
    """What some events multiply the joint density by: an indicator, or δ(x - a) for a value that has no mass."""
    equations = [part for part in parts if scene.is_density((part.whole or part).seen)]
    gaps = (scene.put(part.seen.gap) for part in equations if isinstance(part.seen, Equal))
    return All(*(scene.put(part.event) for part in parts if part not in equations)) * Mul(*map(Dirac, gaps))


def joined(observations: Sequence[Data | joint.Given]) -> tuple[Seen, ...]:
    """List the observations as a reader sees them: one sample for each variable, and one event at a time."""
    found: dict[int | Expr, list[Data]] = {}  # an event has no lines of data
    for one in observations:
        if isinstance(one, joint.Given):
            found |= {event: [] for event in events_of(one.event)}
            continue
        is_plain = isinstance(one.draws.values, Column) and one.draws == Draws(one.draws.values)
        found.setdefault(id(one.target if is_plain and not isinstance(one.target, Plate) else one), []).append(one)
    return tuple(key if isinstance(key, Expr) else _one_sample(lines) for key, lines in found.items())


def _one_sample(lines: Sequence[Data]) -> Data:
    if len(lines) == 1:
        return lines[0]
    target, lists = lines[0].target, [line.draws.values for line in lines if isinstance(line.draws.values, Column)]
    return Data(
        target, Draws([*lists] if isinstance(target, Vector) else Column.of([v for one in lists for v in one.stored]))
    )
