"""Substituting into expressions, and taking them apart into powers and monomials."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from typing import cast

from sympy import Add, Expr, Mul, S, Symbol, exp, log

from bayessym.algebra.events import FALSE, All, Event, If, Pick
from bayessym.algebra.gram import SumOfSquares
from bayessym.algebra.special import DefiniteIntegral, Power, exponential, multiply, power
from bayessym.algebra.symbols import ExprT, Kinds, Node, Unknown, end_symbols, symbols


class TooLarge(Exception):
    """An expansion has passed its budget. The caller takes another way, and a later refusal may name the budget."""

    def __init__(self, budget: int, counted: str = "terms") -> None:
        super().__init__(f"{budget:,} {counted}")


def rebuild(expr: Expr, walk: Callable[[Expr], Expr]) -> Expr:
    """Apply `walk` to the arguments that matter. A branch that is ruled out is not visited, so it may be undefined."""
    if isinstance(expr, If):
        event = walk(expr.args[0])
        if event.is_Integer:
            return walk(expr.args[2 if event is FALSE else 1])
    elif isinstance(expr, Pick):
        index = walk(expr.args[0])
        if not index.args and not index.is_Symbol:
            return walk(expr.table.get(index, S.Zero))
    elif isinstance(expr, All) and any(walk(arg) is FALSE for arg in expr.args):
        return FALSE
    elif expr.is_Mul and any(walk(arg) is FALSE for arg in expr.args if isinstance(arg, Event)):
        return S.Zero
    args = [walk(arg) for arg in expr.args]
    if all(new is old for new, old in zip(args, expr.args, strict=True)):
        return expr
    if expr.is_Pow or isinstance(expr, Power):
        return power(args[0], args[1])
    if isinstance(expr, exp):
        return exponential(*args)
    return expr.rebuild(*args) if isinstance(expr, Node) else expr.func(*args)


def substitute(expr: Expr, values: Mapping[ExprT, Expr]) -> Expr:
    """Replace symbols, or whole subexpressions that hold a symbol, all at once."""
    if not values:
        return expr
    # A long table of symbols is its own set of keys, and is not copied for each call.
    wanted: Set[Expr] = values.keys()
    if len(values) < 64 or not next(iter(values)).is_Symbol:
        wanted = frozenset().union(*map(symbols, values))
    done: dict[Expr, Expr] = {}

    def walk(node: Expr) -> Expr:
        if node not in done:
            if wanted.isdisjoint(symbols(node)):
                return node
            if node in values:
                return values[cast(ExprT, node)]
            if isinstance(node, DefiniteIntegral) and any(not wanted.isdisjoint(end_symbols(x)) for x in node.over):
                moved = {x: Unknown.on(x.name, walk(x.lower), walk(x.upper), x.discrete, x.values) for x in node.over}
                done[node] = DefiniteIntegral(substitute(node.integrand, {**values, **moved}), *moved.values())
            elif isinstance(node, Node) and not node.bound.isdisjoint(wanted):
                inner = {old: new for old, new in values.items() if symbols(old).isdisjoint(node.bound)}
                done[node] = node.rebuild(substitute(node.args[0], inner), *node.args[1:])
            else:
                done[node] = rebuild(node, walk)
        return done[node]

    return walk(expr)


def transform(expr: Expr, change: Callable[[Expr], Expr | None]) -> Expr:
    """Rebuild from the leaves up, replacing each node for which `change` returns something."""
    done: dict[Expr, Expr] = {}

    def walk(node: Expr) -> Expr:
        if node not in done:
            built = rebuild(node, walk) if node.args else node
            changed = change(built)
            done[node] = built if changed is None else changed
        return done[node]

    return walk(expr)


def spell_out(expr: Expr, kinds: Kinds) -> Expr:
    """Replace the nodes of some kinds by their definitions."""
    return transform(
        expr, lambda node: node.definition() if isinstance(node, kinds) and isinstance(node, Node) else None
    )


def powers(expr: Expr, exponent: Expr = S.One) -> Iterable[tuple[Expr, Expr]]:
    """Yield a product's bases and exponents. An exponential comes as the base E, once for each term."""
    if expr.is_Mul:
        apart = [arg for arg in expr.args if exponent.is_integer or arg.is_nonnegative]
        if len(apart) == len(expr.args) - 1 or apart:
            for arg in apart:
                yield from powers(arg, exponent)
            if len(apart) < len(expr.args):
                yield from powers(Mul(*(arg for arg in expr.args if arg not in apart)), exponent)
            return
    elif isinstance(expr, exp) or expr is S.Exp1:
        for term in Add.make_args(expr.args[0] if expr.args else S.One):
            yield S.Exp1, term * exponent
        return
    elif expr.is_Pow or isinstance(expr, Power):
        base, inner = expr.args
        if exponent.is_integer or base.is_nonnegative or not (inner.is_Integer and inner.p % 2 == 0):
            yield from powers(base, inner * exponent)
            return
    if expr is not S.One:
        yield expr, exponent


