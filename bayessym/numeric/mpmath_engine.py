"""The mpmath engine: the same integrand, lambdified and given to `mpmath.quad`, scaled to a peak of about 1.

It takes from the default engine where the mass lies and where to split, and no arithmetic and no rule.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import mpmath
import sympy
from flint import arb, ctx
from mpmath import mp, mpf
from sympy import Expr, Piecewise, S, Symbol, numbered_symbols
from sympy.core.function import UndefinedFunction
from sympy.simplify.cse_main import tree_cse

from bayessym.algebra import events, special
from bayessym.algebra.balls import ZERO, from_mpf, precision, to_mpf, whole_limbs, widened
from bayessym.algebra.function_table import SPECIAL_FUNCTIONS
from bayessym.algebra.loops import Looped, State
from bayessym.algebra.rows import Fold, RowProduct
from bayessym.algebra.symbols import Node
from bayessym.algebra.tape import Guarded
from bayessym.errors import OutOfReach
from bayessym.numeric.nested.charts import UNIT, Chart
from bayessym.numeric.nested.integer_sums import Stretch
from bayessym.numeric.nested.line_probes import Mark
from bayessym.numeric.nested.panel_rules import LN2, graded
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.segment_sums import Segment
from bayessym.numeric.nested.slices import Slice

# Only reach depends on this.
MOST_TERMS = 200_000

FUNCTIONS: dict[type[Expr], Callable[..., mpf]] = {
    **{function.node: function.in_mpmath for function in SPECIAL_FUNCTIONS if function.in_mpmath},
    special.Phi: mpmath.ncdf,
    special.Logistic: lambda z: 1 / (1 + mpmath.exp(-z)),
    special.Power: mpmath.power,
    special.Log: mpmath.log,
    events.Less: lambda a, b: int(a < b),
    events.AtMost: lambda a, b: int(a <= b),
    events.Equal: lambda a, b: int(a == b),
    events.Whole: lambda a: int(mpmath.isint(a)),
    events.Not: lambda a: 1 - a,
    events.All: lambda *all_: int(all(all_)),
    events.Some: lambda *some: int(any(some)),
}


def _call(name: str, *args: Expr) -> Expr:
    return UndefinedFunction(name)(*args)


class _Translator:
    """Rewrites formulas for `lambdify`. Symbols and long numbers get names of our own, so no user's text is code."""

    def __init__(self, inputs: Sequence[Symbol]) -> None:
        self.names: dict[Expr, Symbol] = {x: Symbol(f"x{j}") for j, x in enumerate(inputs)}
        self.numbers: dict[Expr, Symbol] = {}
        self._done: dict[Expr, Expr] = dict(self.names)

    def __call__(self, node: Expr) -> Expr:
        if node not in self._done:
            self._done[node] = self._own_node(node) if isinstance(node, Node) and node.args else self._sympy_node(node)
        return self._done[node]

    def _sympy_node(self, node: Expr) -> Expr:
        if node.is_Rational and (node.q > 1 or abs(node.p) > 10**6):
            return self.numbers.setdefault(node, Symbol(f"c{len(self.numbers)}"))
        if not node.args:
            return S.Infinity if node == events.DIVERGES else node
        if node.is_Mul and (guards := [arg for arg in node.args if isinstance(arg, events.Event)]):
            return self(events.If(events.All(*guards), sympy.Mul(*(a for a in node.args if a not in guards)), S.Zero))
        return node.func(*map(self, node.args), evaluate=False)

    def _own_node(self, node: Node) -> Expr:
        if isinstance(node, Fold):
            return self._fold(node)
        if isinstance(node, State | Looped):
            raise OutOfReach("the mpmath engine does not run a long recursion or chain; use the default engine")
        if isinstance(node, special.DefiniteIntegral):
            raise OutOfReach("the mpmath engine does not do an integral inside the integrand; use the default engine")
        if isinstance(node, events.If):
            event, then, otherwise = map(self, node.args)
            return Piecewise((then, sympy.Ne(event, 0, evaluate=False)), (otherwise, True), evaluate=False)
        if type(node) in FUNCTIONS:
            return _call(f"f_{type(node).__name__}", *map(self, node.args))
        if isinstance(node, Guarded):
            return _call("product", *map(self, node.args))
        if (definition := node.definition()) is None:
            raise OutOfReach(f"the mpmath engine has no function {type(node).__name__}; use the default engine")
        return self(definition)

    def _fold(self, node: Fold) -> Expr:
        rows = [(self(value), count) for value, count in node.rows.unrolled(node.body)]
        if isinstance(node, RowProduct):
            return _call("product", *(sympy.Pow(value, count, evaluate=False) for value, count in rows))
        return _call("total", *(_call("product", value, S(count)) for value, count in rows))


