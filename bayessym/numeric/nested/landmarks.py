"""What can be read off an integrand before it is sampled: its edges, kinks, singular points and narrow bumps."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

from sympy import Abs, Add, Expr, Pow, S, Tuple, cos, discriminant, exp, factor_list, floor, log, pi, sin, sqrt, tan

from bayessym.algebra.events import Absolute, Bend, Comparison, Event, If, Pick
from bayessym.algebra.forward import ChainSum
from bayessym.algebra.loops import Looped
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, substitute
from bayessym.algebra.rows import Each, Fold, RowProduct, Rows
from bayessym.algebra.signs import nonnegative, nonpositive
from bayessym.algebra.solve import roots, signs
from bayessym.algebra.special import BetaI, DefiniteIntegral, Gamma, Incomplete, Power, Sigmoid
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, parts, size, symbols
from bayessym.errors import OutOfReach


class Break(IntEnum):
    """How an integrand fails to be smooth at an edge, from the mildest way to the worst."""

    KINK = 0
    JUMP = 1
    SINGULAR = 2


KINK, JUMP, SINGULAR = Break.KINK, Break.JUMP, Break.SINGULAR
MOST_EDGES, MOST_BENDS, LONGEST_SOLVED = 3000, 3, 600


@dataclass(frozen=True)
class Edge:
    """The integrand is not smooth where `expr` is zero, in any of the rows."""

    expr: Expr
    kind: Break
    rows: Rows | None = None


@dataclass(frozen=True)
class Bump:
    """A factor or term that may be narrow: `term` is its log, or else it lives where scale |inner|^order is about 1."""

    inner: Expr
    scale: Expr = S.One
    order: Expr = S.One
    rows: Rows | None = None
    term: bool = False
    hint: bool = False  # only a place at which to start looking, if `inner` is linear


@dataclass
class Reading:
    """Everything that some expressions show, whichever variable it turns out to concern."""

    edges: dict[Edge, None] = field(default_factory=dict)
    bumps: dict[Bump, None] = field(default_factory=dict)
    lumpy: set[Unknown] = field(default_factory=set)  # they stand under heavy tails
    mixed: set[Unknown] = field(default_factory=set)  # they stand in sums of densities
    wavy: set[Unknown] = field(default_factory=set)  # the formula does not show where their peaks are
    loops: set[Looped] = field(default_factory=set)  # those that have been read
    partial: bool = False  # some edges are not known, so an event may hide between the probes

    def read(self, exprs: Iterable[Expr], over: frozenset[Unknown]) -> Reading:
        seen: set[tuple[Expr, Rows | None, bool]] = set()

        def visit(node: Expr, rows: Rows | None, summed: bool) -> None:
            if not node.args or over.isdisjoint(symbols(node)) or (node, rows, summed) in seen:
                return
            seen.add((node, rows, summed))
            if isinstance(node, DefiniteIntegral):
                return
            if isinstance(node, Looped):
                self._note_loop(node, over)
                return
            if (node.is_Pow or isinstance(node, Power)) and isinstance(product := node.args[0], RowProduct):
                exponent = node.args[1]  # the power of a product shows nothing, but that of each factor does
                for base, own in powers(product.body):
                    visit(Pow(base, own * exponent, evaluate=False), product.rows, summed)
            else:
                self._note(node, rows, summed, over)
            if isinstance(node, Bend) and isinstance(node.args[0], Comparison):
                args = (*node.args[0].args, *node.args[1:])
            else:
                args = node.args
            for arg in args:
                visit(arg, node.rows if isinstance(node, Fold) else rows, summed or node.is_Add)

        for expr in exprs:
            visit(expr, None, False)
        return self

    def edge(self, expr: Expr, kind: Break, rows: Rows | None = None) -> None:
        for base, _ in powers(expr) if kind == SINGULAR else [(expr, 1)]:
            if kind == SINGULAR and isinstance(base, If):  # |x| and max(x, 0) vanish where a branch does
                for branch in base.args[2:] if isinstance(base, Absolute) else base.args[1:]:
                    self.edge(branch, kind, rows)
            elif symbols(base):
                self.edges[Edge(base, kind, _rows_of(base, rows))] = None
            if kind == SINGULAR and base.is_Add and all(map(_may_just_vanish, base.args)):
                for term in base.args:  # x² + y² vanishes at one point, which no slice along x or y would show
                    self.edge(term, kind, rows)

    def _note(self, node: Expr, rows: Rows | None, summed: bool, over: frozenset[Unknown]) -> None:
        """Record what one node shows. It is `summed` if it stands inside a term of a sum."""
        held = over & symbols(node)
        for expr, kind in _breaks(node, held):
            self.edge(expr, kind, rows)
        if isinstance(node, sin | cos | tan):
            self.wavy |= held
        elif isinstance(node, Sigmoid):
            self.bumps[Bump(node.args[0], rows=rows, hint=not summed)] = None
        elif isinstance(node, exp):
            self.bumps[Bump(node.args[0], rows=rows, term=True)] = None
            self.bumps[Bump(node.args[0], rows=rows, hint=True)] = None
            self.mixed |= held if summed else set()
        elif _is_root_or_divisor(node):
            self._heavy_tails(node.args[0], rows, held)
        elif node.is_Mul and not summed and rows is None and len(over) > 2:  # fewer variables have an audit
            self._tilted_terms(node)
        elif node.is_Mul and summed and len(node.args) < 8:
            self._high_powers(node, rows, held)

    def _high_powers(self, term: Expr, rows: Rows | None, held: frozenset[Unknown]) -> None:
        """A term of a sum that holds high powers, as p²⁰ (1 - p)³⁰ does, is a component of a mixture."""
        high = [(b, e) for b, e in powers(term) if b is S.Exp1 or not e.is_Rational or abs(e) >= 10]
        if any(b is not S.Exp1 and not held.isdisjoint(symbols(b)) for b, _ in high):
            self.bumps[Bump(Add(*(e * log(b) for b, e in high)), rows=rows, term=True)] = None
            self.mixed |= held

    def _tilted_terms(self, node: Expr) -> None:
        """An exponential in a sum peaks where those beside the sum move it: at 12, in (1 + e^(12 x)) e^(-x²/2)."""
        pairs = list(powers(node))
        beside = Add(*(exponent for base, exponent in pairs if base is S.Exp1 and not contains(exponent, Fold)))
        for base, exponent in pairs:
            for term in base.args if base.is_Add and exponent.is_positive and beside is not S.Zero else ():
                own = Add(*(e * exponent for b, e in powers(term) if b is S.Exp1))
                if symbols(own):
                    near = (one for one in Add.make_args(beside) if symbols(one) <= symbols(own))
                    self.bumps[Bump(Add(own, *near), term=True)] = None

    def _note_loop(self, node: Looped, over: frozenset[Unknown]) -> None:
        """A loop shows where its steps break. Its peaks must be searched for."""
        if node in self.loops:  # its steps hold its own states
            return
        self.loops.add(node)
        inner = Reading(loops=self.loops)
        for formula, rows in node.steps():
            inner.read([listed(formula, rows)], over)
        self.edges |= inner.edges
        if isinstance(node, ChainSum):  # a mixture of as many densities as there are paths
            self.bumps |= inner.bumps
            self.mixed |= set() if node.is_low_polynomial else over & symbols(node)
            self.lumpy |= inner.lumpy
            self.wavy |= inner.wavy
        else:
            self.wavy |= over & symbols(node)

    def _heavy_tails(self, total: Expr, rows: Rows | None, held: frozenset[Unknown]) -> None:
        """A power of c + z², or of c + z⁴, is a bump at z = 0, whose tails are too heavy to lead a search to it."""
        if not total.is_Add or len(total.args) > 4:
            return
        for term in total.args:
            for base, exponent in powers(term):
                hollow = isinstance(base, Absolute) or (exponent.is_even and not base.is_positive)
                if hollow and exponent.is_positive and not held.isdisjoint(symbols(base)):
                    inner = base.args[2] if isinstance(base, Absolute) else base
                    self.bumps[Bump(inner, term / base**exponent / (total - term), exponent, rows)] = None
                    self.lumpy |= held & symbols(base)
        for x in held:
            if len(total.args) > 2 and x**2 in (term.as_coeff_Mul()[1] for term in total.args):  # a square, written out
                self.bumps[Bump(-log(total), rows=rows, term=True)] = None
                self.lumpy.add(x)


def _is_root_or_divisor(node: Expr) -> bool:
    is_power = node.is_Pow or isinstance(node, Power)
    return is_power and not (node.args[1].is_integer and node.args[1].is_nonnegative)


def _breaks(node: Expr, held: frozenset[Unknown]) -> list[tuple[Expr, Break]]:
    """Return the expressions at whose zeros one node is not smooth in the variables that it holds."""
    first, last = node.args[0], node.args[-1]
    if isinstance(node, Bend) and isinstance(first, Comparison):
        return [(first.gap, KINK)]
    if isinstance(node, Abs):
        return [(first, KINK)]
    if isinstance(node, Comparison):
        return [(node.gap, JUMP)]
    if isinstance(node, floor) and not all(x.discrete for x in held):
        return [(sin(pi * first, evaluate=False), JUMP)]
    if isinstance(node, Pick):
        return [(first - key, JUMP) for key in node.table]
    if isinstance(node, BetaI):
        return [(last, SINGULAR), (1 - last, SINGULAR)]
    if isinstance(node, log | Gamma | Incomplete):
        return [(last, SINGULAR)]
    if isinstance(node, tan):
        return [(cos(first), SINGULAR)]
    return [(first, SINGULAR)] if _is_root_or_divisor(node) else []


def _may_just_vanish(term: Expr) -> bool:
    squares = (base for base, exponent in powers(term) if exponent.is_even and exponent.is_positive)
    return any(not base.is_positive for base in squares) and nonnegative(term)


def _rows_of(expr: Expr, rows: Rows | None) -> Rows | None:
    return None if rows is None or symbols(expr).isdisjoint(rows.columns) else rows.used_by(expr)


def listed(expr: Expr, rows: Rows | None) -> Expr:
    """An expression's value in each row, for a tape."""
    rows = _rows_of(expr, rows)
    return expr if rows is None else Each(expr, rows)


