"""Several normal unknowns at once: Bayesian linear regression in matrices (Bishop 2006, sections 3.3 and 3.5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from sympy import Expr, ImmutableMatrix, S, exp, oo, pi

from bayessym.algebra.events import is_numeric
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import collect, degree, substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Unknown, columns, size, unknowns
from bayessym.algebra.vectors import element, elements, stored
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Flat
from bayessym.distributions.continuous import Normal
from bayessym.distributions.multivariate import MvNormal
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Plate, Variable
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import (
    Array,
    Block,
    Determinant,
    Form,
    Frac,
    JointNormal,
    Minus,
    Observed,
    Raised,
    Spelled,
    Subject,
    Transposed,
    applied,
    defined,
    density,
    divided,
    kept,
    plain,
    plus,
    times,
)
from bayessym.working.formulas import apart
from bayessym.working.legibility import fitting
from bayessym.working.scene import Part, Scene, Variables, rejoined
from bayessym.working.sheet import Found, Law

if TYPE_CHECKING:
    from bayessym.working.sheet import Sheet

MOST_UNKNOWNS = 6  # of a block whose matrices are printed
LARGEST_ROUNDED = 1000  # nodes of the exact form of one entry of a matrix that is written out
MOST_ROWS = 12  # of a design matrix that is printed
MOST_DRAWS = 5000


def is_linear_gaussian(scene: Scene, block: Variables, parts: Sequence[Part], fixed: Variables = frozenset()) -> bool:
    """Whether the block's priors and observations are all normal, with means linear in it and variances free of it."""

    def is_linear(dist: Distribution) -> bool:
        if isinstance(dist, Flat):
            return dist.support == (-oo, oo)
        if not isinstance(dist, Normal | MvNormal):
            return False
        means, spreads = (
            (dist.mean, [e for row in dist.cov for e in row])
            if isinstance(dist, MvNormal)
            else ([dist.mean], [dist.sd])
        )
        each = [e for mean in means for e in (elements(mean) if any(not c.numeric for c in columns(mean)) else [mean])]
        return block.isdisjoint(scene.free(*spreads)) and all(degree(mean, block) in (0, 1) for mean in each)

    own = [part for part in parts if not block.isdisjoint(scene.bears_on(part))]
    targets = [part.target for part in own if part.target is not None]
    if len(targets) < len(own) or any(part.draws.beyond or _has_ranges(part) for part in own):
        return False
    return all(is_linear(scene.dist(x)) for x in [*block, *targets])


def _has_ranges(part: Part) -> bool:
    return any(isinstance(entry, Range) for entry in getattr(part.draws.values, "stored", ()))


@dataclass(frozen=True)
class Row:
    """A normal factor: `value`, from which `offset` has been taken, has the mean `slopes · β` and the `variance`."""

    slopes: list[Expr]
    value: Expr
    variance: Expr
    offset: Expr


def _row(dist: Distribution, value: Expr, block: Sequence[Variable]) -> Row:
    terms = collect(dist.mean - value, set(block))
    offset = collect(dist.mean, set(block)).get(S.One, S.Zero)
    return Row([terms.get(x, S.Zero) for x in block], -terms.get(S.One, S.Zero), dist.sd**2, offset)


def _observed(scene: Scene, parts: Sequence[Part], block: Sequence[Variable]) -> list[Row]:
    rows = []
    for part in parts:
        if part.target is None:
            raise Declined
        dist, draws = scene.dist(part.target), part.draws
        if isinstance(dist, MvNormal) and isinstance(draws.values, Expr) and ImmutableMatrix(dist.cov).is_diagonal():
            for j, value in enumerate(elements(draws.values)):
                rows.append(_row(Normal(dist.mean[j], var=dist.cov[j][j]), scene.convert(value), block))
            continue
        if not isinstance(dist, Normal) or not isinstance(draws.values, Expr) or draws.counts is not None:
            raise Declined
        if draws.measured > MOST_DRAWS:
            raise Declined
        for j, entry in enumerate(stored(draws.values)):
            own = dist.map(partial(element, index=j)).map(scene.put) if isinstance(part.target, Plate) else dist
            rows.append(_row(own, scene.convert(to_sympy(entry)), block))
    return rows


@dataclass(frozen=True)
class Regression:
    """The named matrices of a block. `unit` is a variance, such as σ², that every factor has a multiple of."""

    block: Sequence[Variable]
    rows: Sequence[Row]
    priors: Sequence[Row]
    unit: Expr
    precision: Block
    mean: Block
    covariance: Block
    prior_precision: Block
    prior_mean: Block | None
    squares: Form  # yᵀy over the variance
    source: Chain


def _array(matrix: ImmutableMatrix) -> Array:
    return Array([[in_lowest_terms(entry) for entry in row] for row in matrix.tolist()])


