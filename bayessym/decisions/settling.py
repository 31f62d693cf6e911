"""From a problem as it is stated to one that can be asked: each Jeffreys prior is found, and each symbol chosen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from sympy import Expr

from bayessym.algebra.symbols import symbols
from bayessym.decisions import jeffreys
from bayessym.decisions.choice_problem import Posed
from bayessym.decisions.choosing import chosen
from bayessym.distributions.composed import Jeffreys
from bayessym.errors import InputError, Refusal
from bayessym.model.substitution import Substitution
from bayessym.model.variables import Variable, declare
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.problem import Decided, Decision, FoundPrior, Problem, deep
from bayessym.posterior.query_records import recording


def settled(problem: Problem, numerics: Numerics) -> Problem:
    stated = problem
    with deep(), recording():  # what is asked on the way to a choice is no part of any question
        problem = replace(problem, unsettled=None) if problem.decisions else problem
        for x in problem.variables:
            if isinstance(x, Variable) and isinstance(x.written, Jeffreys):
                problem = _with_prior(problem, problem.setting.restated(x), numerics)
        for decision in problem.decisions:
            numerics.status = decision.text
            try:
                problem = _decided(problem, decision, numerics)
            except InputError as error:
                error.place = error.place or decision.place
                raise
    return problem if problem is stated else replace(problem, decisions=[], unsettled=stated)


def _with_prior(problem: Problem, theta: Variable, numerics: Numerics) -> Problem:
    inference = problem.inference(numerics)
    try:
        terms = jeffreys.informations(problem, inference, theta)
        prior = jeffreys.prior_of(inference, theta, terms)
    except Refusal as refusal:
        terms, prior = [], theta.written.refused(refusal)
    new = cast(Variable, declare(theta.name, prior, place=theta.place))
    problem = problem.restated(Substitution({theta: new}))
    problem = _provided(problem, jeffreys.provisos_of(terms))
    return replace(problem, settled=[*problem.settled, *([FoundPrior(new, terms)] if terms else [])])


def _decided(problem: Problem, decision: Decision, numerics: Numerics) -> Problem:
    xs = [x for x in decision.symbols if problem.setting.restated(x) == x]  # a `for` may have given the others values
    if not xs:
        return problem
    posed, setting = Posed(problem, decision, xs, numerics), problem.setting
    try:
        choice = chosen(posed)
        setting.require_chosen(frozenset().union(*map(symbols, (*choice.point.values(), *choice.provisos))))
    except Refusal as refusal:
        if refusal not in setting.unchosen.values():
            names = " and ".join(x.name for x in xs)
            refusal = Refusal(f"{names} cannot be chosen: {refusal.message}", refusal.cause)
        setting = replace(setting, unchosen={**setting.unchosen, **dict.fromkeys(xs, refusal)})
        return replace(problem, setting=setting, settled=[*problem.settled, Decided(decision, posed, None, refusal)])
    problem = _provided(posed.restated(choice.point), choice.provisos)
    return replace(problem, settled=[*problem.settled, Decided(decision, posed, choice.point)])


def _provided(problem: Problem, provisos: Sequence[Expr]) -> Problem:
    """Return the problem under some provisos, which every answer then states."""
    new = [event for event in provisos if event not in problem.assumptions]
    setting = replace(problem.setting, provisos=(*problem.setting.provisos, *new))
    return replace(problem, assumptions=[*problem.assumptions, *new], setting=setting)
