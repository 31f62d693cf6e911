"""Arranging integrands over the same unknowns into a tree of one-dimensional integrals that share their work."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sympy import Add, Expr, Mul, S, Symbol

from bayessym.algebra import graph
from bayessym.algebra.dense_covariance import DensePart
from bayessym.algebra.events import DIVERGES, All, Event, Needs
from bayessym.algebra.intermittent_terms import gapped
from bayessym.algebra.loops import State
from bayessym.algebra.rewrite import collect, degree, powers, product, substitute
from bayessym.algebra.routines import Call
from bayessym.algebra.rows import Each, Fold, Rows
from bayessym.algebra.special import DefiniteIntegral, Dominated
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, parts, size, symbols
from bayessym.algebra.tape import Guarded, Hook, Tape, Times
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.nested import landmarks
from bayessym.numeric.nested.landmarks import JUMP, KINK, SINGULAR, Break, Reading, listed

MOST_KINKED_STEPS = 32  # each kink of a recursion takes a search of its own, through the whole loop
SHORT_SUM = 40  # the size of a sum that is searched for an unknown that cancels; speed only
Powers = list[tuple[Expr, Expr]]
Base = Expr | tuple[Expr, Expr]  # the pair (e, g) stands for exp(g), so that each exponential is a base of its own


@dataclass(eq=False)
class Level:
    """One integral in the tree. Its k-th integrand is the k-th value of `tape` times one result of each child.

    All that a slice needs is plain data, so a level can be sent to another process.
    """

    index: int
    name: str
    discrete: bool
    tape: Tape
    children: list[Level]
    picks: list[tuple[int, ...]]
    gate: Tape | None = None  # an event outside which all the integrands are zero
    edges: Tape | None = None  # the lower end, the upper end, and then every place where the integrand breaks
    kinds: list[Break] = field(default_factory=list)
    bounded: tuple[bool, bool] = (False, False)
    unsolved: list[tuple[Tape, Break]] = field(default_factory=list)  # expressions whose zeros are edges
    bumps: Tape | None = None  # centres and widths, in turn
    lumpy: bool = False
    mixed: bool = False
    wavy: bool = False
    doubles: doubles.LogFunction | None = None  # the first integrand, if it must be scanned for peaks
    terms: Tape | None = None  # what is added up, where `tape` is only a majorant by which the mass is found
    may_diverge: list[bool] = field(default_factory=list)
    interpolated: int = 0  # the rows of a likelihood for which `tape` now has a surrogate
    is_vouched_for: bool = False  # whether that leaves nothing for an audit to find
    formulas: Source | None = None  # the expressions, which are not sent to another process

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "formulas": None}

    @property
    def source(self) -> Source:
        assert self.formulas is not None, "only the process that planned a level has its expressions"
        return self.formulas

    @property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @property
    def calls_back(self) -> bool:
        """Whether it holds an integral of its own, which ties it to this process."""
        tapes = (self.tape, self.terms, self.gate, self.edges, self.bumps, *(tape for tape, _ in self.unsolved))
        return any(tape.calls_back for tape in tapes if tape)

    @property
    def levels(self) -> list[Level]:
        return [self, *(level for child in self.children for level in child.levels)]


@dataclass(frozen=True)
class Source:
    """The expressions from which a level's tapes were made."""

    outer: list[Symbol]  # the parameters, and then the variables of the levels above
    variable: Unknown
    integrands: list[Expr]
    majorants: list[Expr]  # the integrands again, or for a sum with gaps, smooth bounds on their sizes
    gate: Expr
    edges: list[Expr]
    bumps: list[Expr]
    whole: Expr  # the first integrand, with those of the levels below

    @property
    def inputs(self) -> list[Symbol]:
        return [*self.outer, self.variable]


def ties(integrand: Expr) -> list[frozenset[Symbol]]:
    return [symbols(base) | symbols(exponent) for base, exponent in powers(integrand)]


def gate_of(integrand: Expr) -> frozenset[Expr]:
    return frozenset(base for base, _ in powers(integrand) if isinstance(base, Event | Dominated))


def _held(pair: tuple[Expr, Expr]) -> frozenset[Symbol]:
    return symbols(pair[0]) | symbols(pair[1])


def _cancelled(integrand: Expr, over: frozenset[Unknown]) -> Expr:
    """Take an unknown out of each short sum in which it cancels, as m does in m/s + (1 - m)/s."""
    found: dict[Expr, Expr] = {}
    for node in parts(integrand, Add):
        for x in in_order(symbols(node) & over) if len(node.args) <= 4 and size(node) < SHORT_SUM else ():
            if sum(x in symbols(term) for term in node.args) > 1 and degree(node, {x}) == 1:
                gathered = Add(*(a * b for a, b in collect(node, {x}).items()))
                found |= {} if x in symbols(gathered) else {node: gathered}
    return substitute(integrand, found) if found else integrand


