"""The table of queries, and `ask`, which runs one and returns symbols that stand for its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, TypedDict, TypeGuard, TypeVar, Unpack

from sympy import Add, Expr, S, log

from bayessym.algebra.events import All, AtMost, Less, Not, conjuncts
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import substitute, transform
from bayessym.algebra.signs import decided, logs_by_primes
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import power
from bayessym.algebra.symbols import (
    Column,
    Held,
    columns,
    contains,
    size,
    symbols,
)
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, vector_of
from bayessym.errors import InputError, OutOfReach
from bayessym.model.convert import Nested, event_of
from bayessym.posterior import joint_modes, quantiles
from bayessym.posterior.conditions import without_conditions
from bayessym.posterior.distribution_queries import distribution_of
from bayessym.posterior.domains import require_real
from bayessym.posterior.evidence_queries import evidence, log_joint
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.marginal_mode import mode
from bayessym.posterior.moment_queries import correlation, covariance, mean, variance
from bayessym.posterior.point_density import density_at
from bayessym.posterior.provenance import Provenance
from bayessym.posterior.query_arguments import require_known, require_numbers
from bayessym.posterior.query_records import (
    Answered,
    Asked,
    Law,
    Part,
    QueryRecord,
    deferred_between,
    flat,
    note_answered,
    range_of,
    recording,
    resolved,
    stand_in,
    works_in,
)
from bayessym.posterior.shortest_intervals import hdi

USUAL_MASS = S(19) / 20


def _released(expr: Expr) -> Expr:
    """Put the results in. One that is a function of a held variable becomes random."""
    return substitute(
        expr, {x: substitute(x.value, {s: s.of for s in _held_in(x)}) for x in symbols(expr) if isinstance(x, Asked)}
    )


def _held_in(expr: Expr) -> frozenset[Held]:
    results = (x.value for x in symbols(expr) if isinstance(x, Asked))
    return frozenset(s for result in results for s in symbols(result) if isinstance(s, Held))


def _pdf(inference: Inference, x: Expr, at: Expr) -> Expr:
    return density_at(Marginal(inference, x), inference.model.convert(require_known(at, "the point of a density")))


def _interval(inference: Inference, x: Expr, mass: Expr = USUAL_MASS, shortest: bool = False) -> list[Expr]:
    mass = inference.model.convert(require_known(mass, "an interval's probability"))
    if quantiles.is_outside(inference, mass, Less):
        raise InputError(
            f"an interval's probability lies between 0 and 1, such as 0.95 or 95%, and not {as_text(mass)}"
        )
    if symbols(mass):
        quantiles.note_level(inference, mass)
    if shortest:
        return hdi(inference, require_numbers(x, "an interval"), mass)
    return [_quantile(inference, x, level) for level in ((1 - mass) / 2, (1 + mass) / 2)]


def _quantile(inference: Inference, x: Expr, p: Expr) -> Expr:
    p = inference.model.convert(require_known(p, "p"))
    try:
        return quantiles.quantile(inference, x, p)
    except OutOfReach:
        if not inference.setting.defers or Marginal(inference, x).has_atoms:
            raise
    later = deferred_between(*ends(x))
    later.level, later.cdf = p, lambda at: ask(inference, "cdf", [x, at])
    return later


class Reads(Enum):
    """What a query takes for its arguments."""

    VALUES = auto()  # expressions, of which a vector gives a list of results
    VECTORS = auto()  # expressions and whole vectors
    EVENTS = auto()
    DISTRIBUTIONS = auto()
    POINT = auto()  # a value for each variable
    QUESTION = auto()  # first a function that asks it of a posterior


Spread = Callable[[Inference, Sequence[object]], object]
Options = dict[str, Any]  # keywords of a query's own function


@dataclass(frozen=True)
class Query:
    """`function(inference, *args)` returns an expression, a list, a table or a `Law`.

    An expression in the results of other queries is this one's definition, which a derivation shows.
    """

    function: Callable[..., object]
    signature: str
    optional: int = 0  # how many arguments may be left out
    reads: Reads = Reads.VALUES
    needs_posterior: bool = True
    averages: bool = False  # over a variable after the bar, which it takes as `held`
    as_declared: bool = False  # it is about the model as it was written, so nothing is pooled or approximated
    needs_text: bool = False  # it reads its question again, before any simplifying by the variables' ranges
    spread: Spread | None = None  # answers in its place, unless it returns None


QUERIES: dict[str, Query] = {
    "P": Query(Inference.chance, "event", reads=Reads.EVENTS),
    "mean": Query(mean, "x"),
    "E": Query(mean, "x"),
    "var": Query(variance, "x"),
    "sd": Query(lambda inference, x: power(variance(inference, x, "standard deviation"), S.Half), "x"),
    "cov": Query(covariance, "x, y"),
    "corr": Query(correlation, "x, y"),
    "pdf": Query(_pdf, "x, at"),
    "cdf": Query(
        lambda inference, x, at: inference.chance(
            AtMost(require_numbers(x, "a cdf"), require_known(at, "the point of a cdf"))
        ),
        "x, at",
    ),
    "quantile": Query(_quantile, "x, p"),
    "median": Query(partial(_quantile, p=S.Half), "x"),
    "interval": Query(_interval, "x, probability", 1),
    "hdi": Query(partial(_interval, shortest=True), "x, probability", 1),
    "mode": Query(mode, "x"),
    "map": Query(joint_modes.posterior_mode, "x", as_declared=True),
    "mle": Query(joint_modes.maximum_likelihood, "x", needs_posterior=False, as_declared=True),
    "evidence": Query(evidence, ""),
    "log_joint": Query(log_joint, "point", reads=Reads.POINT, needs_posterior=False, as_declared=True),
    "pmf": Query(lambda inference, *args: distribution_of(inference, args, True), "x, …", reads=Reads.VECTORS),
    "posterior": Query(lambda inference, *args: distribution_of(inference, args, False), "x, …", reads=Reads.VECTORS),
}
Function = TypeVar("Function", bound=Callable[..., object])


class Traits(TypedDict, total=False):
    """The optional fields of `Query`."""

    optional: int
    reads: Reads
    needs_posterior: bool
    averages: bool
    as_declared: bool
    needs_text: bool
    spread: Spread


def query(signature: str, **traits: Unpack[Traits]) -> Callable[[Function], Function]:
    """Add a function to the queries, under its own name."""

    def register(function: Function) -> Function:
        QUERIES[function.__name__] = Query(function, signature, **traits)
        return function

    return register


def ask(inference: Inference, name: str, args: Sequence[object], given: Expr | None = None, **options: object) -> Any:
    """Run a query. A vector among its arguments gives a list of results. `options` go to the query's own function."""
    own = QUERIES[name]
    wanted = len(own.signature.split(", ")) if own.signature else 0
    if not (len(args) >= 1 if "…" in own.signature else wanted - own.optional <= len(args) <= wanted):
        raise InputError(f"write {name}({own.signature})" + (", and join events with `and`" if name == "P" else ""))
    if own.reads in (Reads.VALUES, Reads.VECTORS, Reads.EVENTS) and not all(map(_is_value, args)):
        raise InputError(f"{name} takes variables and expressions of them, not a table or a distribution")
    inner = [] if given is None else works_in(given)
    written = given if inner else None
    given = None if given is None else _released(given)
    _require_almost_surely(inference, inner)
    if inference.setting.approximation and own.reads is not Reads.QUESTION:
        inference, (args, given, options) = _approximated(inference, name, args, given, options)
    return _ask(inference if given is None else inference.given(given), name, args, written, options)


