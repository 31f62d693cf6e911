"""Many independent draws that matter only through their greatest, their least or their sum become one variable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeGuard, cast

from sympy import Add, Dummy, Expr, S, Symbol

from bayessym.algebra.events import Equal, If, Larger, Smaller, contenders, largest
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming_nothing
from bayessym.algebra.symbols import Column, contains, in_order, parts, symbols, unknowns
from bayessym.distributions import continuous, discrete
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.composed import Choice, Mixture, Point
from bayessym.distributions.extremes import Greatest, Least
from bayessym.model.mixed import chosen, may_be_invalid, opened
from bayessym.model.variables import WIDE, Plate, Variable, combinations, container_of, hidden_variable

FEW_CONTENDERS = 2  # the extreme of so few separate variables is taken case by case
Word = Literal["sum", "max", "min"]


@dataclass(frozen=True)
class Pool:
    """`members` stand nowhere but inside `whole`, which has the same distribution as `value`."""

    members: tuple[Variable, ...]
    whole: Expr
    value: Expr

    def applied(self, expr: Expr) -> Expr:
        return _replaced(expr, self.members, self.whole, self.value)


def _replaced(expr: Expr, members: Sequence[Variable], whole: Expr, value: Expr) -> Expr:
    """SymPy merges a sum into those around it, so there one term is replaced, and the others cancel."""
    if symbols(expr).isdisjoint(members):
        return expr
    old, new = (members[0], value - Add(*members[1:])) if whole.is_Add else (whole, value)
    return substitute(expr, {old: new})


class Uses:
    """Every expression through which some roots depend on variables: themselves, and their ancestors' parameters."""

    def __init__(self, roots: Iterable[Expr], earlier: Uses | None = None) -> None:
        self.earlier = earlier
        self.exprs: list[Expr] = []
        self.listed: set[Column] = set()  # vectors that are used element by element, and their variables
        self._seen: set[Symbol] = set()
        waiting = list(roots)
        while waiting:
            self.exprs.append(expr := waiting.pop())
            for x in in_order(symbols(expr)):
                if x not in self._seen and not (earlier and x in earlier._seen):
                    self._seen.add(x)
                    waiting += _behind(x)
                self.listed.update([x] if isinstance(x, Column) else ())
        self.candidates = list(dict.fromkeys(whole for expr in self.exprs for whole in _candidates(expr)))

    def pools(self) -> tuple[Pool, ...]:
        """Return each aggregate whose members are used in no other way."""
        layers = [self.earlier, self] if self.earlier else [self]
        found: list[Pool] = []
        for whole in dict.fromkeys(whole for layer in layers for whole in layer.candidates):
            members = _members(whole)
            taken = any(not set(pool.members).isdisjoint(members) for pool in found)
            if not taken and all(layer._only_through(whole) for layer in layers) and (pool := _pool(whole)):
                found.append(pool)
        return tuple(found)

    def _only_through(self, whole: Expr) -> bool:
        members, slot = _members(whole), Dummy(real=True)
        if any(x.part_of in self.listed for x in members):
            return False
        return all(symbols(_replaced(expr, members, whole, slot)).isdisjoint(members) for expr in self.exprs)


def _behind(x: Symbol) -> list[Expr]:
    """The expressions that a symbol stands for, or that its distribution is made of."""
    if isinstance(x, Plate | Variable):
        return [leaf for leaf in leaves(x.written) if symbols(leaf)]
    if isinstance(x, Column) and not x.numeric:
        return [entry for entry in getattr(x, "stored", ()) if isinstance(entry, Expr)]
    return []


def _members(whole: Expr) -> tuple[Variable, ...]:
    return cast("tuple[Variable, ...]", tuple(in_order(unknowns(whole))))


def _candidates(expr: Expr) -> Iterator[Expr]:
    """Yield the extremes of plain variables, outer ones first, and the sums of whole plates."""
    if len(unknowns(expr)) < 2:
        return
    for node in reversed(parts(expr, (Larger, Smaller))) if contains(expr, Larger | Smaller) else ():
        values = contenders(node, type(node))
        xs = list(filter(_is_plain, values))
        if len(set(xs)) == len(values) and (len(xs) > FEW_CONTENDERS or xs[0].part_of is xs[1].part_of is not None):
            yield node
    plates = Counter(whole for whole in map(container_of, in_order(unknowns(expr))) if isinstance(whole, Plate))
    yield from (Add(*plate.entries) for plate, count in plates.items() if count == plate.length > 1)


def _is_plain(x: Expr) -> TypeGuard[Variable]:
    whole = container_of(x)
    return isinstance(x, Variable) and x.dist.proper and not x.hidden and (whole is None or isinstance(whole, Plate))