@lru_cache(maxsize=4096)
def zeros(expr: Expr, x: Unknown) -> tuple[tuple[Expr, Expr], ...] | None:
    """Return the places where an expression may vanish or blow up along x, and their guards. None if unsolved."""
    if expr.is_Add and all(nonnegative(arg) for arg in expr.args) and degree(expr, {x}) != 1:
        return ()
    if isinstance(expr, DefiniteIntegral) and nonnegative(expr.integrand) and not contains(expr, Event):
        return ()
    found = signs(expr, x) if size(expr) < LONGEST_SOLVED else None
    if found is None:
        return () if nonnegative(expr) or nonpositive(expr) else _zeros_of_branches(expr, x)
    return tuple((c.at, c.guard) for c in found.crossings if not contains(c.at, UNDEFINED) and not c.at.is_infinite)


def _branches(expr: Expr, x: Unknown) -> list[Expr]:
    """An expression on either side of one of its kinks, unless it has none or too many."""
    bends = (
        [] if contains(expr, Fold | DefiniteIntegral) else [node for node in parts(expr, Bend) if x in symbols(node)]
    )
    return (
        [substitute(expr, {bends[-1]: branch}) for branch in bends[-1].args[1:]] if 0 < len(bends) <= MOST_BENDS else []
    )


