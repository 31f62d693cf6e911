"""A plate with latent elements: one typical element is worked, and the results multiply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sympy import Expr, S

from bayessym.algebra.events import Equal
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import Rows
from bayessym.algebra.symbols import Column, Unknown, columns, in_order
from bayessym.distributions.discrete import Bernoulli
from bayessym.model.variables import Plate, Variable, container_of, declare
from bayessym.tree import steps as st
from bayessym.tree.displays import Why
from bayessym.tree.forms import Entry, Observed, Repeated, plain
from bayessym.working.data_sums import product_over, sums_in, with_sums
from bayessym.working.formulas import collected, density_of, split_support
from bayessym.working.iid_likelihood import Product, chain_of
from bayessym.working.scene import Scene
from bayessym.working.sheet import Found

if TYPE_CHECKING:
    from bayessym.working.sheet import Sheet

TYPICAL = "[]"  # after a name, it is printed as the running index


def evidence(sheet: Sheet, scene: Scene, notation: Observed, about: Sequence[Unknown] | None) -> Found | None:
    """p(D | …) = Π p(y_i | …), where each y_i has latent parents of its own."""
    whole = scene.parts[0].whole
    latent = {x for component in scene.components for x in component.variables}
    if whole is None or notation.seen != (whole.seen,) or not isinstance(whole.target, Plate):
        return None
    plate, data = whole.target, whole.draws.values
    if len(scene.components) != plate.length or plate.length < 2 or not isinstance(data, Column) or not data.numeric:
        return None
    typical: dict[Column, Expr] = {}
    if any(not isinstance(x.part_of, Plate) for x in latent) or not _typify(plate, typical):
        return None
    fixed = (container_of(x) for x in (*scene.held, *scene.known))
    if any(other in typical for other in fixed if isinstance(other, Plate) and other is not plate):
        return None
    y = typical[plate]
    sheet.add(st.TypicalElement(y))
    given = notation.given
    if isinstance(plate.dist, Bernoulli):  # its mean says all
        chance = sheet.show(sheet.mean(Equal(y, S.One), given))
        at: Expr = y
        formula = density_of(Bernoulli(chance.value), at)
    else:
        law = sheet.distribution(y, given)
        (at,) = law.xs
        formula = law.kernel * law.support / law.normaliser if law.dist is None else density_of(law.dist, at)
        if law.table is not None:
            return None
    draws = Column.of(data.entries, plate.name, whole=bool(plate.is_integer))
    back = {entry: column for column, entry in typical.items() if isinstance(entry, Entry)} | {at: draws}
    body = substitute(plain(split_support(formula)[0]), back)
    held = columns(body)
    rows = Rows.tally(held, zip(*(column.entries for column in held), strict=True))
    factor = Product(Repeated(body, rows), product_over(sheet, body, rows), is_repeated=True)
    chain, value = chain_of(sheet, notation, [factor], about)
    if sums_in(value):
        value = collected(with_sums(sheet, value))
        chain.eq(value, Why.NUMBERS)
    sheet.add(st.ElementsMultiply(chain))
    if about is None and not plain(value).free_symbols:
        return sheet.found(chain, value)
    return Found(notation, value, value, chain, is_exact=about is None)


def _typify(plate: Plate, typical: dict[Column, Expr]) -> bool:
    """Declare a variable for the i-th element of a plate, and of each plate and list that it depends on."""
    for column in in_order(x for x in plate.written.symbols if isinstance(x, Column) and x not in typical):
        if column.numeric:
            whole = {"integer": True} if all(to_sympy(entry).is_Integer for entry in column.entries) else {}
            typical[column] = entry = Entry(column.name or "c", **(column.assumptions0 | whole))
            entry.column, entry.lower, entry.upper = column, column.lower, column.upper
        elif not isinstance(column, Plate) or not _typify(column, typical):
            return False
    if not isinstance(element := declare(plate.name + TYPICAL, plate.written.put(typical)), Variable):
        return False
    typical[plate] = element
    return True
