"""Draws of a model's names, and the file that holds them."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from sympy import Expr, S

from bayessym import limits
from bayessym.algebra.events import Equal, If, Pick
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Label, Unknown, columns, in_order, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, length
from bayessym.errors import Divergent, InputError, OutOfReach, suggestion
from bayessym.model.comparisons import unfolded
from bayessym.model.variables import Plate, Variable, Vector, variables_in
from bayessym.posterior.domains import require_real
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import deep
from bayessym.reference.sampling.backward import Sampler
from bayessym.reference.sampling.batch import Array, Batch

if TYPE_CHECKING:
    from bayessym.api.posteriors import Posterior

LONG_VECTOR = 100  # one of more elements, if it is observed or derived, is drawn only when it is asked for by name
WHOLE_DOUBLES = 2.0**53


class Draws(dict[str, Array]):
    """An array for each name, with the draws along its first axis and a vector's elements along further ones.

    `missed` is 0 if every step was exact. Otherwise it estimates, from above, the share of the posterior's mass that
    the rejection sampling of the unknowns in `by_rejection` may have missed.
    """

    missed = 0.0
    by_rejection: Sequence[str] = ()
    left_out: Sequence[str] = ()

    @property
    def accuracy(self) -> str:
        if not self.by_rejection:
            return "The draws are exact, but for the rounding of doubles."
        return (
            f"The draws of {', '.join(self.by_rejection)} are by rejection, and the rest are exact given those. "
            f"By comparison with quadrature, at most about {self.missed:.0e} of the mass was missed."
        )

    def csv(self) -> str:
        """One chain: a row for each draw, and columns such as theta[1]. Each number reads back to its double."""
        cells = {
            name + (f"[{','.join(str(i + 1) for i in index)}]" if index else ""): array[:, *index].tolist()
            for name, array in self.items()
            for index in np.ndindex(array.shape[1:])
        }
        size = len(next(iter(cells.values())))
        counters = {"chain": [1] * size, "draw": list(range(1, size + 1))}
        if not counters.keys().isdisjoint(self):
            counters = {f".{name}": values for name, values in counters.items()}
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*counters, *cells])
        writer.writerows(zip(*counters.values(), *cells.values(), strict=True))
        return text.getvalue()


def shape_of(value: object) -> tuple[int, ...] | None:
    """Return how far each index of a model's name runs, or None if it is not random."""
    if isinstance(value, list):
        inner = next((shape for shape in map(shape_of, value) if shape is not None), None)
        return None if inner is None else (len(value), *inner)
    if not isinstance(value, Expr):
        return None
    held = columns(value)
    if not (unknowns(value) or any(isinstance(column, Vector) or variables_in([column]) for column in held)):
        return None
    return (length(value) or 0,) if held else ()


def labels_of(x: Expr) -> list[Expr]:
    """Return the values that an expression can take, if any of them is a label."""

    def options(node: Expr) -> Iterator[Expr]:
        if isinstance(node, If | Pick):
            for arg in node.args[1:] if isinstance(node, If) else node.args[2::2]:
                yield from options(arg)
        elif isinstance(node, Unknown | Plate) and not node.is_real:
            yield from cast(Variable | Plate, node).dist.values or ()
        else:
            yield node

    found = list(dict.fromkeys(options(x)))
    return found if any(isinstance(value, Label) for value in found) else []


def label_text(value: Expr) -> str:
    return value.text if isinstance(value, Label) else as_text(value)


def _flat(value: object) -> list[Expr]:
    if isinstance(value, list):
        return [x for item in value for x in _flat(item)]
    assert isinstance(value, Expr)
    return elements(value) if columns(value) else [value]


