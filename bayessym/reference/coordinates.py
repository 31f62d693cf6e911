"""The log density as samplers take it: a function of one flat vector, if need be in unconstrained coordinates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sympy import Dummy, Expr, Mul, S, exp, log, oo

from bayessym.algebra.events import All, AtMost, Dirac
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.special import Logistic
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.errors import InputError, Refusal
from bayessym.model.variables import Matrix, Variable, Vector
from bayessym.numeric.arithmetic.doubles import OPERATIONS, logarithm
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import deep
from bayessym.reference.adjoints import Array, pull_back
from bayessym.reference.log_density import Compiled, entries_of
from bayessym.reference.sampling.batch import Batch


class Transform:
    """x as a function of u and of the unknowns in its limits: u, a + eᵘ, b - eᵘ, or a + (b - a)/(1 + e⁻ᵘ)."""

    def __init__(self, x: Unknown, lower: Expr, upper: Expr) -> None:
        self.parents = in_order(unknowns(lower) | unknowns(upper))
        u = Dummy(real=True)
        value: Expr
        inverse: Expr
        if lower is -oo and upper is oo:
            value, slope, inverse = u, S.One, x
        elif upper is oo:
            value, slope, inverse = lower + exp(u), exp(u), log(x - lower)
        elif lower is -oo:
            value, slope, inverse = upper - exp(u), exp(u), log(upper - x)
        else:
            value, slope = lower + (upper - lower) * Logistic(u), (upper - lower) * Logistic(u) * Logistic(-u)
            inverse = log(x - lower) - log(upper - x)
        self.forwards = Tape([value, logarithm(slope)], [u, *self.parents])  # x, and the log of the Jacobian
        self.backwards = Tape([inverse], [x, *self.parents])


class LogDensity:
    """The log joint of the continuous unknowns, with the discrete ones summed out, in doubles.

    A point is a vector whose entries are those of `names`. Points may be stacked along any leading axes. In
    unconstrained coordinates the log of the Jacobian is included.
    """

    def __init__(
        self, inference: Inference, declared: Sequence[Variable | Vector | Matrix], unconstrained: bool
    ) -> None:
        model = inference.model
        observed = {id(batch.target) for batch in model.likelihoods}
        continuous = [x for x in declared if id(x) not in observed and not x.dist.discrete]
        latent = [x for x in continuous if not isinstance(x, Matrix)]
        if len(latent) < len(continuous):
            raise InputError("a log density does not take a covariance matrix as an unknown")
        latent = [x for x in latent if any(unknowns(model.reduce(y)) for y in entries_of(x))]
        self._numerics = inference.numerics
        with deep(), inference.working():
            self._entries = {x.name: list(map(model.reduce, entries_of(x))) for x in latent}
            self._xs: list[Variable] = in_order(
                y for x in latent for y in entries_of(x) if isinstance(y, Variable) and y not in model.known
            )
            self._function = _compiled(inference, self._xs)
            limits = {x: _limits(inference, x, self._xs) if unconstrained else (-oo, oo) for x in self._xs}
            self._transforms = {x: Transform(x, *limits[x]) for x in self._xs}
        self._vectors = {x.name for x in latent if isinstance(x, Vector)}
        self.names = [x.name for x in self._xs]

    def __call__(self, points: ArrayLike) -> Array:
        us, shape = self._columns(points)
        values, jacobian = self._forwards(us)
        return (self._function(*values.values()) + jacobian).reshape(shape)[()]

    def gradient(self, points: ArrayLike) -> Array:
        """The derivatives, in the shape of the points. They are NaN where the density is zero."""
        us, shape = self._columns(points)
        values, _ = self._forwards(us)
        adjoints: dict[Unknown, Array] = dict(zip(self._xs, self._function.gradient(*values.values()), strict=True))
        for x, u in reversed(us.items()):
            transform = self._transforms[x]
            inputs = [u, *(values[y] for y in transform.parents)]
            adjoints[x], *others = pull_back(transform.forwards, inputs, [adjoints[x], 1.0])
            for y, more in zip(transform.parents, others, strict=True):
                adjoints[y] = adjoints[y] + more
        return np.stack(list(adjoints.values()), axis=-1).reshape(*shape, len(us))

    def value_and_gradient(self, points: ArrayLike) -> tuple[Array, Array]:
        return self(points), self.gradient(points)

    def constrain(self, points: ArrayLike) -> dict[str, Array]:
        """The variables at some points, by name. A sampler's output becomes draws that `check` takes."""
        us, shape = self._columns(points)
        batch = Batch(int(np.prod(shape)), self._numerics, self._forwards(us)[0])
        found = {}
        for name, entries in self._entries.items():
            arrays = [np.broadcast_to(batch(entry), batch.size).reshape(shape) for entry in entries]
            found[name] = np.stack(arrays, axis=-1) if name in self._vectors else arrays[0].copy()
        return found

    def unconstrain(self, point: Mapping[str, ArrayLike] | None = None, /, **named: ArrayLike) -> Array:
        """The inverse of `constrain`."""
        given, values = {**(point or {}), **named}, dict[Expr, Array]()
        for name, entries in self._entries.items():
            if name not in given:
                raise InputError(f"a point needs a value for every continuous unknown; add {name}=…")
            array = np.asarray(given[name], dtype=float)
            if name in self._vectors and array.shape[-1:] != (len(entries),):
                raise InputError(f"the last axis of {name} must have length {len(entries)}, not shape {array.shape}")
            values |= dict(zip(entries, np.moveaxis(array, -1, 0) if name in self._vectors else [array], strict=True))
        with np.errstate(all="ignore"):
            us = [
                one.backwards(*(values[y] for y in (x, *one.parents)), operations=OPERATIONS)[0]
                for x, one in self._transforms.items()
            ]
        return np.stack(np.broadcast_arrays(*us), axis=-1)

    def _columns(self, points: ArrayLike) -> tuple[dict[Variable, Array], tuple[int, ...]]:
        array = np.asarray(points, dtype=float)
        if array.shape[-1:] != (len(self._xs),):
            raise InputError(f"the last axis of the points must have length {len(self._xs)}, not shape {array.shape}")
        return dict(zip(self._xs, array.reshape(-1, len(self._xs)).T, strict=True)), array.shape[:-1]

    @np.errstate(all="ignore")
    def _forwards(self, us: Mapping[Variable, Array]) -> tuple[dict[Unknown, Array], Array]:
        values, jacobian = dict[Unknown, Array](), np.zeros(1)
        for x, u in us.items():
            transform = self._transforms[x]
            values[x], more = transform.forwards(u, *(values[y] for y in transform.parents), operations=OPERATIONS)
            jacobian = jacobian + more
        return values, jacobian