def _is_value(arg: object) -> TypeGuard[Expr | list[Expr]]:
    return isinstance(arg, Expr) or isinstance(arg, list) and all(isinstance(row, Expr) for row in arg)


def _approximated(
    inference: Inference, name: str, args: Sequence[object], given: Expr | None, options: Options
) -> tuple[Inference, tuple[Sequence[object], Expr | None, Options]]:
    """Return the model that approximates this one for a query, and the query's arguments in its variables."""
    assert inference.setting.approximation is not None
    own = QUERIES[name]
    if own.reads is Reads.DISTRIBUTIONS or name == "evidence" and given is None:
        return inference, (args, given, options)
    if name == "evidence" or not own.needs_posterior or own.as_declared and name != "map":
        raise InputError(f"normal_approx stands in for the posterior, and this {name}(…) asks about more than that")
    args = [_released(arg) if isinstance(arg, Expr) else arg for arg in args]
    values = [*(x for arg in args for x in flat(arg)), *(one.value for one in options.get("held", ()))]
    view = inference.setting.approximation.view(inference, values if given is None else [*values, *flat(given)])
    return view, view.setting.restated((args, given, options))


def _ask(inference: Inference, name: str, args: Sequence[object], written: Expr | None, options: Options) -> Any:
    """`written` is the inference's condition in terms of queries, if it holds any."""
    own, inner = QUERIES[name], [] if written is None else works_in(written)
    if own.spread and (results := own.spread(inference, args)) is not None:
        return results
    if own.reads is Reads.EVENTS:
        args = [All(*map(event_of, flat(arg))) for arg in args]
    elif own.reads is Reads.VALUES and (len(args) == 1 or "…" not in own.signature):
        for j, arg in enumerate(args):
            if isinstance(arg, list) or isinstance(arg, Expr) and columns(arg):
                items = arg if isinstance(arg, list) else elements(arg)
                options = {"together": flat(arg), **options} if name == "map" else options
                results = [_ask(inference, name, [*args[:j], item, *args[j + 1 :]], written, options) for item in items]
                return Nested(results) if any(columns(result) for result in results) else vector_of(results)
    formulas = [arg for arg in args if isinstance(arg, Expr)]
    in_args = [work for arg in formulas for work in works_in(arg)]
    work = QueryRecord(
        "mean" if name == "E" else name, args, inference, Provenance(), [*inner, *in_args], None, args, written
    )
    work.held, work.options = [one.value for one in options.get("held", ())], options
    if own.reads is not Reads.QUESTION:
        work.args = [_released(arg) if isinstance(arg, Expr) else arg for arg in args]
        work.released = frozenset().union(*map(_held_by, work.inner))
        _require_almost_surely(inference, in_args)
    values = [x for arg in work.args if _is_value(arg) for x in flat(arg)]
    work.inference = inference if own.as_declared else inference.about([*values, *work.held])
    if inference.setting.only_states:
        work.result = Law((), S.One, None) if name in ("pmf", "posterior") else _unworked(work)
        return _stand_ins(work, work.result, ())
    try:
        with recording():  # of its inner queries, those that count are in its definition
            _run(work, own, [] if own.reads is Reads.QUESTION else values)
        note_answered(work)
    except OutOfReach as refusal:
        work.result = _instead(work, values, refusal)
    return _stand_ins(work, work.result, ())