def _zeros_of_branches(expr: Expr, x: Unknown) -> tuple[tuple[Expr, Expr], ...] | None:
    """An expression with kinks can vanish only where one of its branches does."""
    if not (branches := _branches(expr, x)):
        return None
    found = [zeros(branch, x) if x in symbols(branch) else () for branch in branches]
    return None if None in found else tuple(dict.fromkeys(zero for some in found for zero in some or ()))


def _far_signs(expr: Expr, x: Unknown) -> list[Expr]:
    """The events that an expression, or a branch of it, is negative beyond its zeros along x. That of x y is y < 0."""
    if (found := signs(expr, x) if size(expr) < LONGEST_SOLVED else None) is not None:
        return [found.ends_negative]
    return [event for branch in _branches(expr, x) for event in _far_signs(branch, x)]


def project(edges: Sequence[Edge], x: Unknown, into: Reading, outer: frozenset[Unknown]) -> None:
    """Add to a reading the edges in the outer variables that are left by integrating over x.

    They lie where the edges along x meet, appear or run off to infinity. This is the projection step of a cylindrical
    algebraic decomposition (Collins 1975), with closed-form zeros in place of resultants.
    """
    places: list[tuple[Expr, Break]] = [(end, JUMP) for end in (x.lower, x.upper) if not end.is_infinite]
    curves = [edge for edge in edges if zeros(edge.expr, x) is None]
    any_moves = any(not outer.isdisjoint(symbols(edge.expr)) for edge in edges)
    for edge in (edge for edge in edges if edge not in curves):
        _project_zeros(edge, x, into, outer)
        for at, _ in zeros(edge.expr, x) or ():
            if (rows := _rows_of(at, edge.rows)) is None:
                places.append((at, edge.kind))
            elif any_moves or not outer.isdisjoint(symbols(at)):
                places += [(value, edge.kind) for value, _ in rows.unrolled(at) if not contains(value, UNDEFINED)]
    places = list(dict.fromkeys(places))
    for curve in curves:
        _project_curve(curve, places, x, into, outer)
    _project_crossings(places, into, outer)