def _regression(sheet: Sheet, scene: Scene, block: Sequence[Variable], parts: Sequence[Part]) -> Regression:
    """Λ = XᵀX/σ² + Λ₀ and m = Λ⁻¹(Xᵀy/σ² + Λ₀m₀), shown once."""
    key = ("regression", tuple(block), rejoined(parts), scene.context(block, parts))
    if key in sheet.known.regressions:
        return sheet.known.regressions[key]
    if len(block) > MOST_UNKNOWNS:
        raise Declined
    rows = _observed(scene, parts, block)
    priors = [_row(scene.dist(x), x, block) for x in block if scene.dist(x).proper]
    units = {row.variance.as_independent(*unknowns(row.variance), as_Add=False)[1] for row in (*rows, *priors)}
    unit = units.pop() if len(units) == 1 else S.One
    beta = Block(["beta", "b", "u"], Array([[x] for x in block]))
    design = Block(["X", "A"], Array([row.slopes for row in rows]))
    data = Block(["Y", "z"], Array([[row.value] for row in rows]))
    scale, weights = _weighting([row.variance / unit for row in rows])
    sheet.add(_design(beta, design, data, rows, weights))
    gram, moment, squares = (
        times(Transposed(a), *weights, b) for a, b in ((design, design), (design, data), (data, data))
    )
    prior_mean = _prior_mean(scene, block)
    prior_precision = _prior_precision(sheet, priors, prior_mean, unit, len(block))
    products = [Chain(form).eq(_array(sheet.valuer.matrix(form))) for form in (gram, moment)]
    formula = plus([divided(gram, scale), *([prior_precision] if priors else [])])
    precision = Block(["Lambda"], _array(sheet.valuer.matrix(formula)))
    covariance = Block(
        ["Sigma", "V"], shown_array(sheet, _array(sheet.valuer.matrix(Raised(precision, S.NegativeOne))))
    )
    pull = plus([divided(moment, scale), *([times(prior_precision, prior_mean)] if prior_mean else [])])
    mean = Block(["m", "mu_n"], shown_array(sheet, _array(sheet.valuer.matrix(times(covariance, pull)))))
    chains = [
        Chain(precision).eq(formula).eq(fitting(precision.value)),
        Chain(covariance).eq(Raised(precision, S.NegativeOne)).eq(covariance.value),
        Chain(mean).eq(times(covariance, pull)).eq(mean.value),
    ]
    given = scene.context(block, parts).seeing(*(s for s in sheet.seen if s in scene.given.seen), *rejoined(parts))
    source = Chain(Subject(density(block, given))).sim(JointNormal(mean, times(unit, covariance), block))
    misfit, offset = Minus(data, times(design, beta)), Minus(beta, prior_mean) if prior_mean else beta
    terms = [divided(times(Transposed(misfit), *weights, misfit), scale)]
    terms += [times(Transposed(offset), prior_precision, offset)] if priors else []
    centred = times(Transposed(Minus(beta, mean)), precision, Minus(beta, mean))
    square = Chain(density(block, given), block)
    for form, why in ((plus(terms), None), (centred, Why.SQUARE)):
        square.prop(
            applied(exp, Minus(None, times(Spelled(S.Half, False) if unit is S.One else 1 / (2 * unit), form))), why
        )
    sheet.add(st.MatrixSquare(square, products + chains, source))
    found = Regression(
        block,
        rows,
        priors,
        unit,
        precision,
        mean,
        covariance,
        prior_precision,
        prior_mean,
        divided(squares, scale),
        source,
    )
    sheet.known.regressions[key] = found
    return found


def _design(beta: Block, design: Block, data: Block, rows: Sequence[Row], weights: Sequence[Block]) -> st.Step:
    """State the matrices. Where the means have known offsets, `data` holds the observations less those."""
    is_shifted = any(row.offset != 0 for row in rows)
    stated = {one: Chain(one) for one in (beta, *([design, data] if len(rows) <= MOST_ROWS else []), *weights)}
    if is_shifted and data in stated:
        observed, offsets = Array([[row.value + row.offset] for row in rows]), Array([[row.offset] for row in rows])
        stated[data].eq(Minus(observed, offsets))
    chains = [chain.eq(one.value) for one, chain in stated.items()]
    if weights:
        return (st.ShiftedWeightedDesign if is_shifted else st.WeightedDesign)(beta, design, data, weights[0], chains)
    return (st.ShiftedDesign if is_shifted else st.Design)(beta, design, data, rows[0].variance, chains)


def _weighting(variances: Sequence[Expr]) -> tuple[Expr, list[Block]]:
    """The variance that all the observations share, or else 1 and the diagonal matrix of their precisions."""
    if len(set(variances)) == 1:
        return kept(variances[0]), []
    if len(variances) > MOST_ROWS:
        raise Declined
    diagonal = [[1 / v if i == j else S.Zero for j in range(len(variances))] for i, v in enumerate(variances)]
    return S.One, [Block(["W"], Array(diagonal))]


