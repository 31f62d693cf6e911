"""The Kullback-Leibler divergence of q from p: the mean of log(p(x)/q(x)), for x drawn from p."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from sympy import Add, Expr, Mul, S, log

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, All, Dirac, Equal, Less, Pick, Some, is_numeric
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided, logs_by_primes
from bayessym.algebra.special import Choose
from bayessym.algebra.symbols import Column, contains, size, unknowns
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.multivariate import Multivariate
from bayessym.errors import Infinite, InputError, OutOfReach, Refusal
from bayessym.model import variables
from bayessym.model.joint import Model
from bayessym.posterior.conditions import where_zero
from bayessym.posterior.constants import as_constant
from bayessym.posterior.entropy import log_of
from bayessym.posterior.inference import Inference
from bayessym.posterior.moments import no_moment
from bayessym.posterior.queries import Reads, ask, query
from bayessym.posterior.query_records import Answered, Asked, Law, flat, resolved, works_in

MOST_TABLED = 2  # values of a count whose logs are taken one by one, so that a mass of 0 or 1 needs no log of 0
INFINITE = "the divergence is infinite, so it"  # does not exist
USAGE = "kl takes two distributions, such as kl(posterior(x), Normal(0, 1))"


@dataclass(frozen=True)
class _Side:
    """A distribution, as that of `xs` under `inference`. `density` gives its mass or density at any values."""

    inference: Inference
    xs: Sequence[Expr]
    density: Callable[[Sequence[Expr]], Expr]

    @property
    def kinds(self) -> list[bool]:
        return [variables.is_discrete(x) for x in self.xs]


@query("p, q", reads=Reads.DISTRIBUTIONS, needs_posterior=False)
def kl(inference: Inference, first: object, second: object) -> Expr:
    """The divergence of q from p, in nats. Each is a distribution, or the answer to `posterior`."""
    p, q = _side(inference, first), _side(inference, second)
    if len(p.xs) != len(q.xs):
        raise InputError(f"kl compares distributions of as many values; these have {len(p.xs)} and {len(q.xs)}")
    own, other = p.density(p.xs), q.density(p.xs) if p.kinds == q.kinds else S.Zero
    outside = S.One if other is S.Zero else ask(p.inference, "P", [_no_weight(other)]).value
    if not p.inference.vanishes(outside):
        proviso = where_zero(outside)
        if inference.numerics.ball(outside, 2) > 0 if is_numeric(outside) else proviso is FALSE:
            raise Infinite("the divergence is infinite: q gives no weight to some of what p can give")
        if proviso == Equal(outside, S.Zero):
            raise OutOfReach("q may give no weight to some of what p can give, and then the divergence is infinite")
        inference.note([proviso])
    inference.provenance.densities = own, other
    inference.provenance.moment = INFINITE
    try:
        return ask(p.inference, "mean", [min(ratio := _log(own) - _log(other), logs_by_primes(ratio), key=size)])
    except Refusal as refusal:  # the negative part of this mean is always finite
        raise no_moment(INFINITE) if refusal.cause == "moment" else refusal from None


def _no_weight(density: Expr) -> Expr:
    """The event that a density is zero, a factor at a time, so that it is one on the range where it can be."""
    if isinstance(density, Choose) and all(arg.is_integer for arg in density.args) and density.args[0].is_nonnegative:
        n, k = density.args
        return decided(Some(Less(k, S.Zero), Less(n, k)))
    if density.is_Pow and density.exp.is_negative:
        return S.Zero
    return Some(*map(_no_weight, Mul.make_args(density))) if density.is_Mul else zero_event(density)


def _log(density: Expr) -> Expr:
    """The log of a density where it is positive. That of a table is a table of logs."""
    if isinstance(density, Pick):
        return Pick.of(density.args[0], {key: _log(p) for key, p in density.table.items() if p is not S.Zero})
    return log(density) if density.is_Rational else Add(*Add.make_args(log_of(density)))


def _side(inference: Inference, thing: object) -> _Side:
    if isinstance(thing, dict):
        return _of_table(inference, thing)
    if isinstance(thing, Law):
        inference.provenance.conditions.update(dict.fromkeys(thing.work.conditions))
        thing.work.inference.check()
        if thing.name is None:
            return _of_formula(thing)
        thing = thing.name
    if not isinstance(thing, Distribution):
        raise InputError(USAGE)
    _require_comparable(thing)
    return _of_named(inference, thing)


def _require_comparable(dist: Distribution) -> None:
    if any(map(unknowns, dist.symbols)):
        raise InputError("a distribution in kl has known numbers or symbols for its parameters; else use posterior(x)")
    if not dist.proper:
        raise Refusal("there is no divergence from or to an improper distribution", "improper")
    if dist.mixed:
        raise OutOfReach("the divergence is not found for a distribution that has both point masses and a density")


def _of_named(inference: Inference, written: Distribution) -> _Side:
    inference.note([event for leaf in leaves(written) for work in works_in(leaf) for event in work.conditions])
    dist = written.map(lambda leaf: as_constant(inference.numerics, resolved(leaf)))
    drawn = variables.declare("x", dist)
    dist, xs = dist.map(variables.with_numbers), flat(drawn)
    if not isinstance(drawn, variables.Variable | Column):
        raise OutOfReach("the divergence is not found for distributions of matrices")
    alone = inference.of_model(Model((), inference.stated.assumptions, [drawn]))
    inference.note(alone.model.facts)
    if isinstance(dist, Multivariate):
        return _Side(alone, xs, dist.joint)
    x = cast(variables.Variable, xs[0])
    if dist.values is not None or (x.count or math.inf) <= MOST_TABLED:
        table = {value: dist.density(value) for value in map(to_sympy, variables.domain(x))}
        return _Side(alone, xs, lambda at: Pick.of(at[0], table))
    if not x.is_real:
        raise InputError(USAGE)
    if dist.discrete and dist.variance() is S.Zero and (only := dist.expectation()) is not None:  # its formula has 0^x
        return _Side(alone, [only], lambda at: decided(Equal(at[0], only)) if at[0].is_real else S.Zero)
    return _Side(alone, xs, lambda at: dist.density(at[0]) if at[0].is_real else S.Zero)


def _of_formula(law: Law) -> _Side:
    xs = [x for arg in law.work.args for x in flat(arg)]
    if contains(law.density, Dirac) or len(xs) != len(law.variables):
        raise OutOfReach("the divergence is not found for a distribution that has no joint density")

    def density(at: Sequence[Expr]) -> Expr:
        pairs = list(zip(law.variables, at, strict=True))
        return decided(All(*(variables.within(y, value) for y, value in pairs))) * substitute(law.density, dict(pairs))

    return _Side(law.work.inference, xs, density)


def _of_table(inference: Inference, table: dict[Expr, Answered]) -> _Side:
    first: Answered = table
    while isinstance(first, dict):
        first = next(iter(first.values()))
    if not isinstance(first, Asked) or first.work.name not in ("pmf", "posterior") or not _is_whole(table, first):
        raise InputError(f"{USAGE}; for a table of weights write Categorical(table)")
    inference.provenance.conditions.update(dict.fromkeys(first.work.conditions))
    first.work.inference.check()

    def density(at: Sequence[Expr], rows: Answered = table) -> Expr:
        if not isinstance(rows, dict):
            return cast(Asked, rows).value
        return Pick.of(at[0], {key: density(at[1:], row) for key, row in rows.items()})

    return _Side(first.work.inference, [x for arg in first.work.args for x in flat(arg)], density)


def _is_whole(rows: Answered, first: Asked) -> bool:
    """Whether a table is one query's answer, with no arithmetic done on it."""
    if isinstance(rows, dict):
        return all(_is_whole(row, first) for row in rows.values())
    return isinstance(rows, Asked) and rows.work is first.work