class Planner:
    """`integrands` have the same events. `parameters` are symbols whose values come later. `first` goes outside."""

    def __init__(
        self,
        integrands: Sequence[Expr],
        over: frozenset[Unknown],
        parameters: Sequence[Symbol],
        hook: Hook,
        first: Unknown | None = None,
    ) -> None:
        self.hook, self.serial, self.first = hook, itertools.count(), first
        terms = [integrand.args[0] for integrand in integrands if isinstance(integrand, Dominated)]
        integrands = [integrand.args[1] if terms else integrand for integrand in integrands]
        if lumpy := in_order({x for integrand in integrands for x in gapped(DefiniteIntegral(integrand, *over))}):
            raise OutOfReach(f"the sum over {lumpy[0].name} has gaps, and no bound on its far terms could be found")
        if len(over) == 2:
            integrands = [_cancelled(integrand, over) for integrand in integrands]
        self.ties = [tie & over for integrand in integrands for tie in ties(integrand)]
        self.reading = Reading().read(integrands, over)
        self.spreads = _spreads(integrands[0], over, self.reading)
        self.in_routines = _in_early_calls(integrands[0])
        self.by_data = _multiplying_data(integrands[0], over)
        self.root = self._level([list(powers(integrand)) for integrand in integrands], over, list(parameters), True)
        if terms:
            self.root.terms = Tape(terms, self.root.source.inputs, hook)
            self.root.formulas = replace(self.root.source, integrands=terms)

    def _outermost(self, over: frozenset[Unknown]) -> Unknown:
        """Keep the tree shallow and the edges solvable. Scales go outside, where a funnel does no harm."""

        def merit(x: Unknown) -> tuple[int, ...]:
            inner = over - {x}
            edges = [edge for edge in self.reading.edges if edge.kind == JUMP and symbols(edge.expr) & inner]
            unsolved = sum(
                all(landmarks.zeros(edge.expr, y) is None for y in inner & symbols(edge.expr)) for edge in edges
            )
            scale = x.lower.is_finite and (x.upper.is_infinite or any(e.expr == x for e in self.reading.edges))
            singular = landmarks.Edge(x, SINGULAR) in self.reading.edges
            return (
                graph.depth(inner, self.ties),
                unsolved,
                not x.discrete,
                x not in self.in_routines,
                x not in self.spreads,
                x not in self.by_data,
                not singular,
                not scale,
            )

        return min(graph.hubs(over, self.ties), key=merit) if len(over) > 1 else next(iter(over))

    def _level(
        self, integrands: list[Powers], over: frozenset[Unknown], outer: list[Symbol], root: bool = False
    ) -> Level:
        x = self.first if root and self.first is not None else self._outermost(over)
        inputs, children = [*outer, x], []
        picks: list[list[int]] = [[] for _ in integrands]
        for group in graph.components(over - {x}, self.ties):
            own = [tuple(pair for pair in integrand if not group.isdisjoint(_held(pair))) for integrand in integrands]
            distinct = list(dict.fromkeys(own))
            children.append(self._level([list(pairs) for pairs in distinct], group, inputs))
            for pick, pairs in zip(picks, own, strict=True):
                pick.append(distinct.index(pairs))
        inner = over - {x}
        local = [[pair for pair in integrand if inner.isdisjoint(_held(pair))] for integrand in integrands]
        gate = All(*(base for base, _ in local[0] if isinstance(base, Event)))
        exprs = sharing([[pair for pair in pairs if x.discrete or not isinstance(pair[0], Event)] for pairs in local])
        level = Level(
            next(self.serial), x.name, x.discrete, Tape(exprs, inputs, self.hook), children, list(map(tuple, picks))
        )
        level.gate = Tape([gate], inputs, self.hook) if gate is not S.One and not x.discrete else None
        level.may_diverge = [DIVERGES in symbols(expr) or contains(expr, Needs) for expr in exprs]
        places = self._edges(level, x, inputs)
        bumps = self._bumps(level, x, inputs)
        if level.wavy and not children:
            with suppress(Refusal):
                level.doubles = doubles.LogFunction(exprs[0], inputs)
        level.formulas = Source(outer, x, exprs, exprs, gate, places, bumps, product(integrands[0]))
        return level

    def _edges(self, level: Level, x: Unknown, inputs: list[Symbol]) -> list[Expr]:
        own = [
            edge
            for edge in self.reading.edges
            if x in symbols(edge.expr) and self._is_due(edge.expr, edge.rows, inputs)
        ]
        places: dict[Expr, Break] = {}
        for edge in own:
            found = landmarks.zeros(edge.expr, x)
            if found is None and (edge.rows is None or edge.kind != SINGULAR):
                exprs = [value for value, _ in edge.rows.unrolled(edge.expr)] if edge.rows else [edge.expr]
                if len(exprs) > MOST_KINKED_STEPS and contains(edge.expr, State):
                    raise OutOfReach(f"a recursion branches at each of {len(exprs)} steps, at places with no formula")
                level.unsolved += [(Tape([expr], inputs, self.hook), edge.kind) for expr in exprs]
            for at, _ in found or ():
                places[listed(at, edge.rows)] = max(edge.kind, places.get(listed(at, edge.rows), KINK))
        level.bounded = (not x.lower.is_infinite, not x.upper.is_infinite)
        ends = [S.Zero if end.is_infinite else end for end in (x.lower, x.upper)]
        level.edges, level.kinds = Tape([*ends, *places], inputs[:-1], self.hook), list(places.values())
        if outer := frozenset(y for y in inputs[:-1] if isinstance(y, Unknown)):
            landmarks.project(own, x, self.reading, outer)
        return [*ends, *places]

    def _is_due(self, expr: Expr, rows: Rows | None, inputs: list[Symbol]) -> bool:
        return symbols(expr).difference(rows.columns if rows else ()) <= set(inputs)

    def _bumps(self, level: Level, x: Unknown, inputs: list[Symbol]) -> list[Expr]:
        found: dict[tuple[Expr, ...], None] = {}
        for bump in list(self.reading.bumps):
            terms = Add.make_args(bump.inner) if bump.term else [bump.inner]
            inner = Add(*(term for term in terms if x in symbols(term) and self._is_due(term, bump.rows, inputs)))
            if inner is not S.Zero and self._is_due(bump.scale, bump.rows, inputs):
                for pair in landmarks.place(replace(bump, inner=inner), x, self.reading):
                    if not any(contains(expr, UNDEFINED) or x in symbols(expr) for expr in pair):
                        found[tuple(e if isinstance(e, Each) else listed(e, bump.rows) for e in pair)] = None
        exprs = [expr for pair in found for expr in pair]
        level.bumps = Tape(exprs, inputs[:-1], self.hook) if exprs else None
        level.mixed, level.wavy = x in self.reading.mixed, x in self.reading.wavy
        level.lumpy = level.mixed or x in self.reading.lumpy
        return exprs