def _prior_precision(sheet: Sheet, priors: Sequence[Row], mean: Block | None, unit: Expr, count: int) -> Block:
    """State the prior of `count` unknowns, of which the flat ones have no row. Return its precision, times the unit."""
    slopes = ImmutableMatrix([row.slopes for row in priors] or [[S.Zero] * count])
    inverse = ImmutableMatrix.diag(*([unit / row.variance for row in priors] or [S.Zero]))
    precision = Block(["Lambda_0"], _array(ImmutableMatrix(slopes.T * inverse * slopes)))
    shown, scaled = [Chain(one).eq(one.value) for one in (precision, mean) if one is not None], divided(precision, unit)
    if 0 < len(priors) < count:
        sheet.add(st.PartlyFlatPrior(scaled, shown))
    elif priors:
        sheet.add(st.PriorMatrices(scaled, mean, shown) if mean else st.PriorPrecision(scaled, shown))
    return precision


def shown_array(sheet: Sheet, array: Array) -> Array:
    """The same matrix, exact throughout if its entries are simple, and else rounded."""
    numbers = [entry for row in array.rows for entry in row if is_numeric(entry)]
    if any(size(entry) > LARGEST_ROUNDED for entry in numbers):
        raise Declined
    if all(entry.is_Rational and (entry.q <= 20 or 10**4 % entry.q == 0) for entry in numbers):
        return fitting(array)
    long = (entry for entry in numbers if not (entry.is_Rational and 10**4 % entry.q == 0))
    rounded = {entry: defined(entry, look=sheet.rounded(entry)) for entry in long}
    return fitting(Array([[rounded.get(entry, entry) for entry in row] for row in array.rows]))


def _prior_mean(scene: Scene, block: Sequence[Variable]) -> Block | None:
    means: dict[Variable, Expr] = {}
    for x in block:
        means[x] = substitute(scene.dist(x).mean, means) if scene.dist(x).proper else S.Zero
    return Block(["m_0", "mu_0"], Array([[mean] for mean in means.values()])) if any(means.values()) else None


def law(sheet: Sheet, scene: Scene, block: Sequence[Variable], parts: Sequence[Part]) -> Law:
    found = _regression(sheet, scene, block, parts)
    covariance = [[entry * found.unit for entry in row] for row in found.covariance.value.rows]
    dist = MvNormal([entry for (entry,) in found.mean.value.rows], covariance)
    return Law(tuple(block), scene.given, dist, source=found.source)


def evidence(
    sheet: Sheet, scene: Scene, block: Sequence[Variable], notation: Observed, about: Sequence[Unknown] | None
) -> Found | None:
    """p(D) = Π (2πσᵢ²)^(-1/2) |Λ₀|^(1/2) |Λ|^(-1/2) exp(-(yᵀy/σ² + m₀ᵀΛ₀m₀ - mᵀΛm)/2)."""
    if not is_linear_gaussian(scene, frozenset(block), scene.parts) or set(block) != scene.components[0].variables:
        return None
    found = _regression(sheet, scene, block, scene.parts)
    flat = len(block) - len(found.priors)
    prior = [times(Transposed(found.prior_mean), found.prior_precision, found.prior_mean)] if found.prior_mean else []
    residual = Minus(plus([found.squares, *prior]), times(Transposed(found.mean), found.precision, found.mean))
    symbol, definition = sheet.define(residual, "Q", "R", positive=True)
    normal = {row.variance: sum(other.variance == row.variance for other in found.rows) for row in found.rows}
    if flat:
        normal[found.unit] = normal.get(found.unit, 0) - flat
    front = [Raised(times(2 * pi, variance), -S(count) / 2) for variance, count in normal.items() if count]
    if flat:
        front += [Raised(row.variance / found.unit, -S.Half) for row in found.priors if row.variance != found.unit]
    ratio = Frac(S.One if flat else Determinant(found.prior_precision), Determinant(found.precision))
    formula = times(*front, Raised(ratio, S.Half), applied(exp, -symbol / (2 * found.unit)))
    chain = Chain(notation, about or ()).eq(formula, Why.GAUSSIAN_INTEGRAL)
    sheet.add(st.BlockIntegral(tuple(block), definition, chain))
    value = simplified(sheet.valuer(formula))
    if about is None:
        return sheet.found(chain, value)
    decay = exp(-symbol / (2 * found.unit))
    value = apart(simplified(sheet.valuer(times(*front, Raised(ratio, S.Half)))), about)[1] * (
        decay if not unknowns(symbol.value) else plain(decay)
    )
    chain.prop(fitting(value))
    return Found(notation, value, value, chain, is_exact=False)
