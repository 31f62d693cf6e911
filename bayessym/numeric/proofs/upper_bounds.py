"""Upper bounds on the logs of some integrands: on real boxes, on complex discs round them, and along tails.

The tape of `log_terms.py` runs on jets, on Taylor models or on germs. An array of bounds has the integrand as its first
axis, and the box as its last.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TypeVar

import numpy as np
from flint import arb
from numpy.typing import NDArray

from bayessym.algebra.arrays import Complexes, Doubles, Indices, Truths
from bayessym.algebra.balls import log2, precision
from bayessym.algebra.events import Event
from bayessym.algebra.rewrite import merged, product
from bayessym.algebra.symbols import size
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic import discs, germs, tail_jets, taylor_models
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.doubles import logarithm
from bayessym.numeric.arithmetic.intervals import ONE, ZERO, Interval, exactly, hull
from bayessym.numeric.arithmetic.jets import Jet, NoEnclosure
from bayessym.numeric.arithmetic.taylor_models import Model, magnitude, rounded_up
from bayessym.numeric.auditing import smoothness
from bayessym.numeric.proofs.log_terms import Formula, factors_of, formula
from bayessym.numeric.search.enclosure import Enclosure, Program, enclosure, on_log_scale

Number = TypeVar("Number")  # of one of the arithmetics
Scalar = TypeVar("Scalar", bound=np.generic)
Powers = tuple[float, float]  # of the parameters t and s of a germ
LONGEST_FAR_FORM, CONSTANT_BITS = 400, 192  # reach only
LARGEST_LOG = 1e12  # past this, the rounding of a log in doubles would swamp a tolerance
CELLS = 60_000  # entries of one array in a pass; speed only
# Once it has freed a block this large, glibc keeps such arrays on its heap. Fresh pages for each would treble the time.
np.empty(64 * CELLS)


def log_sizes(sizes: Sequence[arb]) -> Doubles:
    logs = np.array([log2(size) * math.log(2) for size in sizes])
    if (np.abs(logs[logs != -np.inf]) > LARGEST_LOG).any():
        raise NoEnclosure("an integral whose log is too large for doubles")
    return logs


@dataclass(frozen=True)
class _Term:
    """One term is below `plain` on each box. Where `is_linear`, it is also below `rest` plus its slopes' steps."""

    plain: Doubles
    is_linear: Truths
    rest: Doubles
    slopes: Mapping[int, Interval]


def _stacked(arrays: Sequence[NDArray[Scalar]], shape: tuple[int, ...]) -> NDArray[Scalar]:
    stack = np.empty((len(arrays), *shape), dtype=np.result_type(*arrays[:1]))
    for j, array in enumerate(arrays):
        stack[j] = array
    return stack


def _upper_total(terms: Doubles) -> Doubles:
    return np.fmin(iv.total(exactly(terms)).hi, np.inf)


def centres_of(boxes: Interval) -> tuple[Doubles, Doubles]:
    """Return a centre and a half-width that together cover each side."""
    centres = boxes.middle
    return centres, np.maximum(boxes.hi - centres, centres - boxes.lo) * (1 + iv.ARITHMETIC)


def _variables(centres: Doubles, radii: Doubles) -> list[Model]:
    own = {j: rounded_up(radii[:, None, :, j]) for j in range(centres.shape[1])}
    return [taylor_models.variable(j, exactly(centres[:, j]), own) for j in own]