def _limits(inference: Inference, x: Variable, xs: Sequence[Variable]) -> tuple[Expr, Expr]:
    """The ends of a variable's support given the other coordinates, or else the widest that they can be."""
    dist = inference.model.factor(x).dist
    lower, upper = (
        own if symbols(own) <= set(xs) and not own.has(oo, -oo) else widest
        for own, widest in zip(dist.support if dist else (x.lower, x.upper), (x.lower, x.upper), strict=True)
    )
    return lower, upper


def _compiled(inference: Inference, xs: Sequence[Variable]) -> Compiled:
    model = inference.model
    if mixed := [x for x in xs if x.mixed]:
        raise Refusal(f"{mixed[0].name} has point masses, so the unknowns have no joint density", "undefined")
    if not xs:
        raise InputError("a log density needs a continuous unknown, and this model has none")
    if any(contains(event, Dirac) for event in model.events):
        raise Refusal("an observed equation ties the unknowns, so they have no joint density", "undefined")
    inference.validate([*model.ancestors(xs), *(batch.target for batch in model.likelihoods)])
    kept, factors = frozenset(xs), model.factors(*xs)
    summed = [factor for factor in factors if not factor.unknowns <= kept]
    joint = Mul(*(f.expr for f in factors if f.unknowns <= kept), inference.integrator.integrate(summed, kept).value)
    inputs = {x: Dummy(real=True) for x in xs}
    inside = All(*(All(AtMost(x.lower, at), AtMost(at, x.upper)) for x, at in inputs.items()))
    return Compiled(inference.numerics, inside * substitute(joint, inputs), tuple(inputs.values()))