def _held_by(work: QueryRecord) -> frozenset[Held]:
    return frozenset(s for event in work.conditions for s in symbols(event) if isinstance(s, Held))


def _run(work: QueryRecord, own: Query, values: Sequence[Expr]) -> None:
    inference = work.inference
    is_likelihood = own.as_declared and not own.needs_posterior
    with inference.working(work.provenance), inference.without_posterior() if is_likelihood else nullcontext():
        if own.needs_posterior or own.reads is Reads.VALUES:
            require_real(inference, values)
        work.result = own.function(inference, *work.args, **work.options)
        if isinstance(work.result, Expr) and works_in(work.result):
            work.definition, work.inner = work.result, [*work.inner, *works_in(work.result)]
            work.result = shortest(resolved(work.definition))
        if own.needs_posterior and work.name != "evidence":
            inference.note_posterior()
            inference.require_laws(values)
        inference.note(conjuncts(inference.reading.proviso))
        if isinstance(work.result, Expr):
            inference.note_conditions(work.result)
            work.result = without_conditions(work.result)


def shortest(value: Expr) -> Expr:
    """Sums of logs, as entropies are, often shrink once those of rationals are taken apart."""
    return (
        min(simplified(value), simplified(logs_by_primes(value)), key=size)
        if contains(value, log)
        else simplified(value)
    )


def _instead(work: QueryRecord, values: Sequence[Expr], refusal: OutOfReach) -> Expr | list[Expr]:
    """Return what stands for a result while numbers are yet to come. If none are, raise the first cause."""
    setting = work.inference.setting
    if setting.unchosen:
        factors = (factor.expr for factor in work.inference.stated.factors(*values))
        setting.require_chosen(frozenset().union(*map(symbols, (*values, *factors))))
    if not setting.defers or work.name in ("pmf", "posterior"):
        raise refusal
    return _unworked(work)


def _unworked(work: QueryRecord) -> Expr | list[Expr]:
    is_interval = work.name in ("interval", "hdi")
    return [deferred_between(*range_of(work)) for _ in range(2)] if is_interval else deferred_between(*range_of(work))


def _require_almost_surely(inference: Inference, inner: Sequence[QueryRecord]) -> None:
    """A formula in a held variable may stand for a random value only if its provisos are sure to be met.

    One that only keeps the held value possible is met by every value that occurs.
    """
    sure = {event for work in inner for one in work.with_inner for event in one.provenance.possible_if}
    for event in dict.fromkeys(event for work in inner for event in work.conditions if event not in sure):
        if any(isinstance(s, Held) for s in symbols(event)):
            random = substitute(event, {s: s.of for s in symbols(event) if isinstance(s, Held)})
            view = inference.about([random])
            with view.working():
                if not view.vanishes(decided(view.chance(Not(random)))):
                    raise OutOfReach(
                        f"an inner query has a formula only where {as_text(event, 200)}, which need not hold"
                    )


def _stand_ins(work: QueryRecord, result: Answered, part: Part) -> Answered:
    if isinstance(result, Law):
        result.work = work
        return result
    if isinstance(result, dict):
        return {key: _stand_ins(work, value, (*part, key)) for key, value in result.items()}
    if isinstance(result, list):
        return Column.of([stand_in(work, value, (j,)) for j, value in enumerate(result)])
    return stand_in(work, result, part)


def complemented(expr: Expr) -> Expr:
    """Turn 1 - P(A) into P(not A), which loses no digits."""

    def change(node: Expr) -> Expr | None:
        constant, rest = node.as_coeff_Add() if node.is_Add else (S.Zero, node)
        for term in Add.make_args(rest) if constant != 0 else ():
            weight, asked = term.as_coeff_Mul()
            if not isinstance(asked, Asked) or weight != -constant:
                continue
            if asked.work.name in ("P", "cdf") and not asked.work.held:
                own = asked.work
                event = own.written[0] if own.name == "P" else AtMost(*own.written)
                return rest - term + constant * _ask(own.inference, "P", [Not(event)], own.written_condition, {})
        return None

    return transform(expr, change)