def merged(pairs: Iterable[tuple[Expr, Expr]]) -> dict[Expr, Expr]:
    """Add up the exponents of equal bases. An event counts once, however often it stands."""
    exponents: dict[Expr, list[Expr]] = {}
    for base, exponent in pairs:
        exponents.setdefault(base, []).append(exponent)
    totals = {base: Add(*terms) for base, terms in exponents.items()}
    return {base: total for base, total in totals.items() if total is not S.Zero}


def product(pairs: Iterable[tuple[Expr, Expr]]) -> Expr:
    return multiply(*(exponential(exponent) if base is S.Exp1 else power(base, exponent) for base, exponent in pairs))


def separate(expr: Expr, wanted: Set[Symbol]) -> tuple[Expr, Expr]:
    """Split a product into the part that is free of some symbols, and the rest."""
    free: list[tuple[Expr, Expr]] = []
    rest: list[tuple[Expr, Expr]] = []
    for base, exponent in powers(expr):
        holds = not (wanted.isdisjoint(symbols(base)) and wanted.isdisjoint(symbols(exponent)))
        (rest if holds else free).append((base, exponent))
    return product(merged(free).items()), product(merged(rest).items())


def collect(expr: Expr, wanted: Set[Symbol], most: int = 400) -> dict[Expr, Expr]:
    """Multiply out only what holds the wanted symbols: return {monomial in them: coefficient free of them}."""
    if wanted.isdisjoint(symbols(expr)):
        return {} if expr is S.Zero else {S.One: expr}
    if expr.is_Add:
        return merged(pair for term in expr.args for pair in collect(term, wanted, most).items())
    if isinstance(expr, log) and not expr.args[0].is_Add:
        logs = list(powers(expr.args[0]))
        if all(base.is_nonnegative for base, _ in logs) and logs != [(expr.args[0], S.One)]:
            return collect(Add(*(exponent * log(base) for base, exponent in logs)), wanted, most)
    result: dict[Expr, Expr] = {S.One: S.One}
    coefficient, monomial = [], []
    for base, exponent in powers(expr):
        if wanted.isdisjoint(symbols(base)) and wanted.isdisjoint(symbols(exponent)):
            coefficient.append((base, exponent))
        elif isinstance(base, SumOfSquares):
            return collect(substitute(expr, {base: base.definition()}), wanted, most)
        elif base is not expr and (base.is_Add or isinstance(base, log)) and exponent.is_Integer and exponent.p > 0:
            result = _times_power(result, collect(base, wanted, most), exponent.p, most)
        else:
            monomial.append((base, exponent))
    outside, inside = product(coefficient), product(monomial)
    return merged((m * inside, a * outside) for m, a in result.items())


def _times_power(result: dict[Expr, Expr], terms: dict[Expr, Expr], n: int, most: int) -> dict[Expr, Expr]:
    """Return result × terms^n, for polynomials written as {monomial: coefficient}."""
    if n > most:
        raise TooLarge(most)
    for _ in range(n):
        result = merged((left * right, a * b) for left, a in result.items() for right, b in terms.items())
        if len(result) > most:
            raise TooLarge(most)
    return result


def degree(expr: Expr, wanted: Set[Symbol]) -> int | None:
    """Return a bound on the total degree in some symbols, or None unless the expression is a polynomial in them."""
    if wanted.isdisjoint(symbols(expr)):
        return 0
    if expr.is_Symbol:
        return 1
    if expr.is_Pow and expr.exp.is_Integer and expr.exp.p > 0:
        inner = degree(expr.base, wanted)
        return None if inner is None else inner * expr.exp.p
    if expr.is_Add or expr.is_Mul or isinstance(expr, SumOfSquares):
        degrees = []
        for arg in expr.args:
            if (inner := degree(arg, wanted)) is None:
                return None
            degrees.append(inner)
        return sum(degrees) if expr.is_Mul else max(degrees) * (1 if expr.is_Add else 2)
    return None