class _NoLaw(Exception):
    """The aggregate has no distribution that can be written down."""


@lru_cache(maxsize=256)
@assuming_nothing
def _pool(whole: Expr) -> Pool | None:
    members = _members(whole)
    counts = Counter(x.written for x in members)
    is_table = all(y.count for x in members for y in (x, *x.parents))
    if not all(x.dist.proper for x in members) or (is_table and (whole.is_Add or combinations(whole) <= WIDE)):
        return None
    word: Word = "sum" if whole.is_Add else "max" if isinstance(whole, Larger) else "min"
    aggregate = _Aggregate(word, members)
    try:
        if len(counts) == 1:
            return Pool(members, whole, aggregate.of_like(members[0].written, S(len(members))))
        return Pool(members, whole, aggregate.of_unlike(counts))
    except _NoLaw:
        return None


@dataclass
class _Aggregate:
    """Builds the value of a sum, a max or a min out of hidden variables."""

    word: Word
    members: tuple[Variable, ...]
    made: int = 0

    def variable(self, dist: Distribution) -> Variable:
        names = dict.fromkeys(x.name if x.part_of is None else x.part_of.name for x in self.members[:4])
        self.made += 1
        return hidden_variable("_".join([self.word, *names, *[str(self.made)] * (self.made > 1)]), dist, self.members)

    def extreme(self, counts: dict[Distribution, Expr]) -> Variable:
        return self.variable((Greatest if self.word == "max" else Least)(list(counts), list(counts.values())))

    def of_unlike(self, counts: Counter[Distribution]) -> Expr:
        kinds = {(dist.discrete, dist.mixed, dist.values) for dist in counts}
        if self.word == "sum" or kinds not in ({(True, False, None)}, {(False, False, None)}):
            raise _NoLaw
        return self.extreme({dist: S(n) for dist, n in counts.items()})

    def of_like(self, dist: Distribution, n: Expr) -> Expr:
        """The aggregate of n ≥ 1 draws from one distribution."""
        dist = opened(dist)
        if dist.values is not None and len(dist.values) == 1 or isinstance(dist, Point):
            return dist.support[0] * (n if self.word == "sum" else 1)
        if not isinstance(dist, Mixture) or not (dist.mixed or self.word == "sum"):
            return self._sum(dist, n) if self.word == "sum" else self.extreme({dist: n})
        if any(map(may_be_invalid, dist.dists)):
            raise _NoLaw
        if isinstance(dist, Choice):
            return chosen(dist.p, [self.of_like(one, n) for one in dist.dists])
        return self._of_mixture(dist, n) if len(dist.dists) > 1 else self.of_like(dist.dists[0], n)

    def _of_mixture(self, dist: Mixture, n: Expr) -> Expr:
        """A binomial number of the draws come from the first component, and the others from the rest."""
        rest = Mixture(dist.dists[1:], weights=dist.p[1:]) if len(dist.dists) > 2 else dist.dists[1]
        if may_be_invalid(rest):
            raise _NoLaw
        k = self.variable(discrete.Binomial(n, dist.p[0] / dist.total))
        first, others = (self.of_like(one, largest([m, S.One])) for one, m in ((dist.dists[0], k), (rest, n - k)))
        choice = Larger if self.word == "max" else Smaller
        both = first + others if self.word == "sum" else largest([first, others], choice)
        return If(Equal(k, S.Zero), others, If(Equal(k, n), first, both))

    def _sum(self, dist: Distribution, n: Expr) -> Expr:
        """The families that are closed under convolution."""
        if isinstance(dist, continuous.Normal):
            return self.variable(continuous.Normal(n * dist.mean, var=n * dist.sd**2))
        if isinstance(dist, continuous.Gamma):
            return self.variable(continuous.Gamma(shape=n * dist.shape, rate=dist.rate))
        if isinstance(dist, continuous.Cauchy):
            return self.variable(continuous.Cauchy(n * dist.loc, n * dist.scale))
        if isinstance(dist, continuous.Laplace):  # each draw is a difference of two exponentials
            up, down = (self.variable(continuous.Gamma(shape=n, rate=1 / dist.scale)) for _ in range(2))
            return n * dist.loc + up - down
        if isinstance(dist, discrete.Poisson):
            return self.variable(discrete.Poisson(n * dist.rate))
        if isinstance(dist, discrete.Binomial):
            return self.variable(discrete.Binomial(n * dist.n, dist.p))
        if isinstance(dist, discrete.NegativeBinomial):
            return self.variable(discrete.NegativeBinomial(n * dist.r, dist.p))
        if isinstance(dist, discrete.Geometric):
            return n + self.variable(discrete.NegativeBinomial(n, dist.p))
        raise _NoLaw