@lru_cache(maxsize=64)
def lambdified(level: Level) -> Callable[..., list[mpf]]:
    """Return a level's own factors of each integrand, as one function of the outer variables and its own."""
    translator = _Translator(level.source.inputs)
    exprs = [translator(expr) for expr in level.source.integrands]
    names, numbers = translator.names, translator.numbers
    known = {f"f_{kind.__name__}": function for kind, function in FUNCTIONS.items()}
    known |= {"product": lambda *values: mpmath.fprod(values), "total": lambda *values: mpmath.fsum(values)}
    # SymPy's own cse first rearranges products, and goes wrong on unevaluated ones. Nor may a branch be run early.
    common = False if any(expr.has(Piecewise) for expr in exprs) else partial(tree_cse, symbols=numbered_symbols("s"))
    function = sympy.lambdify(
        [*names.values(), *numbers.values()], exprs, [known, "mpmath"], cse=common, docstring_limit=0
    )
    constants = lru_cache(maxsize=64)(lambda bits: [mpf(number.p) / number.q for number in numbers])
    return lambda *values: function(*values, *constants(mp.prec))


def integrate(whole: Slice, depths: Sequence[float]) -> list[arb]:
    """Return each integral of a located slice. The radius is mpmath's own estimate of its error."""
    bits = 8 * int(max(*depths, 8) / LN2 / 8) + 16  # few sizes, since mpmath works out its nodes anew for each
    with precision(whole_limbs(bits + 64)), mp.workprec(bits):
        tolerances = [size * arb(-max(depth, 0)).exp() for size, depth in zip(whole.sizes, depths, strict=True)]
        totals = [ZERO] * whole.count
        for part in whole.parts:
            sums = _segment(whole, part, tolerances) if isinstance(part, Segment) else _sum(whole, part, tolerances)
            totals = [total + value for total, value in zip(totals, sums, strict=True)]
        return totals