def _spreads(integrand: Expr, over: frozenset[Unknown], reading: Reading) -> set[Symbol]:
    """The unknowns that set the width of a bump in others, as σ does in (t - μ) / σ."""
    found = {x for bump in reading.bumps for x in symbols(bump.scale) - symbols(bump.inner)}
    for node in parts(integrand, Mul):
        pairs = list(powers(node))
        above = frozenset().union(*(symbols(b) for b, e in pairs if b.is_Add and e.is_Integer and e > 0)) & over
        if above and len(pairs) <= 4:
            found |= {base for base, exponent in pairs if base in over - above and exponent.is_negative}
    return found


def _in_early_calls(integrand: Expr) -> set[Symbol]:
    """The unknowns of a long routine that does not need all the others. Outside, it is run seldom."""
    calls = (call for node in parts(integrand, DensePart) for call in node.call.inputs if isinstance(call, Call))
    return {x for call in calls for one in call.inputs for x in symbols(one)}


def _multiplying_data(integrand: Expr, over: frozenset[Unknown]) -> set[Unknown]:
    """The unknowns that go through a function together with the data. Outside, that function is evaluated seldom."""
    found: set[Unknown] = set()
    for fold in parts(integrand, Fold):
        for node in parts(fold.body, Expr):
            held = over & symbols(node)
            if len(held) == 1 and (node.is_Mul or node.is_Pow) and not fold.bound.isdisjoint(symbols(node)):
                found |= set() if any((arg.base if arg.is_Pow else arg).is_Add for arg in node.args) else held
    return found


def sharing(integrands: list[Powers]) -> list[Expr]:
    """Write each integrand as the factors that they all have, which are computed once, times its own."""
    tables = [factor_table(map(_keyed, pairs)) for pairs in integrands]
    common = {base: exponent for base, exponent in tables[0].items() if all(base in table for table in tables)}
    for base in [base for base in common if not isinstance(base, tuple)]:
        if all((table[base] - common[base]).is_Rational for table in tables):
            common[base] += min(table[base] - common[base] for table in tables)
    shared = table_product(common)
    own = [
        table_product({base: e - common.get(base, 0) for base, e in table.items() if e != common.get(base)})
        for table in tables
    ]
    kind = Guarded if contains(shared, Event) else Times
    return [shared if rest is S.One else kind(shared, rest) for rest in own]


def _keyed(pair: tuple[Expr, Expr]) -> tuple[Base, Expr]:
    base, exponent = pair
    if base is not S.Exp1:
        return pair
    number, rest = exponent.as_coeff_Mul()
    return (base, rest), number


def factor_table(pairs: Iterable[tuple[Base, Expr]]) -> dict[Base, Expr]:
    """Add up the exponents of equal bases, and leave out those that come to zero."""
    exponents: dict[Base, list[Expr]] = {}
    for base, exponent in pairs:
        exponents.setdefault(base, []).append(exponent)
    totals: dict[Base, Expr] = {base: Add(*terms) for base, terms in exponents.items()}
    return {base: total for base, total in totals.items() if total is not S.Zero}


def table_product(table: Mapping[Base, Expr]) -> Expr:
    return product((base[0], base[1] * e) if isinstance(base, tuple) else (base, e) for base, e in table.items())