def draw_names(post: Posterior, size: int, seed: int | None, names: Sequence[str]) -> Draws:
    """Draw some named values, or with no names all the random ones but long vectors of data."""
    named, problem, inference, chosen = post.named, post.problem, post.inference, bool(names)
    if missing := [name for name in names if name not in named]:
        raise InputError(f"the model has no {missing[0]}.{suggestion(str(missing[0]), named)}")
    values = {name: named[name] for name in names} or named
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 1 <= size <= limits.DRAWN_VALUES:
        raise InputError(f"the number of draws must be a whole number from 1 to the limit of {limits.DRAWN_VALUES:,}")
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError("a seed is a whole number, 0 or more")
    shapes = {name: shape for name, value in values.items() if (shape := shape_of(value)) is not None}
    if not shapes or (chosen and len(shapes) < len(values)):
        fixed = [name for name in values if name not in shapes]
        raise InputError(f"{fixed[0]} is not random, so it has no draws" if chosen else "the model has no variables")
    seen = {id(batch.target) for batch in inference.stated.likelihoods}
    latent = {d.name for d in problem.declarations if d.kind == "random" and id(d.value) not in seen}
    draws = Draws()
    draws.left_out = [n for n, shape in shapes.items() if np.prod(shape) > LONG_VECTOR and not (chosen or n in latent)]
    if len(draws.left_out) == len(shapes):
        draws.left_out = []
    with deep():
        flat = {name: _flat(values[name]) for name in shapes if name not in draws.left_out}
        if ragged := [name for name, xs in flat.items() if len(xs) != np.prod(shapes[name])]:
            raise InputError(f"the rows of {ragged[0]} differ in length; ask for the draws of the other names")
        arrays, sampler = draw_expressions(inference, [x for xs in flat.values() for x in xs], int(size), seed)
    remaining = iter(arrays)
    for name, xs in flat.items():
        draws[name] = np.stack([next(remaining) for _ in xs], axis=1).reshape(size, *shapes[name])
    draws.missed, draws.by_rejection = sampler.missed, list(dict.fromkeys(x.name for x in sampler.rejected))
    return draws


def draw_expressions(
    inference: Inference, exprs: Sequence[Expr], size: int, seed: int | None
) -> tuple[list[Array], Sampler]:
    """Return joint draws of some expressions from a posterior, and the sampler that made them."""
    inference = inference.plain
    with inference.working():
        model = inference.model
        reduced = [decided(unfolded(model.reduce(x))) for x in exprs]
        factors = model.factors(*reduced)
        over = frozenset().union(*(factor.unknowns for factor in factors))
        free = frozenset().union(*(symbols(x) - unknowns(x) for x in (*reduced, *(f.expr for f in factors))))
        if free:
            raise InputError(f"draws need a number for every symbol; give {in_order(free)[0].name} one")
        if size * max(len(over), len(exprs)) > limits.DRAWN_VALUES:
            raise InputError(
                f"{size:,} draws of {max(len(over), len(exprs)):,} values each are past the limit of "
                f"{limits.DRAWN_VALUES:,} in all; ask for fewer draws, or fewer names"
            )
        inference.check()
        inference.validate(model.ancestors(over))
        require_real(inference, exprs)
        for factor in factors:
            if (
                factor.owner is not None
                and factor.dist
                and not factor.dist.proper
                and factor.owner not in model.informed_set
            ):
                inference.record(S.One, frozenset({factor.owner}))  # which refuses it, unless its integral is finite
        batch, sampler = Batch(size, inference.numerics), Sampler(inference.integrator, np.random.default_rng(seed))
        try:
            sampler.draw(factors, over, batch)
        except Divergent as error:
            raise inference.improper(error.culprit) from None
        return [_column(x, shown, batch) for x, shown in zip(reduced, exprs, strict=True)], sampler


def _column(x: Expr, shown: Expr, batch: Batch) -> Array:
    if labels := labels_of(x):
        texts = np.array(list(map(label_text, labels)))
        if any(map(unknowns, labels)):
            raise OutOfReach(f"{as_text(shown)} takes both labels and random numbers, which no column can hold")
        holds = np.broadcast_arrays(*(batch(decided(Equal(x, label))) for label in labels), np.zeros(batch.size))
        return texts[np.argmax(holds[:-1], axis=0)]
    values = batch(x) + np.zeros(batch.size)
    if not np.isfinite(values).all():
        raise OutOfReach(f"some draws of {as_text(shown)} are past the range of doubles")
    return np.round(values).astype(np.int64) if x.is_integer and np.abs(values).max() < WHOLE_DOUBLES else values