class Ceilings:
    """The bounds of a formula's integrands, for all values of the parameters within some balls."""

    @np.errstate(all="ignore")
    def __init__(self, of: Formula, parameters: Sequence[arb]) -> None:
        self.formula, self.stage, self.parameters = of, len(parameters), parameters
        with precision(CONSTANT_BITS):
            factors = (factor.abs_upper() for factor in of.factors(*parameters))
            self.offsets = np.array([-np.inf if factor.is_zero() else hull(factor.log()).hi for factor in factors])
            inputs = [Jet(hull(ball)) for ball in parameters]
        self.constants: list[Jet | None] = [*inputs, *[None] * (of.tape.length - len(inputs))]
        for stage in range(self.stage + 1):
            of.tape.run(stage, self.constants, tail_jets.OPERATIONS)

    def coarsened(self) -> Ceilings:
        of = self.formula
        return Ceilings(formula(of.exprs, of.parameters, of.variables, coarse=True), self.parameters)

    def _run(
        self, inputs: Sequence[Number], lifted: Callable[[Jet], Number], operations: Mapping[str, Callable[..., Number]]
    ) -> list[Number]:
        """Return the tape's outputs in some arithmetic, into which the constants are `lifted`."""
        values = [None if value is None else lifted(value) for value in self.constants]
        values[self.stage : self.stage + len(inputs)] = inputs
        for stage in range(len(inputs)):
            self.formula.tape.run(self.stage + stage + 1, values, operations)
        return [value for output in self.formula.tape.outputs if (value := values[output]) is not None]

    def _blocks(self, count: int, copies: int) -> Iterator[slice]:
        block = max(CELLS // (self.formula.tape.height * copies), 1)
        return (slice(start, start + block) for start in range(0, count, block))

    def _summed(self, terms: Sequence[_Term], radii: Mapping[int, Doubles], shape: tuple[int, ...]) -> Doubles:
        """Add up each integrand's terms. Their slopes are added first, since those cancel near a peak."""
        plain = _stacked([term.plain for term in terms], shape)
        is_linear = _stacked([term.is_linear for term in terms], shape)
        rest = np.where(is_linear, _stacked([term.rest for term in terms], shape), plain)
        slopes = {}
        for j in radii:
            own = [term.slopes.get(j, ZERO) for term in terms]
            both = Interval(_stacked([one.lo for one in own], shape), _stacked([one.hi for one in own], shape))
            slopes[j] = iv.where(is_linear, both, ZERO)
        steps = [[rounded_up(magnitude(own) * radii[j]) for own in self._totals(slopes[j])] for j in radii]
        found, wholes, levels = [], self._totals(exactly(plain)), self._totals(exactly(rest))
        for k, (offset, whole, level) in enumerate(zip(self.offsets, wholes, levels, strict=True)):
            least = np.fmin(whole.hi, _upper_total(_stacked([level.hi, *(step[k] for step in steps)], shape)))
            found.append(np.where(offset == -np.inf, offset, (exactly(least) + exactly(offset)).hi))
        return np.array(found)

    def _totals(self, terms: Interval) -> list[Interval]:
        """Add up each integrand's terms. Those that all of them have are added once."""
        counts = list(map(Counter, self.formula.terms))
        common = reduce(operator.and_, counts)
        shared = iv.total(terms[list(common.elements())])
        return [sum((terms[j] for j in (own - common).elements()), shared) for own in counts]

    @np.errstate(all="ignore")
    def on_boxes(self, boxes: Interval) -> tuple[Doubles, Doubles]:
        """Return a ceiling on each box, by the mean-value form, and a floor at its centre."""
        ceilings, floors = zip(*(self._on_boxes(boxes[some]) for some in self._blocks(len(boxes.lo), 2)), strict=True)
        return np.concatenate(ceilings, axis=1), np.concatenate(floors, axis=1)

    def _on_boxes(self, boxes: Interval) -> tuple[Doubles, Doubles]:
        (centres, halves), n = centres_of(boxes), len(boxes.lo)
        both = Interval(np.concatenate([boxes.lo, centres]), np.concatenate([boxes.hi, centres]))
        radii = dict(enumerate(halves.T))
        outputs = self._run([Jet(both[:, j], {j: ONE}) for j in radii], lambda jet: jet, tail_jets.OPERATIONS)

        def halved(x: Interval, second: bool = False) -> Interval:
            return x[second * n : (1 + second) * n] if x.lo.shape == x.hi.shape == (2 * n,) else x

        terms, at_centres = [], [halved(jet.value, True) for jet in outputs]
        for jet, centre in zip(outputs, at_centres, strict=True):
            across, slopes = halved(jet.value), {j: halved(slope) for j, slope in jet.slopes.items()}
            spread = sum((slope.hi - slope.lo) * radii[j] / 2 for j, slope in slopes.items())
            terms.append(_Term(across.hi, np.asarray(centre.hi + spread < across.hi), centre.hi, slopes))
        ceilings, lows = self._summed(terms, radii, (n,)), _stacked([centre.lo for centre in at_centres], (n,))
        floors = np.array([lows[which].sum(axis=0) for which in self.formula.terms]) + self.offsets[:, None]
        for k, event in enumerate(self.formula.events):
            ceilings[k, np.broadcast_to(terms[event].plain < 0.5, (n,))] = -np.inf
            floors[k, lows[event] < 0.5] = -np.inf
        return ceilings, np.fmax(floors, -np.inf)

    @np.errstate(all="ignore")
    def on_discs(self, boxes: Interval, stretches: Doubles) -> Doubles:
        """Return a ceiling on polydiscs round each box. A row of `stretches` has their radii, in half-widths.

        Where it is finite, the branch that holds at the box's centre is analytic on the polydisc.
        """
        centres, halves = centres_of(boxes)
        return self.on_polydiscs(centres, stretches[:, None] * halves)

    @np.errstate(all="ignore")
    def on_polydiscs(self, centres: Doubles, radii: Doubles) -> Doubles:
        """The same, about real centres. `radii` has the axes (disc, centre, variable)."""
        found = []
        for some in self._blocks(len(centres), len(radii)):
            inputs = _variables(centres[some], radii[:, some])
            found.append(self._of_models(self._run(inputs, taylor_models.constant, taylor_models.OPERATIONS), inputs))
        return np.concatenate(found, axis=2)

    @np.errstate(all="ignore")
    def on_curves(self, centres: Sequence[Complexes], radii: Sequence[Doubles]) -> Doubles:
        """Return a ceiling on each arc of some closed curves. If it is finite on all of them, f is analytic inside.

        Each variable has its discs, with the axes of `discs.py`. They broadcast together.
        """
        found, shape = [], np.broadcast_shapes(*(centre.shape for centre in centres))
        for some in self._blocks(shape[-1], math.prod(shape[:-1])):
            inputs = [discs.disc(c[..., some], r[..., some]) for c, r in zip(centres, radii, strict=True)]
            outputs: list[discs.Value] = self._run(inputs, lambda jet: jet.value, discs.OPERATIONS)
            tops = _stacked([discs.real_part(one).hi for one in outputs], (*shape[:-1], inputs[0].size.shape[-1]))
            pairs = zip(self._totals(exactly(tops)), self.offsets, strict=True)
            found.append([(total + exactly(offset)).hi for total, offset in pairs])
        return np.fmin(np.concatenate(found, axis=-1), np.inf)[..., 0, :]

    @np.errstate(all="ignore")
    def for_audit(self, boxes: Interval, stretches: Doubles, depth: float) -> tuple[Doubles, Indices]:
        """Return such a ceiling by the models of `smoothness.py`, and which term bends most on the first polydisc."""
        found, culprits = [], []
        for some in (boxes[block] for block in self._blocks(len(boxes.lo), len(stretches))):
            centres, halves = centres_of(some)
            inputs = _variables(centres, stretches[:, None] * halves)
            pairs = [smoothness.Paired(Jet(some[:, j]), model) for j, model in enumerate(inputs)]
            models = [pair.model for pair in self._run(pairs, smoothness.constant, smoothness.operations(depth))]
            bends = [np.fmin(model.remainder, model.log_size - model.value.hi) for model in models]
            found.append(self._of_models(models, inputs))
            culprits.append(_stacked(bends, inputs[0].radii[0].shape)[:, 0, 0].argmax(axis=0))
        return np.concatenate(found, axis=2), np.concatenate(culprits)

    def _of_models(self, models: Sequence[Model], inputs: Sequence[Model]) -> Doubles:
        terms, radii = [], inputs[0].radii
        for model in models:
            rest = (exactly(model.value.hi) + exactly(model.remainder)).hi
            terms.append(_Term(model.ceiling, np.asarray(rest < model.log_size), rest, model.jet.slopes))
        return self._summed(terms, radii, radii[0].shape)[:, :, 0]

    def on_tails(self, starts: Doubles, power: float, rate: float) -> Doubles:
        """Return a ceiling on log f(start × t^power) + rate × log t, for all t ≥ 1."""
        return self.on_rays([exactly(starts)], [(power, 0.0)], (rate, 0.0))

    @np.errstate(all="ignore")
    def on_rays(self, starts: Sequence[Interval], powers: Sequence[Powers], rates: Powers) -> Doubles:
        """Return a ceiling on log(f tᵃ sᵇ) for all t, s ≥ 1, where a variable is its start times its powers of them."""
        inputs = [germs.monomial(start, *own) for start, own in zip(starts, powers, strict=True)]
        outputs = self._run(inputs, lambda jet: germs.constant(jet.value), germs.OPERATIONS)
        found = []
        for which, event, offset in zip(self.formula.terms, self.formula.events, self.offsets, strict=True):
            germ = germs.add(germs.log_of_monomial(rates), *(outputs[j] for j in which))
            vanishes = (outputs[event].range.hi < 0.5) | (offset == -np.inf)
            found.append(np.where(vanishes, -np.inf, np.fmin((germ.range + exactly(offset)).hi, np.inf)))
        return _stacked(found, starts[0].lo.shape)


@lru_cache(maxsize=64)
def _far_programs(of: Formula) -> tuple[Enclosure, Program, list[bool]]:
    """The first integrand in every form that a search for maxima knows, and the others' ratios to it."""
    if size(of.exprs[0]) > LONGEST_FAR_FORM:
        raise NoEnclosure("a long formula")
    tables = [merged(pair for pair in factors_of(expr) if not isinstance(pair[0], Event)) for expr in of.exprs]
    ratios = (merged([*table.items(), *((b, -e) for b, e in tables[0].items())]) for table in tables)
    first, inputs, logged = on_log_scale(product(tables[0].items()), of.variables)
    logs = [logarithm(product(ratio.items())) for ratio in ratios]
    return enclosure(first, (*of.parameters, *inputs)), Program(logs, [*of.parameters, *of.variables]), logged


class FarCeilings:
    """Ceilings for boxes far from the mass, where large terms cancel. They take longer to set up."""

    def __init__(self, plain: Ceilings) -> None:
        self.formula, self.parameters = plain.formula, [hull(ball) for ball in plain.parameters]

    def _with_parameters(self, boxes: Interval) -> Interval:
        rows = len(boxes.lo)
        lows = np.tile([x.lo for x in self.parameters], (rows, 1))
        highs = np.tile([x.hi for x in self.parameters], (rows, 1))
        return Interval(np.hstack([lows, boxes.lo]), np.hstack([highs, boxes.hi]))

    def __call__(self, boxes: Interval) -> Doubles:
        try:
            first, ratios, logged = _far_programs(self.formula)
        except (NoEnclosure, OutOfReach):
            return np.full((1, 1), np.inf)
        tops = first(self._with_parameters(iv.where(np.array(logged), iv.log(boxes), boxes))).value.hi
        return tops + _stacked([jet.value.hi for jet in ratios(self._with_parameters(boxes))], tops.shape)