def _integrands(whole: Slice, x: mpf, lost: float, depths: Sequence[float], extremity: float) -> list[mpf]:
    outer = [to_mpf(value) for value in whole.frame.values]
    probe = whole.local(from_mpf(x))  # how much the formula cancels
    lost += max((ctx.prec - value.rel_accuracy_bits() for value in probe if not value.is_zero()), default=0)
    with mp.workprec(mp.prec + 32 * (int(min(max(lost, 0), 20_000)) // 32 + 1)):
        values = [mpf(value) for value in lambdified(whole.level)(*outer, x)]
    if whole.level.children and any(values):
        for j, inner in enumerate(whole.inner(from_mpf(x), extremity)):
            own = [
                max(d for d, pick in zip(depths, whole.level.picks, strict=True) if pick[j] == i)
                for i in range(inner.count)
            ]
            sums = integrate(inner, own)
            values = [value * to_mpf(sums[pick[j]]) for value, pick in zip(values, whole.level.picks, strict=True)]
    return values


def _point(chart: Chart, u: mpf) -> tuple[mpf, mpf]:
    """Return x and dx/du, as `Chart.points` does in balls."""
    lower, upper = (to_mpf(end()) if end else None for end in (chart.lower, chart.upper))
    if lower is not None and upper is not None:
        return lower + (upper - lower) / (1 + mpmath.exp(-u)), (upper - lower) / (2 * mpmath.cosh(u / 2)) ** 2
    if lower is not None or upper is not None:
        slope = mpmath.exp(u if upper is None else -u)
        return lower + slope if upper is None else upper - slope, slope
    return to_mpf(chart.centre) + to_mpf(chart.scale) * mpmath.sinh(u), to_mpf(chart.scale) * mpmath.cosh(u)


def _segment(whole: Slice, segment: Segment, tolerances: Sequence[arb]) -> list[arb]:
    spans, marks, outside = segment.windows(tolerances)
    chart, depths, profile = segment.chart, segment.depths(tolerances), segment.profile
    excess = profile.excess(depths)
    places = [u / UNIT for u in profile.us]
    known: dict[mpf, list[mpf]] = {}

    def integrands(u: mpf) -> list[mpf]:
        if u not in known:
            lost = chart.lost(float(u))
            with precision(whole_limbs(mp.prec + lost + 64)), mp.workprec(mp.prec + int(lost) + 64):
                x, slope = _point(chart, u)
            i = bisect.bisect(places, float(u))
            spare = max(excess) - max(excess[max(i - 2, 0) : i + 2])  # inner integrals need less where they matter less
            known[u] = [
                value * slope for value in _integrands(whole, x, lost, [d + 3 - spare for d in depths], abs(float(u)))
            ]
        return known[u]

    def integrand(k: int, u: mpf) -> mpf:
        return integrands(u)[k]

    totals = [widened(ZERO, bound) for bound in outside]
    for start, stop in spans:
        own = [Mark(m.at, 2.5 * m.width) for m in marks if start < m.at < stop] or [Mark(start, (stop - start) / UNIT)]
        for panel in graded(chart, start, stop, own, segment.kinks()):
            ends = [to_mpf(end) for end in panel.limits()]
            for k, size in enumerate(whole.sizes):
                if not size.is_zero():
                    totals[k] += _quad(partial(integrand, k), ends, to_mpf(size), to_mpf(tolerances[k]))
    return totals


def _quad(function: Callable[[mpf], mpf], ends: list[mpf], size: mpf, tolerance: mpf, halvings: int = 12) -> arb:
    """mpmath stops on an absolute error, so the integrand is divided by its rough integral."""
    middle, half = (mpmath.ldexp(both(ends[1], ends[0], exact=True), -1) for both in (mpmath.fadd, mpmath.fsub))
    value, error = mpmath.quad(
        lambda t: function(mpmath.fadd(middle, half * t, exact=True)) * half / size,
        [-1, 1],
        method="gauss-legendre",
        error=True,
    )
    if error * size > tolerance and halvings:
        return sum(
            (_quad(function, part, size, tolerance, halvings - 1) for part in ([ends[0], middle], [middle, ends[1]])),
            ZERO,
        )
    return widened(from_mpf(value) * from_mpf(size), from_mpf((error + mp.eps) * size))


def _sum(whole: Slice, stretch: Stretch, tolerances: Sequence[arb]) -> list[arb]:
    first, last, outside = stretch.first, stretch.last, [ZERO] * whole.count
    if stretch.segment is not None:
        spans, _, outside = stretch.segment.windows(tolerances)
        if not spans:
            return [widened(ZERO, bound) for bound in outside]
        low, high = (float(stretch.segment.chart.exact_point(u, 64)[0]) for u in (spans[0][0], spans[-1][1]))
        if not high - low < MOST_TERMS:
            raise OutOfReach(f"the mpmath engine adds at most {MOST_TERMS:,} terms; use the default engine")
        first, last = math.floor(low + 0.5), math.floor(high + 0.5)
    assert first is not None and last is not None  # a stretch with no end has been located
    rows = [_integrands(whole, mpf(n), 0, [mp.prec * LN2] * whole.count, 0.0) for n in range(first, last + 1)]
    sums = [
        (mpmath.fsum(column), mpmath.fsum(column, absolute=True) * 8 * mp.eps) for column in zip(*rows, strict=True)
    ]
    return [
        widened(from_mpf(value), from_mpf(error) + bound) for (value, error), bound in zip(sums, outside, strict=True)
    ]