def _project_zeros(edge: Edge, x: Unknown, into: Reading, outer: frozenset[Unknown]) -> None:
    """Read where the zeros of a solved edge come and go, and where their own formulas break."""
    if edge.kind != SINGULAR and not outer.isdisjoint(symbols(edge.expr)):
        into.read([listed(event, edge.rows) for event in _far_signs(edge.expr, x)], outer)
    for at, guard in zeros(edge.expr, x) or ():
        formulas = [listed(at, edge.rows), listed(guard, edge.rows)]
        if edge.kind == SINGULAR:  # no event turns on where a singular point comes and goes
            for part in Reading().read(formulas, outer).edges:
                into.edge(part.expr, SINGULAR, part.rows)
        else:
            into.read(formulas, outer)


def _project_curve(
    curve: Edge, places: Sequence[tuple[Expr, Break]], x: Unknown, into: Reading, outer: frozenset[Unknown]
) -> None:
    """Read where an edge that cannot be solved for x meets those that can, and where it turns back."""
    meetings = [(substitute(curve.expr, {x: at}), max(curve.kind, JUMP)) for at, _ in places]
    turns = _turns(curve.expr, x) if not outer.isdisjoint(symbols(curve.expr)) else []
    into.partial |= turns is None and curve.kind == JUMP
    for value, kind in [*meetings, *((turn, SINGULAR) for turn in turns or ())]:
        if not contains(value, UNDEFINED):
            into.edge(value, kind, curve.rows)


def _project_crossings(places: Sequence[tuple[Expr, Break]], into: Reading, outer: frozenset[Unknown]) -> None:
    """Read where two solved edges cross."""
    moving = [place for place in places if not outer.isdisjoint(symbols(place[0]))]
    still = [place for place in places if place not in moving]
    if len(moving) * (len(moving) / 2 + len(still)) > MOST_EDGES:
        raise OutOfReach(f"the integrand has kinks or edges that cross in more than {MOST_EDGES:,} places")
    for (a, one), (b, other) in itertools.chain(itertools.combinations(moving, 2), itertools.product(moving, still)):
        if not outer.isdisjoint(symbols(a - b)):
            into.edge(a - b, KINK if KINK in (one, other) else max(one, other))


