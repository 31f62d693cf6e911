"""Working an integral down to its value, one rule at a time."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Expr, Mul, S

from bayessym.algebra.events import TRUE, All, Event, conjuncts
from bayessym.algebra.rewrite import merged, powers, product, separate
from bayessym.algebra.special import BetaFunction, Gamma
from bayessym.algebra.symbols import Unknown, contains, in_order, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.exact import beta_kernels, kernels
from bayessym.exact.steps import KernelIntegral, OwnLaw, SeriesSum, Step, Termwise
from bayessym.model.factors import Factor
from bayessym.posterior.conditions import without_conditions
from bayessym.writing.densities import smooth
from bayessym.writing.forms import Form, Integral, plus, times
from bayessym.writing.page import Chain
from bayessym.writing.story import Story, whole

REASONS = {
    beta_kernels.BetaKernel: "why_beta_integral",
    kernels.GammaKernel: "why_gamma_integral",
    kernels.NormalKernel: "why_gaussian_integral",
    beta_kernels.StudentKernel: "why_beta_integral",
    beta_kernels.RatioKernel: "why_beta_integral",
}


def reason_of(step: Step) -> str:
    if not isinstance(step, KernelIntegral):
        return "why_series" if isinstance(step, SeriesSum) else "why_own"
    kinds = {REASONS.get(type(one.kernel), "why_antiderivative") for one in step.summands}
    return kinds.pop() if len(kinds) == 1 else "why_term_by_term"


def kernel_lines(story: Story, chain: Chain, step: Step, outside: Expr = S.One) -> None:
    """Take the constants out, cut the range where the formula changes, and do each kernel's integral."""
    (x,), summands = step.over, step.summands if isinstance(step, Termwise) else ()
    if not 0 < len(summands) <= 4 or any(one.piece.guard is not TRUE for one in summands):
        return
    front = outside * separate(whole(step.inputs), {x})[0]
    apart = [separate(one.term, {x}) for one in summands]
    if len(summands) == 1:
        front, apart, values = front * apart[0][0], [(S.One, apart[0][1])], [summands[0].value / apart[0][0]]
    else:
        values = [one.value for one in summands]
    front = product(merged(powers(front)).items()) if contains(front, BetaFunction | Gamma) else tidy(front)
    integrals = [
        times(constant, Integral(inside, [x], {x: (one.piece.lower, one.piece.upper)}))
        for one, (constant, inside) in zip(summands, apart, strict=True)
    ]
    chain.eq(times(front, plus(integrals)), "why_constants_out" if len(summands) == 1 else "why_split")
    chain.eq(times(front, plus([_kept(value) for value in values])), reason_of(step))


def _kept(value: Expr) -> Expr:
    return smooth(value) if not contains(value, Event) else without_conditions(value)


def worked(story: Story, chain: Chain, factors: Sequence[Factor], steps: Sequence[Step]) -> None:
    """Add the lines that take an integral of some factors through the steps that removed its unknowns."""
    over: set[Unknown] = set().union(*(factor.unknowns for factor in factors)) & {
        x for step in steps for x in step.over
    }
    total = whole(factors)
    for step in steps[:4]:
        if not isinstance(step, OwnLaw | Termwise) or not over.issuperset(step.over):
            return
        over.difference_update(step.over)
        outside = _untouched(total, step)
        total = outside * whole(step.outputs)
        if not over:
            kernel_lines(story, chain, step, outside)
        elif step is not steps[-1] and not chain.eq(
            _pulled(total, in_order(over)), "why_integrate_out", x=step.over[0]
        ):
            return


def _untouched(total: Expr, step: Step) -> Expr:
    """The part of a product that a step does not take in. An event may stand twice, so events are not divided out."""
    over, args = set(step.over), Mul.make_args(total)
    events = [
        part for arg in args if isinstance(arg, Event) for part in conjuncts(arg) if over.isdisjoint(unknowns(part))
    ]
    mine, taken = (
        separate(Mul(*(arg for arg in Mul.make_args(product) if not isinstance(arg, Event))), over)[0]
        for product in (total, whole(step.inputs))
    )
    return All(*events) * mine / taken


def _pulled(total: Expr, over: list[Unknown]) -> Form:
    outside, inside = separate(total, set(over))
    return times(tidy(outside), Integral(inside, over))
