"""The LDLᵀ factorisation of a symmetric matrix, sparse, over any arithmetic that can tell zero.

Removing x from the form Σ A[x][y] x y completes one square, d (x - Σ slope[y] y)², and leaves the Schur complement.
Of a precision matrix, that square is the law of x given the rest. Of a covariance matrix, d is the variance of x given
those that went before it. See Golub and Van Loan, "Matrix Computations", sections 4.1 and 11.1.
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Entry(Protocol):
    """An element of a field: a number, a `Ratio` or a `Staged` value. It is false just if it is zero."""

    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


EntryT = TypeVar("EntryT", bound=Entry)


class Pivot(NamedTuple, Generic[Key, EntryT]):
    key: Key
    value: EntryT
    slopes: dict[Key, EntryT]  # none if the value is zero


def sparse(matrix: Sequence[Sequence[EntryT]]) -> dict[int, dict[int, EntryT]]:
    """Return the entries that are not zero, as the lower triangle gives them."""
    size = range(len(matrix))
    return {i: {j: entry for j in size if (entry := matrix[max(i, j)][min(i, j)])} for i in size}


def ldl(
    rows: dict[Key, dict[Key, EntryT]], zero: EntryT, order: Sequence[Key] | None = None
) -> Iterator[Pivot[Key, EntryT]]:
    """Yield the pivots, using up `rows`. With no order, the least connected go first, so chains stay sparse."""
    for x in _fewest_neighbours_first(rows) if order is None else order:
        row = rows.pop(x)
        pivot = row.pop(x, zero)
        slopes = {y: -entry / pivot for y, entry in row.items()} if pivot else {}
        neighbours = list(row)
        for y in neighbours:
            del rows[y][x]
        for position, (y, slope) in enumerate(slopes.items()):
            for z in neighbours[position:]:
                rows[y][z] = rows[z][y] = rows[y].get(z, zero) + slope * row[z]
        yield Pivot(x, pivot, slopes)


def _fewest_neighbours_first(rows: dict[Key, dict[Key, EntryT]]) -> Iterator[Key]:
    keys = list(rows)
    heap = [(len(rows[x]), -i) for i, x in enumerate(keys)]
    heapq.heapify(heap)
    while heap:
        count, rank = heapq.heappop(heap)
        if count == len(rows[keys[-rank]]):
            yield keys[-rank]
        else:
            heapq.heappush(heap, (len(rows[keys[-rank]]), rank))