def _turns(curve: Expr, x: Unknown) -> list[Expr] | None:
    """Return what vanishes where a curve is tangent to the slices along x. None if that has no closed form."""
    try:
        slope = curve.diff(x)
    except NotImplementedError:
        return None
    if (found := zeros(slope, x)) is not None and (degree(curve, {x}) is None or not found):
        return [substitute(curve, {x: at}) for at, _ in found]
    if (order := degree(curve, {x})) is not None and order <= 8 and size(curve) < 200:
        return [factor for factor, _ in factor_list(discriminant(curve, x))[1]]
    return None


def place(bump: Bump, x: Unknown, reading: Reading) -> Iterator[tuple[Expr, Expr]]:
    """Yield a bump's centres and widths along x, where they have a closed form."""
    return (_in_step(pair, bump.rows) for pair in _places(bump, x, reading))


def _in_step(pair: tuple[Expr, Expr], rows: Rows | None) -> tuple[Expr, Expr]:
    """List a centre and a width over the same rows, though one of them may hold fewer columns."""
    rows = _rows_of(Tuple(*pair), rows)
    centre, width = (e if rows is None or symbols(e).isdisjoint(rows.columns) else Each(e, rows) for e in pair)
    return centre, width


def _places(bump: Bump, x: Unknown, reading: Reading) -> Iterator[tuple[Expr, Expr]]:
    inner = bump.inner
    if bump.hint and degree(inner, {x}) != 1:
        return
    try:
        if not bump.term:
            found = roots(inner, x)
            if found is None:
                reading.wavy.add(x)
            for root in found or ():
                slope = substitute(inner.diff(x), {x: root.at})
                scale = substitute(bump.scale, {x: root.at}) if slope is not S.Zero else S.One
                if x not in symbols(bump.scale) and slope is not S.Zero:
                    yield root.at, 1 / (slope * (scale**2) ** (1 / (2 * bump.order)))
        elif (order := degree(inner, {x})) is not None and order <= 2:
            terms = collect(inner, {x})
            if x**2 in terms:
                yield -terms.get(x, S.Zero) / (2 * terms[x**2]), _width(2 * terms[x**2])
        else:
            yield from _term_places(bump, x, reading)
    except (TooLarge, NotImplementedError):
        reading.wavy.add(x)


def _width(curvature: Expr) -> Expr:
    return 1 / sqrt(sqrt(curvature**2, evaluate=False), evaluate=False)


def _term_places(bump: Bump, x: Unknown, reading: Reading) -> Iterator[tuple[Expr, Expr]]:
    if contains(bump.inner, log) and not contains(bump.inner, Fold) and size(bump.inner) < 80:
        slope = bump.inner.diff(x)
        if found := roots(slope, x):
            yield from ((root.at, _width(substitute(slope.diff(x), {x: root.at}))) for root in found)
            return
    for term in Add.make_args(bump.inner):
        rows, scale = bump.rows, S.One
        for base, _ in powers(term):
            if isinstance(base, Fold) and x in symbols(base):  # a sum of squares over data: each row has its own best x
                rows, scale, term = base.rows, term / base, base.body
        for base, exponent in powers(term):
            if x in symbols(base) and (
                isinstance(base, Absolute) or (base.is_Add and exponent.is_even and exponent.is_positive)
            ):
                inner = base.args[2] if isinstance(base, Absolute) else base
                square = Bump(inner, scale * term / base**exponent, exponent, rows)
                yield from place(square, x, reading)
            elif x in symbols(base) and exponent.is_Integer and exponent > 2:
                reading.wavy.add(x)
